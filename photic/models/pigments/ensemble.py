"""The default method: robust kernel ridge regression of ln(concentration / red peak) on spectral shape.

The kernel is a sum, so the model is an ensemble that is fitted as one: a linear part, which carries on
sensibly past the training spectra; two Matern parts, broad and local; and, in training only, an offset
for each cruise, which keeps one batch's HPLC or filter error from being learnt as a spectral feature.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from photic.models.kernel import KERNELS, ridge_residuals, row_blocks, squared_distances
from photic.models.pigments.hplc import FLOOR_MG_M3
from photic.models.pigments.method import (
    Arrays,
    Fitted,
    Inputs,
    Method,
    Options,
    alike_columns,
    check_kernel_size,
)
from photic.threads import map_on_cores

WIDTHS = (0.03, 0.1, 0.3)
RIDGES = (0.003, 0.006, 0.012, 0.025, 0.05, 0.1, 0.3)
COVERAGE = 0.9
_LOCAL_WIDTH, _LOCAL_SHARE, _LINEAR_SHARE, _GROUP_SHARE = 3.0, 0.03, 0.05, 0.02
_OUTLIER_MADS = 3.0


def _similarity(
    features: np.ndarray, support: np.ndarray, gammas: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """`shares` weigh the Matern kernel at each of `gammas`, and then the linear kernel."""
    squared = squared_distances(features, support)
    total = (shares[-1] * features) @ support.T
    for gamma, share in zip(gammas, shares, strict=False):
        total += share * KERNELS["matern"](gamma * squared)
    return total


def _among(gram: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return gram if len(rows) == len(gram) else gram[np.ix_(rows, rows)]


def _robust_weights(gram: np.ndarray, target: np.ndarray, ridge: float, residuals: np.ndarray) -> np.ndarray:
    """One step of reweighting: a row that the others cannot predict is trusted less."""
    rows, weights = np.flatnonzero(np.isfinite(target)), np.zeros_like(target)
    residuals = residuals[rows]
    distrust = 1 + (residuals / (_OUTLIER_MADS * np.median(np.abs(residuals)) + 1e-9)) ** 2
    noisy = _among(gram, rows).copy()
    noisy.flat[:: len(rows) + 1] += ridge * distrust / np.median(distrust)
    # Not SciPy's Cholesky: its own BLAS, loaded this late, escapes the limit on threads.
    weights[rows] = np.linalg.solve(noisy, target[rows])
    return weights


class _Search(NamedTuple):
    ridges: np.ndarray
    """Each target's best."""
    residuals: np.ndarray
    """With whole groups held out."""
    error: float


def _search(gram: np.ndarray, centred: np.ndarray, groups: np.ndarray | None) -> _Search:
    residuals = np.full((len(RIDGES), *centred.shape), np.nan)
    for rows, columns in alike_columns(np.isfinite(centred)):
        residuals[np.ix_(np.arange(len(RIDGES)), rows, columns)] = ridge_residuals(
            _among(gram, rows),
            centred[np.ix_(rows, columns)],
            RIDGES,
            None if groups is None else groups[rows],
        )
    errors = np.nanmean(np.minimum(np.abs(residuals), 1), axis=1)
    best = errors.argmin(axis=0)
    return _Search(
        np.take(RIDGES, best), residuals[best, :, range(len(best))].T, float(errors.min(axis=0).mean())
    )


def _interval_factors(measured: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """(2, targets): what to multiply a prediction by. Conformal quantiles, over the detected values."""
    factors = []
    for ratios in (measured / held_out).T:
        ratios = ratios[ratios > 0]
        tail = max((1 - COVERAGE) / 2 - 1 / len(ratios), 0)
        low, high = np.quantile(ratios, [tail, 1 - tail])
        factors.append([min(low, 1), max(high, 1)])
    return np.array(factors).T


@dataclass(frozen=True)
class Ensemble(Method):
    is_partition: bool = False
    """The first target is the sum of the others."""
    needs_peak = True

    def _close(self, values: np.ndarray) -> np.ndarray:
        if self.is_partition:
            values[:, 0] = values[:, 1:].sum(axis=1)
        return values

    def fit(self, inputs: Inputs, targets: Arrays, groups: np.ndarray | None, options: Options) -> Fitted:
        check_kernel_size(len(inputs.size))
        features, measured = inputs.features, np.column_stack(list(targets.values()))
        floors = np.where(measured > 0, measured, FLOOR_MG_M3).min(axis=0, initial=FLOOR_MG_M3)
        logs = np.log(np.maximum(measured, floors) / inputs.size[:, None])
        intercepts = np.nanmean(logs, axis=0)
        centred = logs - intercepts
        typical = np.median(squared_distances(features, features)) + 1e-9
        shares = np.array([1, _LOCAL_SHARE, _LINEAR_SHARE])

        def gammas_at(width: float) -> np.ndarray:
            return np.array([width, _LOCAL_WIDTH]) / typical

        def gram_at(width: float) -> np.ndarray:
            gram = np.empty((len(features), len(features)))
            for block in row_blocks(len(gram), len(gram)):
                gram[block] = _similarity(features[block], features, gammas_at(width), shares)
                if groups is not None:
                    gram[block] += _GROUP_SHARE * (groups[block, None] == groups)
            return gram

        searches = map_on_cores(lambda width: _search(gram_at(width), centred, groups), WIDTHS)
        width, (ridges, residuals, _) = min(
            zip(WIDTHS, searches, strict=True), key=lambda each: each[1].error
        )
        gram, by_target = gram_at(width), list(zip(centred.T, ridges, residuals.T, strict=True))
        weights = np.column_stack(list(map_on_cores(lambda own: _robust_weights(gram, *own), by_target)))
        held_out = self._close(np.exp(logs - residuals) * inputs.size[:, None])
        arrays = {
            "support": features,
            "gammas": gammas_at(width),
            "shares": shares,
            "weights": weights,
            "intercepts": intercepts,
            "log_range": np.array([np.nanmin(logs, axis=0), np.nanmax(logs, axis=0)]),
            "interval": _interval_factors(measured, held_out),
        }
        chosen = {"width": width, "ridge": dict(zip(targets, ridges.tolist(), strict=True))}
        return Fitted(list(targets), arrays, chosen)

    def predict(self, arrays: Arrays, inputs: Inputs) -> np.ndarray:
        support, weights = arrays["support"], arrays["weights"]
        logs = np.empty((len(inputs.size), weights.shape[1]))
        for block in row_blocks(len(logs), 4 * len(support)):
            logs[block] = (
                _similarity(inputs.features[block], support, arrays["gammas"], arrays["shares"]) @ weights
            )
        ratios = np.exp(np.clip(logs + arrays["intercepts"], *arrays["log_range"]))
        values = self._close(ratios * inputs.size[:, None])
        if self.is_partition:
            values *= np.where(np.isnan(inputs.tchla), 1, inputs.tchla / values[:, 0])[:, None]
        return values
