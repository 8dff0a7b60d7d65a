"""Train a model from scans with a table of measured intervals, or from a table of spectra."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from photic.dsp.core_indices import INDEX_NAME
from photic.errors import PhoticError, UsageError
from photic.formats.atomic import check_output
from photic.formats.names import name_key
from photic.formats.output import check_picture_output, check_table_output, write_tables
from photic.formats.table import Table, concatenate
from photic.formats.text_table import read_table
from photic.instruments.specim.scan_store import safe_name
from photic.instruments.specim.tables import TOP_DEPTHS, with_units
from photic.instruments.specim.training_samples import SamplingOptions, read_samples
from photic.models.grain_size.model import CoreModel
from photic.models.grain_size.training import Training, TrainingOptions, fit_model
from photic.models.regression_scores import r_squared
from photic.pipelines.specim.lines import RESERVED_NAMES
from photic.pipelines.specim.scan import ScanOptions
from photic.progress import Progress, no_progress

_POOR_R2 = 0.5


@dataclass(frozen=True)
class Trained:
    model: CoreModel
    scores: Table
    """By transformation, method and core, with those of the per-core models."""
    files: list[Path]
    notes: list[str]


def train(
    table: Path | str,
    target: str,
    output: Path | str,
    options: TrainingOptions | None = None,
    *,
    scans: Mapping[str, Path | str] | Path | str | None = None,
    scan_options: ScanOptions | None = None,
    sampling: SamplingOptions | None = None,
    per_core: bool = False,
    report: Path | str | None = None,
    plot: Path | str | None = None,
    progress: Progress = no_progress,
) -> Trained:
    """Compare transformations and methods on held-out rows, and save the best as `output`.

    `scans` is the scan that the table's intervals lie in, or one for each name in its `core` column.
    With `per_core`, each core also gets a model of its own, saved beside the aggregate one.
    """
    if name_key(target) in map(name_key, (*RESERVED_NAMES, "simulated", "")) or INDEX_NAME.fullmatch(target):
        raise UsageError(f"'{target}' names one of Photic's own columns. Rename the target's column.")
    output, inputs = Path(output), [Path(table)]
    report, plot = (Path(path) if path else None for path in (report, plot))
    _check_outputs(output, report, plot, inputs)
    text = read_table(table, expect=[target, *with_units(TOP_DEPTHS)])
    scans = {"": scans} if isinstance(scans, Path | str) else dict(scans or {})
    samples, notes, scan_files = read_samples(
        text, target, scans, scan_options, sampling or SamplingOptions()
    )
    inputs += scan_files

    aggregate = fit_model(samples, target, options, progress)
    trainings, cores = {output: aggregate}, np.unique(samples.core).tolist()
    for core in cores if per_core and len(cores) > 1 else ():
        path = output.with_stem(f"{output.stem}-{safe_name(core)}")
        if path in trainings:
            raise PhoticError(f"Two cores' names give the one file name {path.name}. Rename one.")
        try:
            trainings[path] = fit_model(samples.take(samples.core == core), target, options, progress)
        except PhoticError as error:
            notes.append(f"The core '{core}' has no model of its own. {error}")
    for path, training in trainings.items():
        training.model.save(path, inputs)
    scores = concatenate([training.scores for training in trainings.values()])
    if report:
        write_tables(scores, report, inputs=inputs)
    if plot:
        from photic.instruments.specim.training_plot import draw_training

        draw_training(plot, aggregate, inputs)
    files = [*trainings, *filter(None, (report, plot))]
    return Trained(aggregate.model, scores, files, notes + _doubts(aggregate))


def _check_outputs(model: Path, report: Path | None, plot: Path | None, inputs: list[Path]) -> None:
    check_output(model, inputs)
    if report:
        check_table_output(report, inputs)
        if report.resolve() == model.resolve():
            raise UsageError(f"The report would replace the model {model}. Give it another name.")
    if plot:
        check_picture_output(plot, inputs)


def _doubts(training: Training) -> list[str]:
    manifest, notes = training.model.manifest, []
    if training.dropped_rows:
        notes.append(
            f"{training.dropped_rows} rows lack '{training.model.target}' or a whole, positive spectrum, "
            "and were left out."
        )
    if (explained := r_squared(training.measured, training.held_out)) < _POOR_R2:
        notes.append(
            f"The model is poor: its R2 on held-out rows is {explained:.2f}. Do not rely on it. "
            "Check that each measurement is matched to its own depth or spectrum."
        )
    if manifest["split"] == "random" and manifest["samples"] < manifest["rows"]:
        notes.append("A random split puts patches of one sample on both sides, so these scores are too good.")
    return notes
