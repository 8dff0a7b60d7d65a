"""The TCP protocol of ASD's FieldSpec 3 and 4, after ASD's TCPServer Developers Guide. No I/O here.

A command is text with no terminator. A reply is a big-endian structure with no length or sync
word, whose size follows from the command.
"""

import re
import struct
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from photic.errors import DeviceError, PhoticError

CONTROL = struct.Struct(">5i")
OPTIMISE = struct.Struct(">7i")
PARAMETER = struct.Struct(">ii30sdi")
TABLE_BYTES = 7616
SPECTRUM_HEADER = struct.Struct(">64i")
CHANNELS_BY_TYPE = {1: 701, 5: 1502, 13: 2151}
"""The instruments that have a VNIR detector, with no hole in their range."""
INTEGRATION_MS = {index: 17 * 2.0**index for index in range(-1, 16)}

# SAVE, ERASE, INIT,1 and INIT,2 would change the calibration, and nothing but this list is ever sent.
_HARMLESS = re.compile(r"V|ABORT|RESTORE,1|OPT,[1-7]|A,1,\d{1,5}|IC,[0-2],[0-4],-?\d{1,4}|INIT,0,(\w{1,29})")
_TRIGGER = b"Trigger"
_OK, _TABLES_NOT_LOADED = 100, 300
_STATUSES = {
    _OK: "no fault",
    200: "collecting failed",
    _TABLES_NOT_LOADED: "its tables are not loaded",
    400: "reading a parameter failed",
    500: "its flash memory failed",
    600: "resetting failed",
    700: "interpolating failed",
    800: "optimising failed",
    900: "the setting failed",
}
_ERRORS = {
    -1: "not ready",
    -2: "no index marks",
    -3: "too many zeros",
    -4: "wrong scan size",
    -6: "bad command",
    -8: "missing parameter",
    -10: "VNIR timeout",
    -11: "SWIR timeout",
    -18: "aborted",
    -19: "bad parameter",
} | {
    first - position: f"{detector} {problem}"
    for first, problem in ((-12, "not ready"), (-15, "not optimised"), (-20, "not interpolated"))
    for position, detector in enumerate(("VNIR", "SWIR1", "SWIR2"))
}


class Refused(PhoticError):
    """The instrument answered with an error status. The link is still in step."""


def encode_command(command: str) -> bytes:
    allowed = _HARMLESS.fullmatch(command) if command.isascii() else None
    if allowed is None or re.search("SAVE|ERASE", (allowed[1] or "").upper()):
        raise PhoticError(f"Photic never sends '{command[:40]}', as it might change the instrument's flash.")
    return command.encode()


def check_status(reply: bytes, command: str) -> None:
    status, error = struct.unpack_from(">ii", reply)
    if status != _OK:
        # After RESTORE the same numbers mean other things.
        cause = f"error {error}" if command.startswith("RESTORE") else _ERRORS.get(error, f"error {error}")
        problem = f"The FieldSpec answered '{command}' with status {status}: {_STATUSES[status]} ({cause})."
        raise (DeviceError if status == _TABLES_NOT_LOADED else Refused)(problem)


class Framer:
    """Cuts replies out of the stream, and counts the unasked `Trigger` texts between them."""

    def __init__(self) -> None:
        self.triggers = 0
        self._pending = bytearray()
        self._follows_trigger = False

    def feed(self, data: bytes) -> None:
        self._pending += data
        self._skip_triggers()

    def _skip_triggers(self) -> None:
        while True:
            # A NUL may end the text. A status begins with NULs too, so its value decides.
            if self._follows_trigger and len(self._pending) >= 4:
                self._follows_trigger = False
                if self._pending[0] == 0 and self._status() not in _STATUSES:
                    del self._pending[0]
            if not self._pending.startswith(_TRIGGER):
                return
            del self._pending[: len(_TRIGGER)]
            self.triggers += 1
            self._follows_trigger = True

    def _status(self) -> int:
        return int.from_bytes(self._pending[:4], "big")

    def take(self, size: int) -> bytes | None:
        """The next reply, once all of it has come."""
        if len(self._pending) < 4 or _TRIGGER.startswith(self._pending):
            return None
        if self._status() not in _STATUSES:
            raise DeviceError("The FieldSpec's reply is garbled. Check the address and the cable.")
        if len(self._pending) < size:
            return None
        reply = bytes(self._pending[:size])
        del self._pending[:size]
        self._skip_triggers()
        return reply

    def check_idle(self) -> None:
        """With no command outstanding, only the start of a `Trigger` may be waiting."""
        if not _TRIGGER.startswith(self._pending.removeprefix(b"\0")):
            raise DeviceError("The FieldSpec sent data that nothing asked for.")


class Setup(NamedTuple):
    """Everything that voids the dark and the white reference when it changes."""

    integration_ms: float
    swir1_gain: int
    swir2_gain: int
    swir1_offset: int
    swir2_offset: int


@dataclass(frozen=True)
class Scan:
    counts: np.ndarray
    """The VNIR channels include the dark level; the SWIR channels do not."""
    scans: int
    setup: Setup
    drift: int
    """The mean of the VNIR detector's masked pixels."""
    is_shutter_closed: bool
    is_saturated: bool
    has_cooler_alarm: bool
    hours_run: float


def decode_scan(reply: bytes) -> Scan:
    """A reply to `A`."""
    if len(reply) - SPECTRUM_HEADER.size not in [4 * channels for channels in CHANNELS_BY_TYPE.values()]:
        raise DeviceError(f"No FieldSpec's spectrum has {len(reply)} bytes.")
    words = SPECTRUM_HEADER.unpack_from(reply)
    counts = np.frombuffer(reply, ">f4", offset=SPECTRUM_HEADER.size)
    if words[16] not in INTEGRATION_MS or not np.isfinite(counts).all():
        raise DeviceError("The FieldSpec's spectrum is garbled.")
    return Scan(
        counts.astype(np.float64),
        scans=words[2],
        setup=Setup(INTEGRATION_MS[words[16]], words[40], words[56], words[41], words[57]),
        drift=words[22],
        is_shutter_closed=bool(words[21]),
        is_saturated=bool(words[20] or words[36] or words[52]),
        has_cooler_alarm=bool(words[32] or words[48]),
        hours_run=words[8] + words[9] / 60,
    )
