"""`photic asd train` and `classify`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from photic.calibration.asd.bands import WETLAND_RANGE_NM
from photic.dsp.resample import apply_matrix
from photic.errors import PhoticError, UsageError, check_choice
from photic.formats.asd.library import Library
from photic.formats.paths import Paths
from photic.formats.simulated import SIMULATED
from photic.formats.table import Column, Schema, Table
from photic.instruments.asd.outcome import Destinations, Outcome
from photic.instruments.asd.survey import check_counts, find_classes, load_survey, score_methods
from photic.models.band_selection import PAPER_METHODS, SUPERVISED_METHODS, choose_bands, derivative_picks
from photic.models.class_scores import ClassScores
from photic.models.species import SpeciesClassifier, fit_species, load_species
from photic.pipelines.asd.records import LABEL_NAMES
from photic.pipelines.asd.streams import CLASS

METHODS = (*SUPERVISED_METHODS, *PAPER_METHODS, "all")


@dataclass(frozen=True)
class Training:
    classifier: SpeciesClassifier
    scores: ClassScores
    """On held-out patches, summed over the repeats."""
    repeats: int
    failures: list[str]
    notes: list[str]


def train(
    inputs: Paths | Library,
    output: str | Path | None = None,
    *,
    labels: str | Path | None = None,
    class_column: str = "species",
    classes: Sequence[str] | None = None,
    range_nm: tuple[float, float] = WETLAND_RANGE_NM,
    bands: str | Path | int = 48,
    method: str = "separability",
    count: int = 8,
    repeats: int = 10,
    plot: str | Path | None = None,
) -> Training:
    """Resample to `bands`, choose `count` of them by `method`, and fit an equal-prior discriminant."""
    check_counts(count, repeats)
    check_choice("method", method, METHODS)
    if not repeats:
        raise UsageError("A model is scored at least once, so repeats must be 1 or more.")
    survey = load_survey(inputs, labels)
    destinations = Destinations(output, plot, [*survey.files, bands], [Path(output or "").suffix.lower()])
    covered_nm = survey.prepare(range_nm, class_column, classes)
    band_set, matrix = survey.band_set(bands, (range_nm, covered_nm))
    features = apply_matrix(survey.library.spectra, matrix)
    survey.keep(is_whole := np.isfinite(features).all(axis=1), "they lack some bands")
    known = find_classes(survey, class_column)
    features = features[is_whole][known.rows]
    if method != "all" and features.shape[1] < 4:
        raise UsageError("There are too few bands to choose from. Use --method all.")
    methods, fixed = ((), {"all": np.arange(features.shape[1])}) if method == "all" else ((method,), {})
    picks = derivative_picks(features, band_set.centres_nm) if methods else np.zeros(features.shape, int)
    chosen = (choose_bands(features, picks, known.codes, count, methods) | fixed)[method]
    if not len(chosen):
        raise PhoticError(f"{survey.library.source}: the spectra of each class are all the same.")
    repeated = score_methods(features, picks, known, count, methods, fixed, repeats)[method]
    scores = ClassScores(known.names, known.names, np.sum([each.confusion for each in repeated], axis=0))
    notes = {"method": method, "spectra": len(features), "balanced_accuracy": float(scores.balanced_accuracy)}
    classifier = fit_species(
        features[:, chosen],
        band_set.take(chosen),
        known.names,
        known.codes,
        known.patches,
        simulated=survey.library.simulated,
        notes=notes,
    )
    training = Training(classifier, scores, repeats, survey.failures, survey.notes)
    if destinations.output:
        classifier.save(destinations.output)
    if destinations.plot:
        from photic.instruments.asd.plots import draw_training

        draw_training(training, survey.library.take(known.rows), known.codes, destinations.plot)
    return training


def classify(
    inputs: Paths | Library, output: str | Path | None = None, *, model: str | Path | SpeciesClassifier
) -> Outcome:
    """Label each spectrum of a table, or of ASD files. One that is saturated, or has holes, gets no label."""
    classifier = model if isinstance(model, SpeciesClassifier) else load_species(model)

    def features_of(block: Library) -> np.ndarray:
        try:
            return classifier.features(block.wavelengths_nm, block.spectra)
        except PhoticError as error:
            raise PhoticError(f"{block.source} does not suit the model: {error}") from None

    survey = load_survey(inputs, resample=features_of)
    library, destinations = survey.library, Destinations(output, None, [*survey.files, model])
    classifier.check_use(simulated=library.simulated)
    features = np.where(survey.is_saturated()[:, None], np.nan, library.spectra)
    with threadpool_limits(1):  # Over such small products, BLAS's threads only wait for each other.
        labels, probabilities, is_unfamiliar = classifier.classify_features(features)
    columns = {
        Column("id", "str"): library.names,
        **{Column(name, "str"): library.labels[name] for name in LABEL_NAMES if name in library.labels},
        CLASS[0]: labels,
        CLASS[1]: probabilities,
        Column("unfamiliar", "u1", description="1 if unlike every training spectrum"): is_unfamiliar,
        **({SIMULATED: np.ones(len(labels))} if library.simulated else {}),
    }
    attrs = {"model": classifier.id, "simulated": str(library.simulated).lower()}
    table = Table(Schema("classes", tuple(columns), attrs=attrs), {c.name: v for c, v in columns.items()})
    if is_unfamiliar.any():
        survey.notes.append(
            f"{np.count_nonzero(is_unfamiliar)} spectra are unlike any in training: doubt their labels."
        )
    destinations.write(table)
    return Outcome(table, survey.failures, survey.notes)
