"""Label the particles of a table or a recording."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from photic.errors import PhoticError
from photic.formats.bundle import check_conditions
from photic.formats.fcs import write_fcs
from photic.formats.output import write_tables
from photic.formats.simulated import SIMULATED
from photic.formats.table import Column, Schema, Table, conform
from photic.formats.table_layout import name_key
from photic.instruments.pfsa.particle_files import Particles, Source, locate, read_table_file
from photic.models.class_scores import ClassScores, score_classes
from photic.models.particles.classifier import Classifier, load_classifier
from photic.models.particles.shares import Shares
from photic.progress import Progress, no_progress

_RESULTS = ("label", "probability", "model")


@dataclass
class LabelCounts:
    by_label: np.ndarray
    overlapped: float = 0.0
    """About how many of the pulses hid another particle."""
    is_swamped: bool = False

    def add(self, particles: Particles, codes: np.ndarray) -> None:
        self.by_label += np.bincount(codes, minlength=len(self.by_label))
        self.overlapped += len(codes) * particles.busy_share()
        self.is_swamped |= particles.sample.is_swamped

    @property
    def busy_share(self) -> float:
        return self.overlapped / max(self.by_label.sum(), 1)


@dataclass
class Labeller:
    """Runs a model on particles that suit it, and keeps account."""

    model: Classifier
    simulated: bool = False
    """Whether any of the particles were simulated."""
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._is_declared_simulated = self.simulated

    def label(self, particles: Particles) -> tuple[np.ndarray, np.ndarray]:
        model, is_simulated = self.model, self._is_declared_simulated or particles.simulated
        features = particles.features(model.feature_names)
        if model.simulated and not is_simulated:
            raise PhoticError(
                f"Model {model.id} was trained on a simulator, so it cannot label real particles. "
                f"If {particles.source} is simulated too, add --simulated."
            )
        self.simulated |= is_simulated
        check_conditions(model.conditions, particles.conditions, f"Model {model.id}")
        crowds = f"{particles.source} was too dense to count, so its pulses are crowds. Dilute it."
        if particles.sample.is_swamped and crowds not in self.notes:
            self.notes.append(crowds)
        is_complete = np.isfinite(features).all(axis=1)
        if not is_complete.all() and "calibration" not in particles.table.schema:  # A PFSA flags its own.
            problem = particles.describe_incomplete(features, model.feature_names)
            if not is_complete.any():
                raise PhoticError(f"{problem}, so none can be classified.")
            self.notes.append(f"{problem}. They are labelled unknown.")
        return model.predict(features)


@dataclass(frozen=True)
class Classified:
    model: Classifier
    counts: np.ndarray
    """How many particles were given each of the model's labels."""
    shares: Shares
    scores: ClassScores | None
    """Against the true labels, if the particles had any that the model knows."""
    simulated: bool
    notes: list[str]


def classify(
    source: Source,
    model: str | Path,
    output: str | Path,
    *,
    simulated: bool = False,
    progress: Progress = no_progress,
) -> Classified:
    """Write the particles with `label`, `probability` and `model`, as CSV, HDF5 or FCS.

    `source` is a table, a station's data folder, or one sample as `FOLDER#NAME`. `simulated`
    says that it is, where it does not say so itself.
    """
    classifier = load_classifier(model)
    labeller = Labeller(classifier, simulated)
    counts = LabelCounts(np.zeros(len(classifier.labels), int))
    # One more row, for the particles whose true class is not known.
    confusion = np.zeros((len(classifier.labels),) * 2, int)

    def labelled() -> Iterator[Table]:
        for particles, table in _read(source, classifier, progress):
            codes, probability = labeller.label(particles)
            counts.add(particles, codes)
            confusion[:] += score_classes(
                _true_codes(particles, classifier), codes, classifier.labels
            ).confusion
            yield _with_labels(table, particles, labeller, codes, probability)

    write_tables(labelled(), output, inputs=[locate(source)[0], Path(model)], writers={".fcs": write_fcs})
    scores = (
        ClassScores(classifier.classes, classifier.labels, confusion[:-1]) if confusion[:-1].any() else None
    )
    shares = classifier.shares(counts.by_label * (not counts.is_swamped), counts.busy_share)
    return Classified(classifier, counts.by_label, shares, scores, labeller.simulated, labeller.notes)


def _read(source: Source, model: Classifier, progress: Progress) -> Iterator[tuple[Particles, Table]]:
    """Each piece, and the same rows under a schema that all the pieces share."""
    path, name = locate(source)
    if not path.is_dir():
        particles = read_table_file(path, model.feature_names)
        yield particles, particles.table
        return
    from photic.instruments.pfsa.recordings import Recording

    recording = Recording(path, name)
    schema = recording.schema()
    if name is not None and not any(
        sample.counting and sample.counting.pulses for sample in recording.samples
    ):
        raise PhoticError(f"{source} has no particles.")
    pieces = (
        recording.every_particle(progress)
        if name is None
        else recording.particles(recording.samples, progress)
    )
    for particles in pieces:
        # A running station may have begun a sample or changed its model since the schema was read.
        if not _fits(particles.table.schema, schema):
            return
        yield particles, conform(particles.table, schema)


def _fits(part: Schema, whole: Schema) -> bool:
    return all(c.name in whole and set(c.labels) <= set(whole[c.name].labels) for c in part.columns)


def _true_codes(particles: Particles, model: Classifier) -> np.ndarray:
    if (column := particles.true_label_column()) is None:
        return np.full(len(particles), len(model.classes))
    names, rows = np.unique(particles.text(column), return_inverse=True)
    codes = {name.casefold(): code for code, name in enumerate(model.classes)}
    return np.array([codes.get(name.casefold(), len(codes)) for name in names], int)[rows]


def _with_labels(
    table: Table, particles: Particles, labeller: Labeller, codes: np.ndarray, probability: np.ndarray
) -> Table:
    """An earlier model's results are replaced. The user's own `label` is kept, as `given_label`."""
    model = labeller.model
    columns, arrays = [], {"label": codes, "probability": probability, "model": np.zeros(len(codes))}
    for column in table.schema.columns:
        clashes = name_key(column.name) in _RESULTS
        if not (clashes and particles.is_classified):
            columns.append(replace(column, name=f"given_{name_key(column.name)}") if clashes else column)
            arrays[columns[-1].name] = table[column.name]
    columns += [
        Column("label", "u1", labels=model.labels),
        Column("probability", "f4", description="that the label is right"),
        Column("model", "u1", description="the model's id", labels=(model.id,)),
    ]
    attrs = dict(table.schema.attrs)
    if model.simulated and "simulated" not in table.schema:
        columns.append(SIMULATED)
        arrays["simulated"], attrs["simulated"] = np.ones(len(codes)), "true"
    return Table(replace(table.schema, columns=tuple(columns), attrs=attrs), arrays)
