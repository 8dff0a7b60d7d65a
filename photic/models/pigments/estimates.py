"""What every retrieval returns, and its form as table columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntFlag, auto
from typing import Protocol

import numpy as np

from photic.formats.table import Column
from photic.models.pigments.hplc import CONCENTRATION_UNITS, PIGMENTS, SIZES
from photic.models.pigments.spectra import Spectra


class Flag(IntFlag):
    """Stored as bits, so new ones go last."""

    PUBLISHED_COEFFICIENTS = auto()
    MISSING_BANDS = auto()
    BRIDGED_BANDS = auto()
    NEGATIVE_ABSORPTION = auto()
    NO_SIGNAL = auto()
    NO_SPLIT = auto()
    ASSUMED_ZERO_AT_715 = auto()
    RAISED_TO_ZERO = auto()
    SHAPE_FROM_CHLOROPHYLL = auto()


FLAGS = Column("retrieval_flags", "u2", flags=tuple(name.lower() for name in Flag.__members__))
UNFAMILIAR = Column("unfamiliar", "u1", description="1 if unlike what the coefficients were fitted on")
LINE_HEIGHT = Column("line_height", "f4", "m-1", "absorption line height at 676 nm, not unsmoothed")


@dataclass
class Estimates:
    """Concentrations in mg/m3, one column per name."""

    names: Sequence[str]
    values: np.ndarray
    low: np.ndarray
    high: np.ndarray
    """The 90 % interval; NaN for methods that give none."""
    unfamiliar: np.ndarray
    flags: np.ndarray

    def __getitem__(self, name: str) -> np.ndarray:
        return self.values[:, self.names.index(name)]

    def arrays(self) -> dict[str, np.ndarray]:
        """For the columns of `estimate_columns`."""
        parts = (("", self.values), ("_low", self.low), ("_high", self.high))
        named = {name + end: part[:, place] for end, part in parts for place, name in enumerate(self.names)}
        return {**named, UNFAMILIAR.name: self.unfamiliar, FLAGS.name: self.flags}


def estimate_columns(names: Sequence[str]) -> tuple[Column, ...]:
    described = {**PIGMENTS, **SIZES}
    values = [Column(name, "f4", CONCENTRATION_UNITS, described[name]) for name in names]
    bounds = [
        Column(f"{name}_{end}", "f4", CONCENTRATION_UNITS, f"{end} end of the 90 % interval of {name}")
        for name in names
        for end in ("low", "high")
    ]
    return (*values, *bounds, UNFAMILIAR, FLAGS)


def input_flags(spectra: Spectra, needed_nm: np.ndarray) -> np.ndarray:
    """What is wrong with each spectrum, within the range that a method reads."""
    first, last = np.searchsorted(spectra.wavelengths_nm, [needed_nm[0], min(needed_nm[-1], 700) + 1e-6])
    read = spectra.values[:, first:last]
    flags = np.where((read < 0).any(axis=1), Flag.NEGATIVE_ABSORPTION, 0).astype(FLAGS.dtype)
    is_bridged = ~np.isfinite(read).all(axis=1) if len(spectra.gappy_rows) else np.zeros(len(read), bool)
    lacking = spectra.rows_lacking(needed_nm)
    is_bridged[lacking] = False
    raise_flag(flags, is_bridged, Flag.BRIDGED_BANDS)
    raise_flag(flags, lacking, Flag.MISSING_BANDS)
    return flags


def raise_flag(flags: np.ndarray, rows: np.ndarray | bool, flag: Flag) -> None:
    """On rows given by index or by mask, or with a `bool` on all or none."""
    flags[rows] |= int(flag)


def has_flag(flags: np.ndarray, wanted: Flag) -> np.ndarray:
    """Which rows have any of these."""
    return flags & int(wanted) > 0


def explain_absence(flags: np.ndarray, is_absent: np.ndarray, reason: Flag) -> None:
    """Flag the rows that have no value and no reason for it yet."""
    is_explained = has_flag(flags, Flag.MISSING_BANDS | Flag.NO_SPLIT | Flag.NO_SIGNAL)
    raise_flag(flags, is_absent & ~is_explained, reason)


class Retrieval(Protocol):
    """A trained model, or published coefficients."""

    @property
    def names(self) -> Sequence[str]: ...

    @property
    def accepts_chlorophyll(self) -> bool: ...

    def describe(self, spectra: Spectra, *, has_tchla: bool = False) -> str:
        """In words, how such spectra are turned into results. Raises `PhoticError` if they cannot be."""

    def predict(self, spectra: Spectra, tchla: np.ndarray | None = None) -> Estimates:
        """`tchla` is measured chlorophyll, for methods that would otherwise estimate it first."""
