"""`photic pfsa`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from photic.cli import pfsa_calibrate, pfsa_models
from photic.cli.campaign import is_campaign, run_campaign
from photic.cli.console import Output, Scheduler, command_group, note, progress_bar
from photic.cli.options import comma_list, option

if TYPE_CHECKING:
    from photic.instruments.pfsa.processing import Processed

app = command_group("The polarized-scattering and fluorescence particle analyser.")


@app.command()
def process(
    recordings: Annotated[
        list[Path],
        typer.Argument(metavar="IN...", help="A .npy (n x 5), CSV or TDMS file of I1, I2, I3, I4 and F."),
    ],
    output: Output,
    rate: Annotated[float | None, option("Samples a second on each channel.")] = None,
    calibration: Annotated[Path | None, option("The matrix A: a calibration or a 4 x 4 CSV.")] = None,
    model: Annotated[Path | None, option("Label the particles with this classifier.")] = None,
    channels: Annotated[
        str | None,
        option("Five names or numbers, with commas; or four; or one, for intensity alone."),
    ] = None,
    volts_per_count: Annotated[float | None, option("The scale of samples that are not volts.")] = None,
    polarity: Annotated[Literal["auto", "positive", "negative"], option("Which way pulses go.")] = "auto",
    threshold: Annotated[float, option("In deviations of the filtered noise.")] = 5,
    release: Annotated[float, option("A pulse ends below this many deviations.")] = 1.5,
    least_threshold: Annotated[float, option("A floor under the threshold, in volts.")] = 0,
    trigger: Annotated[str, option("The channels whose sum the trigger watches.")] = "I1,I2,I3,I4,F",
    lowpass: Annotated[float | None, option("The cut-off in Hz; by default a tenth of the rate.")] = None,
    longest_pulse: Annotated[int, option("Pulses are cut off at this many samples.")] = 4096,
    peak_fraction: Annotated[float, option("Features use the samples above this share of I's peak.")] = 0.1,
    skew: Annotated[float, option("A multiplexed card's delay between channels, in samples.")] = 0,
    clip: Annotated[
        float | None, option("Where pulses clip, in the samples' units; else it is found.")
    ] = None,
    simulated: Annotated[
        bool, option("Mark the data so, and allow a simulator's model.", "--simulated")
    ] = False,
    scheduler: Scheduler = None,
) -> None:
    """Write the 38 features of a recording's particles. For several, put {name} in the output."""
    from photic.dsp.pulse_names import CHANNEL_COUNT
    from photic.errors import UsageError
    from photic.instruments.pfsa import processing
    from photic.pipelines.pfsa.detection import Detection
    from photic.settings import validate

    detection = {
        "polarity": polarity,
        "threshold_sigma": threshold,
        "release_sigma": release,
        "least_threshold_v": least_threshold,
        "trigger_channels": comma_list(trigger.upper()),
        "lowpass_hz": lowpass,
        "longest_pulse_samples": longest_pulse,
    }
    options: dict[str, Any] = {
        "rate_hz": rate,
        "calibration": calibration,
        "model": model,
        "channels": comma_list(channels),
        "detection": validate(Detection, detection, where="Detection", error_type=UsageError),
        "volts_per_count": volts_per_count,
        "skew_samples": [skew * position for position in range(CHANNEL_COUNT)],
        "clip_level": clip,
        "peak_fraction": peak_fraction,
        "simulated": simulated,
    }
    if len(recordings) > 1 or is_campaign(output, scheduler):
        run_campaign(processing.process, recordings, output, scheduler, **options)
        return
    with progress_bar("Finding particles") as progress:
        found = processing.process(recordings[0], output, progress=progress, **options)
    _report(found, output)


def _report(found: "Processed", output: Path) -> None:
    tally, direction = found.tally, "up" if found.polarity > 0 else "down"
    signal = f"{tally.live_s:.4g} s of channels {', '.join(found.channels)}"
    note(f"Wrote {tally.particles:,} particles to {output}, from {signal}.")
    note(
        f"Pulses go {direction} and fill {tally.busy_s / tally.live_s:.1%} of the time; "
        f"{tally.clipped:,} are clipped and {tally.coincident:,} coincident. "
        f"The noise is {tally.noise:.3g} {found.units}."
    )
    if found.counts:
        note("Labels: " + ", ".join(f"{label} {count:,}" for label, count in found.counts.items()) + ".")
    for line in found.notes:
        note(line)


pfsa_calibrate.register(app)
pfsa_models.register(app)
