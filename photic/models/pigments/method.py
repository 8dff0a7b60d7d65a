"""What a trainable method is given, and what it must offer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from photic.errors import PhoticError, check_choice
from photic.models.pigments.choices import Tuning
from photic.models.pigments.spectra import VISIBLE_NM, Spectra

Arrays = Mapping[str, np.ndarray]
FEWEST_ROWS = 10
MOST_KERNEL_ROWS = 5000
RED_PEAK_SPAN_NM = (664, 684)
# How many rows must have a band for it to be used, relative to the median band. Chlorophyll is worth more.
_LEAST_PRESENCE, _LEAST_RED_PRESENCE = 0.97, 0.8


class TooFewRows(PhoticError):
    """Too few match-ups are fit for training."""


@dataclass(frozen=True)
class Options:
    tuning: Tuning = "search"
    """Search for PLS's number of components and each pigment's Gaussian band, or take the paper's."""
    components: int | None = None
    """A fixed number for PLS."""
    bands_nm: tuple[float, ...] = ()
    """Train on these wavelengths only."""
    refit_weights: bool = False
    """Fit the diagnostic pigments' weights, where size classes would take those of Uitz et al. (2006)."""
    search_repeats: int = 100

    def __post_init__(self) -> None:
        check_choice("tuning", self.tuning, Tuning)


class Inputs(NamedTuple):
    spectra: Spectra
    """At the method's bands, and unsmoothed."""
    tchla: np.ndarray
    features: np.ndarray
    size: np.ndarray
    """The two results of `Shape.measure`."""

    def take(self, rows: np.ndarray) -> "Inputs":
        return Inputs(self.spectra.take(rows), self.tchla[rows], self.features[rows], self.size[rows])


class Fitted(NamedTuple):
    names: list[str]
    arrays: dict[str, np.ndarray]
    chosen: dict[str, Any]
    """Settings that the fit chose, for people to read."""


class Method(ABC):
    takes_chlorophyll = False
    """It was trained on HPLC chlorophyll, and predicts from an optical estimate unless given that."""
    takes_spectrum = True
    needs_peak = False
    """It cannot use a spectrum that `Shape` cannot measure."""

    def bands(self, spectra: Spectra) -> np.ndarray:
        """The wavelengths that a model will read: by default 1 nm steps, or the bands that most rows have."""
        if spectra.covers(VISIBLE_NM):
            return VISIBLE_NM
        own_nm, present = spectra.wavelengths_nm, np.isfinite(spectra.values).sum(axis=0)
        presence = present / max(np.median(present), 1)
        is_used = (own_nm >= VISIBLE_NM[0]) & (own_nm <= VISIBLE_NM[-1]) & (presence >= _LEAST_PRESENCE)
        is_red = (own_nm >= RED_PEAK_SPAN_NM[0]) & (own_nm <= RED_PEAK_SPAN_NM[1])
        if not (is_used & is_red).any():
            is_used |= is_red & (presence >= _LEAST_RED_PRESENCE)
        bands_nm = own_nm[is_used]
        if len(bands_nm) < 4:
            raise PhoticError(f"This method needs 4 visible bands that most of the spectra ({spectra}) have.")
        return bands_nm

    @abstractmethod
    def fit(self, inputs: Inputs, targets: Arrays, groups: np.ndarray | None, options: Options) -> Fitted:
        """Targets may hold NaN, but each has `FEWEST_ROWS` positive values."""

    @abstractmethod
    def predict(self, arrays: Arrays, inputs: Inputs) -> np.ndarray:
        """(rows, names)."""


def alike_columns(is_usable: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """(rows, columns) for each set of columns with the same usable rows, which can share the costly work."""
    sets: dict[bytes, list[int]] = {}
    for column, rows in enumerate(is_usable.T):
        sets.setdefault(rows.tobytes(), []).append(column)
    return [(np.flatnonzero(is_usable[:, columns[0]]), np.array(columns)) for columns in sets.values()]


def check_kernel_size(rows: int) -> None:
    if rows > MOST_KERNEL_ROWS:
        raise PhoticError(f"This method takes up to {MOST_KERNEL_ROWS} match-ups, not {rows}. Use fewer.")
