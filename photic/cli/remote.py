"""The commands that talk to a running station."""

import itertools
import json
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

import photic
from photic.cli.console import note, printable

StationName = Annotated[
    str | None,
    typer.Option(
        "--station",
        envvar="PHOTIC_STATION",
        help="Its data folder, configuration or tcp:// publishing address. Default: the only one running.",
    ),
]
Key = Annotated[Path | None, typer.Option(envvar="PHOTIC_KEY", help="A client's file from `photic keys`.")]
AsJson = Annotated[bool, typer.Option("--json", help="For programs.")]


def status(station: StationName = None, key: Key = None, as_json: AsJson = False) -> None:
    """Show each instrument's state, rates and losses, and the active alerts."""
    client = photic.Client(station, key=key)
    state = client.status()
    if as_json:
        print(json.dumps(state, indent=2))
        return
    from photic.cli.live_view import print_status

    print_status(state, client.dashboard_url)


def watch(
    topic: Annotated[str, typer.Argument(help="Such as pfsa.particles, or pfsa. Default: all.")] = "",
    station: StationName = None,
    key: Key = None,
    count: Annotated[int | None, typer.Option(min=1, help="Stop after this many messages.")] = None,
) -> None:
    """Print a line for each message, until Ctrl-C."""
    from photic.cli.live_view import message_line

    with suppress(KeyboardInterrupt), photic.subscribe(topic, station, key=key) as messages:
        if not messages.status:
            note("The station has not answered yet. Waiting; check its address, and whether it needs --key.")
        elif (instrument := topic.partition(".")[0]) not in ("", "station", *messages.status["instruments"]):
            known = ", ".join(messages.status["instruments"])
            raise typer.BadParameter(f"There is no instrument '{instrument}'. The station has: {known}.")
        for message in itertools.islice(messages, count):
            print(message_line(message), flush=True)


def send(
    instrument: Annotated[str, typer.Argument(help="Its name in the configuration.")],
    command: Annotated[
        list[str] | None, typer.Argument(help="The command and its options; `help` lists them.")
    ] = None,
    station: StationName = None,
    key: Key = None,
    wait: Annotated[bool, typer.Option(help="Wait for the command to end.")] = True,
    as_json: AsJson = False,
) -> None:
    """Run one of an instrument's commands, or `cancel` the one that runs."""
    client = photic.Client(station, key=key)
    if not command or command[0] == "help":
        _print_commands(client.commands(instrument))
        return
    try:
        result = client.send(instrument, *command, wait=wait, on_phase=lambda phase: note(f"{phase}..."))
    except KeyboardInterrupt:
        note(f"The command goes on. To stop it: photic send {instrument} cancel")
        raise
    if as_json:
        print(json.dumps(result))
        return
    for name, value in result.items():
        print(printable(f"{name}: {value:.6g}" if isinstance(value, float) else f"{name}: {value}"))
    note("Done." if wait else "Started.")


def _print_commands(commands: dict[str, Any]) -> None:
    for name, command in commands.items():
        print(f"{name}: {' '.join(command['help'].split())}")
        for argument in command["arguments"]:
            default = "" if argument["default"] in (None, "", []) else f" (default: {argument['default']})"
            required = " (required)" * argument["required"]
            print(f"    --{argument['name']:<18} {argument['help']}{required}{default}")
    print("cancel: Stop the command that is running.")


def acknowledge(
    alert: Annotated[str, typer.Argument(help="Its name, as `status` shows it.")],
    station: StationName = None,
    key: Key = None,
) -> None:
    """Stop an alert's reminders, until it rises to another level."""
    photic.Client(station, key=key).acknowledge(alert)
    print(f"Acknowledged {alert}.")


def reload(station: StationName = None, key: Key = None) -> None:
    """Apply the edited configuration, without stopping the unchanged instruments."""
    for change, names in photic.Client(station, key=key).reload().items():
        print(f"{change}: {', '.join(names) or 'none'}")
