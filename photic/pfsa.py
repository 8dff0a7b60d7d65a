"""The PFSA from Python. Each `photic pfsa` command is one call here."""

from typing import TYPE_CHECKING

from photic.lazy import lazy_names

if TYPE_CHECKING:
    from photic.calibration.analyser import load_calibration
    from photic.calibration.beads import load_beads
    from photic.dsp.pulse_names import FEATURE_NAMES
    from photic.formats.fcs import read_fcs
    from photic.formats.pax import read_pax_export
    from photic.instruments.pfsa.bead_runs import calibrate_beads
    from photic.instruments.pfsa.calibrating import Rig, calibrate, calibrate_from_table, rig_of_station
    from photic.instruments.pfsa.classifying import classify
    from photic.instruments.pfsa.processing import process
    from photic.instruments.pfsa.reporting import report
    from photic.instruments.pfsa.training import train
    from photic.models.particles.classifier import load_classifier
    from photic.models.particles.recipe import Recipe
    from photic.models.particles.training import fit_classifier
    from photic.pipelines.pfsa.arrays import Options, find_particles
    from photic.pipelines.pfsa.detection import Detection
    from photic.simulators.pfsa.recording import simulate
else:
    __getattr__, __dir__ = lazy_names(__name__, __file__)

__all__ = [
    "FEATURE_NAMES",
    "Detection",
    "Options",
    "Recipe",
    "Rig",
    "calibrate",
    "calibrate_beads",
    "calibrate_from_table",
    "classify",
    "find_particles",
    "fit_classifier",
    "load_beads",
    "load_calibration",
    "load_classifier",
    "process",
    "read_fcs",
    "read_pax_export",
    "report",
    "rig_of_station",
    "simulate",
    "train",
]
