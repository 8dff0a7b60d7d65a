"""Longer's BT100-2J peristaltic pump, on RS-485."""

import operator
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Literal, NamedTuple

from pydantic import Field

from photic.drivers.transport import Link, open_link
from photic.errors import DeviceError
from photic.settings import Settings

_START, _ESCAPE = b"\xe9", b"\xe8"
_SET, _READ = b"WJ", b"RJ"
_DRIVE = struct.Struct(">HBB")  # Tenths of an rpm, state, direction.
_REPLY_S = 0.6  # A command and its reply take 0.15 s at 1200 baud.
_TRIES = 2
_MAX_FRAME_BYTES = 64


class PumpSettings(Settings):
    address: str
    """Its serial port, or tcp://HOST:PORT of a serial server."""
    model: Literal["BT100-2J"] = "BT100-2J"
    """Longer's other pumps read the same commands differently."""
    bus_address: int = Field(1, ge=1, le=30)
    rpm: float = Field(50, ge=0.1, le=100)
    clockwise: bool = True
    ml_per_turn: float | None = Field(None, gt=0)
    """Measured for the tubing in use. Only samples by volume need it."""
    continuous: bool = False
    """Pump all the time, as an unattended station does, and not just during samples."""
    flush_s: float = Field(10, ge=0, le=3600)
    """How long to pump before each sample, to clear out the last one."""


class PumpState(NamedTuple):
    running: bool
    rpm: float
    clockwise: bool


def encode_frame(bus_address: int, payload: bytes) -> bytes:
    body = bytes([bus_address, len(payload)]) + payload
    body += bytes([reduce(operator.xor, body)])
    return _START + body.replace(_ESCAPE, _ESCAPE + b"\0").replace(_START, _ESCAPE + b"\1")


def find_payloads(received: bytes, bus_address: int) -> Iterator[bytes]:
    """The payloads of the whole, undamaged frames from one pump."""
    for escaped in received.split(_START)[1:]:
        body = escaped.replace(_ESCAPE + b"\1", _START).replace(_ESCAPE + b"\0", _ESCAPE)
        size = body[1] + 3 if len(body) > 1 else 3
        if len(body) >= size and body[0] == bus_address and reduce(operator.xor, body[:size]) == 0:
            yield body[2 : size - 1]


class Pump:
    def __init__(self, link: Link, settings: PumpSettings) -> None:
        self._link = link
        self._settings = settings
        self.identity = f"Longer {settings.model} no. {settings.bus_address}"
        self.pumping = PumpState(True, round(settings.rpm * 10) / 10, settings.clockwise)
        """Its state while it runs as configured."""

    def drive(self, running: bool) -> None:
        order = _DRIVE.pack(round(self.pumping.rpm * 10), running, self.pumping.clockwise)
        self._ask(_SET + order, reply_bytes=len(_SET))

    def state(self) -> PumpState:
        speed, state, direction = _DRIVE.unpack(self._ask(_READ, len(_READ) + _DRIVE.size)[len(_READ) :])
        return PumpState(bool(state & 1), speed / 10, bool(direction & 1))

    def _ask(self, request: bytes, reply_bytes: int) -> bytes:
        """A reply is told by its length from the request's own echo, which some RS-485 adapters give."""
        bus_address = self._settings.bus_address
        for _ in range(_TRIES):
            self._link.write(encode_frame(bus_address, request))
            received, deadline = b"", time.monotonic() + _REPLY_S
            while (left_s := deadline - time.monotonic()) > 0:
                received = received[-_MAX_FRAME_BYTES:] + self._link.read(left_s)
                for reply in find_payloads(received, bus_address):
                    if reply[:2] == request[:2] and len(reply) == reply_bytes:
                        return reply
        raise DeviceError(
            f"The pump on {self._link.address} did not answer. Check its power, its cable, "
            f"and that its address is {bus_address}."
        )


@contextmanager
def open_pump(settings: PumpSettings) -> Iterator[Pump]:
    """Opening and closing change nothing: whoever starts the pump must stop it."""
    with open_link(settings.address, baud=1200, parity="E") as link:
        yield Pump(link, settings)
