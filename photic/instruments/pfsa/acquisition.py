"""The digitiser's source: it reads the card, runs the trigger, and journals the pulses."""

import time

import numpy as np

from photic.calibration.analyser import load_calibration
from photic.drivers.digitisers.base import Digitiser, Overflow
from photic.dsp.pulse_trigger import Pulses, Trigger
from photic.instruments.base import Feed
from photic.pipelines.pfsa import records
from photic.pipelines.pfsa.detection import Detector, Wiring, stated_polarity
from photic.pipelines.pfsa.settings import PfsaSettings

_QUIET_RECORD_S = 0.25  # Without pulses, this much signal shares one record.


def card_wiring(card: Digitiser, settings: PfsaSettings) -> Wiring:
    polarity = stated_polarity(settings.detection) or load_calibration(settings.calibration).polarity
    scaling = (card.volts_per_count, card.offset_v, card.skew_samples)
    return Wiring(card.rate_hz, *scaling, card.clip_low, card.clip_high, polarity, card.count_step)


class Acquisition:
    """Turns one card's blocks into records."""

    def __init__(self, feed: Feed, wiring: Wiring, settings: PfsaSettings) -> None:
        self._feed, self._keeps_every_sample = feed, settings.keep_every_sample
        self._wiring = records.encode_wiring(wiring)
        # As replay will see it, so that the trigger finds the same pulses before the journal and after it.
        self._detector = Detector(records.decode_wiring(self._wiring), settings.detection)
        self._trigger: Trigger | None = None
        self._stamp = records.Stamp(0, 0)
        self._waiting: list[Pulses] = []
        self._recorded_sample = 0

    def take(self, block: np.ndarray, stamp: records.Stamp) -> None:
        self._stamp = stamp
        if self._keeps_every_sample:
            self._feed.record(records.SAMPLES, records.encode_samples(self._wiring, stamp, block))
            return
        self._trigger = self._trigger or self._detector.trigger(stamp.next_sample - len(block))
        found = self._trigger.feed(block)
        quiet_s = (stamp.next_sample - self._recorded_sample) / self._detector.wiring.rate_hz
        self._waiting += found
        if quiet_s >= _QUIET_RECORD_S or any(len(pulses.windows) for pulses in found):
            self._record()

    def interrupt(self) -> None:
        """The next block will not follow on from the last."""
        trigger, self._trigger = self._trigger, None
        self._waiting += trigger.finish() if trigger else []
        self._record()

    def _record(self) -> None:
        found, self._waiting = self._waiting, []
        if found:
            self._recorded_sample = self._stamp.next_sample
            payload = records.encode_windows(self._wiring, self._stamp, found, self._detector.margin)
            self._feed.record(records.WINDOWS, payload)


def acquire(feed: Feed, card: Digitiser, settings: PfsaSettings) -> None:
    acquisition = Acquisition(feed, card_wiring(card, settings), settings)
    try:
        while not feed.stopping:
            try:
                block = card.read()
            except Overflow as overflow:
                acquisition.interrupt()
                feed.gap("overflow", str(overflow), lost_samples=overflow.lost_frames)
            else:
                sampled_ns = round(-card.age_s * 1e9) + time.monotonic_ns()
                acquisition.take(block, records.Stamp(card.position, sampled_ns))
    finally:
        acquisition.interrupt()
