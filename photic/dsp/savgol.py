"""Savitzky-Golay smoothing and derivatives, as matrices for `spectra @ matrix`."""

import math

import numpy as np


def _weights_at_zero(offsets: np.ndarray, order: int, derivative: int) -> np.ndarray:
    reach = np.abs(offsets).max() or 1.0  # Scaling keeps the polynomial fit well conditioned.
    fit = np.linalg.pinv(np.vander(offsets / reach, order + 1, increasing=True))
    return fit[derivative] * math.factorial(derivative) / reach**derivative


def savgol_matrix(positions: np.ndarray, window: int, order: int, derivative: int = 0) -> np.ndarray:
    """The filter over samples at `positions`, which need not be evenly spaced.

    The samples near each end take the polynomial of the first or last whole window.
    """
    if window % 2 == 0 or not 0 <= derivative <= order < window:
        raise ValueError("the window must be odd, with derivative <= order < window")
    positions = np.asarray(positions, float)
    count = len(positions)
    if count < window:
        raise ValueError(f"a window of {window} needs at least as many samples, not {count}")
    matrix = np.zeros((count, count))
    for target in range(count):
        first = min(max(target - window // 2, 0), count - window)
        span = slice(first, first + window)
        matrix[span, target] = _weights_at_zero(positions[span] - positions[target], order, derivative)
    return matrix
