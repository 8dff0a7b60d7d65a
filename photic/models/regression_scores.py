"""How close predictions are to measurements. Each score takes `(measured, predicted)`."""

import numpy as np


def rmse(measured: np.ndarray, predicted: np.ndarray) -> float:
    return float(np.sqrt(np.mean((predicted - measured) ** 2)))


def bias(measured: np.ndarray, predicted: np.ndarray) -> float:
    return float(np.mean(predicted - measured))


def r_squared(measured: np.ndarray, predicted: np.ndarray) -> float:
    """The share of variance explained, which is negative for a model worse than the mean."""
    variance = np.var(measured)
    return float(1 - rmse(measured, predicted) ** 2 / variance) if variance > 0 else np.nan


def correlation(measured: np.ndarray, predicted: np.ndarray) -> float:
    """Pearson's r; NaN if either side is constant."""
    if np.ptp(measured) == 0 or np.ptp(predicted) == 0:
        return np.nan
    return float(np.corrcoef(measured, predicted)[0, 1])


def _percent_differences(measured: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """A measurement of zero has no relative error, and is left out."""
    counts = measured != 0
    differences = 100 * (predicted[counts] - measured[counts]) / np.abs(measured[counts])
    return differences if len(differences) else np.array([np.nan])


def mean_absolute_percent(measured: np.ndarray, predicted: np.ndarray) -> float:
    """Known as APD, or as the mean relative error (MRE)."""
    return float(np.mean(np.abs(_percent_differences(measured, predicted))))


def median_absolute_percent(measured: np.ndarray, predicted: np.ndarray) -> float:
    """Known as MAPD."""
    return float(np.median(np.abs(_percent_differences(measured, predicted))))


def mean_percent(measured: np.ndarray, predicted: np.ndarray) -> float:
    """Known as RPD: positive for overestimates."""
    return float(np.mean(_percent_differences(measured, predicted)))
