"""The numbered scans under the instrument's data folder, and the rule by which old ones go."""

import re
import shutil
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from photic.errors import PhoticError
from photic.formats.atomic import write_atomically

SCANS_FOLDER = "scans"
_LAST_NUMBER_FILE = "last-scan-number"
"""Scans get moved away. If a number came again, old records would point to another core's frames."""
RESERVE_BYTES = 256 << 20
"""Frames leave this much of the disk to the journal and the other instruments."""
_KEPT_NEWEST = 4
"""Each camera may be recording into a folder of its own."""
_lock = threading.Lock()


def scan_folders(folder: Path) -> dict[int, Path]:
    """By number, oldest first."""
    named = ((re.match(r"(\d+)-", path.name), path) for path in (folder / SCANS_FOLDER).glob("*/"))
    return dict(sorted((int(number[1]), path) for number, path in named if number))


def new_scan(folder: Path, name: str) -> tuple[int, Path]:
    with _lock:
        number = max([_last_number(folder), *scan_folders(folder)]) + 1
        path = folder / SCANS_FOLDER / f"{number:04d}-{name}"
        path.mkdir(parents=True)
        write_atomically(folder / _LAST_NUMBER_FILE, b"%d\n" % number)
        return number, path


def _last_number(folder: Path) -> int:
    with suppress(FileNotFoundError, ValueError):
        return int((folder / _LAST_NUMBER_FILE).read_bytes())
    return 0


def safe_name(name: str) -> str:
    """What every file system takes, and what Lumo's readers do not mistake for a reference."""
    plain = re.sub(r"[^\w-]+", "_", name).strip("_-")[:60] or "scan"
    return f"scan_{plain}" if re.match(r"(?i)(darkref|whiteref|whitedarkref|t1|t2)(_|$)", plain) else plain


def apply_retention(folder: Path, keep_gb: float | None, report: Callable[[str], None]) -> None:
    """Delete the oldest scans until the rest fit. Without a rule, nothing."""
    if keep_gb is None:
        return
    with _lock:
        scans = list(scan_folders(folder).values())
        sizes = [sum(file.stat().st_size for file in scan.rglob("*.raw")) for scan in scans]
        while len(scans) > _KEPT_NEWEST and sum(sizes) > keep_gb * 1e9:
            report(f"{scans[0].name} was deleted, to keep the scans within {keep_gb:g} GB")
            shutil.rmtree(scans[0])
            del scans[0], sizes[0]


def check_space(folder: Path, needed_bytes: float = 0) -> None:
    if (free_bytes := shutil.disk_usage(folder).free) < needed_bytes + RESERVE_BYTES:
        raise PhoticError(
            f"{folder} has {free_bytes / 1e9:.1f} GB free, and the scan needs "
            f"{(needed_bytes + RESERVE_BYTES) / 1e9:.1f} GB. Move old scans off the disk."
        )
