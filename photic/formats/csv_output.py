"""Tables as CSV: one header row, and spectra wide, as `<quantity>_<nm>`."""

import io
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from photic.formats.table import Column, Table, coalesce, wide_names
from photic.threads import core_count, map_on_threads

FORMULA_START = r"[=+\-@\t\r]"
_PIECE_CELLS = 1 << 19


def _as_text(texts: Iterable[str]) -> pl.Series:
    """An apostrophe stops a spreadsheet from running users' text as a formula."""
    return pl.Series(list(texts), dtype=pl.String).str.replace(f"^('*{FORMULA_START})", "'$1")


def _cells(column: Column, values: np.ndarray) -> pl.Series:
    if column.labels:
        return _as_text(column.labels).gather(values)
    if column.dtype == "str":
        return _as_text(values.tolist())
    if column.is_time:
        zone = "" if column.is_local_time else "Z"
        return pl.Series(values.view("M8[ns]")).dt.to_string(f"%Y-%m-%dT%H:%M:%S%.6f{zone}")
    return pl.Series(values)


def _frame(table: Table) -> pl.DataFrame:
    cells = []
    for column in table.schema.columns:
        flat = table[column.name].reshape(len(table), math.prod(column.row_shape))
        cells += [_cells(column, values) for values in np.ascontiguousarray(flat.T)]
    return pl.DataFrame({str(position): series for position, series in enumerate(cells)})


def format_rows(frames: Iterable[pl.DataFrame], **options: Any) -> Iterator[memoryview]:
    """The frames' lines, made on all cores while later frames are computed. `options` go to polars."""

    def lines(frame: pl.DataFrame) -> memoryview:
        text = io.BytesIO()
        frame.write_csv(text, include_header=False, **options)
        return text.getbuffer()

    pieces = (piece for frame in frames for piece in frame.iter_slices(_PIECE_CELLS // frame.width + 1))
    return map_on_threads(lines, pieces, core_count())


def write_csv(tables: Iterable[Table], path: Path) -> None:
    def frames() -> Iterator[pl.DataFrame]:
        for number, table in enumerate(coalesce(tables)):
            if number == 0:
                names = _as_text(name for column in table.schema.columns for name in wide_names(column))
                yield names.to_frame().transpose()
            yield _frame(table)

    with path.open("wb") as file:
        file.writelines(format_rows(frames()))
