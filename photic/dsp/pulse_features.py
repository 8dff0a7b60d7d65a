"""From a pulse's raw samples to its 38 features and its flags."""

from typing import Any

import numpy as np

from photic.dsp.jit import kernel
from photic.dsp.pulse_lanes import (
    WIDTH,
    count_bits,
    exceeds,
    lane,
    larger,
    load,
    load_five_channels,
    magnitude,
    maxima,
    minima,
    root,
    smaller,
    spread,
    store,
    sums,
    where,
)
from photic.dsp.pulse_names import CLIPPED, COINCIDENT, DOP_ABOVE_ONE, FEATURE_NAMES, MEAN_NAMES, SHAPE_NAMES
from photic.dsp.pulse_scan import CHANNELS, aligned_rows
from photic.dsp.pulse_trigger import Pulses, read_only

VALLEY_SHARE = 0.2
"""Two humps are two particles if the valley between them is this share of the peak, plus the threshold, deep."""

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
    for at in range(0, count, WIDTH):
        channels, beyond = load_five_channels(samples, window["row"] - margin + at), 0
        for channel in range(CHANNELS):
            raw = channels[channel]
            beyond |= exceeds(raw * spread(limits[0, channel]), spread(limits[1, channel]))
            store(work, channel * pitch + at, raw - spread(window["baseline"][channel]))
        clipped |= beyond & _first(count - at)
    return clipped != 0


@_part
def _mix(matrix: np.ndarray, row: int, a: Lanes, b: Lanes, c: Lanes, d: Lanes) -> Lanes:
    return (spread(matrix[row, 0]) * a + spread(matrix[row, 1]) * b) + (
        spread(matrix[row, 2]) * c + spread(matrix[row, 3]) * d
    )


@_part
def _convert(length: int, taps: np.ndarray, matrix: np.ndarray, work: np.ndarray) -> float:
    """Filter the channels into five more rows: I, Q, U, V and F. Return the peak of I."""
    pitch, top = work.shape[1], spread(-np.inf)
    for at in range(0, length, WIDTH):
        a = b = c = d = f = spread(0.0)
        for tap in range(taps.shape[0]):
            a = a + spread(taps[tap, 0]) * load(work, at + tap)
            b = b + spread(taps[tap, 1]) * load(work, at + tap + pitch)
            c = c + spread(taps[tap, 2]) * load(work, at + tap + 2 * pitch)
            d = d + spread(taps[tap, 3]) * load(work, at + tap + 3 * pitch)
            f = f + spread(taps[tap, 4]) * load(work, at + tap + 4 * pitch)
        intensity = where(_first(length - at), _mix(matrix, 0, a, b, c, d), spread(-np.inf))
        top = larger(top, intensity)
        store(work, _STOKES * pitch + at, intensity)
        store(work, (_STOKES + 1) * pitch + at, _mix(matrix, 1, a, b, c, d))
        store(work, (_STOKES + 2) * pitch + at, _mix(matrix, 2, a, b, c, d))
        store(work, (_STOKES + 3) * pitch + at, _mix(matrix, 3, a, b, c, d))
        store(work, (_STOKES + 4) * pitch + at, f)
    return lane(maxima(top, top, top, top), 0)


@_part
def _means(length: int, cut: Lanes, work: np.ndarray, out: np.ndarray) -> int:
    """Write the six means, turn Q, U and V into q, u and v, and return how many samples are above the cut."""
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
    ratios = totals / spread(lane(totals, 0))
    out[0], out[1] = lane(totals, 0) / np.float32(used), lane(ratios, 4)
    out[2], out[3] = lane(ratios, 8), lane(ratios, 12)
    out[4] = np.sqrt(out[1] * out[1] + out[2] * out[2] + out[3] * out[3])
    out[5] = lane(sums(f, f, f, f), 0) / np.float32(used)
    return used


@_part
def _accumulate(work: np.ndarray, signal: int, length: int, cut: Lanes, centre: Lanes) -> tuple[Lanes, ...]:
    """One signal's extremes, its sums of |x| and √|x|, and its first four moments about a point near its mean."""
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
def _put(out: np.ndarray, shape: int, values: Lanes) -> None:
    for signal in range(4):
        out[_MEANS + _SHAPES * signal + shape] = lane(values, 4 * signal)


@_part
def _shapes(length: int, cut: Lanes, used: int, work: np.ndarray, out: np.ndarray) -> None:
    """Write the eight shape features of I, q, u and v, which lie four lanes apart."""
    ci, cq, cu, cv = spread(out[0]), spread(out[1]), spread(out[2]), spread(out[3])
    i, q = _accumulate(work, 0, length, cut, ci), _accumulate(work, 1, length, cut, cq)
    u, v = _accumulate(work, 2, length, cut, cu), _accumulate(work, 3, length, cut, cv)
    share, zero = spread(1.0 / used), spread(0.0)
    peak = maxima(i[1], q[1], u[1], v[1]) - minima(i[0], q[0], u[0], v[0])
    size, roots = share * sums(i[2], q[2], u[2], v[2]), share * sums(i[3], q[3], u[3], v[3])
    m1, m2 = share * sums(i[4], q[4], u[4], v[4]), share * sums(i[5], q[5], u[5], v[5])
    m3, m4 = share * sums(i[6], q[6], u[6], v[6]), share * sums(i[7], q[7], u[7], v[7])
    mean = m1 + where(0x00FF, where(0x000F, ci, cq), where(0x0F00, cu, cv))
    variance = larger(m2 - m1 * m1, zero)
    third = m3 - m1 * (spread(3.0) * variance + m1 * m1)
    fourth = m4 - m1 * (spread(4.0) * third + m1 * (spread(6.0) * variance + m1 * m1))
    deviation, rms = root(variance), root(variance + mean * mean)
    varies = exceeds(deviation, spread(_FLAT) * where(0x000F, size, spread(1.0)))
    _put(out, 0, peak)
    _put(out, 1, variance)
    _put(out, 2, deviation)
    _put(out, 3, rms)
    _put(out, 4, where(varies, third / (variance * deviation), zero))
    _put(out, 5, where(varies, fourth / (variance * variance), zero))
    _put(out, 6, where(exceeds(size, zero), rms / size, spread(1.0)))
    _put(out, 7, where(exceeds(size, zero), peak / (roots * roots), zero))


@_part
def _has_valley(work: np.ndarray, length: int, peak: float, depth: float) -> bool:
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
    peak_fraction: float,
    noise_gain: float,
    work: np.ndarray,
    features: np.ndarray,
    flags: np.ndarray,
) -> None:
    taps, matrix, limits = optics
    for index in range(len(windows)):
        window, out = windows[index], features[index]
        length = window["length"]
        found = window["flags"] | CLIPPED * _unpack(samples, window, len(taps) // 2, limits, work)
        peak = _convert(length, taps, matrix, work)
        if peak > 0:
            cut = spread(peak_fraction * peak)
            _shapes(length, cut, _means(length, cut, work, out), work, out)
            depth = np.float32(VALLEY_SHARE * peak + noise_gain * window["threshold"])
            found |= COINCIDENT * _has_valley(work, length, peak, depth) | DOP_ABOVE_ONE * (out[4] > 1)
        else:
            for feature in range(len(out)):
                out[feature] = np.nan
        flags[index] = found


class FeatureExtractor:
    """Measures pulses. It holds no state, so threads may share one."""

    def __init__(
        self,
        taps: np.ndarray,
        gains: np.ndarray,
        matrix: np.ndarray,
        clip_levels: np.ndarray,
        peak_fraction: float,
        noise_gain: float,
    ) -> None:
        """`taps` has a row per channel. `gains` turn samples into volts, and are negative if pulses are.

        A sample at or past its channel's clip level, in the pulses' direction, is clipped. Features use
        the samples above `peak_fraction` of the peak of I. `noise_gain` is I's noise over the trigger's.
        """
        self.margin = taps.shape[1] // 2
        direction = np.sign(gains).astype(np.float32)
        last_good = np.nextafter(direction * clip_levels.astype(np.float32), np.float32(-np.inf))
        scaled = np.array((taps * gains[:, None]).T, np.float32, order="C")
        self._optics = (scaled, np.array(matrix, np.float32, order="C"), np.array([direction, last_good]))
        self._factors = (float(peak_fraction), float(noise_gain))

    def measure(self, pulses: Pulses) -> tuple[np.ndarray, np.ndarray]:
        """One row for each of FEATURE_NAMES, one column per pulse, and flags. NaN if I never rises above 0."""
        features = np.empty((len(pulses.windows), len(FEATURE_NAMES)), np.float32)
        flags = np.empty(len(features), np.uint8)
        if len(features):
            self._run(pulses.samples, pulses.windows, features, flags)
        return features.T, flags

    def trace(self, pulses: Pulses, index: int) -> np.ndarray:
        """One pulse's filtered I, q, u, v and F, as five rows."""
        features, flags = np.empty((1, len(FEATURE_NAMES)), np.float32), np.empty(1, np.uint8)
        work = self._run(pulses.samples, pulses.windows[index : index + 1], features, flags)
        return work[_STOKES:, : pulses.windows["length"][index]]

    def _run(
        self, samples: np.ndarray, windows: np.ndarray, features: np.ndarray, flags: np.ndarray
    ) -> np.ndarray:
        vectors = (int(windows["length"].max()) + 2 * self.margin) // WIDTH + 3
        work = aligned_rows(2 * CHANNELS, WIDTH * (vectors | 1))  # An odd pitch spreads rows over the cache.
        _measure(read_only(samples), read_only(windows), self._optics, *self._factors, work, features, flags)
        return work
