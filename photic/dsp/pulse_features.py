"""From a pulse's raw samples to its 38 features and its flags.

Sixteen pulses of about one length are measured at once, one in each lane. No lane affects another,
so a pulse's features do not depend on its company.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from photic.dsp.jit import kernel
from photic.dsp.lanes import aligned_rows, exceeds, larger, magnitude, root, smaller, store, where
from photic.dsp.pulse_lanes import WIDTH, load, load_across, prefetch, spread
from photic.dsp.pulse_names import (
    CHANNEL_COUNT,
    CLIPPED,
    COINCIDENT,
    DOP_ABOVE_ONE,
    FEATURE_NAMES,
    MEAN_NAMES,
    SHAPE_NAMES,
)
from photic.dsp.pulse_trigger import Pulses, read_only

VALLEY_SHARE = 0.2
"""Two humps are two particles if their valley is deeper than this share of the peak plus the threshold."""

_FLAT = 1e-6  # Below this deviation, relative to the values, a signal's skewness would be rounding error.
_MEANS, _SHAPES, _FEATURES = len(MEAN_NAMES), len(SHAPE_NAMES), len(FEATURE_NAMES)
_DOP, _F_MEAN = MEAN_NAMES.index("dop"), MEAN_NAMES.index("f_mean")
# In `work`, from one sample to the next: five channels, and later I, q, u, v and F.
_STEP = CHANNEL_COUNT * WIDTH
_LENGTH, _THRESHOLD = CHANNEL_COUNT, CHANNEL_COUNT + 1  # The rows of `group`, after the five baselines.
_FILTERED_AT_ONCE = 4
_SUM_SAMPLES = 128  # Sums are made of parts this long, or float32 would lose a long pulse's last samples.
_NEIGHBOURS = 512  # Pulses are sorted by length only among so many, whose results fit in the cache.

Lanes = Any
_part = kernel(inline="always")


@_part
def _unpack(samples: np.ndarray, starts: np.ndarray, count: int, work: np.ndarray) -> None:
    """Lay the pulses side by side. A shorter one runs on into samples that nothing will use."""
    for offset in range(0, count * CHANNEL_COUNT, WIDTH):
        values = load_across(samples, starts, offset, samples.size - WIDTH)
        for n in range(WIDTH):
            store(work, (offset + n) * WIDTH, values[n])


@_part
def _subtract_baselines(
    work: np.ndarray,
    count: int,
    group: np.ndarray,
    margin: int,
    limits: np.ndarray,
    samples: np.ndarray,
    coming: np.ndarray,
) -> int:
    """Return the mask of the clipped pulses. Meanwhile, fetch the `coming` ones."""
    sign, last_good, clipped = spread(limits[0]), spread(limits[1]), 0
    ends = load(group, _LENGTH * WIDTH) + spread(2 * margin)
    for sample in range(count):
        prefetch(samples, coming[sample % WIDTH] + sample - sample % WIDTH)
        extreme = spread(-np.inf)
        for channel in range(CHANNEL_COUNT):
            at = sample * _STEP + channel * WIDTH
            value = load(work, at)
            extreme = larger(extreme, sign * value)
            store(work, at, value - load(group, channel * WIDTH))
        clipped |= exceeds(extreme, last_good) & exceeds(ends, spread(sample))
    return clipped


@_part
def _filter(work: np.ndarray, length: int, taps: np.ndarray) -> None:
    """In place, four samples at a time. Each moves back by the margin."""
    for start in range(0, length * _STEP, _FILTERED_AT_ONCE * _STEP):
        for channel in range(CHANNEL_COUNT):
            at = start + channel * WIDTH
            a = b = c = d = spread(0.0)
            x0, x1, x2 = load(work, at), load(work, at + _STEP), load(work, at + 2 * _STEP)
            for tap in range(taps.shape[1]):
                weight, x3 = spread(taps[channel, tap]), load(work, at + (tap + 3) * _STEP)
                a, b, c, d = a + weight * x0, b + weight * x1, c + weight * x2, d + weight * x3
                x0, x1, x2 = x1, x2, x3
            store(work, at, a)
            store(work, at + _STEP, b)
            store(work, at + 2 * _STEP, c)
            store(work, at + 3 * _STEP, d)


@_part
def _row(matrix: np.ndarray, row: int) -> tuple[Lanes, ...]:
    return spread(matrix[row, 0]), spread(matrix[row, 1]), spread(matrix[row, 2]), spread(matrix[row, 3])


@_part
def _mix(row: tuple[Lanes, ...], x: tuple[Lanes, ...]) -> Lanes:
    return row[0] * x[0] + row[1] * x[1] + row[2] * x[2] + row[3] * x[3]


@_part
def _four(work: np.ndarray, at: int) -> tuple[Lanes, ...]:
    return load(work, at), load(work, at + WIDTH), load(work, at + 2 * WIDTH), load(work, at + 3 * WIDTH)


@_part
def _convert(work: np.ndarray, length: int, lengths: Lanes, matrix: np.ndarray) -> Lanes:
    """Turn I1 to I4 into I, Q, U and V, and return the peak of I. Past a pulse's end, I is minus infinity."""
    to_i, to_q, to_u, to_v = _row(matrix, 0), _row(matrix, 1), _row(matrix, 2), _row(matrix, 3)
    peak = nothing = spread(-np.inf)
    for sample in range(length):
        at = sample * _STEP
        detectors = _four(work, at)
        intensity = where(exceeds(lengths, spread(sample)), _mix(to_i, detectors), nothing)
        peak = larger(peak, intensity)
        store(work, at, intensity)
        store(work, at + WIDTH, _mix(to_q, detectors))
        store(work, at + 2 * WIDTH, _mix(to_u, detectors))
        store(work, at + 3 * WIDTH, _mix(to_v, detectors))
    return peak


@_part
def _find_valleys(work: np.ndarray, length: int, depth: Lanes) -> int:
    """The mask of the pulses whose I falls by `depth` and rises by as much again."""
    top, bottom, found = spread(-np.inf), spread(np.inf), 0
    for at in range(0, length * _STEP, _STEP):
        value = load(work, at)
        found |= exceeds(value - bottom, depth)
        top = larger(top, value)
        bottom = smaller(bottom, where(exceeds(top - value, depth), value, spread(np.inf)))
    return found


@_part
def _add_to(results: np.ndarray, row: int, parts: tuple[Lanes, ...]) -> None:
    for n in range(len(parts)):
        store(results, (row + n) * WIDTH, load(results, (row + n) * WIDTH) + parts[n])


@_part
def _means(work: np.ndarray, length: int, cut: Lanes, results: np.ndarray) -> Lanes:
    """Fill in the six means, and turn Q, U and V into q, u and v. Return one over the samples used."""
    one, zero = spread(1.0), spread(0.0)
    for first in range(0, length, _SUM_SAMPLES):
        i = q = u = v = used = f = zero
        for at in range(first * _STEP, min(first + _SUM_SAMPLES, length) * _STEP, _STEP):
            intensity, big_q, big_u, big_v = _four(work, at)
            mask, inverse = exceeds(intensity, cut), one / intensity
            i, f = where(mask, i + intensity, i), where(mask, f + load(work, at + 4 * WIDTH), f)
            q, u, v = where(mask, q + big_q, q), where(mask, u + big_u, u), where(mask, v + big_v, v)
            used = where(mask, used + one, used)
            store(work, at + WIDTH, big_q * inverse)
            store(work, at + 2 * WIDTH, big_u * inverse)
            store(work, at + 3 * WIDTH, big_v * inverse)
        _add_to(results, 0, (i, q, u, v, used, f))
    (i, q, u, v), used = _four(results, 0), load(results, _DOP * WIDTH)
    q, u, v, f = q / i, u / i, v / i, load(results, _F_MEAN * WIDTH)
    means = (i / used, q, u, v, root(q * q + u * u + v * v), f / used)
    for row in range(_MEANS):
        store(results, row * WIDTH, means[row])
    return one / used


@_part
def _shapes(
    work: np.ndarray, length: int, cut: Lanes, share: Lanes, signal: int, results: np.ndarray
) -> None:
    """One signal's eight features, from its extremes, |x|, √|x|, and moments about a point near its mean."""
    centre, row, zero = load(results, signal * WIDTH), _MEANS + _SHAPES * signal, spread(0.0)
    low, high = spread(np.inf), spread(-np.inf)
    for first in range(0, length, _SUM_SAMPLES):
        size = roots = m1 = m2 = m3 = m4 = zero
        for at in range(first * _STEP, min(first + _SUM_SAMPLES, length) * _STEP, _STEP):
            mask, value = exceeds(load(work, at), cut), load(work, at + signal * WIDTH)
            low, high = where(mask, smaller(low, value), low), where(mask, larger(high, value), high)
            absolute, offset = where(mask, magnitude(value), zero), where(mask, value - centre, zero)
            square = offset * offset
            size, roots = size + absolute, roots + root(absolute)
            m1, m2, m3, m4 = m1 + offset, m2 + square, m3 + square * offset, m4 + square * square
        _add_to(results, row, (m1, m2, m3, m4, size, roots))
    m1, m2, m3, m4 = _four(results, row * WIDTH)
    m1, m2, m3, m4 = share * m1, share * m2, share * m3, share * m4
    size, roots = share * load(results, (row + 4) * WIDTH), share * load(results, (row + 5) * WIDTH)

    mean, variance = centre + m1, larger(zero, m2 - m1 * m1)
    third = m3 - m1 * (spread(3.0) * variance + m1 * m1)
    fourth = m4 - m1 * (spread(4.0) * third + m1 * (spread(6.0) * variance + m1 * m1))
    deviation, rms = root(variance), root(variance + mean * mean)
    is_flat = exceeds(spread(_FLAT) * (spread(1.0) if signal else size), deviation)
    is_zero = exceeds(spread(1e-30), size)
    shapes = (
        high - low,
        variance,
        deviation,
        rms,
        where(is_flat, zero, third / (variance * deviation)),
        where(is_flat, zero, fourth / (variance * variance)),
        where(is_zero, spread(1.0), rms / size),
        where(is_zero, zero, (high - low) / (roots * roots)),
    )
    for n in range(_SHAPES):
        store(results, (row + n) * WIDTH, shapes[n])


@_part
def _gather(
    windows: np.ndarray, order: np.ndarray, first: int, margin: int, group: np.ndarray, places: np.ndarray
) -> int:
    """Describe sixteen pulses, repeating the last if they run out. Return the greatest length.

    `places` gets their flat indices in the samples, and then the frames of the next sixteen.
    """
    longest = 0
    for lane in range(WIDTH):
        window = windows[order[min(first + lane, len(order) - 1)]]
        coming = windows[order[min(first + WIDTH + lane, len(order) - 1)]]
        places[0, lane], places[1, lane] = (window["row"] - margin) * CHANNEL_COUNT, coming["row"] - margin
        for channel in range(CHANNEL_COUNT):
            group[channel, lane] = window["baseline"][channel]
        group[_LENGTH, lane], group[_THRESHOLD, lane] = window["length"], window["threshold"]
        longest = max(longest, window["length"])
    return longest


@_part
def _copy_out(results: np.ndarray, lane: int, is_lit: int, features: np.ndarray, column: np.uint64) -> None:
    if is_lit:
        for row in range(_FEATURES):
            features[row, column] = results[row, lane]
    else:
        for row in range(_FEATURES):
            features[row, column] = np.nan


@kernel(_nrt=False)
def _measure(
    samples: np.ndarray,
    windows: np.ndarray,
    order: np.ndarray,
    optics: tuple[np.ndarray, np.ndarray, np.ndarray, float, float],
    scratch: tuple[np.ndarray, ...],
    features: np.ndarray,
    flags: np.ndarray,
    column: int,
) -> None:
    """Fill `features` and `flags` from `column` on."""
    taps, matrix, limits, peak_fraction, noise_gain = optics
    work, results, group, places = scratch
    margin = taps.shape[1] // 2
    for first in range(0, len(order), WIDTH):
        length = _gather(windows, order, first, margin, group, places)
        _unpack(samples, places[0], length + 2 * margin, work)
        clipped = _subtract_baselines(work, length + 2 * margin, group, margin, limits, samples, places[1])
        _filter(work, length, taps)
        peak = _convert(work, length, load(group, _LENGTH * WIDTH), matrix)
        depth = spread(VALLEY_SHARE) * peak + spread(noise_gain) * load(group, _THRESHOLD * WIDTH)
        is_lit, cut = exceeds(peak, spread(0.0)), spread(peak_fraction) * peak
        coincident = _find_valleys(work, length, depth) & is_lit
        for row in range(_FEATURES):
            store(results, row * WIDTH, spread(0.0))
        share = _means(work, length, cut, results)
        for signal in range(4):
            _shapes(work, length, cut, share, signal, results)
        for lane in range(min(WIDTH, len(order) - first)):
            index = order[first + lane]
            _copy_out(results, lane, is_lit >> lane & 1, features, np.uint64(column + index))
            found = CLIPPED * (clipped >> lane & 1) | COINCIDENT * (coincident >> lane & 1)
            flags[column + index] = (
                windows[index]["flags"] | found | DOP_ABOVE_ONE * (results[_DOP, lane] > 1)
            )


def _by_length(lengths: np.ndarray) -> np.ndarray:
    """An order in which pulses that follow each other waste few lanes."""
    sizes = (12 * np.log2(lengths, dtype=np.float32)).astype(np.uint8)  # In twelfths of an octave.
    neighbourhoods = np.arange(len(lengths), dtype=np.uint32) // _NEIGHBOURS
    return np.argsort((neighbourhoods << 8 | sizes).astype(np.uint16), kind="stable")  # A radix sort.


class FeatureExtractor:
    """Measures pulses. It holds no state, so threads may share one."""

    def __init__(
        self,
        taps: np.ndarray,
        gains: np.ndarray,
        matrix: np.ndarray,
        clip_level: float,
        peak_fraction: float,
        noise_gain: float,
    ) -> None:
        """`taps` has a row per channel. `gains` turn samples into volts, and are negative if pulses are.

        A sample at or past `clip_level`, in the pulses' direction, is clipped. Features use
        the samples above `peak_fraction` of the peak of I. `noise_gain` is I's noise over the trigger's.
        """
        self.margin = taps.shape[1] // 2
        direction = np.float32(np.sign(gains.sum()))
        last_good = np.nextafter(direction * np.float32(clip_level), np.float32(-np.inf))
        scaled, mixing = (
            np.array(values, np.float32, order="C") for values in (taps * gains[:, None], matrix)
        )
        limits = np.array([direction, last_good])
        self._optics = (scaled, mixing, limits, float(peak_fraction), float(noise_gain))

    def measure(self, *batches: Pulses) -> tuple[np.ndarray, np.ndarray]:
        """Features, with a row per name and a column per pulse (NaN if I is never positive), and flags."""
        return self._run(batches)[:2]

    def trace(self, pulses: Pulses, index: int) -> np.ndarray:
        """One pulse's filtered I, q, u, v and F, as five rows."""
        work = self._run([pulses._replace(windows=pulses.windows[index : index + 1])])[2]
        return work[: pulses.windows["length"][index], ::WIDTH].T

    def _run(self, batches: Sequence[Pulses]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        count = sum(len(pulses.windows) for pulses in batches)
        longest = max(int(pulses.windows["length"].max(initial=0)) for pulses in batches)
        work = aligned_rows(longest + 2 * self.margin + _FILTERED_AT_ONCE, _STEP)
        results, group = aligned_rows(_FEATURES, WIDTH), aligned_rows(_THRESHOLD + 1, WIDTH)
        scratch = (work, results, group, np.empty((2, WIDTH), np.int64))
        # An odd number of cache lines in a row spreads the rows over the cache.
        features = aligned_rows(_FEATURES, WIDTH * (-(-count // WIDTH) | 1), np.empty)
        flags, column = np.empty(count, np.uint8), 0
        for samples, windows, _ in batches:
            order = _by_length(windows["length"])
            _measure(
                read_only(samples), read_only(windows), order, self._optics, scratch, features, flags, column
            )
            column += len(windows)
        return features[:, :count], flags, work
