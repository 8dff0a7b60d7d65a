"""Field notes as a table: the species, site, patch and category of each spectrum."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from photic.errors import PhoticError
from photic.formats.asd.selection import FileIndex
from photic.formats.label_spelling import one_spelling
from photic.formats.names import name_key
from photic.formats.text_table import TextTable, read_table

LABEL_ALIASES = {
    "species": ("species", "class", "taxon"),
    "site": ("site", "location"),
    "patch": ("patch", "plot"),
    "category": ("category", "plant category"),
}
_FIRST = ("first", "first file", "from", "start", "start file", "file from", "file start")
_LAST = ("last", "last file", "to", "end", "end file", "file to", "file end")
_FILES = ("files", "file", "file name", "file range", "range")
_PREFIX = ("prefix", "base name")

Labels = dict[str, np.ndarray]
"""Text by column, one value a spectrum; empty where the table says nothing."""


def read_labels(path: Path, names: Sequence[str]) -> Labels:
    """Join a table to spectra by file range, or else by the column that holds most of their names."""
    table = read_table(path, expect=[*_FIRST[:3], *_FILES[:2], *LABEL_ALIASES], has_header=True)
    keys, select = _by_file(table, names) or _by_name(table, names)
    rows = np.full(len(names), -1)
    for row in range(len(table)):
        try:
            positions = select(row)
        except PhoticError as error:
            raise PhoticError(f"{path}, line {table.lines[row]}: {error}") from None
        if taken := [position for position in positions if rows[position] >= 0]:
            lines = f"lines {table.lines[rows[taken[0]]]} and {table.lines[row]}"
            raise PhoticError(f"{path}: {lines} both cover {names[taken[0]]}. Mend the ranges.")
        rows[positions] = row
    if (rows < 0).all():
        raise PhoticError(f"{path} names none of the spectra, such as {Path(names[0]).name}.")
    columns = spelt_alike(label_columns(table, keys))
    return {name: np.append(values, "")[rows] for name, values in columns.items()}


def label_columns(table: TextTable, without: Sequence[str]) -> Labels:
    """The other columns, with the four usual ones under their usual names."""
    usual = {table.find(*aliases): name for name, aliases in LABEL_ALIASES.items()}
    left_out = set(without)
    return {usual.get(name, name): table.text(name) for name in table.names if name not in left_out}


def spelt_alike(columns: Labels) -> Labels:
    """In the four usual columns, each label is spelt one way."""
    return {name: one_spelling(text) if name in LABEL_ALIASES else text for name, text in columns.items()}


_Join = tuple[list[str], Callable[[int], list[int]]]


def _file_cells(table: TextTable, name: str) -> list[str]:
    """A program that took the column for numbers writes file 12 as 12.0."""
    return [re.sub(r"^(\d{1,5})\.0$", r"\1", cell) for cell in table.text(name)]


def _by_file(table: TextTable, names: Sequence[str]) -> _Join | None:
    first, last, files, prefix = (table.find(*aliases) for aliases in (_FIRST, _LAST, _FILES, _PREFIX))
    index = FileIndex(names)
    if first and last and not (files and ":" in "".join(table.text(first))):  # Start and end may be times.
        prefix = prefix or files
        prefixes = table.text(prefix) if prefix else np.full(len(table), "")
        firsts, lasts = _file_cells(table, first), _file_cells(table, last)

        def select(row: int) -> list[int]:
            start = firsts[row]
            named = f"{prefixes[row]}{start.zfill(5)}" if prefixes[row] and start.isdigit() else start
            return index.between(named, lasts[row] or start) if start or lasts[row] else []

        return [first, last, prefix or ""], select
    if files:
        selections = _file_cells(table, files)
        return [files], lambda row: index.select(selections[row])
    return None


def _by_name(table: TextTable, names: Sequence[str]) -> _Join:
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        positions.setdefault(name_key(Path(name).name), []).append(position)
    keys = {column: [name_key(cell) for cell in table.text(column)] for column in table.names}
    best = max(keys, key=lambda column: len(positions.keys() & keys[column]))
    if not positions.keys() & keys[best]:
        raise PhoticError(
            f"{table.source} does not say which spectra it labels. "
            "Give it columns 'first' and 'last', or a column 'files'."
        )
    return [best], lambda row: positions.get(keys[best][row], [])
