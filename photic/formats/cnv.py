"""Sea-Bird's converted files, `.cnv`."""

import re
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl

from photic.errors import PhoticError
from photic.formats.text import read_text

_WIDTH = 11
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


@dataclass(frozen=True)
class Cnv:
    source: str
    header: str
    names: list[str]
    """Sea-Bird's short names, such as `t090C`. They may repeat."""
    units: list[str]
    values: np.ndarray
    """(rows, columns), with NaN for the bad flag."""

    def find(self, pattern: str) -> int | None:
        """The first column whose whole name matches."""
        return next((n for n, name in enumerate(self.names) if re.fullmatch(pattern, name, re.I)), None)

    def setting(self, key: str) -> str:
        """What follows `key =` in the header; empty if nothing does."""
        found = re.search(rf"(?im)^[*#]\s*{re.escape(key)}\s*=(.*)", self.header)
        return found[1].strip() if found else ""

    def position(self) -> tuple[float, float]:
        """The header's latitude and longitude in degrees, or NaN."""
        degrees = []
        for key in ("NMEA Latitude", "NMEA Longitude"):
            found = re.match(r"(\d+)\s+(\d+\.?\d*)\s*([NSEW])", self.setting(key))
            size = float(found[1]) + float(found[2]) / 60 if found else np.nan
            degrees.append(-size if found and found[3] in "SW" else size)
        return degrees[0], degrees[1]

    def start(self) -> tuple[datetime, bool]:
        """When the first scan was taken, and whether that is known to be UTC."""
        text = self.setting("start_time")
        start = _parse_time(text)
        if start is None:
            raise PhoticError(f"{self.source} has no readable '# start_time', so its rows have no times.")
        fix = _parse_time(self.setting("NMEA UTC (Time)"))
        agrees_with_fix = fix is not None and abs((fix - start).total_seconds()) < 600
        return start, agrees_with_fix or bool(re.search("NMEA|UTC", text))

    def seconds(self) -> np.ndarray:
        """Each row's time after `start`."""
        start, _ = self.start()
        if (column := self.find("timeS")) is not None:
            return self.values[:, column]
        if (column := self.find("timeJ(V2)?")) is not None:
            into_year_s = (start - start.replace(month=1, day=1, hour=0, minute=0, second=0)).total_seconds()
            seconds = (self.values[:, column] - 1) * 86_400 - into_year_s
            year_s = (366 if start.year % 4 == 0 else 365) * 86_400
            return np.where(seconds < -30 * 86_400, seconds + year_s, seconds)  # Past New Year.
        if interval := re.match(r"seconds:\s*(\d+\.?\d*)", self.setting("interval")):
            return np.arange(len(self.values)) * float(interval[1])
        raise PhoticError(f"{self.source} has no times. Convert it again with 'Time, Elapsed' as a column.")


def _parse_time(text: str) -> datetime | None:
    """By hand, because `strptime` reads month names in the computer's language."""
    found = re.match(r"(\w{3})\s+(\d\d?)\s+(\d{4})\s+(\d\d):(\d\d):(\d\d)", text)
    if not found:
        return None
    day, year, hour, minute, second = map(int, found.groups()[1:])
    try:
        return datetime(year, _MONTHS.index(found[1].lower()) + 1, day, hour, minute, second)  # noqa: DTZ001
    except ValueError:
        return None


def read_cnv(path: Path | str) -> Cnv:
    text = read_text(Path(path))
    end = re.search(r"(?m)^\*END\*[ \t]*$", text)
    if end is None:
        raise PhoticError(f"{path} is not a whole .cnv file: it has no *END* line.")
    header = text[: end.start()]
    columns = re.findall(r"(?m)^#\s*name\s+\d+\s*=\s*([^:\n]*):?(.*)", header)
    if not columns:
        raise PhoticError(
            f"{path} names no columns in its header. Convert it again with SBE Data Processing."
        )
    units = [found[1] if (found := re.search(r"\[(.*?)\]", long)) else "" for _, long in columns]
    values = _read_rows(text[end.end() :], len(columns), str(path), header.count("\n") + 1)
    cnv = Cnv(str(path), header, [short.strip() for short, _ in columns], units, values)
    bad_flag = pl.Series([cnv.setting("bad_flag").replace(",", ".")]).cast(pl.Float64, strict=False)[0]
    values[(values == bad_flag) | (values == -9.99e-29)] = np.nan
    return cnv


def _read_rows(body: str, columns: int, source: str, first_line: int) -> np.ndarray:
    """Columns are 11 characters wide, and may touch."""
    rows = pl.DataFrame({"text": body.replace(",", ".").split("\n")}).with_row_index("line", first_line)
    text = pl.col("text")
    rows = rows.with_columns(text.str.strip_chars_end(" \t\x1a")).filter(text != "")
    cells = rows.select(
        text.str.slice(n * _WIDTH, _WIDTH).str.strip_chars().cast(pl.Float64, strict=False).alias(str(n))
        for n in range(columns)
    )
    is_bad = cells.select(pl.any_horizontal(pl.all().is_null())).to_series()
    if len(bad := rows.filter(is_bad | (text.str.len_chars() != columns * _WIDTH))):
        raise PhoticError(
            f"{source}, line {bad['line'][0]}: expected {columns} numbers, each {_WIDTH} characters wide. "
            "Remove the line, or convert the file again."
        )
    return cells.to_numpy(writable=True)
