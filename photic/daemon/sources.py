"""A thread for each source, which reconnects for ever."""

import logging
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from photic.errors import PhoticError, describe
from photic.formats.record import CONNECTED, GAP, Payload
from photic.instruments.base import Source

log = logging.getLogger(__name__)

_FIRST_RETRY_S = 0.1
_LONGEST_RETRY_S = 1.0

Append = Callable[[str, str, Payload], object]


class SourceFeed:
    """The `Feed` of one source, and its state."""

    def __init__(self, name: str, source: Source, folder: Path, append: Append) -> None:
        self.name = name
        self.folder = folder
        self.state = "connecting"
        self.detail = ""
        self._source = source
        self._append = append
        self._stop = threading.Event()
        self._records = 0
        self._last_record_s = time.monotonic()
        self._thread = threading.Thread(target=self._run_for_ever, name=name, daemon=True)

    @property
    def stopping(self) -> bool:
        return self._stop.is_set()

    def wait(self, seconds: float) -> None:
        self._stop.wait(seconds)

    def connected(self, identity: str, **details: Any) -> None:
        self._append(self.name, CONNECTED, {"identity": identity, **details})
        self.state, self.detail = "connected", identity
        log.info("%s connected: %s", self.name, identity)

    def record(self, kind: str, payload: Payload) -> None:
        self._append(self.name, kind, payload)
        self._records += 1
        self._last_record_s = time.monotonic()

    def gap(self, reason: str, detail: str = "", *, count: int = 1, **details: Any) -> None:
        self._append(self.name, GAP, {"reason": reason, "count": count, "detail": detail, **details})

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stop.set()

    def join(self, timeout_s: float) -> bool:
        self._thread.join(timeout_s)
        return not self._thread.is_alive()

    def status(self) -> dict[str, Any]:
        quiet_s = round(time.monotonic() - self._last_record_s, 1)
        return {"state": self.state, "detail": self.detail, "records": self._records, "quiet_s": quiet_s}

    def _run_for_ever(self) -> None:
        retry_s = _FIRST_RETRY_S
        while not self.stopping:
            started_s = time.monotonic()
            try:
                self._source(self)
            except Exception as error:
                self._note_failure(error)
            is_flapping = time.monotonic() - started_s < 10 * _LONGEST_RETRY_S
            retry_s = min(2 * retry_s, _LONGEST_RETRY_S) if is_flapping else _FIRST_RETRY_S
            self.wait(retry_s)

    def _note_failure(self, error: Exception) -> None:
        """One outage is one gap and one log line, however many attempts it takes."""
        if self.state != "disconnected" and not self.stopping:
            self.gap("disconnected", describe(error))
            log.warning(
                "%s: %s", self.name, describe(error), exc_info=not isinstance(error, PhoticError | OSError)
            )
        self.state, self.detail = "disconnected", describe(error)


class _Probe(SourceFeed):
    def connected(self, identity: str, **details: Any) -> None:
        self.state, self.detail = "connected", identity
        self.stop()

    def _note_failure(self, error: Exception) -> None:
        if self.state != "connected":
            self.state, self.detail = "disconnected", describe(error)
        self.stop()


def probe(name: str, source: Source, folder: Path, timeout_s: float = 20.0) -> tuple[bool, str]:
    """Try a source once, recording nothing. Returns whether it answered, and its identity or the fault."""
    feed = _Probe(name, source, folder, lambda *_: None)
    feed.start()
    feed.join(timeout_s)
    feed.stop()
    return feed.state == "connected", feed.detail or f"no answer in {timeout_s:g} s"
