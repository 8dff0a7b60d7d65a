"""How this user's commands find the stations that run on this machine."""

import hashlib
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import platformdirs
import psutil

from photic.daemon.access import Credentials
from photic.errors import PhoticError, UsageError, describe
from photic.formats.atomic import write_atomically

log = logging.getLogger(__name__)


class Entry(msgspec.Struct):
    data: str
    config: str
    publish: str
    control: str
    credentials: Credentials
    pid: int = msgspec.field(default_factory=os.getpid)
    program: str = msgspec.field(default_factory=lambda: psutil.Process().name())

    @property
    def is_running(self) -> bool:
        try:
            process = psutil.Process(self.pid)
            return process.name() == self.program and process.status() != psutil.STATUS_ZOMBIE
        except psutil.Error:
            return False


def _folder() -> Path:
    return Path(os.environ.get("PHOTIC_HOME") or platformdirs.user_state_dir("photic")) / "stations"


@contextmanager
def registered(entry: Entry) -> Iterator[None]:
    """The copy in the data folder serves other users who may read it, such as root."""
    name = hashlib.sha256(entry.data.encode()).hexdigest()[:16]
    paths = [_folder() / f"{name}.json", Path(entry.data) / "running.json"]
    for path in paths:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, msgspec.json.encode(entry), private=True)
        except OSError as error:
            log.warning("Commands may need --station %s: %s", entry.publish, describe(error))
    try:
        yield
    finally:
        for path in paths:
            with suppress(OSError):
                path.unlink()


def _read(paths: list[Path]) -> list[Entry]:
    entries = {}
    for path in paths:
        with suppress(OSError, msgspec.DecodeError):
            entry = msgspec.json.decode(path.read_bytes(), type=Entry)
            entries[entry.data] = entry
    return [entry for entry in entries.values() if entry.is_running]


def running_stations() -> list[Entry]:
    return _read(sorted(_folder().glob("*.json")))


def find_station(station: Path | str | None) -> Entry:
    """By its data folder or its configuration file; or, given neither, the only one that runs."""
    if station is not None:
        path = Path(station).resolve()
        entries = [*_read([path / "running.json"]), *running_stations()]
        for entry in entries:
            if path in (Path(entry.data).resolve(), Path(entry.config).resolve()):
                return entry
        raise PhoticError(f"No station is running from {station}. Start it with `photic run CONFIG`.")
    entries = running_stations()
    if len(entries) > 1:
        folders = ", ".join(entry.data for entry in entries)
        raise UsageError(f"Several stations are running. Choose one with --station: {folders}")
    if not entries:
        raise PhoticError("No station is running. Start one with `photic run CONFIG` or `photic demo`.")
    return entries[0]
