"""Pigments by name, their sums, size classes from diagnostic pigments, and a check of HPLC rows."""

from collections.abc import Mapping

import numpy as np

from photic.errors import PhoticError

PIGMENTS = {
    "tchla": "total chlorophyll a",
    "tchlb": "total chlorophyll b",
    "tchlc": "total chlorophyll c",
    "chlc12": "chlorophyll c1 + c2",
    "chlc3": "chlorophyll c3",
    "fuco": "fucoxanthin",
    "perid": "peridinin",
    "hex": "19'-hexanoyloxyfucoxanthin",
    "but": "19'-butanoyloxyfucoxanthin",
    "allo": "alloxanthin",
    "diadino": "diadinoxanthin",
    "zea": "zeaxanthin",
    "psc": "photosynthetic carotenoids",
    "ppc": "photoprotective carotenoids",
}
SIZES = {
    "tchla": PIGMENTS["tchla"],
    "micro": "chlorophyll a in cells over 20 µm",
    "nano": "chlorophyll a in cells of 2 to 20 µm",
    "pico": "chlorophyll a in cells under 2 µm",
}
CONCENTRATION_UNITS = "mg m-3"
FLOOR_MG_M3 = 0.001
"""A usual detection limit. Scores raise lower predictions to it, so that they have a logarithm."""
_MOST_TIMES_CHLOROPHYLL = 5
_MOST_DISAGREEMENT = 0.3

SUMS = {
    "tchlb": ("mvchlb", "dvchlb"),
    "tchlc": ("chlc12", "chlc3"),
    "psc": ("fuco", "hex", "but", "perid", "pras"),
    "ppc": ("abcar", "zea", "diadino", "diato", "allo"),
}

# Uitz et al. (2006): each pigment's weight, and its class as an index into micro, nano, pico.
DIAGNOSTIC = ("fuco", "perid", "hex", "but", "allo", "tchlb", "zea")
UITZ_WEIGHTS = np.array([1.41, 1.41, 1.27, 0.35, 0.60, 1.01, 0.86])
_CLASS_OF = np.eye(3)[[0, 0, 1, 1, 1, 2, 2]]

Pigments = Mapping[str, np.ndarray]
"""Concentrations in mg/m3 by name. Zero is below detection, and NaN is unknown."""


def with_sums(pigments: Pigments) -> dict[str, np.ndarray]:
    """Add the sums. Laboratories define PSC and PPC differently, so those are recomputed where possible."""
    result = dict(pigments)
    for name, parts in SUMS.items():
        if all(part in pigments for part in parts):
            total = np.sum([pigments[part] for part in parts], axis=0)
            given = pigments.get(name, total)
            first, second = (total, given) if name in ("psc", "ppc") else (given, total)
            result[name] = np.where(np.isnan(first), second, first)
    return result


def _diagnostic_matrix(pigments: Pigments) -> np.ndarray:
    if absent := [name for name in ("tchla", *DIAGNOSTIC) if name not in pigments]:
        raise PhoticError(f"Size classes from HPLC need {', '.join(absent)} as well. Add those columns.")
    return np.column_stack([pigments[name] for name in DIAGNOSTIC])


def diagnostic_sizes(pigments: Pigments, weights: np.ndarray = UITZ_WEIGHTS) -> np.ndarray:
    """(rows, 4): chlorophyll a, and its micro, nano and pico parts."""
    classes = _diagnostic_matrix(pigments) * weights @ _CLASS_OF
    with np.errstate(invalid="ignore"):
        shares = classes / classes.sum(axis=1, keepdims=True)
    return np.column_stack([pigments["tchla"], shares * pigments["tchla"][:, None]])


def fit_diagnostic_weights(pigments: Pigments) -> np.ndarray:
    """Regional weights, which best add up to chlorophyll a in relative terms. None is negative."""
    from scipy.optimize import nnls

    matrix, tchla = _diagnostic_matrix(pigments), pigments["tchla"]
    usable = np.isfinite(matrix).all(axis=1) & (tchla > 0)
    if usable.sum() < 3 * len(DIAGNOSTIC):
        raise PhoticError(f"Refitting the weights needs {3 * len(DIAGNOSTIC)} complete rows or more.")
    return nnls(matrix[usable] / tchla[usable, None], np.ones(usable.sum()))[0]


def disagrees_with_chlorophyll(pigments: Pigments) -> np.ndarray:
    """Rows whose accessory pigments differ from chlorophyll a by over 30 % of all pigment.

    That is the rule of Aiken et al. (2009). A row that lacks one of the four totals is not judged.
    """
    totals = ("tchlb", "tchlc", "psc", "ppc")
    if not all(name in pigments for name in ("tchla", *totals)):
        return np.zeros(len(next(iter(pigments.values()))), bool)
    tchla, accessory = pigments["tchla"], np.sum([pigments[name] for name in totals], axis=0)
    return np.abs(tchla - accessory) > _MOST_DISAGREEMENT * (tchla + accessory)


def check_same_units(pigments: Pigments) -> None:
    """No pigment is usually several times chlorophyll a, unless its column has other units."""
    for name, values in pigments.items():
        known = (values > 0) & (pigments["tchla"] > 0)
        ratio = np.median(values[known] / pigments["tchla"][known]) if known.any() else 0
        if ratio > _MOST_TIMES_CHLOROPHYLL:
            raise PhoticError(
                f"{name} is typically {ratio:.0f} times tchla, so their units differ. "
                f"Name each column's units, as in '{name} (ng/L)'."
            )
