"""The one reader of users' tables, as spreadsheets, loggers and people save them."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import DTypeLike

from photic.errors import PhoticError, first_few
from photic.formats import spellings
from photic.formats.csv_output import FORMULA_START
from photic.formats.names import name_key
from photic.formats.table_body import Body
from photic.formats.table_layout import Layout, find_layout, with_line_feeds
from photic.formats.text import read_content


def read_table(
    path: Path | str, *, expect: Sequence[str] = (), has_header: bool | None = None
) -> "TextTable":
    """Read a delimited table. The first row that holds a name in `expect`, if any, is the header.

    With `has_header` left open, a first row of nothing but numbers is data, and the columns
    are named "1", "2" and so on.
    """
    return parse_table(read_content(Path(path)), str(path), expect=expect, has_header=has_header)


def parse_table(
    text: str | bytes,
    source: str,
    *,
    expect: Sequence[str] = (),
    has_header: bool | None = None,
    first_line: int = 1,
) -> "TextTable":
    """As `read_table`, for a table within another format, which starts at `first_line` of `source`."""
    content = with_line_feeds(text.encode(errors="replace") if isinstance(text, str) else text)
    layout = find_layout(content, source, expect, has_header)
    return TextTable(source, layout, Body(content, layout, source, first_line, is_top=True))


class TextTable:
    """Cells by column name. Names match whatever their letter case, spacing or punctuation."""

    def __init__(self, source: str, layout: Layout, body: Body) -> None:
        self.source = source
        self.preamble = layout.preamble
        """The lines above the header."""
        self.units = dict(zip(layout.names, layout.units, strict=False))
        """By column name, if a row of units follows the header."""
        self.lines = body.lines
        """Each row's line in the file, for messages."""
        self._body = body
        self._positions: dict[str, list[int]] = {}
        self._all_names = [re.sub(f"^'('*{FORMULA_START})", r"\1", name) for name in layout.names]
        self.names = [name for name in self._all_names if name]
        for position, name in enumerate(self._all_names):
            self._positions.setdefault(name_key(name), []).append(position)

    def __len__(self) -> int:
        return len(self.lines)

    def find(self, *aliases: str) -> str | None:
        """The file's own spelling of the first of these names that it has."""
        found = (alias for alias in aliases if name_key(alias) in self._positions)
        return next((self._all_names[self._position(alias)] for alias in found), None)

    def require(self, *aliases: str) -> str:
        if (name := self.find(*aliases)) is None:
            shown = first_few(self.names)
            raise PhoticError(f"{self.source} has no column '{aliases[0]}'. Its columns are: {shown}.")
        return name

    def _position(self, name: str) -> int:
        alike = self._positions.get(name_key(name)) or self._positions[name_key(self.require(name))]
        if len(alike) > 1:  # Such as Q beside q: only the exact spelling tells them apart.
            alike = [position for position in alike if self._all_names[position] == name]
        if len(alike) != 1:
            raise PhoticError(f"{self.source} has more than one column '{name}'. Rename or remove one.")
        return alike[0]

    def _column(self, name: str) -> pl.Series:
        return self._body.text(self._position(name))

    def error_at(self, row: int, name: str, problem: str) -> PhoticError:
        """An error that names a cell's line, column and value."""
        value = self._column(name)[int(row)][:60]
        return PhoticError(f"{self.source}, line {self.lines[row]}, column '{name}': '{value}' {problem}")

    def text(self, name: str) -> np.ndarray:
        cells = self._column(name)
        if len(mangled := cells.str.contains("\ufffd", literal=True).arg_true()):
            raise self.error_at(mangled[0], name, "is not UTF-8. Save the file as 'CSV UTF-8'.")
        return cells.str.replace(f"^'('*{FORMULA_START})", "$1").to_numpy().astype(str)

    def numbers(self, name: str) -> np.ndarray:
        """A column as float64. Empty cells and the usual words for "missing" are NaN."""
        return self.matrix([name])[:, 0]

    def matrix(self, names: Sequence[str], dtype: DTypeLike = np.float64) -> np.ndarray:
        """Columns side by side, one row per row."""
        try:
            return self._body.numbers([self._position(name) for name in names], dtype)
        except spellings.BadCell as bad:
            raise self.error_at(bad.index % len(self), names[bad.index // len(self)], str(bad)) from None

    def numeric_names(self) -> list[str]:
        """The columns in which most filled cells are numbers."""
        return [name for name in self.names if self._body.is_mostly_numeric(self._position(name))]

    def times(
        self, name: str, clock: str | None = None, timezone: str | None = None
    ) -> tuple[np.ndarray, bool]:
        """Nanoseconds since 1970, and whether they are UTC. `clock` names a separate time-of-day column.

        Times without a zone are in `timezone`. Without that too, they are left as local times.
        """
        try:
            return spellings.parse_times(self._time_cells(name, clock), timezone)
        except spellings.BadCell as bad:
            raise self.error_at(bad.index, name, str(bad)) from None

    def _time_cells(self, name: str, clock: str | None) -> pl.Series:
        return self._column(name) if clock is None else self._column(name) + " " + self._column(clock)

    def spectra(self, quantity: str) -> tuple[np.ndarray, np.ndarray]:
        """Rising wavelengths in nm, and values, from columns such as `a_440`, `a440` or `a(440 nm)`.

        An empty `quantity` takes the columns that are named by a wavelength alone. Both arrays
        are empty if there is no such column.
        """
        pattern = re.compile(rf"{re.escape(name_key(quantity))}(\d+(?:\.\d+)?(?:e\+?0?\d)?)(?:nm)?")
        matches = [(pattern.fullmatch(name_key(name)), name) for name in self.names]
        bands = sorted((float(match[1]), name) for match, name in matches if match)
        wavelengths_nm = np.array([nm for nm, _ in bands])
        if len(repeated := np.flatnonzero(np.diff(wavelengths_nm) == 0)):
            raise PhoticError(f"{self.source} has two columns for {bands[repeated[0]][1]}. Remove one.")
        positions = [self._position(name) for _, name in bands]
        for position in range(min(positions, default=0), max(positions, default=0)):
            if not self._all_names[position] and self._body.is_mostly_numeric(position):
                raise PhoticError(
                    f"{self.source}: column {position + 1}, among the bands, has no name. Name it."
                )
        return wavelengths_nm, self.matrix([name for _, name in bands])
