import struct
import zlib
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from photic.errors import NewerFormatError
from photic.formats.journal import HEADER_BYTES, MARKER, decode_records, encode_record
from photic.formats.record import Record

RECORDS = [
    Record("meter", "bytes", MARKER + bytes([n]) * n * 7, 10**18 + n, n, 2**32 + n, 3) for n in range(12)
]
ENCODED = [encode_record(record) for record in RECORDS]
WHOLE = b"".join(ENCODED)


def decode(content):
    return list(decode_records(content, Path("x.journal")))


def test_records_come_back_exactly():
    assert decode(WHOLE) == RECORDS


@given(
    st.integers(0, len(WHOLE) - 1),
    st.integers(1, 300),
    st.sampled_from(["zeroed", "flipped", "cut", "ended"]),
)
def test_damage_costs_only_the_records_that_it_touches(start, size, damage):
    old = WHOLE[start : start + size]
    new = {"zeroed": bytes(len(old)), "flipped": bytes(b ^ 0xFF for b in old)}.get(damage, b"")
    damaged = WHOLE[:start] + new + (b"" if damage == "ended" else WHOLE[start + size :])
    assert decode(damaged) == [r for r, encoded in zip(RECORDS, ENCODED, strict=True) if encoded in damaged]


def resealed(offset, layout, value):
    content = bytearray(ENCODED[1])
    struct.pack_into(layout, content, offset, value)
    struct.pack_into("<I", content, HEADER_BYTES - 4, zlib.crc32(content[: HEADER_BYTES - 4]))
    return bytes(content)


def test_an_absurd_length_is_skipped():
    assert decode(resealed(8, "<I", 2**32 - 1) + ENCODED[2]) == [RECORDS[2]]


def test_a_newer_version_is_refused_and_not_taken_for_damage():
    with pytest.raises(NewerFormatError, match="Upgrade"):
        decode(resealed(4, "<B", 2))
