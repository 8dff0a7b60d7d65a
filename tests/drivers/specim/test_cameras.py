import ctypes.util
from contextlib import closing

import numpy as np
import pytest

from photic.drivers.specim import aravis
from photic.drivers.specim.camera import FrameQueue
from photic.drivers.specim.specsensor import SpecSensorCamera, SpecSensorSettings
from photic.errors import DeviceError
from photic.simulators.serving import TcpServer
from photic.simulators.specim.core import SimulatedCore
from photic.simulators.specim.head import CameraHead
from photic.simulators.specim.optics import SWIR, VNIR
from photic.simulators.specim.sdk import LIBRARY
from tests.support import skip_unless, wait_until


def sdk_settings(optics, server, **changes):
    settings = {
        "library": "simulator",
        "profile": optics.profile,
        "calibration_pack": "a.scp",
        "rate_hz": 1,
        "exposure_ms": 1,
    }
    return SpecSensorSettings(**settings | {"features": {"Grabber.Channel": server.address}} | changes)


def grab(camera, count):
    frames = FrameQueue(camera.detector.shape, 10_000)
    camera.start(frames)
    taken = [wait_until(lambda: frames.take(0.1)) for _ in range(count)]
    camera.stop()
    return taken


def test_two_sdk_cameras_share_the_library_and_give_their_own_frames():
    core = SimulatedCore()
    with TcpServer(CameraHead(VNIR, core)) as first, TcpServer(CameraHead(SWIR, core)) as second:
        with closing(SpecSensorCamera(sdk_settings(SWIR, second))) as swir:
            with closing(SpecSensorCamera(sdk_settings(VNIR, first))) as vnir:
                np.testing.assert_array_equal(vnir.detector.wavelengths_nm, VNIR.wavelengths_nm)
                assert (vnir.detector.bits, swir.detector.bits, vnir.detector.serial) == (12, 16, "000001")
            assert swir.set_timing(200, 1.2345) == (200, 1.23)
            swir.set_shutter(False)
            for line, frame in enumerate(grab(swir, 3)):
                np.testing.assert_array_equal(frame.counts, SWIR.frame(core, "dark", line, 1.23))
            with pytest.raises(
                DeviceError, match=r"SI_SetFloat\(Camera.ExposureTime\) failed with -405: Value out"
            ):
                swir.set_timing(200, 6)
        assert (LIBRARY.is_loaded, LIBRARY.sensors) == (False, {})


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"profile": "PFD"}, "no profile 'PFD'. It has: FX10e with Pleora, "),
        ({"profile": "FX10e with Pleora"}, "-1204: No camera. Check the camera's power"),
        ({"calibration_pack": None}, "would invent its wavelengths"),
        ({"spectral_binning": 2}, "Camera.Binning.Spectral.* -412"),
        ({"library": "/no/SpecSensor.dll"}, "Cannot load the SpecSensor SDK"),
        ({"library": ctypes.util.find_library("m") or "kernel32"}, "it has no SI_Load"),
    ],
)
def test_an_sdk_camera_that_cannot_open_says_why_and_leaves_nothing_open(changes, message):
    with TcpServer(CameraHead(VNIR, SimulatedCore())) as server, pytest.raises(DeviceError, match=message):
        SpecSensorCamera(sdk_settings(VNIR, server, **changes))
    assert (LIBRARY.is_loaded, LIBRARY.sensors) == (False, {})


def test_a_full_queue_is_bounded_and_reuses_its_buffers():
    frames = FrameQueue((2, 2), 3)
    for number in range(1000):
        frames.put(number, frames.buffer())
    taken = list(iter(lambda: frames.take(0), None))
    assert [frame.number for frame in taken] == [0, 1, 2]
    frames.release(taken[1])
    assert (frames.buffer() is taken[1].counts, frames.buffer()) == (True, None)


@pytest.fixture
def fake_settings(tmp_path):
    """Aravis's own camera, in this process. The driver turns discovery off before it opens one."""
    skip_unless(ctypes.util.find_library("aravis-0.8"), "Aravis is not installed")
    (tmp_path / "a.wls").write_text("".join(f"{400 + band} 1.3\n" for band in range(512)))
    timing = {"rate_hz": 100, "exposure_ms": 2}
    return aravis.AravisSettings(
        address="fake", pixel_format="Mono16", wavelengths=tmp_path / "a.wls", **timing
    )


def test_aravis_fake_camera_streams_across_the_wrap_of_its_ids(fake_settings, monkeypatch):
    ids, count = [], aravis.FrameCounter.count
    monkeypatch.setattr(
        aravis.FrameCounter, "count", lambda self, number: count(self, ids.append(number) or number)
    )
    with closing(aravis.AravisCamera(fake_settings)) as camera:
        assert (camera.detector.model, camera.detector.shape, camera.has_shutter) == (
            "Fake",
            (512, 512),
            False,
        )
        assert camera.set_timing(200, 2.5) == pytest.approx((200, 2.5))
        camera.check()
        frames = grab(camera, 150)
    assert ids[0] > 65000 > ids[-1]
    assert [frame.number for frame in frames] == [(number - ids[0]) % 65535 for number in ids[:150]]
    assert frames[-1].number < 1000
    assert np.ptp(frames[0].counts) > 1000


def test_a_frame_with_missing_packets_leaves_a_gap_of_one(fake_settings, monkeypatch):
    call, statuses = aravis._arv, iter([0, 0, 3])
    monkeypatch.setattr(
        aravis, "_arv", lambda name, *a: next(statuses, 0) if name == "buffer_get_status" else call(name, *a)
    )
    with closing(aravis.AravisCamera(fake_settings)) as camera:
        camera.set_timing(100, 2)
        assert [frame.number for frame in grab(camera, 4)] == [0, 1, 3, 4]


def test_aravis_errors_and_unknown_wavelengths_are_named(fake_settings):
    with pytest.raises(DeviceError, match=r"Aravis: .*Mono12"):
        aravis.AravisCamera(fake_settings.model_copy(update={"pixel_format": "Mono12"}))
    with pytest.raises(DeviceError, match="wavelengths of this Fake's 512 bands are not known"):
        aravis.AravisCamera(fake_settings.model_copy(update={"wavelengths": None}))


@pytest.mark.parametrize(
    ("ids", "counts"),
    [
        ([65534, 65535, 1, 2], [0, 1, 2, 3]),
        ([65534, 2], [0, 3]),
        ([1, 65535, 2], [0, -1, 1]),
        ([65535, 65536, 70000], [0, 1, 4465]),
    ],
)
def test_frame_ids_that_wrap_give_no_false_gap(ids, counts):
    assert list(map(aravis.FrameCounter().count, ids)) == counts


def test_packed_pixels():
    counts = np.empty((1, 2), np.uint16)
    aravis.unpack_mono12(np.array([0xAB, 0x3C, 0x12], np.uint8), counts)
    assert counts.tolist() == [[0xABC, 0x123]]


def test_the_fx10s_usual_grid_is_a_real_units(real_data):
    real_nm = np.loadtxt(real_data / "specim/fx10_ice/wavelengths.csv", delimiter=",", skiprows=1)[:, 1]
    np.testing.assert_allclose(aravis.usual_wavelengths_nm("FX10e", 1), real_nm, atol=0.0101)
    assert aravis.usual_wavelengths_nm("FX10e", 2)[[0, -1]] == pytest.approx([397.66, 1003.81], abs=0.0101)
    assert aravis.usual_wavelengths_nm("FX17e", 1)[[0, -1]] == pytest.approx([935.61, 1720.23], abs=0.0101)
