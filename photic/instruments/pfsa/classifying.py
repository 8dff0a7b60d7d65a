"""Label the particles of a table or a recording."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile
from pathlib import Path

import numpy as np

from photic.errors import PhoticError
from photic.formats.fcs import write_fcs
from photic.formats.label_spelling import label_key
from photic.formats.names import name_key
from photic.formats.output import write_tables
from photic.formats.simulated import SIMULATED
from photic.formats.table import Column, Schema, Table, conform
from photic.instruments.pfsa.labelling import LabelCounts, Labeller
from photic.instruments.pfsa.particle_files import Source, locate, with_pieces
from photic.instruments.pfsa.particles import Particles
from photic.models.class_scores import ClassScores, score_classes
from photic.models.particles.classifier import Classifier, load_classifier
from photic.models.particles.shares import Shares
from photic.progress import Progress, no_progress

_RESULTS = ("label", "probability", "model")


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
    classifier, (path, name) = load_classifier(model), locate(source)
    job = partial(_classify, Labeller(classifier, simulated), output, [path, Path(model)])
    if path.is_dir():
        return job(*_recorded(path, name, progress))
    return with_pieces(path, classifier.feature_names, job, progress)


def _classify(
    labeller: Labeller,
    output: str | Path,
    inputs: list[Path],
    pieces: Iterator[Particles],
    schema: Schema | None = None,
) -> Classified:
    """`schema` holds the rows of every piece, where those differ."""
    model, counts = labeller.model, LabelCounts.zero(labeller.model)
    # One more row, for the particles whose true class is not known.
    confusion = np.zeros((len(model.labels),) * 2, int)

    def tables() -> Iterator[Table]:
        for particles, codes, probability, _ in labeller.label(pieces):
            counts.add(particles, codes)
            confusion[:] += score_classes(_true_codes(particles, model), codes, model.labels).confusion
            alike = replace(particles, table=conform(particles.table, schema)) if schema else particles
            yield _with_labels(alike, model, codes, probability)

    write_tables(tables(), output, inputs=inputs, writers={".fcs": write_fcs})
    scores = ClassScores(model.classes, model.labels, confusion[:-1]) if confusion[:-1].any() else None
    shares = model.shares(counts.by_label * (not counts.is_swamped), counts.busy_share)
    return Classified(model, counts.by_label, shares, scores, labeller.simulated, labeller.notes)


def _recorded(folder: Path, name: str | None, progress: Progress) -> tuple[Iterator[Particles], Schema]:
    from photic.instruments.pfsa.recordings import Recording

    recording = Recording(folder, name)
    schema = recording.schema()
    if name is None:
        pieces = recording.every_particle(progress)
    elif any(sample.counting and sample.counting.pulses for sample in recording.samples):
        pieces = recording.particles(recording.samples, progress)
    else:
        raise PhoticError(f"{folder}#{name} has no particles.")
    # A running station may have begun a sample or changed its model since the schema was read.
    return takewhile(lambda particles: _fits(particles.table.schema, schema), pieces), schema


def _fits(part: Schema, whole: Schema) -> bool:
    return all(c.name in whole and set(c.labels) <= set(whole[c.name].labels) for c in part.columns)


def _true_codes(particles: Particles, model: Classifier) -> np.ndarray:
    if (column := particles.true_label_column()) is None:
        return np.full(len(particles), len(model.classes))
    names, rows = particles.texts(column)
    codes = {label_key(name): code for code, name in enumerate(model.classes)}
    return np.array([codes.get(label_key(name), len(model.classes)) for name in names], int)[rows]


def _with_labels(
    particles: Particles, model: Classifier, codes: np.ndarray, probability: np.ndarray
) -> Table:
    """An earlier model's results are replaced. The user's own `label` is kept, as `given_label`."""
    table, is_classified = particles.table, particles.is_classified
    columns, arrays = [], {"label": codes, "probability": probability, "model": np.zeros(len(codes))}
    for column in table.schema.columns:
        clashes = name_key(column.name) in _RESULTS
        if not (clashes and is_classified):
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
