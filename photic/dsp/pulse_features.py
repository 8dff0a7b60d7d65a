"""From a pulse's raw samples to its 38 features and its flags."""

from typing import Any

import numpy as np

from photic.dsp.jit import kernel
from photic.dsp.pulse_lanes import (
    TAP_GROUP,
    WIDTH,
    convolve,
    count_bits,
    exceeds,
    lane,
    larger,
    load,
    load_five_channels,
    magnitude,
    maxima,
    minima,
    prefetch,
    root,
    smaller,
    spread,
    store,
    sums,
    where,
)
from photic.dsp.pulse_names import CLIPPED, COINCIDENT, DOP_ABOVE_ONE, FEATURE_NAMES, MEAN_NAMES, SHAPE_NAMES
from photic.dsp.pulse_scan import CHANNELS, aligned_rows, grouped_taps
from photic.dsp.pulse_trigger import Pulses, read_only

VALLEY_SHARE = 0.2
"""Two humps are two particles if their valley is deeper than this share of the peak plus the threshold."""

_FLAT = 1e-6  # Below this deviation, relative to the values, a signal's skewness would be rounding error.
_MEANS, _SHAPES = len(MEAN_NAMES), len(SHAPE_NAMES)
_STOKES = CHANNELS  # The row of the work array at which I, Q, U, V and F start.

Lanes = Any
_part = kernel(inline="always")


@_part
def _first(count: int) -> int:
    """The mask of the lanes that `count` remaining samples fill."""
    return (1 << min(count, WIDTH)) - 1


@_part
def _unpack(samples: np.ndarray, window: np.void, margin: int, limits: np.ndarray, work: np.ndarray) -> bool:
    """Fill five rows with the channels less their baselines. Return whether any sample is clipped."""
    pitch, count, clipped = work.shape[1], window["length"] + 2 * margin, 0
    baseline, sign, last_good = window["baseline"], spread(limits[0]), spread(limits[1])
    b0, b1, b2, b3, b4 = (
        spread(baseline[0]),
        spread(baseline[1]),
        spread(baseline[2]),
        spread(baseline[3]),
        spread(baseline[4]),
    )
    for at in range(0, count, WIDTH):
        x0, x1, x2, x3, x4 = load_five_channels(samples, window["row"] - margin + at)
        if limits[0] > 0:
            extreme = larger(larger(larger(x0, x1), larger(x2, x3)), x4)
        else:
            extreme = smaller(smaller(smaller(x0, x1), smaller(x2, x3)), x4)
        clipped |= exceeds(sign * extreme, last_good) & _first(count - at)
        store(work, at, x0 - b0)
        store(work, at + pitch, x1 - b1)
        store(work, at + 2 * pitch, x2 - b2)
        store(work, at + 3 * pitch, x3 - b3)
        store(work, at + 4 * pitch, x4 - b4)
    return clipped != 0


@_part
def _mix(matrix: np.ndarray, row: int, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Lanes:
    return (spread(matrix[row, 0]) * a + spread(matrix[row, 1]) * b) + (
        spread(matrix[row, 2]) * c + spread(matrix[row, 3]) * d
    )


@_part
def _filter(work: np.ndarray, at: int, taps: np.ndarray, tap: int) -> tuple[Lanes, ...]:
    """What one group of taps adds to each channel."""
    pitch, count, at = work.shape[1], taps.shape[1], at + tap
    return (
        convolve(work, at, taps, tap),
        convolve(work, at + pitch, taps, tap + count),
        convolve(work, at + 2 * pitch, taps, tap + 2 * count),
        convolve(work, at + 3 * pitch, taps, tap + 3 * count),
        convolve(work, at + 4 * pitch, taps, tap + 4 * count),
    )


@_part
def _convert(length: int, taps: np.ndarray, matrix: np.ndarray, work: np.ndarray) -> float:
    """Filter the channels into five more rows: I, Q, U, V and F. Return the peak of I."""
    pitch, top = work.shape[1], spread(-np.inf)
    for at in range(0, length, WIDTH):
        a, b, c, d, f = _filter(work, at, taps, 0)
        for tap in range(TAP_GROUP, taps.shape[1], TAP_GROUP):
            more = _filter(work, at, taps, tap)
            a, b, c, d, f = a + more[0], b + more[1], c + more[2], d + more[3], f + more[4]
        intensity = where(_first(length - at), _mix(matrix, 0, a, b, c, d), spread(-np.inf))
        top = larger(top, intensity)
        store(work, _STOKES * pitch + at, intensity)
        store(work, (_STOKES + 1) * pitch + at, _mix(matrix, 1, a, b, c, d))
        store(work, (_STOKES + 2) * pitch + at, _mix(matrix, 2, a, b, c, d))
        store(work, (_STOKES + 3) * pitch + at, _mix(matrix, 3, a, b, c, d))
        store(work, (_STOKES + 4) * pitch + at, f)
    return lane(maxima(top, top, top, top), 0)


@_part
def _means(length: int, cut: Lanes, work: np.ndarray, features: np.ndarray, index: int) -> Lanes:
    """Turn Q, U and V into q, u and v, and return the means of I, q, u and v, four lanes apart.

    Until `_finish`, the row of `dop` holds the number of samples above the cut.
    """
    pitch, used, zero = work.shape[1], 0, spread(0.0)
    i = q = u = v = f = zero
    for at in range(_STOKES * pitch, _STOKES * pitch + length, WIDTH):
        intensity = load(work, at)
        mask, inverse = exceeds(intensity, cut), spread(1.0) / intensity
        used += count_bits(mask)
        big_q, big_u, big_v = load(work, at + pitch), load(work, at + 2 * pitch), load(work, at + 3 * pitch)
        i, f = where(mask, i + intensity, i), where(mask, f + load(work, at + 4 * pitch), f)
        q, u, v = where(mask, q + big_q, q), where(mask, u + big_u, u), where(mask, v + big_v, v)
        store(work, at + pitch, big_q * inverse)
        store(work, at + 2 * pitch, big_u * inverse)
        store(work, at + 3 * pitch, big_v * inverse)
    totals = sums(i, q, u, v)
    means = totals / where(0xF, spread(used), spread(lane(totals, 0)))
    _put(features, index, 0, 1, means)
    features[4, index], features[5, index] = used, lane(sums(f, f, f, f), 0)
    return means


@_part
def _accumulate(work: np.ndarray, signal: int, length: int, cut: Lanes, centre: Lanes) -> tuple[Lanes, ...]:
    """One signal's extremes, its sums of |x| and √|x|, and four moments about a point near its mean."""
    start, shift, zero = _STOKES * work.shape[1], signal * work.shape[1], spread(0.0)
    low, high = spread(np.inf), spread(-np.inf)
    size = roots = m1 = m2 = m3 = m4 = zero
    for at in range(start, start + length, WIDTH):
        mask, value = exceeds(load(work, at), cut), load(work, at + shift)
        low, high = where(mask, smaller(low, value), low), where(mask, larger(high, value), high)
        absolute, offset = where(mask, magnitude(value), zero), where(mask, value - centre, zero)
        square = offset * offset
        size, roots = size + absolute, roots + root(absolute)
        m1, m2, m3, m4 = m1 + offset, m2 + square, m3 + square * offset, m4 + square * square
    return low, high, size, roots, m1, m2, m3, m4


@_part
def _put(features: np.ndarray, index: int, row: int, step: int, values: Lanes) -> None:
    for signal in range(4):
        features[row + step * signal, index] = lane(values, 4 * signal)


@_part
def _sum_shapes(
    length: int, cut: Lanes, means: Lanes, work: np.ndarray, features: np.ndarray, index: int
) -> None:
    """Leave each signal's sums in the rows of its shape features, for `_finish`."""
    i = _accumulate(work, 0, length, cut, spread(lane(means, 0)))
    q = _accumulate(work, 1, length, cut, spread(lane(means, 4)))
    u = _accumulate(work, 2, length, cut, spread(lane(means, 8)))
    v = _accumulate(work, 3, length, cut, spread(lane(means, 12)))
    _put(features, index, _MEANS, _SHAPES, maxima(i[1], q[1], u[1], v[1]) - minima(i[0], q[0], u[0], v[0]))
    for part in range(2, 8):
        _put(features, index, _MEANS + part, _SHAPES, sums(i[part], q[part], u[part], v[part]))


@_part
def _finish_signal(features: np.ndarray, at: int, signal: int, share: Lanes) -> None:
    pitch, zero, one = features.shape[1], spread(0.0), spread(1.0)
    first = at + (_MEANS + _SHAPES * signal) * pitch
    size, roots = share * load(features, first + 2 * pitch), share * load(features, first + 3 * pitch)
    m1, m2 = share * load(features, first + 4 * pitch), share * load(features, first + 5 * pitch)
    m3, m4 = share * load(features, first + 6 * pitch), share * load(features, first + 7 * pitch)
    mean, variance = load(features, at + signal * pitch) + m1, larger(zero, m2 - m1 * m1)
    third = m3 - m1 * (spread(3.0) * variance + m1 * m1)
    fourth = m4 - m1 * (spread(4.0) * third + m1 * (spread(6.0) * variance + m1 * m1))
    deviation, rms = root(variance), root(variance + mean * mean)
    is_flat, is_zero = (
        exceeds(spread(_FLAT) * (one if signal else size), deviation),
        exceeds(spread(1e-30), size),
    )
    store(features, first + pitch, variance)
    store(features, first + 2 * pitch, deviation)
    store(features, first + 3 * pitch, rms)
    store(features, first + 4 * pitch, where(is_flat, zero, third / (variance * deviation)))
    store(features, first + 5 * pitch, where(is_flat, zero, fourth / (variance * variance)))
    store(features, first + 6 * pitch, where(is_zero, one, rms / size))
    store(features, first + 7 * pitch, where(is_zero, zero, load(features, first) / (roots * roots)))


@_part
def _finish(features: np.ndarray, at: int, flags: np.ndarray) -> None:
    """Turn sums into features, for sixteen pulses at once."""
    pitch = features.shape[1]
    share = spread(1.0) / load(features, at + 4 * pitch)
    q, u, v = load(features, at + pitch), load(features, at + 2 * pitch), load(features, at + 3 * pitch)
    store(features, at + 4 * pitch, root(q * q + u * u + v * v))
    store(features, at + 5 * pitch, share * load(features, at + 5 * pitch))
    for signal in range(4):
        _finish_signal(features, at, signal, share)
    for index in range(at, min(at + WIDTH, len(flags))):
        flags[index] |= DOP_ABOVE_ONE * (features[4, index] > 1)


@_part
def _has_valley(work: np.ndarray, length: int, peak: float, depth: np.float32) -> bool:
    """Whether I falls by `depth` and rises by as much again."""
    start, travel = _STOKES * work.shape[1], spread(0.0)
    for at in range(0, length - 1, WIDTH):
        step = magnitude(load(work, start + at + 1) - load(work, start + at))
        travel = where(_first(length - 1 - at), travel + step, travel)
    direct = 2 * peak - work[_STOKES, 0] - work[_STOKES, length - 1]
    if lane(sums(travel, travel, travel, travel), 0) - direct < 1.99 * depth:
        return False  # Most pulses go straight up and down, and need no closer look.
    top, bottom = np.float32(-np.inf), np.float32(np.inf)
    for at in range(length):
        value = work[_STOKES, at]
        if value - bottom > depth:
            return True
        top = max(top, value)
        if top - value > depth:
            bottom = min(bottom, value)
    return False


@kernel(_nrt=False)
def _measure(
    samples: np.ndarray,
    windows: np.ndarray,
    optics: tuple[np.ndarray, np.ndarray, np.ndarray],
    margin: int,
    peak_fraction: float,
    noise_gain: float,
    work: np.ndarray,
    features: np.ndarray,
    flags: np.ndarray,
) -> None:
    taps, matrix, limits = optics
    for index in range(len(windows)):
        window = windows[index]
        length, coming = window["length"], windows[min(index + 2, len(windows) - 1)]
        for ahead in range(0, 3 * WIDTH, WIDTH):
            prefetch(samples, coming["row"] - margin + ahead)
        found = window["flags"] | CLIPPED * _unpack(samples, window, margin, limits, work)
        peak = _convert(length, taps, matrix, work)
        if peak > 0:
            cut = spread(peak_fraction * peak)
            _sum_shapes(length, cut, _means(length, cut, work, features, index), work, features, index)
            depth = np.float32(VALLEY_SHARE * peak + noise_gain * window["threshold"])
            found |= COINCIDENT * _has_valley(work, length, peak, depth)
        else:
            for row in range(len(features)):
                features[row, index] = np.nan
        flags[index] = found
        if index % WIDTH == WIDTH - 1 or index == len(windows) - 1:
            _finish(features, index - index % WIDTH, flags)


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
        scaled = grouped_taps(taps * gains[:, None])
        self._optics = (scaled, np.array(matrix, np.float32, order="C"), np.array([direction, last_good]))
        self._factors = (self.margin, float(peak_fraction), float(noise_gain))

    def measure(self, pulses: Pulses) -> tuple[np.ndarray, np.ndarray]:
        """Features, with a row per name and a column per pulse (NaN if I is never positive), and flags."""
        return self._run(pulses.samples, pulses.windows)[:2]

    def trace(self, pulses: Pulses, index: int) -> np.ndarray:
        """One pulse's filtered I, q, u, v and F, as five rows."""
        work = self._run(pulses.samples, pulses.windows[index : index + 1])[2]
        return work[_STOKES:, : pulses.windows["length"][index]]

    def _run(self, samples: np.ndarray, windows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        # Odd numbers of vectors in a row spread the rows over the cache.
        vectors = (int(windows["length"].max(initial=0)) + 2 * self.margin) // WIDTH + 3
        work = aligned_rows(2 * CHANNELS, WIDTH * (vectors | 1))
        features = aligned_rows(len(FEATURE_NAMES), WIDTH * (-(-len(windows) // WIDTH) | 1), np.empty)
        flags = np.empty(len(windows), np.uint8)
        _measure(read_only(samples), read_only(windows), self._optics, *self._factors, work, features, flags)
        return features[:, : len(windows)], flags, work
