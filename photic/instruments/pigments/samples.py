"""Read spectra, pigments and their whereabouts from tables, SeaBASS files and Photic's own results."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import get_args

import numpy as np
import polars as pl

from photic.errors import PhoticError
from photic.formats.hdf5 import read_hdf5
from photic.formats.seabass import SeabassTable, is_seabass, read_seabass
from photic.formats.table import NO_TIME, Table
from photic.formats.text_table import TextTable, read_table
from photic.instruments.pigments import columns
from photic.models.pigments.spectra import QUANTITY_NAMES, Meter, Quantity, Spectra

Paths = str | Path | Sequence[str | Path]
_PLACES = {
    "depth": ("depth", "depth_m"),
    "latitude": ("latitude", "lat"),
    "longitude": ("longitude", "lon", "long"),
}
_LABELS = {"id": ("id", "sample_id", "sample"), "cruise": ("cruise",), "station": ("station",)}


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


@dataclass(frozen=True, eq=False)
class Samples:
    source: str
    rows: int
    absorption: dict[str, Spectra]
    """By quantity. Standard deviations are under the quantity's name and `_sd`."""
    pigments: dict[str, np.ndarray] = field(default_factory=dict)
    about: dict[str, np.ndarray] = field(default_factory=dict)
    """Whichever are known of id, cruise, station, time (ns), depth, latitude and longitude."""
    is_utc: bool = True
    has_time_of_day: bool = True
    simulated: bool = False

    @property
    def ids(self) -> np.ndarray:
        return self.about.get("id", np.arange(1, self.rows + 1).astype(str))

    def spectra(self, asked: Quantity | None, *otherwise: Quantity | None) -> Spectra:
        """The kind that the user asked for or, without that, the first of the others that the file has."""
        preferred = (asked,) if asked else otherwise
        for quantity in preferred:
            if quantity in self.absorption:
                return self.absorption[quantity]
        wanted = " or ".join(dict.fromkeys(QUANTITY_NAMES[quantity] for quantity in preferred if quantity))
        raise PhoticError(
            f"{self.source} has no {wanted} spectra. Name the columns like {preferred[-1]}_440 "
            "(aph, ap, or anw for total minus water), or give --quantity if they are bare wavelengths."
        )


def as_paths(paths: Paths) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | Path) else [Path(path) for path in paths]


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


def _long_spectra(table: TextTable, wavelength: str, reading: Reading) -> dict[str, Spectra]:
    """One sample, with a row for each wavelength."""
    wavelengths_nm = table.numbers(wavelength)
    rows = np.flatnonzero((wavelengths_nm >= 350) & (wavelengths_nm <= 800))
    rows = rows[np.argsort(wavelengths_nm[rows], kind="stable")]
    if len(repeated := np.flatnonzero(np.diff(wavelengths_nm[rows]) == 0)):
        raise table.error_at(rows[repeated[0] + 1], wavelength, "comes twice. Keep one sample in each file.")
    found = {
        name: (
            wavelengths_nm[rows],
            columns.absorption_numbers(table, [column], reading.absorption_units)[rows].T,
        )
        for name, aliases in _prefixes(reading, False).items()
        if (column := table.find(*filter(None, aliases)))
    }
    return _spectra(found, reading)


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
    about = {name: table.text(found) for name, aliases in _LABELS.items() if (found := table.find(*aliases))}
    if isinstance(table, SeabassTable):
        headed = {name: np.full(len(table), table.header[name]) for name in _LABELS if name in table.header}
        places = zip(_PLACES, ("depth", "lat", "lon"), strict=True)
        return {**headed, **about, **{name: table.coordinate(key) for name, key in places}}
    return about | {
        name: table.numbers(found) for name, aliases in _PLACES.items() if (found := table.find(*aliases))
    }


def _is_known(values: np.ndarray) -> bool:
    absent = {"U": lambda: values == "", "i": lambda: values == NO_TIME, "f": lambda: np.isnan(values)}
    return not absent[values.dtype.kind]().all()


def _from_text(path: Path, reading: Reading, with_pigments: bool, deviations: bool) -> Samples:
    table = read_seabass(path) if is_seabass(path) else read_table(path, has_header=True)
    if not (rows := len(table)):
        raise PhoticError(f"{path} has no rows below its header.")
    times_ns, is_utc, has_time_of_day = _times(table, reading.timezone)
    about = {**_about(table), "time": times_ns}
    if wavelength := table.find("wavelength", "wavelength_nm"):
        absorption, rows, pigments = _long_spectra(table, wavelength, reading), 1, {}
        about = {"id": np.array([path.stem]), **{name: values[:1] for name, values in about.items()}}
    else:
        absorption = _wide_spectra(table, reading, deviations)
        pigments = columns.read_pigments(table, reading.pigment_units) if with_pigments else {}
    notes = table.comments if isinstance(table, SeabassTable) else []
    simulated = "simulated data." in map(str.lower, notes)
    if table.find("simulated"):
        simulated = bool(np.isin(np.char.lower(table.text("simulated")), ["1", "true"]).any())
    about = {name: values for name, values in about.items() if _is_known(values)}
    return Samples(str(path), rows, absorption, pigments, about, is_utc, has_time_of_day, simulated)


def _from_results(path: Path, table: Table, reading: Reading) -> Samples:
    spectral = {
        column.name.replace("_", ""): column for column in table.schema.columns if len(column.axes) == 1
    }
    found = {}
    for name, aliases in _prefixes(reading, True).items():
        if column := next((spectral[alias] for alias in aliases if alias in spectral), None):
            found[name] = np.array(column.axes[0].values, float), table[column.name].astype(float)
    about = {name: table[name] for name in (*_LABELS, *_PLACES, "time") if name in table.schema}
    is_utc = "time" not in about or not table.schema["time"].is_local_time
    simulated = "true" in table.schema.attrs.get("simulated", "")
    return Samples(str(path), len(table), _spectra(found, reading), {}, about, is_utc, True, simulated)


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
    if odd := [part for part in parts if part.is_utc != first.is_utc and part.has_time_of_day]:
        raise PhoticError(f"Only one of {odd[0].source} and {first.source} has time zones. Give --timezone.")
    pigments = {
        name: np.concatenate([part.pigments.get(name, np.full(part.rows, np.nan)) for part in parts])
        for name in dict.fromkeys(name for part in parts for name in part.pigments)
    }
    shared = [name for name in first.about if all(name in part.about for part in parts)]
    return Samples(
        f"{first.source} and {len(parts) - 1} more",
        sum(part.rows for part in parts),
        absorption,
        pigments,
        {name: np.concatenate([part.about[name] for part in parts]) for name in shared},
        first.is_utc,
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
    return parts[0] if len(parts) == 1 else _joined(parts)
