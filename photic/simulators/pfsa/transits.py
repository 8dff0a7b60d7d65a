"""What each particle sends towards the analyser as it crosses the beam.

A particle is a row of lobes, each a Mie sphere. Shapes are approximated: a lobe loses some
polarization, and passes through a retarder that turns as the particle tumbles.
"""

from typing import NamedTuple

import numpy as np

from photic.simulators.pfsa.kinds import KINDS
from photic.simulators.pfsa.optics import SIZES, retard, scattering_by_size

WAIST_UM = 40.0
REACH_UM = 900.0
"""No light comes from a particle whose centre is further from the beam."""
_MAX_MISS_WAISTS = 0.7  # The pinhole hides particles that pass further out.
_TRAITS = np.array([(k.lobes, k.length_um, k.polarization_kept, k.retardance_rad) for k in KINDS])


class Lobes(NamedTuple):
    particle: np.ndarray
    """The index of the particle that each belongs to."""
    offset_um: np.ndarray
    """Along the flow, from the particle's centre."""
    sigma_um: np.ndarray
    light: np.ndarray
    """(lobes, 2, 5): peak I, Q, U, V and fluorescence, as turned on entering and on leaving the beam."""


def draw_lobes(kinds: np.ndarray, random: np.random.Generator) -> Lobes:
    """Give each particle, named by its index in `KINDS`, a size, an orientation and a path."""
    count = len(kinds)
    lobes, length_um, kept, retardance_rad = _TRAITS[kinds].T
    size_rank = random.uniform(0, SIZES - 1, count)
    along_flow_um = length_um * random.uniform(0.7, 1.3, count) * np.sqrt(random.uniform(0, 1, count))
    miss = np.exp(-2 * random.uniform(0, _MAX_MISS_WAISTS, count) ** 2)
    pigment = random.lognormal(0, 0.3, count)
    axis_rad, tumble_rad = random.uniform(0, np.pi, count), random.normal(0, 0.5, count)

    owner = np.repeat(np.arange(count), lobes.astype(int))
    place = np.arange(len(owner)) - (np.cumsum(lobes) - lobes)[owner]
    pitch_um = (along_flow_um / lobes)[owner]
    sigma_um = np.sqrt((WAIST_UM / 2) ** 2 + pitch_um**2 / 12)
    light = _sphere_light(kinds[owner], size_rank[owner])
    irregularity = 1 - kept[owner]
    light[:, 1:4] *= (1 - irregularity[:, None] * random.uniform(0.6, 1.4, (len(owner), 3))).clip(0, 1)
    light[:, 4] *= pigment[owner]
    # A long lobe is never lit all at once, so its pulse is wider and lower.
    light *= (miss[owner] * random.lognormal(0, irregularity / 2) * WAIST_UM / 2 / sigma_um)[:, None]

    ends = np.repeat(light[:, None], 2, axis=1)
    turned_rad = axis_rad[owner, None] + tumble_rad[owner, None] * (place[:, None] + [0, 1])
    ends[..., :4] = retard(ends[..., :4], turned_rad, retardance_rad[owner, None])
    return Lobes(owner, (place - (lobes[owner] - 1) / 2) * pitch_um, sigma_um, ends)


def _sphere_light(kinds: np.ndarray, size_rank: np.ndarray) -> np.ndarray:
    """Between two tabulated sizes, a blend: its degree of polarization cannot pass 1."""
    tables = np.zeros((len(KINDS), SIZES, 5))
    for kind in np.unique(kinds):
        tables[kind] = scattering_by_size(KINDS[kind])
    smaller = size_rank.astype(int)
    weight = (size_rank - smaller)[:, None]
    return (1 - weight) * tables[kinds, smaller] + weight * tables[kinds, smaller + 1]
