"""The ac-s's byte stream, without I/O: a port, a journal and a file all feed the same framer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from photic.dsp import acs_packets
from photic.dsp.acs_packets import CHANNELS, CHECKSUM, DAMAGED_BEFORE, HEADER_BYTES, SERIAL, STAMP, START
from photic.formats.table import NO_TIME

REGISTRATION = b"\xff\x00\xff\x00"


@dataclass(frozen=True)
class Packets:
    """Intact packets, where they lie in a buffer."""

    data: np.ndarray
    fields: np.ndarray
    """A row per packet, with the columns that `dsp.acs_packets` names."""
    arrival_ns: np.ndarray
    """When the host had each packet, or `NO_TIME`."""
    damaged: int = 0
    stray_bytes: int = 0
    """Bytes in no intact packet: damage, the start-up banner, or a logger's own."""

    def __len__(self) -> int:
        return len(self.fields)

    def are_from(self, serial: int, channels: int) -> np.ndarray:
        return (self.fields[:, SERIAL] == serial) & (self.fields[:, CHANNELS] == channels)

    def meter(self, row: int) -> tuple[int, int]:
        """A packet's serial number and count of wavelengths."""
        return int(self.fields[row, SERIAL]), int(self.fields[row, CHANNELS])

    def take(self, rows: np.ndarray) -> "Packets":
        return Packets(self.data, self.fields[rows], self.arrival_ns[rows])


@dataclass
class Framer:
    """Finds the same packets however the stream is cut, and holds less than one packet's bytes."""

    trailer: int = CHECKSUM
    pending: bytes = b""
    stray: int = 0
    failures: int = 0

    def feed(
        self, reads: Sequence[bytes], arrivals_ns: Sequence[int] | None = None, *, is_final: bool = False
    ) -> Packets:
        """The packets that these reads complete. `is_final` says that the stream breaks off here."""
        joined = b"".join([self.pending, *reads])
        data = np.frombuffer(joined, np.uint8)
        fields, consumed, skipped, self.stray, self.failures = acs_packets.find_packets(
            data, self.trailer, is_final, self.stray, self.failures
        )
        ends = fields[:, START] + HEADER_BYTES + 8 * fields[:, CHANNELS]
        if self.trailer != CHECKSUM:
            stamps = data[(ends + (0 if self.trailer == STAMP else 3))[:, None] + np.arange(8)]
            arrival_ns = (stamps.view(">f8")[:, 0] * 1e6).round().astype(np.int64) * 1000
        elif arrivals_ns:
            read_ends = len(self.pending) + np.cumsum([len(read) for read in reads])
            arrival_ns = np.array(arrivals_ns, np.int64)[np.searchsorted(read_ends, ends + 2)]
        else:
            arrival_ns = np.full(len(fields), NO_TIME)
        damaged = int(fields[:, DAMAGED_BEFORE].sum())
        self.pending = joined[consumed:]
        if is_final:
            damaged += self.failures
            self.stray = self.failures = 0
        return Packets(data, fields, arrival_ns, damaged, skipped)


def wrap_packet(body: bytes) -> bytes:
    """The wire form of a packet that a logger stored without its first six bytes and its checksum."""
    packet = REGISTRATION + (len(body) + 6).to_bytes(2) + body
    return packet + (sum(packet) & 0xFFFF).to_bytes(2) + b"\0"
