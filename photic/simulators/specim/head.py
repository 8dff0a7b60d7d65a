"""A camera head and its operator, behind a loopback port that stands in for the frame grabber's cable.

What passes on it is private to the simulated SDK: a line of JSON each way, or a stream of frames.
"""

import itertools
import json
import struct
import time
from collections.abc import Container
from functools import lru_cache
from typing import Any

from photic.simulators.serving import Wire
from photic.simulators.specim.core import SimulatedCore
from photic.simulators.specim.optics import Optics, View

FRAME_HEADER = struct.Struct("<4sq")
FRAME_MARK = b"LINE"
FIRST_FRAME_NUMBER = 7


class CameraHead:
    """After a dark, the operator shows it the tile once, and then the core from its top."""

    def __init__(self, optics: Optics, core: SimulatedCore, *, cycle_lines: int | None = None) -> None:
        """With `cycle_lines`, that many frames are made once and repeated, for full-size rates."""
        self.optics, self.core = optics, core
        self.is_shutter_open = True
        self.lose: Container[int] = ()
        """Lines of the core that never reach the computer."""
        self.ring_s = float("inf")
        """As with a grabber's ring buffer, a frame that the computer is this late for is lost."""
        self._has_shown_tile = True
        self._cycle_lines = cycle_lines
        self.frame = lru_cache(4 * (cycle_lines or 0))(self._render)

    def _render(self, view: View, line: int, exposure_ms: float) -> bytes:
        return self.optics.frame(self.core, view, line, exposure_ms).tobytes()

    def __call__(self, wire: Wire) -> None:
        while True:
            request = json.loads(wire.receive_line())
            if "rate_hz" in request:
                self._stream(wire, **request)
            self.is_shutter_open = request.get("is_shutter_open", self.is_shutter_open)
            wire.send(json.dumps(self._describe()).encode() + b"\n")

    def _describe(self) -> dict[str, Any]:
        optics = self.optics
        return {
            "profile": optics.profile,
            "samples": optics.samples,
            "bits": optics.bits,
            "wavelengths_nm": optics.wavelengths_nm.tolist(),
            "is_shutter_open": self.is_shutter_open,
        }

    def _stream(self, wire: Wire, rate_hz: float, exposure_ms: float) -> None:
        view: View = "dark" if not self.is_shutter_open else "core" if self._has_shown_tile else "tile"
        self._has_shown_tile = view != "dark"
        started_s = time.monotonic()
        for line in itertools.count():
            late_s = time.monotonic() - started_s - (line + 1) / rate_hz
            wire.wait(max(-late_s, 0))
            if late_s < self.ring_s and not (view == "core" and line in self.lose):
                wire.send(FRAME_HEADER.pack(FRAME_MARK, FIRST_FRAME_NUMBER + line))
                wire.send(self.frame(view, line % (self._cycle_lines or line + 1), exposure_ms))
