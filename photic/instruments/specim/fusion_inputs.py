"""What fusion works from, kept on disk so that memory is flat: the shrunk VNIR, and principal components."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from photic.calibration.line_scan import is_blank
from photic.dsp.resample import even_positions
from photic.errors import PhoticError
from photic.formats.envi import Cube, create_cube, open_cube
from photic.instruments.specim.blocks import map_blocks
from photic.instruments.specim.registration import fill_holes, opencv
from photic.pipelines.specim.scan import Bands, Scan

COMPONENTS = 4
_FITTED_LINES, _FITTED_PIXELS = 48, 6000
Reader = Callable[[int, int], np.ndarray]
"""Reflectance of (lines, bands, samples), from one line up to another."""
Advance = Callable[[int], None]
"""Told how many more lines are done."""


@dataclass(frozen=True)
class Components:
    """The first principal components of a whole scan, as an image."""

    cube: Cube
    sign: int = 1
    is_mirrored: bool = False
    is_reversed: bool = False

    def window(self, lines: np.ndarray, samples: np.ndarray) -> np.ndarray:
        """(lines, samples, components). Beyond the scan, its edge is repeated."""
        lines, samples = self.in_file(
            lines.clip(0, self.cube.lines - 1), samples.clip(0, self.cube.samples - 1)
        )
        image = self.cube.read(lines.min(), lines.max() + 1).transpose(0, 2, 1)
        return np.ascontiguousarray(fill_holes(image)[lines - lines.min()][:, samples]) * np.float32(
            self.sign
        )

    def in_file(self, lines: np.ndarray, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (
            self.cube.lines - 1 - lines if self.is_reversed else lines,
            self.cube.samples - 1 - samples if self.is_mirrored else samples,
        )


def write_shrunk(scan: Scan, lines: int, samples: int, along: float, path: Path, advance: Advance) -> Cube:
    """Average the reflectance over larger pixels, each `along` lines long. Lost lines have no weight."""
    cv2, cube = opencv(), scan.cube

    def shrink(start: int, stop: int) -> np.ndarray:
        shrunk = np.empty((stop - start, cube.bands, samples), np.float32)
        for line in range(start, stop):
            first, end = line * along, min((line + 1) * along, cube.lines)
            total, weights = np.zeros((cube.bands, cube.samples), np.float32), 0.0
            for source in range(math.floor(first + 1e-6), math.ceil(end - 1e-6)):
                if not is_blank(values := scan.clean_reflectance(source, source + 1))[0]:
                    weight = min(source + 1, end) - max(source, first)
                    cv2.scaleAdd(values[0], weight, total, total)
                    weights += weight
            narrow = cv2.resize(total, (samples, cube.bands), interpolation=cv2.INTER_AREA)
            shrunk[line - start] = narrow / (weights or np.nan)
        return shrunk

    with create_cube(path, {}) as writer:
        for block in map_blocks(shrink, lines, max(cube.block_lines // math.ceil(along), 1)):
            writer.append(block)
            advance(len(block))
    return open_cube(path)


def write_components(read: Reader, cube: Cube, bands: Bands, path: Path, advance: Advance) -> Components:
    """`read` gives the reflectance of a cube of that shape."""
    used = np.flatnonzero(bands.is_kept & bands.is_filled)
    spectra = np.concatenate(
        [read(line, line + 1)[0, used].T for line in even_positions(cube.lines, _FITTED_LINES)]
    )
    spectra = spectra[np.isfinite(spectra).all(axis=1)]
    if len(spectra) < 2 or not len(used):
        raise PhoticError(
            f"{path.stem.upper()} has too few whole spectra to register. Check it with `core process`."
        )
    spectra = spectra[even_positions(len(spectra), _FITTED_PIXELS)]
    centred = spectra - spectra.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred).eigenvectors[:, ::-1][:, :COMPONENTS].T
    # A component's sign is arbitrary. Each is turned so that brighter pixels score higher.
    axes = np.ascontiguousarray(axes * np.where(axes.sum(axis=1, keepdims=True) < 0, -1, 1), np.float32)
    with create_cube(path, {}) as writer:
        for block in map_blocks(
            lambda start, stop: axes @ read(start, stop)[:, used], cube.lines, cube.block_lines
        ):
            writer.append(block)
            advance(len(block))
    return Components(open_cube(path))
