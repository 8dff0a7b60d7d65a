"""Walk many rows through regression trees."""

import numpy as np

from photic.dsp.jit import kernel

_LANES = 16
_BLOCK_BYTES = 400_000
"""Rows that stay in the second-level cache while every tree passes over them."""


def walk_forest(
    rows: np.ndarray,
    roots: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    children: np.ndarray,
    values: np.ndarray,
) -> np.ndarray:
    """The mean over trees of each row's leaf value.

    A row goes to node `children[n]`, or to the one after it if its feature is above the threshold.
    A leaf is its own child, with an infinite threshold. Indices are trusted: check them first.
    """
    rows = np.require(rows, np.float32, ["C", "W"])
    block_rows = max(_BLOCK_BYTES // (4 * rows.shape[1] * _LANES), 4) * _LANES
    totals = np.zeros(len(rows))
    _walk(rows.ravel(), rows.shape[1], block_rows, roots, features, thresholds, children, values, totals)
    return totals / len(roots)


@kernel
def _walk(
    cells: np.ndarray,
    width: int,
    block_rows: int,
    roots: np.ndarray,
    features: np.ndarray,
    thresholds: np.ndarray,
    children: np.ndarray,
    values: np.ndarray,
    totals: np.ndarray,
) -> None:
    # One row's walk waits on each load in turn. Sixteen walks, without branches, overlap those waits.
    # Indices are unsigned, which spares numba's test for negative ones.
    nodes, offsets = np.empty(_LANES, np.uint32), np.empty(block_rows, np.uint64)
    for first in range(0, len(totals), block_rows):
        count = min(block_rows, len(totals) - first)
        for row in range(block_rows):
            offsets[row] = (first + min(row, count - 1)) * width
        for root in roots:
            for group in range(0, count, _LANES):
                starts = offsets[group : group + _LANES]
                for lane in range(_LANES):
                    nodes[lane] = root
                moved = np.uint32(1)
                while moved:
                    moved = np.uint32(0)
                    for lane in range(_LANES):
                        node = nodes[lane]
                        is_above = cells[starts[lane] + features[node]] > thresholds[node]
                        nodes[lane] = child = np.uint32(children[node] + np.uint32(is_above))
                        moved = np.uint32(moved | (child ^ node))
                for lane in range(min(_LANES, count - group)):
                    totals[np.uint64(first + group + lane)] += values[nodes[lane]]
