"""Average the replicates of each patch."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from photic.calibration.asd.arithmetic import mean_and_sd
from photic.errors import PhoticError
from photic.formats.table import NO_TIME, Column, Table
from photic.pipelines.asd.streams import RANGING, SPECTRA_COUNT, flag_bits


def average_replicates(table: Table, quantity: str, keys: Sequence[Hashable]) -> Table:
    """One row for each key, with the standard deviation. Saturated rows are left out if others remain."""
    groups: dict[Hashable, list[int]] = {}
    for row, key in enumerate(keys):
        groups.setdefault(key, []).append(row)
    *described, spectral = table.schema.columns
    spread = replace(spectral, name=f"{quantity}_sd")
    schema = replace(table.schema, columns=(*described, SPECTRA_COUNT, spectral, spread))
    is_saturated = table.flagged("saturated")
    rows = [_mean_row(table, quantity, np.array(group), is_saturated) for group in groups.values()]
    return Table(schema, {column.name: [row[column.name] for row in rows] for column in schema.columns})


def _mean_row(table: Table, quantity: str, group: np.ndarray, is_saturated: np.ndarray) -> dict[str, Any]:
    kept = group if is_saturated[group].all() else group[~is_saturated[group]]
    first, last = table["file"][kept[[0, -1]]]
    if quantity == "counts" and any(len(np.unique(table[column.name][kept])) > 1 for column in RANGING):
        raise PhoticError(f"{first} to {last} differ in their settings, so their counts cannot be averaged.")
    row = {column.name: _typical(column, table[column.name][kept]) for column in table.schema.columns[:-1]}
    row[quantity], row[f"{quantity}_sd"] = mean_and_sd(table[quantity][kept])
    flags = np.bitwise_or.reduce(table["flags"][kept])
    if len(kept) < len(group):
        flags |= flag_bits(["dropped_saturated"])
    files = first if len(kept) == 1 else f"{first}..{last}"
    return row | {"file": files, "n_spectra": len(kept), "flags": flags}


def _typical(column: Column, values: np.ndarray) -> Any:
    """Text that all share, or the middle one of the known numbers."""
    if column.dtype == "str":
        return values[0] if (values == values[0]).all() else ""
    known = np.sort(values[values != NO_TIME] if column.is_time else values[~np.isnan(values)])
    return known[len(known) // 2] if len(known) else values[0]
