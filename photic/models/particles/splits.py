"""The 60/20/20 split, made so that drift cannot flatter a score."""

from typing import Literal, NamedTuple

import numpy as np

from photic.errors import PhoticError

TRAIN, VALIDATION, TEST = 0, 1, 2
Split = Literal["auto", "time", "recording"]


class Parts(NamedTuple):
    part: np.ndarray
    """Each row's: TRAIN, VALIDATION or TEST."""
    stretch: np.ndarray
    """Each row's place, in tenths of its recording or in whole recordings. Drift shows between these."""
    split: str


def split_rows(kinds: np.ndarray, recordings: np.ndarray, split: Split) -> Parts:
    """Rows must be in the order of measurement.

    By time, the end of each recording is held out; by recording, each kind's last recordings.
    `auto` goes by recording if every kind has three.
    """
    names, kind_codes = np.unique(kinds, return_inverse=True)
    by_kind = [
        _rows_by_recording(np.flatnonzero(kind_codes == code), recordings) for code in range(len(names))
    ]
    counts = [len(runs) for runs in by_kind]
    if split == "recording" and min(counts) < 3:
        raise PhoticError(
            f"A split by recording needs 3 recordings of each label, and '{names[np.argmin(counts)]}' has "
            f"{min(counts)}. Record more, or split by time."
        )
    is_by_recording = min(counts) >= 3 and split != "time"
    part, stretch = np.empty((2, len(kinds)), int)
    for runs in by_kind:
        for number, (rows, whole_part) in enumerate(zip(runs, _in_order(len(runs)), strict=True)):
            part[rows] = whole_part if is_by_recording else _in_order(len(rows))
            stretch[rows] = number if is_by_recording else np.arange(len(rows)) * 10 // len(rows)
    return Parts(part, stretch, "recording" if is_by_recording else "time")


def spread_out_fifth(kinds: np.ndarray, recordings: np.ndarray) -> Parts:
    """Hold out the middle fifth of each tenth of each recording, as VALIDATION."""
    part, stretch = np.empty((2, len(kinds)), int)
    for kind in np.unique(kinds):
        for rows in _rows_by_recording(np.flatnonzero(kinds == kind), recordings):
            stretch[rows], fifth = np.divmod(np.arange(len(rows)) * 50 // len(rows), 5)
            part[rows] = np.where(fifth == 2, VALIDATION, TRAIN)
    return Parts(part, stretch, "spread")


def _rows_by_recording(rows: np.ndarray, recordings: np.ndarray) -> list[np.ndarray]:
    _, firsts, numbers = np.unique(recordings[rows], return_index=True, return_inverse=True)
    return [rows[numbers == number] for number in np.argsort(firsts)]


def _in_order(count: int) -> np.ndarray:
    fifth = round(count / 5)
    return np.repeat([TRAIN, VALIDATION, TEST], [count - 2 * fifth, fifth, fifth])
