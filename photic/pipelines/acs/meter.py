"""What the meter alone can tell: each spectrum's time, and whether it can be believed."""

import numpy as np

from photic.dsp.acs_packets import time_packets
from photic.formats.acs.device import Device
from photic.formats.acs.spectra import Spectra
from photic.formats.table import NO_TIME, Table
from photic.pipelines.acs import flags
from photic.pipelines.acs.rows import Rows
from photic.pipelines.acs.settings import Processing
from photic.pipelines.acs.streams import notice
from photic.pipelines.base import State

_LATE_MS = 375  # One and a half periods.
_IN_AIR = -0.8  # In 1/m at the red end, where the offsets expect water to absorb 1.5 or more.
IN_AIR_ADVICE = "The meter is running in air: its red end reads far below zero. Check the pump and the tubes."


class Meter:
    def __init__(self, settings: Processing, device: Device) -> None:
        self._warm_up_ms = [1000 * seconds for seconds in settings.warm_up_s]
        self._bins_c = device.bins_c
        self._last_ms, self._last_ns = -1, 0
        self._is_time_uncertain = self._is_in_air = False

    def restart(self, start_ns: int = 0) -> None:
        """The next packet follows on from no other. Without an arrival time, it is timed at `start_ns`."""
        self._last_ms, self._last_ns, self._is_time_uncertain = -1, start_ns, False

    def __call__(self, spectra: Spectra, events: list[Table]) -> Rows:
        elapsed_ms, (a, c) = spectra.elapsed_ms, spectra.values
        time_ns, restarts = time_packets(
            elapsed_ms, np.array(spectra.arrival_ns), self._last_ms, self._last_ns
        )
        steps_ms = np.diff(elapsed_ms, prepend=self._last_ms if self._last_ms >= 0 else elapsed_ms[0])
        uncertain = self._is_time_uncertain | np.logical_or.accumulate(
            restarts & (spectra.arrival_ns == NO_TIME)
        )
        in_air = np.fmin(a[:, -1], c[:, -1]) < _IN_AIR
        for row in np.flatnonzero(restarts):
            events.append(notice(time_ns[row], "power_cycle", "The meter's counter started again."))
        if in_air.any() and not self._is_in_air:
            events.append(notice(time_ns[in_air.argmax()], "in_air", IN_AIR_ADVICE))
        self._last_ms, self._last_ns = int(elapsed_ms[-1]), int(time_ns[-1])
        self._is_time_uncertain, self._is_in_air = bool(uncertain[-1]), bool(in_air.any())
        is_cold, is_cool = (spectra.counts_from_power_on and elapsed_ms <= ms for ms in self._warm_up_ms)
        t_internal, has_bins = spectra.t_internal, len(self._bins_c) > 0
        marks = flags.mark(
            np.zeros(len(spectra), np.uint32),
            late=steps_ms > _LATE_MS * spectra.packets_per_row,
            warming_up=is_cold,
            not_yet_warm=is_cool > is_cold,
            outside_temperature_bins=has_bins
            and (t_internal < self._bins_c[0]) | (t_internal > self._bins_c[-1]),
            in_air=in_air,
            time_uncertain=uncertain,
            uncalibrated=not has_bins,
        )
        scalars = {"t_internal": t_internal, "t_external": spectra.t_external, "depth": spectra.depth_m}
        return {"time": time_ns, "elapsed_ms": elapsed_ms, "a": a, "c": c, "flags": marks, **scalars}

    def state(self) -> State:
        return {"last_ms": self._last_ms, "last_ns": self._last_ns, "in_air": self._is_in_air}

    def restore(self, state: State) -> None:
        self._last_ms, self._last_ns, self._is_in_air = (
            state["last_ms"],
            state["last_ns"],
            bool(state["in_air"]),
        )
