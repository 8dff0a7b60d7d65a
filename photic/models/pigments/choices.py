"""Python callers' choices, which no command line has checked."""

from typing import Any, get_args

from photic.errors import UsageError


def check_choice(name: str, value: object, literal: Any) -> None:
    """A misspelt choice must not fall through to the last branch of an `if`."""
    if value not in get_args(literal):
        raise UsageError(f"{name} must be one of {', '.join(get_args(literal))}, not '{value}'.")
