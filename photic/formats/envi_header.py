"""ENVI headers, as Lumo and other makers' programs write them."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from photic.errors import PhoticError

MAX_HEADER_BYTES = 16 << 20
_REQUIRED: Any = object()
# The ways in which a list may be spelt: what parts its items, and the decimal mark.
_LIST_SPELLINGS = ((r"[,;\s]+", "."), (r",?[;\s]+,?|,$|^,", ","))


class Braced(str):
    """A value that goes back between braces as it came."""


class Header:
    """Values by key. Keys are in lower case with single spaces, and values have lost their braces."""

    def __init__(self, fields: Mapping[str, str], source: str, braced: Collection[str] = ()) -> None:
        self.fields = dict(fields)
        self._braced = braced
        self.source = source

    def __contains__(self, key: str) -> bool:
        return bool(self.fields.get(key))

    def text(self, key: str) -> str:
        return self.fields.get(key, "")

    def number(self, key: str, default: Any = _REQUIRED) -> Any:
        if key not in self:
            if default is _REQUIRED:
                raise PhoticError(f"{self.source} has no '{key}'. Add it, or restore the header from a copy.")
            return default
        try:
            return float(self.fields[key].replace(",", "."))
        except ValueError:
            raise self.error(key, "is not a number") from None

    def count(self, key: str, default: Any = _REQUIRED) -> int:
        value = self.number(key, default)
        if not (0 <= value < 2**53 and value == int(value)):
            raise self.error(key, "is not a whole number of 0 or more")
        return int(value)

    def numbers(self, key: str, length: int | None = None) -> np.ndarray:
        """A list. Decimal commas double its count, so `length` decides between the readings."""
        readings = _readings(self.text(key))
        if not readings:
            raise self.error(key, "is not a list of numbers")
        fitting = [values for values in readings if length in (None, len(values))]
        if not fitting:
            raise PhoticError(
                f"{self.source}: '{key}' lists {len(readings[0])} values where there should be {length}. "
                "Mend the list, or the 'bands' line."
            )
        return np.array(fitting[0])

    def rewritable(self) -> dict[str, Any]:
        """The fields as `format_header` takes them."""
        return {key: Braced(text) if key in self._braced else text for key, text in self.fields.items()}

    def error(self, key: str, problem: str) -> PhoticError:
        value = " ".join(self.text(key)[:40].split())
        return PhoticError(f"{self.source}: '{key} = {value}' {problem}.")


def _readings(text: str) -> list[list[float]]:
    spelt = [
        [item.replace(mark, ".") for item in re.split(parting, text) if item]
        for parting, mark in _LIST_SPELLINGS
    ]
    pieces = spelt[0]
    # As in 400,5,401,9, where commas do both jobs. A list that rises as it stands is not such a one.
    if len(pieces) % 2 == 0 and "." not in text and pieces != sorted(pieces, key=lambda p: (len(p), p)):
        spelt.append([f"{whole}.{part}" for whole, part in zip(pieces[::2], pieces[1::2], strict=True)])
    readings = []
    for items in spelt:
        try:
            readings.append([float(item) for item in items])
        except ValueError:
            continue
    return readings


def parse_header(text: str, source: str) -> Header:
    lines = (line for line in text.splitlines() if line.strip() and not line.lstrip().startswith(";"))
    if not next(lines, "").strip().upper().startswith("ENVI"):
        raise PhoticError(f"{source} is not an ENVI header: its first line must be 'ENVI'.")
    fields, braced = {}, set()
    for line in lines:
        key, equals, value = line.partition("=")
        key, value = " ".join(key.lower().split()), value.strip()
        if value.startswith("{"):
            parts = [value[1:]]
            braced.add(key)
            while "}" not in parts[-1]:
                if (following := next(lines, None)) is None:
                    raise PhoticError(f"{source}: the '{{' of '{key[:40]}' is never closed. Is it cut short?")
                parts.append(following)
            value = "\n".join(parts).rpartition("}")[0].strip()
        if equals:
            fields[key] = value
    return Header(fields, source, braced)


def read_header(path: Path) -> Header:
    if path.stat().st_size > MAX_HEADER_BYTES:
        raise PhoticError(f"{path} is larger than the limit of {MAX_HEADER_BYTES >> 20} MiB for a header.")
    return parse_header(path.read_text(encoding="utf-8-sig", errors="replace"), str(path))


def format_header(fields: Mapping[str, Any]) -> bytes:
    """Lists go in braces, and None is left out. No text can end its value or start another key."""
    lines = ["ENVI"]
    for key, value in fields.items():
        if isinstance(value, list | tuple | np.ndarray):
            items = [_plain(item).replace(",", " ") for item in value]
            lines.append(f"{key} = {{" + (",\n" if len(items) > 8 else ", ").join(items) + "}")
        elif isinstance(value, Braced):
            lines.append(f"{key} = {{{value}}}")
        elif value is not None:
            lines.append(f"{key} = {_plain(value)}")
    return "\n".join([*lines, ""]).encode()


def _plain(value: Any) -> str:
    if isinstance(value, float | np.floating):
        return f"{value:.10g}"
    return " ".join(re.sub("[{}]", " ", str(value)).split())
