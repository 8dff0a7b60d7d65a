"""Write results in the format that the file's extension names."""

import pkgutil
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from photic.errors import UsageError
from photic.formats.atomic import atomic_output
from photic.formats.table import Table

Writer = Callable[[Iterable[Table], Path], None]

# By name, so that a command imports only the library that it writes with.
GENERAL_WRITERS = {
    ".csv": "photic.formats.csv_output:write_csv",
    ".h5": "photic.formats.hdf5:write_hdf5",
}


def write_tables(
    tables: Table | Iterable[Table],
    path: Path | str,
    *,
    inputs: Iterable[Path] = (),
    writers: Mapping[str, Writer] | None = None,
) -> int:
    """Write one or more tables of one schema, whole or not at all, and return the number of rows.

    Pass a generator: memory then stays flat, and a bad output name is refused before any work.
    A job that finds nothing yields `Table.empty(schema)`, so that the file still has its columns.
    `writers` adds formats by extension.
    """
    path, writers = Path(path), writers or {}
    suffix = path.suffix.lower()
    if suffix not in writers and suffix not in GENERAL_WRITERS:
        known = ", ".join(sorted({*GENERAL_WRITERS, *writers}))
        raise UsageError(f"Cannot write {path}: the extension picks the format, and must be one of {known}.")
    write: Writer = writers.get(suffix) or pkgutil.resolve_name(GENERAL_WRITERS[suffix])
    rows = 0

    def counted() -> Iterable[Table]:
        nonlocal rows
        for table in [tables] if isinstance(tables, Table) else tables:
            rows += len(table)
            yield table

    with atomic_output(path, inputs) as temporary:
        write(counted(), temporary)
    return rows
