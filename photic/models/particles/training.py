"""Train a particle classifier: score a recipe by the paper's protocol, and fit the model to keep."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from photic.dsp.pulse_names import MEAN_NAMES
from photic.errors import PhoticError
from photic.models.class_scores import ClassScores, score_classes
from photic.models.grouping import group_rows
from photic.models.particles.classifier import Classifier
from photic.models.particles.examples import Examples
from photic.models.particles.fitting import fit_side_by_side
from photic.models.particles.recipe import Recipe
from photic.models.particles.shares import measure_drift, measure_outshone
from photic.models.particles.splits import TEST, TRAIN, VALIDATION, Parts, split_rows, spread_out_fifth
from photic.progress import Progress, no_progress

_LEAST_HELD_OUT = 5
_PROBABILITY_BINS = 10


@dataclass(frozen=True)
class Trial:
    """A model fitted to the first 60 %, tuned on the next 20 %, and scored on the last."""

    scores: ClassScores
    calibration_error: float
    """The mean gap between the stated probability and the share that was right, over ten bins."""
    split: str
    drift: np.ndarray


def train(
    examples: Examples, recipe: Recipe, on_trial: Sequence[Examples] = (), progress: Progress = no_progress
) -> tuple[Classifier, list[Trial]]:
    """The model to keep, and a trial of each of `on_trial`, the first of which should be `examples`.

    Unlike a trial's, the kept model learns from the newest particles too. A fifth of the rows, from all
    through the recordings, measure its confusion. The first trial's drift widens its shares' intervals.
    """
    examples.check()
    tasks = [(tried, split_rows(tried.kinds, tried.recordings, recipe.split)) for tried in on_trial]
    kept = (examples, spread_out_fifth(examples.kinds, examples.recordings))
    for task in (*tasks, kept):
        _check_parts(*task)
    *tried_models, model = fit_side_by_side([*tasks, kept], recipe, progress)
    trials = [_score(tried, *task) for tried, task in zip(tried_models, tasks, strict=True)]
    return _with_confusion(model, *kept, trials[0] if trials else None), trials


def fit_classifier(
    features: np.ndarray,
    labels: Sequence[str] | np.ndarray,
    feature_names: Sequence[str],
    *,
    groups: Sequence[Any] | np.ndarray | None = None,
    non_algal: Sequence[str] = ("Other SPM",),
    simulated: bool = False,
    conditions: Mapping[str, Any] | None = None,
    progress: Progress = no_progress,
    **recipe: Any,
) -> Classifier:
    """`train`, from arrays. `groups` names each row's species; `recipe` fills a `Recipe`."""
    text = np.asarray(labels, str)
    examples = Examples(
        np.asarray(features, np.float32),
        feature_names,
        labels=text,
        kinds=text if groups is None else np.asarray(groups),
        recordings=np.zeros(len(text), int),
        non_algal=non_algal,
        simulated=simulated,
        conditions=conditions or {},
    )
    return train(examples, Recipe(**recipe), progress=progress)[0]


def calibration_error(probability: np.ndarray, predicted: np.ndarray, codes: np.ndarray) -> float:
    """The expected calibration error of the labelled rows, with the classes weighted equally."""
    weights = 1 / np.bincount(codes)[codes]
    rows = np.isfinite(probability)
    gaps = (weights * (probability - (predicted == codes)))[rows]
    bins = np.minimum(probability[rows] * _PROBABILITY_BINS, _PROBABILITY_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, gaps)).sum() / weights[rows].sum()) if rows.any() else np.nan


def _check_parts(examples: Examples, parts: Parts) -> None:
    counts = [
        np.bincount(examples.codes[parts.part == part], minlength=len(examples.classes))
        for part in range(max(parts.part.max(), VALIDATION) + 1)
    ]
    fewest = np.min(counts, axis=0)
    if fewest.min() < _LEAST_HELD_OUT:
        raise PhoticError(
            f"Too few rows: the split leaves only {fewest.min()} particles of "
            f"'{examples.classes[fewest.argmin()]}' in one of its parts. "
            "Record longer samples, or split by time."
        )


def _score(model: Classifier, examples: Examples, parts: Parts) -> Trial:
    is_test = parts.part == TEST
    codes, (predicted, probability) = examples.codes[is_test], model.predict(examples.features[is_test])
    return Trial(
        score_classes(codes, predicted, model.classes, model.labels),
        calibration_error(probability, predicted, codes),
        parts.split,
        measure_drift(_held_out_confusions(model, examples, parts)),
    )


def _with_confusion(model: Classifier, examples: Examples, parts: Parts, trial: Trial | None) -> Classifier:
    confusions = _held_out_confusions(model, examples, parts)
    history = {**model.manifest.training, "particles": np.bincount(examples.codes)}
    if trial:
        history |= {"split": trial.split, "test_balanced_accuracy": trial.scores.balanced_accuracy}
    return model.tested(
        replace(model.manifest, training=history),
        confusions.sum(axis=0),
        np.maximum(measure_drift(confusions), trial.drift if trial else 0),
        measure_outshone(_brightness(examples), examples.codes),
    )


def _held_out_confusions(model: Classifier, examples: Examples, parts: Parts) -> np.ndarray:
    """One for each stretch."""
    is_held_out = parts.part != TRAIN
    codes, predicted = examples.codes[is_held_out], model.predict(examples.features[is_held_out])[0]
    stretches = group_rows(parts.stretch[is_held_out])
    scores = (score_classes(codes[rows], predicted[rows], model.classes, model.labels) for rows in stretches)
    return np.stack([score.confusion for score in scores])


def _brightness(examples: Examples) -> np.ndarray:
    """Other instruments' particles count as equally bright."""
    names, intensity = list(examples.feature_names), MEAN_NAMES[0]
    if intensity not in names:
        return np.zeros(len(examples.labels))
    return examples.features[:, names.index(intensity)]
