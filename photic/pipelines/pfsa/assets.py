"""The calibrations and the model that settings name, loaded and checked against those settings."""

from dataclasses import dataclass

from photic.calibration.analyser import AnalyserCalibration, load_calibration
from photic.calibration.beads import BeadCalibration, load_beads
from photic.models.particles.classifier import Classifier, load_classifier
from photic.pipelines.pfsa.measurer import accept_model
from photic.pipelines.pfsa.settings import PfsaSettings


@dataclass(frozen=True)
class Assets:
    settings: PfsaSettings
    calibration: AnalyserCalibration
    model: Classifier | None
    beads: BeadCalibration | None


def load_assets(settings: PfsaSettings) -> Assets:
    conditions, simulated = settings.conditions(), settings.simulated
    calibration = load_calibration(settings.calibration)
    calibration.check({"detector_gains": settings.detector_gains}, simulated=simulated)
    model = accept_model(load_classifier(settings.model), conditions, simulated) if settings.model else None
    beads = load_beads(settings.beads) if settings.beads else None
    if beads:
        beads.check(conditions | {"peak_fraction": None}, simulated=simulated)  # That changes no count.
    return Assets(settings, calibration, model, beads)
