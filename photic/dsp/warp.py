"""Move a cube's pixels."""

import numpy as np

from photic.dsp.jit import kernel


def warp_cube(cube: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The cube's bilinear values at `places`, which is (lines, samples, 2) of line and sample.

    A place beyond the edge of the outermost pixels gives NaN.
    """
    lines, bands, samples = cube.shape
    last = np.array([lines, samples]) - 1
    is_inside = (places >= -0.5) & (places <= last + 0.5)
    places = np.where(is_inside, places, 0).clip(0, last)
    low, high = np.floor(places), np.ceil(places)
    shares = np.where(is_inside, places - low, np.nan).astype(np.float32)
    # Top left, top right, bottom left and bottom right, as positions within the cube's first band.
    corners = [a[..., 0] * bands * samples + b[..., 1] for a in (low, high) for b in (low, high)]
    out = np.empty((len(places), bands, places.shape[1]), np.float32)
    _blend(cube.ravel(), np.uint64(samples), np.stack(corners, axis=-1).astype(np.uint64), shares, out)
    return out


@kernel
def _blend(
    cells: np.ndarray, band_step: np.uint64, corners: np.ndarray, shares: np.ndarray, out: np.ndarray
) -> None:
    for line in range(out.shape[0]):
        for band in range(out.shape[1]):
            start = np.uint64(band) * band_step
            for x in range(out.shape[2]):
                upper, lower = cells[start + corners[line, x, 0]], cells[start + corners[line, x, 2]]
                upper += shares[line, x, 1] * (cells[start + corners[line, x, 1]] - upper)
                lower += shares[line, x, 1] * (cells[start + corners[line, x, 3]] - lower)
                out[line, band, x] = upper + shares[line, x, 0] * (lower - upper)
