"""A file job's recordings, read in order of time and in bounded memory."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import numpy as np

from photic.calibration.acs.counts import Calibrator
from photic.dsp.acs_packets import ELAPSED_MS, time_packets
from photic.errors import PhoticError, UsageError
from photic.formats.acs.device import Device, read_device
from photic.formats.acs.packets import Packets
from photic.formats.acs.recordings import BLOCK_BYTES, Recording, open_recording
from photic.formats.acs.spectra import Spectra
from photic.formats.paths import Paths, as_paths
from photic.formats.table import LOCAL_TIME, NO_TIME, TIME, Column, Table
from photic.formats.time_zones import utc_ns
from photic.instruments.acs.options import FileOptions
from photic.pipelines.acs.meter import Meter
from photic.pipelines.acs.rows import SECOND_NS, Rows
from photic.progress import Progress, no_progress

_CALIBRATION_SUFFIXES = (".dev", ".cal", ".ext", ".cor")
_OVERLAP_S = 5  # Names give times to a second or so.
_OFFSET_ROUNDING, _ROUNDING_NM = 1e-5, 0.051  # In other programs' copies of a calibration.
_NO_PACKETS = (
    "holds no ac-s packets. Photic reads the meter's bytes, and recordings by WETView, Compass, Inlinino "
    "and OOI; extract a DH4 archive with WAP first."
)


_Plan = list[tuple[Recording, int | None]]
"""In order, each with its first packet's time; or None if its counter runs on from the last recording's."""


def list_files(paths: Paths, notes: list[str]) -> list[Path]:
    """Each file once, with a folder standing for the files in it."""
    files: dict[Path, Path] = {}
    for path in as_paths(paths):
        files |= {file.resolve(): file for file in (_files_in(path, notes) if path.is_dir() else [path])}
    return list(files.values())


def _files_in(folder: Path, notes: list[str]) -> list[Path]:
    inside = [path for path in sorted(folder.iterdir()) if not path.name.startswith(".")]
    files = [path for path in inside if path.is_file() and path.suffix.lower() not in _CALIBRATION_SUFFIXES]
    if not files:
        raise PhoticError(f"The folder {folder} holds no data files.")
    if folders := [path for path in inside if path.is_dir()]:
        notes.append(f"The folders within {folder}, such as {folders[0].name}, are not read. Name them too.")
    return files


def list_recordings(paths: Paths, notes: list[str]) -> list[Path]:
    """Without twins: Inlinino and Compass keep the same packets twice, as bytes and as text."""
    files = list_files(paths, notes)
    if not files:
        raise UsageError("Name at least one recording.")
    raw = {path.with_suffix("") for path in files if path.suffix.lower() == ".bin"}
    twins = {p for p in files if p.suffix.lower() in (".csv", ".dat") and p.with_suffix("") in raw}
    if twins:
        notes.append(f"Skipped {len(twins)} text copies of .bin files, such as {min(twins)}.")
    return [path for path in files if path not in twins]


class Recordings:
    def __init__(self, options: FileOptions, paths: Paths) -> None:
        self.options = options
        self.notes: list[str] = []
        self.power_cycles = 0
        self.damaged = 0
        self.paths = list_recordings(paths, self.notes)
        recordings = [open_recording(path) for path in self.paths]
        self.device = self._choose_device(recordings[0])
        self.time, self._plan = self._plan_times(recordings)
        """How times are labelled, or None if they are unknown."""

    def _choose_device(self, first: Recording) -> Device:
        device = read_device(self.options.device) if self.options.device else first.device
        if device is None:
            raise UsageError(f"{first.path} needs the meter's device file. Give it with --device.")
        if not len(device.bins_c):
            self.notes.append(f"{device.source} is a zero file, so the values are not calibrated.")
        return device

    def _plan_times(self, recordings: list[Recording]) -> tuple[Column | None, _Plan]:
        if self.options.start is not None:
            if any(recording.has_clock for recording in recordings):
                raise UsageError("--start is for recordings without a clock, and these have one.")
            start_ns, is_utc = _parse_start(self.options.start, self.options.timezone)
            return TIME if is_utc else LOCAL_TIME, _one_after_another(recordings, start_ns)
        starts = {recording: start for recording in recordings if (start := self._start_of(recording))}
        if not starts:
            return None, _one_after_another(recordings, 0)
        for untimed in (recording for recording in recordings if recording not in starts):
            if _first_block(untimed):
                raise PhoticError(
                    f"{untimed.path} has no time, unlike the others. Process it apart, with --start."
                )
            self.notes.append(f"{untimed.path} holds no ac-s packets.")
        is_utc, *others = {is_utc for _, is_utc in starts.values()}
        if others:
            raise UsageError("Some recordings are in UTC and some in local time. Give --timezone.")
        plan: _Plan = [(each, starts[each][0]) for each in sorted(starts, key=starts.__getitem__)]
        return TIME if is_utc else LOCAL_TIME, plan

    def _start_of(self, recording: Recording) -> tuple[int, bool] | None:
        if recording.has_clock:
            first = _first_block(recording)
            return (int(first.arrival_ns[0]), True) if first else None
        if recording.start is None:
            return None
        start_ns, is_utc = utc_ns(recording.start, self.options.timezone)
        is_end = self.options.name_time == "end" and recording.device is None
        return start_ns - (_duration_ns(recording) if is_end else 0), is_utc

    def check_zone(self, source: Path | str, is_utc: bool) -> None:
        """Refuse to compare times that are not on one clock."""
        if self.time is None:
            raise UsageError(f"{self.paths[0]} has no clock to match {source} with. Give --start.")
        if is_utc == self.time.is_local_time:
            local = self.paths[0] if is_utc else source
            raise UsageError(f"The times of {local} have no zone, but the others are UTC. Give --timezone.")

    def rows(self, progress: Progress = no_progress) -> Iterator[Rows]:
        """What the meter alone can tell, a block at a time."""
        meter, last_ns = Meter(self.options, self.device), 0
        for spectra, restart_ns in self._blocks(progress):
            if restart_ns is not None:
                meter.restart(restart_ns)
            events: list[Table] = []
            rows = meter(spectra, events)
            self.power_cycles += sum(event["event"][0] == "power_cycle" for event in events)
            steps_ns = np.diff(rows["time"], prepend=last_ns)
            if (overlap_s := -steps_ns.min() / SECOND_NS) > _OVERLAP_S:
                self.notes.append(f"Recordings overlap by {overlap_s:.0f} s, so some times appear twice.")
            last_ns = rows["time"][-1]
            yield rows

    def _blocks(self, progress: Progress) -> Iterator[tuple[Spectra, int | None]]:
        calibrate = Calibrator(self.device)
        sizes = [recording.path.stat().st_size for recording, _ in self._plan]
        total_bytes, done_bytes, empty = sum(sizes), 0, []
        restart_ns = None
        for (recording, start_ns), size in zip(self._plan, sizes, strict=True):
            # An empty recording leaves its time to the one that runs on from it.
            is_empty, restart_ns = True, restart_ns if start_ns is None else start_ns
            for number, block in enumerate(recording.blocks(), 1):
                self.damaged += block.damaged
                if len(block):
                    self._check_device(block, recording)
                    yield calibrate(block) if isinstance(block, Packets) else block, restart_ns
                    is_empty, restart_ns = False, None
                progress(done_bytes + min(number * BLOCK_BYTES, size), total_bytes)
            done_bytes += size
            empty += [recording.path] * is_empty
        if len(empty) == len(self._plan):
            raise PhoticError(f"{empty[0]} {_NO_PACKETS}")
        self.notes += [f"{path} holds no ac-s packets." for path in empty]

    def _check_device(self, block: Packets | Spectra, recording: Recording) -> None:
        device, used = self.device, recording.device or self.device
        if isinstance(block, Packets):
            meter = block.meter(int(block.are_from(device.serial, device.channels).argmin()))
        else:
            meter = used.serial, block.wavelengths_nm.shape[1]
        if mismatch := device.mismatch(*meter):
            raise PhoticError(f"{recording.path}: {mismatch}")
        if isinstance(block, Spectra) and not (
            np.allclose(used.offsets, device.offsets, atol=_OFFSET_ROUNDING)
            and np.allclose(block.wavelengths_nm, device.wavelengths_nm, rtol=0, atol=_ROUNDING_NM)
        ):
            raise PhoticError(
                f"{device.source} is the wrong device file: {recording.path} was calibrated with other "
                "wavelengths or offsets. Use the file that it was recorded with."
            )


def _one_after_another(recordings: list[Recording], start_ns: int) -> _Plan:
    return [(recordings[0], start_ns), *((recording, None) for recording in recordings[1:])]


def _first_block(recording: Recording) -> Packets | Spectra | None:
    return next(filter(len, recording.blocks()), None)


def _duration_ns(recording: Recording) -> int:
    last_ms, last_ns = -1, 0
    for block in recording.blocks():
        if isinstance(block, Packets) and len(block):
            elapsed_ms = np.ascontiguousarray(block.fields[:, ELAPSED_MS])
            last_ns = int(time_packets(elapsed_ms, block.arrival_ns, last_ms, last_ns)[0][-1])
            last_ms = int(elapsed_ms[-1])
    return last_ns


def _parse_start(start: str | datetime, timezone: str | None) -> tuple[int, bool]:
    if isinstance(start, datetime):
        return utc_ns(start, timezone)
    import polars as pl

    from photic.formats.spellings import BadCell, parse_times

    try:
        times_ns, is_utc = parse_times(pl.Series([start]), timezone)
    except BadCell as bad:
        raise UsageError(f"--start '{start}' {bad}") from None
    if times_ns[0] == NO_TIME or times_ns[0] < 0:
        raise UsageError(f"--start '{start}' is not a time since 1970. Write 2024-12-31T23:59Z.")
    return int(times_ns[0]), is_utc
