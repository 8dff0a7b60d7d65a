"""Recordings of pure water, reduced to blanks."""

from pathlib import Path
from typing import Any

from photic.errors import PhoticError, UsageError
from photic.formats.output import write_tables
from photic.formats.paths import Paths
from photic.formats.table import NO_TIME, TIME, Table, concatenate
from photic.instruments.acs.inputs import Recordings, list_files, list_recordings
from photic.instruments.acs.options import file_options
from photic.pipelines.acs import flags
from photic.pipelines.acs.blanks import BlankLimits
from photic.pipelines.acs.chain import Chain
from photic.pipelines.acs.rows import Rows, join, size, take

_MAX_SPECTRA = 4 * 3600


def make_blanks(
    recordings: Paths, output: Path | str, *, limits: BlankLimits | None = None, **options: Any
) -> Table:
    """Reduce each recording of pure water to a blank, and write the table that `blanks` takes.

    A rejected blank keeps its row, with the reason. If none is accepted, nothing is written.
    """
    valid, files = file_options(options), list_files(recordings, [])
    sources = [Recordings(valid, path) for path in list_recordings(files, [])]
    _check_comparable(sources, has_start=valid.start is not None)
    chain = Chain(valid, sources[0].device, {}, time=sources[0].time or TIME)
    runs = sorted(map(_warm_spectra, sources), key=lambda rows: rows["time"][0])
    blanks = concatenate([chain.corrector.blanks.judge(rows, limits or BlankLimits(), 0) for rows in runs])
    if not blanks["accepted"].any():
        raise PhoticError(f"The blank is rejected: {blanks['reason'][0]}")
    if sources[0].time is None:
        blanks["time"][:] = NO_TIME
    write_tables(blanks, output, inputs=[*files, *filter(None, [valid.device])])
    return blanks


def _check_comparable(sources: list[Recordings], *, has_start: bool) -> None:
    """Drift is followed on one clock, and against one calibration."""
    first, *others = sources
    if others and (has_start or any(source.time is None for source in sources)):
        raise UsageError(
            "To follow drift, each recording needs its own time: in its name, as in blank_20240131120000.bin."
        )
    for other in others:
        first.check_zone(other.paths[0], other.time is TIME)
        if other.device.id != first.device.id:
            raise PhoticError(
                f"{first.paths[0]} and {other.paths[0]} were made with different calibrations. "
                "Make a table of blanks for each."
            )


def _warm_spectra(source: Recordings) -> Rows:
    """Or all, if none is warm: the verdict then says so."""
    rows: Rows = {}
    for part in source.rows():
        if size(rows := join([rows, part])) > _MAX_SPECTRA:
            raise PhoticError(f"{source.paths[0]} lasts over an hour. A blank is a few steady minutes.")
    is_warm = ~flags.has(rows["flags"], "warming_up")
    return take(rows, is_warm) if is_warm.any() else rows
