"""The settings of a line scanner with one or more cameras."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from photic.drivers.specim.aravis import FAKE, AravisSettings
from photic.drivers.specim.lumo_folder import LumoSettings
from photic.drivers.specim.specsensor import SIMULATOR, SpecSensorSettings
from photic.dsp.transforms import Transform
from photic.pipelines.base import PipelineSettings
from photic.pipelines.specim.scan import LineOptions
from photic.settings import AssetFile


class LiveOptions(LineOptions):
    model: AssetFile | None = None
    """From `photic core train`, on this camera's bands."""
    transform: Transform = "reflectance"
    """What the stream of mean spectra holds."""
    bad_pixels: AssetFile | None = None
    """The calibration pack, for its map of bad pixels."""


class SdkCamera(SpecSensorSettings, LiveOptions):
    pass


class GigeCamera(AravisSettings, LiveOptions):
    pass


class LumoCamera(LumoSettings, LiveOptions):
    pass


def _lower_driver(table: Any) -> Any:
    if not isinstance(table, dict):
        return table
    return dict((("driver", str(v).lower()) if k.lower() == "driver" else (k, v)) for k, v in table.items())


AnyCamera = SdkCamera | GigeCamera | LumoCamera
_CameraName = Annotated[str, StringConstraints(pattern=r"^[a-z][a-z0-9]{0,19}$")]
_CameraTable = Annotated[AnyCamera, Field(discriminator="driver"), BeforeValidator(_lower_driver)]


class SpecimSettings(PipelineSettings):
    cameras: dict[_CameraName, _CameraTable] = Field(min_length=1, max_length=4)
    speed_mm_s: float | None = Field(None, gt=0)
    """The stage's speed, which gives each camera's `mm_per_line` from its rate."""
    reference_lines: int = Field(100, ge=1, le=10_000)
    keep_scans_gb: float | None = Field(None, gt=0)
    """A retention rule: at each new scan, the oldest are deleted until the rest fit. By default none is."""

    @model_validator(mode="after")
    def _simulators_are_marked(self) -> "SpecimSettings":
        for name, camera in self.cameras.items():
            is_fake = (
                getattr(camera, "library", None) == SIMULATOR or getattr(camera, "address", None) == FAKE
            )
            if is_fake and not self.simulated:
                raise ValueError(f"the camera '{name}' is a simulator, so set simulated = true")
        return self
