"""The 60/20/20 split, made so that drift cannot flatter a score."""

from typing import Literal

import numpy as np

from photic.errors import PhoticError

TRAIN, VALIDATION, TEST = 0, 1, 2
Split = Literal["auto", "time", "recording"]


def split_rows(kinds: np.ndarray, recordings: np.ndarray, split: Split) -> tuple[np.ndarray, str]:
    """Each row's part, and how the parts were made. Rows must be in the order of measurement.

    By time, the end of each recording is held out; by recording, each kind's last recordings.
    `auto` goes by recording if every kind has three.
    """
    rows_by_kind = {
        kind: _rows_by_recording(np.flatnonzero(kinds == kind), recordings) for kind in set(kinds)
    }
    fewest = min(sorted(rows_by_kind), key=lambda kind: len(rows_by_kind[kind]))
    has_enough = len(rows_by_kind[fewest]) >= 3
    if split == "recording" and not has_enough:
        raise PhoticError(
            f"A split by recording needs 3 recordings of each label, and '{fewest}' has "
            f"{len(rows_by_kind[fewest])}. Record more, or split by time."
        )
    is_by_recording = has_enough and split != "time"
    parts = np.empty(len(kinds), int)
    for runs in rows_by_kind.values():
        for rows, whole_part in zip(runs, _in_order(len(runs)), strict=True):
            parts[rows] = whole_part if is_by_recording else _in_order(len(rows))
    return parts, "recording" if is_by_recording else "time"


def _rows_by_recording(rows: np.ndarray, recordings: np.ndarray) -> list[np.ndarray]:
    _, firsts, numbers = np.unique(recordings[rows], return_index=True, return_inverse=True)
    return [rows[numbers == number] for number in np.argsort(firsts)]


def _in_order(count: int) -> np.ndarray:
    fifth = round(count / 5)
    return np.repeat([TRAIN, VALIDATION, TEST], [count - 2 * fifth, fifth, fifth])
