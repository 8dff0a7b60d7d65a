"""A water station's list of which files are plaque, water and sky: lines such as `0 plate Spec00001.asd`."""

import re
from pathlib import Path
from typing import NamedTuple

from photic.errors import PhoticError
from photic.formats.asd.files import is_named_like_spectrum
from photic.formats.asd.selection import VIEW_WORDS

_LIST_SUFFIXES = (".txt", ".csv", ".tsv", ".lst")
_MAX_LIST_BYTES = 1 << 20
_ROLE = f"(?P<role>{'|'.join(VIEW_WORDS)})"
_GROUP, _FILE, _GAP = r"(?:(?P<group>\d{1,9})[\s,;|]+)?", r"(?P<file>.+?)", r"[\s,;|]+"
_LINES = [
    re.compile(line, re.IGNORECASE) for line in (_GROUP + _ROLE + _GAP + _FILE, _GROUP + _FILE + _GAP + _ROLE)
]


class Role(NamedTuple):
    group: str
    view: str
    file: str
    line: int


def _cleaned_lines(path: Path) -> list[str]:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    return [line[:500].replace('"', "").strip(" \t,;|\x1a") for line in text.splitlines()]


def _parse(line: str, number: int) -> Role | None:
    match = next(filter(None, (pattern.fullmatch(line) for pattern in _LINES)), None)
    if match is None or not is_named_like_spectrum(match["file"]):
        return None
    return Role(match["group"] or "", VIEW_WORDS[match["role"].lower()], match["file"], number)


def read_roles(path: Path) -> list[Role]:
    """Empty if the file is no such list."""
    if path.suffix.lower() not in _LIST_SUFFIXES or is_named_like_spectrum(path.name):
        return []
    if not path.is_file() or path.stat().st_size > _MAX_LIST_BYTES:
        return []
    lines = _cleaned_lines(path)
    parsed = [None if line.startswith("#") else _parse(line, number) for number, line in enumerate(lines, 1)]
    roles = [role for role in parsed if role]
    for number, (line, role) in enumerate(zip(lines, parsed, strict=True), 1):
        if roles and not role and not line.startswith("#") and re.search(r"(?i)\.asd\b", line):
            raise PhoticError(
                f"{path}, line {number}: '{line[:60]}' gives no role. Use plaque, water or sky."
            )
    return roles
