"""The file jobs as a campaign runs them, on one input each."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from photic.instruments.asd.outcome import Outcome, nothing_left
from photic.instruments.asd.process import process
from photic.instruments.asd.rrs import indices, rrs
from photic.instruments.asd.species import classify

JOBS: dict[str, Callable[..., Outcome]] = {job.__name__: job for job in (process, rrs, indices, classify)}


def run_job(source: Path, *, output: Path, command: str, **options: Any) -> None:
    """One of `JOBS`. If a file fails, the others are written, but the input does not count as done."""
    if failures := JOBS[command](source, output, **options).failures:
        raise nothing_left(failures, "")
