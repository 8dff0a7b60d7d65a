"""The PFSA as a station's instrument."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from photic.drivers.digitisers.cards import open_digitiser
from photic.dsp.pulse_names import CHANNEL_COUNT
from photic.errors import UsageError
from photic.formats.fcs import write_fcs
from photic.formats.output import Writer
from photic.instruments.base import Command, Feed, Instrument, Session, Source
from photic.instruments.pfsa import alerts, sampling
from photic.instruments.pfsa.acquisition import acquire
from photic.pipelines.pfsa import records
from photic.pipelines.pfsa.assets import load_assets
from photic.pipelines.pfsa.detection import Detector, Wiring
from photic.pipelines.pfsa.measurer import measure
from photic.pipelines.pfsa.pipeline import PfsaPipeline
from photic.pipelines.pfsa.settings import PfsaSettings
from photic.settings import AssetFile, Settings

TEMPLATE = """\
[instruments.pfsa]
kind = "pfsa"
calibration = "analyser.h5"     # from `photic pfsa calibrate`, or a bare 4 x 4 CSV of the matrix A
# model = "algae.h5"            # from `photic pfsa train`; without it, features and no labels
# beads = "beads.h5"            # from `photic pfsa beads`; without it, no particles per mL
# detector_gains = [0.6, 0.6, 0.6, 0.6, 0.8]   # as set; files made at other gains are refused
interval_s = 10                 # how much signal each row of pfsa.intervals sums up
keep_every_sample = false       # true lets `reprocess` change the trigger, and costs 173 GB a day

[instruments.pfsa.detection]
polarity = "auto"               # "positive" or "negative"; "auto" follows the calibration
threshold_sigma = 5             # in deviations of the filtered noise
# lowpass_hz = 20000            # by default, a tenth of the sampling rate

"""

_DAY_S = 86_400
_PULSE_S = 0.4e-3
_PARTICLES_PER_S = (40, 800)  # About 1,000 and 20,000 per mL.
_PARTICLE_BYTES = 330  # Its row of results, its window's header and its margins.
_QUIET_BYTES_PER_S = 700


class Model(Settings):
    """Label particles with another model from now on. If its file is bad, the old one stays."""

    file: AssetFile


class Use(Settings):
    """Change calibrations, and the model with them, in one step. If a file is bad, nothing changes."""

    calibration: AssetFile | None = None
    beads: AssetFile | None = None
    model: AssetFile | None = None


class Pfsa(Instrument[PfsaSettings]):
    settings_type = PfsaSettings
    pipeline_type = PfsaPipeline
    template = TEMPLATE + sampling.TEMPLATE

    def __init__(self, settings: PfsaSettings) -> None:
        super().__init__(settings)
        self._sampling = sampling.Sampling(settings.pump)

    def sources(self) -> Mapping[str, Source]:
        return {records.SOURCE: self._read_card, **self._sampling.sources()}

    def _read_card(self, feed: Feed) -> None:
        with open_digitiser(self.settings.digitiser) as card:
            feed.connected(card.identity, rate_hz=card.rate_hz)
            with self._sampling.recording():
                acquire(feed, card, self.settings)

    def commands(self) -> Mapping[str, Command]:
        return {
            **self._sampling.commands(),
            "model": Command(Model, lambda session, given: self._use(session, Use(model=given.file)), True),
            "use": Command(Use, self._use, interrupts=True),
        }

    def _use(self, session: Session, given: Use) -> dict[str, Any]:
        if not (changes := given.model_dump(exclude_none=True)):
            raise UsageError("Name a file with --calibration, --beads or --model.")
        session.update_settings(**changes)
        assets = load_assets(self.settings)
        shown: dict[str, Any] = {name: getattr(assets, name).id for name in changes}
        return shown | ({"labels": list(assets.model.labels)} if assets.model and given.model else {})

    def warm_up(self) -> None:
        settings, ones, zeros = self.settings, np.ones(CHANNEL_COUNT), np.zeros(CHANNEL_COUNT)
        assets = load_assets(settings)
        wiring = Wiring(settings.digitiser.rate_hz, ones, zeros, zeros, clip_low=-1, clip_high=1, polarity=1)
        detector = Detector(wiring, settings.detection)
        one_pulse = np.zeros((1000, CHANNEL_COUNT), np.int16)
        one_pulse[500:520] = 30_000
        trigger = detector.trigger()
        extractor = detector.extractor(assets.calibration.upright_matrix, settings.peak_fraction)
        measure([*trigger.feed(one_pulse), *trigger.finish()], extractor, assets.model)

    def make_safe(self) -> None:
        self._sampling.make_safe()

    def acquisition_keys(self) -> frozenset[str]:
        keys = {"digitiser", "pump", "detector_gains", "keep_every_sample"}
        return frozenset(keys if self.settings.keep_every_sample else {*keys, "detection"})

    def bytes_per_day(self) -> tuple[float, float]:
        signal_bytes_per_s = 2 * CHANNEL_COUNT * self.settings.digitiser.rate_hz
        estimates = []
        for particles_per_s in _PARTICLES_PER_S:
            kept_share = 1 if self.settings.keep_every_sample else particles_per_s * _PULSE_S
            bytes_per_s = kept_share * signal_bytes_per_s + particles_per_s * _PARTICLE_BYTES
            estimates.append(_DAY_S * (bytes_per_s + _QUIET_BYTES_PER_S))
        return estimates[0], estimates[1]

    def alert_presets(self) -> Mapping[str, Mapping[str, Any]]:
        return alerts.presets(self.settings)

    def health_alerts(self) -> Mapping[str, Mapping[str, Any]]:
        return alerts.health(self.settings)

    def check_alert(self, stream: str, column: str) -> None:
        alerts.check_column(self.settings, column)

    @classmethod
    def export_writers(cls, metadata: Path | None, assets: Sequence[Path] = ()) -> Mapping[str, Writer]:
        return {".fcs": write_fcs}
