"""A station on a terminal: its state, and the newest rows of each stream that declares a view."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table as Grid
from rich.text import Text

from photic.cli.console import log_to_terminal, note, printable

if TYPE_CHECKING:
    import numpy as np

    from photic.daemon.station import Station
    from photic.formats.message import Message
    from photic.formats.table import Table, View

_BARS = " ▁▂▃▄▅▆▇█"
_STATE_COLOURS = {"running": "green", "resting": "blue", "starting": "yellow", "connecting": "yellow"}
_LINE_COLUMNS = 8
_SPARKLINE_ROWS = 20


def _console() -> Console:
    return Console(markup=False, highlight=False, emoji=False)


def _render_status(status: dict[str, Any], dashboard_url: str) -> RenderableType:
    heading = Text(printable(status["name"]), "bold")
    heading.append("  SIMULATED" * status["simulated"], "bold magenta")
    heading.append(f"  up {status['uptime_s']} s, {status['free_bytes'] / 1e9:.1f} GB free", "not bold dim")
    places = {"data": status["data"], "publishing": status["publish"], "dashboard": dashboard_url}
    grid = Grid("instrument", "state", "rows/s", "losses", box=None, pad_edge=False, header_style="dim")
    for name, own in status["instruments"].items():
        state = Text(own["state"], _STATE_COLOURS.get(own["state"], "red"))
        command = own.get("command") or {}
        doing = f"{command['name']} {command['phase']}" if command.get("state") == "running" else ""
        state.append(printable(f" {own['detail'] or own.get('disk_error') or doing}"), "default")
        rates = sorted(own["rows_per_s"].items(), key=lambda item: -item[1])[:2]
        losses = ", ".join(f"{count} {reason}" for reason, count in own["losses"].items())
        grid.add_row(
            name,
            state,
            ", ".join(f"{rate:,.4g} {stream}" for stream, rate in rates if rate),
            losses or "none",
        )
    alerts = [
        Text(
            printable(f"{a['name']}: {a['level']}. {a['message']}"),
            "yellow" if a["acknowledged"] else "bold red",
        )
        for a in status["alerts"]
    ]
    lines = [Text(f"{label:<11}{place}", overflow="fold") for label, place in places.items() if place]
    return Group(heading, *lines, "", grid, *alerts)


def print_status(status: dict[str, Any], dashboard_url: str) -> None:
    _console().print(_render_status(status, dashboard_url))


def _sparkline(values: np.ndarray, width: int = 40) -> str:
    import numpy as np

    values = values.astype(float)[np.linspace(0, len(values) - 1, min(width, len(values))).astype(int)]
    finite = values[np.isfinite(values)]
    if not finite.size:
        return ""
    heights = np.nan_to_num(1 + 7 * (values - finite.min()) / (np.ptp(finite) or 1), posinf=0, neginf=0)
    return "".join(_BARS[round(height)] for height in heights)


def _cell(table: Table, name: str) -> str:
    """A column's value in the last row."""
    column, value = table.schema[name], table[name][-1]
    if column.axes:
        return f"[{value.size} values]"
    if column.labels:
        return column.labels[value]
    if column.flags:
        return "+".join(flag for bit, flag in enumerate(column.flags) if value >> bit & 1) or "none"
    return f"{value:.4g}" if value.dtype.kind == "f" else str(value)


def _summary(table: Table, view: View) -> str:
    first = view.columns[0]
    if view.kind == "shares":
        pairs = zip(table.schema[first].axes[0].values, table[first][-1].tolist(), strict=True)
        return "  ".join(f"{name} {share:.0%}" for name, share in pairs if share >= 0) or "none"
    if view.kind == "curves":
        return _sparkline(table[first][-1].ravel())
    if view.kind == "profile" and len(table) >= _SPARKLINE_ROWS:
        return f"{_sparkline(table[first], 30)} {first}"
    return "  ".join(f"{name} {_cell(table, name)}" for name in view.columns[:4])


def message_line(message: Message) -> str:
    table = message.table
    viewed = [name for view in table.schema.views for name in view.columns]
    names = dict.fromkeys([*viewed, *(column.name for column in table.schema.columns if not column.is_time)])
    cells = " ".join(f"{name}={_cell(table, name)}" for name in list(names)[:_LINE_COLUMNS])
    clock = time.strftime("%H:%M:%SZ", time.gmtime(message.time_ns // 10**9))
    marks = " SIMULATED" * message.simulated + f" MISSED {message.missed}" * (message.missed > 0)
    return printable(f"{clock} {message.topic} #{message.seq}{marks} {len(table)} rows, last: {cells}")


@contextmanager
def live_view() -> Iterator[Callable[[Station], None]]:
    """Yields what `run_station` calls to redraw. Off a terminal, it prints the addresses and the log."""
    from photic.formats.message import decode_message

    console = _console()
    newest: dict[str, list[bytes]] = {}
    is_first = True

    def attend(station: Station) -> None:
        nonlocal is_first
        if is_first and console.is_terminal:
            station.publisher.listeners.append(newest.__setitem__)
        elif is_first and station.dashboard_url:
            note(f"Dashboard: {station.dashboard_url}")
        is_first = False
        if console.is_terminal:
            views = Grid.grid(padding=(0, 2))
            views.add_column(style="dim", no_wrap=True)
            views.add_column(no_wrap=True)
            order = {name: place for place, name in enumerate(station.config.instruments)}
            for topic in sorted(newest, key=lambda topic: (order.get(topic.partition(".")[0], 0), topic)):
                table = decode_message(newest[topic]).table
                for view in [view for view in table.schema.views if view.kind != "image"][:2]:
                    views.add_row(
                        f"{topic.partition('.')[0]}: {view.title}", printable(_summary(table, view))
                    )
            status = _render_status(station.status(), station.dashboard_url)
            live.update(Group(status, "", views, Text("\nCtrl-C stops the demo.", "dim")), refresh=True)

    if console.is_terminal:
        logging.getLogger().addHandler(logging.NullHandler())  # The view and the log file show faults.
    else:
        log_to_terminal()
    with Live(console=console, auto_refresh=False) as live:
        yield attend
