"""The corrections, in their order, on spectra that know their water."""

import numpy as np

from photic.calibration.acs import gap
from photic.calibration.acs.corrections import ScatteringCorrection, WaterCorrection
from photic.dsp.acs_spectra import FAIL_RANGE
from photic.errors import PhoticError
from photic.formats.acs.device import Device
from photic.formats.table import Schema, Table
from photic.pipelines.acs import flags
from photic.pipelines.acs.blanks import Blanks
from photic.pipelines.acs.rows import Rows, size
from photic.pipelines.acs.settings import Processing
from photic.pipelines.acs.streams import notice
from photic.pipelines.base import State


def calibration_temperature_c(settings: Processing, device: Device) -> float:
    tcal_c = device.tcal_c if settings.tcal_c is None else settings.tcal_c
    if tcal_c is None and "temperature" in settings.corrections:
        raise PhoticError(
            f"{device.source} does not give tcal, the water's temperature at calibration. "
            "Use the meter's own device file, or give it with --tcal (in a station, tcal_c)."
        )
    return tcal_c or 0.0


class GapFinder:
    """Until the data show where the filter gap is, the spacing of the wavelengths stands in."""

    def __init__(self, wavelengths_nm: np.ndarray, configured: int | None) -> None:
        if configured is not None and configured > wavelengths_nm.shape[1] - 2:
            raise PhoticError(f"gap_index = {configured} is beyond this meter's last channel.")
        self.is_known = self._is_configured = configured is not None
        self.index = configured or gap.index_by_spacing(wavelengths_nm)
        self._candidates = gap.candidates(wavelengths_nm)
        self._seen = np.empty((0, 2, len(self._candidates)), "f4")

    def look(self, a: np.ndarray, c: np.ndarray) -> int:
        """How many of these spectra came before the gap was known."""
        if self.is_known:
            return 0
        held = len(self._seen)
        seen = np.concatenate([self._seen, gap.differences(a, c, self._candidates)])
        whole = len(seen) // gap.WINDOW_SPECTRA * gap.WINDOW_SPECTRA
        self._seen = seen[whole:]
        found = whole and gap.find_peak(seen[:whole].reshape(-1, gap.WINDOW_SPECTRA, *seen.shape[1:]))
        if not found:
            return len(a)
        self.is_known, self.index, self._seen = True, int(self._candidates[found[1]]), seen[:0]
        return (found[0] + 1) * gap.WINDOW_SPECTRA - held

    def state(self) -> State:
        return {
            "found": self.index if self.is_known and not self._is_configured else None,
            "seen": self._seen,
        }

    def restore(self, state: State) -> None:
        self._seen = state["seen"]
        if state["found"] is not None and not self._is_configured:
            self.is_known, self.index = True, state["found"]


class Corrector:
    def __init__(self, settings: Processing, device: Device, blank_schema: Schema) -> None:
        self._settings, self._device = settings, device
        tcal_c = calibration_temperature_c(settings, device)
        self._water = WaterCorrection(
            device.wavelengths_nm, tcal_c, settings.corrections, settings.gap_method
        )
        self.wavelengths_nm = self._water.wavelengths_nm
        self._scattering = ScatteringCorrection(
            self.wavelengths_nm, settings.scattering, settings.reference_nm, settings.fixed_share
        )
        self.gap = GapFinder(device.wavelengths_nm, settings.gap_index)
        self.blanks = Blanks(device, self._water, blank_schema)
        self._applied = (
            self.blanks if "blank" in settings.corrections else Blanks(device, self._water, blank_schema)
        )

    def __call__(self, rows: Rows, events: list[Table]) -> Rows:
        """The rows with `a` and `c` corrected, on one grid."""
        count, assumed_index = size(rows), self.gap.index
        assumed = self.gap.look(rows["a"], rows["c"]) if "gap" in self._settings.corrections else 0
        if assumed and self.gap.is_known:
            a_nm = self._device.wavelengths_nm[0, self.gap.index]
            detail = f"The filter gap follows channel {self.gap.index}, at {a_nm:g} nm."
            events.append(notice(rows["time"][assumed - 1], "gap_found", detail))
        spans = [(slice(assumed), assumed_index)] * (assumed > 0)
        spans += [(slice(assumed, None), self.gap.index)] * (assumed < count)
        parts = [self._remove_water(rows, span, index) for span, index in spans]
        a, c, gap_a, gap_c = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        is_assumed = np.arange(count) < assumed
        rows = rows | {
            "uncorrected_a": a,
            "c": c,
            "gap_a": gap_a,
            "gap_c": gap_c,
            "gap_index": np.where(is_assumed, assumed_index, self.gap.index),
            "flags": flags.mark(
                rows["flags"], gap_assumed=is_assumed, blank_subtracted=bool(self._applied.rows)
            ),
        }
        return self.remove_scattering(rows, bool(self._settings.residual_temperature))

    def _remove_water(self, rows: Rows, span: slice, gap_index: int) -> tuple[np.ndarray, ...]:
        blanks = self._applied.at(rows["time"][span], gap_index)
        values = rows["a"][span], rows["c"][span]
        return self._water(values, rows["temperature"][span], rows["salinity"][span], gap_index, *blanks)

    def blank_term(self, time_ns: int) -> np.ndarray:
        """What the blank adds to a and c at that time, as (2, 1, wavelengths)."""
        nothing, unknown = np.zeros((1, self._device.channels), "f4"), np.array([np.nan])
        rows = {
            "time": np.array([time_ns]),
            "a": nothing,
            "c": nothing,
            "temperature": unknown,
            "salinity": unknown,
        }
        return np.array(self._remove_water(rows, slice(None), self.gap.index)[:2])

    def remove_scattering(self, rows: Rows, with_residual_temperature: bool) -> Rows:
        """Make `a` from `uncorrected_a` and `c`."""
        a, c, marks = rows["uncorrected_a"], rows["c"], rows["flags"]
        error_c = np.full(len(a), np.nan, "f4")
        if with_residual_temperature:
            a, c, error_c = self._scattering.remove_residual_temperature(a, c)
        corrected = a
        if "scattering" in self._settings.corrections:
            corrected, fell_back = self._scattering(a, c)
            marks = flags.mark(marks, flat_scattering=fell_back)
        if self._settings.zero_small_negatives:
            corrected, c = (np.where((x < 0) & (x >= FAIL_RANGE[0]), 0, x) for x in (corrected, c))
        return rows | {
            "a": corrected,
            "uncorrected_a": a,
            "c": c,
            "residual_temperature": error_c,
            "flags": marks,
        }
