"""A Specim line scanner with one or more cameras."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from photic.dsp import core_indices, reflectance, transforms
from photic.instruments.base import Command, Instrument, Source
from photic.instruments.specim.camera_source import CameraSource
from photic.instruments.specim.lumo_source import LumoSource
from photic.instruments.specim.scanning import Scanning
from photic.pipelines.specim.pipeline import SpecimPipeline
from photic.pipelines.specim.settings import LumoCamera, SpecimSettings

_TEMPLATE = """\
[instruments.specim]
# speed_mm_s = 4.0  # The stage's speed. Without a scale, profiles give line numbers and no depth.
# keep_scans_gb = 500  # Deletes the oldest scans past this size. By default nothing is deleted.

# One table for each camera. This one follows the folder in which Lumo records.
[instruments.specim.cameras.vnir]
driver = "lumo"
folder = "lumo"
# transect = [600, 1200]  # The samples that the profile averages; by default the middle third.
# core_samples = [150, 1620]  # The liner's inner edges.
# model = "size.h5"  # From `photic core train`.

# A PFD4K or SWIR camera, through the SpecSensor SDK:
# [instruments.specim.cameras.swir]
# driver = "specsensor"
# library = 'C:\\Program Files (x86)\\Specim\\SDKs\\SpecSensor\\2020_519\\bin\\x64\\SpecSensor.dll'
# profile = "SWIR3 with NI"
# calibration_pack = "swir.scp"
# features = { "Grabber.Channel" = "img0", "Camera.Channel" = "COM3" }
# rate_hz = 20
# exposure_ms = 8
# white_exposure_ms = 3

# An FX10e or FX17e, through Aravis:
# [instruments.specim.cameras.fx10]
# driver = "aravis"
# address = "192.0.2.10"
# rate_hz = 50
# exposure_ms = 15
"""


class Specim(Instrument[SpecimSettings]):
    settings_type = SpecimSettings
    pipeline_type = SpecimPipeline
    template = _TEMPLATE

    def __init__(self, settings: SpecimSettings) -> None:
        super().__init__(settings)
        self._sources: dict[str, CameraSource | LumoSource] = {
            name: LumoSource(name, camera, self._current)
            if isinstance(camera, LumoCamera)
            else CameraSource(camera, self._current)
            for name, camera in settings.cameras.items()
        }

    def _current(self) -> SpecimSettings:
        return self.settings

    def sources(self) -> Mapping[str, Source]:
        return self._sources

    def commands(self) -> Mapping[str, Command]:
        cameras = {name: source for name, source in self._sources.items() if isinstance(source, CameraSource)}
        return Scanning(cameras, self._current).commands() if cameras else {}

    def warm_up(self) -> None:
        """Loading a model has run its kernels already."""
        wavelengths_nm = 400.0 + 10 * np.arange(40)
        everything, plan = np.ones(40, bool), reflectance.copying_plan(np.arange(40))
        cube = reflectance.reflectance(np.ones((1, 40, 2), np.uint16), reflectance.unit_response(40, 2), plan)
        reflectance.neighbour_correlations(cube)
        spectra = reflectance.mean_spectra(cube, np.ones((1, 2), bool))
        if area := core_indices.bind_index("raba_410_560", wavelengths_nm, everything, everything):
            area(cube, core_indices.band_mean(cube, plan.sources))
        for camera in self.settings.cameras.values():
            transforms.transform(camera.transform, spectra, wavelengths_nm)

    def acquisition_keys(self) -> frozenset[str]:
        return frozenset({"reference_lines", "keep_scans_gb"})

    def health_alerts(self) -> Mapping[str, Mapping[str, Any]]:
        at_once = {"average_s": 0, "persist_s": 0, "no_data_s": None}
        return {"lost_lines": {"stream": "scans", "column": "lost", "above": 0.5, **at_once}}

    def bytes_per_day(self) -> tuple[float, float]:
        """Without the frames, which depend on the cores: `scan` checks the disk for those."""
        return 50e6, 50e6
