"""Join a VNIR and a SWIR scan of one core into one cube, on the SWIR's pixel size and the VNIR's geometry."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from photic.dsp.warp import warp_cube
from photic.errors import PhoticError, UsageError
from photic.formats.atomic import TEMPORARY_SUFFIX
from photic.formats.envi import CubeWriter, create_cube, reflectance_fields
from photic.formats.lumo import PRODUCT_HEADER
from photic.formats.output import write_tables
from photic.formats.table import Column, Schema, Table
from photic.instruments.specim import registration
from photic.instruments.specim.blocks import map_blocks, prepare_folder
from photic.instruments.specim.fusion_inputs import Copy, Shrunk, write_components
from photic.instruments.specim.fusion_tiles import (
    POOR_CORRELATION,
    Pair,
    Quality,
    Tile,
    orient,
    register_tiles,
)
from photic.pipelines.specim.scan import Scan, ScanOptions, open_scan
from photic.progress import Progress, no_progress

_LEAST_SCALE, _MOST_SCALE = 1 / 4, 50
_LEAST_COVERED = 0.8
_WORKING_BANDS = 10
"""The flow, and both cameras' components."""
_WARPED_LINES = 32
"""At a time. Each block reads the few lines more that its flow reaches."""

TILES = Schema(
    "registration",
    (
        Column("first_line", "i8"),
        Column("lines", "i8"),
        Column("correlation_before", description="of the first components' detail, under the offset alone"),
        Column("correlation", description="the same, under the flow"),
        Column("down_px", description="the median step from a fused pixel to its SWIR pixel"),
        Column("across_px"),
        Column("covered", description="the share of pixels that the SWIR saw"),
    ),
)


@dataclass(frozen=True)
class Fusion:
    files: list[Path]
    """The fused cube's header first."""
    wavelengths_nm: np.ndarray
    tiles: Table
    """The registration's quality, by tile."""
    notes: list[str]


def fuse(
    vnir: Path | str,
    swir: Path | str,
    output: Path | str,
    *,
    scale: tuple[float, float] | None = None,
    mirror: bool | None = None,
    vnir_options: ScanOptions | None = None,
    swir_options: ScanOptions | None = None,
    progress: Progress = no_progress,
) -> Fusion:
    """Write the fused `reflectance.hdr`, with `flow.hdr` and `registration.csv` and `.png`, into `output`.

    `scale` is how many VNIR lines and samples a SWIR pixel covers. `mirror` says whether the
    cameras see the core flipped left to right; by default, the better match decides.
    """
    registration.opencv()
    fine, coarse, folder = open_scan(vnir, vnir_options), open_scan(swir, swir_options), Path(output)
    own_bands = _bands_below(fine, coarse)
    (along, across), notes = _scale(fine, coarse, scale)
    shrunk = Shrunk(fine, along, across)
    lines, samples = shrunk.lines, shrunk.samples
    if min(lines, samples, coarse.cube.lines, coarse.cube.samples) < registration.SMALLEST_SIDE:
        raise PhoticError(
            f"Registration needs at least {registration.SMALLEST_SIDE} lines and samples of each scan."
        )
    wavelengths_nm = np.append(fine.wavelengths_nm[:own_bands], coarse.wavelengths_nm)
    files = [folder / name for name in (PRODUCT_HEADER, "flow.hdr", "registration.csv", "registration.png")]
    prepare_folder(folder, 4 * lines * samples * (len(wavelengths_nm) + _WORKING_BANDS), files)
    done, inputs, simulated = 0, [*fine.files, *coarse.files], fine.simulated or coarse.simulated

    def advance(count: int) -> None:
        nonlocal done
        progress(done := done + count, 2 * lines + coarse.cube.lines)

    fine_bands, coarse_bands = fine.survey(), coarse.survey()
    fields = {
        **replace(fine, layout=shrunk.layout).carried_fields(),
        "fps": None,
        "simulated": "true" if simulated else None,
        **reflectance_fields(wavelengths_nm, np.append(fine_bands.is_kept[:own_bands], coarse_bands.is_kept)),
    }
    with (
        # Named as the flow's own unfinished file, so that the next run clears what a killed one left.
        tempfile.TemporaryDirectory(TEMPORARY_SUFFIX, ".flow.raw.", folder) as scratch,
        create_cube(files[0], (lines, len(wavelengths_nm), samples), fields, inputs=inputs) as fused,
        create_cube(files[1], (lines, 2, samples), {"band names": ["down", "across"]}, inputs=inputs) as flow,
    ):

        def keep_vnir(start: int, values: np.ndarray) -> None:
            fused.write(start, values[:, :own_bands])

        fixed = write_components(shrunk, fine_bands, Path(scratch, "vnir.hdr"), advance, keep_vnir)
        moving = write_components(Shrunk(coarse), coarse_bands, Path(scratch, "swir.hdr"), advance)
        moving = replace(moving, is_reversed=fine.layout.direction != coarse.layout.direction)
        pair, mirror_notes = orient(fixed, moving, mirror)
        tiles, worst = _write_tiles(pair, coarse, partial(fused.write, first_band=own_bands), flow, advance)
        _draw(files[3], pair, worst, tiles, simulated)
    write_tables(tiles, files[2], inputs=inputs)
    notes = [*fine.notes(), *coarse.notes(), *notes, *mirror_notes, *_doubts(tiles)]
    return Fusion(files, wavelengths_nm, tiles, notes)


def _doubts(tiles: Table) -> list[str]:
    notes = []
    if poor := int(((tiles["correlation"] < POOR_CORRELATION) & (tiles["covered"] > 0)).sum()):
        notes.append(
            f"{poor} of {len(tiles)} tiles match poorly (correlation under {POOR_CORRELATION}). "
            "Look at registration.png, and check the scale and that both scans are of one core."
        )
    if (covered := np.average(tiles["covered"], weights=tiles["lines"])) < _LEAST_COVERED:
        notes.append(f"The SWIR saw only {covered:.0%} of the VNIR's area. Elsewhere, its bands are NaN.")
    return notes


def _bands_below(fine: Scan, coarse: Scan) -> int:
    """How many of the VNIR's bands stay. Where the ranges overlap, the SWIR's are the less noisy."""
    if not (count := int((fine.wavelengths_nm < coarse.wavelengths_nm[0] - 0.01).sum())):
        raise UsageError(
            f"{fine.cube.path} starts at {fine.wavelengths_nm[0]:g} nm, and {coarse.cube.path} at "
            f"{coarse.wavelengths_nm[0]:g} nm. Name the scan of the shorter wavelengths first."
        )
    return count


def _scale(
    fine: Scan, coarse: Scan, given: tuple[float, float] | None
) -> tuple[tuple[float, float], list[str]]:
    def ratio(name: str) -> float | None:
        small, large = getattr(fine.layout, name), getattr(coarse.layout, name)
        return large / small if small and large else None

    along, across, notes = *(given or (ratio("mm_per_line"), ratio("mm_per_sample"))), []
    if along is None:
        along, across = fine.cube.lines / coarse.cube.lines, across or fine.cube.samples / coarse.cube.samples
        notes.append(
            f"The pixel sizes are not known, so both scans were taken to cover the same area: a SWIR "
            f"pixel is {along:.3g} x {across:.3g} VNIR pixels. If it is not, give --scale."
        )
    across = along if across is None else across
    if not all(_LEAST_SCALE <= factor <= _MOST_SCALE for factor in (along, across)):
        raise UsageError(f"A SWIR pixel cannot be {along:g} x {across:g} VNIR pixels. Check the scale.")
    return (along, across), notes


def _write_tiles(
    pair: Pair, coarse: Scan, write_swir: Copy, flow: CubeWriter, advance: Callable[[int], None]
) -> tuple[Table, Tile]:
    """Returns every tile's quality, and the worst tile that both cameras saw."""

    def warp(tile: Tile, start: int, stop: int) -> int:
        write_swir(tile.quality.first_line + start, _warped(coarse, tile.places[start:stop]))
        return stop - start

    qualities = []
    worst: list[Tile] = []
    for tile in register_tiles(pair):
        for lines in map_blocks(partial(warp, tile), tile.quality.lines, _WARPED_LINES):
            advance(lines)
        flow.write(tile.quality.first_line, tile.flow.transpose(0, 2, 1))
        qualities.append(tile.quality)
        worst = [min([*worst, tile], key=lambda t: (t.quality.covered < 0.5, t.quality.correlation))]
    return Table(TILES, dict(zip(Quality._fields, zip(*qualities, strict=True), strict=True))), worst[0]


def _warped(scan: Scan, places: np.ndarray) -> np.ndarray:
    reached = np.floor(places[..., 0].min()), np.ceil(places[..., 0].max())
    low, high = np.clip(reached, 0, scan.cube.lines - 1).astype(int)
    return warp_cube(scan.clean_reflectance(low, high + 1), places - (low, 0))


def _draw(path: Path, pair: Pair, worst: Tile, tiles: Table, simulated: bool) -> None:
    """The worst tile, before and after, and every tile's correlation."""
    from photic.formats.figure import figure

    lines, samples, end = worst.lines, pair.fixed.cube.samples, pair.fixed.cube.lines
    swirs = {
        "Worst tile, as scanned": pair.moving.window(lines, np.arange(samples)),
        "Registered": worst.registered,
    }
    green, extent = _grey(pair.fixed.window(lines)[..., 0]), (0, samples, lines[-1] + 1, lines[0])
    with figure(path, (9, 6), is_placed_by_hand=True) as drawing:
        margins = {"left": 0.07, "right": 0.98, "top": 0.95, "bottom": 0.08}
        *pictures, chart = drawing.subplots(1, 3, gridspec_kw=margins)
        for axes, (title, swir) in zip(pictures, swirs.items(), strict=True):
            magenta = _grey(swir[..., 0])
            axes.imshow(
                np.dstack([magenta, green, magenta]), extent=extent, aspect="auto", interpolation="nearest"
            )
            axes.set(title=title, xlabel="VNIR in green, SWIR in magenta")
        pictures[0].set_ylabel("Line")
        edges = np.append(tiles["first_line"], end)
        for name, label in (("correlation_before", "offset alone"), ("correlation", "registered")):
            chart.stairs(tiles[name].clip(0), edges, orientation="horizontal", baseline=None, label=label)
        chart.set(title="Correlation by tile" + " (simulated)" * simulated, xlim=(-0.02, 1.02), ylim=(end, 0))
        chart.legend(loc="lower left")


def _grey(image: np.ndarray) -> np.ndarray:
    """By rank, so that both cameras' images have the same spread of greys."""
    return (255 * np.searchsorted(np.sort(image, axis=None), image) // image.size).astype(np.uint8)
