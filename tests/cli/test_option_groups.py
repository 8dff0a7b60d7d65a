from dataclasses import dataclass
from typing import Annotated

import typer
from typer.testing import CliRunner

from photic.cli.option_groups import with_option_groups


@dataclass(frozen=True)
class Window:
    minutes: Annotated[float, typer.Option(help="How long.")] = 30
    depth_m: float = 2


def test_a_groups_fields_are_options_that_arrive_as_one_value():
    app, calls = typer.Typer(), []

    @app.command()
    @with_option_groups
    def pair(name: str, window: Window, count: int = 1):
        calls.append((name, window, count))

    CliRunner().invoke(app, ["ship", "--depth-m", "5", "--count", "3"])
    assert calls == [("ship", Window(30, 5), 3)]
    assert "How long." in CliRunner().invoke(app, ["--help"]).output
