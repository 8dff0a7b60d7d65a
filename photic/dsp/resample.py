"""Resampling, mostly as matrices for `spectra @ matrix`, which compose by multiplication.

Source wavelengths must rise. Interpolation holds the end values beyond the source's range, so
callers check coverage themselves.
"""

import numpy as np

FWHM_PER_SIGMA = 2 * np.sqrt(2 * np.log(2))


def on_grid(target_nm: np.ndarray | float, source_nm: np.ndarray, curve: np.ndarray) -> np.ndarray:
    """One curve by linear interpolation. Unlike the matrices, it is NaN beyond the source's ends."""
    return np.asarray(np.interp(target_nm, source_nm, curve, left=np.nan, right=np.nan))


def place_of(wanted: np.ndarray | float, rising: np.ndarray) -> np.ndarray:
    """The fractional index at which each wanted value lies."""
    return np.asarray(np.interp(wanted, rising, np.arange(len(rising))))


def nearest(source_nm: np.ndarray, wanted_nm: np.ndarray) -> np.ndarray:
    """The index of the sample nearest each wanted wavelength; of two as near, the first."""
    return np.searchsorted((source_nm[1:] + source_nm[:-1]) / 2, wanted_nm)


def even_positions(count: int, most: int) -> np.ndarray:
    """At most `most` of `count` positions, each in the middle of an equal share."""
    taken = min(count, most)
    return ((np.arange(taken) + 0.5) * count / max(taken, 1)).astype(int)


def bridge_gaps(source_nm: np.ndarray, spectra: np.ndarray) -> np.ndarray:
    """Rows with straight lines across their missing samples, and their ends held. An empty row is zeros."""
    is_known = np.isfinite(spectra)
    count, places = len(source_nm), np.arange(len(source_nm), dtype=np.int32)
    before = np.maximum.accumulate(np.where(is_known, places, -1), axis=1)
    after = np.minimum.accumulate(np.where(is_known, places, count)[:, ::-1], axis=1)[:, ::-1]
    bridged = np.where(is_known, spectra, 0)
    rows, bands = np.nonzero(~is_known & is_known.any(axis=1, keepdims=True))
    below, above = before[rows, bands], after[rows, bands]
    below, above = np.where(below < 0, above, below), np.where(above == count, below, above)
    span_nm = np.where(above > below, source_nm[above] - source_nm[below], np.inf)
    rise = spectra[rows, above] - spectra[rows, below]
    bridged[rows, bands] = spectra[rows, below] + rise * (source_nm[bands] - source_nm[below]) / span_nm
    return bridged


def _bracket(source_nm: np.ndarray, target_nm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each target, the source sample below it and the fraction of the way to the next."""
    place = place_of(target_nm, source_nm)
    below = np.minimum(place.astype(int), max(len(source_nm) - 2, 0))
    return below, place - below


def linear_matrix(source_nm: np.ndarray, target_nm: np.ndarray) -> np.ndarray:
    below, fraction = _bracket(source_nm, target_nm)
    matrix = np.zeros((len(source_nm), len(below)))
    targets = np.arange(len(below))
    matrix[np.minimum(below + 1, len(source_nm) - 1), targets] = fraction
    matrix[below, targets] += 1 - fraction
    return matrix


def spline_curvature_matrix(source_nm: np.ndarray) -> np.ndarray:
    """The second derivative, at each sample, of the not-a-knot cubic spline through them."""
    count, steps = len(source_nm), np.diff(source_nm)
    inner = np.arange(1, count - 1)
    system, bends = np.zeros((count, count)), np.zeros((count, count))
    system[inner, inner - 1], system[inner, inner + 1] = steps[:-1], steps[1:]
    system[inner, inner] = 2 * (steps[:-1] + steps[1:])
    system[0, :3] = steps[1], -steps[0] - steps[1], steps[0]
    system[-1, -3:] = steps[-1], -steps[-2] - steps[-1], steps[-2]
    bends[inner] = 6 * np.diff(np.diff(np.eye(count), axis=0) / steps[:, None], axis=0)
    return np.linalg.solve(system, bends).T


def spline_matrix(source_nm: np.ndarray, target_nm: np.ndarray, overhang_nm: float = 0.0) -> np.ndarray:
    """Not-a-knot cubic interpolation of four samples or more, without SciPy's import time.

    The curve runs on for `overhang_nm` past each end before it is held.
    """
    count, steps, curvature = len(source_nm), np.diff(source_nm), spline_curvature_matrix(source_nm)
    below, _ = _bracket(source_nm, target_nm)
    reached_nm = np.clip(target_nm, source_nm[0] - overhang_nm, source_nm[-1] + overhang_nm)
    ahead = (reached_nm - source_nm[below]) / steps[below]
    behind = 1 - ahead
    bulge = curvature[:, below] * (behind**3 - behind) + curvature[:, below + 1] * (ahead**3 - ahead)
    chord = np.eye(count)[:, below] * behind + np.eye(count)[:, below + 1] * ahead
    return chord + bulge * steps[below] ** 2 / 6


def gaussian_band_matrix(
    source_nm: np.ndarray, centres_nm: np.ndarray, fwhm_nm: np.ndarray | float
) -> np.ndarray:
    """Means under Gaussian passbands, cut at 5 sigma. A band that reaches no sample is NaN.

    Each sample counts for the interval that it covers, and a band that overhangs an end of the
    source is the mean of the part that is there.
    """
    source_nm = np.asarray(source_nm, float)
    sigmas = (source_nm[:, None] - np.asarray(centres_nm)) * FWHM_PER_SIGMA / np.asarray(fwhm_nm)
    weights = np.where(np.abs(sigmas) <= 5, np.exp(-0.5 * sigmas**2), 0) * np.gradient(source_nm)[:, None]
    with np.errstate(invalid="ignore"):
        return weights / weights.sum(axis=0)


def stencil_matrix(count: int, weights: np.ndarray, spacing: int = 1) -> np.ndarray:
    """Slide `weights`, `spacing` samples apart, along `count` samples. The edges are dropped."""
    outputs = np.arange(count - (len(weights) - 1) * spacing)
    matrix = np.zeros((count, len(outputs)))
    for position, weight in enumerate(weights):
        matrix[outputs + position * spacing, outputs] = weight
    return matrix


def apply_matrix(spectra: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`spectra @ matrix`, where a missing sample spoils only the outputs that it has weight in."""
    if len(used := np.flatnonzero(matrix.any(axis=1))):
        span = slice(used[0], used[-1] + 1)
        spectra, matrix = spectra[..., span], matrix[span]
    is_missing = ~np.isfinite(spectra)
    if not is_missing.any():
        return spectra @ matrix
    result = np.where(is_missing, 0, spectra) @ matrix
    result[is_missing.astype(np.float32) @ (matrix != 0).astype(np.float32) > 0] = np.nan
    return result
