"""Spectral libraries: many spectra on one grid, with their names and labels."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import compress
from pathlib import Path
from typing import TypeVar

import numpy as np

from photic.errors import PhoticError
from photic.formats.asd.labels import Labels, label_columns, spelt_alike
from photic.formats.asd.spectrum import SHORTEST_NM
from photic.formats.label_spelling import one_spelling
from photic.formats.names import name_key
from photic.formats.seabass import is_seabass, read_seabass
from photic.formats.simulated import cells_say_simulated, is_simulated
from photic.formats.table import Table
from photic.formats.table_blocks import read_blocks
from photic.formats.text_table import TextTable, read_table
from photic.threads import one_ahead

Result = TypeVar("Result")

_NAMES = ("file", "id", "name", "station", "sample")
_WAVELENGTHS = ("wavelength", "wavelength_nm", "wavelengths", "wl", "nm", "lambda")
_WAVELENGTH_ENDING = re.compile(r"(?<![\d.])(\d+(?:\.\d+)?(?:e\+?0?\d)?)(?:nm)?$")
_LONGEST_NM = 1e5
_BITS = re.compile(r"(\d{1,10})(?:\.0)?")
_HIGHEST_FILL = {"reflectance": -1e9, "rrs": -1}
"""No measurement is this negative. Where there is no light, reflectance is noise that passes -30,000 %."""
_FILL_VALUES = (-999, -999.9, -999.99, -8888, -9999, -9999.9, -9999.99, -32767, -32768, -99999, -999999)
_NO_NAMES = np.array([], str)
_EXPECTED = ("species", "file", *_WAVELENGTHS[:4])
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
        cells, places = np.unique(
            self.labels.get("flags", np.full(len(self.spectra), "")), return_inverse=True
        )
        values = [int(bits[1]) if (bits := _BITS.fullmatch(cell)) else 0 for cell in cells]
        return np.array(values, np.int64)[places]

    def label(self, name: str) -> np.ndarray | None:
        """A label column, whatever its letter case; None if it is absent or empty."""
        found = (values for column, values in self.labels.items() if name_key(column) == name_key(name))
        return next((one_spelling(values) for values in found if (values != "").any()), None)


def read_library(path: Path, quantity: str) -> Library:
    """Photic's HDF5, or a SeaBASS file or table with a row for each spectrum, or with a column for each."""
    library, blocks = scan_library(path, quantity, lambda block: block.spectra)
    return replace(library, spectra=np.vstack(blocks))


def scan_library(
    path: Path, quantity: str, work: Callable[[Library], Result]
) -> tuple[Library, list[Result]]:
    """The library without its spectra, and what `work` makes of each block of its rows as they are read."""
    blocks, results = [], []
    for block in one_ahead(_blocks(path, quantity)):
        results.append(work(block))
        blocks.append(replace(block, spectra=np.empty((len(block.spectra), 0))))
    labels = {name: np.concatenate([block.labels[name] for block in blocks]) for name in blocks[0].labels}
    spectra = np.vstack([block.spectra for block in blocks])
    simulated = any(block.simulated for block in blocks)
    whole = replace(blocks[0], spectra=spectra, labels=labels, simulated=simulated)
    return whole if len(whole.names) else _named(replace(whole, labels=spelt_alike(labels))), results


def _blocks(path: Path, quantity: str) -> Iterator[Library]:
    """Those with a row for each spectrum have no names yet: any row may decide which column has them."""
    if path.suffix.lower() in (".h5", ".hdf5"):
        from photic.formats.hdf5 import read_hdf5

        yield library_from_table(read_hdf5(path), quantity, str(path))
    elif is_seabass(path):
        table = read_seabass(path)
        library = _from_rows(table, quantity) or _from_columns(table, quantity)
        yield _checked(replace(library, simulated=library.simulated or table.is_simulated), quantity)
    else:
        tables = read_blocks(path, expect=_EXPECTED, has_header=True)
        for block in tables:
            if (rows := _from_rows(block, quantity)) is None:
                is_whole = next(tables, None) is None
                whole = block if is_whole else read_table(path, expect=_EXPECTED, has_header=True)
                yield _checked(_from_columns(whole, quantity), quantity)
                return
            yield _checked(rows, quantity)


def _checked(library: Library, quantity: str) -> Library:
    """With NaN for the values that stand for none."""
    source, spectra = library.source, library.spectra
    if len(library.wavelengths_nm) < 4 or not len(spectra):
        raise PhoticError(f"{source} needs at least one spectrum, of at least 4 bands.")
    if not (np.diff([SHORTEST_NM, *library.wavelengths_nm, _LONGEST_NM]) > 0).all():
        raise PhoticError(f"{source} must give each wavelength once, in nm, with no thousands mark.")
    negative = spectra[is_negative := spectra < 0]
    is_fill = np.isin(negative, _FILL_VALUES) | (negative <= _HIGHEST_FILL[quantity])
    spectra[is_negative] = np.where(is_fill, np.nan, negative)
    return library


def _named(library: Library) -> Library:
    """By the first of the usual columns that has any names, or else by row number."""
    for key in _NAMES:
        for column, values in library.labels.items():
            if name_key(column) == key and (values != "").any():
                labels = {name: own for name, own in library.labels.items() if name != column}
                return replace(library, names=values, labels=labels)
    return replace(library, names=np.arange(1, len(library.spectra) + 1).astype(str))


def library_from_table(table: Table, quantity: str, source: str) -> Library:
    if quantity not in table.schema or len(table.schema[quantity].axes) != 1:
        raise PhoticError(f"{source} holds no {quantity} spectra.")
    labels = {column.name: table[column.name] for column in table.schema.columns if column.dtype == "str"}
    if "flags" in table.schema:
        labels["flags"] = table["flags"].astype(str)
    wavelengths_nm = np.array(table.schema[quantity].axes[0].values, float)
    spectra = np.asarray(table[quantity], float)
    return _named(Library(source, _NO_NAMES, wavelengths_nm, spectra, labels, is_simulated(table)))


def _from_rows(table: TextTable, quantity: str) -> Library | None:
    if name_key(table.names[0]) in map(name_key, _WAVELENGTHS):
        return None
    for prefix in _PREFIXES[quantity]:
        wavelengths_nm, spectra = table.spectra(prefix)
        if len(wavelengths_nm) > 1:
            labels = label_columns(table, _band_columns(table, wavelengths_nm))
            simulated = cells_say_simulated(labels.pop("simulated", np.array([""])))
            return Library(table.source, _NO_NAMES, wavelengths_nm, spectra, labels, simulated)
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


def _from_columns(table: TextTable, quantity: str) -> Library:
    if (wavelength := table.find(*_WAVELENGTHS)) is None:
        raise PhoticError(
            f"{table.source} holds no spectra. It needs columns such as {quantity}_550 or 550, "
            "or a column 'wavelength' and one for each spectrum."
        )
    own = table.find(quantity)
    names = [own] if own else [name for name in table.names if name != wavelength]
    wavelengths_nm = table.numbers(wavelength)
    order = np.argsort(wavelengths_nm)
    return Library(table.source, np.array(names), wavelengths_nm[order], table.matrix(names)[order].T.copy())
