"""A particle classifier's arithmetic: scaling, dense ReLU networks, and a test for strangers.

Particles go through in tiles. A tile has one row per feature or neuron and one lane per
particle, so every step stays in the cache and no particle's result depends on its neighbours.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numba import types

from photic.dsp.jit import kernel
from photic.dsp.lanes import WIDE, load, splat, store, total, where_greater

_NEURONS = 4  # Computed together, so that each input is loaded once for all of them.
_NARROW = 16
_CACHE_LINE = 16  # In float32 values.


class Plan(NamedTuple):
    """A classifier laid out in the order that the kernel reads it."""

    ramps: np.ndarray
    weights: np.ndarray
    """One or more networks of the same `widths`, end to end. Their logits are summed."""
    widths: np.ndarray
    finder: np.ndarray
    """A layer whose largest output names the particle's cluster."""
    whiteners: np.ndarray
    limits: np.ndarray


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


def pack_whiteners(centres: np.ndarray, whiteners: np.ndarray) -> np.ndarray:
    """`(x - centre) @ whitener` for each cluster, without the zeros above the whitener's diagonal."""
    padded = np.pad(whiteners, ((0, 0), (0, 0), (0, -centres.shape[1] % _NARROW)))
    offsets = -np.einsum("ci,cio->co", centres, padded)[:, None]
    rows = [
        part[:, :, first : first + _NARROW]
        for first in range(0, centres.shape[1], _NARROW)
        for part in (offsets, padded[:, first:])
    ]
    flat = np.concatenate(rows, axis=1).reshape(len(centres), -1)
    packed = _aligned.py_func(flat.size).reshape(flat.shape)  # type: ignore[attr-defined]
    packed[:] = flat
    return packed


def classify(features: np.ndarray, columns: np.ndarray, plan: Plan) -> tuple[np.ndarray, np.ndarray]:
    """Each row's likeliest class and its probability, from the given columns of `features`.

    A row that is too far from its cluster, or not finite, gets the code after the last class, and NaN.
    """
    codes, probabilities = np.empty(len(features), np.uint8), np.empty(len(features), np.float32)
    _compiled()(features, columns, *plan, codes, probabilities)
    return codes, probabilities


@functools.cache
def _compiled() -> Callable[..., None]:
    """One signature takes every memory layout, so a station never stops to compile another."""
    single, index = types.float32, types.int64
    features = types.Array(single, 2, "A", readonly=True)
    plan = (single[:, :, ::1], single[::1], index[::1], single[::1], single[:, ::1], single[::1])
    signature = (features, index[::1], *plan, types.uint8[::1], single[::1])
    return kernel(signature_or_function=signature)(_classify)


def _classify(
    features: np.ndarray,
    columns: np.ndarray,
    ramps: np.ndarray,
    weights: np.ndarray,
    widths: np.ndarray,
    finder: np.ndarray,
    whiteners: np.ndarray,
    limits: np.ndarray,
    codes: np.ndarray,
    probabilities: np.ndarray,
) -> None:
    inputs, classes = widths[0], widths[-1]
    size = (max(widths.max(), len(limits)) + _NEURONS) * WIDE
    scratch = _aligned(5 * size).reshape(5, size)
    scaled, even, odd, logits = scratch[0], scratch[1], scratch[2], scratch[3]
    found = scratch[4]  # Rows: cluster, class, sum of the odds.
    scaled[: inputs * WIDE] = 0
    for first in range(0, len(features), WIDE):
        count = min(WIDE, len(features) - first)
        for row in range(inputs):
            column = columns[row]
            for lane in range(count):
                scaled[np.uintp(row * WIDE + lane)] = features[np.uintp(first + lane), np.uintp(column)]
        _scale(scaled, ramps)
        _dense(finder, 0, scaled, inputs, even, len(limits), -np.inf)
        _find_largest(even, len(limits), found, 0)
        _sum_logits(weights, widths, scaled, even, odd, logits)
        _sum_odds(logits, classes, found)
        for lane in range(count):
            cluster = int(found[lane])
            is_familiar = _squared_distance(scaled, inputs, lane, whiteners, cluster) <= limits[cluster]
            codes[first + lane] = int(found[WIDE + lane]) if is_familiar else classes
            probabilities[first + lane] = 1 / found[2 * WIDE + lane] if is_familiar else np.nan


@kernel
def _aligned(size: int) -> np.ndarray:
    """A load that straddles two cache lines costs two."""
    memory = np.empty(size + _CACHE_LINE, np.float32)
    start = -(np.int64(memory.ctypes.data) // 4) % _CACHE_LINE
    return memory[start : start + size]


@kernel
def _scale(tile: np.ndarray, ramps: np.ndarray) -> None:
    for row in range(len(ramps)):
        value = load(tile, row * WIDE, WIDE)
        level = splat(ramps[row, 0, 3], WIDE) + (value - value)  # NaN for a value that is not finite.
        for ramp in range(ramps.shape[1]):
            start, end = splat(ramps[row, ramp, 0], WIDE), splat(ramps[row, ramp, 1], WIDE)
            within = where_greater(value, start, value, start)
            within = where_greater(end, within, within, end)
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
    logits[: widths[-1] * WIDE] = 0
    offset = 0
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
        store(target, neuron * WIDE, where_greater(a, lowest, a, lowest))
        store(target, (neuron + 1) * WIDE, where_greater(b, lowest, b, lowest))
        store(target, (neuron + 2) * WIDE, where_greater(c, lowest, c, lowest))
        store(target, (neuron + 3) * WIDE, where_greater(d, lowest, d, lowest))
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
def _find_largest(tile: np.ndarray, rows: int, found: np.ndarray, found_row: int) -> None:
    """Store each lane's largest row's number in a row of `found`, and its value in the next."""
    largest, winner = load(tile, 0, WIDE), splat(0, WIDE)
    for row in range(1, rows):
        value = load(tile, row * WIDE, WIDE)
        winner = where_greater(value, largest, splat(row, WIDE), winner)
        largest = where_greater(value, largest, value, largest)
    store(found, found_row * WIDE, winner)
    store(found, (found_row + 1) * WIDE, largest)


@kernel
def _sum_odds(logits: np.ndarray, classes: int, found: np.ndarray) -> None:
    """Store the winning class, and the sum of every class's odds against it."""
    _find_largest(logits, classes, found, 1)
    largest, odds = load(found, 2 * WIDE, WIDE), splat(0, WIDE)
    one, negligible = splat(1, WIDE), splat(-20, WIDE)
    for row in range(classes):
        # exp(x) is exp(x / 32) squared five times, and a short series gives that to 1e-6.
        exponent = load(logits, row * WIDE, WIDE) - largest
        exponent = where_greater(exponent, negligible, exponent, negligible)
        power = one
        for term in range(6, 0, -1):
            power = one + power * exponent * splat(1 / (32 * term), WIDE)
        for _ in range(5):
            power = power * power
        odds = odds + power
    store(found, 2 * WIDE, odds)


@kernel(inline="always")
def _squared_distance(tile: np.ndarray, inputs: int, lane: int, whiteners: np.ndarray, cluster: int) -> float:
    """Mahalanobis, for one particle. Neighbours differ in cluster, so here the lanes are directions."""
    offset = cluster * whiteners.shape[1]
    squares = splat(0, _NARROW)
    for first in range(0, inputs, _NARROW):
        white = load(whiteners, offset, _NARROW)
        for row in range(first, inputs):
            offset += _NARROW
            white = white + load(whiteners, offset, _NARROW) * splat(
                tile[np.uintp(row * WIDE + lane)], _NARROW
            )
        offset += _NARROW
        squares = squares + white * white
    return total(squares)
