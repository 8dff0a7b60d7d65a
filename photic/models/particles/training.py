"""Train a particle classifier: score the recipe on held-out rows, then fit it to them all."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from photic.errors import PhoticError, UsageError
from photic.models.class_scores import ClassScores, score_classes
from photic.models.particles.classifier import MAX_CLASSES, MAX_FEATURES, UNKNOWN, Classifier, Manifest
from photic.models.particles.familiarity import fit_familiarity
from photic.models.particles.networks import DESIGNS, Committee, fit_epochs, fit_sharpness
from photic.models.particles.scaling import fit_scaling
from photic.models.particles.splits import TEST, TRAIN, VALIDATION, Split, split_rows
from photic.progress import Progress, no_progress

LEAST_PARTICLES = 50
"""Of each class. Fewer leave under ten to test."""
UNKNOWN_RATE = 0.02
_LEAST_HELD_OUT = 5
_ROW_BUDGET = 3_500_000  # Rows times epochs: a large table needs fewer passes.
_LEAST_EPOCHS = 4
_PATIENCE = 8


@dataclass(frozen=True)
class Recipe:
    method: str = "default"
    """`default`, or `paper` for the 64-128-256-128-64 network."""
    split: Split = "auto"
    unknown_rate: float = UNKNOWN_RATE
    """The share of familiar particles that may be called `unknown`. 0 turns the test off."""
    max_epochs: int = 30
    seed: int = 0

    def __post_init__(self) -> None:
        if self.method not in DESIGNS:
            raise UsageError(f"'{self.method}' is not a method. Choose from: {', '.join(DESIGNS)}.")
        if self.split not in ("auto", "time", "recording"):
            raise UsageError(f"'{self.split}' is not a split. Choose from: auto, time, recording.")
        if not 0 <= self.unknown_rate <= 0.5:
            raise UsageError(f"The unknown rate is a fraction from 0 to 0.5, not {self.unknown_rate}.")
        if self.max_epochs < 1 or not 0 <= self.seed < 2**32:
            raise UsageError("Training needs at least one epoch, and a seed from 0 to 4294967295.")


@dataclass(frozen=True)
class Examples:
    """Labelled particles, in the order in which they were measured."""

    features: np.ndarray
    feature_names: Sequence[str]
    labels: np.ndarray
    """The class to learn, as text."""
    kinds: np.ndarray
    """What was in the flask, such as the species of a phylum model's particle."""
    recordings: np.ndarray


@dataclass(frozen=True)
class Trial:
    """A model fitted to the first 60 %, tuned on the next 20 %, and scored on the last."""

    scores: ClassScores
    calibration_error: float
    """The mean gap between the stated probability and the share that was right, over ten bins."""
    split: str
    epochs: int
    sharpness: float
    confusion: np.ndarray
    """Over the validation and the test rows."""


def run_trial(examples: Examples, recipe: Recipe, progress: Progress = no_progress) -> Trial:
    from threadpoolctl import threadpool_limits

    classes, codes = _encode(examples)
    parts, split = split_rows(examples.kinds, examples.recordings, recipe.split)
    train, validation, test = (parts == part for part in (TRAIN, VALIDATION, TEST))
    _check_parts(classes, codes, parts)
    scaling = fit_scaling(examples.features[train])
    scaled = scaling.apply(examples.features)
    most_epochs = min(recipe.max_epochs, max(_ROW_BUDGET // len(codes), _LEAST_EPOCHS))
    with threadpool_limits(1):  # The matrices are so small that threads only get in each other's way.
        committees = _epochs(scaled[train], codes[train], recipe, most_epochs, progress)
        epochs, sharpness, committee = _best(committees, scaled[validation], codes[validation])
        familiarity = fit_familiarity(
            scaled[train], examples.kinds[train], scaled[validation], recipe.unknown_rate, recipe.seed
        )
    manifest = Manifest(classes, tuple(examples.feature_names), recipe.method)
    flawless = np.eye(len(classes), len(classes) + 1)
    model = Classifier.assemble(manifest, scaling, committee.sharpened(sharpness), familiarity, flawless)
    predicted, probability = model.predict(examples.features)
    return Trial(
        score_classes(codes[test], predicted[test], classes, model.labels),
        calibration_error(probability[test], predicted[test], codes[test]),
        split,
        epochs,
        sharpness,
        score_classes(codes[~train], predicted[~train], classes, model.labels).confusion,
    )


def train(
    examples: Examples,
    recipe: Recipe,
    *,
    non_algal: Sequence[str] = (),
    simulated: bool = False,
    conditions: Mapping[str, Any] | None = None,
    progress: Progress = no_progress,
) -> tuple[Classifier, Trial]:
    """Run a trial, then repeat it on every row: the newest particles are the most like tomorrow's."""
    from threadpoolctl import threadpool_limits

    trial = run_trial(examples, recipe, _stretch(progress, 0, 0.4))
    classes, codes = _encode(examples)
    scaling = fit_scaling(examples.features)
    scaled = scaling.apply(examples.features)
    is_spare = np.arange(len(codes)) % 5 == 4
    with threadpool_limits(1):
        *_, committee = _epochs(scaled, codes, recipe, trial.epochs, _stretch(progress, 0.4, 1))
        familiarity = fit_familiarity(
            scaled[~is_spare], examples.kinds[~is_spare], scaled[is_spare], recipe.unknown_rate, recipe.seed
        )
    history = {
        **vars(recipe),
        "split": trial.split,
        "epochs": trial.epochs,
        "particles": np.bincount(codes).tolist(),
        "test_balanced_accuracy": trial.scores.balanced_accuracy,
    }
    names, non_algal = tuple(examples.feature_names), tuple(name for name in classes if name in non_algal)
    manifest = Manifest(classes, names, recipe.method, non_algal, simulated, dict(conditions or {}), history)
    committee = committee.sharpened(trial.sharpness)
    return Classifier.assemble(manifest, scaling, committee, familiarity, trial.confusion), trial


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
    """Fit to arrays. Each group, such as a species, is split in row order. `recipe` fills a `Recipe`."""
    text = np.asarray(labels, str)
    kinds = text if groups is None else np.asarray(groups)
    examples = Examples(
        np.asarray(features, np.float32), feature_names, text, kinds, np.zeros(len(text), int)
    )
    return train(
        examples,
        Recipe(**recipe),
        non_algal=non_algal,
        simulated=simulated,
        conditions=conditions,
        progress=progress,
    )[0]


def calibration_error(probability: np.ndarray, predicted: np.ndarray, codes: np.ndarray) -> float:
    """The expected calibration error of the labelled rows, with the classes weighted equally."""
    weights = 1 / np.bincount(codes)[codes]
    rows = np.isfinite(probability)
    gaps = (weights * (probability - (predicted == codes)))[rows]
    by_bin = np.bincount(np.minimum(probability[rows] * 10, 9).astype(int), gaps)
    return float(np.abs(by_bin).sum() / weights[rows].sum()) if rows.any() else np.nan


def _encode(examples: Examples) -> tuple[tuple[str, ...], np.ndarray]:
    """The classes, in the order of their first rows, and each row's index into them."""
    _check_features(examples)
    names, firsts, codes = np.unique(examples.labels, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    classes, codes = tuple(names[order].tolist()), np.argsort(order)[codes]
    if len(classes) < 2:
        found = f"only one class, '{classes[0]}'" if classes else "no particles"
        raise PhoticError(f"The labels give {found}. A classifier needs particles of at least two classes.")
    if len(classes) > MAX_CLASSES:
        raise PhoticError(f"There are {len(classes)} classes; the limit is {MAX_CLASSES}. Check the labels.")
    if UNKNOWN in classes:
        raise PhoticError(
            f"'{UNKNOWN}' is kept for particles unlike every class. Give that class another name."
        )
    for name, count in zip(classes, np.bincount(codes), strict=True):
        if count < LEAST_PARTICLES:
            raise PhoticError(
                f"Too few rows: '{name}' has {count} particles, and a class needs at least "
                f"{LEAST_PARTICLES}. Record more, or leave it out."
            )
    return classes, codes


def _check_features(examples: Examples) -> None:
    features, names = examples.features, examples.feature_names
    if not 1 <= len(names) <= MAX_FEATURES:
        raise PhoticError(f"There are {len(names)} features; a classifier takes 1 to {MAX_FEATURES}.")
    if features.shape != (len(examples.labels), len(names)):
        raise PhoticError(
            f"{len(examples.labels)} labels and {len(names)} names do not fit {features.shape}."
        )
    if len(bad := np.argwhere(~np.isfinite(features))):
        raise PhoticError(
            f"Feature '{names[bad[0, 1]]}' is NaN or infinite in row {bad[0, 0]}. Leave it out."
        )


def _check_parts(classes: Sequence[str], codes: np.ndarray, parts: np.ndarray) -> None:
    fewest = np.min([np.bincount(codes[parts == part], minlength=len(classes)) for part in range(3)], axis=0)
    if fewest.min() < _LEAST_HELD_OUT:
        raise PhoticError(
            f"Too few rows: the split leaves only {fewest.min()} particles of '{classes[fewest.argmin()]}' "
            "in one of its three parts. Record longer samples, or split by time."
        )


def _epochs(
    scaled: np.ndarray, codes: np.ndarray, recipe: Recipe, count: int, progress: Progress
) -> Iterator[Committee]:
    committees = fit_epochs(scaled, codes, DESIGNS[recipe.method], recipe.seed)
    for done, committee in enumerate(itertools.islice(committees, count), 1):
        progress(done, count)
        yield committee


def _best(
    committees: Iterator[Committee], scaled: np.ndarray, codes: np.ndarray
) -> tuple[int, float, Committee]:
    """The epoch with the least validation loss, its sharpness, and its committee."""
    least_loss = np.inf
    for epoch, committee in enumerate(committees, 1):
        sharpness, loss = fit_sharpness(committee.logits(scaled), codes)
        if loss < least_loss:
            least_loss, best = loss, (epoch, sharpness, committee)
        elif epoch - best[0] >= _PATIENCE:
            break
    return best


def _stretch(progress: Progress, start: float, end: float) -> Callable[[float, float], None]:
    return lambda done, total: progress(start + (end - start) * done / total, 1)
