"""Work through a scan on every core, in order, with only a few blocks in memory."""

import os
import shutil
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from threadpoolctl import threadpool_limits

from photic.errors import PhoticError, UsageError

Result = TypeVar("Result")
_MOST_THREADS = 8
"""The disk is the limit long before this, and each thread holds a block."""


def map_blocks(work: Callable[[int, int], Result], lines: int, block_lines: int) -> Iterator[Result]:
    """Yield `work(start, stop)` for each block of lines."""
    threads = min(os.cpu_count() or 1, _MOST_THREADS)
    waiting: deque[Future[Result]] = deque()
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        for start in range(0, lines, block_lines):
            waiting.append(pool.submit(work, start, min(start + block_lines, lines)))
            if len(waiting) > threads + 1:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def prepare_folder(folder: Path, needed_bytes: float) -> None:
    """Make the output folder, and refuse now a job that would fill its disk an hour from now."""
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"Cannot write into {folder}: it is a file. Name a folder.")
    folder.mkdir(parents=True, exist_ok=True)
    if (free_bytes := shutil.disk_usage(folder).free) < needed_bytes:
        raise PhoticError(
            f"{folder} has {free_bytes / 1e9:.1f} GB free, and the results need {needed_bytes / 1e9:.1f} GB."
        )
