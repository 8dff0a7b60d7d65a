"""What a recording does not say about itself, and its samples do: polarity, resolution and clipping."""

import numpy as np

INT16_RAIL = 32752  # The top code of a left-aligned 12-bit card, and within 0.05 % of a 16-bit card's.
_COARSEST_STEP = 16
_GLANCE_FRAMES = 256
_LEAST_FLICKERS = 3
_PIECE_FRAMES = 1 << 14
_RAIL_TOLERANCE = 1e-3  # Each channel of a calibrated card clips at a slightly different voltage.


def find_polarity(block: np.ndarray, resolution: float) -> int | None:
    """1 or -1 once the excursions one way clearly outweigh those the other way."""
    up = down = 0.0
    for start in range(0, len(block), _PIECE_FRAMES):
        piece = block[start : start + _PIECE_FRAMES]
        if piece.dtype == np.int16 and np.mean(np.abs(piece[::16], dtype=np.int32) >= INT16_RAIL) > 0.05:
            continue  # In a bloom that holds the card at its limit, the gaps would pass for pulses.
        total = piece.astype(np.float32) @ np.ones(block.shape[1], np.float32)
        low, middle, high = np.sort(total[::4])[(np.array([0.16, 0.5, 0.84]) * len(total) / 4).astype(int)]
        deviations = (total - middle) / max(min(middle - low, high - middle), resolution)
        # Each sample's vote is capped, so that one glitch cannot outvote the pulses.
        up += float(np.clip(deviations, 4, 8).sum(dtype=float)) - 4 * len(total)
        down -= float(np.clip(deviations, -8, -4).sum(dtype=float)) + 4 * len(total)
        if max(up, down) > 3 * min(up, down) + 100:
            break
    if max(up, down) <= 3 * min(up, down) + 10:
        return None
    return 1 if up > down else -1


def find_count_step(block: np.ndarray) -> float:
    """16 for a 12-bit card, whose counts come left-aligned in 16 bits."""
    for frames in (_GLANCE_FRAMES, len(block)):  # Most cards show a step of 1 at once.
        counts = block[:frames].astype(np.int16 if block.dtype == np.int16 else np.int64, copy=False)
        changing_bits = int(np.bitwise_or.reduce(counts ^ counts[0], None))
        if changing_bits & 1:
            break
    return min(changing_bits & -changing_bits, _COARSEST_STEP) or 1


def find_resolution(block: np.ndarray) -> float:
    """The step of the converter that made these floating-point samples, or else their rounding error."""
    largest = max(float(block.max()), -float(block.min()), 1e-12)
    changes = np.diff(block[:_PIECE_FRAMES], axis=0)
    step = float(np.abs(changes[changes != 0]).min()) if changes.any() else 0.0
    # A quiet converter flickers by one step and back. Otherwise a large step is a pulse without noise.
    flickers = (np.abs(changes[1:]) < 1.5 * step) & (changes[1:] == -changes[:-1]) & (changes[1:] != 0)
    if np.count_nonzero(flickers) < _LEAST_FLICKERS:
        step = min(step, largest / 256)
    return max(step, largest / 2**20)


def find_rail(block: np.ndarray, polarity: int, known: float) -> float:
    """The level, in the pulses' direction, at which samples clip: the extreme, if it lasts three samples.

    `known` is what earlier blocks gave, or infinity.
    """
    extreme = block.max() if polarity > 0 else block.min()
    level = polarity * float(extreme) - _RAIL_TOLERANCE * abs(float(extreme))
    if np.isfinite(known) and level <= known + _RAIL_TOLERANCE * abs(known):
        return known
    reached = block == extreme
    return level if extreme and (reached[2:] & reached[1:-1] & reached[:-2]).any() else np.inf
