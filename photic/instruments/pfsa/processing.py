"""`photic pfsa process`: a recorded signal in, a table of particles out."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from photic.calibration.analyser import load_calibration
from photic.dsp.pulse_names import CHANNELS
from photic.errors import PhoticError, UsageError
from photic.formats.fcs import write_fcs
from photic.formats.output import write_tables
from photic.formats.signals import open_signal
from photic.models.particles.classifier import load_classifier
from photic.pipelines.pfsa.arrays import Options, ParticleFinder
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
    notes: Sequence[str]
    """Reasons to doubt the result."""


def process(
    recording: Path | str,
    output: Path | str,
    *,
    rate_hz: float | None = None,
    calibration: Path | str | None = None,
    model: Path | str | None = None,
    channels: Sequence[str | int] = (),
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
    with open_signal(Path(recording), list(map(str, channels)), CHANNELS) as signal:
        given = Options(_settle_rate(rate_hz, signal.rate_hz, recording), **options)
        finder = ParticleFinder(signal, given, analyser, classifier)
        with closing(finder.tables(progress=progress)) as tables:  # Its threads must end before the file.
            write_tables(tables, output, inputs=inputs, writers={".fcs": write_fcs})
    counts = dict(zip(classifier.labels, finder.tally.counts.tolist(), strict=True)) if classifier else {}
    notes = [*signal.notes, *_doubts(finder)]
    return Processed(
        finder.tally, signal.channels, finder.polarity, finder.conditions["units"], counts, notes
    )


def _doubts(finder: ParticleFinder) -> Iterator[str]:
    tally = finder.tally
    if finder.is_polarity_doubtful:
        taken, other = ("up", "negative") if finder.polarity > 0 else ("down", "positive")
        yield (
            f"Pulses were taken to go {taken}, but the start of the recording does not bear that out. "
            f"If they go the other way, add --polarity {other}."
        )
    if tally.glowing_s:
        yield (
            f"For {tally.glowing_s:.3g} s the baseline was itself like pulses, or at the limit, so "
            "most particles were missed. If the sample was dense, dilute it."
        )
    if tally.unsettled_s:
        yield f"The baseline was lost for {tally.unsettled_s:.3g} s: a step, a bubble, or too dense a sample."


def _settle_rate(given_hz: float | None, stated_hz: float | None, recording: Path | str) -> float:
    if given_hz is None:
        if stated_hz is None:
            raise UsageError(f"{recording} does not state its sampling rate. Give it with --rate, in Hz.")
        return stated_hz
    if stated_hz and abs(given_hz / stated_hz - 1) > 0.01:
        raise UsageError(f"{recording} was sampled at {stated_hz:g} Hz, not {given_hz:g}. Leave out --rate.")
    return given_hz
