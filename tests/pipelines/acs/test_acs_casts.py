import numpy as np
import pytest

from photic.simulators.acs.meter import Meter
from photic.simulators.acs.ocean import Casting, water_at
from tests.pipelines.acs.sea import grid, record, run, seconds_of
from tests.support import assert_tables_equal


def cast(*waypoints, heave_m=0.5):
    scene = Casting((*waypoints, (1e6, waypoints[-1][1])), heave_m)
    return run(Meter(scene), np.arange(0, waypoints[-1][0], 0.25), deployment="profile").get("profiles")


def legs(profiles):
    """The depths at which each cast's directions start and end."""
    keys = list(zip(profiles["cast"].tolist(), profiles.names("direction"), strict=True))
    return {
        key: tuple(profiles["depth"][[k == key for k in keys]][[0, -1]].tolist())
        for key in dict.fromkeys(keys)
    }


def test_a_cast_returns_the_true_spectra_within_the_noise():
    meter = Meter(Casting(), lag_s=2)
    streams = run(meter, np.arange(0, 400, 0.25), deployment="profile", lag_s=2)
    spectra, profiles = streams["spectra"], streams["profiles"]
    nm = grid(profiles)
    truth = meter.scene(seconds_of(spectra) - 2)
    assert np.std(spectra["c"] - truth.absorption(nm) - truth.scattering(nm)) < 4 * meter.noise

    assert legs(profiles) == {(1, "down"): (1.5, 40.5), (1, "up"): (40.5, 0.5)}
    assert seconds_of(profiles)[1] > 100  # After the soak.
    at_bins = meter.scene(seconds_of(profiles) - 2)
    across = [water_at(profiles["depth"].astype(float) + shift_m) for shift_m in np.linspace(-0.45, 0.45, 10)]
    true_a = np.mean([water.absorption(nm) for water in across], axis=0)
    error, spectrum_noise = profiles["a"] - true_a, np.std(spectra["a"] - truth.absorption(nm))
    # The parabola at the gap multiplies this meter's noise by 7; scattering, by up to 1.8 below the gap.
    assert spectrum_noise < 7 * 1.8 / np.sqrt(2) * meter.noise
    assert np.sqrt(np.mean(error**2 * profiles["count"][:, None])) < 2 * spectrum_noise
    assert abs(error.mean()) < 0.5 * meter.noise
    assert np.abs(profiles["temperature"] - at_bins.temperature_c).max() < 1
    assert set(profiles["qc"]) == {1}

    sizes = streams["profile_sizes"]
    assert sizes["depth"][sizes["tchla"].argmax()] in (12.5, 13.5)
    np.testing.assert_allclose(sizes["micro"] + sizes["nano"] + sizes["pico"], sizes["tchla"], rtol=1e-4)
    assert sizes["tchla"].max() == pytest.approx(3.3, rel=0.3)
    assert len(streams["sizes"]) == len(streams["pigments"]) == 7  # One a minute, too.


def test_heave_is_removed():
    profiles = cast((0, 0.5), (10, 0.5), (150, 30.5), (160, 30.5), heave_m=1)
    assert (np.diff(profiles["time"]) > 0).all()
    assert profiles["count"].sum() < 0.4 * 140 * 4


@pytest.mark.parametrize(
    ("waypoints", "expected"),
    [
        (
            [(0, 3.2), (30, 20.8), (60, 5.2), (90, 25.8), (120, 0.2), (140, 0.2)],
            {
                (1, "down"): (3.5, 20.5),
                (1, "up"): (20.5, 5.5),
                (2, "down"): (5.5, 25.5),
                (2, "up"): (25.5, 0.5),
            },
        ),
        ([(0, 20.8), (20, 20.8), (80, 0.2), (100, 0.2)], {(1, "up"): (20.5, 0.5)}),
        (
            [(0, 0.2), (10, 8.8), (70, 8.8), (80, 0.2), (100, 0.2)],
            {(1, "down"): (0.5, 8.5), (1, "up"): (8.5, 0.5)},
        ),
        ([(0, 0.2), (5, 3), (60, 3), (70, 1.2), (110, 20.8), (115, 20.8)], {(1, "down"): (1.5, 20.5)}),
    ],
    ids=[
        "yo-yo",
        "a profiler that only rises",
        "a shallow cast like a soak",
        "a shallow soak, and no upcast",
    ],
)
def test_kinds_of_cast(waypoints, expected):
    assert legs(cast(*waypoints, heave_m=0)) == expected


def test_bobbing_at_one_depth_is_no_cast():
    assert cast((0, 5), (200, 5), heave_m=1.5) is None


def test_rows_do_not_depend_on_the_blocks():
    meter, seconds = Meter(Casting()), np.arange(0, 800, 0.25)
    packets = record(meter, seconds)
    whole, pieces = (
        run(meter, seconds, packets, block, deployment="profile", gap_index=None) for block in (9999, 37)
    )
    assert set(whole["profiles"]["cast"]) == {1, 2}
    assert whole["spectra"]["gap_index"][[239, 240]].tolist() == [41, 42]
    for name in ("spectra", "profiles", "bins"):
        assert_tables_equal(pieces[name], whole[name])
