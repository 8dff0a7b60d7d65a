"""Ways to divide match-ups into rows that train and rows that test."""

from typing import NamedTuple

import numpy as np

from photic.errors import PhoticError, check_choice
from photic.models.pigments.choices import Holdout, Task
from photic.models.pigments.training import MatchUps

_MOST_GROUP_FOLDS, _GROUP_FOLDS = 20, 5
_PAPER_SHARE = {"pigments": 0.75, "sizes": 0.8}
_PAPER_PERMUTATIONS = {"pigments": 500, "sizes": 100}
_PAPER_RATIO_REPEATS = 20


class Trial(NamedTuple):
    """Folds whose predictions are pooled, and scored once."""

    held_out: list[np.ndarray]
    """Each fold's test rows. All other rows train."""
    training_share: float = np.nan


def resolve(match_ups: MatchUps, holdout: Holdout) -> Holdout:
    """The strictest division that the rows allow. Stations of one cruise on both sides flatter a model."""
    check_choice("holdout", holdout, Holdout)
    if holdout != "auto":
        return holdout
    for name in ("year", "cruise"):
        labels = _labels(match_ups, name)
        if labels is not None and 2 * np.unique(labels, return_counts=True)[1].max() <= len(labels):
            return name
    return "test"


def _labels(match_ups: MatchUps, name: str) -> np.ndarray | None:
    if name == "cruise":
        return match_ups.cruises
    return None if match_ups.days is None else match_ups.days.astype("M8[Y]")


def _by_group(match_ups: MatchUps, name: str) -> Trial:
    labels = _labels(match_ups, name)
    if labels is None or len(np.unique(labels)) < 2:
        column = "date" if name == "year" else name
        raise PhoticError(f"Holding out by {name} needs a {column} column with two {name}s or more.")
    ranks = np.unique(labels, return_inverse=True)[1]
    folds = ranks if ranks.max() < _MOST_GROUP_FOLDS else ranks % _GROUP_FOLDS
    return Trial([np.flatnonzero(folds == fold) for fold in np.unique(folds)])


def _at_random(rows: int, share: float, seed: int) -> Trial:
    return Trial([np.random.default_rng(seed).permutation(rows)[int(rows * share) :]], share)


def plan_trials(match_ups: MatchUps, task: Task, holdout: Holdout, repeats: int | None) -> list[Trial]:
    """Shares and the default repeats are those of the task's paper."""
    rows = len(match_ups)
    if holdout in ("year", "cruise"):
        return [_by_group(match_ups, holdout)]
    if holdout == "leave-one-out":
        return [Trial(list(np.arange(rows)[:, None]))]
    if holdout == "ratios":
        seeds = range(repeats or _PAPER_RATIO_REPEATS)
        return [_at_random(rows, percent / 100, seed) for percent in range(5, 100, 5) for seed in seeds]
    seeds = range(1 if holdout == "test" else repeats or _PAPER_PERMUTATIONS[task])
    return [_at_random(rows, _PAPER_SHARE[task], seed) for seed in seeds]
