"""The sample report: what each sample holds, and how that compares with microscopy."""

import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from photic.calibration.beads import BeadCalibration, load_beads
from photic.errors import PhoticError, UsageError
from photic.formats.output import write_tables
from photic.formats.table import Table
from photic.instruments.pfsa.composition import Composition, algal_labels, shares_table
from photic.instruments.pfsa.labelling import LabelCounts, Labeller
from photic.instruments.pfsa.microscopy import Comparison, compare, comparison_tables
from photic.instruments.pfsa.particle_files import Source, locate, with_pieces
from photic.instruments.pfsa.particles import MAX_SAMPLES, Particles, Sample, join
from photic.models.particles.classifier import Classifier, load_classifier
from photic.models.particles.concentration import total_per_ml
from photic.progress import Progress, no_progress

_COMPARISON_FILES = ("comparison.csv", "agreement.csv", "comparison.png")


@dataclass(frozen=True)
class Report:
    model: Classifier
    samples: list[Composition]
    shares: Table
    """As in `shares.csv`: a row for each sample and label."""
    comparisons: list[Comparison]
    simulated: bool
    notes: list[str]


def report(
    sources: Iterable[Source] | Source,
    model: str | Path,
    output: str | Path,
    *,
    reference: str | Path | None = None,
    beads: str | Path | None = None,
    non_algal: Sequence[str] = (),
    simulated: bool = False,
    progress: Progress = no_progress,
) -> Report:
    """Classify samples, and write their shares as a table and a picture in the folder `output`.

    A source is a table, a data folder or `FOLDER#NAME`. `reference` is a microscopy or chlorophyll
    table. `beads` replaces the station's bead calibration. `non_algal` adds to the model's list.
    """
    from photic.instruments.pfsa import report_plots

    listed, folder = [sources] if isinstance(sources, str | Path) else list(sources), Path(output)
    if folder.is_file() or not folder.parent.is_dir():
        raise UsageError(f"Cannot make the folder {folder}. Name a new or existing folder.")
    labeller = Labeller(load_classifier(model), simulated)
    is_algal = algal_labels(labeller.model, non_algal)
    calibration = load_beads(beads) if beads else None
    counts = _count(listed, labeller, progress)
    if calibration and any(sample.counting is None for sample in counts):
        labeller.notes.append(
            "Tables do not say how long they took, so only recorded samples get a concentration."
        )
    names = _distinct_names(list(counts))
    samples = [
        _compose(name, sample, counts[sample], labeller.model, is_algal, calibration)
        for name, sample in zip(names, counts, strict=True)
    ]
    comparisons = (
        compare(samples, labeller.model, is_algal, Path(reference), labeller.notes) if reference else []
    )
    shares = shares_table(samples, labeller.model, labeller.simulated)
    inputs = [locate(path)[0] for path in (*listed, model, reference, beads) if path]
    folder.mkdir(exist_ok=True)
    write_tables(shares, folder / "shares.csv", inputs=inputs)
    report_plots.draw_shares(folder / "shares.png", samples, labeller.model, labeller.simulated)
    pairs_path, agreement_path, picture_path = (folder / name for name in _COMPARISON_FILES)
    if comparisons:
        pairs, agreement = comparison_tables(comparisons, labeller.simulated)
        write_tables(pairs, pairs_path, inputs=inputs)
        write_tables(agreement, agreement_path, inputs=inputs)
        report_plots.draw_comparisons(picture_path, comparisons, labeller.simulated)
    elif picture_path.exists():
        labeller.notes.append(f"The comparison in {folder} is from an earlier report.")
    return Report(labeller.model, samples, shares, comparisons, labeller.simulated, labeller.notes)


def _count(sources: Sequence[Source], labeller: Labeller, progress: Progress) -> dict[Sample, LabelCounts]:
    counts: dict[Sample, LabelCounts] = {}
    for done, source in enumerate(sources):
        path, name = locate(source)
        part = _part_of(progress, done, len(sources))
        if path.is_dir():
            counts |= _count_recording(path, name, labeller, part)
        else:
            counts |= with_pieces(path, labeller.model.feature_names, partial(_count_table, labeller), part)
        if len(counts) > MAX_SAMPLES:
            raise PhoticError(f"With {source} there are over {MAX_SAMPLES:,} samples, a report's limit.")
    if not counts:
        raise PhoticError(
            "There is no finished sample to report on. Record one with: photic send pfsa sample NAME"
        )
    return counts


def _part_of(progress: Progress, number: int, parts: int) -> Progress:
    return lambda done, total: progress(number + done / (total or 1), parts)


def _count_table(labeller: Labeller, pieces: Iterator[Particles]) -> dict[Sample, LabelCounts]:
    """Only the whole table shows whether its `sample` column names samples or numbers rows."""
    kept = [(labelled.particles.without_features(), labelled.codes) for labelled in labeller.label(pieces)]
    whole, codes = join([particles for particles, _ in kept]), np.concatenate([codes for _, codes in kept])
    counts = {}
    for sample, rows in whole.samples(labeller.notes):
        counts[sample] = LabelCounts.zero(labeller.model)
        counts[sample].add(whole.take(rows), codes[rows])
    return counts


def _count_recording(
    folder: Path, name: str | None, labeller: Labeller, progress: Progress
) -> dict[Sample, LabelCounts]:
    from photic.instruments.pfsa.recordings import Recording

    recording = Recording(folder, name)
    labeller.notes += [
        f"Left out sample '{sample.name}', which was cut short." for sample in recording.cut_short
    ]
    samples = [sample for sample in recording.samples if sample.kind == "sample" or name is not None]
    # A culture that the model was trained on is no field sample.
    samples = [sample for sample in samples if not sample.label] or samples
    counts = {sample: LabelCounts.zero(labeller.model) for sample in samples}  # Clean water is a result too.
    read = partial(recording.particles, samples) if recording.has_samples else recording.every_particle
    for particles, codes, *_ in labeller.label(read(progress)):
        counts.setdefault(particles.sample, LabelCounts.zero(labeller.model)).add(particles, codes)
    return counts


def _distinct_names(samples: Sequence[Sample]) -> list[str]:
    """Repeats of a name are numbered: `pond`, `pond (2)`."""
    seen: Counter[str] = Counter()
    names = []
    for sample in samples:
        seen[sample.name] += 1
        names.append(sample.name + f" ({seen[sample.name]})" * (seen[sample.name] > 1))
    return names


def _compose(
    name: str,
    sample: Sample,
    counts: LabelCounts,
    model: Classifier,
    is_algal: np.ndarray,
    beads: BeadCalibration | None,
) -> Composition:
    counting, per_ml = sample.counting, sample.per_ml
    flags = [flag for flag in sample.flags if flag != "model_changed"]
    if beads and counting:
        beads.check(json.loads(sample.attrs["conditions"]), simulated=sample.attrs["simulated"] == "true")
        per_ml, is_lower_bound = total_per_ml(beads, counting, sample.is_swamped)
        flags = [flag for flag in flags if flag != "lower_bound"] + ["lower_bound"] * is_lower_bound
    busy_share = counting.busy_s / counting.live_s if counting and counting.live_s else counts.busy_share
    is_swamped = not sample.has_true_pulses or bool(beads and counting and beads.is_swamped(counting))
    shares = model.shares(counts.by_label * (not is_swamped), busy_share)
    per_ml = math.nan if "no_flow" in flags else per_ml
    class_per_ml = np.full(len(model.labels), np.nan)
    if (used := beads or sample.beads) and counting and math.isfinite(per_ml) and not is_swamped:
        class_per_ml = used.class_per_ml(counting, shares.share)
    return Composition(
        name, sample.name, counts.by_label, shares, shares.among(is_algal), per_ml, class_per_ml, tuple(flags)
    )
