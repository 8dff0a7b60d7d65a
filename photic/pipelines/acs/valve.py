"""Which water was in the tubes: by the valve's own record, or by the clock."""

import numpy as np

from photic.pipelines.acs import flags
from photic.pipelines.acs.rows import SECOND_NS, Rows
from photic.pipelines.acs.settings import Processing
from photic.pipelines.base import State

POSITIONS = ("total", "filtered", "unknown")
TOTAL, FILTERED, UNKNOWN = range(3)


def scheduled(time_ns: np.ndarray, settings: Processing) -> tuple[np.ndarray, np.ndarray]:
    """Whether the clock calls for filtered water, and for how many nanoseconds it has been as it is."""
    filtered_ns = round(settings.filtered_s * SECOND_NS)
    into_ns = (time_ns - round(settings.cycle_offset_s * SECOND_NS)) % round(settings.cycle_s * SECOND_NS)
    is_filtered = into_ns < filtered_ns
    return is_filtered, into_ns - filtered_ns * ~is_filtered


class ValveHistory:
    def __init__(self, settings: Processing) -> None:
        self._settings = settings
        self._time_ns, self._positions = np.zeros(1, np.int64), np.array([UNKNOWN])

    def add(self, time_ns: np.ndarray, positions: np.ndarray) -> None:
        time_ns, positions = np.append(self._time_ns, time_ns), np.append(self._positions, positions)
        changes = np.append(True, positions[1:] != positions[:-1])
        # If the clock stepped back, earlier moves still come first.
        self._time_ns = np.minimum.accumulate(time_ns[changes][::-1])[::-1]
        self._positions = positions[changes]

    def mark(self, rows: Rows) -> None:
        settings, time_ns = self._settings, rows["time"]
        is_unknown: np.ndarray | bool = False
        if settings.switching == "schedule":
            is_filtered, since_ns = scheduled(time_ns, settings)
        elif settings.switching == "valve":
            move = np.maximum(np.searchsorted(self._time_ns, time_ns, "right") - 1, 0)
            is_filtered, is_unknown = self._positions[move] == FILTERED, self._positions[move] == UNKNOWN
            since_ns = time_ns - self._time_ns[move]
            self._time_ns, self._positions = self._time_ns[move[-1] :], self._positions[move[-1] :]
        else:
            return
        settling = (
            since_ns < np.where(is_filtered, settings.settle_filtered_s, settings.settle_total_s) * SECOND_NS
        )
        rows["flags"] = flags.mark(
            rows["flags"], filtered=is_filtered, settling=settling, valve_unknown=is_unknown
        )

    def state(self) -> State:
        return {"time": self._time_ns, "positions": self._positions}

    def restore(self, state: State) -> None:
        self._time_ns, self._positions = state["time"], state["positions"]
