"""`photic acs`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from photic.cli.campaign import is_campaign, run_campaign
from photic.cli.console import (
    Output,
    Scheduler,
    Timezone,
    command_group,
    note,
    print_table,
    progress_bar,
    read_change,
)
from photic.cli.options import Metadata

app = command_group("The ac-s absorption and attenuation meter.")

Recordings = Annotated[list[Path], Argument(metavar="IN...", help="Recordings, or folders of them.")]
DeviceFile = Annotated[Path | None, Option(help="The meter's .dev file, or OOI's calibration CSV.")]
Ctd = Annotated[
    list[Path] | None,
    Option(
        "--ctd",
        "--tsg",
        metavar="PATH",
        help="A CTD's or TSG's log, .cnv file or table, or a folder; repeatable.",
    ),
]
CtdFields = Annotated[
    str | None, Option(help="A log line's values, such as temperature,conductivity,pressure.")
]
Start = Annotated[str | None, Option(help="The first packet's time, if the recording has no clock.")]
Tcal = Annotated[
    float | None, Option(help="The water's temperature at calibration, if the device file lacks it.")
]
Changes = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Any other setting, such as settle_total_s=90; repeatable."),
]


def _options(changes: list[str] | None = None, **named: Any) -> dict[str, Any]:
    options = {key: value for key, value in named.items() if value is not None}
    for key, value in map(read_change, changes or ()):
        table, _, inner = key.partition(".")
        options[table] = {**options.get(table, {}), inner: value} if table == "pigments" and inner else value
    return options


@app.command()
def process(
    recordings: Recordings,
    output: Output,
    device: DeviceFile = None,
    corrections: Annotated[
        str | None, Option(help="all (default), none, or some of gap,temperature,salinity,blank,scattering.")
    ] = None,
    scattering: Annotated[
        str | None,
        Option(
            help="proportional (default), flat, fixed, roettgers_flat, roettgers_proportional or blended."
        ),
    ] = None,
    reference_nm: Annotated[
        float | None, Option(help="Of the scattering correction.  [default: 715]")
    ] = None,
    ctd: Ctd = None,
    ctd_fields: CtdFields = None,
    gps: Annotated[
        list[Path] | None,
        Option(metavar="PATH", help="A log of NMEA sentences, a table or a folder; repeatable."),
    ] = None,
    temperature: Annotated[
        float | None, Option(help="The water's, in degrees C, where no CTD gives it.")
    ] = None,
    salinity: Annotated[float | None, Option(help="The water's, where no CTD gives it.")] = None,
    lag: Annotated[str | None, Option(help="Seconds from the CTD to the tubes, or auto.")] = None,
    blanks: Annotated[
        Path | None, Option(help="Pure-water blanks, from `photic acs blank` or a station.")
    ] = None,
    profile: Annotated[bool, Option("--profile", help="Find casts, and bin them by depth.")] = False,
    bin_m: Annotated[float | None, Option(help="The depth of a profile's bins.  [default: 1]")] = None,
    bin_s: Annotated[float | None, Option("--bin", "--bin-s", help="Bin by this many seconds.")] = None,
    switching: Annotated[
        str | None, Option(help="Subtract filtered periods: detect them, or go by the hourly schedule.")
    ] = None,
    valve: Annotated[Path | None, Option(help="A table of the valve's moves: time, valve.")] = None,
    product: Annotated[
        str | None, Option(help="spectra, bins, particulate, filtered, profiles, pigments or sizes.")
    ] = None,
    start: Start = None,
    timezone: Timezone = None,
    tcal: Tcal = None,
    metadata: Metadata = None,
    changes: Changes = None,
    scheduler: Scheduler = None,
) -> None:
    """Turn recordings into corrected spectra, bins or profiles, as .csv, .h5 or SeaBASS .sb.

    Recordings are joined in order of time. With {name} in the output, each has its own.
    """
    from photic.instruments.acs import files

    options = _options(
        changes,
        device=device,
        corrections=corrections,
        scattering=scattering and scattering.lower().replace("-", "_"),
        reference_nm=reference_nm,
        ctd=ctd,
        ctd_fields=ctd_fields,
        gps=gps,
        temperature_c=temperature,
        salinity=salinity,
        lag_s=lag,
        blanks=blanks,
        deployment="profile" if profile or bin_m is not None else None,
        bin_m=bin_m,
        bin_s=bin_s,
        switching=switching,
        valve=valve,
        start=start,
        timezone=timezone,
        tcal_c=tcal,
    )
    if is_campaign(output, scheduler):
        for line in files.check_options(options, product):
            note(line)
        run_campaign(
            files.process, recordings, output, scheduler, product=product, metadata=metadata, **options
        )
        return
    with progress_bar("Processing") as progress:
        report = files.process(
            recordings, output, product=product, metadata=metadata, progress=progress, **options
        )
    read = f"{report.spectra:,} spectra read and {report.damaged:,} damaged"
    note(f"{read}; {report.rows:,} rows of {report.product} written to {output}.")
    for ran in report.corrections:
        note(f"Corrections: {ran.replace('+', ', ')}.")
    for line in report.notes:
        note(line)


@app.command()
def blank(
    recordings: Recordings,
    output: Output,
    device: DeviceFile = None,
    temperature: Annotated[
        float | None, Option(help="The pure water's. By default, the meter's outer thermistor.")
    ] = None,
    max_noise: Annotated[float, Option(help="In 1/m: a blank that varies more is unsteady.")] = 0.005,
    max_offset: Annotated[float, Option(help="In 1/m: a blank that reads more is not pure water.")] = 0.2,
    start: Start = None,
    timezone: Timezone = None,
    tcal: Tcal = None,
    changes: Changes = None,
) -> None:
    """Reduce recordings of pure water to blanks, one each, and show the drift."""
    from photic.errors import UsageError
    from photic.instruments.acs.blanks import make_blanks
    from photic.pipelines.acs.blanks import BlankLimits, summarise_blank
    from photic.settings import validate

    given = {"temperature": temperature, "max_noise": max_noise, "max_offset": max_offset}
    limits = validate(BlankLimits, given, where="Options", error_type=UsageError)
    options = _options(changes, device=device, start=start, timezone=timezone, tcal_c=tcal)
    blanks = make_blanks(recordings, output, limits=limits, **options)
    shown = ("temperature", "noise", "drift_a_440", "drift_a_676", "drift_c_440", "drift_c_676")
    times = blanks["time"].view("M8[ns]").astype("M8[s]")
    rows = [
        (
            times[row],
            *map(summarise_blank(blanks, row).get, shown),
            f"rejected: {reason}" if reason else "accepted",
        )
        for row, reason in enumerate(blanks["reason"])
    ]
    print_table(("time", *shown, "verdict"), rows)
    if temperature is None:
        note(
            "The water's temperature is taken from the meter's outer thermistor. Give --temperature if known."
        )


@app.command()
def lag(
    recordings: Recordings,
    ctd: Ctd = None,
    device: DeviceFile = None,
    ctd_fields: CtdFields = None,
    start: Start = None,
    timezone: Timezone = None,
    changes: Changes = None,
) -> None:
    """Print the seconds that water takes from the CTD to the tubes, as the data show them."""
    from photic.instruments.acs.lag import estimate_lag

    options = _options(changes, device=device, ctd=ctd, ctd_fields=ctd_fields, start=start, timezone=timezone)
    with progress_bar("Comparing") as progress:
        lag_s = estimate_lag(recordings, progress=progress, **options)
    typer.echo(f"{lag_s:g}")


@app.command()
def plot(
    results: Annotated[list[Path], Argument(metavar="IN...", help="Spectra in a .csv, .h5 or SeaBASS file.")],
    output: Output,
    kind: Annotated[str | None, Option(help="spectra, profile or transect; by default, what suits.")] = None,
    scheduler: Scheduler = None,
) -> None:
    """Draw spectra, profiles or a transect. For several files, put {name} in the output."""
    from photic.instruments.acs import plots

    if len(results) > 1 or is_campaign(output, scheduler):
        run_campaign(plots.plot, results, output, scheduler, kind=kind)
    else:
        plots.plot(results[0], output, kind)


@app.command()
def example(folder: Annotated[Path, Argument(help="A new folder.")]) -> None:
    """Write a small simulated cruise, to try the other commands on."""
    from photic.simulators.acs.cruise import write_example

    write_example(folder)
    note(f"A simulated cast, three hours underway and two blanks are in {folder}.")
