"""A FieldSpec on a TCP link."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from photic.drivers import fieldspec_protocol as protocol
from photic.drivers.fieldspec_protocol import Refused, Setup
from photic.drivers.transport import Link
from photic.errors import DeviceError

_POLL_S = 0.05
_GREETING_ENDS_S = 0.3
_ORDINARY_S, _RESTORE_S, _OPTIMISE_S = 4.0, 20.0, 40.0
_SWEEP_S = 0.1
_UNKNOWN_INTEGRATION_S = 4.4
# A reply that is nearly here is worth more than the references that dropping the link would void.
_ABORT_AFTER_S = 1.5
_OLDEST_FIRMWARE = 1.3


@dataclass(frozen=True)
class Identity:
    serial: int
    firmware: str
    type: int
    first_nm: float
    last_nm: float
    vnir_last_nm: float
    swir1_last_nm: float
    dark_correction: float

    @property
    def wavelengths_nm(self) -> np.ndarray:
        return np.arange(self.first_nm, self.last_nm + 1)

    @property
    def joins_nm(self) -> tuple[float, float]:
        return self.vnir_last_nm, self.swir1_last_nm


class FieldSpec:
    """One command at a time. After any error but `Refused`, `failure` is set and the link is of no use."""

    identity: Identity

    def __init__(self, link: Link, check_cancelled: Callable[[], None] = lambda: None) -> None:
        self.check_cancelled = check_cancelled
        """Called during long waits. If it raises, the command is aborted."""
        self.failure: str | None = None
        self._link = link
        self._framer = protocol.Framer()
        self._integration_s = _UNKNOWN_INTEGRATION_S

    def skip_greeting(self) -> None:
        """Its wording is undocumented, so it is whatever comes before the first silence."""
        self._link.read_exactly(1, _ORDINARY_S / 2)
        deadline_s = time.monotonic() + _ORDINARY_S
        while self._link.read(_GREETING_ENDS_S):
            if time.monotonic() > deadline_s:
                raise DeviceError(f"{self._link.address} talks without a pause, so it is no FieldSpec.")

    def start(self) -> None:
        self.skip_greeting()
        firmware, version, kind = self.version()
        if kind not in protocol.CHANNELS_BY_TYPE or not version >= _OLDEST_FIRMWARE:
            raise DeviceError(
                f"This instrument is of type {kind}, with firmware {version:g}. Photic needs "
                f"type 1, 5 or 13 (from the visible up), and firmware {_OLDEST_FIRMWARE} or later."
            )
        self._ask("RESTORE,1", protocol.TABLE_BYTES, _RESTORE_S)
        names = ("SerialNumber", "StartingWavelength", "EndingWavelength", "VEndingWavelength")
        serial, first_nm, last_nm, vnir_last_nm = map(self._parameter, names)
        swir1_last_nm = self._parameter("S1EndingWavelength") if kind > 1 else -1.0
        if not (0 < first_nm < vnir_last_nm <= last_nm < first_nm + protocol.CHANNELS_BY_TYPE[kind]):
            raise DeviceError(f"The FieldSpec's range of {first_nm:g}-{last_nm:g} nm does not fit its type.")
        correction = self._parameter("VDarkCurrentCorrection")
        self.identity = Identity(
            int(serial), firmware, kind, first_nm, last_nm, vnir_last_nm, swir1_last_nm, correction
        )
        self.arm_trigger()

    def version(self) -> tuple[str, float, int]:
        """The firmware's name and number, and the instrument's type."""
        _, _, name, number, kind = protocol.PARAMETER.unpack(self._ask("V", protocol.PARAMETER.size))
        return name.partition(b"\0")[0].decode("ascii", "replace").strip(), number, kind

    def _parameter(self, name: str) -> float:
        return float(protocol.PARAMETER.unpack(self._ask(f"INIT,0,{name}", protocol.PARAMETER.size))[3])

    def optimise(self) -> Setup:
        kind = self.identity.type
        detectors = 1 | bool(kind & 4) << 1 | bool(kind & 8) << 2
        self._integration_s = _UNKNOWN_INTEGRATION_S
        reply = self._ask(f"OPT,{detectors}", protocol.OPTIMISE.size, _OPTIMISE_S)
        _, _, index, gain1, gain2, offset1, offset2 = protocol.OPTIMISE.unpack(reply)
        if index not in protocol.INTEGRATION_MS or (kind & 4 and gain1 < 0) or (kind & 8 and gain2 < 0):
            raise Refused("The FieldSpec could not optimise. Point it at the lit panel, and try again.")
        self._integration_s = protocol.INTEGRATION_MS[index] / 1000
        return Setup(protocol.INTEGRATION_MS[index], gain1, gain2, offset1, offset2)

    def set_integration(self, index: int) -> None:
        self._control(2, 0, index)
        self._integration_s = protocol.INTEGRATION_MS[index] / 1000

    def set_gain(self, swir: int, gain: int) -> None:
        """`swir` is 1 or 2."""
        self._control(swir - 1, 1, gain)

    def set_offset(self, swir: int, offset: int) -> None:
        self._control(swir - 1, 2, offset)

    def set_shutter(self, *, is_closed: bool) -> None:
        self._control(2, 3, int(is_closed))

    def arm_trigger(self) -> None:
        self._framer.triggers = 0
        with suppress(Refused):  # Not every instrument has one.
            self._control(2, 4, 0)

    def _control(self, detector: int, setting: int, value: int) -> None:
        self._ask(f"IC,{detector},{setting},{value}", protocol.CONTROL.size)

    def acquire(self, scans: int) -> bytes:
        """One spectrum, averaged over `scans`, as the instrument sent it."""
        size = protocol.SPECTRUM_HEADER.size + 4 * protocol.CHANNELS_BY_TYPE[self.identity.type]
        reply = self._ask(
            f"A,1,{scans}", size, _ORDINARY_S + 1.5 * scans * max(self._integration_s, _SWEEP_S)
        )
        self._integration_s = protocol.decode_scan(reply).setup.integration_ms / 1000
        return reply

    def was_triggered(self, wait_s: float = 0.0) -> bool:
        """Whether the probe's trigger has been pressed since `arm_trigger`."""
        self._framer.feed(self._link.read(wait_s))
        self._framer.check_idle()
        return self._framer.triggers > 0

    def _ask(self, command: str, size: int, timeout_s: float = _ORDINARY_S) -> bytes:
        if self.failure:
            raise DeviceError(self.failure)
        encoded = protocol.encode_command(command)
        try:
            self._link.write(encoded)
            reply = self._await(command, size, timeout_s)
            protocol.check_status(reply, command)
        except DeviceError as error:
            self.failure = str(error)
            raise
        return reply

    def _await(self, command: str, size: int, timeout_s: float) -> bytes:
        started_s = time.monotonic()
        while (reply := self._framer.take(size)) is None:
            waited_s = time.monotonic() - started_s
            if waited_s > timeout_s:
                raise DeviceError(f"{self._link.address} did not answer '{command}' in {timeout_s:.0f} s.")
            if waited_s > _ABORT_AFTER_S:
                self._abort_if_cancelled(command)
            self._framer.feed(self._link.read(_POLL_S))
        return reply

    def _abort_if_cancelled(self, command: str) -> None:
        try:
            self.check_cancelled()
        except Exception:
            # Two replies follow, in an undocumented order, so the link is given up.
            self.failure = f"'{command}' was aborted."
            with suppress(DeviceError):
                self._link.write(protocol.encode_command("ABORT"))
            raise
