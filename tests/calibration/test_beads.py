import numpy as np
import pytest

from photic.calibration.beads import Counting, fit_beads, load_beads
from photic.errors import PhoticError
from photic.simulators.pfsa.kinds import CATEGORIES
from tests.models.particles.simulated import measure

RUN = Counting(pulses=900, live_s=10, busy_s=1, baseline=0.1, noise=0.001)


@pytest.fixture(scope="module")
def beads():
    return fit_beads(measure(["PS 2 um"], per_ml=10_000, particles=4000)[1], 10_000)


@pytest.mark.parametrize("mixture", [["Microcystis"], ["Synedra"], ["PS 0.5 um"], CATEGORIES])
def test_through_the_real_trigger_a_denser_bloom_never_reads_thinner(beads, mixture):
    levels = np.array([5000, 20_000, 60_000, 100_000, 150_000, 300_000, 1_000_000])
    countings = [measure(mixture, per_ml=n, seconds=max(40_000 / n, 0.3), seed=n)[1] for n in levels]
    per_ml, is_lower_bound = np.transpose([beads.concentration(counting) for counting in countings])
    np.testing.assert_allclose(per_ml[:2], levels[:2], rtol=0.1)
    assert is_lower_bound.tolist() == [0, 0, 1, 1, 1, 1, 1]
    assert np.all(np.diff(per_ml) >= 0)
    assert np.all(per_ml[2:] <= levels[2:])


def test_the_rate_counts_only_the_time_in_which_a_pulse_could_begin():
    beads = fit_beads(RUN, 1000)
    assert beads.flow_ml_per_s == pytest.approx(0.1)
    assert beads.concentration(RUN._replace(pulses=1600, busy_s=2)) == (pytest.approx(2000), False)
    assert beads.concentration(RUN._replace(pulses=0, busy_s=0)) == (0, False)
    assert np.isnan(beads.concentration(Counting(0, 0, 0, np.nan, np.nan)).per_ml)


def test_electrical_noise_is_flagged_and_fouling_is_not_but_neither_reads_as_a_bloom():
    beads = fit_beads(RUN, 1000)
    assert beads.concentration(RUN._replace(noise=0.05)) == (pytest.approx(1000), True)
    assert beads.concentration(RUN._replace(baseline=0.2, noise=0.0014)) == (pytest.approx(1000), False)


def test_a_saved_calibration_is_the_same_and_refuses_other_conditions(tmp_path):
    beads = fit_beads(RUN, 1000, conditions={"pump_rpm": 50}, simulated=True)
    beads.save(tmp_path / "beads.h5")
    loaded = load_beads(tmp_path / "beads.h5")
    assert (loaded, loaded.id) == (beads, beads.id)
    with pytest.raises(PhoticError, match="pump_rpm = 50, but here it is 60"):
        loaded.check({"pump_rpm": 60}, simulated=True)
    with pytest.raises(PhoticError, match="made on a simulator"):
        loaded.check({}, simulated=False)


@pytest.mark.parametrize(
    ("counting", "per_ml", "cause"),
    [
        (RUN._replace(pulses=50), 1000, "Only 50 beads"),
        (RUN._replace(busy_s=8), 1000, "Dilute"),
        (RUN, 0, "positive"),
    ],
)
def test_a_poor_run_is_refused(counting, per_ml, cause):
    with pytest.raises(PhoticError, match=cause):
        fit_beads(counting, per_ml)
