"""A camera's own thread: it keeps the camera open, and records what a scan asks for."""

import math
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from photic.drivers.specim.aravis import AravisCamera
from photic.drivers.specim.camera import Camera, FrameQueue
from photic.drivers.specim.specsensor import SpecSensorCamera
from photic.errors import DeviceError
from photic.formats.lumo import LOST_LINES_KEY, write_description
from photic.instruments.base import Feed
from photic.instruments.specim.recording import Recording, Written, journal_lines
from photic.pipelines.specim.layout import CoreLayout
from photic.pipelines.specim.pipeline import SCAN_ENDED, live_layout
from photic.pipelines.specim.settings import GigeCamera, SdkCamera, SpecimSettings

_CHECK_S = 0.5
_SILENCE_S = 3.0
_SPARE_FRAMES = 8


@dataclass(frozen=True)
class Take:
    """One file's worth of frames."""

    header_path: Path
    exposure_ms: float
    stop: threading.Event
    lines: int | None = None
    seconds: float | None = None
    length_mm: float | None = None
    """With none of these three, it runs until `stop`."""
    is_dark: bool = False
    scan: dict[str, Any] | None = None
    """For the target: its `scan` number, `name`, and the `layout` that its command gave."""


def open_camera(settings: SdkCamera | GigeCamera) -> Camera:
    return SpecSensorCamera(settings) if isinstance(settings, SdkCamera) else AravisCamera(settings)


class CameraSource:
    def __init__(self, settings: SdkCamera | GigeCamera, station: Callable[[], SpecimSettings]) -> None:
        self.settings = settings
        self.camera: Camera | None = None
        """While it is connected."""
        self._station = station
        self._takes: queue.SimpleQueue[tuple[Take, Future[Written]]] = queue.SimpleQueue()
        self._lock = threading.Lock()

    def submit(self, take: Take) -> Future[Written]:
        outcome: Future[Written] = Future()
        with self._lock:
            if self.camera:
                self._takes.put((take, outcome))
            else:
                outcome.set_exception(DeviceError("it is not connected. See `photic status`."))
        return outcome

    def __call__(self, feed: Feed) -> None:
        with closing(open_camera(self.settings)) as camera:
            if camera.has_shutter:  # A killed run may have left it closed.
                camera.set_shutter(True)
            detector, self.camera = camera.detector, camera
            try:
                identity = f"{detector.model} {detector.serial}"
                feed.connected(
                    identity, samples=detector.samples, bands=detector.shape[0], bits=detector.bits
                )
                while not feed.stopping:
                    self._serve(camera, feed)
            finally:
                with self._lock:
                    self.camera = None
                while not self._takes.empty():
                    self._takes.get()[1].set_exception(DeviceError("it was disconnected."))

    def _serve(self, camera: Camera, feed: Feed) -> None:
        try:
            take, outcome = self._takes.get(timeout=_CHECK_S)
        except queue.Empty:
            camera.check()
            return
        try:
            outcome.set_result(self._take_shuttered(camera, feed, take))
        except Exception as error:
            outcome.set_exception(error)
            if isinstance(error, DeviceError):
                raise

    def _take_shuttered(self, camera: Camera, feed: Feed, take: Take) -> Written:
        if not (take.is_dark and camera.has_shutter):
            return self._take(camera, feed, take)
        camera.set_shutter(False)
        try:
            return self._take(camera, feed, take)
        finally:
            camera.set_shutter(True)

    def _take(self, camera: Camera, feed: Feed, take: Take) -> Written:
        rate_hz, exposure_ms = camera.set_timing(self.settings.rate_hz, take.exposure_ms)
        started = datetime.now(UTC)
        fields = self._header_fields(camera, rate_hz, exposure_ms, started)
        lines, on_sync = take.lines or (take.seconds and math.ceil(take.seconds * rate_hz)), None
        if take.scan:
            layout = live_layout(self._station(), self.settings, CoreLayout(**take.scan["layout"]), rate_hz)
            fields |= layout.header_fields()
            if take.length_mm and layout.mm_per_line:
                lines = math.ceil(take.length_mm / layout.mm_per_line - 1e-6)
            header = take.header_path.relative_to(feed.folder).as_posix()
            on_sync = journal_lines(feed, {**take.scan, "header": header, "rate_hz": rate_hz})

        def must_stop() -> bool:
            return take.stop.is_set() or feed.stopping

        frames = FrameQueue(
            camera.detector.shape, math.ceil(self.settings.buffer_s * rate_hz) + _SPARE_FRAMES
        )
        recording = Recording(take.header_path, frames.shape, fields, on_sync)
        try:
            with recording:
                try:
                    camera.start(frames)
                    _record(frames, recording, rate_hz, lines or math.inf, must_stop)
                finally:
                    recording.fields["Stop Time"] = f"UTC TIME: {datetime.now(UTC):%H:%M:%S}"
                    # What is recorded stands; the next check finds a dead camera.
                    with suppress(DeviceError):
                        camera.stop()
        finally:
            if take.scan:
                written = recording.written
                ended = {"header": header, "lines": written.lines, "lost": written.lost}
                feed.record(SCAN_ENDED, {"scan": take.scan["scan"], "name": take.scan["name"], **ended})
                facts = _facts(camera, fields, written, started)
                write_description(take.header_path, facts, written.incidents)
        return recording.written

    def _header_fields(
        self, camera: Camera, rate_hz: float, exposure_ms: float, now: datetime
    ) -> dict[str, Any]:
        detector = camera.detector
        return {
            "sensor type": f"{detector.model} , Photic",
            "sensorid": detector.serial,
            "acquisition date": f"DATE(yyyy-mm-dd): {now:%Y-%m-%d}",
            "Start Time": f"UTC TIME: {now:%H:%M:%S}",
            "fps": rate_hz,
            "tint": exposure_ms,
            "binning": [self.settings.spectral_binning, self.settings.spatial_binning],
            "bit depth": detector.bits,
            "simulated": "true" if self._station().simulated else None,
            LOST_LINES_KEY: 0,
            "wavelength units": "nm",
            "Wavelength": detector.wavelengths_nm,
        }


def _record(
    frames: FrameQueue, recording: Recording, rate_hz: float, lines: float, must_stop: Callable[[], bool]
) -> None:
    """Write frames at their places until there are `lines`, or until told to stop."""
    started_s = whole_at_s = time.monotonic()
    first_number = stopped_ns = None
    while recording.written.lines < lines:
        stopped_ns = stopped_ns or (time.time_ns() if must_stop() else None)
        frame = frames.take(0.1)
        if stopped_ns and (frame is None or frame.utc_ns > stopped_ns):  # What waited in the queue is kept.
            return
        if frame and first_number is None:
            first_number = frame.number
        if frame is None or frame.counts is None:
            if time.monotonic() - whole_at_s > _SILENCE_S + 3 / rate_hz:
                raise DeviceError(f"No whole frame came for {_SILENCE_S:g} s.")
            continue
        line = frame.number - (first_number or 0)
        if line > 2 * rate_hz * (time.monotonic() - started_s + 1):
            raise DeviceError(f"The camera's frame number jumped to {frame.number}, faster than it can scan.")
        if line >= lines:
            recording.lose_until(int(lines), frame.utc_ns)
        elif line >= recording.written.lines:
            recording.add(line, frame.counts, frame.utc_ns)
            whole_at_s = time.monotonic()
        elif time.monotonic() - whole_at_s > _SILENCE_S:
            raise DeviceError(f"The camera's frame number went back to {frame.number}.")
        frames.release(frame)


def _facts(camera: Camera, fields: dict[str, Any], written: Written, started: datetime) -> dict[str, Any]:
    """Under the names that Lumo's metadata has."""
    return {
        "sensor type": camera.detector.model,
        "sensor id": camera.detector.serial,
        "frame rate": fields["fps"],
        "integration time": fields["tint"],
        "samples": camera.detector.samples,
        "active bands": camera.detector.shape[0],
        "spectral binning": fields["binning"][0],
        "spatial binning": fields["binning"][1],
        "frames recorded": written.lines - written.lost,
        "frames dropped": written.lost,
        "data format": "BIL",
        "date": f"{started:%Y-%m-%d}",
        "time": f"{started:%H:%M:%S}",
    }
