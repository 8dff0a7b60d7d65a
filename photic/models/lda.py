"""Linear discriminant analysis with equal priors, and forward selection of its features."""

from dataclasses import dataclass

import numpy as np

# A direction whose spread is this small, relative to the largest, is rounding error.
_TOLERANCE = 1e-6
# Of each feature's variance within classes, this share is taken to be noise of its own.
_NOISE_FLOOR = 1e-3


@dataclass(frozen=True)
class Discriminant:
    weights: np.ndarray
    """Features by classes."""
    intercepts: np.ndarray

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        scores = features @ self.weights + self.intercepts
        odds = np.exp(scores - scores.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def predict(self, features: np.ndarray) -> np.ndarray:
        return (features @ self.weights + self.intercepts).argmax(axis=1)


def _class_means(features: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return np.array([features[codes == code].mean(axis=0) for code in range(codes.max() + 1)])


def fit_discriminant(features: np.ndarray, codes: np.ndarray) -> Discriminant:
    """`codes` count from 0, and every class has a row. The covariance is pooled over the classes."""
    means = _class_means(features, codes)
    within = (features - means[codes]) / np.sqrt(max(len(codes) - len(means), 1))
    scale = np.linalg.norm(within, axis=0)
    scale[scale == 0] = 1
    _, spreads, axes = np.linalg.svd(within / scale, full_matrices=False)
    kept = spreads > _TOLERANCE * spreads[0]
    whitening = (axes[kept] / scale).T / spreads[kept]
    centre = means.mean(axis=0)
    whitened_means = (means - centre) @ whitening
    weights = whitening @ whitened_means.T
    return Discriminant(weights, -0.5 * (whitened_means**2).sum(axis=1) - centre @ weights)


def select_by_wilks(features: np.ndarray, codes: np.ndarray, count: int) -> np.ndarray:
    """Add, one at a time, the feature that most lowers Wilks' lambda, det(within) / det(total).

    A candidate multiplies each determinant by its variance left over from the features already
    chosen. So each step sweeps one feature out of the data, and no determinant is computed.
    """
    within = features - _class_means(features, codes)[codes]
    total = features - features.mean(axis=0)
    floor = _TOLERANCE**2 * np.einsum("ij,ij->j", total, total)
    chosen: list[int] = []
    for _ in range(count):
        within_left, total_left = (np.einsum("ij,ij->j", part, part) for part in (within, total))
        is_new = within_left > floor
        if not is_new.any():
            break
        best = int(np.argmin(np.where(is_new, within_left / np.where(is_new, total_left, 1), np.inf)))
        chosen.append(best)
        for part, left in ((within, within_left), (total, total_left)):
            part -= np.outer(part[:, best], part[:, best] @ part / left[best])
    return np.array(chosen, int)


def select_by_separability(features: np.ndarray, codes: np.ndarray, count: int) -> np.ndarray:
    """Add, one at a time, the feature that most raises the mean Jeffries-Matusita distance between classes.

    Unlike Wilks' lambda, it weighs every pair of classes alike, however many rows they have,
    and gains nothing from a pair that is already apart. The noise floor keeps it from choosing
    near-copies of a feature for a tiny difference that would not recur.
    """
    means = _class_means(features, codes)
    within = (features - means[codes]) / np.sqrt(max(len(codes) - len(means), 1))
    variances = np.einsum("ij,ij->j", within, within)
    is_free = variances > _TOLERANCE**2 * features.var(axis=0)
    left = variances * (1 + _NOISE_FLOOR)
    first, second = np.triu_indices(len(means), 1)
    gaps, squared_distances = means[first] - means[second], np.zeros(len(first))
    chosen: list[int] = []
    factor = np.empty((0, features.shape[1]))  # The chosen rows of the covariance's Cholesky factor.
    while len(chosen) < count and len(free := np.flatnonzero(is_free)):
        candidates = squared_distances[:, None] + gaps[:, free] ** 2 / left[free]
        # The log of the summed Bhattacharyya coefficients, which for classes far apart would underflow.
        place = np.logaddexp.reduce(-candidates / 8, axis=0).argmin()
        best, squared_distances = int(free[place]), candidates[:, place]
        row = (within[:, best] @ within - factor[:, best] @ factor) / np.sqrt(left[best])
        gaps = gaps - np.outer(gaps[:, best] / np.sqrt(left[best]), row)
        left, factor, is_free[best] = left - row**2, np.vstack([factor, row]), False
        chosen.append(best)
    return np.array(chosen, int)
