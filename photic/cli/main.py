"""The `photic` command."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

from photic.cli import acs, asd, core, pfsa, pigments, remote, station, stored
from photic.cli.console import command_group, note
from photic.errors import PhoticError, UsageError, describe
from photic.version import __version__

app = command_group("One daemon for aquatic optics. To see it work: photic demo")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"photic {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


app.command()(station.demo)
app.command()(station.init)
app.command()(station.check)
app.command()(station.run)
app.command()(remote.status)
app.command()(remote.watch)
app.command(context_settings={"ignore_unknown_options": True})(remote.send)
app.command()(remote.acknowledge)
app.command()(remote.reload)
app.command()(stored.export)
app.command()(stored.reprocess)
app.command()(station.simulate)
app.command()(station.keys)
app.command()(station.service)
app.add_typer(pfsa.app, name="pfsa")
app.add_typer(acs.app, name="acs")
app.add_typer(pigments.app, name="pigments")
app.add_typer(pigments.sizes_app, name="sizes")
app.add_typer(core.app, name="core")
app.add_typer(asd.app, name="asd")


def main(arguments: list[str] | None = None) -> None:
    # Libraries' objects live to the end, so searching them for garbage, at load and at exit, is wasted.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # On Windows, a pipe's code page lacks most alphabets.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(arguments, prog_name="photic")
    except (PhoticError, OSError) as error:
        note(f"photic: {describe(error)}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
