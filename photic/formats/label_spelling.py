"""Names of species, sites and cores, which people type in more than one way."""

import unicodedata

import numpy as np


def _tidy(label: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", label).split())


def label_key(label: str) -> str:
    """Equal for labels that differ only in letter case, spacing or a final stop."""
    return _tidy(label).casefold().rstrip(".")


def one_spelling(labels: np.ndarray) -> np.ndarray:
    """Labels of one key take the spelling that came first."""
    first: dict[str, str] = {}
    return np.array([first.setdefault(label_key(label), _tidy(label)) for label in labels], str)
