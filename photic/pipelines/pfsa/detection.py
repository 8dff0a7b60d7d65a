"""How pulses are found and measured. The station, replay and files all build their DSP here."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from photic.dsp.pulse_features import FeatureExtractor
from photic.dsp.pulse_filter import channel_taps, lowpass_taps
from photic.dsp.pulse_names import CHANNELS, Channel
from photic.dsp.pulse_trigger import Trigger, TriggerRules
from photic.errors import UsageError
from photic.settings import Settings

PEAK_FRACTION = 0.1
PeakFraction = Annotated[float, Field(ge=0.01, le=0.9)]
_LOWEST_CUTOFF = 1 / 500  # Of the rate. The filter then has 400 taps.
_LEAST_ROOM = 0.05  # Of the card's range.


class Detection(Settings):
    """The trigger, and the filter that it shares with the features."""

    polarity: Literal["auto", "positive", "negative"] = "auto"
    """Which way pulses go. With auto, a station follows its calibration, and a file its own samples."""
    lowpass_hz: float | None = Field(None, gt=0)
    """The filter's cut-off: by default, a tenth of the rate. From half the rate up, there is no filter."""
    threshold_sigma: float = Field(5, ge=3, le=1e6)
    """A pulse must reach this many deviations of the filtered noise."""
    release_sigma: float = Field(1.5, ge=0.5)
    """A pulse lasts while the signal is above this many deviations."""
    least_threshold_v: float = Field(0, ge=0)
    """The threshold never falls below this."""
    trigger_channels: tuple[Channel, ...] = Field(CHANNELS, min_length=1)
    """The trigger watches their sum."""
    baseline_samples: int = Field(4096, ge=1024, le=1 << 24)
    """How many quiet samples the baseline remembers."""
    longest_pulse_samples: int = Field(4096, ge=4096, le=1 << 18)
    """A longer pulse is cut off here."""

    @model_validator(mode="after")
    def _has_hysteresis(self) -> Self:
        if self.release_sigma >= self.threshold_sigma:
            raise ValueError("release_sigma must be below threshold_sigma")
        return self

    def cutoff_hz(self, rate_hz: float) -> float:
        cutoff_hz = self.lowpass_hz or rate_hz / 10
        if cutoff_hz < 0.99 * _LOWEST_CUTOFF * rate_hz:
            raise UsageError(
                f"A low-pass of {cutoff_hz:g} Hz is too low for {rate_hz:g} samples a second. "
                f"Raise it to {_LOWEST_CUTOFF * rate_hz:g} Hz or more, or lower the rate."
            )
        return cutoff_hz

    def conditions(self, rate_hz: float, peak_fraction: float, units: str = "V") -> dict[str, Any]:
        """What a model or a bead calibration has to have been made under."""
        return {
            "rate_hz": rate_hz,
            "lowpass_hz": self.cutoff_hz(rate_hz),
            "peak_fraction": peak_fraction,
            "units": units,
            "threshold_sigma": self.threshold_sigma,
            "least_threshold_v": self.least_threshold_v,
            "trigger_channels": self.trigger_channels_in_order,
        }

    @property
    def trigger_channels_in_order(self) -> list[str]:
        return [channel for channel in CHANNELS if channel in self.trigger_channels]


@dataclass(frozen=True, eq=False)
class Wiring:
    """What the samples mean. Arrays have one value per channel; an absent channel has no volts per count."""

    rate_hz: float
    volts_per_count: np.ndarray
    offset_v: np.ndarray
    skew_samples: np.ndarray
    clip_low: float
    clip_high: float
    polarity: int
    """1 if pulses go up, and -1 if they go down."""
    resolution: float = 1.0


def stated_polarity(detection: Detection) -> int | None:
    return {"positive": 1, "negative": -1}.get(detection.polarity)


class Detector:
    """Makes the trigger and the feature extractor for one wiring."""

    def __init__(self, wiring: Wiring, detection: Detection) -> None:
        self.wiring = wiring
        self._gains = wiring.polarity * np.asarray(wiring.volts_per_count, float)
        self._watched = (self._gains != 0) & [channel in detection.trigger_channels for channel in CHANNELS]
        if not self._watched.any():
            raise UsageError(f"The trigger watches {', '.join(detection.trigger_channels)}, which is absent.")
        lowpass = lowpass_taps(detection.cutoff_hz(wiring.rate_hz) / wiring.rate_hz)
        self._taps = channel_taps(lowpass, wiring.skew_samples)
        self.margin = self._taps.shape[1] // 2
        self._rules = TriggerRules(
            self._gains * self._watched,
            lowpass,
            self.margin,
            detection.threshold_sigma,
            detection.release_sigma,
            detection.least_threshold_v,
            wiring.resolution,
            detection.baseline_samples,
            detection.longest_pulse_samples,
        )

    def trigger(self, first_sample: int = 0) -> Trigger:
        return Trigger(self._rules, first_sample)

    def extractor(self, matrix: np.ndarray, peak_fraction: float) -> FeatureExtractor:
        """`matrix` takes positive pulses."""
        clip_level = self.wiring.clip_high if self.wiring.polarity > 0 else self.wiring.clip_low
        noise_gain = np.linalg.norm(matrix[0]) / np.sqrt(self._watched.sum())
        return FeatureExtractor(self._taps, self._gains, matrix, clip_level, peak_fraction, float(noise_gain))

    def baselines_v(self, spans: np.ndarray) -> np.ndarray:
        """Each span's five baselines, signed so that more light is more."""
        return spans["baseline"] * self._gains + self.wiring.polarity * self.wiring.offset_v

    def is_at_limit(self, spans: np.ndarray) -> np.ndarray:
        """Whether a watched channel's baseline leaves a pulse no room."""
        wiring = self.wiring
        limit = wiring.clip_high if wiring.polarity > 0 else wiring.clip_low
        room = wiring.polarity * (limit - spans["baseline"][:, self._watched])
        return np.asarray((room < _LEAST_ROOM * (wiring.clip_high - wiring.clip_low)).any(axis=1))

    def trigger_baseline_v(self, spans: np.ndarray) -> np.ndarray:
        return (self.baselines_v(spans) * self._watched).sum(axis=1)
