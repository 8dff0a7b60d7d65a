"""The ship's data from files: time-stamped logs of lines, `.cnv` files, and tables."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np
import polars as pl

from photic.errors import PhoticError
from photic.formats import spellings
from photic.formats.cnv import Cnv, read_cnv
from photic.formats.long_text import first_lines, line_blocks
from photic.formats.names import name_key
from photic.formats.ship_lines import (
    VARIABLES,
    DateOrder,
    infer_seabird_fields,
    parse_nmea,
    parse_seabird,
    ship_values,
)
from photic.formats.table import NO_TIME
from photic.formats.text_table import TextTable, read_table
from photic.formats.time_zones import utc_ns

_STAMPED = (
    r"^(?P<date>\d{1,4}[-/.]\d\d?[-/.]\d{1,4})[T ,\t]+"
    r"(?P<clock>\d\d?:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?)"
    r"[ ,\t]+(?P<line>.*)"
)
_BARE_LINE = re.compile(r"\$\w{5},|t1=|#?\s*-?\d+\.\d+,")
_TIME_NAMES = ("time", "datetime", "timestamp", "time_utc", "utc", "date")
_TABLE_NAMES = {
    "temperature": ("temperature", "temperature_c", "temp", "t", "wt", "t090C", "t1"),
    "salinity": ("salinity", "salinity_psu", "sal", "s", "sal00"),
    "sea_temperature": ("sea_temperature", "sst", "t2"),
    "pressure": ("pressure", "pressure_dbar", "pres", "p", "prDM"),
    "depth": ("depth", "depth_m", "depSM"),
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon", "long"),
}
_NAME_AND_UNIT = re.compile(r"([^(\[]*)[(\[]?([^)\]]*)")
_UNIT_PADDING = re.compile(r"IP?TS\W?\d\d|deg(ree)?s?", re.IGNORECASE)
# To dbar, m and S/m, by `_unit_key`.
_PER_UNIT = {"psi": 0.689476, "bar": 10, "kpa": 0.1, "ft": 0.3048, "feet": 0.3048, "mscm": 0.1, "uscm": 1e-4}
_FAHRENHEIT = ("f", "of", "fahrenheit")
_CELSIUS = ("c", "oc", "celsius", "centigrade")
_METRES = ("m", "meter", "meters", "metre", "metres")
_DECIBARS = ("db", "dbar", "dbars", "decibar", "decibars")
_USUAL_UNITS = ("", "na", "none", *_CELSIUS, *_METRES, *_DECIBARS, "sm")
_CONDUCTIVITY_UNITS = ("sm", "mscm", "uscm")
_WITHOUT_UNITS = ("salinity", "latitude", "longitude")
_UNIX_SECONDS = r"^1\d{9}(\.\d+)?$"  # From 2033 on they look like yyyymmddhh.
_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})$"
_T68_PER_T90 = 1.00024
_LEAP_NS = 60 * 10**9
_BLOCK_CHARACTERS = 1 << 19  # Short lines take many times their size as Python strings.
_THIN_ABOVE_BYTES = 20 << 20


@dataclass(frozen=True)
class ShipLog:
    """A file's samples, or a block of them, in order of time."""

    source: str
    time_ns: np.ndarray
    values: np.ndarray
    """A row of `ship_lines.VARIABLES` per time."""
    is_utc: bool
    damaged: int = 0

    @property
    def variables(self) -> set[str]:
        """Those that have a value."""
        return set(compress(VARIABLES, np.isfinite(self.values).any(axis=0)))


def read_ship_log(
    path: Path | str,
    *,
    fields: Sequence[str] = (),
    timezone: str | None = None,
    date_order: DateOrder | None = None,
    is_long: bool = False,
) -> Iterator[ShipLog]:
    """Read any of the three kinds, told apart by content.

    `fields` names a Sea-Bird line's. A log of positions that `is_long` is thinned to one in ten seconds.
    """
    path = Path(path)
    lines = [line.strip() for line in first_lines(path) if line.strip()]
    blocks: Iterable[ShipLog]
    if lines and lines[0].startswith(("*", "#")) and "*END*" in lines:
        blocks = [_from_cnv(read_cnv(path), timezone)]
    elif not _has_header(lines) and any(re.match(_STAMPED, line) for line in lines):
        blocks = _from_lines(path, lines, fields, timezone, date_order, is_long)
    elif lines and not _has_header(lines) and _BARE_LINE.match(lines[len(lines) // 2]):
        raise PhoticError(
            f"{path} has an instrument's lines without time stamps, so they cannot be matched with spectra. "
            "Each line must start with a time, such as 2024-12-31T23:59:59Z."
        )
    else:
        blocks = [_from_table(read_table(path, expect=_TIME_NAMES), timezone)]
    last, damaged = None, 0
    for log in blocks:
        order = np.argsort(log.time_ns, kind="stable")[np.count_nonzero(log.time_ns == NO_TIME) :]
        log = replace(
            log, time_ns=log.time_ns[order], values=log.values[order], damaged=damaged + log.damaged
        )
        if log.variables:
            last, damaged = log, 0
            yield log
        else:  # Its times would hide from the reader that the file gives nothing. Its damage still counts.
            damaged = log.damaged
    if last is None:
        layout = f" in lines of {','.join(fields)}" if fields else ""
        raise PhoticError(
            f"{path} gives no temperature, salinity, depth or position{layout}. Check its columns."
        )
    if damaged:
        yield replace(last, time_ns=last.time_ns[:0], values=last.values[:0], damaged=damaged)


def are_long(paths: Sequence[Path]) -> bool:
    return sum(path.stat().st_size for path in paths) > _THIN_ABOVE_BYTES


def _has_header(lines: list[str]) -> bool:
    wanted = {name_key(name) for name in _TIME_NAMES}
    unstamped = (line for line in lines[:30] if not re.match(_STAMPED, line))
    return any(wanted.intersection(map(name_key, re.split(r"[,;|\t ]", line))) for line in unstamped)


def table_times(table: TextTable, timezone: str | None) -> tuple[np.ndarray, bool]:
    """From one column, or from `date` and `time`."""
    if table.find("date") and table.find("time"):
        return table.times("date", "time", timezone)
    name = table.require(*_TIME_NAMES)
    if len(table) and re.match(_UNIX_SECONDS, table.text(name)[0]):
        seconds = table.numbers(name)
        return _after(0, np.where(seconds > 0, seconds, np.nan)), True
    return table.times(name, timezone="UTC" if "utc" in name.lower() else timezone)


def _from_table(table: TextTable, timezone: str | None) -> ShipLog:
    time_ns, is_utc = table_times(table, timezone)
    given = {}
    for variable, aliases in _TABLE_NAMES.items():
        name, unit = _find_column(table, aliases)
        if name and variable in _WITHOUT_UNITS:
            given[variable] = table.numbers(name)
        elif name and _unit_key(unit) in (*_USUAL_UNITS, *_FAHRENHEIT, *_PER_UNIT):
            given[variable] = _in_usual_unit(table.numbers(name), unit)
        elif name:
            raise PhoticError(f"{table.source}: the unit of '{name}' is not known. Use C, m, dbar and S/m.")
    # Without its unit, conductivity could be in S/m or in mS/cm.
    name, unit = _find_column(table, ("conductivity", "cond"))
    has_unit = _unit_key(unit) in _CONDUCTIVITY_UNITS
    conductivity_s_m = _in_usual_unit(table.numbers(name), unit) if has_unit else None
    return ShipLog(table.source, time_ns, ship_values(len(table), conductivity_s_m, **given), is_utc)


def _find_column(table: TextTable, aliases: Sequence[str]) -> tuple[str, str]:
    """A column's name, and its unit from brackets or from the row of units. Each is empty if it lacks."""
    name, unit = table.find(*aliases) or "", ""
    if not name:
        parts = filter(None, map(_NAME_AND_UNIT.match, table.names))
        spelt = {name_key(part[1]): (part.string, part[2]) for part in parts}
        name, unit = next((spelt[key] for key in map(name_key, aliases) if key in spelt), ("", ""))
    return name, unit or table.units.get(name, "")


def _unit_key(unit: str) -> str:
    """The same for `°F`, `degrees_F` and `ITS-90, deg F`."""
    parts = _UNIT_PADDING.sub("", unicodedata.normalize("NFKC", unit)).split(",")
    return next(filter(None, map(name_key, reversed(parts))), "")


def _in_usual_unit(values: np.ndarray, unit: str) -> np.ndarray:
    key = _unit_key(unit)
    return (values - 32) / 1.8 if key in _FAHRENHEIT else values * _PER_UNIT.get(key, 1)


def _after(start_ns: int, seconds: np.ndarray) -> np.ndarray:
    is_timed = np.abs(seconds) < 2**32
    after_ns = (np.where(is_timed, seconds, 0) * 1e3).round().astype(np.int64) * 1_000_000
    return np.where(is_timed, start_ns + after_ns, NO_TIME)


def _from_cnv(cnv: Cnv, timezone: str | None) -> ShipLog:
    def column(pattern: str, default: float = np.nan) -> np.ndarray:
        if (found := cnv.find(pattern)) is None:
            return np.full(len(cnv.values), default)
        values = _in_usual_unit(cnv.values[:, found], cnv.units[found])
        return values / _T68_PER_T90 if re.fullmatch(r"t\w*68[CF]?", cnv.names[found]) else values

    latitude, longitude = cnv.position()
    values = ship_values(
        len(cnv.values),
        column(r"(c0|c_|cond0)[mu]?S/c?m"),
        temperature=column(r"(t0|tv2|t4|tnc)(90|68)[CF]?"),
        salinity=column("sal00"),
        sea_temperature=column(r"t38(90|68)[CF]"),
        pressure=column(r"pr[dDsS]?[ME]|pr"),
        depth=column(r"dep[SF][MF]?"),
        latitude=column("latitude", latitude),
        longitude=column("longitude", longitude),
    )
    start, is_utc = cnv.start()
    start_ns, is_utc = utc_ns(start, "UTC" if is_utc else timezone)
    return ShipLog(cnv.source, _after(start_ns, cnv.seconds()), values, is_utc)


def _from_lines(
    path: Path,
    sample: list[str],
    fields: Sequence[str],
    timezone: str | None,
    date_order: DateOrder | None,
    is_long: bool,
) -> Iterator[ShipLog]:
    sample = [found["line"] for line in sample if (found := re.match(_STAMPED, line))]
    is_nmea = 2 * sum("$" in line for line in sample) > len(sample)
    if not is_nmea and not fields and not any("t1=" in line for line in sample):
        fields = infer_seabird_fields(sample) or ()
        if not fields:
            raise PhoticError(
                f"{path}: cannot tell what the values in '{sample[-1][:60]}' are. "
                "Name them, as in --ctd-fields temperature,conductivity,pressure."
            )
    for lines in line_blocks(path, block_characters=_BLOCK_CHARACTERS):
        if is_nmea:
            lines = lines.filter(lines.str.contains_any(["GGA,", "RMC,"]))
        if is_nmea and is_long:  # Each stamp, up to its tens of seconds.
            lines = lines.filter(lines.str.head(30).str.extract(r"^.*?:\d\d:\d", 0).is_first_distinct())
        parts = lines.str.extract_groups(_STAMPED).struct.unnest().drop_nulls()
        texts = parts["line"].to_list()
        samples = parse_nmea(texts) if is_nmea else parse_seabird(texts, fields)
        dates = _iso_dates(parts["date"].gather(samples.lines), path, date_order)
        stamps = dates + "T" + parts["clock"].gather(samples.lines)
        time_ns, is_utc = _parse_stamps(stamps, path, timezone)
        is_leap = _leaps(time_ns)
        time_ns = np.where(is_leap, NO_TIME, time_ns)
        damaged = samples.damaged + len(lines) - len(parts) + int(is_leap.sum())
        yield ShipLog(str(path), time_ns, samples.values, is_utc, damaged)


def _leaps(time_ns: np.ndarray) -> np.ndarray:
    """Which stamps lie far ahead of neighbours that are in order, and so must be damaged."""
    before, own, after = time_ns[:-2], time_ns[1:-1], time_ns[2:]
    is_leap = np.zeros(len(time_ns), bool)
    is_leap[1:-1] = (own - after > _LEAP_NS) & (after >= before)
    return is_leap


def _iso_dates(dates: pl.Series, path: Path, order: DateOrder | None) -> pl.Series:
    """Each day is parsed once, since other spellings are slow."""
    days = dates.unique(maintain_order=True)
    if days.str.contains(r"^\d{4}-").all():
        return dates
    ordered = days.str.replace(_YEAR_LAST, "${3}-${2}-${1}" if order == "dmy" else "${3}-${1}-${2}")
    try:
        days_ns, _ = spellings.parse_times(ordered if order else days, None)
    except spellings.BadCell as bad:
        problem = re.sub(r"(?<=month/day\. ).*", "Give --set date_order=dmy, or mdy.", str(bad))
        raise PhoticError(f"{path}: the date '{days[bad.index]}' {problem}") from None
    return dates.replace(days, pl.Series(days_ns.view("M8[ns]")).dt.to_string("%Y-%m-%d"))


def _parse_stamps(stamps: pl.Series, path: Path, timezone: str | None) -> tuple[np.ndarray, bool]:
    try:
        return spellings.parse_times(stamps, timezone)
    except spellings.BadCell as bad:
        raise PhoticError(f"{path}: the time '{stamps[bad.index]}' {bad}") from None
