"""Band sets, and Gaussian resampling to them."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from photic.dsp.resample import FWHM_PER_SIGMA, gaussian_band_matrix, nearest
from photic.errors import PhoticError, UsageError

WETLAND_RANGE_NM = (415.0, 1000.0)
WETLAND_FWHM_NM = {48: 5.8, 95: 2.9}
"""The airborne imagers that Torbick and Becker (2009) emulate, by their number of bands."""
MAX_BANDS = 5000

_REACH_PER_FWHM = 3 / FWHM_PER_SIGMA
_SAME_CENTRE_NM = 0.011  # Centres are written to two decimals.


@dataclass(frozen=True)
class BandSet:
    centres_nm: np.ndarray
    fwhm_nm: np.ndarray

    def take(self, bands: np.ndarray) -> "BandSet":
        return BandSet(self.centres_nm[bands], self.fwhm_nm[bands])

    def matrix(self, wavelengths_nm: np.ndarray) -> np.ndarray:
        """For `spectra @ matrix`. Each band must have samples out to 3 sigma, or be a sample itself."""
        first_nm, last_nm = wavelengths_nm[0], wavelengths_nm[-1]
        channels = nearest(wavelengths_nm, self.centres_nm)
        is_coarse = np.gradient(wavelengths_nm)[channels] > self.fwhm_nm
        is_ready = is_coarse & (np.abs(wavelengths_nm[channels] - self.centres_nm) < _SAME_CENTRE_NM)
        reach_nm = _REACH_PER_FWHM * self.fwhm_nm
        overhangs = (self.centres_nm - reach_nm < first_nm) | (self.centres_nm + reach_nm > last_nm)
        if len(bad := np.flatnonzero((overhangs | is_coarse) & ~is_ready)):
            band = f"the band at {self.centres_nm[bad[0]]:g} nm, {self.fwhm_nm[bad[0]]:g} nm wide,"
            if overhangs[bad[0]]:
                raise PhoticError(f"{band} reaches past the data's {first_nm:g}-{last_nm:g} nm.")
            raise PhoticError(f"{band} is narrower than the data's spacing.")
        matrix = np.zeros((len(wavelengths_nm), len(self.centres_nm)))
        matrix[channels[is_ready], is_ready] = 1
        rest = self.take(np.flatnonzero(~is_ready))
        matrix[:, ~is_ready] = gaussian_band_matrix(wavelengths_nm, rest.centres_nm, rest.fwhm_nm)
        return matrix


def wetland_bands(count: int, range_nm: tuple[float, float] = WETLAND_RANGE_NM) -> BandSet:
    """The paper gives no centres, so they are spread evenly, 3 sigma inside the range."""
    fwhm_nm = WETLAND_FWHM_NM[count]
    margin_nm = math.ceil(100 * _REACH_PER_FWHM * fwhm_nm) / 100
    if range_nm[1] - range_nm[0] < 2 * margin_nm + count / 10:
        raise UsageError(f"{range_nm[0]:g}-{range_nm[1]:g} nm is too narrow for {count} bands.")
    centres_nm = np.linspace(range_nm[0] + margin_nm, range_nm[1] - margin_nm, count).round(2)
    return BandSet(centres_nm, np.full(count, fwhm_nm))


def parse_bands(given: str | Path | int, range_nm: tuple[float, float] = WETLAND_RANGE_NM) -> BandSet:
    """`48`, `95`, a table of centres and widths, `550/5.8,705/2.9`, or `400:900:10/10` for every 10 nm."""
    text = str(given).strip()
    if text in map(str, WETLAND_FWHM_NM):
        return wetland_bands(int(text), range_nm)
    if os.path.isfile(text):  # noqa: PTH113 (pathlib raises on a long list of bands)
        pairs = _read_bands(Path(text))
    else:
        try:
            pairs = np.array([pair for part in text.split(",") for pair in _parse_series(part)])
        except (ValueError, OverflowError, ZeroDivisionError):
            raise UsageError(
                f"'{text[:80]}' is no file and no band set. Use 48, 95, a table of centre and fwhm, "
                "CENTRE/FWHM,... or FIRST:LAST:STEP/FWHM."
            ) from None
    centres_nm, fwhm_nm = pairs[np.argsort(pairs[:, 0])].T
    is_sound = np.isfinite(pairs).all() and (pairs > 0).all() and (np.diff(centres_nm) > 0).all()
    if not is_sound or not 0 < len(pairs) <= MAX_BANDS:
        raise UsageError(f"{text[:80]}: give 1 to {MAX_BANDS} bands, each with its own centre and a width.")
    return BandSet(centres_nm, fwhm_nm)


def _parse_series(part: str) -> list[tuple[float, float]]:
    centres, fwhm_nm = part.split("/")
    if ":" not in centres:
        return [(float(centres), float(fwhm_nm))]
    first_nm, last_nm, step_nm = map(float, centres.split(":"))
    count = math.floor((last_nm - first_nm) / step_nm + 1e-9) + 1
    if not 0 < count <= MAX_BANDS:
        raise ValueError
    return [(round(first_nm + step_nm * band, 6), float(fwhm_nm)) for band in range(count)]


def _read_bands(path: Path) -> np.ndarray:
    from photic.formats.text_table import read_table

    table = read_table(path, expect=["fwhm", "fwhm_nm"])
    if table.names == ["1", "2"]:
        return table.matrix(table.names)
    aliases = (("centre", "center", "wavelength"), ("fwhm", "width"))
    return table.matrix(
        [table.require(*(n + unit for n in names for unit in ("", "_nm"))) for names in aliases]
    )
