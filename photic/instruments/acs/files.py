"""Recordings through the same chain as a station's data."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from photic.calibration.acs import flow_lag
from photic.errors import PhoticError, UsageError
from photic.formats.acs.device import ooi_tables
from photic.formats.output import write_tables
from photic.formats.paths import Paths
from photic.formats.ship_lines import TEMPERATURE
from photic.formats.simulated import SIMULATED
from photic.formats.table import NO_TIME, TIME, Table, concatenate
from photic.instruments.acs.inputs import FileOptions, Recordings, ShipFeed, list_files
from photic.instruments.acs.report import ADVICE, Report
from photic.instruments.acs.seabass import SeabassWriter
from photic.pipelines.acs import flags
from photic.pipelines.acs.blanks import BlankLimits, read_blanks
from photic.pipelines.acs.chain import Chain
from photic.pipelines.acs.correcting import GapFinder
from photic.pipelines.acs.merge import KEPT_NS, Series
from photic.pipelines.acs.meter import Meter
from photic.pipelines.acs.rows import SECOND_NS, Rows, join, size, take
from photic.pipelines.acs.valve import read_valve_log
from photic.progress import Progress, no_progress
from photic.settings import validate
from photic.threads import one_ahead

PRODUCTS = ("spectra", "bins", "particulate", "filtered", "profiles", "pigments", "sizes")
_LAG_STRETCH_SPECTRA = 4 * 6 * 3600
_MAX_BLANK_SPECTRA = 4 * 3600
_GAP_LOOKAHEAD_BLOCKS = 8
_OVERLAP_S = 5  # Names give times to a second or so.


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
    seabass = SeabassWriter(metadata, inputs, job.report.notes.append)
    job.report.rows = write_tables(job.tables(progress), output, inputs=inputs, writers={".sb": seabass})
    job.report.rows -= seabass.left_out
    return job.report


def read(recordings: Paths, *, product: str | None = None, **options: Any) -> Table:
    """As `process`, into memory."""
    return concatenate(list(stream(recordings, product=product, **options)))


def stream(recordings: Paths, *, product: str | None = None, **options: Any) -> Iterator[Table]:
    """As `read`, a block of rows at a time."""
    return _Job(recordings, product, options).tables(no_progress)


def estimate_lag(recordings: Paths, *, progress: Progress = no_progress, **options: Any) -> float:
    """How many seconds water takes to reach the tubes after the instrument in `ctd` has seen it."""
    source = Recordings(_validate(options), list_files(recordings))
    if not source.options.ctd:
        raise UsageError("The flow lag is found from the ship's temperature. Give --ctd.")
    feed, series = ShipFeed(source.options.ctd, source, source.options.ctd_fields), Series(0)
    meter, stretch = Meter(source.options, source.device), []
    for rows in itertools.chain(_meter_rows(source, meter, [], progress), [{}]):
        if rows:
            optical_c = flow_lag.optical_temperature_c(rows["a"], source.device.wavelengths_nm[0])
            usable = rows["flags"] & flags.UNUSABLE == 0
            stretch.append({"time": rows["time"][usable], "optical": optical_c[usable]})
        if (rows and sum(map(size, stretch)) < _LAG_STRETCH_SPECTRA) or not (whole := join(stretch)):
            continue
        first_ns, stretch = int(whole["time"][0]), []
        feed.read_past(int(whole["time"][-1]) + KEPT_NS, series, first_ns - KEPT_NS)
        time_s, ship_s = (whole["time"] - first_ns) / 1e9, (series.time_ns - first_ns) / 1e9
        lag_s = flow_lag.estimate_lag_s(time_s, whole["optical"], ship_s, series.values[:, TEMPERATURE])
        if lag_s is not None:
            return lag_s
    raise PhoticError(flow_lag.NOT_CLEAR)


def make_blanks(
    recordings: Paths, output: Path | str, *, limits: BlankLimits | None = None, **options: Any
) -> Table:
    """Reduce each recording of pure water to a blank, and write the table that `blanks` takes.

    A rejected blank keeps its row, with the reason. If none is accepted, nothing is written.
    """
    valid, paths = _validate(options), list_files(recordings)
    sources = [Recordings(valid, [path]) for path in paths]
    if len(sources) > 1 and any(source.time is None for source in sources):
        raise UsageError(
            "To follow drift, each recording needs a time: in its name, as in blank_20240131120000.bin."
        )
    chain = Chain(valid, sources[0].device, {}, time=sources[0].time or TIME)
    runs = []
    for source in sources:
        parts = _meter_rows(source, Meter(valid, chain.device), [], no_progress)
        rows: Rows = {}
        for part in parts:
            if size(rows := join([rows, part])) > _MAX_BLANK_SPECTRA:
                raise PhoticError(f"{source.paths[0]} lasts over an hour. A blank is a few steady minutes.")
        is_warm = ~flags.has(rows["flags"], "warming_up")
        runs.append(take(rows, is_warm) if is_warm.any() else rows)
    runs.sort(key=lambda rows: rows["time"][0])
    blanks = concatenate([chain.corrector.blanks.judge(rows, limits or BlankLimits(), 0) for rows in runs])
    if not blanks["accepted"].any():
        raise PhoticError(f"The blank is rejected: {blanks['reason'][0]}")
    if sources[0].time is None:
        blanks["time"][:] = NO_TIME
    write_tables(blanks, output, inputs=[*paths, *filter(None, [valid.device])])
    return blanks


def check_options(**options: Any) -> list[str]:
    """Refuse bad options once, and say what they leave unknown, before many jobs that print nothing."""
    valid = _validate({**options, "lag_s": 0} if _is_lag_estimated(options) else options)
    unknown = {
        "meter_temperature": "temperature" in valid.corrections and valid.temperature_c is None,
        "no_salinity": "salinity" in valid.corrections and valid.salinity is None,
    }
    return [f"All spectra {ADVICE[flag]}." for flag, is_so in unknown.items() if is_so and not valid.ctd]


def _is_lag_estimated(options: dict[str, Any]) -> bool:
    return str(options.get("lag_s")).lower() == "auto"


def _validate(options: dict[str, Any]) -> FileOptions:
    return validate(FileOptions, options, where="Options", error_type=UsageError)


def _meter_rows(source: Recordings, meter: Meter, events: list[Table], progress: Progress) -> Iterator[Rows]:
    last_ns = 0
    for block in source.blocks(progress):
        if block.restart_ns is not None:
            meter.restart(block.restart_ns)
        rows = meter(block.spectra, events)
        if (overlap_s := (last_ns - rows["time"][0]) / 1e9) > _OVERLAP_S:
            source.notes.append(f"Recordings overlap by {overlap_s:.0f} s, so some times appear twice.")
        last_ns = rows["time"][-1]
        yield rows


class _Job:
    def __init__(self, recordings: Paths, product: str | None, given: dict[str, Any]) -> None:
        given = {"switching": "valve", **given} if given.get("valve") else dict(given)
        if product == "profiles":
            given["deployment"] = "profile"
        is_lag_estimated = _is_lag_estimated(given)
        if is_lag_estimated:
            given["lag_s"] = estimate_lag(recordings, **{**given, "lag_s": 0})
        self.options = options = _validate(given)
        self._stream = _choose_stream(product, options)
        self._source = source = Recordings(options, list_files(recordings))
        self.report = Report(self._stream)
        if is_lag_estimated:
            self.report.notes.append(f"The flow lag is {options.lag_s:g} s, by the data.")
        if source.time is None and self._stream != "spectra":
            raise UsageError(f"{source.paths[0]} has no clock, and none in its name. Give --start.")
        ship = {"gps": (options.gps, ()), "ctd": (options.ctd, options.ctd_fields)}
        self._feeds = {
            name: ShipFeed(paths, source, fields) for name, (paths, fields) in ship.items() if paths
        }
        self._chain = self._make_chain()

    def input_paths(self) -> list[Path]:
        options = self.options
        named = (options.device, options.valve, options.blanks, *dict(options.pigments).values())
        return [
            *self._source.paths,
            *(ooi_tables(options.device) if options.device else ()),
            *list_files(options.ctd + options.gps),
            *(p for p in named if isinstance(p, Path)),
        ]

    def _make_chain(self) -> Chain:
        options, source = self.options, self._source
        wanted = {"pigments"} if self._stream.endswith(("pigments", "sizes")) else {self._stream}
        chain = Chain(
            options,
            source.device,
            dict.fromkeys(self._feeds, 0),
            time=source.time or TIME,
            wanted={"spectra", *wanted},
        )
        if options.blanks:
            blanks, is_utc = read_blanks(options.blanks, source.device, options.timezone)
            if size(blanks) > 1:
                source.check_zone(options.blanks, is_utc)
            chain.corrector.blanks.add(blanks)
        if options.valve:
            *moves, is_utc = read_valve_log(options.valve, options.timezone)
            source.check_zone(options.valve, is_utc)
            chain.valve.add(*moves)
        return chain

    def tables(self, progress: Progress) -> Iterator[Table]:
        is_empty = True
        for table in itertools.chain.from_iterable(one_ahead(self._run(progress))):
            if table.schema.name == self._stream:
                is_empty = False
                yield self._as_written(table)
        if is_empty:
            raise PhoticError(self.report.why_nothing())

    def _as_written(self, table: Table) -> Table:
        schema, arrays = table.schema, table.arrays
        if self._source.time is None:
            arrays = arrays | {"time": np.full(len(table), NO_TIME)}
        if self._source.device.is_simulated or self.options.simulated:
            schema = replace(schema, columns=(*schema.columns, SIMULATED))
            arrays = arrays | {SIMULATED.name: np.ones(len(table), "u1")}
        return Table(schema, arrays)

    def _run(self, progress: Progress) -> Iterator[list[Table]]:
        chain, report, meter_events = self._chain, self.report, list[Table]()
        lag_ns, times_ns = round(self.options.lag_s * SECOND_NS), list[int]()
        blocks = one_ahead(_meter_rows(self._source, chain.meter, meter_events, progress))
        for rows in itertools.chain(self._look_for_gap(blocks), blocks):
            times_ns = [*(times_ns[:1] or [int(rows["time"][0])]), int(rows["time"][-1])]
            for name, feed in self._feeds.items():
                feed.read_past(
                    times_ns[-1] - lag_ns, chain.merger.series[name], int(rows["time"][0]) - KEPT_NS
                )
            report.add([meter_events.pop() for _ in range(len(meter_events))])
            yield report.add(chain.push(rows))
        yield report.add(chain.finish() + meter_events)
        for name, feed in self._feeds.items():
            _check_overlap(name, feed.span_ns, times_ns)
            if feed.damaged:
                report.notes.append(f"{feed.damaged} damaged {name.upper()} lines were skipped.")
        report.finish(chain, self._source.damaged, self._source.notes, self._source.time)

    def _look_for_gap(self, blocks: Iterator[Rows]) -> list[Rows]:
        """Unlike a station, a file job can look ahead, so that the first spectra gain from it too."""
        finder, seen = GapFinder(self._source.device.wavelengths_nm, None), []
        if "gap" in self.options.corrections and self.options.gap_index is None:
            for rows in itertools.islice(blocks, _GAP_LOOKAHEAD_BLOCKS):
                seen.append(rows)
                finder.look(rows["a"], rows["c"])
                if finder.is_known:
                    self._chain.corrector.gap = finder
                    break
        return seen


def _choose_stream(product: str | None, options: FileOptions) -> str:
    is_profile, is_switched = options.deployment == "profile", options.switching != "none"
    is_binned = "bin_s" in options.model_fields_set
    product = product or (
        "profiles" if is_profile else "particulate" if is_switched else "bins" if is_binned else "spectra"
    )
    if product not in PRODUCTS:
        raise UsageError(f"'{product}' is not a product. Choose from: {', '.join(PRODUCTS)}.")
    if not options.corrections and (product != "spectra" or options.ctd or options.gps):
        raise UsageError("--corrections none stops at the device calibration: it neither merges nor bins.")
    if product in ("particulate", "filtered") and not is_switched:
        raise UsageError(f"{product} needs filtered periods. Give --switching detect, schedule, or --valve.")
    if options.switching == "valve" and not options.valve:
        raise UsageError("--switching valve needs the table of the valve's moves. Give --valve.")
    return f"profile_{product}" if is_profile and product in ("pigments", "sizes") else product


def _check_overlap(name: str, ship_ns: list[int], meter_ns: list[int]) -> None:
    if ship_ns[0] > meter_ns[1] or ship_ns[1] < meter_ns[0]:
        first, last, start, end = (np.datetime64(ns // SECOND_NS, "s") for ns in (*meter_ns, *ship_ns))
        side = f"start at {start}" if ship_ns[0] > meter_ns[1] else f"end at {end}"
        raise PhoticError(
            f"The {name.upper()} data {side}, but the spectra run from {first} to {last}. "
            "Check the files, --timezone and --start."
        )
