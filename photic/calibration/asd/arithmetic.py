"""Arithmetic on spectra, which gives NaN where there is no answer."""

import numpy as np


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """NaN where the denominator is zero."""
    with np.errstate(all="ignore"):
        result = numerator / denominator
    result[np.isinf(result)] = np.nan
    return result


def mean_and_sd(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of replicates. A lone one has no deviation."""
    with np.errstate(all="ignore"):
        deviation = rows.std(axis=0, ddof=1) if len(rows) > 1 else np.full(rows.shape[1], np.nan)
        return rows.mean(axis=0), deviation
