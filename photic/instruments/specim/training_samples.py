"""Gather what a model is trained on: a table's spectra, or patches of scans at its depth intervals."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from photic.errors import PhoticError, UsageError
from photic.formats.label_spelling import label_key
from photic.formats.text_table import TextTable
from photic.instruments.specim.patches import interval_spectra
from photic.instruments.specim.tables import TOP_NAMES, Intervals, read_intervals, spectra_samples, with_units
from photic.models.grain_size.model import match_bands
from photic.models.grain_size.samples import Samples, SizeClasses
from photic.pipelines.specim.lines import LineProcessor
from photic.pipelines.specim.scan import Scan, ScanOptions, open_scan
from photic.settings import Settings

_USUAL_ROWS, _USUAL_PATCHES = 1000, 8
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


def read_samples(
    text: TextTable,
    target: str,
    scans: dict[str, Path | str],
    scan_options: ScanOptions | None,
    sampling: SamplingOptions,
) -> tuple[Samples, list[str], list[Path]]:
    """Also returns notes for the user, and the scans' files."""
    has_intervals = text.find(*with_units(TOP_NAMES)) is not None
    if not (scans or (has_intervals and text.find("scan"))):
        try:
            return spectra_samples(text, target), [], []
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
    parts, notes, files = [], list(intervals.notes), []
    for core in cores:
        scan = open_scan(paths[label_key(core)], scan_options)
        samples, own_notes = _core_samples(scan, core, intervals, sampling)
        parts.append(samples)
        notes += own_notes
        files += scan.files
    return _on_common_bands(parts), notes, files


def _core_samples(
    scan: Scan, core: str, intervals: Intervals, sampling: SamplingOptions
) -> tuple[Samples, list[str]]:
    is_measured = np.isfinite(intervals.values)
    rows = np.flatnonzero((intervals.cores == core) & is_measured)
    rows = rows[np.argsort(intervals.top_mm[rows], kind="stable")]
    patches = sampling.patches or int(np.clip(_USUAL_ROWS // is_measured.sum(), 1, _USUAL_PATCHES))
    processor = LineProcessor(scan, scan.survey())
    tops_mm, bottoms_mm = intervals.top_mm[rows], intervals.bottom_mm[rows]
    found = list(interval_spectra(processor, tops_mm, bottoms_mm, sampling.patch_px, patches))
    counts = np.array([len(spectra) for spectra in found])
    low_mm, high_mm = np.sort(scan.layout.depth_mm(np.array([0, scan.cube.lines - 1])))
    outside = f"intervals lie outside {scan.cube.path} ({low_mm:.0f} to {high_mm:.0f} mm), or are masked"
    if not counts.any():
        raise PhoticError(f"All {outside}. Check the scale, the core's top and the depths' unit.")
    notes = scan.notes()
    if unseen := (counts == 0).sum():
        notes.append(f"{unseen} of {len(rows)} {outside}.")
    sample = np.repeat(np.arange(len(rows)), counts)
    spectra = np.array([spectrum for own in found for spectrum in own])
    values, names = intervals.values[rows][sample], np.full(len(sample), core)
    is_quiet = processor.bands.is_kept
    return Samples(scan.wavelengths_nm, spectra, values, sample, names, is_quiet, scan.simulated), notes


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
