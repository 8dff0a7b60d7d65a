"""Move a cube's pixels."""

import numpy as np

from photic.dsp.jit import kernel


@kernel
def warp_cube(cube: np.ndarray, places: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` bilinearly from `places`, which is (lines, samples, 2) of line and sample in `cube`.

    A place beyond the edge of the outermost pixels gives NaN.
    """
    last_line, last_sample, samples = cube.shape[0] - 1, cube.shape[2] - 1, places.shape[1]
    corners, shares = np.zeros((samples, 4), np.uint32), np.empty((samples, 2), np.float32)
    for line in range(len(places)):
        for x in range(samples):
            for axis, last in enumerate((last_line, last_sample)):
                place = places[line, x, axis]
                is_inside = -0.5 <= place <= last + 0.5
                place = min(max(place, 0), last) if is_inside else 0
                corners[x, 2 * axis], corners[x, 2 * axis + 1] = np.floor(place), np.ceil(place)
                shares[x, axis] = place - np.floor(place) if is_inside else np.nan
        for band in range(cube.shape[1]):
            for x in range(samples):
                top, bottom, left, right = corners[x, 0], corners[x, 1], corners[x, 2], corners[x, 3]
                upper = cube[top, band, left] + shares[x, 1] * (
                    cube[top, band, right] - cube[top, band, left]
                )
                lower = cube[bottom, band, left]
                lower += shares[x, 1] * (cube[bottom, band, right] - lower)
                out[line, band, x] = upper + shares[x, 0] * (lower - upper)
