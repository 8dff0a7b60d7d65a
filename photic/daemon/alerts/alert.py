"""An active alert."""

import msgspec


class Alert(msgspec.Struct):
    name: str
    level: str
    message: str
    rank: int = 1
    """Higher is graver."""
    simulated: bool = False
    rule: str = ""
    """The rule that raised it, if one did."""
    since: str = ""
    acknowledged: bool = False
    unreminded_s: float = 0.0
