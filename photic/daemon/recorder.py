"""The journal's one writer. Appending never waits for the disk, nor for processing."""

import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from photic.errors import describe
from photic.formats.atomic import sync_folder
from photic.formats.journal import encode_head
from photic.formats.record import CLOCK_STEP, GAP, SETTINGS, STATION, Payload, Record, encode_payload
from photic.formats.store import Store

log = logging.getLogger(__name__)

_SYNC_S = 0.5
_RETRY_S = 1.0
_FILE_BYTES = 32 << 20
_FILE_S = 3600
_UNSYNCED_BYTES = 96 << 20
_UNPROCESSED_BYTES = 32 << 20
_RECORD_OVERHEAD_BYTES = 250
_CLOCK_STEP_NS = 500_000_000

Clock = Callable[[], tuple[int, int]]


def system_clock() -> tuple[int, int]:
    """UTC and monotonic nanoseconds, read close enough together that a pause is not taken for a step."""
    while True:
        before_ns, utc_ns, after_ns = time.monotonic_ns(), time.time_ns(), time.monotonic_ns()
        if after_ns - before_ns < _CLOCK_STEP_NS // 10:
            return utc_ns, after_ns


def _size(record: Record) -> int:
    return len(record.payload) + _RECORD_OVERHEAD_BYTES


class Recorder:
    def __init__(self, store: Store, clock: Clock = system_clock) -> None:
        self.run, self.next_seq = store.next_position()
        self.synced_seq = self.next_seq
        """Every record before this one is on the disk, or has been counted as lost."""
        self.error = ""
        """Why the disk refuses records at present."""
        self._store = store
        self._clock = clock
        self._clock_offset_ns: int | None = None
        self._lock = threading.RLock()
        self._appended = threading.Condition(self._lock)
        self._synced = threading.Condition(self._lock)
        self._wake_writer = threading.Event()
        self._unsynced: list[Record] = []
        self._unsynced_bytes = 0
        self._unprocessed: deque[Record] = deque()
        self._unprocessed_bytes = 0
        self._dropped = 0
        self._is_closed = False
        self._file: _JournalFile | None = None
        self._writer = threading.Thread(target=self._write_for_ever, name="journal", daemon=True)
        self._writer.start()

    def append(self, source: str, kind: str, payload: Payload = b"") -> Record:
        content = encode_payload(payload)
        with self._lock:
            utc_ns, monotonic_ns = self._clock()
            previous_ns, self._clock_offset_ns = self._clock_offset_ns, utc_ns - monotonic_ns
            if (
                previous_ns is not None
                and abs(step_ns := self._clock_offset_ns - previous_ns) > _CLOCK_STEP_NS
            ):
                self._add(STATION, CLOCK_STEP, encode_payload({"step_ns": step_ns}), utc_ns, monotonic_ns)
            return self._add(source, kind, content, utc_ns, monotonic_ns)

    def _add(self, source: str, kind: str, payload: bytes, utc_ns: int, monotonic_ns: int) -> Record:
        record = Record(source, kind, payload, utc_ns, monotonic_ns, self.next_seq, self.run)
        self.next_seq += 1
        if self._unsynced_bytes < _UNSYNCED_BYTES or kind == SETTINGS:
            self._unsynced.append(record)
            self._unsynced_bytes += _size(record)
            if self._unsynced_bytes > _UNSYNCED_BYTES // 8:
                self._wake_writer.set()
        else:
            self._dropped += 1
        self._unprocessed.append(record)
        self._unprocessed_bytes += _size(record)
        while self._unprocessed_bytes > _UNPROCESSED_BYTES and len(self._unprocessed) > 1:
            self._unprocessed_bytes -= _size(self._unprocessed.popleft())
        self._appended.notify()
        return record

    def follow(self, seq: int) -> Iterator[Record]:
        """Every record from `seq` until the close: from memory, or from the disk after falling behind."""
        while True:
            with self._lock:
                self._appended.wait_for(lambda: seq < self.next_seq or self._is_closed)  # noqa: B023
                oldest = self._unprocessed[0].seq if self._unprocessed else self.next_seq
                record = self._unprocessed.popleft() if self._unprocessed and seq == oldest else None
                self._unprocessed_bytes -= _size(record) if record else 0
            if record:
                yield record
                seq += 1
            elif seq < oldest:
                self.sync(oldest)
                yield from self._store.records(seq, oldest)
                seq = oldest
            else:
                return

    def sync(self, seq: int) -> None:
        """Wait until the records before `seq` are on the disk, or the disk has failed."""
        with self._lock:
            while self.synced_seq < seq and not self.error and self._writer.is_alive():
                self._wake_writer.set()
                self._synced.wait(_SYNC_S)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._appended.notify_all()
        self._wake_writer.set()
        self._writer.join()

    @property
    def is_writing(self) -> bool:
        return self._writer.is_alive()

    def _write_for_ever(self) -> None:
        is_last = False
        while not is_last:
            self._wake_writer.wait(_SYNC_S)
            self._wake_writer.clear()
            with self._lock:
                records, end_seq, is_last = self._unsynced.copy(), self.next_seq, self._is_closed
            try:
                self._write(records)
            except OSError as error:
                self._note_failure(describe(error))
                time.sleep(0 if is_last else _RETRY_S)
            else:
                self._note_success(records, end_seq)
        if self._file:
            self._file.close()

    def _write(self, records: list[Record]) -> None:
        if not records:
            return
        if self._file and self._file.is_full(records[0]):
            self._file.close()
            self._file = None
        self._file = self._file or _JournalFile(self._store.journal_path(records[0]), records[0])
        try:
            self._file.write(records)
            for record in records:
                if record.kind == SETTINGS:
                    self._store.copy_settings(record)
        except OSError:  # After a failed sync nothing says what the file holds, so the retry takes a new one.
            self._file.abandon()
            self._file = None
            raise

    def _note_failure(self, reason: str) -> None:
        with self._lock:
            is_new, self.error = not self.error, reason
            self._synced.notify_all()
            if is_new:
                self.append(STATION, GAP, {"reason": "disk_failed", "count": 0, "detail": reason})
        if is_new:
            log.error("The journal cannot be written (%s). Processing goes on; free some space.", reason)

    def _note_success(self, records: list[Record], end_seq: int) -> None:
        with self._lock:
            del self._unsynced[: len(records)]
            self._unsynced_bytes -= sum(map(_size, records))
            self.synced_seq = end_seq
            if self.error or self._dropped:
                gap = {
                    "reason": "not_journalled",
                    "count": self._dropped,
                    "detail": self.error or "slow disk",
                }
                self.error, self._dropped = "", 0
                self.append(STATION, GAP, gap)
            self._synced.notify_all()


class _JournalFile:
    def __init__(self, path: Path, first: Record) -> None:
        self._path = path
        self._opened_ns = first.monotonic_ns
        self._synced_bytes = 0
        self._file: BinaryIO = path.open("ab")

    def is_full(self, next_record: Record) -> bool:
        return self._synced_bytes > _FILE_BYTES or next_record.monotonic_ns - self._opened_ns > _FILE_S * 1e9

    def write(self, records: list[Record]) -> None:
        for record in records:
            self._file.write(encode_head(record))
            self._file.write(record.payload)
        self._file.flush()
        os.fsync(self._file.fileno())
        if not self._synced_bytes:
            sync_folder(self._path.parent)
        self._synced_bytes = self._file.tell()

    def close(self) -> None:
        self._file.close()

    def abandon(self) -> None:
        """Give back the space of what was not synced: those records are still in memory."""
        with suppress(OSError):
            self._file.close()
        with suppress(OSError):
            if self._synced_bytes:
                os.truncate(self._path, self._synced_bytes)
            else:
                self._path.unlink()
