"""Spectral indices of sediment, on blocks of (lines, bands, samples).

An index is named by its kind and its wavelengths in nm, such as `rabd_590_665_730`.
"""

import re
from collections.abc import Callable
from functools import partial

import numpy as np

from photic.dsp.jit import kernel

STANDARD_INDICES = (
    "rmean",
    "rmean_0_900",
    "rabd_590_665_730",  # Chloropigments.
    "rabd_590_660-670_730",  # The same, at the lowest band of the range.
    "rabdn_590_665_730",
    "rabd_470_510_530",  # Carotenoids.
    "rabd_790_845_900",  # Bacteriopheophytin a.
    "rabd_590_615_730",  # Phycocyanin.
    "raba_410_560",
    "raba_590_730",
    "raba_600_760",
    "raba_650_700",
    "raba_650_750",
    "ratio_570_630",  # Clay minerals.
    "ratio_590_690",
    "ratio_660_670",  # Pigment diagenesis.
    "difference_675_750",
    "difference_650_675",
    "difference_660_690",
)
_NM = r"\d{1,5}(?:\.\d{1,3})?"
INDEX_NAME = re.compile(
    rf"rmean|(?:rmean|raba|ratio|difference)_{_NM}_{_NM}|rabdn?_{_NM}_{_NM}(?:-{_NM})?_{_NM}"
)
Index = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From a block and its `rmean` image to an image of (lines, samples)."""


def nearest_band(wavelengths_nm: np.ndarray, nm: float) -> int | None:
    """None if `nm` lies outside the bands, or in a gap between them."""
    band = int(np.abs(wavelengths_nm - nm).argmin())
    spacings = np.diff(wavelengths_nm[max(band - 1, 0) : band + 2])
    return band if abs(wavelengths_nm[band] - nm) <= 0.6 * min(spacings, default=0) else None


def bind_index(
    name: str, wavelengths_nm: np.ndarray, is_kept: np.ndarray, is_whole: np.ndarray
) -> Index | None:
    """The index on these bands, or None if they cannot give it.

    Means take the bands that are whole, which nearly every sample has. The rest need kept bands.
    """
    kind, *words = name.split("_")
    edges_nm = [float(nm) for word in words for nm in word.split("-")]
    if kind == "rmean":
        if not edges_nm:
            return lambda cube, rmean: rmean
        bands = np.flatnonzero(is_whole & (edges_nm[0] <= wavelengths_nm) & (wavelengths_nm <= edges_nm[1]))
        return (lambda cube, rmean: band_mean(cube, bands)) if len(bands) else None
    found = [nearest_band(wavelengths_nm, nm) for nm in edges_nm]
    at = [band for band in found if band is not None and is_kept[band]]
    if len(at) < len(found) or at[0] == at[-1]:
        return None
    left, right = at[0], at[-1]
    if kind == "ratio":
        return lambda cube, rmean: cube[:, left] / cube[:, right]
    if kind == "difference":
        return lambda cube, rmean: cube[:, left] - cube[:, right]
    if left > right:
        return None
    shares = _shares(wavelengths_nm[left : right + 1])
    if kind == "raba":
        return (lambda cube, rmean: _area(cube, left, shares)) if is_kept[left:right].all() else None
    if not left < at[1] <= at[-2] < right:
        return None
    depth = partial(_depth, left=left, shares=shares, first=at[1], last=at[-2])
    return (lambda cube, rmean: depth(cube) / rmean) if kind == "rabdn" else lambda cube, rmean: depth(cube)


def _shares(wavelengths_nm: np.ndarray) -> np.ndarray:
    """How far along the continuum each band is: by band count, as published, unless the grid is uneven."""
    spacings = np.diff(wavelengths_nm)
    positions = wavelengths_nm if spacings.max() > 1.2 * spacings.min() else np.arange(len(wavelengths_nm))
    return ((positions - positions[0]) / (positions[-1] - positions[0])).astype(np.float32)


def _depth(cube: np.ndarray, left: int, shares: np.ndarray, first: int, last: int) -> np.ndarray:
    """The continuum over the reflectance, at each pixel's lowest band from `first` to `last`."""
    lowest, share = cube[:, first], shares[first - left]
    for band in range(first + 1, last + 1):
        share = np.where(cube[:, band] < lowest, shares[band - left], share)
        lowest = np.minimum(lowest, cube[:, band])
    return (cube[:, left] * (1 - share) + cube[:, left + len(shares) - 1] * share) / lowest


def _area(cube: np.ndarray, left: int, shares: np.ndarray) -> np.ndarray:
    area = np.zeros((cube.shape[0], cube.shape[2]), np.float32)
    _add_excess(cube, left, shares, area)
    return area


@kernel
def _add_excess(cube: np.ndarray, left: int, shares: np.ndarray, area: np.ndarray) -> None:
    """Add, band by band, how far the continuum over the reflectance is above 1."""
    right = left + shares.size - 1
    for line in range(cube.shape[0]):
        for band in range(left, right):
            share = shares[band - left]
            for x in range(cube.shape[2]):
                low, high = cube[line, left, x], cube[line, right, x]
                area[line, x] += (low + share * (high - low)) / cube[line, band, x] - np.float32(1)


def band_mean(cube: np.ndarray, bands: np.ndarray) -> np.ndarray:
    """NaN if there are no bands."""
    total = np.zeros((cube.shape[0], cube.shape[2]), np.float32)
    _add_bands(cube, bands, total)
    return total / (len(bands) or np.nan)


@kernel
def _add_bands(cube: np.ndarray, bands: np.ndarray, total: np.ndarray) -> None:
    for line in range(cube.shape[0]):
        for band in bands:
            for x in range(cube.shape[2]):
                total[line, x] += cube[line, band, x]
