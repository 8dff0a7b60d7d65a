"""Readings from the files that ASD's own programs save."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import tzinfo
from typing import Any

import numpy as np

from photic.calibration.asd.arithmetic import mean_and_sd
from photic.calibration.asd.radiometry import UNIT_RANGING
from photic.formats.asd.selection import file_key, view_in_name
from photic.formats.asd.spectrum import Spectrum
from photic.formats.record import Record
from photic.pipelines.asd.reading import Reading
from photic.pipelines.asd.settings import MAX_SPECTRA

# More than the folder's follower can offer twice after a crash.
_REMEMBERED_FILES = 2000
_RUN_ENDS_S = 10.0
_LONGEST_PAUSE_S = 60.0


def file_reading(
    spectrum: Spectrum, record: Record, labels: Mapping[str, str], zone: tzinfo | None
) -> Reading:
    utc_s, clock_s = spectrum.saved_utc_s(zone), spectrum.saved_s
    is_guessed = math.isnan(utc_s) or (spectrum.is_offset_guessed and zone is None)
    return Reading(
        view_in_name(spectrum.name),
        record.seq,
        record.utc_ns if math.isnan(utc_s) else int(utc_s) * 10**9,
        record.utc_ns / 1e9 if math.isnan(clock_s) else clock_s,
        spectrum.wavelengths_nm,
        spectrum.joins_nm,
        tuple(spectrum.ranging if spectrum.stored == "counts" else UNIT_RANGING),
        spectrum.values.copy(),
        np.full(len(spectrum.values), np.nan),
        flags=spectrum.alarms | ({"time_guessed"} if is_guessed else set()),
        labels=dict(labels),
        file=spectrum.name,
        latitude=spectrum.latitude,
        longitude=spectrum.longitude,
        quantity=spectrum.stored or "",
    )


class SavedFiles:
    """Knows the files already seen, and averages each run of water, sky or plaque files."""

    def __init__(self) -> None:
        self._digests: list[int] = []
        self._run: list[Reading] = []
        self._arrived_s = 0.0

    def is_repeat(self, record: Record) -> bool:
        digest = int.from_bytes(hashlib.blake2b(record.payload, digest_size=7).digest())
        if digest in self._digests:
            return True
        self._digests = [*self._digests[1 - _REMEMBERED_FILES :], digest]
        return False

    def add(self, reading: Reading, now_s: float) -> Reading | None:
        """Returns the run that this file ends, if it ends one."""
        ended = None
        if self._run and not (len(self._run) < MAX_SPECTRA and _continues(self._run[-1], reading)):
            ended = self.close()
        self._run.append(reading)
        self._arrived_s = now_s
        return ended

    def close(self, now_s: float = math.inf) -> Reading | None:
        """The run's mean, once no file has come for a while."""
        if not self._run or now_s - self._arrived_s < _RUN_ENDS_S:
            return None
        run, self._run = self._run, []
        return _average(run)

    def state(self) -> dict[str, Any]:
        run = [reading.state() for reading in self._run]
        return {"digests": np.array(self._digests, np.int64), "run": run, "arrived_s": self._arrived_s}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._digests, self._arrived_s = state["digests"].tolist(), state["arrived_s"]
        self._run = [Reading.from_state(reading) for reading in state["run"]]


def _continues(last: Reading, reading: Reading) -> bool:
    is_same_series = file_key(last.file)[:2] == file_key(reading.file)[:2]
    return (
        is_same_series
        and last.is_comparable(reading)
        and abs(reading.clock_s - last.clock_s) <= _LONGEST_PAUSE_S
    )


def _average(run: Sequence[Reading]) -> Reading:
    """In the counts of the first file's settings."""
    kept = [reading for reading in run if "saturated" not in reading.flags] or run
    first, middle = kept[0], kept[len(kept) // 2]
    with np.errstate(all="ignore"):
        unit = replace(first, counts=np.ones(len(first.counts))).signal
        counts, counts_sd = mean_and_sd(np.array([reading.signal / unit for reading in kept]))
    flags = {flag for reading in kept for flag in reading.flags}
    flags |= {"dropped_saturated"} if len(kept) < len(run) else set()
    times = {"utc_ns": middle.utc_ns, "clock_s": middle.clock_s}
    return replace(first, counts=counts, counts_sd=counts_sd, spectra=len(kept), flags=flags, **times)  # type: ignore[arg-type]
