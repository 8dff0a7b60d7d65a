import numpy as np
import pytest
from scipy.signal import lfilter

from photic.errors import UsageError
from photic.simulators.pfsa import head
from photic.simulators.pfsa.kinds import CATEGORIES, KINDS, concentrations
from photic.simulators.pfsa.optics import retard, scattering_by_size, sphere_elements
from photic.simulators.pfsa.recording import NO_PARTICLE, SEVERAL_PARTICLES, simulate
from photic.simulators.pfsa.transits import REACH_UM, draw_lobes


@pytest.mark.parametrize(
    ("index", "diameter_um", "expected"),
    [
        (1.615 / 1.34, 0.5, [0.44894, -0.43565, -0.053633, -0.09423]),
        (1.615 / 1.34, 5, [161.29, -76.246, 121.69, -73.44]),
        (1.05 - 0.005j, 10, [3.2276, -2.7724, 0.18391, 1.6423]),
    ],
)
def test_spheres_scatter_as_an_independent_mie_series_says(index, diameter_um, expected):
    np.testing.assert_allclose(sphere_elements(index, diameter_um, np.array([120.0])), expected, rtol=2e-4)


def test_wave_plates_make_the_textbook_states():
    half, quarter = np.radians([10, 35])
    stokes = retard(retard(np.array([1.0, 1, 0, 0]), half, np.pi), quarter, np.pi / 2)
    turn = 2 * quarter - 4 * half
    expected = [1, np.cos(2 * quarter) * np.cos(turn), np.sin(2 * quarter) * np.cos(turn), np.sin(turn)]
    np.testing.assert_allclose(stokes, expected, atol=1e-12)


def test_the_thirty_kinds_give_physical_light():
    assert [sum(kind.category == category for kind in KINDS) for category in CATEGORIES] == [12, 7, 2, 9]
    kinds = np.repeat(np.arange(30), 200)
    lobes = draw_lobes(kinds, np.random.default_rng(0))
    assert (np.linalg.norm(lobes.light[..., 1:4], axis=-1) <= lobes.light[..., 0]).all()
    np.testing.assert_array_equal(lobes.light[:, 0, 4] > 0, kinds[lobes.particle] < 21)
    assert (abs(lobes.offset_um) + 5 * lobes.sigma_um).max() < REACH_UM


def test_pulses_are_gaussians_at_each_channel_s_own_times():
    pulses = np.column_stack([[-3.2, 40.5, 97], [4, 9, 2.5], np.random.default_rng(0).uniform(1, 9, (3, 10))])
    first_times = np.arange(5) / 5
    head._add_pulses(light := np.zeros((100, 5), np.float32), first_times, pulses)
    sigmas = ((np.arange(100)[:, None] + first_times)[:, None] - pulses[:, :1]) / pulses[:, 1:2]
    heights = pulses[:, 2:7] + (pulses[:, 7:] - pulses[:, 2:7]) * (0.5 + sigmas / 4).clip(0, 1)
    np.testing.assert_allclose(light, (heights * np.exp(-(sigmas**2) / 2)).sum(axis=1), atol=1e-4)


def test_detectors_add_shot_noise_and_drift_then_filter_and_clip():
    random = np.random.default_rng(0)
    light = np.linspace(0, 50_000, 1000, dtype=np.float32).reshape(-1, 5)
    noise = random.standard_normal((200, 6), np.float32)
    counts = np.empty((200, 5), np.int16)
    head._detect(light, noise, np.zeros(5), np.ones(5), np.zeros(5), counts)
    level = (
        light + np.sqrt(1.3 * 0.05 * light + 9) * noise[:, :5] + 0.8 * noise[:, 5:] + np.arange(200)[:, None]
    )
    np.testing.assert_allclose(counts, lfilter([0.35], [1, -0.65], level, axis=0).clip(max=32767), atol=0.51)


def test_a_blank_is_correlated_noise():
    blank = simulate({}, seconds=0.2)
    noise = blank.counts[:, 0] - blank.counts[:, 0].mean()
    assert len(blank.truth.kind) == 0
    assert np.corrcoef(noise[1:], noise[:-1])[0, 1] == pytest.approx(0.65, abs=0.04)


def test_the_true_matrix_gives_back_the_beads_mie_polarization():
    beads = simulate(["PS 2 um"], per_ml=5000, seconds=2)
    stokes = beads.matrix @ (beads.counts.mean(axis=0) - simulate({}, seconds=2).counts.mean(axis=0))[:4]
    expected = scattering_by_size(KINDS[26]).mean(axis=0)
    np.testing.assert_allclose(stokes[1:] / stokes[0], expected[1:4] / expected[0], atol=0.03)


def test_particles_come_in_their_shares_at_the_flow_s_rate_and_coincide_by_chance():
    water = simulate({"Microcystis": 3, "Chlorophyta": 1}, per_ml=20_000, seconds=5)
    truth = water.truth
    assert len(truth.kind) / 5 == pytest.approx(20_000 * water.flow_ml_per_s, rel=0.05)
    assert np.mean(truth.categories == "Cyanophyta") == pytest.approx(0.75, abs=0.02)
    in_volume = np.diff(truth.centre_sample) < 1e-5 / water.flow_ml_per_s * water.rate_hz
    assert np.mean(in_volume[1:] | in_volume[:-1]) == pytest.approx(0.33, abs=0.03)


def test_the_truth_marks_the_peaks_and_matches_pulses():
    beads = simulate(["PS 5 um"], per_ml=300, particles=10, seed=1)
    centres = beads.truth.centre_sample.round().astype(int)
    assert {abs(beads.counts[centre - 20 : centre + 21, 2].argmax() - 20) for centre in centres} <= {0, 1}
    starts, lengths = np.array([centres[2] - 20, centres[2] + 20, 0]), np.array([40, 5, len(beads.counts)])
    assert beads.match(starts, lengths).tolist() == [2, NO_PARTICLE, SEVERAL_PARTICLES]


def test_a_misspelt_kind_is_refused():
    with pytest.raises(UsageError, match=r"no 'Microcystes'.*Microcystis"):
        concentrations(["Microcystes"], 1)


@pytest.mark.parametrize(
    ("mixture", "amounts"),
    [
        ("Chlorella", {"seconds": -1}),
        ("Chlorella", {"particles": 10, "per_ml": 0}),
        ("Chlorella", {"seconds": 1, "per_ml": -5}),
        ({"Chlorella": 2, "Synedra": -1}, {"seconds": 1}),
    ],
)
def test_an_impossible_recording_is_refused(mixture, amounts):
    with pytest.raises(UsageError, match=r"zero or more|cannot last|how much"):
        simulate(mixture, **amounts)
