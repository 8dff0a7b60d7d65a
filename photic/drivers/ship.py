"""A ship's instruments that send lines unasked: a Sea-Bird CTD or thermosalinograph, and a GPS."""

import re
from collections.abc import Sequence

from pydantic import Field, field_validator

from photic.drivers.transport import Link
from photic.formats.ship_lines import Samples, SeabirdField, parse_nmea, parse_seabird
from photic.settings import Settings

_MAX_LINE_BYTES = 4096


class _Talker(Settings):
    address: str
    """A serial port, `tcp://HOST:PORT`, or `udp://HOST:PORT` to listen on."""
    baud: int = Field(4800, gt=0)
    max_gap_s: float = Field(5, gt=0, le=3600)
    """Nothing is interpolated across a longer silence, and spectra wait no longer."""


class GpsSettings(_Talker):
    def parse(self, lines: Sequence[str]) -> Samples:
        return parse_nmea(lines)

    @property
    def expected(self) -> str:
        return "NMEA GGA or RMC sentences"


class CtdSettings(_Talker):
    baud: int = Field(9600, gt=0)
    fields: tuple[SeabirdField, ...] = ()
    """A line's values, in order. Only the interface box's `t1= ...` lines name their own."""

    @field_validator("fields")
    @classmethod
    def _check_fields(cls, fields: tuple[str, ...]) -> tuple[str, ...]:
        if repeated := [name for name in fields if name != "skip" and fields.count(name) > 1]:
            raise ValueError(f"'{repeated[0]}' is given twice; call the other 'skip'")
        return fields

    def parse(self, lines: Sequence[str]) -> Samples:
        return parse_seabird(lines, self.fields)

    @property
    def expected(self) -> str:
        return f"lines of {', '.join(self.fields)}" if self.fields else "lines that `fields` describes"


class TsgSettings(CtdSettings):
    baud: int = Field(4800, gt=0)
    max_gap_s: float = Field(15, gt=0, le=3600)


class LineReader:
    """Whole lines only: the tail of a line would read as a sample with a wrong first value."""

    def __init__(self, link: Link) -> None:
        self._link = link
        self._pending = b""
        self._has_seen_an_end = False
        self._has_datagrams = link.address.startswith("udp:")

    def read(self, timeout_s: float) -> bytes:
        data = self._pending + self._link.read(timeout_s)
        if not self._has_seen_an_end:
            first_end = re.search(rb"[\r\n]", data)
            if not first_end:  # Some senders put a bare line in each datagram.
                return data + b"\n" if data and self._has_datagrams else b""
            self._has_seen_an_end = True
            data = data if self._has_datagrams else data[first_end.end() :]
        whole = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        self._pending = data[whole:][-_MAX_LINE_BYTES:]
        return data[:whole]
