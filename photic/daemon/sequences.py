"""Run an instrument's commands, one at a time, each cancellable and journalled."""

import itertools
import logging
import queue
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from photic.daemon.commands import CANCEL, parse_command
from photic.daemon.processing import Processing
from photic.daemon.recorder import Recorder
from photic.errors import PhoticError, describe
from photic.formats.record import CANCELLED, COMMAND, DONE, FAILED, PHASE, STATION, Payload
from photic.formats.table import Table
from photic.instruments.base import Cancelled, Command
from photic.settings import Settings

log = logging.getLogger(__name__)

RUNNING = "running"
_REMEMBERED = 50
_POLL_S = 0.1


class Sequencer:
    def __init__(
        self,
        commands: Mapping[str, Command],
        folder: Path,
        recorder: Recorder,
        processing: Processing,
        update_settings: Callable[..., None],
    ) -> None:
        self.commands = commands
        self.folder = folder
        self.recorder = recorder
        self.processing = processing
        self.update_settings = update_settings
        self._jobs: dict[int, _Job] = {}
        self._latest: _Job | None = None
        self._ids = itertools.count(recorder.run << 32)  # Not to be mistaken for those of an earlier run.
        self._lock = threading.Lock()

    @property
    def is_busy(self) -> bool:
        return self._latest is not None and self._latest.state == RUNNING

    def start(self, words: Sequence[str], base: Path, *, is_scheduled: bool = False) -> dict[str, Any]:
        if [word.lower() for word in words] == [CANCEL]:
            cancelled = self._latest.name if self._latest and self.is_busy else "nothing"
            self.cancel()
            return {"id": None, "name": CANCEL, "state": DONE, "result": {"cancelled": cancelled}}
        name, arguments = parse_command(self.commands, words, base)
        command = self.commands[name]
        with self._lock:
            ahead = self._latest if self.is_busy and not command.interrupts else None
            if ahead and not ahead.is_scheduled:  # An operator's command does wait for a scheduled one.
                raise PhoticError(f"'{ahead.name}' is still running. Wait for it, or send 'cancel'.")
            job = _Job(self, next(self._ids), name, is_scheduled)
            job.thread = threading.Thread(
                target=job.run, args=(command, arguments, ahead), name=name, daemon=True
            )
            if not command.interrupts:
                self._latest = job
            finished = [number for number, old in self._jobs.items() if old.state != RUNNING]
            for number in finished[:-_REMEMBERED]:
                del self._jobs[number]
            self._jobs[job.id] = job
            job.thread.start()
        return job.status()

    def outcome(self, job_id: int) -> dict[str, Any]:
        if job_id not in self._jobs:
            raise PhoticError("The instrument restarted while the command ran. See its events.")
        return self._jobs[job_id].status()

    def status(self) -> dict[str, Any] | None:
        return self._latest.status() if self._latest else None

    def cancel(self, wait_s: float = 0.0) -> None:
        jobs = list(self._jobs.values())
        for job in jobs:
            job.cancelled.set()
        for job in jobs:
            job.thread.join(wait_s)


class _Job:
    """One command as it runs, and its `Session`."""

    thread: threading.Thread

    def __init__(self, owner: Sequencer, job_id: int, name: str, is_scheduled: bool) -> None:
        self.is_scheduled = is_scheduled
        self.id = job_id
        self.name = name
        self.state = RUNNING
        self.folder = owner.folder
        self.update_settings = owner.update_settings
        self.cancelled = threading.Event()
        self._owner = owner
        self._phase = ""
        self._error = ""
        self._result: Mapping[str, Any] = {}

    def status(self) -> dict[str, Any]:
        outcome = {"state": self.state, "phase": self._phase, "error": self._error, "result": self._result}
        return {"id": self.id, "name": self.name, **outcome}

    def record(self, kind: str, payload: Payload) -> None:
        self._owner.recorder.append(STATION, kind, payload)

    def phase(self, name: str, /, **details: Any) -> None:
        self._phase = name
        self.record(PHASE, {**details, "sequence": self.name, "phase": name})

    def sleep(self, seconds: float) -> None:
        if self.cancelled.wait(seconds):
            raise Cancelled

    @contextmanager
    def results(self, stream: str, timeout_s: float) -> Iterator[Iterator[Table]]:
        with self._owner.processing.tap(stream) as tables:
            yield iter(lambda: self._next_table(tables, stream, timeout_s), None)

    def _next_table(self, tables: queue.Queue[Table], stream: str, timeout_s: float) -> Table:
        deadline_s = time.monotonic() + timeout_s
        while True:
            self.sleep(0)
            try:
                return tables.get(timeout=_POLL_S)
            except queue.Empty:
                if time.monotonic() > deadline_s:
                    raise PhoticError(
                        f"No {stream} came in {timeout_s:g} s. Check `photic status`."
                    ) from None

    def run(self, command: Command, arguments: Settings, ahead: "_Job | None") -> None:
        if ahead:
            self._phase = f"waiting for the scheduled {ahead.name}"
            ahead.thread.join()
            self._phase = ""
        self.record(COMMAND, {"name": self.name, "arguments": arguments.model_dump(mode="json")})
        try:
            self.sleep(0)
            self._result = command.run(self, arguments) or {}
            end = DONE
        except Cancelled:
            end = CANCELLED
        except Exception as error:
            end, self._error = FAILED, describe(error)
            is_bug = not isinstance(error, PhoticError | OSError)
            log.warning("%s failed: %s", self.name, self._error, exc_info=is_bug)
        self.phase(end, **({"error": self._error} if self._error else {}))
        self._owner.recorder.sync(self._owner.recorder.next_seq)  # "Done" then means that it can be exported.
        self.state = end
