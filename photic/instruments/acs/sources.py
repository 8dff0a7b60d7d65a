"""The threads that read the meter and the ship's instruments, and that drive the valve."""

import time
from collections.abc import Callable

from photic.drivers.ship import CtdSettings, GpsSettings, LineReader
from photic.drivers.transport import open_link
from photic.drivers.valve import ValveSettings, set_valve
from photic.errors import DeviceError
from photic.formats.acs.device import Device, name_meter
from photic.formats.acs.packets import Framer
from photic.formats.ship_lines import split_lines
from photic.instruments.base import Feed
from photic.pipelines.acs.pipeline import BYTES, LINES, VALVE

_POLL_S = 0.1
_SILENCE_S = 3.0
_SPIN_UP_S = 15.0
_MAX_STRAY_BYTES = 6000  # The start-up banner is under 1,000.
_REPEAT_S = 1.0


class MeterSource:
    """Never writes to the port, since a `Q` or a break stops the meter."""

    def __init__(self, address: str, device: Device) -> None:
        self._address, self._device = address, device
        self._reported: str | None = None

    def __call__(self, feed: Feed) -> None:
        with open_link(self._address, self._device.baud) as link:
            framer, unrecorded, stray, is_connected = Framer(), bytearray(), 0, False
            heard_s = packet_s = time.monotonic()
            try:
                while not feed.stopping:
                    data, now_s = link.read(_POLL_S), time.monotonic()
                    unrecorded += data
                    packets = framer.feed([data])
                    heard_s, stray = now_s if data else heard_s, stray + len(data)
                    if len(packets):
                        packet_s, stray = now_s, 0
                        is_connected = self._check_meter(feed, packets.meter(-1), is_connected)
                    if unrecorded and (len(packets) or not data):
                        feed.record(BYTES, bytes(unrecorded))
                        unrecorded.clear()
                    if now_s - heard_s > _SILENCE_S:
                        raise DeviceError(f"{self._address} is silent. Check the ac-s's power and cable.")
                    if stray > _MAX_STRAY_BYTES or now_s - packet_s > _SPIN_UP_S:
                        raise DeviceError(
                            f"{self._address} sends no ac-s packets. Check the port and the cable."
                        )
            finally:
                if unrecorded:
                    feed.record(BYTES, bytes(unrecorded))

    def _check_meter(self, feed: Feed, meter: tuple[int, int], is_connected: bool) -> bool:
        """A wrong device file raises once. After that the bytes are kept, to be reprocessed."""
        mismatch = self._device.mismatch(*meter)
        reported, self._reported = self._reported, mismatch
        if mismatch and mismatch != reported:
            raise DeviceError(mismatch)
        if not mismatch and not is_connected:
            feed.connected(name_meter(*meter))
        return not mismatch


def read_lines(settings: CtdSettings | GpsSettings, feed: Feed) -> None:
    """Lines are kept even if they do not parse, so that wrong `fields` can be mended afterwards."""
    with open_link(settings.address, settings.baud) as link:
        reader, sample_s, is_connected, last_line = LineReader(link), time.monotonic(), False, ""
        while not feed.stopping:
            if data := reader.read(_POLL_S):
                lines = split_lines(data)
                last_line = lines[-1] if lines else last_line
                if settings.parse(lines).lines:
                    sample_s, last_line = time.monotonic(), ""
                    if not is_connected:
                        feed.connected(settings.expected)
                        is_connected = True
                feed.record(LINES, data)
            # The first line may be cut, and is dropped.
            if time.monotonic() - sample_s > settings.max_gap_s * (1 if is_connected else 2):
                heard = (
                    f"sends {last_line[:60]!a}" if last_line else f"was silent for {settings.max_gap_s:g} s"
                )
                raise DeviceError(
                    f"{settings.address} {heard}. Expected {settings.expected}, within max_gap_s."
                )


def drive_valve(settings: ValveSettings, wants_filtered: Callable[[], bool], feed: Feed) -> None:
    """Holds the port, as a control line drops when it closes. Repeating the order shows a dead link."""
    with open_link(settings.address, settings.baud) as link:
        position, sent_s = None, 0.0
        while True:
            wanted = wants_filtered() and not feed.stopping and position is not None
            if wanted != position or time.monotonic() - sent_s > _REPEAT_S:
                set_valve(link, settings, wanted)
                sent_s = time.monotonic()
            if position is None:
                feed.connected(f"valve on {settings.line.upper()}" if settings.line else "valve relay")
            if wanted != position:
                feed.record(VALVE, {"position": "filtered" if wanted else "total"})
                position = wanted
            if feed.stopping and not position:
                return
            feed.wait(_POLL_S)
