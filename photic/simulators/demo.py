"""The simulated station: each kind's devices, and the settings that reach them."""

import pkgutil
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from photic.errors import UsageError
from photic.simulators.serving import Fault


class Breakable(Protocol):
    fault: Fault | None


@dataclass(frozen=True)
class Bench:
    """One kind's running simulators."""

    settings: dict[str, Any]
    """The instrument's table for `station.toml`, in plain TOML types; it may have a `schedule`."""
    devices: dict[str, Breakable]
    """By the name of the source that reads each."""
    alerts: Sequence[dict[str, Any]] = ()
    """Alert rules that suit the scenario."""


BENCHES = {
    "pfsa": "photic.simulators.pfsa.bench:bench",
    "acs": "photic.simulators.acs.bench:bench",
    "specim": "photic.simulators.specim.bench:bench",
    "asd": "photic.simulators.asd.bench:bench",
}


def check_kind(kind: str) -> str:
    if kind.lower() not in BENCHES:
        raise UsageError(f"There is no simulator for '{kind}'. Choose from: {', '.join(BENCHES)}.")
    return kind.lower()


def open_bench(kind: str, folder: Path) -> AbstractContextManager[Bench]:
    """Start a kind's simulators. They keep their calibrations and models in `folder`."""
    kind = check_kind(kind)
    folder.mkdir(parents=True, exist_ok=True)
    start: Callable[[Path], AbstractContextManager[Bench]] = pkgutil.resolve_name(BENCHES[kind])
    return start(folder.absolute())
