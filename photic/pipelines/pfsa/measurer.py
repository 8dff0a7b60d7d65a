"""From pulses to particles: features by a calibration, and labels by a model."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from photic.dsp.pulse_features import FeatureExtractor
from photic.dsp.pulse_names import FEATURE_NAMES, FLAG_NAMES, SHAPE_NAMES, TRIGGER_CONDITIONS
from photic.dsp.pulse_trigger import Pulses
from photic.errors import PhoticError
from photic.formats.bundle import check_conditions
from photic.formats.record import encode_json
from photic.formats.table import Column

if TYPE_CHECKING:
    from photic.models.particles.classifier import Classifier

_MEANS = {
    "i_mean": "mean intensity",
    "q_mean": "sum of Q over sum of I",
    "u_mean": "sum of U over sum of I",
    "v_mean": "sum of V over sum of I",
    "dop": "degree of polarization",
    "f_mean": "mean fluorescence",
}
_SHAPES = (
    "peak-to-peak",
    "variance",
    "standard deviation",
    "root mean square",
    "skewness",
    "kurtosis",
    "waveform factor",
    "clearance factor",
)


@functools.cache
def _feature_columns(units: str) -> tuple[Column, ...]:
    described = _MEANS | {
        f"{signal.lower()}_{name}": f"{text} of {signal}"
        for signal in "Iquv"
        for name, text in zip(SHAPE_NAMES, _SHAPES, strict=True)
    }
    scaled = dict.fromkeys(("i_mean", "f_mean", "i_peak", "i_std", "i_rms"), units) | {"i_var": f"{units}2"}
    return tuple(Column(name, "f4", scaled.get(name, ""), described[name]) for name in FEATURE_NAMES)


def particle_columns(units: str, calibration_id: str, model: Classifier | None) -> tuple[Column, ...]:
    """The columns that `measure` fills."""
    columns = [
        Column("start_sample", "i8", description="the pulse's first sample"),
        Column("n_samples", "i4", description="the pulse's length"),
        *_feature_columns(units),
        Column("flags", "u1", flags=FLAG_NAMES),
    ]
    if model:
        columns += [
            Column("label", "u1", labels=model.labels),
            Column("probability", "f4", description="that the label is right"),
            Column("model", "u1", description="the model's id", labels=(model.id,)),
        ]
    return (
        *columns,
        Column("calibration", "u1", description="the calibration's id", labels=(calibration_id,)),
    )


def provenance(conditions: Mapping[str, Any], simulated: bool) -> dict[str, str]:
    return {"simulated": str(simulated).lower(), "conditions": encode_json(conditions).decode()}


def accept_model(model: Classifier, conditions: Mapping[str, Any], simulated: bool) -> Classifier:
    """Bind a model to the 38 features, or say why it does not suit this data."""
    if model.simulated and not simulated:
        raise PhoticError(
            f"Model {model.id} was trained on a simulator, so it cannot label real particles. "
            "Train one on this instrument's samples with: photic pfsa train"
        )
    if (model.conditions.get("units"), conditions.get("units")) == ("V", "counts"):
        raise PhoticError(
            f"Model {model.id} takes volts, but these samples are counts. Give their scale with "
            "--volts-per-count; 1 leaves the numbers as they are."
        )
    shaping = {name: value for name, value in conditions.items() if name not in TRIGGER_CONDITIONS}
    check_conditions(model.conditions, shaping, f"Model {model.id}")
    return model.for_columns(FEATURE_NAMES)


def measure(
    batches: Sequence[Pulses],
    extractor: FeatureExtractor,
    model: Classifier | None,
    absent: Sequence[str] = (),
) -> dict[str, np.ndarray]:
    """`absent` names the features whose channels were not recorded."""
    features, flags = extractor.measure(*batches)
    for name in absent:
        features[FEATURE_NAMES.index(name)] = np.nan
    only_id = np.zeros(len(flags), np.uint8)
    arrays = {
        "start_sample": np.concatenate([pulses.windows["start"] for pulses in batches]),
        "n_samples": np.concatenate([pulses.windows["length"] for pulses in batches]),
        **dict(zip(FEATURE_NAMES, features, strict=True)),
        "flags": flags,
        "calibration": only_id,
    }
    if model:
        arrays["label"], arrays["probability"] = model.predict(features.T)
        arrays["model"] = only_id
    return arrays
