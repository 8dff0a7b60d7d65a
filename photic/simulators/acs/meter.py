"""A simulated ac-s: its calibration, its optics, and its bytes."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from typing import Literal

import numpy as np

from photic.simulators.acs.ocean import Scene
from photic.simulators.serving import Wire

PERIOD_S = 0.25
TCAL_C = 19.0
_PATH_M = 0.25
_BINS_C = np.array([2.0, 6.5, 10.0, 14.5, 19.0, 23.5, 29.0, 36.0])
_BANNER = b"\r\nAC-Spectra Version 1.10\r\nSpinning up motor for 10 secs. Hit 'Q' to quit.\r\n"

Mishap = Literal["noise", "truncated", "flipped", "power_cycle"]


@dataclass
class Meter:
    scene: Scene
    serial: int = 901
    channels: int = 84
    noise: float = 0.001
    """Of each channel in each packet, in 1/m."""
    drift_per_day: float = 0.0
    """At 440 nm, in 1/m; half as much again in c."""
    lag_s: float = 0.0
    gap_index: int = 42
    """One channel past the closest spacing, as in real meters."""
    scattering_error: float = 0.15
    is_in_air: bool = False
    powered_at_s: float = -900.0
    seed: int = 0

    def __post_init__(self) -> None:
        self._random = np.random.default_rng(self.seed)
        steps_nm = np.full(self.channels, 345 / (self.channels - 1))
        steps_nm[0], steps_nm[self.gap_index] = 0, 3
        a_nm = 401.2 + np.cumsum(steps_nm)
        self.wavelengths_nm = np.round(
            [a_nm, a_nm - 1.1 + 2.4 * np.sin(np.linspace(0, 2.4, self.channels))], 1
        )
        along = (self.wavelengths_nm - 400) / 350
        self._offsets = np.round([[0.6], [0.3]] - 1.2 * (1 - along) ** 2, 6)
        self._by_temperature = np.round(
            [[[0.0008]], [[-0.0005]]] * (1.3 - along)[..., None] * (_BINS_C - 20), 6
        )
        self._reference = 3000 + 35_000 * np.sin(np.pi * (0.03 + 0.9 * along[0]))

    @cached_property
    def _psi(self) -> np.ndarray:
        """(tube, temperature or salinity, channel)"""
        with files("photic.calibration.acs").joinpath("sullivan2006.csv").open() as file:
            nm, per_degree, c_per_salt, a_per_salt = np.loadtxt(file, delimiter=",", skiprows=3).T
        pairs = zip(self.wavelengths_nm, (a_per_salt, c_per_salt), strict=True)
        return np.array(
            [[np.interp(own, nm, per_degree), np.interp(own, nm, per_salt)] for own, per_salt in pairs]
        )

    def device_file(self) -> str:
        lines = [
            "ACS Meter",
            f"53{self.serial:06X}\t; Serial number",
            "3\t; structure version number",
            f"tcal: {TCAL_C} C, ical: 21.0 C. Simulated. Offsets saved to this file on 1/15/24.",
            "0\t0\t; Depth calibration",
            "115200\t; Baud rate",
            f"{_PATH_M}\t; Path length (meters)",
            f"{self.channels}\t; output wavelengths",
            f"{len(_BINS_C)}\t; number of temperature bins",
            "\t" * 5 + "\t".join(map(str, _BINS_C)) + "\t; temperature bins",
        ]
        for i, (a_nm, c_nm) in enumerate(self.wavelengths_nm.T):
            blocks = (self._offsets[::-1, i], self._by_temperature[1, i], self._by_temperature[0, i])
            numbers = "\t\t".join("\t".join(f"{number:.6f}" for number in block) for block in blocks)
            remark = '"; C and A offset, and C and A temperature correction info"'
            lines.append(f"C{c_nm}\tA{a_nm}\t8\t{numbers}\t\t{remark}")
        return "\n".join([*lines, "\t".join("0" * 11) + "\t; maxANoise and other limits\n"])

    def drift(self, seconds: np.ndarray) -> np.ndarray:
        """(tube, moment, channel)"""
        shape = np.array([[1.0], [1.5]]) * (440 / self.wavelengths_nm) ** 2
        return self.drift_per_day * (seconds / 86_400)[:, None] * shape[:, None]

    def _readings(self, seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """What the device calibration should give for a and c, and the water's temperature."""
        water, (a_nm, c_nm) = self.scene(seconds - self.lag_s), self.wavelengths_nm
        a = water.absorption(a_nm) + self.scattering_error * water.scattering(a_nm)
        readings = np.array([a, water.absorption(c_nm) + water.scattering(c_nm)])
        readings += np.column_stack([water.temperature_c - TCAL_C, water.salinity]) @ self._psi
        if self.is_in_air:
            readings[:] = 0.1 - 2.6 / (1 + np.exp((718 - self.wavelengths_nm[:, None]) / 9))
        step = 0.004 + 10 * self.noise * water.unfiltered * self._random.standard_normal((2, len(seconds)))
        readings[:, :, self.gap_index + 1 :] += step[:, :, None]
        readings += self.drift(seconds) + self.noise * self._random.standard_normal(
            readings.shape, np.float32
        )
        return readings, water.temperature_c

    def packets(self, seconds: np.ndarray) -> np.ndarray:
        """A row of wire bytes for each moment."""
        readings, water_c = self._readings(seconds)
        internal_c = water_c + 4
        weights = np.array([np.interp(internal_c, _BINS_C, unit) for unit in np.eye(len(_BINS_C))])
        loss = readings - self._offsets[:, None] + weights.T @ self._by_temperature.swapaxes(1, 2)
        reference = np.round(self._reference)
        a_signal, c_signal = np.clip(np.round(reference * np.exp(-_PATH_M * loss)), 0, 65535)
        words = np.empty((len(seconds), 16 + 4 * self.channels), ">u2")
        elapsed_ms = np.round((seconds - self.powered_at_s) * 1000).astype(np.int64)
        header: list[int | np.ndarray] = [
            0xFF00,
            0xFF00,
            2 * words.shape[1],
            0x0501,
            0x5300 | self.serial >> 16,
            self.serial & 0xFFFF,
        ]
        header += [460, 0xFFFF, 680, _external_counts(water_c + 0.3), _internal_counts(internal_c), 462, 688]
        header += [elapsed_ms >> 16 & 0xFFFF, elapsed_ms & 0xFFFF, 0x0100 | self.channels]
        for position, value in enumerate(header):
            words[:, position] = value
        for position, counts in enumerate((reference, reference, c_signal, a_signal)):
            words[:, 16 + position :: 4] = counts
        body = words.view(np.uint8)
        total = body.sum(axis=1, dtype=np.uint32)
        return np.column_stack([body, *(part.astype(np.uint8) for part in (total >> 8, total, 0 * total))])


def _internal_counts(celsius: np.ndarray) -> np.ndarray:
    log_ohms = np.linspace(12.5, 9, 200)
    table_c = 1 / (0.00093135 + 0.000221631 * log_ohms + 1.25741e-7 * log_ohms**3) - 273.15
    ohms = np.exp(np.interp(celsius, table_c, log_ohms))
    return np.round(65535 / 5 * 4.516 * ohms / (ohms + 10_000))


def _external_counts(celsius: np.ndarray) -> np.ndarray:
    counts = np.linspace(55_000, 15_000, 200)
    table_c = 95.8241397 + counts * (-3.87065673e-3 + counts * (7.09341920e-8 - 7.1023317e-13 * counts))
    return np.round(np.interp(celsius, table_c, counts))


class LiveMeter:
    """The meter on a wire. Each of `mishaps` befalls one packet."""

    def __init__(self, meter: Meter, clock: Callable[[], float]) -> None:
        self.meter = meter
        self.mishaps: deque[Mishap] = deque()
        self.spin_up_s = 10.0
        self._clock = clock
        self._random = np.random.default_rng(1)

    def __call__(self, wire: Wire) -> None:
        while True:
            due_s = (self._clock() // PERIOD_S + 1) * PERIOD_S
            packet = self.meter.packets(np.array([due_s]))[0].tobytes()
            wire.wait(max(due_s - self._clock(), 0))
            mishap = self.mishaps.popleft() if self.mishaps else None
            if mishap == "power_cycle":
                self._start_up(wire)
            else:
                wire.send(damage(packet, mishap, self._random) if mishap else packet)

    def _start_up(self, wire: Wire) -> None:
        self.meter.powered_at_s = self._clock()
        wire.send(_BANNER)
        for _ in range(10):
            wire.wait(self.spin_up_s / 10)
            wire.send(b".")
        wire.send(b"Starting. Send Break (F8) to quit.\r\n")


def damage(packet: bytes, mishap: Mishap, random: np.random.Generator) -> bytes:
    """Noise goes before the packet, and spares it."""
    if mishap == "noise":
        return random.bytes(int(random.integers(1, 200))) + packet
    if mishap == "truncated":
        return packet[: random.integers(6, len(packet) - 3)]
    flipped = bytearray(packet)
    flipped[random.integers(len(packet) - 1)] ^= 1 << int(random.integers(8))
    return bytes(flipped)


def stopwatch() -> Callable[[], float]:
    started_s = time.monotonic()
    return lambda: time.monotonic() - started_s
