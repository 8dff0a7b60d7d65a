"""Give each spectrum the temperature, salinity, depth and position of its water."""

from collections.abc import Mapping

import numpy as np

from photic.formats.ship_lines import LONGITUDE, VARIABLES, depth_m
from photic.pipelines.acs import flags
from photic.pipelines.acs.rows import SECOND_NS, Rows, join, size, take, wrap_degrees
from photic.pipelines.acs.settings import Processing
from photic.pipelines.base import State

END_NS = np.iinfo(np.int64).max // 2
"""The time by which everything has happened."""
KEPT_NS = 660 * SECOND_NS  # More than the longest lag.


class Series:
    """One instrument's recent samples."""

    def __init__(self, max_gap_s: float) -> None:
        self.max_gap_ns = round(max_gap_s * SECOND_NS)
        self.clear()

    def clear(self) -> None:
        self.time_ns = np.empty(0, np.int64)
        self.values = np.empty((0, len(VARIABLES)))

    def add(self, time_ns: np.ndarray, values: np.ndarray) -> None:
        """Samples in order of time. Any that are no later than the last are ignored."""
        first = np.searchsorted(time_ns, self.time_ns[-1], "right") if len(self.time_ns) else 0
        self.time_ns = np.concatenate([self.time_ns, time_ns[first:]])
        self.values = np.concatenate([self.values, values[first:]])

    def forget_before(self, time_ns: int) -> None:
        first = max(np.searchsorted(self.time_ns, time_ns) - 1, 0)
        self.time_ns, self.values = self.time_ns[first:], self.values[first:]

    def settled_until(self, now_ns: int) -> int:
        """Up to when no later sample can change what `at` gives."""
        if len(self.time_ns) and now_ns - self.time_ns[-1] <= self.max_gap_ns:
            return int(self.time_ns[-1])
        return now_ns

    def at(self, time_ns: np.ndarray) -> dict[str, np.ndarray]:
        """Each variable that the instrument gives, interpolated; NaN in a long gap or beyond the ends."""
        if not len(self.time_ns):
            return {}
        after = np.minimum(np.searchsorted(self.time_ns, time_ns), len(self.time_ns) - 1)
        before = np.maximum(after - (self.time_ns[after] != time_ns), 0)
        since_ns, span_ns = time_ns - self.time_ns[before], self.time_ns[after] - self.time_ns[before]
        is_covered = (since_ns >= 0) & (since_ns <= span_ns) & (span_ns <= self.max_gap_ns)
        share = np.where(is_covered, since_ns / np.maximum(span_ns, 1), np.nan)
        found = {}
        for column in np.flatnonzero(~np.isnan(self.values[before.min() : after.max() + 1]).all(axis=0)):
            values = self.values[:, column]
            first = values[before]
            change = values[after] - first
            found[VARIABLES[column]] = (
                wrap_degrees(first + share * wrap_degrees(change))
                if column == LONGITUDE
                else first + share * change
            )
        return found


class Merger:
    """Holds spectra until each instrument has either spoken after them, or fallen silent."""

    def __init__(self, settings: Processing, max_gaps_s: Mapping[str, float]) -> None:
        self.series = {name: Series(gap_s) for name, gap_s in max_gaps_s.items()}
        self.held: Rows = {}
        self._settings = settings
        self._lag_ns = round(settings.lag_s * SECOND_NS)
        self._last_salinity = np.nan

    def release(self, rows: Rows, now_ns: int) -> Rows:
        rows = join([self.held, rows])
        until_ns = min((series.settled_until(now_ns) for series in self.series.values()), default=END_NS)
        waits = np.flatnonzero(rows["time"] - self._lag_ns > until_ns) if rows else np.empty(0, int)
        count = waits[0] if len(waits) else size(rows)
        self.held = take(rows, slice(count, None)) if len(waits) else {}
        released = self._merge(take(rows, slice(count))) if count else {}
        if rows or now_ns != END_NS:
            oldest_ns = rows["time"][min(count, size(rows) - 1)] if rows else now_ns
            for series in self.series.values():
                series.forget_before(oldest_ns - KEPT_NS)
        return released

    def _merge(self, rows: Rows) -> Rows:
        settings, unknown = self._settings, np.full(size(rows), np.nan)
        ship: dict[str, np.ndarray] = {}
        for series in self.series.values():
            for name, values in series.at(rows["time"] - self._lag_ns).items():
                ship[name] = _first_known(ship[name], values) if name in ship else values
        temperature, salinity = ship.get("temperature", unknown), ship.get("salinity", unknown)
        latitude = _first_known(ship.get("latitude", unknown), settings.latitude)
        depth = _first_known(ship["depth"], rows["depth"]) if "depth" in ship else rows["depth"]
        if "pressure" in ship:
            from_ctd = _first_known(ship.get("depth", unknown), depth_m(ship["pressure"], latitude))
            depth = _first_known(from_ctd, depth)
        has_ctd = not self.series.keys() <= {"gps"}
        no_ctd = has_ctd and np.isnan(temperature)
        temperature = _first_known(temperature, settings.temperature_c)
        no_ctd |= has_ctd and np.isnan(salinity) & (settings.salinity is None)
        salinity = self._hold_last(_first_known(salinity, settings.salinity))
        by_thermistor = np.isnan(temperature) & ("temperature" in settings.corrections)
        marked = flags.mark(
            rows["flags"],
            no_ctd=no_ctd,
            no_position="gps" in self.series and np.isnan(ship.get("latitude", unknown)),
            meter_temperature=by_thermistor,
            no_salinity="salinity" in settings.corrections and np.isnan(salinity),
        )
        return rows | {
            "flags": marked,
            "temperature": np.where(by_thermistor, rows["t_external"], temperature),
            "salinity": salinity,
            "sea_temperature": ship.get("sea_temperature", unknown),
            "depth": depth,
            "latitude": latitude,
            "longitude": _first_known(ship.get("longitude", unknown), settings.longitude),
        }

    def _hold_last(self, salinity: np.ndarray) -> np.ndarray:
        """While the CTD is silent: leaving the term out would put a step in the spectra."""
        if (is_unknown := np.isnan(salinity)).any():
            latest = np.maximum.accumulate(np.where(is_unknown, -1, np.arange(len(salinity))))
            salinity = np.append(salinity, self._last_salinity)[latest]
        self._last_salinity = float(salinity[-1])
        return salinity

    def state(self) -> State:
        samples = {name: {"time": s.time_ns, "values": s.values} for name, s in self.series.items()}
        return {"held": self.held, "samples": samples, "salinity": np.array([self._last_salinity])}

    def restore(self, state: State) -> None:
        self.held, self._last_salinity = dict(state["held"]), float(state["salinity"][0])
        for name in self.series.keys() & state["samples"].keys():
            self.series[name].add(state["samples"][name]["time"], state["samples"][name]["values"])


def _first_known(values: np.ndarray, otherwise: np.ndarray | float | None) -> np.ndarray:
    return values if otherwise is None else np.where(np.isnan(values), otherwise, values)
