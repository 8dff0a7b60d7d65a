"""The ASD spectroradiometer at a station."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from photic.errors import PhoticError
from photic.formats.output import Writer
from photic.instruments.asd.archive import seabass_writers
from photic.instruments.asd.commands import FOLDER_COMMANDS, link_commands
from photic.instruments.asd.sources import Spectrometer, follow_folder
from photic.instruments.base import Command, Instrument, Source
from photic.pipelines.asd.pipeline import AsdPipeline
from photic.pipelines.asd.settings import AsdSettings

_REPLY_BYTES = 8860
_ROWS_BYTES = 30_000
_MEASUREMENTS_PER_DAY = 300
_NIGHT_S = 18 * 3600

TEMPLATE = """\
[instruments.asd]
# A FieldSpec 3 or 4, on Ethernet or Wi-Fi. Put in your instrument's address.
address = "tcp://HOST:8080"
# For a FieldSpec Pro or a HandHeld 2, follow the folder where its program saves, instead.
# folder = "C:/ASD/Data"

spectra = 30  # Averaged in each measurement.
scans = 10  # In each spectrum.
# shutter = false  # If it has none: cap the fibre, then send "dark".
# panel = "panel.txt"  # The white panel's certificate. Without it, reflectance is relative to the panel.
# model = "species.h5"  # From `photic asd train`.

# A bloom station: `aim` is your program that turns the fibre to the view named in PHOTIC_VIEW.
# plaque = "plaque.txt"  # The plaque's certificate, or a number such as 0.1.
# aim = ["/usr/local/bin/turn-fibre"]
# schedule = [{ command = "rrs", every_s = 900 }]
"""


class Asd(Instrument[AsdSettings]):
    settings_type = AsdSettings
    pipeline_type = AsdPipeline
    template = TEMPLATE

    def __init__(self, settings: AsdSettings) -> None:
        super().__init__(settings)
        self._spectrometer = Spectrometer(lambda: self.settings)

    def sources(self) -> Mapping[str, Source]:
        if self.settings.folder:
            return {"folder": partial(follow_folder, self.settings.folder)}
        return {"spectrometer": self._spectrometer.run}

    def commands(self) -> Mapping[str, Command]:
        return FOLDER_COMMANDS if self.settings.folder else link_commands(self._spectrometer)

    def make_safe(self) -> None:
        self._spectrometer.make_safe()

    def acquisition_keys(self) -> frozenset[str]:
        return frozenset(
            ("address", "folder", "spectra", "scans", "reference_scans", "shutter", "trigger", "aim")
        )

    def alert_presets(self) -> Mapping[str, Mapping[str, Any]]:
        # Measurements are minutes apart, and each is already an average.
        shared = {"stream": "indices", "units": "mg/m3", "average_s": 0, "no_data_s": _NIGHT_S}
        return {
            "phycocyanin": {**shared, "column": "phycocyanin", "above": {"watch": 30, "warning": 90}},
            "chlorophyll": {**shared, "column": "chlorophyll", "above": {"watch": 10, "warning": 50}},
        }

    def health_alerts(self) -> Mapping[str, Mapping[str, Any]]:
        return {
            name: {"stream": "spectra", "column": column, "above": 0.5}
            for name, column in (("saturation", "saturated"), ("cooler", "cooler_alarm"))
        }

    def check_alert(self, stream: str, column: str) -> None:
        if stream in ("rrs", "indices") and self.settings.plaque is None:
            raise PhoticError(f"'{column}' needs the plaque's reflectance. Set `plaque`.")

    def bytes_per_day(self) -> tuple[float, float]:
        usual = float(_MEASUREMENTS_PER_DAY * ((self.settings.spectra + 2) * _REPLY_BYTES + _ROWS_BYTES))
        return usual, usual

    @classmethod
    def export_writers(cls, metadata: Path | None, assets: Sequence[Path] = ()) -> Mapping[str, Writer]:
        return seabass_writers(metadata, logging.getLogger(__name__).warning)
