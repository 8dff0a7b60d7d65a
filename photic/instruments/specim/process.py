"""A recorded scan to reflectance, masks, maps, a depth profile and a picture."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from photic.dsp.reflectance import copying_plan, reflectance
from photic.dsp.transforms import TRANSFORMS, transform
from photic.errors import PhoticError, UsageError
from photic.formats.atomic import check_output, write_atomically
from photic.formats.envi import CubeWriter, create_cube
from photic.formats.lumo import (
    BAD_PIXELS_HEADER,
    MASK_HEADER,
    MASKS_KEY,
    PRODUCT_HEADER,
)
from photic.formats.output import write_tables
from photic.formats.simulated import SIMULATED
from photic.formats.table import Schema, Table
from photic.instruments.specim.blocks import map_blocks, prepare_folder
from photic.instruments.specim.overview import Overview
from photic.models.grain_size.model import CoreModel, load_model
from photic.pipelines.specim.lines import (
    DEPTH,
    FLAGS,
    LINE,
    VALID,
    LineProcessor,
    Lines,
    check_model,
)
from photic.pipelines.specim.scan import LOST, PIXEL_FLAGS, Scan, ScanOptions, open_scan
from photic.progress import Progress, no_progress

_FLAG_NOTES = {
    "lost": "were lost, and keep their place as NaN",
    "saturated": "have saturated pixels in the transect, which were left out",
    "mostly_masked": "have over half of the transect masked. If that is sound mud, see --crack-reflectance",
    "unfamiliar": "are unlike what the model was trained on",
}


@dataclass(frozen=True)
class Outcome:
    files: list[Path]
    rows: int
    notes: list[str]
    """What the user should know of the results."""


class Outputs(NamedTuple):
    profile: Path
    maps: Path
    overview: Path
    cubes: Path | None = None
    """The folder for reflectance, its masks and its transformations."""
    transforms: Sequence[str] = ()

    @classmethod
    def within(cls, folder: Path) -> "Outputs":
        return cls(folder / "profile.csv", folder / "maps.hdr", folder / "overview.png")


def process(
    scan: Path | str,
    output: Path | str,
    options: ScanOptions | None = None,
    *,
    model: CoreModel | Path | str | None = None,
    transforms: Sequence[str] = (),
    cubes: bool = True,
    progress: Progress = no_progress,
) -> Outcome:
    """Write a scan's reflectance, masks, maps, depth profile and overview into the folder `output`.

    Each of `transforms` adds a cube of the kept, smoothed bands. Without `cubes`, none is written.
    """
    names = list(dict.fromkeys(name.lower().replace("-", "_") for name in transforms))
    if unknown := [name for name in names if name not in TRANSFORMS]:
        raise UsageError(
            f"'{unknown[0][:40]}' is not a transformation. Choose from: {', '.join(TRANSFORMS)}."
        )
    if names and not cubes:
        raise UsageError("A transformation is written as a cube, so it cannot go with --no-cubes.")
    outputs = Outputs.within(Path(output))._replace(cubes=Path(output) if cubes else None, transforms=names)
    opened = open_scan(scan, options)
    outcome = run_scan(opened, model, outputs, progress)
    possible = [Path(output, PRODUCT_HEADER), *(_transform_path(Path(output), name) for name in TRANSFORMS)]
    current = {path.resolve() for path in (*outcome.files, opened.cube.path)}
    if stale := [path.name for path in possible if path.exists() and path.resolve() not in current]:
        outcome.notes.append(f"These are from an earlier run, and were not renewed: {', '.join(stale)}.")
    return outcome


def run_scan(
    scan: Scan, model: CoreModel | Path | str | None, outputs: Outputs, progress: Progress
) -> Outcome:
    cube, inputs = scan.cube, scan.files
    if isinstance(model, Path | str):
        inputs, model = [*inputs, Path(model)], load_model(model)
    if model:
        check_model(model, simulated=scan.simulated, source=str(cube.path))
    processor = LineProcessor(scan, scan.survey(), model, maps=True)
    if outputs.transforms and min(len(processor.kept), len(scan.wavelengths_nm)) < 2:
        raise PhoticError(f"{cube.path} has fewer than two usable bands, so it cannot be transformed.")
    fields = _cube_fields(processor, outputs)
    images = len(processor.value_columns) + bool(outputs.cubes) * cube.bands * (1 + len(outputs.transforms))
    prepare_folder(outputs.profile.parent, 4 * images * cube.lines * cube.samples, [*fields, outputs.profile])
    check_output(outputs.overview, inputs)

    depth, simulated = [DEPTH] * bool(scan.layout.mm_per_line), [SIMULATED] * scan.simulated
    columns = (LINE, *depth, *processor.value_columns, VALID, FLAGS, *simulated)
    schema = Schema("profile", columns, attrs={"model": model.id} if model else {})
    overview, doubts = Overview(processor), _Doubts(processor)

    def profile(writers: dict[Path, CubeWriter]) -> Iterator[Table]:
        for block, cubes in map_blocks(partial(_block, processor, outputs), cube.lines, cube.block_lines):
            for path, values in cubes.items():
                writers[path].append(values)
            overview.add(block)
            rows = Table(schema, {**block.profile, SIMULATED.name: np.ones(len(block.mask))})
            doubts.add(block, rows)
            progress(int(rows["line"][-1]) + 1, cube.lines)
            yield rows

    with ExitStack() as stack:
        writers = {path: stack.enter_context(create_cube(path, own, inputs)) for path, own in fields.items()}
        if outputs.cubes:
            writers[outputs.cubes / BAD_PIXELS_HEADER].append(scan.calibration.is_bad[None].astype(np.uint8))
        write_tables(profile(writers), outputs.profile, inputs=inputs)
    overview.draw(outputs.overview, inputs)
    notes = [*scan_notes(scan), *_band_notes(processor), *doubts.notes()]
    # Whoever opens the results later, or ran a hundred scans, must learn these too.
    warnings = outputs.profile.with_name(f"{outputs.profile.stem}_warnings.txt")
    write_atomically(warnings, "".join(f"{note}\n" for note in notes).encode())
    return Outcome([*fields, outputs.profile, outputs.overview, warnings], cube.lines, notes)


def _transform_path(folder: Path, name: str) -> Path:
    return folder / f"{'smoothed' if name == 'reflectance' else name}.hdr"


def carried_fields(scan: Scan) -> dict[str, Any]:
    """What every product's header repeats of its scan."""
    header, unplaced = scan.cube.header, scan.capture.unplaced_lines()
    return {
        **{key: header.text(key) or None for key in ("sensor type", "acquisition date", "fps", "simulated")},
        "errors": ["none" if unplaced == 0 else "recover"],
        **scan.layout.header_fields(),
    }


def _cube_fields(processor: LineProcessor, outputs: Outputs) -> dict[Path, dict[str, Any]]:
    scan, common = processor.scan, carried_fields(processor.scan)
    names = [column.name for column in processor.value_columns]
    fields = {outputs.maps: {**common, "band names": names, "model": processor.model and processor.model.id}}
    if folder := outputs.cubes:
        wavelengths_nm = scan.cube.wavelengths_nm
        units = {"wavelength units": None if wavelengths_nm is None else "nm"}
        fields[folder / PRODUCT_HEADER] = {
            **common,
            **units,
            MASKS_KEY: "true",
            "reflectance scale factor": 1,
            "default bands": processor.colour_bands + 1,
            "wavelength": wavelengths_nm,
            "bbl": processor.bands.is_kept.astype(int),
        }
        fields[folder / MASK_HEADER] = {**common, "flag bits": PIXEL_FLAGS}
        fields[folder / BAD_PIXELS_HEADER] = {}
        for name in outputs.transforms:
            kept_nm = scan.wavelengths_nm[processor.kept]
            fields[_transform_path(folder, name)] = {
                **common,
                **units,
                "transform": name,
                "wavelength": kept_nm,
            }
    return fields


def _block(
    processor: LineProcessor, outputs: Outputs, start: int, stop: int
) -> tuple[Lines, dict[Path, np.ndarray]]:
    scan = processor.scan
    frames = scan.read(start, stop)
    block = processor.process(frames, start)
    cubes = {outputs.maps: np.stack([block.maps[column.name] for column in processor.value_columns], axis=1)}
    if folder := outputs.cubes:
        plain = reflectance(frames, scan.calibration.plain, copying_plan(np.arange(scan.cube.bands)))
        plain[block.mask[:, 0] == LOST] = np.nan
        cubes |= {folder / PRODUCT_HEADER: plain, folder / MASK_HEADER: block.mask[:, None]}
        for name in outputs.transforms:
            spectra = block.smoothed[:, processor.kept].transpose(0, 2, 1).reshape(-1, len(processor.kept))
            values = transform(name, spectra, scan.wavelengths_nm[processor.kept])
            values = values.reshape(len(frames), scan.cube.samples, -1).transpose(0, 2, 1)
            cubes[_transform_path(folder, name)] = np.ascontiguousarray(values)
    return block, cubes


def scan_notes(scan: Scan) -> list[str]:
    notes, cube = list(scan.calibration.notes), scan.cube
    if (unplaced := scan.capture.unplaced_lines()) != 0:
        notes.append(
            f"Lumo dropped {unplaced or 'some'} lines of {cube.path.stem} and does not say where, "
            "so depths below each loss are too small."
        )
    if extra := cube.stored_lines() - cube.header.count("lines"):
        notes.append(f"{cube.data_path.name} holds {extra} lines past its header's count; unused.")
    return notes


def _band_notes(processor: LineProcessor) -> list[str]:
    scan, is_kept, notes = processor.scan, processor.bands.is_kept, []
    if not scan.layout.mm_per_line:
        notes.append("There is no scale, so the profile has line numbers. For depths, give --mm-per-line.")
    if not processor.bands.is_tested:
        notes.append("Most bands correlate too little with their neighbours, so none was removed as noisy.")
    if not is_kept.all() and (wavelengths_nm := scan.cube.wavelengths_nm) is not None:
        runs = np.flatnonzero(np.diff(is_kept, prepend=True, append=True)).reshape(-1, 2)
        spans = [f"{wavelengths_nm[first]:.0f}-{wavelengths_nm[end - 1]:.0f}" for first, end in runs[:6]]
        listed = ", ".join(spans + ["..."] * (len(runs) > 6))
        notes.append(f"Removed {(~is_kept).sum()} noisy or empty bands: {listed} nm.")
    if empty := [name for name, index in processor.indices.items() if index is None]:
        notes.append(f"These indices need a removed band, and are empty: {', '.join(empty)}.")
    if absent := [name for name in scan.options.indices if name not in processor.indices]:
        notes.append(f"These indices cannot be made from the scan's bands: {', '.join(absent)}.")
    return notes


class _Doubts:
    """Counts the lines, and the indices, that a reader of the profile should not take on trust."""

    def __init__(self, processor: LineProcessor) -> None:
        self._processor = processor
        self._lines = dict.fromkeys(_FLAG_NOTES, 0)
        self._pixels = 0
        self._pixels_with = {name: 0 for name, index in processor.indices.items() if index}

    def add(self, block: Lines, rows: Table) -> None:
        is_explained = rows.flagged("lost") | rows.flagged("outside_core")
        for flag in self._lines:
            self._lines[flag] += (rows.flagged(flag) & ~(is_explained & (flag == "mostly_masked"))).sum()
        is_used = self._processor.in_transect(block.mask)
        self._pixels += is_used.sum()
        for name in self._pixels_with:
            self._pixels_with[name] += np.isfinite(block.maps[name][is_used]).sum()

    def notes(self) -> list[str]:
        notes = [f"{count} lines {_FLAG_NOTES[flag]}." for flag, count in self._lines.items() if count]
        shares = {name: count / self._pixels for name, count in self._pixels_with.items() if self._pixels}
        if thin := [f"{name} ({share:.0%})" for name, share in shares.items() if share < 0.5]:
            notes.append(
                "These indices need saturated or bad values, and rest on only part of the transect: "
                f"{', '.join(thin)}."
            )
        return notes
