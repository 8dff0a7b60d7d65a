"""Share work that releases the GIL among the cores."""

import os
from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_limits

from photic.progress import Progress, no_progress

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_on_cores(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    progress: Progress = no_progress,
    most_threads: int | None = None,
) -> Generator[Result, None, None]:
    """Yield `work(item)` for each item, in order. Few results wait, and an error ends the work soon."""
    threads = min(os.cpu_count() or 1, most_threads or len(items) or 1)
    waiting: deque[Future[Result]] = deque()
    # BLAS's own threads would fight these for the cores.
    with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
        for done in range(len(items)):
            ahead = range(done + len(waiting), min(done + threads + 2, len(items)))
            waiting.extend([pool.submit(work, items[place]) for place in ahead])
            result = waiting.popleft().result()
            progress(done + 1, len(items))
            yield result
