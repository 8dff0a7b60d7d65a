"""What a PFSA offers to alert on. The thresholds are starting points, which the operator confirms."""

from typing import Any

from photic.errors import PhoticError
from photic.models.particles.classifier import load_classifier
from photic.pipelines.pfsa.settings import PfsaSettings

_CYANOBACTERIA = "Cyanophyta"
_WHO_RECREATIONAL_CELLS_PER_ML = {"low_risk": 20_000, "moderate_risk": 100_000}
_NEED_MODEL = {"share", "share_low", "share_high", "counts", "unknown_share", "per_ml", "probability"}
_NEED_BEADS = {"particles_per_ml", "per_ml"}

Alerts = dict[str, dict[str, Any]]


def presets(settings: PfsaSettings) -> Alerts:
    labels = load_classifier(settings.model).labels if settings.model else ()
    alike = [label for label in labels if "cyano" in label.casefold()]
    common = {"stream": "intervals", "element": alike[0] if len(alike) == 1 else _CYANOBACTERIA}
    return {
        "cyanobacteria_share": {**common, "column": "share", "above": {"elevated": 0.25, "dominant": 0.5}},
        "cyanobacteria_concentration": {**common, "column": "per_ml", "units": "particles/mL"},
        "cyanobacteria_cells": {
            **common,
            "column": "per_ml",
            "units": "cells/mL",
            "above": _WHO_RECREATIONAL_CELLS_PER_ML,
        },
    }


def health(settings: PfsaSettings) -> Alerts:
    rules: Alerts = {
        "fouling": {"column": "noise_ratio", "above": 2, "persist_s": 1800},
        "saturation": {"column": "clipped_share", "above": 0.25, "average_s": 300},
    }
    if settings.pump and settings.pump.continuous:  # On a bench, still or clean water is no fault.
        rules["clogging"] = {"column": "rate_per_s", "below": 0.5, "persist_s": 900}
    if settings.model:
        rules["unknown_share"] = {
            "column": "unknown_share",
            "above": 0.35,
            "average_s": 600,
            "persist_s": 1800,
        }
    return {name: {"stream": "intervals", **rule} for name, rule in rules.items()}


def check_column(settings: PfsaSettings, column: str) -> None:
    if column in _NEED_MODEL and not settings.model:
        raise PhoticError(
            f"'{column}' needs a classifier. Make one with `photic pfsa train`, and set `model`."
        )
    if column in _NEED_BEADS and not settings.beads:
        raise PhoticError(f"'{column}' needs a bead calibration. Measure beads, and set `beads`.")
