"""What is read from a spectrum directly: the red line height, and Gaussian band amplitudes."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from photic.errors import check_choice
from photic.models.pigments.choices import Widths
from photic.models.pigments.spectra import VISIBLE_NM, Spectra, interpolation

LINE_NM = np.array([650.0, 676.0, 715.0])
_SHORT_LINE_NM = np.array([650.0, 676.0, 700.0])
RED_PEAK_NM = np.array([670.0])

GAUSSIAN_PEAKS_NM = (406, 434, 453, 470, 492, 523, 550, 584, 617, 638, 660, 675)
_SIGMAS_NM = {
    "paper": (17, 13, 12, 14, 17, 15, 15, 17, 14, 11, 11, 10),
    "chase": (16, 12, 12, 13, 16, 14, 14, 16, 13, 11, 11, 10),
}
_PARTICULATE_NM = np.arange(400.0, 721)


def line_bands(spectra: Spectra) -> np.ndarray:
    """The bands of the line height, without 715 nm if the spectra stop short of it."""
    return LINE_NM if spectra.covers(LINE_NM[2:]) else LINE_NM[:2]


def _above_chord(spectra: Spectra, bands_nm: np.ndarray) -> np.ndarray:
    values = spectra.at(bands_nm, linear=True)
    first, peak, last = bands_nm if len(bands_nm) == 3 else LINE_NM
    height = values @ np.array([peak - last, last - first, first - peak])[: len(bands_nm)] / (last - first)
    # Rounding must not give a flat spectrum a trace of chlorophyll.
    return np.where(np.abs(height) <= 1e-12 * np.abs(values[:, 1]), 0, height)


def line_height(spectra: Spectra) -> np.ndarray:
    """The peak at 676 nm above the line from 650 to 715 nm, in 1/m.

    An unmeasured a(715) is zero, unless the spectrum reaches 700 nm and shows that it has no peak.
    """
    spectra.require(line_bands(spectra), "The line height")
    height = _above_chord(spectra, line_bands(spectra))
    if not spectra.covers(LINE_NM) and spectra.covers(_SHORT_LINE_NM):
        seen = _above_chord(spectra, _SHORT_LINE_NM)
        return np.where(seen <= 0, seen, height)
    return height


def red_bands(spectra: Spectra) -> np.ndarray:
    return line_bands(spectra) if spectra.covers(LINE_NM[:2]) else RED_PEAK_NM


def red_peak(spectra: Spectra) -> np.ndarray:
    spectra.require(RED_PEAK_NM, "Chlorophyll")
    return spectra.at(RED_PEAK_NM, linear=True)[:, 0]


def red_signal(spectra: Spectra) -> np.ndarray:
    """What chlorophyll is fitted to: the line height or, for want of its bands, a(670)."""
    return line_height(spectra) if spectra.covers(LINE_NM[:2]) else red_peak(spectra)


def non_algal_shape(wavelengths_nm: np.ndarray) -> np.ndarray:
    return np.exp(-0.01 * (wavelengths_nm - 400))


def gaussian_grid(spectra: Spectra) -> np.ndarray:
    """Past the red peak, the non-algal term stands alone, so those bands are used if they are there."""
    return _PARTICULATE_NM if spectra.quantity != "aph" and spectra.covers(_PARTICULATE_NM) else VISIBLE_NM


def gaussian_basis(grid_nm: np.ndarray, widths: Widths, has_non_algal: bool) -> np.ndarray:
    """(wavelengths, terms): the 12 bands, then the non-algal term."""
    bands = np.exp(-0.5 * ((grid_nm[:, None] - GAUSSIAN_PEAKS_NM) / _SIGMAS_NM[widths]) ** 2)
    return np.column_stack([bands, non_algal_shape(grid_nm)]) if has_non_algal else bands


class Decomposition(NamedTuple):
    amplitudes: np.ndarray
    """(rows, 12) in 1/m, at `GAUSSIAN_PEAKS_NM`."""
    non_algal: np.ndarray
    """At 400 nm, in 1/m; zero for a_ph."""


@lru_cache(maxsize=16)
def _least_squares(
    source_nm: tuple[float, ...], grid_nm: tuple[float, ...], widths: Widths, has_non_algal: bool
) -> tuple[np.ndarray, np.ndarray]:
    """One matrix that interpolates and fits, and the inverse Gram matrix."""
    basis = gaussian_basis(np.array(grid_nm), widths, has_non_algal)
    inverse = np.linalg.inv(basis.T @ basis)
    return interpolation(source_nm, grid_nm, False) @ basis @ inverse, inverse[None]


def decompose(spectra: Spectra, widths: Widths = "paper", deviations: Spectra | None = None) -> Decomposition:
    """Non-negative Gaussian amplitudes. Spectra of an ac-s are unsmoothed first.

    All but a_ph get a non-algal term. With `deviations`, each wavelength counts by its inverse variance.
    """
    from photic.dsp.nnls import constrain_to_non_negative

    check_choice("widths", widths, Widths)
    grid_nm, has_non_algal = gaussian_grid(spectra), spectra.quantity != "aph"
    spectra.require(grid_nm, "The Gaussian decomposition")
    spectra = spectra.unsmoothed()
    if deviations is None:
        matrix, inverses = _least_squares(spectra.key, tuple(grid_nm.tolist()), widths, has_non_algal)
        free_fits = spectra.transform(matrix, grid_nm)
    else:
        basis, weights = gaussian_basis(grid_nm, widths, has_non_algal), _weights(deviations, grid_nm)
        inverses = np.linalg.inv(np.tensordot(weights, basis[:, :, None] * basis[:, None, :], 1))
        free_fits = np.einsum("rij,rj->ri", inverses, weights * spectra.at(grid_nm) @ basis, order="C")
    fits = constrain_to_non_negative(free_fits, inverses)
    return Decomposition(fits[:, :12], fits[:, 12] if has_non_algal else 0 * fits[:, 0])


def _weights(deviations: Spectra, grid_nm: np.ndarray) -> np.ndarray:
    """A deviation that was rounded to zero must not get all the weight. A row without any is unweighted."""
    values = deviations.at(grid_nm, linear=True)
    typical = values.mean(axis=1, keepdims=True)
    return np.where(typical > 0, np.maximum(values, 0.1 * typical), 1.0) ** -2


def fit_residual(spectra: Spectra, decomposition: Decomposition, widths: Widths) -> np.ndarray:
    """The mean absolute misfit from 440 to 705 nm, in 1/m."""
    grid_nm = gaussian_grid(spectra)
    judged_nm = grid_nm[(grid_nm >= 440) & (grid_nm <= 705)]
    fitted = np.column_stack(decomposition) @ gaussian_basis(judged_nm, widths, True).T
    return np.abs(spectra.unsmoothed().at(judged_nm) - fitted).mean(axis=1)
