"""Run an instrument's pipeline over its records, and number what comes out. Live and replay share this."""

import logging
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec

from photic.errors import PhoticError, describe
from photic.formats import record as kinds
from photic.formats.message import Message
from photic.formats.record import Record, encode_json
from photic.formats.segment import Checkpoint, Segment, StoredRows, pack_state, unpack_state
from photic.formats.store import Store
from photic.formats.table import Table
from photic.instruments.base import Instrument
from photic.instruments.kinds import load_kind
from photic.pipelines.base import Pipeline, PipelineSettings, event
from photic.settings import validate

log = logging.getLogger(__name__)

SEGMENT_S = 600.0
_SEGMENT_BYTES = 16 << 20
_SEGMENT_JOURNAL_BYTES = 256 << 20  # Bounds the replay at a restart.
_ARRAY_OVERHEAD_BYTES = 200

Rewrite = Callable[[type[Instrument[Any]], dict[str, Any]], dict[str, Any]]
"""Changes recorded settings, for `reprocess`."""


class Processor:
    def __init__(self, store: Store, checkpoint: Checkpoint | None = None, rewrite: Rewrite | None = None):
        checkpoint = checkpoint or Checkpoint()
        self.next_seq = checkpoint.next_seq
        self._store = store
        self._rewrite = rewrite
        self._run = checkpoint.run
        self._utc_ns = checkpoint.utc_ns
        self._is_stopped = checkpoint.is_stopped
        self._settings_payload = checkpoint.settings
        self._message_counts = dict(checkpoint.message_counts)
        self._kind: type[Instrument[Any]] | None = None
        self._pipeline: Pipeline[Any] | None = None
        self._settings: PipelineSettings | None = None
        self._last_failure = ""
        if checkpoint.settings:
            try:
                pipeline = self._configure(checkpoint.settings)
                if checkpoint.pipeline_state:
                    pipeline.restore(unpack_state(checkpoint.pipeline_state))
            except Exception as error:  # A station must still start, with its next settings.
                log.warning("%s: the stored state is unusable: %s", store.name, describe(error))
                self._pipeline = self._settings = None

    def adopt(self, rewrite: Rewrite) -> None:
        """Go on under rewritten settings, as after a command that changed them."""
        self._rewrite = rewrite
        if self._settings_payload:
            self._configure(self._settings_payload)

    def checkpoint(self) -> Checkpoint:
        try:
            state = pack_state(self._pipeline.state()) if self._pipeline and self._settings else b""
        except Exception:  # Replay would meet the same fault, and so fail every later start.
            log.exception("%s: the pipeline's state cannot be stored.", self._store.name)
            state = b""
        return Checkpoint(
            self.next_seq,
            self._run,
            self._utc_ns,
            self._is_stopped,
            self._settings_payload,
            dict(self._message_counts),
            state,
        )

    def feed(self, record: Record) -> list[Message]:
        tables: list[Table] = []
        if record.seq > self.next_seq > 0:
            gap = {
                "reason": "records_missing",
                "count": record.seq - self.next_seq,
                "detail": "in the journal",
            }
            tables += self._process(
                record._replace(source=kinds.STATION, kind=kinds.GAP, payload=encode_json(gap))
            )
        if record.run != self._run:
            if not self._is_stopped:
                since = datetime.fromtimestamp(self._utc_ns // 10**9, UTC).isoformat()
                tables.append(event(record, "interrupted", f"run {self._run} broke off at {since}", lost=1))
            self._run, self._message_counts = record.run, {}
        tables += self._process(record)
        self.next_seq, self._utc_ns = record.seq + 1, record.utc_ns
        self._is_stopped = record.kind == kinds.STOP
        return [self._number(table, record) for table in tables if len(table)]

    def _number(self, table: Table, record: Record) -> Message:
        stream = table.schema.name
        seq = self._message_counts.get(stream, 0)
        self._message_counts[stream] = seq + 1
        simulated = self._settings is not None and self._settings.simulated
        return Message(f"{self._store.name}.{stream}", record.run, seq, record.utc_ns, simulated, table)

    def _process(self, record: Record) -> list[Table]:
        tables: list[Table] = []
        try:
            tables.extend(_own_events(record))
            if record.kind == kinds.SETTINGS:
                self._configure(record.payload)
            if self._pipeline and self._settings:
                tables.extend(self._pipeline.feed(record))
        except Exception as error:  # One bad record must not end processing, at this start or any later one.
            if self._rewrite and record.kind == kinds.SETTINGS:
                raise
            tables.append(event(record, "processing_error", describe(error), lost=1))
            if describe(error) != self._last_failure:
                self._last_failure = describe(error)
                is_bug = not isinstance(error, PhoticError)
                log.error("%s, record %d: %s", self._store.name, record.seq, describe(error), exc_info=is_bug)
        return tables

    def _configure(self, payload: bytes) -> Pipeline[Any]:
        self._settings = None
        content = msgspec.json.decode(payload)
        kind = load_kind(content["kind"])
        if self._rewrite:
            content["settings"] = self._rewrite(kind, content["settings"])
            payload = encode_json(content)
        self._settings_payload = payload
        folder = self._store.folder
        settings = validate(kind.settings_type, content["settings"], where=str(folder), base=folder)
        if self._pipeline is None or kind is not self._kind:
            self._kind, self._pipeline = kind, kind.pipeline_type(folder)
        self._pipeline.configure(settings)
        self._settings = settings
        return self._pipeline


def _own_events(record: Record) -> Iterator[Table]:
    """The daemon's records, as rows of `events`."""
    match record.kind:
        case kinds.GAP:
            gap = record.json()
            yield event(record, gap["reason"], gap.get("detail", ""), lost=gap.get("count", 1))
        case kinds.CLOCK_STEP:
            yield event(record, record.kind, f"{record.json()['step_ns'] / 1e9:+.3f} s", lost=1)
        case kinds.CONNECTED:
            yield event(record, record.kind, record.json().get("identity", ""))
        case kinds.SETTINGS | kinds.STOP:
            yield event(record, record.kind, f"run {record.run}")
        case kinds.COMMAND | kinds.PHASE:
            yield event(record, record.kind, record.payload.decode())


class Segmenter:
    """Feeds a processor, and hands over its rows in segments of bounded size, each under one settings."""

    def __init__(self, processor: Processor, keep: Callable[[Segment], None], segment_s: float = SEGMENT_S):
        self.processor = processor
        self.segment_s = segment_s
        self._keep = keep
        self._begin()

    def _begin(self) -> None:
        self._first_seq = self.processor.next_seq
        self._first: Record | None = None
        self._streams: dict[str, list[list[Message]]] = {}
        self._row_bytes = self._journal_bytes = 0

    def feed(self, record: Record) -> list[Message]:
        if self._is_due(record):
            self.cut()
        self._first = self._first or record
        self._journal_bytes += len(record.payload)
        messages = self.processor.feed(record)
        for message in messages:
            schema = message.table.schema
            if schema.stored:
                parts = self._streams.setdefault(schema.name, [])
                if not parts or parts[-1][0].table.schema.json != schema.json:
                    parts.append([])
                parts[-1].append(message)
                self._row_bytes += message.table.nbytes + _ARRAY_OVERHEAD_BYTES * len(schema.columns)
        return messages

    def _is_due(self, record: Record) -> bool:
        return self._first is not None and (
            record.kind in (kinds.SETTINGS, kinds.CLOCK_STEP)
            or record.run != self._first.run
            or record.monotonic_ns - self._first.monotonic_ns > self.segment_s * 1e9
            or self._row_bytes > _SEGMENT_BYTES
            or self._journal_bytes > _SEGMENT_JOURNAL_BYTES
        )

    def cut(self) -> None:
        if self._first is not None:
            parts = [StoredRows.of(messages) for parts in self._streams.values() for messages in parts]
            self._keep(Segment(self._first_seq, self.processor.checkpoint(), parts))
            self._begin()


def replay_segments(processor: Processor, records: Iterable[Record]) -> Iterator[Segment]:
    finished: list[Segment] = []
    segmenter = Segmenter(processor, finished.append)
    for record in records:
        segmenter.feed(record)
        if finished:
            yield finished.pop()
    segmenter.cut()
    yield from finished
