"""Tell spectra that are unlike any that a model was trained on."""

from dataclasses import dataclass, replace

import numpy as np

from photic.models.arrays import ArrayFields
from photic.models.kernel import row_blocks, squared_distances

_MAX_REFERENCES = 1000


@dataclass(frozen=True)
class Novelty(ArrayFields):
    """The distance to the nearest training row, along the main axes of the training rows and off them."""

    mean: np.ndarray
    axes: np.ndarray
    references: np.ndarray
    limit: np.ndarray

    def _coordinates(self, features: np.ndarray) -> np.ndarray:
        centred = features - self.mean
        along = centred @ self.axes
        off_squared = np.einsum("ij,ij->i", centred, centred) - np.einsum("ij,ij->i", along, along)
        return np.column_stack([along, np.sqrt(np.maximum(off_squared, 0))])

    def distance(self, features: np.ndarray) -> np.ndarray:
        """In units of the limit, so above 1 is unfamiliar. NaN for a row with a missing value."""
        # One product gives |x - r|^2 - |x|^2 for each reference r, which is enough to find the nearest.
        references = np.vstack([-2 * self.references.T, (self.references**2).sum(axis=1)])
        squared = np.empty(len(features))
        for block in row_blocks(len(features), len(self.references)):
            own = self._coordinates(features[block])
            nearest = (np.column_stack([own, np.ones(len(own))]) @ references).min(axis=1)
            squared[block] = nearest + np.einsum("ij,ij->i", own, own)
        return np.sqrt(np.maximum(squared, 0)) / self.limit

    def is_unfamiliar(self, features: np.ndarray) -> np.ndarray:
        return ~(self.distance(features) <= 1)


def fit_novelty(
    features: np.ndarray, groups: np.ndarray | None = None, *, quantile: float = 0.97, components: int = 20
) -> Novelty:
    """Set the limit so that `quantile` of the training rows have a row of another group within it.

    Scale the features beforehand. Rows of one group, such as a cruise or a sample, do not vouch
    for each other, since new data will not have such near relatives either.
    """
    kept = np.unique(np.linspace(0, len(features) - 1, _MAX_REFERENCES).round().astype(int))
    features = features[kept]
    groups = kept if groups is None or len(np.unique(groups[kept])) < 2 else groups[kept]
    mean = features.mean(axis=0)
    # With as many axes as rows, no training row would lie off them, though every new one does.
    axes = np.linalg.svd(features - mean, full_matrices=False).Vh[: min(components, 1 + len(kept) // 8)].T
    novelty = Novelty(mean, np.ascontiguousarray(axes), np.empty(0), np.ones(()))
    references = novelty._coordinates(features)
    squared = np.where(groups[:, None] == groups, np.inf, squared_distances(references, references))
    limit = max(np.sqrt(np.quantile(squared.min(axis=1), quantile)), 1e-6 * np.abs(references).max(), 1e-300)
    return replace(novelty, references=references, limit=np.asarray(limit))
