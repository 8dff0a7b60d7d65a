"""Keep the panels up to date, apart from the publishing path."""

import itertools
import logging
import threading
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from photic.daemon.dashboard.panels import PANEL_TYPES, Panel
from photic.errors import PhoticError
from photic.formats.message import decode_message
from photic.formats.store import Store
from photic.formats.table import Table

log = logging.getLogger(__name__)

_WAITING_MESSAGES = 200
_DIGEST_S = 0.25
_HISTORY_SEGMENTS = 144  # A day, at the usual ten minutes each.


class Board:
    def __init__(self, data: Path, instruments: Iterable[str]) -> None:
        self._stores = [Store(data / name) for name in instruments]
        self._waiting: dict[str, deque[list[bytes]]] = {}
        self._undrawn: dict[str, float] = {}
        self._panels: dict[tuple[str, int], Panel] = {}
        self._versions = itertools.count(time.time_ns() // 1000)  # Rises across restarts, for open pages.
        self._lock = threading.Lock()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="panels", daemon=True)
        self._thread.start()

    def listen(self, topic: str, frames: list[bytes]) -> None:
        if time.monotonic() > self._undrawn.get(topic, 0):
            self._waiting.setdefault(topic, deque(maxlen=_WAITING_MESSAGES)).append(frames)

    def close(self) -> None:
        self._stop.set()
        self._thread.join()

    def _run(self) -> None:
        for store in self._stores:
            self._load_history(store)
        while not self._stop.wait(_DIGEST_S):
            for topic, waiting in list(self._waiting.items()):
                for _ in range(len(waiting)):
                    table = decode_message(waiting.popleft()).table
                    self._add(topic, table)
                    if not table.schema.views:  # Look again later: settings may change.
                        self._undrawn[topic] = time.monotonic() + 10

    def _load_history(self, store: Store) -> None:
        for segment in store.segments()[-_HISTORY_SEGMENTS:]:
            if self._stop.is_set():
                return
            with suppress(PhoticError, OSError):
                for stream in dict.fromkeys(schema.name for schema in segment.schemas() if schema.views):
                    for part in segment.parts(stream):
                        self._add(f"{store.name}.{stream}", part.table)

    def _add(self, topic: str, table: Table) -> None:
        with self._lock:
            for number, view in enumerate(table.schema.views):
                try:
                    panel = self._panels.get((topic, number))
                    if (
                        not panel
                        or panel.view != view
                        or panel.columns != [table.schema[c] for c in view.columns]
                    ):
                        panel = PANEL_TYPES[view.kind](table.schema, view)
                    panel.add(table)
                except Exception:  # One view's fault must not blank the others.
                    log.exception("'%s' of %s cannot be drawn.", view.title, topic)
                    self._undrawn[topic] = time.monotonic() + 60
                    continue
                panel.version, panel.time_ms = next(self._versions), int(table["time"][-1]) // 10**6
                self._panels[topic, number] = panel

    def changed_panels(self, after_version: int, is_day: bool) -> list[dict[str, Any]]:
        with self._lock:
            return [
                {
                    "id": f"{topic}/{number}",
                    "topic": topic,
                    "kind": panel.view.kind,
                    "title": panel.view.title,
                    "version": panel.version,
                    "time_ms": panel.time_ms,
                    **panel.content(is_day),
                }
                for (topic, number), panel in sorted(self._panels.items())
                if panel.version > after_version
            ]
