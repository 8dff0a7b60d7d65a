"""Pure-water blanks: judging one, and interpolating the meter's drift between them."""

from collections.abc import Mapping

import numpy as np
from pydantic import Field

from photic.calibration.acs.corrections import WaterCorrection
from photic.dsp.resample import place_of
from photic.formats.acs.device import Device
from photic.formats.table import Column, Schema, Table
from photic.pipelines.acs import flags
from photic.pipelines.acs.rows import SECOND_NS, Rows, join, size, take
from photic.pipelines.acs.streams import own_grid_columns
from photic.settings import Settings

_LEAST_SPECTRA = 8


class BlankLimits(Settings):
    temperature: float | None = Field(None, ge=0, le=45)
    """Of the pure water, in degrees C. By default, the meter's outer thermistor is taken for it."""
    max_noise: float = Field(0.005, gt=0)
    """The most that a typical channel may scatter, or move from the first half to the second, in 1/m."""
    max_offset: float = Field(0.2, gt=0)
    """The most that pure water may read, on average over the spectrum, in 1/m."""


def blank_schema(time: Column, device: Device, attrs: Mapping[str, str]) -> Schema:
    columns = (
        time,
        Column("accepted", "u1", labels=("no", "yes")),
        Column("reason", "str", description="why it was rejected"),
        Column("device", "str", description="a hash of the calibration that it corrects"),
        Column("count", "u4"),
        Column("temperature", "f4", "degree_C"),
        Column("temperature_source", "u1", labels=("meter", "given")),
        Column("noise", "f4", "m-1", "a typical channel's standard deviation, in the worse tube"),
        Column("days_since_last", "f4", "day"),
        *own_grid_columns(device.wavelengths_nm, what=" of pure water, corrected for its temperature"),
        *own_grid_columns(device.wavelengths_nm, "drift_", " since the last blank, or else the factory"),
    )
    return Schema("blanks", columns, attrs=dict(attrs), essential=True)


class Blanks:
    """The accepted blanks of one calibration, in order of time."""

    def __init__(self, device: Device, water: WaterCorrection, schema: Schema) -> None:
        self._device, self._water, self.schema = device, water, schema
        self.rows: Rows = {}
        self._prepared: dict[int, np.ndarray] = {}

    def add(self, rows: Rows) -> None:
        """A blank that is already here, from a file or from the journal, counts once."""
        rows = join([self.rows, rows])
        if rows:
            self.rows = take(rows, np.unique(rows["time"] // SECOND_NS, return_index=True)[1])
        self._prepared = {}

    def at(self, time_ns: np.ndarray, gap_index: int) -> tuple[np.ndarray, np.ndarray]:
        """The blanks as `WaterCorrection` takes them, and each time's fractional index among them."""
        if not self.rows:
            return np.zeros((2, 1, self._device.channels), "f4"), np.zeros(len(time_ns))
        if gap_index not in self._prepared:
            rows = self.rows
            self._prepared[gap_index] = self._water.prepare_blanks(
                rows["offsets"], rows["temperature"], gap_index
            )
        return self._prepared[gap_index], place_of(time_ns, self.rows["time"])

    def judge(self, spectra: Rows, limits: BlankLimits, now_ns: int) -> Table:
        """Reduce measured spectra of pure water to a blank, and keep it if it is sound."""
        count = size(spectra)
        offsets, temperature_c, noise = np.full((2, self._device.channels), np.nan), np.nan, np.nan
        reason = f"only {count} spectra came. Check that the meter is running."
        time_ns = int(spectra["time"][count // 2]) if count else now_ns
        if count >= _LEAST_SPECTRA:
            values = np.array([spectra["a"], spectra["c"]], float)
            given_c = limits.temperature
            temperature_c = float(np.median(spectra["t_external"])) if given_c is None else given_c
            offsets = np.median(values, axis=1) - self._water.temperature_term(np.array([temperature_c]))[0]
            noise = np.median(values.std(axis=1), axis=1).max()
            reason = _find_fault(spectra["flags"], values, offsets, noise, limits)
        earlier = take(self.rows, self.rows["time"] < time_ns - SECOND_NS) if self.rows else {}
        drift = offsets - earlier["offsets"][-1] if size(earlier) else offsets
        if not reason:
            blank = {"time": [time_ns], "offsets": [offsets], "temperature": [temperature_c]}
            self.add({name: np.array(value) for name, value in blank.items()})
        return Table.of_row(
            self.schema,
            time=time_ns,
            accepted=not reason,
            reason=reason,
            device=self._device.id,
            count=count,
            temperature=temperature_c,
            temperature_source=limits.temperature is not None,
            noise=noise,
            days_since_last=(time_ns - earlier["time"][-1]) / 86_400e9 if size(earlier) else np.nan,
            a=offsets[0],
            c=offsets[1],
            drift_a=drift[0],
            drift_c=drift[1],
        )


def _find_fault(
    marks: np.ndarray, values: np.ndarray, offsets: np.ndarray, noise: float, limits: BlankLimits
) -> str:
    first, second = (np.median(half, axis=1) for half in np.array_split(values, 2, axis=1))
    trend = np.abs(np.median(second - first, axis=1)).max()
    offset = np.abs(offsets.mean(axis=1)).max()
    faults = {
        "the meter is in air. Fill both tubes.": flags.has(marks, "in_air").any(),
        "the meter is still warming up.": flags.has(marks, "warming_up").any(),
        "a channel gives no light, or the water's temperature is unknown.": not np.isfinite(offsets).all(),
        f"it is unsteady: channels scatter by {noise:.4f} 1/m. Clear the bubbles.": noise > limits.max_noise,
        f"it is unsteady: it moved by {trend:.4f} 1/m. Flush for longer.": trend > limits.max_noise,
        f"it reads {offset:.2f} 1/m, too much for pure water. Clean the tubes.": offset > limits.max_offset,
    }
    return next((fault for fault, is_so in faults.items() if is_so), "")


def summarise_blank(blanks: Table, row: int) -> dict[str, float]:
    """A few numbers for an operator: the drift since the last blank, and the whole offset."""
    summary = {"temperature": blanks["temperature"][row], "noise": blanks["noise"][row]}
    for column in ("drift_a", "drift_c", "a", "c"):
        wavelengths_nm = np.array(blanks.schema[column].axes[0].values)
        for nm in (440, 550, 676):
            summary[f"{column}_{nm}"] = np.interp(nm, wavelengths_nm, blanks[column][row])
    return {name: round(float(value), 4) for name, value in summary.items()}
