"""Copy each scan into the instrument's data folder while Lumo writes it."""

import shutil
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from photic.drivers.folder import FolderFollower
from photic.drivers.specim.lumo_folder import fingerprint, open_growing, scans_beside
from photic.errors import PhoticError, describe
from photic.formats.atomic import atomic_output
from photic.formats.envi import LAYOUT_KEYS, Cube, open_cube
from photic.formats.lumo import DARK, WHITE, Capture
from photic.instruments.base import Feed
from photic.instruments.specim.recording import Recording, journal_lines
from photic.instruments.specim.scan_store import (
    apply_retention,
    check_space,
    new_scan,
    safe_name,
    scan_folders,
)
from photic.pipelines.specim.layout import CoreLayout
from photic.pipelines.specim.pipeline import NOTICE, SCAN_ENDED, live_layout
from photic.pipelines.specim.settings import LumoCamera, SpecimSettings

_POLL_S = 0.2


class LumoSource:
    def __init__(self, name: str, settings: LumoCamera, station: Callable[[], SpecimSettings]) -> None:
        self._name, self._settings, self._station = name, settings, station
        self._last_notice = ""

    def __call__(self, feed: Feed) -> None:
        settings = self._settings
        ledger = feed.folder / f"{self._name}-{zlib.crc32(bytes(settings.folder)):08x}.lumo-ledger"
        with FolderFollower(settings.folder, ledger, settle_s=0) as follower:
            feed.connected(f"Lumo's folder {settings.folder}")
            if feed.stopping:
                return
            if not (settings.include_existing or ledger.exists()):
                list(follower.poll())  # An archive of old scans may be far larger than our disk.
        ledger.touch()
        with FolderFollower(settings.folder, ledger, settle_s=0) as follower:
            while not feed.stopping:
                for changed in follower.poll():
                    for data_path in scans_beside(changed):
                        if fnmatch(data_path.stem.lower(), settings.pattern.lower()):
                            self._take(feed, data_path)
                    if feed.stopping:  # The file is then offered again, and its copy goes on.
                        return
                feed.wait(_POLL_S)

    def _take(self, feed: Feed, data_path: Path) -> None:
        try:
            capture = open_growing(data_path)
        except PhoticError as error:  # It is tried again when any of its files changes.
            if describe(error) != self._last_notice:
                self._last_notice = describe(error)
                feed.record(NOTICE, {"name": "scan_waiting", "detail": self._last_notice})
            return
        if capture.scan.lines:
            number, header_path = self._place(feed, capture)
            kept_lines = open_cube(header_path).lines if header_path.exists() else 0
            if kept_lines < capture.scan.lines:
                self._follow(feed, capture, number, header_path, kept_lines)

    def _place(self, feed: Feed, capture: Capture) -> tuple[int, Path]:
        """The number and the header of this scan's copy, which may have been begun before."""
        name = safe_name(capture.scan.path.stem)
        folder_name = f"{name}-{fingerprint(capture)}"
        begun = [
            (n, path) for n, path in scan_folders(feed.folder).items() if path.name.endswith(folder_name)
        ]
        if not begun:
            apply_retention(
                feed.folder,
                self._station().keep_scans_gb,
                lambda detail: feed.record(NOTICE, {"name": "scan_deleted", "detail": detail}),
            )
            check_space(feed.folder)
        number, folder = begun[0] if begun else new_scan(feed.folder, folder_name)
        return number, folder / name / "capture" / f"{name}.hdr"

    def _follow(self, feed: Feed, capture: Capture, number: int, header_path: Path, kept_lines: int) -> None:
        cube = capture.scan
        check_space(feed.folder)
        if not kept_lines:
            _copy_references(capture, header_path)
        scan = {
            "scan": number,
            "name": header_path.stem,
            "header": header_path.relative_to(feed.folder).as_posix(),
        }
        on_sync = journal_lines(feed, {**scan, "layout": {}, "rate_hz": cube.header.number("fps", None)})
        with Recording(
            header_path, (cube.bands, cube.samples), self._fields(cube), on_sync, kept_lines
        ) as recording:
            grown_s = time.monotonic()
            while time.monotonic() - grown_s < self._settings.idle_s:
                if feed.stopping:
                    return
                start = recording.written.lines
                if (stop := min(cube.stored_lines(), start + cube.block_lines)) > start:
                    recording.add(start, cube.read(start, stop), time.time_ns())
                    grown_s = time.monotonic()
                else:
                    feed.wait(_POLL_S / 4)
            with suppress(PhoticError):  # Lumo's last word on the scan, if it has had one.
                capture = open_growing(cube.data_path)
            recording.fields = self._fields(capture.scan)
        if (log := cube.path.with_suffix(".log")).is_file():
            _copy(log, header_path.with_suffix(".log"))
        if (lost := capture.unplaced_lines()) != 0:
            feed.gap(
                "lost_lines",
                f"Lumo dropped frames of {cube.path.stem}, and does not say where",
                count=lost or 1,
            )
        feed.record(SCAN_ENDED, {**scan, "lines": recording.written.lines, "lost": lost or 0})

    def _fields(self, cube: Cube) -> dict[str, Any]:
        station = self._station()
        layout = live_layout(station, self._settings, CoreLayout(), cube.header.number("fps", None))
        fields = {key: value for key, value in cube.header.rewritable().items() if key not in LAYOUT_KEYS}
        return fields | layout.header_fields() | ({"simulated": "true"} if station.simulated else {})


def _copy_references(capture: Capture, header_path: Path) -> None:
    for prefix, reference in ((DARK, capture.dark), (WHITE, capture.white)):
        if reference:
            target = header_path.with_name(prefix + header_path.name)
            _copy(reference.data_path, target.with_suffix(".raw"))
            _copy(reference.path, target)
    for path in capture.bad_pixel_map.parent.glob("bprmap.*") if capture.bad_pixel_map else ():
        _copy(path, header_path.parent.parent / "calibrations" / "bpr" / path.name)


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with atomic_output(target) as temporary:
        shutil.copyfile(source, temporary)
