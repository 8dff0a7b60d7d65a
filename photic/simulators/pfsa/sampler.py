"""What both simulated cards share: a sample clock, and a buffer that overflows when nobody reads it."""

import threading
import time
from typing import Protocol

import numpy as np


class Signal(Protocol):
    """What is wired to a card's inputs."""

    def warm_up(self) -> None: ...

    def sample_at(self, rate_hz: float, skew_samples: tuple[float, ...]) -> None: ...

    def read(self, frames: int) -> np.ndarray:
        """int16, (frames, 5), in counts of ±10 V."""

    def skip(self, frames: int) -> None: ...


class Replay:
    """Plays frames in a loop, at almost no cost: a read is a view of bytes that are ready for the wire."""

    def __init__(self, counts: np.ndarray) -> None:
        self.position = 0
        self._counts = np.ascontiguousarray(counts, "<i2")

    def warm_up(self) -> None:
        """Nothing needs loading."""

    def sample_at(self, rate_hz: float, skew_samples: tuple[float, ...]) -> None:
        """The frames stay as they were recorded."""

    def read(self, frames: int) -> np.ndarray:
        start = self.position % len(self._counts)
        self.position += frames
        if start + frames <= len(self._counts):
            return self._counts[start : start + frames]
        return self._counts.take(np.arange(start, start + frames), axis=0, mode="wrap")

    def skip(self, frames: int) -> None:
        self.position += frames


class Sampler:
    def __init__(self, signal: Signal, *, buffer_s: float = 4.0, is_paced: bool = True) -> None:
        """Unless it is paced, a block is always ready, which measures how fast a driver can read."""
        signal.warm_up()
        self.signal = signal
        self.buffer_s = buffer_s
        self.is_running = False
        self._is_paced = is_paced
        self._has_overflowed = False
        self._rate_hz = 1.0
        self._taken_until_s: float | None = None
        self._lock = threading.Lock()

    def start(self, rate_hz: float, skew_samples: tuple[float, ...]) -> None:
        with self._lock:
            now_s = time.monotonic()
            self.signal.sample_at(rate_hz, skew_samples)
            if self._is_paced and self._taken_until_s is not None:
                self.signal.skip(max(0, round((now_s - self._taken_until_s) * rate_hz)))
            self._rate_hz, self._taken_until_s = rate_hz, now_s
            self.is_running, self._has_overflowed = True, False

    def stop(self) -> None:
        self.is_running = False

    def overflow(self) -> None:
        """Lose what is in the buffer, as if the host had been too slow."""
        self._has_overflowed = True

    def has_overflowed(self) -> bool:
        if self._is_paced and self.is_running and self.seconds_until(0) < -self.buffer_s:
            self.overflow()
        return self._has_overflowed

    def seconds_until(self, frames: int) -> float:
        """How long until that many frames wait in the buffer; negative if they already do."""
        if not self.is_running or self._taken_until_s is None:
            return float("inf")
        return self._taken_until_s + frames / self._rate_hz - time.monotonic() if self._is_paced else 0.0

    def take(self, frames: int, full_scale_v: float = 10, zero_v: float = 0) -> np.ndarray:
        """Counts of a converter that reads 0 at `zero_v` and 32768 at `full_scale_v` above it."""
        with self._lock:
            counts = self.signal.read(frames)
            self._taken_until_s = (self._taken_until_s or 0) + frames / self._rate_hz
        if (full_scale_v, zero_v) == (10, 0):
            return counts
        return np.rint((counts * 10.0 - zero_v * 32768) / full_scale_v).clip(-32768, 32767).astype("<i2")
