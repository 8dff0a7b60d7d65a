"""The valve that sends the flow through a filter: on a serial control line, or behind a relay."""

from typing import Literal, Self

from pydantic import Field, model_validator

from photic.drivers.transport import Link
from photic.settings import Settings

_REPLY_TIMEOUT_S = 2.0


class ValveSettings(Settings):
    address: str
    baud: int = Field(9600, gt=0)
    line: Literal["dtr", "rts"] | None = None
    """The control line that is on for filtered water."""
    inverted: bool = False
    """The line is off for filtered water."""
    filtered_command: str = ""
    """For a relay, as its manual gives it, with its line ending. Each character is one byte."""
    total_command: str = ""
    reply: str = ""
    """How the relay's answer ends, if it answers. Without it, a dead relay goes unnoticed."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        commands = (self.filtered_command, self.total_command)
        if any(commands) if self.line else not all(commands):
            raise ValueError("give either line, or both filtered_command and total_command")
        if max("".join([*commands, self.reply, " "])) > "\xff":
            raise ValueError("a command's characters must lie from \\u0000 to \\u00FF")
        return self


def set_valve(link: Link, settings: ValveSettings, is_filtered: bool) -> None:
    if settings.line:
        link.set_line(settings.line, is_filtered != settings.inverted)
        return
    link.read(0)  # An old answer must not pass for this one.
    link.write((settings.filtered_command if is_filtered else settings.total_command).encode("latin-1"))
    if settings.reply:
        link.read_until(settings.reply.encode("latin-1"), _REPLY_TIMEOUT_S)
