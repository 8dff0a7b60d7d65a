"""Find casts in a stream of spectra, and bin each direction by depth."""

from dataclasses import asdict, dataclass

import numpy as np

from photic.pipelines.acs import flags
from photic.pipelines.acs.rows import SECOND_NS, Rows, join, reduce_runs, run_edges, size, take
from photic.pipelines.acs.settings import Processing
from photic.pipelines.acs.streams import DOWN, UP
from photic.pipelines.base import State

_SILENCE_NS = 30 * SECOND_NS
_STANDSTILL_NS = 600 * SECOND_NS
_AT_SURFACE_NS = 3 * SECOND_NS
_LONGEST_NS = 6 * 3600 * SECOND_NS
_SOAK_DWELL_S, _SOAK_DWELL_M, _SOAK_DWELL_SHARE = 20, 1.5, 0.6
_SMOOTHING_NS = 750_000_000  # To either side.
_PROGRESS_M = 0.05
_NEAR_END_M = 0.3
_LEAST_STEP_M = 0.002  # Between packets, for a package that moves.


@dataclass
class _Motion:
    """Where the package is going. Its extremes are since the last turn."""

    leg: str = "waiting"
    start_ns: int = 0
    last_ns: int = 0
    progress_ns: int = 0
    shallowest_m: float = 1e9
    deepest_m: float = -1e9
    descends: bool = False


class Casts:
    def __init__(self, settings: Processing) -> None:
        self.count = 0
        self._settings = settings
        self._motion = _Motion()
        self._parts: list[Rows] = []
        self._soak: Rows = {}
        self._soak_ns = 0

    def push(self, rows: Rows, until_ns: int) -> list[Rows]:
        """The profiles that have ended. No spectrum before `until_ns` is still to come."""
        profiles: list[Rows] = []
        if rows and size(rows := take(rows, ~np.isnan(rows["depth"]))):
            self._parts.append(rows)
            for time_ns, depth_m in zip(rows["time"].tolist(), rows["depth"].tolist(), strict=True):
                self._wait_until(time_ns, profiles)
                self._move(time_ns, depth_m, profiles)
        self._wait_until(until_ns, profiles)
        motion = self._motion
        oldest_ns = motion.last_ns - _STANDSTILL_NS if motion.leg == "waiting" else motion.start_ns
        while self._parts and self._parts[0]["time"][-1] < max(oldest_ns, motion.start_ns):
            del self._parts[0]
        return profiles

    def _wait_until(self, time_ns: int, profiles: list[Rows]) -> None:
        motion = self._motion
        if time_ns - motion.last_ns > _SILENCE_NS:
            self._end(motion.last_ns, profiles)
            self._motion = _Motion(start_ns=motion.last_ns + 1, last_ns=motion.last_ns)
        if self._soak and self._motion.leg == "waiting" and time_ns - self._soak_ns > _STANDSTILL_NS:
            self._release_soak(profiles)

    def _move(self, time_ns: int, depth_m: float, profiles: list[Rows]) -> None:
        motion, settings = self._motion, self._settings
        motion.last_ns = time_ns
        if depth_m > motion.deepest_m + _PROGRESS_M:
            motion.deepest_m = depth_m
            motion.progress_ns = time_ns if motion.leg == "down" else motion.progress_ns
        if depth_m < motion.shallowest_m - _PROGRESS_M:
            motion.shallowest_m = depth_m
            motion.progress_ns = time_ns if motion.leg == "up" else motion.progress_ns
        has_sunk = depth_m - motion.shallowest_m >= settings.min_cast_m
        has_risen = motion.deepest_m - depth_m >= settings.min_cast_m
        still_ns = time_ns - motion.progress_ns
        if motion.leg == "waiting":
            if has_sunk or has_risen:
                start_ns = max(motion.start_ns, time_ns - _STANDSTILL_NS)
                leg = "down" if has_sunk else "up"
                self._motion = _Motion(leg, start_ns, time_ns, time_ns, depth_m, depth_m, has_sunk)
        elif motion.leg == "down" and has_risen:
            motion.leg, motion.progress_ns, motion.shallowest_m = "up", time_ns, depth_m
        elif motion.leg == "up" and has_sunk:  # A yo-yo: the next cast began at the turn.
            self._end(motion.progress_ns, profiles)
            self._motion = _Motion("down", motion.progress_ns + 1, time_ns, time_ns, depth_m, depth_m, True)
        elif (
            (motion.leg == "up" and motion.shallowest_m < settings.surface_m and still_ns >= _AT_SURFACE_NS)
            or still_ns > _STANDSTILL_NS
            or time_ns - motion.start_ns > _LONGEST_NS
        ):
            self._end(motion.progress_ns, profiles)
            top_m = motion.shallowest_m if motion.leg == "up" else depth_m
            self._motion = _Motion("waiting", motion.progress_ns + 1, time_ns, time_ns, top_m, depth_m)

    def _end(self, end_ns: int, profiles: list[Rows]) -> None:
        motion = self._motion
        if motion.leg == "waiting":
            return
        spans = [np.searchsorted(part["time"], [motion.start_ns, end_ns + 1]) for part in self._parts]
        cast = join([take(part, slice(*span)) for part, span in zip(self._parts, spans, strict=True)])
        if not cast:
            return
        profile = bin_cast(cast, self._settings, motion.descends, motion.leg == "up")
        if self._soak and cast["depth"].max() > self._soak["depth"].max() + self._settings.min_cast_m / 2:
            self._soak = {}
        self._release_soak(profiles)
        if motion.descends and motion.leg == "up" and _could_be_soak(cast, self._settings):
            self._soak, self._soak_ns = profile, end_ns
        else:
            self._publish(profile, profiles)

    def _release_soak(self, profiles: list[Rows]) -> None:
        self._publish(self._soak, profiles)
        self._soak = {}

    def _publish(self, profile: Rows, profiles: list[Rows]) -> None:
        if profile:
            self.count += 1
            profiles.append(profile | {"cast": np.full(size(profile), self.count)})

    def state(self) -> State:
        held = {"rows": join(self._parts), "soak": self._soak, "soak_ns": self._soak_ns}
        return {"count": self.count, "motion": asdict(self._motion), **held}

    def restore(self, state: State) -> None:
        self.count, self._motion = state["count"], _Motion(**state["motion"])
        self._parts = [dict(state["rows"])] if state["rows"] else []
        self._soak, self._soak_ns = dict(state["soak"]), state["soak_ns"]


def _could_be_soak(cast: Rows, settings: Processing) -> bool:
    """Shallow, with much of its time under water spent at its bottom."""
    deepest_m = cast["depth"].max()
    at_bottom = cast["time"][cast["depth"] > deepest_m - _SOAK_DWELL_M]
    midway = cast["time"][cast["depth"] > deepest_m / 2]
    dwell_s, under_s = (np.ptp(times) / SECOND_NS if len(times) else 0 for times in (at_bottom, midway))
    return bool(deepest_m <= settings.soak_m and dwell_s >= max(_SOAK_DWELL_S, _SOAK_DWELL_SHARE * under_s))


def _smooth(time_ns: np.ndarray, depth_m: np.ndarray) -> np.ndarray:
    first = np.searchsorted(time_ns, time_ns - _SMOOTHING_NS)
    stop = np.searchsorted(time_ns, time_ns + _SMOOTHING_NS, "right")
    sums = np.append(0, np.cumsum(depth_m))
    return (sums[stop] - sums[first]) / (stop - first)


def _leaves_end(progress_m: np.ndarray, within_m: float) -> int:
    """The last turn near the start of a leg, after which it sets off for good."""
    start = np.flatnonzero(progress_m <= max(progress_m.min() + _NEAR_END_M, within_m))[-1]
    while start and progress_m[start - 1] < progress_m[start] - _LEAST_STEP_M:
        start -= 1
    return int(start)


def bin_cast(cast: Rows, settings: Processing, descends: bool, ascends: bool) -> Rows:
    """Each direction's bins, in the order that they were sampled.

    Water that heave made the meter pass through again is left out.
    """
    smooth_m = _smooth(cast["time"], cast["depth"])
    deepest = int(smooth_m.argmax())
    legs = []
    if descends:
        legs.append((DOWN, 1, _leaves_end(smooth_m[: deepest + 1], settings.surface_m), deepest + 1))
    if ascends:
        start = deepest + _leaves_end(-smooth_m[deepest:], -np.inf)
        legs.append((UP, -1, max(start, deepest + descends), len(smooth_m)))
    profile = []
    for direction, sign, start, stop in legs:
        progress_m = sign * smooth_m[start:stop]
        is_new = progress_m >= np.maximum.accumulate(progress_m)
        is_usable = flags.is_usable(cast["flags"][start:stop]) & (cast["depth"][start:stop] >= 0)
        kept = start + np.flatnonzero(is_new & is_usable)
        if len(kept):
            levels = np.floor(cast["depth"][kept] / settings.bin_m)
            order = np.argsort(sign * levels, kind="stable")
            edges = run_edges(levels[order])
            centres_m = (levels[order][edges[:-1]] + 0.5) * settings.bin_m
            bins = reduce_runs(take(cast, kept[order]), edges)
            profile.append(bins | {"depth": centres_m, "direction": np.full(len(centres_m), direction)})
    return join(profile)
