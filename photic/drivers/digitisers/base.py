"""What every digitiser gives: five channels of raw counts, their scaling, and an account of time."""

import time
from abc import ABC, abstractmethod
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from photic.errors import DeviceError
from photic.settings import Settings

MAX_BLOCK_FRAMES = 2_000_000
SILENCE_S = 1.5
"""A card is taken for dead when a block is this much overdue."""
_CLOCK_TOLERANCE = 500e-6  # Far above the mismatch of any two crystals.


class CardSettings(Settings):
    rate_hz: float = Field(200_000, ge=100, le=20e6)
    """Samples a second on each channel."""
    range_v: float = Field(10, gt=0, le=100)
    """The inputs' full scale."""
    block_s: float = Field(0.05, ge=0.001, le=1)
    """How much is read at a time. Longer blocks cost less processor time, and delay results."""

    @property
    def block_frames(self) -> int:
        return max(1, round(self.rate_hz * self.block_s))

    @model_validator(mode="after")
    def _limit_block(self) -> Self:
        if self.block_frames > MAX_BLOCK_FRAMES:
            raise ValueError(f"rate_hz x block_s must not pass {MAX_BLOCK_FRAMES:,}. Shorten block_s.")
        return self


class Overflow(DeviceError):
    """Samples were lost. The card has been restarted, so reading can go on."""

    def __init__(self, identity: str, lost_frames: int) -> None:
        super().__init__(f"{identity} overflowed, and about {lost_frames:,} samples a channel were lost.")
        self.lost_frames = lost_frames


class Digitiser(ABC):
    """A running card. A frame is one sample of each channel; per-channel arrays follow `CHANNELS`."""

    identity: str
    rate_hz: float
    """As the card reports it, which need not be the rate asked for."""
    volts_per_count: np.ndarray
    offset_v: np.ndarray
    """`volts = counts * volts_per_count + offset_v`."""
    skew_samples: np.ndarray
    """How much later than the frame's nominal time each channel is sampled: 0 to below 1."""
    clip_low: int = -32768
    clip_high: int = 32767
    """A count at or beyond either limit is clipped."""
    count_step: int = 1
    """Between two neighbouring codes."""

    position: int = 0
    """The number of the next frame, counted from opening, lost frames included. It never wraps."""
    _position_s: float = 0.0

    @abstractmethod
    def _start(self) -> None: ...

    @abstractmethod
    def stop(self) -> None: ...

    @abstractmethod
    def _read_block(self) -> np.ndarray | None:
        """The next block, or None if the card has overflowed."""

    def start(self) -> None:
        self._start()
        self._position_s = time.monotonic()

    @property
    def age_s(self) -> float:
        """How long ago the last frame read was sampled. It grows while a backlog waits in the card."""
        return time.monotonic() - self._position_s

    def read(self) -> np.ndarray:
        """Wait for the next block: C-ordered int16, (frames, 5), perhaps read-only and never reused.

        Raises `Overflow`, after which reading goes on, or another `DeviceError`, after which it cannot.
        """
        block = self._read_block()
        if block is None:
            raise Overflow(self.identity, self._restart())
        self.position += len(block)
        # The card's clock is followed from below: no frame is sampled after it arrives. Counting
        # from the start instead would be seconds out after days, because crystals differ.
        sampled_s = self._position_s + len(block) / self.rate_hz * (1 + _CLOCK_TOLERANCE)
        self._position_s = min(sampled_s, time.monotonic())
        return block

    def _restart(self) -> int:
        last_frame_s = self._position_s
        self.stop()
        self.start()
        lost_frames = max(1, round((self._position_s - last_frame_s) * self.rate_hz))
        self.position += lost_frames
        return lost_frames
