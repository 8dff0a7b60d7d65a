"""The transformations of reflectance spectra that models are fitted to. Spectra are float32 rows."""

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


@kernel
def derivative(spectra: np.ndarray, wavelengths_nm: np.ndarray) -> np.ndarray:
    """Per nm, by the difference of a band's two neighbours; one-sided at the ends."""
    last = len(wavelengths_nm) - 1
    per_nm = (1 / (wavelengths_nm[2:] - wavelengths_nm[:-2])).astype(np.float32)
    slopes = np.empty_like(spectra)
    for row in range(len(spectra)):
        values, inner = spectra[row], slopes[row, 1:]
        ahead = values[2:]
        for band in range(last - 1):
            inner[band] = (ahead[band] - values[band]) * per_nm[band]
        slopes[row, 0] = (values[1] - values[0]) / (wavelengths_nm[1] - wavelengths_nm[0])
        slopes[row, last] = (values[last] - values[last - 1]) / (
            wavelengths_nm[last] - wavelengths_nm[last - 1]
        )
    return slopes


@kernel
def remove_continuum(spectra: np.ndarray, wavelengths_nm: np.ndarray) -> np.ndarray:
    """Each spectrum over its upper convex hull. One with a missing value has no hull, and is NaN."""
    removed = np.empty_like(spectra)
    hull = np.empty(len(wavelengths_nm), np.int64)
    x = wavelengths_nm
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
            slope = (y[b] - y[a]) / (x[b] - x[a])
            for band in range(a, b + 1):
                continuum = y[a] + slope * (x[band] - x[a])
                removed[row, band] = y[band] / continuum if is_whole and continuum > 0 else np.nan
    return removed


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
    """Transform rows of smoothed reflectance at two or more rising wavelengths."""
    if not spectra.shape[1] == len(wavelengths_nm) >= 2:
        raise ValueError("a spectrum needs two or more bands, and a wavelength for each")
    return TRANSFORMS[name](
        np.require(spectra, np.float32, ["C", "W"]), np.require(wavelengths_nm, float, ["C", "W"])
    )
