"""Train a particle classifier: score a recipe by the paper's protocol, and fit the model to keep."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from photic.dsp.pulse_names import MEAN_NAMES
from photic.errors import PhoticError, UsageError
from photic.models.class_scores import ClassScores, score_classes
from photic.models.particles.classifier import MAX_CLASSES, MAX_FEATURES, UNKNOWN, Classifier, Manifest
from photic.models.particles.familiarity import choose_watched, fit_familiarity
from photic.models.particles.networks import DESIGNS, Committee, fit_epochs, fit_sharpness
from photic.models.particles.scaling import fit_scaling
from photic.models.particles.shares import measure_drift, measure_outshone
from photic.models.particles.splits import TEST, TRAIN, VALIDATION, Parts, Split, split_rows, spread_out_fifth
from photic.progress import Progress, no_progress

LEAST_PARTICLES = 50
"""Of each class. Fewer leave under ten to test."""
UNKNOWN_RATE = 0.03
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
    drift: np.ndarray


def run_trial(examples: Examples, recipe: Recipe, progress: Progress = no_progress) -> Trial:
    classes, codes = _encode(examples)
    parts = split_rows(examples.kinds, examples.recordings, recipe.split)
    model = _fit(examples, classes, codes, parts, recipe, progress)
    predicted, probability = model.predict(examples.features)
    test = parts.part == TEST
    return Trial(
        score_classes(codes[test], predicted[test], classes, model.labels),
        calibration_error(probability[test], predicted[test], codes[test]),
        parts.split,
        measure_drift(_held_out_confusions(model, codes, predicted, parts)),
    )


def train(
    examples: Examples,
    recipe: Recipe,
    *,
    trial: Trial | None = None,
    non_algal: Sequence[str] = (),
    simulated: bool = False,
    conditions: Mapping[str, Any] | None = None,
    progress: Progress = no_progress,
) -> Classifier:
    """Fit the model to keep. Unlike a trial's, it learns from the newest particles too.

    A fifth of the rows, from all through the recordings, measure its confusion. The drift that
    a `trial` met widens the intervals of its shares.
    """
    classes, codes = _encode(examples)
    parts = spread_out_fifth(examples.kinds, examples.recordings)
    model = _fit(examples, classes, codes, parts, recipe, progress)
    confusions = _held_out_confusions(model, codes, model.predict(examples.features)[0], parts)
    history = {**vars(recipe), **model.manifest.training, "particles": np.bincount(codes)}
    if trial:
        history |= {"split": trial.split, "test_balanced_accuracy": trial.scores.balanced_accuracy}
    manifest = replace(
        model.manifest,
        non_algal=tuple(name for name in classes if name in non_algal),
        simulated=simulated,
        conditions=dict(conditions or {}),
        training=history,
    )
    drift = np.maximum(measure_drift(confusions), trial.drift if trial else 0)
    return model.tested(
        manifest, confusions.sum(axis=0), drift, measure_outshone(_brightness(examples), codes)
    )


def _brightness(examples: Examples) -> np.ndarray:
    """Other instruments' particles count as equally bright."""
    names, intensity = list(examples.feature_names), MEAN_NAMES[0]
    return (
        examples.features[:, names.index(intensity)] if intensity in names else np.zeros(len(examples.labels))
    )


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
    )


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


def _check_parts(classes: Sequence[str], codes: np.ndarray, parts: Parts) -> None:
    counts = [
        np.bincount(codes[parts.part == part], minlength=len(classes))
        for part in range(max(parts.part.max(), VALIDATION) + 1)
    ]
    fewest = np.min(counts, axis=0)
    if fewest.min() < _LEAST_HELD_OUT:
        raise PhoticError(
            f"Too few rows: the split leaves only {fewest.min()} particles of '{classes[fewest.argmin()]}' "
            "in one of its parts. Record longer samples, or split by time."
        )


def _fit(
    examples: Examples,
    classes: tuple[str, ...],
    codes: np.ndarray,
    parts: Parts,
    recipe: Recipe,
    progress: Progress,
) -> Classifier:
    """Fit to the training rows. The validation rows set the epoch, the probabilities and `unknown`."""
    from threadpoolctl import threadpool_limits

    _check_parts(classes, codes, parts)
    fit, tune = parts.part == TRAIN, parts.part == VALIDATION
    scaling = fit_scaling(examples.features[fit])
    scaled = scaling.apply(examples.features)
    most_epochs = min(recipe.max_epochs, max(_ROW_BUDGET // len(codes), _LEAST_EPOCHS))
    # The matrices are so small that threads only get in each other's way.
    with threadpool_limits(1):
        committees = fit_epochs(scaled[fit], codes[fit], DESIGNS[recipe.method], recipe.seed)
        epochs, committee = _best(committees, most_epochs, scaled[tune], codes[tune], progress)
        watched = choose_watched(scaled[fit], examples.kinds[fit], examples.feature_names)
        familiarity = fit_familiarity(
            examples.features[fit], scaled[fit], examples.kinds[fit], watched, recipe.seed
        )
    familiarity = familiarity.tuned(scaled[tune], recipe.unknown_rate)
    manifest = Manifest(classes, tuple(examples.feature_names), recipe.method, training={"epochs": epochs})
    return Classifier.assemble(manifest, scaling, committee, familiarity)


def _best(
    committees: Iterator[Committee],
    most_epochs: int,
    scaled: np.ndarray,
    codes: np.ndarray,
    progress: Progress,
) -> tuple[int, Committee]:
    """The epoch with the least validation loss, and its committee, with calibrated probabilities."""
    least_loss = np.inf
    for epoch, committee in enumerate(itertools.islice(committees, most_epochs), 1):
        progress(epoch, most_epochs)
        # Under drift, a committee that has learnt little can have the least loss by luck.
        if 3 * epoch < most_epochs:
            continue
        sharpness, loss = fit_sharpness(committee.logits(scaled), codes)
        if loss < least_loss:
            least_loss, best = loss, (epoch, committee.sharpened(sharpness))
        elif epoch - best[0] >= _PATIENCE:
            break
    return best


def _held_out_confusions(
    model: Classifier, codes: np.ndarray, predicted: np.ndarray, parts: Parts
) -> np.ndarray:
    """One for each stretch."""
    held_out = parts.part != TRAIN
    stretches = [held_out & (parts.stretch == stretch) for stretch in np.unique(parts.stretch[held_out])]
    return np.stack(
        [
            score_classes(codes[rows], predicted[rows], model.classes, model.labels).confusion
            for rows in stretches
        ]
    )
