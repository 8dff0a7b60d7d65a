"""Single-response partial least squares in the eigenbasis of X'X, for every number of components at once.

There the covariance is diagonal, and leaving a row out changes it by rank one. So a component costs
O(features) for each left-out row, where a refit costs O(rows x features).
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


def coefficient_path(variances: np.ndarray, cross: np.ndarray, components: int) -> np.ndarray:
    """(components, features), for X'X = diag(variances) and X'y = cross."""
    work = np.empty((3, components, len(cross)))
    _find_path(variances, np.zeros_like(cross), cross.copy(), _NEGLIGIBLE_SHARE * variances.max(), work)
    return work[0]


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


def left_out_predictions(
    variances: np.ndarray, scores: np.ndarray, centred: np.ndarray, components: int
) -> np.ndarray:
    """(rows, components): each row's centred target, from a fit to the other rows' `scores`."""
    size, predicted = len(variances), np.empty((len(centred), components))
    negligible = _NEGLIGIBLE_SHARE * variances.max()
    scratch = np.empty((3, components, size)), np.empty((2, size))
    _leave_each_out(variances, scores, centred @ scores, centred, negligible, *scratch, predicted)
    return predicted
