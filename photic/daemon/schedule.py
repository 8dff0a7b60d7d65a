"""When an unattended instrument runs its commands, and when it rests."""

import shlex
from collections.abc import Sequence
from datetime import time
from typing import Self

from pydantic import Field, model_validator

from photic.settings import Settings

_DAY_S = 86_400
_LATEST_START_S = 3600


class Scheduled(Settings):
    command: str
    """The words that would follow `photic send INSTRUMENT`."""
    every_s: float | None = Field(None, gt=0)
    first_after_s: float = Field(0, ge=0)
    """From the start of the run; used with `every_s`."""
    at_utc: tuple[time, ...] = ()
    """Times of day."""

    @property
    def words(self) -> list[str]:
        lexer = shlex.shlex(self.command, posix=True)
        lexer.whitespace_split = True
        lexer.commenters = lexer.escape = ""  # Windows paths hold backslashes.
        return list(lexer)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.every_s is None) == (not self.at_utc):
            raise ValueError("give either every_s or at_utc")
        if any(at.utcoffset() for at in self.at_utc):
            raise ValueError("at_utc is in UTC, and takes no offset")
        if not self.words:
            raise ValueError("the command is empty")
        return self


class Duty(Settings):
    """Run for the first `on_s` of every `every_s`, counted from midnight UTC on 1970-01-01."""

    on_s: float = Field(gt=0)
    every_s: float = Field(gt=0)

    def is_on(self, utc_s: float) -> bool:
        return utc_s % self.every_s < self.on_s

    def is_on_daily_at(self, at: time) -> bool:
        return all(self.is_on(day * _DAY_S + _seconds_of(at)) for day in range(7))


def _seconds_of(at: time) -> int:
    return at.hour * 3600 + at.minute * 60 + at.second


class Timetable:
    """A command that falls due while another runs waits its turn, and missed turns are not made up."""

    def __init__(self, entries: Sequence[Scheduled], monotonic_s: float, utc_s: float) -> None:
        self._entries = entries
        self._due_s = [monotonic_s + entry.first_after_s for entry in entries]
        self._served_utc_s = [utc_s] * len(entries)

    def take_due(self, monotonic_s: float, utc_s: float) -> Scheduled | None:
        """The command that has waited longest, if any."""
        waits_s = [self._waited_s(index, monotonic_s, utc_s) for index in range(len(self._entries))]
        if (waited_s := max(waits_s, default=-1.0)) < 0:
            return None
        index = waits_s.index(waited_s)
        entry = self._entries[index]
        if entry.every_s:
            self._due_s[index] += (waited_s // entry.every_s + 1) * entry.every_s
        self._served_utc_s[index] = utc_s
        return entry

    def _waited_s(self, index: int, monotonic_s: float, utc_s: float) -> float:
        entry = self._entries[index]
        if entry.every_s:
            return monotonic_s - self._due_s[index]
        since_s = min((utc_s - _seconds_of(at)) % _DAY_S for at in entry.at_utc)
        served_s = self._served_utc_s[index]
        is_new = utc_s - since_s > served_s or served_s - utc_s > _DAY_S  # The clock may have stepped back.
        return since_s if is_new and since_s < _LATEST_START_S else -1.0
