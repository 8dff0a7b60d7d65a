import random
from contextlib import contextmanager

import pytest

from photic.drivers.elliptec import RotationMount
from photic.drivers.transport import open_link
from photic.errors import DeviceError
from photic.simulators.pfsa.rig import Beam, SimulatedMounts
from photic.simulators.serving import TcpServer, serial_server

IDENTITY = b"0IN0E1140051720231701016800023000\r\n"


@contextmanager
def mount_of_transcript(*exchanges):
    heard = []

    def device(wire):
        for request, reply in [(b"0in", IDENTITY), *exchanges]:
            heard.append(wire.receive_exactly(len(request)) == request)
            wire.send(reply)
        wire.receive_line()

    with TcpServer(device) as server, open_link(server.address) as link:
        yield RotationMount(link, "0")
    assert all(heard)


def test_moves_use_the_reported_pulses_and_wait_while_busy():
    with mount_of_transcript(
        (b"0ma00004600", b"0GS09\r\n0PO00004601\r\n"),
        (b"0ma0001EA00", b"0GS00\r\n"),
        (b"0gp", b"0POFFFFBA00\r\n"),
    ) as mount:
        mount.turn_to(45)
        mount.turn_to(-45)
        assert mount.identity == "ELL14 11400517"


@pytest.mark.parametrize(
    ("reply", "message"),
    [
        (b"0PO00002300\r\n", "stopped at 22.5°, not 45.0°"),
        (b"0GS0D\r\n", "too much current"),
        (b"1GS00\r\n", "port"),
    ],
)
def test_a_failed_move_is_explained(reply, message):
    with mount_of_transcript((b"0ma00004600", reply)) as mount, pytest.raises(DeviceError, match=message):
        mount.turn_to(45)


def test_damaged_replies_never_pass_as_a_move():
    chance = random.Random(2)
    replies = [bytearray(b"0PO00004600\r\n") for _ in range(200)]
    for reply in replies:
        reply[chance.randrange(8)] = chance.choice(b"17FGx-\0\xff")
    with mount_of_transcript(*((b"0ma00004600", reply) for reply in replies)) as mount:
        for _ in replies:
            with pytest.raises(DeviceError):
                mount.turn_to(45)


def test_two_mounts_share_a_serial_bus(tmp_path):
    plates = Beam().plates
    with (
        serial_server(SimulatedMounts(plates), tmp_path / "bus") as server,
        open_link(server.address) as link,
    ):
        for address, angle_deg in (("0", 200), ("1", -30)):
            mount = RotationMount(link, address)
            mount.home()
            mount.turn_to(angle_deg)
    assert [plate.angle_deg for plate in plates.values()] == pytest.approx([200, 330], abs=0.02)
