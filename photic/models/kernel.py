"""Kernel regression as arrays: prediction for ridge and SVR, and ridge with closed-form cross-validation."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from photic.models.grouping import group_rows

_BLOCK_CELLS = 1 << 17  # Distances are worked through in blocks that stay in the cache.


def _matern(scaled: np.ndarray) -> np.ndarray:
    reach = np.sqrt(3 * scaled)
    return (1 + reach) * np.exp(-reach)


KERNELS: Mapping[str, Callable[[np.ndarray], np.ndarray]] = {
    "rbf": lambda scaled: np.exp(-scaled),
    "matern": _matern,
}
"""Similarity from gamma times the squared distance. The Matern kernel has smoothness 3/2."""


def squared_distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    squared = left @ (-2 * right.T)
    squared += np.einsum("ij,ij->i", left, left)[:, None]
    squared += np.einsum("ij,ij->i", right, right)
    return np.maximum(squared, 0, out=squared)


def row_blocks(rows: int, cells_per_row: int) -> Iterable[slice]:
    step = max(16, _BLOCK_CELLS // max(cells_per_row, 1))
    return (slice(start, start + step) for start in range(0, rows, step))


def mean_and_scale(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For z-scores. A column that is constant to rounding has scale 1."""
    mean, deviation = features.mean(axis=0), features.std(axis=0)
    return mean, np.where(deviation > 1e-12 * np.abs(mean), deviation, 1.0)


@dataclass(frozen=True)
class KernelModel:
    """`KERNELS[kernel](gamma * squared distance to support) @ weights + intercept`."""

    support: np.ndarray
    weights: np.ndarray
    """(support rows,) for one target, or (support rows, targets)."""
    intercept: np.ndarray
    gamma: float
    kernel: str = "rbf"

    def predict(self, features: np.ndarray) -> np.ndarray:
        predicted = np.empty((len(features), *self.weights.shape[1:]))
        for block in row_blocks(len(features), len(self.support)):
            similarity = KERNELS[self.kernel](self.gamma * squared_distances(features[block], self.support))
            predicted[block] = similarity @ self.weights + self.intercept
        return predicted

    def to_arrays(self, prefix: str = "") -> dict[str, np.ndarray]:
        """For a bundle."""
        parts = {**vars(self), "kernel": np.bytes_(self.kernel)}
        return {prefix + name: np.asarray(value) for name, value in parts.items()}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], prefix: str = "") -> "KernelModel":
        support, weights, intercept = (arrays[prefix + name] for name in ("support", "weights", "intercept"))
        kernel = arrays[prefix + "kernel"].item().decode()
        if kernel not in KERNELS or support.ndim != 2 or len(weights) != len(support):
            raise ValueError("its kernel model is inconsistent")
        return cls(support, weights, intercept, float(arrays[prefix + "gamma"]), kernel)

    @classmethod
    def from_svr(cls, svr: Any) -> "KernelModel":
        """From a fitted scikit-learn `SVR` with the RBF kernel and a numeric gamma."""
        return cls(svr.support_vectors_, svr.dual_coef_[0], np.asarray(svr.intercept_[0]), float(svr.gamma))


def ridge_residuals(
    gram: np.ndarray, targets: np.ndarray, ridges: Sequence[float], groups: np.ndarray | None = None
) -> np.ndarray:
    """Held-out residuals for each ridge, from one eigendecomposition: (ridges, *targets.shape).

    Rows are left out singly, or by whole `groups`. There is no intercept: centre the targets.
    """
    values, vectors = np.linalg.eigh(gram)
    columns = targets.reshape(len(gram), -1)
    shrink = 1 / (np.maximum(values, 0) + np.asarray(ridges)[:, None])
    weights = vectors @ (shrink[:, :, None] * (vectors.T @ columns))
    if groups is None:
        weights /= (shrink @ (vectors**2).T)[:, :, None]
    else:
        for rows in group_rows(groups):
            blocks = (vectors[rows] * shrink[:, None, :]) @ vectors[rows].T
            weights[:, rows] = np.linalg.solve(blocks, weights[:, rows])
    return weights.reshape(len(ridges), *targets.shape)


def fit_kernel_ridge(
    features: np.ndarray,
    target: np.ndarray,
    *,
    widths: Sequence[float] = (0.03, 0.1, 0.3),
    ridges: Sequence[float] = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0),
    groups: np.ndarray | None = None,
    kernel: str = "rbf",
) -> tuple[KernelModel, np.ndarray]:
    """The model with the least mean absolute held-out residual, and its held-out predictions.

    Gamma is one of `widths` over the median squared distance. Scale the features beforehand.
    Several targets, as columns, share one choice.
    """
    squared = squared_distances(features, features)
    typical = float(np.median(squared)) or 1.0
    intercept = np.asarray(target.mean(axis=0))
    centred = target - intercept
    residuals = np.array(
        [ridge_residuals(KERNELS[kernel](w / typical * squared), centred, ridges, groups) for w in widths]
    )
    errors = np.abs(residuals).reshape(len(widths), len(ridges), -1).mean(axis=2)
    width, ridge = np.unravel_index(errors.argmin(), errors.shape)
    gamma = widths[width] / typical
    gram = KERNELS[kernel](gamma * squared) + ridges[ridge] * np.eye(len(features))
    model = KernelModel(features, np.linalg.solve(gram, centred), intercept, gamma, kernel)
    return model, target - residuals[width, ridge]
