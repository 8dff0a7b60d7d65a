"""Test an instrument through a real station, or feed its pipeline without one."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil
import tomli_w

import photic
from photic.formats.record import SETTINGS, STATION, Record, encode_payload
from photic.formats.store import Store
from photic.formats.table import concatenate
from photic.instruments.kinds import load_kind
from photic.instruments.processor import Processor
from photic.settings import validate
from tests.support import wait_until


def write_config(folder, instruments, **station):
    settings = {"publish": "tcp://127.0.0.1:*", "dashboard": "", "storage": {"reserve_mb": 1}, **station}
    folder.mkdir(exist_ok=True)
    (folder / "station.toml").write_text(tomli_w.dumps({**settings, "instruments": instruments}))
    return folder / "station.toml"


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class RunningStation:
    """`photic run` in a process of its own. Its log is in the test's captured output."""

    def __init__(self, config, environment=None, data=None, log=None):
        self.config, self.data = config, data or config.parent / "data"
        self._options = {"env": {**os.environ, **(environment or {})}, "stderr": log}
        self.start()

    def start(self):
        self.process = subprocess.Popen([sys.executable, "-m", "photic", "run", self.config], **self._options)

    def connect(self):
        def answers():
            assert self.process.poll() is None, "the station exited"
            try:
                self.client = photic.Client(self.data, timeout_s=60)
            except photic.PhoticError:
                return False
            return True

        wait_until(answers)
        self.send, self.status = self.client.send, self.client.status

    def instrument(self, name):
        return self.status()["instruments"][name]

    def wait_for_state(self, state="running", *names):
        wait_until(
            lambda: all(self.instrument(n)["state"] == state for n in names or self.status()["instruments"]),
            200,
        )

    def subscribe(self, topic):
        return photic.subscribe(topic, self.data, timeout_s=90)

    def results(self, topic):
        return stored(self.data, topic)

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(120)


@contextmanager
def running_station(folder, instruments, *, state="running", environment=None, **station):
    """`instruments` maps names to TOML tables. Yields once all have reached `state`, unless that is None."""
    running = RunningStation(write_config(folder, instruments, **station), environment)
    try:
        running.connect()
        if state:
            running.wait_for_state(state)
        yield running
    finally:
        was_running = running.process.poll() is None
        exit_status = running.stop()
    assert exit_status == 0 or not was_running


def stored(data, topic):
    """A topic's stored rows, as one Table."""
    return concatenate(list(photic.read_results(data, topic)))


class Replay:
    """Feeds records to a kind's pipeline as the daemon does. A `processing_error` fails the test."""

    def __init__(self, folder, kind, settings, start_ns=1_700_000_000 * 10**9):
        self.store, self.kind, self.start_ns = Store(folder / kind), kind, start_ns
        self.processor = Processor(self.store)
        self.messages, self.now_s, self.run = [], 0.0, 1
        self.configure(settings)

    def configure(self, settings, *, new_run=False):
        self.run += new_run
        valid = validate(load_kind(self.kind).settings_type, settings, where="settings")
        archived = valid.model_dump(mode="json", context={"archive": self.store.archive})
        return self.feed(STATION, SETTINGS, {"kind": self.kind, "settings": archived})

    def feed(self, source, kind, payload=b"", at_s=None):
        self.now_s = self.now_s if at_s is None else at_s
        now_ns = round(self.now_s * 1e9)
        stamp = (self.start_ns + now_ns, now_ns, self.processor.next_seq, self.run)
        messages = self.processor.feed(Record(source, kind, encode_payload(payload), *stamp))
        for message in messages:
            if message.table.schema.name == "events":
                assert "processing_error" not in message["event"], message["detail"]
        self.messages += messages
        return messages

    def restart_from_checkpoint(self):
        """Go on with a new pipeline, made from the state that a segment would hold."""
        self.processor = Processor(self.store, self.processor.checkpoint())

    def rows(self, stream):
        """All of a stream's rows so far, as one Table; None if there are none."""
        tables = [message.table for message in self.messages if message.table.schema.name == stream]
        return concatenate(tables) if tables else None
