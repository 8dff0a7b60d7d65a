"""A labelled library of reflectance, made ready for band selection and classification."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from photic.calibration.asd.bands import BandSet, parse_bands
from photic.dsp.resample import even_positions
from photic.errors import PhoticError, UsageError
from photic.formats.asd.files import find_files, holds_spectra, is_copy
from photic.formats.asd.labels import read_labels
from photic.formats.asd.library import Library, library_from_table, scan_library
from photic.formats.paths import Paths, as_paths
from photic.instruments.asd.process import process
from photic.models.band_selection import held_out_predictions, patch_folds
from photic.models.class_scores import ClassScores, score_classes
from photic.pipelines.asd.streams import flag_bits
from photic.threads import map_on_cores

FOLDS = 5
_MOST_FRACTION, _MOST_PERCENT = 1.5, 150
_LEVEL_BANDS = 50
_BRIGHT_SHARE = 0.25  # The scale is judged by more than this share of the values.
_THREADED_SIZE = 50_000  # Over smaller arrays, threads only fight for the interpreter.


@dataclass
class Survey:
    library: Library
    """As fractions, whatever the file held."""
    files: list[Path] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def keep(self, is_kept: np.ndarray, reason: str = "") -> None:
        if reason and not is_kept.all():
            example = self.library.names[~is_kept][0]
            self.notes.append(f"Left out {np.count_nonzero(~is_kept)} spectra, such as {example}: {reason}.")
        if not is_kept.any():
            raise PhoticError(
                f"{self.library.source} has no spectrum left: {reason or 'none is of those classes'}."
            )
        if not is_kept.all():
            self.library = self.library.take(is_kept)

    def is_saturated(self) -> np.ndarray:
        return self.library.flags & flag_bits(["saturated"]) > 0

    def prepare(
        self, range_nm: tuple[float, float], column: str, classes: Sequence[str] | None
    ) -> tuple[float, float]:
        """Keep the usable spectra of the classes wanted, and return the part of the range that they cover."""
        grid_nm = self.library.wavelengths_nm
        if not 0 < range_nm[0] < range_nm[1] or np.count_nonzero(inside := within(grid_nm, range_nm)) < 4:
            raise UsageError(
                f"{self.library.source} covers {grid_nm[0]:g}-{grid_nm[-1]:g} nm, "
                f"with too few bands in {range_nm[0]:g}-{range_nm[1]:g} nm."
            )
        if classes:
            known = np.char.lower(self.require(column))
            if absent := [name for name in classes if name.lower() not in known]:
                raise UsageError(f"No spectrum has the {column} '{absent[0]}'.")
            self.keep(np.isin(known, [name.lower() for name in classes]))
        self.keep(~is_copy(self.library.names.tolist()), "they are ViewSpec's copies of others")
        self.keep(~self.is_saturated(), "they are saturated")
        is_whole = np.isfinite(self.library.spectra).all(axis=1, where=inside)
        self.keep(is_whole, "they have holes within the range")
        covered_nm = float(max(range_nm[0], grid_nm[0])), float(min(range_nm[1], grid_nm[-1]))
        if covered_nm != tuple(range_nm):
            self.notes.append(f"The spectra cover only {covered_nm[0]:g}-{covered_nm[1]:g} nm of the range.")
        return covered_nm

    def require(self, column: str) -> np.ndarray:
        if (values := self.library.label(column)) is None:
            known = ", ".join(list(self.library.labels)[:12]) or "none"
            raise PhoticError(
                f"{self.library.source} has no labels '{column}' (it has: {known}). "
                "Give --labels, or name the column with --class-column."
            )
        return values

    def band_set(
        self, given: str | Path | int, ranges_nm: Sequence[tuple[float, float]]
    ) -> tuple[BandSet, np.ndarray]:
        """The bands and their matrix, over the first of the ranges that the spectra allow."""
        for range_nm in ranges_nm:
            bands = parse_bands(given, range_nm)
            try:
                return bands, bands.matrix(self.library.wavelengths_nm)
            except PhoticError as error:
                problem = error
        raise PhoticError(f"{self.library.source}: {problem}")


def within(wavelengths_nm: np.ndarray, range_nm: tuple[float, float]) -> np.ndarray:
    return (wavelengths_nm >= range_nm[0]) & (wavelengths_nm <= range_nm[1])


def load_survey(
    inputs: Paths | Library,
    labels: str | Path | None = None,
    resample: Callable[[Library], np.ndarray] = lambda block: block.spectra,
) -> Survey:
    """From one table, or from ASD files and folders, which are processed with the defaults.

    Of each block of spectra only what `resample` gives is held, so a table may be of any length.
    """

    def work(block: Library) -> tuple[np.ndarray, np.ndarray]:
        return resample(block), _levels(block)

    paths, label_files = [] if isinstance(inputs, Library) else as_paths(inputs), as_paths(labels or ())
    if isinstance(inputs, Library):
        library, blocks = inputs, [work(inputs)]
    elif len(paths) == 1 and not paths[0].is_dir() and not holds_spectra(paths[0]):
        library, blocks = scan_library(paths[0], "reflectance", work)
    else:
        outcome = process(files := find_files(paths), labels=labels)
        library = library_from_table(outcome.table, "reflectance", str(paths[0]))
        library = replace(library, spectra=resample(library))
        return Survey(library, files + label_files, outcome.failures, outcome.notes)
    if labels:
        library = replace(library, labels=library.labels | read_labels(Path(labels), list(library.names)))
    parts, levels = zip(*blocks, strict=True)
    spectra, notes = np.vstack(parts) if len(parts) > 1 else parts[0], []
    if _is_percent(np.concatenate(levels), library.source):
        spectra, notes = spectra / 100, ["The reflectance is in percent, and was divided by 100."]
    return Survey(replace(library, spectra=spectra), paths + label_files, notes=notes)


def _levels(library: Library) -> np.ndarray:
    """Each row's values at a few wavelengths."""
    quiet = within(library.wavelengths_nm, (400, 1300))  # Clear of the water-vapour bands, which hold noise.
    bands = np.flatnonzero(quiet) if quiet.any() else np.arange(len(quiet))
    return library.spectra[:, bands[even_positions(len(bands), _LEVEL_BANDS)]]


def _is_percent(levels: np.ndarray, source: str) -> bool:
    bright = _BRIGHT_SHARE * np.count_nonzero(np.isfinite(levels))
    if len(too_high := levels[levels > _MOST_PERCENT]) > bright:
        raise PhoticError(
            f"{source} holds values near {np.median(too_high):.0f}: not reflectance, even in percent."
        )
    return bool(np.count_nonzero(levels > _MOST_FRACTION) > bright)


@dataclass(frozen=True)
class Classes:
    """The spectra that can be scored: those of classes with two patches or more."""

    rows: np.ndarray
    names: tuple[str, ...]
    codes: np.ndarray
    patches: np.ndarray


def find_classes(survey: Survey, column: str) -> Classes:
    library, species = survey.library, survey.require(column)
    blank = np.full(len(species), "")
    site, patch = (blank if (found := library.label(name)) is None else found for name in ("site", "patch"))
    numbers: dict[object, int] = {}
    keys = (key if key[2] else row for row, key in enumerate(zip(species, site, patch, strict=True)))
    patches = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
    names, counts = np.unique(species[np.unique(patches, return_index=True)[1]], return_counts=True)
    has_patches = bool((patch != "").any())
    unit = "patch" if has_patches else "spectrum"
    if lone := [name for name in names[counts < 2] if name]:
        survey.notes.append(
            f"Classes with one {unit} cannot be tested, and are left out: {', '.join(lone[:20])}."
        )
    kept = names[(counts >= 2) & (names != "")]
    if len(kept) < 2:
        raise PhoticError(f"{library.source} needs two classes or more, each with more than one {unit}.")
    if not has_patches:
        survey.notes.append(
            "With no patch column each spectrum counts as a patch; replicates would flatter the scores."
        )
    rows = np.flatnonzero(np.isin(species, kept))
    return Classes(rows, tuple(kept.tolist()), np.searchsorted(kept, species[rows]), patches[rows])


def score_methods(
    features: np.ndarray,
    derivative: np.ndarray,
    classes: Classes,
    count: int,
    methods: tuple[str, ...],
    fixed: Mapping[str, np.ndarray],
    repeats: int,
) -> dict[str, list[ClassScores]]:
    """Each method's scores in each repeat of five-fold cross-validation over whole patches."""

    def predict(fold_of_row: np.ndarray) -> dict[str, np.ndarray]:
        return held_out_predictions(features, derivative, classes.codes, fold_of_row, count, methods, fixed)

    folds = list(patch_folds(classes.codes, classes.patches, FOLDS, repeats))
    predictions = list(
        map_on_cores(predict, folds, most_threads=1 if features.size < _THREADED_SIZE else None)
    )
    return {
        name: [score_classes(classes.codes, predicted[name], classes.names) for predicted in predictions]
        for name in predictions[0]
    }


def check_counts(count: int, repeats: int) -> None:
    if not (1 <= count <= 100 and 0 <= repeats <= 1000):
        raise UsageError("Choose 1 to 100 bands, and up to 1000 repeats.")
