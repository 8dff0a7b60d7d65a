"""Find a filtered period in minute bins of scattering: an abrupt fall, a low flat stretch, and a rise."""

from collections.abc import Sequence
from typing import NamedTuple

from photic.pipelines.acs.rows import SECOND_NS

LEAST_RISE = 0.01  # In 1/m, as are the next.
_LEAST_RIPPLE = 0.002
_RIPPLE_SHARE = 0.04  # Of the rise.
_FALL_RIPPLES = 5
_FEWEST_FLAT_BINS, _MOST_FLAT_BINS = 3, 45
FEWEST_BINS = _FEWEST_FLAT_BINS + 2
_MOST_FALLING_BINS = 5
_LONGEST_STEP_NS = 120 * SECOND_NS


class Dip(NamedTuple):
    fall: int
    """The first bin that is no longer total water."""
    flat: slice


def has_risen(levels: Sequence[float]) -> bool:
    """Whether the last bins could end a dip. The one before the last may mix both waters."""
    return len(levels) >= FEWEST_BINS and levels[-1] - levels[-3] >= LEAST_RISE


def find_dip(
    levels: Sequence[float], times_ns: Sequence[int], highest: float, *, may_start_low: bool
) -> Dip | None:
    """The dip that the last bin ends, if it lies no higher than `highest`.

    With `may_start_low`, a dip at the start of the data needs no fall. After a later break, such
    as a blank, it could be pure water.
    """
    stop = len(levels) - 2
    floor = sorted(levels[stop - _FEWEST_FLAT_BINS : stop])[_FEWEST_FLAT_BINS // 2]
    ripple = max(_LEAST_RIPPLE, _RIPPLE_SHARE * (levels[-1] - floor))
    if floor > highest or levels[stop] - floor <= ripple:
        return None

    def follows_on(index: int) -> bool:
        return index > 0 and times_ns[index] - times_ns[index - 1] <= _LONGEST_STEP_NS

    start = stop
    while follows_on(start) and abs(levels[start - 1] - floor) <= ripple:
        start -= 1
    fall = start
    while start - fall < _MOST_FALLING_BINS and follows_on(fall) and levels[fall - 1] > levels[fall]:
        if fall < start and levels[fall - 1] - levels[fall] < ripple:
            break
        fall -= 1
    has_fallen = levels[fall] - floor > max(LEAST_RISE, _FALL_RIPPLES * ripple)
    if not (has_fallen or (may_start_low and not follows_on(start))):
        return None
    if not _FEWEST_FLAT_BINS <= stop - start <= _MOST_FLAT_BINS:
        return None
    still_flushing = stop - start > _FEWEST_FLAT_BINS  # The first bin, if it can be spared.
    return Dip(fall, slice(start + still_flushing, stop))
