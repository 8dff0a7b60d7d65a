"""Turn an operator's words into a command's arguments, and describe commands."""

import inspect
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic.fields import FieldInfo

from photic.errors import UsageError
from photic.instruments.base import Command
from photic.settings import Settings, validate

CANCEL = "cancel"


def parse_command(commands: Mapping[str, Command], words: Sequence[str], base: Path) -> tuple[str, Settings]:
    """Read `NAME [VALUE...] [--key VALUE | --key=VALUE | key=VALUE | --flag]...`. Paths start at `base`."""
    name = words[0].lower() if words else ""
    if name not in commands:
        raise UsageError(
            f"'{name[:40]}' is not a command. The commands are: {', '.join([*commands, CANCEL])}."
        )
    model = commands[name].arguments
    fields = model.model_fields
    named: dict[str, list[Any]] = {}
    unnamed: list[str] = []
    waiting = list(reversed(words[1:]))
    while waiting:
        word = waiting.pop()
        key, has_value, value = word.removeprefix("--").partition("=")
        key = key.lower().replace("-", "_")
        if not word.startswith("--") and not (has_value and key in fields):
            unnamed.append(word)
        elif has_value:
            named.setdefault(key, []).append(value)
        elif key not in fields and _is_flag(fields.get(key.removeprefix("no_"))):
            named[key.removeprefix("no_")] = [False]
        elif key not in fields or _is_flag(fields[key]):
            named[key] = [True]
        elif waiting:
            named.setdefault(key, []).append(waiting.pop())
        else:
            raise UsageError(f"{name}: {word} needs a value.")
    free = [key for key in fields if key not in named]
    if len(unnamed) > len(free):
        raise UsageError(
            f"{name}: '{unnamed[len(free)][:40]}' is one word too many. Quote values with spaces."
        )
    named |= {key: [word] for key, word in zip(free, unnamed, strict=False)}
    given = {key: values if _is_list(fields.get(key)) else values[-1] for key, values in named.items()}
    return name, validate(model, given, where=name, base=base, error_type=UsageError)


def _is_flag(field: FieldInfo | None) -> bool:
    return field is not None and bool in (field.annotation, *get_args(field.annotation))


def _is_list(field: FieldInfo | None) -> bool:
    return field is not None and get_origin(field.annotation) in (list, tuple)


def describe_commands(commands: Mapping[str, Command]) -> dict[str, Any]:
    """For `photic send INSTRUMENT help`, and for the dashboard's forms."""
    return {
        name: {
            "help": inspect.cleandoc(command.arguments.__doc__ or ""),
            "arguments": [
                {
                    "name": key.replace("_", "-"),
                    "help": " ".join((field.description or "").split()),
                    "required": field.is_required(),
                    "default": None if field.is_required() else field.default,
                    "is_flag": _is_flag(field),
                }
                for key, field in command.arguments.model_fields.items()
            ],
        }
        for name, command in commands.items()
    }
