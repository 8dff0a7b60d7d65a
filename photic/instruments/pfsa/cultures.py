"""Gather labelled particles to train on: their features, their classes, and what is left out."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from photic.dsp.pulse_names import FEATURE_NAMES, MEAN_NAMES
from photic.errors import PhoticError, UsageError
from photic.formats.bundle import check_conditions
from photic.formats.label_spelling import first_spellings, label_key
from photic.instruments.pfsa.particle_files import Source, locate, read_table_file
from photic.instruments.pfsa.particles import Particles, Sample, describe_incomplete, join
from photic.instruments.pfsa.taxonomy import Classes
from photic.models.grouping import encode, group_rows
from photic.models.particles.blanks import LEAST_BLANK_PARTICLES, find_look_alikes
from photic.models.particles.classifier import UNKNOWN
from photic.models.particles.examples import Examples

Labelled = Source | tuple[str, Source]
"""A source whose particles carry their labels, or a label and the source that is all of it."""

OTHER_MEAN_NAMES = ("I", "Q", "U", "V", "P", "ch5")  # As published tables from such instruments have them.
_MOST_INCOMPLETE = 0.1
_LEAST_STEPS = 20  # Chance cannot keep a measurement from falling for so many rows.


@dataclass(frozen=True)
class Cultures:
    examples: Examples
    look_alikes: dict[str, int]
    """By label, how many particles were left out because they look like a blank's."""
    notes: list[str]


def gather(
    sources: Iterable[Labelled], blanks: Iterable[Source], features: str | Sequence[str], classes: Classes
) -> Cultures:
    notes: list[str] = []
    read = [found for source in sources for found in _read(source, notes)]
    read += [(None, particles) for source in blanks for particles in _read_blank(source)]
    samples = [particles for label, particles in read if label]
    if not samples:
        raise PhoticError("There are no labelled particles. Give LABEL=FILE, or record samples with --label.")
    labels = first_spellings(label for label, _ in read if label)
    class_of = classes.assign(list(dict.fromkeys(labels)))
    names = choose_features(samples, features, notes)
    rows = [_complete_rows(particles, names, notes) for particles in samples]
    blank = _pool([particles for label, particles in read if not label], names, notes)
    look_alikes: Counter[str] = Counter()
    for position, label in enumerate(labels):
        # A non-algal class keeps its look-alikes, since the medium's dirt is non-algal too.
        if len(blank) and len(rows[position]) and classes.is_algal(class_of[label]):
            kept = _unlike_blank(rows[position], blank, names, samples[position].source)
            look_alikes[label] += len(rows[position]) - len(kept)
            rows[position] = kept
    sizes = [len(part) for part in rows]
    every = [particles for _, particles in read]
    examples = Examples(
        np.vstack(rows),
        names,
        labels=np.repeat([class_of[label] for label in labels], sizes),
        kinds=np.repeat(labels, sizes),
        recordings=np.repeat(np.arange(len(rows)), sizes),
        non_algal=[name for name in class_of.values() if not classes.is_algal(name)],
        simulated=any(particles.simulated for particles in every),
        conditions=_conditions(every),
    )
    return Cultures(examples, dict(look_alikes), notes)


def _unlike_blank(rows: np.ndarray, blank: np.ndarray, names: list[str], source: str) -> np.ndarray:
    if (is_alike := find_look_alikes(rows, blank, names)).all():
        raise PhoticError(f"Every particle of {source} looks like the blank's.")
    return rows[~is_alike]


def choose_features(samples: Sequence[Particles], wanted: str | Sequence[str], notes: list[str]) -> list[str]:
    """`pfec` is a PFSA's 38, or else every numeric column, as is `all`; `pac` is the six means."""
    if not isinstance(wanted, str):
        return list(dict.fromkeys(wanted))
    first = samples[0]
    if wanted == "pac":
        published = [first.find(name) for name in OTHER_MEAN_NAMES]
        return list(map(str, published) if all(published) else MEAN_NAMES)
    if wanted not in ("pfec", "all"):
        raise UsageError(f"Features are pfec, pac, all, or a list of columns; not '{wanted}'.")
    is_from_a_pfsa = sum(bool(first.find(name)) for name in FEATURE_NAMES) > len(FEATURE_NAMES) / 2
    if wanted == "pfec" and is_from_a_pfsa:
        return list(FEATURE_NAMES)
    names = first.feature_names()
    for other in samples[1:]:
        names += [name for name in other.feature_names() if not first.find(name) and name not in names]
    if counters := _never_falling(samples, names):
        notes.append(
            f"Not used as features, since they never fall within a sample: {', '.join(counters)}. "
            "If they are measurements, put the rows in the order of measurement."
        )
    if not (measured := [name for name in names if name not in counters]):
        raise PhoticError(f"{first.source} has no columns of measured numbers to use as features.")
    return measured


def _never_falling(samples: Sequence[Particles], names: Sequence[str]) -> list[str]:
    """Counters, clocks, settings and class codes. They give the class away, and say nothing of a particle."""
    if not names:
        return []
    falls, steps = np.zeros((2, len(names)), int)
    for features in (particles.features(names) for particles in samples):
        falls += (features[1:] < features[:-1]).sum(axis=0)
        steps += (np.isfinite(features[1:]) & np.isfinite(features[:-1])).sum(axis=0)
    return np.array(names)[(falls == 0) & (steps >= _LEAST_STEPS)].tolist()


def _read(labelled: Labelled, notes: list[str]) -> Iterator[tuple[str | None, Particles]]:
    """Each sample's label and particles. A blank has no label."""
    label, source = labelled if isinstance(labelled, tuple) else (None, labelled)
    path, name = locate(source)
    if path.is_dir():
        yield from _read_recording(path, name, label, notes)
        return
    table = read_table_file(path)
    for sample, rows in table.samples(notes):
        particles = table.take(rows, sample)
        yield from [(label, particles)] if label else _by_label(particles, notes)


def _by_label(particles: Particles, notes: list[str]) -> Iterator[tuple[str, Particles]]:
    if (column := particles.true_label_column()) is None:
        raise PhoticError(f"{particles.source} has no 'label' column of true classes. Give it as LABEL=FILE.")
    labels, codes = particles.texts(column)
    keys = np.array([label_key(label) for label in labels])
    for rows in group_rows(encode(keys)[1][codes]):
        first = codes[rows[0]]
        if (key := keys[first]) in ("", UNKNOWN):
            notes.append(f"{particles.source}: left out {len(rows):,} rows whose label is {key or 'empty'}.")
        else:
            yield labels[first], particles.take(rows)


def _read_recording(
    folder: Path, name: str | None, label: str | None, notes: list[str]
) -> Iterator[tuple[str | None, Particles]]:
    from photic.instruments.pfsa.recordings import Recording

    recording = Recording(folder, name)
    if label and not recording.has_samples:
        yield from ((label, particles) for particles in _joined(recording.every_particle()))
        return
    notes += [f"Left out sample '{sample.name}', which was cut short." for sample in recording.cut_short]
    chosen = [s for s in recording.samples if (s.label or label) and (s.kind == "sample" or name is not None)]
    if label and name is None and len({label_key(sample.label) for sample in chosen}) > 1:
        raise PhoticError(
            f"{folder} holds samples with different labels. Name one, as {label}={folder}#NAME."
        )
    if not chosen:
        raise PhoticError(
            f"{folder} holds no labelled sample. Record one with --label, or give LABEL={folder}#NAME."
        )
    chosen = _without_swamped(chosen, notes)
    blanks = [s for s in Recording(folder).samples if s.kind == "blank"]
    blanks = [blank for blank in blanks if blank.number not in {sample.number for sample in chosen}]
    found = _joined(recording.particles([*chosen, *blanks]))
    seen = {particles.sample for particles in found}
    notes += [f"Sample '{sample.name}' has no particles." for sample in chosen if sample not in seen]
    for particles in found:
        yield None if particles.sample in blanks else label or particles.sample.label, particles


def _without_swamped(samples: Sequence[Sample], notes: list[str]) -> list[Sample]:
    kept = [sample for sample in samples if not sample.is_swamped]
    for sample in (sample for sample in samples if sample.is_swamped):
        problem = f"Sample '{sample.name}' was too dense to count, so its pulses are crowds"
        if label_key(sample.label) not in {label_key(other.label) for other in kept}:
            raise PhoticError(f"{problem}. Dilute it, and record it again with the same label.")
        notes.append(f"{problem}. It is left out.")
    return kept


def _read_blank(source: Source) -> list[Particles]:
    path, name = locate(source)
    if not path.is_dir():
        return [read_table_file(path)]
    from photic.instruments.pfsa.recordings import Recording

    recording = Recording(path, name)
    if not (blanks := [sample for sample in recording.samples if sample.kind == "blank" or name is not None]):
        raise PhoticError(f"{path} holds no blank. Record one with: photic send pfsa blank")
    return _joined(recording.particles(blanks))


def _joined(pieces: Iterable[Particles]) -> list[Particles]:
    by_sample: dict[Sample, list[Particles]] = {}
    for piece in pieces:
        by_sample.setdefault(piece.sample, []).append(piece)
    return [join(run) for run in by_sample.values()]


def _complete_rows(particles: Particles, names: Sequence[str], notes: list[str]) -> np.ndarray:
    features = particles.features(names)
    is_complete = np.isfinite(features).all(axis=1)
    if not is_complete.all():
        first = particles.first_incomplete(features, names)
        problem = describe_incomplete(particles.source, int(np.sum(~is_complete)), len(particles), first)
        if is_complete.mean() < 1 - _MOST_INCOMPLETE:
            raise PhoticError(f"{problem}. Fill them in, or choose other columns with --features.")
        notes.append(f"{problem}. They are left out.")
    return features[is_complete]


def _pool(blanks: Sequence[Particles], names: Sequence[str], notes: list[str]) -> np.ndarray:
    rows = np.vstack([np.empty((0, len(names)), np.float32), *(blank.features(names) for blank in blanks)])
    rows = rows[np.isfinite(rows).all(axis=1)]
    if blanks and len(rows) < LEAST_BLANK_PARTICLES:
        notes.append(f"The blank has only {len(rows)} particles, too few to know their look-alikes by.")
        return rows[:0]
    return rows


def _conditions(samples: Sequence[Particles]) -> dict[str, Any]:
    agreed: dict[str, Any] = {}
    for particles in samples:
        try:
            check_conditions(agreed, particles.conditions, "an earlier sample")
        except PhoticError as error:
            raise PhoticError(f"{particles.source} cannot be trained on with the rest: {error}") from error
        agreed |= {name: value for name, value in particles.conditions.items() if value is not None}
    return agreed
