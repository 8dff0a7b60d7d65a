"""The one path from calibrated spectra to every result, for a station and for files alike.

Rows do not depend on how the spectra were cut into blocks.
"""

from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from photic.dsp.acs_packets import MAX_DELAY_NS
from photic.formats.acs.device import Device
from photic.formats.table import TIME, Column, Schema, Table
from photic.pipelines.acs import flags
from photic.pipelines.acs.blanks import BlankLimits, blank_schema
from photic.pipelines.acs.casts import Casts
from photic.pipelines.acs.correcting import Corrector, calibration_temperature_c
from photic.pipelines.acs.merge import END_NS, Merger
from photic.pipelines.acs.meter import Meter
from photic.pipelines.acs.quality import History, check_range
from photic.pipelines.acs.rows import BINNED, SECOND_NS, Rows, join, size
from photic.pipelines.acs.settings import Processing
from photic.pipelines.acs.streams import GIVEN_TEMPERATURE, Streams, measured_schema, notice
from photic.pipelines.acs.underway import Outcome, Particles, TimeBins
from photic.pipelines.acs.valve import ValveHistory
from photic.pipelines.base import State

PRODUCTS = ("spectra", "bins", "filtered", "particulate", "profiles", "pigments", "provisional")
_STUCK_ADVICE = "A filtered period is missing, or looked like total water. Check the valve and the filter."


class Chain:
    """`max_gaps_s` names the ship's instruments. Only the `wanted` products are made."""

    def __init__(
        self,
        settings: Processing,
        device: Device,
        max_gaps_s: Mapping[str, float],
        *,
        time: Column = TIME,
        wanted: Collection[str] = PRODUCTS,
    ) -> None:
        self.settings, self.device = settings, device
        self._wanted = set(wanted) if settings.corrections else {"spectra"}
        attrs = _provenance(settings, device)
        self.meter = Meter(settings, device)
        self.merger = Merger(settings, max_gaps_s)
        self.valve = ValveHistory(settings)
        self.corrector = Corrector(settings, device, blank_schema(time, device, attrs))
        self.streams = Streams(settings, time, self.corrector.wavelengths_nm, attrs)
        self.measured_schema = measured_schema(time, device.wavelengths_nm, attrs)
        self.casts = Casts(settings)
        self._history = History()
        self._bins = TimeBins(settings.bin_s)
        self._particles = Particles(settings, self.corrector.wavelengths_nm)

    def schemas(self) -> list[Schema]:
        if not self.settings.corrections:
            return [self.measured_schema]
        return [*self.streams.all_schemas(), self.corrector.blanks.schema]

    def push(self, rows: Rows, now_ns: int | None = None) -> list[Table]:
        """Process the meter's rows. Without `now_ns`, the ship's samples for them are all in."""
        tables, corrected = self.correct(rows, END_NS if now_ns is None else now_ns)
        first_held_ns = int(self.merger.held["time"][0]) if self.merger.held else END_NS
        until_ns = 0 if now_ns is None else min(now_ns - MAX_DELAY_NS, first_held_ns)
        return tables + self.summarise(corrected, until_ns)

    def correct(self, rows: Rows, now_ns: int = END_NS) -> tuple[list[Table], Rows]:
        """The first half of `push`: the spectra's tables, and the rows to summarise."""
        tables: list[Table] = []
        if not self.settings.corrections:
            if rows:
                check_range(rows, self.device.wavelengths_nm[0], compare_tubes=False)
                tables.append(Table(self.measured_schema, rows | {"qc": flags.grade(rows["flags"])}))
            return tables, {}
        if not (rows := self.merger.release(rows, now_ns)):
            return tables, {}
        self.valve.mark(rows)
        rows = self.corrector(rows, tables)
        self._history.check(rows, check_range(rows, self.corrector.wavelengths_nm))
        return tables + self._publish("spectra", rows), {name: rows[name] for name in BINNED}

    def summarise(self, rows: Rows, until_ns: int = 0) -> list[Table]:
        """The second half: bins, and all that is made of them. No spectrum before `until_ns` is to come.

        It shares no changing state with `correct`, so the two may run on different threads.
        """
        until_ns = max(until_ns, int(rows["time"][-1])) if rows else until_ns
        tables: list[Table] = []
        if self._wanted - {"spectra"} and self.settings.deployment == "profile":
            tables += self._profile(rows, until_ns)
        if self._wanted - {"spectra", "profiles"}:
            tables += self._bin(rows, until_ns)
        return tables

    def finish(self) -> list[Table]:
        """Give up waiting, at the end of the data."""
        return self.push({}, END_NS)

    def break_time(self) -> list[Table]:
        """Bin and interpolate nothing across a step of the clock."""
        tables = self.finish()
        self.meter.restart()
        for series in self.merger.series.values():
            series.clear()
        count, self.casts = self.casts.count, Casts(self.settings)
        self.casts.count = count
        return tables

    def _publish(
        self, name: str, rows: Rows, *, pigments: bool = False, is_provisional: bool = False
    ) -> list[Table]:
        if not rows:
            return []
        if name != "spectra":
            check_range(rows := dict(rows), self.corrector.wavelengths_nm)
        tables = (
            [self.streams.table(name, rows, is_provisional=is_provisional)] if name in self._wanted else []
        )
        if pigments and "pigments" in self._wanted:
            tables += self.streams.pigment_tables(name, rows, is_provisional=is_provisional)
        return tables

    def _profile(self, rows: Rows, until_ns: int) -> list[Table]:
        profiles = self.casts.push(rows, until_ns)
        return [table for profile in profiles for table in self._publish("profiles", profile, pigments=True)]

    def _bin(self, rows: Rows, until_ns: int) -> list[Table]:
        bins = self._bins.push(rows, until_ns)
        is_switched = self.settings.switching != "none"
        tables = self._publish("bins", bins, pigments=not is_switched)
        if not is_switched:
            return tables
        if bins and (blanks := self.corrector.blanks.rows):
            bin_ns = round(self.settings.bin_s * SECOND_NS)
            has_blank = np.isin(bins["time"], blanks["time"] // bin_ns * bin_ns)
            bins["flags"] = flags.mark(bins["flags"], pure_water=has_blank)
        return tables + self._subtracted(self._particles.push(bins, until_ns))

    def _subtracted(self, outcome: Outcome) -> list[Table]:
        tables = self._publish("filtered", join(outcome.filtered))
        tables += [notice(ns, "valve_stuck", _STUCK_ADVICE, source="valve") for ns in outcome.stuck_ns]
        provisional = outcome.provisional if "provisional" in self._wanted else []
        for parts in (outcome.final, provisional):
            if rows := join(parts):
                rows = self.corrector.remove_scattering(rows, self.settings.residual_temperature is not False)
                tables += self._publish(
                    "particulate", rows, pigments=True, is_provisional=parts is provisional
                )
        return tables

    def take_blank(self, spectra: Rows, limits: BlankLimits, now_ns: int) -> list[Table]:
        """Judge the meter's rows of pure water. An accepted blank applies from here on."""
        # What came before must not be corrected with it, nor share a bin with what is.
        tables = self.push({})
        tables += self._publish_open_bin()
        self._particles.mark_pure_water()
        before = self.corrector.blank_term(now_ns)
        tables.append(self.corrector.blanks.judge(spectra, limits, now_ns))
        self._particles.shift(*(self.corrector.blank_term(now_ns) - before))
        return tables

    def _publish_open_bin(self) -> list[Table]:
        if not self._bins.open:
            return []
        return self._bin({}, int(self._bins.open[-1]["time"][-1] + self.settings.bin_s * SECOND_NS))

    def _stages(self) -> dict[str, Meter | Merger | ValveHistory | History | Casts | Particles]:
        return {
            "meter": self.meter,
            "merger": self.merger,
            "valve": self.valve,
            "history": self._history,
            "casts": self.casts,
            "particles": self._particles,
        }

    def state(self) -> State:
        return {
            **{name: stage.state() for name, stage in self._stages().items()},
            "gap": self.corrector.gap.state(),
            "blanks": self.corrector.blanks.rows,
            "open_bin": join(self._bins.open),
        }

    def restore(self, state: State) -> None:
        for name, stage in self._stages().items():
            stage.restore(state[name])
        self.corrector.gap.restore(state["gap"])
        self.corrector.blanks.add(dict(state["blanks"]))
        self._bins.open = [dict(state["open_bin"])] if size(state["open_bin"]) else []


def _provenance(settings: Processing, device: Device) -> dict[str, str]:
    attrs = {
        "meter_serial": str(device.serial & 0xFFFFFF),
        "device_file": Path(device.source).name,
        "device_id": device.id,
        "calibration_date": device.date,
        "simulated": str(settings.simulated or device.is_simulated).lower(),
    }
    if not settings.corrections:
        return attrs
    return attrs | {
        "tcal_c": f"{calibration_temperature_c(settings, device):g}",
        "water_coefficients": "Sullivan et al. (2006), doi:10.1364/AO.45.005294",
        "gap_method": settings.gap_method,
        "scattering_reference": f"{settings.reference_nm:g} nm, interpolated between channels",
        "lag_s": f"{settings.lag_s:g}",
        **({"blanks_file": settings.blanks.name} if settings.blanks else {}),
        **({} if settings.temperature_c is None else {GIVEN_TEMPERATURE: f"{settings.temperature_c:g}"}),
    }
