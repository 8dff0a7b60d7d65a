"""Both papers' statistics of one retrieved quantity."""

import numpy as np

from photic.models import regression_scores as scores
from photic.models.pigments.hplc import FLOOR_MG_M3

STATISTICS = {
    "n": "rows scored: measured above zero, and answered",
    "unanswered": "rows measured above zero for which the method gave no value",
    "mapd": "median absolute difference, %",
    "apd": "mean absolute difference, %",
    "rpd": "mean signed difference, %",
    "rms": "root mean square difference, mg m-3",
    "rmse_ln": "root mean square difference of the natural logarithms",
    "bias_ln": "mean of ln(predicted) - ln(measured)",
    "r": "correlation of the logarithms",
    "r2": "its square",
    "slope": "of ln(predicted) against ln(measured)",
    "intercept": "of that line",
    "sd_ratio": "standard deviation of ln(predicted) over that of ln(measured)",
    "coverage": "share of measurements within the 90 % interval, %",
    "zero": "share of predictions that were zero or below, %",
    "unfamiliar": "share of rows flagged unfamiliar, %",
}


def score(
    measured: np.ndarray, predicted: np.ndarray, low: np.ndarray, high: np.ndarray, unfamiliar: np.ndarray
) -> np.ndarray:
    """The `STATISTICS`, in order. Predictions below the floor count as the floor."""
    rows = (measured > 0) & np.isfinite(predicted)
    counts = [rows.sum(), (measured > 0).sum() - rows.sum()]
    if not rows.any():
        return np.array(counts + [np.nan] * (len(STATISTICS) - 2))
    measured, raised = measured[rows], np.maximum(predicted[rows], FLOOR_MG_M3)
    logs = np.log(measured), np.log(raised)
    r = scores.correlation(*logs)
    sd_ratio = logs[1].std() / logs[0].std() if np.ptp(measured) else np.nan
    is_covered = (low[rows] <= measured) & (measured <= high[rows])
    return np.array(
        [
            *counts,
            scores.median_absolute_percent(measured, raised),
            scores.mean_absolute_percent(measured, raised),
            scores.mean_percent(measured, raised),
            scores.rmse(measured, raised),
            scores.rmse(*logs),
            scores.bias(*logs),
            r,
            r**2,
            r * sd_ratio,
            logs[1].mean() - r * sd_ratio * logs[0].mean(),
            sd_ratio,
            100 * is_covered.mean() if np.isfinite(low[rows]).any() else np.nan,
            100 * np.mean(predicted[rows] <= 0),
            100 * unfamiliar[rows].mean(),
        ]
    )
