"""The commands that work on a station's data folder."""

from pathlib import Path
from typing import Annotated

import typer

import photic
from photic.cli.console import Scheduler, Timezone, note, progress_bar, read_change
from photic.cli.options import Metadata, output_option
from photic.errors import UsageError

Data = Annotated[Path, typer.Argument(help="The station's data folder.")]


def export(
    data: Data,
    output: Annotated[Path | None, output_option("Its extension picks the format.")] = None,
    topic: Annotated[str, typer.Option(help="Such as pfsa.particles. Without it, they are listed.")] = "",
    start: Annotated[str | None, typer.Option(help="The first time to include; UTC unless it says.")] = None,
    end: Annotated[str | None, typer.Option(help="The first time to leave out.")] = None,
    timezone: Timezone = None,
    metadata: Metadata = None,
) -> None:
    """Write stored results to a table, also while the station runs or after a crash."""
    if output is None and topic:
        raise UsageError("Say where to write, as in -o table.csv.")
    if output is None:
        print("\n".join(photic.list_topics(data)))
        return
    with progress_bar("Exporting") as progress:
        rows = photic.export(
            data, topic, output, start=start, end=end, timezone=timezone, metadata=metadata, progress=progress
        )
    note(f"Read {rows:,} rows, and wrote {output}.")


def reprocess(
    data: Data,
    output: Annotated[Path, output_option("A new folder for the results.")],
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="INSTRUMENT.KEY=VALUE", help="Such as pfsa.model=new.h5; repeatable."),
    ] = None,
    scheduler: Scheduler = None,
) -> None:
    """Run the raw records again, through the same settings or new ones."""
    with progress_bar("Reprocessing") as progress:
        counts = photic.reprocess(
            data, output, dict(map(read_change, changes or ())), scheduler=scheduler, progress=progress
        )
    for name, count in counts.items():
        note(f"{name}: {count:,} records reprocessed into {output / name}.")
