"""Result rows and their description. Storage, messages, export and views all work from these."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, Literal

import msgspec
import numpy as np

if TYPE_CHECKING:
    import xarray

EPOCH_NS = "nanoseconds since 1970-01-01"
NO_TIME = np.iinfo(np.int64).min


@dataclass(frozen=True)
class Axis:
    """A dimension within a row, such as wavelength or class."""

    name: str
    values: tuple[float | str, ...]
    units: str = ""

    @classmethod
    def of(cls, name: str, values: Any, units: str = "") -> Axis:
        """From any sequence or array."""
        return cls(name, tuple(np.asarray(values).tolist()), units)


@dataclass(frozen=True)
class Column:
    name: str
    dtype: str = "f8"
    """A NumPy code such as `f4`, `i8` or `u1`, or `str` for text."""
    units: str = ""
    description: str = ""
    axes: tuple[Axis, ...] = ()
    labels: tuple[str, ...] = ()
    """If given, the values are indices into these names."""
    flags: tuple[str, ...] = ()
    """If given, the values are bit sets, and these name the bits, lowest first."""
    is_local_time: bool = False

    @property
    def row_shape(self) -> tuple[int, ...]:
        return tuple(len(axis.values) for axis in self.axes)

    @property
    def is_time(self) -> bool:
        return self.units == EPOCH_NS


TIME = Column("time", "i8", EPOCH_NS, "UTC")
LOCAL_TIME = Column("time", "i8", EPOCH_NS, "local time, zone unknown", is_local_time=True)


@dataclass(frozen=True)
class View:
    """How to draw a stream.

    series: scalar columns against time. curves: the newest row of columns that have one numeric
    axis, such as a spectrum or a pulse. shares: a column with an axis of names, now and against
    time. profile: scalar columns against the column `along`, drawn downwards. image: a column
    whose rows are lines, stacked as they come; a second axis of three is red, green and blue.
    """

    kind: Literal["series", "curves", "shares", "profile", "image"]
    title: str
    columns: tuple[str, ...]
    along: str = "time"
    restart_on: str = ""
    """A profile or image starts afresh when this column changes, such as the cast or scan number."""


@dataclass(frozen=True)
class Schema:
    """A stream's declaration. Make it once per settings, not once per batch."""

    name: str
    columns: tuple[Column, ...]
    views: tuple[View, ...] = ()
    attrs: Mapping[str, str] = field(default_factory=dict)
    """Provenance that holds for every row."""
    stored: bool = True
    """False for previews, which are published but not kept in segments."""
    essential: bool = False
    """True for small summaries, which are kept in reserved space when the disk is full."""

    def __getitem__(self, name: str) -> Column:
        return self._by_name[name]

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    @cached_property
    def axes(self) -> dict[str, Axis]:
        return {axis.name: axis for column in self.columns for axis in column.axes}

    @property
    def row_dimension(self) -> str:
        return "time" if "time" in self else "row"

    @cached_property
    def json(self) -> bytes:
        return msgspec.json.encode(self)


@lru_cache(maxsize=256)
def decode_schema(encoded: bytes | str) -> Schema:
    return msgspec.json.decode(encoded, type=Schema)


class Table:
    """Rows of one schema, as one array per column, rows first."""

    def __init__(self, schema: Schema, arrays: Mapping[str, Any]) -> None:
        self.schema = schema
        self.arrays: dict[str, np.ndarray] = {
            column.name: np.asarray(arrays[column.name], column.dtype) for column in schema.columns
        }
        rows = len(self)
        for column in schema.columns:
            shape = self.arrays[column.name].shape
            if (
                len(shape) != 1 + len(column.axes)
                or shape[0] != rows
                or (column.axes and shape[1:] != column.row_shape)
            ):
                raise ValueError(f"{schema.name}.{column.name} is {shape}, not {(rows, *column.row_shape)}")

    @classmethod
    def of_row(cls, schema: Schema, /, **values: Any) -> Table:
        return cls(schema, {name: [value] for name, value in values.items()})

    @classmethod
    def empty(cls, schema: Schema) -> Table:
        return cls(schema, {c.name: np.empty((0, *c.row_shape), c.dtype) for c in schema.columns})

    def __len__(self) -> int:
        return len(next(iter(self.arrays.values())))

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]

    def __repr__(self) -> str:
        return f"<Table {self.schema.name}: {len(self)} rows of {', '.join(self.arrays)}>"

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays.values())

    def take(self, rows: slice | np.ndarray) -> Table:
        return Table(self.schema, {name: array[rows] for name, array in self.arrays.items()})

    def names(self, name: str) -> np.ndarray:
        """A labelled column as text."""
        return np.array(self.schema[name].labels, object)[self[name]]

    def flagged(self, flag: str, column: str = "flags") -> np.ndarray:
        """Which rows carry the named flag."""
        return (self[column] >> self.schema[column].flags.index(flag)) & 1 == 1

    def to_xarray(self) -> xarray.Dataset:
        """With named dimensions, units, times as datetime64 and labels as text."""
        import xarray

        variables = {}
        for column in self.schema.columns:
            values, attrs = self[column.name], netcdf_attrs(column)
            if column.is_time:
                values, attrs = values.view("M8[ns]"), {"long_name": column.description}
            elif column.labels:
                values, attrs = self.names(column.name), {"long_name": column.description}
            dimensions = (self.schema.row_dimension, *(axis.name for axis in column.axes))
            variables[column.name] = (dimensions, values, attrs)
        coordinates = {
            name: (name, np.array(axis.values), {"units": axis.units} if axis.units else {})
            for name, axis in self.schema.axes.items()
        }
        return xarray.Dataset(variables, coordinates, dict(self.schema.attrs))


def netcdf_attrs(column: Column) -> dict[str, Any]:
    """A column's description in the CF conventions."""
    attrs: dict[str, Any] = {"units": column.units, "long_name": column.description}
    attrs = {name: value for name, value in attrs.items() if value}
    if column.flags:
        attrs["flag_masks"] = (1 << np.arange(len(column.flags))).astype(column.dtype)
    if column.labels:
        attrs["flag_values"] = np.arange(len(column.labels)).astype(column.dtype)
    if names := column.flags or column.labels:
        attrs["flag_meanings"] = " ".join("_".join(name.split()) or "none" for name in names)
    return attrs


def wide_names(column: Column) -> list[str]:
    """The flat names of a column's values, in C order."""
    suffixes = [
        [value if isinstance(value, str) else f"{value:.10g}" for value in axis.values]
        for axis in column.axes
    ]
    return ["_".join(parts) for parts in itertools.product([column.name], *suffixes)]


def concatenate(tables: Sequence[Table]) -> Table:
    """One table from several, whose schemas may differ."""
    if len(tables) == 1:
        return tables[0]
    schema = unify(table.schema for table in tables)
    parts = [conform(table, schema).arrays for table in tables]
    return Table(schema, {name: np.concatenate([part[name] for part in parts]) for name in parts[0]})


def coalesce(tables: Iterable[Table], batch_bytes: int = 4 << 20) -> Iterator[Table]:
    """Join small tables into batches, so that a writer's cost per call does not matter."""
    waiting: list[Table] = []
    waiting_bytes = 0
    for table in tables:
        waiting.append(table)
        waiting_bytes += table.nbytes
        if waiting_bytes >= batch_bytes:
            yield concatenate(waiting)
            waiting, waiting_bytes = [], 0
    if waiting:
        yield concatenate(waiting)


def unify(schemas: Iterable[Schema]) -> Schema:
    """A schema that holds the rows of all: the union of their columns, labels and axis values."""
    distinct = list({schema.json: schema for schema in schemas}.values())
    if len(distinct) == 1:
        return distinct[0]
    axes = {
        name: _unify_axes([schema.axes[name] for schema in distinct if name in schema.axes])
        for name in _union(schema.axes for schema in distinct)
    }
    columns = []
    for name in _union(schema._by_name for schema in distinct):
        versions = [schema[name] for schema in distinct if name in schema]
        column = replace(versions[-1], axes=tuple(axes[axis.name] for axis in versions[-1].axes))
        has_holes = len(versions) < len(distinct) or any(other.axes != column.axes for other in versions)
        if column.labels:
            labels = _union([*(other.labels for other in versions), [""] * has_holes])
            column = replace(column, labels=labels, dtype="u1" if len(labels) <= 256 else "u4")
        elif has_holes and np.dtype(column.dtype).kind in "iu" and not (column.is_time or column.flags):
            column = replace(column, dtype="f8")  # So that "not measured" is NaN, and never zero.
        columns.append(column)
    attrs = {
        key: "; ".join(_union([schema.attrs[key]] for schema in distinct if key in schema.attrs))
        for key in _union(schema.attrs for schema in distinct)
    }
    return replace(distinct[-1], columns=tuple(columns), attrs=attrs)


def _union(groups: Iterable[Iterable[Any]]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(item for group in groups for item in group))


def _unify_axes(versions: Sequence[Axis]) -> Axis:
    values = _union(axis.values for axis in versions)
    keeps_order = values == versions[0].values or isinstance(values[0], str)
    return replace(versions[-1], values=values if keeps_order else tuple(sorted(values)))


def conform(table: Table, schema: Schema) -> Table:
    """The same rows under a schema from `unify`. What they lack is NaN, or empty text."""
    if table.schema.json == schema.json:
        return table
    arrays = {}
    for column in schema.columns:
        shape = (len(table), *column.row_shape)
        if column.name not in table.schema:
            arrays[column.name] = np.full(shape, _absent_value(column))
            continue
        own, values = table.schema[column.name], table[column.name]
        if own.labels != column.labels:
            values = np.array([column.labels.index(label) for label in own.labels])[values]
        if own.axes != column.axes:
            places = [_positions(old, new) for old, new in zip(own.axes, column.axes, strict=True)]
            spread = np.full(shape, _absent_value(column), object if column.dtype == "str" else column.dtype)
            spread[np.ix_(np.arange(len(table)), *places)] = values
            values = spread
        arrays[column.name] = values
    return Table(schema, arrays)


def _positions(part: Axis, whole: Axis) -> np.ndarray:
    index = {value: position for position, value in enumerate(whole.values)}
    return np.array([index[value] for value in part.values])


def _absent_value(column: Column) -> Any:
    if column.labels:
        return column.labels.index("")
    if column.is_time:
        return NO_TIME
    return "" if column.dtype == "str" else 0 if column.flags else math.nan
