"""The ASD spectroradiometer from Python. Each `photic asd` command is one call here."""

from typing import TYPE_CHECKING

from photic.lazy import lazy_names

if TYPE_CHECKING:
    from photic.calibration.asd.water import PhycocyaninSettings, WaterSettings
    from photic.formats.asd.binary import parse_tail
    from photic.formats.asd.files import read_spectra, read_spectrum
    from photic.formats.asd.library import Library
    from photic.formats.asd.rho_table import look_up_rho
    from photic.formats.asd.spectrum import Spectrum
    from photic.instruments.asd.band_study import BandStudy, study_bands
    from photic.instruments.asd.indices import indices
    from photic.instruments.asd.outcome import Outcome
    from photic.instruments.asd.process import process
    from photic.instruments.asd.rrs import rrs
    from photic.instruments.asd.species import Training, classify, train
    from photic.models.species import SpeciesClassifier, load_species
else:
    __getattr__, __dir__ = lazy_names(__name__, __file__)

__all__ = [
    "BandStudy",
    "Library",
    "Outcome",
    "PhycocyaninSettings",
    "SpeciesClassifier",
    "Spectrum",
    "Training",
    "WaterSettings",
    "classify",
    "indices",
    "load_species",
    "look_up_rho",
    "parse_tail",
    "process",
    "read_spectra",
    "read_spectrum",
    "rrs",
    "study_bands",
    "train",
]
