"""The choices that a user has in training a particle classifier."""

from dataclasses import dataclass
from typing import Literal

from photic.errors import UsageError, check_choice

Method = Literal["default", "paper"]
Split = Literal["auto", "time", "recording"]


@dataclass(frozen=True)
class Recipe:
    method: Method = "default"
    """`default`, or `paper` for the 64-128-256-128-64 network."""
    split: Split = "auto"
    unknown_rate: float = 0.03
    """The share of familiar particles that may be called `unknown`. 0 turns the test off."""
    max_epochs: int = 30
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("method", self.method, Method)
        check_choice("split", self.split, Split)
        if not 0 <= self.unknown_rate <= 0.5:
            raise UsageError(f"The unknown rate is a fraction from 0 to 0.5, not {self.unknown_rate}.")
        if self.max_epochs < 1 or not 0 <= self.seed < 2**32:
            raise UsageError("Training needs at least one epoch, and a seed from 0 to 4294967295.")
