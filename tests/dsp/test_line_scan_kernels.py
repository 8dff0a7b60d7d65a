import itertools

import numpy as np
import pytest
from scipy.ndimage import correlate1d, gaussian_filter, map_coordinates
from scipy.signal import savgol_filter
from scipy.spatial import ConvexHull

from photic.dsp import sift_flow
from photic.dsp.core_indices import band_mean, bind_index
from photic.dsp.reflectance import (
    copying_plan,
    mean_spectra,
    narrow_plan,
    neighbour_correlations,
    quiet_bands,
    reflectance,
    smoothing_plan,
    unit_response,
)
from photic.dsp.transforms import TRANSFORMS, transform
from photic.dsp.warp import warp_cube

NM = 400.0 + 5 * np.arange(40)


@pytest.mark.parametrize("samples", [1, 63, 64, 150])
def test_reflectance_with_smoothing_equals_scipys(samples):
    random = np.random.default_rng(samples)
    frames = random.integers(300, 4000, (3, 40, samples), np.uint16)
    dark, gain = (
        random.uniform(200, 300, (40, samples)).astype("f4"),
        random.uniform(2e-4, 3e-4, (40, samples)).astype("f4"),
    )
    response, plan = (
        unit_response(40, samples)._replace(dark=dark, gain=gain),
        smoothing_plan(NM, np.arange(3, 38)),
    )
    expected = savgol_filter(((frames - dark) * gain)[:, 3:38].astype(float), 11, 3, axis=1)
    np.testing.assert_allclose(reflectance(frames, response, plan), expected, atol=1e-6)
    some = np.array([0, 2, 17, 34])
    np.testing.assert_allclose(
        reflectance(frames, response, narrow_plan(plan, some)), expected[:, some], atol=1e-6
    )


def test_saturation_is_nan_and_a_bad_element_is_interpolated():
    frames = np.array([[[10, 10], [4095, 0], [30, 0], [40, 40]]], np.uint16)
    repairs = np.array([[1, 1, 0, 3], [2, 1, 0, 3]])
    response = unit_response(4, 2)._replace(ceiling=np.float32(4095), repairs=repairs)
    np.testing.assert_array_equal(
        reflectance(frames, response, copying_plan(np.arange(4)))[0].T,
        [[10, np.nan, 30, 40], [10, 20, 30, 40]],
    )


def test_means_and_correlations_leave_out_missing_values():
    cube = np.random.default_rng(0).random((2, 3, 50), np.float32)
    cube[0, 1, 20], is_used = np.nan, np.tile((np.arange(50) % 4 == 0) & (np.arange(50) > 5), (2, 1))
    np.testing.assert_allclose(
        mean_spectra(cube, is_used), np.nanmean(cube[:, :, is_used[0]], axis=2), rtol=1e-6
    )
    pixels = np.delete(np.hstack(cube), 20, axis=1)
    np.testing.assert_allclose(neighbour_correlations(cube), np.diag(np.corrcoef(pixels), 1), rtol=1e-9)


def test_a_noisy_band_goes_alone_and_an_even_scene_decides_nothing():
    assert quiet_bands(np.array([0.99, 0.5, 0.5, 0.99, 0.94]), 0.95).tolist() == [1, 1, 0, 1, 1, 0]
    assert quiet_bands(np.array([0.2, 0.3, 0.96, 0.1, 0.2]), 0.95) is None
    assert quiet_bands(np.array([0.99, 0.5]), 0.95, np.array([400, 410, 600])).all()


def test_the_transformations_equal_plain_references():
    spectra = np.random.default_rng(1).uniform(0.1, 0.9, (5, 40)).astype("f4")
    for name, values in (("reflectance", spectra), ("absorbance", np.log10(1 / spectra))):
        for suffix in ("", "_d1", "_d2"):
            np.testing.assert_allclose(transform(name + suffix, spectra, NM), values, atol=1e-6)
            values = np.gradient(values, NM, axis=1)
    for spectrum, removed in zip(spectra, transform("continuum_removed", spectra, NM), strict=True):
        points = np.column_stack([[*NM, NM[0], NM[-1]], [*spectrum, -1, -1]])
        upper = np.sort(ConvexHull(points).vertices)[:-2]
        np.testing.assert_allclose(removed, spectrum / np.interp(NM, NM[upper], spectrum[upper]), rtol=1e-6)


@pytest.mark.parametrize("name", TRANSFORMS)
def test_lines_of_a_cube_are_transformed_as_rows_are(name):
    cube = np.random.default_rng(1).uniform(0.1, 0.9, (2, 40, 3)).astype("f4")
    expected = [transform(name, line.T, NM).T for line in cube]
    np.testing.assert_array_equal(transform(name, cube, NM), expected)


def test_a_continuums_last_band_keeps_the_rounding_that_saved_models_learnt():
    ends = np.random.default_rng(1).uniform(0.01, 0.9, (500, 2)).astype("f4")
    first, last = ends.T
    expected = (last / (first + (last - first).astype(float) / 5 * 5)).astype("f4")
    assert (expected != 1).any()
    np.testing.assert_array_equal(transform("continuum_removed", ends, NM[:2])[:, 1], expected)


def test_what_cannot_be_transformed_is_nan():
    spectra = np.array([[0.5, 0, 0.5], [0.5, np.nan, 0.5]])
    assert np.isnan(transform("absorbance", spectra, NM[:3])[:, 1]).all()
    assert np.isnan(transform("continuum_removed", spectra, NM[:3])[1]).all()


@pytest.mark.parametrize(
    ("name", "nm", "expected"),
    [
        ("rabd_400_410_440", [400, 410, 420, 430, 440], 0.5 / 0.25),
        ("rabd_400_410-430_440", [400, 410, 420, 430, 440], 0.6 / 0.2),
        ("rabd_400_410_500", [400, 410, 420, 460, 500], 0.44 / 0.25),
        ("rabdn_400_410_440", [400, 410, 420, 430, 440], 2 / 0.47),
        ("raba_400_440", [400, 410, 420, 430, 440], 0 + 1 + 2 + 0),
        ("difference_400_420", [400, 410, 420, 430, 440], 0.2),
        ("rmean_0_415", [400, 410, 420, 430, 440], 0.325),
        ("ratio_400_600", [400, 410, 420, 430, 440], None),
        ("ratio_400_404", [400, 410, 420, 430, 440], None),
    ],
)
def test_indices_worked_by_hand(name, nm, expected):
    cube, everything = np.array([0.4, 0.25, 0.2, 0.7, 0.8], "f4").reshape(1, 5, 1), np.ones(5, bool)
    index = bind_index(name, np.array(nm, float), everything, everything)
    assert (index and index(cube, band_mean(cube, np.arange(5))).item()) == pytest.approx(expected)


def test_warping_equals_scipys_and_is_nan_outside():
    random = np.random.default_rng(2)
    cube, places = random.random((6, 3, 7), np.float32), random.uniform(0, 5, (2, 4, 2))
    places[0, 0] = (-0.6, 1)
    out = warp_cube(cube, places)
    for band in range(3):
        expected = map_coordinates(cube[:, band], places.transpose(2, 0, 1), order=1, cval=np.nan)
        np.testing.assert_allclose(out[:, band], expected, atol=1e-6)


def test_belief_propagation_finds_the_least_energy_on_a_chain():
    random = np.random.default_rng(3)
    centres = random.integers(-1, 2, (1, 5, 2)).astype(np.int32)
    # Costs that are a sum over the two layers make each layer a chain, on which the method is exact.
    own = random.uniform(0, 9, (2, 5, 3))
    flow = sift_flow.propagate(
        (own[0, :, :, None] + own[1, :, None])[None].astype("f4"), centres, 8, 0.1, 2.0, 3.0
    )
    for layer in range(2):

        def energy(steps, layer=layer):
            moves = centres[0, :, layer] + steps
            smoothness = np.minimum(2 * abs(np.diff(moves)), 3).sum()
            return own[layer, range(5), np.add(steps, 1)].sum() + 0.1 * abs(moves).sum() + smoothness

        best = min(itertools.product((-1, 0, 1), repeat=5), key=energy)
        np.testing.assert_array_equal(flow[0, :, layer], centres[0, :, layer] + best)


def test_a_descriptor_equals_the_published_recipe():
    image = gaussian_filter(np.random.default_rng(5).normal(size=(30, 30)), 1)
    down, across = (gaussian_filter(image, 1, order, mode="nearest") for order in ((1, 0), (0, 1)))
    strength, turns = np.hypot(down, across), np.arctan2(down, across)[..., None] - np.arange(8) * np.pi / 4
    planes = strength[..., None] * np.cos(turns).clip(0) ** 9
    for axis in (0, 1):
        planes = correlate1d(planes, [0.25, 0.75, 0.75, 0.25], axis, mode="nearest", origin=-1)
    cells = planes[9:16:2, 12:19:2].ravel()
    cells = cells.clip(max=0.2 * np.linalg.norm(cells))
    expected = 255 * cells / (np.linalg.norm(cells) + strength.mean())
    np.testing.assert_allclose(sift_flow.descriptors(image)[12, 15], expected - 0.5, atol=0.51)


def test_sift_flow_finds_a_large_shift_between_unlike_tones():
    scene = gaussian_filter(np.random.default_rng(4).normal(size=(120, 110)), 1.5)
    fixed, moving = scene[20:100, 10:90], np.exp(3 * scene[9:89, 16:96])
    flow = sift_flow.sift_flow(fixed, moving)
    assert (flow[10:60, 15:70] == (11, -6)).all(axis=2).mean() > 0.98
    first, second = sift_flow.descriptors(fixed), sift_flow.descriptors(moving)
    costs = sift_flow.matching_costs(first, second, np.zeros_like(flow), 1)
    assert (costs[5, 5, 2, 0], costs[0, 0, 0, 1]) == (abs(first[5, 5].astype(int) - second[6, 4]).sum(), -1)
