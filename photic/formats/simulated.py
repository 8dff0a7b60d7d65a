"""The mark that keeps simulated data from passing for real, as files carry it."""

import numpy as np

from photic.formats.table import Column, Schema, Table

SIMULATED = Column("simulated", "u1", description="1 if the data came from a simulator")
"""A CSV has no attributes, so simulated rows are written with this column."""


def declares_simulated(schema: Schema) -> bool:
    """Joined tables list each part's attribute, and one simulated part is enough."""
    return "true" in schema.attrs.get(SIMULATED.name, "")


def is_simulated(table: Table) -> bool:
    has_column = SIMULATED.name in table.schema
    return declares_simulated(table.schema) or (has_column and bool(table[SIMULATED.name].any()))


def cells_say_simulated(cells: np.ndarray) -> bool:
    """For the column as text, which a spreadsheet may have saved as TRUE."""
    return bool(np.isin(np.char.lower(cells), ("1", "true")).any())
