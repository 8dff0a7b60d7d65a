"""The ac-s's settings: how spectra are processed, and where a station finds its devices."""

from pathlib import Path
from typing import Any, Literal, Self, get_args

from pydantic import Field, ValidationInfo, field_validator, model_validator

from photic.calibration.acs.corrections import Correction, GapMethod, ScatteringMethod
from photic.drivers.ship import CtdSettings, GpsSettings, TsgSettings
from photic.drivers.valve import ValveSettings
from photic.formats.acs.device import ooi_tables
from photic.pipelines.base import PipelineSettings
from photic.pipelines.pigment_settings import PigmentSettings
from photic.settings import AssetFile

Switching = Literal["none", "valve", "schedule", "detect"]


class Processing(PipelineSettings):
    """What a station and `photic acs process` have in common."""

    corrections: tuple[Correction, ...] = get_args(Correction)
    """Also "all", or "none" to stop at the device calibration."""
    tcal_c: float | None = Field(None, ge=0, le=40)
    """The water's temperature at calibration, if the device file lacks it."""
    gap_index: int | None = Field(None, ge=2)
    """The last channel before the filter gap, from 0. By default it is found in the data."""
    gap_method: GapMethod = "shift"
    temperature_c: float | None = Field(None, ge=-4, le=45)
    """Of the water in the tubes, when no CTD gives it."""
    salinity: float | None = Field(None, ge=0, le=60)
    latitude: float | None = Field(None, ge=-90, le=90)
    """When no GPS gives it."""
    longitude: float | None = Field(None, ge=-180, le=180)
    lag_s: float = Field(0, ge=-600, le=600)
    """How long water takes to reach the tubes after the ship's instruments have seen it."""
    blanks: AssetFile | None = None
    """Pure-water blanks to interpolate between."""
    scattering: ScatteringMethod = "proportional"
    reference_nm: float = 715
    fixed_share: float = Field(0.14, ge=0, le=1)
    """Of scattering, for the fixed method."""
    residual_temperature: bool | None = None
    """By default on for particulate spectra only."""
    zero_small_negatives: bool = False
    """Set values from -0.005 to 0 to 0."""
    warm_up_s: tuple[float, float] = (60, 180)
    """After power-on, spectra fail until the first, and are suspect until the second."""

    deployment: Literal["underway", "profile"] = "underway"
    bin_s: float = Field(60, ge=1, le=3600)
    switching: Switching = "none"
    """How filtered periods are known: from the valve, by the clock, or from the data."""
    cycle_s: float = Field(3600, ge=1)
    filtered_s: float = Field(600, gt=0)
    """Each cycle starts with this much filtered water."""
    cycle_offset_s: float = 0
    """Cycles start this long after the hour, UTC."""
    settle_filtered_s: float = Field(180, ge=0)
    settle_total_s: float = Field(60, ge=0)
    reference_wait_s: float = Field(10_800, ge=1, le=86_400)
    """How far from a filtered period a bin may be, and how long it waits for the next."""
    filtered_scattering: float = Field(0.1, gt=0)
    """The most scattering, in 1/m, that a drifted meter may show in filtered water."""

    bin_m: float = Field(1, ge=0.01)
    min_cast_m: float = Field(4, gt=0)
    """A smaller rise or fall is heave, and no cast."""
    surface_m: float = 2
    """A cast ends when it has come up this far, and stops rising."""
    soak_m: float = 15
    """A dip no deeper than this, with a wait at its bottom, is a soak if a deeper cast follows."""

    pigments: PigmentSettings = Field(default_factory=PigmentSettings)

    @field_validator("corrections", mode="before")
    @classmethod
    def _spell_out(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        words = given.lower().replace(",", " ").split()
        return get_args(Correction) if words == ["all"] else () if words == ["none"] else words

    @model_validator(mode="after")
    def _check_processing(self) -> Self:
        problems = {
            "Roettgers's fit holds only at reference_nm = 715": self.reference_nm != 715
            and self.scattering.startswith(("roettgers", "blended")),
            "filtered_s must be shorter than cycle_s": self.filtered_s >= self.cycle_s,
            "filtered_s must be longer than settle_filtered_s": self.filtered_s <= self.settle_filtered_s,
            "finding filtered periods in the data needs bins of 60 s": self.switching == "detect"
            and self.bin_s != 60,
            "a profile has no filtered periods": self.deployment == "profile" and self.switching != "none",
            "give both latitude and longitude": (self.latitude is None) != (self.longitude is None),
        }
        for message, is_so in problems.items():
            if is_so:
                raise ValueError(message)
        return self


class AcsSettings(Processing):
    address: str
    """The meter's serial port, or `tcp://HOST:PORT` of a serial server."""
    device: AssetFile
    device_tables: tuple[AssetFile, AssetFile] | None = Field(None, validate_default=True)
    """Filled in for OOI's form, so that its tables are kept with the journal."""
    ctd: CtdSettings | None = None
    tsg: TsgSettings | None = None
    gps: GpsSettings | None = None
    valve: ValveSettings | None = None

    @model_validator(mode="before")
    @classmethod
    def _switch_by_valve(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("valve"):
            return {"switching": "valve", **given}
        return given

    @field_validator("device_tables", mode="before")
    @classmethod
    def _find_tables(cls, given: Any, info: ValidationInfo) -> Any:
        beside = ooi_tables(info.data.get("device", Path("none")))
        return beside if all(path.is_file() for path in beside) else given

    @model_validator(mode="after")
    def _check_devices(self) -> Self:
        if self.switching == "valve" and self.valve is None:
            raise ValueError("switching = 'valve' needs a [valve] table")
        return self

    @property
    def ship(self) -> dict[str, CtdSettings | GpsSettings]:
        """The ship's instruments by source name. The first that gives a variable is believed."""
        sensors = {"gps": self.gps, "ctd": self.ctd, "tsg": self.tsg}
        return {name: sensor for name, sensor in sensors.items() if sensor}
