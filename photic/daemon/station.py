"""A running station: the supervisors of its instruments, and its sockets, alerts and dashboard."""

import hashlib
import logging
import shutil
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, Self

import filelock
import zmq

from photic.daemon import requests, systemd
from photic.daemon.access import Access, station_token
from photic.daemon.alerts.service import Alerts
from photic.daemon.catch_up import missed_messages
from photic.daemon.config import Config, load_config
from photic.daemon.control import ControlServer
from photic.daemon.log_file import log_to_file
from photic.daemon.publisher import Publisher
from photic.daemon.registry import Entry, registered
from photic.daemon.retention import apply_retention
from photic.daemon.supervisor import Supervisor
from photic.errors import PhoticError, UsageError, describe
from photic.formats.record import STATION
from photic.formats.store import Store

log = logging.getLogger(__name__)

_TICK_S = 0.1
_HEARTBEAT_S = 1.0
_RETENTION_S = 3600.0
_NEED_RESTART = ("data", "publish", "control", "dashboard", "keys")


class Station:
    """Runs from the start of its `with` block to the end."""

    def __init__(self, config: Config | Path | str) -> None:
        self.config = config if isinstance(config, Config) else load_config(config)
        self.data = self.config.station.data
        self.dashboard_url = ""
        """With the token, which lets its buttons work."""
        self.stopping = threading.Event()
        self._supervisors: dict[str, Supervisor] = {}
        self._fingerprints: dict[str, Any] = {}
        self._changing = threading.Lock()
        self._started_s = time.monotonic()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.data.mkdir(parents=True, exist_ok=True)
            stack.enter_context(exclusive_use(self.data))
            stack.enter_context(log_to_file(self.data / "photic.log"))
            self._open_outputs(stack)
            stack.callback(self._stop_instruments, self._supervisors)
            self._apply(self.config)
            self._control.start()
            threads = [threading.Thread(target=work, daemon=True) for work in (self._beat, self._keep_house)]
            for thread in threads:
                thread.start()
                stack.callback(thread.join)
            stack.callback(self.stopping.set)
            self._stack = stack.pop_all()
        log.info("Publishing on %s, and storing in %s.", self.publisher.address, self.data)
        systemd.notify("READY=1")
        return self

    def _open_outputs(self, stack: ExitStack) -> None:
        settings = self.config.station
        context = stack.enter_context(zmq.Context())
        self.access = stack.enter_context(closing(Access(context, settings.keys, station_token(self.data))))
        self.publisher = stack.enter_context(closing(Publisher(context, settings.publish, self.access)))
        self._control = stack.enter_context(
            closing(ControlServer(context, settings.control, self.access, self.handle))
        )
        self.alerts = stack.enter_context(closing(Alerts(self.config, self.publisher)))
        if settings.dashboard:
            from photic.daemon.dashboard.server import serve_dashboard

            try:
                address = stack.enter_context(serve_dashboard(settings.dashboard, self))
                self.dashboard_url = f"{address}/#token={self.access.local.token}"
            except PhoticError as error:  # Measuring matters more than being watched.
                log.error("%s", error)
        addresses = (self.publisher.address, self._control.address)
        stack.enter_context(
            registered(Entry(str(self.data), str(self.config.path), *addresses, self.access.local))
        )

    def __exit__(self, *_: object) -> None:
        systemd.notify("STOPPING=1")
        self._stack.close()

    def _apply(self, config: Config) -> dict[str, list[str]]:
        """Start and stop instruments, so that those of `config` run. The unchanged ones are not touched."""
        fingerprints = {name: _fingerprint(config, name) for name in config.instruments}
        unchanged = [name for name in self._supervisors if self._fingerprints[name] == fingerprints.get(name)]
        stopped = {name: old for name, old in self._supervisors.items() if name not in unchanged}
        self._stop_instruments(stopped)
        for name in stopped.keys() - fingerprints.keys():
            del self._supervisors[name]
        started = [name for name in fingerprints if name not in unchanged]
        for name in started:
            own = config.instruments[name]
            self._supervisors[name] = Supervisor(
                name, own, self.data, config.station.storage, self.publisher.publish
            )
        self.config, self._fingerprints = config, fingerprints
        return {"started": started, "stopped": list(stopped), "unchanged": unchanged}

    def _stop_instruments(self, supervisors: dict[str, Supervisor]) -> None:
        for supervisor in list(supervisors.values()):
            supervisor.stop()
        for supervisor in list(supervisors.values()):
            supervisor.join()

    def reload(self) -> dict[str, list[str]]:
        """Apply the configuration file again. If it is wrong, nothing changes."""
        with self._changing:
            if self.stopping.is_set():
                raise PhoticError("The station is stopping.")
            config = load_config(self.config.path)
            for key in _NEED_RESTART:
                if getattr(config.station, key) != getattr(self.config.station, key):
                    raise PhoticError(
                        f"{config.path}: changing `{key}` needs a restart. Nothing was changed."
                    )
            changes = self._apply(config)
            self.alerts.configure(config)
        log.info("Reloaded the configuration: %s", changes)
        return changes

    def status(self) -> dict[str, Any]:
        instruments = {name: supervisor.status() for name, supervisor in list(self._supervisors.items())}
        return {
            "name": self.config.station.name,
            "simulated": any(instrument["simulated"] for instrument in instruments.values()),
            "uptime_s": round(time.monotonic() - self._started_s),
            "data": str(self.data),
            "free_bytes": _free_bytes(self.data),
            "publish": self.publisher.address,
            "control": self._control.address,
            "dashboard": self.dashboard_url.partition("#")[0],
            "instruments": instruments,
            **self.alerts.status(),
        }

    def handle(self, request: requests.Request) -> Any:
        """Answer a request, from the control socket or the dashboard."""
        if request.needs_token and not self.access.accepts(request.token):
            raise PhoticError("This needs the station's token: run as the station's user, or give --key.")
        match request:
            case requests.Commands(instrument):
                return self._supervisor(instrument).request("commands")
            case requests.Send(instrument, words, base):
                return self._supervisor(instrument).request(
                    "send", words=words, base=base or str(self.config.path.parent)
                )
            case requests.Outcome(instrument, job_id):
                return self._supervisor(instrument).request("outcome", job_id=job_id)
            case requests.Missed(topic) if topic.partition(".")[0] == STATION:
                return []
            case requests.Missed(topic):
                supervisor = self._supervisor(topic.partition(".")[0])
                supervisor.sync()
                return missed_messages(Store(self.data / supervisor.name), request)
            case requests.Acknowledge(alert):
                return self.alerts.acknowledge(alert)
            case requests.Reload():
                return self.reload()
        return self.status()

    def _supervisor(self, name: str) -> Supervisor:
        if (supervisor := self._supervisors.get(name)) is None:
            raise UsageError(
                f"There is no instrument '{name}'. The station has: {', '.join(self._supervisors)}."
            )
        return supervisor

    def _beat(self) -> None:
        due_s = 0.0
        while not self.stopping.wait(_TICK_S):
            if time.monotonic() >= due_s:
                due_s = time.monotonic() + _HEARTBEAT_S
                status = self.status()
                self.alerts.tick(status)
                self.publisher.heartbeat(status)
                supervisors = list(self._supervisors.values())
                for supervisor in supervisors:
                    supervisor.end_if_hung()
                if self._changing.locked() or all(supervisor.is_alive for supervisor in supervisors):
                    systemd.notify("WATCHDOG=1")
            elif self.publisher.has_new_subscriber():
                self.publisher.heartbeat(self.status())

    def _keep_house(self) -> None:
        while not self.stopping.is_set():
            rules = self.config.station.retention
            for name in self.config.instruments if rules.journal_days or rules.results_days else ():
                try:
                    apply_retention(Store(self.data / name), rules)
                except OSError as error:
                    log.warning("Retention failed: %s", describe(error))
            self.stopping.wait(_RETENTION_S)
        with self._changing:  # Let a reload end before the instruments are stopped.
            pass


def _fingerprint(config: Config, name: str) -> Any:
    """All that an instrument's process depends on, the content of its calibrations and models included."""
    context = {"archive": lambda path: hashlib.sha256(path.read_bytes()).hexdigest()}
    settings = config.built[name].settings.model_dump(mode="json", context=context)
    return config.instruments[name], config.station.storage, settings


def _free_bytes(folder: Path) -> int:
    try:
        return shutil.disk_usage(folder).free
    except OSError:
        return 0


@contextmanager
def exclusive_use(data: Path) -> Iterator[None]:
    """Hold the lock that keeps a second station off a data folder."""
    try:
        held = filelock.FileLock(data / "station.lock", thread_local=False).acquire(timeout=1)
    except filelock.Timeout:
        raise PhoticError(
            f"A station is already running on {data}. Stop it, or set another `data`."
        ) from None
    with held:
        yield


def run_station(
    config: Config | Path | str,
    *,
    duration_s: float | None = None,
    attend: Callable[[Station], None] = lambda station: None,
) -> None:
    """Run a station until SIGINT, SIGTERM or the end of `duration_s`. SIGHUP reloads its configuration.

    The duration counts from when every instrument has started. `attend` is called a few times a second.
    """
    station = Station(config)
    caught: list[int] = []
    hangup = getattr(signal, "SIGHUP", None)
    previous = {
        number: signal.signal(number, lambda number, _: caught.append(number))
        for number in filter(None, (signal.SIGINT, signal.SIGTERM, hangup))
    }
    try:
        with station:
            end_s = float("inf")
            while time.monotonic() < end_s and all(number == hangup for number in caught):
                if hangup in caught:
                    caught.remove(hangup)
                    _reload_or_log(station)
                states = {instrument["state"] for instrument in station.status()["instruments"].values()}
                if duration_s is not None and "starting" not in states:
                    end_s = min(end_s, time.monotonic() + duration_s)
                attend(station)
                time.sleep(2 * _TICK_S)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _reload_or_log(station: Station) -> None:
    try:
        station.reload()
    except (PhoticError, OSError) as error:
        log.error("The configuration was not reloaded: %s", describe(error))
