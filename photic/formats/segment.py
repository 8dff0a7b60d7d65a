"""Result segments: the rows that a stretch of the journal gave, and the state at its end."""

import io
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import h5py
import msgspec
import numpy as np

from photic.formats.hdf5 import RESULTS_VERSION, open_file, read_array, read_group, read_schema, write_group
from photic.formats.message import Message
from photic.formats.table import Schema, Table, concatenate

_FORMAT = "results"
_ARRAY_CODE = 1


@dataclass(frozen=True)
class Checkpoint:
    """Where processing stands between two records."""

    next_seq: int = 0
    run: int = 0
    utc_ns: int = 0
    is_stopped: bool = True
    settings: bytes = b""
    """The payload of the `SETTINGS` record in force."""
    message_counts: dict[str, int] = field(default_factory=dict)
    """By stream, in this run."""
    pipeline_state: bytes = b""


@dataclass(frozen=True)
class StoredRows:
    """Consecutive messages of one stream, run and schema, as one table."""

    table: Table
    run: int
    simulated: bool
    index: np.ndarray
    """A row for each message: its seq, its time and its number of rows."""

    @classmethod
    def of(cls, messages: list[Message]) -> "StoredRows":
        index = np.array([(message.seq, message.time_ns, len(message.table)) for message in messages])
        table = concatenate([message.table for message in messages])
        return cls(table, messages[0].run, messages[0].simulated, index)

    def messages(self, topic: str, first_seq: int = 0) -> Iterator[Message]:
        ends = np.cumsum(self.index[:, 2]).tolist()
        for (seq, time_ns, rows), end in zip(self.index.tolist(), ends, strict=True):
            if seq >= first_seq:
                table = self.table.take(slice(end - rows, end))
                yield Message(topic, self.run, seq, time_ns, self.simulated, table)


@dataclass(frozen=True)
class Segment:
    first_seq: int
    checkpoint: Checkpoint
    parts: list[StoredRows]
    is_complete: bool = True

    def essentials(self) -> "Segment":
        """What is kept when there is no room for the whole."""
        parts = [part for part in self.parts if part.table.schema.essential]
        return replace(self, parts=parts, is_complete=False)


def pack_state(state: Mapping[str, Any]) -> bytes:
    return msgspec.msgpack.encode(state, enc_hook=_pack_array)


def _pack_array(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    buffer = io.BytesIO()
    np.save(buffer, value, allow_pickle=False)
    return msgspec.msgpack.Ext(_ARRAY_CODE, buffer.getvalue())


def unpack_state(packed: bytes) -> dict[str, Any]:
    return msgspec.msgpack.decode(
        packed, ext_hook=lambda _, npy: np.load(io.BytesIO(npy), allow_pickle=False)
    )


def encode_segment(segment: Segment) -> memoryview:
    """The HDF5 file, built in memory, so that a full disk is an ordinary `OSError` for the caller."""
    image = io.BytesIO()
    # The 1.10 layout spends a third as much on each small dataset as the default does.
    with h5py.File(image, "w", libver=("v110", "v110")) as file:
        file.attrs.update(
            photic_format=_FORMAT,
            photic_version=RESULTS_VERSION,
            first_seq=segment.first_seq,
            last_seq=segment.checkpoint.next_seq - 1,
            run=segment.checkpoint.run,
            settings=segment.checkpoint.settings.decode(),
        )
        packed = np.frombuffer(msgspec.msgpack.encode(segment.checkpoint), np.uint8)
        file.create_dataset("photic/checkpoint", data=packed, fletcher32=True)
        for part in segment.parts:
            stream = name = part.table.schema.name
            repeats = 1
            while name in file:  # The stream's schema changed within the segment.
                repeats += 1
                name = f"{stream}.{repeats}"
            write_group(file.create_group(name), [part.table], checksums=True)
            file[name].attrs["simulated"] = int(part.simulated)
            file.create_dataset(f"photic/messages/{name}/index", data=part.index, fletcher32=True)
    return image.getbuffer()


@dataclass(frozen=True)
class SegmentFile:
    """A finished segment. Each method raises `PhoticError` if it is damaged."""

    path: Path
    first_seq: int
    last_seq: int
    run: int
    earliest: str
    latest: str
    """The `utc_stamp`s between which all its rows' times lie."""
    is_complete: bool
    image: bytes | None = None
    """The content, if `path` is the reserve that holds it."""

    def _open(self) -> AbstractContextManager[h5py.File]:
        return open_file(self.path, _FORMAT, RESULTS_VERSION, self.image)

    def checkpoint(self) -> Checkpoint:
        with self._open() as file:
            return msgspec.msgpack.decode(file["photic/checkpoint"][:].tobytes(), type=Checkpoint)

    def schemas(self, stream: str | None = None) -> list[Schema]:
        with self._open() as file:
            return [read_schema(file[name]) for name in _group_names(file, stream)]

    def parts(self, stream: str | None = None) -> list[StoredRows]:
        with self._open() as file:
            return [
                StoredRows(
                    read_group(file[name]),
                    self.run,
                    bool(file[name].attrs["simulated"]),
                    read_array(file, f"photic/messages/{name}/index", "i8"),
                )
                for name in _group_names(file, stream)
            ]


def _group_names(file: h5py.File, stream: str | None) -> list[str]:
    names = [name for name in file if name != "photic" and stream in (None, name.partition(".")[0])]
    return sorted(names, key=lambda name: (len(name), name))
