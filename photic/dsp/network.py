"""A particle classifier's arithmetic: scaling, dense ReLU networks, and a test for strangers.

Particles go through in tiles. A tile has one row per feature or neuron and one lane per
particle, so every step stays in the cache and no particle's result depends on its neighbours.
"""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import types

from photic.dsp.jit import kernel
from photic.dsp.lanes import WIDE, aligned_rows, larger, load, smaller, splat, store, where_greater

_NEURONS = 4  # Computed together, so that each input is loaded once for all of them.
_COMPILING = threading.Lock()


class Plan(NamedTuple):
    """A classifier laid out in the order that the kernel reads it."""

    ramps: np.ndarray
    weights: np.ndarray
    """One or more networks of the same `widths`, end to end. Their logits are summed."""
    widths: np.ndarray
    bounds: np.ndarray
    """For each feature, the open range outside which a particle is a stranger."""
    watched: np.ndarray
    """The scaled features in which the clusters lie."""
    clusters: np.ndarray
    """A particle is a stranger unless it is within a distance of 1 from one of these."""


def pack_ramps(knots: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Each feature's `numpy.interp(x, knots, levels)`, as a sum of ramps: start, end, slope, base."""
    knots = knots.astype(np.float32)
    runs = np.diff(knots.astype(float))
    slopes = np.divide(np.diff(levels), runs, out=np.zeros_like(runs), where=runs > 0)
    bases = np.broadcast_to(levels[:, :1], runs.shape)
    return np.stack([knots[:, :-1], knots[:, 1:], slopes, bases], axis=-1).astype(np.float32)


def pack_layers(weights: Sequence[np.ndarray], biases: Sequence[np.ndarray]) -> np.ndarray:
    """For each layer and each group of neurons: their biases, then their weights input by input."""
    packed = []
    for weight, bias in zip(weights, biases, strict=True):
        layer = np.pad(np.vstack([bias, weight]), ((0, 0), (0, -len(bias) % _NEURONS)))
        packed.append(layer.reshape(len(layer), -1, _NEURONS).swapaxes(0, 1).ravel())
    return np.concatenate(packed).astype(np.float32)


def pack_clusters(centres: np.ndarray, whiteners: np.ndarray) -> np.ndarray:
    """`(x - centre) @ whitener` for each cluster: output by output, its offset, then its weights.

    The whiteners are upper triangular, and their zeros are left out.
    """
    offsets = -np.einsum("ci,cio->co", centres, whiteners)
    affine = np.concatenate([offsets[:, :, None], whiteners.swapaxes(1, 2)], axis=2)
    outputs, terms = np.tril_indices(centres.shape[1], 1, centres.shape[1] + 1)
    return np.ascontiguousarray(affine[:, outputs, terms], np.float32)


def classify(features: np.ndarray, columns: np.ndarray, plan: Plan) -> tuple[np.ndarray, np.ndarray]:
    """Each row's likeliest class and its probability, from the given columns of `features`.

    A row that is a stranger, or not finite, gets the code after the last class, and NaN.
    """
    codes, probabilities = np.empty(len(features), np.uint8), np.empty(len(features), np.float32)
    tiles = aligned_rows(5, (plan.widths.max() + _NEURONS) * WIDE)
    _compiled()(features, columns, *plan, tiles, codes, probabilities)
    return codes, probabilities


@functools.cache
def _compiled() -> Callable[..., None]:
    """One signature takes every memory layout, so a station never stops to compile another."""
    single, index = types.float32, types.int64
    features = types.Array(single, 2, "A", readonly=True)
    plan = (single[:, :, ::1], single[::1], index[::1], single[:, ::1], index[::1], single[:, ::1])
    signature = (features, index[::1], *plan, single[:, ::1], types.uint8[::1], single[::1])
    dispatcher: Any = _classify
    with _COMPILING:
        if not dispatcher.signatures:
            dispatcher.compile(signature)
            dispatcher.disable_compile()
    return dispatcher


@kernel
def _classify(
    features: np.ndarray,
    columns: np.ndarray,
    ramps: np.ndarray,
    weights: np.ndarray,
    widths: np.ndarray,
    bounds: np.ndarray,
    watched: np.ndarray,
    clusters: np.ndarray,
    tiles: np.ndarray,
    codes: np.ndarray,
    probabilities: np.ndarray,
) -> None:
    scaled, even, odd, logits, found = tiles[0], tiles[1], tiles[2], tiles[3], tiles[4]
    classes = widths[-1]
    for first in range(0, len(features), WIDE):
        count = min(WIDE, len(features) - first)
        for row in range(len(columns)):
            column = columns[row]
            for lane in range(count):
                scaled[np.uintp(row * WIDE + lane)] = features[np.uintp(first + lane), np.uintp(column)]
        beyond = _infinite_beyond_bounds(scaled, bounds)
        _scale(scaled, ramps)
        _sum_logits(weights, widths, scaled, even, odd, logits)
        winners, summed_odds = _pick_winners(logits, classes)
        distances = beyond + _squared_distances(scaled, watched, clusters)
        one = splat(1, WIDE)
        store(found, 0, where_greater(distances, one, splat(classes, WIDE), winners))
        store(found, WIDE, where_greater(distances, one, splat(np.nan, WIDE), one / summed_odds))
        for lane in range(count):
            codes[first + lane], probabilities[first + lane] = found[lane], found[WIDE + lane]


@kernel
def _infinite_beyond_bounds(tile: np.ndarray, bounds: np.ndarray) -> Any:
    """Zero for the particles within them. NaN is within no bounds."""
    distance, far = splat(0, WIDE), splat(np.inf, WIDE)
    for row in range(len(bounds)):
        value = load(tile, row * WIDE, WIDE)
        distance = where_greater(value, splat(bounds[row, 0], WIDE), distance, far)
        distance = where_greater(splat(bounds[row, 1], WIDE), value, distance, far)
    return distance


@kernel
def _squared_distances(tile: np.ndarray, watched: np.ndarray, clusters: np.ndarray) -> Any:
    """Mahalanobis's, to the nearest cluster."""
    least = splat(np.inf, WIDE)
    for cluster in clusters:
        squares, offset = splat(0, WIDE), np.uintp(0)
        for output in range(len(watched)):
            white = splat(cluster[offset], WIDE)
            for row in range(output + 1):
                offset += np.uintp(1)
                white = white + load(tile, watched[row] * WIDE, WIDE) * splat(cluster[offset], WIDE)
            offset += np.uintp(1)
            squares = squares + white * white
        least = smaller(squares, least)
    return least


@kernel
def _scale(tile: np.ndarray, ramps: np.ndarray) -> None:
    for row in range(len(ramps)):
        value = load(tile, row * WIDE, WIDE)
        level = splat(ramps[row, 0, 3], WIDE)
        for ramp in range(ramps.shape[1]):
            start, end = splat(ramps[row, ramp, 0], WIDE), splat(ramps[row, ramp, 1], WIDE)
            within = smaller(larger(value, start), end)
            level = level + (within - start) * splat(ramps[row, ramp, 2], WIDE)
        store(tile, row * WIDE, level)


@kernel
def _sum_logits(
    weights: np.ndarray,
    widths: np.ndarray,
    scaled: np.ndarray,
    even: np.ndarray,
    odd: np.ndarray,
    logits: np.ndarray,
) -> None:
    """Run each network in `weights`, its layers writing to `even` and `odd` in turn."""
    for start in range(0, widths[-1] * WIDE, WIDE):
        store(logits, start, splat(0, WIDE))
    offset: Any = np.intp(0)  # A literal would have `_dense` compiled twice.
    while offset < len(weights):
        source, target, spare = scaled, even, odd
        for layer in range(1, len(widths)):
            floor = 0.0 if layer < len(widths) - 1 else -np.inf
            offset = _dense(weights, offset, source, widths[layer - 1], target, widths[layer], floor)
            source, target, spare = target, spare, target
        for start in range(0, widths[-1] * WIDE, WIDE):
            store(logits, start, load(logits, start, WIDE) + load(source, start, WIDE))


@kernel
def _dense(
    weights: np.ndarray,
    offset: int,
    source: np.ndarray,
    inputs: int,
    target: np.ndarray,
    outputs: int,
    floor: float,
) -> int:
    """One layer, whose weights start at `offset`. Returns where the next layer's start."""
    lowest = splat(floor, WIDE)
    for neuron in range(0, outputs, _NEURONS):
        a, b, c, d = _four(weights, offset)
        for row in range(inputs):
            value = load(source, row * WIDE, WIDE)
            to_a, to_b, to_c, to_d = _four(weights, offset + (row + 1) * _NEURONS)
            a, b, c, d = a + value * to_a, b + value * to_b, c + value * to_c, d + value * to_d
        store(target, neuron * WIDE, larger(a, lowest))
        store(target, (neuron + 1) * WIDE, larger(b, lowest))
        store(target, (neuron + 2) * WIDE, larger(c, lowest))
        store(target, (neuron + 3) * WIDE, larger(d, lowest))
        offset += (inputs + 1) * _NEURONS
    return offset


@kernel(inline="always")
def _four(weights: np.ndarray, offset: int) -> tuple:
    return (
        splat(weights[np.uintp(offset)], WIDE),
        splat(weights[np.uintp(offset + 1)], WIDE),
        splat(weights[np.uintp(offset + 2)], WIDE),
        splat(weights[np.uintp(offset + 3)], WIDE),
    )


@kernel
def _pick_winners(logits: np.ndarray, classes: int) -> tuple:
    """The winning class, and the sum of every class's odds against it."""
    largest, winner, odds = load(logits, 0, WIDE), splat(0, WIDE), splat(0, WIDE)
    for row in range(1, classes):
        value = load(logits, row * WIDE, WIDE)
        winner = where_greater(value, largest, splat(row, WIDE), winner)
        largest = larger(value, largest)
    one, negligible = splat(1, WIDE), splat(-20, WIDE)
    for row in range(classes):
        # exp(x) is exp(x / 32) squared five times, and a short series gives that to 1e-6.
        exponent = larger(load(logits, row * WIDE, WIDE) - largest, negligible)
        power = one
        for term in range(6, 0, -1):
            power = one + power * exponent * splat(1 / (32 * term), WIDE)
        for _ in range(5):
            power = power * power
        odds = odds + power
    return winner, odds
