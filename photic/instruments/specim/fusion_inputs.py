"""What fusion works from: the VNIR at the SWIR's pixel size, and each camera's principal components."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from photic.dsp.resample import even_positions
from photic.errors import PhoticError
from photic.formats.envi import Cube, create_cube, open_cube
from photic.instruments.specim.blocks import map_blocks
from photic.instruments.specim.registration import fill_holes, opencv
from photic.pipelines.specim.layout import CoreLayout
from photic.pipelines.specim.scan import Bands, Scan
from photic.threads import map_on_cores

COMPONENTS = 4
_FITTED_LINES, _FITTED_PIXELS = 48, 6000
_LINES_PER_FITTED = 16
"""Those lines are read twice, so a short scan gives only as many as the pixels need."""
_BLOCK_VALUES = 1 << 20
_HAIR = 1e-6
"""So that an edge which rounding puts just past a pixel's does not take in another pixel."""
Copy = Callable[[int, np.ndarray], None]
"""Is shown each block's first line and its reflectance, so that the scan is read only once."""


@dataclass(frozen=True)
class Shrunk:
    """A scan's reflectance, averaged over larger pixels. With `along` and `across` of 1, the scan itself."""

    scan: Scan
    along: float = 1
    """How many of the scan's lines a pixel covers."""
    across: float = 1

    @property
    def lines(self) -> int:
        return max(int(self.scan.cube.lines / self.along + 0.5), 1)

    @property
    def samples(self) -> int:
        return max(round(self.scan.cube.samples / self.across), 1)

    @property
    def block_lines(self) -> int:
        return max(_BLOCK_VALUES // (self.samples * self.scan.cube.bands), 1)

    @property
    def layout(self) -> CoreLayout:
        given, across = self.scan.layout.given(), self.scan.cube.samples / self.samples
        for name, factor in (("mm_per_line", self.along), ("mm_per_sample", across)):
            given |= {name: given[name] * factor} if name in given else {}
        for name in {"core_top_line", "core_bottom_line"} & given.keys():
            given[name] = min(int((given[name] + 0.5) / self.along), self.lines - 1)
        for name in ("core_samples", "transect"):
            first, end = given[name]
            given[name] = (int(first / across + _HAIR), math.ceil(end / across - _HAIR))
        return CoreLayout(**given)

    def read(self, start: int, stop: int) -> np.ndarray:
        """(lines, bands, samples)."""
        if self.along == self.across == 1:
            return self.scan.clean_reflectance(start, stop)
        return np.stack([self._line(line) for line in range(start, stop)])

    def _line(self, line: int) -> np.ndarray:
        cv2, cube = opencv(), self.scan.cube
        first, end = line * self.along, min((line + 1) * self.along, cube.lines)
        sources = range(math.floor(first + _HAIR), math.ceil(end - _HAIR))
        mean = self.scan.mean_reflectance({n: min(n + 1, end) - max(n, first) for n in sources})
        return cv2.resize(mean, (self.samples, cube.bands), interpolation=cv2.INTER_AREA)


@dataclass(frozen=True)
class Components:
    """The first principal components of a whole scan, as an image on the disk."""

    cube: Cube
    sign: int = 1
    is_mirrored: bool = False
    is_reversed: bool = False

    def window(self, lines: np.ndarray, samples: np.ndarray | None = None) -> np.ndarray:
        """(lines, samples, components), by default across the whole scan. Beyond it, its edge is repeated."""
        cube = self.cube
        samples = np.arange(cube.samples) if samples is None else samples
        lines, samples = self.in_file(lines.clip(0, cube.lines - 1), samples.clip(0, cube.samples - 1))
        image = fill_holes(cube.read(lines.min(), lines.max() + 1).transpose(0, 2, 1))
        return np.ascontiguousarray(image[lines - lines.min()][:, samples]) * np.float32(self.sign)

    def in_file(self, lines: np.ndarray, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return (
            self.cube.lines - 1 - lines if self.is_reversed else lines,
            self.cube.samples - 1 - samples if self.is_mirrored else samples,
        )


def write_components(
    image: Shrunk, bands: Bands, path: Path, advance: Callable[[int], None], copy: Copy | None = None
) -> Components:
    """`advance` is told how many more lines are done."""
    used = np.flatnonzero(bands.is_kept & bands.is_filled)
    axes = _principal_axes(image, used)
    with create_cube(path, (image.lines, len(axes), image.samples), {}) as writer:

        def project(start: int, stop: int) -> int:
            values = image.read(start, stop)
            writer.write(start, axes @ values.take(used, axis=1))
            if copy:
                copy(start, values)
            return stop - start

        for lines in map_blocks(project, image.lines, image.block_lines):
            advance(lines)
    return Components(open_cube(path))


def _principal_axes(image: Shrunk, used: np.ndarray) -> np.ndarray:
    """(components, used bands), from a spread of pixels."""
    count = max(image.lines // _LINES_PER_FITTED, math.ceil(_FITTED_PIXELS / image.samples))
    lines = even_positions(image.lines, min(count, _FITTED_LINES)).tolist()

    def whole_spectra(line: int) -> np.ndarray:
        values = image.read(line, line + 1)[0, used]
        whole = np.flatnonzero(np.isfinite(values).all(axis=0))
        return values.T[whole[even_positions(len(whole), _FITTED_PIXELS // len(lines))]]

    spectra = np.concatenate(list(map_on_cores(whole_spectra, lines)))
    if len(spectra) < 2 or not len(used):
        raise PhoticError(
            f"{image.scan.cube.path} has too few whole spectra to register. Check it with `core process`."
        )
    centred = spectra - spectra.mean(axis=0)
    with threadpool_limits(1):  # On a busy machine, BLAS's threads spin, and take twenty times as long.
        axes = np.linalg.eigh(centred.T @ centred).eigenvectors[:, ::-1][:, :COMPONENTS].T
    # A component's sign is arbitrary. Each is turned so that brighter pixels score higher.
    return np.ascontiguousarray(axes * np.where(axes.sum(axis=1, keepdims=True) < 0, -1, 1), np.float32)
