"""SIFT flow (Liu, Yuen and Torralba, 2011): a whole-pixel flow between two images of unlike sensors.

Each pixel gets a SIFT descriptor, and belief propagation finds the smooth flow that matches them best,
from coarse to fine. The two components of the flow are separate layers, joined by the matching cost.
"""

from itertools import cycle, islice

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from photic.dsp.jit import kernel

_LEVELS, _SMALLEST_SIDE = 4, 10
_TOP_REACH, _REACH = 8, 2
_TOP_SWEEPS, _SWEEPS = 24, 8
# The authors' costs, for descriptors of length 255: of a step between neighbours, its cap, and of moving.
_ALPHA, _CAP, _GAMMA = 2.0 * 255, 40.0 * 255, 0.005 * 255
_DIRECTIONS = ((1, 1), (-1, -1), (1, -1), (-1, 1))
"""Down and across, of sweep after sweep."""
_NEVER = np.float32(1e30)
_CELL_WEIGHTS = np.array([0.25, 0.75, 0.75, 0.25])
_CELL_REACH = 3
"""A pixel's 4 x 4 cells lie two apart, from this far before it to this far after."""
_BLUR_OFFSETS = np.arange(-4, 5)
_BLUR = np.exp(-(_BLUR_OFFSETS**2) / 2) / np.sqrt(2 * np.pi)


def descriptors(image: np.ndarray) -> np.ndarray:
    """(lines, samples, 128) bytes: the gradient's strength in 8 directions, in 4 x 4 cells around a pixel."""
    image = ((image - image.mean()) / (image.std() or 1)).astype(np.float32)
    slope = _BLUR_OFFSETS * _BLUR
    down, across = _correlate(image, slope, _BLUR), _correlate(image, _BLUR, slope)
    strength = np.hypot(down, across)[..., None]
    angles = np.arange(8, dtype=np.float32) * np.float32(np.pi / 4)
    alignment = np.stack([across, down], axis=-1) @ np.stack([np.cos(angles), np.sin(angles)])
    alignment = np.maximum(alignment, 0) / (strength + np.float32(1e-12))
    planes = strength * alignment * np.square(np.square(np.square(alignment)))
    planes = _correlate(planes, _CELL_WEIGHTS, _CELL_WEIGHTS)
    planes = np.pad(planes, ((_CELL_REACH,) * 2, (_CELL_REACH,) * 2, (0, 0)), "edge")
    out = np.empty((*image.shape, 128), np.uint8)
    _gather_cells(planes, np.float32(strength.mean() + 1e-12), np.empty(128, np.float32), out)
    return out


def _correlate(image: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    """With these weights along the first two axes, repeating the edges. SciPy's import takes longer."""
    for weights in (down, across):
        places = np.arange(len(image) + len(weights) - 1) - (len(weights) - 1) // 2
        windows = sliding_window_view(image.take(places, axis=0, mode="clip"), len(weights), axis=0)
        image = np.einsum("...k,k", windows, weights.astype(np.float32)).swapaxes(0, 1)
    return np.ascontiguousarray(image)


@kernel(fastmath=True)
def _gather_cells(planes: np.ndarray, floor: np.float32, cells: np.ndarray, out: np.ndarray) -> None:
    """`floor` keeps the faint gradients of an even patch from being scaled up to an edge's."""
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            for cell in range(16):
                for direction in range(8):
                    cells[8 * cell + direction] = planes[y + 2 * (cell // 4), x + 2 * (cell % 4), direction]
            squares = capped_squares = np.float32(0)
            for k in range(128):
                squares += cells[k] * cells[k]
            length = np.sqrt(squares)
            for k in range(128):
                cells[k] = min(cells[k], np.float32(0.2) * length)
                capped_squares += cells[k] * cells[k]
            scale = np.float32(255) / (np.sqrt(capped_squares) + floor)
            for k in range(128):
                out[y, x, k] = np.int32(cells[k] * scale)


def _halve(image: np.ndarray) -> np.ndarray:
    even = image[: len(image) // 2 * 2, : image.shape[1] // 2 * 2]
    rows = np.add(even[::2], even[1::2], dtype=np.uint16)
    return ((rows[:, ::2] + rows[:, 1::2] + 2) >> 2).astype(np.uint8)


def sift_flow(fixed: np.ndarray, moving: np.ndarray) -> np.ndarray:
    """(lines, samples, 2) steps, down and across, such that `moving[p + flow[p]]` matches `fixed[p]`."""
    pyramid = [(descriptors(fixed), descriptors(moving))]
    while len(pyramid) < _LEVELS and min(pyramid[-1][0].shape[:2]) >= 2 * _SMALLEST_SIDE:
        pyramid.append((_halve(pyramid[-1][0]), _halve(pyramid[-1][1])))
    flow = np.zeros((*pyramid[-1][0].shape[:2], 2), np.int32)
    for level, (first, second) in reversed(list(enumerate(pyramid))):
        reach, sweeps = min(_TOP_REACH, max(min(first.shape[:2]) // 3, _REACH)), _TOP_SWEEPS
        if level < len(pyramid) - 1:
            rows, columns = (np.minimum(np.arange(first.shape[k]) // 2, flow.shape[k] - 1) for k in (0, 1))
            flow, reach, sweeps = np.ascontiguousarray(2 * flow[rows][:, columns]), _REACH, _SWEEPS
        costs = matching_costs(first, second, flow, reach)
        sample = costs.ravel()[::97]  # A prime step meets every label.
        costs[costs < 0] = np.median(sample[sample >= 0])
        flow = propagate(costs, flow, sweeps, _GAMMA * 2**level, _ALPHA, _CAP)
    return flow


def matching_costs(first: np.ndarray, second: np.ndarray, centres: np.ndarray, reach: int) -> np.ndarray:
    """The L1 distance between descriptors, by pixel and by step from its centre; -1 outside the image."""
    costs = np.empty((*first.shape[:2], 2 * reach + 1, 2 * reach + 1), np.float32)
    _compare(first, second, centres, reach, costs)
    return costs


@kernel
def _compare(
    first: np.ndarray, second: np.ndarray, centres: np.ndarray, reach: int, costs: np.ndarray
) -> None:
    lines, samples, labels, _ = costs.shape
    for y in range(lines):
        for x in range(samples):
            for i in range(labels):
                for j in range(labels):
                    to_y, to_x = y + centres[y, x, 0] + i - reach, x + centres[y, x, 1] + j - reach
                    distance = np.int32(-1)
                    if 0 <= to_y < second.shape[0] and 0 <= to_x < second.shape[1]:
                        distance = np.int32(0)
                        for k in range(128):
                            a, b = first[y, x, k], second[to_y, to_x, k]
                            distance = np.int32(distance + np.uint8(max(a, b) - min(a, b)))
                    costs[y, x, i, j] = distance


def propagate(
    costs: np.ndarray, centres: np.ndarray, sweeps: int, gamma: float, alpha: float, cap: float
) -> np.ndarray:
    """The flow of least energy, by min-sum belief propagation."""
    lines, samples, labels, _ = costs.shape
    # What each pixel's two nodes have heard from above, below, the left and the right.
    heard = np.zeros((lines, samples, 2, 4, labels), np.float32)
    beliefs, room = np.empty((lines, samples, 2, labels), np.float32), np.empty((2, labels), np.float32)
    prices = np.float32(gamma), np.float32(alpha), np.float32(cap)
    for down, right in islice(cycle(_DIRECTIONS), sweeps):
        _sweep(costs, centres, down, right, *prices, heard, beliefs, room)
    return (centres + beliefs.argmin(axis=3) - labels // 2).astype(centres.dtype)


@kernel(fastmath=True)
def _sweep(
    costs: np.ndarray,
    centres: np.ndarray,
    down: int,
    right: int,
    gamma: np.float32,
    alpha: np.float32,
    cap: np.float32,
    heard: np.ndarray,
    beliefs: np.ndarray,
    room: np.ndarray,
) -> None:
    """Each pixel in turn forms its belief, and tells the two neighbours whose turn is yet to come."""
    lines, samples, labels, _ = costs.shape
    for row in range(lines):
        y = row if down > 0 else lines - 1 - row
        for column in range(samples):
            x = column if right > 0 else samples - 1 - column
            for layer in range(2):
                for i in range(labels):
                    total = gamma * np.float32(abs(centres[y, x, layer] + i - labels // 2))
                    for side in range(4):
                        total += heard[y, x, layer, side, i]
                    room[layer, i] = total
            for i in range(labels):
                for_down = for_across = _NEVER
                for j in range(labels):
                    for_down = min(for_down, costs[y, x, i, j] + room[1, j])
                    for_across = min(for_across, costs[y, x, j, i] + room[0, j])
                beliefs[y, x, 0, i], beliefs[y, x, 1, i] = room[0, i] + for_down, room[1, i] + for_across
            for turn in range(4):
                layer, is_across = turn % 2, turn // 2
                to_y, to_x = (y, x + right) if is_across else (y + down, x)
                if not (0 <= to_y < lines and 0 <= to_x < samples):
                    continue
                arrives_by = 2 + (right < 0) if is_across else 0 + (down < 0)
                # The message is the cheapest way to reach each label: one pass up, and one down.
                least = previous = _NEVER
                for i in range(labels):
                    previous = min(
                        beliefs[y, x, layer, i] - heard[y, x, layer, arrives_by ^ 1, i], previous + alpha
                    )
                    room[0, i], least = previous, min(least, previous)
                for i in range(labels - 2, -1, -1):
                    room[0, i] = previous = min(room[0, i], previous + alpha)
                shift = centres[to_y, to_x, layer] - centres[y, x, layer]
                for i in range(labels):
                    nearest = min(max(i + shift, 0), labels - 1)
                    cost = room[0, nearest] + alpha * np.float32(abs(i + shift - nearest)) - least
                    heard[to_y, to_x, layer, arrives_by, i] = min(cost, cap)
