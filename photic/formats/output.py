"""Write results in the format that the file's extension names."""

import pkgutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from photic.errors import UsageError
from photic.formats.atomic import atomic_output, check_output
from photic.formats.table import Table

Writer = Callable[[Iterable[Table], Path], None]

# By name, so that a command imports only the library that it writes with.
GENERAL_WRITERS = {
    ".csv": "photic.formats.csv_output:write_csv",
    ".h5": "photic.formats.hdf5:write_hdf5",
}
PICTURE_SUFFIXES = (".png", ".pdf", ".svg")


def check_table_output(path: Path, inputs: Iterable[Path] = (), other_suffixes: Iterable[str] = ()) -> None:
    """For a long job to call first."""
    _check_suffix(path, sorted({*GENERAL_WRITERS, *other_suffixes}))
    check_output(path, inputs)


def check_picture_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """For a long job to call first."""
    _check_suffix(path, PICTURE_SUFFIXES)
    check_output(path, inputs)


def _check_suffix(path: Path, known: Sequence[str]) -> None:
    if path.suffix.lower() not in known:
        raise UsageError(
            f"Cannot write {path}: the extension picks the format, and must be one of {', '.join(known)}."
        )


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
    check_table_output(path, other_suffixes=writers)
    suffix = path.suffix.lower()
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
