"""A recorded scan to reflectance, masks, maps, a depth profile and a picture."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from photic.calibration.line_scan import is_blank
from photic.dsp.reflectance import copying_plan, reflectance
from photic.dsp.transforms import TRANSFORMS, transform
from photic.errors import PhoticError, UsageError, check_choice
from photic.formats.atomic import check_output, write_atomically
from photic.formats.envi import CubeWriter, create_cube, reflectance_fields
from photic.formats.lumo import BAD_PIXELS_HEADER, MASK_HEADER, MASKS_KEY, PRODUCT_HEADER
from photic.formats.output import write_tables
from photic.formats.simulated import SIMULATED
from photic.formats.table import Schema, Table
from photic.instruments.specim.blocks import Room, map_blocks, prepare_folder
from photic.instruments.specim.doubts import Doubts
from photic.instruments.specim.overview import Overview
from photic.pipelines.specim.lines import DEPTH, FLAGS, LINE, VALID, LineProcessor, Lines, check_model
from photic.pipelines.specim.scan import PIXEL_FLAGS, Scan, ScanOptions, open_scan
from photic.progress import Progress, no_progress

if TYPE_CHECKING:  # A model needs HDF5, which a scan without one does not.
    from photic.models.grain_size.model import CoreModel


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
    def within(cls, folder: Path) -> Outputs:
        return cls(folder / "profile.csv", folder / "maps.hdr", folder / "overview.png")

    @classmethod
    def beside(cls, profile: Path) -> Outputs:
        maps, overview = (profile.with_name(f"{profile.stem}_{end}") for end in ("maps.hdr", "overview.png"))
        return cls(profile, maps, overview)


class _Product(NamedTuple):
    shape: tuple[int, int, int]
    fields: dict[str, Any]
    dtype: type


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
    for name in names:
        check_choice("transform", name, TRANSFORMS)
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


def model_and_files(model: CoreModel | Path | str) -> tuple[CoreModel, list[Path]]:
    from photic.models.grain_size.model import CoreModel, load_model

    return (model, []) if isinstance(model, CoreModel) else (load_model(model), [Path(model)])


def run_scan(
    scan: Scan, model: CoreModel | Path | str | None, outputs: Outputs, progress: Progress
) -> Outcome:
    cube, inputs = scan.cube, scan.files
    if model is not None:
        model, files = model_and_files(model)
        inputs += files
        check_model(model, simulated=scan.simulated, source=str(cube.path))
    processor = LineProcessor(scan, scan.survey(), model, maps=True)
    if outputs.transforms and min(len(processor.kept), len(scan.wavelengths_nm)) < 2:
        raise PhoticError(f"{cube.path} has fewer than two usable bands, so it cannot be transformed.")
    products = _products(processor, outputs)
    needed_bytes = sum(math.prod(shape) * np.dtype(dtype).itemsize for shape, _, dtype in products.values())
    prepare_folder(outputs.profile.parent, needed_bytes, [*products, outputs.profile])
    check_output(outputs.overview, inputs)

    depth, simulated = [DEPTH] * bool(scan.layout.mm_per_line), [SIMULATED] * scan.simulated
    columns = (LINE, *depth, *processor.value_columns, VALID, FLAGS, *simulated)
    schema = Schema("profile", columns, attrs={"model": model.id} if model else {})
    overview, doubts = Overview(processor), Doubts(processor)

    def profile(writers: dict[Path, CubeWriter]) -> Iterator[Table]:
        for block in _write_cubes(processor, outputs, writers):
            rows = Table(schema, {**block.profile, SIMULATED.name: np.ones(len(block.mask))})
            overview.add(block)
            doubts.add(block, rows)
            progress(int(rows["line"][-1]) + 1, cube.lines)
            yield rows

    with ExitStack() as stack:
        writers = {
            path: stack.enter_context(create_cube(path, *own, inputs)) for path, own in products.items()
        }
        write_tables(profile(writers), outputs.profile, inputs=inputs)
    overview.draw(outputs.overview, inputs)
    notes = doubts.notes()
    # Whoever opens the results later, or ran a hundred scans, must learn these too.
    warnings = outputs.profile.with_name(f"{outputs.profile.stem}_warnings.txt")
    write_atomically(warnings, "".join(f"{note}\n" for note in notes).encode())
    return Outcome([*products, outputs.profile, outputs.overview, warnings], cube.lines, notes)


def _transform_path(folder: Path, name: str) -> Path:
    return folder / f"{'smoothed' if name == 'reflectance' else name}.hdr"


def _products(processor: LineProcessor, outputs: Outputs) -> dict[Path, _Product]:
    """Each cube that is to be written, by its header's path."""
    scan, cube, common = processor.scan, processor.scan.cube, processor.scan.carried_fields()

    def image(bands: int, fields: dict[str, Any], dtype: type = np.float32) -> _Product:
        return _Product((cube.lines, bands, cube.samples), common | fields, dtype)

    names, model = [column.name for column in processor.value_columns], processor.model
    products = {outputs.maps: image(len(names), {"band names": names, "model": model and model.id})}
    if folder := outputs.cubes:
        fields = {
            MASKS_KEY: "true",
            "default bands": processor.colour_bands + 1,
            **reflectance_fields(cube.wavelengths_nm, processor.bands.is_kept),
        }
        products[folder / PRODUCT_HEADER] = image(cube.bands, fields)
        products[folder / MASK_HEADER] = image(1, {"flag bits": PIXEL_FLAGS}, np.uint8)
        products[folder / BAD_PIXELS_HEADER] = _Product((1, cube.bands, cube.samples), {}, np.uint8)
        for name in outputs.transforms:
            kept_nm = scan.wavelengths_nm[processor.kept]
            fields = {"transform": name, "wavelength units": "nm", "wavelength": kept_nm}
            products[_transform_path(folder, name)] = image(len(kept_nm), fields)
    return products


def _write_cubes(
    processor: LineProcessor, outputs: Outputs, writers: dict[Path, CubeWriter]
) -> Iterator[Lines]:
    """Yield each block's products, in order. A thread writes its own lines, while they are in its cache."""
    scan, cube, folder = processor.scan, processor.scan.cube, outputs.cubes
    frames_room, values_room = Room(cube, cube.dtype), Room(cube)
    every_band = copying_plan(np.arange(cube.bands))

    def work(start: int, stop: int) -> Lines:
        frames = scan.read(start, stop, frames_room.lines[: stop - start])
        values = values_room.lines[: stop - start]
        block = processor.process(frames, start, values)
        writers[outputs.maps].write(start, block.maps)
        if folder:
            for name in outputs.transforms:
                kept = values.take(processor.kept, axis=1), scan.wavelengths_nm[processor.kept]
                writers[_transform_path(folder, name)].write(start, transform(name, *kept))
            reflectance(frames, scan.calibration.plain, every_band, values)
            values[is_blank(frames)] = np.nan
            writers[folder / PRODUCT_HEADER].write(start, values)
            writers[folder / MASK_HEADER].write(start, block.mask[:, None])
        return block

    if folder:
        writers[folder / BAD_PIXELS_HEADER].write(0, scan.calibration.is_bad[None])
    return map_blocks(work, cube.lines, cube.block_lines)
