"""A child process, and the pipe to it. Either side sees at once when the other dies."""

import logging
import os
import signal
import struct
import subprocess
import sys
import threading
from contextlib import suppress
from typing import IO, Any

import msgspec

log = logging.getLogger(__name__)

_LENGTH = struct.Struct("<I")
_LOG_LINE_BYTES = 4096


class Channel:
    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming = incoming
        self._outgoing = outgoing
        self._lock = threading.Lock()

    def send(self, message: Any) -> None:
        """Send plain data. If the other side is gone, `receive` says so."""
        packed = msgspec.msgpack.encode(message)
        with self._lock, suppress(OSError, ValueError):
            self._outgoing.write(_LENGTH.pack(len(packed)) + packed)
            self._outgoing.flush()

    def receive(self) -> Any:
        """The next message, or None once the other side has finished."""
        if len(prefix := self._incoming.read(_LENGTH.size)) < _LENGTH.size:
            return None
        (size,) = _LENGTH.unpack(prefix)
        packed = self._incoming.read(size)
        return msgspec.msgpack.decode(packed) if len(packed) == size else None

    def finish(self) -> None:
        with self._lock, suppress(OSError):
            self._outgoing.close()


class Child:
    """A fresh interpreter running `module`, whose log lines join this process's log."""

    def __init__(self, module: str, name: str) -> None:
        pipe = subprocess.PIPE
        # Idle BLAS threads spin, and would take the cores that acquisition needs.
        environment = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", **os.environ}
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-X", "faulthandler", "-m", module, name],
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            env=environment,
            process_group=None if sys.platform == "win32" else 0,  # Ctrl-C is for the parent to handle.
        )
        assert self.process.stdin and self.process.stdout and self.process.stderr
        self.channel = Channel(self.process.stdout, self.process.stdin)
        self._relay = threading.Thread(target=_relay_log, args=(self.process.stderr, name), daemon=True)
        self._relay.start()

    def close(self, timeout_s: float) -> int:
        """Ask it to finish, kill it if it does not, and return its exit status."""
        self.channel.finish()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout_s)
        self.process.kill()
        self._relay.join(timeout_s)
        with self.process:
            return self.process.wait()


def _relay_log(lines: IO[bytes], name: str) -> None:
    level = logging.WARNING
    while line := lines.readline(_LOG_LINE_BYTES):
        text = line.decode(errors="replace").rstrip()
        level_name, _, rest = text.partition(" ")
        if level_name in logging.getLevelNamesMapping():
            level, text = logging.getLevelNamesMapping()[level_name], rest
        log.log(level, "%s: %s", name, text)


def connect_to_parent() -> Channel:
    """In a child: take over standard output, so that a library's prints go to the log instead."""
    channel = Channel(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    logging.basicConfig(format="%(levelname)s %(message)s")
    logging.getLogger("photic").setLevel(logging.INFO)
    logging.raiseExceptions = False
    return channel
