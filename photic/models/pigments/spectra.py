"""Absorption spectra that know what they are, and how to bring them to other wavelengths."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from photic.dsp.resample import bridge_gaps, gaussian_band_matrix, linear_matrix, spline_matrix
from photic.errors import PhoticError, check_choice
from photic.models.pigments.choices import Meter, Quantity

QUANTITY_NAMES = {"aph": "a_ph", "ap": "a_p", "anw": "a_t-w"}
METER_NAMES = {"bench": "bench", "acs": "ac-s"}

VISIBLE_NM = np.arange(400.0, 701)
REACH_NM = 6.0
"""A wavelength counts as measured if a band lies this near."""
_MAX_ACS_CHANNELS = 500


@dataclass(frozen=True, eq=False)
class Spectra:
    """Rows of absorption in 1/m. NaN is a missing band. The bands are put in rising order."""

    wavelengths_nm: np.ndarray
    values: np.ndarray
    quantity: Quantity = "aph"
    """Phytoplankton, particulate, or total minus water."""
    meter: Meter = "bench"
    """`acs` means blurred by the passbands of an ac-s."""

    def __post_init__(self) -> None:
        check_choice("quantity", self.quantity, Quantity)
        check_choice("meter", self.meter, Meter)
        wavelengths_nm = np.asarray(self.wavelengths_nm, float)
        is_plain = type(self.values) is np.ndarray  # Any other kind of array may have a mask.
        unmasked = self.values if is_plain else np.ma.asarray(self.values, float).filled(np.nan)
        values: np.ndarray = np.atleast_2d(np.asarray(unmasked, float))
        if values.ndim != 2 or wavelengths_nm.shape != values.shape[1:]:
            raise PhoticError(f"Spectra need a column for each wavelength, not the shape {values.shape}.")
        if not (np.diff(wavelengths_nm) > 0).all():
            wavelengths_nm, order = np.unique(wavelengths_nm, return_index=True)
            if len(order) < values.shape[1] or np.isnan(wavelengths_nm[-1]):
                raise PhoticError("The spectra's wavelengths must be distinct numbers.")
            values = values[:, order]
        vars(self).update(wavelengths_nm=wavelengths_nm, values=values)

    def __len__(self) -> int:
        return len(self.values)

    def __str__(self) -> str:
        return describe_spectra(self.quantity, self.meter, self.wavelengths_nm)

    def take(self, rows: slice | np.ndarray) -> "Spectra":
        return replace(self, values=self.values[rows])

    @cached_property
    def key(self) -> tuple[float, ...]:
        """The wavelengths, for caches of matrices."""
        return tuple(self.wavelengths_nm.tolist())

    def uncovered(self, needed_nm: np.ndarray) -> np.ndarray:
        """Those of the wavelengths that have no band near them."""
        edges = np.concatenate([[-np.inf], self.wavelengths_nm, [np.inf]])
        above = np.searchsorted(edges, needed_nm)
        return needed_nm[np.minimum(edges[above] - needed_nm, needed_nm - edges[above - 1]) > REACH_NM]

    def covers(self, needed_nm: np.ndarray) -> bool:
        return len(self.uncovered(needed_nm)) == 0

    def require(self, needed_nm: np.ndarray, user: str, remedy: str = "") -> None:
        if len(absent := self.uncovered(needed_nm)):
            runs = np.split(absent, np.flatnonzero(np.diff(absent) > 1) + 1)
            spans = [f"{run[0]:g}" + (f"-{run[-1]:g}" if len(run) > 1 else "") for run in runs]
            raise PhoticError(
                f"{user} needs bands at {', '.join(spans[:6])}{', ...' * (len(spans) > 6)} nm, "
                f"which these spectra ({self}) lack. {remedy}".strip()
            )

    @property
    def is_measured(self) -> np.ndarray:
        """For each band, whether any row has it."""
        return np.isfinite(self.values).any(axis=0)

    @cached_property
    def gappy_rows(self) -> np.ndarray:
        with np.errstate(invalid="ignore", over="ignore"):
            return np.flatnonzero(~np.isfinite(self.values @ np.ones(len(self.wavelengths_nm))))

    @cached_property
    def _filled(self) -> np.ndarray:
        if not len(self.gappy_rows):
            return self.values
        filled = self.values.copy()
        filled[self.gappy_rows] = bridge_gaps(self.wavelengths_nm, filled[self.gappy_rows])
        return filled

    def rows_lacking(self, needed_nm: np.ndarray) -> np.ndarray:
        """The rows in which missing bands leave one of the wavelengths unmeasured."""
        if not len(self.gappy_rows):
            return self.gappy_rows
        is_near = np.abs(self.wavelengths_nm[:, None] - needed_nm) <= REACH_NM
        known_nearby = np.isfinite(self.values[self.gappy_rows]).astype("f4") @ is_near.astype("f4")
        return self.gappy_rows[(known_nearby == 0).any(axis=1)]

    def transform(self, matrix: np.ndarray, needed_nm: np.ndarray) -> np.ndarray:
        """`values @ matrix`. Narrow gaps are bridged; a row that lacks a needed wavelength is NaN."""
        result = self._filled @ matrix
        result[self.rows_lacking(needed_nm)] = np.nan
        return result

    def at(self, target_nm: np.ndarray, *, linear: bool = False) -> np.ndarray:
        """Interpolated values. Call `require` first."""
        if np.array_equal(target_nm, self.wavelengths_nm) and not len(self.gappy_rows):
            return self.values
        return self.transform(interpolation(self.key, tuple(target_nm.tolist()), linear), target_nm)

    def interpolated(self, target_nm: np.ndarray) -> np.ndarray:
        """Straight lines between the bands that each row has, however far apart they are."""
        return self._filled @ interpolation(self.key, tuple(target_nm.tolist()), True)

    def unsmoothed(self) -> "Spectra":
        """As a bench instrument would have seen them. Bench spectra are returned as they are."""
        if self.meter == "bench":
            return self
        if not 4 <= len(self.key) <= _MAX_ACS_CHANNELS:
            raise PhoticError(f"These spectra ({self}) cannot come from an ac-s. Give --meter bench.")
        values = self._filled @ _unsmoothing(self.key)
        values[self.gappy_rows] += np.where(np.isfinite(self.values[self.gappy_rows]), 0, np.nan)
        return replace(self, values=values, meter="bench")


def describe_spectra(quantity: str, meter: str, wavelengths_nm: np.ndarray) -> str:
    return (
        f"{METER_NAMES[meter]} {QUANTITY_NAMES[quantity]}, {len(wavelengths_nm)} bands "
        f"from {wavelengths_nm[0]:g} to {wavelengths_nm[-1]:g} nm"
    )


@lru_cache(maxsize=32)
def interpolation(source_nm: tuple[float, ...], target_nm: tuple[float, ...], linear: bool) -> np.ndarray:
    """Cubic between channels a few nm apart. Finer grids need no spline, and sparse ones make it swing."""
    source, target = np.array(source_nm), np.array(target_nm)
    steps = np.diff(source)
    is_cubic = not linear and len(source) >= 4 and steps.mean() > 1 and steps.max() <= 2 * REACH_NM
    return spline_matrix(source, target, overhang_nm=1) if is_cubic else linear_matrix(source, target)


@lru_cache(maxsize=8)
def _unsmoothing(channels_nm: tuple[float, ...]) -> np.ndarray:
    """Chase et al. (2013): add back what one more pass through the meter's passbands takes away."""
    channels = np.array(channels_nm)
    fine_nm = np.arange(channels[0] - 50, channels[-1] + 50, 0.1)
    fwhm_nm = np.polyval([-9.845e-8, 1.639e-4, -7.849e-2, 25.24], channels)
    blur = spline_matrix(channels, fine_nm) @ gaussian_band_matrix(fine_nm, channels, fwhm_nm)
    return 2 * np.eye(len(channels)) - blur
