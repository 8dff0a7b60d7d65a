"""The PFSA's table in `station.toml`."""

from typing import Any, Self

from pydantic import Field, model_validator

from photic.drivers.digitisers.cards import DigitiserSettings
from photic.drivers.pump import PumpSettings
from photic.errors import UsageError
from photic.pipelines.base import PipelineSettings
from photic.pipelines.pfsa.detection import PEAK_FRACTION, Detection, PeakFraction
from photic.settings import AssetFile


class PfsaSettings(PipelineSettings):
    digitiser: DigitiserSettings
    calibration: AssetFile
    """The matrix A: a file from `photic pfsa calibrate`, or a bare 4 x 4 table."""
    model: AssetFile | None = None
    """A classifier from `photic pfsa train`. Without one, particles have features and no labels."""
    beads: AssetFile | None = None
    """A bead calibration from `photic pfsa beads`. Without one, there are no particles per mL."""
    pump: PumpSettings | None = None
    detector_gains: tuple[float, float, float, float, float] | None = None
    """As set on the detectors, in any unit. Calibrations and models made at other gains are refused."""
    detection: Detection = Detection()
    peak_fraction: PeakFraction = PEAK_FRACTION
    """Features use the samples of a pulse in which I is above this fraction of its peak."""
    interval_s: float = Field(10, ge=0.1, le=86_400)
    """How much signal each row of `intervals` sums up."""
    keep_every_sample: bool = False
    """Journal the whole signal, not only the pulses, so that `reprocess` can change `detection`."""

    @model_validator(mode="after")
    def _filter_suits_rate(self) -> Self:
        try:
            self.detection.cutoff_hz(self.digitiser.rate_hz)
        except UsageError as error:
            raise ValueError(f"detection.lowpass_hz: {error}") from error
        return self

    def conditions(self) -> dict[str, Any]:
        """What a calibration or a model has to have been made under."""
        return self.detection.conditions(self.digitiser.rate_hz, self.peak_fraction) | {
            "detector_gains": self.detector_gains,
            "pump_rpm": self.pump.rpm if self.pump else None,
        }
