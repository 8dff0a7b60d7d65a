"""Spectral libraries: many spectra on one grid, with their names and labels."""

import re
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path

import numpy as np

from photic.errors import PhoticError
from photic.formats.asd.labels import Labels, label_columns
from photic.formats.asd.spectrum import SHORTEST_NM
from photic.formats.label_spelling import one_spelling
from photic.formats.names import name_key
from photic.formats.seabass import SeabassTable, is_seabass, read_seabass
from photic.formats.simulated import cells_say_simulated, is_simulated
from photic.formats.table import Table
from photic.formats.text_table import TextTable, read_table

_NAMES = ("file", "id", "name", "station", "sample")
_WAVELENGTHS = ("wavelength", "wavelength_nm", "wavelengths", "wl", "nm", "lambda")
_WAVELENGTH_ENDING = re.compile(r"(?<![\d.])(\d+(?:\.\d+)?(?:e\+?0?\d)?)(?:nm)?$")
_LONGEST_NM = 1e5
_BITS = re.compile(r"(\d{1,10})(?:\.0)?")
_HIGHEST_FILL = {"reflectance": -999, "rrs": -1}
"""No measurement is this negative: such a value stands for none."""
_PREFIXES = {"reflectance": ("reflectance", "", "x", "r", "wl"), "rrs": ("rrs", "", "x")}


@dataclass(frozen=True)
class Library:
    source: str
    names: np.ndarray
    wavelengths_nm: np.ndarray
    spectra: np.ndarray
    labels: Labels = field(default_factory=dict)
    simulated: bool = False

    def take(self, rows: np.ndarray) -> "Library":
        labels = {name: values[rows] for name, values in self.labels.items()}
        return replace(self, names=self.names[rows], spectra=self.spectra[rows], labels=labels)

    @property
    def flags(self) -> np.ndarray:
        """Each row's bits, if Photic wrote the table. Another program may have saved them as 1.0."""
        cells = self.labels.get("flags", np.full(len(self.names), ""))
        return np.array([int(bits[1]) if (bits := _BITS.fullmatch(cell)) else 0 for cell in cells], np.int64)

    def label(self, name: str) -> np.ndarray | None:
        """A label column, whatever its letter case; None if it is absent or empty."""
        found = (values for column, values in self.labels.items() if name_key(column) == name_key(name))
        return next((one_spelling(values) for values in found if (values != "").any()), None)


def read_library(path: Path, quantity: str) -> Library:
    """Photic's HDF5, or a SeaBASS file or table with a row for each spectrum, or with a column for each."""
    if path.suffix.lower() in (".h5", ".hdf5"):
        from photic.formats.hdf5 import read_hdf5

        return library_from_table(read_hdf5(path), quantity, str(path))
    expected = ["species", "file", *_WAVELENGTHS[:4]]
    table = read_seabass(path) if is_seabass(path) else read_table(path, expect=expected, has_header=True)
    library = _from_rows(table, quantity) or _from_columns(table, quantity)
    if library is None:
        raise PhoticError(
            f"{path} holds no spectra. It needs columns such as {quantity}_550 or 550, "
            "or a column 'wavelength' and one for each spectrum."
        )
    if len(library.wavelengths_nm) < 4 or not len(library.names):
        raise PhoticError(f"{path} needs at least one spectrum, of at least 4 bands.")
    if not (np.diff([SHORTEST_NM, *library.wavelengths_nm, _LONGEST_NM]) > 0).all():
        raise PhoticError(f"{path} must give each wavelength once, in nm, with no thousands mark.")
    library.spectra[library.spectra <= _HIGHEST_FILL[quantity]] = np.nan
    return (
        replace(library, simulated=True)
        if isinstance(table, SeabassTable) and table.is_simulated
        else library
    )


def library_from_table(table: Table, quantity: str, source: str) -> Library:
    if quantity not in table.schema or len(table.schema[quantity].axes) != 1:
        raise PhoticError(f"{source} holds no {quantity} spectra.")
    labels = {column.name: table[column.name] for column in table.schema.columns if column.dtype == "str"}
    if "flags" in table.schema:
        labels["flags"] = table["flags"].astype(str)
    name = next((name for name in _NAMES if name in labels and (labels[name] != "").any()), None)
    return Library(
        source,
        labels.pop(name) if name else _row_numbers(len(table)),
        np.array(table.schema[quantity].axes[0].values, float),
        np.asarray(table[quantity], float),
        labels,
        is_simulated(table),
    )


def _row_numbers(count: int) -> np.ndarray:
    return np.arange(1, count + 1).astype(str)


def _from_rows(table: TextTable, quantity: str) -> Library | None:
    if name_key(table.names[0]) in map(name_key, _WAVELENGTHS):
        return None
    for prefix in _PREFIXES[quantity]:
        wavelengths_nm, spectra = table.spectra(prefix)
        if len(wavelengths_nm) > 1:
            name = next((n for n in map(table.find, _NAMES) if n and (table.text(n) != "").any()), None)
            labels = label_columns(table, [*_band_columns(table, wavelengths_nm), name or ""])
            simulated = cells_say_simulated(labels.pop("simulated", np.array([""])))
            names = table.text(name) if name else _row_numbers(len(table))
            return Library(table.source, names, wavelengths_nm, spectra, labels, simulated)
    return None


def _band_columns(table: TextTable, wavelengths_nm: np.ndarray) -> list[str]:
    """Those of any quantity. Another column in their midst is a band whose name was mistyped."""
    known_nm = set(wavelengths_nm.tolist())
    endings = (_WAVELENGTH_ENDING.search(name_key(name)) for name in table.names)
    is_band = [ending is not None and float(ending[1]) in known_nm for ending in endings]
    for place, name in enumerate(table.names[1:-1]):
        if is_band[place : place + 3] == [True, False, True]:
            raise PhoticError(
                f"{table.source}: column '{name}' lies among the bands, but is no wavelength. Rename it."
            )
    return list(compress(table.names, is_band))


def _from_columns(table: TextTable, quantity: str) -> Library | None:
    if (wavelength := table.find(*_WAVELENGTHS)) is None:
        return None
    own = table.find(quantity)
    names = [own] if own else [name for name in table.names if name != wavelength]
    wavelengths_nm = table.numbers(wavelength)
    order = np.argsort(wavelengths_nm)
    return Library(table.source, np.array(names), wavelengths_nm[order], table.matrix(names)[order].T.copy())
