"""Large scans for the benchmarks, which the simulator's optics would take minutes to render."""

import os
from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

from photic.simulators.specim.core import SimulatedCore
from photic.simulators.specim.optics import SWIR, VNIR, write_data_set, write_header

PFD4K = replace(VNIR, samples=1775, bands=776, dim_bands=slice(0, 60))
SWIR3 = replace(
    SWIR, samples=384, bands=288, dim_bands=slice(280, 288), offset_mm=(0.4, -0.2), wobble_mm=0.15
)
_CYCLE_LINES = 10
_MINERALS, _SCENE_LINES, _SCENE_SAMPLES = 4, 512, 384


def write_repeating_scan(folder, optics, gigabytes):
    """A few simulated lines, over and over. Returns the number of lines and of bytes."""
    header = write_data_set(folder, optics, SimulatedCore(), _CYCLE_LINES)
    cycle = header.with_suffix(".raw").read_bytes()
    repeats = max(round(gigabytes * 1e9 / len(cycle)), 1)
    with header.with_suffix(".raw").open("wb") as file:
        file.writelines([cycle] * repeats)
        os.fsync(file.fileno())
    write_header(header, optics, repeats * _CYCLE_LINES, optics.white_exposure_ms)
    return repeats * _CYCLE_LINES, repeats * len(cycle)


def write_textured_scan(folder, optics, lines):
    """One random mixture of minerals, as this camera sees it, with its offset and wobble. Returns bytes."""
    header, random = write_data_set(folder, optics, SimulatedCore(), 0), np.random.default_rng(0)
    cell_mm = optics.pixel_mm * optics.samples / _SCENE_SAMPLES
    noise = random.normal(size=(_MINERALS, _SCENE_LINES, _SCENE_SAMPLES))
    scene = 1 + gaussian_filter(noise, (0, 2, 2)) + 3 * gaussian_filter(noise, (0, 6, 12))
    waves = np.cos(optics.wavelengths_nm[:, None] / random.uniform(100, 400, _MINERALS))
    spectra = (0.06 + 0.03 * waves).astype(np.float32)
    dark, white, *other_darks = (
        optics.frame(None, view, line, optics.white_exposure_ms).astype(np.float32)
        for line, view in enumerate(["dark", "tile", *["dark"] * 7])
    )
    span = white - dark
    with header.with_suffix(".raw").open("wb") as file:
        for line in range(lines):
            places = np.array(optics.looks_at(line, np.arange(optics.samples))) / cell_mm - 0.5
            shares = np.array([map_coordinates(plane, places, "f4", 1, "mirror") for plane in scene])
            file.write((other_darks[line % len(other_darks)] + span * (spectra @ shares)).astype("<u2"))
        os.fsync(file.fileno())
    write_header(header, optics, lines, optics.white_exposure_ms)
    return header.with_suffix(".raw").stat().st_size
