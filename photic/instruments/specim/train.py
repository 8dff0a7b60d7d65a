"""Train a model from scans with a table of measured intervals, or from a table of spectra."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from photic.dsp.core_indices import INDEX_NAME
from photic.errors import PhoticError, UsageError
from photic.formats.atomic import check_output
from photic.formats.label_spelling import label_key
from photic.formats.output import write_tables
from photic.formats.table import Table, concatenate
from photic.formats.table_layout import name_key
from photic.formats.text_table import TextTable, read_table
from photic.instruments.specim.patches import interval_spectra
from photic.instruments.specim.scan_store import safe_name
from photic.instruments.specim.tables import (
    TOP_NAMES,
    Intervals,
    read_intervals,
    spectra_samples,
    with_units,
)
from photic.models.grain_size.model import CoreModel, match_bands
from photic.models.grain_size.samples import Samples, SizeClasses
from photic.models.grain_size.training import Training, TrainingOptions, fit_model
from photic.models.regression_scores import r_squared
from photic.pipelines.specim.lines import RESERVED_NAMES, LineProcessor
from photic.pipelines.specim.scan import Scan, ScanOptions, open_scan
from photic.progress import Progress, no_progress
from photic.settings import Settings

_USUAL_ROWS, _USUAL_PATCHES = 1000, 8
_POOR_R2 = 0.5
_Lower = BeforeValidator(lambda word: word and str(word).lower().replace("center", "centre"))


class SamplingOptions(Settings):
    """How a table of depth intervals becomes training rows."""

    depth_unit: Annotated[Literal["mm", "cm", "m"] | None, _Lower] = None
    """For depth columns whose names do not say."""
    size_classes: Annotated[SizeClasses, _Lower] = "upper"
    """Which size of its class a distribution's column names: `upper` for laser sizers, `lower` for sieves."""
    patch_px: int = Field(5, ge=1, le=50)
    patches: int | None = Field(None, ge=1, le=1000)
    """Per interval. By default up to 8, and fewer if that would pass 1,000 rows in all."""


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
    inputs, files = [Path(table)], [Path(path) for path in (output, report, plot) if path]
    for path in files:
        check_output(path, inputs)
    text = read_table(table, expect=[target, *with_units(TOP_NAMES[:3])])
    scans = {"": scans} if isinstance(scans, Path | str) else dict(scans or {})
    samples, notes = _read_samples(text, target, scans, scan_options, sampling or SamplingOptions(), inputs)

    trainings = {files[0]: fit_model(samples, target, options, progress)}
    cores = np.unique(samples.core).tolist()
    for core in cores if per_core and len(cores) > 1 else ():
        path = files[0].with_stem(f"{files[0].stem}-{safe_name(core)}")
        if path in trainings:
            raise PhoticError(f"Two cores' names give the one file name {path.name}. Rename one.")
        try:
            trainings[path] = fit_model(samples.take(samples.core == core), target, options, progress)
        except PhoticError as error:
            notes.append(f"The core '{core}' has no model of its own. {error}")
    for path, training in trainings.items():
        training.model.save(path, inputs)
    aggregate, scores = trainings[files[0]], concatenate([training.scores for training in trainings.values()])
    if report:
        write_tables(scores, report, inputs=inputs)
    if plot:
        _draw(Path(plot), aggregate, inputs)
    if aggregate.dropped_rows:
        notes.append(
            f"{aggregate.dropped_rows} rows lack '{target}' or a whole, positive spectrum, and were left out."
        )
    if (explained := r_squared(aggregate.measured, aggregate.held_out)) < _POOR_R2:
        notes.append(
            f"The model is poor: its R2 on held-out rows is {explained:.2f}. Do not rely on it. "
            "Check that each measurement is matched to its own depth or spectrum."
        )
    if aggregate.model.manifest["split"] == "random" and len(np.unique(samples.sample)) < len(samples.sample):
        notes.append("A random split puts patches of one sample on both sides, so these scores are too good.")
    return Trained(aggregate.model, scores, [*trainings, *files[1:]], notes)


def _read_samples(
    text: TextTable,
    target: str,
    scans: dict[str, Path | str],
    scan_options: ScanOptions | None,
    sampling: SamplingOptions,
    inputs: list[Path],
) -> tuple[Samples, list[str]]:
    has_intervals = text.find(*with_units(TOP_NAMES)) is not None
    if not (scans or (has_intervals and text.find("scan"))):
        try:
            return spectra_samples(text, target), []
        except PhoticError as error:
            hint = " For a table of depth intervals, name the scan with --scan." * has_intervals
            raise PhoticError(f"{error}{hint}") from error
    intervals = read_intervals(text, target, sampling.depth_unit, sampling.size_classes)
    cores = np.unique(intervals.cores[np.isfinite(intervals.values)]).tolist()
    paths = {label_key(name): path for name, path in {**intervals.scans, **scans}.items()}
    if len(cores) == 1 and "" in scans:
        paths[label_key(cores[0])] = scans[""]
    if not cores:
        raise PhoticError(f"{text.source} has no row with a value of '{target}'.")
    if missing := [core for core in cores if label_key(core) not in paths]:
        raise UsageError(f"No scan is named for the core '{missing[0]}'. Give --scan CORE=PATH.")
    parts, notes = [], list(intervals.notes)
    for core in cores:
        scan = open_scan(paths[label_key(core)], scan_options)
        inputs += scan.files
        parts.append(_core_samples(scan, core, intervals, sampling, notes))
    return _on_common_bands(parts), notes


def _core_samples(
    scan: Scan, core: str, intervals: Intervals, sampling: SamplingOptions, notes: list[str]
) -> Samples:
    is_measured = np.isfinite(intervals.values)
    rows = np.flatnonzero((intervals.cores == core) & is_measured)
    rows = rows[np.argsort(intervals.top_mm[rows], kind="stable")]
    patches = sampling.patches or int(np.clip(_USUAL_ROWS // is_measured.sum(), 1, _USUAL_PATCHES))
    processor = LineProcessor(scan, scan.survey())
    found = list(
        interval_spectra(
            processor, intervals.top_mm[rows], intervals.bottom_mm[rows], sampling.patch_px, patches
        )
    )
    counts = np.array([len(spectra) for spectra in found])
    low_mm, high_mm = np.sort(scan.layout.depth_mm(np.array([0, scan.cube.lines - 1])))
    outside = f"intervals lie outside {scan.cube.path} ({low_mm:.0f} to {high_mm:.0f} mm), or are masked"
    if not counts.any():
        raise PhoticError(f"All {outside}. Check the scale, the core's top and the depths' unit.")
    notes += scan.notes() + [f"{(counts == 0).sum()} of {len(rows)} {outside}."] * bool((counts == 0).any())
    sample = np.repeat(np.arange(len(rows)), counts)
    spectra = np.array([spectrum for own in found for spectrum in own])
    values, names = intervals.values[rows][sample], np.full(len(sample), core)
    return Samples(
        scan.wavelengths_nm, spectra, values, sample, names, processor.bands.is_kept, scan.simulated
    )


def _on_common_bands(parts: list[Samples]) -> Samples:
    """One set from several cores, on the bands that all of them have and that are noisy in none."""
    first, spectra, sample = parts[0], [], []
    is_quiet, samples_before = np.ones(len(first.wavelengths_nm), bool), 0
    for part in parts:
        bands = match_bands(first.wavelengths_nm, part.wavelengths_nm)
        if (bands >= 0).mean() < 0.5:
            raise PhoticError(
                f"The scans of '{first.core[0]}' and '{part.core[0]}' have different bands. "
                "One model needs one camera and binning."
            )
        is_quiet &= (bands >= 0) & (True if part.is_quiet is None else part.is_quiet[bands])
        spectra.append(part.spectra[:, bands])
        sample.append(part.sample + samples_before)
        samples_before += part.sample.max() + 1
    return replace(
        first,
        spectra=np.concatenate(spectra),
        target=np.concatenate([part.target for part in parts]),
        sample=np.concatenate(sample),
        core=np.concatenate([part.core for part in parts]),
        is_quiet=is_quiet,
        simulated=any(part.simulated for part in parts),
    )


def _draw(path: Path, training: Training, inputs: list[Path]) -> None:
    from photic.formats.figure import figure

    model, scores, importance = training.model, training.scores, training.importance
    with figure(path, (10, 4.2 if importance is None else 7), inputs) as drawing:
        axes = drawing.subplot_mosaic("AB" if importance is None else "AB;AB;CC")
        axes["A"].plot(training.measured, training.held_out, ".", markersize=4, alpha=0.6)
        axes["A"].axline((training.measured.mean(),) * 2, slope=1, color="0.4", linewidth=0.8)
        title = f"Held out, RMSE {model.manifest['held_out_rmse']:.3g}" + " (simulated)" * model.simulated
        axes["A"].set(title=title, xlabel=f"Measured {model.target}", ylabel="Predicted")

        scores = scores.take((scores["scored_on"] == scores["trained_on"]) & (scores["method"] != "blend"))
        transforms = list(dict.fromkeys(scores["transform"]))
        for number, method in enumerate(dict.fromkeys(scores["method"])):
            for bands, marker in (("all", "o"), ("selected", "x")):
                own = scores.take((scores["method"] == method) & (scores["bands"] == bands))
                rows = [transforms.index(name) + 0.07 * number - 0.2 for name in own["transform"]]
                label = method if bands == "all" else None
                axes["B"].plot(own["r2"].clip(0), rows, marker, color=f"C{number}", markersize=4, label=label)
        axes["B"].set_yticks(range(len(transforms)), transforms)
        axes["B"].set(
            title="Held-out R², at least 0", xlabel="× with band selection" * (importance is not None)
        )
        axes["B"].set_ylim(len(transforms) - 0.5, -0.5)
        axes["B"].legend(loc="upper left", bbox_to_anchor=(1, 1))
        if importance is not None:
            axes["C"].plot(model.bands_nm, importance, linewidth=0.8)
            axes["C"].axhline(importance.mean(), color="0.4", linewidth=0.8, linestyle="--")
            axes["C"].set(
                title="Importance, and the mean above which bands are selected", xlabel="Wavelength (nm)"
            )
