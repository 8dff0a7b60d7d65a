"""Cover rows of a few features with Gaussian clusters, by expectation and maximisation.

Each step is two matrix products for all the clusters at once. scikit-learn's `GaussianMixture`
loops over them, and takes longer to import than a small table takes to train on.
"""

import numpy as np
from scipy.cluster.vq import kmeans, vq
from scipy.special import softmax

_SETTLED = 1e-4  # A change in the mean distance to the centres.
_LEAST_SIZE = 0.5  # In rows. A smaller cluster has lost them all to its neighbours.


def seed_clusters(rows: np.ndarray, count: int, random: np.random.Generator) -> np.ndarray:
    """Each row's cluster, of at most `count`, by k-means++."""
    seeds, least = [random.choice(rows)], np.full(len(rows), np.inf)
    while len(seeds) < count:
        least = np.minimum(least, ((rows - seeds[-1]) ** 2).sum(axis=1))
        if not least.any():
            break
        seeds.append(random.choice(rows, p=least / least.sum()))
    if len(seeds) == 1:  # SciPy would take a lone number for a count of clusters.
        return np.zeros(len(rows), int)
    centres, _ = kmeans(rows, np.array(seeds), thresh=_SETTLED)
    return vq(rows, centres)[0]


def fit_mixture(
    rows: np.ndarray, clusters: np.ndarray, steps: int, variance_floor: float
) -> tuple[np.ndarray, np.ndarray]:
    """Centres and upper triangular whiteners, starting from each row's cluster."""
    width = rows.shape[1]
    terms = np.column_stack([np.ones(len(rows)), rows])
    products = (terms[:, :, None] * terms[:, None, :]).reshape(len(rows), -1)
    belonging = np.unique(clusters)[:, None] == clusters
    for _ in range(steps):
        sums = (belonging @ products).reshape(-1, width + 1, width + 1)
        sums = sums[sums[:, 0, 0] >= _LEAST_SIZE]
        sizes, means = sums[:, 0, 0], sums / sums[:, :1, :1]
        centres = means[:, :1, 1:]
        covariances = means[:, 1:, 1:] - centres.mT @ centres + variance_floor * np.eye(width)
        whiteners = np.triu(np.linalg.inv(np.linalg.cholesky(covariances)).mT)
        affine = np.concatenate([-centres @ whiteners, whiteners], axis=1)
        squared_distances = (affine @ affine.mT).reshape(len(sizes), -1) @ products.T
        log_heights = np.log(sizes) + np.linalg.slogdet(whiteners).logabsdet
        belonging = softmax(log_heights[:, None] - squared_distances / 2, axis=0)
    return centres[:, 0], whiteners
