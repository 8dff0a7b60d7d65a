"""A full-range FieldSpec that speaks ASD's TCP protocol, with its own encoder and detectors."""

import struct
import threading
import time
from collections.abc import Callable

import numpy as np

from photic.simulators.asd import scene
from photic.simulators.serving import Wire

SERIAL = 18000
FULL_SCALE = 65535

_NM = scene.WAVELENGTHS_NM
_DETECTORS = (_NM <= 1000, (_NM > 1000) & (_NM <= 1800), _NM > 1800)
# Counts for unit radiance: each millisecond in the VNIR, and at a gain of 2048 in the SWIR.
RESPONSE = np.select(_DETECTORS, [1800 * np.exp(-0.5 * ((_NM - 650) / 170) ** 2), 6e4, 1.2e5])
_FIXED_PATTERN = 25 * np.sin(_NM / 9)
_DARK_CORRECTION = 4
_PARAMETERS = {
    "SerialNumber": SERIAL,
    "StartingWavelength": 350,
    "EndingWavelength": 2500,
    "VEndingWavelength": 1000,
    "S1EndingWavelength": 1800,
    "VDarkCurrentCorrection": _DARK_CORRECTION,
}
_GREETING = b"Simulated FieldSpec, ready for commands on this TCP/IP port.\r\n"
_OK = (100, 0)


def _table(status: tuple[int, int]) -> bytes:
    return struct.pack(">2i", *status).ljust(7616, b"\0")


def _parameter(status: tuple[int, int], name: str, value: float, count: int) -> bytes:
    return (
        struct.pack(">2i", *status) + name.encode().ljust(30, b"\0")[:30] + struct.pack(">di", value, count)
    )


class SimulatedFieldSpec:
    """Change its attributes at any time. `look` gives the radiance in view."""

    def __init__(
        self, look: Callable[[], np.ndarray] = lambda: scene.radiance("white"), speed: float = 1.0
    ) -> None:
        self.look = look
        self.speed = speed
        self.has_shutter = True
        self.is_shutter_closed = False
        self.has_cooler_alarm = False
        self.drift = 1800
        """The dark level, which rises as the instrument warms."""
        self.integration_index = 0
        self.gains = [500, 500]
        self.offsets = [2048, 2048]
        self.failing: dict[str, int] = {}
        """How many of the next commands with each beginning get an error status."""
        self.piece_bytes: int | None = None
        """Send replies in pieces of this size."""
        self.trigger_text = b"Trigger"
        self.commands: list[str] = []
        """The latest that it received."""
        self.is_flash_intact = True
        self._is_restored = False
        self._is_armed = False
        self._pressed = threading.Event()
        self._noise = np.random.default_rng(0)

    def press_trigger(self) -> None:
        self._pressed.set()

    def __call__(self, wire: Wire) -> None:
        wire.send(_GREETING)
        while True:
            command = wire.receive().decode("ascii", "replace")
            reply = self._answer(command, wire) if command else b""
            if self._pressed.is_set() and self._is_armed:
                self._pressed.clear()
                self._is_armed, reply = False, self.trigger_text + reply
            size = self.piece_bytes or len(reply) or 1
            for start in range(0, len(reply), size):
                wire.send(reply[start : start + size])

    def _answer(self, command: str, wire: Wire) -> bytes:
        self.commands = [*self.commands[-999:], command]
        name, *fields = command.split(",")
        fails = next(
            (start for start, left in self.failing.items() if left and command.startswith(start)), None
        )
        if fails:
            self.failing[fails] -= 1
        if name in ("SAVE", "ERASE") or (name == "INIT" and fields[:1] != ["0"]):
            self.is_flash_intact = False
        if name in ("RESTORE", "SAVE", "ERASE"):
            self._is_restored = not fails
            return _table((400, -1) if fails else _OK)
        if name == "INIT":
            is_known = self._is_restored and not fails and fields[-1] in _PARAMETERS
            return _parameter(_OK if is_known else (400, -8), fields[-1], _PARAMETERS.get(fields[-1], 0), 6)
        if name in ("V", "ABORT"):
            return _parameter(_OK, "Simulator" if name == "V" else name, 3.0, 13)
        if not all(field.lstrip("-").isdecimal() for field in fields):
            return struct.pack(">5i", 900, -19, 0, 0, 0)
        numbers = [int(field) for field in fields]
        if name == "OPT":
            return struct.pack(">7i", 800, -15, *[-1] * 5) if fails else self._optimise(wire)
        if name == "A":
            status = (200, -10) if fails else _OK if self._is_restored else (300, -1)
            return self._acquire(numbers[1] if numbers[:1] == [1] and len(numbers) > 1 else 1, status, wire)
        is_done = name == "IC" and len(numbers) == 3 and not fails and self._control(*numbers)
        return struct.pack(">5i", *(_OK if is_done else (900, -19)), *[*numbers, 0, 0, 0][:3])

    def _control(self, detector: int, setting: int, value: int) -> bool:
        if (detector, setting) == (2, 0) and -1 <= value <= 15:
            self.integration_index = value
        elif detector in (0, 1) and setting in (1, 2) and 0 <= value <= 4096:
            (self.gains if setting == 1 else self.offsets)[detector] = value
        elif (detector, setting) == (2, 3):
            self.is_shutter_closed = bool(value) and self.has_shutter
        elif (detector, setting) == (2, 4):
            self._is_armed = True
        else:
            return False
        return True

    def _optimise(self, wire: Wire) -> bytes:
        wire.wait(2 / self.speed)
        vnir, *swir = ((self.look() * RESPONSE)[detector].max() + 1e-9 for detector in _DETECTORS)
        self.integration_index = int(np.clip(np.floor(np.log2(0.8 * FULL_SCALE / vnir / 17)), -1, 7))
        self.gains = [int(np.clip(np.ceil(peak * 2048 / (0.6 * FULL_SCALE)), 16, 4096)) for peak in swir]
        self.offsets = [2048 + gain // 8 for gain in self.gains]
        return struct.pack(">7i", *_OK, self.integration_index, *self.gains, *self.offsets)

    def _acquire(self, scans: int, status: tuple[int, int], wire: Wire) -> bytes:
        integration_ms = 17 * 2.0**self.integration_index
        ready_s = time.monotonic() + scans * max(integration_ms / 1000, 0.1) / self.speed
        while (left_s := ready_s - time.monotonic()) > 0:
            if wire.receive(min(left_s, 0.05)) == b"ABORT":
                self.commands.append("ABORT")
                return self._spectrum(scans, (200, -18), integration_ms) + _parameter(_OK, "ABORT", 0, 0)
        return self._spectrum(scans, status, integration_ms)

    def _spectrum(self, scans: int, status: tuple[int, int], integration_ms: float) -> bytes:
        exposure = [
            integration_ms * (not self.is_shutter_closed),
            *(2048 / max(gain, 1) for gain in self.gains),
        ]
        counts = self.look() * RESPONSE * np.select(_DETECTORS, exposure)
        counts += _DETECTORS[0] * (
            self.drift + _FIXED_PATTERN + _DARK_CORRECTION * (not self.is_shutter_closed)
        )
        counts += self._noise.normal(0, 1, len(counts)) * np.sqrt((16 + 0.05 * counts) / max(scans, 1))
        counts = np.minimum(counts, FULL_SCALE)
        peaks = [int(counts[detector].max()) for detector in _DETECTORS]
        words = np.zeros(64, ">i4")
        words[:3], words[8:11] = (*status, scans), (120, 30, 13)
        words[16:19] = self.integration_index, scans, peaks[0]
        words[20:23] = peaks[0] == FULL_SCALE, self.is_shutter_closed, self.drift
        for first, peak, gain, offset in zip((32, 48), peaks[1:], self.gains, self.offsets, strict=True):
            words[[first, first + 2, first + 4]] = self.has_cooler_alarm, peak, peak == FULL_SCALE
            words[[first + 8, first + 9]] = gain, offset
        return words.tobytes() + counts.astype(">f4").tobytes()
