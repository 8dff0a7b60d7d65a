"""Samples, blanks and bead runs: flush, measure, and stop the pump whatever happens."""

import json
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from photic.calibration.beads import Counting, fit_beads
from photic.drivers.pump import PumpSettings
from photic.errors import DeviceError, PhoticError
from photic.formats.simulated import declares_simulated
from photic.formats.table import Table
from photic.instruments.base import Command, Session, Source
from photic.instruments.pfsa.flow import Flow
from photic.settings import Settings

TEMPLATE = """
[instruments.pfsa.digitiser]
driver = "scpi"                 # a Keysight U2300A-series card; or "ni" for NI-DAQmx
address = "USB0::0x0957::PRODUCT::SERIAL::INSTR"  # with "ni", leave this out for a card in this computer
channels = [101, 102, 103, 104, 105]  # I1, I2, I3, I4 and F; with "ni", "Dev1/ai0:4"
rate_hz = 200000                # on each channel; a multiplexed card needs five times this in all
range_v = 10

# [instruments.pfsa.pump]       # a Longer BT100-2J
# address = "/dev/serial/by-id/usb-..."
# rpm = 50
# ml_per_turn = 0.9             # measure it for your tubing; only samples by volume need it
# flush_s = 10                  # before each sample
# continuous = true             # for an unattended station; without it, the pump runs during samples only
"""

_DEFAULT_S = 60.0
_TURN_S = 0.1
_DIGITISER_WAIT_S = 5.0
_NO_PARTICLES_S = 120.0
_SUMMARY_WAIT_S = 60.0
_MOST_BEAD_CHANGE = 0.2  # Two runs of the fewest beads allowed differ by 7 %.

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]


class _Measuring(Settings):
    seconds: float | None = Field(None, gt=0, le=7 * 86400)
    """How long to measure; 60 if no limit is given. With several limits, the first reached ends it."""
    volume_ml: float | None = Field(None, gt=0, le=1e6)
    """How much to pump while measuring."""
    particles: int | None = Field(None, gt=0)
    """How many particles to record, at least."""
    flush_s: float | None = Field(None, ge=0, le=3600)
    """How long to pump before measuring; by default, the pump's flush_s."""


class _Named(Settings):
    name: Name
    """What to call it in the results."""


class _Labelled(_Named):
    label: Annotated[str, StringConstraints(strip_whitespace=True, max_length=200)] = ""
    """Its class, if it is a pure culture to train on."""

    @model_validator(mode="after")
    def _label_is_a_class(self) -> Self:
        if self.label.lower() == "unknown":
            raise ValueError("'unknown' is the classifier's own label. Choose another, or leave it out")
        return self


class SampleArguments(_Measuring, _Labelled):
    """Flush, then record a named sample for a time, a volume or a number of particles."""


class _BlankName(Settings):
    name: Name = "blank"
    """What to call it in the results."""


class BlankArguments(_Measuring, _BlankName):
    """Record the medium without cells. Training leaves out particles that look like a blank's."""


class _Beads(Settings):
    per_ml: float = Field(gt=0, le=1e9)
    """The beads' known concentration."""
    name: Name = "beads"
    """What to call it in the results."""
    check: bool = False
    """Only compare with the bead calibration in use, rather than replace it."""


class BeadsArguments(_Measuring, _Beads):
    """Record beads of known concentration, so that counts become particles per mL."""


class PumpArguments(Settings):
    """Start or stop the pump, to prime or rinse the tubing. It lasts until the station restarts."""

    state: Annotated[Literal["on", "off"], BeforeValidator(lambda word: str(word).lower())]
    """on or off."""


class Sampling:
    """A PFSA's pump, if it has one, and the commands that take samples."""

    def __init__(self, pump: PumpSettings | None) -> None:
        self._pump = pump
        self._flow = Flow(pump) if pump else None
        self._is_recording = threading.Event()
        self._recordings = 0

    def sources(self) -> Mapping[str, Source]:
        return {"pump": self._flow.source} if self._flow else {}

    def commands(self) -> Mapping[str, Command]:
        commands = {
            "sample": Command(SampleArguments, self._sample),
            "blank": Command(BlankArguments, self._blank),
            "beads": Command(BeadsArguments, self._beads),
        }
        return commands | ({"pump": Command(PumpArguments, self._switch_pump)} if self._flow else {})

    def make_safe(self) -> None:
        if self._flow:
            self._flow.stop_pump()

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Held by the digitiser's source. No sample is pumped away while nothing records it."""
        self._recordings += 1
        self._is_recording.set()
        try:
            yield
        finally:
            self._is_recording.clear()

    def _switch_pump(self, session: Session, arguments: PumpArguments) -> Mapping[str, Any]:
        assert self._flow
        self._flow.switch(arguments.state == "on")
        return {"pump": arguments.state}

    def _sample(self, session: Session, arguments: SampleArguments) -> Mapping[str, Any]:
        return _summarise(self._measure(session, arguments, arguments.name, "sample", label=arguments.label))

    def _blank(self, session: Session, arguments: BlankArguments) -> Mapping[str, Any]:
        return _summarise(self._measure(session, arguments, arguments.name, "blank"))

    def _beads(self, session: Session, arguments: BeadsArguments) -> Mapping[str, Any]:
        row = self._measure(session, arguments, arguments.name, "beads", known_per_ml=arguments.per_ml)
        shown = _summarise(row)
        if "particles_per_ml" in shown:
            shown["error_percent"] = round(100 * (shown["particles_per_ml"] / arguments.per_ml - 1), 1)
        return shown if arguments.check else shown | _calibrate_flow(session, row, arguments.per_ml)

    def _measure(
        self,
        session: Session,
        limits: _Measuring,
        name: str,
        kind: str,
        label: str = "",
        known_per_ml: float | None = None,
    ) -> Table:
        """Run the phases, and return the sample's row of the `samples` stream."""
        duration_s = self._duration_s(limits)
        flush_s = (self._pump.flush_s if self._pump else 0) if limits.flush_s is None else limits.flush_s
        check_digitiser = self._watch_digitiser()
        with session.results("samples", _SUMMARY_WAIT_S) as rows:
            with self._flow.pumping() if self._flow else nullcontext(lambda: None) as check_pump:

                def check() -> None:
                    check_digitiser()
                    check_pump()

                session.phase("flush", name=name, kind=kind)
                _wait(session, flush_s, check)
                with session.results("particles", _TURN_S) if limits.particles else nullcontext() as batches:
                    session.phase("measure", name=name, kind=kind, label=label, known_per_ml=known_per_ml)
                    if batches is None:
                        _wait(session, duration_s, check)
                    else:
                        _count(batches, limits.particles or 0, duration_s, check)
                # Water that goes on flowing must not be judged while the tubing holds medium or beads.
                if kind != "sample" and self._pump and self._pump.continuous:
                    session.phase("flush", name=name, kind=kind)
                    session.sleep(flush_s)
                session.phase("finish")
            return next(row for row in rows if row["status"][-1] == "done")

    def _duration_s(self, limits: _Measuring) -> float:
        durations_s = [limits.seconds] if limits.seconds else []
        if limits.volume_ml:
            if not (self._pump and self._pump.ml_per_turn):
                raise PhoticError("A sample by volume needs a pump with ml_per_turn in the configuration.")
            durations_s.append(60 * limits.volume_ml / (self._pump.ml_per_turn * self._pump.rpm))
        return min(durations_s, default=np.inf if limits.particles else _DEFAULT_S)

    def _watch_digitiser(self) -> Callable[[], None]:
        if not self._is_recording.wait(_DIGITISER_WAIT_S):
            raise DeviceError("The digitiser is not connected, so no sample was taken. See `photic status`.")
        recordings = self._recordings

        def check() -> None:
            if not self._is_recording.is_set() or self._recordings != recordings:
                raise DeviceError("The digitiser was lost, so the sample was cut short.")

        return check


def _wait(session: Session, seconds: float, check: Callable[[], None]) -> None:
    deadline = time.monotonic() + seconds
    while (left_s := deadline - time.monotonic()) > 0:
        session.sleep(min(left_s, _TURN_S))
        check()


def _count(batches: Iterator[Table], wanted: int, seconds: float, check: Callable[[], None]) -> None:
    started_s = last_particle_s = time.monotonic()
    while wanted > 0 and time.monotonic() - started_s < seconds:
        with suppress(PhoticError):  # None came in this turn.
            wanted -= int(np.count_nonzero(next(batches)["sample"]))
            last_particle_s = time.monotonic()
        check()
        if np.isinf(seconds) and time.monotonic() - last_particle_s > _NO_PARTICLES_S:
            raise PhoticError(f"No particle came in {_NO_PARTICLES_S:g} s. Check the laser and the flow.")


def _summarise(row: Table) -> dict[str, Any]:
    shown = {name: row[name][-1].item() for name in ("sample", "name", "particles", "live_s")}
    if "particles_per_ml" in row.schema:
        shown["particles_per_ml"] = row["particles_per_ml"][-1].item()
    if "share" in row.schema:
        shares = zip(row.schema["share"].axes[0].values, row["share"][-1], strict=True)
        shown["shares"] = ", ".join(f"{label} {share:.1%}" for label, share in shares if np.isfinite(share))
    if flags := [flag for flag in row.schema["flags"].flags if row.flagged(flag)[-1]]:
        shown["flags"] = ", ".join(flags)
    return shown


def _calibrate_flow(session: Session, row: Table, known_per_ml: float) -> dict[str, Any]:
    """Make a bead calibration from the run, and put it to use unless it contradicts the last."""
    counting = Counting(
        *(row[name][-1].item() for name in ("pulses", "live_s", "busy_s", "baseline", "noise"))
    )
    conditions = json.loads(row.schema.attrs["conditions"])
    beads = fit_beads(counting, known_per_ml, conditions=conditions, simulated=declares_simulated(row.schema))
    beads.save(path := session.folder / f"beads-{beads.id}.h5")
    if "particles_per_ml" in row.schema:
        read_per_ml = row["particles_per_ml"][-1].item()
        if not abs(read_per_ml / known_per_ml - 1) <= _MOST_BEAD_CHANGE:
            raise PhoticError(
                f"The bead calibration in use reads {read_per_ml:,.0f} per mL, not {known_per_ml:,.0f}, "
                "so it stays. Check that the tubing was in the beads, and their concentration. "
                f"If the new run is right, adopt it with: photic send pfsa use --beads {path}"
            )
    session.update_settings(beads=path)
    return {"flow_ml_per_s": beads.flow_ml_per_s, "bead_calibration": str(path)}
