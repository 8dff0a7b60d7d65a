"""The station's alerts: which are active, who has been told, and keeping both across restarts."""

import logging
import math
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import msgspec

from photic.daemon.alerts.outbox import Notice, Outbox, ping
from photic.daemon.alerts.watch import Watch, WatchState
from photic.daemon.config import Config
from photic.daemon.publisher import Publisher
from photic.errors import UsageError
from photic.formats.atomic import write_atomically
from photic.formats.message import Message, decode_message, encode_message
from photic.formats.table import TIME, Column, Schema, Table

log = logging.getLogger(__name__)

CLEAR = "clear"
_SAVE_S = 60.0
_TRANSITIONS = Schema(
    "alerts", (TIME, Column("name", "str"), Column("level", "str"), Column("message", "str")), stored=False
)


class Alert(msgspec.Struct):
    name: str
    level: str
    message: str
    rank: int = 1
    simulated: bool = False
    since: str = ""
    acknowledged: bool = False
    unreminded_s: float = 0.0


class _Saved(msgspec.Struct):
    version: int = 1
    watches: dict[str, WatchState] = {}
    active: dict[str, Alert] = {}
    down_s: dict[str, float] = {}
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
        self._clock_s = time.monotonic()
        self._pinged_s = -math.inf
        self._resting: set[str] = set()
        saved = self._load()
        self._active, self._down_s = saved.active, saved.down_s
        self._set_up(config, saved)
        self._saver = threading.Thread(target=self._save_for_ever, name="alerts", daemon=True)
        self._saver.start()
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
        self._watches = [Watch(rule, saved.watches.get(rule.name)) for rule in config.rules]
        self._topics = {rule.topic for rule in config.rules}

    def configure(self, config: Config) -> None:
        with self._lock:
            self._outbox.close()
            self._set_up(config, self._snapshot())

    def _snapshot(self) -> _Saved:
        watches = {watch.rule.name: watch.state for watch in self._watches}
        return _Saved(1, watches, self._active, self._down_s, self._outbox.waiting())

    def _save_for_ever(self) -> None:
        is_last = False
        while not is_last:
            self._unsaved.wait(_SAVE_S)
            self._unsaved.clear()
            with self._lock:
                content, is_last = msgspec.json.encode(self._snapshot()), self._is_closed
            with suppress(OSError):
                write_atomically(self._path, content)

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
        for name in self._down_s:
            self._down_s[name] += step_s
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
                            self._update(watch.rule.name, next(self._level_alerts(watch), None))

    def tick(self, status: dict[str, Any]) -> None:
        """Once a second: raise and clear what depends on time or on the station's state."""
        with self._lock:
            self._advance()
            instruments = status["instruments"]
            self._resting = {name for name, own in instruments.items() if own["state"] == "resting"}
            down = [name for name, own in instruments.items() if own["state"] not in ("running", "resting")]
            self._down_s = {name: self._down_s.get(name, 0.0) for name in down}
            wanted = {alert.name: alert for alert in (*self._rule_alerts(), *self._health_alerts(status))}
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

    def _is_simulated(self, instrument: str) -> bool:
        return bool(self._config.built[instrument].settings.simulated)

    def _level_alerts(self, watch: Watch) -> Iterator[Alert]:
        if level := watch.level:
            rank, name, threshold = level
            text = (
                f"{_describe(watch)}; the level starts {'below' if watch.rule.below else 'at'} {threshold:g}."
            )
            yield Alert(watch.rule.name, name, text, rank, self._is_simulated(watch.rule.instrument))

    def _rule_alerts(self) -> Iterator[Alert]:
        for watch in self._watches:
            rule, simulated = watch.rule, self._is_simulated(watch.rule.instrument)
            yield from self._level_alerts(watch)
            if rule.growth and watch.state.is_growing:
                text = (
                    f"{_describe(watch)}: up {rule.growth.factor:g}-fold within {rule.growth.within_s:g} s."
                )
                yield Alert(f"{rule.name}.growth", "growing", text, simulated=simulated)
            if watch.has_no_data:
                text = f"No {rule.column} from {rule.topic} for {watch.state.quiet_s:.0f} s."
                yield Alert(f"{rule.name}.no_data", "no data", text, simulated=simulated)

    def _health_alerts(self, status: dict[str, Any]) -> Iterator[Alert]:
        health = self._config.station.health
        for name, down_s in self._down_s.items():
            if down_s > health.silence_s:
                own = status["instruments"][name]
                text = f"{name} has been {own['state']} for {down_s:.0f} s. {own['detail']}"
                yield Alert(f"{name}.silence", "silent", text, simulated=own["simulated"])
        errors = [own["disk_error"] for own in status["instruments"].values() if own.get("disk_error")]
        free_gb = status["free_bytes"] / 1e9
        if errors:
            yield Alert("disk", "failing", f"Data is not being stored: {errors[0]}.", 2, status["simulated"])
        elif free_gb < health.low_disk_gb * (1.1 if "disk" in self._active else 1):
            yield Alert("disk", "low", f"Only {free_gb:.2f} GB of the disk is free.", 1, status["simulated"])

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


def _describe(watch: Watch) -> str:
    rule, state = watch.rule, watch.state
    quantity = rule.column if rule.element is None else f"{rule.column} of {rule.element}"
    units = "" if rule.units == "1" else rule.units
    amount = f"{'at least ' * state.is_lower_bound}{float(f'{state.value or 0:.3g}'):g} {units}"
    return f"In {rule.topic}, {quantity} {'was last' if watch.has_no_data else 'is'} {amount.rstrip()}"
