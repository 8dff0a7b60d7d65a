"""Kernels on the ac-s's spectra, which are float32 with a row per spectrum."""

import math

import numpy as np

from photic.dsp.jit import kernel

SCATTERING_METHODS = ("flat", "fixed", "proportional", "roettgers_flat", "roettgers_proportional", "blended")
_FLAT, _FIXED, _PROPORTIONAL, _ROETTGERS_FLAT, _ROETTGERS_PROPORTIONAL, _BLENDED = range(6)
_ROETTGERS_C_FACTOR = 1 / 0.56
_ROETTGERS_SCALE, _ROETTGERS_POWER = 0.212, 1.135
_ROWS_PER_TRIMMED = 40  # 2.5 % at either end.
_VECTOR_FLOATS = 32
FAIL_RANGE, SUSPECT_RANGE = (-0.005, 12.0), (0.001, 10.0)


@kernel
def correct_tube(
    measured: np.ndarray,
    gap: int,
    gap_weights: np.ndarray,
    psi: np.ndarray,
    water: np.ndarray,
    blanks: np.ndarray,
    blank_place: np.ndarray,
    below: np.ndarray,
    share: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """One tube's spectra without the filter gap's step, the water's terms and the blank; and the step.

    `gap_weights`: four that give the step from channels gap-2 to gap+1, then the part of it to add
    below and above. `water` holds T - tcal and S for `psi`'s two rows. `blank_place` is a
    fractional index into `blanks`. The result is interpolated at `below` + `share`.
    """
    rows, channels = measured.shape
    result = np.empty((rows, len(below)), np.float32)
    steps = np.empty(rows, np.float32)
    work = np.empty(channels, np.float32)
    psi_t, psi_s = psi[0], psi[1]
    is_shift = True
    for i in range(len(below)):
        is_shift &= share[i] == 0 and below[i] == below[0] + i
    for row in range(rows):
        spectrum, out = measured[row], result[row]
        step = 0.0
        for k in range(4):
            step += gap_weights[k] * spectrum[gap - 2 + k]
        steps[row] = step
        lower = np.float32(step * gap_weights[4] if gap_weights[4] else 0)
        upper = np.float32(step * gap_weights[5] if gap_weights[5] else 0)
        warmth, salinity = water[row, 0], water[row, 1]
        earlier = int(blank_place[row])
        first, second = blanks[earlier], blanks[min(earlier + 1, len(blanks) - 1)]
        drift = np.float32(blank_place[row] - earlier)
        for i in range(channels):
            blank = first[i] + drift * (second[i] - first[i])
            work[i] = (
                spectrum[i] + (upper if i > gap else lower) - psi_t[i] * warmth - psi_s[i] * salinity - blank
            )
        if is_shift:
            kept = work[below[0] :]
            for i in range(len(out)):
                out[i] = kept[i]
        else:
            for i in range(len(out)):
                low = work[below[i]]
                out[i] = low + share[i] * (work[below[i] + np.uint32(1)] - low)
    return result, steps


@kernel
def _at(spectrum: np.ndarray, place: float) -> float:
    below = min(int(place), len(spectrum) - 2)
    return spectrum[below] + (place - below) * (spectrum[below + 1] - spectrum[below])


@kernel
def residual_temperature(
    a: np.ndarray, c: np.ndarray, psi_t: np.ndarray, reference: float, first: int, stop: int
) -> np.ndarray:
    """The temperature error that leaves the least |a| in channels `first` to `stop`, after scattering.

    What is left is linear in that error, so the least sum is at a weighted median.
    """
    errors = np.empty(len(a), np.float32)
    roots, weights = np.empty(stop - first), np.empty(stop - first)
    psi_reference = _at(psi_t, reference)
    for row in range(len(a)):
        a_reference = _at(a[row], reference)
        b_reference = _at(c[row], reference) - a_reference
        total = 0.0
        for k in range(stop - first):
            i = first + k
            ratio = (c[row, i] - a[row, i]) / b_reference if b_reference > 0 else 1.0
            slope = psi_t[i] - psi_reference * ratio
            weights[k] = abs(slope)
            roots[k] = (a[row, i] - a_reference * ratio) / slope if slope else 0.0
            total += weights[k]
        median = np.inf
        for k in range(len(roots)):  # About ten values: ranking all pairs has no branch to mispredict.
            weight_below = 0.0
            for other in range(len(roots)):
                weight_below += weights[other] if roots[other] <= roots[k] else 0.0
            median = min(median, roots[k] if 2 * weight_below >= total else np.inf)
        errors[row] = median if total > 0 else np.nan
    return errors


@kernel
def correct_scattering(
    a: np.ndarray, c: np.ndarray, method: int, reference: float, fixed_share: float
) -> tuple[np.ndarray, np.ndarray]:
    """a without scattering, and the rows that fell back to flat. `reference` is a fractional channel."""
    result = np.empty_like(a)
    fell_back = np.empty(len(a), np.bool_)
    c_factor = np.float32(_ROETTGERS_C_FACTOR if method == _ROETTGERS_PROPORTIONAL else 1)
    for row in range(len(a)):
        absorbed, attenuated, out = a[row], c[row], result[row]
        a_reference = _at(absorbed, reference)
        true_reference = 0.0
        if method >= _ROETTGERS_FLAT:
            true_reference = math.copysign(
                _ROETTGERS_SCALE * abs(a_reference) ** _ROETTGERS_POWER, a_reference
            )
        b_reference = float(c_factor) * _at(attenuated, reference) - a_reference
        # Every method is a - slope * (c_factor * c - a) - offset.
        slope, offset, fell_back[row] = 0.0, a_reference - true_reference, False
        if method == _FIXED:
            slope, offset = fixed_share, 0.0
        elif method != _FLAT and method != _ROETTGERS_FLAT:
            if b_reference <= 0:
                fell_back[row] = True
            elif method == _BLENDED:
                slope, offset = a_reference / b_reference, -true_reference
            else:
                slope, offset = offset / b_reference, 0.0
        slope_32, offset_32 = np.float32(slope), np.float32(offset)
        for i in range(len(out)):
            scattered = slope_32 * (c_factor * attenuated[i] - absorbed[i]) if slope_32 else np.float32(0)
            out[i] = absorbed[i] - scattered - offset_32
    return result, fell_back


@kernel(fastmath={"reassoc"})
def survey_channels(spectra: np.ndarray, visible: int) -> tuple[np.ndarray, np.ndarray]:
    """Per row, how many channels fail, are suspect and are not finite; and the mean.

    Only finiteness is judged beyond the first `visible` channels.
    """
    counts = np.empty((3, len(spectra)), np.int32)
    means = np.empty(len(spectra), np.float32)
    for row in range(len(spectra)):
        spectrum = spectra[row]
        tally, total, finite = np.int32(0), np.float32(0), np.int32(0)
        for i in range(visible):
            value = spectrum[i]
            fails = (value < np.float32(FAIL_RANGE[0])) | (value > np.float32(FAIL_RANGE[1]))
            is_odd = (value < np.float32(SUSPECT_RANGE[0])) | (value > np.float32(SUSPECT_RANGE[1]))
            tally = np.int32(tally + (np.int32(1) if fails else np.int32(256) if is_odd else np.int32(0)))
            total += value if abs(value) < np.float32(np.inf) else np.float32(0)
        for i in range(len(spectrum)):
            finite = np.int32(finite + (abs(spectrum[i]) < np.float32(np.inf)))
        counts[0, row], counts[1, row], counts[2, row] = tally & 255, tally >> 8, len(spectrum) - finite
        means[row] = total / visible
    return counts, means


@kernel
def exceeds(a: np.ndarray, c: np.ndarray, visible: int) -> np.ndarray:
    """The rows in which a is above c in any of the first `visible` channels."""
    result = np.empty(len(a), np.bool_)
    for row in range(len(a)):
        absorbed, attenuated, found = a[row], c[row], False
        for i in range(visible):
            found |= absorbed[i] > attenuated[i]
        result[row] = found
    return result


def trimmed_moments(values: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and standard deviation of each run of rows, between its 2.5th and 97.5th percentiles.

    Values must be finite.
    """
    counts, channels = np.diff(edges), values.shape[1]
    trimmed = np.where(counts > 2, -((1 - counts) // _ROWS_PER_TRIMMED), 0)
    width = -(-channels // _VECTOR_FLOATS) * _VECTOR_FLOATS
    sums, squares = np.zeros((2, len(counts), channels))
    _add_trimmed(values, edges, trimmed, np.zeros((trimmed.max(initial=0) + 1, width), "f4"), sums, squares)
    kept = (counts - 2 * trimmed)[:, None]
    means = sums / kept
    variances = np.maximum(squares - kept * means * means, 0) / np.where(kept > 1, kept - 1, np.nan)
    return (values[edges[:-1]] + means).astype("f4"), np.sqrt(variances).astype("f4")


@kernel(fastmath={"nnan", "nsz"})
def _add_trimmed(
    values: np.ndarray,
    edges: np.ndarray,
    trimmed: np.ndarray,
    scratch: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Sum each run's departures from its first row, without each channel's highest and lowest values.

    Every loop runs along a row, so that all channels go through at once.
    """
    carried, lowest = scratch[0], scratch[1:]
    for run in range(len(trimmed)):
        origin, first, second = values[edges[run]], sums[run], squares[run]
        for row in range(edges[run], edges[run + 1]):
            _add_departures(values[row], np.float32(1), origin, 1.0, first, second)
        for sign in (np.float32(1), np.float32(-1)):  # The highest are the lowest of the negated.
            for rank in range(trimmed[run]):
                for i in range(len(carried)):
                    lowest[rank, i] = np.inf
            for row in range(edges[run], edges[run + 1]):
                for i in range(len(origin)):
                    carried[i] = sign * values[row, i]
                for rank in range(trimmed[run]):  # An insertion without branches.
                    for i in range(len(carried)):
                        old, new = lowest[rank, i], carried[i]
                        lowest[rank, i], carried[i] = (old if old < new else new), (new if old < new else old)
            for rank in range(trimmed[run]):
                _add_departures(lowest[rank], sign, origin, -1.0, first, second)


@kernel
def _add_departures(
    row: np.ndarray,
    sign: np.float32,
    origin: np.ndarray,
    weight: float,
    first: np.ndarray,
    second: np.ndarray,
) -> None:
    for i in range(len(origin)):
        departure = np.float64(sign * row[i]) - origin[i]
        first[i] += weight * departure
        second[i] += weight * departure * departure
