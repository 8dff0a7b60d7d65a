"""Spectra and pigments with their whereabouts, whatever files they came from."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from photic.errors import PhoticError, check_choice
from photic.formats.table import NO_TIME
from photic.models.pigments.choices import Meter, Quantity
from photic.models.pigments.spectra import QUANTITY_NAMES, Spectra

LABELS = {
    "id": ("id", "sample_id", "sample"),
    **{name: (name,) for name in ("cruise", "station", "cast", "direction", "qc")},
}
_FAILED_GRADES = ("4", "9", "4.0", "9.0")  # As a program that took the column for numbers writes them, too.
_UNKNOWN = {"U": "", "i": NO_TIME, "f": np.nan}


@dataclass(frozen=True)
class Reading:
    """What a file does not say for itself."""

    quantity: Quantity | None = None
    """Which absorption to use where a file has several, or what columns named by wavelength alone hold."""
    meter: Meter | None = None
    """By default `acs` if the wavelengths are those of an ac-s, and otherwise `bench`."""
    absorption_units: str | None = None
    pigment_units: str | None = None
    timezone: str | None = None

    def __post_init__(self) -> None:
        check_choice("quantity", self.quantity or "aph", Quantity)

    def kinds(self, *otherwise: Quantity) -> tuple[Quantity, ...]:
        """The kind of spectra that the user asked for or, without that, the others."""
        return (self.quantity,) if self.quantity else otherwise


@dataclass(frozen=True, eq=False)
class Samples:
    source: str
    rows: int
    absorption: dict[str, Spectra]
    """By quantity. Standard deviations are under the quantity's name and `_sd`."""
    pigments: dict[str, np.ndarray] = field(default_factory=dict)
    about: dict[str, np.ndarray] = field(default_factory=dict)
    """Whichever are known of the `LABELS`, time (ns), depth, latitude and longitude."""
    is_utc: bool = True
    has_time_of_day: bool = True
    simulated_by_source: dict[str, bool] = field(default_factory=dict)
    """For each file, whether any of its rows is marked as simulated."""
    bytes_per_row: float = 0.0
    """In the file, for showing progress."""

    @property
    def simulated(self) -> bool:
        return any(self.simulated_by_source.values())

    @property
    def ids(self) -> np.ndarray:
        if "id" in self.about:
            return self.about["id"]
        return np.arange(1, self.rows + 1).astype(f"U{len(str(self.rows))}")

    @cached_property
    def has_failed(self) -> np.ndarray:
        """Rows whose QARTOD grade, as `photic acs process` gives it, is fail or missing."""
        return np.isin(self.about["qc"], _FAILED_GRADES) if "qc" in self.about else np.zeros(self.rows, bool)

    def spectra(self, *kinds: Quantity) -> Spectra:
        """The first of these kinds that the file has."""
        if found := next((kind for kind in kinds if kind in self.absorption), None):
            return self.absorption[found]
        wanted = " or ".join(dict.fromkeys(QUANTITY_NAMES[kind] for kind in kinds))
        raise PhoticError(
            f"{self.source} has no {wanted} spectra. Name the columns like {kinds[-1]}_440 "
            "(aph, ap, or anw for total minus water), or give --quantity if they are bare wavelengths."
        )

    def take(self, rows: slice) -> "Samples":
        return replace(
            self,
            rows=len(range(self.rows)[rows]),
            absorption={name: spectra.take(rows) for name, spectra in self.absorption.items()},
            pigments={name: values[rows] for name, values in self.pigments.items()},
            about={name: values[rows] for name, values in self.about.items()},
        )

    def without_empty_columns(self) -> "Samples":
        """A band that is empty throughout was not measured, and methods must not count on it."""
        absorption = {}
        for name, spectra in self.absorption.items():
            if (kept := spectra.is_measured).all():
                absorption[name] = spectra
            elif kept.any():
                absorption[name] = replace(
                    spectra, wavelengths_nm=spectra.wavelengths_nm[kept], values=spectra.values[:, kept]
                )
        return replace(self, absorption=absorption)


def is_known(values: np.ndarray) -> bool:
    is_unknown = np.isnan(values) if values.dtype.kind == "f" else values == _UNKNOWN[values.dtype.kind]
    return not is_unknown.all()


def _stacked(parts: list[dict[str, np.ndarray]], lengths: list[int]) -> dict[str, np.ndarray]:
    """Every column that any part has. It is unknown in the others."""
    unknown = {name: _UNKNOWN[values.dtype.kind] for part in parts for name, values in part.items()}
    return {
        name: np.concatenate(
            [part.get(name, np.full(rows, filler)) for part, rows in zip(parts, lengths, strict=True)]
        )
        for name, filler in unknown.items()
    }


def check_alike(part: Samples, first: Samples, names: Iterable[str]) -> Samples:
    """The part, if those of its spectra can be read as one with the first's."""
    for name in names:
        if name not in part.absorption:
            raise PhoticError(
                f"{part.source} has other kinds of spectra than {first.source}. Give them apart."
            )
        if part.absorption[name].key != first.absorption[name].key:
            raise PhoticError(f"{part.source} has other wavelengths than {first.source}. Give them apart.")
    return part


def _measuring(name: str, parts: Sequence[Samples]) -> set[str]:
    return {part.source for part in parts if part.absorption[name].is_measured.any()}


def join(parts: Sequence[Samples]) -> Samples:
    """All their rows, with the kinds of spectra that they share."""
    if len(parts) == 1:
        return parts[0]
    first, lengths = (
        next((part for part in parts if part.absorption), parts[0]),
        [part.rows for part in parts],
    )
    shared = [name for name in first.absorption if all(name in part.absorption for part in parts)]
    sources = {part.source for part in parts}
    # A file may have the columns of a kind, and none of its values.
    shared = [name for name in shared if _measuring(name, parts) == sources] or shared
    for part in parts:
        check_alike(part, first, shared or first.absorption)
    absorption = {
        name: replace(
            first.absorption[name], values=np.vstack([part.absorption[name].values for part in parts])
        )
        for name in shared
    }
    dated = [part for part in parts if "time" in part.about]
    zoned = {part.is_utc: part.source for part in dated if part.has_time_of_day}
    if len(zoned) > 1:
        raise PhoticError(f"{zoned[True]} has time zones, and {zoned[False]} has none. Give --timezone.")
    others, simulated = len(sources) - 1, {part.source for part in parts if part.simulated}
    return Samples(
        parts[0].source + f" and {others} more" * (others > 0),
        sum(lengths),
        absorption,
        _stacked([part.pigments for part in parts], lengths),
        _stacked([part.about for part in parts], lengths),
        next(iter(zoned), all(part.is_utc for part in dated)),
        all(part.has_time_of_day for part in dated),
        {part.source: part.source in simulated for part in parts},
        sum(part.rows * part.bytes_per_row for part in parts) / max(sum(lengths), 1),
    )
