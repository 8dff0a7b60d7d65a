"""Flow cytometry's FCS files: read versions 2.0 to 3.1, and write 3.1."""

import array
import json
import re
import warnings
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import flowio
import numpy as np

from photic.errors import PhoticError
from photic.formats.table import TIME, Column, Schema, Table, concatenate, wide_names

MAX_FCS_BYTES = 2 << 30
_TIME = "Time"


def write_fcs(tables: Iterable[Table], path: Path) -> None:
    """Every value is float32. Text becomes codes, named in `PHOTIC_LABELS`; `Time` counts seconds."""
    table = concatenate(_within_limit(tables))
    channels: dict[str, np.ndarray] = {}
    labels: dict[str, list[str]] = {}
    keywords = {"cyt": "Photic", "photic_attrs": _as_keyword(dict(table.schema.attrs))}
    for column in table.schema.columns:
        values, names = table[column.name], list(column.labels)
        if column.name == TIME.name and column.is_time:
            start_ns = int(values.min()) if len(values) else 0
            channels[_TIME] = (values - start_ns) / 1e9
            keywords |= _time_keywords(start_ns, int(values.max(initial=start_ns)))
            continue
        if column.dtype == "str":
            distinct, values = np.unique(values, return_inverse=True)
            names = distinct.tolist()
        flat = values.reshape(len(table), int(np.prod(column.row_shape)))
        for name, channel in zip(wide_names(column), flat.T, strict=True):
            name = _channel_name(name, channels)
            channels[name] = channel
            labels |= {name: names} if names else {}
    flags = {column.name: column.flags for column in table.schema.columns if column.flags}
    keywords |= {"photic_labels": _as_keyword(labels), "photic_flags": _as_keyword(flags)}
    events = np.stack(list(channels.values()), axis=1, dtype=np.float32)
    tops = events.max(axis=0, where=np.isfinite(events), initial=0)
    keywords |= {f"p{number}r": str(int(top) + 1) for number, top in enumerate(tops, 1)}
    with path.open("wb") as file:
        flowio.create_fcs(file, array.array("f", events.tobytes()), list(channels), metadata_dict=keywords)


def _within_limit(tables: Iterable[Table]) -> list[Table]:
    kept, size = [], 0
    for table in tables:
        kept.append(table)
        if (size := size + table.nbytes) > MAX_FCS_BYTES:
            raise PhoticError(
                f"An FCS file holds at most {MAX_FCS_BYTES >> 30} GiB here. Write a shorter time, or use .h5."
            )
    return kept


def _channel_name(name: str, taken: Mapping[str, Any]) -> str:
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
