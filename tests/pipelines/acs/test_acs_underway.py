from dataclasses import replace

import numpy as np
import pytest

from photic.pipelines.acs.flags import NAMES
from photic.simulators.acs.meter import Meter
from photic.simulators.acs.ocean import Underway, pure_water
from tests.pipelines.acs.sea import START_NS, grid, record, run, seconds_of
from tests.support import assert_tables_equal

HOURS = np.arange(1800, 4 * 3600 + 900, 1.0)  # One packet a second is enough for all but the first test.


def errors(meter, particulate):
    nm = grid(particulate)
    waters = [meter.scene(seconds_of(particulate) + into_s - meter.lag_s) for into_s in (6, 18, 30, 42, 54)]
    ap = np.mean([water.particle_absorption(nm) for water in waters], axis=0)
    bp = np.mean([water.particle_scattering(nm) for water in waters], axis=0)
    return particulate["ap"] - ap, particulate["cp"] - ap - bp


def test_a_day_underway_returns_the_true_spectra_within_the_noise():
    meter = Meter(Underway(), drift_per_day=0.05, lag_s=20)
    streams = run(
        meter,
        np.arange(0, 24 * 3600 + 700, 0.25),
        switching="schedule",
        lag_s=20,
        wanted=["particulate", "pigments"],
    )
    particulate = streams["particulate"]
    particulate = particulate.take(particulate["time"] < particulate["time"][0] + 24 * 3600e9)
    assert len(particulate) == 24 * 49
    a_error, c_error = errors(meter, particulate.take(seconds_of(particulate) % 3600 < 3540))
    for error in (a_error, c_error):
        assert np.sqrt(np.mean(error**2)) < meter.noise
        assert abs(error.mean()) < meter.noise / 4
    assert {name for name in NAMES if particulate.flagged(name).any()} == set()
    true_chlorophyll = meter.scene(seconds_of(streams["sizes"]) + 10).chlorophyll
    assert np.median(streams["sizes"]["tchla"] / true_chlorophyll) == pytest.approx(1, abs=0.25)


def test_provisional_rows_come_at_once_and_final_ones_lose_the_drift():
    meter = Meter(Underway(), drift_per_day=0.3)
    streams = run(meter, HOURS, switching="schedule")
    final, provisional = streams["particulate"], streams["particulate_provisional"]
    np.testing.assert_array_equal(provisional["time"], final["time"])
    hour = seconds_of(final) // 3600
    assert provisional.flagged("no_reference").tolist() == (hour == 0).tolist()
    assert np.isnan(provisional["ap"][hour == 0]).all()
    assert final.flagged("reference_held").tolist() == np.isin(hour, (0, 4)).tolist()
    held, interpolated = (np.abs(errors(meter, table)[1][hour == 2]).mean() for table in (provisional, final))
    assert held > 0.005 and interpolated < 0.001
    assert len(streams["sizes_provisional"]) == len(streams["sizes"]) == len(final)


@pytest.mark.parametrize(("richness", "drift_per_day"), [(0.03, 0.1), (1, 0.1), (20, 0)])
def test_filtered_periods_are_found_in_the_data(richness, drift_per_day):
    meter = Meter(Underway(richness=richness), drift_per_day=drift_per_day, lag_s=25)
    streams = run(meter, HOURS, switching="detect", lag_s=25)
    assert seconds_of(streams["filtered"]) == pytest.approx(np.arange(1, 5) * 3600 + 380, abs=100)
    final = streams["particulate"].take(~streams["particulate"].flagged("reference_held"))
    assert len(final) >= 3 * 46
    assert (
        np.abs(errors(meter, final)[1].mean(axis=1)) < 2 * meter.noise + 0.03 * final["beam_attenuation"]
    ).all()


def test_fronts_are_not_taken_for_filtered_periods():
    streams = run(Meter(Underway(stuck_hours=range(5), richness=0.05)), HOURS, switching="detect")
    assert "filtered" not in streams
    assert set(streams["particulate"]["qc"]) == {9}


@pytest.mark.parametrize("stuck_hour", [1, 2, 3])
@pytest.mark.parametrize("richness", [0.05, 5])
def test_a_stuck_valve_is_flagged_and_not_subtracted(stuck_hour, richness):
    meter = Meter(Underway(stuck_hours=[stuck_hour], richness=richness), drift_per_day=0.05)
    streams = run(meter, HOURS[::2], switching="schedule", wanted=["particulate", "filtered"])
    assert streams["filtered"]["stuck"].tolist() == [hour == stuck_hour for hour in (1, 2, 3, 4)]
    assert streams["events"]["event"].tolist() == ["valve_stuck"]
    final = streams["particulate"]
    assert final.flagged("valve_stuck")[seconds_of(final) // 3600 == stuck_hour - 1].all()
    assert np.median(np.abs(errors(meter, final)[0])) < 0.001


def test_a_period_that_does_not_come_is_flagged_when_periods_are_detected():
    streams = run(Meter(Underway(stuck_hours=[2])), HOURS[::2], switching="detect")
    assert streams["events"]["event"].tolist() == ["valve_stuck"]
    assert streams["filtered"]["stuck"].tolist() == [0, 0, 0]
    final = streams["particulate"]
    assert final.flagged("valve_stuck").tolist() == np.isin(seconds_of(final) // 3600, (1, 2)).tolist()


@pytest.mark.parametrize("switching", ["schedule", "detect"])
def test_a_valve_stuck_on_the_filter_is_not_a_sea_without_algae(switching):
    def stuck_from_the_third_hour(seconds):
        water = Underway()(seconds)
        return replace(water, unfiltered=water.unfiltered * np.exp(-np.maximum(seconds - 7200, 0) / 20))

    streams = run(Meter(stuck_from_the_third_hour), HOURS[:8000:2], switching=switching)
    for suffix in ("", "_provisional"):
        particulate, pigments = streams[f"particulate{suffix}"], streams[f"pigments{suffix}"]
        assert (particulate["qc"][seconds_of(particulate) >= 7380] == 4).all()
        assert np.isnan(pigments["tchla"][seconds_of(pigments) >= 7380]).all()
        assert not particulate.flagged("no_particles")[seconds_of(particulate) < 7200].any()
    final = streams["particulate"]
    is_left_out = final.flagged("no_particles") | final.flagged("settling")
    assert is_left_out.sum() > 25 and is_left_out[seconds_of(final) >= 7200].all()


@pytest.mark.parametrize("switching", ["schedule", "detect"])
def test_rows_do_not_depend_on_the_blocks(switching):
    meter, seconds = Meter(Underway()), HOURS[:7000:2]
    packets = record(meter, seconds)
    wanted = ["bins", "filtered", "particulate", "provisional"]
    whole, pieces = (run(meter, seconds, packets, block, wanted, switching=switching) for block in (9999, 23))
    for name in ("bins", "filtered", "particulate", "particulate_provisional"):
        assert_tables_equal(pieces[name], whole[name])


def test_the_flush_around_a_known_blank_is_not_a_filtered_period():
    def flushed(seconds):
        sea, is_sea = Underway()(seconds), np.abs(seconds - 9000) > 270
        return replace(sea, dissolved_440=sea.dissolved_440 * is_sea, unfiltered=sea.unfiltered * is_sea)

    meter = Meter(flushed)
    blank = {
        "time": np.array([START_NS + 9000 * 10**9]),
        "offsets": np.zeros((1, 2, meter.channels)),
        "temperature": np.array([19.0]),
    }
    streams = run(meter, HOURS[:10_000:2], switching="detect", blanks=blank)
    assert (seconds_of(streams["filtered"]) // 3600).tolist() == [1, 2, 3]
    final = streams["particulate"]
    assert final.flagged("pure_water")[np.abs(seconds_of(final) + 30 - 9000) < 290].all()
    assert (
        np.abs(errors(meter, final.take(final["qc"] == 1))[0][:, 9]).max() < 0.015
    )  # Not the 0.06 dissolved.


def test_a_flat_spectrum_has_no_line_height():
    class Grey(Meter):
        def _readings(self, seconds):
            return np.full((2, len(seconds), self.channels), 0.3), np.full(len(seconds), 16.0)

    bins = run(Grey(pure_water), np.arange(0, 60, 0.25), corrections="gap")["bins"]
    assert bins["line_height"][0] == pytest.approx(0, abs=2e-4)  # The counts are whole numbers.
    assert bins["beam_attenuation"][0] == pytest.approx(0.3, abs=2e-3)


def flags_of(table, row):
    return {name for name in NAMES if table.flagged(name)[row]}


def test_each_quality_test_finds_its_fault():
    meter, seconds = Meter(Underway(), powered_at_s=990), np.arange(1000, 1400, 0.25)
    packets = record(meter, seconds)
    faults = {
        1000: replace(meter, is_in_air=True),
        1010: replace(meter, drift_per_day=700),
        1020: replace(meter, noise=0.2),
        1030: replace(meter, drift_per_day=20_000),
        1040: replace(meter, scattering_error=6),
    }
    for row, faulty in faults.items():
        packets[row] = faulty.packets(seconds[row : row + 1])[0]
    streams = run(meter, seconds, np.delete(packets, 1500, axis=0))
    spectra = streams["spectra"]
    assert [flags_of(spectra, row) for row in (0, 400, 900)] == [{"warming_up"}, {"not_yet_warm"}, set()]
    assert spectra["qc"][[0, 400, 900]].tolist() == [4, 3, 1]
    expected = {
        1000: "in_air",
        1010: "out_of_range",
        1020: "gap_jump",
        1030: "not_finite",
        1040: "a_above_c",
        1500: "late",
    }
    for row, flag in expected.items():
        assert flag in flags_of(spectra, row)
    assert streams["events"]["event"].tolist() == ["in_air"]
    assert streams["bins"]["count"].sum() == len(spectra) - 201 - 2


def test_bubbles_are_unsteady():
    meter, seconds = Meter(Underway()), np.arange(1000, 1200, 0.25)
    packets = record(meter, seconds)
    packets[100:400:10] = replace(meter, scene=Underway(richness=200)).packets(seconds[100:400:10])
    assert run(meter, seconds, packets)["spectra"].flagged("unsteady")[[90, 300, 700]].tolist() == [
        False,
        True,
        False,
    ]


def test_below_the_lowest_bin_the_end_bin_holds_and_is_flagged():
    def polar(seconds):
        return replace(pure_water(seconds), temperature_c=np.where(seconds < 1, -1.5, -3.5))

    spectra = run(Meter(polar, noise=0), np.arange(0, 2, 0.25), corrections="temperature")["spectra"]
    assert spectra.flagged("outside_temperature_bins").tolist() == [False] * 4 + [True] * 4
    np.testing.assert_allclose(spectra["a"][-1, :40], 0, atol=1e-3)
