"""Work through a scan on every core, in order, with only a few blocks in memory."""

import glob
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

import numpy as np

from photic.errors import PhoticError, UsageError
from photic.formats.atomic import TEMPORARY_SUFFIX
from photic.formats.envi import Cube
from photic.threads import map_on_cores

Result = TypeVar("Result")
_MOST_THREADS = 8
"""The disk is the limit long before this, and each thread holds a block."""


class Room(threading.local):
    """An array for each thread, to use again for every block. Fresh memory costs more than the arithmetic."""

    def __init__(self, cube: Cube, dtype: np.dtype | type = np.float32) -> None:
        self.lines = np.empty((min(cube.block_lines, cube.lines), cube.bands, cube.samples), dtype)


def map_blocks(work: Callable[[int, int], Result], lines: int, block_lines: int) -> Iterator[Result]:
    """Yield `work(start, stop)` for each block of lines."""
    starts = range(0, lines, block_lines)
    return map_on_cores(
        lambda start: work(start, min(start + block_lines, lines)), starts, most_threads=_MOST_THREADS
    )


def prepare_folder(folder: Path, needed_bytes: float, outputs: Iterable[Path]) -> None:
    """Make the output folder, and refuse now a job that would fill its disk an hour from now.

    What a killed run left of these outputs goes first, since that is hidden and can be 80 GB.
    """
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"Cannot write into {folder}: it is a file. Name a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for name in {path.name for output in outputs for path in (output, output.with_suffix(".raw"))}:
        for leftover in folder.glob(f".{glob.escape(name)}.*{TEMPORARY_SUFFIX}"):
            shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
    if (free_bytes := shutil.disk_usage(folder).free) < needed_bytes:
        raise PhoticError(
            f"{folder} has {free_bytes / 1e9:.1f} GB free, and the results need {needed_bytes / 1e9:.1f} GB."
        )
