"""The ac-s's journal records, into the chain."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from photic.calibration.acs.counts import Calibrator
from photic.formats.acs.device import read_device
from photic.formats.acs.packets import Framer, Packets
from photic.formats.record import CLOCK_STEP, GAP, PHASE, SETTINGS, STOP, TICK, Record
from photic.formats.ship_lines import split_lines
from photic.formats.table import Schema, Table
from photic.pipelines.acs import flags
from photic.pipelines.acs.blanks import BlankLimits
from photic.pipelines.acs.chain import Chain
from photic.pipelines.acs.rows import SECOND_NS, Rows, join
from photic.pipelines.acs.settings import AcsSettings
from photic.pipelines.acs.streams import METER, notice
from photic.pipelines.acs.valve import POSITIONS, UNKNOWN
from photic.pipelines.base import Pipeline, State

BYTES, LINES, VALVE = "bytes", "lines", "valve"
"""The kinds of record: from the meter, from the ship's instruments, and from the valve."""
BLANK, MEASURE, JUDGE = "blank", "measure", "judge"
"""The blank's sequence and its phases."""

_STATE_VERSION = 1
_BATCH_NS = 2 * SECOND_NS
_COMPLAIN_EVERY_NS = 60 * SECOND_NS
_SHAPING = ("corrections", "deployment", "switching", "bin_s", "blanks")


class AcsPipeline(Pipeline[AcsSettings]):
    """Records wait for the next tick, because a second's worth costs little more than one."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._chain: Chain
        self._settings: AcsSettings | None = None
        self._framer = Framer()
        self._inbox: list[tuple[str, int, bytes]] = []
        self._outbox: list[Table] = []
        self._blank: dict[str, Any] | None = None
        self._run = self._now_ns = self._complained_ns = self._foreign = 0

    def configure(self, settings: AcsSettings) -> None:
        device = read_device(settings.device, settings.device_tables)
        chain = Chain(settings, device, {name: sensor.max_gap_s for name, sensor in settings.ship.items()})
        self._schemas = chain.schemas()
        if settings.blanks:
            from photic.pipelines.acs.tables import read_blanks  # Else a station needs no polars.

            chain.corrector.blanks.add(read_blanks(settings.blanks, device, "UTC")[0])
        if (old := self._settings) is not None:
            self._outbox += self._work()
            is_same_device = device.id == self._chain.device.id
            if not is_same_device or any(getattr(old, key) != getattr(settings, key) for key in _SHAPING):
                self._outbox += self._chain.finish()
            if is_same_device:
                chain.restore(self._chain.state())
            else:
                chain.valve.restore(self._chain.valve.state())
                chain.casts.count, self._blank = self._chain.casts.count, None
        self._settings, self._chain, self._calibrate = settings, chain, Calibrator(device)

    def schemas(self) -> list[Schema]:
        return self._schemas

    def feed(self, record: Record) -> list[Table]:
        tables, self._outbox = self._outbox, []
        kind, source = record.kind, record.source
        is_new_run = kind == SETTINGS and record.run != self._run
        if kind == CLOCK_STEP or (is_new_run and record.utc_ns < self._now_ns):
            tables += self._work() + self._chain.break_time()
        self._now_ns, self._run = record.utc_ns, record.run
        if kind in (BYTES, LINES):
            self._inbox.append((source, record.utc_ns, record.payload))
            if record.utc_ns - self._inbox[0][1] >= _BATCH_NS:
                tables += self._work()
        elif kind == TICK:
            tables += self._work()
        elif kind == VALVE:
            self._move_valve(POSITIONS.index(record.json()["position"]))
        elif kind == GAP and source == VALVE:
            self._move_valve(UNKNOWN)
        elif kind == GAP and source == METER:
            tables += self._work(is_final=True)
        elif kind == PHASE and record.json()["sequence"] == BLANK:
            tables += self._work() + self._follow_blank(record.json())
        elif kind == STOP or is_new_run:
            tables += self._work(is_final=True) + (self._chain.finish() if kind == STOP else [])
            self._blank = None
            self._chain.meter.restart()
            self._move_valve(UNKNOWN)
        return tables

    def _move_valve(self, position: int) -> None:
        self._chain.valve.add(np.array([self._now_ns]), np.array([position]))

    def _work(self, *, is_final: bool = False) -> list[Table]:
        inbox, self._inbox = self._inbox, []
        tables: list[Table] = []
        for source in self._chain.merger.series:
            self._read_lines(source, [entry for entry in inbox if entry[0] == source], tables)
        reads = [entry for entry in inbox if entry[0] == METER] or [(METER, self._now_ns, b"")] * is_final
        rows: Rows = {}
        if reads:
            _, arrivals_ns, payloads = zip(*reads, strict=True)
            packets = self._own_packets(self._framer.feed(payloads, arrivals_ns, is_final=is_final), tables)
            rows = self._chain.meter(self._calibrate(packets), tables) if len(packets) else {}
        if rows and self._blank is not None:
            rows["flags"] = flags.mark(rows["flags"], pure_water=True)
            self._blank["spectra"].append(dict(rows))
        return tables + self._chain.push(rows, self._now_ns)

    def _read_lines(self, source: str, entries: list[tuple[str, int, bytes]], tables: list[Table]) -> None:
        timed = [(time_ns, line) for _, time_ns, payload in entries for line in split_lines(payload)]
        if not timed:
            return
        assert self._settings is not None
        times_ns, lines = zip(*timed, strict=True)
        samples = self._settings.ship[source].parse(lines)
        self._chain.merger.series[source].add(np.array(times_ns)[samples.lines], samples.values)
        if samples.damaged:
            detail = f"Expected {self._settings.ship[source].expected}."
            tables.append(notice(self._now_ns, "damaged_line", detail, lost=samples.damaged, source=source))

    def _own_packets(self, packets: Packets, tables: list[Table]) -> Packets:
        if packets.damaged:
            tables.append(notice(self._now_ns, "damaged_packet", "Dropped.", lost=packets.damaged))
        device = self._chain.device
        is_own = packets.are_from(device.serial, device.channels)
        if is_own.all():
            return packets
        self._foreign += int(np.count_nonzero(~is_own))
        if abs(self._now_ns - self._complained_ns) >= _COMPLAIN_EVERY_NS:
            detail = f"{device.mismatch(*packets.meter(int(is_own.argmin())))} The journal keeps the bytes."
            tables.append(notice(self._now_ns, "wrong_device_file", detail, lost=self._foreign))
            self._complained_ns, self._foreign = self._now_ns, 0
        return packets.take(is_own)

    def _follow_blank(self, phase: dict[str, Any]) -> list[Table]:
        blank, self._blank = self._blank, None
        if phase["phase"] == MEASURE:
            self._blank = {"limits": {key: phase[key] for key in BlankLimits.model_fields}, "spectra": []}
        elif phase["phase"] == JUDGE and blank is not None:
            return self._chain.take_blank(
                join(blank["spectra"]), BlankLimits(**blank["limits"]), self._now_ns
            )
        return []

    def state(self) -> State:
        return {
            "version": _STATE_VERSION,
            "chain": self._chain.state(),
            "framer": asdict(self._framer),
            "inbox": list(self._inbox),
            "blank": self._blank and {**self._blank, "spectra": list(self._blank["spectra"])},
            "counters": [self._run, self._now_ns, self._complained_ns, self._foreign],
        }

    def restore(self, state: State) -> None:
        self._chain.restore(state["chain"])
        self._framer = Framer(**state["framer"])
        self._inbox = [(source, time_ns, payload) for source, time_ns, payload in state["inbox"]]
        self._blank = state["blank"] and {**state["blank"], "spectra": list(state["blank"]["spectra"])}
        self._run, self._now_ns, self._complained_ns, self._foreign = state["counters"]
