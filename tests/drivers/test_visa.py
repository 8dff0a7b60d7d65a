import random

import pytest

from photic.drivers.visa import open_visa
from photic.errors import DeviceError
from photic.simulators.serving import TcpServer


def answering(reply):
    def device(wire):
        while True:
            wire.receive_line()
            wire.send(reply)

    return device


@pytest.mark.parametrize("reply", [b"#13a\nb", b"#800000003a\nb\n"])
def test_a_block_takes_its_length_from_its_header(reply):
    with TcpServer(answering(reply)) as server, open_visa(server.visa_address) as link:
        assert link.query_block("DATA?", 3) == b"a\nb"


@pytest.mark.parametrize("reply", [b"#899999999", b"#0abc\n", b"#2-1", b"ERROR\n"])
def test_a_bad_or_oversized_block_is_refused_before_it_is_read(reply):
    with (
        TcpServer(answering(reply)) as server,
        open_visa(server.visa_address) as link,
        pytest.raises(DeviceError, match="answered DATA"),
    ):
        link.query_block("DATA?", 1000)


def test_random_replies_give_a_block_or_a_device_error():
    chance, replies, outcomes = random.Random(1), [], set()

    def device(wire):
        wire.receive_line()
        wire.send(replies.pop())
        wire.receive_line()

    with TcpServer(device) as server:
        for _ in range(60):
            replies.append(b"#" + bytes(chance.choices(b"0011#\n\xff", k=200)))
            with open_visa(server.visa_address, timeout_s=10) as link:
                try:
                    outcomes.add(len(link.query_block("DATA?", 100)) <= 100)
                except DeviceError:
                    outcomes.add("refused")
    assert outcomes == {True, "refused"}


def test_a_misspelt_address_is_named():
    with pytest.raises(DeviceError, match="not an address"), open_visa("not an address"):
        pass
