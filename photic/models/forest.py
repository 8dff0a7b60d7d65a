"""Random forests for regression: scikit-learn grows them, and they are kept and run as plain arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from photic.dsp.forest import walk_forest
from photic.models.arrays import ArrayFields

_DTYPES = {"roots": "u4", "features": "u4", "thresholds": "f4", "children": "u4", "values": "f8"}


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

    @classmethod
    def from_sklearn(cls, forest: Any) -> "Forest":
        trees = [estimator.tree_ for estimator in forest.estimators_]
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        columns = zip(*map(_flatten, trees, roots), strict=True)
        return cls.from_arrays(dict(zip(_DTYPES, [roots, *map(np.concatenate, columns)], strict=True)))


def _flatten(tree: Any, root: int) -> tuple[np.ndarray, ...]:
    """Renumber a tree so that siblings are neighbours."""
    splits = np.flatnonzero(tree.children_left >= 0)
    order = np.append(0, np.column_stack([tree.children_left[splits], tree.children_right[splits]]))
    place = np.argsort(order)
    is_split = tree.children_left[order] >= 0
    exact = tree.threshold[order]
    # Rounded down, a float32 threshold parts float32 values exactly as the float64 one does.
    rounded = exact.astype(np.float32)
    rounded = np.where(rounded > exact, np.nextafter(rounded, np.float32(-np.inf)), rounded)
    return (
        np.where(is_split, tree.feature[order], 0),
        np.where(is_split, rounded, np.inf),
        root + np.where(is_split, place[tree.children_left[order]], np.arange(len(order))),
        tree.value[order, 0, 0],
    )


def grow_forest(rows: np.ndarray, target: np.ndarray, trees: int, seed: int, jobs: int = 1) -> Any:
    """With the usual settings for regression: a third of the features per split, and node size 5."""
    from sklearn.ensemble import RandomForestRegressor

    forest = RandomForestRegressor(
        trees, max_features=1 / 3, min_samples_split=6, random_state=seed, n_jobs=jobs
    )
    return forest.fit(rows, target)
