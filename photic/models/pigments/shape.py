"""A spectrum as its shape and its size, in features that a baseline offset does not change."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from photic.dsp.savgol import savgol_matrix
from photic.models.arrays import ArrayFields
from photic.models.kernel import mean_and_scale
from photic.models.pigments.method import RED_PEAK_SPAN_NM
from photic.models.pigments.spectra import VISIBLE_NM

_FEWEST_SHAPE_BANDS = 4
_SIZE_WEIGHT = 0.35


@dataclass(frozen=True)
class Shape(ArrayFields):
    red_peak: np.ndarray
    """Weights that give the red peak's height, or zeros if the spectrum's spread is its size instead."""
    matrix: np.ndarray
    centre: np.ndarray
    gain: np.ndarray

    def measure(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Scaled features, and the size in 1/m. Both are NaN for a spectrum without a peak."""
        spread = values.std(axis=1)
        size = values @ self.red_peak if self.red_peak.any() else spread
        size = np.where(size > 1e-12 * np.abs(values[:, -1]), size, np.nan)
        features = np.column_stack([values @ self.matrix / (spread + 0 * size)[:, None], np.log(size)])
        return (features - self.centre) * self.gain, size


def _red_peak(bands_nm: np.ndarray) -> np.ndarray:
    """The red peak follows chlorophyll from sea to sea far better than the blue one does."""

    def mean_over(first_nm: float, last_nm: float) -> np.ndarray:
        inside = (bands_nm >= first_nm) & (bands_nm <= last_nm)
        return inside / max(inside.sum(), 1)

    peak = mean_over(669, 680) if mean_over(669, 680).any() else mean_over(*RED_PEAK_SPAN_NM)
    feet = [foot for foot in (mean_over(645, 654), mean_over(696, 700)) if foot.any()]
    feet = feet or [foot for foot in (mean_over(610, 644), mean_over(545, 609)) if foot.any()][:1]
    if not feet:
        return peak if len(bands_nm) < _FEWEST_SHAPE_BANDS else 0 * peak
    return (peak - np.mean(feet, axis=0)) * peak.any()


@cache
def _derivatives() -> list[np.ndarray]:
    """The first over 19 nm and the second over 31 nm, every 3 nm, without their edges."""
    return [
        savgol_matrix(VISIBLE_NM, window, 2, derivative)[:, window // 2 : -(window // 2) : 3]
        for window, derivative in ((19, 1), (31, 2))
    ]


def _views(bands_nm: np.ndarray) -> list[np.ndarray]:
    if np.array_equal(bands_nm[: len(VISIBLE_NM)], VISIBLE_NM):
        return [np.pad(view, ((0, len(bands_nm) - len(view)), (0, 0))) for view in _derivatives()]
    each = np.eye(len(bands_nm))
    return [each - each.mean(), np.diff(each)] if len(bands_nm) >= _FEWEST_SHAPE_BANDS else [each[:, :0]]


def fit_shape(bands_nm: np.ndarray, values: np.ndarray) -> Shape:
    red_peak, views = _red_peak(bands_nm), _views(bands_nm)
    if np.mean(values @ red_peak > 0) < 0.9 and len(bands_nm) >= _FEWEST_SHAPE_BANDS:
        red_peak = 0 * red_peak
    unscaled = Shape(red_peak, np.hstack(views), np.zeros(()), np.ones(()))
    features, size = unscaled.measure(values)
    if np.isnan(size).all():
        return unscaled
    centre, deviation = mean_and_scale(features[np.isfinite(size)])
    # Halfway to z-scores, which would blow up the noise where spectra barely differ. Views count equally.
    parts = np.split(deviation[:-1], np.cumsum([view.shape[1] for view in views])[:-1])
    gains = [1 / np.sqrt(part * part.sum() * len(views)) for part in parts]
    return replace(unscaled, centre=centre, gain=np.concatenate([*gains, _SIZE_WEIGHT / deviation[-1:]]))
