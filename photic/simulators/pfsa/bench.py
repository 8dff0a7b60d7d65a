"""A simulated PFSA station: a lake that blooms, a pump, and a card."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from photic.simulators.demo import Bench, Breakable
from photic.simulators.pfsa.assets import provide_assets
from photic.simulators.pfsa.head import Head, Setup, Water
from photic.simulators.pfsa.kinds import concentrations
from photic.simulators.pfsa.pump import USUAL_RPM, SimulatedPump
from photic.simulators.pfsa.recording import simulate
from photic.simulators.pfsa.sampler import Replay, Sampler
from photic.simulators.pfsa.scpi_card import SKEW_SAMPLES, SimulatedScpiCard
from photic.simulators.serving import TcpServer

LAKE = {
    "Chlorophyta": 35,
    "Bacillariophyta": 15,
    "Cyanophyta": 5,
    "Silica 18 um": 35,
    "PS 0.5 um": 5,
    "PS 2 um": 5,
}
_CLEAR_WATER = concentrations(LAKE, 2500)
_BLOOM = concentrations({"Microcystis": 9, "Chroococcus": 1}, 9000)
_BLOOM_PEAK_S, _BLOOM_SIGMA_S, _BLOOM_EVERY_S = 45.0, 13.0, 180.0
_REPLAY_FRAMES = 3_500_000  # 35 MB.

_ALERTS = [{"preset": "cyanobacteria_share", "average_s": 3, "persist_s": 3}]


def blooming_lake(time_s: float) -> np.ndarray:
    """Every three minutes, cyanobacteria rise from 5 % of the particles to 79 %, and recede."""
    from_peak_s = math.remainder(time_s - _BLOOM_PEAK_S, _BLOOM_EVERY_S)
    return _CLEAR_WATER + _BLOOM * math.exp(-((from_peak_s / _BLOOM_SIGMA_S) ** 2) / 2)


@dataclass(frozen=True, kw_only=True)
class PfsaBench(Bench):
    """A bench with its insides open: change `head.water`, call `sampler.overflow()`, look at `pump`."""

    head: Head
    sampler: Sampler
    pump: SimulatedPump


@contextmanager
def bench(folder: Path, water: Water = blooming_lake, driver: str = "scpi") -> Iterator[PfsaBench]:
    """An unattended station at 200 kS/s, with its pump running all the time. `driver` is `scpi` or `ni`."""
    head, pump = Head(water), SimulatedPump()
    head.pumping = pump.relative_speed
    sampler = Sampler(head)
    files = provide_assets(folder, Setup(skew_samples=SKEW_SAMPLES), {"pump_rpm": USUAL_RPM})
    with ExitStack() as servers:
        card, digitiser = _serve_card(servers, sampler, driver)
        line = servers.enter_context(TcpServer(pump))
        pumping = {
            "address": line.address,
            "rpm": USUAL_RPM,
            "ml_per_turn": 0.9,
            "continuous": True,
            "flush_s": 2,
        }
        settings = {"simulated": True, **files, "interval_s": 1, "digitiser": digitiser, "pump": pumping}
        yield PfsaBench(
            settings, {"digitiser": card, "pump": line}, _ALERTS, head=head, sampler=sampler, pump=pump
        )


def _serve_card(servers: ExitStack, sampler: Sampler, driver: str) -> tuple[Breakable, dict[str, Any]]:
    if driver == "ni":
        from photic.simulators.pfsa.ni_card import SimulatedNiCard

        card = servers.enter_context(SimulatedNiCard(sampler))
        return card, {"driver": driver, "address": card.address, "channels": "Dev1/ai0:4"}
    server = servers.enter_context(TcpServer(SimulatedScpiCard(sampler)))
    return server, {"driver": driver, "address": server.visa_address}


@contextmanager
def replay_bench(
    folder: Path,
    rate_hz: float = 3.5e6,
    particles_per_s: float = 20_000,
    block_s: float = 0.05,
    speed: float = 1,
) -> Iterator[Bench]:
    """A card that replays pre-encoded blocks, for benchmarks. Its buffer overflows after 4 s unread.

    The flow rises with the rate, so that pulses are as many samples long as at 200 kS/s; `speed`
    shortens them further. `particles_per_s` is the true rate: those that overlap make one pulse.
    """
    setup = Setup(rate_hz, speed * rate_hz / Setup().rate_hz, SKEW_SAMPLES)
    files = provide_assets(folder, setup, {})
    block_frames = round(rate_hz * block_s)
    loop_s = math.ceil(_REPLAY_FRAMES / block_frames) * block_frames / rate_hz
    water = simulate(LAKE, per_ml=particles_per_s / setup.flow_ml_per_s, seconds=loop_s, setup=setup)
    with ExitStack() as servers:
        card, digitiser = _serve_card(servers, Sampler(Replay(water.counts)), "scpi")
        digitiser |= {"rate_hz": rate_hz, "block_s": block_s}
        yield Bench(
            {"simulated": True, **files, "interval_s": 1, "digitiser": digitiser}, {"digitiser": card}
        )
