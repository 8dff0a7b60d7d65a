"""The `photic` command."""

import sys

from photic.cli import acs, asd, core, pfsa, pigments, station
from photic.cli.console import note
from photic.errors import PhoticError, UsageError, describe

app = station.app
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
