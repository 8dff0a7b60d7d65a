"""`photic asd bands`: which bands each method picks, how far groups agree, and how the bands score."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from photic.calibration.asd.bands import MAX_BANDS, WETLAND_RANGE_NM
from photic.dsp.resample import apply_matrix, nearest
from photic.dsp.savgol import savgol_matrix
from photic.errors import PhoticError, UsageError
from photic.formats.asd.library import Library
from photic.formats.paths import Paths
from photic.formats.table import Axis, Column, Schema, Table, concatenate
from photic.instruments.asd.outcome import Destinations
from photic.instruments.asd.survey import (
    Classes,
    Survey,
    check_counts,
    find_classes,
    load_survey,
    score_methods,
    within,
)
from photic.models.band_selection import (
    COMPONENTS,
    PAPER_METHODS,
    SUPERVISED_METHODS,
    Histograms,
    agreement,
    choose_bands,
    derivative_picks,
    histograms,
)
from photic.progress import Progress, no_progress

NATIVE = "native"
ALL = ("all", "")
EARLIER_BANDS_NM = (514, 560, 685, 731, 812, 823, 835, 939)
"""Those of earlier second-derivative studies, as Torbick and Becker (2009) list them."""
_LEAST_GROUP = 3
_MOST_PAIRED_GROUPS = 30


class Agreement(NamedTuple):
    resampling: str
    method: str
    between: str
    first: str
    second: str
    correlation: float
    overlap: float
    differing_nm: tuple[float, ...] = ()
    """For PCA, where two groups' counts differ by three or more, or the two methods' by two."""


class Selection(NamedTuple):
    resampling: str
    method: str
    wavelengths_nm: list[float]
    """Chosen from all the spectra, best first. The score's bands were chosen anew within each fold."""
    balanced_accuracy: float
    sd: float
    """Between repeats."""


@dataclass
class Resampling:
    name: str
    wavelengths_nm: np.ndarray
    groups: dict[tuple[str, str], Histograms]
    """By what the spectra are grouped by (`all`, `site` or `category`) and the group's name."""

    def summed(self, by: str, method: str) -> np.ndarray:
        return np.sum([found.counts[method] for key, found in self.groups.items() if key[0] == by], axis=0)

    def names(self, by: str) -> list[str]:
        return [name for kind, name in self.groups if kind == by]


@dataclass
class BandStudy:
    spectra: int
    range_nm: tuple[float, float]
    resamplings: list[Resampling] = field(default_factory=list)
    agreements: list[Agreement] = field(default_factory=list)
    selections: list[Selection] = field(default_factory=list)
    classes: tuple[str, ...] = ()
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def summary(self) -> dict[str, Any]:
        """Everything but the histograms, as plain data."""
        return {
            "spectra": self.spectra,
            "range_nm": self.range_nm,
            "classes": self.classes,
            "variance_shares": {
                resampling.name: {
                    method: found.variance_shares.tolist()
                    for method, found in resampling.groups[ALL].components.items()
                }
                for resampling in self.resamplings
            },
            "selections": [selection._asdict() for selection in self.selections],
            "agreements": [agreed._asdict() for agreed in self.agreements],
        }

    def table(self) -> Table:
        """A row for each resampling, group and band: the four histograms, and each component's part."""
        return concatenate(
            [_rows(each, *key, found) for each in self.resamplings for key, found in each.groups.items()]
        )


def study_bands(
    inputs: Paths | Library,
    output: str | Path | None = None,
    *,
    labels: str | Path | None = None,
    class_column: str = "species",
    classes: Sequence[str] | None = None,
    range_nm: tuple[float, float] = WETLAND_RANGE_NM,
    resample: Sequence[str | Path | int] | None = None,
    smooth: int = 0,
    count: int = 8,
    repeats: int = 10,
    plot: str | Path | None = None,
    progress: Progress = no_progress,
) -> BandStudy:
    """Select bands from a table of reflectance, or from ASD files, as Torbick and Becker (2009) and beyond.

    `resample` lists band sets; the default is the spectra's own, 95 and 48. `smooth` is a
    Savitzky-Golay window, in channels, applied first. If the spectra have classes, each
    method's best `count` bands are scored in `repeats` cross-validations.
    """
    check_counts(count, repeats)
    survey = load_survey(inputs, labels)
    destinations = Destinations(output, plot, [*survey.files, *(resample or ())])
    covered_nm = survey.prepare(range_nm, class_column, classes)
    if len(survey.library.names) < _LEAST_GROUP:
        raise PhoticError(f"{survey.library.source} has fewer than {_LEAST_GROUP} usable spectra.")
    study = BandStudy(len(survey.library.names), covered_nm, failures=survey.failures, notes=survey.notes)
    scored, groups = _scorable(survey, class_column), dict(_groups(survey))
    study.classes = scored.names if scored else ()
    resampled = list(_resampled(survey, resample, (range_nm, covered_nm), smooth))
    for done, (name, grid_nm, features) in enumerate(resampled):
        progress(done, len(resampled))
        picks = derivative_picks(features, grid_nm)
        with threadpool_limits(1):  # On matrices this small, BLAS's threads only wait for each other.
            found = {key: histograms(features[rows], picks[rows]) for key, rows in groups.items()}
        study.resamplings.append(resampling := Resampling(name, grid_nm, found))
        study.agreements += _agreements(resampling)
        study.selections += _selections(resampling, features, picks, scored, count, repeats)
    study.agreements += _across_resamplings(study.resamplings)
    if destinations.output:
        destinations.write(study.table())
    if destinations.plot:
        from photic.instruments.asd.plots import draw_band_study

        draw_band_study(study, destinations.plot)
    return study


def _scorable(survey: Survey, column: str) -> Classes | None:
    if column != "species":
        survey.require(column)
    try:
        return find_classes(survey, column)
    except PhoticError as error:
        survey.notes.append(f"The bands are not scored. {error}")
        return None


def _groups(survey: Survey) -> Iterator[tuple[tuple[str, str], np.ndarray]]:
    yield ALL, np.arange(len(survey.library.names))
    for by in ("site", "category"):
        if (values := survey.library.label(by)) is None:
            continue
        if len(names := list(filter(None, np.unique(values).tolist()))) > _MOST_PAIRED_GROUPS:
            survey.notes.append(
                f"Agreement by {by} is among the first {_MOST_PAIRED_GROUPS} of {len(names)}."
            )
        for name in names:
            if len(rows := np.flatnonzero(values == name)) >= _LEAST_GROUP:
                yield (by, name), rows
            else:
                survey.notes.append(f"The {by} '{name}' has too few spectra for histograms of its own.")


def _resampled(
    survey: Survey,
    given: Sequence[str | Path | int] | None,
    ranges_nm: Sequence[tuple[float, float]],
    smooth: int,
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    grid_nm, spectra = survey.library.wavelengths_nm, survey.library.spectra
    inside = within(grid_nm, ranges_nm[0])
    if np.count_nonzero(inside) > MAX_BANDS:
        raise PhoticError(f"{survey.library.source} has over {MAX_BANDS} bands in the range, past the limit.")
    if smooth:
        if smooth % 2 == 0 or not 5 <= smooth <= np.count_nonzero(inside):
            raise UsageError("--smooth is an odd number of channels, 5 or more, that fits in the range.")
        spectra = spectra.copy()
        spectra[:, inside] = spectra[:, inside] @ savgol_matrix(grid_nm[inside], smooth, 3)
    for bands in dict.fromkeys(map(str, given or (NATIVE, 95, 48))):
        if bands.lower() == NATIVE:
            yield NATIVE, grid_nm[inside], spectra[:, inside]
            continue
        try:
            band_set, matrix = survey.band_set(bands, ranges_nm)
            features = apply_matrix(spectra, matrix)
            if features.shape[1] < 4 or not np.isfinite(features).all():
                raise PhoticError(f"'{bands}' has fewer than 4 bands, or bands where the spectra have holes.")
        except PhoticError as error:
            if given:
                raise
            survey.notes.append(f"Not resampled to {bands} bands. {error}")
        else:
            yield bands, band_set.centres_nm, features


def _agreements(resampling: Resampling) -> Iterator[Agreement]:
    def differing(first: np.ndarray, second: np.ndarray, least: int) -> tuple[float, ...]:
        return tuple(resampling.wavelengths_nm[np.abs(first - second) >= least].tolist())

    name, everything = resampling.name, resampling.groups[ALL].counts
    both = everything["covariance"], everything["correlation"]
    yield Agreement(
        name, "pca", "methods", "covariance", "correlation", *agreement(*both), differing(*both, 2)
    )
    for method in PAPER_METHODS:
        for by, between in (("site", "sites"), ("category", "categories")):
            for first, second in itertools.combinations(resampling.names(by)[:_MOST_PAIRED_GROUPS], 2):
                own, other = (resampling.groups[by, group].counts[method] for group in (first, second))
                where_nm = () if method == "derivative" else differing(own, other, 3)
                yield Agreement(name, method, between, first, second, *agreement(own, other), where_nm)
        # The derivative's picks are each spectrum's own, so its sum could only agree.
        if len(resampling.names("category")) > 1 and method != "derivative":
            summed = agreement(everything[method], resampling.summed("category", method))
            yield Agreement(name, method, "pooling", "all at once", "categories summed", *summed)


def _across_resamplings(resamplings: list[Resampling]) -> Iterator[Agreement]:
    """The finer histogram is gathered into the nearest of the coarser one's bands."""
    by_size = sorted(resamplings, key=lambda resampling: -len(resampling.wavelengths_nm))
    for fine, coarse in itertools.combinations(by_size, 2):
        places = nearest(coarse.wavelengths_nm, fine.wavelengths_nm)
        for method in PAPER_METHODS:
            gathered = np.bincount(places, fine.groups[ALL].counts[method], len(coarse.wavelengths_nm))
            agreed = agreement(gathered, coarse.groups[ALL].counts[method])
            yield Agreement(coarse.name, method, "resamplings", fine.name, coarse.name, *agreed)


def _selections(
    resampling: Resampling,
    features: np.ndarray,
    picks: np.ndarray,
    classes: Classes | None,
    count: int,
    repeats: int,
) -> Iterator[Selection]:
    grid_nm = resampling.wavelengths_nm
    chosen = {method: resampling.groups[ALL].top(method, count) for method in PAPER_METHODS}
    accuracies: dict[str, list[float]] = {}
    if classes:
        features, picks = features[classes.rows], picks[classes.rows]
        chosen |= choose_bands(features, picks, classes.codes, count, tuple(SUPERVISED_METHODS))
        methods, fixed = tuple(chosen), {}
        if earlier_nm := [nm for nm in EARLIER_BANDS_NM if grid_nm[0] <= nm <= grid_nm[-1]]:
            fixed["earlier"] = np.unique(nearest(grid_nm, np.array(earlier_nm)))
        if 2 * len(grid_nm) < len(features):  # With fewer spectra, the discriminant only learns their noise.
            fixed["all"] = np.arange(len(grid_nm))
        chosen |= fixed
        scores = score_methods(features, picks, classes, count, methods, fixed, repeats) if repeats else {}
        accuracies = {name: [score.balanced_accuracy for score in each] for name, each in scores.items()}
    for method, bands in chosen.items():
        each = accuracies.get(method, [np.nan])
        yield Selection(
            resampling.name, method, grid_nm[bands].tolist(), float(np.mean(each)), float(np.std(each))
        )


_BY_COMPONENT = (Axis.of("component", range(1, COMPONENTS + 1)),)
_SCHEMA = Schema(
    "bands",
    (
        *(Column(name, "str") for name in ("resampling", "group_by", "group")),
        Column("wavelength", units="nm"),
        *(Column(method, "i4", description="how often the band was picked") for method in PAPER_METHODS),
        *(
            Column(f"{method}_{part}", dtype, axes=_BY_COMPONENT)
            for method in PAPER_METHODS[:2]
            for part, dtype in (("loading", "f8"), ("picked", "u1"), ("share", "f8"))
        ),
    ),
)


def _rows(resampling: Resampling, by: str, group: str, found: Histograms) -> Table:
    bands = len(resampling.wavelengths_nm)
    texts = {"resampling": resampling.name, "group_by": by, "group": group}
    arrays = {name: np.full(bands, text) for name, text in texts.items()} | found.counts
    for method, components in found.components.items():
        shares = np.repeat(components.variance_shares[:, None], bands, axis=1)
        parts = {
            "loading": (components.loadings, np.nan),
            "picked": (components.picks(), 0),
            "share": (shares, np.nan),
        }
        for part, (values, absent) in parts.items():
            padding = ((0, COMPONENTS - len(values)), (0, 0))
            arrays[f"{method}_{part}"] = np.pad(values, padding, constant_values=absent).T
    return Table(_SCHEMA, {"wavelength": resampling.wavelengths_nm, **arrays})
