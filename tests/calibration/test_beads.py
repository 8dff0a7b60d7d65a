import numpy as np
import pytest

from photic.calibration.beads import Counting, fit_beads, load_beads
from photic.errors import PhoticError
from photic.simulators.pfsa.kinds import CATEGORIES
from tests.models.particles.simulated import count_labels, cultures, fit, measure

RUN = Counting(pulses=900, live_s=10, busy_s=1, baseline=0.1, noise=0.001)


@pytest.fixture(scope="module")
def beads():
    return fit_beads(measure(["PS 2 um"], per_ml=10_000, particles=4000)[1], 10_000)


@pytest.fixture(scope="module")
def model():
    return fit(cultures(["Microcystis", "Silica 18 um"], 1500, seed=1), max_epochs=4)


@pytest.mark.parametrize("mixture", [["Microcystis"], ["Synedra"], ["PS 0.5 um"], CATEGORIES])
def test_through_the_real_trigger_a_denser_bloom_never_reads_thinner(beads, mixture):
    levels = np.array([5000, 20_000, 60_000, 100_000, 150_000, 300_000, 1_000_000])
    countings = [measure(mixture, per_ml=n, seconds=max(40_000 / n, 0.3), seed=n)[1] for n in levels]
    per_ml, is_lower_bound = np.transpose([beads.concentration(counting) for counting in countings])
    np.testing.assert_allclose(per_ml[:2], levels[:2], rtol=0.1)
    assert is_lower_bound.tolist() == [0, 0, 1, 1, 1, 1, 1]
    assert np.all(np.diff(per_ml) >= 0)
    assert np.all(per_ml[2:] <= levels[2:])


@pytest.mark.parametrize("grows", ["bloom", "silt", "both"])
def test_a_class_reads_denser_as_it_thickens_and_silt_does_not_crowd_it_out(beads, model, grows):
    readings = []
    for factor in (1, 2, 4, 7, 50):
        bloom, silt = (5000 * (factor if grows in (name, "both") else 1) for name in ("bloom", "silt"))
        water = {"Microcystis": bloom, "Silica 18 um": silt}
        features, counting = measure(water, per_ml=bloom + silt, seconds=4 / factor + 0.3, seed=factor)
        share = model.shares(count_labels(model, features), counting.busy_s / counting.live_s).share
        readings.append(beads.class_per_ml(counting, share)[0])
        if factor <= 2:
            assert readings[-1] == pytest.approx(bloom, rel=0.1)
    *counted, swamped = readings
    if grows == "silt":  # It hides some of the bloom, which is then only a lower bound.
        assert min(counted) > 0.7 * 5000
    else:
        assert np.all(np.diff(counted) > 0)
    assert np.isnan(swamped)
    assert beads.concentration(counting).is_lower_bound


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
