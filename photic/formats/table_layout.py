"""Find a text table's separator, header and first row of data."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from photic.errors import PhoticError
from photic.formats.names import name_key
from photic.formats.spellings import MISSING_WORDS, decimal_mark, looks_numeric
from photic.formats.text import decode

MAX_COLUMNS = 20_000
_SAMPLE_LINES = 300
_SAMPLE_CELLS = 20_000
_SAMPLE_BYTES = 2 << 20
# The comma comes late, because a file with another separator may hold decimal commas.
_SEPARATORS = ("\t", ";", "|", ",", " ")
_PLAIN_NUMBER = re.compile(r"([+-]?\d*\.?\d+([eE][+-]?\d+)?|(?i:nan))?")
_UNIT = re.compile(
    r"[(\[].*[)\]]|(1|[^\W\d]\D*)/[^\W\d].*|[^\W\d].*(\^-?|-|⁻)[1-3¹²³]|%|°.?|per .*"
    r"|[nuµμ\ufffdmck]?(m|v|s|g|l|w|hz)|deg\w*( .*)?|psu|dbar|counts|phi|unitless|dimensionless",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Layout:
    separator: str
    names: list[str]
    has_header: bool
    units: list[str]
    preamble: list[str]
    body_line: int
    decimal_mark: str | None
    plain_numbers: frozenset[int]
    """The positions of the columns that begin with numbers as programs write them."""


def with_line_feeds(content: bytes) -> bytes:
    """polars ends lines only at a line feed."""
    head = content[:_SAMPLE_BYTES]
    return decode(content).encode() if b"\r" in head and re.search(rb"\r(?!\n|\Z)", head) else content


def find_layout(content: bytes, source: str, expect: Sequence[str], has_header: bool | None) -> Layout:
    lines = decode(content[:_SAMPLE_BYTES]).split("\n", _SAMPLE_LINES)
    is_cut = len(content) > _SAMPLE_BYTES
    lines = lines[: min(_SAMPLE_LINES, len(lines) - is_cut)]
    try:
        separator = _find_separator(lines)
        lines = _uncomment_header(lines, separator)
        rows = [_split(line, separator) for line in lines]
    except csv.Error as error:
        raise PhoticError(f"{source} is not a table: {error}.") from error
    filled = [number for number, row in enumerate(rows) if row and not _is_comment(lines[number], row)]
    if not filled:
        raise PhoticError(f"{source} holds no table.")
    top = _find_expected(rows, expect)
    if top is None:
        top = _find_first_full_row(rows, filled)
    if len(rows[top]) > MAX_COLUMNS:
        raise PhoticError(f"{source} has {len(rows[top])} columns; the limit is {MAX_COLUMNS}.")
    if has_header is None:
        has_header = not all(looks_numeric(cell) for cell in rows[top])
    below = [number for number in filled if number > top]
    names, units, body_line = [str(n + 1) for n in range(len(rows[top]))], [], top
    if has_header:
        names, body_line = [rows[top][0].lstrip("# "), *rows[top][1:]], top + 1
        if len(below) > 1 and _is_units_row(rows[below[0]], rows[below[1]]):
            units, body_line = rows[below[0]], below[0] + 1
    data_rows = [rows[number] for number in filled if number >= body_line]
    sample = data_rows[: max(20, _SAMPLE_CELLS // len(names))]
    mark = decimal_mark([cell for row in sample for cell in row], separator)
    plain = _plain_numbers(sample[:20], len(names)) if mark in (".", None) else frozenset()
    return Layout(separator, names, has_header, units, lines[:top], body_line, mark, plain)


def _plain_numbers(rows: list[list[str]], width: int) -> frozenset[int]:
    others = {
        position for row in rows for position, cell in enumerate(row) if not _PLAIN_NUMBER.fullmatch(cell)
    }
    return frozenset(range(width)) - others


def _split(line: str, separator: str) -> list[str]:
    """A line's cells, without the empty ones that spreadsheets pad it with."""
    if separator == " ":
        line = line.strip().replace("\t", " ")
    cells = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _is_comment(line: str, row: list[str]) -> bool:
    """Whereas `#12` may be a sample's name."""
    return line.startswith("# ") or (line.startswith("#") and len(row) == 1)


def _uncomment_header(lines: list[str], separator: str) -> list[str]:
    """NumPy and many loggers write the header as a comment, just above the numbers."""
    first = next((number for number, line in enumerate(lines) if line.strip() and line[0] != "#"), 0)
    if first and lines[first - 1].startswith("# "):
        header = lines[first - 1][2:]
        cells = _split(lines[first], separator)
        if len(_split(header, separator)) == len(cells) and any(map(looks_numeric, cells)):
            return [*lines[: first - 1], header, *lines[first:]]
    return lines


def _find_separator(lines: list[str]) -> str:
    body = [line for line in lines if line.strip(" \t;,|") and not line.startswith("#")]
    body = body[len(body) // 2 :][-20:]
    for separator in _SEPARATORS:
        unquoted = (re.sub(r'"[^"]*"', "x", line.strip(" ")) for line in body)
        if sum(separator in line for line in unquoted) <= len(body) / 2:
            continue
        if separator == " " and not any(
            2 * sum(map(looks_numeric, line.split())) >= len(line.split()) for line in body
        ):
            break  # One column of text with spaces in it.
        return separator
    return ","


def _find_expected(rows: list[list[str]], expect: Sequence[str]) -> int | None:
    wanted = {name_key(name) for name in expect}
    words = ([cell for cell in row if not cell[-1:].isdigit() or cell[0].isalpha()] for row in rows)
    hits = [len(wanted.intersection(map(name_key, row))) for row in words] if wanted else [0]
    return hits.index(max(hits)) if max(hits) else None


def _find_first_full_row(rows: list[list[str]], filled: list[int]) -> int:
    """Titles and notes above a table are narrower than it, or set off from it by an empty row."""
    usual_width = Counter(len(rows[number]) for number in filled[len(filled) // 2 :]).most_common(1)[0][0]
    full = [n for n in filled if len(rows[n]) >= usual_width and 2 * sum(map(bool, rows[n])) >= usual_width]
    for above, below in itertools.pairwise(full[:12]):
        if all(map(looks_numeric, rows[above])):
            break
        is_set_off = not all(rows[above + 1 : below])
        is_wider = len(rows[below]) > len(rows[above])
        is_all_names = not any(looks_numeric(cell) for cell in rows[below])
        has_numbers_after = any(looks_numeric(cell) for row in rows[below + 1 : below + 4] for cell in row)
        if (is_set_off or is_wider) and is_all_names and has_numbers_after:
            return below
    top = (full or filled)[0]
    line_above = rows[top - 1] if top - 1 in filled else []
    if len(line_above) > 1 and not any(map(looks_numeric, line_above)) and _looks_like_data(rows[top]):
        return top - 1  # Its rows are too long, which the reader then reports.
    return top


def _looks_like_data(row: list[str]) -> bool:
    """A name and then numbers that are no wavelengths."""
    numbers = [cell for cell in row[1:] if looks_numeric(cell)]
    return not looks_numeric(row[0]) and any(not re.match(r"\d{3}", cell) for cell in numbers)


def _is_units_row(row: list[str], next_row: list[str]) -> bool:
    """Only recognisable units count, so that an odd first row of data is never dropped as one."""
    above_numbers = [cell for cell, below in zip(row, next_row, strict=False) if looks_numeric(below)]
    filled = [cell for cell in above_numbers if cell.lower() not in MISSING_WORDS]
    units = [cell for cell in filled if _UNIT.fullmatch(cell)]
    if not row[0] and set(above_numbers) == {"-"}:
        return True
    return 2 * len(units) > len(filled) and not any(looks_numeric(cell) for cell in row)
