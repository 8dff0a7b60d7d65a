"""One rule's judgement of its values. It reads no clock."""

import math

import msgspec
import numpy as np

from photic.daemon.alerts.rules import Rule
from photic.errors import PhoticError
from photic.formats.table import Table

LOWER_BOUND = "lower_bound"
_GROWTH_SAMPLES = 48


class WatchState(msgspec.Struct):
    """Durations are sums of observed time, so that neither a restart nor a clock step disturbs them."""

    value: float | None = None
    is_lower_bound: bool = False
    is_raised: dict[str, bool] = {}
    contrary_s: dict[str, float] = {}
    """By level: for how long the values have disagreed with `is_raised`."""
    quiet_s: float = 0.0
    history: list[tuple[float, float]] = []
    is_growing: bool = False


class Watch:
    def __init__(self, rule: Rule, state: WatchState | None = None) -> None:
        self.rule = rule
        self.state = state or WatchState()
        self._sign = -1.0 if rule.below else 1.0
        self._levels = sorted((rule.above or rule.below).items(), key=lambda level: self._sign * level[1])

    @property
    def level(self) -> tuple[int, str, float] | None:
        """The gravest level that is raised: its rank from 1, its name and its threshold."""
        raised = [
            (rank, *level) for rank, level in enumerate(self._levels, 1) if self.state.is_raised.get(level[0])
        ]
        return raised[-1] if raised else None

    @property
    def has_no_data(self) -> bool:
        return self.rule.no_data_s is not None and self.state.quiet_s > self.rule.no_data_s

    def wait(self, seconds: float) -> None:
        self.state.quiet_s += seconds

    def observe(self, table: Table, utc_s: float) -> None:
        """Take one message. One without a usable value changes nothing, and so counts towards "no data"."""
        if (reading := self._read(table)) is None:
            return
        (value, is_lower_bound), state = reading, self.state
        step_s = 0.0 if self.has_no_data or state.value is None else state.quiet_s
        if state.value is not None and not self.has_no_data:
            weight = -math.expm1(-step_s / self.rule.average_s) if self.rule.average_s else 1.0
            value = state.value + weight * (value - state.value)
        if is_lower_bound and state.value is not None:
            value = max(value, state.value)
        state.value, state.is_lower_bound, state.quiet_s = value, is_lower_bound, 0.0
        for name, threshold in self._levels:
            self._judge(name, threshold, value, step_s)
        self._judge_growth(value, utc_s)

    def _read(self, table: Table) -> tuple[float, bool] | None:
        try:
            index = self.rule.element_index(table.schema[self.rule.column])
        except (KeyError, PhoticError):  # A swapped model may lack the class.
            return None
        values = table[self.rule.column].reshape(len(table), -1)[:, index].astype(float)
        is_usable = np.isfinite(values)
        if not is_usable.any():
            return None
        has_flag = "flags" in table.schema and LOWER_BOUND in table.schema["flags"].flags
        values = values[is_usable] * (self.rule.cells_per_particle or 1.0)
        value = values.mean() if self.rule.statistic == "mean" else self._sign * (self._sign * values).max()
        return float(value), has_flag and bool(table.flagged(LOWER_BOUND)[is_usable].any())

    def _judge(self, name: str, threshold: float, value: float, step_s: float) -> None:
        state = self.state
        excess = self._sign * (value - threshold)
        is_raised = state.is_raised.get(name, False)
        disagrees = excess < -self.rule.hysteresis * abs(threshold) if is_raised else excess >= 0
        # A lower bound shows that a value is high, and never that it is low.
        if state.is_lower_bound and (is_raised or self.rule.below):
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
        state = self.state
        state.history = [sample for sample in state.history if 0 <= utc_s - sample[0] <= growth.within_s]
        is_due = not state.history or utc_s - state.history[-1][0] >= growth.within_s / _GROWTH_SAMPLES
        if is_due and not state.is_lower_bound:
            state.history.append((utc_s, value))
        slack = 1 - self.rule.hysteresis if state.is_growing else 1
        lowest = min((earlier for _, earlier in state.history), default=math.inf)
        has_grown = value >= slack * max(growth.floor, growth.factor * lowest)
        state.is_growing = has_grown or (state.is_growing and state.is_lower_bound)
