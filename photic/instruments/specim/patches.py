"""One representative spectrum for each patch of each sampled interval of a scan."""

from collections.abc import Iterator

import numpy as np

from photic.dsp.resample import even_positions
from photic.errors import PhoticError
from photic.instruments.specim.blocks import map_blocks
from photic.models.grain_size.samples import representative
from photic.pipelines.specim.lines import LineProcessor
from photic.pipelines.specim.scan import Scan

_SEEN_SHARE = 0.5
"""An interval counts only if the scan covers this much of it, and a patch if this much is unmasked."""


def interval_spectra(
    processor: LineProcessor, top_mm: np.ndarray, bottom_mm: np.ndarray, patch_px: int, most_patches: int
) -> Iterator[list[np.ndarray]]:
    """For each interval, the unsmoothed spectra of up to `most_patches`, spread evenly over its transect."""
    scan = processor.scan
    if not scan.layout.mm_per_line:
        raise PhoticError(
            f"{scan.cube.path} has no scale, so its lines cannot be matched to depths. Give --mm-per-line."
        )

    def one(row: int, _: int) -> list[np.ndarray]:
        return _patch_spectra(
            processor, _lines_between(scan, top_mm[row], bottom_mm[row]), patch_px, most_patches
        )

    return map_blocks(one, len(top_mm), 1)


def _lines_between(scan: Scan, top_mm: float, bottom_mm: float) -> range:
    layout, core = scan.layout, scan.layout.line_range(scan.cube.lines)
    below_top = (np.array([top_mm, bottom_mm]) - (layout.top_depth_mm or 0)) / (layout.mm_per_line or 1)
    first, end = np.ceil(below_top.clip(-(2**52), 2**52) - 1e-6).astype(int)
    top = layout.core_top_line or 0
    lines = (
        range(top - end + 1, top - first + 1) if layout.direction == "up" else range(top + first, top + end)
    )
    seen = range(max(lines.start, core.start), min(lines.stop, core.stop))
    return seen if len(seen) >= _SEEN_SHARE * len(lines) else range(0)


def _patch_spectra(
    processor: LineProcessor, lines: range, patch_px: int, most_patches: int
) -> list[np.ndarray]:
    scan, bands = processor.scan, processor.bands
    left, right = scan.layout.transect or (0, scan.cube.samples)
    height, width = min(patch_px, len(lines)), min(patch_px, right - left)
    if not height:
        return []
    rows, columns = len(lines) // height, (right - left) // width
    first_line, spectra = lines.start + len(lines) % height // 2, []
    chosen = even_positions(rows * columns, most_patches)
    for row in np.unique(chosen // columns):
        start = first_line + int(row) * height
        frames = scan.read(start, start + height)
        is_clear, values = processor.process(frames, start).mask == 0, scan.reflectance(frames)
        # Each row is shifted, so that the patches do not line up along one streak.
        for column in (chosen[chosen // columns == row] + row) % columns:
            samples = slice(left + column * width, left + (column + 1) * width)
            pixels = values[:, :, samples].transpose(0, 2, 1)[is_clear[:, samples]]
            if len(pixels) >= _SEEN_SHARE * height * width:
                compared = np.nan_to_num(pixels[:, bands.is_kept & bands.is_filled])
                spectra.append(pixels[representative(compared)].copy())
    return spectra
