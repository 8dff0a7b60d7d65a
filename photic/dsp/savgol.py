"""Savitzky-Golay smoothing and derivatives, as matrices for `spectra @ matrix`."""

import math

import numpy as np


def savgol_weights(
    positions: np.ndarray, window: int, order: int, derivative: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """For each of `positions`, which need not be evenly spaced: its window's first sample, and its weights.

    The samples near each end take the polynomial of the first or last whole window.
    """
    if window % 2 == 0 or not 0 <= derivative <= order < window:
        raise ValueError("the window must be odd, with derivative <= order < window")
    positions = np.asarray(positions, float)
    count = len(positions)
    if count < window:
        raise ValueError(f"a window of {window} needs at least as many samples, not {count}")
    starts = np.clip(np.arange(count) - window // 2, 0, count - window)
    offsets = positions[starts[:, None] + np.arange(window)] - positions[:, None]
    reach = np.abs(offsets).max(axis=1, keepdims=True)  # Scaling keeps the polynomial fit well conditioned.
    reach[reach == 0] = 1
    fits = np.linalg.pinv((offsets / reach)[..., None] ** np.arange(order + 1))
    return starts, fits[:, derivative] * math.factorial(derivative) / reach**derivative


def savgol_matrix(positions: np.ndarray, window: int, order: int, derivative: int = 0) -> np.ndarray:
    starts, weights = savgol_weights(positions, window, order, derivative)
    matrix = np.zeros((len(starts), len(starts)))
    np.put_along_axis(matrix.T, starts[:, None] + np.arange(window), weights, axis=1)
    return matrix
