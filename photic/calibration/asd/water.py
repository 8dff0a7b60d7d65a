"""Remote-sensing reflectance from above the water (Mobley 1999), and the bloom indices."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from photic.calibration.asd.radiometry import ratio
from photic.dsp.resample import on_grid
from photic.settings import Settings

DEFAULT_RHO = 0.028
RRS_LAST_NM = 1100
"""Water is black beyond this, so the SWIR would add only noise."""

_CLOUDY_RHO = 0.0256
_CLOUDY_SKY_PER_SR = 0.05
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
    ) -> tuple[dict[str, Any], set[str]]:
        if self.is_water:
            return bloom_indices(wavelengths_nm, self.per_sr, constants)
        return bloom_indices(wavelengths_nm, np.nan * self.per_sr, constants)[0], {"not_water"}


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


def _band_mean(centre_nm: float, width_nm: float, wavelengths_nm: np.ndarray, values: np.ndarray) -> float:
    """Over whole nanometres, leaving out the lower edge, as the California survey's authors do."""
    grid_nm = np.arange(math.floor(centre_nm - width_nm / 2), math.floor(centre_nm + width_nm / 2)) + 1.0
    return float(on_grid(grid_nm, wavelengths_nm, values).mean())


def bloom_indices(
    wavelengths_nm: np.ndarray, rrs: np.ndarray, constants: PhycocyaninSettings
) -> tuple[dict[str, Any], set[str]]:
    """The indices of one spectrum, and its flags. A ratio of reflectances that are not positive is NaN."""
    r620, r665, r708, r709, r779 = (_at(nm, wavelengths_nm, rrs) for nm in (620, 665, 708, 709, 779))
    b620, b665, b681, b709 = (_band_mean(nm, width, wavelengths_nm, rrs) for nm, width in _CI_BANDS_NM)
    ci = b665 + (b709 - b665) * (681 - 665) / (709 - 665) - b681
    ss665 = b665 - b620 - (b681 - b620) * (665 - 620) / (681 - 620)
    ndci = (r708 - r665) / (r708 + r665) if r708 > 0 and r665 > 0 else math.nan
    is_scum = math.pi * r779 > _BRIGHTEST_779 and ndci > _LEAST_SCUM_NDCI
    a_pc = _phycocyanin_absorption(r620, r665, r709, r779, constants, is_scum=is_scum)
    indices = {
        "ndci": ndci,
        "ci": ci,
        "phycocyanin": a_pc / constants.specific_absorption,
        "ci_cyano": math.nan if math.isnan(ss665) else ci if ss665 > 0 else 0.0,
        "ss665": ss665,
        "chlorophyll": _chlorophyll(ndci),
        "a_pc": a_pc,
    }
    visible = rrs[(wavelengths_nm >= 400) & (wavelengths_nm <= 710)]
    conditions = {
        "negative_rrs": (visible < 0).any(),
        "implausible_rrs": (visible > _HIGHEST_RRS_PER_SR).any(),
        "low_ndci": ndci < _LOWEST_NDCI,
        "no_phycocyanin": math.isnan(a_pc),
        "lower_bound": is_scum,
    }
    return indices, {flag for flag, holds in conditions.items() if holds}


def _chlorophyll(ndci: float) -> float:
    """Mishra and Mishra's (2012) parabola, held at its lowest point, below which it would rise again."""
    held = float(np.maximum(ndci, -86.115 / (2 * 194.325)))
    return 14.039 + 86.115 * held + 194.325 * held**2


def _phycocyanin_absorption(
    r620: float, r665: float, r709: float, r779: float, constants: PhycocyaninSettings, *, is_scum: bool
) -> float:
    """Over scum, a lower bound: the value with the backscatter held at the top of its range."""
    if not (r620 > 0 and r665 > 0 and r709 > 0):
        return math.nan

    def absorption(near_infrared: float) -> float:
        backscatter = 1.61 * near_infrared / (0.082 - 0.6 * near_infrared)
        at_709 = constants.water_709 + backscatter
        a_chl = (r709 / r665 * at_709 - backscatter - constants.water_665) / constants.gamma
        a_620 = (r709 / r620 * at_709 - backscatter - constants.water_620) / constants.delta
        return a_620 - constants.epsilon * a_chl

    near_infrared = r779 * (math.pi if constants.backscatter_from == "rho_w" else 1)
    if near_infrared <= _BRIGHTEST_779:
        return absorption(near_infrared)
    held = absorption(_BRIGHTEST_779)
    # It is linear in the backscatter, so this bounds it from below only if it rises.
    return held if is_scum and held > absorption(0) else math.nan
