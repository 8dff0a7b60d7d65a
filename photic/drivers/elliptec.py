"""Thorlabs' Elliptec ELL14 rotation mounts, which may share one serial bus."""

import re
import time

from photic.drivers.transport import Link
from photic.errors import DeviceError

_ELL14_IDENTITY = re.compile(r"0E(?P<serial>\w{8})\w{12}(?P<pulses>(?!0{8})[0-9A-F]{8})")
_REPLY = re.compile(rb"([0-9A-F])(IN\w{30}|PO[0-9A-F]{8}|GS[0-9A-F]{2})\r\n")
_REPLY_S, _MOVE_S = 2.0, 10.0
_TOLERANCE_DEG = 0.5
_FINE, _BUSY = 0x00, 0x09
_FAULTS = {
    0x01: "a communication time-out",
    0x02: "a mechanical time-out",
    0x03: "a bad command",
    0x04: "a bad value",
    0x05: "that it is isolated",
    0x06: "that it is out of isolation",
    0x07: "an initialisation error",
    0x08: "a thermal error",
    0x0A: "a sensor error",
    0x0B: "a motor error",
    0x0C: "a position out of range",
    0x0D: "too much current",
}


class RotationMount:
    """One mount. Use those on a bus from one thread, so that one command is in flight."""

    def __init__(self, link: Link, bus_address: str) -> None:
        self._link = link
        self._bus_address = bus_address.upper()
        self._name = f"The mount at {link.address}@{self._bus_address}"
        identity = _ELL14_IDENTITY.fullmatch(self._ask("in", "IN", _REPLY_S))
        if not identity:
            raise DeviceError(f"{self._name} is not an ELL14.")
        self.identity = f"ELL14 {identity['serial']}"
        self._pulses_per_deg = int(identity["pulses"], 16) / 360

    def home(self) -> None:
        self._ask("ho0", "PO", _MOVE_S)

    def turn_to(self, angle_deg: float) -> None:
        reply = self._ask(f"ma{round(angle_deg % 360 * self._pulses_per_deg):08X}", "PO", _MOVE_S)
        reached_deg = int.from_bytes(bytes.fromhex(reply), signed=True) / self._pulses_per_deg
        if abs((reached_deg - angle_deg + 180) % 360 - 180) > _TOLERANCE_DEG:
            raise DeviceError(
                f"{self._name} stopped at {reached_deg % 360:.1f}°, not {angle_deg % 360:.1f}°. "
                "Check that it turns freely."
            )

    def _ask(self, command: str, expected: str, timeout_s: float) -> str:
        self._link.write(f"{self._bus_address}{command}".encode())
        deadline = time.monotonic() + timeout_s
        while time.monotonic() < deadline:
            line = self._link.read_until(b"\n", timeout_s)
            reply = _REPLY.fullmatch(line)
            if not reply or reply[1].decode() != self._bus_address:
                raise DeviceError(f"{self._name} answered {line[:40]!a}. Check the port.")
            kind, data = reply[2][:2].decode(), reply[2][2:].decode()
            if kind == expected:
                return data
            if kind == "GS" and (status := int(data, 16)) not in (_FINE, _BUSY):
                raise DeviceError(f"{self._name} reports {_FAULTS.get(status, f'fault {data}')}.")
            if line.endswith(b"GS00\r\n") and expected == "PO":
                self._link.write(f"{self._bus_address}gp".encode())  # It has finished without saying where.
        raise DeviceError(f"{self._name} is still busy after {timeout_s:g} s. Check that it turns freely.")
