"""The process of one instrument: its sources, journal, pipeline and commands."""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import filelock

from photic.daemon.channel import Channel, connect_to_parent
from photic.daemon.commands import describe_commands
from photic.daemon.config import InstrumentConfig, Storage
from photic.daemon.live_settings import LiveSettings
from photic.daemon.processing import Processing
from photic.daemon.recorder import Recorder
from photic.daemon.replies import reply_of
from photic.daemon.schedule import Timetable
from photic.daemon.sequences import Sequencer
from photic.daemon.sources import SourceFeed
from photic.errors import PhoticError, describe
from photic.formats.message import Message, encode_message
from photic.formats.record import STATION, STOP, TICK, encode_json
from photic.formats.store import Store

log = logging.getLogger("photic.worker")

_STOP_TIMEOUT_S = 30.0
_BEAT_S = 0.25
_DEVICE_STOP_S = 8.0
_SETTLE_S = 10.0


class Worker:
    def __init__(self, channel: Channel, name: str, config: InstrumentConfig, data: Path, storage: Storage):
        self._channel = channel
        self._config = config
        self._storage = storage
        self._store = Store(data / name)
        self._stop = threading.Event()
        self._feeds: list[SourceFeed] = []
        self._is_resting = True
        self._woken_s = 0.0
        self._handlers: dict[str, Callable[..., Any]] = {}

    def run(self) -> None:
        signal.signal(signal.SIGTERM, lambda *_: self._stop.set())
        threading.Thread(target=self._listen, name="requests", daemon=True).start()
        self._store.folder.mkdir(parents=True, exist_ok=True)
        # The worker of a supervisor that was killed may still be finishing.
        with filelock.FileLock(self._store.folder / "lock"):
            self._store.prepare()
            self._settings = LiveSettings(self._config, self._store)
            self._instrument = self._settings.instrument
            self._make_safe()
            if self._warm_up():
                self._acquire()

    def _listen(self) -> None:
        while (request := self._channel.receive()) is not None:
            number, operation, arguments = request
            self._channel.send(
                ["reply", number, encode_json(reply_of(partial(self._handle, operation, arguments)))]
            )
        self._stop.set()
        time.sleep(_STOP_TIMEOUT_S)  # With the supervisor gone, nobody else would end a hung worker.
        os._exit(1)

    def _handle(self, operation: str, arguments: dict[str, Any]) -> Any:
        if operation not in self._handlers or self._stop.is_set():
            raise PhoticError(f"{self._store.name} is starting or stopping. Try again in a moment.")
        return self._handlers[operation](**arguments)

    def _warm_up(self) -> bool:
        """Compiling can take long, so it must not hold up a stop."""
        thread = threading.Thread(target=self._instrument.warm_up, name="warm-up", daemon=True)
        thread.start()
        while thread.is_alive() and not self._stop.is_set():
            self._channel.send(["status", encode_json({"state": "starting", "detail": "loading kernels"})])
            thread.join(_BEAT_S)
        return not self._stop.is_set()

    def _make_safe(self) -> None:
        try:
            self._instrument.make_safe()
        except Exception as error:
            log.warning("The hardware could not be made safe: %s", describe(error))

    def _acquire(self) -> None:
        with suppress(OSError):  # A station must start on a full disk too.
            self._store.allocate_reserve(int(self._storage.reserve_mb * 2**20))
        recorder = self._recorder = Recorder(self._store)
        self._settings.journal(recorder)
        self._processing = Processing(self._store, recorder, self._publish, self._storage.segment_s)
        commands = self._instrument.commands()
        update_settings = partial(self._settings.update, recorder)
        self._sequencer = Sequencer(commands, self._store.folder, recorder, self._processing, update_settings)
        self._handlers = {
            "send": self._send,
            "outcome": self._sequencer.outcome,
            "commands": lambda: describe_commands(commands),
            "sync": lambda: recorder.sync(recorder.next_seq),
        }
        try:
            self._keep_time()
        finally:
            self._rest()
            recorder.append(STATION, STOP)
            recorder.close()
            self._processing.join()

    def _keep_time(self) -> None:
        timetable = Timetable(self._config.schedule, time.monotonic(), time.time())
        next_tick_s = time.monotonic() + 1
        while not self._stop.is_set():
            if not (self._processing.is_running and self._recorder.is_writing):
                raise PhoticError("Processing or journalling has hung or failed.")
            if self._config.duty is None or self._config.duty.is_on(time.time()):
                self._wake()
                self._run_scheduled(timetable)
            else:
                self._rest()
            if time.monotonic() >= next_tick_s:
                self._recorder.append(STATION, TICK)
                next_tick_s = max(next_tick_s + 1, time.monotonic())
            self._channel.send(["status", encode_json(self._status())])
            self._stop.wait(_BEAT_S)

    def _wake(self) -> None:
        if self._is_resting:
            folder, append = self._store.folder, self._recorder.append
            self._feeds = [
                SourceFeed(*source, folder, append) for source in self._instrument.sources().items()
            ]
            for feed in self._feeds:
                feed.start()
            self._is_resting, self._woken_s = False, time.monotonic()

    def _rest(self) -> None:
        if not self._is_resting:
            self._is_resting = True
            self._sequencer.cancel(_DEVICE_STOP_S)
            for feed in self._feeds:
                feed.stop()
            deadline_s = time.monotonic() + _DEVICE_STOP_S
            for feed in self._feeds:
                if not feed.join(deadline_s - time.monotonic()):
                    log.warning("%s does not stop, so the instrument restarts.", feed.name)
                    self._stop.set()
            self._make_safe()

    def _send(self, words: list[str], base: str) -> dict[str, Any]:
        if self._is_resting:
            raise PhoticError(f"{self._store.name} is resting in its duty cycle. Try again when it runs.")
        return self._sequencer.start(words, Path(base))

    def _run_scheduled(self, timetable: Timetable) -> None:
        is_connected = all(feed.state == "connected" for feed in self._feeds)
        is_ready = is_connected or time.monotonic() - self._woken_s > _SETTLE_S  # A dead GPS stops nothing.
        if (
            is_ready
            and not self._sequencer.is_busy
            and (due := timetable.take_due(time.monotonic(), time.time()))
        ):
            try:
                self._sequencer.start(due.words, self._config.base, is_scheduled=True)
            except PhoticError as error:
                log.warning("The scheduled '%s' did not start: %s", due.command, error)

    def _publish(self, message: Message) -> None:
        self._channel.send(["message", message.run, message.seq, encode_message(message)])

    def _status(self) -> dict[str, Any]:
        faults = [f"{feed.name}: {feed.detail}" for feed in self._feeds if feed.state == "disconnected"]
        is_connecting = any(feed.state == "connecting" for feed in self._feeds)
        state = "reconnecting" if faults else "connecting" if is_connecting else "running"
        return {
            "state": "resting" if self._is_resting else state,
            "detail": "" if self._is_resting else "; ".join(faults),
            "run": self._recorder.run,
            "sources": {feed.name: feed.status() for feed in self._feeds},
            "records": self._recorder.next_seq,
            "synced_records": self._recorder.synced_seq,
            "processed_records": self._processing.next_seq,
            "disk_error": self._recorder.error or self._processing.error,
            "rows": dict(self._processing.rows),
            "losses": dict(self._processing.losses),
            "command": self._sequencer.status(),
        }


def main() -> None:
    channel = connect_to_parent()
    sys.setswitchinterval(0.001)  # A source must get the interpreter back soon after its device answers.
    status = 0
    if start := channel.receive():
        try:
            config = InstrumentConfig.model_validate_json(start["config"])
            Worker(channel, sys.argv[1], config, Path(start["data"]), Storage(**start["storage"])).run()
        except Exception as error:
            log.error("%s", describe(error), exc_info=not isinstance(error, PhoticError | OSError))
            channel.send(["status", encode_json({"state": "failed", "detail": describe(error)})])
            status = 1
    os._exit(status)  # Threads that are stuck in a device's library must not keep the process alive.


if __name__ == "__main__":
    main()
