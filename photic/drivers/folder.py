"""Follow a folder in which another program saves files.

The folder is polled, because change notifications miss what arrives on a network share.
"""

import json
import os
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple, Self

from photic.errors import DeviceError, describe

# The journal is synced every second, so by this time a file's record is on the disk.
_DURABLE_AFTER_S = 5.0
_REST_PER_LISTING, _LEAST_REST_S, _MOST_REST_S = 10, 0.5, 10.0


class _Version(NamedTuple):
    modified_ns: int
    name: str
    size: int


class FolderFollower:
    """Offers each file under `folder` once it has stopped changing, and again if it is rewritten.

    The `ledger` file remembers, across restarts, which files were taken. An entry is written some
    seconds late, so a crash may offer the last files twice, and never loses one.
    """

    def __init__(self, folder: Path, ledger: Path, *, pattern: str = "*", settle_s: float = 1.0) -> None:
        self._folder = folder
        self._ledger = ledger
        self._pattern = pattern.lower()
        self._settle_s = settle_s
        self._taken = _read_ledger(ledger)
        self._unwritten: deque[tuple[float, _Version]] = deque()
        self._first_seen_s: dict[_Version, float] = {}
        self.rest_s = _LEAST_REST_S
        """How long to wait between polls, so that listing a large folder does not take a whole core."""

    def __enter__(self) -> Self:
        self._list()
        return self

    def __exit__(self, *_: object) -> None:
        self._write_ledger(taken_before_s=float("inf"))

    def poll(self) -> Iterator[Path]:
        """The new files, oldest first. One counts as taken when the loop comes back for the next."""
        now_s = time.monotonic()
        self._first_seen_s = {
            version: self._first_seen_s.get(version, now_s)
            for version in self._list()
            if version not in self._taken
        }
        self.rest_s = min(max(_REST_PER_LISTING * (time.monotonic() - now_s), _LEAST_REST_S), _MOST_REST_S)
        self._write_ledger(now_s - _DURABLE_AFTER_S)
        for version, first_seen_s in sorted(self._first_seen_s.items()):
            if now_s - first_seen_s >= self._settle_s:
                yield self._folder / version.name
                self._taken.add(version)
                self._unwritten.append((time.monotonic(), version))

    def _list(self) -> list[_Version]:
        try:
            return list(self._walk(self._folder, ""))
        except OSError as error:
            raise DeviceError(f"Cannot follow the folder: {describe(error)}") from error

    def _walk(self, folder: Path, prefix: str) -> Iterator[_Version]:
        with os.scandir(folder) as entries:
            visible = [entry for entry in entries if not entry.name.startswith(".")]
        for entry in visible:
            # It may be renamed under us, or be one of the system's own folders on a memory card.
            with suppress(FileNotFoundError, PermissionError):
                if entry.is_dir(follow_symlinks=False):
                    yield from self._walk(Path(entry.path), f"{prefix}{entry.name}/")
                elif entry.is_file() and fnmatch(entry.name.lower(), self._pattern):
                    status = entry.stat()
                    if status.st_size:
                        yield _Version(status.st_mtime_ns, prefix + entry.name, status.st_size)

    def _write_ledger(self, taken_before_s: float) -> None:
        lines = []
        while self._unwritten and self._unwritten[0][0] <= taken_before_s:
            # The newline comes first, so that an entry torn by a crash spoils no other.
            lines.append(b"\n" + json.dumps(self._unwritten.popleft()[1]).encode())
        if lines:
            with self._ledger.open("ab") as ledger:
                ledger.writelines(lines)


def _read_ledger(ledger: Path) -> set[_Version]:
    taken = set()
    for line in ledger.read_bytes().splitlines() if ledger.exists() else []:
        with suppress(ValueError, TypeError):
            taken.add(_Version(*json.loads(line)))
    return taken
