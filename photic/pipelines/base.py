"""What the daemon needs from an instrument's processing."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar

from photic.formats.record import Record
from photic.formats.table import TIME, Column, Schema, Table
from photic.settings import Settings

State = Mapping[str, Any]
"""Nested mappings and lists of NumPy arrays, bytes, text, numbers and None. Tuples come back as lists."""

EVENTS = Schema(
    "events",
    (
        TIME,
        Column("source", "str"),
        Column("event", "str"),
        Column("lost", "i8", description="how many things were lost; 0 if the event is no loss"),
        Column("detail", "str"),
    ),
    essential=True,
)


def event(record: Record, name: str, detail: str = "", *, lost: int = 0) -> Table:
    """A row of the `events` stream, which every instrument has. Status sums `lost` by name."""
    return Table.of_row(
        EVENTS, time=record.utc_ns, source=record.source, event=name, lost=lost, detail=detail
    )


class PipelineSettings(Settings):
    simulated: bool = False
    """Marks the data as simulated wherever it appears, and allows models trained on a simulator."""


S = TypeVar("S", bound=PipelineSettings)


class Pipeline(ABC, Generic[S]):
    """Turns one journal's records, in order, into rows. It reads no clock and no device.

    One pipeline lives through every run of a journal. A `SETTINGS` record with a new `run`
    means that the devices were restarted, perhaps after a crash.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        """The instrument's data folder, for records that point to files."""

    @abstractmethod
    def configure(self, settings: S) -> None:
        """Take new settings, or raise `PhoticError`. Keep the state that they leave valid.

        Called just before each `SETTINGS` record is fed, and before `restore`.
        """

    def schemas(self) -> Iterable[Schema]:
        """The streams under the present settings, against which alerts are checked."""
        return ()

    @abstractmethod
    def feed(self, record: Record) -> Iterable[Table]:
        """Process any record, the daemon's too. Each table becomes one message, and has a `time` column.

        The tables are kept, so their arrays must not be reused.
        """

    @abstractmethod
    def state(self) -> State:
        """All that `restore` needs to carry on exactly. It is stored, so later versions must read it."""

    @abstractmethod
    def restore(self, state: State) -> None: ...
