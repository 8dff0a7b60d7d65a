"""Sediment-core scans from Python. Each `photic core` command is one call here."""

from typing import TYPE_CHECKING

from photic.lazy import lazy_names

if TYPE_CHECKING:
    from photic.dsp.transforms import transform
    from photic.formats.envi import Cube, open_cube, write_cube
    from photic.instruments.specim.fuse import Fusion, fuse
    from photic.instruments.specim.info import info
    from photic.instruments.specim.predict import predict
    from photic.instruments.specim.process import Outcome, process
    from photic.instruments.specim.train import Trained, train
    from photic.instruments.specim.training_samples import SamplingOptions
    from photic.models.grain_size.model import CoreModel, load_model
    from photic.models.grain_size.samples import Samples, folk_and_ward
    from photic.models.grain_size.training import TrainingOptions, fit_model
    from photic.pipelines.specim.scan import Scan, ScanOptions, open_scan
else:
    __getattr__, __dir__ = lazy_names(__name__, __file__)

__all__ = [
    "CoreModel",
    "Cube",
    "Fusion",
    "Outcome",
    "Samples",
    "SamplingOptions",
    "Scan",
    "ScanOptions",
    "Trained",
    "TrainingOptions",
    "fit_model",
    "folk_and_ward",
    "fuse",
    "info",
    "load_model",
    "open_cube",
    "open_scan",
    "predict",
    "process",
    "train",
    "transform",
    "write_cube",
]
