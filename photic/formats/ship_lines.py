"""The lines that a ship's instruments send: Sea-Bird CTDs and thermosalinographs, and NMEA positions."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

VARIABLES = ("temperature", "salinity", "sea_temperature", "pressure", "depth", "latitude", "longitude")
"""The columns of every array of the ship's samples. What an instrument does not give is NaN."""
TEMPERATURE, SALINITY, SEA_TEMPERATURE, PRESSURE, DEPTH, LATITUDE, LONGITUDE = range(len(VARIABLES))
SeabirdField = Literal[
    "temperature",
    "conductivity",
    "pressure",
    "salinity",
    "sea_temperature",
    "sound_speed",
    "date",
    "time",
    "skip",
]

DateOrder = Literal["dmy", "mdy"]

_SEABIRD_READ = ("temperature", "salinity", "sea_temperature", "pressure", "conductivity")
_KEYS = {"t1": "temperature", "c1": "conductivity", "s": "salinity", "t2": "sea_temperature"}
_KEYED = re.compile(r"\b(t1|c1|s|t2)=\s*(-?\d+\.\d+)\s*(?:,|$)")
_DEGREES_AND_MINUTES = re.compile(r"(\d+)([0-5]\d\.\d+|60\.0+)")
_NORTHWARD, _EASTWARD = {"N": 1, "S": -1}, {"E": 1, "W": -1}
_LOWEST = np.array([-4, 0, -4, -20, -20, -90, -180])
_HIGHEST = np.array([45, 60, 45, 12_000, 12_000, 90, 360])


@dataclass(frozen=True)
class Samples:
    values: np.ndarray
    """A row of `VARIABLES` for each line that held a sample."""
    lines: list[int]
    """Which lines those were."""
    damaged: int
    """Lines that looked like samples, and were not."""


def split_lines(data: bytes) -> list[str]:
    return re.findall(r"[^\r\n]+", data.decode("ascii", "replace"))


def ship_values(rows: int, conductivity_s_m: np.ndarray | None = None, **given: np.ndarray) -> np.ndarray:
    """Rows of `VARIABLES`. Impossible values become NaN, and absent salinity comes from conductivity."""
    values = np.full((rows, len(VARIABLES)), np.nan)
    for name, column in given.items():
        values[:, VARIABLES.index(name)] = column
    if conductivity_s_m is not None:
        _derive_salinity(values, conductivity_s_m)
    values[(values < _LOWEST) | (values > _HIGHEST)] = np.nan
    return values


def _derive_salinity(values: np.ndarray, conductivity_s_m: np.ndarray) -> None:
    """Practical salinity (PSS-78), where none is given. A metre of depth serves as a decibar."""
    wanted = np.isnan(values[:, SALINITY]) & (conductivity_s_m >= 0)
    if not wanted.any():
        return
    import gsw

    pressure_dbar = np.nan_to_num(np.fmax(values[wanted, PRESSURE], values[wanted, DEPTH]))
    conductivity_ms_cm, temperature_c = 10 * conductivity_s_m[wanted], values[wanted, TEMPERATURE]
    with np.errstate(all="ignore"):
        values[wanted, SALINITY] = gsw.SP_from_C(conductivity_ms_cm, temperature_c, pressure_dbar)


def depth_m(pressure_dbar: np.ndarray, latitude: np.ndarray) -> np.ndarray:
    """UNESCO 1983, as Sea-Bird's software has it. An unknown latitude is 45 degrees, good to 0.3 %."""
    sine_squared = np.sin(np.radians(np.nan_to_num(latitude, nan=45))) ** 2
    gravity = 9.780318 * (1 + (5.2788e-3 + 2.36e-5 * sine_squared) * sine_squared) + 1.092e-6 * pressure_dbar
    return np.polyval([-1.82e-15, 2.279e-10, -2.2512e-5, 9.72659, 0], pressure_dbar) / gravity


def parse_seabird(lines: Sequence[str], fields: Sequence[str]) -> Samples:
    """Lines of the comma-separated `fields`, or the interface box's `t1= ..., c1= ...`."""
    places = [fields.index(name) if name in fields else len(fields) for name in _SEABIRD_READ]
    rows, kept, damaged = [], [], 0
    for number, line in enumerate(lines):
        if "t1=" in line:
            found = {_KEYS[key]: value for key, value in _KEYED.findall(line)}
            cells = [found.get(name, "nan") for name in _SEABIRD_READ]
        elif "," not in line and (len(fields) != 1 or "." not in line):
            continue  # A prompt.
        else:
            split = [*line.lstrip("#S> ").split(","), "nan"]
            cells = [split[place] for place in places] if len(split) == len(fields) + 1 else ["damaged"]
        try:
            rows.append([float(cell) for cell in cells])
            kept.append(number)
        except ValueError:
            damaged += not line.lstrip()[:2].isalpha()  # Status text is no loss.
    *columns, conductivity = np.array(rows).reshape(-1, len(_SEABIRD_READ)).T
    values = ship_values(len(rows), conductivity, **dict(zip(_SEABIRD_READ, columns, strict=False)))
    return Samples(values, kept, damaged)


def infer_seabird_fields(lines: Sequence[str]) -> tuple[str, ...] | None:
    """The fields, if the lines prove them: their salinity must follow from their other columns."""
    widths = [line.count(",") + 1 for line in lines]
    width = max(widths, key=widths.count, default=0)
    t, c, p, s = "temperature", "conductivity", "pressure", "salinity"
    for order in ((t, c, s), (t, s, c), (t, c, p, s)):
        fields = order + ("skip",) * (width - len(order))
        stated = parse_seabird(lines, fields).values[:, SALINITY]
        derived = parse_seabird(lines, [name if name != s else "skip" for name in fields]).values[:, SALINITY]
        if len(stated) == len(derived) and 2 * np.count_nonzero(np.abs(stated - derived) < 0.01) > len(lines):
            return fields
    return None


def parse_nmea(lines: Sequence[str]) -> Samples:
    """Positions from GGA and RMC, of any talker. Their dates and times are not trusted, and not read.

    A receiver without a fix gives a sample of NaN.
    """
    sentences = [line[line.rfind("$") + 1 :].partition("*") for line in lines]
    checksums = _checksums([body for body, _, _ in sentences])
    positions, kept, damaged = [], [], 0
    for number, (body, has_checksum, stated) in enumerate(sentences):
        # P starts a maker's own sentence: Garmin's PGRMC holds settings.
        if body[2:6] not in ("GGA,", "RMC,") or body[0] == "P":
            continue
        try:
            if has_checksum and int(stated, 16) != checksums[number]:
                raise ValueError("wrong checksum")
            positions.append(_position(body.rstrip().split(",", 7)))
            kept.append(number)
        except (ValueError, KeyError):
            damaged += 1
    latitude, longitude = np.array(positions).reshape(-1, 2).T
    return Samples(ship_values(len(kept), latitude=latitude, longitude=longitude), kept, damaged)


def _checksums(bodies: Sequence[str]) -> list[int]:
    """The exclusive or of each one's characters."""
    characters = np.frombuffer("\0".join([*bodies, ""]).encode("ascii", "replace"), np.uint8)
    lengths = np.fromiter(map(len, bodies), int, len(bodies)) + 1
    return np.bitwise_xor.reduceat(characters, np.cumsum(lengths) - lengths).tolist()


def _position(cells: list[str]) -> tuple[float, float]:
    if cells[0].endswith("GGA"):
        latitude, north, longitude, east, quality = cells[2:7]
        has_fix = int(quality or 0) != 0
    else:
        status, latitude, north, longitude, east = cells[2:7]
        has_fix = status == "A"
    if not (has_fix and latitude and longitude):
        return math.nan, math.nan
    return _degrees(latitude) * _NORTHWARD[north], _degrees(longitude) * _EASTWARD[east]


def _degrees(text: str) -> float:
    if not (parts := _DEGREES_AND_MINUTES.fullmatch(text)):
        raise ValueError("not in the form dddmm.mm")
    return float(parts[1]) + float(parts[2]) / 60
