"""Flow cytometry's FCS files: read versions 2.0 to 3.1, and write 3.1."""

import array
import itertools
import json
import re
import warnings
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import flowio
import numpy as np

from photic.errors import PhoticError
from photic.formats.table import TIME, Column, Schema, Table, coalesce, wide_names

MAX_FCS_BYTES = 2 << 30
_TIME = "Time"


def write_fcs(tables: Iterable[Table], path: Path) -> None:
    """Every value is float32. Text becomes codes, named in `PHOTIC_LABELS`; `Time` counts seconds."""
    batches = coalesce(tables)
    first = next(batches)
    events = _Events(first.schema)
    for table in itertools.chain([first], batches):
        events.append(table)
    keywords = events.finish()
    with path.open("wb") as file:
        flowio.create_fcs(file, events.values, events.names, metadata_dict=keywords)


class _Events:
    """The one copy of a file's values. They must wait, as the keywords ahead of them sum them up."""

    def __init__(self, schema: Schema) -> None:
        self.values = array.array("f")
        self.names: list[str] = []
        self._schema = schema
        self._places: dict[str, slice] = {}
        for column in schema.columns:
            start = len(self.names)
            for name in [_TIME] if _is_clock(column) else wide_names(column):
                self.names.append(_channel_name(name, self.names))
            self._places[column.name] = slice(start, len(self.names))
        self._codes: dict[str, dict[str, int]] = {column.name: {} for column in schema.columns}
        self._times_ns: list[np.ndarray] = []
        self._tops = np.zeros(len(self.names))

    def append(self, table: Table) -> None:
        channels = np.zeros((len(self.names), len(table)), np.float32)
        if self.values.itemsize * len(self.values) + channels.nbytes > MAX_FCS_BYTES:
            raise PhoticError(
                f"An FCS file holds at most {MAX_FCS_BYTES >> 30} GiB here. Write a shorter time, or use .h5."
            )
        for column in table.schema.columns:
            if _is_clock(column):
                self._times_ns.append(table[column.name].copy())
            else:
                rows = channels[self._places[column.name]]
                rows[:] = self._numbers(column, table[column.name]).reshape(rows.shape[::-1]).T
        self._tops = np.maximum(self._tops, channels.max(axis=1, where=np.isfinite(channels), initial=0))
        self.values.frombytes(channels.T.tobytes())

    def _numbers(self, column: Column, values: np.ndarray) -> np.ndarray:
        names: Sequence[str] = column.labels
        if column.dtype == "str":
            distinct, values = np.unique(values, return_inverse=True)
            names = distinct.tolist()
        codes = self._codes[column.name]
        return np.array([codes.setdefault(name, len(codes)) for name in names])[values] if names else values

    def finish(self) -> dict[str, str]:
        """Fill in the times, which count from the earliest, and return the keywords."""
        labels = {
            name: list(codes)
            for column, codes in self._codes.items()
            for name in self.names[self._places[column]]
            if codes
        }
        flags = {column.name: column.flags for column in self._schema.columns if column.flags}
        own = {"attrs": dict(self._schema.attrs), "labels": labels, "flags": flags}
        keywords = {"cyt": "Photic"} | {f"photic_{name}": _as_keyword(value) for name, value in own.items()}
        if self._times_ns:
            keywords |= self._fill_times()
        return keywords | {f"p{number}r": str(int(top) + 1) for number, top in enumerate(self._tops, 1)}

    def _fill_times(self) -> dict[str, str]:
        start_ns = min((int(part.min()) for part in self._times_ns if len(part)), default=0)
        end_ns = max(int(part.max(initial=start_ns)) for part in self._times_ns)
        channel, row = self._places[TIME.name].start, 0
        seconds = np.frombuffer(self.values, np.float32)[channel :: len(self.names)]
        for part in self._times_ns:
            seconds[row : row + len(part)] = (part - start_ns) / 1e9
            row += len(part)
        self._tops[channel] = seconds.max(initial=0)
        return _time_keywords(start_ns, end_ns)


def _is_clock(column: Column) -> bool:
    return column.name == TIME.name and column.is_time


def _channel_name(name: str, taken: Sequence[str]) -> str:
    """Unique, and free of what FCS forbids or its readers take for a delimiter."""
    name = re.sub(r"[,/$]", "_", name) or "_"
    while name in taken:
        name += "_"
    return name


def _as_keyword(value: Any) -> str:
    return json.dumps(value).replace("/", r"\u002f").replace("$", r"\u0024")


def _time_keywords(start_ns: int, end_ns: int) -> dict[str, str]:
    start, end = (datetime.fromtimestamp(ns // 10**9, UTC) for ns in (start_ns, end_ns))
    return {
        "date": f"{start:%d}-{start.ctime()[4:7].upper()}-{start:%Y}",  # Only ctime ignores the locale.
        "btim": f"{start:%H:%M:%S}",
        "etim": f"{end:%H:%M:%S}",
        "timestep": "1",
        "photic_start_ns": str(start_ns),
    }


def read_fcs(path: Path | str) -> Table:
    """A column for each channel, on a linear scale. Photic's own files get their labels and times back."""
    path = Path(path)
    if path.stat().st_size > MAX_FCS_BYTES:
        raise PhoticError(f"{path} is larger than the limit of {MAX_FCS_BYTES >> 30} GiB for an FCS file.")
    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        if file.read(3) != b"FCS":
            raise PhoticError(f"{path} is not an FCS file: it does not begin with 'FCS'.")
        try:
            # Many cytometers put the end of the data one byte too far.
            return _as_table(flowio.FlowData(file, ignore_offset_error=True))
        except flowio.exceptions.MultipleDataSetsError:
            raise PhoticError(f"{path} holds several samples. Export each to a file of its own.") from None
        except Exception as error:  # flowio lets out whatever a damaged keyword happens to cause.
            raise PhoticError(
                f"{path} is damaged, or cut short ({type(error).__name__}: {error})."
            ) from error


def _as_table(data: flowio.FlowData) -> Table:
    events = data.as_array()
    if events.shape != (data.event_count, len(set(data.pnn_labels))):
        raise ValueError(
            f"it should have {data.event_count} events of {data.channel_count} distinct channels"
        )
    labels, flags, attrs = (
        json.loads(data.text.get(f"photic_{k}", "{}")) for k in ("labels", "flags", "attrs")
    )
    columns, arrays = [], {}
    for name, values in zip(data.pnn_labels, events.T, strict=True):
        column = Column(name, "f4")
        if name == _TIME and "photic_start_ns" in data.text:
            column, values = TIME, int(data.text["photic_start_ns"]) + (values * 1e9).astype(np.int64)
        elif name in labels:
            if not np.isin(values, np.arange(len(labels[name]))).all():
                raise ValueError(f"'{name}' holds a code that has no name")
            column = Column(name, "u4", labels=tuple(labels[name]))
        elif name in flags:
            column = Column(name, "u4", flags=tuple(flags[name]))
        columns.append(column)
        arrays[column.name] = values
    return Table(Schema("particles", tuple(columns), attrs=dict(attrs)), arrays)
