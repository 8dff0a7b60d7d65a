"""Read spectra, pigments and their whereabouts from tables, SeaBASS files and Photic's own results."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import get_args

import numpy as np
import polars as pl

from photic.errors import PhoticError, UsageError, check_choice
from photic.formats.hdf5 import read_hdf5
from photic.formats.paths import Paths, as_paths
from photic.formats.seabass import SeabassTable, is_seabass, read_seabass
from photic.formats.simulated import cells_say_simulated, is_simulated
from photic.formats.table import NO_TIME, Table
from photic.formats.text_table import TextTable, read_table
from photic.instruments.pigments import columns
from photic.models.pigments.choices import Meter, Quantity
from photic.models.pigments.spectra import QUANTITY_NAMES, Spectra

_PLACES = {
    "depth": ("depth", "depth_m"),
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon", "long"),
}
LABELS = {
    "id": ("id", "sample_id", "sample"),
    **{name: (name,) for name in ("cruise", "station", "cast", "direction", "qc")},
}
_FAILED_GRADES = ("4", "9")
_UNKNOWN = {"U": "", "i": NO_TIME, "f": np.nan}
_MOST_CELLS_PER_ROW = 4


@dataclass(frozen=True)
class Reading:
    """What a file does not say for itself."""

    quantity: Quantity | None = None
    """Which absorption to use where a file has several, or what columns named by wavelength alone hold."""
    meter: Meter | None = None
    """By default `acs` if the wavelengths are those of an ac-s, and otherwise `bench`."""
    absorption_units: str | None = None
    pigment_units: str | None = None
    timezone: str | None = None

    def __post_init__(self) -> None:
        check_choice("quantity", self.quantity or "aph", Quantity)


@dataclass(frozen=True, eq=False)
class Samples:
    source: str
    rows: int
    absorption: dict[str, Spectra]
    """By quantity. Standard deviations are under the quantity's name and `_sd`."""
    pigments: dict[str, np.ndarray] = field(default_factory=dict)
    about: dict[str, np.ndarray] = field(default_factory=dict)
    """Whichever are known of the `LABELS`, time (ns), depth, latitude and longitude."""
    is_utc: bool = True
    has_time_of_day: bool = True
    simulated: bool = False

    @property
    def ids(self) -> np.ndarray:
        return self.about.get("id", np.arange(1, self.rows + 1).astype(str))

    @property
    def has_failed(self) -> np.ndarray:
        """Rows whose QARTOD grade, as `photic acs process` gives it, is fail or missing."""
        return np.isin(self.about.get("qc", np.full(self.rows, "")), _FAILED_GRADES)

    def spectra(self, asked: Quantity | None, *otherwise: Quantity | None) -> Spectra:
        """The kind that the user asked for or, without that, the first of the others that the file has."""
        preferred = (asked,) if asked else otherwise
        for quantity in preferred:
            if quantity in self.absorption:
                return _without_empty_bands(self.absorption[quantity])
        wanted = " or ".join(dict.fromkeys(QUANTITY_NAMES[quantity] for quantity in preferred if quantity))
        raise PhoticError(
            f"{self.source} has no {wanted} spectra. Name the columns like {preferred[-1]}_440 "
            "(aph, ap, or anw for total minus water), or give --quantity if they are bare wavelengths."
        )


def _without_empty_bands(spectra: Spectra) -> Spectra:
    """A column that is empty throughout was not measured, and methods must not count on it."""
    is_measured = np.isfinite(spectra.values).any(axis=0)
    if is_measured.all() or not is_measured.any():
        return spectra
    return replace(
        spectra, wavelengths_nm=spectra.wavelengths_nm[is_measured], values=spectra.values[:, is_measured]
    )


def _looks_like_acs(wavelengths_nm: np.ndarray) -> bool:
    """Its filter wheel gives 70 to 90 channels, about 4 nm apart, and never evenly."""
    steps_nm = np.diff(wavelengths_nm)
    return 60 <= len(wavelengths_nm) <= 100 and 3 < steps_nm.mean() < 5.5 and np.ptp(steps_nm) > 0.25


def _spectra(found: dict[str, tuple[np.ndarray, np.ndarray]], reading: Reading) -> dict[str, Spectra]:
    """Add a_ph = a_p - a_d and a_t-w = a_p + a_g where the file lacks them."""
    for quantity, part, sign in (("aph", "ad", -1), ("anw", "ag", 1)):
        if quantity not in found and "ap" in found and part in found:
            shared_nm, own, other = np.intersect1d(found["ap"][0], found[part][0], return_indices=True)
            if len(shared_nm):
                found[quantity] = shared_nm, found["ap"][1][:, own] + sign * found[part][1][:, other]
    kinds = {name: quantity for quantity in get_args(Quantity) for name in (quantity, f"{quantity}_sd")}
    return {
        name: Spectra(nm, values, kinds[name], reading.meter or ("acs" if _looks_like_acs(nm) else "bench"))
        for name, (nm, values) in found.items()
        if name in kinds and np.isfinite(values).any()
    }


def _prefixes(reading: Reading, deviations: bool) -> dict[str, tuple[str, ...]]:
    prefixes = dict(columns.ABSORPTION_ALIASES)
    if reading.quantity:  # `a` and bare wavelengths are whatever the user says that they are.
        prefixes = {name: tuple(p for p in aliases if p != "a") for name, aliases in prefixes.items()}
        prefixes[reading.quantity] += ("a", "")
    spreads = {f"{name}_sd": tuple(f"{p}sd" for p in aliases) for name, aliases in prefixes.items()}
    return prefixes | spreads if deviations else prefixes


def _wide_spectra(table: TextTable, reading: Reading, deviations: bool) -> dict[str, Spectra]:
    bands, found = columns.find_bands(table), {}
    for name, aliases in _prefixes(reading, deviations).items():
        if own := next((bands[alias] for alias in aliases if alias in bands), None):
            values = columns.absorption_numbers(table, list(own.values()), reading.absorption_units)
            found[name] = np.array(list(own)), values
    return _spectra(found, reading)


def _long_spectra(
    table: TextTable, wavelength: str, sample_of_row: np.ndarray, reading: Reading
) -> dict[str, Spectra]:
    """A row for each wavelength of each sample, and a column for each quantity."""
    rows, wavelengths_nm, band = _bands_of_rows(table, wavelength, sample_of_row)
    shape, found = (sample_of_row.max() + 1, len(wavelengths_nm)), {}
    if shape[0] * shape[1] > _MOST_CELLS_PER_ROW * len(table):
        raise PhoticError(f"The samples in {table.source} have different wavelengths. Give them apart.")
    for name, aliases in _prefixes(reading, False).items():
        if column := columns.find(table, *filter(None, aliases)):
            values = np.full(shape, np.nan)
            numbers = columns.absorption_numbers(table, [column], reading.absorption_units)
            values[sample_of_row[rows], band] = numbers[rows, 0]
            found[name] = wavelengths_nm, values
    return _spectra(found, reading)


def _bands_of_rows(
    table: TextTable, wavelength: str, sample_of_row: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows that are used, the distinct wavelengths, and which of those each of the rows has."""
    each_nm = table.numbers(wavelength)
    rows = np.flatnonzero((each_nm >= columns.USED_NM[0]) & (each_nm <= columns.USED_NM[1]))
    wavelengths_nm, band = np.unique(each_nm[rows], return_inverse=True)
    columns.check_band_count(table, len(wavelengths_nm))
    first = np.unique(sample_of_row[rows] * len(wavelengths_nm) + band, return_index=True)[1]
    if len(repeated := np.delete(rows, first)):
        raise table.error_at(repeated[0], wavelength, "comes twice. Give each sample its own id.")
    return rows, wavelengths_nm, band


def _by_wavelength(
    table: TextTable, wavelength: str, about: dict[str, np.ndarray], reading: Reading
) -> tuple[dict[str, Spectra], dict[str, np.ndarray]]:
    """The spectra and labels of a table whose wavelengths run down a column."""
    ids = about.get("id", np.full(len(table), ""))
    ids = ids if _is_known(ids) else np.full(len(table), Path(table.source).stem)
    _, first, sample = np.unique(ids, return_index=True, return_inverse=True)
    sample_of_row = first.argsort().argsort()[sample]
    absorption = _long_spectra(table, wavelength, sample_of_row, reading)
    names = [name for name in table.numeric_names() if name != wavelength]
    has_named_quantity = any(columns.find(table, *each) for each in columns.ABSORPTION_ALIASES.values())
    if has_named_quantity or isinstance(table, SeabassTable) or not (reading.quantity and names) or about:
        return absorption, {name: values[np.sort(first)] for name, values in {**about, "id": ids}.items()}
    # As a spectrophotometer saves them: a column for each sample.
    rows, wavelengths_nm, band = _bands_of_rows(table, wavelength, sample_of_row)
    values = columns.absorption_numbers(table, names, reading.absorption_units)[rows[band.argsort()]].T
    return _spectra({reading.quantity: (wavelengths_nm, values)}, reading), {"id": np.array(names)}


def _times(table: TextTable, timezone: str | None) -> tuple[np.ndarray, bool, bool]:
    """Nanoseconds, whether they are UTC, and whether they go beyond the date. A bare date is midnight."""
    if isinstance(table, SeabassTable):
        times = table.sample_times().view("M8[ns]")
        has_time_of_day = table.has_time_of_day or not table.find("date", "year")
        return (
            (times if has_time_of_day else times.astype("M8[D]").astype("M8[ns]")).view("i8"),
            True,
            has_time_of_day,
        )
    date, time = table.find("date"), table.find("time", "datetime", "timestamp")
    if not (finest := time or date):
        return np.full(len(table), NO_TIME), True, False
    cells = pl.Series(table.text(finest))
    has_time_of_day = cells.str.contains(":").any()
    timezone = timezone and (timezone if has_time_of_day else "UTC")
    if date and time and not cells.str.contains(r"\d[-/.]\w+[-/.]\d|\d{8}").any():
        return *table.times(date, time, timezone), has_time_of_day
    return *table.times(finest, None, timezone), has_time_of_day


def _about(table: TextTable) -> dict[str, np.ndarray]:
    about = {name: table.text(found) for name, aliases in LABELS.items() if (found := table.find(*aliases))}
    if isinstance(table, SeabassTable):
        headed = {name: np.full(len(table), table.header[name]) for name in LABELS if name in table.header}
        places = zip(_PLACES, ("depth", "lat", "lon"), strict=True)
        return {**headed, **about, **{name: table.coordinate(key) for name, key in places}}
    return about | {
        name: table.numbers(found)
        for name, aliases in _PLACES.items()
        if (found := columns.find(table, *aliases))
    }


def _is_known(values: np.ndarray) -> bool:
    is_unknown = np.isnan(values) if values.dtype.kind == "f" else values == _UNKNOWN[values.dtype.kind]
    return not is_unknown.all()


def _from_text(path: Path, reading: Reading, with_pigments: bool, deviations: bool) -> Samples:
    table = read_seabass(path) if is_seabass(path) else read_table(path, has_header=True)
    if not (rows := len(table)):
        raise PhoticError(f"{path} has no rows below its header.")
    times_ns, is_utc, has_time_of_day = _times(table, reading.timezone)
    about = {name: own for name, own in {**_about(table), "time": times_ns}.items() if _is_known(own)}
    if wavelength := columns.find(table, "wavelength", "wavelength_nm", "nm"):
        absorption, about = _by_wavelength(table, wavelength, about, reading)
        rows, pigments = len(about["id"]), {}
    else:
        absorption = _wide_spectra(table, reading, deviations)
        pigments = columns.read_pigments(table, reading.pigment_units) if with_pigments else {}
    simulated = isinstance(table, SeabassTable) and table.is_simulated
    if table.find("simulated"):
        simulated = cells_say_simulated(table.text("simulated"))
    return Samples(str(path), rows, absorption, pigments, about, is_utc, has_time_of_day, simulated)


def _from_results(path: Path, table: Table, reading: Reading) -> Samples:
    spectral = {
        column.name.replace("_", ""): column for column in table.schema.columns if len(column.axes) == 1
    }
    found = {}
    for name, aliases in _prefixes(reading, True).items():
        if column := next((spectral[alias] for alias in aliases if alias in spectral), None):
            found[name] = np.array(column.axes[0].values, float), table[column.name].astype(float)
    about = {name: table[name] for name in (*_PLACES, "time") if name in table.schema}
    for name in filter(table.schema.__contains__, LABELS):
        about[name] = (table.names(name) if table.schema[name].labels else table[name]).astype(str)
    about = {name: values for name, values in about.items() if _is_known(values)}
    is_utc = "time" not in about or not table.schema["time"].is_local_time
    return Samples(
        str(path), len(table), _spectra(found, reading), {}, about, is_utc, True, is_simulated(table)
    )


def _stacked(parts: list[dict[str, np.ndarray]], lengths: list[int]) -> dict[str, np.ndarray]:
    """Every column that any part has. It is unknown in the others."""
    unknown = {name: _UNKNOWN[values.dtype.kind] for part in parts for name, values in part.items()}
    return {
        name: np.concatenate(
            [part.get(name, np.full(rows, filler)) for part, rows in zip(parts, lengths, strict=True)]
        )
        for name, filler in unknown.items()
    }


def _joined(parts: list[Samples]) -> Samples:
    first, absorption = parts[0], {}
    for name, spectra in first.absorption.items():
        if all(name in part.absorption for part in parts):
            if odd := [part for part in parts if part.absorption[name].key != spectra.key]:
                raise PhoticError(
                    f"{odd[0].source} has other wavelengths than {first.source}. Give them apart."
                )
            absorption[name] = replace(
                spectra, values=np.vstack([part.absorption[name].values for part in parts])
            )
    if not absorption and any(part.absorption for part in parts):
        odd = [part for part in parts if part.absorption.keys() != first.absorption.keys()]
        raise PhoticError(f"{odd[0].source} has other kinds of spectra than {first.source}. Give them apart.")
    zoned = {part.is_utc: part.source for part in parts if part.has_time_of_day}
    if len(zoned) > 1:
        raise PhoticError(f"{zoned[True]} has time zones, and {zoned[False]} has none. Give --timezone.")
    return Samples(
        f"{first.source} and {len(parts) - 1} more",
        sum(part.rows for part in parts),
        absorption,
        _stacked([part.pigments for part in parts], [part.rows for part in parts]),
        _stacked([part.about for part in parts], [part.rows for part in parts]),
        next(iter(zoned), all(part.is_utc for part in parts)),
        all(part.has_time_of_day for part in parts),
        any(part.simulated for part in parts),
    )


def read_samples(
    paths: Paths, reading: Reading | None = None, *, pigments: bool = True, deviations: bool = False
) -> Samples:
    """Read one file, or several with the same wavelengths as one."""
    reading = reading or Reading()
    parts = [
        _from_results(path, read_hdf5(path), reading)
        if path.suffix.lower() == ".h5"
        else _from_text(path, reading, pigments, deviations)
        for path in as_paths(paths)
    ]
    if not parts:
        raise UsageError("Name at least one file.")
    return parts[0] if len(parts) == 1 else _joined(parts)
