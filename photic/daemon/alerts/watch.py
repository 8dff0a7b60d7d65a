"""One rule's judgement of its values. It reads no clock."""

import math
from collections.abc import Iterator

import msgspec
import numpy as np

from photic.daemon.alerts.alert import Alert
from photic.daemon.alerts.rules import Rule
from photic.errors import PhoticError
from photic.formats.table import Table

LOWER_BOUND = "lower_bound"
_GROWTH_SAMPLES = 48
_REMEMBERED_INTERVALS = 8


class WatchState(msgspec.Struct):
    """Durations are sums of observed time, so that neither a restart nor a clock step disturbs them."""

    subject: str = ""
    value: float | None = None
    bounded_s: float | None = None
    """For how long the values have been lower bounds; None if the last was not."""
    is_raised: dict[str, bool] = {}
    contrary_s: dict[str, float] = {}
    """By level: for how long the values have disagreed with `is_raised`."""
    quiet_s: float = 0.0
    """Since the last usable value."""
    intervals_s: list[float] = msgspec.field(default_factory=lambda: [0.0])
    """Between the last few messages, usable or not. The last is still running."""
    history: list[tuple[float, float]] = []
    is_growing: bool = False


def _is_bounded(table: Table) -> np.ndarray:
    has_flag = "flags" in table.schema and LOWER_BOUND in table.schema["flags"].flags
    return table.flagged(LOWER_BOUND) if has_flag else np.zeros(len(table), bool)


class Watch:
    def __init__(self, rule: Rule, state: WatchState | None = None, simulated: bool = False) -> None:
        self.rule = rule
        self._simulated = simulated
        self._sign = -1.0 if rule.below else 1.0
        self._levels = sorted((rule.above or rule.below).items(), key=lambda level: self._sign * level[1])
        subject = f"{rule.topic} {rule.column} {rule.element} {rule.cells_per_particle} {self._sign}"
        self.state = state if state and state.subject == subject else WatchState(subject)
        # Levels that were renamed or added during an alert are judged at once, so that it does not lapse.
        was_raised, value = any(self.state.is_raised.values()), self.state.value or 0.0
        self.state.is_raised = {
            name: self.state.is_raised.get(name, was_raised and self._sign * (value - threshold) >= 0)
            for name, threshold in self._levels
        }

    @property
    def level(self) -> tuple[int, str, float] | None:
        """The gravest level that is raised: its rank from 1, its name and its threshold."""
        raised = [
            (rank, *level) for rank, level in enumerate(self._levels, 1) if self.state.is_raised[level[0]]
        ]
        return raised[-1] if raised else None

    @property
    def has_no_data(self) -> bool:
        return self.rule.no_data_s is not None and self.state.quiet_s > self.rule.no_data_s

    def wait(self, seconds: float) -> None:
        self.state.quiet_s += seconds
        self.state.intervals_s[-1] += seconds

    def observe(self, table: Table, utc_s: float) -> None:
        """Take one message. One without a usable value changes nothing, and so counts towards "no data"."""
        step_s, state = self._end_interval(), self.state
        if (reading := self._read(table)) is None:
            if _is_bounded(table).any():  # Too dense to measure at all: the levels stay as they were.
                state.bounded_s, state.quiet_s = (state.bounded_s or 0.0) + step_s, 0.0
            return
        value, is_lower_bound = reading
        if state.value is None or self.has_no_data:
            step_s = 0.0
        elif self.rule.average_s:
            value = state.value - math.expm1(-step_s / self.rule.average_s) * (value - state.value)
        if is_lower_bound and state.value is not None:
            value = max(value, state.value)
        state.value, state.quiet_s = value, 0.0
        state.bounded_s = (state.bounded_s or 0.0) + step_s if is_lower_bound else None
        for name, threshold in self._levels:
            self._judge(name, threshold, value, step_s)
        self._judge_growth(value, utc_s)

    def _end_interval(self) -> float:
        """The time for which this message speaks. A silence is no evidence, so it counts as a usual wait."""
        *earlier_s, interval_s = self.state.intervals_s
        self.state.intervals_s = [*earlier_s[1 - _REMEMBERED_INTERVALS :], interval_s, 0.0]
        if len(earlier_s) < 2:
            return interval_s
        return min(interval_s, 3 * sorted(earlier_s)[len(earlier_s) * 2 // 3])

    def _read(self, table: Table) -> tuple[float, bool] | None:
        try:
            index = self.rule.element_index(table.schema[self.rule.column])
        except (KeyError, PhoticError):  # A swapped model may lack the class.
            return None
        values = table[self.rule.column].reshape(len(table), -1)[:, index].astype(float)
        is_usable = np.isfinite(values)
        if not is_usable.any():
            return None
        values = values[is_usable] * (self.rule.cells_per_particle or 1.0)
        value = values.mean() if self.rule.statistic == "mean" else self._sign * (self._sign * values).max()
        return float(value), bool(_is_bounded(table)[is_usable].any())

    def _judge(self, name: str, threshold: float, value: float, step_s: float) -> None:
        state = self.state
        excess = self._sign * (value - threshold)
        is_raised = state.is_raised[name]
        disagrees = excess < -self.rule.hysteresis * abs(threshold) if is_raised else excess >= 0
        # A lower bound shows that a value is high, and never that it is low.
        if state.bounded_s is not None and (is_raised or self.rule.below):
            disagrees = False
        if not disagrees:
            state.contrary_s.pop(name, None)
            return
        state.contrary_s[name] = state.contrary_s[name] + step_s if name in state.contrary_s else 0.0
        if state.contrary_s[name] >= self.rule.persist_s:
            state.is_raised[name] = not is_raised
            del state.contrary_s[name]

    def _judge_growth(self, value: float, utc_s: float) -> None:
        if (growth := self.rule.growth) is None:
            return
        state, is_bound = self.state, self.state.bounded_s is not None
        state.history = [sample for sample in state.history if 0 <= utc_s - sample[0] <= growth.within_s]
        is_due = not state.history or utc_s - state.history[-1][0] >= growth.within_s / _GROWTH_SAMPLES
        if is_due and not is_bound:
            state.history.append((utc_s, value))
        slack = 1 - self.rule.hysteresis if state.is_growing else 1
        lowest = min((earlier for _, earlier in state.history), default=math.inf)
        has_grown = value >= slack * max(growth.floor, growth.factor * lowest)
        state.is_growing = has_grown or (state.is_growing and is_bound)

    def alerts(self) -> Iterator[Alert]:
        """Those that hold now."""
        rule, state = self.rule, self.state

        def alert(suffix: str, level: str, message: str, rank: int = 1) -> Alert:
            return Alert(rule.name + suffix, level, message, rank, self._simulated, rule.name)

        if self.level:
            rank, name, threshold = self.level
            edge = "below" if rule.below else "at"
            yield alert("", name, f"{self._describe()}; the level starts {edge} {threshold:g}.", rank)
        if rule.growth and state.is_growing:
            growth = f"up {rule.growth.factor:g}-fold within {rule.growth.within_s:g} s"
            yield alert(".growth", "growing", f"{self._describe()}: {growth}.")
        if rule.no_data_s is None:
            return
        if self.has_no_data:
            yield alert(
                ".no_data", "no data", f"No {rule.column} from {rule.topic} for {state.quiet_s:.0f} s."
            )
        elif state.bounded_s and state.bounded_s >= rule.persist_s and not all(state.is_raised.values()):
            yield alert(".beyond_range", "beyond range", f"{self._describe()}, and may be far more.")

    def _describe(self) -> str:
        rule, state = self.rule, self.state
        quantity = rule.column if rule.element is None else f"{rule.column} of {rule.element}"
        if state.value is None:
            return f"In {rule.topic}, {quantity} is unknown in water too dense to measure"
        verb = ("was last" if self.has_no_data else "is") + " at least" * (state.bounded_s is not None)
        amount = f"{float(f'{state.value or 0:.3g}'):g} {'' if rule.units == '1' else rule.units}"
        return f"In {rule.topic}, {quantity} {verb} {amount.rstrip()}"
