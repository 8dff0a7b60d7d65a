"""The `particles` stream, and `preview`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from photic.dsp.pulse_features import FeatureExtractor
from photic.dsp.pulse_trigger import Pulses
from photic.formats.table import TIME, Axis, Column, Schema, Table, View
from photic.pipelines.pfsa.assets import Assets
from photic.pipelines.pfsa.measurer import measure, particle_columns, provenance

_PERCENT = np.linspace(0, 100, 51)
_ALONG = (Axis.of("through_pulse", _PERCENT, "%"),)
PREVIEW = Schema(
    "preview",
    (
        TIME,
        Column("duration_ms", "f4", "ms"),
        Column("intensity", "f4", "V", axes=_ALONG),
        Column("fluorescence", "f4", "V", axes=_ALONG),
        *(Column(name, "f4", axes=_ALONG) for name in "quv"),
    ),
    (
        View("curves", "A recent pulse", ("intensity", "fluorescence")),
        View("curves", "Its polarization", ("q", "u", "v")),
    ),
    stored=False,
)


def particles_schema(assets: Assets, sample: Mapping[str, Any] | None) -> Schema:
    name, label = (sample["name"], sample["label"]) if sample else ("", "")
    columns = (
        TIME,
        *particle_columns("V", assets.calibration.id, assets.model),
        Column("sample", "i4", description="the number of its row in `samples`; 0 outside a sample"),
        Column("sample_name", "u1", labels=(name,)),
        Column("sample_label", "u1", labels=(label,)),
    )
    return Schema(
        "particles", columns, attrs=provenance(assets.settings.conditions(), assets.settings.simulated)
    )


def particles_table(
    schema: Schema,
    pulses: Pulses,
    extractor: FeatureExtractor,
    assets: Assets,
    times_ns: np.ndarray,
    sample: int,
) -> Table:
    arrays = measure([pulses], extractor, assets.model)
    only_label = np.zeros(len(times_ns), np.uint8)
    numbers = np.full(len(times_ns), sample, np.int32)
    arrays |= {"time": times_ns, "sample": numbers, "sample_name": only_label, "sample_label": only_label}
    return Table(schema, arrays)


def preview_table(trace: np.ndarray, time_ns: int, rate_hz: float, peak_fraction: float) -> Table:
    """The part of a pulse that its features describe. `trace` has the rows I, q, u, v and F."""
    used = np.flatnonzero(trace[0] > peak_fraction * trace[0].max())
    used = used if len(used) else np.arange(trace.shape[1])
    at = used[0] + _PERCENT / 100 * (used[-1] - used[0])
    names = ("intensity", "q", "u", "v", "fluorescence")
    curves = {name: np.interp(at, used, row[used]) for name, row in zip(names, trace, strict=True)}
    return Table.of_row(PREVIEW, time=time_ns, duration_ms=1e3 * (used[-1] - used[0] + 1) / rate_hz, **curves)
