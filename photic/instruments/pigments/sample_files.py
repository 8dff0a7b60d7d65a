"""Read spectra, pigments and their whereabouts from tables, SeaBASS files and Photic's own results."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np

from photic.errors import PhoticError, UsageError
from photic.formats.hdf5 import read_hdf5
from photic.formats.paths import Paths, as_paths
from photic.formats.seabass import SeabassTable, is_seabass, read_seabass
from photic.formats.simulated import cells_say_simulated, is_simulated
from photic.formats.table import NO_TIME, Table
from photic.formats.table_blocks import BLOCK_BYTES, read_blocks
from photic.formats.text_table import TextTable, read_table
from photic.instruments.pigments import columns
from photic.instruments.pigments.samples import LABELS, Reading, Samples, check_alike, is_known, join
from photic.models.grouping import encode
from photic.models.pigments.choices import Quantity
from photic.models.pigments.spectra import Spectra
from photic.threads import one_ahead

_PLACES = {
    "depth": ("depth", "depth_m"),
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon", "long"),
}
_WAVELENGTH = ("wavelength", "wavelength_nm", "nm")
_DATE = re.compile(r"\d[-/.]\w+[-/.]\d|\d{8}")
_MOST_CELLS_PER_ROW = 4
_RESULT_ROWS = 1 << 14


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
        if name in kinds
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
    ids = ids if is_known(ids) else np.full(len(table), Path(table.source).stem)
    sample_of_row = encode(ids)[1]
    absorption = _long_spectra(table, wavelength, sample_of_row, reading)
    names = [name for name in table.numeric_names() if name != wavelength]
    has_named_quantity = any(columns.find(table, *each) for each in columns.ABSORPTION_ALIASES.values())
    if has_named_quantity or isinstance(table, SeabassTable) or not (reading.quantity and names) or about:
        first = np.unique(sample_of_row, return_index=True)[1]
        return absorption, {name: values[first] for name, values in {**about, "id": ids}.items()}
    # As a spectrophotometer saves them: a column for each sample.
    rows, wavelengths_nm, band = _bands_of_rows(table, wavelength, sample_of_row)
    values = columns.absorption_numbers(table, names, reading.absorption_units)[rows[band.argsort()]].T
    return _spectra({reading.quantity: (wavelengths_nm, values)}, reading), {"id": np.array(names)}


class _Clock(NamedTuple):
    """How a table gives its times."""

    column: str
    time_of_day_column: str | None
    has_time_of_day: bool


def _find_clock(table: TextTable) -> _Clock | None:
    date, time = table.find("date"), table.find("time", "datetime", "timestamp")
    if not (finest := time or date):
        return None
    cells = table.text(finest).tolist()
    has_time_of_day = any(":" in cell for cell in cells)
    if date and time and not any(map(_DATE.search, cells)):
        return _Clock(date, time, has_time_of_day)
    return _Clock(finest, None, has_time_of_day)


def _times(table: TextTable, clock: _Clock | None, timezone: str | None) -> tuple[np.ndarray, bool, bool]:
    """Nanoseconds, whether they are UTC, and whether they go beyond the date. A bare date is midnight."""
    if isinstance(table, SeabassTable):
        times_ns, has_time_of_day = (
            table.sample_times(),
            table.has_time_of_day or not table.find("date", "year"),
        )
        midnights_ns = times_ns.view("M8[ns]").astype("M8[D]").astype("M8[ns]").view("i8")
        return times_ns if has_time_of_day else midnights_ns, True, has_time_of_day
    if clock is None:
        return np.full(len(table), NO_TIME), True, False
    timezone = timezone and (timezone if clock.has_time_of_day else "UTC")
    return *table.times(clock.column, clock.time_of_day_column, timezone), clock.has_time_of_day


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


def _from_text(
    table: TextTable, clock: _Clock | None, reading: Reading, with_pigments: bool, deviations: bool
) -> Samples:
    if not (rows := len(table)):
        raise PhoticError(f"{table.source} has no rows below its header.")
    times_ns, is_utc, has_time_of_day = _times(table, clock, reading.timezone)
    about = {name: own for name, own in {**_about(table), "time": times_ns}.items() if is_known(own)}
    if wavelength := columns.find(table, *_WAVELENGTH):
        absorption, about = _by_wavelength(table, wavelength, about, reading)
        rows, pigments = len(about["id"]), {}
    else:
        absorption = _wide_spectra(table, reading, deviations)
        pigments = columns.read_pigments(table, reading.pigment_units) if with_pigments else {}
    simulated = isinstance(table, SeabassTable) and table.is_simulated
    if table.find("simulated"):
        simulated = cells_say_simulated(table.text("simulated"))
    marks = {table.source: simulated}
    return Samples(table.source, rows, absorption, pigments, about, is_utc, has_time_of_day, marks)


def _from_results(path: Path, table: Table, reading: Reading, deviations: bool) -> Samples:
    spectral = {
        column.name.replace("_", ""): column for column in table.schema.columns if len(column.axes) == 1
    }
    found = {}
    for name, aliases in _prefixes(reading, deviations).items():
        if column := next((spectral[alias] for alias in aliases if alias in spectral), None):
            found[name] = np.array(column.axes[0].values, float), table[column.name].astype(float)
    about = {name: table[name] for name in (*_PLACES, "time") if name in table.schema}
    for name in filter(table.schema.__contains__, LABELS):
        about[name] = (table.names(name) if table.schema[name].labels else table[name]).astype(str)
    about = {name: values for name, values in about.items() if is_known(values)}
    is_utc = "time" not in about or not table.schema["time"].is_local_time
    marks = {str(path): is_simulated(table)}
    return Samples(str(path), len(table), _spectra(found, reading), {}, about, is_utc, True, marks)


class _Block(NamedTuple):
    path: Path
    table: Table | TextTable
    size_bytes: float
    """About how much of the file it is."""
    clock: _Clock | None = None


def _blocks(path: Path) -> Iterator[_Block]:
    """Several only where each row is a sample, and the first rows show how the times are written."""
    size_bytes = path.stat().st_size
    if path.suffix.lower() == ".h5":
        table = read_hdf5(path)
        starts = range(0, len(table) or 1, _RESULT_ROWS)
        for row in starts:
            yield _Block(path, table.take(slice(row, row + _RESULT_ROWS)), size_bytes / len(starts))
    elif is_seabass(path):
        yield _Block(path, read_seabass(path), size_bytes)
    else:
        clock = _find_clock(first := next(tables := read_blocks(path, has_header=True)))
        if len(first) and not columns.find(first, *_WAVELENGTH) and (clock is None or clock.has_time_of_day):
            for text in chain([first], tables):
                yield _Block(path, text, min(size_bytes, BLOCK_BYTES), clock)
        else:
            whole = first if next(tables, None) is None else read_table(path, has_header=True)
            yield _Block(path, whole, size_bytes, _find_clock(whole))


def _parts(paths: Paths, reading: Reading, with_pigments: bool, deviations: bool) -> Iterator[Samples]:
    if not (paths := as_paths(paths)):
        raise UsageError("Name at least one file.")
    for path, table, size_bytes, clock in one_ahead(chain.from_iterable(map(_blocks, paths))):
        if isinstance(table, Table):
            part = _from_results(path, table, reading, deviations)
        else:
            part = _from_text(table, clock, reading, with_pigments, deviations)
        yield replace(part, bytes_per_row=size_bytes / max(part.rows, 1))


def read_samples(paths: Paths, reading: Reading | None = None, *, pigments: bool = True) -> Samples:
    """Read one file, or several with the same wavelengths as one."""
    return join(list(_parts(paths, reading or Reading(), pigments, False))).without_empty_columns()


def read_in_parts(
    paths: Paths,
    reading: Reading,
    kinds: Sequence[Quantity],
    *,
    pigments: bool = False,
    deviations: bool = False,
) -> tuple[Samples, Iterator[Samples]]:
    """The first of some parts that make up the rows of `read_samples`, and all of them as they are read.

    Later rows may decide which of the `kinds` of spectra is used, and which bands are empty throughout.
    If the first rows leave that open, there is only one part.
    """
    first = next(parts := _parts(paths, reading, pigments, deviations))
    offered = {name: spectra for name, spectra in first.absorption.items() if spectra.quantity in kinds}
    is_settled = len(offered.keys() & kinds) == 1 and all(each.is_measured.all() for each in offered.values())
    if not is_settled:
        whole = join([first, *parts]).without_empty_columns()
        return whole, iter([whole])
    return first, chain([first], (check_alike(part, first, offered) for part in parts))
