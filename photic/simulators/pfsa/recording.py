"""A stretch of simulated signal as arrays, with its truth."""

import math
from dataclasses import dataclass

import numpy as np

from photic.errors import UsageError
from photic.simulators.pfsa.head import VOLTS_PER_COUNT, Head, Setup
from photic.simulators.pfsa.kinds import KINDS, Mixture, concentrations

NO_PARTICLE, SEVERAL_PARTICLES = -1, -2
_BLOCK_FRAMES = 1 << 16


@dataclass(frozen=True)
class Truth:
    """Every particle that crossed the beam, in order of time."""

    centre_sample: np.ndarray
    kind: np.ndarray
    """Indices into `KINDS`."""

    @property
    def names(self) -> np.ndarray:
        return np.array([kind.name for kind in KINDS])[self.kind]

    @property
    def categories(self) -> np.ndarray:
        return np.array([kind.category for kind in KINDS])[self.kind]


@dataclass(frozen=True)
class Recording:
    counts: np.ndarray
    """int16, (frames, 5): I1..I4 and F."""
    rate_hz: float
    volts_per_count: float
    skew_samples: np.ndarray
    matrix: np.ndarray
    """The true matrix A."""
    flow_ml_per_s: float
    truth: Truth

    def match(self, start_sample: np.ndarray, n_samples: np.ndarray) -> np.ndarray:
        """For each pulse found, its particle's index in `truth`, `NO_PARTICLE` or `SEVERAL_PARTICLES`."""
        first = np.searchsorted(self.truth.centre_sample, start_sample)
        inside = np.searchsorted(self.truth.centre_sample, start_sample + n_samples) - first
        return np.select([inside == 0, inside == 1], [NO_PARTICLE, first], SEVERAL_PARTICLES)


def simulate(
    mixture: Mixture,
    *,
    per_ml: float = 2000,
    seconds: float | None = None,
    particles: int | None = None,
    seed: int = 0,
    setup: Setup = Setup(),  # noqa: B008
) -> Recording:
    """Record a mixture for a time, or for as long as about that many particles take. `{}` is a blank."""
    if not 0 <= per_ml < math.inf:
        raise UsageError(f"The particles per mL must be zero or more, not {per_ml}.")
    if seconds is None:
        if particles is None or not per_ml:
            raise UsageError("Say how much to simulate: give seconds, or particles and their number per mL.")
        seconds = particles / (per_ml * setup.flow_ml_per_s)
    if not 0 <= seconds < math.inf:
        raise UsageError(f"A recording cannot last {seconds} seconds.")
    water = concentrations(mixture, per_ml)
    head = Head(lambda _: water, setup, seed)
    head.arrivals = []
    counts = np.empty((round(seconds * setup.rate_hz), 5), np.int16)
    for start in range(0, len(counts), _BLOCK_FRAMES):
        block = counts[start : start + _BLOCK_FRAMES]
        block[:] = head.read(len(block))
    centres = np.concatenate([np.empty(0), *(arrivals.centre_sample for arrivals in head.arrivals)])
    kinds = np.concatenate([np.empty(0, int), *(arrivals.kind for arrivals in head.arrivals)])
    is_inside = centres < len(counts)
    return Recording(
        counts,
        setup.rate_hz,
        VOLTS_PER_COUNT,
        np.array(setup.skew_samples),
        np.linalg.inv(head.analyser),
        setup.flow_ml_per_s,
        Truth(centres[is_inside], kinds[is_inside]),
    )
