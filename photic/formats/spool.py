"""Rows set aside on disk, for a file whose header depends on all of them."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from photic.formats.table import Schema, Table, coalesce


class Spool:
    """Tables of one schema, which can be gone through many times, one pass after another."""

    def __init__(self, tables: Iterable[Table], file: IO[bytes]) -> None:
        self._file = file
        self._schemas: list[Schema] = []
        for table in filter(len, coalesce(tables)):
            self._schemas.append(table.schema)
            for values in table.arrays.values():
                np.save(file, values)

    def __len__(self) -> int:
        return len(self._schemas)

    @property
    def schema(self) -> Schema:
        return self._schemas[0]

    def __iter__(self) -> Iterator[Table]:
        self._file.seek(0)
        for schema in self._schemas:
            yield Table(schema, {column.name: np.load(self._file) for column in schema.columns})


@contextmanager
def spooled(tables: Iterable[Table], folder: Path) -> Iterator[Spool]:
    """`folder` is the output's, since the system's temporary folder may be small, or in memory."""
    if isinstance(tables, Spool):
        yield tables
        return
    with tempfile.TemporaryFile(dir=folder) as file:
        yield Spool(tables, file)
