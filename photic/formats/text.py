"""Users' text files, read one way."""

import gzip
import io
import tomllib
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from photic.errors import PhoticError

MAX_TEXT_BYTES = 4 << 30
MAX_TOML_BYTES = 1 << 20
_SHORTEST_BLOCK_BYTES = 4096


@contextmanager
def _open(path: Path) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            yield file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise PhoticError(f"{path} is not a whole gzip file. Copy it again.") from error


def _checked_text(path: Path, content: bytes) -> bytes:
    if b"\0" in content[:4096]:
        raise PhoticError(f"{path} is not UTF-8 text. If it is a spreadsheet, save it as 'CSV UTF-8'.")
    return content


def _check_size(path: Path, size_bytes: int, max_bytes: int) -> None:
    if size_bytes > max_bytes:
        raise PhoticError(f"{path} is larger than the limit of {max_bytes / 2**20:g} MiB for such a file.")


def read_content(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> bytes:
    """A user's text file, not yet decoded."""
    _check_size(path, path.stat().st_size, max_bytes)
    with _open(path) as file:
        content = file.read(max_bytes + 1 if isinstance(file, gzip.GzipFile) else -1)
    _check_size(path, len(content), max_bytes)
    return _checked_text(path, content)


def read_row_blocks(path: Path, block_bytes: int) -> Iterator[tuple[bytes, bool]]:
    """A file of any size, cut at line ends outside quotation marks; and whether each block is the last."""
    with _open(path) as file:
        parts: list[bytes] = []
        size_bytes = quotes = 0
        ahead = _checked_text(path, file.read(_SHORTEST_BLOCK_BYTES))
        while ahead:
            is_wide = b"\n" not in ahead  # Each column costs time in each block, so spectra get larger ones.
            part = b"".join(
                (ahead, file.read(block_bytes * (4 if is_wide else 1)), file.readline(MAX_TEXT_BYTES))
            )
            parts.append(part)
            size_bytes += len(part)
            quotes += part.count(b'"') if b'"' in part else 0  # Finding none is far quicker than counting.
            _check_size(path, size_bytes, MAX_TEXT_BYTES)
            ahead = file.read(_SHORTEST_BLOCK_BYTES)
            if quotes % 2 == 0 and len(ahead) == _SHORTEST_BLOCK_BYTES:
                yield b"".join(parts), False
                parts, size_bytes = [], 0
        yield b"".join(parts), True


def decode(content: bytes) -> str:
    """With any line ending as `\\n`. A byte that is not UTF-8 becomes U+FFFD, which no number contains."""
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "replace").read()


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    return decode(read_content(path, max_bytes))


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path, MAX_TOML_BYTES))
    except RecursionError:
        raise PhoticError(f"{path} is nested too deeply to be a configuration.") from None
    except tomllib.TOMLDecodeError as error:
        is_escape = any(word in str(error) for word in ("'\\'", "hex value", "Escaped"))
        hint = "Put Windows paths in 'single quotes'." if is_escape else 'Write each line as: key = "text"'
        raise PhoticError(f"{path} is not valid TOML: {error}. {hint}") from error
