"""Delete old files, where a rule says so."""

import itertools
import logging
from collections.abc import Sequence
from pathlib import Path

from photic.daemon.config import Retention
from photic.formats.store import Store

log = logging.getLogger(__name__)


def _count_expired(paths: Sequence[Path], keep_days: int | None) -> int:
    """How many of the first files lie before today and the `keep_days` before it.

    Only days with data count, in journal order. So a clock that jumps years ahead adds one day,
    and deletes no more than the passing of one day would.
    """
    if keep_days is None:
        return 0
    days = [
        len(list(files)) for _, files in itertools.groupby(paths, lambda path: path.name.split("_")[2][:8])
    ]
    return sum(days[: -keep_days - 1])


def apply_retention(store: Store, rules: Retention) -> list[Path]:
    """Returns what was deleted. A journal file stays until complete segments hold all its results."""
    journal, segments = store.journal_files(), [s for s in store.segments() if s.image is None]
    expired_segments = segments[: _count_expired([s.path for s in segments], rules.results_days)]
    covered: list[list[int]] = []
    for segment in segments:
        if segment.is_complete and covered and segment.first_seq <= covered[-1][1]:
            covered[-1][1] = max(covered[-1][1], segment.last_seq + 1)
        elif segment.is_complete:
            covered.append([segment.first_seq, segment.last_seq + 1])
    if rules.results_days and segments:  # Results from before the oldest that is kept are not wanted.
        covered.append([0, segments[len(expired_segments)].first_seq])
        covered += [[0, end] for start, end in covered if start <= covered[-1][1] <= end]
    expired = _count_expired([file.path for file in journal], rules.journal_days)
    doomed = [segment.path for segment in expired_segments] + [
        file.path
        for file, following in itertools.pairwise(journal[: expired + 1])
        if any(start <= file.first_seq and following.first_seq <= end for start, end in covered)
    ]
    for path in doomed:
        path.unlink(missing_ok=True)
    if doomed:
        log.info("%s: retention deleted %d files, up to %s.", store.name, len(doomed), doomed[-1].name)
    return doomed
