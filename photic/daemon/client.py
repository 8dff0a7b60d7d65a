"""Ask a running station for its state, and send it commands."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
import zmq

from photic.daemon import requests
from photic.daemon.access import Credentials, read_keys
from photic.daemon.registry import find_station, running_stations
from photic.daemon.replies import value_of
from photic.daemon.sockets import connect
from photic.errors import PhoticError
from photic.formats.record import HEARTBEAT_TOPIC

_POLL_S = 0.1

StationName = Path | str | None
"""A data folder, a configuration file or a `tcp://` publishing address; None for the only one running."""


def locate(station: StationName, key: Path | str | None) -> tuple[str, str, Credentials]:
    """A station's publishing address, its control address if known, and the credentials for both."""
    if not (isinstance(station, str) and "://" in station):
        entry = find_station(station)
    elif key:
        return station, "", read_keys(Path(key), Credentials)
    elif local := [entry for entry in running_stations() if entry.publish == station]:
        entry = local[0]
    else:
        return station, "", Credentials()
    return entry.publish, entry.control, entry.credentials


def control_address(publish: str, status: dict[str, Any]) -> str:
    """The control socket, on the host through which the heartbeat came."""
    return f"tcp://{urlsplit(publish).hostname}:{urlsplit(status['control']).port}"


def exchange(
    address: str, credentials: Credentials, request: requests.Request, timeout_s: float
) -> tuple[Any, list[bytes]]:
    """One request's value, and the frames that follow it."""
    request.token = credentials.token
    with connect(zmq.Context.instance(), zmq.REQ, address, credentials) as socket:
        socket.send(requests.check_size(msgspec.json.encode(request)))
        if not socket.poll(int(timeout_s * 1000)):
            raise _no_answer(address)
        reply, *frames = socket.recv_multipart()
    return value_of(msgspec.json.decode(reply)), frames


def _no_answer(address: str) -> PhoticError:
    return PhoticError(f"No station answers at {address}. Check that it runs, and whether it needs --key.")


class Client:
    """A running station. `key` is a client's file from `photic keys`, for a station on another machine."""

    def __init__(self, station: StationName = None, *, key: Path | str | None = None, timeout_s: float = 15):
        self._timeout_s = timeout_s
        publish, self._control, self._credentials = locate(station, key)
        if not self._control:
            with connect(zmq.Context.instance(), zmq.SUB, publish, self._credentials) as socket:
                socket.subscribe(HEARTBEAT_TOPIC)
                if not socket.poll(int(min(timeout_s, 5) * 1000)):
                    raise _no_answer(publish)
                self._control = control_address(
                    publish, msgspec.json.decode(socket.recv_multipart()[1])["status"]
                )

    def _ask(self, request: requests.Request, timeout_s: float = 0) -> Any:
        return exchange(self._control, self._credentials, request, max(timeout_s, self._timeout_s))[0]

    def status(self) -> dict[str, Any]:
        """Each instrument's state, sources, rates and losses, and the active alerts."""
        return self._ask(requests.Status())

    @property
    def dashboard_url(self) -> str:
        """With this client's token, which lets its buttons work. Empty if the station serves none."""
        port, token = urlsplit(self.status()["dashboard"]).port, self._credentials.token
        fragment = f"#token={token}" if token else ""
        return f"http://{urlsplit(self._control).hostname}:{port}/{fragment}" if port else ""

    def commands(self, instrument: str) -> dict[str, Any]:
        """An instrument's commands, with their help and arguments."""
        return self._ask(requests.Commands(instrument))

    def send(
        self,
        instrument: str,
        *words: object,
        wait: bool = True,
        on_phase: Callable[[str], None] | None = None,
    ) -> dict[str, Any]:
        """Run a command, as in `send("pfsa", "sample", "--seconds", 60)`, and return its result.

        Raises `PhoticError` if it fails or is cancelled. With `wait=False`, returns once it has started.
        """
        job = self._ask(requests.Send(instrument, [str(word) for word in words], str(Path.cwd())))
        phase = ""
        while wait and job["state"] == "running":
            if on_phase and job["phase"] != phase:
                on_phase(phase := job["phase"])
            time.sleep(_POLL_S)
            job = self._ask(requests.Outcome(instrument, job["id"]))
        if job["state"] in ("failed", "cancelled"):
            raise PhoticError(job["error"] or f"'{job['name']}' was cancelled.")
        return job["result"]

    def acknowledge(self, alert: str) -> None:
        """Stop an alert's reminders, until it rises to another level."""
        self._ask(requests.Acknowledge(alert))

    def reload(self) -> dict[str, list[str]]:
        """Apply the configuration file again. Returns the instruments started, stopped and unchanged."""
        return self._ask(requests.Reload(), timeout_s=120)
