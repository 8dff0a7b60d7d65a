"""Errors meant for people: one or two lines that name the file, the place and the remedy."""

import importlib
from collections.abc import Sequence
from types import ModuleType
from typing import Any, get_args


class PhoticError(Exception):
    """A job failed for a reason that the user can mend. Commands exit with status 1."""


class UsageError(PhoticError):
    """The request itself is wrong. Commands exit with status 2."""


class DeviceError(PhoticError):
    """A device is absent, silent or answering wrongly. A station reconnects."""


class NewerFormatError(PhoticError):
    """Unlike damage, this is never worked around."""

    def __init__(self, what: object) -> None:
        super().__init__(f"{what} was written by a newer Photic. Upgrade Photic to read it.")


def check_choice(name: str, value: object, choices: Any) -> None:
    """A Python caller's misspelt choice must not fall through to an `else`. `choices` may be a `Literal`."""
    known = get_args(choices) or tuple(choices)
    if value not in known:
        raise UsageError(f"{name} must be one of {', '.join(known)}, not '{value}'.")


def first_few(names: Sequence[str], most: int = 12) -> str:
    """For a message, which must stay short."""
    return ", ".join(names[:most]) + ", ..." * (len(names) > most)


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise PhoticError(
            f"{error.name} is not installed. In Photic's folder, run: pip install '.[{extra}]'"
        ) from error


def describe(error: BaseException) -> str:
    """One line for a log, a status or a terminal."""
    if isinstance(error, PhoticError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return f"{type(error).__name__}: {error}"
