"""An ac-s's factory calibration: the maker's `.dev` file, or OOI's CSV with its two `.ext` tables."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from photic.errors import PhoticError
from photic.formats.text import read_text

A, C = 0, 1
"""The order of the tubes in every array that holds both."""
METER_TYPE = 0x53 << 24
_MAX_BYTES = 4 << 20
_MIN_CHANNELS = 8


@dataclass(frozen=True, eq=False)
class Device:
    source: str
    serial: int
    """With the meter type in its top byte, as packets carry it."""
    wavelengths_nm: np.ndarray
    """(2, channels)"""
    offsets: np.ndarray
    """(2, channels), in 1/m."""
    bins_c: np.ndarray
    """Rising internal temperatures; none in a zero file."""
    temperature_offsets: np.ndarray
    """(2, channels, bins), in 1/m."""
    tcal_c: float | None
    """The water's temperature at calibration."""
    path_m: float = 0.25
    depth_calibration: tuple[float, float] = (0, 0)
    """Offset and scale; zeros without a pressure sensor."""
    baud: int = 115200
    date: str = ""
    """Of the calibration, as yyyymmdd."""
    is_simulated: bool = False

    def __post_init__(self) -> None:
        tables = (self.wavelengths_nm, self.offsets, self.bins_c, self.temperature_offsets)
        if not all(np.isfinite(table).all() for table in tables):
            raise ValueError("a value is missing")
        if self.offsets.shape != (2, self.channels) or not _MIN_CHANNELS <= self.channels < 256:
            raise ValueError("its lists of wavelengths and offsets have impossible lengths")
        if self.temperature_offsets.shape != (2, self.channels, len(self.bins_c)):
            raise ValueError("its temperature tables do not have a row per wavelength and a column per bin")
        if (np.diff(self.wavelengths_nm) <= 0).any() or (np.diff(self.bins_c) <= 0).any():
            raise ValueError("its wavelengths or temperature bins do not rise")
        if not 0 < self.path_m <= 1:
            raise ValueError(f"a path length of {self.path_m:g} m is impossible")

    @property
    def channels(self) -> int:
        return self.wavelengths_nm.shape[1]

    @cached_property
    def id(self) -> str:
        """A hash of the numbers, the same whichever form of file held them."""
        tables = (self.wavelengths_nm, self.offsets, self.bins_c, self.temperature_offsets)
        return hashlib.sha256(b"".join(table.tobytes() for table in tables)).hexdigest()[:12]

    def mismatch(self, serial: int, channels: int) -> str | None:
        """Why this file cannot calibrate that meter, if it cannot."""
        if (serial, channels) == (self.serial, self.channels):
            return None
        return (
            f"{self.source} is the wrong device file: it is for {name_meter(self.serial, self.channels)}, "
            f"but the data are from {name_meter(serial, channels)}. Use that meter's latest device file."
        )


def name_meter(serial: int, channels: int) -> str:
    model = "ac-s" if serial >> 24 == METER_TYPE >> 24 else f"meter of type {serial >> 24:#x},"
    return f"{model} serial number {serial & 0xFFFFFF} with {channels} wavelengths"


def ooi_tables(path: Path) -> tuple[Path, Path]:
    """Where OOI keeps the temperature tables of a and c."""
    return path.with_name(f"{path.stem}__CC_taarray.ext"), path.with_name(f"{path.stem}__CC_tcarray.ext")


def read_device(path: Path | str, tables: Sequence[Path] | None = None) -> Device:
    """Read either form. `tables` names OOI's two tables, if they are not beside the CSV."""
    path = Path(path)
    text = read_text(path, _MAX_BYTES)
    if "cc_acwo" not in text.lower():
        return parse_device(text, str(path))
    try:
        return _parse_ooi(text, str(path), tables or ooi_tables(path))
    except KeyError as error:
        raise PhoticError(f"{path} has no row named {error}, so it is not a whole OOI calibration.") from None
    except (ValueError, IndexError) as error:
        raise PhoticError(f"{path} is not a usable OOI calibration: {error}.") from error


def _parse_ooi(text: str, source: str, tables: Sequence[Path]) -> Device:
    from photic.formats.text_table import parse_table

    table = parse_table(text, source, expect=["serial", "name", "value"])
    values = dict(zip(np.char.lower(table.text("name")), table.text("value"), strict=True))

    def lists(*names: str) -> np.ndarray:
        return np.array([values[f"cc_{name}"].strip("[]").split(",") for name in names], float)

    if absent := [path for path in tables if not path.is_file()]:
        raise PhoticError(f"{source} needs its temperature table {absent[0].name} in the same folder.")
    parts = [parse_table(read_text(path, _MAX_BYTES), str(path), has_header=False) for path in tables]
    date = re.search(r"__(\d{8})", source)
    return Device(
        source,
        METER_TYPE | int(re.findall(r"\d+", table.text("serial")[0])[-1]),
        lists("awlngth", "cwlngth"),
        lists("acwo", "ccwo"),
        lists("tbins")[0],
        np.array([part.matrix(part.names) for part in parts]),
        float(values["cc_tcal"].replace(",", ".")),
        date=date[1] if date else "",
    )


class _Lines:
    """A device file's lines, by position."""

    def __init__(self, text: str) -> None:
        self._lines = enumerate(text.split("\n"), 1)
        self.number = 0

    def text(self, may_be_empty: bool = False) -> str:
        for self.number, line in self._lines:  # noqa: B020
            if may_be_empty or line.strip():
                return line.replace('"', "")
        raise ValueError("the file ends early")

    def words(self, count: int) -> list[str]:
        words = self.text().partition(";")[0].split()
        if len(words) != count:
            raise ValueError(f"expected {count} values, and found {len(words)}")
        return words

    def numbers(self, count: int) -> list[float]:
        return [_number(word) for word in self.words(count)]


def _number(word: str) -> float:
    try:
        return float(word.replace(",", "."))  # No value reaches a thousand with a mark in it.
    except ValueError:
        raise ValueError(f"'{word[:20]}' is not a number") from None


def parse_device(text: str, source: str) -> Device:
    """The `.dev` layout, which WETView and Compass also copy into their recordings."""
    lines = _Lines(text)
    try:
        return _parse_lines(lines, source)
    except (ValueError, OverflowError) as error:
        raise PhoticError(f"{source}, line {lines.number}: not an ac-s device file: {error}.") from error


def _parse_lines(lines: _Lines, source: str) -> Device:
    lines.text()
    serial = lines.words(1)[0]
    if not re.fullmatch(r"(?i)[0-9a-f]{8}", serial):
        raise ValueError("expected a serial number such as 5300008A")
    lines.text()
    remark = lines.text(may_be_empty=True)
    if re.search(r"(?i)\bacal\b", remark):
        raise PhoticError(f"{source} is an air calibration. Data from water need the meter's .dev file.")
    depth_offset, depth_scale = lines.numbers(2)
    baud, path_m, channels, bins = (lines.numbers(1)[0] for _ in range(4))
    bins_c = lines.numbers(max(int(bins), 1))[: int(bins)]
    rows = []
    for _ in range(int(channels)):
        c_label, a_label, _, *values = lines.words(5 + 2 * len(bins_c))
        if (c_label[0] + a_label[0]).upper() != "CA":
            raise ValueError("expected wavelengths such as C401.0 A400.9")
        rows.append([_number(word) for word in (c_label[1:], a_label[1:], *values)])
    table = np.array(rows).reshape(len(rows), 4 + 2 * len(bins_c))
    tcal = re.search(r"(?i)\btcal\s*[:=]?\s*(\d+(?:[.,]\d+)?)", remark)
    return Device(
        source,
        int(serial, 16),
        np.array([table[:, 1], table[:, 0]]),
        np.array([table[:, 3], table[:, 2]]),
        np.array(bins_c),
        np.array(np.hsplit(table[:, 4:], 2)[::-1]),
        _number(tcal[1]) if tcal else None,
        path_m,
        (depth_offset, depth_scale),
        int(baud),
        _calibration_date(remark),
        "simulated" in remark.lower(),
    )


def _calibration_date(remark: str) -> str:
    date = re.search(r"(\d\d?)/(\d\d?)/(?:20)?(\d\d)\b", remark)
    return f"20{date[3]}{date[1]:0>2}{date[2]:0>2}" if date else ""
