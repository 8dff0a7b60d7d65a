"""Score methods on rows that they were not trained on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import NamedTuple, get_args

import numpy as np

from photic.errors import PhoticError, UsageError
from photic.formats.table import Column, Schema, Table
from photic.models.pigments.choices import ChlorophyllSource, Holdout, Task, ThreeComponentSource
from photic.models.pigments.estimates import Estimates
from photic.models.pigments.holdout import Trial, plan_trials, resolve
from photic.models.pigments.method import Options, TooFewRows
from photic.models.pigments.model import METHODS, Model
from photic.models.pigments.optics import LINE_NM
from photic.models.pigments.published import Published
from photic.models.pigments.scores import STATISTICS, score
from photic.models.pigments.spectra import Spectra
from photic.models.pigments.split import ANCHORS_NM, fit_reconstruction, split
from photic.models.pigments.training import MatchUps, fit
from photic.progress import Progress, no_progress
from photic.threads import map_on_cores

APH_SHAPE = "aph-shape"
"""In place of a method: how well a reconstruction gives a_ph(L)/a_ph(443)."""
_SHAPE_NM = np.array([443.0, 412, 490, 510, 555, 670])
_SHAPE_NAMES = [f"aph{nm:.0f}/aph443" for nm in _SHAPE_NM[1:]]
_MOST_PICTURED_SHARE = 0.8  # A larger training share leaves too few rows to draw.
_USUAL_METHODS = {
    "pigments": ("default", "published", "chl-law", "gaussian", "pls"),
    "sizes": ("default", "published", "three-component", "svr2"),
}
_UNTRAINED = {
    "pigments": {"published": Published()}
    | {f"published-{name}": Published(chlorophyll=name) for name in get_args(ChlorophyllSource)[1:]},
    "sizes": {"published": Published("sizes")}
    | {f"published-{name}": Published("sizes", "auto", name) for name in get_args(ThreeComponentSource)[1:]},
}


class Route(NamedTuple):
    method: str
    chlorophyll: str = "optical"
    """Or `hplc`."""
    spectrum: str = "measured"
    """Or a_ph reconstructed by `bricaud` or `stacked`."""


Pooled = dict[tuple[Route, str], np.ndarray]
"""By route and target, five rows: measured, predicted, low, high and unfamiliar."""


@dataclass(frozen=True)
class Comparison:
    task: Task
    holdout: str
    trials: Table
    """The statistics of every trial, route and target."""
    scores: Table
    """Their means over the trials of each training share, and the standard deviations of the main ones."""
    pooled: Pooled
    """The predictions of one trial, for pictures."""

    def score(self, method: str, target: str, statistic: str = "mapd", **route: str) -> float:
        """One mean. `route` may name the `chlorophyll` and the `spectrum`."""
        wanted = {**Route(method, **route)._asdict(), "target": target}
        rows = np.all([self.scores[name] == value for name, value in wanted.items()], axis=0)
        return float(self.scores[statistic][rows].mean()) if rows.any() else np.nan


def method_names(task: Task) -> list[str]:
    return [*METHODS[task], *_UNTRAINED[task]]


def _suits(task: Task, name: str, spectra: Spectra) -> bool:
    try:
        if name in METHODS[task]:
            return spectra.covers(METHODS[task][name].bands(spectra))
        return bool(_UNTRAINED[task][name].describe(spectra))
    except PhoticError:
        return False


def _choose_methods(task: Task, asked: Sequence[str], spectra: Spectra) -> list[str]:
    if not asked or list(asked) == ["all"]:
        names = method_names(task) if asked else _USUAL_METHODS[task]
        return [name for name in names if _suits(task, name, spectra)] or ["default"]
    if unknown := [name for name in asked if name not in method_names(task)]:
        raise UsageError(f"'{unknown[0]}' is no method. Choose from: all, {', '.join(method_names(task))}.")
    return list(dict.fromkeys(asked))


def _unsplit(test: MatchUps) -> Spectra | None:
    """The same samples as an in-water meter would see them, if the table has that."""
    spectra = test.others.get("anw", test.others.get("ap"))
    return spectra if spectra is not None and spectra.covers(ANCHORS_NM) else None


def _routes(
    name: str, retrieval: Model | Published, test: MatchUps, reconstructed: bool
) -> Iterator[tuple[Route, Estimates]]:
    chlorophylls: dict[str, np.ndarray | None] = {"optical": None}
    if retrieval.accepts_chlorophyll:
        chlorophylls["hplc"] = test.pigments["tchla"]
    for source, tchla in chlorophylls.items():
        yield Route(name, source), retrieval.predict(test.spectra, tchla)
        if not (reconstructed and isinstance(retrieval, Model) and retrieval.method.takes_spectrum):
            continue
        assumed = retrieval.reconstruction.chlorophyll(test.spectra) if tchla is None else tchla
        aph = retrieval.reconstruction.bricaud_spectra(assumed)
        yield Route(name, source, "bricaud"), retrieval.predict_own(aph, assumed)
        if (unsplit := _unsplit(test)) is not None:
            yield Route(name, source, "stacked"), retrieval.predict(unsplit, tchla)


def _shape_errors(train: MatchUps, test: MatchUps) -> Pooled:
    def ratios(aph: Spectra) -> np.ndarray:
        values = aph.at(_SHAPE_NM, linear=True)
        return (values[:, 1:] / np.where(values[:, :1] > 0, values[:, :1], np.nan)).T

    known, bands_nm = train.spectra.unsmoothed(), np.sort(_SHAPE_NM)
    if not test.spectra.covers(LINE_NM[:2]):
        known = Spectra(bands_nm, known.at(bands_nm))
    regional = fit_reconstruction(known, train.pigments["tchla"], bands_nm)
    rebuilt = {"bricaud": regional.bricaud_spectra(regional.chlorophyll(test.spectra))}
    if (unsplit := _unsplit(test)) is not None:
        rebuilt["stacked"] = split(unsplit).aph
    unknown = np.full((3, len(test)), np.nan)
    return {
        (Route(APH_SHAPE, spectrum=way), name): np.vstack([measured, predicted, unknown])
        for way, aph in rebuilt.items()
        for name, measured, predicted in zip(_SHAPE_NAMES, ratios(test.spectra), ratios(aph), strict=True)
    }


@dataclass(frozen=True)
class _Contest:
    task: Task
    methods: list[str]
    options: Options
    reconstructed: bool
    skips_small_folds: bool

    def _retrieval(self, name: str, train: MatchUps) -> Model | Published | None:
        try:
            return _UNTRAINED[self.task].get(name) or fit(train, self.task, name, self.options)
        except TooFewRows:
            if self.skips_small_folds:
                return None
            raise

    def run(self, train: MatchUps, test: MatchUps) -> Pooled:
        truth = test.truth(self.task, train.diagnostic_weights(self.task, self.options))
        pooled = _shape_errors(train, test) if self.reconstructed and test.spectra.covers(_SHAPE_NM) else {}
        for name in self.methods:
            retrieval = self._retrieval(name, train)
            for route, found in _routes(name, retrieval, test, self.reconstructed) if retrieval else ():
                for place, target in enumerate(found.names):
                    if target in truth and (target, route.chlorophyll) != ("tchla", "hplc"):
                        parts = [part[:, place] for part in (found.values, found.low, found.high)]
                        pooled[route, target] = np.array([truth[target], *parts, found.unfamiliar])
        return pooled


def _pool(folds: Sequence[Pooled]) -> Pooled:
    keys = dict.fromkeys(key for fold in folds for key in fold)
    return {key: np.hstack([fold[key] for fold in folds if key in fold]) for key in keys}


def _table(name: str, rows: list[tuple[object, ...]], extra: Sequence[Column]) -> Table:
    columns = (
        *(Column(label, "str") for label in (*Route._fields, "target")),
        Column("training_share", "f4", description="of the rows, if they were divided at random"),
        *(Column(statistic, "f4", description=meaning) for statistic, meaning in STATISTICS.items()),
        *extra,
    )
    return Table(
        Schema(name, columns), {c.name: [row[place] for row in rows] for place, c in enumerate(columns)}
    )


def _tabulate(results: dict[tuple[object, ...], list[np.ndarray]]) -> tuple[Table, Table]:
    spread = ("mapd", "apd", "rmse_ln", "r2")
    places = [list(STATISTICS).index(name) for name in spread]
    trials = [(*key, *values, seed) for key, each in results.items() for seed, values in enumerate(each)]
    means = []
    for key, each in results.items():
        known = np.ma.masked_invalid(each)
        means.append(
            (*key, *known.mean(axis=0).filled(np.nan), *known.std(axis=0).filled(np.nan)[places], len(each))
        )
    return (
        _table("trials", trials, [Column("trial", "i4")]),
        _table("scores", means, [*(Column(f"{name}_sd", "f4") for name in spread), Column("trials", "i4")]),
    )


def compare(
    match_ups: MatchUps,
    task: Task,
    methods: Sequence[str] = (),
    holdout: Holdout = "auto",
    *,
    against: MatchUps | None = None,
    repeats: int | None = None,
    options: Options | None = None,
    reconstructed: bool = False,
    progress: Progress = no_progress,
) -> Comparison:
    """Refit each method in every fold, and score it on the rows held out, or on the match-ups `against`.

    With `reconstructed`, models of a_ph are also scored on a_ph that was rebuilt from other measurements.
    """
    options, tested = options or Options("paper"), against or match_ups
    if not options.bands_nm and not tested.spectra.covers(match_ups.spectra.wavelengths_nm.clip(400, 700)):
        options = replace(options, bands_nm=tuple(METHODS[task]["default"].bands(tested.spectra)))
    chosen = _choose_methods(task, [methods] if isinstance(methods, str) else methods, tested.spectra)
    reconstructed &= match_ups.spectra.quantity == tested.spectra.quantity == "aph"
    contest = _Contest(task, chosen, options, reconstructed, holdout == "ratios")
    holdout = resolve(match_ups, holdout)
    trials = [Trial([np.empty(0, int)])] if against else plan_trials(match_ups, task, holdout, repeats)

    def run(held_out: np.ndarray) -> Pooled:
        train = match_ups.take(np.setdiff1d(np.arange(len(match_ups)), held_out))
        return contest.run(train, against or match_ups.take(held_out))

    folds = [fold for trial in trials for fold in trial.held_out]
    results: dict[tuple[object, ...], list[np.ndarray]] = defaultdict(list)
    with closing(map_on_cores(run, folds, progress)) as finished:
        for trial in trials:
            pooled = _pool([next(finished) for _ in trial.held_out])
            if not trial.training_share > _MOST_PICTURED_SHARE:
                pictured = pooled
            for (route, target), arrays in pooled.items():
                results[(*route, target, trial.training_share)].append(score(*arrays))
    return Comparison(task, "another table" if against else holdout, *_tabulate(results), pictured)
