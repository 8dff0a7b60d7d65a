"""A journal record: the unit that sources produce and pipelines consume."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec

Payload = bytes | Mapping[str, Any]
"""Bytes go into the journal as they are; a mapping goes in as JSON."""

STATION = "station"
"""The source of the records that the daemon writes itself, and the first word of its own topics."""
HEARTBEAT_TOPIC = f"{STATION}.heartbeat".encode()

# The kinds that the daemon writes. Every other kind belongs to an instrument.
SETTINGS = "settings"  # First in each run, and again at each change.
STOP = "stop"  # A clean end of the run or of the file; a killed run has none.
TICK = "tick"  # Once a second, so that pipelines can keep time limits.
CONNECTED = "connected"  # A source's device answered: `identity`, and whatever the source adds.
GAP = "gap"  # Loss: `reason`, `count` and `detail`.
CLOCK_STEP = "clock_step"  # UTC jumped by `step_ns`.
COMMAND = "command"  # `name` and `arguments`.
PHASE = "phase"  # A step of a sequence: `sequence`, `phase` and its details.

# The phases with which the daemon ends every sequence that is not killed.
DONE, CANCELLED, FAILED = "done", "cancelled", "failed"


class Record(NamedTuple):
    source: str
    kind: str
    payload: bytes = b""
    utc_ns: int = 0
    monotonic_ns: int = 0
    """Comparable only within one run."""
    seq: int = 0
    """Counts up by one through an instrument's whole journal."""
    run: int = 0

    def json(self) -> Any:
        return msgspec.json.decode(self.payload)


def encode_json(value: Any) -> bytes:
    """JSON, with NumPy values as numbers and lists, and paths as text. NaN becomes null."""
    return msgspec.json.encode(value, enc_hook=lambda v: v.tolist() if hasattr(v, "tolist") else str(v))


def encode_payload(payload: Payload) -> bytes:
    return payload if isinstance(payload, bytes) else encode_json(payload)
