"""Particle-size distributions as laboratories tabulate them: a column for each class, named by its size."""

import re
import unicodedata
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from photic.errors import PhoticError
from photic.formats.names import name_key
from photic.formats.text_table import TextTable
from photic.models.grain_size.samples import SizeClasses, folk_and_ward

_STATISTIC = re.compile(
    r"(?:fw)?(mean|mps|median|d50|sorting|skewness|kurtosis)(?:grain|particle)?(?:size)?(?:[uμ]m)?"
)
_FOLK_AND_WARD = {"mean": "mean_um", "mps": "mean_um", "median": "median_um", "d50": "median_um"}
_NUMBER, _UNIT = r"\d*\.?\d+(?:e[-+]?\d{1,2})?", r"[uμm]m|microns?|phi|φ"
_CLASS = re.compile(
    rf"(?:size|x)?(?P<prefix>{_UNIT})?_?(?P<side>[<≤>≥])?=?(?P<first>-?{_NUMBER})(?:{_UNIT})?"
    rf"(?:(?:[-\u2013_]|_?to_?)(?P<last>{_NUMBER}))?_?(?:{_UNIT})?"
)
_LEAST_CLASSES = 3
_LEAST_TOP_UM = 20.0
"""Bare numbers that end below this are millimetres or phi."""
_OPEN_SPAN = 2
"""An open class at either end is taken to span this factor."""
_ROUNDING = 0.01
"""How far percentages may be from their total, as a share of it."""


class _Class(NamedTuple):
    column: str
    size_um: float
    """Of a range, its upper end."""
    side: SizeClasses | None
    """Which end of the class that is, if the name says."""
    start_um: float | None
    """The lower end of a range."""


def size_statistic(table: TextTable, target: str, classes: SizeClasses) -> tuple[np.ndarray, str] | None:
    """Folk and Ward's statistic of that name for each row, and how the table was read.

    None if `target` names no such statistic, or the table has no size classes.
    """
    if not (named := _STATISTIC.fullmatch(name_key(target))):
        return None
    found = [size for name in table.names if (size := _size_class(table.source, name))]
    if len(found) < _LEAST_CLASSES:
        return None
    found, classes = _ordered(table, found, classes)
    sizes_um, amounts = np.array([c.size_um for c in found]), table.matrix([c.column for c in found])
    if len(negative := np.argwhere(amounts < 0)):
        raise table.error_at(negative[0, 0], found[negative[0, 1]].column, "is a negative amount.")
    reading = f"amounts per class, each named by its {classes} size"
    if any(size.start_um is not None for size in found):
        if start_um := found[0].start_um:  # An empty class below the first range gives it its lower end.
            sizes_um, amounts = np.append(start_um, sizes_um), np.pad(amounts, ((0, 0), (1, 0)))
    elif (finer := _undo_cumulation(amounts)) is not None:
        sizes_um, amounts, classes = np.append(sizes_um, _OPEN_SPAN * sizes_um[-1]), finer, "upper"
        reading = "cumulative shares finer than each size"
    elif (coarser := _undo_cumulation(amounts[:, ::-1])) is not None:
        sizes_um, amounts, classes = np.append(sizes_um[0] / _OPEN_SPAN, sizes_um), coarser[:, ::-1], "lower"
        reading = "cumulative shares coarser than each size"
    statistic = _FOLK_AND_WARD.get(named[1], named[1])
    note = (
        f"'{target}' is Folk and Ward's {statistic}, from {len(found)} columns ('{found[0].column}' to "
        f"'{found[-1].column}') read as {reading}."
    )
    return folk_and_ward(sizes_um, amounts, classes)[statistic], note


def _size_class(source: str, column: str) -> _Class | None:
    """From a name such as 3.9, `size_3.9`, `0.063 mm`, `2-4 µm`, `<2` or `>2000`."""
    name = re.sub(r"[\s()\[\]%]", "", unicodedata.normalize("NFKC", column).casefold()).replace(",", ".")
    if name == "pan":
        raise PhoticError(f"{source}: '{column}' has no size. Name each class by its range, such as 0-63.")
    if not (parts := _CLASS.fullmatch(name)):
        return None
    if "phi" in name or "φ" in name or parts["first"].startswith("-"):
        raise PhoticError(f"{source}: '{column}' is in phi. Name the size classes in µm or mm.")
    ends_um = sorted(float(end) * (1e3 if "mm" in name else 1) for end in parts.group("first", "last") if end)
    if len(ends_um) == 2:
        return _Class(column, ends_um[1], "upper", ends_um[0])
    if not ends_um[0]:
        raise PhoticError(f"{source}: '{column}' is no size. Name each class by its range, such as 0-63.")
    side: SizeClasses | None = None if not parts["side"] else "upper" if parts["side"] in "<≤" else "lower"
    return _Class(column, ends_um[0], side, None)


def _ordered(table: TextTable, found: list[_Class], usual: SizeClasses) -> tuple[list[_Class], SizeClasses]:
    """From fine to coarse, all named by the same end, and which end that is."""
    finest, *middle, coarsest = sorted(
        found, key=lambda c: (c.size_um, ("upper", None, "lower").index(c.side))
    )
    side = middle[0].side or usual
    if finest.side == "upper" and side == "lower":
        finest = finest._replace(size_um=finest.size_um / _OPEN_SPAN, side=side)
    if coarsest.side == "lower" and side == "upper":
        coarsest = coarsest._replace(size_um=coarsest.size_um * _OPEN_SPAN, side=side)
    found = [finest, *middle, coarsest]
    for finer, coarser in pairwise(found):
        if finer.size_um == coarser.size_um or (finer.side or side) != (coarser.side or side):
            raise PhoticError(
                f"{table.source}: the size classes '{finer.column}' and '{coarser.column}' overlap. "
                "Name each by its range, such as 2-4, and remove any sums."
            )
        if coarser.start_um is not None and not np.isclose(coarser.start_um, finer.size_um, rtol=0.1):
            raise PhoticError(
                f"{table.source}: the size class '{coarser.column}' does not start where '{finer.column}' "
                "ends. Remove any sums, and give a missing class a column of zeros."
            )
    if coarsest.size_um < _LEAST_TOP_UM and "m" not in coarsest.column.casefold():
        raise PhoticError(
            f"{table.source}: the size classes end at '{coarsest.column}', so they seem not to be in µm. "
            "Put the unit in their names, as in '0.063 mm'."
        )
    return found, side


def _undo_cumulation(amounts: np.ndarray) -> np.ndarray | None:
    """Shares per class, and lastly the rest, if every row rises and they do not add up to 1 or to 100."""
    highest = np.fmax.accumulate(amounts, axis=1)
    falls = highest - amounts > _ROUNDING * highest[:, -1:]
    totals = np.nansum(amounts, axis=1)
    are_shares = any(np.allclose(totals[totals > 0], whole, rtol=_ROUNDING) for whole in (1, 100))
    if falls.any() or are_shares:
        return None
    highest = np.nan_to_num(highest)
    whole = (1 if highest.max() <= 1 + _ROUNDING else 100) * (totals > 0)
    return np.diff(highest, axis=1, prepend=0, append=np.maximum(whole, highest[:, -1])[:, None])
