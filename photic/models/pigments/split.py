"""Phytoplankton absorption out of particulate or total non-water absorption."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from photic.dsp import stacked_limits as stacked
from photic.dsp.resample import nearest
from photic.errors import PhoticError, check_choice
from photic.models.arrays import ArrayFields
from photic.models.pigments import laws, optics
from photic.models.pigments.choices import Quantity, SplitMethod
from photic.models.pigments.spectra import VISIBLE_NM, Spectra

ANCHORS_NM = np.array(stacked.ANCHORS_NM)
SHAPE_LIMITS = np.array([[0.74, 1.54], [1.3, 10], [1.4, 9.1], [0.003, 0.0087]])
"""On a_ph: 467/412, 510/555, 443/670, and (510 - 555)/443 per nm."""
_SLOPES_PER_NM = {"ap": np.arange(50, 181) * 1e-4, "anw": np.arange(60, 301) * 1e-4}


@dataclass(frozen=True)
class Reconstruction(ArrayFields):
    """The coefficients that stand in for HPLC and filter pads: published ones, or a model's regional fit."""

    chlorophyll_law: np.ndarray = field(default_factory=lambda: np.array(laws.LINE_HEIGHT_LAWS["boss2013"]))
    red_bands_nm: np.ndarray = field(default_factory=lambda: np.empty(0))
    """Where a fitted law read the unsmoothed spectrum. A published one reads the line height as measured."""
    bricaud: np.ndarray = field(default_factory=laws.bricaud_1995)
    shape_limits: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))

    @property
    def reads_line_height(self) -> bool:
        """If not, chlorophyll follows from a(670), which differs between a_ph, a_p and a_t-w."""
        return not np.array_equal(self.red_bands_nm, optics.RED_PEAK_NM)

    def chlorophyll(self, spectra: Spectra) -> np.ndarray:
        """NaN where there is no red peak."""
        if len(self.red_bands_nm):
            spectra = spectra.unsmoothed()
        signal = optics.line_height(spectra) if self.reads_line_height else optics.red_peak(spectra)
        return laws.power_law(np.where(signal > 0, signal, np.nan), self.chlorophyll_law)

    def bricaud_spectra(self, tchla: np.ndarray) -> Spectra:
        return Spectra(self.bricaud[0], laws.power_law(tchla[:, None], self.bricaud[1:]))


def fit_reconstruction(spectra: Spectra, tchla: np.ndarray, bands_nm: np.ndarray) -> Reconstruction:
    """Refit the chlorophyll law and, on a_ph, Bricaud's laws and the stacked constraints' shape limits."""
    spectra, fitted = spectra.unsmoothed(), Reconstruction()
    if spectra.covers(red_bands_nm := optics.red_bands(spectra)):
        fitted = Reconstruction(laws.fit_log_law(optics.red_signal(spectra), tchla), red_bands_nm)
    if spectra.quantity != "aph":
        return fitted
    bricaud = laws.fit_log_law(tchla, spectra.at(bands_nm).T)
    fitted = replace(fitted, bricaud=np.vstack([bands_nm, np.nan_to_num(bricaud)]))
    anchors = _anchors(spectra)[1]
    p412, p443, p467, _, p510, p555, p670 = anchors[(anchors > 0).all(axis=1)].T
    if not (spectra.covers(ANCHORS_NM) and len(p412)):
        return fitted
    ratios = [p467 / p412, p510 / p555, p443 / p670, (p510 - p555) / p443 / 45]
    return replace(fitted, shape_limits=np.quantile(ratios, [0.01, 0.99], axis=1).T)


class Split(NamedTuple):
    aph: Spectra
    """A row that could not be split is NaN."""
    low: np.ndarray | None = None
    high: np.ndarray | None = None
    """The 10th and 90th percentiles of the stacked constraints' solutions."""
    solutions: np.ndarray | None = None


def split(spectra: Spectra, method: SplitMethod = "stacked", regional: Reconstruction | None = None) -> Split:
    """a_ph at the spectra's own wavelengths or, by Bricaud's laws, at the wavelengths of those."""
    check_choice("split", method, SplitMethod)
    regional = regional or Reconstruction()
    if spectra.quantity == "aph":
        raise PhoticError("These spectra are a_ph already. Splitting takes a_p or a_t-w.")
    if method == "bricaud":
        if not regional.reads_line_height:
            raise PhoticError("The bricaud split needs a model whose spectra had bands at 650 and 676 nm.")
        return Split(regional.bricaud_spectra(regional.chlorophyll(spectra)))
    if method == "gaussian":
        if spectra.quantity != "ap":
            raise PhoticError("The Gaussian split has no dissolved term. For a_t-w use stacked or bricaud.")
        at_400 = optics.decompose(spectra, "chase").non_algal
        other = np.outer(at_400, optics.non_algal_shape(spectra.wavelengths_nm))
        return Split(replace(spectra, values=spectra.values - other, quantity="aph"))
    if method == "stacked-refit" and not len(regional.shape_limits):
        raise PhoticError("stacked-refit needs a model trained on a_ph with bands from 412 to 670 nm.")
    return _split_by_constraints(
        spectra, regional.shape_limits if method == "stacked-refit" else SHAPE_LIMITS
    )


def needed_bands(spectra: Spectra, method: SplitMethod) -> np.ndarray:
    if method == "bricaud":
        return optics.line_bands(spectra)
    return optics.gaussian_grid(spectra) if method == "gaussian" else ANCHORS_NM


def _anchors(spectra: Spectra) -> tuple[np.ndarray, np.ndarray]:
    """The model's seven wavelengths, and the values there. In sparse spectra the nearest bands stand in."""
    anchors_nm = ANCHORS_NM
    if not spectra.covers(np.arange(412.0, 671)):
        anchors_nm = spectra.wavelengths_nm[nearest(spectra.wavelengths_nm, ANCHORS_NM)]
    return anchors_nm, np.ascontiguousarray(spectra.at(anchors_nm, linear=True))


def _fine_spectra(spectra: Spectra) -> np.ndarray:
    """At 1 nm. Sparse spectra that end on the red peak's far side fall to 0.3 of that by 700 nm."""
    wavelengths_nm, values = spectra.wavelengths_nm, spectra.values
    if not spectra.covers(VISIBLE_NM[-1:]):
        spectra.require(np.array([683.0]), "Splitting a_p")
        wavelengths_nm = np.append(wavelengths_nm, 700)
        values = np.column_stack([values, 0.3 * values[:, -1]])
    return Spectra(wavelengths_nm, values).interpolated(VISIBLE_NM)


def _limits(anchors: np.ndarray, quantity: Quantity, shape_limits: np.ndarray) -> np.ndarray:
    """Each spectrum's (low, high) on the four shape ratios, and on the exponential's share at 412 nm."""
    a412, a443, a467, _, a510, a555, _ = anchors.T
    limits = np.empty((len(anchors), stacked.SHARE + 1, 2))
    limits[:, : stacked.SHARE] = shape_limits
    with np.errstate(divide="ignore", invalid="ignore"):
        blue = (a412 / a443)[:, None]
        limits[:, stacked.SHARE] = blue - (0.91, 0.45) if quantity == "ap" else blue * (0.33, 0.78)
        if quantity == "ap":
            caps = {stacked.BLUE_RATIO: 0.38 + a467 / a412, stacked.GREEN_RATIO: 2.3 * a510 / a555 - 1.3}
            for ratio, cap in caps.items():
                limits[:, ratio, 1] = np.minimum(limits[:, ratio, 1], cap)
    return limits


def _split_by_constraints(spectra: Spectra, shape_limits: np.ndarray) -> Split:
    from photic.dsp.stacked_constraints import solve_stacked_constraints

    spectra.require(ANCHORS_NM, "The stacked-constraints model", "Try the bricaud split.")
    anchors_nm, anchors = _anchors(spectra)
    fine = _fine_spectra(spectra) if spectra.quantity == "ap" else np.empty((len(spectra), 0))
    output_nm = spectra.wavelengths_nm.copy()
    for stand_in_nm, anchor_nm in zip(anchors_nm, ANCHORS_NM, strict=True):
        output_nm[spectra.wavelengths_nm == stand_in_nm] = anchor_nm
    limits, slopes = _limits(anchors, spectra.quantity, shape_limits), _SLOPES_PER_NM[spectra.quantity]
    other, solutions = solve_stacked_constraints(anchors, fine, limits, slopes, output_nm)
    high, median, low = spectra.values - other.transpose(1, 0, 2)
    return Split(replace(spectra, values=median, quantity="aph"), low, high, solutions)
