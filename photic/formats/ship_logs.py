"""The ship's data from files: time-stamped logs of lines, `.cnv` files, and tables."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

from photic.errors import PhoticError
from photic.formats import spellings
from photic.formats.cnv import Cnv, read_cnv
from photic.formats.long_text import first_lines, line_blocks
from photic.formats.ship_lines import infer_seabird_fields, parse_nmea, parse_seabird, ship_values
from photic.formats.table import NO_TIME
from photic.formats.table_layout import name_key
from photic.formats.text_table import TextTable, read_table

_STAMPED = (
    r"^(?P<date>\d{1,4}[-/.]\d\d?[-/.]\d{1,4})[T ,\t]+"
    r"(?P<clock>\d\d?:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?)"
    r"[ ,\t]+(?P<line>.*)"
)
_TIME_NAMES = ("time", "datetime", "timestamp", "time_utc", "utc", "date")
_TABLE_NAMES = {
    "temperature": ("temperature", "temperature_c", "temp", "t", "wt", "t090C"),
    "salinity": ("salinity", "salinity_psu", "sal", "s", "sal00"),
    "sea_temperature": ("sea_temperature", "sst"),
    "pressure": ("pressure", "pressure_dbar", "pres", "p", "prDM"),
    "depth": ("depth", "depth_m", "depSM"),
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon", "long"),
}
_PER_UNIT = {"psi": 0.689476, "ft": 0.3048, "ms/cm": 0.1, "us/cm": 1e-4}  # To dbar, m and S/m.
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


def read_ship_log(
    path: Path | str, *, fields: Sequence[str] = (), timezone: str | None = None, is_long: bool = False
) -> Iterator[ShipLog]:
    """Read any of the three kinds, told apart by content.

    `fields` names a Sea-Bird line's. A log of positions that `is_long` is thinned to one in ten seconds.
    """
    path = Path(path)
    lines = [line.strip() for line in first_lines(path) if line.strip()]
    blocks: Iterable[ShipLog]
    if lines and lines[0].startswith(("*", "#")) and "*END*" in lines:
        blocks = [_from_cnv(read_cnv(path), timezone)]
    elif _has_header(lines) or not any(re.match(_STAMPED, line) for line in lines):
        blocks = [_from_table(read_table(path, expect=_TIME_NAMES), timezone)]
    else:
        blocks = _from_lines(path, lines, fields, timezone, is_long)
    is_empty = True
    for log in blocks:
        order = np.argsort(log.time_ns, kind="stable")[np.count_nonzero(log.time_ns == NO_TIME) :]
        if np.isfinite(log.values[order]).any():
            is_empty = False
            yield replace(log, time_ns=log.time_ns[order], values=log.values[order])
    if is_empty:
        layout = f" in lines of {','.join(fields)}" if fields else ""
        raise PhoticError(
            f"{path} gives no temperature, salinity, depth or position{layout}. Check its columns."
        )


def are_long(paths: Sequence[Path]) -> bool:
    return sum(path.stat().st_size for path in paths) > _THIN_ABOVE_BYTES


def utc_ns(time: datetime, timezone: str | None) -> tuple[int, bool]:
    """Nanoseconds since 1970, and whether they are UTC. A time without a zone is in `timezone`."""
    if time.tzinfo is None and timezone:
        time = time.replace(tzinfo=spellings.check_timezone(timezone))
    seconds = time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    if not 0 <= seconds < 2**32:
        raise PhoticError(f"{time:%Y-%m-%d} is not a date on which an ac-s could have run.")
    return round(seconds * 1e6) * 1000, time.tzinfo is not None


def _has_header(lines: list[str]) -> bool:
    wanted = {name_key(name) for name in _TIME_NAMES}
    unstamped = (line for line in lines[:30] if not re.match(_STAMPED, line))
    return any(wanted.intersection(map(name_key, re.split(r"[,;|\t ]", line))) for line in unstamped)


def table_times(table: TextTable, timezone: str | None) -> tuple[np.ndarray, bool]:
    """From one column, or from `date` and `time`."""
    if table.find("date") and table.find("time"):
        return table.times("date", "time", timezone)
    name = table.require(*_TIME_NAMES)
    return table.times(name, timezone="UTC" if "utc" in name.lower() else timezone)


def _from_table(table: TextTable, timezone: str | None) -> ShipLog:
    time_ns, is_utc = table_times(table, timezone)
    names = {variable: table.find(*aliases) for variable, aliases in _TABLE_NAMES.items()}
    given = {variable: table.numbers(name) for variable, name in names.items() if name}
    return ShipLog(table.source, time_ns, ship_values(len(table), None, **given), is_utc)


def _from_cnv(cnv: Cnv, timezone: str | None) -> ShipLog:
    def column(pattern: str, default: float = np.nan) -> np.ndarray:
        if (found := cnv.find(pattern)) is None:
            return np.full(len(cnv.values), default)
        values, unit = cnv.values[:, found], cnv.units[found].lower().split(",")[-1].strip()
        values = (values - 32) / 1.8 if unit == "deg f" else values * _PER_UNIT.get(unit, 1)
        return values / 1.00024 if re.fullmatch(r"t\w*68[CF]?", cnv.names[found]) else values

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
    seconds = cnv.seconds()
    is_timed = np.abs(seconds) < 1e9
    after_ns = (np.where(is_timed, seconds, 0) * 1e3).round().astype(np.int64) * 1_000_000
    return ShipLog(cnv.source, np.where(is_timed, start_ns + after_ns, NO_TIME), values, is_utc)


def _from_lines(
    path: Path, sample: list[str], fields: Sequence[str], timezone: str | None, is_long: bool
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
        if samples.lines:
            time_ns, is_utc = _parse_stamps(parts[samples.lines], path, timezone)
            leaps = np.flatnonzero((time_ns[1:-1] - time_ns[2:] > 60e9) & (time_ns[2:] >= time_ns[:-2])) + 1
            time_ns = np.where(np.isin(np.arange(len(time_ns)), leaps), NO_TIME, time_ns)  # Damaged stamps.
            damaged = samples.damaged + len(lines) - len(parts) + len(leaps)
            yield ShipLog(str(path), time_ns, samples.values, is_utc, damaged)


def _parse_stamps(parts: pl.DataFrame, path: Path, timezone: str | None) -> tuple[np.ndarray, bool]:
    stamps = parts["date"] + " " + parts["clock"]
    usual = stamps.str.to_datetime("%Y-%m-%d %H:%M:%S%.fZ", time_unit="us", strict=False)
    if usual.dt.year().is_between(1970, 2200).fill_null(False).all():  # Ten times as fast as any spelling.
        return usual.cast(pl.Int64).to_numpy() * 1000, True
    try:
        return spellings.parse_times(stamps, timezone)
    except spellings.BadCell as bad:
        raise PhoticError(f"{path}: the time '{stamps[bad.index]}' {bad}") from None
