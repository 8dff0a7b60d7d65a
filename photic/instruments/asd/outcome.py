"""What the jobs on files share: their outcome, their outputs and their times."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from pathlib import Path

import numpy as np

from photic.errors import PhoticError
from photic.formats.asd.spectrum import Spectrum
from photic.formats.output import Writer, check_picture_output, check_table_output, write_tables
from photic.formats.table import LOCAL_TIME, NO_TIME, TIME, Column, Table
from photic.formats.time_zones import check_timezone


@dataclass
class Outcome:
    table: Table
    failures: list[str] = field(default_factory=list)
    """One message for each input that gave no row. A command then exits with status 1."""
    notes: list[str] = field(default_factory=list)


class Destinations:
    """A job's table and picture, checked before its work starts."""

    def __init__(
        self,
        output: str | Path | None,
        plot: str | Path | None,
        inputs: Iterable[object],
        suffixes: Sequence[str] = (),
    ) -> None:
        """`suffixes` are those that the output may have beyond `.csv` and `.h5`."""
        self.output, self.plot = (Path(path) if path else None for path in (output, plot))
        # Some options hold either a file's name or a value.
        given = (Path(text) if isinstance(text, str) and os.path.isfile(text) else text for text in inputs)  # noqa: PTH113
        files = [path for path in given if isinstance(path, Path)]
        if self.output:
            check_table_output(self.output, files, suffixes)
        if self.plot:
            check_picture_output(self.plot, files)

    def write(
        self, table: Table, drawn: str | None = None, writers: Mapping[str, Writer] | None = None
    ) -> None:
        """`drawn` names the column of spectra for the picture."""
        if self.output:
            write_tables(table, self.output, writers=writers)
        if self.plot and drawn:
            from photic.instruments.asd.plots import draw_spectra

            draw_spectra(table, drawn, self.plot)


def nothing_left(failures: Sequence[str], otherwise: str) -> PhoticError:
    more = f"\n{len(failures) - 1} more failed too." if len(failures) > 1 else ""
    return PhoticError(failures[0] + more if failures else otherwise)


def find_zone(name: str | None) -> tzinfo | None:
    return None if name is None else check_timezone(name)


def as_ns(seconds: Sequence[float]) -> np.ndarray:
    return np.array([NO_TIME if math.isnan(s) else int(s) * 10**9 for s in seconds], np.int64)


def time_column(
    spectra: Sequence[Spectrum], zone: tzinfo | None, notes: list[str]
) -> tuple[Column, np.ndarray]:
    """UTC where the zone is known. If it is known for no file, the clock's own time, marked as local."""
    local_ns = as_ns([spectrum.saved_s for spectrum in spectra])
    utc_ns = as_ns([spectrum.saved_utc_s(zone) for spectrum in spectra])
    unzoned = np.count_nonzero((utc_ns == NO_TIME) & (local_ns != NO_TIME))
    if unzoned and (utc_ns == NO_TIME).all():
        notes.append("Times are local, as the files name no zone. Give --timezone for UTC.")
        return LOCAL_TIME, local_ns
    if unzoned:
        notes.append(f"{unzoned} rows have only a local time, as their files name no zone. Give --timezone.")
    return TIME, utc_ns
