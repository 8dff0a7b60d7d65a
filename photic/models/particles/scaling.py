"""Quantile scaling: features that span decades become roughly standard normal."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

_SCORES = np.linspace(-3, 3, 21)
_TAIL_STEPS = 16  # Past the outer quantiles a value keeps moving, so that a stranger looks strange.
_SHORTEST_RUN = 1e-30  # The slope of a shorter one would overflow float32.


class Scaling(NamedTuple):
    """Each feature's piecewise-linear map, a row each."""

    knots: np.ndarray
    levels: np.ndarray

    def apply(self, features: np.ndarray) -> np.ndarray:
        columns = np.empty(features.shape[::-1], np.float32)
        for number, feature in enumerate(zip(features.T, self.knots, self.levels, strict=True)):
            columns[number] = np.interp(*feature)
        return columns.T


def fit_scaling(features: np.ndarray) -> Scaling:
    ranks = [NormalDist().cdf(score) for score in _SCORES]
    # NumPy sorts far faster than it finds so many quantiles of unsorted values.
    inner = np.array([np.interp(ranks, np.linspace(0, 1, len(x)), np.sort(x)) for x in features.T])
    below = inner[:, :1] - _TAIL_STEPS * (inner[:, 1:2] - inner[:, :1])
    above = inner[:, -1:] + _TAIL_STEPS * (inner[:, -1:] - inner[:, -2:-1])
    knots = np.hstack([below, inner, above]).clip(-1e37, 1e37).astype(np.float32)
    steps = np.array([_TAIL_STEPS, *[1] * (len(_SCORES) - 1), _TAIL_STEPS]) * (_SCORES[1] - _SCORES[0])
    # Tied quantiles, as of a clipped or whole-numbered feature, share one level.
    rises = np.where(np.diff(knots) > _SHORTEST_RUN, steps, 0)
    levels = np.pad(rises.cumsum(axis=1), ((0, 0), (1, 0)))
    return Scaling(knots, levels - levels[:, [levels.shape[1] // 2]])
