"""Names of species, sites and cores, which people type in more than one way."""

import unicodedata
from collections.abc import Iterable

import numpy as np


def _tidy(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", label).split())


def label_key(label: str) -> str:
    """Equal for labels that differ only in letter case, spacing or a final stop."""
    return _tidy(label).casefold().rstrip(".")


def first_spellings(labels: Iterable[str]) -> list[str]:
    """Labels of one key take the spelling that came first, exactly as it was typed."""
    first: dict[str, str] = {}
    return [first.setdefault(label_key(label), label) for label in labels]


def one_spelling(labels: np.ndarray) -> np.ndarray:
    """As `first_spellings`, with single spaces and plain characters."""
    return np.array([_tidy(label) for label in first_spellings(labels)], str)
