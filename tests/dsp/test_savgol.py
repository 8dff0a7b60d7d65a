import numpy as np
import pytest
from scipy.signal import savgol_coeffs, savgol_filter

from photic.dsp.savgol import savgol_matrix


@pytest.mark.parametrize("derivative", [0, 1, 2])
def test_the_filter_equals_scipys(derivative):
    spectra = np.random.default_rng(0).normal(size=(3, 40))
    matrix = savgol_matrix(400 + 2.5 * np.arange(40), 11, 3, derivative)
    np.testing.assert_allclose(spectra @ matrix, savgol_filter(spectra, 11, 3, derivative, 2.5), atol=1e-11)
    expected = savgol_coeffs(11, 3, derivative, 2.5, use="dot")
    np.testing.assert_allclose(matrix[15:26, 20], expected, atol=1e-12)


def test_a_cubic_is_differentiated_exactly_on_an_uneven_grid():
    positions = np.cumsum(np.random.default_rng(0).uniform(0.5, 3, 30))
    np.testing.assert_allclose(positions**3 @ savgol_matrix(positions, 7, 3, 1), 3 * positions**2)
