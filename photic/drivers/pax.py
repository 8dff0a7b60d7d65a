"""Thorlabs' PAX1000 polarimeter, the reference of a PFSA calibration."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

import numpy as np

from photic.drivers.visa import ScpiLink, open_visa
from photic.errors import DeviceError
from photic.formats.pax import stokes_from_angles

_FIELDS = 13
_TOO_DIM, _TOO_BRIGHT, _ANY_FAULT = 0x04, 0x08, 0x0DFF
_SHORTEST_INFRARED_NM = 600
_POLL_S = 0.01
_SPIN_UP_S = 20.0
_PATIENCE_S = 5.0


class TooBright(DeviceError):
    """The polarimeter is overloaded, and may be damaged if the light stays on."""


class Scan(NamedTuple):
    half_turns: int
    flags: int
    stokes_w: np.ndarray


def parse_scan(reply: str) -> Scan:
    """A reply to `SENS:DATA:LAT?`. Raises `ValueError` if it is none."""
    fields = np.array(reply.split(","), float)
    if len(fields) != _FIELDS or not (abs(fields) < 2**53).all():
        raise ValueError(reply)
    return Scan(int(fields[0]), int(fields[3]), stokes_from_angles(*fields[9:]))


class Pax:
    def __init__(self, link: ScpiLink, identity: str) -> None:
        self._link = link
        self.identity = identity

    def spin_up(self, wavelength_nm: float) -> None:
        self._link.write(
            f"SENS:CORR:WAV {wavelength_nm:g}e-9", "SENS:POW:RANG:AUTO ON", "SENS:CALC 9", "INP:ROT:STAT 1"
        )
        deadline = time.monotonic() + _SPIN_UP_S
        while self._link.query_number("INP:ROT:SETT?") != 1:
            if time.monotonic() > deadline:
                raise DeviceError(f"{self.identity}'s motor did not reach its speed. Check its power supply.")
            time.sleep(10 * _POLL_S)

    def measure(self, readings: int = 5) -> np.ndarray:
        """The mean Stokes vector in watts, from scans that began after this call."""
        last = self._latest_scan()
        to_skip = 1  # The scan under way began before now, perhaps while a plate still turned.
        good: list[np.ndarray] = []
        deadline = time.monotonic() + _PATIENCE_S
        while len(good) < readings:
            time.sleep(_POLL_S)
            scan = self._latest_scan()
            if scan.half_turns != last.half_turns:
                last, to_skip = scan, to_skip - 1
                if to_skip < 0 and not scan.flags & _ANY_FAULT:
                    good.append(scan.stokes_w)
                    deadline = time.monotonic() + _PATIENCE_S
            if time.monotonic() > deadline:
                raise DeviceError(f"{self.identity} {_describe_fault(scan.flags)}")
        return np.mean(good, axis=0)

    def _latest_scan(self) -> Scan:
        reply = self._link.query("SENS:DATA:LAT?")
        try:
            scan = parse_scan(reply)
        except ValueError:
            raise self._link.bad_reply("SENS:DATA:LAT?", reply) from None
        if scan.flags & _TOO_BRIGHT:
            raise TooBright("The PAX reports too much light. Block the beam now, and attenuate it further.")
        return scan


def _describe_fault(flags: int) -> str:
    if flags & _TOO_DIM:
        return "sees too little light. Unblock and align the beam."
    if flags & _ANY_FAULT:
        return f"reports fault {flags & _ANY_FAULT:#06x}. Switch it off and on again."
    return "has stopped scanning. Switch it off and on again."


@contextmanager
def open_pax(address: str, wavelength_nm: float, library: str = "@py") -> Iterator[Pax]:
    """Start the polarimeter. Its motor stops when the block ends."""
    with open_visa(address, library, timeout_s=3) as link:
        identity = link.query("*IDN?")
        if not identity.upper().startswith("THORLABS,PAX") or not identity.isprintable():
            raise DeviceError(f"{address} is {identity[:60]!a}, not a Thorlabs PAX.")
        if "PAX1000IR" in identity.upper() and wavelength_nm < _SHORTEST_INFRARED_NM:
            raise DeviceError(f"{identity} cannot measure at {wavelength_nm:g} nm. Use the VIS model.")
        pax = Pax(link, identity)
        try:
            pax.spin_up(wavelength_nm)
            yield pax
        finally:
            with suppress(DeviceError):
                link.write("SENS:CALC 0;:INP:ROT:STAT 0")
