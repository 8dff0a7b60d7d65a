"""Run a file command on each of many inputs."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from photic.cli.console import note, progress_bar
from photic.errors import PhoticError


def is_campaign(output: Path, scheduler: str | None) -> bool:
    """Whether the user asks for one output for each input."""
    return scheduler is not None or "{name}" in str(output)


def run_campaign(
    job: Callable[..., Any], inputs: Sequence[Path], output: Path, scheduler: str | None, **options: Any
) -> None:
    """Calls `job(input, output=..., **options)` for each input."""
    from photic.instruments.campaign import for_each

    with progress_bar("Processing") as progress:
        campaign = for_each(job, inputs, output, scheduler=scheduler, progress=progress, **options)
    for source, notes in campaign.notes.items():
        for line in notes:
            note(f"{source.name}: {line}")
    for source, error in campaign.failed.items():
        note(f"{source.name} failed: {error}")
    note(f"{len(campaign.done)} done, and {len(campaign.skipped)} skipped as done before.")
    if campaign.failed:
        raise PhoticError(f"{len(campaign.failed)} of the inputs failed. Mend them, and run this again.")
