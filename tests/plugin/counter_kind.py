"""The smallest kind of instrument: a device that sends one number to a line. It tests the daemon alone."""

import os
import time
from pathlib import Path

import numpy as np

from photic.drivers.transport import open_link
from photic.errors import PhoticError
from photic.formats.table import TIME, Column, Schema, Table, View
from photic.instruments.base import Command, Instrument
from photic.pipelines.base import Pipeline, PipelineSettings
from photic.settings import AssetFile, Settings
from photic.threads import core_count

READINGS = Schema(
    "readings",
    (TIME, Column("number", "i8"), Column("scaled", units="V"), Column("total", "i8"), Column("note", "str")),
    (View("series", "Readings", ("scaled",)),),
)
SECONDS = Schema("seconds", (TIME, Column("total", "i8")), essential=True)


class CounterSettings(PipelineSettings):
    address: str
    gain_file: AssetFile | None = None
    padding_bytes: int = 0
    safe_log: str = ""


class CounterPipeline(Pipeline[CounterSettings]):
    total = 0
    note = ""

    def configure(self, settings):
        try:
            self.gain = float(settings.gain_file.read_text()) if settings.gain_file else 1.0
        except ValueError:
            raise PhoticError(f"{settings.gain_file} holds no number.") from None
        self.padding = " " * settings.padding_bytes

    def schemas(self):
        return READINGS, SECONDS

    def feed(self, record):
        if record.kind == "phase":
            self.note = record.json().get("note", "")
        elif record.kind == "tick":
            yield Table.of_row(SECONDS, time=record.utc_ns, total=self.total)
        elif record.kind == "line":
            number = int(record.payload)
            self.total += 1
            values = {"number": number, "scaled": np.float64(number) * self.gain, "total": self.total}
            yield Table.of_row(READINGS, time=record.utc_ns, note=self.note + self.padding, **values)

    def state(self):
        return {"total": np.array([self.total]), "note": self.note}

    def restore(self, state):
        self.total, self.note = int(state["total"][0]), state["note"]


class Sample(Settings):
    """Note the next readings."""

    name: str
    readings: int = 3
    """How many."""


class Gain(Settings):
    """Swap the gain file."""

    file: AssetFile


class Counter(Instrument[CounterSettings]):
    settings_type = CounterSettings
    pipeline_type = CounterPipeline
    template = '[instruments.counter]\naddress = ""'

    def sources(self):
        return {"meter": self._read}

    def _read(self, feed):
        with open_link(self.settings.address) as link:
            line = link.read_until(b"\n", 2)
            feed.connected("counter")
            while not feed.stopping:
                feed.record("line", line)
                line = link.read_until(b"\n", 2)

    def commands(self):
        return {"sample": Command(Sample, self._sample), "gain": Command(Gain, self._gain, interrupts=True)}

    def _sample(self, session, arguments):
        with session.results("readings", timeout_s=30) as tables:
            session.phase("measure", note=arguments.name)
            noted = (table for table in tables if table["note"][0].strip())
            return {"numbers": [next(noted)["number"][0] for _ in range(arguments.readings)]}

    def _gain(self, session, arguments):
        session.update_settings(gain_file=arguments.file)

    def make_safe(self):
        if self.settings.safe_log:
            with Path(self.settings.safe_log).open("a") as log:
                log.write("safe\n")

    def acquisition_keys(self):
        return frozenset({"address"})

    def bytes_per_day(self):
        return 1e9, 1e10

    def alert_presets(self):
        return {"high": {"stream": "readings", "column": "scaled", "above": 100}}


def add_up(source, output, factor=1, hold=None):
    """A file job. Given `hold`, it leaves its process id there and waits for a file named `go`."""
    if hold:
        (hold / str(os.getpid())).touch()
        while not (hold / "go").exists():
            time.sleep(0.02)
    try:
        output.write_text(str(factor * sum(map(int, source.read_text().split()))))
    except ValueError:
        raise PhoticError(f"{source} holds a word.") from None


def share_of_cores(source, output):
    """A file job that writes its cores, divided by the first number of its input."""
    output.write_text(str(core_count() // int(source.read_text().split()[0])))
