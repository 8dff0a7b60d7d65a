"""Mobley's (1999) table of the sea surface's reflectance for sky light, `rhoTable_AO1999.txt`."""

import re
from pathlib import Path

import numpy as np

from photic.errors import PhoticError
from photic.formats.text import read_text

_BLOCK = re.compile(r"WIND SPEED = *(\d+\.?\d*) m/s +THETA_SUN = *(\d+\.?\d*) deg")


def look_up_rho(
    path: Path, wind_m_s: float, sun_zenith_deg: float, view_zenith_deg: float = 40, azimuth_deg: float = 135
) -> float:
    """Linear in wind and sun zenith. The view, and its azimuth from the sun, must be in the table."""
    _, *parts = _BLOCK.split(read_text(path, 16 << 20))
    view = rf" {view_zenith_deg:.1f} +\S+ +{azimuth_deg:.1f} +(\d+\.\d+)"
    table: dict[float, dict[float, float]] = {}
    for wind, sun, rows in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        if found := re.search(view, rows):
            table.setdefault(float(wind), {})[float(sun)] = float(found[1])
    if not table:
        raise PhoticError(
            f"{path} is not Mobley's table, or lacks the view at {view_zenith_deg:g}° and {azimuth_deg:g}°."
        )
    rho = _between(wind_m_s, {wind: _between(sun_zenith_deg, by_sun) for wind, by_sun in table.items()})
    if np.isnan(rho):
        raise PhoticError(f"{path} does not reach {wind_m_s:g} m/s with the sun at {sun_zenith_deg:g}°.")
    return rho


def _between(place: float, values: dict[float, float]) -> float:
    known = sorted(values)
    return float(np.interp(place, known, [values[key] for key in known], left=np.nan, right=np.nan))
