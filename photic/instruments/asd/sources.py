"""The two ways in: a FieldSpec's TCP link, and a folder of saved files."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

from photic.drivers.fieldspec import FieldSpec
from photic.drivers.fieldspec_protocol import Refused
from photic.drivers.folder import FolderFollower
from photic.drivers.transport import Link, open_link
from photic.errors import DeviceError, PhoticError, describe
from photic.formats.asd.binary import has_signature
from photic.formats.asd.files import is_named_like_spectrum, read_spectrum
from photic.instruments.asd.measuring import Connection, Measuring
from photic.instruments.base import Cancelled, Feed, Session
from photic.pipelines.asd import records
from photic.pipelines.asd.settings import AsdSettings

PLACEHOLDER_ADDRESS = "tcp://HOST:8080"

_POLL_S = 0.05
_HEARTBEAT_S = 1.0
_CONNECT_WAIT_S = 15.0
_MAX_SAVED_BYTES = 2 << 20
_FILES_PER_S = 200
_LEDGER = "followed-files.jsonl"


class Spectrometer:
    """Owns the link. Its source listens for the trigger, and lends the link to commands."""

    def __init__(self, settings: Callable[[], AsdSettings]) -> None:
        self._settings = settings
        self._lock = threading.Lock()
        self._connection: Connection | None = None

    def run(self, feed: Feed) -> None:
        def pause(seconds: float) -> None:
            feed.wait(seconds)
            if feed.stopping:
                raise Cancelled

        with suppress(Cancelled), self._open() as link:
            device = FieldSpec(link, lambda: pause(0))
            device.start()
            if self._settings().shutter:
                _open_shutter(device)
            self._check_calibration(device.identity.serial)
            feed.connected(f"FieldSpec {device.identity.serial}", **asdict(device.identity))
            self._connection = connection = Connection(device)
            try:
                self._listen(connection, feed, pause)
            finally:
                with self._lock:
                    self._connection = None
                    device.failure = device.failure or "The link was closed."

    def _open(self) -> closing[Link]:
        if (address := self._settings().address or PLACEHOLDER_ADDRESS) == PLACEHOLDER_ADDRESS:
            raise DeviceError("Put the FieldSpec's own address in place of HOST in the configuration.")
        return open_link(address)

    def _check_calibration(self, serial: int) -> None:
        if (files := self._settings().radiometry) and (own := read_spectrum(files.response).serial) != serial:
            raise PhoticError(f"{files.response.name} calibrates instrument {own}, but this one is {serial}.")

    def _listen(self, connection: Connection, feed: Feed, pause: Callable[[float], None]) -> None:
        device, heard_s = connection.device, time.monotonic()
        while True:
            pause(_POLL_S)
            if not self._lock.acquire(timeout=_POLL_S):
                continue
            try:
                if device.failure:
                    raise DeviceError(device.failure)
                device.check_cancelled = lambda: pause(0)
                if device.was_triggered():
                    self._on_trigger(Measuring(connection, self._settings(), feed.record, pause))
                elif time.monotonic() - heard_s > _HEARTBEAT_S:
                    with suppress(Refused):  # Any answer shows that it is there.
                        device.version()
                    heard_s = time.monotonic()
            finally:
                self._lock.release()

    def _on_trigger(self, measuring: Measuring) -> None:
        """Without a white reference it still keeps the counts, as the operator cannot see a refusal."""
        settings = measuring.settings
        measuring.record(records.TRIGGER, {"outcome": "measuring" if settings.trigger else "switched off"})
        try:
            if settings.trigger:
                measuring.view("target", settings.spectra, settings.scans)
        except DeviceError:
            raise
        except PhoticError as error:
            measuring.record(records.TRIGGER, {"outcome": f"failed: {error}", "has_failed": True})
        measuring.connection.device.arm_trigger()

    @contextmanager
    def lend(self, session: Session) -> Iterator[Measuring]:
        connection = self._wait_for_link(session)
        device = connection.device
        try:
            device.check_cancelled = lambda: session.sleep(0)
            try:
                yield Measuring(connection, self._settings(), session.record, session.sleep)
            finally:
                # By now the probe may point elsewhere, so a press is not made up for.
                if not device.failure and device.was_triggered():
                    session.record(records.TRIGGER, {"outcome": "ignored during a command"})
                    device.arm_trigger()
        except DeviceError as error:
            device.failure = str(error)
            raise
        finally:
            self._lock.release()

    def _wait_for_link(self, session: Session) -> Connection:
        """Returns holding the lock."""
        deadline_s = time.monotonic() + _CONNECT_WAIT_S
        while True:
            if self._lock.acquire(timeout=_POLL_S):
                if self._connection and not self._connection.device.failure:
                    return self._connection
                self._lock.release()
                if time.monotonic() > deadline_s:
                    raise PhoticError("The FieldSpec is not connected. See `photic status`.")
            session.sleep(_POLL_S)

    def make_safe(self) -> None:
        settings = self._settings()
        if settings.address and settings.shutter:
            # If it cannot be reached now, the next connection opens the shutter.
            with suppress(DeviceError, Refused), self._open() as link:
                device = FieldSpec(link)
                device.skip_greeting()
                device.set_shutter(is_closed=False)


def _open_shutter(device: FieldSpec) -> None:
    try:
        device.set_shutter(is_closed=False)
    except Refused as error:
        raise DeviceError(f"{error} If it has no shutter, set shutter = false.") from None


def follow_folder(folder: Path, feed: Feed) -> None:
    with FolderFollower(folder, feed.folder / _LEDGER) as follower:
        feed.connected(f"the folder {folder}")
        while not feed.stopping:
            for path in follower.poll():
                if feed.stopping:
                    return
                _record_file(path, path.relative_to(folder).as_posix().encode(errors="replace"), feed)
                feed.wait(1 / _FILES_PER_S)  # A memory card's worth at once must not flood the journal.
            feed.wait(follower.rest_s)


def _record_file(path: Path, name: bytes, feed: Feed) -> None:
    try:
        with path.open("rb") as file:
            content = file.read(_MAX_SAVED_BYTES + 1)
    except (FileNotFoundError, PermissionError) as error:
        feed.gap("bad_file", describe(error))
        return
    is_original = path.suffix.lower() not in (".txt", ".ref", ".rad", ".irr", ".ill", ".raw")
    if not is_original:  # ViewSpec's results repeat a measurement, and calibrations are none.
        return
    if has_signature(content) and len(content) <= _MAX_SAVED_BYTES:
        feed.record(records.FILE, name + b"\0" + content)
    elif is_named_like_spectrum(path.name):
        feed.gap("bad_file", f"{name.decode()} is not an ASD spectrum.")
