"""What this release stores must open in every later one. The fixtures are never made again."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from photic import acs
from photic.formats.record import STATION, STOP
from photic.instruments.processor import Processor
from photic.pipelines.acs.tables import read_blanks
from photic.simulators.acs.meter import Meter
from photic.simulators.acs.ocean import Underway
from tests.pipelines.acs.sea import grid, seconds_of
from tests.pipelines.acs.test_acs_pipeline import SHIP, VALVE, play, station

FIXTURES = Path(__file__).parents[2] / "fixtures/v1"
TOTAL, FILTERED = (
    Meter(Underway(is_filtering=lambda on=on: on), channels=48, gap_index=24, drift_per_day=0.05)
    for on in (False, True)
)
SETTINGS = {**SHIP, **VALVE, "gap_index": 24}
START_S = 86_400


def flow(replay, meter, from_s, to_s):
    position = "total" if meter is TOTAL else "filtered"
    replay.feed("valve", "valve", {"position": position}, START_S + from_s)
    play(replay, meter, START_S + from_s, START_S + to_s)


@pytest.mark.parametrize("name", ["acs-blanks.csv", "acs-blanks.h5"])
def test_blanks(name):
    """Pure water at 22 C, after one and three days of drift."""
    blanks, is_utc = read_blanks(FIXTURES / name, acs.read_device(FIXTURES / "acs.dev"))
    assert is_utc and blanks["temperature"].tolist() == [22, 22]
    assert np.diff(blanks["time"])[0] == 2 * 86_400 * 10**9
    drift = TOTAL.drift(np.array([2 * 86_400]))[:, 0]
    np.testing.assert_allclose(np.diff(blanks["offsets"], axis=0)[0], drift, atol=0.001)


def test_a_pipelines_state(tmp_path):
    """Stored after 10 s of filtered water and 12 s of total water, which waits for the next period."""
    replay = station(tmp_path, TOTAL, **SETTINGS)
    state = (FIXTURES / "acs-state.bin").read_bytes()
    replay.processor = Processor(replay.store, replace(replay.processor.checkpoint(), pipeline_state=state))
    flow(replay, FILTERED, 22, 35)
    flow(replay, TOTAL, 35, 45)
    replay.feed(STATION, STOP)
    final = replay.rows("particulate").take(slice(3))
    assert final["count"].tolist() == [20, 20, 8] and not final.flagged("reference_held").any()
    truth = TOTAL.scene(seconds_of(final))
    expected = truth.particle_absorption(grid(final)) + truth.particle_scattering(grid(final))
    np.testing.assert_allclose(final["cp"], expected, atol=0.01)
