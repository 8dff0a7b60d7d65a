"""Single-response partial least squares, centred and not scaled, for every number of components at once.

In the eigenbasis of X'X the covariance is diagonal, and leaving a row out changes it by rank one.
So a component costs O(features) for each left-out row, where a refit costs O(rows x features).
"""

from typing import NamedTuple

import numpy as np

from photic.dsp.jit import kernel


class PlsPath(NamedTuple):
    """Column k holds the model with k + 1 components. Past the data's rank, columns repeat."""

    coefficients: np.ndarray
    intercepts: np.ndarray

    def predict(self, features: np.ndarray) -> np.ndarray:
        return features @ self.coefficients + self.intercepts


@kernel(fastmath=True, inline="always")
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


@kernel(fastmath=True)
def _path(variances: np.ndarray, removed: np.ndarray, cross: np.ndarray, components: int) -> np.ndarray:
    """Coefficients for X'X = diag(variances) - removed removed' and X'y = cross."""
    size = len(variances)
    path = np.zeros((components, size))
    rotations, loadings = np.empty((components, size)), np.empty((components, size))
    cross = cross.copy()
    negligible = 1e-14 * variances.max()
    for component in range(components):
        rotation, loading, coefficients = rotations[component], loadings[component], path[component]
        for index in range(size):
            rotation[index] = cross[index]
        for earlier in range(component):
            overlap = _dot(loadings[earlier], rotation)
            for index in range(size):
                rotation[index] -= overlap * rotations[earlier, index]
        along_removed = _dot(removed, rotation)
        for index in range(size):
            loading[index] = variances[index] * rotation[index] - along_removed * removed[index]
        score_variance = _dot(rotation, loading)
        inverse = 1 / score_variance if score_variance > negligible * _dot(rotation, rotation) else 0.0
        step = _dot(rotation, cross) * inverse
        for index in range(size):
            coefficients[index] = step * rotation[index] + (path[component - 1, index] if component else 0.0)
            cross[index] -= step * loading[index]
            loading[index] *= inverse
    return path


@kernel(fastmath=True)
def _leave_each_out(
    variances: np.ndarray, scores: np.ndarray, cross: np.ndarray, centred: np.ndarray, components: int
) -> np.ndarray:
    rows = len(centred)
    gain = rows / (rows - 1)  # Leaving a row out also moves the means away from it.
    predicted = np.empty((rows, components))
    removed, remaining = np.empty_like(cross), np.empty_like(cross)
    for row in range(rows):
        for index in range(len(cross)):
            removed[index] = np.sqrt(gain) * scores[row, index]
            remaining[index] = cross[index] - gain * centred[row] * scores[row, index]
        path = _path(variances, removed, remaining, components)
        for component in range(components):
            predicted[row, component] = gain * _dot(scores[row], path[component]) - centred[row] / (rows - 1)
    return predicted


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
        coefficients = axes @ _path(variances, np.zeros_like(cross), cross, components).T
        paths.append(PlsPath(coefficients, target.mean() - features.mean(axis=0) @ coefficients))
    return paths


def pls_leave_one_out(features: np.ndarray, targets: np.ndarray, components: int) -> np.ndarray:
    """Each row predicted without itself: (rows, components), or (rows, targets, components)."""
    _, scores = _principal_axes(features)
    variances = (scores**2).sum(axis=0)
    predicted = []
    for target in np.asarray(targets, float).reshape(len(scores), -1).T:
        centred = target - target.mean()
        predicted.append(_leave_each_out(variances, scores, centred @ scores, centred, components))
        predicted[-1] += target.mean()
    return np.stack(predicted, axis=1).reshape(*targets.shape, components)
