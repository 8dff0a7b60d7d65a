"""What the dashboard draws: one panel for each view of each stream, each of bounded size."""

import base64
import io
from abc import ABC, abstractmethod
from collections import deque
from typing import Any

import numpy as np

from photic.formats.table import Schema, Table, View

_RECENT_POINTS = 600
_MINUTES = 24 * 60
_MAX_ROWS_PER_MESSAGE = 20
_CURVE_POINTS = 600
_STACKED_ROWS = 1200
_MINUTE_MS = 60_000
_DISPLAY_GAMMA = 2.2


def _rounded(values: np.ndarray) -> list[Any]:
    """Five digits are enough to draw, and halve what a slow link carries."""
    values = np.asarray(values, float)
    with np.errstate(all="ignore"):
        scale = 10.0 ** (4 - np.floor(np.log10(np.abs(np.where(values == 0, 1, values)))))
        return (np.round(values * scale) / scale).tolist()


def _finite_mean(values: np.ndarray) -> np.ndarray:
    is_finite = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return np.where(is_finite, values, 0).sum(axis=0) / is_finite.sum(axis=0)


class Panel(ABC):
    def __init__(self, schema: Schema, view: View) -> None:
        self.view = view
        self.columns = [schema[name] for name in view.columns]
        self.version = 0
        self.time_ms = 0

    @abstractmethod
    def add(self, table: Table) -> None: ...

    @abstractmethod
    def content(self, is_day: bool) -> dict[str, Any]: ...


class Series(Panel):
    """The latest points, and a day of one-minute means."""

    def __init__(self, schema: Schema, view: View) -> None:
        super().__init__(schema, view)
        self._traces = [
            {"name": name if isinstance(name, str) else f"{column.name} {name:g}", "units": column.units}
            for column in self.columns
            for name in (column.axes[0].values if column.axes else [column.name])
        ]
        self._recent: deque[tuple[int, np.ndarray]] = deque(maxlen=_RECENT_POINTS)
        self._minutes: deque[tuple[int, np.ndarray, np.ndarray]] = deque(maxlen=_MINUTES)

    def add(self, table: Table) -> None:
        times_ms = table["time"] // 10**6
        values = np.column_stack([table[column.name] for column in self.columns]).astype(float)
        if self._minutes and times_ms[0] < self._minutes[-1][0] - 10 * _MINUTE_MS:  # The clock stepped back.
            self._recent.clear()
            self._minutes.clear()
        minutes_ms = times_ms // _MINUTE_MS * _MINUTE_MS
        for minute_ms in np.unique(minutes_ms).tolist():
            part = values[minutes_ms == minute_ms]
            total, count = np.where(np.isfinite(part), part, 0).sum(axis=0), np.isfinite(part).sum(axis=0)
            if self._minutes and self._minutes[-1][0] >= minute_ms:
                minute_ms, earlier_total, earlier_count = self._minutes.pop()
                total, count = total + earlier_total, count + earlier_count
            self._minutes.append((minute_ms, total, count))
        if len(table) > _MAX_ROWS_PER_MESSAGE and times_ms[-1] - times_ms[0] < 1000:
            times_ms, values = times_ms[-1:], _finite_mean(values)[None]
        self._recent.extend(
            zip(times_ms[-_RECENT_POINTS:].tolist(), values[-_RECENT_POINTS:].copy(), strict=True)
        )

    def content(self, is_day: bool) -> dict[str, Any]:
        points = list(self._recent)
        if is_day:
            with np.errstate(invalid="ignore"):
                points = [(minute_ms, total / count) for minute_ms, total, count in self._minutes]
        times_ms, values = np.array([time_ms for time_ms, _ in points]), np.array([row for _, row in points])
        if len(points) > 2:  # A line must not bridge a time without data.
            steps_ms = np.diff(times_ms)
            gaps = np.flatnonzero(steps_ms > max(5 * np.median(steps_ms), 2000)) + 1
            times_ms = np.insert(times_ms, gaps, times_ms[gaps] - 1)
            values = np.insert(values, gaps, np.nan, axis=0)
        latest = _rounded(self._recent[-1][1])
        traces = [
            {**trace, "y": y, "latest": now}
            for trace, y, now in zip(self._traces, _rounded(values.T), latest, strict=True)
        ]
        return {"x": times_ms.tolist(), "traces": traces}


class Curves(Panel):
    def add(self, table: Table) -> None:
        self._newest = [table[column.name][-1].copy() for column in self.columns]

    def content(self, is_day: bool) -> dict[str, Any]:
        traces = []
        for column, values in zip(self.columns, self._newest, strict=True):
            along = next(n for n, axis in enumerate(column.axes) if not isinstance(axis.values[0], str))
            axis = column.axes[along]
            others = [other for other in column.axes if other is not axis]
            step = -(-len(axis.values) // _CURVE_POINTS)
            curves = np.moveaxis(values, along, -1).reshape(-1, len(axis.values))[:, ::step]
            for name, curve in zip(others[0].values if others else [column.name], curves, strict=False):
                traces.append(
                    {"name": str(name), "units": column.units, "x": axis.values[::step], "y": _rounded(curve)}
                )
        return {"traces": traces, "along": {"name": axis.name, "units": axis.units}}


class _Stacked(Panel):
    """All the rows of one cast or scan, thinned evenly as they grow."""

    def __init__(self, schema: Schema, view: View) -> None:
        super().__init__(schema, view)
        self._along = schema[view.along]
        self._names = [view.along, *view.columns]
        self._current: Any = None
        self._restart()

    def _restart(self) -> None:
        self._rows: dict[str, np.ndarray] = {}
        self._seen, self._stride = 0, 1

    def add(self, table: Table) -> None:
        if self.view.restart_on:
            marks = table[self.view.restart_on]
            if marks[-1] != self._current:
                self._restart()
            self._current, table = marks[-1], table.take(marks == marks[-1])
        kept = slice(-self._seen % self._stride, None, self._stride)
        self._seen += len(table)
        for name in dict.fromkeys(self._names):
            self._rows[name] = np.concatenate([self._rows.get(name, table[name][:0]), table[name][kept]])
        while len(self._rows[self.view.along]) > _STACKED_ROWS:
            self._rows = {name: values[::2] for name, values in self._rows.items()}
            self._stride *= 2


class Profile(_Stacked):
    def content(self, is_day: bool) -> dict[str, Any]:
        traces = [{"name": c.name, "units": c.units, "x": _rounded(self._rows[c.name])} for c in self.columns]
        along = {"name": self._along.name, "units": self._along.units}
        return {"y": _rounded(self._rows[self.view.along]), "traces": traces, "along": along}


class Image(_Stacked):
    def content(self, is_day: bool) -> dict[str, Any]:
        from PIL import Image as Picture

        pixels = self._rows[self.view.columns[0]]
        if pixels.dtype != np.uint8:
            finite = pixels[np.isfinite(pixels)]
            brightest = np.percentile(finite, 99.5) if finite.size else 1.0
            linear = np.nan_to_num(pixels / max(brightest, 1e-9)).clip(0, 1)
            pixels = (255 * linear ** (1 / _DISPLAY_GAMMA)).astype(np.uint8)
        encoded = io.BytesIO()
        Picture.fromarray(np.ascontiguousarray(pixels.swapaxes(0, 1))).save(encoded, "JPEG", quality=88)
        return {
            "image": "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode(),
            "lines": self._seen,
        }


PANEL_TYPES: dict[str, type[Panel]] = {
    "series": Series,
    "shares": Series,
    "curves": Curves,
    "profile": Profile,
    "image": Image,
}
