"""The trigger's kernel: filter, compare, segment, and learn the baseline from what is left.

It works in chunks on a fixed grid of sample numbers, and the levels change only between chunks,
so the way that the samples arrive cannot change the result.
"""

import numpy as np

from photic.dsp.jit import kernel
from photic.dsp.lanes import (
    aligned_rows,
    count_bits,
    exceeds,
    highest_bit,
    lane,
    lowest_bit,
    magnitude,
    smaller,
    store,
    where,
)
from photic.dsp.pulse_lanes import (
    TAP_GROUP,
    WIDTH,
    convolve,
    load,
    load_five_channels,
    prefetch,
    spread,
    spread_five,
    sums,
)
from photic.dsp.pulse_names import CHANNEL_COUNT, CUT_OFF

CHUNK = 1024
_WORDS = CHUNK // 64
HOLD = 4
"""A pulse ends at this many low samples in a row, so that noise on a slow tail does not split it."""

# A residual counts as no more than this many deviations, so that faint particles do not pass as noise.
_CLAMP_SIGMA = 3.0
_CLAMPED_VARIANCE = 0.9950  # Of a unit Gaussian, clamped so.
_NOISE_MEMORIES = 4
_LEARN_EVERY = 4  # The levels are learnt from the first 16 samples of each 64.
_LEAST_QUIET_SHARE = 0.1

WINDOW = np.dtype(
    [
        ("start", "<i8"),
        ("length", "<i4"),
        ("flags", "<u4"),
        ("baseline", "<f4", CHANNEL_COUNT),
        ("noise", "<f4"),
        ("threshold", "<f4"),
        ("row", "<i4"),
    ]
)
"""One pulse. `baseline` is in the samples' units; `row` is where `start` lies in the array beside it."""

SPAN = np.dtype(
    [
        ("end", "<i8"),
        ("samples", "<i4"),
        ("busy", "<i4"),
        ("pulses", "<i4"),
        ("baseline", "<f4", CHANNEL_COUNT),
        ("noise", "<f4"),
        ("is_unsettled", "<i2"),
        ("is_smooth", "<i2"),
    ]
)
"""The account of one stretch of samples. It is unsettled if the baseline was lost in it, and smooth
if what passed for noise was as slow as pulses are."""

RULES = np.dtype(
    [
        ("weights", "f4", CHANNEL_COUNT),
        ("threshold_sigma", "f4"),
        ("release_sigma", "f4"),
        ("least_threshold", "f4"),
        ("least_noise", "f4"),
        ("smooth_ratio", "f4"),
        ("radius", "i8"),
        ("memory", "i8"),
        ("longest", "i8"),
        ("span", "i8"),
    ],
    align=True,
)

PROGRESS = np.dtype(
    [
        ("position", "i8"),
        ("baseline", "f8", CHANNEL_COUNT),
        ("variance", "f8"),
        ("learnt", "i8"),
        ("must_learn", "i8"),
        ("first", "i8"),
        ("rise", "i8"),
        ("phase", "i8"),
        ("raised", "i8"),
        ("span_samples", "i8"),
        ("span_busy", "i8"),
        ("span_pulses", "i8"),
        ("span_quiet", "i8"),
        ("span_squares", "f8"),
        ("span_rough", "f8"),
    ]
)
"""`rise` is where the signal last rose past the release level; `first`, where learning last began;
`raised` has a bit for each of the last 64 samples that was above it. Of the quiet samples' power,
`span_squares` is what the filter passed and `span_rough` what it stopped."""

IDLE, IN_PULSE, PAST_LIMIT = 0, 1, 2
_HIGH, _LOW, _QUIET = 0, 1, 2  # The rows of `marks`, which has a bit for each sample of a chunk.
_WEIGHTS, _NOISE, _THRESHOLD, _SUM_BASELINE = 5, 10, 11, 12  # Places in `levels`, after the five baselines.

_part = kernel(inline="always")


@_part
def _combine(samples: np.ndarray, row: int, count: int, levels: np.ndarray, work: np.ndarray) -> None:
    """Fill the first row of `work` with the channels' weighted sum, less its baseline."""
    w0, w1, w2, w3, w4 = spread_five(levels, _WEIGHTS)
    offset = spread(-levels[_SUM_BASELINE])
    for at in range(0, count, WIDTH):
        x0, x1, x2, x3, x4 = load_five_channels(samples, row + at)
        store(work, at, (offset + x0 * w0 + x1 * w1) + (x2 * w2 + x3 * w3 + x4 * w4))


@_part
def _compare(
    work: np.ndarray, taps: np.ndarray, threshold: float, release: float, masks: np.ndarray, ahead: np.ndarray
) -> None:
    """Filter the sum into the second row, and mark what is above each level. Meanwhile, fetch `ahead`."""
    high, low, pitch = spread(threshold), spread(release), work.shape[1]
    for vector in range(CHUNK // WIDTH):
        at = WIDTH * vector
        prefetch(ahead, at)
        value = convolve(work, at, taps, 0)
        for tap in range(TAP_GROUP, len(taps), TAP_GROUP):
            value = value + convolve(work, at + tap, taps, tap)
        store(work, pitch + at, value)
        masks[_HIGH, vector], masks[_LOW, vector] = exceeds(value, high), exceeds(value, low)


@_part
def _hold(marks: np.ndarray, now: np.void) -> None:
    """Turn the marks of raised samples into marks of those that end HOLD low ones."""
    for word in range(_WORDS):
        held = raised = marks[_LOW, word]
        for back in range(1, HOLD):
            held |= (raised << back) | ((now["raised"] >> (64 - back)) & ((1 << back) - 1))
        marks[_LOW, word], marks[_QUIET, word], now["raised"] = ~held, -1, raised


@_part
def _next_mark(marks: np.ndarray, kind: int, start: int) -> int:
    """The first marked sample from `start` on, or CHUNK."""
    word = start >> 6
    bits = marks[kind, word] & (-1 << (start & 63))
    while bits == 0 and word < _WORDS:
        word += 1
        bits = marks[kind, word]
    return 64 * word + lowest_bit(bits) if bits else CHUNK


@_part
def _after_last_low(marks: np.ndarray, stop: int) -> int:
    """The sample after the last low one before `stop`, or 0."""
    word = stop >> 6
    bits = marks[_LOW, word] & ~(-1 << (stop & 63))
    while bits == 0 and word > 0:
        word -= 1
        bits = marks[_LOW, word]
    return 64 * word + highest_bit(bits) + 1


@_part
def _exclude(marks: np.ndarray, start: int, stop: int) -> None:
    """Keep these samples out of the baseline."""
    while start < stop:
        taken = min(stop - start, 64 - (start & 63))
        marks[_QUIET, start >> 6] &= ~(~(-2 << (taken - 1)) << (start & 63))
        start += taken


@_part
def _emit(now: np.void, end: int, flags: int, levels: np.ndarray, window: np.void) -> None:
    window["start"], window["length"] = now["rise"], end - now["rise"]
    window["flags"] = CUT_OFF if now["rise"] == now["first"] else flags
    for channel in range(CHANNEL_COUNT):
        window["baseline"][channel] = levels[channel]
    window["noise"], window["threshold"] = levels[_NOISE], levels[_THRESHOLD]
    now["span_pulses"] += 1


@kernel(_nrt=False)
def _segment(
    marks: np.ndarray, count: int, now: np.void, longest: int, levels: np.ndarray, windows: np.ndarray
) -> int:
    """A pulse is a run above the release level that reaches the threshold. Return how many were written."""
    origin, at, found = now["position"], 0, 0
    _hold(marks, now)
    _exclude(marks, count, CHUNK)
    while at < count:
        if now["phase"] == IDLE:
            crossing = min(_next_mark(marks, _HIGH, at), count)
            at = _after_last_low(marks, crossing)
            if at > 0:
                now["rise"] = origin + at
            if crossing == count:  # What is still raised may yet become a pulse.
                _exclude(marks, at, count)
                now["rise"] = max(now["rise"], origin + count - CHUNK)
                break
            now["phase"] = IN_PULSE
            now["span_busy"] += origin + at - now["rise"]
        end = min(_next_mark(marks, _LOW, at), count)
        _exclude(marks, at, end)
        now["span_busy"] += end - at
        is_too_long = origin + end - now["rise"] >= longest
        if now["phase"] == IN_PULSE and (is_too_long or end < count):
            _emit(
                now, min(origin + end, now["rise"] + longest), CUT_OFF * is_too_long, levels, windows[found]
            )
            found += 1
            now["phase"] = PAST_LIMIT
        if end < count:
            now["phase"] = IDLE
        at = end
    return found


@kernel(_nrt=False)
def _learn(
    samples: np.ndarray, work: np.ndarray, marks: np.ndarray, levels: np.ndarray, now: np.void, rules: np.void
) -> None:
    """Move the baselines and the noise towards those of the chunk's quiet samples."""
    clamp, floor, zero = spread(_CLAMP_SIGMA * levels[_NOISE]), spread(-levels[_THRESHOLD]), spread(0.0)
    b0, b1, b2, b3, b4 = spread_five(levels, 0)
    s0 = s1 = s2 = s3 = s4 = squares = rough = zero
    quiet, memory = 0, rules["memory"]
    for word in range(_WORDS):
        filtered = load(work, work.shape[1] + 64 * word)
        mask, residual = marks[_QUIET, word] & exceeds(filtered, floor), smaller(magnitude(filtered), clamp)
        quiet += _LEARN_EVERY * count_bits(mask)
        x0, x1, x2, x3, x4 = load_five_channels(samples, 64 * word)
        s0, s1 = where(mask, s0 + (x0 - b0), s0), where(mask, s1 + (x1 - b1), s1)
        s2, s3 = where(mask, s2 + (x2 - b2), s2), where(mask, s3 + (x3 - b3), s3)
        s4, squares = where(mask, s4 + (x4 - b4), s4), where(mask, squares + residual * residual, squares)
        stopped = load(work, rules["radius"] + 64 * word) - filtered
        rough = where(mask, rough + stopped * stopped, rough)
    if quiet == 0:
        return
    now["learnt"] += quiet
    step = _LEARN_EVERY / min(now["learnt"], memory)
    first, last = sums(s0, s1, s2, s3), sums(s4, squares, rough, zero)
    for channel in range(4):
        now["baseline"][channel] += step * lane(first, 4 * channel)
    now["baseline"][4] += step * lane(last, 0)
    power = _LEARN_EVERY * lane(last, 4) / _CLAMPED_VARIANCE
    now["variance"] += (power - quiet * now["variance"]) / min(now["learnt"], _NOISE_MEMORIES * memory)
    now["span_quiet"] += quiet
    now["span_squares"] += power
    now["span_rough"] += _LEARN_EVERY * lane(last, 8)


@_part
def _set_levels(now: np.void, rules: np.void, levels: np.ndarray) -> None:
    total = 0.0
    for channel in range(CHANNEL_COUNT):
        total += now["baseline"][channel] * rules["weights"][channel]
        levels[channel], levels[_WEIGHTS + channel] = now["baseline"][channel], rules["weights"][channel]
    levels[_NOISE] = max(np.sqrt(now["variance"]), rules["least_noise"])
    levels[_THRESHOLD] = max(rules["threshold_sigma"] * levels[_NOISE], rules["least_threshold"])
    levels[_SUM_BASELINE] = total


@_part
def _has_lost_baseline(now: np.void, rules: np.void) -> bool:
    """After a step or a bubble, few samples are quiet, or they vary far less than is believed."""
    if now["span_quiet"] < _LEAST_QUIET_SHARE * now["span_samples"]:
        return True
    return 3 * max(now["span_squares"] / now["span_quiet"], rules["least_noise"] ** 2) < now["variance"]


@_part
def _close_span(now: np.void, rules: np.void, levels: np.ndarray, span: np.void) -> None:
    span["end"], span["samples"], span["busy"] = now["position"], now["span_samples"], now["span_busy"]
    span["pulses"], span["noise"], span["is_unsettled"] = (
        now["span_pulses"],
        levels[_NOISE],
        now["must_learn"],
    )
    above_floor = now["span_squares"] - now["span_quiet"] * rules["least_noise"] ** 2
    span["is_smooth"] = 0 < rules["smooth_ratio"] * now["span_rough"] < above_floor
    for channel in range(CHANNEL_COUNT):
        span["baseline"][channel] = levels[channel]
    now["span_samples"] = now["span_busy"] = now["span_pulses"] = now["span_quiet"] = 0
    now["span_squares"] = now["span_rough"] = 0.0


@kernel(_nrt=False)
def scan(
    samples: np.ndarray,
    origin: int,
    stop: int,
    is_last: bool,
    taps: np.ndarray,
    state: tuple[np.ndarray, np.ndarray],
    scratch: tuple[np.ndarray, ...],
    windows: np.ndarray,
    spans: np.ndarray,
) -> tuple[int, int]:
    """Advance to sample `stop`, or until `windows` is full or the baseline is lost. Return the rows written.

    `samples` starts at sample `origin`, and covers whole chunks with the filter's radius before them,
    and 16 rows more than that after them.
    """
    rules, now = state[0][0], state[1][0]
    work, marks, masks, levels = scratch
    found = closed = 0
    while now["position"] < stop and not now["must_learn"] and found + CHUNK // 2 + 2 <= len(windows):
        count = min(CHUNK, stop - now["position"])
        _set_levels(now, rules, levels)
        row = now["position"] - origin
        _combine(samples, row - rules["radius"], CHUNK + 2 * rules["radius"], levels, work)
        _compare(
            work,
            taps,
            levels[_THRESHOLD],
            rules["release_sigma"] * levels[_NOISE],
            masks,
            samples[row + CHUNK :],
        )
        found += _segment(marks, count, now, rules["longest"], levels, windows[found:])
        _learn(samples[row:], work, marks, levels, now, rules)
        now["position"] += count
        now["span_samples"] += count
        is_whole, is_end = now["span_samples"] == rules["span"], is_last and now["position"] == stop
        now["must_learn"] = is_whole and _has_lost_baseline(now, rules)
        if now["phase"] == IN_PULSE and (is_end or now["must_learn"]):
            _emit(now, now["position"], CUT_OFF, levels, windows[found])
            found += 1
        if is_whole or is_end:
            _close_span(now, rules, levels, spans[closed])
            closed += 1
    for index in range(found):
        windows[index]["row"] = windows[index]["start"] - origin
    return found, closed


def make_scratch(radius: int) -> tuple[np.ndarray, ...]:
    """What `scan` works in."""
    marks = np.zeros((3, _WORDS + 1), np.int64)
    work = aligned_rows(2, CHUNK + WIDTH * (radius // 8 + 3))
    return work, marks, marks.view(np.uint16), np.zeros(_SUM_BASELINE + 1, np.float32)


def grouped_taps(taps: np.ndarray) -> np.ndarray:
    """Taps as `convolve` takes them: float32, with zeros up to a whole number of groups."""
    return np.append(taps, np.zeros(-len(taps) % TAP_GROUP)).astype(np.float32)
