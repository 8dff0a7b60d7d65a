import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import nnls

from photic.dsp.nnls import constrain_to_non_negative


@given(seed=st.integers(0, 10_000), terms=st.integers(1, 13), overlap=st.sampled_from([0, 3, 30]))
def test_it_equals_scipy_however_many_terms_are_held_at_zero(seed, terms, overlap):
    rng = np.random.default_rng(seed)
    basis = rng.normal(size=(20, terms)) + overlap * rng.normal(size=(20, 1))
    targets = rng.normal(size=(10, 20))
    inverse = np.linalg.inv(basis.T @ basis)
    fits = constrain_to_non_negative(targets @ basis @ inverse, inverse[None])
    np.testing.assert_allclose(fits, [nnls(basis, target)[0] for target in targets], atol=1e-8)


def test_a_missing_row_stays_missing():
    fits = constrain_to_non_negative(np.array([[np.nan, np.nan], [-1.0, 2]]), np.eye(2)[None])
    np.testing.assert_array_equal(fits, [[np.nan, np.nan], [0, 2]])
