"""Compare transformations and methods on held-out rows, and fit the best to all rows."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, NamedTuple, get_args

import numpy as np
from pydantic import BeforeValidator, Field

from photic.dsp.reflectance import (
    BandPlan,
    narrow_plan,
    neighbour_correlations,
    quiet_bands,
    smooth_spectra,
    smoothing_plan,
)
from photic.dsp.resample import even_positions
from photic.dsp.transforms import Transform, transform
from photic.errors import PhoticError
from photic.formats.table import Column, Schema, Table
from photic.models.grain_size.learners import Method, band_importance, fit_regressor, important_bands
from photic.models.grain_size.model import CoreModel, Member, predict_members
from photic.models.grain_size.samples import BLOCKS, Samples, Split, check_spectra, held_out_rows
from photic.models.kernel import mean_and_scale
from photic.models.novelty import fit_novelty
from photic.models.regression_scores import mean_absolute_percent, r_squared, rmse
from photic.progress import Progress, no_progress
from photic.settings import Settings
from photic.threads import map_on_cores

MIN_SAMPLES = 2 * BLOCKS
_USUAL_MOST_BANDS = 300
_LEAST_BANDS = 3
_POSITIVE_SHARE = 0.9
"""A band is used only if so many of the spectra are above zero in it."""
_EXAMPLES = 4
_USUAL_BLEND = 5
_BLEND_WITHIN = 1.15
"""Candidates whose RMSE is more than so many times the best's are no match for it."""
_AnyCase = BeforeValidator(lambda name: str(name).lower().replace("-", "_"))

SCORES = Schema(
    "scores",
    (
        Column("trained_on", "str", description="a core's name, or 'all'"),
        Column("scored_on", "str"),
        Column("transform", "str"),
        Column("method", "str"),
        Column("bands", "str", description="'all' or 'selected'"),
        Column("r2", description="on held-out rows"),
        Column("rmse"),
        Column("mre", units="%"),
        Column("r2_fitted", description="on the rows that were fitted"),
        Column("chosen", "u1", description="1 if the model is this, or holds it"),
    ),
)


class TrainingOptions(Settings):
    methods: tuple[Annotated[Method, _AnyCase], ...] = ()
    """The methods to compare; all by default. Unless it is named, `rf` runs on absorbance alone."""
    transforms: tuple[Annotated[Transform, _AnyCase], ...] = ()
    """The transformations to compare; all by default."""
    select_bands: bool = False
    """Also try each candidate on the bands that 25 forests find important."""
    blend: int | None = Field(None, ge=1)
    """Average up to so many of the best candidates: 5 by default, but 1 if any are named."""
    split: Annotated[Split, _AnyCase] = "blocks"
    range_nm: tuple[float, float] = (0.0, 1e5)
    step: int | None = Field(None, ge=1)
    """Take every so many smoothed bands. By default, as many as leave 300 at most."""
    min_correlation: float = Field(0.95, ge=-1, le=1)
    trees: int = Field(500, ge=1, le=5000)
    selection_trees: int = Field(40, ge=1, le=5000)
    seed: int = Field(0, ge=0, lt=2**31)


class Candidate(NamedTuple):
    transform: str
    method: str
    selects: bool


_BLEND = Candidate("blend", "blend", False)


@dataclass(frozen=True)
class Training:
    model: CoreModel
    scores: Table
    measured: np.ndarray
    held_out: np.ndarray
    """The model's prediction for each of `measured`, by a fit that had not seen that row."""
    importance: np.ndarray | None
    """At `model.bands_nm`, if bands were selected."""
    dropped_rows: int
    """Those with a missing value in the model's bands."""


def fit_model(
    samples: Samples,
    target_name: str,
    options: TrainingOptions | None = None,
    progress: Progress = no_progress,
) -> Training:
    """Score every candidate on held-out rows, and fit those with the least RMSE to all rows."""
    options = options or TrainingOptions()
    check_spectra(samples.spectra, samples.wavelengths_nm)
    plan, bands_nm = _choose_bands(samples, options)
    smoothed = smooth_spectra(samples.spectra, plan)
    is_usable = ((smoothed > 0) & (smoothed < np.inf)).all(axis=1) & np.isfinite(samples.target)
    samples, smoothed = samples.take(is_usable), smoothed[is_usable]
    _check_samples(samples, target_name)

    candidates = _candidates(options)
    features = {name: transform(name, smoothed, bands_nm) for name in {c.transform for c in candidates}}
    folds = held_out_rows(samples, options.split, options.seed)
    predicted = _predict_folds(candidates, features, samples, folds, options, progress)
    measured = np.concatenate([samples.target[fold] for fold in folds])
    chosen = _choose(predicted, measured, folds, options)
    if len(chosen) > 1:
        predicted[_BLEND] = list(np.mean([predicted[candidate] for candidate in chosen], axis=0))
    winner = _BLEND if len(chosen) > 1 else chosen[0]
    held_out = _gather(predicted[winner], folds)

    members, importance = _fit_members(chosen, features, samples, options)
    example = smoothed[even_positions(len(smoothed), _EXAMPLES)]
    manifest = {
        "target": target_name,
        "simulated": samples.simulated,
        "rows": len(smoothed),
        "samples": len(np.unique(samples.sample)),
        "split": options.split,
        "held_out_rmse": rmse(measured, held_out),
        "target_deviation": float(samples.target.std()),
        "example": predict_members(members, example, bands_nm).tolist(),
    }
    scale = mean_and_scale(smoothed.astype(float))[1]
    novelty = fit_novelty(smoothed / scale, samples.sample)
    input_nm = samples.wavelengths_nm[plan.sources]
    own_plan = plan._replace(sources=np.arange(len(input_nm)))
    model = CoreModel(manifest, input_nm, own_plan, bands_nm, members, novelty, scale, example)
    scores = _score_table(samples, predicted, folds, winner, chosen)
    return Training(model, scores, measured, held_out, importance, int((~is_usable).sum()))


def _choose(
    predicted: dict[Candidate, list[np.ndarray]],
    measured: np.ndarray,
    folds: list[np.ndarray],
    options: TrainingOptions,
) -> list[Candidate]:
    """The best candidate, with its near rivals if their mean scores better still.

    Which of many near rivals comes first is mostly chance, so their mean does better on new samples.
    """
    held_out = {candidate: _gather(by_fold, folds) for candidate, by_fold in predicted.items()}
    errors = {c: np.nan_to_num(rmse(measured, values), nan=np.inf) for c, values in held_out.items()}
    best, *others = sorted(errors, key=errors.__getitem__)
    most = options.blend or (1 if options.methods or options.transforms else _USUAL_BLEND)
    rivals = [best, *(c for c in others[: most - 1] if errors[c] <= _BLEND_WITHIN * errors[best])]
    is_better = rmse(measured, np.mean([held_out[c] for c in rivals], axis=0)) < errors[best]
    return rivals if is_better else [best]


def _fit_members(
    chosen: list[Candidate], features: dict[str, np.ndarray], samples: Samples, options: TrainingOptions
) -> tuple[tuple[Member, ...], np.ndarray | None]:
    """The fitted members, and the importance of the bands under the best one's transformation."""

    def rank(name: str) -> np.ndarray:
        return band_importance(features[name], samples.target, options.selection_trees, options.seed)

    def fit(candidate: Candidate) -> Member:
        name, method, selects = candidate
        columns = important_bands(importance[name]) if selects else np.arange(features[name].shape[1])
        rows = features[name][:, columns]
        regressor = fit_regressor(
            method, rows, samples.target, samples.sample, trees=options.trees, seed=options.seed
        )
        return Member(method, name, columns, regressor)

    ranked = {c.transform for c in chosen if options.select_bands and (c.selects or c == chosen[0])}
    importance = {name: rank(name) for name in ranked}
    return tuple(map_on_cores(fit, chosen)), importance.get(chosen[0].transform)


def _choose_bands(samples: Samples, options: TrainingOptions) -> tuple[BandPlan, np.ndarray]:
    wavelengths_nm, is_quiet = samples.wavelengths_nm, samples.is_quiet
    if is_quiet is None:
        correlations = neighbour_correlations([samples.spectra.T])
        is_quiet = quiet_bands(correlations, options.min_correlation, wavelengths_nm)
    is_kept = (samples.spectra > 0).mean(axis=0) >= _POSITIVE_SHARE
    kept = np.flatnonzero(is_kept if is_quiet is None else is_kept & is_quiet)
    low_nm, high_nm = options.range_nm
    inside = np.flatnonzero((low_nm <= wavelengths_nm[kept]) & (wavelengths_nm[kept] <= high_nm))
    outputs = inside[:: options.step or max(math.ceil(len(inside) / _USUAL_MOST_BANDS), 1)]
    if len(outputs) < _LEAST_BANDS:
        raise PhoticError(
            f"Only {len(outputs)} usable bands are left, and a model needs {_LEAST_BANDS}. "
            "Check the range and the step, and that the spectra are reflectance above zero."
        )
    return narrow_plan(smoothing_plan(wavelengths_nm, kept), outputs), wavelengths_nm[kept[outputs]]


def _check_samples(samples: Samples, target_name: str) -> None:
    if (count := len(np.unique(samples.sample))) < MIN_SAMPLES:
        raise PhoticError(
            f"Only {count} samples have a whole spectrum and '{target_name}'; training needs {MIN_SAMPLES}."
        )
    if np.ptp(samples.target) == 0:
        raise PhoticError(f"'{target_name}' is the same in every sample, so there is nothing to learn.")


def _candidates(options: TrainingOptions) -> list[Candidate]:
    # Forests take the longest, and absorbance is where the method's authors found them best.
    forests_everywhere = bool(options.methods or options.transforms)
    return [
        Candidate(name, method, selects)
        for name in dict.fromkeys(options.transforms or get_args(Transform))
        for method in dict.fromkeys(options.methods or get_args(Method))
        for selects in (False, True)[: 1 + options.select_bands]
        if method != "rf" or name == "absorbance" or forests_everywhere
    ]


def _predict_folds(
    candidates: list[Candidate],
    features: dict[str, np.ndarray],
    samples: Samples,
    folds: list[np.ndarray],
    options: TrainingOptions,
    progress: Progress,
) -> dict[Candidate, list[np.ndarray]]:
    """Each candidate's predictions for every row, once per fold."""
    jobs = [
        ([c for c in candidates if c.transform == name], fold) for name in sorted(features) for fold in folds
    ]
    predicted: dict[Candidate, list[np.ndarray]] = {candidate: [] for candidate in candidates}
    for results in map_on_cores(lambda job: _predict_fold(features, samples, options, *job), jobs, progress):
        for candidate, values in results.items():
            predicted[candidate].append(values)
    return predicted


def _predict_fold(
    features: dict[str, np.ndarray],
    samples: Samples,
    options: TrainingOptions,
    candidates: list[Candidate],
    is_held_out: np.ndarray,
) -> dict[Candidate, np.ndarray]:
    """The candidates share one transformation."""
    rows, is_fitted = features[candidates[0].transform], ~is_held_out
    target, groups = samples.target[is_fitted], samples.sample[is_fitted]
    selected = rows
    if options.select_bands:  # Within the fold: bands chosen on all rows would flatter the score.
        importance = band_importance(rows[is_fitted], target, options.selection_trees, options.seed)
        selected = rows[:, important_bands(importance)]

    def predict(method: str, own: np.ndarray) -> np.ndarray:
        regressor = fit_regressor(
            method, own[is_fitted], target, groups, trees=options.trees, seed=options.seed
        )
        return regressor.predict(own)

    return {c: predict(c.method, selected if c.selects else rows) for c in candidates}


def _gather(by_fold: Iterable[np.ndarray], folds: Iterable[np.ndarray]) -> np.ndarray:
    return np.concatenate([values[rows] for values, rows in zip(by_fold, folds, strict=True)])


def _score_table(
    samples: Samples,
    predicted: dict[Candidate, list[np.ndarray]],
    folds: list[np.ndarray],
    winner: Candidate,
    chosen: list[Candidate],
) -> Table:
    """Every candidate on all rows, and the winner on each core."""
    cores = np.unique(samples.core).tolist()
    trained_on = cores[0] if len(cores) == 1 and cores[0] else "all"
    parts = [(candidate, trained_on, np.ones(len(samples.core), bool)) for candidate in predicted]
    parts += [(winner, name, samples.core == name) for name in cores if len(cores) > 1]
    targets, rows = [samples.target] * len(folds), []
    for candidate, scored_on, is_scored in parts:
        held, fitted = [fold & is_scored for fold in folds], [~fold & is_scored for fold in folds]
        if min(np.sum(held), np.sum(fitted)) < 2:
            continue
        pair = _gather(targets, held), _gather(predicted[candidate], held)
        scores = r_squared(*pair), rmse(*pair), mean_absolute_percent(*pair)
        fit = r_squared(_gather(targets, fitted), _gather(predicted[candidate], fitted))
        bands = "selected" if candidate.selects else "all"
        is_chosen = candidate in (winner, *chosen)
        rows.append(
            (trained_on, scored_on, candidate.transform, candidate.method, bands, *scores, fit, is_chosen)
        )
    names = [column.name for column in SCORES.columns]
    return Table(SCORES, dict(zip(names, zip(*rows, strict=True), strict=True)))
