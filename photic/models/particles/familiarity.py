"""What the training particles look like, so that a stranger can be called `unknown`.

They are cut into clusters, each a Gaussian with its own full covariance. A linear rule picks a
particle's cluster, so only one distance is needed for each particle.
"""

from typing import NamedTuple

import numpy as np

_MOST_CLUSTERS = 64
_ROWS_PER_CLUSTER_AND_FEATURE = 8
_MOST_ROWS_PER_KIND = 20_000
_VARIANCE_FLOOR = 1e-3
_REFINEMENTS = 4


class Familiarity(NamedTuple):
    finder_weights: np.ndarray
    finder_biases: np.ndarray
    centres: np.ndarray
    whiteners: np.ndarray
    """Lower triangular; `(scaled - centre) @ whitener` has unit covariance."""
    limits: np.ndarray
    """Each cluster's largest familiar squared distance."""

    def distances(self, scaled: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's cluster, and its squared distance from it."""
        clusters = (scaled @ self.finder_weights + self.finder_biases).argmax(axis=1)
        squares = np.empty(len(scaled))
        for cluster in np.unique(clusters):
            rows = clusters == cluster
            white = (scaled[rows] - self.centres[cluster]) @ self.whiteners[cluster]
            squares[rows] = np.square(white).sum(axis=1)
        return clusters, squares


def fit_familiarity(
    scaled: np.ndarray, kinds: np.ndarray, held_out: np.ndarray, unknown_rate: float, seed: int
) -> Familiarity:
    """Fit to `scaled`, with limits that the fraction `unknown_rate` of the `held_out` rows pass."""
    scaled = scaled.astype(float)
    clusters = _first_clusters(scaled, kinds, seed)
    for _ in range(_REFINEMENTS):
        centres, pooled = _centres_and_spread(scaled, clusters)
        weights = np.linalg.solve(pooled, centres.T)
        biases = -0.5 * np.einsum("cf,fc->c", centres, weights)
        used, clusters = np.unique((scaled @ weights + biases).argmax(axis=1), return_inverse=True)
    centres, pooled = _centres_and_spread(scaled, clusters)
    whiteners = np.stack([_whitener(scaled[clusters == c] - centres[c], pooled) for c in range(len(centres))])
    fitted = Familiarity(weights[:, used], biases[used], centres, whiteners, np.empty(0))
    limit = np.quantile(fitted.distances(held_out)[1], 1 - unknown_rate) if unknown_rate else 1e30
    return fitted._replace(limits=np.full(len(centres), limit))


def _first_clusters(scaled: np.ndarray, kinds: np.ndarray, seed: int) -> np.ndarray:
    """Each kind is cut up by itself, so that a rare one has clusters of its own."""
    from scipy.cluster.vq import vq

    random = np.random.default_rng(seed)
    clusters = np.empty(len(scaled), int)
    present = np.unique(kinds)
    most = max(1, _MOST_CLUSTERS // len(present))
    for position, kind in enumerate(present):
        rows = np.flatnonzero(kinds == kind)
        count = np.clip(len(rows) // (_ROWS_PER_CLUSTER_AND_FEATURE * scaled.shape[1]), 1, most)
        clusters[rows] = (
            position * most + vq(scaled[rows], scaled[random.choice(rows, count, replace=False)])[0]
        )
    return np.unique(clusters, return_inverse=True)[1]


def _centres_and_spread(scaled: np.ndarray, clusters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centres = np.stack([np.bincount(clusters, feature) for feature in scaled.T], axis=1)
    centres /= np.bincount(clusters)[:, None]
    residuals = scaled - centres[clusters]
    return centres, residuals.T @ residuals / len(scaled) + _VARIANCE_FLOOR * np.eye(scaled.shape[1])


def _whitener(residuals: np.ndarray, pooled: np.ndarray) -> np.ndarray:
    """A cluster with few rows borrows its shape from the rest."""
    rows, features = residuals.shape
    covariance = (residuals.T @ residuals + features * pooled) / (rows + features)
    return np.linalg.cholesky(np.linalg.inv(covariance + _VARIANCE_FLOOR * np.eye(features)))
