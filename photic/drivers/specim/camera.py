"""What a scan needs from a camera, and the bounded queue through which its frames arrive."""

import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pydantic import Field

from photic.settings import Settings


class CameraSettings(Settings):
    rate_hz: float = Field(gt=0, le=20_000)
    """Lines per second."""
    exposure_ms: float = Field(gt=0)
    white_exposure_ms: float | None = Field(None, gt=0)
    """Shorter than `exposure_ms` if the tile would saturate at the exposure that dark sediment needs."""
    spectral_binning: int = Field(1, ge=1, le=8)
    spatial_binning: int = Field(1, ge=1, le=8)
    buffer_s: float = Field(3.0, gt=0, le=60)
    """How long the disk may stall before lines are lost."""


@dataclass(frozen=True)
class Detector:
    model: str
    serial: str
    samples: int
    wavelengths_nm: np.ndarray
    bits: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.wavelengths_nm), self.samples


class Frame(NamedTuple):
    number: int
    """Counts the camera's lines, so a jump is a loss."""
    utc_ns: int
    counts: np.ndarray | None
    """(bands, samples), or None for a line that was damaged or found no room."""


class FrameQueue:
    """A driver's thread puts frames without waiting. Buffers are reused, the latest first."""

    def __init__(self, shape: tuple[int, int], capacity: int) -> None:
        self.shape = shape
        self._unallocated = capacity
        self._free: list[np.ndarray] = []
        self._frames: deque[Frame] = deque(maxlen=2 * capacity)
        self._arrived = threading.Event()

    def buffer(self) -> np.ndarray | None:
        """Room for a frame, or None if the queue is full."""
        if self._free:
            return self._free.pop()
        if not self._unallocated:
            return None
        self._unallocated -= 1
        return np.empty(self.shape, np.uint16)

    def put(self, number: int, counts: np.ndarray | None) -> None:
        # With no room left even for markers, the jump in numbers still tells of the loss.
        if counts is not None or 2 * len(self._frames) < (self._frames.maxlen or 0):
            self._frames.append(Frame(number, time.time_ns(), counts))
        self._arrived.set()

    def take(self, timeout_s: float) -> Frame | None:
        self._arrived.clear()
        if not self._frames:
            self._arrived.wait(timeout_s)
        return self._frames.popleft() if self._frames else None

    def release(self, frame: Frame) -> None:
        if frame.counts is not None:
            self._free.append(frame.counts)


class Camera(ABC):
    """An open camera. Every failure is a `DeviceError`."""

    detector: Detector
    has_shutter: bool

    @abstractmethod
    def set_timing(self, rate_hz: float, exposure_ms: float) -> tuple[float, float]:
        """Returns the rate and exposure as the camera rounded them."""

    @abstractmethod
    def set_shutter(self, is_open: bool) -> None: ...

    @abstractmethod
    def start(self, frames: FrameQueue) -> None: ...

    @abstractmethod
    def stop(self) -> None:
        """No frame is put after this returns."""

    @abstractmethod
    def check(self) -> None:
        """Raise if the camera does not answer."""

    @abstractmethod
    def close(self) -> None:
        """Never raises."""
