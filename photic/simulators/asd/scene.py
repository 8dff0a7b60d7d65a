"""What the fibre can look at. The spectra have the right features in the right places, and no more."""

from dataclasses import dataclass

import numpy as np

WAVELENGTHS_NM = np.arange(350.0, 2501)
SURFACE_RHO = 0.028


def _bell(centre_nm: float, sigma_nm: float) -> np.ndarray:
    return np.exp(-0.5 * ((WAVELENGTHS_NM - centre_nm) / sigma_nm) ** 2)


def _rise(middle_nm: float, width_nm: float) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh((WAVELENGTHS_NM - middle_nm) / width_nm)


def _daylight() -> np.ndarray:
    """Irradiance in W m-2 nm-1: a black body, less oxygen and water vapour."""
    planck = WAVELENGTHS_NM**-5 / np.expm1(1.4388e7 / (WAVELENGTHS_NM * 5600))
    bands = ((761, 3, 0.9), (940, 20, 0.9), (1130, 22, 1.0), (1390, 32, 3.5), (1880, 42, 3.5))
    return 1.4 * planck / planck.max() * np.exp(-sum(depth * _bell(nm, sigma) for nm, sigma, depth in bands))


DAYLIGHT = _daylight()
PANEL = 0.99 - 0.05 * _rise(2200, 200)
PLAQUE = 0.1 + 0.01 * _rise(700, 400)
SKY_PER_SR = 0.012 + 0.05 * (WAVELENGTHS_NM / 400) ** -4


@dataclass(frozen=True)
class Plant:
    category: str
    green: float
    red_edge_nm: float
    plateau: float
    wetness: float

    def reflectance(self, patch: np.random.Generator | None = None) -> np.ndarray:
        """The species' mean, or one patch of it."""
        green, plateau, wetness, brightness, edge = patch.normal(0, 1, 5) if patch else np.zeros(5)
        visible = 0.035 + self.green * (1 + 0.1 * green) * _bell(553, 33) - 0.01 * _bell(675, 16)
        leaf = self.plateau * (1 + 0.08 * plateau) * _rise(self.red_edge_nm + edge, 22)
        water = 0.12 * _bell(975, 30) + 0.2 * _bell(1190, 45) + _bell(1450, 60) + 1.8 * _bell(1940, 80)
        absorbed = self.wetness * (1 + 0.1 * wetness) * (water + 0.45 * _rise(1350, 80) + _rise(2300, 300))
        return (visible + leaf) * np.exp(-absorbed) * (1 + 0.08 * brightness)


PLANTS = {
    "Typha latifolia": Plant("emergent", 0.05, 722, 0.42, 0.9),
    "Phragmites australis": Plant("emergent", 0.065, 716, 0.47, 0.7),
    "Nymphaea odorata": Plant("floating", 0.09, 711, 0.55, 1.2),
    "Lemna minor": Plant("floating", 0.15, 706, 0.38, 1.5),
    "Elodea canadensis": Plant("submergent", 0.025, 700, 0.08, 4.0),
}

_PURE_WATER_NM = (350, 450, 500, 550, 580, 600, 620, 665, 690, 709, 740, 779, 810, 850, 900, 970, 2500)
_PURE_WATER_PER_KM = (10, 10, 20, 57, 90, 220, 280, 420, 520, 780, 2600, 2700, 2200, 4300, 6700, 48e3, 9e6)


def lake_rrs(bloom: float) -> np.ndarray:
    """From a lake with a few green algae, at 0, to a dense bloom of cyanobacteria, at 1."""
    chlorophyll, phycocyanin = 8 + 70 * bloom, 160 * bloom  # mg m-3
    absorption = (
        np.exp(np.interp(WAVELENGTHS_NM, _PURE_WATER_NM, np.log(_PURE_WATER_PER_KM))) / 1000
        + 1.2 * np.exp(-0.015 * (WAVELENGTHS_NM - 440))
        + chlorophyll * (0.028 * _bell(438, 40) + 0.017 * _bell(675, 12) + 0.003 * _bell(625, 25))
        + phycocyanin * 0.007 * _bell(620, 22)
    )
    backscatter = (0.1 + 0.35 * bloom) * (WAVELENGTHS_NM / 550) ** -0.5
    return 0.05 * backscatter / (absorption + backscatter)


def radiance(view: str, species: str = "", bloom: float = 0.0) -> np.ndarray:
    """In W m-2 nm-1 sr-1. A species that is not in `PLANTS` looks like the first."""
    if view == "water":
        return DAYLIGHT * (lake_rrs(bloom) + SURFACE_RHO * SKY_PER_SR)
    if view == "sky":
        return DAYLIGHT * SKY_PER_SR
    known = [plant for name, plant in PLANTS.items() if name.casefold().startswith(species.casefold())]
    plant = (known or list(PLANTS.values()))[0]
    surfaces = {"white": PANEL, "plaque": PLAQUE, "capped": 0 * PANEL}
    return DAYLIGHT * surfaces.get(view, plant.reflectance()) / np.pi
