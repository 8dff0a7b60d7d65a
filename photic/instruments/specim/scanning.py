"""The scan sequence: darks, white and target, on every camera together. The operator moves the stage."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import wait
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from photic.errors import PhoticError, UsageError, describe
from photic.formats.envi import open_cube
from photic.formats.lumo import DARK, WHITE, WHITE_DARK, Capture
from photic.instruments.base import Command, Session
from photic.instruments.specim.camera_source import CameraSource, Take
from photic.instruments.specim.recording import Written
from photic.instruments.specim.scan_store import apply_retention, check_space, new_scan, safe_name
from photic.pipelines.specim.layout import CoreLayout
from photic.pipelines.specim.pipeline import NOTICE, live_layout
from photic.pipelines.specim.scan import prepare_scan
from photic.pipelines.specim.settings import SpecimSettings
from photic.settings import Settings

_POLL_S = 0.05


class ScanArguments(Settings):
    """Take the darks, the white and the core. It waits for `next` whenever you must move the stage."""

    name: str = Field("core", min_length=1, max_length=60)
    """Names the files."""
    length_mm: float | None = Field(None, gt=0, le=1e5)
    """How far to scan. With neither this nor `seconds`, `next` ends the scan."""
    seconds: float | None = Field(None, gt=0, le=1e5)
    """Or for how long to scan."""
    pause_s: float | None = Field(None, ge=0, le=3600)
    """Wait so long for each move of the stage, and not for `next`."""
    core_top_mm: float | None = Field(None, ge=0, le=1e5)
    """How far the stage travels from the start of the scan to the core's top."""
    top_depth_mm: float | None = None
    """The depth of the core's top, for a section from further down."""
    direction: Literal["down", "up"] | None = None
    """`down` if the scan starts at the core's top, which is the default, or `up`."""

    @model_validator(mode="after")
    def _ends_one_way(self) -> Self:
        if self.length_mm and self.seconds:
            raise ValueError("give length_mm or seconds, not both")
        return self


class NextArguments(Settings):
    """Go on with the scan once the stage is ready; while it records the core, end it."""


class Scanning:
    def __init__(self, sources: Mapping[str, CameraSource], station: Callable[[], SpecimSettings]) -> None:
        self._sources, self._station = sources, station
        self._next: threading.Event | None = None

    def commands(self) -> dict[str, Command]:
        return {"scan": Command(ScanArguments, self._scan), "next": Command(NextArguments, self._go_on, True)}

    def _go_on(self, session: Session, arguments: NextArguments) -> None:
        if (waiting := self._next) is None:
            raise PhoticError("No scan is waiting for you. `photic status` shows what it is doing.")
        waiting.set()

    def _scan(self, session: Session, arguments: ScanArguments) -> dict[str, Any]:
        station, name = self._station(), safe_name(arguments.name)
        layouts = {camera: self._layout(camera, arguments) for camera in self._sources}
        apply_retention(
            session.folder,
            station.keep_scans_gb,
            lambda detail: session.record(NOTICE, {"name": "scan_deleted", "detail": detail}),
        )
        check_space(session.folder, sum(self._bytes(camera, arguments) for camera in self._sources))
        number, folder = new_scan(session.folder, name)
        headers = {c: folder / f"{name}_{c}" / "capture" / f"{name}_{c}.hdr" for c in self._sources}
        try:
            self._take_references(session, headers, arguments.pause_s)
            self._await_operator(session, "start the stage, then send next", arguments.pause_s)
            self._next = stop = threading.Event()
            session.phase("target", scan=number)
            takes = {
                camera: Take(
                    headers[camera],
                    source.settings.exposure_ms,
                    stop,
                    seconds=arguments.seconds,
                    length_mm=arguments.length_mm,
                    scan={"scan": number, "name": name, "layout": layouts[camera].given()},
                )
                for camera, source in self._sources.items()
            }
            written = self._run(session, takes)
        finally:
            self._next = None
        outcome: dict[str, Any] = {"scan": number, "folder": str(folder)}
        for camera, counts in written.items():
            outcome |= {f"{camera}_lines": counts.lines, f"{camera}_lost": counts.lost}
        return outcome

    def _mm_per_line(self, camera: str) -> float:
        settings = self._sources[camera].settings
        if mm_per_line := live_layout(self._station(), settings, CoreLayout(), settings.rate_hz).mm_per_line:
            return mm_per_line
        raise UsageError(
            f"Millimetres need a scale. Set speed_mm_s, or mm_per_line for the camera '{camera}'."
        )

    def _layout(self, camera: str, arguments: ScanArguments) -> CoreLayout:
        """What the command says of the layout, once it is known to fit the camera."""
        source, top_mm = self._sources[camera], arguments.core_top_mm
        if (device := source.camera) is None:
            raise PhoticError(f"The camera '{camera}' is not connected. See `photic status`.")
        given = CoreLayout(
            core_top_line=None if top_mm is None else round(top_mm / self._mm_per_line(camera)),
            top_depth_mm=arguments.top_depth_mm,
            direction=arguments.direction,
        )
        given.over(source.settings).fitted(f"The scan of '{camera}'", device.detector.samples, None)
        return given

    def _bytes(self, camera: str, arguments: ScanArguments) -> float:
        source = self._sources[camera]
        lines = (arguments.seconds or 0) * source.settings.rate_hz
        if arguments.length_mm:
            lines = arguments.length_mm / self._mm_per_line(camera)
        bands, samples = source.camera.detector.shape if source.camera else (0, 0)
        return 2 * bands * samples * (lines + 3 * self._station().reference_lines)

    def _take_references(self, session: Session, headers: dict[str, Path], pause_s: float | None) -> None:
        scan_ms = {camera: source.settings.exposure_ms for camera, source in self._sources.items()}
        white_ms = {c: source.settings.white_exposure_ms or scan_ms[c] for c, source in self._sources.items()}

        def take(prefix: str, exposures_ms: dict[str, float]) -> None:
            lines, stop = self._station().reference_lines, threading.Event()
            takes = {
                camera: Take(_reference(headers[camera], prefix), ms, stop, lines, is_dark=prefix != WHITE)
                for camera, ms in exposures_ms.items()
            }
            self._run(session, takes)

        uncovered = [
            c for c, source in self._sources.items() if source.camera and not source.camera.has_shutter
        ]
        if uncovered:
            self._await_operator(session, f"cap the lens of {', '.join(uncovered)}, then send next", pause_s)
        session.phase("dark")
        take(DARK, scan_ms)
        take(WHITE_DARK, {camera: ms for camera, ms in white_ms.items() if ms != scan_ms[camera]})
        prompt = "uncap the lens and " * bool(uncovered) + "move to the white tile, then send next"
        self._await_operator(session, prompt, pause_s)
        session.phase("white")
        take(WHITE, white_ms)
        for camera, header in headers.items():
            self._check_references(session, camera, header)

    def _check_references(self, session: Session, camera: str, header: Path) -> None:
        """Now, and not after a core has been scanned in vain."""
        paths = [_reference(header, prefix) for prefix in (DARK, WHITE, WHITE_DARK)]
        dark, white, *white_dark = (open_cube(path) for path in paths if path.exists())
        settings = self._sources[camera].settings
        capture = Capture(dark, dark, white, *white_dark)
        scan = prepare_scan(capture, settings, CoreLayout(), settings.bad_pixels)
        for note in scan.calibration.notes:
            session.record(NOTICE, {"name": "reference_warning", "detail": f"{camera}: {note}"})

    def _await_operator(self, session: Session, prompt: str, pause_s: float | None) -> None:
        if pause_s is not None:
            session.phase(prompt.removesuffix(", then send next"))
            session.sleep(pause_s)
            return
        self._next = ready = threading.Event()
        session.phase(prompt)
        while not ready.wait(_POLL_S):
            session.sleep(0)
        self._next = None

    def _run(self, session: Session, takes: dict[str, Take]) -> dict[str, Written]:
        """One camera's failure does not stop another, since the core passes under them only once."""
        outcomes = {camera: self._sources[camera].submit(take) for camera, take in takes.items()}
        try:
            while wait(outcomes.values(), _POLL_S).not_done:
                session.sleep(0)
        finally:
            for take in takes.values():
                take.stop.set()
            wait(outcomes.values())
        for camera, outcome in outcomes.items():
            if error := outcome.exception():
                raise PhoticError(f"The camera '{camera}' failed: {describe(error)}") from error
        return {camera: outcome.result() for camera, outcome in outcomes.items()}


def _reference(header: Path, prefix: str) -> Path:
    return header.with_name(prefix + header.name)
