"""`photic pfsa calibrate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from photic.cli.console import note, print_table, progress_bar
from photic.cli.options import output_option
from photic.errors import PhoticError, UsageError

if TYPE_CHECKING:
    from photic.calibration.analyser import AnalyserCalibration


def register(app: typer.Typer) -> None:
    app.command()(calibrate)


def calibrate(
    output: Annotated[Path, output_option("The calibration to write, an .h5 file.")],
    table: Annotated[
        Path | None, typer.Argument(help="Saved readings: columns I1 to I4, and S0 to S3 or pax_file.")
    ] = None,
    config: Annotated[Path | None, typer.Option(help="Measure with this station's digitiser.")] = None,
    instrument: Annotated[str, typer.Option(help="The PFSA's name in --config.")] = "pfsa",
    pax: Annotated[str | None, typer.Option(help="The PAX1000's VISA address.")] = None,
    visa_library: Annotated[
        str, typer.Option(help="For the PAX: @py, or @ivi for an installed VISA.")
    ] = "@py",
    half_wave: Annotated[
        str | None, typer.Option(help="The plate's ELL14, as PORT or PORT@ADDRESS. Else you turn it.")
    ] = None,
    quarter_wave: Annotated[str | None, typer.Option(help="The same, for the quarter-wave plate.")] = None,
    swap: Annotated[
        bool, typer.Option("--swap", help="The PAX and the analyser take turns in the beam.")
    ] = False,
    wavelength: Annotated[float, typer.Option(min=1, help="The laser's, in nm.")] = 445,
    gains: Annotated[
        tuple[float, float, float, float, float] | None,
        typer.Option(help="With a table: the five detectors' gains, as in the station's detector_gains."),
    ] = None,
    full_scale: Annotated[
        float, typer.Option(help="With a table: the reading of a saturated detector.")
    ] = 10,
    simulate: Annotated[bool, typer.Option("--simulate", help="Rehearse on simulated devices.")] = False,
) -> None:
    """Fit the matrix A against a PAX1000: on the bench (--config, --pax), or from a TABLE of readings."""
    from photic.instruments.pfsa import calibrating

    if (table is not None) + (config is not None) + simulate != 1 or (config is None) != (pax is None):
        raise UsageError("Give a TABLE of readings, or --config with --pax, or --simulate.")
    if gains and table is None:
        raise UsageError("--gains goes with a TABLE. On the bench, set detector_gains in the configuration.")
    if table is not None:
        calibration = calibrating.calibrate_from_table(
            table, output, detector_gains=gains, full_scale_v=full_scale, wavelength_nm=wavelength
        )
    elif config is not None:
        devices = {
            "pax": pax,
            "visa_library": visa_library,
            "half_wave": half_wave,
            "quarter_wave": quarter_wave,
        }
        rig = calibrating.rig_of_station(config, instrument, **devices, swap=swap, wavelength_nm=wavelength)
        calibration = calibrating.calibrate(rig, output, _Terminal(), _count_states)
    else:
        calibration = _rehearse(output)
    _print_report(calibration, output)


class _Terminal:
    def confirm(self, question: str) -> bool:
        return self._ask(f"{question} Type yes to go on.").strip().lower() == "yes"

    def instruct(self, instruction: str) -> None:
        self._ask(f"{instruction} Then press Enter.")

    @staticmethod
    def _ask(prompt: str) -> str:
        note(prompt)
        try:
            return input()
        except EOFError:
            raise PhoticError(
                "A calibration needs a person at the terminal, to answer its questions."
            ) from None


def _count_states(done: float, total: float) -> None:
    """Lines, because a bar would overwrite the instructions."""
    note(f"Measured {done:g} of {total:g}.")


def _rehearse(output: Path) -> "AnalyserCalibration":
    from tempfile import TemporaryDirectory

    from photic.instruments.pfsa.calibrating import Rig, calibrate
    from photic.simulators.pfsa.rig import simulated_rig

    with (
        TemporaryDirectory() as folder,
        simulated_rig(Path(folder)) as bench,
        progress_bar("Calibrating") as bar,
    ):
        return calibrate(Rig(**bench.settings), output, bench, bar)


def _print_report(calibration: "AnalyserCalibration", output: Path) -> None:
    from photic.calibration.analyser_fit import MAX_HELD_OUT_ERROR, POOR_CONDITION_NUMBER

    details = calibration.details
    rows = [
        [name, *(f"{value:+.4f}" for value in row)]
        for name, row in zip("IQUV", calibration.matrix, strict=True)
    ]
    print_table(["A", "I1", "I2", "I3", "I4"], rows)
    print(
        f"Held-out error of q, u and v over {len(details['states'])} states: "
        f"RMS {details['held_out_rms_error']:.2%}, largest {details['held_out_max_error']:.2%} "
        f"(limit {MAX_HELD_OUT_ERROR:.0%})."
    )
    states, matrix = details["states_condition_number"], details["matrix_condition_number"]
    print(f"Condition numbers: the states {states:.2f}, A {matrix:.2f} (1.73 is the best).")
    if max(states, matrix) > POOR_CONDITION_NUMBER:
        note(f"Warning: a condition number over {POOR_CONDITION_NUMBER:g} magnifies noise.")
    mark = " (simulated)" if calibration.simulated else ""
    print(f"Wrote calibration {calibration.id}{mark} to {output}, from {details['readings_file']}.")
