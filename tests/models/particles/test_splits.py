import numpy as np
import pytest

from photic.errors import PhoticError
from photic.models.particles.splits import split_rows, spread_out_fifth


def test_by_time_each_recording_is_cut_60_20_20_in_its_own_order():
    parts = split_rows(np.array(["a", "b"] * 10), np.zeros(20), "auto")
    assert parts.split == "time"
    assert parts.part[::2].tolist() == parts.part[1::2].tolist() == [0] * 6 + [1] * 2 + [2] * 2


def test_three_recordings_of_each_kind_are_held_out_whole():
    kinds, recordings = np.repeat(["a", "b"], [30, 50]), np.repeat([7, 2, 5, 10, 11, 12, 13, 14], 10)
    parts = split_rows(kinds, recordings, "auto")
    assert parts.split == "recording"
    assert parts.part.tolist() == np.repeat([0, 1, 2, 0, 0, 0, 1, 2], 10).tolist()
    assert split_rows(kinds, recordings, "time").split == "time"
    with pytest.raises(PhoticError, match="'a' has 2"):
        split_rows(kinds[10:], recordings[10:], "recording")


def test_the_kept_model_holds_out_a_fifth_from_every_tenth():
    parts = spread_out_fifth(np.zeros(1000), np.zeros(1000))
    assert np.bincount(parts.stretch, parts.part).tolist() == [20] * 10
