"""How long jobs report progress."""

from collections.abc import Callable

Progress = Callable[[float, float], None]
"""Called with the work done so far and the total, in any one unit."""


def no_progress(done: float, total: float) -> None:
    """The default of every job: report nothing."""
