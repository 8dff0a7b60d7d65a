"""Simulated cameras: what each counts with its shutter closed, over the tile and over the core."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np

from photic.simulators.specim.core import TILE_REFLECTANCE, WIDTH_MM, SimulatedCore

View = Literal["dark", "tile", "core"]
_DETAIL_MM = 0.25


@dataclass(frozen=True)
class Optics:
    profile: str
    samples: int
    bands: int
    range_nm: tuple[float, float]
    bits: int
    exposure_ms: float
    """Suits the core, and saturates on the tile."""
    dim_bands: slice | None = None
    """Where the lamp and the detector give out, so that there is little but noise."""
    dead_pixels: tuple[tuple[int, int], ...] = ()
    offset_mm: tuple[float, float] = (0.0, 0.0)
    """Where it looks, down and across, from where it should."""
    wobble_mm: float = 0.0

    @property
    def pixel_mm(self) -> float:
        return WIDTH_MM / self.samples

    @property
    def white_exposure_ms(self) -> float:
        return 0.6 * self.exposure_ms

    @cached_property
    def wavelengths_nm(self) -> np.ndarray:
        return np.linspace(*self.range_nm, self.bands).round(2)

    def looks_at(self, line: np.ndarray | int, sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The depth and the distance across, in mm, of pixels' centres."""
        depth_mm, across_mm = (line + 0.5) * self.pixel_mm, (sample + 0.5) * self.pixel_mm
        depth_mm, across_mm = np.broadcast_arrays(depth_mm, across_mm)
        return (
            depth_mm + self.offset_mm[0] + self.wobble_mm * np.sin(depth_mm / 14 + across_mm / 20),
            across_mm + self.offset_mm[1] + self.wobble_mm * np.cos(depth_mm / 19),
        )

    @cached_property
    def _detector(self) -> tuple[np.ndarray, np.ndarray]:
        """The dark level, and the counts per ms from a perfect white."""
        random, full = np.random.default_rng(self.bands), 2**self.bits
        lamp = 1 - 0.5 * np.linspace(-1, 1, self.bands)[:, None] ** 2
        lamp[self.dim_bands or slice(0)] *= 0.004
        lens = 1 - 0.2 * np.linspace(-1, 1, self.samples) ** 2
        response = (
            1.3 * full / self.exposure_ms * lamp * lens * random.normal(1, 0.01, (self.bands, self.samples))
        )
        for band, sample in self.dead_pixels:
            response[band, sample] = 0
        return full * random.normal(0.06, 0.002, response.shape), response

    def _mean_reflectance(self, core: SimulatedCore, line: int) -> np.ndarray:
        """A pixel gathers the light of its whole area, so it blurs a layer's edge."""
        points = math.ceil(self.pixel_mm / _DETAIL_MM)
        down, across = (np.indices((points, points)).reshape(2, -1, 1) + 0.5) / points - 0.5
        depth_mm, across_mm = self.looks_at(line + down, np.arange(self.samples) + across)
        seen = core.reflectance(depth_mm.ravel(), across_mm.ravel(), self.wavelengths_nm)
        return seen.reshape(self.bands, -1, self.samples).mean(axis=1)

    def frame(self, core: SimulatedCore, view: View, line: int, exposure_ms: float) -> np.ndarray:
        """Counts as (bands, samples). A view's line always has the same noise."""
        seen: np.ndarray | float = TILE_REFLECTANCE * (view == "tile")
        if view == "core":
            seen = self._mean_reflectance(core, line)
        (dark, response), full = self._detector, 2**self.bits
        signal = (seen * response + 2e-4 * full) * exposure_ms  # The second term is the dark current.
        noise = np.random.default_rng([len(view), ord(view[0]), line]).standard_normal(dark.shape, np.float32)
        return (
            (dark + signal + noise * np.sqrt(4e-7 * full**2 + 4e-6 * full * signal))
            .clip(1, full - 1)
            .astype("<u2")
        )


VNIR = Optics("Simulated VNIR", 96, 80, (400, 1000), 12, 10.0, slice(0, 3))
SWIR = Optics("Simulated SWIR", 48, 128, (970, 2550), 16, 5.0, slice(126, 128), ((20, 24),), (1.6, -0.7), 0.5)


def write_header(path: Path, optics: Optics, lines: int, exposure_ms: float) -> None:
    """As Lumo spells one."""
    wavelengths = ",\n".join(f"{nm:.2f}" for nm in optics.wavelengths_nm)
    path.write_text(
        f"ENVI\ndescription = {{\nFile Imported into ENVI}}\nfile type = ENVI\n\n"
        f"sensor type = {optics.profile}\n"
        f"simulated = true\nsamples = {optics.samples}\nbands = {optics.bands}\nlines = {lines}\n"
        "errors = {none}\ninterleave = bil\ndata type = 12\nheader offset = 0\nbyte order = 0\n"
        f"fps = 40.00\ntint = {exposure_ms:f}\nWavelength = {{\n{wavelengths}\n}}\n",
        newline="\r\n",
    )


def write_data_set(folder: Path, optics: Optics, core: SimulatedCore, lines: int | None = None) -> Path:
    """Save a scan as Lumo would, with one exposure throughout, and return its header."""
    (folder / "capture").mkdir(parents=True)
    lines = round(core.length_mm / optics.pixel_mm) if lines is None else lines
    parts: list[tuple[str, View, int]] = [
        ("DARKREF_", "dark", 20),
        ("WHITEREF_", "tile", 20),
        ("", "core", lines),
    ]
    for prefix, view, count in parts:
        header = folder / "capture" / f"{prefix}{folder.name}.hdr"
        with header.with_suffix(".raw").open("wb") as file:
            file.writelines(
                optics.frame(core, view, line, optics.white_exposure_ms).data for line in range(count)
            )
        write_header(header, optics, count, optics.white_exposure_ms)
    return header
