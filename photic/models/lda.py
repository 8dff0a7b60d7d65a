"""Linear discriminant analysis with equal priors, and forward selection of its features."""

from dataclasses import dataclass

import numpy as np

# A direction whose spread is this small, relative to the largest, is rounding error.
_TOLERANCE = 1e-6
# Of each feature's variance within classes, this share is taken to be noise of its own.
_NOISE_FLOOR = 1e-3
_NEGLIGIBLE_EXPONENT = -50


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
    is_member = codes == np.arange(codes.max() + 1)[:, None]
    return is_member @ features / is_member.sum(axis=1, keepdims=True)


def fit_discriminant(features: np.ndarray, codes: np.ndarray) -> Discriminant:
    """`codes` count from 0, and every class has a row. The covariance is pooled over the classes."""
    means = _class_means(features, codes)
    within = (features - means[codes]) / np.sqrt(max(len(codes) - len(means), 1))
    scale = np.linalg.norm(within, axis=0)
    scale[scale <= _TOLERANCE * np.abs(features).max(axis=0)] = np.inf
    variances, axes = np.linalg.eigh(within.T @ within / np.outer(scale, scale))
    kept = variances > _TOLERANCE**2 * variances[-1]
    whitening = axes[:, kept] / scale[:, None] / np.sqrt(variances[kept])
    centre = means.mean(axis=0)
    whitened_means = (means - centre) @ whitening
    weights = whitening @ whitened_means.T
    return Discriminant(weights, -0.5 * (whitened_means**2).sum(axis=1) - centre @ weights)


class _Leftover:
    """Each feature's scatter that the features chosen so far do not explain, by a growing Cholesky factor."""

    def __init__(self, deviations: np.ndarray, noise_floor: float = 0.0) -> None:
        self.scatter = np.einsum("ij,ij->j", deviations, deviations) * (1 + noise_floor)
        self._deviations = deviations
        self._factor = np.empty((0, deviations.shape[1]))

    def choose(self, feature: int) -> np.ndarray:
        """Returns each other feature's slope on what was new in this one."""
        spread = np.sqrt(self.scatter[feature])
        shared = self._deviations[:, feature] @ self._deviations - self._factor[:, feature] @ self._factor
        row = shared / spread
        self.scatter, self._factor = self.scatter - row**2, np.vstack([self._factor, row])
        self.scatter[feature] = 0
        return row / spread


def select_by_wilks(features: np.ndarray, codes: np.ndarray, count: int) -> np.ndarray:
    """Add, one at a time, the feature that most lowers Wilks' lambda, det(within) / det(total).

    A candidate multiplies each determinant by its leftover scatter, so none is computed.
    """
    within = _Leftover(features - _class_means(features, codes)[codes])
    total = _Leftover(features - features.mean(axis=0))
    floor = _TOLERANCE**2 * np.einsum("ij,ij->j", features, features)
    chosen: list[int] = []
    for _ in range(count):
        if not len(free := np.flatnonzero(np.minimum(within.scatter, total.scatter) > floor)):
            break
        chosen.append(int(free[np.argmin(within.scatter[free] / total.scatter[free])]))
        within.choose(chosen[-1])
        total.choose(chosen[-1])
    return np.array(chosen, int)


def select_by_separability(features: np.ndarray, codes: np.ndarray, count: int) -> np.ndarray:
    """Add, one at a time, the feature that most raises the mean Jeffries-Matusita distance between classes.

    Unlike Wilks' lambda, it weighs every pair of classes alike, however many rows they have,
    and gains nothing from a pair that is already apart. The noise floor keeps it from choosing
    near-copies of a feature for a tiny difference that would not recur.
    """
    means = _class_means(features, codes)
    within = _Leftover((features - means[codes]) / np.sqrt(max(len(codes) - len(means), 1)), _NOISE_FLOOR)
    floor = _TOLERANCE**2 * np.einsum("ij,ij->j", features, features) / len(features)
    first, second = np.triu_indices(len(means), 1)
    squared_distances = np.zeros(len(first))
    chosen: list[int] = []
    while len(chosen) < count and len(free := np.flatnonzero(within.scatter > floor)):
        scores = means[:, free].T / np.sqrt(within.scatter[free, None])
        candidates = squared_distances + (scores[:, first] - scores[:, second]) ** 2
        place = _log_overlap(candidates).argmin()
        chosen.append(best := int(free[place]))
        means, squared_distances = means - np.outer(means[:, best], within.choose(best)), candidates[place]
    return np.array(chosen, int)


def _log_overlap(squared_distances: np.ndarray) -> np.ndarray:
    """The log of each row's summed Bhattacharyya coefficients, which underflow for classes far apart."""
    nearest = squared_distances.min(axis=1)
    exponents = np.maximum((nearest[:, None] - squared_distances) / 8, _NEGLIGIBLE_EXPONENT)
    return np.log(np.exp(exponents).sum(axis=1)) - nearest / 8
