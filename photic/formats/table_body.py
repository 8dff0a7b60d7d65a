"""The rows under a text table's header, read as numbers where that is safe and as text otherwise."""

import re
from collections.abc import Collection, Sequence

import numpy as np
import polars as pl
from numpy.typing import DTypeLike

from photic.errors import PhoticError
from photic.formats import spellings
from photic.formats.table_layout import Layout

_ROW = "row"
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)


class Body:
    """Columns are addressed by position. Empty rows, notes, repeated headers and totals are left out."""

    def __init__(self, content: bytes, layout: Layout, source: str, first_line: int, is_top: bool) -> None:
        """`is_top` says that no rows come before these, so the first is no total."""
        self._source = source
        self._layout = layout
        self._width = len(layout.names)
        if layout.separator == " ":
            content = re.sub(rb"(?m)^[ \t]+", b"", re.sub(rb"[ \t]+", b" ", content))
        self._content = content
        cells = self._without_other_rows(self._read_quickly())
        self.ends_in_totals = False
        while len(cells) > int(is_top) and _SUMMARY.fullmatch(str(cells["0"][-1])):
            cells, self.ends_in_totals = cells.head(-1), True
        self._rows = cells[_ROW]
        self._columns = cells.drop(_ROW).get_columns()
        self.lines: np.ndarray = self._rows.to_numpy() + (first_line + layout.body_line)
        if len(too_long := (self._columns[-1] != "").arg_true()):
            raise PhoticError(
                f"{source}, line {self.lines[too_long[0]]}: more cells than the {self._width} columns. "
                f"Put quotes around any value that contains '{layout.separator}'."
            )

    def _read_quickly(self) -> pl.DataFrame:
        """Columns that begin with plain numbers are parsed as such, unless any turns out to hold more."""
        try:
            return self._read(self._layout.plain_numbers)
        except PhoticError:
            return self._read(())

    def _read(self, numeric: Collection[int], only: Sequence[int] | None = None) -> pl.DataFrame:
        # A spare column shows rows that are too long.
        schema = {str(n): pl.Float64 if n in numeric else pl.String for n in range(self._width + 1)}
        try:
            cells = pl.scan_csv(
                self._content,
                has_header=False,
                separator=self._layout.separator,
                skip_lines=self._layout.body_line,
                schema=schema,
                encoding="utf8-lossy",
                raise_if_empty=False,
                truncate_ragged_lines=True,
                missing_columns="insert",
                extra_columns="ignore",
            )
            cells = cells.select(map(str, only)) if only else cells
            return cells.with_columns(pl.col(pl.String).str.strip_chars().fill_null("")).collect()
        except pl.exceptions.PolarsError as error:
            raise PhoticError(
                f"{self._source}: a cell has an unmatched quotation mark. Remove it."
            ) from error

    def _without_other_rows(self, cells: pl.DataFrame) -> pl.DataFrame:
        """Each test begins with the first column, since filtering thousands of columns is slow."""
        first = cells["0"]
        is_odd = first.is_null() if first.dtype == pl.Float64 else first.str.contains("^(#.*|```|\x1a?)$")
        cells = cells.with_row_index(_ROW)
        dropped = []
        if is_odd.any():
            is_empty = pl.all_horizontal(pl.col(pl.Float64).is_null(), pl.col(pl.String).exclude("0") == "")
            note = "^#$" if self._layout.separator == " " else "^# "
            is_note = pl.col("0").cast(pl.String).str.contains(note)
            dropped.append(cells.filter(is_odd).filter(is_empty | is_note)[_ROW])
        names = {str(position): name for position, name in enumerate(self._layout.names[:4])}
        if self._layout.has_header and any(cells[column].dtype == pl.String for column in names):
            is_header = pl.all_horizontal(  # Names that are wavelengths were read as numbers.
                pl.col(column) == pl.lit(name).cast(cells[column].dtype, strict=False)
                for column, name in names.items()
            )
            dropped.append(cells.select(_ROW, *names).filter(is_header)[_ROW])
        if not any(map(len, dropped)):
            return cells
        return cells.filter(~pl.col(_ROW).is_in(pl.concat(dropped).implode()))

    def text(self, position: int) -> pl.Series:
        """As written: `007` stays `007`."""
        if self._columns[position].dtype == pl.String:
            return self._columns[position]
        return self._read((), only=[position]).to_series().gather(self._rows)

    def numbers(self, positions: Sequence[int], dtype: DTypeLike) -> np.ndarray:
        """Raises `BadCell`, whose index counts down each of these columns in turn."""
        columns = [self._columns[position] for position in positions]
        if spelt := [index for index, column in enumerate(columns) if column.dtype == pl.String]:
            cells = pl.concat([columns[index] for index in spelt], rechunk=True)
            try:
                parsed = spellings.parse_numbers(cells, self._layout.decimal_mark)
            except spellings.BadCell as bad:
                column, row = divmod(bad.index, len(self.lines))
                raise spellings.BadCell(spelt[column] * len(self.lines) + row, str(bad)) from None
            for index, values in zip(spelt, np.split(parsed, len(spelt)), strict=True):
                columns[index] = pl.Series(values)
        frame = pl.DataFrame({str(index): column for index, column in enumerate(columns)})
        return np.array(frame.to_numpy().reshape(len(self.lines), len(columns)), dtype, order="C")

    def is_mostly_numeric(self, position: int) -> bool:
        column = self._columns[position]
        if column.dtype == pl.String:
            return spellings.is_mostly_numeric(column.head(200))
        return column.null_count() < len(column)
