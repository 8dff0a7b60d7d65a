"""A text table of any length, a few megabytes of rows at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from photic.formats import spellings
from photic.formats.table_body import Body
from photic.formats.table_layout import Layout, find_layout, with_line_feeds
from photic.formats.text import read_row_blocks
from photic.formats.text_table import TextTable

BLOCK_BYTES = 8 << 20

_TimeColumn = tuple[str, str | None, str | None]
"""The arguments of `TextTable.times`."""


def read_blocks(
    path: Path | str, *, expect: Sequence[str] = (), has_header: bool | None = None
) -> Iterator[TextTable]:
    """The rows that `read_table` gives, for a job whose memory must not grow with them.

    There is always a first block, and it alone may be empty. Take `numeric_names` from it.
    """
    return _File(Path(path), expect, has_header).blocks()


class _File:
    def __init__(self, path: Path, expect: Sequence[str], has_header: bool | None) -> None:
        self._path, self._expect, self._has_header = path, expect, has_header
        self.is_utc: dict[_TimeColumn, bool] = {}
        self._all_times: dict[_TimeColumn, tuple[np.ndarray, bool]] = {}

    def blocks(self) -> Iterator["_Block"]:
        source, layout, line, row, held = str(self._path), None, 1, 0, b""
        for content, is_last in read_row_blocks(self._path, BLOCK_BYTES):
            content, held = held + with_line_feeds(content), b""
            layout = layout or find_layout(content, source, self._expect, self._has_header)
            body = Body(content, layout, source, line, is_top=row == 0)
            if body.ends_in_totals and not is_last:  # They are data after all, if other rows follow.
                held = content
                continue
            block = _Block(source, layout, body, self, row)
            if len(block) or line == 1:
                yield block
            layout, row = replace(layout, body_line=0), row + len(block)
            line += int(np.count_nonzero(np.frombuffer(content, np.uint8) == ord("\n")))

    def all_times(self, column: _TimeColumn) -> tuple[np.ndarray, bool]:
        name, clock, timezone = column
        if column not in self._all_times:
            cells = pl.concat(block._time_cells(name, clock) for block in self.blocks())
            try:
                self._all_times[column] = spellings.parse_times(cells, timezone)
            except spellings.BadCell as bad:
                block = next(block for block in self.blocks() if bad.index < block.rows.stop)
                raise block.error_at(bad.index - block.rows.start, name, str(bad)) from None
        return self._all_times[column]


class _Block(TextTable):
    def __init__(self, source: str, layout: Layout, body: Body, file: _File, first_row: int) -> None:
        super().__init__(source, layout, body)
        self.rows = slice(first_row, first_row + len(self))
        self._file = file

    def times(
        self, name: str, clock: str | None = None, timezone: str | None = None
    ) -> tuple[np.ndarray, bool]:
        """Any row of the file may settle whether days come first, so only plain times are read alone."""
        column = (name, clock, timezone)
        plain = spellings.parse_plain_times(self._time_cells(name, clock), timezone) if len(self) else None
        if plain and self._file.is_utc.setdefault(column, plain[1]) == plain[1]:
            return plain
        times_ns, is_utc = self._file.all_times(column)
        return times_ns[self.rows], is_utc
