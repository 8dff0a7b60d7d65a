"""Recordings through the same chain as a station's data."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from photic.errors import PhoticError, UsageError
from photic.formats.acs.device import ooi_tables
from photic.formats.output import write_tables
from photic.formats.paths import Paths, as_paths
from photic.formats.simulated import SIMULATED
from photic.formats.table import NO_TIME, TIME, Table, concatenate
from photic.instruments.acs.inputs import Recordings, list_files
from photic.instruments.acs.options import choose_stream, file_options, is_lag_estimated
from photic.instruments.acs.report import ADVICE, Report
from photic.pipelines.acs.chain import Chain
from photic.pipelines.acs.correcting import GapFinder
from photic.pipelines.acs.merge import KEPT_NS
from photic.pipelines.acs.rows import SECOND_NS, Rows, size
from photic.progress import Progress, no_progress
from photic.threads import one_ahead

if TYPE_CHECKING:
    from photic.instruments.acs.ship_feed import ShipFeed

_GAP_LOOKAHEAD_SPECTRA = 24_000


def process(
    recordings: Paths,
    output: Path | str,
    *,
    product: str | None = None,
    metadata: Path | str | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> Report:
    """Process recordings into a `.csv`, `.h5` or SeaBASS `.sb` file, in bounded memory.

    `options` are the fields of `FileOptions`, such as `device`, `ctd`, `salinity` and `lag_s`, which
    may be "auto". `product` is one of `PRODUCTS`. By default it is profiles for
    `deployment="profile"`, particulate with `switching` or `valve`, bins with `bin_s`, and else
    spectra. `metadata` is a TOML file of SeaBASS headers.
    """
    job = _Job(recordings, product, options)
    inputs = [*job.input_paths(), *([Path(metadata)] if metadata else [])]

    def write_submission(tables: Iterable[Table], path: Path) -> None:
        from photic.instruments.acs.seabass import SeabassWriter

        writer = SeabassWriter(metadata, inputs, job.report.notes.append)
        writer(tables, path)
        job.report.rows -= writer.left_out

    write_tables(job.tables(progress), output, inputs=inputs, writers={".sb": write_submission})
    return job.report


def read(recordings: Paths, *, product: str | None = None, **options: Any) -> Table:
    """As `process`, into memory."""
    return concatenate(list(stream(recordings, product=product, **options)))


def stream(recordings: Paths, *, product: str | None = None, **options: Any) -> Iterator[Table]:
    """As `read`, a block of rows at a time."""
    return _Job(recordings, product, options).tables(no_progress)


def check_options(given: dict[str, Any], product: str | None) -> list[str]:
    """Refuse bad options once, and say what they leave unknown, before many jobs that print nothing."""
    options = file_options(given, product)
    choose_stream(product, options)
    unknown = {
        "meter_temperature": "temperature" in options.corrections and options.temperature_c is None,
        "no_salinity": "salinity" in options.corrections and options.salinity is None,
    }
    return [f"All spectra {ADVICE[flag]}." for flag, is_so in unknown.items() if is_so and not options.ctd]


class _Job:
    """The readers of text need polars, so each is imported only if the job has such a file."""

    def __init__(self, recordings: Paths, product: str | None, given: dict[str, Any]) -> None:
        self._paths = paths = as_paths(recordings)
        options = file_options(given, product)
        self.report = Report(choose_stream(product, options))
        if is_lag_estimated(given):
            from photic.instruments.acs.lag import estimate_lag

            options = options.model_copy(update={"lag_s": estimate_lag(paths, **given)})
            self.report.notes.append(f"The flow lag is {options.lag_s:g} s, by the data.")
        self._options, self._source = options, Recordings(options, paths)
        stream, time = self.report.product, self._source.time
        if time is None and stream != "spectra":
            raise UsageError(f"{self._source.paths[0]} has no clock, and none in its name. Give --start.")
        ship = [name for name in ("gps", "ctd") if getattr(options, name)]
        wanted = {"spectra", "pigments" if stream.endswith(("pigments", "sizes")) else stream}
        self._chain = Chain(
            options, self._source.device, dict.fromkeys(ship, 0), time=time or TIME, wanted=wanted
        )
        self._feeds = self._open_ship_logs() if ship else []
        if options.blanks or options.valve:
            self._read_tables()

    def _open_ship_logs(self) -> list["ShipFeed"]:
        from photic.instruments.acs.ship_feed import ShipFeed

        return [ShipFeed(name, self._source, series) for name, series in self._chain.merger.series.items()]

    def _read_tables(self) -> None:
        from photic.pipelines.acs.tables import read_blanks, read_valve_log

        options, source = self._options, self._source
        if options.blanks:
            blanks, is_utc = read_blanks(options.blanks, source.device, options.timezone)
            if size(blanks) > 1:
                source.check_zone(options.blanks, is_utc)
            self._chain.corrector.blanks.add(blanks)
        if options.valve:
            *moves, is_utc = read_valve_log(options.valve, options.timezone)
            source.check_zone(options.valve, is_utc)
            self._chain.valve.add(*moves)

    def input_paths(self) -> list[Path]:
        options = self._options
        named = (options.device, options.valve, options.blanks, *dict(options.pigments).values())
        return [
            *list_files([*self._paths, *options.ctd, *options.gps], []),
            *(ooi_tables(options.device) if options.device else ()),
            *(path for path in named if isinstance(path, Path)),
        ]

    def tables(self, progress: Progress) -> Iterator[Table]:
        report = self.report
        for table in self._run(progress):
            report.add(table)
            if table.schema.name == report.product:
                yield self._as_written(table)
        report.finish(self._chain, self._source)
        if not report.rows:
            raise PhoticError(report.why_nothing())

    def _as_written(self, table: Table) -> Table:
        schema, arrays = table.schema, table.arrays
        if self._source.time is None:
            arrays = arrays | {"time": np.full(len(table), NO_TIME)}
        if self._source.device.is_simulated or self._options.simulated:
            schema = replace(schema, columns=(*schema.columns, SIMULATED))
            arrays = arrays | {SIMULATED.name: np.ones(len(table), "u1")}
        return Table(schema, arrays)

    def _run(self, progress: Progress) -> Iterator[Table]:
        """One thread reads, one corrects, and the caller's bins: a job with bins has little to write."""
        for tables, rows in one_ahead(self._correct(one_ahead(self._source.rows(progress)))):
            yield from tables + self._chain.summarise(rows)
        yield from self._chain.finish()

    def _correct(self, blocks: Iterator[Rows]) -> Iterator[tuple[list[Table], Rows]]:
        lag_ns, span_ns = round(self._options.lag_s * SECOND_NS), list[int]()
        for rows in itertools.chain(self._look_for_gap(blocks), blocks):
            first_ns, last_ns = rows["time"][[0, -1]].tolist()
            span_ns = [span_ns[0] if span_ns else first_ns, last_ns]
            for feed in self._feeds:
                feed.read_past(last_ns - lag_ns, first_ns - KEPT_NS)
            yield self._chain.correct(rows)
        for feed in self._feeds:
            feed.finish(*span_ns)

    def _look_for_gap(self, blocks: Iterator[Rows]) -> list[Rows]:
        """Unlike a station, a file job can look ahead, so that the first spectra gain from it too."""
        finder, seen = GapFinder(self._source.device.wavelengths_nm, None), []
        if "gap" in self._options.corrections and self._options.gap_index is None:
            for rows in blocks:
                seen.append(rows)
                finder.look(rows["a"], rows["c"])
                if finder.is_known:
                    self._chain.corrector.gap = finder
                if finder.is_known or sum(map(size, seen)) >= _GAP_LOOKAHEAD_SPECTRA:
                    break
        return seen
