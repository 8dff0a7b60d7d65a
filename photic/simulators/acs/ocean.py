"""A known ocean, and the ways that a ship samples it.

Nothing in it absorbs beyond 710 nm, and the meter's scattering error is a fixed share of scattering:
the premises of the proportional correction, which real water meets only roughly.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

# Centre and width in nm, and height as a share of the red peak's.
_PIGMENT_BANDS = (
    (412, 20, 0.9),
    (440, 17, 1.25),
    (470, 19, 0.75),
    (497, 22, 0.6),
    (550, 35, 0.15),
    (625, 22, 0.17),
    (676, 10, 1),
)
_FLUSH_S = 20.0


@dataclass(frozen=True)
class Water:
    """What is at the intake, at each of several moments."""

    chlorophyll: np.ndarray
    dissolved_440: np.ndarray
    temperature_c: np.ndarray
    salinity: np.ndarray
    depth_m: np.ndarray
    unfiltered: np.ndarray
    """The share of the particles that reaches the tubes."""

    def particle_absorption(self, nm: np.ndarray) -> np.ndarray:
        pigments = sum(
            height * np.exp(-0.5 * ((nm - centre) / width) ** 2) for centre, width, height in _PIGMENT_BANDS
        )
        shape = pigments + 0.4 * _fading(nm, 0.011)
        return np.outer(1.05 * (self.chlorophyll / 157) ** (1 / 1.22), shape)

    def particle_scattering(self, nm: np.ndarray) -> np.ndarray:
        return np.outer(0.3 * self.chlorophyll**0.62, 550 / nm)

    def absorption(self, nm: np.ndarray) -> np.ndarray:
        """In the tubes, less pure water's."""
        dissolved = np.outer(self.dissolved_440, _fading(nm, 0.017))
        return dissolved + self.unfiltered[:, None] * self.particle_absorption(nm)

    def scattering(self, nm: np.ndarray) -> np.ndarray:
        return self.unfiltered[:, None] * self.particle_scattering(nm)


def _fading(nm: np.ndarray, slope: float) -> np.ndarray:
    return np.exp(-slope * (nm - 440)) * np.clip((710 - nm) / 80, 0, 1)


class Scene(Protocol):
    def __call__(self, seconds: np.ndarray, /) -> Water: ...


def water_at(depth_m: np.ndarray) -> Water:
    """A summer shelf sea: a thermocline at 10 m, with a chlorophyll maximum under it."""
    deep = 0.5 + 0.5 * np.tanh((depth_m - 10) / 3)
    chlorophyll = 0.3 + 3 * np.exp(-0.5 * ((depth_m - 13) / 3) ** 2)
    return Water(chlorophyll, 0.05 + 0.03 * deep, 20 - 8 * deep, 33 + deep, depth_m, np.ones_like(deep))


@dataclass(frozen=True)
class Casting:
    """A winch that follows (seconds, metres) waypoints, over and over, on a heaving ship."""

    waypoints: Sequence[tuple[float, float]] = (
        (0, 0.6),
        (20, 8),
        (80, 8),
        (100, 1),
        (120, 1),
        (240, 40.5),
        (360, 0.6),
        (400, 0.6),
    )
    heave_m: float = 0.5

    def __call__(self, seconds: np.ndarray) -> Water:
        times_s, depths_m = np.transpose(self.waypoints)
        paid_out_m = np.interp(seconds % times_s[-1], times_s, depths_m)
        return water_at(paid_out_m + self.heave_m * np.sin(2 * np.pi * seconds / 7))


@dataclass(frozen=True)
class Underway:
    """A track across patches and fronts, filtered for the first ten minutes of each hour."""

    stuck_hours: Sequence[int] = ()
    """Hours in which the valve does not move."""
    richness: float = 1.0
    is_filtering: Callable[[], bool] | None = field(default=None, repr=False)
    """A valve that takes the clock's place, with no time to flush."""

    def __call__(self, seconds: np.ndarray) -> Water:
        hours = seconds / 3600
        front = np.tanh(12 * np.sin(2 * np.pi * (hours - 0.5) / 2.7))
        chlorophyll = self.richness * np.exp(0.7 * np.sin(2 * np.pi * hours / 7) - 0.4 * front)
        dissolved = 0.06 + 0.01 * np.sin(2 * np.pi * hours / 48)
        temperature_c = 17 + 1.5 * front + 0.3 * np.sin(2 * np.pi * hours / 0.23)
        return Water(
            chlorophyll,
            dissolved,
            temperature_c,
            34 + 0.4 * front,
            np.full_like(hours, 5),
            self._unfiltered(seconds),
        )

    def _unfiltered(self, seconds: np.ndarray) -> np.ndarray:
        if self.is_filtering:
            return np.full_like(seconds, not self.is_filtering())
        into_s = seconds % 3600
        share = np.where(
            into_s < 600, np.exp(-into_s / _FLUSH_S), -np.expm1(-4 * np.abs(into_s - 600) / _FLUSH_S)
        )
        return np.where(np.isin(seconds // 3600, self.stuck_hours), 1, share)


def pure_water(seconds: np.ndarray) -> Water:
    nothing = np.zeros_like(seconds, float)
    return replace(
        water_at(nothing),
        dissolved_440=nothing,
        temperature_c=nothing + 22,
        salinity=nothing,
        unfiltered=nothing,
    )


def position(seconds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ten knots to the south-east, on a gentle curve."""
    return 44.5 - 0.6 * np.sin(seconds / 40_000), (-68 + seconds / 20_000 + 180) % 360 - 180
