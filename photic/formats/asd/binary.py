"""ASD's binary spectrum files, versions 1 to 8."""

import math
import struct
from dataclasses import dataclass, field
from datetime import datetime, time
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from photic.errors import PhoticError
from photic.formats.asd.spectrum import (
    MAX_CHANNELS,
    Ranging,
    Spectrum,
    position_degrees,
    true_integration_ms,
)

VERSIONS = {b"ASD": 1} | {f"as{version}".encode(): version for version in range(2, 9)}

_HEADER_BYTES = 484
_CLOCK = struct.Struct("<160x6h4xh3xBiBi")  # Time saved, summer time, dark flag and time, type, white time.
_GRID = struct.Struct("<191xffB4xH")
_GPS = struct.Struct("<350x3d3x3B")
_OPTICS = struct.Struct("<390xIh2xHH20xB13xHH4xff")
_REFERENCE = struct.Struct("<hd8xH")
_VALUE_TYPES: dict[int, np.dtype] = {0: np.dtype("<f4"), 1: np.dtype("<i2"), 2: np.dtype("<f8")}
_DATA_TYPES = {
    0: "counts",
    1: "reflectance",
    2: "radiance",
    4: "irradiance",
    5: "quantum intensity",
    6: "transmittance",
    8: "absorbance",
}
_SATURATION_BITS, _COOLER_BITS = 0b00111, 0b11000
_CALIBRATION_KINDS = ("panel", "base", "lamp", "response")
_OLE_DAYS_AT_UNIX_EPOCH = 25569
_MAX_UTC_OFFSET_S = 14 * 3600


def has_signature(data: bytes) -> bool:
    # A note may begin with "ASD" too, but has no NUL in it.
    return data[:3] in VERSIONS and b"\0" in data[:_HEADER_BYTES]


def parse_binary(data: bytes, name: str) -> Spectrum:
    """Read the header, the spectrum and the reference. The arrays are views of `data`, where they can be."""
    if not has_signature(data):
        raise PhoticError(f"{name} is not an ASD spectrum: it does not begin with ASD, or as2 to as8.")
    _require(data, _HEADER_BYTES, name, "header")
    version = VERSIONS[data[:3]]
    *clock, is_summer, is_dark_subtracted, dark_utc_s, data_type, white_utc_s = _CLOCK.unpack_from(data)
    first_nm, step_nm, value_format, channels = _GRID.unpack_from(data)
    integration_ms, optic_deg, calibration, serial, alarms, gain1, gain2, *joins = _OPTICS.unpack_from(data)
    dtype = _VALUE_TYPES.get(value_format)
    if dtype is None or not (0 < first_nm < 1e5 and 0.01 <= step_nm < 1e3 and 1 < channels <= MAX_CHANNELS):
        raise PhoticError(f"{name} has a damaged header: its channels make no sense. Copy it again.")
    spectrum = Spectrum(
        name,
        _wavelengths_nm(first_nm, step_nm, channels),
        _values(data, _HEADER_BYTES, dtype, channels, name, "spectrum"),
        # From version 2 the type only records what the screen showed.
        stored="counts" if version > 1 else _DATA_TYPES.get(data_type, "an unknown quantity"),
        version=version,
        has_white=version == 1 and data_type == 1,
        saved=_saved(*clock),
        is_summer_time=is_summer > 0,
        ranging=Ranging(true_integration_ms(integration_ms), gain1, gain2),
        joins_nm=(joins[0], joins[1]) if 0 < joins[0] < 1e5 and abs(joins[1]) < 1e5 else None,
        fore_optic_deg=optic_deg,
        serial=serial,
        calibration_number=calibration,
        is_dark_subtracted=bool(is_dark_subtracted),
        is_saturated=bool(alarms & _SATURATION_BITS),
        has_cooler_alarm=bool(alarms & _COOLER_BITS),
        comment=_text(data[3:160]) if data[3] else "",
    )
    north, west, altitude_m, second, minute, hour = _GPS.unpack_from(data)
    if north or west:
        spectrum.latitude, spectrum.longitude = position_degrees(north, west)
        spectrum.altitude_m = math.nan if math.isnan(spectrum.latitude) else altitude_m
        spectrum.gps_utc = time(hour, minute, second) if hour < 24 and max(minute, second) < 60 else None
    white_local_s = _read_reference(spectrum, data, dtype) if version > 1 else math.nan
    _read_clock(spectrum, white_local_s, white_utc_s, dark_utc_s)
    return spectrum


def _require(data: bytes, size: int, name: str, part: str) -> None:
    if len(data) < size:
        raise PhoticError(f"{name} is cut short within its {part}, at {len(data)} bytes. Copy it again.")


def _values(data: bytes, offset: int, dtype: np.dtype, channels: int, name: str, part: str) -> np.ndarray:
    _require(data, offset + channels * dtype.itemsize, name, part)
    values = np.frombuffer(data, dtype, channels, offset)
    if dtype.itemsize == 8:
        return values
    with np.errstate(invalid="ignore"):
        return values.astype(np.float64)


@lru_cache(maxsize=64)
def _wavelengths_nm(first_nm: float, step_nm: float, channels: int) -> np.ndarray:
    # Single precision holds a step of 1.4 as 1.39999998.
    first_nm, step_nm = (float(f"{value:.7g}") for value in (first_nm, step_nm))
    wavelengths_nm = np.round(first_nm + step_nm * np.arange(channels), 4)
    wavelengths_nm.flags.writeable = False
    return wavelengths_nm


def _text(data: bytes) -> str:
    return data.partition(b"\0")[0].decode("cp1252", "replace").strip()


def _saved(second: int, minute: int, hour: int, day: int, month: int, year: int) -> datetime | None:
    if not 70 <= year < 300:  # Calibration files and some other programs leave junk here.
        return None
    try:
        return datetime(year + 1900, month + 1, day, hour, minute, second)  # noqa: DTZ001
    except ValueError:
        return None


def _read_reference(spectrum: Spectrum, data: bytes, dtype: np.dtype) -> float:
    """Fill in the reference, and return when it was taken, in local seconds since 1970."""
    channels = len(spectrum.values)
    offset = _HEADER_BYTES + channels * dtype.itemsize
    if len(data) == offset:
        return math.nan
    _require(data, offset + _REFERENCE.size, spectrum.name, "reference")
    is_taken, taken_days, description_bytes = _REFERENCE.unpack_from(data, offset)
    offset += _REFERENCE.size + description_bytes
    reference = _values(data, offset, dtype, channels, spectrum.name, "reference")
    spectrum.tail = memoryview(data)[offset + channels * dtype.itemsize :]
    if not is_taken:
        return math.nan
    spectrum.reference, spectrum.has_white = reference, True
    return (taken_days - _OLE_DAYS_AT_UNIX_EPOCH) * 86400


def _read_clock(spectrum: Spectrum, white_local_s: float, white_utc_s: int, dark_utc_s: int) -> None:
    """The file names no zone, but it times the white reference both locally and in UTC."""
    if spectrum.saved is None:
        return
    saved_s = int(spectrum.saved_s)
    if abs(white_local_s - white_utc_s) <= _MAX_UTC_OFFSET_S + 60:
        spectrum.utc_offset_s = round((white_local_s - white_utc_s) / 900) * 900
    elif abs(saved_s - dark_utc_s) <= _MAX_UTC_OFFSET_S + 1800:
        # The dark came before the spectrum, and seldom by half an hour.
        spectrum.utc_offset_s = (saved_s - dark_utc_s + 5) // 1800 * 1800
        spectrum.is_offset_guessed = True
    if spectrum.has_white and white_utc_s and spectrum.utc_offset_s is not None:
        spectrum.reference_age_s = float(saved_s - spectrum.utc_offset_s - white_utc_s)


class CalibrationCurve(NamedTuple):
    name: str
    ranging: Ranging
    values: np.ndarray


@dataclass
class Tail:
    """What versions 6 to 8 keep after the reference."""

    constituents: dict[str, float] = field(default_factory=dict)
    """Each one's predicted concentration."""
    dependent_variables: dict[str, float] = field(default_factory=dict)
    calibration: dict[str, CalibrationCurve] = field(default_factory=dict)
    """By kind: `panel`, `base`, `lamp` and `response`."""
    audit: list[str] = field(default_factory=list)
    signed_by: str | None = None
    """The login that signed the file. The signature is not verified."""


class _Cursor:
    def __init__(self, data: bytes | memoryview) -> None:
        self._data = data
        self._offset = 0

    def has_block(self) -> bool:
        return bytes(self._data[self._offset : self._offset + 4]) not in (b"", b"\xff\xfe\xfd")

    def take(self, layout: str) -> tuple[Any, ...]:
        values = struct.unpack_from(f"<{layout}", self._data, self._offset)
        self._offset += struct.calcsize(f"<{layout}")
        return values

    def string(self) -> str:
        return _text(self.take(f"{self.take('H')[0]}s")[0])

    def array(self) -> range:
        """One step for each item that follows."""
        return range(self.take("I4x")[0] if self.take("H")[0] else 0)


def parse_tail(spectrum: Spectrum) -> Tail:
    """Read the later blocks. They are left until asked for, as reflectance needs none of them."""
    tail, cursor = Tail(), _Cursor(spectrum.tail)
    try:
        if spectrum.version >= 6 and cursor.has_block():
            tail.constituents = _constituents(cursor)
        if spectrum.version >= 7 and cursor.has_block():
            cursor.take("4x")
            names = [cursor.string() for _ in cursor.array()]
            values = [cursor.take("f")[0] for _ in cursor.array()]
            tail.dependent_variables = dict(zip(names, values, strict=False))
        if spectrum.version >= 7 and cursor.has_block():
            tail.calibration = _calibration(cursor, len(spectrum.values))
        if spectrum.version >= 8 and cursor.has_block():
            cursor.take("4x")
            tail.audit = [cursor.string() for _ in cursor.array()]
        if spectrum.version >= 8 and cursor.has_block() and cursor.take("B8x")[0]:
            _domain, tail.signed_by = cursor.string(), cursor.string()
    except (struct.error, IndexError):
        raise PhoticError(f"{spectrum.name} departs from ASD's format after its reference.") from None
    return tail


def _constituents(cursor: _Cursor) -> dict[str, float]:
    cursor.take("2x")
    for _ in range(20):
        cursor.string()
    cursor.take("2x")
    found = {}
    for _ in cursor.array():
        name, _verdict = cursor.string(), cursor.string()
        found[name] = cursor.take("9di2d")[2]
    return found


def _calibration(cursor: _Cursor, channels: int) -> dict[str, CalibrationCurve]:
    entries = [cursor.take("B20sihh") for _ in range(cursor.take("B")[0])]
    return {
        _CALIBRATION_KINDS[kind]: CalibrationCurve(
            _text(name),
            Ranging(true_integration_ms(integration_ms), gain1, gain2),
            np.frombuffer(cursor.take(f"{8 * channels}s")[0], "<f8"),
        )
        for kind, name, integration_ms, gain1, gain2 in entries
    }
