"""Users' text files, read one way."""

import gzip
import io
import zlib
from pathlib import Path

from photic.errors import PhoticError

MAX_TEXT_BYTES = 4 << 30


def read_content(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> bytes:
    """A user's text file, not yet decoded."""
    too_large = PhoticError(f"{path} is larger than the limit of {max_bytes / 2**20:g} MiB for such a file.")
    if path.stat().st_size > max_bytes:
        raise too_large
    content = _unzip(path, max_bytes + 1) if path.suffix.lower() == ".gz" else path.read_bytes()
    if len(content) > max_bytes:
        raise too_large
    if b"\0" in content[:4096]:
        raise PhoticError(f"{path} is not UTF-8 text. If it is a spreadsheet, save it as 'CSV UTF-8'.")
    return content


def _unzip(path: Path, most_bytes: int) -> bytes:
    try:
        with gzip.open(path) as file:
            return file.read(most_bytes)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise PhoticError(f"{path} is not a whole gzip file. Copy it again.") from error


def decode(content: bytes) -> str:
    """With any line ending as `\\n`. A byte that is not UTF-8 becomes U+FFFD, which no number contains."""
    return io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "replace").read()


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    return decode(read_content(path, max_bytes))
