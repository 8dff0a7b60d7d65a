"""Put a simulated device on a loopback port or a pseudo-terminal, with the faults of any cable."""

import os
import random
import select
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

_POLL_S = 0.05

Fault = Literal["unplugged", "stalled", "garbage"]


class Hangup(Exception):
    """Ends a device's conversation: the host left, the cable was pulled, or the simulator stops."""


class Wire:
    """The device's end of one connection."""

    def __init__(self, server: "Server", end: socket.socket | int) -> None:
        self._server = server
        self._end = end
        self._unread = bytearray()
        self._noise = random.Random(0)

    def _check(self) -> None:
        while True:
            if self._server.closed.is_set() or self._server.fault == "unplugged":
                raise Hangup
            if self._server.fault != "stalled":
                return
            self._server.closed.wait(_POLL_S)

    def wait(self, seconds: float) -> None:
        """Let time pass, as a device does between packets."""
        self._server.closed.wait(seconds)
        self._check()

    def send(self, data: bytes | memoryview) -> None:
        self._check()
        left = memoryview(self._noise.randbytes(len(data)) if self._server.fault == "garbage" else data)
        while left:
            try:
                sent = os.write(self._end, left) if isinstance(self._end, int) else self._end.send(left)
                left = left[sent:]
            except BlockingIOError:
                if isinstance(self._end, int) and not select.select([], [self._end], [], 1.0)[1]:
                    return  # A serial line has no flow control: what nobody reads is lost.
                select.select([], [self._end], [], _POLL_S)
                self._check()

    def receive(self, timeout_s: float = _POLL_S) -> bytes:
        """Whatever the host has sent; empty after the timeout."""
        self._check()
        if self._unread:
            return self.receive_exactly(len(self._unread))
        return self._receive(timeout_s)

    def _receive(self, timeout_s: float) -> bytes:
        is_ready = select.select([self._end], [], [], timeout_s)[0]
        self._check()
        if not is_ready:
            return b""
        data = os.read(self._end, 1 << 16) if isinstance(self._end, int) else self._end.recv(1 << 16)
        if not data:
            raise Hangup
        return data

    def receive_exactly(self, size: int) -> bytes:
        while len(self._unread) < size:
            self._unread += self._receive(_POLL_S)
        taken = bytes(self._unread[:size])
        del self._unread[:size]
        return taken

    def receive_line(self, terminator: bytes = b"\n") -> bytes:
        """The next line, without its terminator."""
        while (end := self._unread.find(terminator)) < 0:
            self._unread += self._receive(_POLL_S)
        return self.receive_exactly(end + len(terminator))[:end]


Device = Callable[[Wire], None]
"""Holds one conversation with a host, until the wire raises `Hangup`."""


class Server:
    """Serves a device while its `with` block lasts. Set `fault` at any time, and None to mend it."""

    address: str
    """What to put in the configuration."""

    def __init__(self, device: Device) -> None:
        self.fault: Fault | None = None
        self.closed = threading.Event()
        self._device = device
        self._thread = threading.Thread(target=self._serve, name="simulator", daemon=True)

    def _serve(self) -> None:
        raise NotImplementedError

    def _converse(self, end: socket.socket | int) -> None:
        with suppress(Hangup, ConnectionError):
            self._device(Wire(self, end))

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.closed.set()
        self._thread.join()


class TcpServer(Server):
    """On a free loopback port, with a thread for each connection."""

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self._listener.getsockname()[1]
        self.address = f"tcp://127.0.0.1:{self.port}"
        self.visa_address = f"TCPIP0::127.0.0.1::{self.port}::SOCKET"

    def _serve(self) -> None:
        conversations: list[threading.Thread] = []
        with self._listener:
            while not self.closed.is_set():
                if select.select([self._listener], [], [], _POLL_S)[0]:
                    thread = threading.Thread(
                        target=self._hold, args=self._listener.accept()[:1], daemon=True
                    )
                    thread.start()
                    conversations = [*filter(threading.Thread.is_alive, conversations), thread]
        for thread in conversations:
            thread.join()

    def _hold(self, connection: socket.socket) -> None:
        with connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.setblocking(False)
            self._converse(connection)


class UdpServer(Server):
    """Sends datagrams to a free loopback port, as a ship's network does, whether or not anyone listens."""

    def __init__(self, device: Device) -> None:
        super().__init__(device)
        with socket.socket(type=socket.SOCK_DGRAM) as finder:
            finder.bind(("127.0.0.1", 0))
            self._target = finder.getsockname()
            self._sender = socket.socket(type=socket.SOCK_DGRAM)
            self._sender.connect(self._target)  # While the port is taken, so that the sender gets another.
        self.address = f"udp://127.0.0.1:{self._target[1]}"

    def _serve(self) -> None:
        with self._sender:
            while not self.closed.wait(_POLL_S):
                self._converse(self._sender)


class PtyServer(Server):
    """On a pseudo-terminal behind `link`, which vanishes while unplugged, as `/dev/serial/by-id` names do."""

    def __init__(self, device: Device, link: Path) -> None:
        super().__init__(device)
        self.address = str(link)
        self._link = link
        self._ends = self._plug_in()

    def _plug_in(self) -> tuple[int, int]:
        if sys.platform == "win32":
            raise OSError("Windows has no pseudo-terminals")
        import tty

        device_end, host_end = os.openpty()
        tty.setraw(host_end)
        os.set_blocking(device_end, False)
        self._link.unlink(missing_ok=True)
        self._link.symlink_to(os.ttyname(host_end))
        return device_end, host_end

    def _serve(self) -> None:
        while True:
            self._converse(self._ends[0])
            self._link.unlink(missing_ok=True)
            for end in self._ends:
                os.close(end)
            while not self.closed.wait(_POLL_S) and self.fault == "unplugged":
                pass
            if self.closed.is_set():
                return
            self._ends = self._plug_in()


def serial_server(device: Device, link: Path) -> Server:
    """A pseudo-terminal where the system has them, and otherwise a TCP port."""
    return TcpServer(device) if sys.platform == "win32" else PtyServer(device, link)
