import pytest
from hypothesis import given
from hypothesis import strategies as st

from photic.drivers.pump import PumpSettings, encode_frame, find_payloads, open_pump
from photic.errors import DeviceError
from photic.simulators.pfsa.pump import SimulatedPump
from photic.simulators.serving import TcpServer


@pytest.mark.parametrize(
    ("rpm", "running", "expected"),
    [
        (50, True, "E9 01 06 57 4A 01 F4 01 01 EF"),
        (50, False, "E9 01 06 57 4A 01 F4 00 01 EE"),
        (23.2, True, "E9 01 06 57 4A 00 E8 00 01 01 F2"),
    ],
)
def test_orders_are_the_published_bytes(rpm, running, expected):
    received = []

    def device(wire):
        received.append(wire.receive_exactly(len(bytes.fromhex(expected))))
        wire.send(bytes.fromhex("E9 01 02 57 4A 1E"))

    with TcpServer(device) as server, open_pump(PumpSettings(address=server.address, rpm=rpm)) as pump:
        pump.drive(running)
    assert received == [bytes.fromhex(expected)]


@pytest.mark.parametrize("echoes", [False, True])
def test_every_speed_reaches_the_pump_and_is_read_back(echoes):
    device = SimulatedPump(7, echoes=echoes)
    with TcpServer(device) as server:
        for rpm in (0.1, 23.2, 23.3, 24.4, 24.5, 48.8, 100):  # Several need escapes.
            with open_pump(
                PumpSettings(address=server.address, bus_address=7, rpm=rpm, clockwise=False)
            ) as pump:
                pump.drive(True)
                assert pump.state() == (True, rpm, False) == (device.running, device.rpm, device.clockwise)


def test_a_pump_at_another_address_does_not_move():
    device = SimulatedPump(2)
    with (
        TcpServer(device) as server,
        open_pump(PumpSettings(address=server.address)) as pump,
        pytest.raises(DeviceError, match="its address is 1"),
    ):
        pump.drive(True)
    assert not device.running


@given(before=st.binary(max_size=30), payload=st.binary(max_size=8), after=st.binary(max_size=30))
def test_a_frame_is_found_among_noise(before, payload, after):
    assert payload in find_payloads(before + encode_frame(1, payload) + after, 1)


def test_any_flipped_bit_spoils_a_frame():
    frame = int("E9 01 06 52 4A 01 F4 01 01 EA".replace(" ", ""), 16)
    assert list(find_payloads(frame.to_bytes(10), 1)) == [b"RJ\x01\xf4\x01\x01"]
    assert not [bit for bit in range(80) if any(find_payloads((frame ^ 1 << bit).to_bytes(10), 1))]
