"""Leave-one-out predictions of single-response partial least squares, without refitting.

In the eigenbasis of X'X the covariance is diagonal, and leaving a row out changes it by rank one.
So a component costs O(features) for each left-out row, where a refit costs O(rows x features).
"""

import numpy as np

from photic.dsp.jit import kernel

_NEGLIGIBLE_SHARE = 1e-14


@kernel(fastmath=True)
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for index in range(len(left)):
        total += left[index] * right[index]
    return total


@kernel(fastmath=True)
def _find_path(
    variances: np.ndarray, removed: np.ndarray, cross: np.ndarray, negligible: float, work: np.ndarray
) -> None:
    """Put in `work[0]` the coefficients for X'X = diag(variances) - removed removed' and X'y = cross.

    `work` is (3, components, features), and `cross` is used up.
    """
    path, rotations, loadings = work[0], work[1], work[2]
    size = len(variances)
    for component in range(len(path)):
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


@kernel(fastmath=True)
def _leave_each_out(
    variances: np.ndarray,
    scores: np.ndarray,
    cross: np.ndarray,
    centred: np.ndarray,
    negligible: float,
    work: np.ndarray,
    without_row: np.ndarray,
    predicted: np.ndarray,
) -> None:
    rows, components = predicted.shape
    gain = rows / (rows - 1)  # Leaving a row out also moves the means away from it.
    removed, remaining, path = without_row[0], without_row[1], work[0]
    for row in range(rows):
        for index in range(len(cross)):
            removed[index] = np.sqrt(gain) * scores[row, index]
            remaining[index] = cross[index] - gain * centred[row] * scores[row, index]
        _find_path(variances, removed, remaining, negligible, work)
        for component in range(components):
            predicted[row, component] = gain * _dot(scores[row], path[component]) - centred[row] / (rows - 1)


def _principal_scores(features: np.ndarray) -> np.ndarray:
    """The centred rows along their principal axes."""
    centred = np.asarray(features, float) - features.mean(axis=0, dtype=float)
    if centred.shape[1] > len(centred):
        return centred @ np.linalg.svd(centred, full_matrices=False).Vh.T
    return centred @ np.linalg.eigh(centred.T @ centred).eigenvectors


def pls_leave_one_out(features: np.ndarray, targets: np.ndarray, components: int) -> np.ndarray:
    """Each row predicted without itself: (rows, components), or (rows, targets, components)."""
    scores = _principal_scores(features)
    variances, by_target = (scores**2).sum(axis=0), np.asarray(targets, float).reshape(len(scores), -1).T
    negligible = _NEGLIGIBLE_SHARE * variances.max()
    scratch = np.empty((3, components, len(variances))), np.empty((2, len(variances)))
    predicted = np.empty((len(by_target), len(scores), components))
    for target, own in zip(by_target, predicted, strict=True):
        centred = target - target.mean()
        _leave_each_out(variances, scores, centred @ scores, centred, negligible, *scratch, own)
        own += target.mean()
    return predicted.swapaxes(0, 1).reshape(*targets.shape, components)
