"""The commands that set a station up and run it."""

import shlex
import signal
import time
from pathlib import Path
from typing import Annotated

import typer

import photic
from photic.cli.console import log_to_terminal, note
from photic.cli.options import output_option

Config = Annotated[Path, typer.Argument(help="The station's TOML file.")]
Duration = Annotated[float | None, typer.Option(min=0, help="Stop after this many seconds.")]


def demo(
    only: Annotated[
        list[str] | None, typer.Option(metavar="KIND", help="pfsa, acs, specim or asd; repeatable.")
    ] = None,
    duration: Duration = None,
    data: Annotated[Path | None, typer.Option(help="Default: a new folder in photic-demo.")] = None,
    publish: Annotated[str | None, typer.Option(metavar="URL", help="Such as tcp://127.0.0.1:5740.")] = None,
    dashboard: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Such as 127.0.0.1:5780.")
    ] = None,
) -> None:
    """Run a simulated station, through the real drivers."""
    from photic.cli.live_view import live_view

    note("Starting the simulators. The first run compiles and trains, which takes up to a minute.")
    with photic.demo_station(only or (), data, publish=publish, dashboard=dashboard) as (config, _):
        with live_view() as attend:
            photic.run_station(config, duration_s=duration, attend=attend)
        topics = [topic for topic in photic.list_topics(config.parent) if not topic.endswith(".events")]
    print(f"The simulated data is in {config.parent}")
    if topics:
        print(f"Topics: {', '.join(topics)}")
        print(f"Try: photic export {_shell_word(config.parent)} --topic {topics[0]} -o table.csv")


def _shell_word(path: Path) -> str:
    return shlex.quote(path.as_posix())


def init(
    kinds: Annotated[list[str] | None, typer.Argument(help="pfsa, acs, specim, asd. Default: all.")] = None,
    output: Annotated[Path, output_option("The file to write.")] = Path("station.toml"),
) -> None:
    """Write a commented configuration."""
    path = photic.write_template(kinds or (), output)
    print(f"Wrote {path}. Fill in its addresses and files, then run: photic check {_shell_word(path)}")


def check(
    config: Config,
    devices: Annotated[bool, typer.Option(help="Try each device.")] = True,
    test_alert: Annotated[bool, typer.Option("--test-alert", help="Send one to each address.")] = False,
) -> None:
    """Validate a configuration, probe its devices and say how long the disk will last."""
    failures = []
    for finding in photic.check_station(config, devices=devices, test_alert=test_alert):
        print(f"{'ok    ' if finding.is_ok else 'FAILED'} {finding.subject}: {finding.detail}", flush=True)
        failures += [] if finding.is_ok else [finding.subject]
    if failures:
        raise photic.PhoticError(f"{config}: {', '.join(failures)} failed.")


def run(config: Config, duration: Duration = None) -> None:
    """Run a station, until Ctrl-C or SIGTERM."""
    log_to_terminal()
    photic.run_station(config, duration_s=duration)


def simulate(
    kind: Annotated[str, typer.Argument(help="pfsa, acs, specim or asd.")],
    folder: Annotated[Path, typer.Option(help="For its calibrations and models.")] = Path(
        "photic-simulators"
    ),
    duration: Duration = None,
) -> None:
    """Run one kind's simulators, and print the settings that reach them."""
    import tomli_w

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with photic.open_bench(kind, folder / kind.lower()) as bench:
            settings = {kind.lower(): {"simulated": True, **bench.settings}}
            print(tomli_w.dumps({"instruments": settings}), flush=True)
            note("Save that as station.toml, and run it. Ctrl-C stops the simulator.")
            while duration is None:
                time.sleep(3600)
            time.sleep(duration)
    except KeyboardInterrupt:
        return


def keys(
    folder: Annotated[Path, typer.Argument(help="Where the station's keys are, or will be.")],
    client: Annotated[str, typer.Option(help="A name for the client to add.")] = "operator",
) -> None:
    """Make the keys that listening on a network needs, or add a client."""
    path = photic.make_keys(folder, client)
    print(f"Set keys = '{folder.absolute()}' at the top of the configuration.")
    print(f"Move {path} to the client, in private, and pass it there as --key.")


def service(
    config: Config,
    output: Annotated[Path, output_option("The file to write.")] = Path("photic.service"),
    user: Annotated[str | None, typer.Option(help="Who runs it. Default: you.")] = None,
) -> None:
    """Write a systemd unit that keeps a station running."""
    from photic.formats.atomic import check_output, write_atomically

    check_output(output, [config])
    write_atomically(output, photic.systemd_unit(config, user).encode())
    print(f"Wrote {output}. To start it, now and at every boot:")
    print(f"  sudo systemctl enable --now {_shell_word(output.absolute())}")
