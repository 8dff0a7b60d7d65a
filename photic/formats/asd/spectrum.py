"""One saved spectrum, from a binary file or a text export."""

import math
from dataclasses import dataclass
from datetime import datetime, time, tzinfo
from typing import NamedTuple

import numpy as np

MAX_CHANNELS = 20_000
SHORTEST_NM = 100
"""A wavelength under this is in other units, or had its thousands mark taken for a decimal one."""
COSINE_RECEPTOR_DEG = 180
QUANTITY_UNITS = {
    "reflectance": "1",
    "radiance": "W m-2 nm-1 sr-1",
    "irradiance": "W m-2 nm-1",
    "counts": "1",
}
_UNIX_EPOCH = datetime(1970, 1, 1)  # noqa: DTZ001


class Ranging(NamedTuple):
    """The settings that scale the counts. A smaller SWIR gain amplifies more."""

    integration_ms: float = math.nan
    swir1_gain: int = 0
    swir2_gain: int = 0


@dataclass(slots=True)
class Spectrum:
    name: str
    wavelengths_nm: np.ndarray
    values: np.ndarray
    stored: str | None
    """What `values` holds, such as `counts` or `reflectance`; None if an export does not say."""
    version: int = 0
    """1 to 8, or 0 for a text export."""
    reference: np.ndarray | None = None
    """The white reference's counts. A stale one that the file still carries is left out."""
    has_white: bool | None = None
    """Whether a white reference was in force; None if an export does not say."""
    reference_age_s: float = math.nan
    saved: datetime | None = None
    """By the computer's clock, with no zone."""
    is_summer_time: bool = False
    utc_offset_s: int | None = None
    is_offset_guessed: bool = False
    latitude: float = math.nan
    longitude: float = math.nan
    altitude_m: float = math.nan
    gps_utc: time | None = None
    """The time of day of the fix, against which the computer's clock can be checked."""
    ranging: Ranging = Ranging()  # noqa: RUF009
    joins_nm: tuple[float, float] | None = None
    """The last channels of the VNIR and SWIR1 detectors."""
    fore_optic_deg: int = 0
    serial: int = 0
    calibration_number: int = 0
    is_dark_subtracted: bool = True
    is_saturated: bool = False
    has_cooler_alarm: bool = False
    comment: str = ""
    tail: bytes | memoryview = b""
    """The blocks after the reference, which `binary.parse_tail` reads."""

    @property
    def alarms(self) -> set[str]:
        """What the instrument found wrong, by the names of Photic's flags."""
        conditions = {
            "saturated": self.is_saturated,
            "cooler_alarm": self.has_cooler_alarm,
            "no_dark": not self.is_dark_subtracted,
        }
        return {flag for flag, holds in conditions.items() if holds}

    @property
    def saved_s(self) -> float:
        """Seconds since 1970 by the computer's clock; NaN if the file has no date."""
        return (self.saved - _UNIX_EPOCH).total_seconds() if self.saved else math.nan

    def saved_utc_s(self, zone: tzinfo | None) -> float:
        """NaN if neither the user nor the file gives the clock's zone."""
        if zone is None or self.saved is None:
            return math.nan if self.utc_offset_s is None else self.saved_s - self.utc_offset_s
        # When the clocks go back an hour comes twice, first in summer time.
        return self.saved.replace(tzinfo=zone, fold=int(not self.is_summer_time)).timestamp()


def true_integration_ms(stored_ms: int) -> float:
    """The shortest time, 8.5 ms, is stored as 8 or 9."""
    return 8.5 if stored_ms in (8, 9) else float(stored_ms) if stored_ms > 0 else math.nan


def position_degrees(north: float, west: float) -> tuple[float, float]:
    """Latitude and east longitude from NMEA's ddmm.mmmm; NaN for no fix."""
    is_valid = abs(north) <= 9000 and abs(west) <= 18000 and abs(north) % 100 < 60 and abs(west) % 100 < 60
    if not is_valid or not (north or west):
        return math.nan, math.nan
    latitude, longitude = (math.copysign(abs(v) // 100 + abs(v) % 100 / 60, v) for v in (north, -west))
    return latitude, longitude
