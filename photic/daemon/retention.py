"""Delete old files, where a rule says so."""

import itertools
import logging
from collections.abc import Sequence
from pathlib import Path

from photic.daemon.config import Retention
from photic.formats.segment import SegmentFile
from photic.formats.store import JournalFile, Store

log = logging.getLogger(__name__)


def _count_expired(paths: Sequence[Path], keep_days: int | None) -> int:
    """How many of the first files lie before the newest date and the `keep_days` before it.

    Only distinct dates with data count, from the newest file back. So a clock that leaps, or
    that starts in 1970 at every boot, adds one day.
    """
    if keep_days is None:
        return 0
    dates = set()
    for count in range(len(paths), 0, -1):
        dates.add(paths[count - 1].name.rpartition("_")[2][:8])
        if len(dates) > keep_days + 1:
            return count
    return 0


def _expired_journal(
    files: Sequence[JournalFile], segments: Sequence[SegmentFile], keep_days: int | None
) -> list[Path]:
    """A file stays until complete segments hold all its results."""
    covered: list[list[int]] = []
    for segment in segments:
        if segment.is_complete and covered and segment.first_seq <= covered[-1][1]:
            covered[-1][1] = max(covered[-1][1], segment.last_seq + 1)
        elif segment.is_complete:
            covered.append([segment.first_seq, segment.last_seq + 1])
    return [
        file.path
        for file, following in itertools.pairwise(
            files[: _count_expired([f.path for f in files], keep_days) + 1]
        )
        if any(start <= file.first_seq and following.first_seq <= end for start, end in covered)
    ]


def apply_retention(store: Store, rules: Retention) -> list[Path]:
    """Returns what was deleted."""
    segments = [segment for segment in store.segments() if segment.image is None]
    files = store.journal_files()
    doomed = _expired_journal(files, segments, rules.journal_days)
    expired = _count_expired([segment.path for segment in segments], rules.results_days)
    if expired:
        # Results that no longer matter need no journal, even where it is their only copy.
        wanted_seq = segments[expired].first_seq
        doomed += [old.path for old, new in itertools.pairwise(files) if new.first_seq <= wanted_seq]
        gone = set(doomed)
        kept_seq = min((file.first_seq for file in files if file.path not in gone), default=wanted_seq)
        # The last segment before the journal stays: replay starts from its state.
        doomed += [segment.path for segment in segments[:expired] if segment.last_seq + 1 < kept_seq]
    doomed = list(dict.fromkeys(doomed))
    for path in doomed:
        path.unlink(missing_ok=True)
    if doomed:
        log.info("%s: retention deleted %d files, up to %s.", store.name, len(doomed), doomed[-1].name)
    return doomed
