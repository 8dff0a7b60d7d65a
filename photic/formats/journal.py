"""Journal files: checksummed records, and a reader that scans past damage."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

from photic.errors import NewerFormatError
from photic.formats.record import Record

JOURNAL_VERSION = 1
MARKER = b"\xf7PHJ"
# Marker, version, source and kind lengths, payload length, run, seq, both clocks, CRC of the body.
_HEADER = struct.Struct("<4sBBBxIIQqqI")
_HEADER_CRC = struct.Struct("<I")
HEADER_BYTES = _HEADER.size + _HEADER_CRC.size


def encode_head(record: Record) -> bytes:
    """All that precedes the payload on disk."""
    source, kind = record.source.encode(), record.kind.encode()
    header = _HEADER.pack(
        MARKER,
        JOURNAL_VERSION,
        len(source),
        len(kind),
        len(record.payload),
        record.run,
        record.seq,
        record.utc_ns,
        record.monotonic_ns,
        zlib.crc32(record.payload, zlib.crc32(source + kind)),
    )
    return header + _HEADER_CRC.pack(zlib.crc32(header)) + source + kind


def encode_record(record: Record) -> bytes:
    return encode_head(record) + record.payload


def decode_records(content: bytes, where: Path) -> Iterator[Record]:
    """Every intact record. Damage shows as a jump in `seq`."""
    view = memoryview(content)
    start = content.find(MARKER)
    while 0 <= start <= len(content) - HEADER_BYTES:
        _, version, source_size, kind_size, size, run, seq, utc_ns, monotonic_ns, crc = _HEADER.unpack_from(
            content, start
        )
        body = start + HEADER_BYTES
        kind_start = body + source_size
        payload_start = kind_start + kind_size
        end = payload_start + size
        (header_crc,) = _HEADER_CRC.unpack_from(content, start + _HEADER.size)
        has_header = header_crc == zlib.crc32(view[start : start + _HEADER.size])
        if has_header and version > JOURNAL_VERSION:
            raise NewerFormatError(where)
        if has_header and end <= len(content) and crc == zlib.crc32(view[body:end]):
            source, kind = content[body:kind_start].decode(), content[kind_start:payload_start].decode()
            yield Record(source, kind, content[payload_start:end], utc_ns, monotonic_ns, seq, run)
        else:  # One byte only: if bytes were cut out, a real record starts inside this one.
            end = start + 1
        start = content.find(MARKER, end)


def read_records(path: Path) -> Iterator[Record]:
    return decode_records(path.read_bytes(), path)
