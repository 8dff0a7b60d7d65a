"""Stored results to a table file."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from photic.formats.output import GENERAL_WRITERS, Writer, write_tables
from photic.formats.store import Store
from photic.formats.table import Table, conform, unify
from photic.instruments.kinds import load_kind
from photic.instruments.results import (
    Span,
    last_checkpoint,
    locate,
    read_results,
    read_schemas,
    with_provenance,
)
from photic.progress import Progress, no_progress


def export(
    data: Path | str,
    topic: str,
    output: Path | str,
    *,
    start: str | None = None,
    end: str | None = None,
    timezone: str | None = None,
    metadata: Path | str | None = None,
    progress: Progress = no_progress,
) -> int:
    """Write a topic's stored rows to `output`, whose extension picks the format. Returns their number.

    If settings changed meanwhile, the file has every column and label that the topic ever had.
    `metadata` is a file that some formats need, such as SeaBASS's headers.
    """
    store, stream = locate(data, topic)

    def tables() -> Iterator[Table]:
        known = [
            with_provenance(schema)
            for schema in read_schemas(store, stream, Span.parse(start, end, timezone))
        ]
        schema = unify(known) if known else None
        for table in read_results(data, topic, start=start, end=end, timezone=timezone, progress=progress):
            if schema is None or all(table.schema.json != other.json for other in known):
                return  # A running station changed its settings after the export began.
            yield conform(table, schema)

    is_general = Path(output).suffix.lower() in GENERAL_WRITERS
    metadata_path = Path(metadata) if metadata else None
    writers = {} if is_general else _own_writers(store, metadata_path)
    inputs = [*(segment.path for segment in store.segments()), *store.assets()]
    return write_tables(tables(), output, inputs=[*inputs, *filter(None, [metadata_path])], writers=writers)


def _own_writers(store: Store, metadata: Path | None) -> dict[str, Writer]:
    settings = last_checkpoint(store.segments()).settings or next(store.records()).payload
    return dict(load_kind(msgspec.json.decode(settings)["kind"]).export_writers(metadata, store.assets()))
