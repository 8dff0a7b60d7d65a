"""Running totals over an interval or a sample."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from photic.dsp.pulse_names import CHANNEL_COUNT, CLIPPED, COINCIDENT
from photic.pipelines.pfsa.detection import Detector

_SWAMPED_SHARE = 0.5


def _add_in_order(total: float | np.ndarray, rows: np.ndarray) -> np.ndarray:
    """So that the rounding does not depend on how the rows were batched."""
    return np.concatenate([[total], rows]).cumsum(axis=0)[-1]


@dataclass
class Tally:
    pulses: int = 0
    live_s: float = 0.0
    """The time that was watched: gaps are left out, pulses are not."""
    busy_s: float = 0.0
    """The part of it in which a pulse was open."""
    lost_s: float = 0.0
    unsettled_s: float = 0.0
    glowing_s: float = 0.0
    """The part in which the baseline was like a crowd's light: smooth, or at the card's limit."""
    levels_v_s: np.ndarray = field(default_factory=lambda: np.zeros(2 + CHANNEL_COUNT))
    """Time integrals of the trigger's baseline, the log of its noise, and each channel's baseline."""
    particles: int = 0
    clipped: int = 0
    coincident: int = 0
    counts: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    """By label. Empty until a particle has been labelled."""
    flags: int = 0

    def add_spans(self, spans: np.ndarray, detector: Detector) -> None:
        rate_hz = detector.wiring.rate_hz
        seconds = spans["samples"] / rate_hz
        is_glowing = (spans["is_smooth"] > 0) | detector.is_at_limit(spans)
        self.live_s = float(_add_in_order(self.live_s, seconds))
        self.busy_s = float(_add_in_order(self.busy_s, spans["busy"] / rate_hz))
        self.unsettled_s = float(_add_in_order(self.unsettled_s, seconds * spans["is_unsettled"]))
        self.glowing_s = float(_add_in_order(self.glowing_s, seconds * is_glowing))
        log_noise = np.log(spans["noise"], dtype=float)
        levels = np.column_stack([detector.trigger_baseline_v(spans), log_noise, detector.baselines_v(spans)])
        self.levels_v_s = _add_in_order(self.levels_v_s, seconds[:, None] * levels)
        self.pulses += int(spans["pulses"].sum())

    def add_particles(self, flags: np.ndarray, counts: np.ndarray | None) -> None:
        self.particles += len(flags)
        self.clipped += int(np.count_nonzero(flags & CLIPPED))
        self.coincident += int(np.count_nonzero(flags & COINCIDENT))
        if counts is not None:
            self.counts = self.counts + counts if len(self.counts) else counts

    @property
    def looks_swamped(self) -> bool:
        """Whether the signal alone, with no clean water to compare, shows particles without gaps."""
        return max(self.glowing_s, self.unsettled_s) > _SWAMPED_SHARE * self.live_s

    @property
    def levels_v(self) -> np.ndarray:
        return self.levels_v_s / (self.live_s or np.nan)

    @property
    def baseline(self) -> float:
        """The trigger signal's mean baseline, in volts."""
        return float(self.levels_v[0])

    @property
    def noise(self) -> float:
        """The filtered trigger signal's noise, in volts. As a geometric mean, one bubble hardly moves it."""
        return float(np.exp(self.levels_v[1]))

    def state(self) -> dict[str, Any]:
        return asdict(self) | {"flags": int(self.flags)}
