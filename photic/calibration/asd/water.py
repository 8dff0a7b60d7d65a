"""Remote-sensing reflectance from above the water (Mobley 1999), and the bloom indices."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from photic.calibration.asd.arithmetic import ratio
from photic.dsp.resample import on_grid, place_of
from photic.settings import Settings

DEFAULT_RHO = 0.028
_RRS_LAST_NM = 1100
"""Water is black beyond this, so the SWIR would add only noise."""

_CLOUDY_RHO = 0.0256
_CLOUDY_SKY_PER_SR = 0.05
_READ_NM = (620, 665, 708, 709, 779)
# OLCI's bands, as centre and width in nm.
_CI_BANDS_NM = ((620, 10), (665, 10), (681, 7.5), (709, 10))
_LOWEST_NDCI = -0.1
_HIGHEST_RRS_PER_SR = 0.25
# Simis's backscatter grows without bound as pi Rrs(779) nears 0.137. Past this, it is no estimate.
_BRIGHTEST_779 = 0.12
# Scum is bright there, and so are sediment, foam and glint, but they have no such red edge.
_LEAST_SCUM_NDCI = 0.2
_COMPARED_NM = np.arange(450.0, 801, 5)
_CLOUD_FACTOR, _COLOUR_FACTOR = 2.0, 1.2

Positive = Annotated[float, Field(gt=0)]


class PhycocyaninSettings(Settings):
    """The constants of Simis et al. (2005), on which public implementations differ."""

    water_620: Positive = 0.281
    water_665: Positive = 0.401
    water_709: Positive = 0.727
    """Pure water's absorption, in 1/m."""
    gamma: Positive = 0.68
    delta: Positive = 0.84
    epsilon: Annotated[float, Field(ge=0)] = 0.24
    specific_absorption: Positive = 0.0095
    """Of phycocyanin at 620 nm, in m2/mg. 0.007 is also used."""
    backscatter_from: Literal["rho_w", "rrs"] = "rho_w"


class WaterSettings(Settings):
    rho: Annotated[float, Field(ge=0, lt=1)] | None = None
    """The share of sky radiance that the surface reflects. Without it or the wind, 0.028."""
    wind_m_s: Annotated[float, Field(ge=0, le=40)] | None = None
    offset: Literal["none", "nir", "similarity"] = "none"
    """Residual glint: `nir` makes 890-900 nm zero, wrongly in a bloom; `similarity` uses 720 and 780."""
    phycocyanin: PhycocyaninSettings = PhycocyaninSettings()


@dataclass(frozen=True)
class Rrs:
    per_sr: np.ndarray
    rho: float
    offset_per_sr: float
    is_water: bool
    """False if the water's view is the plaque's over again, as when a mount has stuck."""

    def indices(
        self, wavelengths_nm: np.ndarray, constants: PhycocyaninSettings
    ) -> tuple[dict[str, float], set[str]]:
        """The bloom indices, and the flags that hold."""
        per_sr = self.per_sr if self.is_water else np.nan * self.per_sr
        indices, conditions = bloom_indices(wavelengths_nm, per_sr[None], constants)
        flags = {flag for flag, holds in conditions.items() if holds[0]} if self.is_water else {"not_water"}
        return {name: float(values[0]) for name, values in indices.items()}, flags


def rrs_channels(wavelengths_nm: np.ndarray) -> np.ndarray:
    """Which channels Rrs is given at: never fewer than two."""
    return wavelengths_nm <= max(_RRS_LAST_NM, wavelengths_nm[1])


def remote_sensing_reflectance(
    wavelengths_nm: np.ndarray,
    water: np.ndarray,
    sky: np.ndarray,
    plaque: np.ndarray,
    plaque_reflectance: np.ndarray,
    settings: WaterSettings,
) -> Rrs:
    """The three signals are radiances, or anything in one proportion to them, such as scaled counts."""
    irradiance = np.pi * ratio(np.where(plaque > 0, plaque, np.nan), plaque_reflectance)
    rho = _rho(settings, _at(750, wavelengths_nm, ratio(sky, irradiance)))
    rrs = ratio(water - rho * sky, irradiance)
    offset = 0.0
    if settings.offset == "nir":
        offset = float(on_grid(np.arange(890.0, 901), wavelengths_nm, rrs).mean())
    elif settings.offset == "similarity":
        offset = (2.35 * _at(780, wavelengths_nm, rrs) - _at(720, wavelengths_nm, rrs)) / 1.35
    return Rrs(rrs - offset, rho, offset, not _is_one_view(wavelengths_nm, water, plaque))


def _is_one_view(wavelengths_nm: np.ndarray, first: np.ndarray, second: np.ndarray) -> bool:
    """Of one colour, and as bright as a passing cloud allows."""
    low, high = np.quantile(on_grid(_COMPARED_NM, wavelengths_nm, ratio(first, second)), [0.05, 0.95])
    return bool(low > 1 / _CLOUD_FACTOR and high < min(_CLOUD_FACTOR, _COLOUR_FACTOR * low))


def _rho(settings: WaterSettings, sky_per_sr: float) -> float:
    """With the wind, as Ruddick et al. (2006)."""
    if settings.rho is not None:
        return settings.rho
    if (wind := settings.wind_m_s) is None:
        return DEFAULT_RHO
    if sky_per_sr >= _CLOUDY_SKY_PER_SR:
        return _CLOUDY_RHO
    return _CLOUDY_RHO + 0.00039 * wind + 0.000034 * wind**2


def _at(nm: float, wavelengths_nm: np.ndarray, values: np.ndarray) -> float:
    return float(on_grid(nm, wavelengths_nm, values))


def _whole_nm(centre_nm: float, width_nm: float) -> np.ndarray:
    """A band's whole nanometres without its lower edge, as the California survey's authors take them."""
    return np.arange(math.floor(centre_nm - width_nm / 2), math.floor(centre_nm + width_nm / 2)) + 1.0


def _mean_over(band_nm: np.ndarray, wavelengths_nm: np.ndarray, rrs: np.ndarray) -> np.ndarray:
    """Of each row, interpolated, and rounded alike whatever other rows there are. NaN past the ends."""
    if band_nm[0] < wavelengths_nm[0] or band_nm[-1] > wavelengths_nm[-1]:
        return np.full(len(rrs), np.nan)
    places = place_of(band_nm, wavelengths_nm)
    below, above = rrs[:, np.floor(places).astype(int)], rrs[:, np.ceil(places).astype(int)]
    return np.cumsum(below + (above - below) * (places % 1), axis=1)[:, -1] / len(band_nm)


@np.errstate(all="ignore")
def bloom_indices(
    wavelengths_nm: np.ndarray, rrs: np.ndarray, constants: PhycocyaninSettings
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """The indices of rows of Rrs, and which rows earn each flag.

    A ratio of reflectances that are not positive is NaN.
    """
    r620, r665, r708, r709, r779 = (_mean_over(np.array([nm]), wavelengths_nm, rrs) for nm in _READ_NM)
    b620, b665, b681, b709 = (_mean_over(_whole_nm(*band), wavelengths_nm, rrs) for band in _CI_BANDS_NM)
    ci = b665 + (b709 - b665) * (681 - 665) / (709 - 665) - b681
    ss665 = b665 - b620 - (b681 - b620) * (665 - 620) / (681 - 620)
    ndci = np.where((r708 > 0) & (r665 > 0), (r708 - r665) / (r708 + r665), np.nan)
    is_scum = (np.pi * r779 > _BRIGHTEST_779) & (ndci > _LEAST_SCUM_NDCI)
    a_pc = _phycocyanin_absorption(r620, r665, r709, r779, is_scum, constants)
    indices = {
        "ndci": ndci,
        "ci": ci,
        "phycocyanin": a_pc / constants.specific_absorption,
        "ci_cyano": np.select([ss665 > 0, ss665 <= 0], [ci, 0.0], np.nan),
        "ss665": ss665,
        "chlorophyll": _chlorophyll(ndci),
        "a_pc": a_pc,
    }
    is_visible = (wavelengths_nm >= 400) & (wavelengths_nm <= 710)
    return indices, {
        "negative_rrs": (rrs < 0).any(axis=1, where=is_visible),
        "implausible_rrs": (rrs > _HIGHEST_RRS_PER_SR).any(axis=1, where=is_visible),
        "low_ndci": ndci < _LOWEST_NDCI,
        "no_phycocyanin": np.isnan(a_pc),
        "lower_bound": is_scum,
    }


def _chlorophyll(ndci: np.ndarray) -> np.ndarray:
    """Mishra and Mishra's (2012) parabola, held at its lowest point, below which it would rise again."""
    held = np.maximum(ndci, -86.115 / (2 * 194.325))
    return 14.039 + 86.115 * held + 194.325 * held**2


def _phycocyanin_absorption(
    r620: np.ndarray,
    r665: np.ndarray,
    r709: np.ndarray,
    r779: np.ndarray,
    is_scum: np.ndarray,
    constants: PhycocyaninSettings,
) -> np.ndarray:
    """Over scum, a lower bound: the value with the backscatter held at the top of its range."""

    def absorption(near_infrared: np.ndarray | float) -> np.ndarray:
        backscatter = 1.61 * near_infrared / (0.082 - 0.6 * near_infrared)
        at_709 = constants.water_709 + backscatter
        a_chl = (r709 / r665 * at_709 - backscatter - constants.water_665) / constants.gamma
        a_620 = (r709 / r620 * at_709 - backscatter - constants.water_620) / constants.delta
        return a_620 - constants.epsilon * a_chl

    near_infrared = r779 * (np.pi if constants.backscatter_from == "rho_w" else 1)
    found = absorption(np.minimum(near_infrared, _BRIGHTEST_779))
    # It is linear in the backscatter, so the held value bounds it from below only if it rises.
    is_in_range = (near_infrared <= _BRIGHTEST_779) | (is_scum & (found > absorption(0)))
    return np.where(is_in_range & (r620 > 0) & (r665 > 0) & (r709 > 0), found, np.nan)
