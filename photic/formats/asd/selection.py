"""Pick files as a field notebook does: by name, by number, by range or by pattern."""

import re
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from photic.errors import PhoticError
from photic.formats.asd.files import is_named_like_spectrum

VIEW_WORDS = {"water": "water", "sky": "sky"} | dict.fromkeys(("plaque", "plate", "panel"), "plaque")

_SUFFIXES = re.compile(r"(\.asd)?(\.(ref|rad|irr))?(\.txt)?$")
_NUMBERED = re.compile(r"(.*?)\.?(\d{1,5})")
_RANGE_MARK = re.compile(r"\s*(?:-|–|—|\.\.+|:|\bto\b)\s*")


class FileKey(NamedTuple):
    folder: str
    prefix: str
    number: int
    """The counter that the instrument's program adds, or -1."""


def file_key(name: str) -> FileKey:
    """`Day 1/Leaf00012.asd` and `day 1/leaf.012` both give ("day 1", "leaf", 12)."""
    folder, _, base = name.strip().casefold().replace("\\", "/").rpartition("/")
    stem = _SUFFIXES.sub("", base, count=1)
    numbered = _NUMBERED.fullmatch(stem)
    return FileKey(folder, numbered[1], int(numbered[2])) if numbered else FileKey(folder, stem, -1)


def view_in_name(name: str) -> str:
    """`lake_water00003.asd` is water, and `water_lily00003.asd` a target."""
    words = re.findall("[a-z]+", file_key(name).prefix)
    return {**VIEW_WORDS, "white": "white"}.get(words[-1], "target") if words else "target"


class FileIndex:
    """Finds positions in a list of file names."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = [name.casefold().replace("\\", "/") for name in names]
        self._series: dict[tuple[str, str], dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
        for position, name in enumerate(names):
            key = file_key(name)
            self._series[key.folder, key.prefix][key.number].append(position)

    def select(self, selection: str) -> list[int]:
        """From a list such as `1-10, 21-30`, `leaf00003.asd` or `sky*`."""
        parts = [part.strip() for part in re.split("[,;]", selection) if part.strip()]
        return sorted({position for part in parts for position in self._select_part(part)})

    def _select_part(self, part: str) -> list[int]:
        if "*" in part or "?" in part:
            pattern = part.casefold().replace("\\", "/")
            return [
                position
                for position, name in enumerate(self._names)
                if fnmatchcase(name.rpartition("/")[2], pattern) or fnmatchcase(f"/{name}", f"*/{pattern}")
            ]
        if whole := self.between(part, part):
            return whole
        for mark in _RANGE_MARK.finditer(part):
            first, last = part[: mark.start()], part[mark.end() :]
            if first and file_key(last).prefix in ("", file_key(first).prefix) and file_key(last).number >= 0:
                return self.between(first, last)
        if part[0].isdigit() and file_key(part).number < 0 and not is_named_like_spectrum(part):
            raise PhoticError(
                f"'{part[:60]}' is no file or range. Did a spreadsheet turn a range into a date?"
            )
        return []

    def between(self, first: str, last: str) -> list[int]:
        """From one file to another of the same series, both included. Either may be a bare number."""
        low, high = file_key(first), file_key(last)
        if high.prefix not in ("", low.prefix) or high.number < low.number or low.number < 0 <= high.number:
            raise PhoticError(f"'{first}' to '{last}' is not a rising range within one series of files.")
        found = {}
        for (folder, prefix), by_number in self._series.items():
            if low.prefix in ("", prefix) and f"/{folder}".endswith(f"/{low.folder}" if low.folder else ""):
                numbers = range(low.number, high.number + 1)
                if positions := [position for number in numbers for position in by_number.get(number, ())]:
                    found[folder, prefix] = positions
        if len(found) > 1:
            examples = " and ".join(self._names[positions[0]] for positions in list(found.values())[:2])
            raise PhoticError(f"'{first}' fits both {examples}. Write the file's name, with its folder.")
        return next(iter(found.values()), [])
