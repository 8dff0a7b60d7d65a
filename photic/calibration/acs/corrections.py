"""From the device calibration to absorption and attenuation on one grid of wavelengths."""

from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import Literal

import numpy as np

from photic.calibration.acs.gap import step_weights
from photic.dsp import acs_spectra
from photic.dsp.resample import place_of
from photic.errors import PhoticError
from photic.formats.acs.device import A, C

Correction = Literal["gap", "temperature", "salinity", "blank", "scattering"]
GapMethod = Literal["shift", "split"]
ScatteringMethod = Literal[
    "flat", "fixed", "proportional", "roettgers_flat", "roettgers_proportional", "blended"
]

_STEP_SHARES = {"shift": (0.0, 1.0), "split": (-0.5, 0.5)}
_RESIDUAL_NM = (710, 750)


@cache
def _sullivan_table() -> np.ndarray:
    return np.loadtxt(Path(__file__).with_name("sullivan2006.csv"), delimiter=",", comments=("#", "w")).T


def water_coefficients(wavelengths_nm: np.ndarray, tube: int = A) -> np.ndarray:
    """psi_t and psi_s of Sullivan et al. (2006), as (2, channels). The table's end rows hold beyond it."""
    table_nm, psi_t, psi_s_c, psi_s_a = _sullivan_table()
    psi_s = psi_s_a if tube == A else psi_s_c
    return np.array([np.interp(wavelengths_nm, table_nm, psi) for psi in (psi_t, psi_s)])


class WaterCorrection:
    """The filter gap, temperature and salinity, the blank, and c onto a's wavelengths, in that order."""

    def __init__(
        self, wavelengths_nm: np.ndarray, tcal_c: float, wanted: Collection[Correction], gap_method: GapMethod
    ) -> None:
        a_nm, c_nm = self._own_nm = wavelengths_nm
        self.wavelengths_nm: np.ndarray = a_nm[(a_nm >= c_nm[0]) & (a_nm <= c_nm[-1])]
        """Those of a that lie within c's, so that nothing is extrapolated."""
        if len(self.wavelengths_nm) < 4:
            raise PhoticError("The wavelengths of a and c hardly overlap. Check the device file.")
        self._tcal_c = tcal_c
        self._shares = _STEP_SHARES[gap_method] if "gap" in wanted else (0.0, 0.0)
        applied = np.array([["temperature" in wanted], ["salinity" in wanted]])
        self._psi_t = np.array([water_coefficients(nm)[0] for nm in wavelengths_nm])
        self._psi = [(applied * water_coefficients(wavelengths_nm[t], t)).astype("f4") for t in (A, C)]
        a_below = np.searchsorted(a_nm, self.wavelengths_nm)
        c_place = place_of(self.wavelengths_nm, c_nm)
        c_below = np.minimum(c_place.astype(int), len(c_nm) - 2)
        self._below = a_below.astype(np.uint32), c_below.astype(np.uint32)
        self._share = np.zeros(len(a_below), "f4"), (c_place - c_below).astype("f4")
        self._weights: dict[int, list[np.ndarray]] = {}

    def _gap_weights(self, index: int) -> list[np.ndarray]:
        if index not in self._weights:
            self._weights[index] = [np.append(step_weights(nm, index), self._shares) for nm in self._own_nm]
        return self._weights[index]

    def temperature_term(self, temperature_c: np.ndarray) -> np.ndarray:
        """What pure water at each temperature adds, as (rows, 2, channels)."""
        return self._psi_t * (temperature_c - self._tcal_c)[:, None, None]

    def prepare_blanks(self, offsets: np.ndarray, temperature_c: np.ndarray, gap_index: int) -> np.ndarray:
        """Blanks (rows, 2, channels) with their own step removed as a sample's is, as (2, rows, channels)."""
        measured = offsets + self.temperature_term(temperature_c)
        is_above = np.arange(offsets.shape[2]) > gap_index
        prepared = []
        for tube, weights in enumerate(self._gap_weights(gap_index)):
            steps = measured[:, tube, gap_index - 2 : gap_index + 2] @ weights[:4]
            prepared.append(offsets[:, tube] + np.outer(steps, np.where(is_above, *self._shares[::-1])))
        return np.array(prepared, "f4")

    def __call__(
        self,
        values: tuple[np.ndarray, np.ndarray],
        temperature_c: np.ndarray,
        salinity: np.ndarray,
        gap_index: int,
        blanks: np.ndarray,
        blank_place: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """a, c, and the step of each. A term whose temperature or salinity is NaN is left out."""
        water = np.empty((len(salinity), 2), "f4")
        water[:, 0], water[:, 1] = temperature_c - self._tcal_c, salinity
        water[np.isnan(water)] = 0
        weights = self._gap_weights(gap_index)
        (a, a_step), (c, c_step) = (
            acs_spectra.correct_tube(
                values[tube],
                gap_index,
                weights[tube],
                self._psi[tube],
                water,
                blanks[tube],
                blank_place,
                self._below[tube],
                self._share[tube],
            )
            for tube in (A, C)
        )
        return a, c, a_step, c_step


class ScatteringCorrection:
    """Takes a and c on one grid. Values at the reference wavelength are interpolated."""

    def __init__(
        self, wavelengths_nm: np.ndarray, method: ScatteringMethod, reference_nm: float, fixed_share: float
    ) -> None:
        if not wavelengths_nm[0] <= reference_nm <= wavelengths_nm[-1]:
            raise PhoticError(
                f"The scattering reference, {reference_nm:g} nm, is outside this meter's "
                f"{wavelengths_nm[0]:g} to {wavelengths_nm[-1]:g} nm. Choose another."
            )
        self._method = acs_spectra.SCATTERING_METHODS.index(method)
        self._reference = float(place_of(reference_nm, wavelengths_nm))
        self._fixed_share = float(fixed_share)
        self._psi_t = water_coefficients(wavelengths_nm)[0].astype("f4")
        self._infrared = np.searchsorted(wavelengths_nm, [_RESIDUAL_NM[0], _RESIDUAL_NM[1] + 1e-6]).tolist()

    def remove_residual_temperature(
        self, a: np.ndarray, c: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """a and c without the temperature error that shows at 710-750 nm, and that error in degrees."""
        error_c = acs_spectra.residual_temperature(a, c, self._psi_t, self._reference, *self._infrared)
        term = np.outer(np.where(np.isfinite(error_c), error_c, 0), self._psi_t)
        return a - term, c - term, error_c

    def __call__(self, a: np.ndarray, c: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The corrected a, and the rows that were corrected flat because nothing scattered."""
        return acs_spectra.correct_scattering(a, c, self._method, self._reference, self._fixed_share)
