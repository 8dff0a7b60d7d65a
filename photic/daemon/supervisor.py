"""Keep one instrument's process running, for ever."""

import itertools
import logging
import queue
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from photic.daemon.channel import Child
from photic.daemon.config import InstrumentConfig, Storage
from photic.daemon.replies import value_of
from photic.errors import PhoticError
from photic.formats.message import Position
from photic.pipelines.base import EVENTS

log = logging.getLogger(__name__)

_FIRST_RESTART_S = 0.1
_LONGEST_RESTART_S = 10.0
_STEADY_S = 10.0
_HUNG_S = 120.0
_STOP_S = 35.0
_REQUEST_S = 10.0
_RATE_WINDOW_S = 10.0


class Supervisor:
    def __init__(
        self,
        name: str,
        config: InstrumentConfig,
        data: Path,
        storage: Storage,
        publish: Callable[[list[bytes], Position], None],
    ) -> None:
        self.name = name
        self.config = config
        self._start = {"config": config.model_dump_json(), "data": str(data), "storage": storage.model_dump()}
        self._publish = publish
        self._simulated = config.build_settings().simulated
        self._child: Child | None = None
        self._status: dict[str, Any] = {"state": "starting", "detail": ""}
        self._row_history: deque[tuple[float, dict[str, int]]] = deque()
        self._rows_per_s: dict[str, float] = {}
        self._restarts = 0
        self._deadline_s = float("inf")
        self._numbers = itertools.count()
        self._waiting: dict[int, queue.SimpleQueue[bytes]] = {}
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run_for_ever, name=name, daemon=True)
        self._thread.start()

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def status(self) -> dict[str, Any]:
        child = self._child
        return {
            "kind": self.config.kind,
            "simulated": self._simulated,
            "pid": child and child.process.pid,
            "restarts": self._restarts,
            "sources": {},
            "losses": {},
            "rows_per_s": self._rows_per_s,
            **self._status,
        }

    def request(self, operation: str, **arguments: Any) -> Any:
        number = next(self._numbers)
        replies = self._waiting[number] = queue.SimpleQueue()
        try:
            if (child := self._child) is None:
                raise queue.Empty
            child.channel.send([number, operation, arguments])
            return value_of(msgspec.json.decode(replies.get(timeout=_REQUEST_S)))
        except queue.Empty:
            raise PhoticError(f"{self.name} is not answering. Check `photic status`.") from None
        finally:
            del self._waiting[number]

    def sync(self) -> None:
        """Have the worker, if it runs, put all its records on the disk."""
        with suppress(PhoticError):
            self.request("sync")

    def end_if_hung(self) -> None:
        if (child := self._child) and time.monotonic() > self._deadline_s:
            log.error("%s hangs, and is killed.", self.name)
            self._deadline_s = float("inf")
            child.process.kill()

    def stop(self) -> None:
        self._stop.set()
        if child := self._child:
            self._deadline_s = time.monotonic() + _STOP_S
            child.channel.finish()

    def join(self) -> None:
        while self.is_alive:
            self.end_if_hung()
            self._thread.join(0.1)

    def _run_for_ever(self) -> None:
        delay_s, exit_status = _FIRST_RESTART_S, 0
        while not self._stop.is_set():
            started_s = time.monotonic()
            exit_status = self._run_once()
            if not self._stop.is_set():
                is_steady = time.monotonic() - started_s > _STEADY_S or "run" in self._status
                delay_s = _FIRST_RESTART_S if is_steady else min(2 * delay_s, _LONGEST_RESTART_S)
                log.warning("%s ended with status %d, and restarts.", self.name, exit_status)
                self._restarts += 1
                if self._status["state"] != "failed":
                    self._status = {"state": "restarting", "detail": f"it ended with status {exit_status}"}
                self._stop.wait(delay_s)
        if exit_status != 0:  # A killed worker may have left a pump on. A start makes the hardware safe.
            self._run_once()

    def _run_once(self) -> int:
        try:
            child = Child("photic.daemon.worker", self.name)
        except OSError as error:
            self._status = {"state": "failed", "detail": str(error)}
            return 1
        child.channel.send(self._start)
        self._row_history.clear()
        self._child, self._deadline_s = child, time.monotonic() + _HUNG_S
        if self._stop.is_set():
            self.stop()
        while (report := child.channel.receive()) is not None:
            self._take(report)
        self._child, self._rows_per_s = None, {}
        return child.close(_STOP_S)

    def _take(self, report: list[Any]) -> None:
        match report:
            case ["message", run, seq, frames]:
                self._publish(frames, (run, seq))
            case ["reply", number, reply]:
                with suppress(KeyError):
                    self._waiting[number].put(reply)
            case ["status", status]:
                self._status = msgspec.json.decode(status)
                self._measure_rates(self._status.get("rows", {}))
                if not self._stop.is_set():
                    self._deadline_s = time.monotonic() + _HUNG_S

    def _measure_rates(self, rows: dict[str, int]) -> None:
        now_s, rows = time.monotonic(), {name: count for name, count in rows.items() if name != EVENTS.name}
        self._row_history.append((now_s, rows))
        while now_s - self._row_history[0][0] > _RATE_WINDOW_S:
            self._row_history.popleft()
        then_s, earlier = self._row_history[0]
        span_s = max(now_s - then_s, 1.0)
        self._rows_per_s = {name: round((n - earlier.get(name, 0)) / span_s, 2) for name, n in rows.items()}
