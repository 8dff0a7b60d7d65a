"""The regression methods that training compares. Each fits to plain arrays that need no scikit-learn."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from photic.dsp.resample import even_positions
from photic.models.arrays import ArrayFields
from photic.models.forest import Forest, feature_importance, grow_forest
from photic.models.kernel import KernelModel, fit_kernel_ridge, mean_and_scale
from photic.models.pls import fit_pls

Method = Literal["rf", "svr", "plsr", "mlr", "pcr", "krr"]
COMPONENTS = 10
SELECTION_FORESTS = 25
_SVR_C = 1000.0
# Kernel methods take more than quadratic time, so past these counts they fit to an even spread of rows.
_MAX_ROWS = {"svr": 4000, "krr": 1500}


@dataclass(frozen=True)
class Linear(ArrayFields):
    coefficients: np.ndarray
    intercept: np.ndarray

    def predict(self, features: np.ndarray) -> np.ndarray:
        return features @ self.coefficients + self.intercept


@dataclass(frozen=True)
class ScaledKernel:
    mean: np.ndarray
    scale: np.ndarray
    model: KernelModel

    def predict(self, features: np.ndarray) -> np.ndarray:
        return self.model.predict((features - self.mean) / self.scale)

    def to_arrays(self, prefix: str = "") -> dict[str, np.ndarray]:
        return {prefix + "mean": self.mean, prefix + "scale": self.scale, **self.model.to_arrays(prefix)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], prefix: str = "") -> "ScaledKernel":
        return cls(arrays[prefix + "mean"], arrays[prefix + "scale"], KernelModel.from_arrays(arrays, prefix))


Regressor = Forest | Linear | ScaledKernel
REGRESSORS: dict[str, Callable[[Mapping[str, np.ndarray], str], Regressor]] = {
    "rf": Forest.from_arrays,
    **dict.fromkeys(("svr", "krr"), ScaledKernel.from_arrays),
    **dict.fromkeys(("plsr", "mlr", "pcr"), Linear.from_arrays),
}


def fit_regressor(
    method: str, features: np.ndarray, target: np.ndarray, groups: np.ndarray, *, trees: int, seed: int
) -> Regressor:
    """`groups` tells which rows are patches of one sample."""
    if method == "rf":
        return grow_forest(features, target, trees, seed)
    rows = even_positions(len(target), _MAX_ROWS.get(method, len(target)))
    features, target, groups = features[rows].astype(float), target[rows], groups[rows]
    if method == "svr":
        return _fit_svr(features, target)
    if method == "krr":
        return _fit_krr(features, target, groups)
    if method == "plsr":
        path = fit_pls(features, target, COMPONENTS)
        return Linear(path.coefficients[:, -1].copy(), np.asarray(path.intercepts[-1]))
    return _fit_components(features, target, COMPONENTS if method == "pcr" else None)


def _fit_svr(features: np.ndarray, target: np.ndarray) -> ScaledKernel:
    from sklearn.svm import SVR

    gamma = 1 / (features.shape[1] * (features.var() or 1.0))
    svr = SVR(C=_SVR_C, gamma=gamma).fit(features, target)
    return ScaledKernel(np.zeros(features.shape[1]), np.ones(features.shape[1]), KernelModel.from_svr(svr))


def _fit_krr(features: np.ndarray, target: np.ndarray, groups: np.ndarray) -> ScaledKernel:
    mean, scale = mean_and_scale(features)
    # A continuum's last band is 1 but for rounding, which scaling would turn into outliers.
    scale = np.where(scale > np.finfo(np.float32).eps * np.abs(mean), scale, 1)
    has_patches = 1 < len(np.unique(groups)) < len(groups)
    model, _ = fit_kernel_ridge((features - mean) / scale, target, groups=groups if has_patches else None)
    return ScaledKernel(mean, scale, model)


def _fit_components(features: np.ndarray, target: np.ndarray, most: int | None) -> Linear:
    """Least squares on the leading principal components; on all of them, that is MLR."""
    mean = features.mean(axis=0)
    scores, strengths, axes = np.linalg.svd(features - mean, full_matrices=False)
    # Weaker directions than this are the rounding of float32 spectra.
    kept = np.flatnonzero(strengths > 1e-6 * strengths[0])[:most]
    coefficients = (target - target.mean()) @ scores[:, kept] / strengths[kept] @ axes[kept]
    return Linear(coefficients, np.asarray(target.mean() - mean @ coefficients))


def band_importance(features: np.ndarray, target: np.ndarray, trees: int, seed: int) -> np.ndarray:
    return feature_importance(features, target, trees, range(seed, seed + SELECTION_FORESTS))


def important_bands(importance: np.ndarray) -> np.ndarray:
    """Those above the mean importance."""
    above = np.flatnonzero(importance > importance.mean())
    return above if len(above) else np.arange(len(importance))
