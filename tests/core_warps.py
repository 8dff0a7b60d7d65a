"""Known smooth warps of real images, and how far fusion is from undoing them."""

import numpy as np
from scipy.ndimage import map_coordinates

from photic import core
from photic.formats.envi import open_cube
from tests.core_support import CORE_NM, CORE_OFFSET, load, real_core_parts, save

BORDER_PX = 5


def fenix_halves(real_data):
    """Pixels and wavelengths of the VNIR, then of the SWIR."""
    path = real_data / "specim/fenix_rock/image.hdr"
    pixels, nm = load(path) / 65535, open_cube(path).wavelengths_nm
    return pixels[..., :174], nm[:174], pixels[..., 174:], nm[174:]


def core_halves(real_data, samples=slice(None)):
    scan, dark, white = real_core_parts(real_data)
    dark, white = (frames.mean(axis=0)[CORE_OFFSET : CORE_OFFSET + 1199] for frames in (dark, white))
    pixels = ((scan - dark) / (white - dark))[:, samples]
    return pixels[..., :3], CORE_NM[:3], pixels[..., 3:6], CORE_NM[3:6]


def smooth_warp(shape, size_px, seed):
    """(2, lines, samples): in each direction, a wave of that amplitude and up to one period."""
    random, (down, across) = np.random.default_rng(seed), np.indices(shape) / np.reshape(shape, (2, 1, 1))
    periods, phases = random.uniform(0.3, 1, (2, 2)), random.uniform(0, 1, 2)
    return size_px * np.sin(
        2 * np.pi * np.array([a * down + b * across + c for (a, b), c in zip(periods, phases, strict=True)])
    )


def median_error_px(folder, halves, size_px, seed, *, is_inverted=False):
    fixed, fixed_nm, moving, moving_nm = halves
    warp, grid = smooth_warp(fixed.shape[:2], size_px, seed), np.indices(fixed.shape[:2])
    warped = np.dstack(
        [map_coordinates(band, grid + warp, order=1, mode="nearest") for band in moving.transpose(2, 0, 1)]
    )
    vnir = save(folder / "vnir.hdr", fixed.astype("f4"), wavelength=fixed_nm)
    swir = save(
        folder / "swir.hdr", (1 - warped if is_inverted else warped).astype("f4"), wavelength=moving_nm
    )
    core.fuse(vnir, swir, folder / "fused")
    flow = load(folder / "fused/flow.hdr").transpose(2, 0, 1)
    # The pixel that the flow leads to shows the scene at its own place plus the warp there.
    errors = flow + [map_coordinates(component, grid + flow, order=1, mode="nearest") for component in warp]
    return np.median(np.hypot(*errors)[BORDER_PX:-BORDER_PX, BORDER_PX:-BORDER_PX])
