"""Join a VNIR and a SWIR scan of one core into one cube, on the SWIR's pixel size and the VNIR's geometry."""

import math
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from photic.dsp.warp import warp_cube
from photic.errors import PhoticError, UsageError
from photic.formats.atomic import TEMPORARY_SUFFIX
from photic.formats.envi import Cube, create_cube
from photic.formats.lumo import PRODUCT_HEADER
from photic.formats.output import write_tables
from photic.formats.table import Column, Schema, Table
from photic.instruments.specim import registration
from photic.instruments.specim.blocks import map_blocks, prepare_folder
from photic.instruments.specim.fusion_inputs import Components, write_components, write_shrunk
from photic.instruments.specim.process import carried_fields, scan_notes
from photic.pipelines.specim.layout import CoreLayout
from photic.pipelines.specim.scan import Scan, ScanOptions, open_scan
from photic.progress import Progress, no_progress
from photic.threads import map_on_cores

TILE_LINES, _MARGIN_LINES = 256, 32
_TILES_AT_ONCE, _MOST_DRIFT_PX = 4, 8
_SEARCH_LINES = 4096
POOR_CORRELATION = 0.5
_MOST_SCALE = 50
_MIRROR_MARGIN = 0.05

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


class _Tile(NamedTuple):
    places: np.ndarray
    """(lines, samples, 2): the line and sample in the SWIR's file of each fused pixel."""
    quality: dict[str, float]
    registered: np.ndarray
    """The SWIR's components, moved into place."""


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
    lines, samples = max(int(fine.cube.lines / along + 0.5), 1), max(round(fine.cube.samples / across), 1)
    if min(lines, samples, coarse.cube.lines, coarse.cube.samples) < registration.SMALLEST_SIDE:
        raise PhoticError(
            f"Registration needs at least {registration.SMALLEST_SIDE} lines and samples of each scan."
        )
    files = [folder / name for name in (PRODUCT_HEADER, "flow.hdr", "registration.csv", "registration.png")]
    prepare_folder(folder, 4 * lines * samples * (2 * fine.cube.bands + coarse.cube.bands), files)
    done, inputs = 0, [*fine.files, *coarse.files]

    def advance(count: int) -> None:
        nonlocal done
        progress(done := done + count, 3 * lines + coarse.cube.lines)

    fine_bands, coarse_bands = fine.survey(), coarse.survey()
    wavelengths_nm = np.append(fine.wavelengths_nm[:own_bands], coarse.wavelengths_nm)
    layout = _shrunk_layout(fine.layout, along, fine.cube.samples / samples, lines)
    fields = {
        **carried_fields(replace(fine, layout=layout)),
        "fps": None,
        "simulated": "true" if fine.simulated or coarse.simulated else None,
        "reflectance scale factor": 1,
        "wavelength units": "nm",
        "wavelength": wavelengths_nm,
        "bbl": np.append(fine_bands.is_kept[:own_bands], coarse_bands.is_kept).astype(int),
    }
    with (
        tempfile.TemporaryDirectory(TEMPORARY_SUFFIX, ".flow.raw.", folder) as scratch,
        create_cube(folder / PRODUCT_HEADER, fields, inputs) as fused,
        create_cube(folder / "flow.hdr", {"band names": ["down", "across"]}, inputs) as flow,
    ):
        shrunk = write_shrunk(fine, lines, samples, along, Path(scratch, "shrunk.hdr"), advance)
        fixed = write_components(shrunk.read, shrunk, fine_bands, Path(scratch, "vnir.hdr"), advance)
        moving = write_components(
            coarse.clean_reflectance, coarse.cube, coarse_bands, Path(scratch, "swir.hdr"), advance
        )
        moving = replace(moving, is_reversed=fine.layout.direction != coarse.layout.direction)
        moving, offset, mirror_notes = _orient(fixed, moving, mirror)
        qualities, worst = [], None
        for tile in _tiles(fixed, moving, offset):
            first = int(tile.quality["first_line"])
            join = partial(_join, shrunk, own_bands, coarse, tile.places, first)
            for block in map_blocks(join, len(tile.places), max(shrunk.block_lines, 16)):
                fused.append(block)
            flow.append(
                (tile.places - _grid(first, *tile.places.shape[:2])).transpose(0, 2, 1).astype(np.float32)
            )
            qualities.append(tile.quality)
            worst = min(
                worst or tile, tile, key=lambda t: (t.quality["covered"] < 0.5, t.quality["correlation"])
            )
            advance(len(tile.places))
        _draw(folder / "registration.png", fixed, moving, worst or tile, qualities)
    tiles = Table(TILES, {column.name: [row[column.name] for row in qualities] for column in TILES.columns})
    write_tables(tiles, folder / "registration.csv", inputs=inputs)
    notes += mirror_notes
    if poor := int(((tiles["correlation"] < POOR_CORRELATION) & (tiles["covered"] > 0)).sum()):
        notes.append(
            f"{poor} of {len(tiles)} tiles match poorly (correlation under {POOR_CORRELATION}). "
            "Look at registration.png, and check the scale and that both scans are of one core."
        )
    return Fusion(files, wavelengths_nm, tiles, [*scan_notes(fine), *scan_notes(coarse), *notes])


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
    if not all(1 / 4 <= factor <= _MOST_SCALE for factor in (along, across)):
        raise UsageError(f"A SWIR pixel cannot be {along:g} x {across:g} VNIR pixels. Check the scale.")
    return (along, across), notes


def _shrunk_layout(layout: CoreLayout, along: float, across: float, lines: int) -> CoreLayout:
    given = layout.given()
    for name, factor in (("mm_per_line", along), ("mm_per_sample", across)):
        given |= {name: given[name] * factor} if name in given else {}
    for name in {"core_top_line", "core_bottom_line"} & given.keys():
        given[name] = min(int((given[name] + 0.5) / along), lines - 1)
    for name in ("core_samples", "transect"):
        first, end = given[name]
        given[name] = (int(first / across + 1e-6), math.ceil(end / across - 1e-6))
    return CoreLayout(**given)


def _grid(first_line: int, lines: int, samples: int) -> np.ndarray:
    return np.mgrid[first_line : first_line + lines, :samples].transpose(1, 2, 0)


def _orient(
    fixed: Components, moving: Components, mirror: bool | None
) -> tuple[Components, np.ndarray, list[str]]:
    """The SWIR's components, flipped and signed to match, their offset in lines and samples, and notes."""
    if mirror is not None:
        return *_placed(fixed, replace(moving, is_mirrored=mirror)), []
    plain, flipped = (_placed(fixed, replace(moving, is_mirrored=flip)) for flip in (False, True))
    as_seen, as_flipped = map_on_cores(lambda placed: _texture_match(fixed, *placed), (plain, flipped))
    if (gain := as_flipped - as_seen) > _MIRROR_MARGIN:
        return *flipped, ["The SWIR is mirrored, and was flipped."]
    doubt = "The core has too little texture to show whether the SWIR is mirrored. If it is, give --mirror."
    return *plain, [doubt] * (gain > -_MIRROR_MARGIN)


def _placed(fixed: Components, moving: Components) -> tuple[Components, np.ndarray]:
    starts = (
        image.window(np.arange(min(image.cube.lines, _SEARCH_LINES)), np.arange(image.cube.samples))
        for image in (fixed, moving)
    )
    offset, sign = registration.find_offset(*starts)
    return replace(moving, sign=sign), offset


def _texture_match(fixed: Components, moving: Components, offset: np.ndarray) -> float:
    """Of half a tile, from the middle of what the search for the offset saw."""
    first, end = max(-offset[0], 0), min(fixed.cube.lines, moving.cube.lines - offset[0], _SEARCH_LINES)
    start = max((first + end - TILE_LINES // 2) // 2, first)
    stop = min(start + TILE_LINES // 2, end)
    own = fixed.window(np.arange(start, stop), np.arange(fixed.cube.samples))
    return registration.texture_similarity(
        own, _register(fixed, moving, offset, stop - start, start).registered
    )


def _tiles(fixed: Components, moving: Components, offset: np.ndarray) -> Iterator[_Tile]:
    """A few at once, from where the last good one ended, so that an error of scale cannot build up."""
    starts = range(0, fixed.cube.lines, TILE_LINES)
    while starts:
        guess = offset
        register = partial(_register, fixed, moving, guess, TILE_LINES)
        for tile in list(map_on_cores(register, starts[:_TILES_AT_ONCE])):
            starts = starts[1:]
            yield tile
            if tile.quality["correlation"] >= POOR_CORRELATION:
                offset = np.round([tile.quality["down_px"], tile.quality["across_px"]]).astype(int)
            if np.abs(offset - guess).max() > _MOST_DRIFT_PX:  # The rest began too far off.
                break


def _register(fixed: Components, moving: Components, offset: np.ndarray, count: int, start: int) -> _Tile:
    stop = min(start + count, fixed.cube.lines)
    lines = np.arange(max(start - _MARGIN_LINES, 0), min(stop + _MARGIN_LINES, fixed.cube.lines))
    samples, own = np.arange(fixed.cube.samples), slice(start - lines[0], stop - lines[0])
    first, second = fixed.window(lines, samples), moving.window(lines + offset[0], samples + offset[1])
    flow = registration.register(first, second)
    registered = registration.resample(second, flow)
    places = _grid(lines[0], *flow.shape[:2]) + offset + flow
    is_inside = ((places >= -0.5) & (places <= np.array([moving.cube.lines, moving.cube.samples]) - 0.5)).all(
        axis=2
    )
    is_scored = np.zeros_like(is_inside)
    is_scored[own] = is_inside[own]
    down_px, across_px = offset + np.median(flow[own], axis=(0, 1))
    quality = {
        "first_line": start,
        "lines": stop - start,
        "correlation_before": registration.similarity(first, second, is_scored),
        "correlation": registration.similarity(first, registered, is_scored),
        "down_px": down_px,
        "across_px": across_px,
        "covered": is_inside[own].mean(),
    }
    return _Tile(
        np.stack(moving.in_file(places[own, :, 0], places[own, :, 1]), axis=-1), quality, registered[own]
    )


def _join(
    shrunk: Cube, own_bands: int, coarse: Scan, places: np.ndarray, first_line: int, start: int, stop: int
) -> np.ndarray:
    places = places[start:stop]
    joined = np.empty((len(places), own_bands + coarse.cube.bands, shrunk.samples), np.float32)
    joined[:, :own_bands] = shrunk.read(first_line + start, first_line + stop)[:, :own_bands]
    reached = np.clip(
        [np.floor(places[..., 0].min()), np.ceil(places[..., 0].max())], 0, coarse.cube.lines - 1
    )
    low, high = reached.astype(int)
    warp_cube(
        coarse.clean_reflectance(low, high + 1),
        np.ascontiguousarray(places - (low, 0)),
        joined[:, own_bands:],
    )
    return joined


def _draw(
    path: Path, fixed: Components, moving: Components, worst: _Tile, qualities: list[dict[str, float]]
) -> None:
    """The worst tile that both cameras saw, before and after, and every tile's correlation."""
    from photic.formats.figure import figure

    start = int(worst.quality["first_line"])
    stop = start + len(worst.places)
    lines, samples = np.arange(start, stop), np.arange(fixed.cube.samples)
    pairs = {"Worst tile, as scanned": moving.window(lines, samples), "Registered": worst.registered}
    with figure(path, (9, 6)) as drawing:
        drawing.set_layout_engine("none")  # Fitting one takes longer than a small scan's registration.
        margins = {"left": 0.07, "right": 0.98, "top": 0.95, "bottom": 0.08}
        *pictures, chart = drawing.subplots(1, 3, gridspec_kw=margins)
        for axes, (title, swir) in zip(pictures, pairs.items(), strict=True):
            green, magenta = (_grey(image[..., 0]) for image in (fixed.window(lines, samples), swir))
            axes.imshow(
                np.dstack([magenta, green, magenta]), extent=(0, len(samples), stop, start), aspect="auto"
            )
            axes.set(title=title, xlabel="VNIR in green, SWIR in magenta")
        pictures[0].set_ylabel("Line")
        edges = [*(tile["first_line"] for tile in qualities), fixed.cube.lines]
        for name, label in (("correlation_before", "offset alone"), ("correlation", "registered")):
            chart.stairs(
                [tile[name] for tile in qualities],
                edges,
                orientation="horizontal",
                baseline=None,
                label=label,
            )
        chart.set(title="Correlation by tile", xlim=(0, 1), ylim=(fixed.cube.lines, 0))
        chart.legend(loc="lower left")


def _grey(image: np.ndarray) -> np.ndarray:
    """By rank, so that both cameras' images have the same spread of greys."""
    return np.searchsorted(np.sort(image, axis=None), image) / image.size
