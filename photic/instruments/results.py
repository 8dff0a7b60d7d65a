"""The one reader of stored results: the finished segments, and the journal wherever there are none."""

from __future__ import annotations

import bisect
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from photic.errors import NewerFormatError, PhoticError, UsageError
from photic.formats.message import Message, Position
from photic.formats.segment import Checkpoint, SegmentFile, StoredRows
from photic.formats.simulated import SIMULATED
from photic.formats.store import Store, utc_stamp
from photic.formats.table import Column, Schema, Table, concatenate
from photic.instruments.processor import Processor, replay_segments
from photic.progress import Progress, no_progress

if TYPE_CHECKING:
    import xarray

log = logging.getLogger(__name__)
Item = TypeVar("Item")

_PROVENANCE = (
    Column("run", "u4", description="the instrument's count of starts"),
    SIMULATED,
)


@dataclass(frozen=True)
class Span:
    start_ns: int = -sys.maxsize
    end_ns: int = sys.maxsize

    @classmethod
    def parse(cls, start: str | None, end: str | None, timezone: str | None) -> Span:
        if not (start or end):
            return cls()
        from photic.formats.spellings import parse_time

        given = {"start_ns": start, "end_ns": end}
        return cls(**{name: parse_time(text, timezone or "UTC") for name, text in given.items() if text})

    @cached_property
    def _stamps(self) -> tuple[str, str]:
        return utc_stamp(self.start_ns), utc_stamp(self.end_ns)

    def meets(self, segment: SegmentFile) -> bool:
        """Judged by its name, so that a day of a long archive costs a day's reading."""
        return segment.latest >= self._stamps[0] and segment.earliest <= self._stamps[1]


ALL_TIME = Span()


def find_stores(data: Path | str) -> dict[str, Store]:
    """By instrument. `data` is a station's data folder, or one instrument's folder within it."""
    folder = Path(data).resolve()
    candidates = [folder] if Store(folder).exists() or not folder.is_dir() else sorted(folder.iterdir())
    stores = {path.name: Store(path) for path in candidates if Store(path).exists()}
    if not stores:
        raise PhoticError(
            f"{data} holds no station data. Name the folder that `data` sets in the configuration."
        )
    return stores


def locate(data: Path | str, topic: str) -> tuple[Store, str]:
    stores = find_stores(data)
    instrument, _, stream = topic.partition(".")
    if instrument not in stores or not stream:
        raise unknown_topic(data, topic)
    return stores[instrument], stream


def unknown_topic(data: Path | str, topic: str) -> PhoticError:
    if not topic:
        return UsageError(f"Choose a --topic: {', '.join(list_topics(data)) or 'there are none yet'}.")
    error = PhoticError if "." in topic else UsageError
    return error(
        f"{data} holds no rows of '{topic}'. Its topics are: {', '.join(list_topics(data)) or 'none'}."
    )


def list_topics(data: Path | str) -> list[str]:
    """The topics of which a data folder holds rows."""
    stores = find_stores(data).values()
    return sorted({f"{store.name}.{schema.name}" for store in stores for schema in read_schemas(store)})


def _unless_damaged(read: Callable[[], Item]) -> Item | None:
    try:
        return read()
    except NewerFormatError:
        raise
    except PhoticError as error:
        log.warning("%s Its rows are rebuilt from the journal, if that is there.", error)
    except FileNotFoundError:  # Retention removed it meanwhile.
        pass
    return None


def last_checkpoint(segments: Sequence[SegmentFile]) -> Checkpoint:
    readable = (_unless_damaged(segment.checkpoint) for segment in reversed(segments))
    return next(filter(None, readable), Checkpoint())


def _replay(store: Store, earlier: Sequence[SegmentFile], start: int, stop: int) -> Iterator[StoredRows]:
    """The rows of the records from `start` up to `stop`."""
    if next(store.records(start, stop), None) is None:
        return
    processor = Processor(store, last_checkpoint(earlier))
    for record in store.records(processor.next_seq, start):  # For the state alone: their rows were given.
        processor.feed(record)
    for segment in replay_segments(processor, store.records(max(start, processor.next_seq), stop)):
        yield from segment.parts


def _walk(
    store: Store,
    stream: str | None,
    from_file: Callable[[SegmentFile], list[Item]],
    from_replay: Callable[[StoredRows], Item],
    skip: Callable[[list[SegmentFile]], int] = lambda segments: 0,
    progress: Progress = no_progress,
) -> Iterator[Item]:
    segments = store.segments()
    used = segments[: skip(segments)]
    position = used[-1].last_seq + 1 if used else 0

    def replayed(stop: int) -> Iterator[Item]:
        parts = _replay(store, used, position, stop)
        return (from_replay(part) for part in parts if stream in (None, part.table.schema.name))

    for done, segment in enumerate(segments[len(used) :], len(used)):
        progress(done, len(segments) + 1)
        items = None if segment.first_seq < position else _unless_damaged(lambda: from_file(segment))  # noqa: B023
        if items is None:
            continue
        has_all = segment.is_complete or (stream is not None and bool(items))
        yield from replayed(segment.first_seq if has_all else segment.last_seq + 1)
        yield from items
        used.append(segment)
        position = segment.last_seq + 1
    yield from replayed(sys.maxsize)


def read_schemas(store: Store, stream: str | None = None, span: Span = ALL_TIME) -> list[Schema]:
    schemas = _walk(
        store,
        stream,
        lambda file: file.schemas(stream) if span.meets(file) else [],
        lambda part: part.table.schema,
    )
    return list({schema.json: schema for schema in schemas}.values())


def read_parts(
    store: Store,
    stream: str,
    progress: Progress = no_progress,
    span: Span = ALL_TIME,
    holding: Callable[[Schema], bool] | None = None,
) -> Iterator[StoredRows]:
    """Stored segments outside `span`, or without a schema that passes `holding`, are not read."""

    def from_file(file: SegmentFile) -> list[StoredRows]:
        is_wanted = span.meets(file) and (holding is None or any(map(holding, file.schemas(stream))))
        return file.parts(stream) if is_wanted else []

    return _walk(store, stream, from_file, lambda part: part, progress=progress)


def read_messages(store: Store, stream: str, after: Position) -> Iterator[Message]:
    """The messages that followed one, as they were published."""

    def end_of(segment: SegmentFile) -> Position:
        checkpoint = _unless_damaged(segment.checkpoint)
        return (segment.run, checkpoint.message_counts.get(stream, 0) - 1 if checkpoint else sys.maxsize)

    def skip(segments: list[SegmentFile]) -> int:
        return bisect.bisect_right(segments, after, key=end_of)

    for part in _walk(store, stream, lambda file: file.parts(stream), lambda part: part, skip):
        if part.run >= after[0]:
            yield from part.messages(f"{store.name}.{stream}", after[1] + 1 if part.run == after[0] else 0)


def with_provenance(schema: Schema) -> Schema:
    return replace(schema, columns=(*schema.columns, *(c for c in _PROVENANCE if c.name not in schema)))


def table_of(part: StoredRows) -> Table:
    """With `run` and `simulated` added."""
    rows = len(part.table)
    added = {"run": np.full(rows, part.run), "simulated": np.full(rows, part.simulated)}
    return Table(with_provenance(part.table.schema), {**added, **part.table.arrays})


def read_results(
    data: Path | str,
    topic: str,
    *,
    start: str | None = None,
    end: str | None = None,
    timezone: str | None = None,
    progress: Progress = no_progress,
) -> Iterator[Table]:
    """A topic's stored rows, a bounded table at a time, each with `run` and `simulated` added.

    It works while the station runs and after a crash. `start` and `end` are dates or times, in
    UTC unless they or `timezone` name a zone; `end` is excluded.
    """
    store, stream = locate(data, topic)
    span, has_rows = Span.parse(start, end, timezone), False
    for part in read_parts(store, stream, progress, span):
        table = table_of(part)
        if span != ALL_TIME:
            table = table.take((table["time"] >= span.start_ns) & (table["time"] < span.end_ns))
        if len(table):
            has_rows = True
            yield table
    if not has_rows and span != ALL_TIME and topic in list_topics(data):
        raise PhoticError(
            f"{data} holds no rows of '{topic}' from {start or 'its start'} to {end or 'its end'}."
        )
    if not has_rows:
        raise unknown_topic(data, topic)


def open_results(
    data: Path | str,
    topic: str,
    *,
    start: str | None = None,
    end: str | None = None,
    timezone: str | None = None,
) -> xarray.Dataset:
    """A topic's stored rows, such as `pfsa.particles`, in memory as an xarray Dataset.

    It works while the station runs and after a crash. `start` and `end` are as for `read_results`.
    """
    return concatenate(list(read_results(data, topic, start=start, end=end, timezone=timezone))).to_xarray()
