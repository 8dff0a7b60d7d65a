"""`photic pfsa process`: a recorded signal in, a table of particles out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from photic.calibration.analyser import load_calibration
from photic.errors import PhoticError, UsageError
from photic.formats.fcs import write_fcs
from photic.formats.output import write_tables
from photic.formats.signals import open_signal
from photic.models.particles.classifier import load_classifier
from photic.pipelines.pfsa.arrays import Options, ParticleFinder
from photic.pipelines.pfsa.detection import CHANNELS
from photic.pipelines.pfsa.tally import Tally
from photic.progress import Progress, no_progress


@dataclass(frozen=True)
class Processed:
    """What `process` found."""

    tally: Tally
    channels: Sequence[str]
    polarity: int
    units: str
    counts: Mapping[str, int]
    """By label, if there is a model."""


def process(
    recording: Path | str,
    output: Path | str,
    *,
    rate_hz: float | None = None,
    calibration: Path | str | None = None,
    model: Path | str | None = None,
    channels: Sequence[str] = (),
    progress: Progress = no_progress,
    **options: Any,
) -> Processed:
    """Write the particles of a .npy, CSV or TDMS recording, of any length, as .csv, .h5 or .fcs.

    `channels` names or numbers I1, I2, I3, I4 and F; or the first four; or one, for intensity
    alone. A TDMS file may state its own rate. `options` are the other fields of `Options`.
    """
    analyser = load_calibration(calibration) if calibration else None
    classifier = load_classifier(model) if model else None
    for path, made in ((calibration, analyser), (model, classifier)):
        if made and made.simulated and not options.get("simulated"):
            raise PhoticError(
                f"{path} was made on a simulator, so it cannot be used for real data. "
                "If the recording is simulated too, add --simulated."
            )
    inputs = [Path(path) for path in (recording, calibration, model) if path]
    with open_signal(Path(recording), channels, CHANNELS, progress) as signal:
        given = Options(_settle_rate(rate_hz, signal.rate_hz, recording), **options)
        finder = ParticleFinder(signal.blocks, given, analyser, classifier, str(recording))
        write_tables(finder.tables(), output, inputs=inputs, writers={".fcs": write_fcs})
    counts = dict(zip(classifier.labels, finder.tally.counts.tolist(), strict=True)) if classifier else {}
    return Processed(finder.tally, signal.channels, finder.polarity, finder.conditions["units"], counts)


def _settle_rate(given_hz: float | None, stated_hz: float | None, recording: Path | str) -> float:
    if given_hz is None:
        if stated_hz is None:
            raise UsageError(f"{recording} does not state its sampling rate. Give it with --rate, in Hz.")
        return stated_hz
    if stated_hz and abs(given_hz / stated_hz - 1) > 0.01:
        raise UsageError(f"{recording} was sampled at {stated_hz:g} Hz, not {given_hz:g}. Leave out --rate.")
    return given_hz
