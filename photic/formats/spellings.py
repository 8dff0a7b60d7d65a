"""Numbers and dates as people spell them. An ambiguous one is an error, never a guess."""

import re

import numpy as np
import polars as pl

from photic.errors import UsageError
from photic.formats.time_zones import check_timezone

MISSING_WORDS = ("", "na", "n/a", "#n/a", "n.a.", "nan", "null", "none", "-", "--", "–", "—")
_NUMERIC = re.compile(r"[+\-−]?(\d[\d.,'’\u00a0\u202f]*|[.,]\d+)([eE][+\-]?\d+)?|[+-]?(?i:nan|inf)")
_SPACED_THOUSANDS = r"^[+-]?\d{1,3}([ '’\u00a0\u202f]\d{3})+([.,]\d+)?$"
_DAY_AND_MONTH = r"^(\d{1,2})([./-])(\d{1,2})[./-]\d{2,4}\b"
_ZONED = r"(?i)\d:\d\d(:\d\d)?([.,]\d+)?\s*([ap]m)?\s*(z|utc|gmt|[+-]\d\d(:?\d\d)?)(\s+\d{4})?$"
_NAMED_ZONE = r"\d:\d\d[\d:.]*\s*([AP]M\s+)?[A-Z]{3,5}\b"
_PLAIN_TIMES = (("%Y-%m-%dT%H:%M:%S%.fZ", True), ("%Y-%m-%dT%H:%M:%S%.f", False), ("%Y-%m-%d", False))
UNSETTLED = "?"
"""In place of a decimal mark: either mark could be grouping thousands."""


class BadCell(ValueError):
    def __init__(self, index: int, problem: str) -> None:
        super().__init__(problem)
        self.index = int(index)


def looks_numeric(cell: str) -> bool:
    return _NUMERIC.fullmatch(cell) is not None


def is_mostly_numeric(cells: pl.Series) -> bool:
    filled = [cell for cell in cells if cell.lower() not in MISSING_WORDS]
    return 2 * sum(map(looks_numeric, filled)) > len(filled)


def _could_be_thousands(cells: pl.Series, mark: str) -> pl.Series:
    return cells.str.contains(rf"^[+-]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+$")


def _is_surely_decimal(cells: pl.Series, mark: str) -> pl.Series:
    other = "," if mark == "." else "."
    whole = rf"(\d*|\d{{1,3}}([{other}]\d{{3}})+)"
    fits = cells.str.contains(rf"^[+-]?{whole}[{mark}]\d+([eE][+-]?\d+)?$")
    return fits & ~_could_be_thousands(cells, mark)


def decimal_mark(sample: list[str], separator: str) -> str | None:
    """The mark that a sample of cells uses, or None if it uses both or does not show."""
    cells = pl.Series(sample, dtype=pl.String)
    used = [mark for mark in ".," if _is_surely_decimal(cells, mark).any()]
    if not used and separator == ";":
        # Spreadsheets separate with semicolons because the comma is taken.
        return UNSETTLED if _could_be_thousands(cells, ".").any() else ","
    return used[0] if len(used) == 1 else None


def parse_numbers(cells: pl.Series, mark: str | None) -> np.ndarray:
    plain = cells.cast(pl.Float64, strict=False)
    needs_care = plain.is_null() & (cells != "")
    if mark in (",", UNSETTLED):
        needs_care |= _could_be_thousands(cells, ".")
    values = plain.to_numpy(writable=True)
    if len(places := needs_care.arg_true()):
        try:
            values[places.to_numpy()] = _parse_spelt_numbers(cells.gather(places), mark)
        except BadCell as bad:
            raise BadCell(places[bad.index], str(bad)) from None
    return values


def _parse_spelt_numbers(cells: pl.Series, mark: str | None) -> np.ndarray:
    cell = pl.col("cell")
    frame = pl.DataFrame({"cell": cells.str.replace("−", "-", literal=True)}).select(
        pl.when(cell.str.contains(_SPACED_THOUSANDS))
        .then(cell.str.replace_all("[ '’\u00a0\u202f]", ""))
        .otherwise(cell)
    )
    cells = frame["cell"]
    if mark == UNSETTLED and len(unclear := _could_be_thousands(cells, ".,").arg_true()):
        raise BadCell(unclear[0], "could be a decimal or thousands. Save it with commas between the cells.")
    if mark is None and len(unclear := _could_be_thousands(cells, ",").arg_true()):
        raise BadCell(unclear[0], "could hold a decimal comma or a thousands comma. Use a decimal point.")
    dots_group = _could_be_thousands(cells, ".") & (mark == ",")
    comma_is_decimal = _is_surely_decimal(cells, ",") | (_could_be_thousands(cells, ",") & (mark == ","))
    commas_group = _is_surely_decimal(cells, ".") | _could_be_thousands(cells, ",")
    values = frame.select(
        pl.when(comma_is_decimal | dots_group)
        .then(cell.str.replace_all(".", "", literal=True).str.replace(",", ".", literal=True))
        .when(commas_group)
        .then(cell.str.replace_all(",", "", literal=True))
        .otherwise(cell)
        .cast(pl.Float64, strict=False)
    ).to_series()
    if len(bad := (values.is_null() & ~cells.str.to_lowercase().is_in(MISSING_WORDS)).arg_true()):
        raise BadCell(bad[0], "is not a number. Correct it, or leave the cell empty.")
    return values.to_numpy()


def _is_day_first(cells: pl.Series) -> bool:
    parts = cells.str.extract_groups(_DAY_AND_MONTH).struct.unnest()
    first, second = parts["1"].cast(pl.Int32), parts["3"].cast(pl.Int32)
    day_first, month_first = (first > 12).any() or (parts["2"] == ".").any(), (second > 12).any()
    if day_first == month_first and len(unclear := (first != second).arg_true()):
        raise BadCell(unclear[0], "could be day/month or month/day. Write dates as 2024-12-31.")
    return bool(day_first)


def parse_times(cells: pl.Series, timezone: str | None) -> tuple[np.ndarray, bool]:
    """Nanoseconds since 1970 (`NO_TIME` where missing), and whether they are UTC."""
    return parse_plain_times(cells, timezone) or _parse_spelt_times(cells, timezone)


def parse_plain_times(cells: pl.Series, timezone: str | None) -> tuple[np.ndarray, bool] | None:
    """Photic's own, and most loggers': these need no pandas, and no other row to settle their meaning."""
    for pattern, is_utc in _PLAIN_TIMES:
        plain = cells.str.to_datetime(pattern, time_unit="us", strict=False)
        if (is_utc or not timezone) and plain.dt.year().is_between(1800, 2200).fill_null(False).all():
            return plain.dt.epoch("ns").to_numpy(writable=True), is_utc
    return None


def _parse_spelt_times(cells: pl.Series, timezone: str | None) -> tuple[np.ndarray, bool]:
    import pandas as pd

    # dateutil would read GMT+2 as POSIX does, with the opposite sign.
    cells = cells.str.strip_chars().str.replace(r"(?i)(?:gmt|utc)\s*([+-])(\d)(:\d\d)?$", "${1}0${2}${3}")
    cells = cells.str.replace(r"(?i)(?:gmt|utc)\s*([+-])", "${1}")
    is_missing = cells.str.to_lowercase().is_in(MISSING_WORDS)
    is_zoned = cells.str.contains(_ZONED)
    if len(partial := (~is_missing & ~cells.str.contains(r"^\d{8}|\d+\D+\d+\D+\d|[A-Za-z]{3}")).arg_true()):
        raise BadCell(partial[0], "is not a whole date. Write dates as 2024-12-31.")
    if len(named := (cells.str.contains(_NAMED_ZONE) & ~is_zoned).arg_true()):
        raise BadCell(
            named[0], "abbreviates its time zone, which is ambiguous. Write an offset, as in +02:00."
        )
    if is_zoned.any() and not timezone and len(bare := (~is_zoned & ~is_missing).arg_true()):
        raise BadCell(bare[0], "has no time zone, though other rows do. Add it, or give --timezone.")
    texts = pd.Series(cells.to_numpy()).mask(is_missing.to_numpy())
    parsed = pd.to_datetime(texts, format="ISO8601", utc=True, errors="coerce").dt.as_unit("us")
    if (other := parsed.isna() & texts.notna()).any():
        parsed[other] = pd.to_datetime(
            texts[other], format="mixed", dayfirst=_is_day_first(cells), utc=True, errors="coerce"
        )
    if timezone:
        local = parsed.dt.tz_localize(None).dt.tz_localize(check_timezone(timezone), "NaT", "NaT")
        parsed = parsed.where(is_zoned.to_numpy(), local.dt.tz_convert("UTC"))
    if len(bad := np.flatnonzero(~parsed.dt.year.between(1800, 2200) & texts.notna())):
        raise BadCell(bad[0], "is no date, or is ambiguous when the clocks change. Write 2024-12-31T23:59Z.")
    times_ns = parsed.dt.tz_localize(None).to_numpy("M8[ns]").view(np.int64)
    return times_ns, bool(timezone or is_zoned.any())


def parse_time(text: str, timezone: str) -> int:
    """One time that a user typed, as UTC nanoseconds."""
    try:
        return int(parse_times(pl.Series([text]), timezone)[0][0])
    except BadCell as bad:
        raise UsageError(f"'{text}' {bad}") from None
