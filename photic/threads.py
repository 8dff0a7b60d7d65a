"""Share work that releases the GIL among the cores."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import TypeVar

from threadpoolctl import threadpool_limits

from photic.errors import UsageError
from photic.progress import Progress, no_progress

Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS_VARIABLE = "PHOTIC_THREADS"
_SHARER = "core"


def core_count() -> int:
    """The cores that this process may use: a SLURM job, or a campaign's worker, has only some."""
    allowed = os.cpu_count() or 1
    if sys.platform == "linux":
        allowed = len(os.sched_getaffinity(0))
    asked = os.environ.get(THREADS_VARIABLE) or str(allowed)
    if not asked.isdecimal() or int(asked) < 1:
        raise UsageError(f"{THREADS_VARIABLE} is '{asked}', but must be a whole number above 0.")
    return int(asked)


def map_on_threads(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result, None, None]:
    """Yield `work(item)` for each item, in order. Few results wait, and an error ends the work soon."""
    waiting: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads, _SHARER) as pool:
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > threads + 1:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def map_on_cores(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    progress: Progress = no_progress,
    most_threads: int | None = None,
) -> Generator[Result, None, None]:
    """As `map_on_threads`, with a thread for each core. Within such a thread, it starts no more."""
    with ExitStack() as stack:
        results: Iterator[Result] = map(work, items)
        if len(items) > 1 and not threading.current_thread().name.startswith(f"{_SHARER}_"):
            stack.enter_context(threadpool_limits(1))  # BLAS's own threads would fight these for the cores.
            threads = min(core_count(), most_threads or len(items))
            results = stack.enter_context(closing(map_on_threads(work, items, threads)))
        for done, result in enumerate(results, 1):
            progress(done, len(items))
            yield result


def one_ahead(items: Iterator[Item]) -> Generator[Item, None, None]:
    """Make the next item on another thread while this one is used. No item may be None."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item
