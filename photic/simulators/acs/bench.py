"""Running simulators: a profiler for the demo, and a ship underway."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from photic.formats.atomic import write_atomically
from photic.simulators.acs import ship
from photic.simulators.acs.meter import LiveMeter, Meter, stopwatch
from photic.simulators.acs.ocean import Casting, Underway
from photic.simulators.demo import Bench, Breakable
from photic.simulators.serving import Server, TcpServer, UdpServer, serial_server

# A hasty winch, so that a profile appears every 20 s.
_DEMO_CASTS = Casting(((0, 0.3), (9, 20.5), (16, 0.3), (20, 0.3)), heave_m=0.2)


@contextmanager
def _serve(
    folder: Path, meter: LiveMeter, others: dict[str, Server], settings: dict[str, Any]
) -> Iterator[Bench]:
    write_atomically(folder / "acs.dev", meter.meter.device_file().encode())
    with ExitStack() as running:
        servers = {"meter": serial_server(meter, folder / "acs-port"), **others}
        devices: dict[str, Breakable] = {
            name: running.enter_context(server) for name, server in servers.items()
        }
        tables = {
            name: {"address": server.address, **settings.get(name, {})} for name, server in others.items()
        }
        own = {"address": servers["meter"].address, "device": str(folder / "acs.dev")}
        yield Bench({**own, **settings, **tables}, devices)


@contextmanager
def bench(folder: Path) -> Iterator[Bench]:
    """An ac-s on a pseudo-terminal, with a CTD on TCP and a GPS on UDP, making casts."""
    clock = stopwatch()
    others: dict[str, Server] = {
        "ctd": TcpServer(ship.talker(partial(ship.ctd_lines, _DEMO_CASTS), clock, 0.25)),
        "gps": UdpServer(ship.talker(ship.gps_lines, clock, 0.5)),
    }
    settings = {
        "deployment": "profile",
        "gap_index": Meter.gap_index,
        "ctd": {"fields": ship.CTD_FIELDS, "max_gap_s": 3},
        "gps": {"max_gap_s": 3},
    }
    with _serve(folder, LiveMeter(Meter(_DEMO_CASTS), clock), others, settings) as running:
        yield running


@contextmanager
def underway_bench(folder: Path) -> Iterator[tuple[Bench, LiveMeter, ship.Relay]]:
    """An ac-s and a thermosalinograph on pseudo-terminals, a GPS on UDP and a valve relay on TCP."""
    clock, relay = stopwatch(), ship.Relay()
    scene = Underway(is_filtering=lambda: relay.is_filtering)
    meter = LiveMeter(Meter(scene), clock)
    others: dict[str, Server] = {
        "tsg": serial_server(ship.talker(partial(ship.tsg_lines, scene), clock, 0.5), folder / "tsg-port"),
        "gps": UdpServer(ship.talker(ship.gps_lines, clock, 0.5)),
        "valve": TcpServer(relay),
    }
    with _serve(
        folder, meter, others, {"tsg": {"fields": ship.TSG_FIELDS}, "valve": relay.SETTINGS}
    ) as running:
        yield running, meter, relay
