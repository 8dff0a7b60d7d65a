"""As much of a file of spectra as a picture can show."""

import os
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from photic.errors import PhoticError
from photic.formats.hdf5 import RESULTS_VERSION, open_file, read_schema
from photic.formats.seabass import is_seabass, parse_seabass
from photic.formats.table import NO_TIME, Column
from photic.formats.text import read_content
from photic.formats.text_table import TextTable, parse_table
from photic.pipelines.acs import flags

_QUANTITIES = {"ap": "cp", "a": "c", "agp": "cgp", "ag": "cg"}
_SCALARS = {
    **{name: name for name in ("depth", "cast", "qc", "simulated")},
    "latitude": "lat",
    "longitude": "lon",
    "temperature": "Wt",
    "salinity": "sal",
    "count": "bincount",
}
"""With their SeaBASS names."""
_MOST_ROWS, _MOST_BYTES = 20_000, 32 << 20
_HEADER_LINES = 500


@dataclass
class Results:
    spectra: dict[str, tuple[np.ndarray, np.ndarray]]
    """Wavelengths and values, by quantity: absorption first."""
    columns: dict[str, np.ndarray]
    title: str = ""

    def band(self, quantity: str, nm: float) -> np.ndarray:
        wavelengths_nm, values = self.spectra[quantity]
        return values[:, np.abs(wavelengths_nm - nm).argmin()]

    @property
    def water(self) -> list[str]:
        return [name for name in ("temperature", "salinity") if self.has(name)]

    def has(self, name: str) -> bool:
        return name in self.columns and bool(np.isfinite(self.columns[name]).any())


def load_results(path: Path) -> Results:
    """Absorption and its attenuation, without the rows that failed their tests, unless all did."""
    stride = 1 + path.stat().st_size // _MOST_BYTES
    loaded = (_load_hdf5 if path.suffix.lower() == ".h5" else _load_text)(path, stride)
    absorption = next((name for name in _QUANTITIES if name in loaded.spectra), None)
    if absorption is None or not (count := len(loaded.spectra[absorption][1])):
        raise PhoticError(
            f"{path} has no absorption spectra, such as a_440. Draw what `photic acs process` wrote."
        )
    title = path.name + " (simulated)" * bool(np.any(loaded.columns.get("simulated", 0)))
    title += f", one row in {stride}" * (stride > 1)
    has_failed = loaded.columns.get("qc", np.zeros(count)) >= flags.FAIL
    if has_failed.all():
        rows, title = np.arange(count), f"{title}, in which every row failed its tests"
    else:
        rows = np.flatnonzero(~has_failed)
        title += f", without {has_failed.sum():,} failed rows" * bool(has_failed.any())
    rows = rows[:: 1 + len(rows) // _MOST_ROWS]
    shown = [name for name in (absorption, _QUANTITIES[absorption]) if name in loaded.spectra]
    spectra = {name: (loaded.spectra[name][0], loaded.spectra[name][1][rows]) for name in shown}
    return Results(spectra, {name: values[rows] for name, values in loaded.columns.items()}, title)


def _as_dates(time_ns: np.ndarray) -> np.ndarray:
    return np.where(time_ns == NO_TIME, np.nan, time_ns / 86_400e9)


def _is_drawn(column: Column) -> bool:
    return column.name in ("time", "direction", *_SCALARS, *_QUANTITIES, *_QUANTITIES.values())


def _load_hdf5(path: Path, stride: int) -> Results:
    with open_file(path, "table", RESULTS_VERSION) as file:
        columns = [column for column in read_schema(file).columns if _is_drawn(column)]
        table = {column.name: file[column.name][::stride] for column in columns}
    spectra = {c.name: (np.array(c.axes[0].values), table[c.name]) for c in columns if len(c.axes) == 1}
    scalars = {
        c.name: _as_dates(table[c.name]) if c.is_time else table[c.name] for c in columns if not c.axes
    }
    return Results(spectra, scalars)


def _thinned_text(path: Path, stride: int) -> bytes:
    """The head, and then about one line in `stride`. The rest is never read."""
    if stride == 1:
        return read_content(path)
    with path.open("rb") as file:
        lines = list(islice(file, _HEADER_LINES))
        while True:
            file.seek(round((stride - 1.5) * len(lines[-1])), os.SEEK_CUR)  # Into the line before the next.
            if not (file.readline() and (line := file.readline())):
                return b"".join(lines)
            lines.append(line)


def _load_text(path: Path, stride: int) -> Results:
    table: TextTable
    if is_seabass(path):
        table = seabass = parse_seabass(_thinned_text(path, stride), str(path))
        columns = {"time": _as_dates(seabass.sample_times())}
        columns["simulated"] = np.full(len(table), seabass.is_simulated)
        if seabass.header.get("data_type") == "cast":
            columns["cast"] = np.ones(len(table))
    else:
        table = parse_table(_thinned_text(path, stride), str(path))
        columns = {"time": _as_dates(table.times("time")[0])} if table.find("time") else {}
        if table.find("direction"):
            columns["direction"] = np.char.lower(table.text("direction")) == "up"
    for name, alias in _SCALARS.items():
        if found := table.find(name, alias):
            columns[name] = table.numbers(found)
    spectra = {name: table.spectra(name) for pair in _QUANTITIES.items() for name in pair}
    return Results({name: found for name, found in spectra.items() if len(found[0])}, columns)
