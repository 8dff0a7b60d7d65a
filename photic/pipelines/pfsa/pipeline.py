"""The PFSA's pipeline: journalled windows or samples in; particles, intervals and samples out."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from photic.dsp.pulse_trigger import Pulses, Trigger
from photic.formats import record as kinds
from photic.formats.record import Record
from photic.formats.table import Schema, Table
from photic.pipelines.base import Pipeline, State
from photic.pipelines.pfsa import records
from photic.pipelines.pfsa.assets import Assets, load_assets
from photic.pipelines.pfsa.detection import Detector, stated_polarity
from photic.pipelines.pfsa.ledger import Ledger
from photic.pipelines.pfsa.particles import PREVIEW, particles_schema, particles_table, preview_table
from photic.pipelines.pfsa.records import Timeline
from photic.pipelines.pfsa.settings import PfsaSettings
from photic.pipelines.pfsa.summaries import Summaries

PUMP = "pump"
_PREVIEWS_PER_S = 4


class Signal:
    """The DSP for one wiring under one set of settings."""

    def __init__(self, encoded_wiring: bytes, assets: Assets) -> None:
        self.encoded_wiring = encoded_wiring
        settings = assets.settings
        wiring = records.decode_wiring(encoded_wiring)
        wiring = replace(wiring, polarity=stated_polarity(settings.detection) or wiring.polarity)
        self.detector = Detector(wiring, settings.detection)
        self.extractor = self.detector.extractor(assets.calibration.upright_matrix, settings.peak_fraction)


class PfsaPipeline(Pipeline[PfsaSettings]):
    _assets: Assets
    _offered: Assets
    """These take over at their `SETTINGS` record, once the old ones have closed their interval."""
    _ledger: Ledger

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._run: int | None = None
        self._signal: Signal | None = None
        self._trigger: Trigger | None = None  # Only when every sample is journalled.
        self._timeline = Timeline(0, 0, 1.0)
        self._last_time_ns = 0
        self._preview_slot = -1
        self._schema: tuple[int, Schema] | None = None

    def configure(self, settings: PfsaSettings) -> None:
        self._offered = load_assets(settings)
        if self._run is None:
            self._assets, self._ledger = self._offered, Ledger(self._offered)

    def schemas(self) -> tuple[Schema, ...]:
        summaries = Summaries(self._offered)
        return particles_schema(self._offered, None), PREVIEW, summaries.intervals, summaries.samples

    def feed(self, record: Record) -> Iterator[Table]:
        match record.source, record.kind:
            case records.SOURCE, records.WINDOWS:
                yield from self._follow(record)
                assert self._signal
                yield from self._take(records.decode_windows(record, self._signal.detector.margin))
            case records.SOURCE, records.SAMPLES:
                yield from self._feed_samples(record)
            case records.SOURCE, kinds.CONNECTED:
                yield from self._break_signal()
            case records.SOURCE, kinds.GAP if record.json()["reason"] != "overflow":
                yield from self._break_signal()
            case source, kind if source == PUMP and kind in (PUMP, kinds.GAP):
                yield from self._ledger.set_flow(kind == PUMP and record.json()["running"])
            case _, kinds.PHASE:
                yield from self._ledger.change_phase(record.json(), record.utc_ns)
            case _, kinds.CLOCK_STEP:
                self._last_time_ns = 0
            case _, kinds.STOP:
                yield from self._end_run()
            case _, kinds.SETTINGS:
                yield from self._adopt(record.run)

    def _adopt(self, run: int) -> Iterator[Table]:
        is_new_run, self._run = run != self._run, run
        if is_new_run:
            yield from self._end_run()
        elif self._offered.settings.detection != self._assets.settings.detection:
            yield from self._finish_trigger()
        yield from self._ledger.adopt(self._offered)
        if is_new_run:
            self._ledger.begin_run()
        self._assets, self._schema = self._offered, None
        self._signal = self._signal and Signal(self._signal.encoded_wiring, self._assets)

    def _end_run(self) -> Iterator[Table]:
        yield from self._finish_trigger()
        yield from self._ledger.end_run()
        self._signal, self._last_time_ns, self._preview_slot = None, 0, -1

    def _break_signal(self) -> Iterator[Table]:
        yield from self._finish_trigger()
        yield from self._ledger.break_signal()
        self._preview_slot = -1

    def _follow(self, record: Record) -> Iterator[Table]:
        """Take a record's wiring and clock."""
        encoded_wiring, timeline = records.decode_head(record)
        if self._signal is None or self._signal.encoded_wiring != encoded_wiring:
            yield from self._finish_trigger()
            self._signal = Signal(encoded_wiring, self._assets)
        self._timeline = timeline

    def _feed_samples(self, record: Record) -> Iterator[Table]:
        _, timeline = records.decode_head(record)
        block = records.decode_samples(record)
        first_sample = timeline.sample - len(block)
        if self._trigger and self._trigger.end != first_sample:
            yield from self._finish_trigger()
        yield from self._follow(record)
        assert self._signal
        self._trigger = self._trigger or self._signal.detector.trigger(first_sample)
        for pulses in self._trigger.feed(block):
            yield from self._take(pulses)

    def _finish_trigger(self) -> Iterator[Table]:
        trigger, self._trigger = self._trigger, None
        for pulses in trigger.finish() if trigger else ():
            yield from self._take(pulses)

    def _take(self, pulses: Pulses) -> Iterator[Table]:
        assert self._signal
        particles = None
        if len(pulses.windows):
            # Each record has its own reading of the clock, and a later reading may be a little earlier.
            times_ns = np.maximum(self._timeline.times_ns(pulses.windows["start"]), self._last_time_ns + 1)
            times_ns = _strictly_rising(times_ns)
            self._last_time_ns = int(times_ns[-1])
            number, schema = self._sample_schema()
            particles = particles_table(
                schema, pulses, self._signal.extractor, self._assets, times_ns, number
            )
            yield particles
            yield from self._previews(self._signal, pulses, times_ns)
        yield from self._ledger.add(pulses, particles, self._signal.detector, self._timeline)

    def _sample_schema(self) -> tuple[int, Schema]:
        sample = self._ledger.sample
        number = sample["sample"] if sample else 0
        if self._schema is None or self._schema[0] != number:
            self._schema = number, particles_schema(self._assets, sample)
        return self._schema

    def _previews(self, signal: Signal, pulses: Pulses, times_ns: np.ndarray) -> Iterator[Table]:
        """The first pulse of each quarter of a second."""
        rate_hz = self._timeline.rate_hz
        slots = pulses.windows["start"] // max(1, int(rate_hz / _PREVIEWS_PER_S))
        while (index := int(np.searchsorted(slots, self._preview_slot, "right"))) < len(slots):
            self._preview_slot = int(slots[index])
            trace = signal.extractor.trace(pulses, index)
            yield preview_table(trace, times_ns[index], rate_hz, self._assets.settings.peak_fraction)

    def state(self) -> State:
        return {
            "run": self._run,
            "wiring": self._signal.encoded_wiring if self._signal else None,
            "trigger": self._trigger.state() if self._trigger else None,
            "timeline": list(self._timeline),
            "last_time_ns": self._last_time_ns,
            "preview_slot": self._preview_slot,
            "ledger": self._ledger.state(),
        }

    def restore(self, state: State) -> None:
        self._run, self._timeline = state["run"], Timeline(*state["timeline"])
        self._last_time_ns, self._preview_slot = state["last_time_ns"], state["preview_slot"]
        self._ledger.restore(state["ledger"])
        self._signal = Signal(state["wiring"], self._assets) if state["wiring"] else None
        if self._signal and state["trigger"]:
            self._trigger = self._signal.detector.trigger()
            self._trigger.restore(state["trigger"])


def _strictly_rising(times_ns: np.ndarray) -> np.ndarray:
    steps = np.arange(len(times_ns))
    return np.maximum.accumulate(times_ns - steps) + steps
