"""A file job's inputs: recordings and the ship's logs, read in order of time and in bounded memory."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
from pydantic import Field, field_validator

from photic.calibration.acs.counts import Calibrator
from photic.dsp.acs_packets import ELAPSED_MS, time_packets
from photic.errors import PhoticError, UsageError
from photic.formats.acs.device import Device, read_device
from photic.formats.acs.packets import Packets
from photic.formats.acs.recordings import BLOCK_BYTES, Recording, open_recording
from photic.formats.acs.spectra import Spectra
from photic.formats.paths import Paths, as_paths
from photic.formats.ship_lines import VARIABLES, SeabirdField
from photic.formats.ship_logs import DateOrder, ShipLog, are_long, read_ship_log, utc_ns
from photic.formats.spellings import BadCell, check_timezone, parse_times
from photic.formats.table import LOCAL_TIME, NO_TIME, TIME, Column
from photic.pipelines.acs.merge import Series
from photic.pipelines.acs.settings import Processing
from photic.progress import Progress
from photic.settings import AssetFile, LocalPath

_CALIBRATION_SUFFIXES = (".dev", ".cal", ".ext", ".cor")
_LEAST_GAP_S, _GAP_INTERVALS = 15, 3
_NO_PACKETS = (
    "holds no ac-s packets. Photic reads the meter's bytes, and recordings by WETView, Compass, Inlinino "
    "and OOI; extract a DH4 archive with WAP first."
)


class FileOptions(Processing):
    device: AssetFile | None = None
    """Needed unless the recording holds its own copy, as a `.dat` does."""
    ctd: tuple[LocalPath, ...] = ()
    """Logs of a CTD or thermosalinograph, `.cnv` files or tables, or folders of them."""
    ctd_fields: tuple[SeabirdField, ...] = ()
    gps: tuple[LocalPath, ...] = ()
    valve: AssetFile | None = None
    """A table of the valve's moves."""
    date_order: DateOrder | None = None
    """Of the stamps in logs, where they could be day/month or month/day."""
    max_gap_s: float | None = Field(None, gt=0)
    """The longest gap in the ship's data to interpolate across: by default three intervals, or 15 s."""
    start: str | datetime | None = None
    """The time of the first packet, for recordings without a clock."""
    name_time: Literal["start", "end"] = "start"
    """What the time in a recording's name marks. Compass names scheduled recordings by their end."""
    timezone: str | None = None
    """Of every time that names no zone."""

    @field_validator("ctd", "gps", mode="before")
    @classmethod
    def _allow_one(cls, given: Any) -> Any:
        return [given] if isinstance(given, str | Path) else given

    @field_validator("ctd_fields", mode="before")
    @classmethod
    def _split(cls, given: Any) -> Any:
        return given.lower().replace(",", " ").split() if isinstance(given, str) else given


def list_files(paths: Paths) -> list[Path]:
    """Each file once, with a folder standing for the files in it."""
    files: dict[Path, Path] = {}
    for path in as_paths(paths):
        found = [path]
        if path.is_dir():
            inside = (file for file in sorted(path.iterdir()) if file.is_file() and file.name[0] != ".")
            if not (found := [file for file in inside if file.suffix.lower() not in _CALIBRATION_SUFFIXES]):
                raise PhoticError(f"The folder {path} holds no data files.")
        files |= {file.resolve(): file for file in found}
    return list(files.values())


@dataclass(frozen=True)
class Block:
    spectra: Spectra
    restart_ns: int | None
    """Set on a recording's first block, unless its counter runs on from the last recording's."""


@dataclass
class Recordings:
    options: FileOptions
    paths: list[Path]
    notes: list[str] = field(default_factory=list)
    damaged: int = 0

    def __post_init__(self) -> None:
        if self.options.timezone:
            check_timezone(self.options.timezone)
        recordings = [open_recording(path) for path in self._without_twins()]
        if not recordings:
            raise UsageError("Name at least one recording.")
        self.device = self._choose_device(recordings[0])
        self._calibrate = Calibrator(self.device)
        self._plan = self._plan_times(recordings)

    def _without_twins(self) -> list[Path]:
        """Inlinino and Compass keep the same packets twice: as bytes, and as text."""
        raw = {path.with_suffix("") for path in self.paths if path.suffix.lower() == ".bin"}
        twins = {p for p in self.paths if p.suffix.lower() in (".csv", ".dat") and p.with_suffix("") in raw}
        if twins:
            self.notes.append(f"Skipped {len(twins)} text copies of .bin files, such as {min(twins)}.")
        return [path for path in self.paths if path not in twins]

    def _choose_device(self, first: Recording) -> Device:
        device = read_device(self.options.device) if self.options.device else first.device
        if device is None:
            raise UsageError(f"{first.path} needs the meter's device file. Give it with --device.")
        if not len(device.bins_c):
            self.notes.append(f"{device.source} is a zero file, so the values are not calibrated.")
        return device

    def _plan_times(self, recordings: list[Recording]) -> list[tuple[Recording, int | None]]:
        """Sets `time`: how times are labelled, or None if they are unknown."""
        self.time: Column | None
        starts = [(recording, self._start_of(recording)) for recording in recordings]
        if self.options.start is not None:
            if any(recording.has_clock for recording in recordings):
                raise UsageError("--start is for recordings without a clock, and these have one.")
            start_ns, is_utc = _parse_start(self.options.start, self.options.timezone)
            self.time = TIME if is_utc else LOCAL_TIME
            return [(recording, None if n else start_ns) for n, recording in enumerate(recordings)]
        timed = sorted(((*start, n) for n, (_, start) in enumerate(starts) if start))
        untimed = [recording for recording, start in starts if not start]
        if not timed:
            self.time = None
            return [(recording, None if n else 0) for n, recording in enumerate(recordings)]
        for recording in untimed:
            if _first_block(recording):
                raise PhoticError(
                    f"{recording.path} has no time, unlike the others. Process it apart, with --start."
                )
            self.notes.append(f"{recording.path} holds no ac-s packets.")
        if len({is_utc for _, is_utc, _ in timed}) > 1:
            raise UsageError("Some recordings are in UTC and some in local time. Give --timezone.")
        self.time = TIME if timed[0][1] else LOCAL_TIME
        return [(recordings[n], start_ns) for start_ns, _, n in timed]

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

    def blocks(self, progress: Progress) -> Iterator[Block]:
        sizes = [recording.path.stat().st_size for recording, _ in self._plan]
        total_bytes, done_bytes, empty, self.damaged = sum(sizes), 0, [], 0
        for (recording, restart_ns), size in zip(self._plan, sizes, strict=True):
            is_empty = True
            for number, block in enumerate(recording.blocks(), 1):
                self.damaged += block.damaged
                if len(block):
                    yield Block(self._spectra(block, recording), restart_ns if is_empty else None)
                    is_empty = False
                progress(done_bytes + min(number * BLOCK_BYTES, size), total_bytes)
            done_bytes += size
            empty += [recording.path] * is_empty
        if len(empty) == len(self._plan):
            raise PhoticError(f"{empty[0]} {_NO_PACKETS}")
        self.notes += [f"{path} holds no ac-s packets." for path in empty]

    def _spectra(self, block: Packets | Spectra, recording: Recording) -> Spectra:
        device, used = self.device, recording.device
        if isinstance(block, Packets):
            if not (is_own := block.are_from(device.serial, device.channels)).all():
                raise PhoticError(f"{recording.path}: {device.mismatch(*block.meter(int(is_own.argmin())))}")
            return self._calibrate(block)
        if mismatch := device.mismatch(used.serial if used else device.serial, block.wavelengths_nm.shape[1]):
            raise PhoticError(f"{recording.path}: {mismatch}")
        same_offsets = used is None or np.allclose(used.offsets, device.offsets, atol=1e-5)
        if not (
            same_offsets and np.allclose(block.wavelengths_nm, device.wavelengths_nm, rtol=0, atol=0.051)
        ):
            raise PhoticError(
                f"{device.source} is the wrong device file: {recording.path} was calibrated with other "
                "wavelengths or offsets. Use the file that it was recorded with."
            )
        return block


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
    try:
        times_ns, is_utc = parse_times(pl.Series([start]), timezone)
    except BadCell as bad:
        raise UsageError(f"--start '{start}' {bad}") from None
    if times_ns[0] == NO_TIME or times_ns[0] < 0:
        raise UsageError(f"--start '{start}' is not a time since 1970. Write 2024-12-31T23:59Z.")
    return int(times_ns[0]), is_utc


def _summarise(log: ShipLog) -> tuple[int, set[str]]:
    """When it starts, and what it gives."""
    return int(log.time_ns[0]), set(itertools.compress(VARIABLES, np.isfinite(log.values).any(axis=0)))


def _in_order(
    heads: dict[Path, tuple[int, set[str]]], read: Callable[[Path], Iterator[ShipLog]]
) -> list[Path]:
    """By time. Two instruments that ran at once are refused, since one would hide the other."""
    files = sorted(heads, key=lambda path: heads[path][0])
    for earlier, later in itertools.pairwise(files):
        start_ns, given = heads[later]
        later_ns = start_ns + _LEAST_GAP_S * 10**9
        if given != heads[earlier][1] and any(log.time_ns[-1] > later_ns for log in read(earlier)):
            raise UsageError(
                f"{earlier} and {later} are from different instruments, and overlap in time. "
                "Give one instrument's files to --ctd or --tsg, and positions to --gps."
            )
    return files


class ShipFeed:
    """Reads one instrument's files into a series, just ahead of the spectra."""

    def __init__(self, paths: Sequence[Path], recordings: Recordings, fields: Sequence[str] = ()) -> None:
        options, files = recordings.options, list_files(paths)
        is_long = are_long(files)

        def read(path: Path) -> Iterator[ShipLog]:
            return read_ship_log(
                path, fields=fields, timezone=options.timezone, date_order=options.date_order, is_long=is_long
            )

        if len(files) > 1:
            files = _in_order({path: _summarise(next(read(path))) for path in files}, read)
        self.damaged = 0
        self.span_ns: list[int] = []
        """The first and last times read so far."""
        self._logs = itertools.chain.from_iterable(map(read, files))
        self._recordings = recordings

    def read_past(self, time_ns: int, series: Series, keep_from_ns: int) -> None:
        while (not self.span_ns or self.span_ns[-1] <= time_ns) and (log := next(self._logs, None)):
            self._recordings.check_zone(log.source, log.is_utc)
            intervals_ns = np.diff(np.unique(log.time_ns))
            usual_s = float(np.median(intervals_ns)) / 1e9 if len(intervals_ns) else 0
            gap_s = self._recordings.options.max_gap_s or max(_LEAST_GAP_S, _GAP_INTERVALS * usual_s)
            series.max_gap_ns = max(series.max_gap_ns, round(gap_s * 1e9))
            self._note_overlap(log, series)
            series.forget_before(keep_from_ns)
            series.add(log.time_ns, log.values)
            self.span_ns = [*(self.span_ns[:1] or [int(log.time_ns[0])]), int(series.time_ns[-1])]
            self.damaged += log.damaged

    def _note_overlap(self, log: ShipLog, series: Series) -> None:
        """A series takes only what is later than its end."""
        if self.span_ns and log.time_ns[0] < self.span_ns[-1] - series.max_gap_ns:
            self._recordings.notes.append(f"{log.source} repeats earlier times; the first samples are used.")
