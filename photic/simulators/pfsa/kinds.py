"""The 30 kinds of particle of the PFSA paper's Table 1.

Names, categories and the sizes of the minerals and beads are the paper's. Every other figure is a
plausible guess, so accuracy on these classes says nothing about real algae.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from photic.errors import UsageError

CATEGORIES = GREEN, DIATOM, CYANO, OTHER = ("Chlorophyta", "Bacillariophyta", "Cyanophyta", "Other SPM")
WATER_INDEX = 1.340

Mixture = Mapping[str, float] | Iterable[str]
"""Shares by the name of a kind or a category, or names in equal shares."""


@dataclass(frozen=True)
class Material:
    index: complex
    """Relative to water, as n - ik."""
    size_spread: float
    """The deviation of the diameter's logarithm."""
    backscatter_gain: float
    """Walls, organelles and facets scatter back several times more than a uniform sphere."""
    fluorescence: float
    """Per square micrometre of cross-section, in the units of S11."""


_GREEN_CELL = Material(1.05 - 0.005j, 0.15, 4, 0.06)
_DIATOM_CELL = Material(1.075 - 0.004j, 0.15, 4, 0.04)
# Blue light excites cyanobacteria weakly, because most of their chlorophyll is in photosystem I.
_CYANO_CELL = Material(1.045 - 0.003j, 0.12, 5, 0.02)
_VESICLE_CELL = Material(1.045 - 0.003j, 0.12, 9, 0.02)
_SILICA = Material(1.466 / WATER_INDEX - 1e-4j, 0.25, 1.5, 0)
_QUARTZ = Material(1.555 / WATER_INDEX - 1e-4j, 0.25, 1, 0)
_POLYSTYRENE = Material(1.615 / WATER_INDEX, 0.02, 1, 0)


@dataclass(frozen=True)
class Kind:
    code: str
    name: str
    category: str
    material: Material
    diameter_um: float
    """Of the sphere that stands for one lobe: a cell, or a group of cells."""
    length_um: float
    """Of the whole particle."""
    lobes: int = 1
    polarization_kept: float = 1.0
    """1 for a sphere, and less for the irregular."""
    retardance_rad: float = 0.0


KINDS = (
    Kind("N1", "Pandorina", GREEN, _GREEN_CELL, 14, 40, 3, 0.80, 0.20),
    Kind("N2", "Eudorina", GREEN, _GREEN_CELL, 11, 90, 5, 0.84, 0.15),
    Kind("N3", "Closterium", GREEN, _GREEN_CELL, 24, 170, 2, 0.74, 0.60),
    Kind("N4", "Cosmarium", GREEN, _GREEN_CELL, 17, 42, 2, 0.76, 0.45),
    Kind("N5", "Kirchneriella", GREEN, _GREEN_CELL, 5, 12, 1, 0.80, 0.30),
    Kind("N6", "Crucigenia", GREEN, _GREEN_CELL, 5.5, 16, 4, 0.86, 0.20),
    Kind("N7", "Tetraedron", GREEN, _GREEN_CELL, 10, 14, 1, 0.72, 0.35),
    Kind("N8", "Scenedesmus", GREEN, _GREEN_CELL, 7.5, 32, 4, 0.80, 0.40),
    Kind("N9", "Staurastrum", GREEN, _GREEN_CELL, 15, 60, 3, 0.64, 0.55),
    Kind("N10", "Lagerheimia", GREEN, _GREEN_CELL, 9, 24, 1, 0.84, 0.25),
    Kind("N11", "Chlorella", GREEN, _GREEN_CELL, 4.5, 4.5, 1, 0.94, 0.05),
    Kind("N12", "Selenastrum", GREEN, _GREEN_CELL, 4.2, 10, 1, 0.84, 0.30),
    Kind("N13", "Synedra", DIATOM, _DIATOM_CELL, 17, 200, 1, 0.70, 0.95),
    Kind("N14", "Asterionella", DIATOM, _DIATOM_CELL, 8, 140, 6, 0.68, 0.80),
    Kind("N15", "Fragilaria", DIATOM, _DIATOM_CELL, 6, 60, 1, 0.74, 0.90),
    Kind("N16", "Melosira", DIATOM, _DIATOM_CELL, 14, 130, 5, 0.78, 0.60),
    Kind("N17", "Navicula", DIATOM, _DIATOM_CELL, 10, 28, 1, 0.76, 0.70),
    Kind("N18", "Nitzschia", DIATOM, _DIATOM_CELL, 7, 40, 1, 0.72, 0.85),
    Kind("N19", "Cyclotella", DIATOM, _DIATOM_CELL, 12, 15, 1, 0.82, 0.50),
    Kind("N20", "Microcystis", CYANO, _VESICLE_CELL, 5, 35, 4, 0.62, 0.10),
    Kind("N21", "Chroococcus", CYANO, _CYANO_CELL, 7, 18, 2, 0.88, 0.08),
    Kind("N22", "Silica 18 um", OTHER, _SILICA, 18, 22, 1, 0.55, 0.40),
    Kind("N23", "Silica 53 um", OTHER, _SILICA, 53, 65, 1, 0.50, 0.40),
    Kind("N24", "Quartz 38 um", OTHER, _QUARTZ, 38, 48, 1, 0.48, 1.30),
    Kind("N25", "Quartz 75 um", OTHER, _QUARTZ, 75, 95, 1, 0.42, 1.60),
    Kind("N26", "PS 0.5 um", OTHER, _POLYSTYRENE, 0.5, 0.5),
    Kind("N27", "PS 2 um", OTHER, _POLYSTYRENE, 2, 2),
    Kind("N28", "PS 5 um", OTHER, _POLYSTYRENE, 5, 5),
    Kind("N29", "PS 8 um", OTHER, _POLYSTYRENE, 8, 8),
    Kind("N30", "PS 10 um", OTHER, _POLYSTYRENE, 10, 10),
)


def concentrations(mixture: Mixture, per_ml: float) -> np.ndarray:
    """Particles per mL of each of `KINDS`. A category's share is split evenly among its kinds."""
    mixture = [mixture] if isinstance(mixture, str) else mixture
    shares = mixture if isinstance(mixture, Mapping) else dict.fromkeys(mixture, 1.0)
    amounts = np.zeros(len(KINDS))
    for name, share in shares.items():
        members = np.array([name in (kind.code, kind.name, kind.category) for kind in KINDS])
        if not members.any():
            known = ", ".join([*CATEGORIES, *(kind.name for kind in KINDS)])
            raise UsageError(f"The simulator has no '{name}'. It has: {known}.")
        if not 0 <= share < np.inf:
            raise UsageError(f"The share of '{name}' must be zero or more, not {share}.")
        amounts[members] += share / members.sum()
    return amounts * per_ml / amounts.sum() if amounts.any() else amounts
