"""Pigments from absorption spectra: the calls behind `photic pigments`."""

from photic.instruments.pigments.jobs import Jobs, read_match_ups
from photic.instruments.pigments.matching import Window
from photic.instruments.pigments.products import decompose, split
from photic.instruments.pigments.samples import Reading
from photic.models.pigments.method import Options
from photic.models.pigments.model import Model, load_model
from photic.models.pigments.optics import line_height
from photic.models.pigments.published import Published
from photic.models.pigments.spectra import Spectra
from photic.models.pigments.training import MatchUps

_jobs = Jobs("pigments")
train, predict, compare = _jobs.train, _jobs.predict, _jobs.compare

__all__ = [
    "MatchUps",
    "Model",
    "Options",
    "Published",
    "Reading",
    "Spectra",
    "Window",
    "compare",
    "decompose",
    "line_height",
    "load_model",
    "predict",
    "read_match_ups",
    "split",
    "train",
]
