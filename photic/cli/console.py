"""What every command shares. Commands import their work inside their bodies, to keep start-up short."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from photic.errors import UsageError
from photic.progress import Progress, no_progress

Output = Annotated[
    Path, typer.Option("-o", "--output", help="Where to write; the extension picks the format.")
]
Timezone = Annotated[str | None, typer.Option(help="The zone of times that name none, such as Europe/Paris.")]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on Dask: a scheduler's address, or `local`.")
]


def command_group(description: str) -> typer.Typer:
    # Plain help, because importing rich would double its time.
    return typer.Typer(
        help=description,
        no_args_is_help=True,
        rich_markup_mode=None,
        add_completion=False,
        pretty_exceptions_enable=False,
    )


def note(message: str) -> None:
    """Tell the user something, apart from the output that they may pipe."""
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress_bar(description: str) -> Iterator[Progress]:
    """A bar on a terminal, and nothing elsewhere."""
    if not sys.stderr.isatty():
        yield no_progress
        return
    import rich.console
    import rich.progress

    with rich.progress.Progress(console=rich.console.Console(stderr=True), transient=True) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def print_table(header: Sequence[str], rows: Sequence[Sequence[Any]], title: str | None = None) -> None:
    """Aligned columns. Cells are shown as they are, never read as markup."""
    import rich.box
    import rich.console
    import rich.table

    table = rich.table.Table(*header, title=title, box=rich.box.SIMPLE_HEAD, title_justify="left")
    for row in rows:
        table.add_row(*(f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row))
    width = None if sys.stdout.isatty() else 1000
    rich.console.Console(markup=False, highlight=False, emoji=False, width=width).print(table)


def printable(text: str) -> str:
    """Users' text, without the control characters that a terminal would obey."""
    return "".join(character if character.isprintable() else " " for character in text)


def read_change(text: str) -> tuple[str, Any]:
    """Lists and tables are as in TOML. Other values stay text, which each setting reads as its own type."""
    import tomllib

    key, has_value, value = (part.strip() for part in text.partition("="))
    if not has_value:
        raise UsageError(f"--set {text}: write INSTRUMENT.KEY=VALUE, with no value to unset it.")
    if not value.startswith(("[", "{", '"', "'")):
        return key, value or None
    try:
        return key, tomllib.loads(f"v = {value}")["v"]
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"--set {text}: the value is not valid TOML ({error}).") from error


def log_to_terminal() -> None:
    import logging

    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%H:%M:%S")
    logging.raiseExceptions = False
