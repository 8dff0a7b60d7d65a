"""The real instrument, driver and pipeline against the simulator, without a daemon's processes."""

import shlex
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from photic.daemon.commands import parse_command
from photic.daemon.sources import SourceFeed
from photic.errors import PhoticError
from photic.formats.record import PHASE, STATION
from photic.instruments.asd.instrument import Asd
from photic.instruments.base import Cancelled
from photic.pipelines.asd.settings import AsdSettings
from photic.settings import validate
from photic.simulators.asd import scene
from photic.simulators.asd.fieldspec import SimulatedFieldSpec
from photic.simulators.serving import TcpServer
from tests.station import Replay
from tests.support import wait_until


class Rig:
    """It is also the commands' `Session`. Add to `skipped_s` to let time pass for the pipeline."""

    def __init__(self, folder, settings):
        self.folder, self.replay = folder, Replay(folder, "asd", settings)
        self.instrument = Asd(validate(AsdSettings, settings, where="settings"))
        self.cancelled, self._lock = threading.Event(), threading.Lock()
        self.skipped_s, self._started_s = 0.0, time.monotonic()
        self.rows = self.replay.rows

    def append(self, source, kind, payload=b""):
        with self._lock:
            self.replay.feed(source, kind, payload, time.monotonic() - self._started_s + self.skipped_s)
            if kind != "spectrum":  # So that every test also checks the stored state.
                self.replay.restart_from_checkpoint()

    def record(self, kind, payload=b""):
        self.append(STATION, kind, payload)

    def phase(self, name):
        self.record(PHASE, {"sequence": "test", "phase": name})

    def sleep(self, seconds):
        if self.cancelled.wait(seconds):
            raise Cancelled

    @contextmanager
    def results(self, stream, timeout_s):
        def tables(position):
            while True:
                table = self.replay.messages[position].table
                position += 1
                if table.schema.name == stream:
                    yield table

        yield tables(len(self.replay.messages))

    def send(self, line):
        commands = self.instrument.commands()
        name, arguments = parse_command(commands, shlex.split(line), Path())
        try:
            return commands[name].run(self, arguments)
        except (PhoticError, Cancelled):
            self.phase("failed")
            raise

    def events(self):
        return self.rows("events")["event"].tolist()

    @contextmanager
    def running(self):
        ((name, source),) = self.instrument.sources().items()
        self.feed = SourceFeed(name, source, self.folder, self.append)
        self.feed.start()
        try:
            wait_until(lambda: self.feed.state == "connected")
            yield self
        finally:
            self.feed.stop()
            assert self.feed.join(30)


@contextmanager
def fieldspec_rig(folder, **settings):
    """Point the fibre by setting `view`, and dim the sun with `light`."""
    simulator = SimulatedFieldSpec(lambda: rig.light * scene.radiance(rig.view, bloom=0.6), speed=1000)
    with TcpServer(simulator) as server:
        rig = Rig(folder, {"address": server.address, "simulated": True, "spectra": 3, **settings})
        rig.simulator, rig.server, rig.view, rig.light = simulator, server, "white", 1.0
        with rig.running():
            yield rig
    assert simulator.is_flash_intact
