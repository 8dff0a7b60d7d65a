"""Tables as HDF5 groups that xarray and netCDF4 open with named dimensions."""

import io
import math
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import msgspec
import numpy as np

from photic.errors import NewerFormatError, PhoticError
from photic.formats.table import Column, Schema, Table, coalesce, decode_schema, netcdf_attrs

RESULTS_VERSION = 1
_CHUNK_BYTES = 1 << 20
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")  # HDF5 text is UTF-8, and ends at a NUL.


def write_group(group: h5py.Group, tables: Iterable[Table], *, checksums: bool = False) -> None:
    """Append tables of one schema to an empty group."""
    datasets: dict[str, h5py.Dataset] = {}
    rows = 0
    for table in tables:
        arrays = table.arrays
        if table.schema.row_dimension not in arrays:
            arrays = {"row": np.arange(rows, rows + len(table)), **arrays}
        datasets = datasets or _create_datasets(group, table.schema, arrays, checksums)
        for name, values in arrays.items():
            datasets[name].resize(rows + len(table), axis=0)
            datasets[name][rows:] = _storable(values)
        rows += len(table)


def _storable(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind != "U":
        return values
    texts = [_UNSTORABLE.sub("\ufffd", text) for text in values.ravel().tolist()]
    return np.array(texts, h5py.string_dtype()).reshape(values.shape)


def _create_datasets(
    group: h5py.Group, schema: Schema, arrays: dict[str, np.ndarray], checksums: bool
) -> dict[str, h5py.Dataset]:
    group.attrs.update({**schema.attrs, "photic_schema": schema.json.decode()})
    for name, axis in schema.axes.items():
        scale = group.create_dataset(name, data=_storable(np.array(axis.values)))
        scale.make_scale(name)
        if axis.units:
            scale.attrs["units"] = axis.units
    datasets = {}
    for name, values in arrays.items():
        row_shape, dtype = values.shape[1:], _storable(values[:0]).dtype
        chunk_rows = max(1, min(len(values), _CHUNK_BYTES // (dtype.itemsize * math.prod(row_shape))))
        datasets[name] = group.create_dataset(
            name,
            (0, *row_shape),
            dtype,
            maxshape=(None, *row_shape),
            chunks=(chunk_rows, *row_shape),
            fletcher32=checksums and dtype.kind != "O",
        )
    row_scale = datasets[schema.row_dimension]
    row_scale.make_scale(schema.row_dimension)
    for column in schema.columns:
        dataset = datasets[column.name]
        dataset.attrs.update(netcdf_attrs(column))
        if dataset is not row_scale:
            for position, scale in enumerate([row_scale, *(group[axis.name] for axis in column.axes)]):
                dataset.dims[position].attach_scale(scale)
    return datasets


def read_schema(group: h5py.Group) -> Schema:
    return decode_schema(group.attrs["photic_schema"])


def read_group(group: h5py.Group) -> Table:
    schema = read_schema(group)
    return Table(schema, {column.name: _read_column(group, column) for column in schema.columns})


def _read_column(group: h5py.Group, column: Column) -> np.ndarray:
    if column.dtype == "str":
        return group[column.name].asstr()[:]
    return read_array(group, column.name, column.dtype)


def read_array(group: h5py.Group, name: str, dtype: str) -> np.ndarray:
    """A year of segments has millions of small datasets, and h5py's low level reads one in half the time."""
    dataset = h5py.h5d.open(group.id, name.encode())
    values = np.empty(dataset.shape, dtype)
    dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, values)
    return values


class _DeferredErrors(io.FileIO):
    """HDF5 crashes the process after a failed write, so it must never see one."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        remaining = memoryview(data).cast("B")
        size = len(remaining)
        try:
            while remaining and self.error is None:
                remaining = remaining[super().write(remaining) :]
        except OSError as error:
            self.error = error
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = error
            return size or 0


@contextmanager
def create_file(path: Path) -> Iterator[h5py.File]:
    """A new HDF5 file, on which a full disk is an ordinary `OSError`."""
    with _DeferredErrors(path, "w+") as disk:
        try:
            # Rows are only appended, so a cache of chunks would hold megabytes of each column for nothing.
            with h5py.File(disk, "w", track_order=True, rdcc_nbytes=0) as file:
                yield file
        finally:
            if disk.error:
                raise disk.error


def write_hdf5(tables: Iterable[Table], path: Path) -> None:
    with create_file(path) as file:
        file.attrs.update(photic_format="table", photic_version=RESULTS_VERSION)
        write_group(file, coalesce(tables))


@contextmanager
def open_file(path: Path, kind: str, newest_version: int, image: bytes | None = None) -> Iterator[h5py.File]:
    """Open one of Photic's own files, or its `image` in memory; or say what it is instead."""
    with path.open("rb"):  # For the system's own message about a missing or unreadable file.
        if image is None and not h5py.is_hdf5(path):
            raise PhoticError(f"{path} is not a Photic {kind} file: it is not HDF5.")
    try:
        with h5py.File(path if image is None else io.BytesIO(image), "r") as file:
            found = file.attrs.get("photic_format")
            if found != kind:
                other = f"a Photic {found} file" if found else "another program's HDF5 file"
                raise PhoticError(f"{path} is not a Photic {kind} file: it is {other}.")
            if file.attrs["photic_version"] > newest_version:
                raise NewerFormatError(path)
            yield file
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, msgspec.DecodeError) as error:
        raise PhoticError(f"{path} is damaged ({error}). Restore it from a copy.") from error


def read_hdf5(path: Path) -> Table:
    """Read back what a command wrote with `-o FILE.h5`."""
    with open_file(path, "table", RESULTS_VERSION) as file:
        return read_group(file)
