"""What a Thorlabs PAX1000 polarimeter reports, as Stokes vectors."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from photic.errors import PhoticError

_COLUMNS = ("Azimuth[°]", "Ellipticity[°]", "DOP[%]", "Power[mW]")


def stokes_from_angles(
    azimuth_rad: np.ndarray, ellipticity_rad: np.ndarray, dop: np.ndarray, power: np.ndarray
) -> np.ndarray:
    """I, Q, U and V along the last axis, in the units of `power`."""
    linear = dop * np.cos(2 * ellipticity_rad)
    q, u = linear * np.cos(2 * azimuth_rad), linear * np.sin(2 * azimuth_rad)
    return np.stack([power, power * q, power * u, power * dop * np.sin(2 * ellipticity_rad)], axis=-1)


@dataclass(frozen=True)
class PaxExport:
    stokes_w: np.ndarray
    """(readings, 4), without the rows that carry a warning."""
    wavelength_nm: float | None


def read_pax_export(path: Path | str) -> PaxExport:
    """Read a CSV file from Thorlabs' software. Its "Normalized s" columns omit DOP, and are not used."""
    from photic.formats.text_table import read_table

    table = read_table(path, expect=_COLUMNS)
    values = table.matrix([table.require(name) for name in _COLUMNS])
    is_usable = np.isfinite(values).all(axis=1)
    if column := table.find("Warning"):
        warnings = table.text(column)
        if 2 * np.count_nonzero(warnings) > len(table):
            raise table.error_at(np.flatnonzero(warnings)[0], column, "marks most rows. Measure again.")
        is_usable &= warnings == ""
    if not is_usable.any():
        raise PhoticError(f"{path} holds no complete reading.")
    azimuth_deg, ellipticity_deg, dop_percent, power_mw = values[is_usable].T
    stokes_w = stokes_from_angles(
        np.radians(azimuth_deg), np.radians(ellipticity_deg), dop_percent / 100, power_mw / 1000
    )
    wavelength = re.search(r"(?im)^(?=.*wavelength).*?(\d+(?:\.\d+)?)", "\n".join(table.preamble))
    return PaxExport(stokes_w, float(wavelength[1]) if wavelength else None)
