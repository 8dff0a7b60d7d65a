"""Counts to smoothed reflectance in one pass over each frame of (bands, samples)."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from photic.dsp.jit import kernel
from photic.dsp.lanes import CACHE_LINE_BYTES, aligned_rows, load, splat, store
from photic.dsp.savgol import savgol_weights

WINDOW, ORDER = 11, 3
_RING_ROWS = 16
_LANES = 64
_NEIGHBOUR_NM = 30.0
"""Bands further apart differ for good reasons, so a band with none nearer is not tested for noise."""


class Response(NamedTuple):
    """Reflectance is `(count - dark) * gain`, and NaN for a count of `ceiling` or more."""

    dark: np.ndarray
    gain: np.ndarray
    ceiling: np.float32
    repairs: np.ndarray
    """Rows of (band, sample, band below, band above), by band: elements to interpolate."""


class BandPlan(NamedTuple):
    """Output j is the dot product of `weights[j]` with the bands `sources[starts[j]:]`."""

    sources: np.ndarray
    starts: np.ndarray
    weights: np.ndarray


def copying_plan(bands: np.ndarray) -> BandPlan:
    return BandPlan(np.asarray(bands, np.int64), np.arange(len(bands)), np.ones((len(bands), 1), np.float32))


def smoothing_plan(wavelengths_nm: np.ndarray, bands: np.ndarray) -> BandPlan:
    """Savitzky-Golay over `bands` alone. Fewer bands than its window are left as they are."""
    if len(bands) < WINDOW:
        return copying_plan(bands)
    starts, weights = savgol_weights(wavelengths_nm[bands], WINDOW, ORDER)
    return BandPlan(np.asarray(bands, np.int64), starts, weights.astype(np.float32))


def narrow_plan(plan: BandPlan, outputs: np.ndarray) -> BandPlan:
    """The plan for these rising outputs alone, without the sources that they do not need."""
    starts = plan.starts[outputs]
    needed = np.unique(starts[:, None] + np.arange(plan.weights.shape[1]))
    return BandPlan(plan.sources[needed], np.searchsorted(needed, starts), plan.weights[outputs])


def unit_response(bands: int, samples: int, gain: float = 1.0) -> Response:
    """For values that are reflectance already."""
    shape = (bands, samples)
    no_repairs = np.empty((0, 4), np.int64)
    return Response(np.zeros(shape, "f4"), np.full(shape, gain, "f4"), np.float32(np.inf), no_repairs)


def reflectance(
    frames: np.ndarray,
    response: Response,
    plan: BandPlan,
    out: np.ndarray | None = None,
    out_bands: np.ndarray | None = None,
) -> np.ndarray:
    """Float32 (lines, outputs, samples). Output j goes to band `out_bands[j]` of `out`, if they are given."""
    frames = as_kernel_input(frames)
    if frames.shape[1:] != response.gain.shape:
        raise ValueError(f"frames of {frames.shape[1:]} do not fit a response of {response.gain.shape}")
    if plan.sources.max(initial=0) >= frames.shape[1]:
        raise ValueError(f"the plan reads more than the frames' {frames.shape[1]} bands")
    if out is None:
        out = np.empty((len(frames), len(plan.starts), frames.shape[2]), np.float32)
    first_repairs = np.searchsorted(response.repairs[:, 0], np.arange(frames.shape[1] + 1))
    out_bands = np.arange(len(plan.starts)) if out_bands is None else out_bands
    _reflectance(frames, *response, first_repairs, *plan, _empty_ring(frames.shape[2]), out, out_bands)
    return out


def _empty_ring(samples: int) -> np.ndarray:
    """The rows that a window needs, and a spare one."""
    # One cache line more than the lanes need keeps the rows from evicting each other.
    stride = math.ceil(samples / _LANES) * _LANES + CACHE_LINE_BYTES // 4
    return aligned_rows(_RING_ROWS + 1, stride)


def as_kernel_input(frames: np.ndarray) -> np.ndarray:
    """Kernels are compiled for two types: a camera's uint16, and float32 for the rest."""
    return np.require(frames, np.uint16 if frames.dtype == np.uint16 else np.float32, ["C", "W"])


@kernel
def _value(count: np.float32, dark: np.float32, gain: np.float32, ceiling: np.float32) -> np.float32:
    level = np.float32(count)
    return (level - dark) * gain if level < ceiling else np.float32(np.nan)


@kernel(fastmath={"contract"})
def _reflectance(
    frames: np.ndarray,
    dark: np.ndarray,
    gain: np.ndarray,
    ceiling: np.float32,
    repairs: np.ndarray,
    first_repairs: np.ndarray,
    sources: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    ring: np.ndarray,
    out: np.ndarray,
    out_bands: np.ndarray,
) -> None:
    """A window's rows stay in `ring`, and so in the cache: a frame crosses the memory bus once."""
    taps = weights.shape[1]
    for line in range(frames.shape[0]):
        frame, smoothed, loaded, first = frames[line], out[line], 0, 0
        while first < starts.size:
            end = first + 1
            while taps > 1 and end < starts.size and starts[end] + taps - starts[first] <= _RING_ROWS:
                end += 1
            for source in range(max(loaded, starts[first]), starts[end - 1] + taps):
                band = sources[source]
                row = ring[source % _RING_ROWS] if taps > 1 else smoothed[out_bands[first]]
                for x in range(frames.shape[2]):
                    row[x] = _value(frame[band, x], dark[band, x], gain[band, x], ceiling)
                for repair in range(first_repairs[band], first_repairs[band + 1]):
                    x, below, above = repairs[repair, 1], repairs[repair, 2], repairs[repair, 3]
                    low = _value(frame[below, x], dark[below, x], gain[below, x], ceiling)
                    high = _value(frame[above, x], dark[above, x], gain[above, x], ceiling)
                    row[x] = low + (high - low) * (band - below) / max(above - below, 1)
            if taps > 1:
                _weigh(ring, starts, weights, smoothed, out_bands, np.int64(first), end)
            loaded, first = starts[end - 1] + taps, end


@kernel
def _weigh(
    ring: np.ndarray,
    starts: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
    out_bands: np.ndarray,
    first: np.int64,
    end: int,
) -> None:
    """Outputs `first` to `end` take each stretch of samples in turn, while it is in the fastest cache."""
    samples, stride = out.shape[1], ring.shape[1]
    for stretch in range(0, samples, _LANES):
        x = stretch if stretch + _LANES <= samples else max(samples - _LANES, 0)
        for output in range(first, end):
            total = splat(0, _LANES)
            for tap in range(WINDOW):
                values = load(ring, (starts[output] + tap) % _RING_ROWS * stride + x, _LANES)
                total = total + splat(weights[output, tap], _LANES) * values
            if samples >= _LANES:
                store(out, out_bands[output] * samples + x, total)
            else:
                store(ring, _RING_ROWS * stride, total)
                for sample in range(samples):
                    out[out_bands[output], sample] = ring[_RING_ROWS, sample]


@kernel
def add_frame(frame: np.ndarray, weight: np.float32, ceiling: np.float32, total: np.ndarray) -> None:
    """Add weighted counts to `total`. A saturated one makes it NaN, since a mean would hide that."""
    for band in range(frame.shape[0]):
        for x in range(frame.shape[1]):
            total[band, x] += _value(frame[band, x], np.float32(0), weight, ceiling)


def smooth_spectra(spectra: np.ndarray, plan: BandPlan) -> np.ndarray:
    """The same plan on rows of reflectance."""
    frame = np.asarray(spectra, np.float32).T[None]
    return np.ascontiguousarray(reflectance(frame, unit_response(*frame.shape[1:]), plan)[0].T)


def mean_spectra(cube: np.ndarray, is_used: np.ndarray) -> np.ndarray:
    """Each line's mean over the used samples, by band, leaving out NaN: (lines, bands)."""
    means = np.empty(cube.shape[:2], np.float32)
    firsts, ends = is_used.argmax(axis=1), cube.shape[2] - is_used[:, ::-1].argmax(axis=1)
    _average_samples(cube, is_used, firsts.astype(np.uint64), ends.astype(np.uint64), means)
    return means


@kernel(fastmath={"reassoc"})
def _average_samples(
    cube: np.ndarray, is_used: np.ndarray, firsts: np.ndarray, ends: np.ndarray, means: np.ndarray
) -> None:
    for line in range(cube.shape[0]):
        for band in range(cube.shape[1]):
            total = count = np.float32(0)
            for x in range(firsts[line], ends[line]):
                value = cube[line, band, x]
                counts = is_used[line, x] & (value == value)
                total += value if counts else np.float32(0)
                count += np.float32(counts)
            means[line, band] = total / count


def neighbour_correlations(blocks: Iterable[np.ndarray]) -> np.ndarray:
    """Each band's correlation with the next, over the finite pixels of blocks of (bands, pixels)."""
    count, low, high, low_squared, high_squared, product = np.sum([_pair_sums(b) for b in blocks], axis=0).T
    with np.errstate(invalid="ignore", divide="ignore"):
        spread = np.sqrt((count * low_squared - low**2) * (count * high_squared - high**2))
        return (count * product - low * high) / spread


def _pair_sums(block: np.ndarray) -> np.ndarray:
    sums = np.empty((len(block) - 1, 6))
    _sum_pairs(np.require(block, np.float32, ["C", "W"]), sums)
    return sums


@kernel(fastmath={"reassoc"})
def _sum_pairs(block: np.ndarray, sums: np.ndarray) -> None:
    for band in range(sums.shape[0]):
        count = low = high = low_squared = high_squared = product = 0.0
        for x in range(block.shape[1]):
            a, b = np.float64(block[band, x]), np.float64(block[band + 1, x])
            counts = (abs(a) < np.inf) & (abs(b) < np.inf)
            a, b = (a, b) if counts else (np.float64(0), np.float64(0))
            count, low, high = count + counts, low + a, high + b
            low_squared, high_squared, product = low_squared + a * a, high_squared + b * b, product + a * b
        sums[band, 0], sums[band, 1], sums[band, 2] = count, low, high
        sums[band, 3], sums[band, 4], sums[band, 5] = low_squared, high_squared, product


def quiet_bands(
    correlations: np.ndarray, least: float, wavelengths_nm: np.ndarray | None = None
) -> np.ndarray | None:
    """Which bands correlate by `least` or more with a neighbour.

    A noisy band spoils its pairs on both sides, so one good pair clears a band. If most bands fail,
    the scene is too even for the test to tell noise from signal, and the answer is None.
    """
    passes = np.nan_to_num(correlations, nan=-1.0) >= least
    is_quiet = np.append(passes, False) | np.append(False, passes)
    if wavelengths_nm is not None:
        is_near = np.diff(wavelengths_nm) <= _NEIGHBOUR_NM
        is_quiet |= ~(np.append(is_near, False) | np.append(False, is_near))
    return is_quiet if is_quiet.mean() >= 0.5 else None
