"""What the daemon needs from a kind of instrument, and what it offers in return."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Generic, Protocol

from photic.formats.output import Writer
from photic.formats.record import Payload
from photic.formats.table import Table
from photic.pipelines.base import Pipeline, S
from photic.settings import Settings


class Feed(Protocol):
    """A source's way into the journal. No call here waits for the disk or for processing."""

    @property
    def folder(self) -> Path:
        """The instrument's data folder."""

    @property
    def stopping(self) -> bool:
        """Return within a second or two of this turning true."""

    def wait(self, seconds: float) -> None:
        """Sleep, but not past `stopping`."""

    def connected(self, identity: str, **details: Any) -> None:
        """Say that the device has answered. `photic check` sets `stopping` here, and records nothing."""

    def record(self, kind: str, payload: Payload) -> None: ...

    def gap(self, reason: str, detail: str = "", *, count: int = 1, **details: Any) -> None:
        """Record a loss, such as `overflow`."""


Source = Callable[[Feed], None]
"""Opens one device, calls `connected`, records until `stopping`, and closes the device.

If it raises, the daemon records a gap and calls it again, for ever. Silence must raise too.
"""


class Cancelled(Exception):
    """Raised in a sequence by `Session`'s calls, after `cancel` or at shutdown."""


class Session(Protocol):
    """A command's way into the journal and the results."""

    @property
    def folder(self) -> Path:
        """The instrument's data folder."""

    def record(self, kind: str, payload: Payload) -> None: ...

    def phase(self, name: str, /, **details: Any) -> None:
        """Journal the step that starts now. The daemon adds the last: done, cancelled or failed."""

    def sleep(self, seconds: float) -> None:
        """Wait, or raise `Cancelled`. With 0, it only checks."""

    def results(self, stream: str, timeout_s: float) -> AbstractContextManager[Iterator[Table]]:
        """The stream's tables from entry onwards. Waiting `timeout_s` for one raises `PhoticError`."""

    def update_settings(self, **changes: Any) -> None:
        """Change settings with one record, or raise `PhoticError` and change nothing.

        The change outlives restarts, until the configuration file itself changes that key.
        """


@dataclass(frozen=True)
class Command:
    """Something that `photic send`, a schedule or the dashboard can ask for."""

    arguments: type[Settings]
    """Its docstring is the help. Words without a `--name` fill the fields in order."""
    run: Callable[[Session, Any], Mapping[str, Any] | None]
    """Returns what to show the operator. Commands run one at a time, each on its own thread."""
    interrupts: bool = False
    """True for a quick command that may run during another, such as a model swap."""


class Instrument(ABC, Generic[S]):
    """One kind of instrument. Making one touches no device."""

    settings_type: type[S]
    pipeline_type: ClassVar[type[Pipeline[Any]]]
    template: ClassVar[str]
    """The commented TOML that `photic init` writes, under `[instruments.<kind>]`, its header included."""

    def __init__(self, settings: S) -> None:
        self.settings = settings
        """The daemon replaces this after `Session.update_settings`."""

    @abstractmethod
    def sources(self) -> Mapping[str, Source]:
        """By name. Each runs on its own thread."""

    def commands(self) -> Mapping[str, Command]:
        return {}

    def warm_up(self) -> None:
        """Compile or load every kernel of the live path, before any device is opened."""

    def make_safe(self) -> None:
        """Stop pumps, open shutters and so on. Called at every start and exit, with no source running."""

    def acquisition_keys(self) -> frozenset[str]:
        """The settings that act before the journal, which `reprocess` therefore cannot change."""
        return frozenset()

    @abstractmethod
    def bytes_per_day(self) -> tuple[float, float]:
        """Estimated disk use, journal and results together: usually, and in a bloom."""

    def alert_presets(self) -> Mapping[str, Mapping[str, Any]]:
        """Starting points for `[[alerts]]`, by name. Each holds an alert's keys, such as `column`."""
        return {}

    def health_alerts(self) -> Mapping[str, Mapping[str, Any]]:
        """Alerts that every station runs on this instrument, in the same form."""
        return {}

    def check_alert(self, stream: str, column: str) -> None:
        """Raise `PhoticError` if these settings can give the column no value, as without a model."""

    @classmethod
    def export_writers(cls, metadata: Path | None, assets: Sequence[Path] = ()) -> Mapping[str, Writer]:
        """Further formats for `photic export`, by extension.

        `metadata` is its `--metadata` file, and `assets` the calibrations and models that the data used.
        """
        return {}
