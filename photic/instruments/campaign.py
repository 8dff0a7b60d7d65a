"""Many jobs at once: on this machine's cores, or on a Dask cluster that shares its files."""

import hashlib
import logging
import os
import warnings
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, is_dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from photic.errors import PhoticError, UsageError, describe, import_extra
from photic.formats.atomic import write_atomically
from photic.formats.lumo import scan_files
from photic.formats.record import encode_json
from photic.progress import Progress, no_progress
from photic.threads import THREADS_VARIABLE, core_count
from photic.version import __version__

Result = TypeVar("Result")

NAME_FIELD = "{name}"
LOCAL_CLUSTER = "local"
_CONNECT_S = 10


def run_all(
    calls: Sequence[Callable[[], Result]], scheduler: str | None = None, progress: Progress = no_progress
) -> list[Result]:
    """Each call's result, in order. A call may be run twice, if a worker dies during it."""
    results: dict[int, Result] = {}
    workers = min(len(calls), core_count())
    # Workers on this machine share its cores. Those of a cluster were given their own.
    threads = core_count() // workers if workers > 1 and scheduler in (None, LOCAL_CLUSTER) else None
    numbered = [partial(_numbered, number, call, threads) for number, call in enumerate(calls)]
    running = _on_dask(numbered, scheduler, workers) if scheduler and calls else _on_cores(numbered, workers)
    with closing(running) as finished:
        for number, result in finished:
            if isinstance(result, PhoticError):
                raise result
            results[number] = result
            progress(len(results), len(calls))
    return [results[number] for number in range(len(calls))]


def _numbered(
    number: int, call: Callable[[], Result], threads: int | None
) -> tuple[int, Result | PhoticError]:
    if threads:
        os.environ[THREADS_VARIABLE] = str(threads)
    try:
        return number, call()
    except PhoticError as error:  # Raised in a worker, it would be logged with a traceback.
        return number, error


def _on_cores(calls: Sequence[Callable[[], Result]], workers: int) -> Generator[Result, None, None]:
    if workers < 2:
        yield from (call() for call in calls)
        return
    import joblib

    pool = joblib.Parallel(workers, return_as="generator_unordered")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="joblib")  # That the rest are cancelled, after one fails.
        yield from pool(joblib.delayed(call)() for call in calls)


def _on_dask(
    calls: Sequence[Callable[[], Result]], scheduler: str, local_workers: int
) -> Generator[Result, None, None]:
    distributed = import_extra("distributed", "dask")
    with ExitStack() as stack:
        cluster = scheduler
        if scheduler == LOCAL_CLUSTER:
            local = distributed.LocalCluster(
                n_workers=local_workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                silence_logs=logging.ERROR,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            )
            cluster = stack.enter_context(local)
        try:
            client = stack.enter_context(distributed.Client(cluster, timeout=_CONNECT_S))
        except (OSError, ValueError) as error:
            raise PhoticError(f"No Dask scheduler answers at {scheduler}. Check its address.") from error
        try:
            for future in distributed.as_completed([client.submit(call, pure=False) for call in calls]):
                yield future.result()
        except distributed.KilledWorker as error:
            raise PhoticError(
                "One job keeps killing its Dask worker. Give the workers more memory."
            ) from error


def fingerprint(*parts: Any) -> str:
    """Changes when any part does, or a file or folder that one names, or Photic's version."""
    described = encode_json([__version__, *map(_with_files, parts)])
    return hashlib.sha256(described).hexdigest()


def _with_files(part: Any) -> Any:
    if is_dataclass(part) or isinstance(part, BaseModel):
        return _with_files(vars(part))
    if isinstance(part, dict):
        return {key: _with_files(value) for key, value in sorted(part.items())}
    if isinstance(part, list | tuple):
        return [_with_files(value) for value in part]
    if isinstance(part, Path | str) and part and os.path.exists(part):  # noqa: PTH110 (any text may come here)
        path = Path(part)
        files = sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
        return [str(part), *((str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files)]
    return part


@dataclass(frozen=True)
class Campaign:
    """What became of each input."""

    done: list[Path] = field(default_factory=list)
    skipped: list[Path] = field(default_factory=list)
    """Done by an earlier run, from the same files and options."""
    failed: dict[Path, str] = field(default_factory=dict)
    notes: dict[Path, list[str]] = field(default_factory=dict)
    """What the job had to say about each input that it did."""


def for_each(
    job: Callable[..., Any],
    inputs: Iterable[Path | str],
    output: Path | str,
    *,
    scheduler: str | None = None,
    progress: Progress = no_progress,
    **options: Any,
) -> Campaign:
    """Call a file job, such as `photic.core.process`, on each input by itself.

    `{name}` in `output` stands for the input's name without its extension. One input's failure
    stops no other, and a rerun skips those that are done. `scheduler` is a Dask scheduler's
    address, or `local`; without one, this machine's cores are used.
    """
    sources = list(dict.fromkeys(Path(source).absolute() for source in inputs))
    targets = [Path(str(output).replace(NAME_FIELD, _name_of(source))).absolute() for source in sources]
    if len(set(targets)) < len(targets):
        remedy = (
            "Give the inputs distinct names." if NAME_FIELD in str(output) else f"Put {NAME_FIELD} in it."
        )
        raise UsageError(f"Several inputs would be written to the same {output}. {remedy}")
    if overlap := {*map(Path.resolve, sources)} & {*map(Path.resolve, targets)}:
        raise UsageError(
            f"{min(overlap)} is an input, and inputs are never overwritten. Name another output."
        )
    options = {key: _absolute(value) for key, value in options.items()}
    campaign, calls = Campaign(), {}
    recipe = fingerprint(f"{job.__module__}.{job.__qualname__}", getattr(job, "__self__", None), options)
    for source, target in zip(sources, targets, strict=True):
        stamp = fingerprint(recipe, scan_files(source))
        receipt = target.with_name(f".{target.name}.done")
        # An input that is no file, such as DATA#sample, can change unseen.
        is_comparable = source.exists() and target.exists() and receipt.is_file()
        if is_comparable and receipt.read_text() == fingerprint(stamp, target):
            campaign.skipped.append(source)
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            calls[source] = partial(
                _run_job, partial(job, source, **options, output=target), target, receipt, stamp
            )
    for source, (error, notes) in zip(calls, run_all(list(calls.values()), scheduler, progress), strict=True):
        if error:
            campaign.failed[source] = error
        else:
            campaign.done.append(source)
            campaign.notes[source] = notes
    return campaign


def _name_of(source: Path) -> str:
    return source.name if source.is_dir() else source.stem


def _absolute(option: Any) -> Any:
    """Workers have other working folders."""
    if isinstance(option, dict):
        return {key: _absolute(value) for key, value in option.items()}
    if isinstance(option, list | tuple):
        return type(option)(map(_absolute, option))
    is_file = isinstance(option, str) and os.path.isfile(option)  # noqa: PTH113
    return Path(option).absolute() if isinstance(option, Path) or is_file else option


def _run_job(call: Callable[[], Any], target: Path, receipt: Path, stamp: str) -> tuple[str, list[str]]:
    """Its error, if any, and its notes. An input of several files is not done while any of them fails."""
    try:
        outcome = call()
        if failures := getattr(outcome, "failures", ()):
            return " ".join(failures), []
        write_atomically(receipt, fingerprint(stamp, target).encode())
    except Exception as error:  # Such as running out of memory, which must not stop the other inputs.
        return describe(error), []
    return "", list(getattr(outcome, "notes", ()))
