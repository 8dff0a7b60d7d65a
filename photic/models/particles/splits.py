"""The 60/20/20 split, made so that drift cannot flatter a score."""

from typing import NamedTuple

import numpy as np

from photic.errors import PhoticError
from photic.models.grouping import group_rows
from photic.models.particles.recipe import Split

TRAIN, VALIDATION, TEST = 0, 1, 2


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
    by_kind = _rows_by_kind_and_recording(kinds, recordings)
    fewest = min(by_kind, key=len)
    if split == "recording" and len(fewest) < 3:
        raise PhoticError(
            f"A split by recording needs 3 recordings of each label, and '{kinds[fewest[0][0]]}' has "
            f"{len(fewest)}. Record more, or split by time."
        )
    is_by_recording = len(fewest) >= 3 and split != "time"
    part, stretch = np.empty((2, len(kinds)), int)
    for runs in by_kind:
        for number, (rows, whole_part) in enumerate(zip(runs, _in_order(len(runs)), strict=True)):
            part[rows] = whole_part if is_by_recording else _in_order(len(rows))
            stretch[rows] = number if is_by_recording else np.arange(len(rows)) * 10 // len(rows)
    return Parts(part, stretch, "recording" if is_by_recording else "time")


def spread_out_fifth(kinds: np.ndarray, recordings: np.ndarray) -> Parts:
    """Hold out the middle fifth of each tenth of each recording, as VALIDATION."""
    part, stretch = np.empty((2, len(kinds)), int)
    for runs in _rows_by_kind_and_recording(kinds, recordings):
        for rows in runs:
            stretch[rows], fifth = np.divmod(np.arange(len(rows)) * 50 // len(rows), 5)
            part[rows] = np.where(fifth == 2, VALIDATION, TRAIN)
    return Parts(part, stretch, "spread")


def _rows_by_kind_and_recording(kinds: np.ndarray, recordings: np.ndarray) -> list[list[np.ndarray]]:
    return [[rows[run] for run in group_rows(recordings[rows])] for rows in group_rows(kinds)]


def _in_order(count: int) -> np.ndarray:
    fifth = round(count / 5)
    return np.repeat([TRAIN, VALIDATION, TEST], [count - 2 * fifth, fifth, fifth])
