"""Files that appear whole or not at all, also across a power cut."""

import os
import secrets
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from photic.errors import UsageError

TEMPORARY_SUFFIX = ".partial"


def check_output(path: Path, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before the work starts, an output that cannot be written or that is an input."""
    if not path.parent.is_dir():
        raise UsageError(f"Cannot write {path}: the folder {path.parent} does not exist.")
    if path.is_dir():
        raise UsageError(f"Cannot write {path}: it is a folder. Name a file.")
    if path.exists() and _is_among(path.stat(), inputs):
        raise UsageError(f"{path} is an input, and inputs are never overwritten. Name another output.")


def _is_among(file: os.stat_result, paths: Iterable[Path]) -> bool:
    for path in paths:
        with suppress(OSError):  # The job itself reports an input that it cannot read.
            if os.path.samestat(file, path.stat()):
                return True
    return False


@contextmanager
def atomic_output(path: Path, inputs: Iterable[Path] = ()) -> Iterator[Path]:
    """Yield a temporary path, which becomes `path` if the block ends without an error."""
    check_output(path, inputs)
    temporary = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}{TEMPORARY_SUFFIX}")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(path)
        sync_folder(path.parent)
    except OSError as error:
        if error.filename in (None, str(temporary)):
            error.filename = str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes | memoryview, *, private: bool = False) -> None:
    """Replace `path` with `content`. Only its owner can read a private file."""
    with atomic_output(path) as temporary:
        temporary.touch(0o600 if private else 0o666)
        temporary.write_bytes(content)


def overwrite_in_place(path: Path, offset: int, content: bytes) -> None:
    """Not atomic, but it needs no new space, so it works on a full disk."""
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    """Make a new name durable. Windows cannot open a folder, and NTFS journals names itself."""
    if sys.platform != "win32":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
