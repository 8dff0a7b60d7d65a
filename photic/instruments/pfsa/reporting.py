"""The sample report: what each sample holds, and how that compares with microscopy."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from photic.calibration.beads import BeadCalibration, load_beads
from photic.errors import PhoticError, UsageError
from photic.formats.output import write_tables
from photic.formats.table import Table
from photic.instruments.pfsa.classifying import LabelCounts, Labeller
from photic.instruments.pfsa.composition import Composition, algal_labels, shares_table
from photic.instruments.pfsa.microscopy import Comparison, compare, comparison_tables
from photic.instruments.pfsa.particle_files import Particles, Sample, Source, locate, read_table_file
from photic.models.particles.classifier import Classifier, load_classifier
from photic.progress import Progress, no_progress

MAX_SAMPLES = 20_000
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
    labels = len(labeller.model.labels)
    counts: dict[Sample, LabelCounts] = defaultdict(lambda: LabelCounts(np.zeros(labels, int)))
    for done, source in enumerate(sources):
        progress(done, len(sources))
        samples, pieces = _open(source, labeller, progress if len(sources) == 1 else no_progress)
        counts |= {sample: counts[sample] for sample in samples}  # Clean water is a result too.
        for particles in pieces:
            counts[particles.sample].add(particles, labeller.label(particles)[0])
            if len(counts) > MAX_SAMPLES:
                raise PhoticError(
                    f"{source} has over {MAX_SAMPLES:,} samples, the limit. Check its 'sample' column."
                )
    if not counts:
        raise PhoticError(
            "There is no finished sample to report on. Record one with: photic send pfsa sample NAME"
        )
    return counts


def _open(source: Source, labeller: Labeller, progress: Progress) -> tuple[list[Sample], Iterator[Particles]]:
    path, name = locate(source)
    if not path.is_dir():
        return [], read_table_file(path, labeller.model.feature_names).by_sample()
    from photic.instruments.pfsa.recordings import Recording

    recording = Recording(path, name)
    if not recording.has_samples:
        return [], recording.every_particle(progress)
    labeller.notes += [
        f"Left out sample '{sample.name}', which was cut short." for sample in recording.cut_short
    ]
    samples = [sample for sample in recording.samples if sample.kind == "sample" or name is not None]
    # A culture that the model was trained on is no field sample.
    samples = [sample for sample in samples if not sample.label] or samples
    return samples, recording.particles(samples, progress)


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
        per_ml, is_lower_bound = beads.concentration(counting)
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
