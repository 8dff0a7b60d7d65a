"""Raw records through new settings, a stretch of the journal at a time and many at once.

A pipeline has memory, so a stretch depends on the one before it. Each therefore guesses its first
state, by running the last stored segment before it under the new settings. If that is not exactly
the previous stretch's last state, the stretch is run again from there, until both runs reach one state.
"""

import bisect
import itertools
import shutil
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from photic.errors import PhoticError, UsageError
from photic.formats.atomic import write_atomically
from photic.formats.segment import Checkpoint, SegmentFile
from photic.formats.store import Store
from photic.instruments.base import Instrument
from photic.instruments.campaign import fingerprint, run_all
from photic.instruments.processor import Processor, replay_segments
from photic.instruments.results import find_stores, last_checkpoint
from photic.progress import Progress, no_progress
from photic.settings import validate

STRETCH_BYTES = 256 << 20
_STRETCH_SEGMENTS = 144
_LEAST_SEGMENTS = 8  # One more is run for the guess, which should be a small share of the work.


class _Receipt(msgspec.Struct):
    first: Checkpoint
    last: Checkpoint
    records: int
    fingerprint: str


@dataclass(frozen=True)
class _Stretch:
    source: Path
    target: Path
    changes: Mapping[str, Any]
    base: Path
    start: int
    stop: int
    earlier: list[SegmentFile]
    """The two stored segments before it."""
    fingerprint: str

    @property
    def _receipt_path(self) -> Path:
        return self.target / "receipts" / f"{self.start:014d}"

    def run(self) -> _Receipt:
        """From a guess, unless an earlier attempt left a result."""
        if self._receipt_path.is_file():
            receipt = msgspec.msgpack.decode(self._receipt_path.read_bytes(), type=_Receipt)
            if receipt.fingerprint == self.fingerprint:
                return receipt
        return self._write(self._guess(Store(self.source)), None)

    def mend(self, first: Checkpoint, guessed: _Receipt) -> _Receipt:
        """From the true state `first`, for as long as the wrong guess makes a difference."""
        return self._write(Processor(Store(self.source), first, self._rewrite), guessed)

    def _write(self, processor: Processor, guessed: _Receipt | None) -> _Receipt:
        self._receipt_path.unlink(missing_ok=True)
        target, first, counter = Store(self.target), processor.checkpoint(), itertools.count()
        # By its end, since a segment that follows a gap begins with the missing records.
        old = deque(file for file in target.segments() if self.start <= file.last_seq < self.stop)
        numbered = zip(Store(self.source).records(self.start, self.stop), counter, strict=False)
        for segment in replay_segments(processor, (record for record, _ in numbered)):
            agreed = None
            while old and old[0].first_seq < segment.checkpoint.next_seq:
                agreed = guessed if guessed and old[0].checkpoint() == segment.checkpoint else None
                old.popleft().path.unlink(missing_ok=True)
            target.write_segment(segment)
            if agreed:
                return self._keep(msgspec.structs.replace(agreed, first=first))
        for file in old:
            file.path.unlink(missing_ok=True)
        return self._keep(_Receipt(first, processor.checkpoint(), next(counter), self.fingerprint))

    def _keep(self, receipt: _Receipt) -> _Receipt:
        write_atomically(self._receipt_path, msgspec.msgpack.encode(receipt))
        return receipt

    def _guess(self, source: Store) -> Processor:
        processor = Processor(source, last_checkpoint(self.earlier[:-1]))
        processor.adopt(self._rewrite)
        for record in source.records(processor.next_seq, self.start) if self.earlier else ():
            processor.feed(record)
        return processor

    def _rewrite(self, kind: type[Instrument[Any]], recorded: dict[str, Any]) -> dict[str, Any]:
        name = self.source.name
        old = validate(kind.settings_type, recorded, where=str(self.source), base=self.source)
        given = before = old.model_dump(mode="json")
        for key, value in self.changes.items():
            given = _with_change(given, key, value)
        new = validate(kind.settings_type, given, where=name, base=self.base, error_type=UsageError)
        after = new.model_dump(mode="json")
        for key in sorted({"simulated", *kind(old).acquisition_keys()}):
            if before[key] != after[key]:
                raise UsageError(f"{name}.{key} acted before the journal, so it cannot be changed now.")
        new.model_dump(mode="json", context={"archive": Store(self.target).archive})
        return after


def reprocess(
    data: Path | str,
    output: Path | str,
    changes: Mapping[str, Any] | None = None,
    *,
    scheduler: str | None = None,
    progress: Progress = no_progress,
) -> dict[str, int]:
    """Run a data folder's journals again, into a new folder that `export` and `open_results` read.

    `changes` maps keys such as `pfsa.model` to new values; only the instruments that it names
    are reprocessed. Without changes, all are, and the rows equal those stored live. `scheduler` is
    a Dask scheduler's address, or `local`. Run again, it skips what is done. Returns the number of
    records, by instrument.
    """
    stores, output = find_stores(data), Path(output).absolute()
    by_instrument = _by_instrument(changes or {}, stores)
    if not any(stores[name].journal_files() for name in by_instrument):
        raise PhoticError(f"{data} has results but no journal, so there is nothing to reprocess.")
    # As addresses, the folders are named without their content, which a running station adds to.
    job = fingerprint([store.folder.as_uri() for store in stores.values()], by_instrument)
    draft = output if _is_of_job(output, job) else _open_draft(output, job)
    try:
        plans = {name: _plan(stores[name], draft / name, own) for name, own in by_instrument.items()}
        stretches = [stretch for plan in plans.values() for stretch in plan]
        receipts = iter(run_all([stretch.run for stretch in stretches], scheduler, progress))
        counts = {name: _join(plan, receipts, progress) for name, plan in plans.items()}
    except UsageError:
        if draft != output:
            shutil.rmtree(draft)
        raise
    for name in plans:
        Store(draft / name).prepare()  # Clears what a killed worker left half written.
    if draft != output:
        if output.exists():
            output.rmdir()
        draft.rename(output)
    return counts


def _is_of_job(folder: Path, job: str) -> bool:
    return (folder / "job").is_file() and (folder / "job").read_text() == job


def _open_draft(output: Path, job: str) -> Path:
    """The output appears only when whole. Until then the work is beside it, where a rerun finds it."""
    draft = output.with_name(f".{output.name}.partial")
    if not _is_of_job(draft, job):
        shutil.rmtree(draft, ignore_errors=True)
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise UsageError(
            f"{output} already exists, and stored results are never overwritten. Name a new folder."
        )
    draft.mkdir(parents=True, exist_ok=True)
    write_atomically(draft / "job", job.encode())
    return draft


def _plan(source: Store, target: Path, changes: Mapping[str, Any]) -> list[_Stretch]:
    """Stretches end where stored segments do, at the same places on every machine."""
    (target / "receipts").mkdir(parents=True, exist_ok=True)
    Store(target).prepare()
    files = source.journal_files()
    first_seqs = [file.first_seq for file in files]
    bytes_before = list(itertools.accumulate((file.path.stat().st_size for file in files), initial=0))
    segments = [segment for segment in source.segments() if files and segment.first_seq >= first_seqs[0]]
    starts = [_first_start(source, first_seqs)]
    last_index = last_bytes = 0
    for index, segment in enumerate(segments):
        passed_bytes = bytes_before[bisect.bisect_right(first_seqs, segment.first_seq) - 1]
        is_long = passed_bytes - last_bytes >= STRETCH_BYTES or index - last_index >= _STRETCH_SEGMENTS
        if is_long and index - last_index >= _LEAST_SEGMENTS:
            starts.append((segment.first_seq, segments[index - 2 : index]))
            last_index, last_bytes = index, passed_bytes
    stretches = []
    for (start, earlier), (stop, _) in itertools.pairwise([*starts, (sys.maxsize, [])]):
        own = files[max(0, bisect.bisect_right(first_seqs, start) - 1) : bisect.bisect_left(first_seqs, stop)]
        stamp = fingerprint(stop, [file.path for file in own])
        stretches.append(_Stretch(source.folder, target, changes, Path.cwd(), start, stop, earlier, stamp))
    return stretches


def _first_start(source: Store, journal_seqs: list[int]) -> tuple[int, list[SegmentFile]]:
    """If the journal's beginning is gone, begin at the first stored state that it still follows."""
    if journal_seqs and journal_seqs[0] > 0:
        for segment in source.segments():
            if segment.last_seq + 1 >= journal_seqs[0] > segment.first_seq:
                return segment.last_seq + 1, [segment, segment]
    return 0, []


def _join(plan: list[_Stretch], receipts: Iterator[_Receipt], progress: Progress) -> int:
    state, records = Checkpoint(), 0
    for done, stretch in enumerate(plan):
        receipt = next(receipts)
        if done and receipt.first != state:
            progress(done, len(plan))
            receipt = stretch.mend(state, receipt)
        state, records = receipt.last, records + receipt.records
    return records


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
