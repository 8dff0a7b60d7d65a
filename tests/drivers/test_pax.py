from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from photic.drivers import pax as driver
from photic.drivers.pax import open_pax, parse_scan
from photic.errors import DeviceError
from photic.simulators.pfsa.rig import Beam, SimulatedPax
from photic.simulators.serving import TcpServer
from tests.support import wait_until

REAL_REPLY = (
    "1170,95294,5,134283776,6,5856,29712,3.349497e-2,1.38085,"
    "-8.918476e-2,-2.549722e-1,9.227656e-1,7.660135e-5"
)


def test_a_real_reply_gives_its_stokes_vector():
    stokes_w = parse_scan(REAL_REPLY).stokes_w
    np.testing.assert_allclose(stokes_w / 7.660135e-5, [1, 0.792586, -0.142892, -0.450428], atol=1e-6)


@given(place=st.integers(0, 12), cell=st.text(max_size=6) | st.floats().map(repr))
def test_a_damaged_reply_is_refused_or_finite(place, cell):
    cells = REAL_REPLY.split(",")
    cells[place] = cell
    with suppress(ValueError):
        assert np.isfinite(parse_scan(",".join(cells)).stokes_w).all()


def test_a_scan_from_before_the_plate_moved_is_never_used():
    beam = Beam()
    device = SimulatedPax(beam)
    with TcpServer(device) as server:
        with open_pax(server.visa_address, 445) as pax:
            for angle_deg in (0, 45, 20):
                beam.plates["0"].angle_deg = angle_deg
                np.testing.assert_allclose(pax.measure(1), beam.stokes_w(), atol=0.01 * beam.power_w)
        wait_until(lambda: not device.is_spinning)


def test_darkness_and_a_wrong_model_are_explained(monkeypatch):
    monkeypatch.setattr(driver, "_PATIENCE_S", 0.2)
    beam = Beam()
    beam.is_blocked = True
    with TcpServer(device := SimulatedPax(beam)) as server:
        with pytest.raises(DeviceError, match="too little light"), open_pax(server.visa_address, 445) as pax:
            pax.measure()
        assert device.wavelength_m == 445e-9
        device.model = "PAX1000IR2"
        with pytest.raises(DeviceError, match="cannot measure at 445 nm"), open_pax(server.visa_address, 445):
            pass
