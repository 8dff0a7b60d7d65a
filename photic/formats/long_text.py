"""Instruments' text logs, which may be larger than memory."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import polars as pl

_FIRST_BLOCK_CHARACTERS = 1 << 16  # Small, for callers that only want to know when a file starts.


def first_lines(path: Path) -> list[str]:
    """Enough for any header."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(1 << 20).split("\n")[:1000]


def line_blocks(path: Path, skip: int = 0, block_characters: int = 2 << 20) -> Iterator[pl.Series]:
    """The file's lines, stripped, without the first `skip` and the empty ones."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for _ in itertools.islice(file, skip):
            pass
        size = _FIRST_BLOCK_CHARACTERS
        while block := file.read(size):
            size = block_characters
            lines = pl.Series((block + file.readline(1 << 16)).split("\n")).str.strip_chars()
            yield lines.filter(lines != "")
