"""Grow regression trees on rows that are sorted once, where scikit-learn sorts them again at every node.

Bootstrap samples and features are drawn as scikit-learn draws them, so a seed gives its forest, but for ties.
Indices are unsigned, which spares numba's test for negative ones.
"""

from typing import NamedTuple

import numpy as np

from photic.dsp.jit import kernel

_SEED_LIMIT = 2**31 - 1
_Place = int | np.int64
"""Callers pass no bare literal, for which numba would compile the callee again."""


class Tree(NamedTuple):
    """Nodes as `walk_forest` describes them, the root first."""

    features: np.ndarray
    thresholds: np.ndarray
    children: np.ndarray
    values: np.ndarray
    gains: np.ndarray
    """By how much each node's split lowers the sum of squared errors."""


class _Sample(NamedTuple):
    columns: np.ndarray
    target: np.ndarray
    weights: np.ndarray
    """How often each row was drawn."""
    weighted: np.ndarray
    """The target times that."""


class _Room(NamedTuple):
    lists: np.ndarray
    """(2, features, rows): a node has a stretch of every list, with its rows in that feature's order.

    A node's children are copied to the other of the two sets of lists.
    """
    pending: np.ndarray
    """A stack of nodes: the number, the set of lists, and the stretch's start and end."""
    goes_first: np.ndarray
    shuffled: np.ndarray
    """The features, of which a node draws from the end."""
    random_state: np.ndarray


def tree_seeds(trees: int, seed: int) -> np.ndarray:
    return np.random.RandomState(seed).randint(_SEED_LIMIT, size=trees)


class Grower:
    """A node of `least_rows` or more splits on the best of `tried` random features. Threads may share it."""

    def __init__(self, rows: np.ndarray, target: np.ndarray, tried: int, least_rows: int) -> None:
        self._columns = np.array(rows.T, np.float32, order="C")
        self._ranked = self._columns.argsort(axis=1).astype(np.uint32)
        self._target, self._limits = np.array(target, float), (tried, least_rows)

    def grow(self, seeds: np.ndarray) -> list[Tree]:
        """A tree for each seed, on its own bootstrap sample."""
        (features, rows), random, trees = self._columns.shape, np.random.RandomState(0), []
        arrays = np.empty((2, features, rows), np.uint32), np.empty((rows, 4), int), np.empty(rows, np.uint8)
        for seed in seeds:
            random.seed(seed)
            weights = np.bincount(random.randint(rows, size=rows), minlength=rows).astype(float)
            random.seed(seed)
            room = _Room(*arrays, np.arange(features), np.array([random.randint(_SEED_LIMIT) or 1]))
            tree = Tree(*(np.zeros(2 * rows, dtype) for dtype in ("u4", "f8", "u4", "f8", "f8")))
            sample = _Sample(self._columns, self._target, weights, weights * self._target)
            nodes = _grow(sample, self._ranked, *self._limits, room, tree)
            trees.append(Tree(*(array[:nodes].copy() for array in tree)))
        return trees


@kernel
def _grow(sample: _Sample, ranked: np.ndarray, tried: int, least_rows: int, room: _Room, tree: Tree) -> int:
    """Depth first. Returns the number of nodes."""
    zero = drawn = np.int64(0)
    for row in range(ranked.shape[1]):
        room.goes_first[row] = sample.weights[row] > 0
        drawn += room.goes_first[row]
    _part(ranked, room.lists[0], len(ranked), zero, drawn, ranked.shape[1], room.goes_first)
    nodes, waiting = 1, _push(room.pending, zero, zero, zero, zero, drawn)
    while waiting:
        waiting -= 1
        node, side, start, end = room.pending[waiting]
        lists, total, weight, is_even = room.lists[side], 0.0, 0.0, True
        for place in range(start, end):
            row = lists[0, place]
            total, weight = total + sample.weighted[row], weight + sample.weights[row]
            is_even &= sample.target[row] == sample.target[lists[0, start]]
        tree.children[node], tree.thresholds[node], tree.values[node] = node, np.inf, total / weight
        if end - start < least_rows or is_even:
            continue
        feature, middle, score = _best_split(sample, lists, start, end, total, weight, tried, room)
        if middle == start:
            continue
        below, above = lists[feature, middle - 1], lists[feature, middle]
        tree.thresholds[node] = sample.columns[feature, below] / 2 + sample.columns[feature, above] / 2
        tree.features[node], tree.children[node], tree.gains[node] = feature, nodes, score - total**2 / weight
        for place in range(start, end):
            room.goes_first[lists[feature, place]] = place < middle
        are_leaves = middle - start < least_rows and end - middle < least_rows
        _part(
            lists, room.lists[1 - side], 1 if are_leaves else len(lists), start, middle, end, room.goes_first
        )
        waiting = _push(room.pending, waiting, nodes + 1, 1 - side, middle, end)
        waiting = _push(room.pending, waiting, np.int64(nodes), 1 - side, start, middle)
        nodes += 2
    return nodes


@kernel
def _push(
    stack: np.ndarray, height: _Place, node: _Place, side: _Place, start: _Place, end: _Place
) -> _Place:
    stack[height, 0], stack[height, 1], stack[height, 2], stack[height, 3] = node, side, start, end
    return height + 1


@kernel
def _best_split(
    sample: _Sample,
    lists: np.ndarray,
    start: int,
    end: int,
    total: float,
    weight: float,
    tried: int,
    room: _Room,
) -> tuple[int, int, float]:
    """The feature, the place of the second child's first row, and the score. With no split, `start`."""
    best_feature, best_middle, best, undrawn = 0, start, -np.inf, len(lists)
    while undrawn and (len(lists) - undrawn < tried or best_middle == start):
        drawn = _next_random(room.random_state) % undrawn
        undrawn -= 1
        feature = room.shuffled[drawn]
        room.shuffled[drawn], room.shuffled[undrawn] = room.shuffled[undrawn], feature
        first_total = first_weight = 0.0
        for place in range(np.uint64(start), np.uint64(end - 1)):
            row = lists[feature, place]
            first_total, first_weight = first_total + sample.weighted[row], first_weight + sample.weights[row]
            score = first_total**2 / first_weight + (total - first_total) ** 2 / (weight - first_weight)
            if score > best:
                middle = int(np.int64(place)) + 1
                if sample.columns[feature, row] < sample.columns[feature, lists[feature, middle]]:
                    best_feature, best_middle, best = feature, middle, score
    return best_feature, best_middle, best


@kernel
def _next_random(state: np.ndarray) -> int:
    """Marsaglia's 32-bit xorshift, cut to 31 bits."""
    bits = state[0] ^ (state[0] << 13 & 0xFFFFFFFF)
    bits ^= bits >> 17
    state[0] = bits ^ (bits << 5 & 0xFFFFFFFF)
    return state[0] & _SEED_LIMIT


@kernel
def _part(
    lists: np.ndarray,
    out: np.ndarray,
    count: int,
    start: _Place,
    middle: _Place,
    end: int,
    goes_first: np.ndarray,
) -> None:
    """Copy a stretch of the first `count` lists, in order, with the rows that go first before `middle`."""
    for feature in range(count):
        first, second = np.uint64(start), np.uint64(middle)
        for place in range(np.uint64(start), np.uint64(end)):
            row = lists[feature, place]
            is_first = np.uint64(goes_first[row])
            out[feature, first if is_first else second] = row
            first, second = first + is_first, second + np.uint64(1) - is_first
