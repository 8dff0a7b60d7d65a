"""Tables as CSV: one header row, and spectra wide, as `<quantity>_<nm>`."""

import itertools
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl

from photic.formats.table import Column, Table, coalesce

FORMULA_START = r"[=+\-@\t\r]"


def wide_names(column: Column) -> list[str]:
    """The flat names of a column's values, in C order."""
    suffixes = [
        [value if isinstance(value, str) else f"{value:.10g}" for value in axis.values]
        for axis in column.axes
    ]
    return ["_".join(parts) for parts in itertools.product([column.name], *suffixes)]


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


def write_csv(tables: Iterable[Table], path: Path) -> None:
    with path.open("wb") as file:
        names: list[str] = []
        for table in coalesce(tables):
            is_first = not names
            if is_first:
                names = _as_text(n for column in table.schema.columns for n in wide_names(column)).to_list()
            cells = []
            for column in table.schema.columns:
                flat = table[column.name].reshape(len(table), int(np.prod(column.row_shape)))
                cells += [_cells(column, values) for values in np.ascontiguousarray(flat.T)]
            pl.DataFrame(dict(zip(names, cells, strict=True))).write_csv(file, include_header=is_first)
