"""The ship's logs for a file job, read in order of time and in bounded memory."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from photic.errors import PhoticError, UsageError
from photic.formats.ship_logs import ShipLog, are_long, read_ship_log
from photic.instruments.acs.inputs import Recordings, list_files
from photic.pipelines.acs.merge import Series
from photic.pipelines.acs.rows import SECOND_NS

_LEAST_GAP_S, _GAP_INTERVALS = 15, 3


class ShipFeed:
    """Reads the files of the option `name`, `ctd` or `gps`, into a series, just ahead of the spectra."""

    def __init__(self, name: str, recordings: Recordings, series: Series) -> None:
        options = recordings.options
        files = list_files(getattr(options, name), recordings.notes)
        read = partial(
            read_ship_log,
            fields=options.ctd_fields if name == "ctd" else (),
            timezone=options.timezone,
            date_order=options.date_order,
            is_long=are_long(files),
        )
        self._name, self._recordings, self._series = name.upper(), recordings, series
        self._logs = itertools.chain.from_iterable(map(read, _in_order(files, read)))
        self._first_ns: int | None = None
        self._damaged = 0

    def read_past(self, time_ns: int, keep_from_ns: int) -> None:
        while not self._has_passed(time_ns) and (log := next(self._logs, None)):
            self._damaged += log.damaged
            if len(log.time_ns):
                self._series.forget_before(keep_from_ns)
                self._add(log)

    def _has_passed(self, time_ns: int) -> bool:
        return len(self._series.time_ns) > 0 and self._series.time_ns[-1] > time_ns

    def _add(self, log: ShipLog) -> None:
        recordings, series, start_ns = self._recordings, self._series, int(log.time_ns[0])
        recordings.check_zone(log.source, log.is_utc)
        gap_s = recordings.options.max_gap_s or max(_LEAST_GAP_S, _GAP_INTERVALS * _usual_interval_s(log))
        series.max_gap_ns = max(series.max_gap_ns, round(gap_s * SECOND_NS))
        if self._has_passed(start_ns + series.max_gap_ns):  # A series takes only what is later than its end.
            recordings.notes.append(f"{log.source} repeats earlier times; the first samples are used.")
        series.add(log.time_ns, log.values)
        self._first_ns = start_ns if self._first_ns is None else self._first_ns

    def finish(self, first_ns: int, last_ns: int) -> None:
        """Refuse logs that lie wholly outside these times of the spectra, and note the damage in them."""
        assert self._first_ns is not None
        end_ns = int(self._series.time_ns[-1])
        if self._first_ns > last_ns or end_ns < first_ns:
            side = f"end at {_shown(end_ns)}" if end_ns < first_ns else f"start at {_shown(self._first_ns)}"
            raise PhoticError(
                f"The {self._name} data {side}, but the spectra run from {_shown(first_ns)} to "
                f"{_shown(last_ns)}. Check the files, --timezone and --start."
            )
        if self._damaged:
            self._recordings.notes.insert(0, f"{self._damaged} damaged {self._name} lines were skipped.")


def _shown(time_ns: int) -> np.datetime64:
    return np.datetime64(time_ns // SECOND_NS, "s")


def _usual_interval_s(log: ShipLog) -> float:
    intervals_ns = np.diff(log.time_ns)
    return float(np.median(intervals_ns[intervals_ns > 0])) / SECOND_NS if intervals_ns.any() else 0


def _in_order(files: Sequence[Path], read: Callable[[Path], Iterator[ShipLog]]) -> Sequence[Path]:
    """By time. Two instruments that ran at once are refused, since one would hide the other."""
    if len(files) < 2:
        return files
    starts_ns, variables = {}, {}
    for path in files:
        head = next(read(path))
        starts_ns[path], variables[path] = int(head.time_ns[0]), head.variables
    files = sorted(files, key=starts_ns.__getitem__)
    for earlier, later in itertools.pairwise(files):
        overlap_ns = starts_ns[later] + _LEAST_GAP_S * SECOND_NS
        are_unlike = variables[earlier] != variables[later]
        if are_unlike and any((log.time_ns > overlap_ns).any() for log in read(earlier)):
            raise UsageError(
                f"{earlier} and {later} are from different instruments, and overlap in time. "
                "Give one instrument's files to --ctd or --tsg, and positions to --gps."
            )
    return files
