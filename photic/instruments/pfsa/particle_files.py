"""Read particles from any table: CSV, FCS or HDF5."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from photic.errors import PhoticError
from photic.formats.fcs import read_fcs
from photic.formats.hdf5 import read_hdf5
from photic.formats.names import name_key
from photic.formats.table import Column, Schema, Table
from photic.instruments.pfsa.particles import TEXT_COLUMNS, TIMING_COLUMNS, Particles, Sample
from photic.progress import Progress

if TYPE_CHECKING:
    from photic.formats.text_table import TextTable

Source = str | Path
"""A table, a station's data folder, or one of its samples, as `FOLDER#NAME`."""

Result = TypeVar("Result")

_BINARY_READERS: dict[str, Callable[[Path], Table]] = {".fcs": read_fcs, ".h5": read_hdf5, ".hdf5": read_hdf5}
_ROWS_PER_PIECE = 1 << 15
_EXACT_DIGITS = 15  # Of a float64.
_EMPTY = "empty"


def locate(source: Source) -> tuple[Path, str | None]:
    """The file or folder, and the name of the sample that is wanted from it."""
    text = str(source)
    for position, character in enumerate(text):
        if character == "#" and not Path(text).exists() and Path(text[:position]).is_dir():
            return Path(text[:position]), text[position + 1 :]
    return Path(text), None


def read_table_file(path: Path) -> Particles:
    if read := _BINARY_READERS.get(path.suffix.lower()):
        table = read(path)
        return Particles(table, str(path), Sample(path.stem), np.arange(1, len(table) + 1))
    from photic.formats.text_table import read_table

    return _from_text(read_table(path), Sample(path.stem), (), {})


def with_pieces(
    path: Path, features: Sequence[str], job: Callable[[Iterator[Particles]], Result], progress: Progress
) -> Result:
    """Run `job` on a table's rows, in bounded pieces of one schema.

    A text file's first rows give its columns their types. Should later rows not fit those, `job`
    is stopped and run again, so it must leave nothing behind when it fails.
    """
    if path.suffix.lower() in _BINARY_READERS:
        return job(_slices(read_table_file(path), progress))
    try:
        return job(_text_pieces(path, features, {}, progress))
    except _NeedsWiderTypes as found:
        return job(_text_pieces(path, features, found.dtypes, progress))


def _slices(whole: Particles, progress: Progress) -> Iterator[Particles]:
    rows = max(len(whole), 1)  # An empty table still has its columns.
    for start in range(0, rows, _ROWS_PER_PIECE):
        progress(start, rows)
        yield whole.take(slice(start, start + _ROWS_PER_PIECE))


class _NeedsWiderTypes(Exception):
    def __init__(self, dtypes: Mapping[str, str]) -> None:
        self.dtypes = dtypes


def _text_pieces(
    path: Path, features: Sequence[str], dtypes: Mapping[str, str], progress: Progress
) -> Iterator[Particles]:
    from photic.formats.table_blocks import BLOCK_BYTES, read_blocks

    sample, size, schemas = Sample(path.stem), path.stat().st_size, set()
    for number, block in enumerate(read_blocks(path, expect=features)):
        progress(min(number * BLOCK_BYTES, size), size)
        particles = _from_text(block, sample, features, dtypes)
        dtypes = _settled_types(particles.table, dtypes)
        schemas.add(tuple(column.dtype for column in particles.table.schema.columns))
        if len(schemas) == 1:
            yield particles
    if len(schemas) > 1:
        raise _NeedsWiderTypes(dtypes)


def _settled_types(table: Table, before: Mapping[str, str]) -> dict[str, str]:
    """A column that has been empty so far may yet hold numbers."""
    dtypes = {column.name: column.dtype for column in table.schema.columns}
    for name, dtype in dtypes.items():
        if dtype == "str" and before.get(name, _EMPTY) == _EMPTY and (table[name] == "").all():
            dtypes[name] = _EMPTY
    return dtypes


def _from_text(
    text: "TextTable", sample: Sample, features: Sequence[str], dtypes: Mapping[str, str]
) -> Particles:
    """`features`, if known, must be numbers. No column gets a narrower type than `dtypes` gives it."""
    if not len(text) or not text.names:
        raise PhoticError(f"{text.source} has no rows of particles.")
    feature_keys = {name_key(name) for name in features}
    arrays, problems = {}, {}
    for name in text.names:
        if name_key(name) in feature_keys:
            arrays[name] = _narrowed(text.numbers(name), dtypes.get(name))
            continue
        may_be_id = bool(features) and name_key(name) not in map(name_key, TIMING_COLUMNS)
        try:
            arrays[name] = _read_column(text, name, dtypes.get(name), may_be_id=may_be_id)
        except PhoticError as problem:
            arrays[name], problems[name] = text.text(name), problem
    columns = (Column(name, "str" if a.dtype.kind == "U" else a.dtype.str[1:]) for name, a in arrays.items())
    spoilt = [name for name in text.numeric_names() if name in problems] if problems else []
    table = Table(Schema("particles", tuple(columns)), arrays)
    return Particles(table, text.source, sample, text.lines, "line", problems, spoilt)


def _read_column(text: "TextTable", name: str, dtype: str | None, *, may_be_id: bool) -> np.ndarray:
    """As numbers, unless it is empty, as for notes, or holds names that only look like numbers."""
    if dtype == "str" or name_key(name) in TEXT_COLUMNS:
        return text.text(name)
    values = _narrowed(text.numbers(name), dtype)
    if name_key(name) == "sample" and values.dtype.kind == "f":  # Sample 1.10 is not sample 1.1.
        return text.text(name)
    if dtype in (None, _EMPTY) and np.isnan(values).all() and (text.text(name) == "").all():
        return text.text(name)
    is_new_type = values.dtype.str[1:] != dtype  # Looking at the cells costs a second parse of the block.
    if may_be_id and is_new_type and _are_whole(values[~np.isnan(values)]):
        return cells if _has_codes(cells := text.text(name)) else values
    return values


def _narrowed(values: np.ndarray, dtype: str | None) -> np.ndarray:
    """Whole numbers stay whole when they are written out again."""
    if dtype in (None, "i8") and _are_whole(values) and np.abs(values).max() < 2**53:
        return values.astype(np.int64)
    return values


def _are_whole(values: np.ndarray) -> bool:
    return np.array_equal(values, np.round(values))


def _has_codes(cells: np.ndarray) -> bool:
    """Whether any would lose digits as a number: 007, or a barcode."""
    lengths = np.strings.str_len(cells)
    would_change = (np.strings.startswith(cells, "0") & (lengths > 1)) | (lengths > _EXACT_DIGITS)
    return bool((would_change & np.strings.isdigit(cells)).any())
