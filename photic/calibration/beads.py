"""From pulses to particles per mL, through a run of beads of known concentration.

Only a sliver of the pumped water crosses the beam, so the beads measure an effective flow.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from photic.errors import PhoticError
from photic.formats.bundle import Bundle, check_conditions, load_bundle, save_bundle

KIND = "bead calibration"
LEAST_BEADS = 400
"""So many are counted to 5 %."""
_TOP_OCCUPANCY = 0.5  # Beads in the beam at once. The trigger loses its baseline at about three times this.
_MOST_BUSY_BEADS = 0.6
_MOST_BUSY = 0.9
_NOISY_RATIO = 2
_SWAMPED_RATIO = 5
_GLOW_DEVIATIONS = 0.25


class Counting(NamedTuple):
    """What the trigger saw over some time."""

    pulses: int
    live_s: float
    """The time watched: gaps are left out, pulses are not."""
    busy_s: float
    """The part of it in which a pulse was open."""
    baseline: float
    noise: float

    @property
    def rate_per_s(self) -> float:
        """While no pulse is open, pulses begin at the particles' true rate, whatever their widths."""
        ready_s = self.live_s - self.busy_s
        return self.pulses / ready_s if ready_s > 0 else math.inf


class Concentration(NamedTuple):
    per_ml: float
    is_lower_bound: bool


@dataclass(frozen=True)
class BeadCalibration:
    flow_ml_per_s: float
    top_per_ml: float
    """The top of the counting range."""
    baseline: float
    noise: float
    """Of the trigger signal between the beads, in volts."""
    beads: int
    known_per_ml: float
    conditions: dict[str, Any] = field(default_factory=dict)
    simulated: bool = False

    def __post_init__(self) -> None:
        if not (self.flow_ml_per_s > 0 and self.top_per_ml > 0 and self.noise >= 0):
            raise ValueError("its flow and counting range must be positive")

    @property
    def id(self) -> str:
        return self._bundle.id

    @cached_property
    def _bundle(self) -> Bundle:
        return Bundle(KIND, msgspec.json.decode(msgspec.json.encode(asdict(self))), {})

    def concentration(self, counting: Counting) -> Concentration:
        """Particles per mL. All water past the counting range reads as its top, flagged."""
        if not counting.live_s > 0:
            return Concentration(math.nan, False)
        per_ml = counting.rate_per_s / self.flow_ml_per_s
        if per_ml >= self.top_per_ml or self.is_swamped(counting):
            return Concentration(self.top_per_ml, True)
        # Noise raises the threshold, which hides faint particles.
        return Concentration(per_ml, bool(counting.noise > _NOISY_RATIO * self.noise))

    def class_per_ml(self, counting: Counting, share: np.ndarray) -> np.ndarray:
        """Each class's particles per mL, up to the top of the range. NaN if the trigger is swamped.

        A share of the capped total would fall as other particles crowd in, so the whole rate is shared out.
        """
        if not counting.live_s > 0 or self.is_swamped(counting):
            return np.full(len(share), np.nan)
        if counting.pulses == 0:
            return np.zeros(len(share))
        return np.minimum(share * counting.rate_per_s / self.flow_ml_per_s, self.top_per_ml)

    def is_swamped(self, counting: Counting) -> bool:
        """With no gaps between particles, the trigger takes their glow for its baseline and noise.

        It then finds almost nothing, as in clean water. Electrical noise leaves the baseline alone.
        """
        has_glow = abs(counting.baseline - self.baseline) > _GLOW_DEVIATIONS * counting.noise
        is_blinded = has_glow and counting.noise > _SWAMPED_RATIO * self.noise
        return is_blinded or counting.busy_s > _MOST_BUSY * counting.live_s

    def check(self, conditions: Mapping[str, Any], *, simulated: bool) -> None:
        """Refuse other conditions, and a simulator's calibration on a real instrument."""
        if self.simulated and not simulated:
            raise PhoticError(
                f"Bead calibration {self.id} was made on a simulator, so it cannot be used for real data. "
                "Make one with: photic send pfsa beads PER_ML"
            )
        check_conditions(self.conditions, conditions, f"Bead calibration {self.id}")

    def save(self, path: Path | str, inputs: Iterable[Path] = ()) -> None:
        save_bundle(self._bundle, Path(path), inputs)


def fit_beads(
    counting: Counting,
    known_per_ml: float,
    *,
    conditions: Mapping[str, Any] | None = None,
    simulated: bool = False,
) -> BeadCalibration:
    if not 0 < known_per_ml < math.inf:
        raise PhoticError(f"The beads' concentration must be a positive number per mL, not {known_per_ml}.")
    if counting.pulses < LEAST_BEADS:
        raise PhoticError(
            f"Only {counting.pulses} beads were counted, and a calibration needs {LEAST_BEADS}. "
            "Record for longer; or, if the beads are so dense that they hide the baseline, dilute them."
        )
    busy_share = counting.busy_s / counting.live_s
    if not 0 < busy_share <= _MOST_BUSY_BEADS:
        raise PhoticError(f"Beads filled the beam {busy_share:.0%} of the time. Dilute them to under 30 %.")
    occupancy = -math.log1p(-busy_share)
    return BeadCalibration(
        flow_ml_per_s=float(counting.rate_per_s / known_per_ml),
        top_per_ml=float(known_per_ml * _TOP_OCCUPANCY / occupancy),
        baseline=float(counting.baseline),
        noise=float(counting.noise),
        beads=int(counting.pulses),
        known_per_ml=float(known_per_ml),
        conditions=dict(conditions or {}),
        simulated=simulated,
    )


def load_beads(path: Path | str) -> BeadCalibration:
    try:
        return msgspec.convert(load_bundle(Path(path), KIND).manifest, BeadCalibration)
    except msgspec.ValidationError as error:
        raise PhoticError(f"{path} is not a usable bead calibration ({error}). Make it again.") from error
