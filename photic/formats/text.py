"""Users' text files, read one way."""

from pathlib import Path

from photic.errors import PhoticError

MAX_TEXT_BYTES = 4 << 30


def read_text(path: Path, max_bytes: int = MAX_TEXT_BYTES) -> str:
    """Any user's text file. A byte that is not UTF-8 becomes U+FFFD, which no number contains."""
    if path.stat().st_size > max_bytes:
        raise PhoticError(f"{path} is larger than the limit of {max_bytes / 2**20:g} MiB for such a file.")
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text[:4096]:
        raise PhoticError(f"{path} is not UTF-8 text. If it is a spreadsheet, save it as 'CSV UTF-8'.")
    return text
