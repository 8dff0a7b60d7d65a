"""Users' tables for training: spectra with measured values, or depth intervals with measured sizes."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from photic.errors import PhoticError
from photic.formats.label_spelling import one_spelling
from photic.formats.names import name_key
from photic.formats.simulated import SIMULATED, cells_say_simulated
from photic.formats.text_table import TextTable
from photic.instruments.specim.size_classes import size_statistic
from photic.models.grain_size.samples import Samples, SizeClasses

MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0}
TOP_DEPTHS = ("top", "depth top", "top depth")
"""The names that can mean nothing else."""
TOP_NAMES = (*TOP_DEPTHS, "from", "depth from", "upper", "upper depth", "start")
_BOTTOM_DEPTHS = ("bottom", "depth bottom", "bottom depth")
BOTTOM_NAMES = (*_BOTTOM_DEPTHS, "to", "depth to", "lower", "lower depth", "base", "end")
_SPECTRA_PREFIXES = ("", "reflectance", "refl", "r", "x", "nm", "wl", "spc")
_MOST_FRACTION, _MOST_PERCENT = 1.5, 150.0
"""Of a table's typical reflectance."""


def with_units(names: tuple[str, ...]) -> list[str]:
    return [f"{name} {unit}".strip() for name in names for unit in (*MM_PER_UNIT, "")]


def read_spectra(table: TextTable) -> tuple[np.ndarray, np.ndarray]:
    """Wavelengths in nm, and rows of reflectance in the table's own unit."""
    for prefix in _SPECTRA_PREFIXES:
        wavelengths_nm, spectra = table.spectra(prefix)
        if len(wavelengths_nm) >= 3 and wavelengths_nm[0] >= 100:
            if not len(table):
                raise PhoticError(f"{table.source} has a header and no rows.")
            return wavelengths_nm, spectra
    raise PhoticError(
        f"{table.source} has no spectra: columns named by wavelength, such as 400 or reflectance_400."
    )


def full_scale(spectra: np.ndarray, source: str) -> float | None:
    """100 for percent, and 1 for fractions; None without values. Scans are always fractions."""
    if not len(known := spectra[np.isfinite(spectra)]):
        return None
    typical = np.median(known, overwrite_input=True)
    if typical > _MOST_PERCENT:
        raise PhoticError(
            f"{source} has spectra of about {typical:.0f}. Give reflectance, as a fraction or in percent."
        )
    return 100 if typical > _MOST_FRACTION else 1


def _names(table: TextTable, *aliases: str) -> np.ndarray | None:
    column = table.find(*aliases)
    return None if column is None else table.text(column)


def _cores(table: TextTable) -> np.ndarray | None:
    """Each under its first spelling: a core split by letter case would be held out against itself."""
    names = _names(table, "core", "lake")
    return None if names is None else one_spelling(names)


def spectra_samples(table: TextTable, target: str) -> Samples:
    """Rows are ordered by the columns `core` and `depth`, if there are such; a `sample` groups patches."""
    wavelengths_nm, spectra = read_spectra(table)
    spectra /= full_scale(spectra, table.source) or 1
    values, rows = table.numbers(table.require(target)), np.arange(len(table))
    cores, names = _cores(table), _names(table, "sample", "sample id")
    cores = np.full(len(table), "") if cores is None else cores
    first_rows = rows
    if names is not None:
        keys = np.char.add(np.char.add(cores, "\n"), np.where(names == "", np.char.mod("\n%d", rows), names))
        _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
        first_rows = firsts[inverse]
    depth = table.find(*with_units(("depth", *TOP_DEPTHS)))
    depths = table.numbers(depth)[first_rows] if depth and depth in table.numeric_names() else rows * 0
    order = np.lexsort((first_rows, depths, cores))
    sample = np.empty(len(table), int)
    sample[order] = np.cumsum(np.diff(first_rows[order], prepend=-1) != 0)
    marks = _names(table, SIMULATED.name)
    simulated = marks is not None and cells_say_simulated(marks)
    return Samples(wavelengths_nm, spectra, values, sample, cores, simulated=simulated)


@dataclass(frozen=True)
class Intervals:
    top_mm: np.ndarray
    bottom_mm: np.ndarray
    values: np.ndarray
    cores: np.ndarray
    scans: dict[str, Path]
    """By core, from the table's own `scan` column."""
    notes: list[str]


def read_intervals(table: TextTable, target: str, depth_unit: str | None, classes: SizeClasses) -> Intervals:
    top_mm, bottom_mm = (_depths_mm(table, names, depth_unit) for names in (TOP_NAMES, BOTTOM_NAMES))
    values, notes = _measured(table, target, classes)
    for names, depths_mm in ((TOP_NAMES, top_mm), (BOTTOM_NAMES, bottom_mm)):
        if len(bad := np.flatnonzero(np.isfinite(values) & ~np.isfinite(depths_mm))):
            raise table.error_at(
                bad[0], table.require(*with_units(names)), "is no depth. Give one, or remove the row."
            )
    if len(bad := np.flatnonzero(np.isfinite(values) & ~(bottom_mm > top_mm))):
        raise table.error_at(
            bad[0], table.require(*with_units(BOTTOM_NAMES)), "is not below the interval's top."
        )
    paths = _names(table, "scan")
    if (cores := _cores(table)) is None:
        cores = np.full(len(table), "") if paths is None else paths
    scans: dict[str, Path] = {}
    for row, path in enumerate([] if paths is None else paths.tolist()):
        found = Path(table.source).parent / path.replace("\\", "/")
        if path and scans.setdefault(str(cores[row]), found) != found:
            raise table.error_at(
                row, "scan", "is a second scan of this core. Give each section a name of its own."
            )
    return Intervals(top_mm, bottom_mm, values, cores, scans, notes)


def _depths_mm(table: TextTable, names: tuple[str, ...], given_unit: str | None) -> np.ndarray:
    if (column := table.find(*with_units(names))) is None:
        raise PhoticError(
            f"{table.source} needs the depth of each sample's {names[0]}, as {names[0]}_cm or {names[0]}_mm."
        )
    in_name = [unit for name in names for unit in MM_PER_UNIT if name_key(name + unit) == name_key(column)]
    unit = name_key(in_name[0] if in_name else table.units.get(column) or given_unit or "")
    if unit not in MM_PER_UNIT:
        raise PhoticError(
            f"{table.source} does not say the unit of '{column}'. Name it {names[0]}_cm or {names[0]}_mm, "
            "or give --depth-unit."
        )
    return (table.numbers(column) * MM_PER_UNIT[unit]).round(6)


def _measured(table: TextTable, target: str, classes: SizeClasses) -> tuple[np.ndarray, list[str]]:
    """The target's column or, failing that, the statistic of that name from each row's size distribution."""
    if not table.find(target) and (reduced := size_statistic(table, target, classes)):
        return reduced[0], [reduced[1]]
    return table.numbers(table.require(target)), []
