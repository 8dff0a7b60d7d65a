"""A whole simulated station: each kind's simulators in their own process, and a configuration for them."""

import os
import socket
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import tomli_w

from photic.daemon.addresses import DEFAULT_DASHBOARD, DEFAULT_PUBLISH, split_address
from photic.daemon.channel import Child, connect_to_parent
from photic.errors import PhoticError, UsageError, describe
from photic.formats.atomic import write_atomically
from photic.instruments.kinds import load_kind
from photic.settings import validate
from photic.simulators.demo import BENCHES, check_kind, open_bench
from photic.simulators.serving import Fault

_MARK = "# Written by `photic demo`. Every instrument here is simulated.\n"


class RemoteBench:
    """One kind's simulators, in a process of their own, as real devices take none of the station's time."""

    def __init__(self, kind: str, folder: Path) -> None:
        self.kind = kind
        self._child = Child("photic.simulators.demo_station", f"{kind}-simulator")
        self._child.channel.send([kind, str(folder)])

    def wait_until_ready(self) -> None:
        ready = self._child.channel.receive() or {"error": "its process ended"}
        if "error" in ready:
            raise PhoticError(f"The {self.kind} simulator did not start: {ready['error']}")
        self.settings: dict[str, Any] = {**ready["settings"], "simulated": True}
        self.alerts: list[dict[str, Any]] = ready["alerts"]
        self.devices: list[str] = ready["devices"]

    def set_fault(self, device: str, fault: Fault | None) -> None:
        self._child.channel.send([device, fault])
        self._child.channel.receive()

    def close(self) -> None:
        self._child.close(timeout_s=5)


def _free_or_any(address: str) -> str:
    host, port = split_address(address)
    try:
        socket.create_server((host, port)).close()
    except OSError:
        return address.replace(f":{port}", ":0")
    return address


def _compile_kernels(bench: RemoteBench, data: Path) -> None:
    """Its worker then finds them in the cache."""
    kind = load_kind(bench.kind)
    own = {key: value for key, value in bench.settings.items() if key in kind.settings_type.model_fields}
    kind(validate(kind.settings_type, own, where=bench.kind, base=data)).warm_up()


@contextmanager
def demo_station(
    kinds: Sequence[str] = (),
    data: Path | str | None = None,
    *,
    publish: str | None = None,
    dashboard: str | None = None,
    extra: Mapping[str, Any] | None = None,
) -> Iterator[tuple[Path, dict[str, RemoteBench]]]:
    """Start simulators, by default of every kind. Yields a configuration file for them, and their benches."""
    kinds = [check_kind(kind) for kind in dict.fromkeys(kinds or BENCHES)]
    data = Path(data or f"photic-demo/{time.strftime('%Y%m%d-%H%M%S')}").absolute()
    config = data / "demo.toml"
    if not config.exists() and any(data.glob("*/journal")):
        raise UsageError(f"{data} holds a station's data, which a demo must not join. Name another folder.")
    with ExitStack() as stack:
        benches = {}
        for kind in kinds:
            benches[kind] = RemoteBench(kind, data / "simulators" / kind)
            stack.callback(benches[kind].close)
        slowest, *others = benches.values()  # On a new install, the PFSA's simulator first trains a model.
        for bench in others:
            bench.wait_until_ready()
            _compile_kernels(bench, data)
        slowest.wait_until_ready()
        content = {
            "name": "Photic demo",
            "data": ".",
            "publish": publish or _free_or_any(DEFAULT_PUBLISH),
            "dashboard": _free_or_any(DEFAULT_DASHBOARD) if dashboard is None else dashboard,
            "storage": {"reserve_mb": 1},
            **(extra or {}),
            "alerts": [alert for bench in benches.values() for alert in bench.alerts],
            "instruments": {kind: bench.settings for kind, bench in benches.items()},
        }
        write_atomically(config, (_MARK + tomli_w.dumps(content)).encode())
        yield config, benches


def _serve_bench() -> None:
    channel = connect_to_parent()
    kind, folder = channel.receive()
    try:
        with open_bench(kind, Path(folder)) as bench:
            channel.send(
                {"settings": bench.settings, "alerts": list(bench.alerts), "devices": list(bench.devices)}
            )
            while request := channel.receive():
                device, fault = request
                bench.devices[device].fault = fault
                channel.send("done")
    except (PhoticError, OSError) as error:
        channel.send({"error": describe(error)})
    sys.stderr.flush()
    os._exit(0)


if __name__ == "__main__":
    _serve_bench()
