"""SeaBASS files: read as loosely as the archive holds them, written as strictly as it asks."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import DTypeLike

from photic.errors import PhoticError
from photic.formats.atomic import TEMPORARY_SUFFIX
from photic.formats.csv_output import format_rows
from photic.formats.simulated import declares_simulated
from photic.formats.spool import spooled
from photic.formats.table import NO_TIME, Schema, Table
from photic.formats.table_layout import with_line_feeds
from photic.formats.text import decode, read_content, read_toml
from photic.formats.text_table import TextTable, parse_table

MISSING = -9999
REQUIRED_METADATA = (
    "investigators",
    "affiliations",
    "contact",
    "experiment",
    "cruise",
    "documents",
    "calibration_files",
    "data_type",
)
_DEFAULT_METADATA = {"station": "NA", "water_depth": "NA", "data_status": "preliminary"}
_HEADER_KEYS = {"lat": "north_latitude", "lon": "east_longitude", "depth": "measurement_depth"}
_BOUNDS = ("north_latitude", "south_latitude", "east_longitude", "west_longitude")
_LIMITS = {"lat": (-90, 90), "lon": (-180, 180), "Wt": (-4, 40)}
_POSITION_DECIMALS = 5
_SIMULATED = "SIMULATED DATA."
_EARLIEST_NS = np.datetime64("1975", "ns").astype(np.int64)


class SeabassTable(TextTable):
    """A `TextTable` whose missing values are NaN, and whose values below detection are 0."""

    def __init__(self, table: TextTable, header: dict[str, str], comments: list[str]) -> None:
        vars(self).update(vars(table))
        self.header = header
        """By lower-case key, without `[GMT]` or `[DEG]`. Keys whose value is NA are left out."""
        self.comments = comments
        self.units = dict(zip(self.names, _split_list(header.get("units", "")), strict=False))

    def header_number(self, key: str) -> float:
        """NaN if the header lacks it."""
        try:
            return float(self.header.get(key, "nan"))
        except ValueError:
            raise PhoticError(f"{self.source}: /{key}={self.header[key]} is not a number.") from None

    def matrix(self, names: Sequence[str], dtype: DTypeLike = np.float64) -> np.ndarray:
        values = super().matrix(names, dtype)
        unknown = [MISSING, self.header_number("missing"), self.header_number("above_detection_limit")]
        is_unknown = np.isin(values, np.array(unknown, dtype))
        values[values == self.header_number("below_detection_limit")] = 0
        values[is_unknown] = np.nan
        return values

    @property
    def is_simulated(self) -> bool:
        return _SIMULATED.lower() in map(str.lower, self.comments)

    def coordinate(self, name: str) -> np.ndarray:
        """Each row's `lat`, `lon` or `depth`: from its column, else from the header, else NaN."""
        if self.find(name):
            return self.numbers(name)
        value = self.header_number(_HEADER_KEYS[name])
        return np.full(len(self), np.nan if value == self.header_number("missing") else value)

    @property
    def has_time_of_day(self) -> bool:
        """If not, `sample_times` gives each row the header's start time, on the row's own date."""
        return self.find("time", "hour") is not None

    def sample_times(self) -> np.ndarray:
        """Each row's UTC nanoseconds, from whichever columns and headers tell; `NO_TIME` if none do."""
        day = self._days()
        parts = {"year": day // 10_000, "month": day // 100 % 100, "day": day % 100}
        dates = pl.DataFrame(parts).cast(pl.Int64, strict=False).select(pl.format("{}-{}-{}", *parts))
        midnight = dates.to_series().str.to_date("%Y-%m-%d", strict=False).cast(pl.Float64).to_numpy()
        if len(bad := np.flatnonzero(np.isfinite(day) & ~(np.abs(midnight) < 80_000))):
            raise PhoticError(
                f"{self.source}, line {self.lines[bad[0]]}: {day[bad[0]]:.0f} is not a date as yyyymmdd."
            )
        time_ms = np.round((midnight * 86_400 + self._seconds_of_day()) * 1000)
        return np.where(np.isnan(time_ms), NO_TIME, np.nan_to_num(time_ms).astype(np.int64) * 1_000_000)

    def _days(self) -> np.ndarray:
        if self.find("date"):
            return self.numbers("date")
        if self.find("year"):
            return self.matrix(["year", "month", "day"]) @ [10_000, 100, 1]
        return np.full(len(self), self.header_number("start_date"))

    def _seconds_of_day(self) -> np.ndarray:
        if self.find("hour") and not self.find("time"):
            units_s = {"hour": 3600, "minute": 60, "second": 1}
            present = [name for name in units_s if self.find(name)]
            return self.matrix(present) @ [units_s[name] for name in present]
        start = self.header.get("start_time", "00:00:00")
        cells = pl.Series(self.text("time") if self.find("time") else [start] * len(self), dtype=pl.String)
        clock = cells.str.extract_groups(r"^([01]?\d|2[0-4]):([0-5]\d)(?::([0-6]\d(?:\.\d*)?))?$")
        parts = clock.struct.unnest().cast(pl.Float64).to_numpy()
        is_missing = cells.cast(pl.Float64, strict=False).to_numpy() < 0
        if len(bad := np.flatnonzero(np.isnan(parts[:, 0]) & ~is_missing)):
            raise PhoticError(
                f"{self.source}, line {self.lines[bad[0]]}: '{cells[int(bad[0])]}' is not a time as hh:mm:ss."
            )
        return parts[:, 0] * 3600 + parts[:, 1] * 60 + np.nan_to_num(parts[:, 2])


def is_seabass(path: Path | str) -> bool:
    """By content, since archived files have many extensions."""
    with Path(path).open("rb") as file:
        return b"/begin_header" in file.read(1024).lower()


def _split_list(value: str) -> list[str]:
    return [item.strip() for item in value.rstrip(", \t").split(",")]


def read_seabass(path: Path | str) -> SeabassTable:
    return parse_seabass(read_content(Path(path)), str(path))


def parse_seabass(content: bytes, path: str) -> SeabassTable:
    content = with_line_feeds(content)
    end = re.search(rb"(?im)^[ \t]*/end_header.*\n?", content)
    if end is None:
        raise PhoticError(f"{path} is not a whole SeaBASS file: it has no /end_header line.")
    lines = [line.strip() for line in decode(content[: end.start()]).split("\n")]
    comments = [line.lstrip("/! ") for line in lines if line.startswith(("!", "/!"))]
    pairs = (re.fullmatch(r"/(\w+)\s*=(.*)", line) for line in lines)
    header = {pair[1].lower(): re.sub(r"\[\w+\]$", "", pair[2]).strip() for pair in pairs if pair}
    header = {key: value for key, value in header.items() if value.upper() not in ("", "NA")}
    if "fields" not in header:
        raise PhoticError(f"{path} has no /fields line in its header, so its columns have no names.")
    fields = _split_list(header["fields"])
    body = _comma_rows(content[end.end() :])
    if not body or body.isspace():
        raise PhoticError(f"{path} has no rows after /end_header.")
    names = ",".join(fields).encode() + b"\n"
    table = parse_table(names + body, path, expect=fields, has_header=True, first_line=len(lines))
    if len(short := np.flatnonzero(table.text(table.names[-1]) == "")):
        raise PhoticError(
            f"{path}, line {table.lines[short[0]]}: fewer values than the {len(fields)} in /fields. "
            "Write the /missing value for each that is absent."
        )
    return SeabassTable(table, header, comments)


def _comma_rows(body: bytes) -> bytes:
    """No value may hold white space, so the rows themselves show the delimiter, whatever the header says."""
    if b"!" in body:
        body = re.sub(rb"(?m)^!.*", b"", body)
    if re.match(rb"\s*+[^\n,]*,", body):
        return body
    return b"\n".join(b",".join(line.split()) for line in body.split(b"\n"))


@dataclass(frozen=True)
class Field:
    """A column under its SeaBASS name. A spectrum becomes `<name><nm><suffix>`, as in `ap440.7_sd`."""

    column: str
    name: str
    units: str
    suffix: str = ""

    def names(self, schema: Schema) -> list[str]:
        axes = schema[self.column].axes
        wavelengths = [f"{nm:.10g}" for nm in axes[0].values] if axes else [""]
        return [f"{self.name}{nm}{self.suffix}" for nm in wavelengths]


POSITION_FIELDS = (Field("latitude", "lat", "degrees"), Field("longitude", "lon", "degrees"))


def read_metadata(path: Path | str | None) -> dict[str, str]:
    """Header values from a TOML file of `key = "value"` lines. A list becomes a comma list."""
    if path is None:
        return {}
    metadata = {}
    for key, value in read_toml(Path(path)).items():
        if isinstance(value, dict) or not re.fullmatch(r"\w+", key, re.ASCII):
            raise PhoticError(
                f"{path}: '{key}' is not a SeaBASS header. Write lines such as cruise = \"AT42\"."
            )
        metadata[key.lower()] = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    return metadata


def write_seabass(
    tables: Iterable[Table],
    path: Path,
    fields: Sequence[Field],
    metadata: Mapping[str, str],
    comments: Sequence[str] = (),
) -> list[str]:
    """Write `date`, `time` and the fields, and return what to mend or consider before submitting.

    The header's dates, times and bounds are the data's, and simulated data are marked in a comment.
    What the archive would refuse raises.
    """
    header = {**dict.fromkeys(REQUIRED_METADATA + _BOUNDS, "NA"), **_DEFAULT_METADATA, **metadata}
    header = {key: _header_value(key, value) for key, value in header.items()}
    if header["experiment"].lower() == header["cruise"].lower() != "na":
        raise PhoticError("SeaBASS needs 'experiment' and 'cruise' to differ. Change one in the metadata.")
    with spooled(tables, path.parent) as rows, path.open("wb") as file:
        if not rows:
            raise PhoticError("There are no rows to write to a SeaBASS file.")
        survey = _Survey()
        for table in rows:
            survey.add(table, fields)
        header |= survey.extremes() | _layout(rows.schema, fields, path)
        file.write(_header_text(header, [_SIMULATED, *comments] if survey.is_simulated else comments))
        file.writelines(format_rows((_frame(table, fields) for table in rows), null_value=str(MISSING)))
    return _advice(header, fields, survey)


def _header_text(header: Mapping[str, str], comments: Sequence[str]) -> bytes:
    notes = [f"! {line}" for comment in comments for line in comment.splitlines()]
    lines = ["/begin_header", *(f"/{key}={value}" for key, value in header.items()), *notes, "/end_header\n"]
    return "\n".join(lines).encode("ascii", "backslashreplace")


def _header_value(key: str, value: str) -> str:
    if not value.isascii():
        raise PhoticError(f"SeaBASS headers are ASCII. Respell {key} = '{value}' without accents.")
    value = "_".join(re.sub(r"\s*,\s*", ",", value).split()) or "NA"
    return f"{value}[DEG]" if key in _BOUNDS and value[-1].isdigit() else value


def final_path(path: Path) -> Path:
    """What a writer's temporary file will be called once it is whole."""
    return path.with_name(re.sub(rf"^\.(.*)\.\w+{re.escape(TEMPORARY_SUFFIX)}$", r"\1", path.name))


def _layout(schema: Schema, fields: Sequence[Field], path: Path) -> dict[str, str]:
    columns = [(name, field.units) for field in fields for name in field.names(schema)]
    return {
        "data_file_name": "_".join(final_path(path).name.split()),
        "missing": str(MISSING),
        "delimiter": "comma",
        "fields": ",".join(["date", "time", *(name for name, _ in columns)]),
        "units": ",".join(["yyyymmdd", "hh:mm:ss", *(units for _, units in columns)]),
    }


def _frame(table: Table, fields: Sequence[Field]) -> pl.DataFrame:
    times = pl.Series(table["time"].view("M8[ns]"))
    cells = [times.dt.to_string("%Y%m%d"), times.dt.to_string("%H:%M:%S")]
    for field in fields:
        values = table[field.column].reshape(len(table), -1)
        values = values.round(_POSITION_DECIMALS) if field.name in ("lat", "lon") else values
        has_holes = not np.isfinite(values).all()
        values = np.where(np.isinf(values), np.nan, values) if has_holes else values
        cells += [pl.Series(column, nan_to_null=has_holes) for column in np.ascontiguousarray(values.T)]
    return pl.DataFrame({str(position): column for position, column in enumerate(cells)})


class _Survey:
    """The extremes of all rows, and the checks on their values."""

    def __init__(self) -> None:
        self.negatives = 0
        self.is_simulated = False
        self._seen: dict[str, list[float]] = {"time": [], "lat": [], "lon": [], "lon_east": []}

    def add(self, table: Table, fields: Sequence[Field]) -> None:
        self.is_simulated |= declares_simulated(table.schema)
        if table["time"].min() < _EARLIEST_NS:
            raise PhoticError("SeaBASS needs a date, in 1975 or later, on every row, and some have none.")
        if table.schema["time"].is_local_time:
            raise PhoticError("SeaBASS times are UTC, and these have no zone. Give --timezone.")
        self._seen["time"] += [table["time"].min(), table["time"].max()]
        for field in fields:
            values = table[field.column]
            if field.name in _LIMITS:
                self._add_limited(field.name, values[np.isfinite(values)])
            elif field.name in ("depth", "sal") or field.units == "1/m":
                self.negatives += int(np.count_nonzero(values < 0))

    def _add_limited(self, name: str, values: np.ndarray) -> None:
        low, high = _LIMITS[name]
        if len(outside := values[(values < low) | (values > high)]):
            raise PhoticError(f"SeaBASS takes {name} from {low} to {high}, but a row has {outside[0]:g}.")
        if len(values) and name in self._seen:
            self._seen[name] += [values.min(), values.max()]
        if len(values) and name == "lon":
            self._seen["lon_east"] += [(values % 360).min(), (values % 360).max()]

    def extremes(self) -> dict[str, str]:
        header: dict[str, str] = {}
        for edge, time_ns in (("start", min(self._seen["time"])), ("end", max(self._seen["time"]))):
            date, clock = str(np.datetime64(int(time_ns) // 10**9, "s")).split("T")
            header |= {f"{edge}_date": date.replace("-", ""), f"{edge}_time": f"{clock}[GMT]"}
        latitudes, longitudes, eastward = self._seen["lat"], self._seen["lon"], self._seen["lon_east"]
        if latitudes and longitudes:
            west, east = min(longitudes), max(longitudes)
            if np.ptp(eastward) < east - west - 1:  # The track crosses 180 degrees.
                west, east = min(eastward), max(eastward) - 360
            bounds = (max(latitudes), min(latitudes), east, west)
            header |= {
                key: f"{value:.{_POSITION_DECIMALS}f}[DEG]"
                for key, value in zip(_BOUNDS, bounds, strict=True)
            }
        return header


def _advice(header: Mapping[str, str], fields: Sequence[Field], survey: _Survey) -> list[str]:
    needed = [*REQUIRED_METADATA, *_BOUNDS]
    if all(field.name != "depth" for field in fields):
        needed.append("measurement_depth")
    advice = []
    if unknown := [key for key in needed if header.get(key, "NA") == "NA"]:
        advice.append(f"SeaBASS will ask for {', '.join(unknown)}. Give them in the --metadata file.")
    if survey.negatives:
        advice.append(f"{survey.negatives} values are negative, which SeaBASS warns of.")
    return advice
