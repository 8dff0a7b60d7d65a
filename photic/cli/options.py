"""Options that several instruments' commands take."""

from pathlib import Path
from typing import Annotated, Any

import typer


def option(text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar)


def output_option(text: str) -> Any:
    return option(text, "-o", "--output")


Metadata = Annotated[Path | None, option("A TOML file of SeaBASS headers, for -o FILE.sb.")]


def comma_list(text: str | None) -> list[str]:
    return [word.strip() for word in (text or "").split(",") if word.strip()]
