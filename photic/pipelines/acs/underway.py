"""Bins in time, and particulate spectra as total water less the filtered water on either side."""

from dataclasses import dataclass, field

import numpy as np

from photic.pipelines.acs import dips, flags
from photic.pipelines.acs.rows import SECOND_NS, Rows, join, reduce_runs, run_edges, size, take
from photic.pipelines.acs.settings import Processing
from photic.pipelines.base import State

_SCATTERING_NM = (500, 650)
_LEAST_CONTRAST = 0.005  # In 1/m: the clearest sea scatters several times as much.
_FOULING = 0.03  # In 1/m: the most that filtered water's scattering may grow from one period to the next.
_RECENT_BINS = 5
_LATE_CYCLES = 1.5
_FILTERED, _STUCK = flags.bits("filtered"), flags.bits("valve_stuck")
_SETTLING, _PURE = flags.bits("settling"), flags.bits("pure_water")
_INHERITED = flags.bits("no_ctd", "meter_temperature", "no_salinity", "outside_temperature_bins")


class TimeBins:
    def __init__(self, bin_s: float) -> None:
        self._bin_ns = round(bin_s * SECOND_NS)
        self.open: list[Rows] = []

    def push(self, rows: Rows, until_ns: int) -> Rows:
        """The bins that have closed, each with its `time` and its spectra's `mean_time`."""
        if rows:
            is_usable = flags.is_usable(rows["flags"])
            if is_usable.any():
                self.open.append(rows if is_usable.all() else take(rows, is_usable))
        if not self.open:
            return {}
        is_over = self.open[-1]["time"][-1] // self._bin_ns < until_ns // self._bin_ns
        if not is_over and self._keys(self.open[0])[0] == self._keys(self.open[-1])[-1]:
            return {}
        rows = join(self.open)
        edges = run_edges(self._keys(rows))
        edges = edges if is_over else edges[:-1]
        self.open = [] if is_over else [take(rows, slice(edges[-1], None))]
        bins = reduce_runs(rows, edges)
        return bins | {"mean_time": bins["time"], "time": bins["time"] // self._bin_ns * self._bin_ns}

    def _keys(self, rows: Rows) -> np.ndarray:
        return rows["time"] // self._bin_ns * 2 + flags.has(rows["flags"], "filtered")


@dataclass
class Outcome:
    provisional: list[Rows] = field(default_factory=list)
    final: list[Rows] = field(default_factory=list)
    filtered: list[Rows] = field(default_factory=list)
    stuck_ns: list[int] = field(default_factory=list)
    """When a filtered period looked like total water, or was overdue."""


class Particles:
    """Takes bins one at a time. Until the scattering correction, `uncorrected_a` is what counts."""

    def __init__(self, settings: Processing, wavelengths_nm: np.ndarray) -> None:
        self._settings = settings
        self._wait_ns = round(settings.reference_wait_s * SECOND_NS)
        self._band = slice(*np.searchsorted(wavelengths_nm, _SCATTERING_NM))
        self._waiting: list[Rows] = []
        self._period: list[Rows] = []
        self._reference: Rows = {}
        self._recent: list[float] = []

    def push(self, bins: Rows, until_ns: int) -> Outcome:
        """No spectrum before `until_ns` is still to come."""
        outcome = Outcome()
        if bins:
            scattering = (bins["c"][:, self._band] - bins["uncorrected_a"][:, self._band]).mean(axis=1)
            bins = bins | {"scattering": scattering.astype(float)}
        fresh: list[Rows] = []
        for row in range(size(bins)):
            one, reference = take(bins, slice(row, row + 1)), self._reference
            self._expire(int(one["mean_time"][0]), outcome)
            is_total = (
                self._detect(one, outcome)
                if self._settings.switching == "detect"
                else self._follow(one, outcome)
            )
            if self._reference is not reference:
                self._subtract(fresh, reference, None, outcome.provisional)
                fresh = []
            fresh += [one] * is_total
        self._subtract(fresh, self._reference, None, outcome.provisional)
        self._expire(until_ns - round(self._settings.bin_s * SECOND_NS), outcome)
        return outcome

    def _expire(self, now_ns: int, outcome: Outcome) -> None:
        if self._period and now_ns - self._period[0]["mean_time"][0] > self._wait_ns:
            self._close_period(None, outcome)
        overdue = 0
        while (
            overdue < len(self._waiting) and now_ns - self._waiting[overdue]["mean_time"][0] > self._wait_ns
        ):
            overdue += 1
        self._subtract(self._waiting[:overdue], self._reference, {}, outcome.final)
        del self._waiting[:overdue]

    def _floor(self, now_ns: int) -> float | None:
        """What filtered water scattered lately, which is the meter's drift."""
        is_recent = self._reference and now_ns - self._reference["time"][0] <= self._wait_ns
        return _level(self._reference) if is_recent else None

    def _follow(self, one: Rows, outcome: Outcome) -> bool:
        """With bins that are known to be filtered or total."""
        if one["flags"][0] & _FILTERED:
            if (
                self._period
                and one["time"][0] - self._period[-1]["time"][0] > self._settings.cycle_s * SECOND_NS / 2
            ):
                self._close_period(None, outcome)  # The total water in between is missing.
            self._period.append(one)
            return False
        scattering = _level(one)
        if self._period:
            self._close_period(scattering, outcome)
        self._recent = [*self._recent[1 - _RECENT_BINS :], scattering]
        self._waiting.append(one)
        return True

    def _close_period(self, total_after: float | None, outcome: Outcome) -> None:
        reference = _reduce_period(self._period)
        totals = [float(np.median(self._recent))] if self._recent else []
        totals += [] if total_after is None else [total_after]
        self._period, self._recent = [], []
        if reference["flags"][0] & _PURE:
            return
        if self._is_stuck(reference, min(totals, default=None)):
            self._waiting = _marked(self._waiting, _STUCK)
            outcome.filtered += _marked([reference], _STUCK)
            outcome.stuck_ns.append(int(reference["time"][0]))
        else:
            self._accept(reference, outcome)

    def _is_stuck(self, reference: Rows, total: float | None) -> bool:
        """A working filter removes most of what scatters beyond the meter's own drift."""
        scattering, floor = _level(reference), self._floor(reference["time"][0])
        if total is None:
            return scattering > (self._settings.filtered_scattering if floor is None else floor + _FOULING)
        if floor is None and scattering > max(self._settings.filtered_scattering, total / 2):
            return True
        return total - scattering < max(_LEAST_CONTRAST, total / 4 if floor is None else (total - floor) / 2)

    def _accept(self, reference: Rows, outcome: Outcome) -> None:
        self._subtract(self._waiting, self._reference, reference, outcome.final)
        self._waiting, self._reference = [], reference
        outcome.filtered.append(reference)

    def _detect(self, one: Rows, outcome: Outcome) -> bool:
        """With bins of unknown water. A filtered period is known only once scattering is back."""
        floor = self._floor(one["time"][0])
        self._mark_doubts(one, floor, outcome)
        self._waiting.append(one)
        dip = self._find_dip(floor)
        if dip and any(rows["flags"][0] & _PURE for rows in self._waiting[max(dip.fall - 1, 0) :]):
            self._waiting[dip.fall : -1] = _marked(self._waiting[dip.fall : -1], _PURE)
        elif dip:
            reference = _reduce_period(self._waiting[dip.flat])
            reference["flags"] = reference["flags"] & ~(_STUCK | _SETTLING) | _FILTERED
            del self._waiting[dip.fall :]
            self._accept(reference, outcome)
            return False
        return floor is None or _level(one) - floor > dips.LEAST_RISE

    def _mark_doubts(self, one: Rows, floor: float | None, outcome: Outcome) -> None:
        """For bins that no dip will claim: around a filtered period that is cut short, or without one."""
        settings, waiting = self._settings, self._waiting
        if floor is not None and waiting:
            was_low, is_low = (_level(rows) - floor < _LEAST_CONTRAST for rows in (waiting[-1], one))
            if is_low and not was_low:
                first = max(len(waiting) - round(settings.settle_filtered_s / settings.bin_s), 0)
                waiting[first:] = _marked(waiting[first:], _SETTLING)
            elif was_low and not is_low:
                one["flags"] = one["flags"] | _SETTLING
        if len(waiting) * settings.bin_s > overdue_s(settings):
            if not waiting[-1]["flags"][0] & _STUCK:
                waiting[:] = _marked(waiting, _STUCK)
                outcome.stuck_ns.append(int(one["time"][0]))
            one["flags"] = one["flags"] | _STUCK

    def _find_dip(self, last_floor: float | None) -> dips.Dip | None:
        bins = self._waiting
        if not dips.has_risen([_level(one) for one in bins[-dips.FEWEST_BINS :]]):
            return None
        levels, times_ns = [_level(one) for one in bins], [int(one["time"][0]) for one in bins]
        if last_floor is None:
            highest = max(self._settings.filtered_scattering, levels[-1] / 4)
            return dips.find_dip(levels, times_ns, highest, may_start_low=True)
        return dips.find_dip(levels, times_ns, last_floor + _FOULING, may_start_low=False)

    def _subtract(self, totals: list[Rows], before: Rows, after: Rows | None, into: list[Rows]) -> None:
        """Interpolate between the references that are near enough. `after` is None for provisional rows."""
        if not totals:
            return
        bins = join(totals)
        time_ns, sides = bins["mean_time"], [side or _no_reference(bins) for side in (before, after)]
        distances_ns = [np.abs(time_ns - side["time"][0]) for side in sides]
        has_before, has_after = (distance <= self._wait_ns for distance in distances_ns)
        has_both, has_none = has_before & has_after, ~(has_before | has_after)
        share = np.where(has_both, distances_ns[0] / np.maximum(sum(distances_ns), 1), has_after)
        share = np.where(has_none, np.nan, share).astype("f4")[:, None]
        for name in ("uncorrected_a", "c"):
            value, spread = (
                (1 - share) * sides[0][key] + share * sides[1][key] for key in (name, f"{name}_sd")
            )
            bins[name], bins[f"{name}_sd"] = bins[name] - value, np.hypot(bins[f"{name}_sd"], spread)
        floor = (1 - share[:, 0]) * sides[0]["scattering"] + share[:, 0] * sides[1]["scattering"]
        inherited = (sides[0]["flags"] * has_before | sides[1]["flags"] * has_after) & _INHERITED
        bins["flags"] = flags.mark(
            bins["flags"] & ~flags.bits("flat_scattering") | inherited,
            reference_held=after is not None and ~has_both & ~has_none,
            no_reference=has_none,
            no_particles=bins["scattering"] - floor < _LEAST_CONTRAST,
        )
        into.append(bins | {"a": bins["uncorrected_a"], "a_sd": bins["uncorrected_a_sd"]})

    def mark_pure_water(self) -> None:
        """A blank was just taken. The flush around it must not pass for filtered water."""
        held = self._period or self._waiting
        held[-1:] = _marked(held[-1:], _PURE)

    def shift(self, a_change: np.ndarray, c_change: np.ndarray) -> None:
        """Move what is held onto a new blank, so that the blank still cancels."""
        for rows in filter(None, (*self._waiting, *self._period, self._reference)):
            rows["uncorrected_a"], rows["c"] = rows["uncorrected_a"] + a_change, rows["c"] + c_change

    def state(self) -> State:
        held = {
            "waiting": join(self._waiting),
            "period": join(self._period),
            "reference": dict(self._reference),
        }
        return {**held, "recent": np.array(self._recent)}

    def restore(self, state: State) -> None:
        self._waiting, self._period = (
            [take(rows, slice(row, row + 1)) for row in range(size(rows))]
            for rows in (state["waiting"], state["period"])
        )
        self._reference, self._recent = dict(state["reference"]), state["recent"].tolist()


def overdue_s(settings: Processing) -> float:
    """After how long without a filtered period one has been missed."""
    return _LATE_CYCLES * settings.cycle_s


def _level(one: Rows) -> float:
    return float(one["scattering"][0])


def _marked(bins: list[Rows], bits: np.uint32) -> list[Rows]:
    """Copies, since the bins may still be due as provisional rows."""
    return [one | {"flags": one["flags"] | bits} for one in bins]


def _no_reference(like: Rows) -> Rows:
    return {name: np.zeros_like(values[:1]) for name, values in like.items()}


def _reduce_period(period: list[Rows]) -> Rows:
    """The median of a filtered period's bins."""
    bins = join(period)
    reference = take(bins, np.array([size(bins) // 2]))
    for name in ("uncorrected_a", "c", "uncorrected_a_sd", "c_sd", "scattering", "temperature", "salinity"):
        reference[name] = np.median(bins[name], axis=0, keepdims=True)
    for name in ("uncorrected_a_sd", "c_sd"):  # A bin of one spectrum has no spread.
        reference[name] = np.where(np.isnan(reference[name]), np.fmax.reduce(bins[name]), reference[name])
    first_ns = bins["mean_time"][:1]
    return reference | {
        "time": first_ns + (bins["mean_time"] - first_ns).sum() // size(bins),
        "count": bins["count"].sum(keepdims=True),
        "flags": np.bitwise_or.reduce(bins["flags"], keepdims=True) & ~flags.bits("flat_scattering"),
        "a": reference["uncorrected_a"],
        "a_sd": reference["uncorrected_a_sd"],
    }
