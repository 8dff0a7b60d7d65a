import numpy as np
import pytest
from sklearn.mixture import GaussianMixture

from photic.models.particles.mixture import fit_mixture, seed_clusters


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_it_takes_the_steps_that_scikit_learn_takes():
    random = np.random.default_rng(0)
    rows = random.normal(size=(900, 3)) @ random.normal(size=(3, 3)) + random.integers(0, 3, (900, 1))
    seeded = seed_clusters(rows, 4, random)
    centres, whiteners = fit_mixture(rows, seeded, 1, 1e-3)
    np.testing.assert_allclose(centres, [rows[seeded == cluster].mean(axis=0) for cluster in range(4)])
    start = {"weights_init": np.bincount(seeded) / 900, "precisions_init": whiteners @ whiteners.mT}
    peer = GaussianMixture(4, reg_covar=1e-3, max_iter=9, tol=0, means_init=centres, **start).fit(rows)
    centres, whiteners = fit_mixture(rows, seeded, 10, 1e-3)
    np.testing.assert_allclose(centres, peer.means_, atol=1e-8)
    np.testing.assert_allclose(whiteners, peer.precisions_cholesky_, atol=1e-7)


@pytest.mark.parametrize("distinct", [1, 2])
def test_rows_that_repeat_give_a_cluster_each(distinct):
    rows = np.repeat(np.arange(distinct, dtype=float), 300)[:, None]
    centres, whiteners = fit_mixture(rows, seed_clusters(rows, 5, np.random.default_rng(0)), 20, 1e-4)
    np.testing.assert_allclose(np.sort(centres[:, 0]), range(distinct), atol=1e-9)
    np.testing.assert_allclose(whiteners, 100)
