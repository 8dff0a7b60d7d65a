"""The station's alerts: which are active, who has been told, and keeping both across restarts."""

import logging
import math
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec

from photic.daemon.alerts.alert import Alert
from photic.daemon.alerts.health import Trouble, health_alerts
from photic.daemon.alerts.outbox import Notice, Outbox, ping
from photic.daemon.alerts.rules import DISK
from photic.daemon.alerts.watch import Watch, WatchState
from photic.daemon.config import Config
from photic.daemon.publisher import Publisher
from photic.errors import UsageError
from photic.formats.atomic import overwrite_in_place, write_atomically
from photic.formats.message import Message, decode_message, encode_message
from photic.formats.table import TIME, Column, Schema, Table

log = logging.getLogger(__name__)

CLEAR = "clear"
_SAVE_S = 60.0
_SAVED_BYTES = 64 << 10  # Padded, so that the file has room to change on a full disk.
_TRANSITIONS = Schema(
    "alerts", (TIME, Column("name", "str"), Column("level", "str"), Column("message", "str")), stored=False
)


class _Saved(msgspec.Struct):
    version: int = 1
    watches: dict[str, WatchState] = {}
    active: dict[str, Alert] = {}
    troubles: dict[str, Trouble] = {}
    outbox: dict[str, list[Notice]] = {}


class Alerts:
    """Memory holds the truth, so alerts go on when the disk is full."""

    def __init__(self, config: Config, publisher: Publisher) -> None:
        self._path = config.station.data / "alerts.json"
        self._publisher = publisher
        self._lock = threading.RLock()
        self._unsaved = threading.Event()
        self._is_closed = False
        self._sent = 0
        self._clock_s = self._ticked_s = time.monotonic()
        self._pinged_s = -math.inf
        self._resting: set[str] = set()
        saved = self._load()
        self._active = saved.active
        self._set_up(config, saved)
        self._saver = threading.Thread(target=self._save_for_ever, name="alerts", daemon=True)
        self._saver.start()
        self._unsaved.set()
        publisher.listeners.append(self._observe)

    def _load(self) -> _Saved:
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=_Saved)
        except FileNotFoundError:
            return _Saved()
        except msgspec.DecodeError as error:
            log.error("%s is damaged (%s), so alerts start afresh.", self._path, error)
            return _Saved()

    def _set_up(self, config: Config, saved: _Saved) -> None:
        self._outbox = Outbox(config.station.notify, saved.outbox, self._unsaved.set)
        self._config = config
        self._watches = [
            Watch(rule, saved.watches.get(rule.name), config.built[rule.instrument].settings.simulated)
            for rule in config.rules
        ]
        self._topics = {rule.topic for rule in config.rules}
        self._troubles = {name: own for name, own in saved.troubles.items() if name in config.instruments}
        kept = {
            watch.rule.name for watch in self._watches if watch.state is saved.watches.get(watch.rule.name)
        }
        for alert in list(self._active.values()):
            if alert.rule and alert.rule not in kept:
                del self._active[alert.name]
                alert.message = "Its rule was removed or replaced. This is no all-clear."
                self._announce(alert, "removed")

    def configure(self, config: Config) -> None:
        with self._lock:
            self._outbox.close()
            self._set_up(config, self._snapshot())

    def _snapshot(self) -> _Saved:
        watches = {watch.rule.name: watch.state for watch in self._watches}
        return _Saved(1, watches, self._active, self._troubles, self._outbox.waiting())

    def _save_for_ever(self) -> None:
        is_last = False
        while not is_last:
            self._unsaved.wait(_SAVE_S)
            self._unsaved.clear()
            with self._lock:
                content, is_last = msgspec.json.encode(self._snapshot()), self._is_closed
            try:
                write_atomically(self._path, content.ljust(_SAVED_BYTES))
            except OSError:
                with suppress(OSError):
                    overwrite_in_place(self._path, 0, content.ljust(self._path.stat().st_size))

    def close(self) -> None:
        self._outbox.close()
        self._is_closed = True
        self._unsaved.set()
        self._saver.join()

    def status(self) -> dict[str, Any]:
        with self._lock:
            alerts = [msgspec.structs.asdict(alert) for alert in self._active.values()]
            return {"alerts": alerts, "undelivered": sum(map(len, self._outbox.waiting().values()))}

    def acknowledge(self, name: str) -> None:
        with self._lock:
            if name not in self._active:
                raise UsageError(f"No alert '{name}' is active. Active: {', '.join(self._active) or 'none'}.")
            self._active[name].acknowledged = True
        log.info("The alert '%s' was acknowledged.", name)
        self._unsaved.set()

    def _advance(self) -> None:
        now_s = time.monotonic()
        step_s, self._clock_s = now_s - self._clock_s, now_s
        for watch in self._watches:
            if watch.rule.instrument not in self._resting:
                watch.wait(step_s)
        for alert in self._active.values():
            alert.unreminded_s += step_s

    def _observe(self, topic: str, frames: list[bytes]) -> None:
        if topic in self._topics:
            message = decode_message(frames)
            with self._lock:
                self._advance()
                for watch in self._watches:
                    if watch.rule.topic == topic:
                        before = watch.level
                        watch.observe(message.table, message.time_ns / 1e9)
                        if watch.level != before:  # At once: the next value may undo it.
                            self._update(watch.rule.name, next(watch.alerts()) if watch.level else None)

    def tick(self, status: dict[str, Any]) -> None:
        """Once a second: raise and clear what depends on time or on the station's state."""
        with self._lock:
            self._advance()
            step_s, self._ticked_s = self._clock_s - self._ticked_s, self._clock_s
            self._resting = {name for name, own in status["instruments"].items() if own["state"] == "resting"}
            health = health_alerts(
                self._troubles, status, self._config.station.health, step_s, DISK in self._active
            )
            wanted = {
                alert.name: alert
                for alerts in (health, *map(Watch.alerts, self._watches))
                for alert in alerts
            }
            for name in {**self._active, **wanted}:
                self._update(name, wanted.get(name))
            notify = self._config.station.notify
            for alert in self._active.values():
                if not alert.acknowledged and alert.unreminded_s >= notify.remind_s:
                    alert.unreminded_s = 0.0
                    self._outbox.post(self._notice(alert, alert.level), is_reminder=True)
        if notify.heartbeat_url and self._clock_s - self._pinged_s >= notify.heartbeat_s:
            self._pinged_s = self._clock_s
            threading.Thread(
                target=ping, args=(notify.heartbeat_url.get_secret_value(),), daemon=True
            ).start()

    def _update(self, name: str, new: Alert | None) -> None:
        old = self._active.get(name)
        if old and new and old.level == new.level:
            old.message = new.message
        elif new:
            new.since = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
            new.acknowledged = old is not None and old.acknowledged and new.rank < old.rank
            self._active[name] = new
            self._announce(new, new.level)
        elif old:
            del self._active[name]
            old.message = f"It had been '{old.level}' since {old.since}."
            self._announce(old, CLEAR)

    def _notice(self, alert: Alert, level: str) -> Notice:
        title = f"{'[SIMULATED] ' * alert.simulated}{self._config.station.name}: {alert.name}: {level}"
        body = f"{alert.message}\n{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC"
        return Notice(" ".join(title.split()), body, level == CLEAR)

    def _announce(self, alert: Alert, level: str) -> None:
        log.log(
            logging.INFO if level == CLEAR else logging.WARNING,
            "%s: %s. %s",
            alert.name,
            level,
            alert.message,
        )
        self._outbox.post(self._notice(alert, level))
        self._unsaved.set()
        now_ns = time.time_ns()
        table = Table.of_row(_TRANSITIONS, time=now_ns, name=alert.name, level=level, message=alert.message)
        message = Message("station.alerts", self._publisher.run, self._sent, now_ns, alert.simulated, table)
        self._publisher.publish(encode_message(message), message.position)
        self._sent += 1
