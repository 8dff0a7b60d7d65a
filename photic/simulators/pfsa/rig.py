"""A calibration bench: two imperfect wave plates in ELL14 mounts, a PAX1000, and the analyser."""

import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from photic.simulators.pfsa.head import Head
from photic.simulators.pfsa.kinds import concentrations
from photic.simulators.pfsa.optics import retard
from photic.simulators.pfsa.sampler import Sampler
from photic.simulators.pfsa.scpi_card import SimulatedScpiCard
from photic.simulators.serving import TcpServer, Wire, serial_server

_PULSES_PER_TURN = 143_360
_SCAN_S = 0.01
_GOOD_FLAGS, _TOO_DIM, _TOO_BRIGHT = 0x0801_0200, 0x04, 0x08
_PAX_RANGE_W = (1e-9, 1e-2)


@dataclass
class Plate:
    retardance_rad: float
    offset_deg: float
    """How far the fast axis is from the mount's zero."""
    angle_deg: float = 0.0
    is_jammed: bool = False


class Beam:
    """Horizontally polarized light, through a half-wave and then a quarter-wave plate."""

    def __init__(self) -> None:
        self.power_w = 1e-3
        self.is_blocked = False
        self.volts_per_watt = 4000.0
        """At the analyser."""
        self.plates = {"0": Plate(np.pi * 0.98, 3.1), "1": Plate(np.pi / 2 * 1.03, -2.3)}
        """By the bus address of the mount."""

    def stokes_w(self) -> np.ndarray:
        stokes = np.array([1, 0.998, 0, 0]) * self.power_w * (not self.is_blocked)
        for plate in self.plates.values():
            stokes = retard(stokes, np.radians(plate.angle_deg + plate.offset_deg), plate.retardance_rad)
        return stokes


class SimulatedMounts:
    """ELL14s on one bus. Commands have no terminator, so each one's length is known from its name."""

    def __init__(self, plates: dict[str, Plate]) -> None:
        self._plates = plates

    def __call__(self, wire: Wire) -> None:
        while True:
            head = wire.receive_exactly(3).decode("latin-1")
            address, command = head[0], head[1:]
            data = wire.receive_exactly({"ho": 1, "ma": 8}.get(command, 0))
            if address in self._plates:
                for reply in self._replies(self._plates[address], address, command, data):
                    wire.send(f"{address}{reply}\r\n".encode())

    @staticmethod
    def _replies(plate: Plate, address: str, command: str, data: bytes) -> list[str]:
        if command == "in":
            return [f"IN0E1140000{address}202317010168{_PULSES_PER_TURN:08X}"]
        if command not in ("ho", "ma", "gp"):
            return ["GS00" if command == "gs" else "GS03"]
        if command != "gp":
            if plate.is_jammed:
                return ["GS02"]
            plate.angle_deg = (int(data, 16) + 3) * 360 / _PULSES_PER_TURN  # It stops a little off.
        pulses = round((plate.angle_deg + 180) % 360 / 360 * _PULSES_PER_TURN - _PULSES_PER_TURN / 2)
        return [*["GS09"] * (command != "gp"), f"PO{pulses % 2**32:08X}"]


class SimulatedPax:
    """A PAX1000VIS, whose newest reading shows the light as it was when that scan began."""

    def __init__(self, beam: Beam) -> None:
        self.is_spinning = False
        self.model = "PAX1000VIS"
        self.wavelength_m = 633e-9
        self._beam = beam
        self._random = np.random.default_rng(1000)
        self._scan = -1
        self._under_way = np.zeros(4)
        self._latest = ""

    def __call__(self, wire: Wire) -> None:
        while True:
            for part in wire.receive_line().decode("ascii", "replace").split(";"):
                command, _, argument = part.strip(": ").partition(" ")
                if (reply := self._obey(command, argument)) is not None:
                    wire.send(f"{reply}\n".encode())

    def _obey(self, command: str, argument: str) -> str | None:
        match command:
            case "*IDN?":
                return f"THORLABS,{self.model},simulator,1"
            case "SENS:CORR:WAV":
                self.wavelength_m = float(argument)
            case "INP:ROT:STAT":
                self.is_spinning = argument == "1"
            case "INP:ROT:SETT?":
                return str(int(self.is_spinning))
            case "SENS:DATA:LAT?":
                return self._latest_reading()
        return None

    def _latest_reading(self) -> str:
        scan = int(time.monotonic() / _SCAN_S)
        if scan != self._scan:
            finished, self._under_way, self._scan = self._under_way, self._beam.stokes_w(), scan
            i, q, u, v = finished + self._random.normal(0, 0.002 * finished[0] + 1e-11, 4)
            flags = _GOOD_FLAGS | _TOO_DIM * int(i < _PAX_RANGE_W[0]) | _TOO_BRIGHT * int(i > _PAX_RANGE_W[1])
            polarized = np.sqrt(q * q + u * u + v * v)
            state = [np.arctan2(u, q) / 2, np.arcsin(v / polarized) / 2, polarized / i, i]
            numbers = ",".join(f"{value:.6e}" for value in state)
            self._latest = (
                f"{4 * scan % 2**32},{10 * scan % 2**32},9,{flags},6,5856,29712,5e-3,1.38,{numbers}"
            )
        return self._latest


@dataclass(frozen=True)
class SimulatedRig:
    """The running devices. It also stands in for the operator, and does as it is told."""

    settings: dict[str, Any]
    beam: Beam
    head: Head
    pax: SimulatedPax

    def confirm(self, question: str) -> bool:
        return True

    def instruct(self, instruction: str) -> None:
        if "block" in instruction.lower():
            self.beam.is_blocked = "unblock" not in instruction.lower()
        for name, angle in re.findall(r"(half|quarter)-wave plate to ([\d.]+)", instruction):
            self.beam.plates["0" if name == "half" else "1"].angle_deg = round(float(angle))


@contextmanager
def simulated_rig(folder: Path) -> Iterator[SimulatedRig]:
    """Start the devices. The mounts' serial port appears in `folder`."""
    beam, no_particles = Beam(), concentrations({}, 0)
    head, pax = Head(lambda _: no_particles), SimulatedPax(beam)
    head.steady_light_v = lambda: beam.stokes_w() * beam.volts_per_watt
    with ExitStack() as stack:
        card = stack.enter_context(TcpServer(SimulatedScpiCard(Sampler(head))))
        bus = stack.enter_context(serial_server(SimulatedMounts(beam.plates), folder / "mounts"))
        settings = {
            "digitiser": {"driver": "scpi", "address": card.visa_address, "block_s": 0.01},
            "pax": stack.enter_context(TcpServer(pax)).visa_address,
            "half_wave": f"{bus.address}@0",
            "quarter_wave": f"{bus.address}@1",
            "seconds": 0.01,
            "simulated": True,
        }
        yield SimulatedRig(settings, beam, head, pax)
