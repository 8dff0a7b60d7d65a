"""The optical head: water flows through the beam, and five detectors give counts."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from photic.dsp.jit import kernel
from photic.simulators.pfsa.kinds import KINDS
from photic.simulators.pfsa.optics import hidden_analyser
from photic.simulators.pfsa.transits import REACH_UM, WAIST_UM, draw_lobes

VOLTS_PER_COUNT = 10 / 32768
"""The head's counts are those of a 16-bit card at ±10 V."""
VOLUME_ML = 1e-5  # The paper's scattering volume, 0.01 µL.
_VOLUME_LENGTH_UM = 3.3 * WAIST_UM  # Where the beam is above 0.4 % of its peak.
_FLOW_UM_PER_S = 570_000  # Pulses of about 40 samples at 200 kS/s.
_SPEED_SPREAD = 0.08
_ROLLER_HZ, _ROLLER_RIPPLE = 2.5, 0.06
_SLOWEST = 0.7
_TAIL_SIGMAS = 5.0

_COUNTS_PER_S11 = 150.0  # The 0.5 µm bead is just found, and the 10 µm bead clips.
_FLUORESCENCE_LEAK = 2e-3
_STRAY_COUNTS = np.array([42.0, 35.0, 47.0, 38.0, 20.0])
_OFFSET_COUNTS = np.array([31.0, -12.0, 18.0, 55.0, 9.0])
_COUNTS_PER_ELECTRON = 0.05
_EXCESS_NOISE = 1.3
_AMPLIFIER_NOISE_COUNTS = 3.0
_SHARED_NOISE_COUNTS = 0.8
_AMPLIFIER_POLE = 0.65
_DRIFT_COUNTS = 6.0
_DRIFT_PERIODS_S = np.array([47.0, 61.0, 53.0, 71.0, 83.0])

Water = Callable[[float], np.ndarray]
"""Particles per mL of each kind, at a time in seconds."""


@dataclass(frozen=True)
class Setup:
    rate_hz: float = 200_000
    speed: float = 1.0
    """Of the flow, relative to the usual. Pulses shorten and come more often as it rises."""
    skew_samples: tuple[float, ...] = (0.0,) * 5
    """How much later each channel is sampled."""

    @property
    def samples_per_um(self) -> float:
        return self.rate_hz / (_FLOW_UM_PER_S * self.speed)

    @property
    def flow_ml_per_s(self) -> float:
        """The water that crosses the scattering volume: particles a second, over particles per mL."""
        return VOLUME_ML * _FLOW_UM_PER_S * self.speed / _VOLUME_LENGTH_UM


class Arrivals(NamedTuple):
    centre_sample: np.ndarray
    kind: np.ndarray


class Head:
    """Endless frames of I1..I4 and F. Its attributes may be changed between reads."""

    def __init__(self, water: Water, setup: Setup = Setup(), seed: int = 0) -> None:
        self.water = water
        self.setup = setup
        self.pumping: Callable[[], float] = lambda: 1.0
        """Multiplies the setup's speed; 0 while a pump stands still."""
        self.analyser = hidden_analyser()
        self.steady_light_v: Callable[[], np.ndarray] = lambda: np.zeros(4)
        """A Stokes vector that shines straight into the analyser, as in a calibration."""
        self.arrivals: list[Arrivals] | None = None
        """Set this to a list to collect the truth."""
        self.position = 0
        self._random = np.random.Generator(np.random.SFC64(seed))
        self._drawn_until = 0.0
        self._pulses = np.empty((0, 12))  # Centre, sigma, and five heights on entering and on leaving.
        self._amplifiers: np.ndarray | None = None

    def warm_up(self) -> None:
        """Load the kernels and the optics on a twin, so that a card's first block is not late."""
        Head(lambda _: np.full(len(KINDS), 5000.0)).read(20_000)

    def sample_at(self, rate_hz: float, skew_samples: tuple[float, ...]) -> None:
        self.setup = replace(self.setup, rate_hz=rate_hz, skew_samples=skew_samples)

    def skip(self, frames: int) -> None:
        """Let time pass with nobody sampling."""
        self.position += frames

    def read(self, frames: int) -> np.ndarray:
        self._admit_particles(frames)
        light = np.empty((frames, 5), np.float32)
        light[:] = _STRAY_COUNTS + np.append(self.analyser @ self.steady_light_v() / VOLTS_PER_COUNT, 0)
        _add_pulses(light, self.position + np.array(self.setup.skew_samples, float), self._pulses)
        offsets = self._offsets(self.position), self._offsets(self.position + frames)
        if self._amplifiers is None:
            self._amplifiers = _STRAY_COUNTS + offsets[0]
        noise = self._random.standard_normal((frames, 6), np.float32)
        self.position += frames
        self._pulses = self._pulses[self._pulses[:, 0] + _TAIL_SIGMAS * self._pulses[:, 1] > self.position]
        counts = np.empty((frames, 5), np.int16)
        _detect(light, noise, offsets[0], (offsets[1] - offsets[0]) / frames, self._amplifiers, counts)
        return counts

    def _offsets(self, position: int) -> np.ndarray:
        time_s = position / self.setup.rate_hz
        return _OFFSET_COUNTS + _DRIFT_COUNTS * np.sin(2 * np.pi * time_s / _DRIFT_PERIODS_S)

    def _admit_particles(self, frames: int) -> None:
        """Draw Poisson arrivals, far enough ahead that a pulse's first light is never missed."""
        setup = replace(self.setup, speed=self.setup.speed * self.pumping())
        if setup.speed <= 0:
            return
        lead = REACH_UM * setup.samples_per_um / _SLOWEST
        start, end = max(self._drawn_until, self.position - lead), self.position + frames + lead
        if end <= start:
            return
        self._drawn_until = end
        volume_ml = setup.flow_ml_per_s * (end - start) / setup.rate_hz
        counts = self._random.poisson(self.water(self.position / setup.rate_hz) * volume_ml)
        if not counts.any():
            return
        kinds = self._random.permutation(np.repeat(np.arange(len(KINDS)), counts))
        centres = np.sort(self._random.uniform(start, end, len(kinds)))
        self._pulses = np.concatenate([self._pulses, self._draw_pulses(kinds, centres, setup)])
        if self.arrivals is not None:
            self.arrivals.append(Arrivals(centres + _AMPLIFIER_POLE / (1 - _AMPLIFIER_POLE), kinds))

    def _draw_pulses(self, kinds: np.ndarray, centres: np.ndarray, setup: Setup) -> np.ndarray:
        roller_phase = 2 * np.pi * _ROLLER_HZ * setup.speed * centres / setup.rate_hz
        speeds = self._random.normal(1 + _ROLLER_RIPPLE * np.sin(roller_phase), _SPEED_SPREAD).clip(_SLOWEST)
        lobes = draw_lobes(kinds, self._random)
        pace = (setup.samples_per_um / speeds)[lobes.particle]
        heights = lobes.light * _COUNTS_PER_S11
        heights[..., 4] += _FLUORESCENCE_LEAK * heights[..., 0]
        heights[..., :4] = heights[..., :4] @ self.analyser.T
        lobe_centres = centres[lobes.particle] + lobes.offset_um * pace
        return np.column_stack([lobe_centres, lobes.sigma_um * pace, heights.reshape(-1, 10)])


@kernel
def _add_pulses(light: np.ndarray, first_times: np.ndarray, pulses: np.ndarray) -> None:
    """Add Gaussians whose height passes from its entering to its leaving value over four sigmas."""
    for pulse in pulses:
        sigma = pulse[1]
        narrowing = math.exp(-1 / sigma**2)
        for channel in range(5):
            centre = pulse[0] - first_times[channel]
            first = max(0, math.ceil(centre - _TAIL_SIGMAS * sigma))
            last = min(len(light), math.ceil(centre + _TAIL_SIGMAS * sigma))
            entering, change = pulse[2 + channel], pulse[7 + channel] - pulse[2 + channel]
            # A Gaussian's ratio from sample to sample shrinks by a constant factor, which saves exp().
            envelope = math.exp(-((first - centre) ** 2) / (2 * sigma**2))
            ratio = math.exp(-(first - centre + 0.5) / sigma**2)
            for frame in range(first, last):
                progress = min(1.0, max(0.0, 0.5 + (frame - centre) * (0.25 / sigma)))
                light[frame, channel] += envelope * (entering + change * progress)
                envelope *= ratio
                ratio *= narrowing


@kernel
def _detect(
    light: np.ndarray,
    noise: np.ndarray,
    offsets: np.ndarray,
    drift: np.ndarray,
    amplifiers: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add shot, amplifier and shared noise and drift; then low-pass, round and clip.

    A sample holds hundreds of photoelectrons even in stray light, so their Poisson law is drawn as normal.
    """
    for frame in range(len(light)):
        shared = _SHARED_NOISE_COUNTS * noise[frame, 5]
        for channel in range(5):
            level = light[frame, channel]
            variance = _EXCESS_NOISE * _COUNTS_PER_ELECTRON * level + _AMPLIFIER_NOISE_COUNTS**2
            level += math.sqrt(variance) * noise[frame, channel] + shared
            level += offsets[channel] + drift[channel] * frame
            amplifiers[channel] += (1 - _AMPLIFIER_POLE) * (level - amplifiers[channel])
            counts[frame, channel] = min(32767.0, max(-32768.0, np.rint(amplifiers[channel])))
