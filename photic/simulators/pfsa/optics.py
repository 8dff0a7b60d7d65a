"""Mie scattering, retarders and the hidden analyser, in the conventions of Bohren and Huffman."""

from functools import cache
from statistics import NormalDist

import numpy as np

from photic.simulators.pfsa.kinds import WATER_INDEX, Kind

WAVELENGTH_UM = 0.445
APERTURE_DEG = np.linspace(115, 125, 21)
SIZES = 12


def sphere_elements(index: complex, diameter_um: float, angles_deg: np.ndarray = APERTURE_DEG) -> np.ndarray:
    """S11, S12, S33 and S34 of a sphere in water, averaged over the angles."""
    import miepython

    angles = np.radians(angles_deg)
    size_parameter = np.pi * diameter_um * WATER_INDEX / WAVELENGTH_UM
    # miepython's amplitudes are the conjugates of Bohren and Huffman's.
    s1, s2 = np.conj(miepython.S1_S2(index, size_parameter, np.cos(angles), norm="wiscombe"))
    parallel, perpendicular, cross = abs(s2) ** 2, abs(s1) ** 2, s2 * s1.conj()
    elements = [(parallel + perpendicular) / 2, (parallel - perpendicular) / 2, cross.real, cross.imag]
    return np.average(elements, axis=1, weights=np.sin(angles))


@cache
def scattering_by_size(kind: Kind) -> np.ndarray:
    """For equally likely sizes of a lobe: I, Q, U, V under light polarized at 45°, and fluorescence."""
    material = kind.material
    deviations = np.array([NormalDist().inv_cdf((n + 0.5) / SIZES) for n in range(SIZES)])
    diameters_um = kind.diameter_um * np.exp(material.size_spread * deviations)
    elements = np.array([sphere_elements(material.index, diameter) for diameter in diameters_um])
    stokes = elements * [1, 1, 1, -1] * material.backscatter_gain
    return np.column_stack([stokes, material.fluorescence * np.pi / 4 * diameters_um**2])


def retard(
    stokes: np.ndarray, axis_rad: np.ndarray | float, retardance_rad: np.ndarray | float
) -> np.ndarray:
    """Stokes vectors, along the last axis, after a linear retarder."""
    i, q, u, v = np.moveaxis(stokes, -1, 0)
    cos, sin = np.cos(2 * axis_rad), np.sin(2 * axis_rad)
    along, across = q * cos + u * sin, u * cos - q * sin
    across, v = (
        across * np.cos(retardance_rad) + v * np.sin(retardance_rad),
        v * np.cos(retardance_rad) - across * np.sin(retardance_rad),
    )
    return np.stack([i, along * cos - across * sin, along * sin + across * cos, v], axis=-1)


def hidden_analyser(seed: int = 0) -> np.ndarray:
    """The 4 x 4 that turns a Stokes vector into I1..I4, and whose inverse is the true matrix A.

    Nominally H, V, 45° and circular analysers, but misaligned, leaky and of unequal gain.
    """
    random = np.random.default_rng([445, seed])
    axes = np.array([[1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, 0, -1]]) + random.normal(0, 0.08, (4, 3))
    axes *= random.uniform(0.92, 0.99, (4, 1)) / np.linalg.norm(axes, axis=1, keepdims=True)
    gains = random.uniform(0.8, 1.2, (4, 1))
    return np.column_stack([np.ones(4), axes]) * gains / gains.mean() / 2
