"""Random forests for regression, kept and run as plain arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from photic.dsp.forest import walk_forest
from photic.dsp.tree_growth import Grower, Tree, tree_seeds
from photic.models.arrays import ArrayFields
from photic.threads import map_on_cores

_DTYPES = {"roots": "u4", "features": "u4", "thresholds": "f4", "children": "u4", "values": "f8"}
_LEAST_SPLIT_ROWS = 6
"""The usual node size for regression, 5, is the most that a leaf may hold."""
_TREES_AT_ONCE = 20


@dataclass(frozen=True)
class Forest(ArrayFields):
    """The nodes of all trees, as `walk_forest` describes them."""

    roots: np.ndarray
    features: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray
    values: np.ndarray

    def predict(self, rows: np.ndarray) -> np.ndarray:
        if rows.shape[1] <= self.features.max():
            raise ValueError("the forest needs more features than the rows have")
        return walk_forest(rows, self.roots, self.features, self.thresholds, self.children, self.values)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], prefix: str = "") -> Self:
        """Refuses nodes on which a walk could leave the arrays or never end."""
        forest = cls(*(arrays[prefix + field.name].astype(_DTYPES[field.name]) for field in fields(cls)))
        nodes = np.arange(forest.values.size)
        per_node = (forest.features, forest.thresholds, forest.children, forest.values)
        if any(array.shape != nodes.shape for array in per_node) or forest.roots.ndim != 1:
            raise ValueError("its forest's arrays differ in length")
        is_leaf = (forest.children == nodes) & (forest.thresholds == np.inf)
        descends = (forest.children > nodes) & (forest.children < len(nodes) - 1)
        if not ((is_leaf | descends).all() and len(forest.roots) and forest.roots.max() < len(nodes)):
            raise ValueError("its forest's nodes do not form trees")
        return forest


def grow_forest(rows: np.ndarray, target: np.ndarray, trees: int, seed: int) -> Forest:
    grower, seeds = _grower(rows, target), tree_seeds(trees, seed)
    batches = np.split(seeds, range(_TREES_AT_ONCE, trees, _TREES_AT_ONCE))
    grown = [tree for batch in map_on_cores(grower.grow, batches) for tree in batch]
    sizes = [len(tree.values) for tree in grown]
    roots, nodes = np.cumsum([0, *sizes[:-1]]), Tree(*map(np.concatenate, zip(*grown, strict=True)))
    # Rounded down, a float32 threshold parts float32 values exactly as the float64 one does.
    rounded = nodes.thresholds.astype(np.float32)
    rounded = np.where(rounded > nodes.thresholds, np.nextafter(rounded, np.float32(-np.inf)), rounded)
    children = nodes.children + roots.repeat(sizes)
    return Forest.from_arrays(
        {**nodes._asdict(), "roots": roots, "thresholds": rounded, "children": children}
    )


def feature_importance(rows: np.ndarray, target: np.ndarray, trees: int, seeds: Sequence[int]) -> np.ndarray:
    """Each feature's share in the drop of variance, as the mean over a forest for each seed."""
    grower = _grower(rows, target)

    def of_forest(seed: int) -> np.ndarray:
        grown = grower.grow(tree_seeds(trees, seed))
        return _shares(
            np.sum([_shares(np.bincount(t.features, t.gains, rows.shape[1])) for t in grown], axis=0)
        )

    return np.mean(list(map_on_cores(of_forest, seeds)), axis=0)


def _grower(rows: np.ndarray, target: np.ndarray) -> Grower:
    """With the usual setting for regression: a third of the features per split."""
    return Grower(rows, target, max(rows.shape[1] // 3, 1), _LEAST_SPLIT_ROWS)


def _shares(amounts: np.ndarray) -> np.ndarray:
    return amounts / (amounts.sum() or 1)
