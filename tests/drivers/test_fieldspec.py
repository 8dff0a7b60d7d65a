import contextlib
import random
import struct

import pytest

from photic.drivers.fieldspec import FieldSpec
from photic.drivers.fieldspec_protocol import Framer, Refused, decode_scan, encode_command
from photic.drivers.transport import open_link
from photic.errors import DeviceError, PhoticError
from photic.simulators.asd.fieldspec import SimulatedFieldSpec
from photic.simulators.serving import TcpServer


def test_the_real_reply_decodes(real_data):
    scan = decode_scan((real_data / "asd/tcp/spectrum.data").read_bytes())
    assert scan.counts[[0, 200, 650, 651]].tolist() == [
        1784.89892578125,
        4101.48291015625,
        1752.069580078125,
        -5.568359375,
    ]
    assert (scan.scans, scan.setup, scan.drift, scan.hours_run) == (
        10,
        (136, 16, 16, 2047, 2067),
        1802,
        39 + 7 / 60,
    )
    assert not (scan.is_saturated or scan.has_cooler_alarm or scan.is_shutter_closed)


@pytest.mark.parametrize("trigger", [b"", b"Trigger", b"Trigger\0"])
def test_replies_split_at_any_byte(real_data, trigger):
    replies = [(real_data / "asd/tcp/spectrum.data").read_bytes(), struct.pack(">5i", 900, -19, 2, 3, 0)]
    stream = trigger + replies[0] + trigger + replies[1] + trigger
    for cut in range(len(stream) + 1):
        framer, found = Framer(), []
        for piece in (stream[:cut], stream[cut:]):
            framer.feed(piece)
            while len(found) < 2 and (reply := framer.take(len(replies[len(found)]))):
                found.append(reply)
        framer.check_idle()
        assert (found, framer.triggers) == (replies, 3 * bool(trigger))


def test_noise_is_a_device_error_or_a_reply():
    generator = random.Random(0)
    for _ in range(500):
        framer = Framer()
        parts = [b"Trigger", b"\0", b"\0\0\0d", b"Tri", generator.randbytes(5), generator.randbytes(8860)]
        with contextlib.suppress(DeviceError):
            framer.feed(b"".join(generator.choices(parts, k=3)))
            if reply := framer.take(8860):
                assert decode_scan(reply).counts.shape == (2151,)


@pytest.mark.parametrize(
    "command",
    [
        "SAVE",
        "ERASE",
        "save",
        "INIT,1,SerialNumber,1",
        "INIT,2,VVertex,1",
        "V\nERASE",
        "A,1,1SAVE",
        "INIT,0,xERASE",
    ],
)
def test_no_command_that_writes_the_flash_can_be_encoded(command):
    with pytest.raises(PhoticError, match="never sends"):
        encode_command(command)


def test_a_conversation_byte_by_byte_with_a_trigger_and_an_error_status():
    simulator = SimulatedFieldSpec(speed=1000)
    simulator.piece_bytes, simulator.trigger_text = 1, b"Trigger\0"
    with TcpServer(simulator) as server, open_link(server.address) as link:
        device = FieldSpec(link)
        device.start()
        assert simulator.commands[:3] == ["V", "RESTORE,1", "INIT,0,SerialNumber"]
        assert (device.identity.serial, device.identity.joins_nm) == (18000, (1000, 1800))
        setup = device.optimise()
        simulator.press_trigger()
        simulator.failing["A"] = 1
        with pytest.raises(Refused, match=r"collecting failed \(VNIR timeout\)"):
            device.acquire(5)
        scan = decode_scan(device.acquire(5))
        assert (scan.setup, scan.scans, scan.is_saturated, device.was_triggered()) == (setup, 5, False, True)
        assert 25_000 < scan.counts.max() < 60_000
        device.set_integration(6)
        simulator.has_cooler_alarm = True
        scan = decode_scan(device.acquire(1))
        assert (scan.setup.integration_ms, scan.is_saturated, scan.has_cooler_alarm) == (1088, True, True)
        server.fault = "garbage"
        with pytest.raises(DeviceError, match="garbled"):
            device.acquire(1)
    assert simulator.is_flash_intact
