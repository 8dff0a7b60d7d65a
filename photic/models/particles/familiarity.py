"""What the training particles look like, so that a stranger can be called `unknown`.

Each kind is a few Gaussian clusters in a few features. In all 38, the noise of the pulse
shapes hides the gaps between kinds, and only half as many strangers are caught.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from photic.dsp.pulse_names import MEAN_NAMES
from photic.models.grouping import encode, group_rows
from photic.models.lda import select_by_wilks
from photic.models.particles.mixture import fit_mixture, seed_clusters

_MOST_CLUSTERS = 128
_MOST_CLUSTERS_PER_KIND = 24
_ROWS_PER_CLUSTER = 150
_MOST_ROWS_PER_KIND = 6000
_VARIANCE_FLOOR = 3e-4
_STEPS = 20  # A rough cover will do.
_WIDEST = 3e38


class Familiarity(NamedTuple):
    bounds: np.ndarray
    """Each unscaled feature's familiar range."""
    watched: np.ndarray
    centres: np.ndarray
    whiteners: np.ndarray
    """Upper triangular. Within a cluster, `(scaled[watched] - centre) @ whitener` is at most 1 long."""

    def squared_distances(self, scaled: np.ndarray) -> np.ndarray:
        """From each row to its nearest cluster."""
        rows = scaled[:, self.watched]
        least = np.full(len(rows), np.inf)
        for centre, whitener in zip(self.centres, self.whiteners, strict=True):
            white = (rows - centre) @ whitener
            least = np.minimum(least, np.einsum("ij,ij->i", white, white))
        return least

    def tuned(self, held_out: np.ndarray, unknown_rate: float) -> "Familiarity":
        """With clusters so wide that this fraction of the scaled, held-out rows falls outside."""
        if unknown_rate == 0:
            everything = np.full_like(self.bounds, [-_WIDEST, _WIDEST])
            return self._replace(bounds=everything, whiteners=0 * self.whiteners)
        limit = np.quantile(self.squared_distances(held_out), 1 - unknown_rate, method="higher")
        return self._replace(whiteners=self.whiteners / np.sqrt(max(1.001 * limit, 1)))


def choose_watched(scaled: np.ndarray, kinds: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """A PFSA's six means; or else as many features, those that best tell the kinds apart."""
    if set(MEAN_NAMES) <= set(names):
        return np.array([list(names).index(name) for name in MEAN_NAMES])
    if len(names) <= len(MEAN_NAMES):
        return np.arange(len(names))
    chosen = select_by_wilks(scaled.astype(float), encode(kinds)[1], len(MEAN_NAMES))
    return chosen if len(chosen) else np.arange(len(MEAN_NAMES))


def fit_familiarity(
    features: np.ndarray, scaled: np.ndarray, kinds: np.ndarray, watched: np.ndarray, seed: int
) -> Familiarity:
    """Each kind has clusters of its own, so that a rare one is not lost among the rest."""
    by_kind = group_rows(kinds)
    most = int(np.clip(_MOST_CLUSTERS // len(by_kind), 1, _MOST_CLUSTERS_PER_KIND))
    random, mixtures = np.random.default_rng(seed), []
    for rows in by_kind:
        evenly = rows[np.linspace(0, len(rows) - 1, min(len(rows), _MOST_ROWS_PER_KIND), dtype=int)]
        points = scaled[np.ix_(evenly, watched)].astype(float)
        seeded = seed_clusters(points, int(np.clip(len(points) // _ROWS_PER_CLUSTER, 1, most)), random)
        mixtures.append(fit_mixture(points, seeded, _STEPS, _VARIANCE_FLOOR))
    centres, whiteners = zip(*mixtures, strict=True)
    return Familiarity(_bounds(features), watched, np.concatenate(centres), np.concatenate(whiteners))


def _bounds(features: np.ndarray) -> np.ndarray:
    """The range that was seen, and as much again on each side."""
    low, high = features.min(axis=0).astype(float), features.max(axis=0).astype(float)
    margin = high - low + 1e-3 * np.maximum(np.abs(low), np.abs(high)) + 1e-30
    return np.column_stack([low - margin, high + margin]).clip(-_WIDEST, _WIDEST).astype(np.float32)
