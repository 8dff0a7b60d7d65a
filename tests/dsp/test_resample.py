import numpy as np
from scipy.interpolate import CubicSpline

from photic.dsp import resample

SOURCE_NM = 400 + np.cumsum(np.random.default_rng(0).uniform(2, 5, 40))
SPECTRUM = np.random.default_rng(1).normal(size=40)
TARGET_NM = np.arange(390.0, 560)


def test_gaps_are_bridged_as_numpy_interpolates_each_row():
    is_missing = np.random.default_rng(2).random((50, 40)) < np.linspace(0, 0.9, 50)[:, None]
    expected = [np.interp(SOURCE_NM, SOURCE_NM[~gaps], SPECTRUM[~gaps]) for gaps in is_missing]
    np.testing.assert_allclose(
        resample.bridge_gaps(SOURCE_NM, np.where(is_missing, np.nan, SPECTRUM)), expected
    )
    assert not resample.bridge_gaps(SOURCE_NM, np.full((1, 40), np.inf)).any()


def test_the_nearest_sample_is_the_one_that_a_search_finds():
    expected = np.abs(SOURCE_NM[:, None] - TARGET_NM).argmin(axis=0)
    np.testing.assert_array_equal(resample.nearest(SOURCE_NM, TARGET_NM), expected)


def test_interpolation_equals_numpys_and_scipys_and_holds_the_ends():
    linear = SPECTRUM @ resample.linear_matrix(SOURCE_NM, TARGET_NM)
    np.testing.assert_allclose(linear, np.interp(TARGET_NM, SOURCE_NM, SPECTRUM), atol=1e-12)
    expected = CubicSpline(SOURCE_NM, SPECTRUM)(TARGET_NM.clip(SOURCE_NM[0], SOURCE_NM[-1]))
    np.testing.assert_allclose(SPECTRUM @ resample.spline_matrix(SOURCE_NM, TARGET_NM), expected, atol=1e-11)


def test_a_gaussian_band_has_the_stated_centre_and_width():
    weights = resample.gaussian_band_matrix(TARGET_NM, np.array([470.0, 900.0]), 10.0)
    np.testing.assert_allclose(TARGET_NM @ weights, [470, np.nan])
    np.testing.assert_allclose(weights[TARGET_NM == 475, 0] / weights[:, 0].max(), 0.5)


def test_a_stencil_drops_the_edges():
    second = np.arange(10.0) ** 2 @ resample.stencil_matrix(10, np.array([1, -2, 1]) / 9, spacing=3)
    np.testing.assert_allclose(second, [2, 2, 2, 2])


def test_a_missing_sample_spoils_only_its_neighbourhood():
    matrix = resample.linear_matrix(np.arange(4.0), np.array([0.5, 1, 1.5, 3]))
    result = resample.apply_matrix(np.array([[0, 2, np.nan, 6]]), matrix)
    np.testing.assert_array_equal(result, [[1, 2, np.nan, 6]])
