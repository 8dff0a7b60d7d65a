"""What the first release stored must open in every later one."""

from pathlib import Path

import numpy as np

from photic.simulators.specim.core import SimulatedCore
from photic.simulators.specim.optics import VNIR, write_data_set
from tests.station import Replay

MODEL = Path(__file__).parents[2] / "fixtures" / "v1" / "core-model.h5"
LINES = (
    b'{"scan":3,"name":"a","layout":{"top_depth_mm":100.0},"header":"scans/0003-a/a/capture/a.hdr",'
    b'"rate_hz":40.0,"first":2,"count":2,"last_utc_ns":1000000000}'
)


def test_a_first_release_record_and_model_give_the_right_rows(tmp_path):
    truth = SimulatedCore()
    write_data_set(tmp_path / "specim/scans/0003-a/a", VNIR, truth, 4)
    camera = {"driver": "lumo", "folder": str(tmp_path), "model": str(MODEL)}
    replay = Replay(tmp_path, "specim", {"simulated": True, "speed_mm_s": 10, "cameras": {"vnir": camera}})
    replay.feed("vnir", "lines", LINES)
    rows = replay.rows("vnir_profile")
    assert (rows["time"].tolist(), rows["depth_mm"].tolist()) == ([975_000_000, 10**9], [100.5, 100.75])
    np.testing.assert_allclose(rows["size_um"], truth.size_um(np.array([0.6, 0.9])), rtol=0.15)
