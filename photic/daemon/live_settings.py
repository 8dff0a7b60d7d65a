"""A running instrument's settings: the configuration, and the changes that commands made to it."""

import ctypes
import logging
import sys
import threading
from typing import Any

import msgspec
import psutil

from photic.daemon.config import InstrumentConfig
from photic.daemon.recorder import Recorder
from photic.errors import PhoticError
from photic.formats.atomic import write_atomically
from photic.formats.record import SETTINGS, STATION, encode_json
from photic.formats.store import Store
from photic.instruments.kinds import load_kind
from photic.pipelines.base import PipelineSettings
from photic.settings import validate
from photic.version import __version__

log = logging.getLogger(__name__)


class LiveSettings:
    def __init__(self, config: InstrumentConfig, store: Store) -> None:
        self._kind_name = config.kind
        self._kind = load_kind(config.kind)
        self._store = store
        self._changes_path = store.folder / "changes.json"
        self._lock = threading.Lock()
        self._configured = self._archived(config.build_settings())
        try:
            self._current = {**self._configured, **self._remembered_changes()}
            settings = self._load(self._current)
        except (PhoticError, msgspec.DecodeError) as error:
            log.warning("%s no longer applies, so the configuration is used: %s", self._changes_path, error)
            self._current = self._configured
            settings = self._load(self._current)
        self.instrument = self._kind(settings)

    def _archived(self, settings: PipelineSettings) -> dict[str, Any]:
        return settings.model_dump(mode="json", context={"archive": self._store.archive})

    def _validate(self, given: dict[str, Any]) -> PipelineSettings:
        return validate(self._kind.settings_type, given, where=self._store.name, base=self._store.folder)

    def _load(self, given: dict[str, Any]) -> PipelineSettings:
        """Settings that the pipeline accepts, with the files that they name."""
        settings = self._validate(given)
        self._kind.pipeline_type(self._store.folder).configure(settings)
        return settings

    def _remembered_changes(self) -> dict[str, Any]:
        """Those of an earlier run, for the keys that the configuration has not changed since."""
        if not self._changes_path.exists():
            return {}
        changes = msgspec.json.decode(self._changes_path.read_bytes(), type=dict[str, tuple[Any, Any]])
        kept = {key: new for key, (old, new) in changes.items() if self._configured.get(key) == old}
        if len(kept) < len(changes):
            self._remember({**self._configured, **kept})
        for key, value in kept.items():
            log.info("%s stays %s, as a command set it.", key, value)
        return kept

    def _remember(self, current: dict[str, Any]) -> None:
        changes = {key: (old, current[key]) for key, old in self._configured.items() if current[key] != old}
        write_atomically(self._changes_path, encode_json(changes))

    def journal(self, recorder: Recorder) -> None:
        content = {
            "kind": self._kind_name,
            "settings": self._current,
            "photic": __version__,
            "boot_utc_s": round(psutil.boot_time()),
            "clock_synchronised": _is_clock_synchronised(),
        }
        recorder.append(STATION, SETTINGS, content)

    def update(self, recorder: Recorder, /, **changes: Any) -> None:
        with self._lock:
            proposed = self._load({**self._current, **changes})
            current = self._archived(proposed)
            self._remember(current)
            self._current = current
            self.instrument.settings = self._validate(current)
            self.journal(recorder)


def _is_clock_synchronised() -> bool | None:
    if sys.platform != "linux":
        return None
    time_error, no_changes = 5, ctypes.create_string_buffer(512)
    return ctypes.CDLL(None).adjtimex(no_changes) not in (-1, time_error)
