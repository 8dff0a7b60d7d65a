"""An instrument's data folder: its journal, segments, settings and assets."""

import bisect
import hashlib
import os
import re
import sys
import zlib
from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from photic.formats.atomic import TEMPORARY_SUFFIX, overwrite_in_place, write_atomically
from photic.formats.journal import MARKER, encode_record, read_records
from photic.formats.record import STATION, Record
from photic.formats.segment import Segment, SegmentFile, encode_segment
from photic.formats.table import NO_TIME

# Names begin with the sequence number, since UTC can repeat.
_JOURNAL_NAME = re.compile(r"(\d{14})_run(\d+)_\w+\.journal")
_SEGMENT_NAME = re.compile(r"(\d{14})-(\d{14})_run(\d+)_(\w{16})_(\w{16})(\.essentials)?\.h5")


class JournalFile(NamedTuple):
    first_seq: int
    run: int
    path: Path


def utc_stamp(utc_ns: int) -> str:
    """To the second, and in the order of time."""
    return f"{datetime.fromtimestamp(max(0, int(utc_ns)) // 10**9, UTC):%Y%m%dT%H%M%SZ}"


def _matches(folder: Path, pattern: re.Pattern[str]) -> list[re.Match[str]]:
    names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208 (a year is 50,000 files)
    return [match for name in names if (match := pattern.fullmatch(name))]


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.name = folder.name
        self.journal = folder / "journal"
        self.results = folder / "results"
        self._settings = folder / "settings"
        self._reserve = folder / "reserve"

    def exists(self) -> bool:
        return self.results.is_dir() or self.journal.is_dir()

    def prepare(self) -> None:
        """Make the folders, and clear what a crash left half written. Only the folder's one writer may."""
        for folder in (self.journal, self.results, self._settings):
            folder.mkdir(parents=True, exist_ok=True)
            for leftover in folder.glob(f".*{TEMPORARY_SUFFIX}"):
                leftover.unlink()

    def archive(self, asset: Path) -> str:
        """Copy a calibration or a model in, and return its name relative to the folder."""
        content = asset.read_bytes()
        copy = self.folder / "assets" / hashlib.sha256(content).hexdigest()[:16] / asset.name
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(copy, content)
        return copy.relative_to(self.folder).as_posix()

    def assets(self) -> list[Path]:
        return sorted(self.folder.glob("assets/*/[!.]*"))

    def journal_path(self, first: Record) -> Path:
        return self.journal / f"{first.seq:014d}_run{first.run}_{utc_stamp(first.utc_ns)}.journal"

    def journal_files(self, folder: Path | None = None) -> list[JournalFile]:
        folder = folder or self.journal
        return sorted(
            JournalFile(int(m[1]), int(m[2]), folder / m[0]) for m in _matches(folder, _JOURNAL_NAME)
        )

    def copy_settings(self, record: Record) -> None:
        """Every record after a `SETTINGS` record depends on it, so it is kept twice."""
        write_atomically(self._settings / self.journal_path(record).name, encode_record(record))

    def records(self, start: int = 0, stop: int = sys.maxsize) -> Iterator[Record]:
        """Each surviving record from `start` up to `stop`, once and in order."""
        files = self.journal_files() if start < stop else []
        first = max(0, bisect.bisect_left(files, start, key=lambda file: file.first_seq) - 1)
        if first + 1 < len(files) and files[first + 1].first_seq == start:
            first += 1
        expected = start
        for file in files[first:]:
            if file.first_seq >= stop:
                return
            for record in read_records(file.path):
                if record.seq >= stop:
                    return
                if record.seq > expected:
                    copies = self._settings_between(expected, record.seq)
                    yield from copies[-1:] if expected == 0 else copies
                if record.seq >= expected:
                    expected = record.seq + 1
                    yield record

    def _settings_between(self, start: int, stop: int) -> list[Record]:
        files = [file for file in self.journal_files(self._settings) if start <= file.first_seq < stop]
        return [record for file in files for record in read_records(file.path)]

    def next_position(self) -> tuple[int, int]:
        """The run and the sequence number with which a new start goes on."""
        files, copies = self.journal_files(), self.journal_files(self._settings)
        ends = [(segment.run, segment.last_seq + 1) for segment in self.segments()[-1:]]
        ends += [(file.run, file.first_seq + 1) for file in copies[-1:]]
        for file in files[-1:]:
            ends += [(file.run, file.first_seq)]
            ends += [(record.run, record.seq + 1) for record in deque(read_records(file.path), maxlen=1)]
        return max((run for run, _ in ends), default=0) + 1, max((seq for _, seq in ends), default=0)

    def segments(self) -> list[SegmentFile]:
        """In journal order, those in the reserve included."""
        found = [_segment_file(self.results / m[0], m) for m in _matches(self.results, _SEGMENT_NAME)]
        for record in self._reserved():
            if match := _SEGMENT_NAME.fullmatch(record.kind):
                found.append(_segment_file(self._reserve, match, zlib.decompress(record.payload)))
        return sorted(found, key=lambda segment: (segment.first_seq, not segment.is_complete))

    def write_segment(self, segment: Segment) -> None:
        write_atomically(self.results / _segment_name(segment), encode_segment(segment))

    def allocate_reserve(self, size_bytes: int) -> None:
        """Claim disk space now, to be overwritten in place when there is no other."""
        self._reserve.touch()
        with self._reserve.open("r+b") as file:
            if sys.platform == "linux":
                os.posix_fallocate(file.fileno(), 0, size_bytes)
            else:
                file.write(bytes(max(0, size_bytes - file.seek(0, os.SEEK_END))))

    def _reserved(self) -> list[Record]:
        if not self._reserve.is_file():
            return []
        with self._reserve.open("rb") as file:
            is_used = file.read(len(MARKER)) == MARKER
        return list(read_records(self._reserve)) if is_used else []

    def reserve_segment(self, segment: Segment) -> None:
        """Keep a segment in the reserve. Raises `OSError` once that is used up too."""
        used_bytes = sum(len(encode_record(record)) for record in self._reserved())
        record = Record(STATION, _segment_name(segment), zlib.compress(encode_segment(segment)))
        overwrite_in_place(self._reserve, used_bytes, encode_record(record))

    def empty_reserve(self) -> None:
        """Move what the reserve holds into `results`."""
        if records := self._reserved():
            for record in records:
                if _SEGMENT_NAME.fullmatch(record.kind):
                    write_atomically(self.results / record.kind, zlib.decompress(record.payload))
            overwrite_in_place(self._reserve, 0, bytes(self._reserve.stat().st_size))


def _segment_name(segment: Segment) -> str:
    end = segment.checkpoint
    times_ns = np.concatenate([[end.utc_ns], *(part.table["time"] for part in segment.parts)])
    times_ns = times_ns[times_ns != NO_TIME]
    span = f"{utc_stamp(times_ns.min())}_{utc_stamp(times_ns.max())}"
    suffix = ".h5" if segment.is_complete else ".essentials.h5"
    return f"{segment.first_seq:014d}-{end.next_seq - 1:014d}_run{end.run}_{span}{suffix}"


def _segment_file(path: Path, name: re.Match[str], image: bytes | None = None) -> SegmentFile:
    return SegmentFile(path, int(name[1]), int(name[2]), int(name[3]), name[4], name[5], not name[6], image)
