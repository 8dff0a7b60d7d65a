"""SCPI devices through pyvisa. Every failure is a `DeviceError`, and no address is ever searched for."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pyvisa

from photic.errors import DeviceError, describe

_CHUNK_BYTES = 1 << 18
_MAX_REPLY_BYTES = 4096


class ScpiLink:
    def __init__(self, address: str, resource: Any) -> None:
        self.address = address
        self._resource = resource

    def write(self, *commands: str) -> None:
        with _as_device_error(self.address):
            for command in commands:
                self._resource.write(command)

    def query(self, command: str) -> str:
        self.write(command)
        # An empty line is the newline that some devices send after a binary block.
        return self._read_line() or self._read_line()

    def _read_line(self) -> str:
        with _as_device_error(self.address):
            line = self._resource.read_bytes(_MAX_REPLY_BYTES, break_on_termchar=True)
        return line.decode("ascii", "replace").strip()

    def query_number(self, command: str) -> float:
        reply = self.query(command)
        try:
            return float(reply)
        except ValueError:
            raise self.bad_reply(command, reply) from None

    def query_block(self, command: str, max_bytes: int) -> bytes:
        """A definite-length block, whose bytes may include newlines."""
        self.write(command)
        with _as_device_error(self.address):
            self._resource.read_termination = None
            try:
                return self._resource.read_bytes(self._read_block_size(command, max_bytes), _CHUNK_BYTES)
            finally:
                self._resource.read_termination = "\n"

    def _read_block_size(self, command: str, max_bytes: int) -> int:
        start = self._resource.read_bytes(2)
        if start[:1] != b"#" or not start[1:].isdigit():
            raise self.bad_reply(command, start)
        digits = self._resource.read_bytes(int(start[1:]))
        if not digits.isdigit() or int(digits) > max_bytes:
            raise self.bad_reply(command, start + digits)
        return int(digits)

    def bad_reply(self, command: str, reply: str | bytes) -> DeviceError:
        return DeviceError(f"{self.address} answered {command} with {reply[:40]!a}. Check the address.")


@contextmanager
def _as_device_error(address: str) -> Iterator[None]:
    try:
        yield
    except DeviceError:
        raise
    except Exception as error:  # pyvisa-py raises bare Exceptions, and lets its backends' own through.
        if getattr(error, "error_code", None) == pyvisa.constants.StatusCode.error_timeout:
            raise DeviceError(f"{address} did not answer. Check its power and cable.") from error
        raise DeviceError(f"{address}: {' '.join(describe(error).split())}") from error


@contextmanager
def open_visa(address: str, library: str = "@py", timeout_s: float = 1.5) -> Iterator[ScpiLink]:
    """Open one VISA address. The resource manager is shared by the whole process, so it stays open."""
    with _as_device_error(address):
        resource = pyvisa.ResourceManager(library).open_resource(
            address,
            open_timeout=round(timeout_s * 1000),
            timeout=timeout_s * 1000,
            read_termination="\n",
            write_termination="\n",
        )
    try:
        # pyvisa-py takes 4 KiB from a socket at a time, and hands over the interpreter lock at each.
        session = getattr(resource.visalib, "sessions", {}).get(resource.session)
        if session is not None and address.upper().endswith("::SOCKET"):
            session.max_recv_size = _CHUNK_BYTES
        yield ScpiLink(address, resource)
    finally:
        with suppress(DeviceError), _as_device_error(address):
            resource.close()
