"""The settings of an ASD spectroradiometer at a station."""

from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from photic.calibration.asd.water import WaterSettings
from photic.calibration.asd.white import MAX_WHITE_AGE_S
from photic.dsp.splice import Splice
from photic.errors import UsageError
from photic.formats.time_zones import check_timezone
from photic.pipelines.base import PipelineSettings
from photic.settings import AssetFile, LocalPath, Settings

MAX_SPECTRA = 1000

Spectra = Annotated[int, Field(ge=1, le=MAX_SPECTRA)]
Scans = Annotated[int, Field(ge=1, le=32767)]
Seconds = Annotated[float, Field(gt=0, le=86_400)]
PanelSetting = Annotated[Annotated[float, Field(gt=0, le=1)] | AssetFile, Field(union_mode="left_to_right")]


class RadiometrySettings(Settings):
    """The instrument's own calibration files, for the fore-optic in use."""

    response: AssetFile
    lamp: AssetFile
    base: AssetFile | None = None


class AsdSettings(PipelineSettings):
    address: str | None = None
    """`tcp://HOST:8080`."""
    folder: LocalPath | None = None
    """Instead of an address: where ASD's own program saves its files."""
    timezone: str | None = None
    """Of the clock that dates those files."""

    spectra: Spectra = 30
    """Averaged in each measurement."""
    scans: Scans = 10
    """Averaged by the instrument in each spectrum."""
    reference_scans: Scans = 25
    """In a dark or a white reference."""
    shutter: bool = True
    trigger: bool = True
    aim: tuple[str, ...] = ()
    """A program and its arguments, run before each view to turn the fibre."""

    max_white_age_s: Seconds = MAX_WHITE_AGE_S
    max_dark_age_s: Seconds = 1200
    drift: Literal["subtract", "add"] = "subtract"
    """ASD's own sources disagree on this sign. Only subtracting cancels a rising dark level."""
    splice: Splice = "parabolic"
    panel: PanelSetting | None = None
    plaque: PanelSetting | None = None
    radiometry: RadiometrySettings | None = None
    water: WaterSettings = WaterSettings()
    model: AssetFile | None = None

    @field_validator("address")
    @classmethod
    def _as_url(cls, address: str) -> str:
        if address and "://" not in address:
            return f"tcp://{address}" if ":" in address else f"tcp://{address}:8080"
        if address and not address.startswith("tcp://"):
            raise ValueError("a FieldSpec's address is tcp://HOST:8080")
        return address

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str | None) -> str | None:
        try:
            return name and check_timezone(name).key
        except UsageError as error:
            raise ValueError(str(error)) from None

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if bool(self.address) == (self.folder is not None):
            raise ValueError("give either address, for a FieldSpec 3 or 4, or folder, to follow saved files")
        return self
