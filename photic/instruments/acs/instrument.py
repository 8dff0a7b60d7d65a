"""The ac-s as a station's instrument."""

import logging
import time
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field

from photic.calibration.acs import flow_lag
from photic.drivers.transport import open_link
from photic.drivers.valve import set_valve
from photic.errors import PhoticError
from photic.formats.acs.device import read_device
from photic.formats.output import Writer
from photic.formats.table import concatenate
from photic.instruments.acs.sources import MeterSource, drive_valve, read_lines
from photic.instruments.acs.warm_up import warm_up
from photic.instruments.base import Command, Instrument, Session, Source
from photic.pipelines import pigment_settings
from photic.pipelines.acs import flags
from photic.pipelines.acs.blanks import BlankLimits, summarise_blank
from photic.pipelines.acs.pipeline import JUDGE, MEASURE, VALVE, AcsPipeline
from photic.pipelines.acs.settings import AcsSettings
from photic.pipelines.acs.streams import METER
from photic.pipelines.acs.underway import overdue_s
from photic.pipelines.acs.valve import scheduled
from photic.settings import Settings

log = logging.getLogger(__name__)

_RESULT_TIMEOUT_S = 60
_TEMPLATE = """\
[instruments.acs]
address = "/dev/serial/by-id/YOUR-AC-S"   # or COM3, or tcp://HOST:PORT
device = "acs.dev"                        # the meter's latest device file
deployment = "underway"                   # or "profile", for casts
# lag_s = 0                               # from the CTD to the tubes; `photic send acs lag` finds it
# scattering = "proportional"             # flat, fixed, roettgers_flat, roettgers_proportional or blended
# salinity = 35                           # only without a CTD; likewise temperature_c, latitude and longitude

# A thermosalinograph. For a profiling CTD, name the table [instruments.acs.ctd].
# [instruments.acs.tsg]
# address = "udp://0.0.0.0:55000"         # or a serial port with `baud`, or tcp://HOST:PORT
# fields = ["temperature", "conductivity", "salinity", "sound_speed"]   # as its lines have them

# [instruments.acs.gps]
# address = "udp://0.0.0.0:10110"

# A valve that filters for the first ten minutes of each hour (filtered_s and cycle_s, above this table).
# If another program drives it, leave this out and set switching = "detect" above.
# [instruments.acs.valve]
# address = "/dev/serial/by-id/YOUR-VALVE"
# line = "dtr"                            # or a relay's filtered_command and total_command

"""


class _Duration(Settings):
    seconds: float = Field(60, ge=2, le=1800)


class Blank(BlankLimits, _Duration):
    """Record a pure-water blank, once bubble-free pure water fills both tubes, and show the drift."""


class Lag(Settings):
    """Find the flow lag while the temperature changes, as in a cast, and use it from now on."""

    seconds: float = Field(300, ge=10, le=7200)


class Valve(Settings):
    """Hold the valve in one position for a while, and then return it to its cycle."""

    position: Literal["filtered", "total"]
    seconds: float = Field(600, gt=0, le=86_400)


class Acs(Instrument[AcsSettings]):
    settings_type = AcsSettings
    pipeline_type = AcsPipeline
    template = _TEMPLATE + pigment_settings.TEMPLATE

    def __init__(self, settings: AcsSettings) -> None:
        super().__init__(settings)
        self._device = read_device(settings.device, settings.device_tables)
        self._held_position: str | None = None

    def sources(self) -> Mapping[str, Source]:
        settings = self.settings
        sources: dict[str, Source] = {METER: MeterSource(settings.address, self._device)}
        sources |= {name: partial(read_lines, sensor) for name, sensor in settings.ship.items()}
        if settings.valve:
            sources[VALVE] = partial(drive_valve, settings.valve, self._wants_filtered)
        return sources

    def _wants_filtered(self) -> bool:
        if self._held_position:
            return self._held_position == "filtered"
        is_due = scheduled(np.array(time.time_ns()), self.settings)[0]
        return bool(is_due) and self.settings.switching != "none"

    def commands(self) -> Mapping[str, Command]:
        commands = {"blank": Command(Blank, self._blank)}
        if self.settings.ctd or self.settings.tsg:
            commands["lag"] = Command(Lag, self._find_lag)
        if self.settings.valve:
            commands["valve"] = Command(Valve, self._hold_valve)
        return commands if self.settings.corrections else {}

    def _blank(self, session: Session, arguments: Blank) -> Mapping[str, Any]:
        with session.results("blanks", _RESULT_TIMEOUT_S) as blanks:
            session.phase(MEASURE, **arguments.model_dump())
            session.sleep(arguments.seconds)
            session.phase(JUDGE)
            blank = next(blanks)
        if not blank["accepted"][0]:
            raise PhoticError(f"The blank is rejected: {blank['reason'][0]}")
        return summarise_blank(blank, 0)

    def _find_lag(self, session: Session, arguments: Lag) -> Mapping[str, Any]:
        settings = self.settings
        with session.results("spectra", _RESULT_TIMEOUT_S) as tables:
            session.phase(MEASURE)
            parts = [next(tables)]
            while parts[-1]["time"][-1] - parts[0]["time"][0] < arguments.seconds * 1e9:
                parts.append(next(tables))
        spectra = concatenate(parts)
        spectra = spectra.take(
            spectra["flags"] & (flags.UNUSABLE & ~flags.bits("settling") | flags.bits("no_ctd")) == 0
        )
        wavelengths_nm = np.array(spectra.schema.axes["wavelength"].values)
        optical_c = flow_lag.optical_temperature_c(spectra["uncorrected_a"], wavelengths_nm)
        optical_c += spectra["temperature"] * ("temperature" in settings.corrections)
        optical_c += spectra["residual_temperature"] if "residual_temperature" in spectra.schema else 0
        time_s = (spectra["time"] - parts[0]["time"][0]) / 1e9
        lag_s = flow_lag.estimate_lag_s(time_s, optical_c, time_s - settings.lag_s, spectra["temperature"])
        if lag_s is None:
            raise PhoticError(flow_lag.NOT_CLEAR)
        session.update_settings(lag_s=lag_s)
        return {"lag_s": lag_s, "previous_lag_s": settings.lag_s}

    def _hold_valve(self, session: Session, arguments: Valve) -> None:
        session.phase(arguments.position)
        self._held_position = arguments.position
        try:
            session.sleep(arguments.seconds)
        finally:
            self._held_position = None

    def warm_up(self) -> None:
        warm_up(self.settings, self._device)

    def make_safe(self) -> None:
        """Total water, which cannot clog the filter."""
        if valve := self.settings.valve:
            with open_link(valve.address, valve.baud) as link:
                set_valve(link, valve, is_filtered=False)

    def alert_presets(self) -> Mapping[str, Mapping[str, Any]]:
        settings = self.settings
        rule: dict[str, Any] = {"stream": "pigments", "no_data_s": max(900, 3 * settings.bin_s)}
        if settings.deployment == "profile":
            rule = {"stream": "profile_pigments", "no_data_s": None, "average_s": 0, "persist_s": 0}
        elif settings.switching != "none":
            rule = {"stream": "pigments_provisional", "no_data_s": rule["no_data_s"] + settings.filtered_s}
        # The WHO levels of 2003 for bathing water, which hold where cyanobacteria dominate.
        return {
            "chlorophyll": {
                **rule,
                "column": "tchla",
                "units": "mg/m3",
                "above": {"watch": 10, "warning": 50},
            }
        }

    def health_alerts(self) -> Mapping[str, Mapping[str, Any]]:
        settings, alerts = self.settings, dict[str, Mapping[str, Any]]()
        if settings.corrections and settings.deployment == "underway":  # A profiler is often on deck.
            red_end_nm = float(self._device.wavelengths_nm[:, -2].min()) - 4
            red_end = {"column": "c", "element": red_end_nm, "below": -0.5, "no_data_s": None}
            alerts["in_air"] = {"stream": "spectra", **red_end}
        if settings.corrections and settings.switching != "none":
            per_period = {"stream": "filtered", "average_s": 0, "persist_s": 0, "no_data_s": None}
            alerts["valve_stuck"] = {**per_period, "column": "stuck", "above": 0.5}
            if settings.switching == "detect":  # Then a stuck valve shows as a period that does not come.
                alerts["valve_stuck"] = {**alerts["valve_stuck"], "no_data_s": overdue_s(settings)}
            alerts["fouling"] = {**per_period, "column": "scattering", "above": settings.filtered_scattering}
        return alerts

    def acquisition_keys(self) -> frozenset[str]:
        return frozenset({"address", "valve"})

    def bytes_per_day(self) -> tuple[float, float]:
        journal, results = 8 * self._device.channels + 100, 12 * self._device.channels + 100
        daily = 86_400 * (4 * (journal + results) + 300 * len(self.settings.ship) + 100)
        return daily, daily

    @classmethod
    def export_writers(cls, metadata: Path | None, assets: Sequence[Path] = ()) -> Mapping[str, Writer]:
        from photic.instruments.acs.seabass import SeabassWriter

        return {".sb": SeabassWriter(metadata, assets, log.warning)}
