"""Published messages: a topic, a JSON header, and one frame of little-endian bytes per array."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from photic.errors import NewerFormatError
from photic.formats.record import HEARTBEAT_TOPIC, encode_json
from photic.formats.table import Table, decode_schema

MESSAGE_VERSION = 1

Position = tuple[int, int]
"""A message's run and sequence number. Within a topic, positions only rise."""


@dataclass(frozen=True)
class Message:
    """One batch of rows. `message["dop"]` is a column."""

    topic: str
    run: int
    seq: int
    time_ns: int
    """UTC, when the record that gave these rows arrived."""
    simulated: bool
    table: Table
    missed: int = 0
    """How many messages just before this one could not be recovered, at the least."""

    def __getitem__(self, column: str) -> np.ndarray:
        return self.table[column]

    @property
    def position(self) -> Position:
        return self.run, self.seq


class _Array(msgspec.Struct):
    name: str
    dtype: str
    shape: tuple[int, ...]


class _Header(msgspec.Struct):
    v: int
    run: int
    seq: int
    time: int
    simulated: bool
    arrays: list[_Array]
    schema: msgspec.Raw


_read_header = msgspec.json.Decoder(_Header).decode


def encode_message(message: Message) -> list[bytes]:
    arrays = message.table.arrays
    header = _Header(
        MESSAGE_VERSION,
        message.run,
        message.seq,
        message.time_ns,
        message.simulated,
        [_Array(name, array.dtype.str, array.shape) for name, array in arrays.items()],
        msgspec.Raw(message.table.schema.json),
    )
    return [message.topic.encode(), msgspec.json.encode(header), *(a.tobytes() for a in arrays.values())]


def decode_message(frames: Sequence[bytes]) -> Message:
    header = _read_header(frames[1])
    if header.v > MESSAGE_VERSION:
        raise NewerFormatError("The message")
    arrays = {
        array.name: np.frombuffer(frame, array.dtype).reshape(array.shape)
        for array, frame in zip(header.arrays, frames[2:], strict=True)
    }
    table = Table(decode_schema(bytes(header.schema)), arrays)
    return Message(frames[0].decode(), header.run, header.seq, header.time, header.simulated, table)


def encode_heartbeat(run: int, seq: int, time_ns: int, simulated: bool, **content: Any) -> list[bytes]:
    """A message without arrays, whose header holds the station's state."""
    header = {"v": MESSAGE_VERSION, "run": run, "seq": seq, "time": time_ns, "simulated": simulated}
    return [HEARTBEAT_TOPIC, encode_json({**header, "arrays": [], **content})]
