"""Keysight's U2300A series: a multiplexed card that speaks SCPI."""

import math
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from photic.drivers.digitisers.base import SILENCE_S, Digitiser
from photic.drivers.digitisers.cards import ScpiCardSettings
from photic.drivers.visa import ScpiLink, open_visa
from photic.dsp.pulse_names import CHANNEL_COUNT
from photic.errors import DeviceError

_FRAME_BYTES = 2 * CHANNEL_COUNT
_TWELVE_BIT_MODEL = "U2331A"
_POLLS_PER_BLOCK = 25
_RATE_TOLERANCE = 0.02


class ScpiCard(Digitiser):
    def __init__(self, link: ScpiLink, settings: ScpiCardSettings) -> None:
        self._link = link
        self._block_frames = settings.block_frames
        self._was_ready_s = -math.inf
        self._late_s = 0.0
        link.write("*RST", "*CLS")
        self.identity = link.query("*IDN?")
        if not re.fullmatch(r"[ -~]*,\s*U23\d\d[ -~]*", self.identity):
            raise DeviceError(f"{link.address} is {self.identity[:60]!a}, not a U2300A-series card.")
        self._configure(settings)
        self._columns = self._find_columns(settings.channels)
        self.rate_hz = link.query_number("ACQ:SRAT?")
        if not math.isclose(self.rate_hz, settings.rate_hz, rel_tol=0.1):
            raise DeviceError(
                f"{link.address} samples at {self.rate_hz:g} Hz, not {settings.rate_hz:g}. Change rate_hz."
            )
        delay_s = settings.channel_delay_s
        step_samples = 1 / CHANNEL_COUNT if delay_s is None else delay_s * self.rate_hz
        self.skew_samples = np.array(self._columns) * step_samples
        is_bipolar = settings.polarity == "bipolar"
        self.volts_per_count = np.full(CHANNEL_COUNT, settings.range_v / (32768 if is_bipolar else 65536))
        self.offset_v = np.full(CHANNEL_COUNT, 0 if is_bipolar else settings.range_v / 2, float)
        # Twelve bits come left-aligned, above four that mean nothing.
        self.count_step = 16 if _TWELVE_BIT_MODEL in self.identity else 1
        self._mask = -self.count_step
        self.clip_high &= self._mask

    def _configure(self, settings: ScpiCardSettings) -> None:
        inputs = f"(@{','.join(map(str, settings.channels))})"
        self._link.write(
            f"ROUT:SCAN {inputs}",
            f"ROUT:CHAN:STYP DIFF,{inputs}",
            f"ROUT:CHAN:POL {'BIP' if settings.polarity == 'bipolar' else 'UNIP'},{inputs}",
            f"ROUT:CHAN:RANG {settings.range_v:g},{inputs}",
            f"ACQ:SRAT {settings.rate_hz:.0f}",
            f"WAV:POIN {self._block_frames}",
            "TRIG:SOUR NONE",
        )
        if not re.match(r"\+?0\b", error := self._link.query("SYST:ERR?")):
            raise DeviceError(
                f"{self._link.address} refused its settings: {error[:80]!a}. "
                "Check channels, rate_hz and range_v against the card's limits."
            )

    def _find_columns(self, channels: tuple[int, ...]) -> list[int]:
        """Each channel's place in the scan, which the card may have put in its own order."""
        reply = self._link.query("ROUT:SCAN?")
        scanned: list[int] = []
        for first, last in re.findall(r"(\d{1,3})(?::(\d{1,3}))?", reply):
            scanned += range(int(first), int(last or first) + 1)
        if sorted(scanned) != sorted(channels):
            raise self._link.bad_reply("ROUT:SCAN?", reply)
        return [scanned.index(channel) for channel in channels]

    def _start(self) -> None:
        self._link.write("RUN")
        self._link.query("WAV:STAT?")  # Its answer marks the start: the write alone may sit in a buffer.

    def stop(self) -> None:
        self._link.write("STOP")

    def _read_block(self) -> np.ndarray | None:
        if not self._wait_for_block():
            return None
        data = self._link.query_block("WAV:DATA?", self._block_frames * _FRAME_BYTES)
        if not data or len(data) % _FRAME_BYTES:
            raise DeviceError(f"{self._link.address} sent {len(data)} bytes, which are not whole scans.")
        block = np.frombuffer(data, "<i2").reshape(-1, CHANNEL_COUNT)
        if self._columns != sorted(self._columns):
            block = block.take(self._columns, axis=1)
        return block if self._mask == ~0 else block & np.int16(self._mask)

    def _wait_for_block(self) -> bool:
        """False after an overflow. Polling rests until the next block is nearly due."""
        block_s = self._block_frames / self.rate_hz
        poll_s = block_s / _POLLS_PER_BLOCK
        began_s = asked_s = time.monotonic()
        not_ready_s = -math.inf
        while (status := self._link.query("WAV:STAT?")) in ("EPTY", "FRAG"):
            not_ready_s = asked_s
            if not_ready_s > began_s + block_s + SILENCE_S:
                raise DeviceError(f"{self._link.address} answers, but has stopped sampling.")
            time.sleep(max(poll_s, self._was_ready_s + block_s - poll_s - time.monotonic()))
            asked_s = time.monotonic()
        self._was_ready_s = time.monotonic()
        if status not in ("DATA", "OVER"):
            raise self._link.bad_reply("WAV:STAT?", status)
        self._note_lateness(max(0.0, not_ready_s - (self._position_s + block_s)))
        return status == "DATA"

    def _note_lateness(self, late_s: float) -> None:
        """A block that was not ready when due shows that the card is slower than it says."""
        self._position_s += late_s
        self._late_s += late_s
        expected_s = self.position / self.rate_hz
        if self._late_s > 0.5 + _RATE_TOLERANCE * expected_s:
            raise DeviceError(
                f"{self._link.address} reports {self.rate_hz:g} Hz, but samples more slowly. Lower rate_hz."
            )


@contextmanager
def open_scpi_card(settings: ScpiCardSettings) -> Iterator[Digitiser]:
    with open_visa(settings.address, settings.visa_library, SILENCE_S) as link:
        card = ScpiCard(link, settings)
        try:
            card.start()
            yield card
        finally:
            with suppress(DeviceError):
                card.stop()
