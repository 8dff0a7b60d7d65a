"""Single-response partial least squares, centred and not scaled, for every number of components at once."""

from typing import NamedTuple

import numpy as np

from photic.dsp.pls_path import coefficient_path, left_out_predictions


class PlsPath(NamedTuple):
    """Column k holds the model with k + 1 components. Past the data's rank, columns repeat."""

    coefficients: np.ndarray
    intercepts: np.ndarray

    def predict(self, features: np.ndarray) -> np.ndarray:
        return features @ self.coefficients + self.intercepts


def _principal_axes(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The axes, and the centred rows along them."""
    centred = np.asarray(features, float) - features.mean(axis=0, dtype=float)
    if centred.shape[1] > len(centred):
        axes = np.linalg.svd(centred, full_matrices=False).Vh.T
    else:
        axes = np.linalg.eigh(centred.T @ centred).eigenvectors
    return axes, centred @ axes


def fit_pls(features: np.ndarray, target: np.ndarray, components: int) -> PlsPath:
    """As scikit-learn's `PLSRegression(k, scale=False)`, for k = 1 to `components`."""
    return fit_pls_each(features, target.reshape(-1, 1), components)[0]


def fit_pls_each(features: np.ndarray, targets: np.ndarray, components: int) -> list[PlsPath]:
    """A separate model for each column of `targets`."""
    axes, scores = _principal_axes(features)
    variances, paths = (scores**2).sum(axis=0), []
    for target in targets.T:
        cross = (target - target.mean()) @ scores
        coefficients = axes @ coefficient_path(variances, cross, components).T
        paths.append(PlsPath(coefficients, target.mean() - features.mean(axis=0) @ coefficients))
    return paths


def pls_leave_one_out(features: np.ndarray, targets: np.ndarray, components: int) -> np.ndarray:
    """Each row predicted without itself: (rows, components), or (rows, targets, components)."""
    _, scores = _principal_axes(features)
    variances = (scores**2).sum(axis=0)
    predicted = [
        target.mean() + left_out_predictions(variances, scores, target - target.mean(), components)
        for target in np.asarray(targets, float).reshape(len(scores), -1).T
    ]
    return np.stack(predicted, axis=1).reshape(*targets.shape, components)
