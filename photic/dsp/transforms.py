"""The transformations of reflectance spectra that models are fitted to.

Spectra are float32, with their bands along the second axis: rows, or lines of (bands, samples).
"""

from collections.abc import Callable
from typing import Literal

import numpy as np

from photic.dsp.jit import kernel

Transform = Literal[
    "reflectance",
    "absorbance",
    "continuum_removed",
    "reflectance_d1",
    "reflectance_d2",
    "absorbance_d1",
    "absorbance_d2",
]


def absorbance(spectra: np.ndarray) -> np.ndarray:
    """log10(1 / R), and NaN where R is not above zero."""
    with np.errstate(invalid="ignore", divide="ignore"):
        values = np.log10(spectra)
    values[np.isinf(values)] = np.nan
    return np.negative(values, out=values)


def derivative(spectra: np.ndarray, wavelengths_nm: np.ndarray) -> np.ndarray:
    """Per nm, by the difference of a band's two neighbours; one-sided at the ends."""
    slopes, bands = np.empty_like(spectra), np.arange(len(wavelengths_nm))
    spans_nm = wavelengths_nm.take(bands + 1, mode="clip") - wavelengths_nm.take(bands - 1, mode="clip")
    with np.errstate(invalid="ignore", over="ignore"):
        np.subtract(spectra[:, 2:], spectra[:, :-2], out=slopes[:, 1:-1])
        slopes[:, 0], slopes[:, -1] = spectra[:, 1] - spectra[:, 0], spectra[:, -1] - spectra[:, -2]
        slopes.swapaxes(1, -1)[:] *= (1 / spans_nm).astype(np.float32)
    return slopes


def remove_continuum(spectra: np.ndarray, wavelengths_nm: np.ndarray) -> np.ndarray:
    """Each spectrum over its upper convex hull. One with a missing value has no hull, and is NaN."""
    rows = np.array(spectra.swapaxes(1, -1), order="C")
    _divide_by_hulls(rows.reshape(-1, rows.shape[-1]), wavelengths_nm, np.empty(rows.shape[-1], np.int64))
    return rows.swapaxes(1, -1)


@kernel
def _divide_by_hulls(spectra: np.ndarray, x: np.ndarray, hull: np.ndarray) -> None:
    for row in range(len(spectra)):
        y, corners, is_whole = spectra[row], 0, True
        for band in range(len(x)):
            is_whole &= np.isfinite(y[band])
            while corners >= 2:
                a, b = hull[corners - 2], hull[corners - 1]
                if (y[b] - y[a]) * (x[band] - x[a]) > (y[band] - y[a]) * (x[b] - x[a]):
                    break
                corners -= 1
            hull[corners] = band
            corners += 1
        for corner in range(corners - 1):
            a, b = hull[corner], hull[corner + 1]
            start, slope = y[a], (y[b] - y[a]) / (x[b] - x[a])
            # The last band is 1 only to rounding, and saved models have learnt that rounding.
            for band in range(a, b + 1 if b == len(x) - 1 else b):
                continuum = start + slope * (x[band] - x[a])
                y[band] = y[band] / continuum if is_whole and continuum > 0 else np.nan


TRANSFORMS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "reflectance": lambda spectra, nm: spectra,
    "absorbance": lambda spectra, nm: absorbance(spectra),
    "continuum_removed": remove_continuum,
    "reflectance_d1": derivative,
    "reflectance_d2": lambda spectra, nm: derivative(derivative(spectra, nm), nm),
    "absorbance_d1": lambda spectra, nm: derivative(absorbance(spectra), nm),
    "absorbance_d2": lambda spectra, nm: derivative(derivative(absorbance(spectra), nm), nm),
}


def transform(name: str, spectra: np.ndarray, wavelengths_nm: np.ndarray) -> np.ndarray:
    """Transform smoothed reflectance at two or more rising wavelengths."""
    if not spectra.shape[1] == len(wavelengths_nm) >= 2:
        raise ValueError("a spectrum needs two or more bands, and a wavelength for each")
    return TRANSFORMS[name](
        np.require(spectra, np.float32, ["C", "W"]), np.require(wavelengths_nm, float, ["C", "W"])
    )
