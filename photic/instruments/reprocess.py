"""Raw records through new settings."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from photic.errors import PhoticError, UsageError
from photic.formats.store import Store
from photic.instruments.base import Instrument
from photic.instruments.processor import Processor, Segmenter
from photic.instruments.results import find_stores
from photic.progress import Progress, no_progress
from photic.settings import validate


def reprocess(
    data: Path | str,
    output: Path | str,
    changes: Mapping[str, Any] | None = None,
    *,
    progress: Progress = no_progress,
) -> dict[str, int]:
    """Run a data folder's journals again, into a new folder that `export` and `open_results` read.

    `changes` maps keys such as `pfsa.model` to new values; only the instruments that it names
    are reprocessed. Without changes, all are, and the rows equal those stored live. Returns the
    number of records, by instrument.
    """
    stores, output = find_stores(data), Path(output).absolute()
    by_instrument = _by_instrument(changes or {}, stores)
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise UsageError(
            f"{output} already exists, and stored results are never overwritten. Name a new folder."
        )
    if not any(stores[name].journal_files() for name in by_instrument):
        raise PhoticError(f"{data} has results but no journal, so there is nothing to reprocess.")
    draft = output.with_name(f".{output.name}.partial")
    shutil.rmtree(draft, ignore_errors=True)
    try:
        counts = {
            name: _reprocess_one(stores[name], Store(draft / name), own_changes, progress)
            for name, own_changes in by_instrument.items()
        }
        if output.exists():
            output.rmdir()
        draft.rename(output)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return counts


def _by_instrument(changes: Mapping[str, Any], stores: Mapping[str, Store]) -> dict[str, dict[str, Any]]:
    grouped: dict[str, dict[str, Any]] = {}
    for key, value in changes.items():
        instrument, _, setting = key.partition(".")
        if instrument not in stores or not setting:
            raise UsageError(f"'{key}' must be INSTRUMENT.SETTING, for one of: {', '.join(stores)}.")
        grouped.setdefault(instrument, {})[setting] = value
    return grouped or {name: {} for name in stores}


def _with_change(settings: Any, dotted_key: str, value: Any) -> dict[str, Any]:
    key, _, rest = dotted_key.partition(".")
    settings = settings if isinstance(settings, dict) else {}
    return {**settings, key: _with_change(settings.get(key), rest, value) if rest else value}


def _reprocess_one(source: Store, target: Store, changes: Mapping[str, Any], progress: Progress) -> int:
    def rewrite(kind: type[Instrument[Any]], recorded: dict[str, Any]) -> dict[str, Any]:
        old = validate(kind.settings_type, recorded, where=str(source.folder), base=source.folder)
        given = before = old.model_dump(mode="json")
        for key, value in changes.items():
            given = _with_change(given, key, value)
        new = validate(kind.settings_type, given, where=source.name, error_type=UsageError)
        after = new.model_dump(mode="json")
        for key in sorted({"simulated", *kind(old).acquisition_keys()}):
            if before[key] != after[key]:
                raise UsageError(
                    f"{source.name}.{key} acted before the journal, so it cannot be changed now."
                )
        new.model_dump(mode="json", context={"archive": target.archive})
        return after

    target.results.mkdir(parents=True)
    segmenter = Segmenter(Processor(source, rewrite=rewrite), target.write_segment)
    count, (_, total) = 0, source.next_position()
    for count, record in enumerate(source.records(), 1):
        segmenter.feed(record)
        if count % 256 == 0:
            progress(record.seq, total)
    segmenter.cut()
    return count
