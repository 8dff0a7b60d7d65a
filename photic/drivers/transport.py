"""Byte links to devices: serial ports, TCP and UDP. Every failure is a `DeviceError`."""

import socket
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager
from urllib.parse import urlsplit

import serial

from photic.errors import DeviceError, describe

_READ_BYTES = 1 << 16
_CONNECT_TIMEOUT_S = 2.0
_LINK_ERRORS: tuple[type[Exception], ...] = (OSError, ValueError)
if sys.platform != "win32":
    import termios

    _LINK_ERRORS += (termios.error,)  # What pyserial lets through when a port vanishes.


class Link(ABC):
    def __init__(self, address: str) -> None:
        self.address = address
        self._unread = bytearray()

    @abstractmethod
    def _receive(self, timeout_s: float) -> bytes: ...

    @abstractmethod
    def _send(self, data: bytes) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def set_line(self, line: str, is_on: bool) -> None:
        """Set a serial port's `dtr` or `rts`."""
        raise DeviceError(f"{self.address} is not a serial port, so it has no {line.upper()} line.")

    def write(self, data: bytes) -> None:
        with _as_device_error(self.address):
            self._send(data)

    def read(self, timeout_s: float) -> bytes:
        """Whatever has arrived, as soon as anything has; empty after the timeout."""
        if self._unread:
            return self._take(len(self._unread))
        with _as_device_error(self.address):
            return self._receive(timeout_s)

    def read_exactly(self, size: int, timeout_s: float) -> bytes:
        deadline = time.monotonic() + timeout_s
        while len(self._unread) < size:
            self._fill(deadline, timeout_s)
        return self._take(size)

    def read_until(self, terminator: bytes, timeout_s: float) -> bytes:
        """Up to and including the terminator."""
        deadline = time.monotonic() + timeout_s
        while (end := self._unread.find(terminator)) < 0:
            if len(self._unread) > _READ_BYTES:
                raise DeviceError(f"{self.address} sends data, but no reply. Check the device and baud rate.")
            self._fill(deadline, timeout_s)
        return self._take(end + len(terminator))

    def _fill(self, deadline: float, timeout_s: float) -> None:
        if (left_s := deadline - time.monotonic()) <= 0:
            raise DeviceError(f"{self.address} did not answer in {timeout_s:g} s. Check its power and cable.")
        with _as_device_error(self.address):
            self._unread += self._receive(left_s)

    def _take(self, size: int) -> bytes:
        taken = bytes(self._unread[:size])
        del self._unread[:size]
        return taken


@contextmanager
def _as_device_error(address: str) -> Iterator[None]:
    try:
        yield
    except _LINK_ERRORS as error:
        raise DeviceError(f"{address}: {describe(error)}") from error


class _SerialLink(Link):
    # Changing pyserial's timeout reconfigures the port, so it stays fixed and short.
    _POLL_S = 0.05

    def __init__(self, address: str, baud: int, parity: str) -> None:
        super().__init__(address)
        self._port = serial.serial_for_url(
            address, baud, parity=parity, timeout=self._POLL_S, write_timeout=2, exclusive=True
        )

    def _receive(self, timeout_s: float) -> bytes:
        deadline = time.monotonic() + timeout_s
        while not (first := self._port.read(1)) and time.monotonic() < deadline:
            pass
        return first and first + self._port.read(self._port.in_waiting)

    def _send(self, data: bytes) -> None:
        self._port.write(data)

    def set_line(self, line: str, is_on: bool) -> None:
        with _as_device_error(self.address):
            setattr(self._port, line, is_on)

    def close(self) -> None:
        self._port.close()


class _SocketLink(Link):
    def __init__(self, address: str) -> None:
        super().__init__(address)
        url = urlsplit(address)
        if not url.hostname or url.port is None:
            raise DeviceError(f"{address} needs a host and a port, as in {url.scheme}://HOST:PORT.")
        if url.scheme == "udp":
            self._socket = socket.socket(type=socket.SOCK_DGRAM)
            try:
                self._socket.bind((url.hostname, url.port))
            except OSError:
                self._socket.close()
                raise
        else:
            self._socket = socket.create_connection((url.hostname, url.port), _CONNECT_TIMEOUT_S)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def _receive(self, timeout_s: float) -> bytes:
        self._socket.settimeout(timeout_s)
        try:
            data = self._socket.recv(_READ_BYTES)
        except (TimeoutError, BlockingIOError):
            return b""
        if not data and self._socket.type == socket.SOCK_STREAM:
            raise DeviceError(f"{self.address} closed the connection.")
        return data

    def _send(self, data: bytes) -> None:
        self._socket.settimeout(_CONNECT_TIMEOUT_S)
        self._socket.sendall(data)

    def close(self) -> None:
        self._socket.close()


def open_link(address: str, baud: int = 9600, parity: str = "N") -> closing[Link]:
    """Open a serial port by name, `tcp://HOST:PORT`, or `udp://HOST:PORT` to listen on that address."""
    with _as_device_error(address):
        if urlsplit(address).scheme in ("tcp", "socket", "udp"):
            return closing(_SocketLink(address))
        return closing(_SerialLink(address, baud, parity))
