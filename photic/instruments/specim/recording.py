"""Frames to an ENVI file, whose header and journal records never claim a line that is not on the disk."""

import os
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from photic.formats.atomic import write_atomically
from photic.formats.envi import bil_header
from photic.formats.lumo import LOST_LINES_KEY
from photic.instruments.base import Feed
from photic.instruments.specim.scan_store import check_space
from photic.pipelines.specim.pipeline import LINES

_SYNC_S = 0.25


class Written(NamedTuple):
    lines: int = 0
    lost: int = 0
    incidents: int = 0
    last_utc_ns: int = 0


OnSync = Callable[[Written, Written], None]
"""Called with what was on the disk before, and what is now."""


class Recording:
    """One thread adds lines, and another syncs them, so the disk is never idle while frames wait."""

    def __init__(
        self,
        header_path: Path,
        shape: tuple[int, int],
        fields: Mapping[str, Any],
        on_sync: OnSync | None = None,
        kept_lines: int = 0,
    ) -> None:
        """`kept_lines` of an existing file stay, and the recording goes on after them."""
        self.fields = dict(fields)
        self.written = self._synced = Written(kept_lines)
        self._header_path, self._shape, self._on_sync = header_path, shape, on_sync
        self._line_bytes = 2 * shape[0] * shape[1]
        header_path.parent.mkdir(parents=True, exist_ok=True)
        self._file = header_path.with_suffix(".raw").open("r+b" if kept_lines else "wb", buffering=0)
        self._file.truncate(kept_lines * self._line_bytes)
        self._failure: Exception | None = None
        self._closing = threading.Event()
        self._syncer = threading.Thread(target=self._keep_synced, name="frames", daemon=True)

    def __enter__(self) -> Self:
        self._syncer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._syncer.join()
        with self._file:
            self._file.truncate(self.written.lines * self._line_bytes)
            self._sync(self.written)

    def add(self, line: int, counts: np.ndarray, utc_ns: int) -> None:
        """Write frames from `line` on. Lines that are passed over were lost, and read as zeros."""
        if self._failure:
            raise self._failure
        self._file.seek(line * self._line_bytes)
        left = counts.data.cast("B")
        while left:
            left = left[self._file.write(left) :]
        self._advance(line, counts.nbytes // self._line_bytes, utc_ns)

    def lose_until(self, line: int, utc_ns: int) -> None:
        self._file.truncate(line * self._line_bytes)
        self._advance(line, 0, utc_ns)

    def _advance(self, line: int, count: int, utc_ns: int) -> None:
        lines, lost, incidents, _ = self.written
        self.written = Written(line + count, lost + line - lines, incidents + (line > lines), utc_ns)

    def _keep_synced(self) -> None:
        try:
            while not self._closing.wait(_SYNC_S):
                if self.written != self._synced:
                    self._sync(self.written)
                    check_space(self._header_path.parent)
        except Exception as error:  # The adding thread raises it.
            self._failure = error

    def _sync(self, written: Written) -> None:
        os.fsync(self._file.fileno())
        fields = dict(self.fields)
        if LOST_LINES_KEY in fields:
            fields |= {LOST_LINES_KEY: written.lost, "errors": ["recover" if written.lost else "none"]}
        write_atomically(self._header_path, bil_header((written.lines, *self._shape), np.uint16, fields))
        before, self._synced = self._synced, written
        if self._on_sync and written.lines > before.lines:
            self._on_sync(before, written)


def journal_lines(feed: Feed, scan: Mapping[str, Any]) -> OnSync:
    """Point the journal to each synced stretch. `scan` is what every such record repeats."""

    def announce(before: Written, now: Written) -> None:
        if lost := now.lost - before.lost:
            feed.gap(
                "lost_lines", f"among lines {before.lines} to {now.lines - 1} of {scan['header']}", count=lost
            )
        stretch = {"first": before.lines, "count": now.lines - before.lines, "last_utc_ns": now.last_utc_ns}
        feed.record(LINES, {**scan, **stretch})

    return announce
