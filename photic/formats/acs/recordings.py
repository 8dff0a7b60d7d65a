"""Recordings of an ac-s, told apart by content and read in blocks."""

import re
import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from photic.dsp.acs_packets import CHECKSUM, CHECKSUM_AND_STAMP, STAMP
from photic.formats.acs.device import Device
from photic.formats.acs.packets import Framer, Packets, wrap_packet
from photic.formats.acs.spectra import Spectra

BLOCK_BYTES = 2 << 20
_HEAD_BYTES, _SAMPLE_BYTES = 4096, 1 << 18
_CSPP_CHUNK = struct.Struct(">cIHH")
_CSPP_HEADER = re.compile(rb"[Ss][\x40-\x7f]...[\x00-\x9c].[\x00-\x7f].", re.DOTALL)
_MPK_RECORD = re.compile(
    rb"\x93\xce(....)(\xce....|\xcd..|\xcc.|[\x00-\x7f])[\xda\xc5]([\x00-\x08].)", re.DOTALL
)
_INLININO_HEADER = rb"acs_timestamp|\btime,timestamp,c,a,"  # Older versions call the counter `timestamp`.
_Reads = Iterator[tuple[list[bytes], list[int] | None]]


@dataclass(frozen=True, eq=False)
class Recording:
    path: Path
    format: str
    blocks: Callable[[], Iterator[Packets | Spectra]]
    has_clock: bool = True
    """False if only `start` ties the meter's counter to the time of day."""
    start: datetime | None = None
    """From the file's name or header; without a zone if it is a computer's local time."""
    device: Device | None = None
    """The calibration that the file's values were made with, if it says."""


def open_recording(path: Path | str) -> Recording:
    path = Path(path)
    with path.open("rb") as file:
        sample = file.read(_SAMPLE_BYTES)
    return _open_text(path, sample[:_HEAD_BYTES].lower()) or _open_binary(path, sample)


def _open_text(path: Path, head: bytes) -> Recording | None:
    inlinino, is_cspp = re.search(_INLININO_HEADER, head), b"suspect timestamp" in head
    if not (inlinino or is_cspp or (re.search(rb"acs\s+meter", head) and b"\0" not in head)):
        return None
    from photic.formats.acs import text_recordings as text  # Bytes need no polars.

    if inlinino:
        return Recording(path, "Inlinino CSV", partial(text.read_inlinino_csv, path, inlinino[0].decode()))
    if is_cspp:
        return Recording(path, "OOI profiler text", lambda: _frame(text.read_cspp_text(path)))
    header = text.read_dat_header(path)
    blocks = partial(text.read_dat, path, header)
    return Recording(path, "WETView or Compass", blocks, False, header.start, header.device)


def _open_binary(path: Path, sample: bytes) -> Recording:
    if _MPK_RECORD.match(sample):
        return Recording(path, "OOI deep profiler", lambda: _frame(_read_mpk(path)))
    if _is_cspp(sample):
        return Recording(path, "OOI profiler", lambda: _frame(_read_cspp(path)))
    found = {kind: len(Framer(kind).feed([sample])) for kind in (CHECKSUM, STAMP, CHECKSUM_AND_STAMP)}
    # A checksum can look like the start of a time, but not the other way round.
    trailer = STAMP if found[STAMP] > 2 * found[CHECKSUM] else CHECKSUM_AND_STAMP
    if 2 * found[trailer] > found[CHECKSUM]:
        return Recording(path, "Inlinino binary", lambda: _frame(_read_plain(path), trailer))
    return Recording(path, "binary", lambda: _frame(_read_plain(path)), False, _time_in_name(path))


def _time_in_name(path: Path) -> datetime | None:
    """OOI's names give UTC, and Compass's the computer's time."""
    named = re.search(r"(?<!\d)((?:19|20)\d{6})[_T-]?(\d{6})(?!\d)", path.name)
    if not named:
        return None
    try:
        time = datetime.fromisoformat(f"{named[1]}T{named[2]}")
    except ValueError:
        return None
    return time.replace(tzinfo=UTC) if "optaa" in path.name.lower() else time


def _frame(
    reads: Iterable[tuple[list[bytes], list[int] | None]], trailer: int = CHECKSUM
) -> Iterator[Packets]:
    framer, last_ns = Framer(trailer), None
    for data, arrivals_ns in reads:
        last_ns = arrivals_ns[-1:] if arrivals_ns else last_ns
        yield framer.feed(data, arrivals_ns)
    yield framer.feed([b""], last_ns, is_final=True)


def _read_plain(path: Path) -> _Reads:
    with path.open("rb") as file:
        while block := file.read(BLOCK_BYTES):
            yield [block], None


def _is_cspp(sample: bytes) -> bool:
    """Whether chunk headers follow one another, near the start, as their lengths say."""
    for header in _CSPP_HEADER.finditer(sample, 0, _HEAD_BYTES):
        at, chained = header.start(), 0
        while chained < 4 and _CSPP_HEADER.match(sample, at):
            at += _CSPP_CHUNK.size + _CSPP_CHUNK.unpack_from(sample, at)[3]
            chained += 1
        if chained == 4 or (chained > 1 and at == len(sample)):
            return True
    return False


def _read_chunks(
    path: Path, header: re.Pattern[bytes], size_and_time: Callable[[re.Match[bytes]], tuple[int, int]]
) -> _Reads:
    """The payloads that follow each header. One that is cut short ends at the next header."""
    pending = b""
    with path.open("rb") as file:
        while True:
            block = file.read(BLOCK_BYTES)
            data, at, payloads, times_ns = pending + block, 0, [], []
            limit = len(data) - (1 << 16 if block else 0)
            while (found := header.search(data, at)) and found.start() < limit:
                size, time_ns = size_and_time(found)
                at = found.end() + size
                if at != len(data) and not header.match(data, at):
                    same_day = data.find(found[0][:3], found.end(), at)
                    at = at if same_day < 0 else same_day
                payloads.append(data[found.end() : at])
                times_ns.append(time_ns)
            yield payloads, times_ns
            pending = data[max(at, limit) :]
            if not block:
                return


def _read_cspp(path: Path) -> _Reads:
    def size_and_time(header: re.Match[bytes]) -> tuple[int, int]:
        _, seconds, ticks, size = _CSPP_CHUNK.unpack(header[0])
        return size, seconds * 10**9 + ticks * 25_000

    return _read_chunks(path, _CSPP_HEADER, size_and_time)


def _read_mpk(path: Path) -> _Reads:
    def size_and_time(header: re.Match[bytes]) -> tuple[int, int]:
        microseconds = int.from_bytes(header[2][1:] or header[2])
        return int.from_bytes(header[3]), int.from_bytes(header[1]) * 10**9 + microseconds * 1000

    for bodies, times_ns in _read_chunks(path, _MPK_RECORD, size_and_time):
        yield [wrap_packet(body) for body in bodies], times_ns
