"""The `photic` command."""

import sys

from photic.cli import acs, asd, core, pfsa, pigments, remote, station, stored
from photic.cli.console import command_group, note
from photic.errors import PhoticError, UsageError, describe

app = command_group("One daemon for aquatic optics. To see it work: photic demo")
for command in (station.demo, station.init, station.check, station.run, remote.status, remote.watch):
    app.command()(command)
app.command(context_settings={"ignore_unknown_options": True})(remote.send)
for command in (remote.acknowledge, remote.reload, stored.export, stored.reprocess):
    app.command()(command)
for command in (station.simulate, station.keys, station.service):
    app.command()(command)
app.add_typer(pfsa.app, name="pfsa")
app.add_typer(acs.app, name="acs")
app.add_typer(pigments.app, name="pigments")
app.add_typer(pigments.sizes_app, name="sizes")
app.add_typer(core.app, name="core")
app.add_typer(asd.app, name="asd")


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="photic")
    except (PhoticError, OSError) as error:
        note(f"photic: {describe(error)}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
