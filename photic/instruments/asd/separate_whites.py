"""White references saved as files of their own, as in a survey that alternates panel and target."""

import math
from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from photic.calibration.asd.quantities import stored_quantity
from photic.calibration.asd.white import interpolate_white
from photic.errors import PhoticError
from photic.formats.asd.spectrum import Spectrum

# Panel files this close together, with no target of theirs between them, are replicates of one reading.
_REPLICATE_S = 15


def _conditions(spectrum: Spectrum) -> Hashable:
    stored = stored_quantity(spectrum)
    ranging = repr(spectrum.ranging) if stored == "counts" else ""
    grid = (spectrum.wavelengths_nm[0], spectrum.wavelengths_nm[-1], len(spectrum.values))
    return spectrum.serial, spectrum.fore_optic_deg, stored, ranging, grid


def _are_replicates(first_s: float, next_s: float, targets_s: Sequence[float]) -> bool:
    has_target_between = bisect_right(targets_s, next_s) > bisect_left(targets_s, first_s)
    return first_s == next_s or (next_s - first_s <= _REPLICATE_S and not has_target_between)


class SeparateWhites:
    def __init__(self, whites: Iterable[Spectrum], targets: Iterable[Spectrum], max_age_s: float) -> None:
        self._max_age_s = max_age_s
        targets_s: dict[Hashable, list[float]] = defaultdict(list)
        for target in targets:
            if target.saved:
                insort(targets_s[_conditions(target)], target.saved_s)
        runs: dict[Hashable, list[list[Spectrum]]] = {}
        usable = (white for white in whites if white.saved and not white.is_saturated)
        for white in sorted(usable, key=lambda white: white.saved_s):
            alike = runs.setdefault(conditions := _conditions(white), [])
            if not alike or not _are_replicates(alike[-1][-1].saved_s, white.saved_s, targets_s[conditions]):
                alike.append([])
            alike[-1].append(white)
        self._readings = {
            conditions: [
                (float(np.mean([w.saved_s for w in run])), np.mean([w.values for w in run], axis=0))
                for run in alike
            ]
            for conditions, alike in runs.items()
        }

    def at(self, target: Spectrum) -> tuple[np.ndarray, float]:
        """The panel's signal when the target was saved, and the seconds to the nearest reading of it."""
        readings, now_s = self._readings.get(_conditions(target), []), target.saved_s
        if math.isnan(now_s) or stored_quantity(target) == "reflectance":
            raise PhoticError(
                f"{target.name} has no date, or is a reflectance already, so --white cannot apply."
            )
        after = bisect_right(readings, now_s, key=lambda reading: reading[0])
        near = [r for r in readings[max(after - 1, 0) : after + 1] if abs(r[0] - now_s) <= self._max_age_s]
        if not near:
            raise PhoticError(
                f"{target.name} has no white reference with its settings within {self._max_age_s:g} s."
            )
        (first_s, first), (last_s, last) = near[0], near[-1]
        white = first if len(near) == 1 else interpolate_white(first, last, now_s - first_s, last_s - now_s)
        return white, min(abs(now_s - first_s), abs(last_s - now_s))
