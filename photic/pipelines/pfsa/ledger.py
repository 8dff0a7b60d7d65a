"""Which interval and which sample each pulse belongs to, and when their rows are due."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from photic.dsp.pulse_names import CUT_OFF
from photic.dsp.pulse_trigger import Pulses
from photic.formats.record import CANCELLED, DONE, FAILED
from photic.formats.table import Table
from photic.pipelines.pfsa.assets import Assets
from photic.pipelines.pfsa.detection import Detector
from photic.pipelines.pfsa.records import Timeline
from photic.pipelines.pfsa.summaries import Flag, Reference, Summaries
from photic.pipelines.pfsa.tally import Tally

_STORED = ("sample", "_samples", "_is_flowing", "_is_water", "_due_s", "_next_sample", "_time_ns")
_LEAST_INTERVAL_SHARE = 0.5


class Ledger:
    def __init__(self, assets: Assets) -> None:
        self.sample: dict[str, Any] | None = None
        """The sample being measured: its columns in the `samples` stream."""
        self._assets, self._summaries = assets, Summaries(assets)
        self._interval, self._in_sample = Tally(), Tally()
        self._samples = 0
        self._is_flowing = assets.settings.pump is None
        self._is_water = True  # Not in a flush, a blank or beads.
        self._due_s = assets.settings.interval_s
        self._next_sample: int | None = None
        self._time_ns = 0
        self._clean: Reference | None = None

    def adopt(self, assets: Assets) -> Iterator[Table]:
        """Counts by one model cannot be added to another's, so the interval ends here."""
        yield from self.close_interval()
        old, self._assets, self._summaries = self._assets, assets, Summaries(assets)
        self._due_s = assets.settings.interval_s
        if (old.model and old.model.id) != (assets.model and assets.model.id):
            self._in_sample.counts = Tally().counts
            self._in_sample.flags |= Flag.model_changed
        if (old.calibration.id, old.settings.conditions()) != (
            assets.calibration.id,
            assets.settings.conditions(),
        ):
            self._clean = None

    def add(
        self, pulses: Pulses, particles: Table | None, detector: Detector, timeline: Timeline
    ) -> Iterator[Table]:
        """Intervals end with a span, so that their time and their pulses belong together exactly."""
        spans, windows, rate_hz = pulses.spans, pulses.windows, detector.wiring.rate_hz
        closed_at = windows["start"] + windows["length"] - (windows["flags"] & CUT_OFF > 0)
        counted = 0
        while len(spans):
            elapsed_s = np.cumsum(np.append(self._interval.live_s, spans["samples"] / rate_hz))[1:]
            taken = int(np.searchsorted(elapsed_s, self._due_s)) + 1
            self._add_spans(spans[:taken], detector, timeline)
            if taken <= len(spans):
                ended = int(np.searchsorted(closed_at, spans["end"][taken - 1]))
                self._add_particles(particles, slice(counted, ended))
                counted, overshoot_s = ended, self._interval.live_s - self._due_s
                yield from self.close_interval(is_whole=True)
                self._due_s = max(self._due_s - overshoot_s, 0.0)
            spans = spans[taken:]
        self._add_particles(particles, slice(counted, None))

    def _tallies(self) -> list[Tally]:
        return [self._interval, self._in_sample] if self.sample else [self._interval]

    def _add_spans(self, spans: np.ndarray, detector: Detector, timeline: Timeline) -> None:
        first, end = int(spans["end"][0] - spans["samples"][0]), int(spans["end"][-1])
        lost = 0 if self._next_sample is None else max(first - self._next_sample, 0)
        self._next_sample, self._time_ns = end, int(timeline.times_ns(spans["end"][-1:])[0])
        for tally in self._tallies():
            tally.add_spans(spans, detector)
            tally.lost_s += lost / detector.wiring.rate_hz

    def _add_particles(self, particles: Table | None, rows: slice) -> None:
        if particles is not None and len(flags := particles["flags"][rows]):
            model = self._assets.model
            counts = np.bincount(particles["label"][rows], minlength=len(model.labels)) if model else None
            self._time_ns = max(self._time_ns, int(particles["time"][rows][-1]))
            for tally in self._tallies():
                tally.add_particles(flags, counts)

    def close_interval(self, *, is_whole: bool = False) -> Iterator[Table]:
        tally, interval_s = self._interval, self._assets.settings.interval_s
        self._interval, self._due_s = Tally(), interval_s
        if tally.live_s or tally.particles:
            tally.flags |= Flag.partial * (not is_whole and tally.live_s < _LEAST_INTERVAL_SHARE * interval_s)
            tally.flags |= Flag.no_flow * (not self._is_flowing) | Flag.not_sample * (not self._is_water)
            is_steady = is_whole and self._is_flowing and not (tally.unsettled_s or tally.glowing_s)
            if self._clean is None and is_steady:
                self._clean = Reference(tally.baseline, tally.noise)
            yield self._summaries.row(self._summaries.intervals, tally, self._reference(), time=self._time_ns)

    def _reference(self) -> Reference | None:
        beads = self._assets.beads
        return Reference(beads.baseline, beads.noise) if beads else self._clean

    def break_signal(self) -> Iterator[Table]:
        """The card was lost, and will number its samples afresh."""
        self._next_sample = None
        self._in_sample.flags |= Flag.gap
        yield from self.close_interval()

    def set_flow(self, is_flowing: bool) -> Iterator[Table]:
        if self._assets.settings.pump and is_flowing != self._is_flowing:
            yield from self.close_interval()
            self._is_flowing = is_flowing

    def end_run(self) -> Iterator[Table]:
        yield from self.break_signal()
        yield from self._close_sample(FAILED, self._time_ns)
        self._is_water = True

    def begin_run(self) -> None:
        self._is_flowing = self._assets.settings.pump is None

    def change_phase(self, details: Mapping[str, Any], utc_ns: int) -> Iterator[Table]:
        phase = details["phase"]
        is_water = phase != "flush" and (phase != "measure" or details.get("kind") == "sample")
        if phase in (DONE, CANCELLED, FAILED) and not self.sample and self._is_water:
            return  # The end of some other command.
        yield from self.close_interval()
        yield from self._close_sample(phase if phase in (CANCELLED, FAILED) else DONE, utc_ns)
        self._is_water = is_water
        if phase == "measure":
            self._samples += 1
            self._in_sample, self._time_ns = Tally(), self._time_ns or utc_ns
            texts = {key: details.get(key) or "" for key in ("name", "kind", "label")}
            self.sample = {"sample": self._samples, **texts, "known_per_ml": details.get("known_per_ml")}

    def _close_sample(self, status: str, utc_ns: int) -> Iterator[Table]:
        if sample := self.sample:
            self.sample, tally = None, self._in_sample
            if sample["kind"] == "blank" and status == DONE and tally.live_s and not tally.looks_swamped:
                self._clean = Reference(tally.baseline, tally.noise)
            own = {**sample, "status": status, "particles": tally.particles, "time": utc_ns}
            yield self._summaries.row(self._summaries.samples, tally, self._reference(), **own)

    def state(self) -> dict[str, Any]:
        tallies = {"interval": self._interval.state(), "in_sample": self._in_sample.state()}
        clean = list(self._clean) if self._clean else None
        return {name.lstrip("_"): getattr(self, name) for name in _STORED} | tallies | {"clean": clean}

    def restore(self, state: Mapping[str, Any]) -> None:
        for name in _STORED:
            setattr(self, name, state[name.lstrip("_")])
        self._interval, self._in_sample = Tally(**state["interval"]), Tally(**state["in_sample"])
        self._clean = Reference(*state["clean"]) if state["clean"] else None
