"""Files of the first release, which every later one must open."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from photic.calibration.analyser import load_calibration
from photic.formats.record import STATION, STOP
from photic.instruments.processor import Processor
from tests.pfsa_signals import MATRIX, STOKES
from tests.station import Replay

V1 = Path(__file__).parents[2] / "fixtures" / "v1"


def station(folder):
    np.savetxt(folder / "A.csv", MATRIX, delimiter=",")
    settings = {"calibration": str(folder / "A.csv"), "digitiser": {"driver": "scpi", "address": "-"}}
    return Replay(folder, "pfsa", {**settings, "keep_every_sample": True})


def feed(replay, kind):
    replay.feed("digitiser", kind, (V1 / f"pfsa-{kind}.bin").read_bytes())


def assert_pulses(replay, centres):
    replay.feed(STATION, STOP)
    particles = replay.rows("particles")
    np.testing.assert_allclose(particles["start_sample"] + particles["n_samples"] / 2, centres, atol=5)
    np.testing.assert_allclose(particles["u_mean"], STOKES[2], atol=0.005)


def test_an_analyser_calibration():
    calibration = load_calibration(V1 / "pfsa-analyser.h5")
    assert (calibration.id, calibration.simulated) == ("8c2bafd20b91", True)
    np.testing.assert_allclose(calibration.matrix[3], [1.0265, 1.3276, 0.0868, -1.788], atol=1e-4)


@pytest.mark.parametrize("kind", ["windows", "samples"])
def test_a_journal_record(tmp_path, kind):
    """Each is of the same 4,000 samples, with two pulses."""
    replay = station(tmp_path)
    feed(replay, kind)
    assert_pulses(replay, [1000, 3000])
    assert replay.rows("intervals")["live_s"].tolist() == pytest.approx([0.02])


def test_a_pipeline_s_state(tmp_path):
    """Stored after the `samples` record, which the trigger still holds."""
    replay, state = station(tmp_path), (V1 / "pfsa-state.bin").read_bytes()
    replay.processor = Processor(replay.store, replace(replay.processor.checkpoint(), pipeline_state=state))
    assert_pulses(replay, [1000, 3000])
