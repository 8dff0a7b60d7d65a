import socket

import pytest

from photic.drivers.transport import open_link
from photic.errors import DeviceError
from photic.simulators.serving import PtyServer, TcpServer
from tests.support import wait_until


def shout(wire):
    while True:
        for byte in wire.receive_line().upper() + b"\n":
            wire.send(bytes([byte]))


@pytest.mark.parametrize("is_serial", [True, False])
def test_replies_arrive_whole_and_every_fault_is_a_device_error(tmp_path, is_serial):
    def reconnects():
        try:
            with open_link(server.address) as link:
                link.write(b"\nback\n")
                return link.read_until(b"BACK\n", 5)
        except DeviceError:
            return False

    with PtyServer(shout, tmp_path / "port") if is_serial else TcpServer(shout) as server:
        with open_link(server.address) as link:
            link.write(b"one\ntwo\n")
            assert (link.read_until(b"\n", 30), link.read_exactly(4, 30)) == (b"ONE\n", b"TWO\n")
            with pytest.raises(DeviceError, match="did not answer"):
                link.read_exactly(1, 0.1)
            server.fault = "unplugged"
            with pytest.raises(DeviceError):
                link.read(30)
        server.fault = None
        assert wait_until(reconnects).endswith(b"BACK\n")


def test_udp_listens():
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        with socket.socket(type=socket.SOCK_DGRAM) as finder:
            finder.bind(("127.0.0.1", 0))
            port = finder.getsockname()[1]
        with open_link(f"udp://127.0.0.1:{port}") as link:
            sender.sendto(b"$GP", ("127.0.0.1", port))
            assert link.read(30) == b"$GP"
