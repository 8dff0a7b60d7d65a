"""The general regression pieces, each against scikit-learn or a plain refit."""

import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.metrics import r2_score
from sklearn.svm import SVR

from photic.dsp.pls_left_out import pls_leave_one_out
from photic.formats.bundle import Bundle, load_bundle, save_bundle
from photic.models import kernel, regression_scores
from photic.models.novelty import Novelty, fit_novelty
from photic.models.pls import fit_pls, fit_pls_each


def problem(rows=30, columns=12, seed=0):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(rows, columns)).cumsum(axis=1)
    return features, np.sin(features[:, 2]) + features[:, -1] + rng.normal(0, 0.1, rows)


@pytest.mark.parametrize("columns", [12, 50])
def test_pls_and_its_leave_one_out_equal_refitting_scikit_learn(columns):
    features, target = problem(columns=columns)
    fitted, held_out = fit_pls(features, target, 8).predict(features), pls_leave_one_out(features, target, 8)
    for count in (1, 3, 8):
        peer = PLSRegression(count, scale=False)
        np.testing.assert_allclose(fitted[:, count - 1], peer.fit(features, target).predict(features))
        without_first = peer.fit(features[1:], target[1:]).predict(features[:1])
        np.testing.assert_allclose(held_out[0, count - 1], without_first[0])


def test_pls_past_the_rank_stays_at_least_squares():
    features, target = problem(columns=4)
    design = np.column_stack([features, np.ones(30)])
    expected = design @ np.linalg.lstsq(design, target)[0]
    predicted = fit_pls(np.tile(features, 2), target, 15).predict(np.tile(features, 2))
    np.testing.assert_allclose(predicted[:, -1], expected, atol=1e-8)


@pytest.mark.parametrize("groups", [None, np.arange(30) % 7])
def test_closed_form_residuals_equal_refits(groups):
    features, target = problem()
    gram = kernel.KERNELS["matern"](0.01 * kernel.squared_distances(features, features))
    held = np.arange(30) == 3 if groups is None else groups == 3
    weights = np.linalg.solve(gram[~held][:, ~held] + 0.1 * np.eye((~held).sum()), target[~held])
    expected = target[held] - gram[held][:, ~held] @ weights
    np.testing.assert_allclose(kernel.ridge_residuals(gram, target, [1, 0.1], groups)[1, held], expected)


def test_a_stored_svr_predicts_as_scikit_learn_does(tmp_path):
    features, target = problem()
    svr = SVR(gamma=0.05, C=10).fit(features, target)
    save_bundle(Bundle("test", {}, kernel.KernelModel.from_svr(svr).to_arrays("svr_")), tmp_path / "m.h5")
    model = kernel.KernelModel.from_arrays(load_bundle(tmp_path / "m.h5", "test").arrays, "svr_")
    np.testing.assert_allclose(model.predict(features), svr.predict(features))


def test_kernel_ridge_learns_a_curve():
    features = np.linspace(0, 6, 60)[:, None]
    model, held_out = kernel.fit_kernel_ridge(features, np.sin(features[:, 0]), widths=(0.1, 1))
    np.testing.assert_allclose(model.predict(np.array([[1.0], [4.0]])), np.sin([1, 4]), atol=0.01)
    np.testing.assert_allclose(held_out, np.sin(features[:, 0]), atol=0.05)


def test_novelty_passes_like_rows_and_flags_unlike_ones():
    novelty = Novelty.from_arrays(fit_novelty(problem(300, 40)[0]).to_arrays())
    fresh = problem(300, 40, seed=1)[0]
    assert novelty.is_unfamiliar(fresh).mean() < 0.08
    assert novelty.is_unfamiliar(fresh + 3 * (-1) ** np.arange(40)).all()
    assert novelty.is_unfamiliar(np.full((1, 40), np.nan)).all()


def test_scores():
    measured, predicted = np.array([1.0, 2, 4, 0]), np.array([1.5, 1.8, 4, 1])
    assert regression_scores.r_squared(measured, predicted) == pytest.approx(r2_score(measured, predicted))
    assert regression_scores.mean_absolute_percent(measured, predicted) == pytest.approx(20)
    assert regression_scores.median_absolute_percent(measured, predicted) == pytest.approx(10)
    assert regression_scores.mean_percent(measured, predicted) == pytest.approx(40 / 3)
    assert regression_scores.bias(measured, predicted) == pytest.approx(0.325)


def test_pls_of_several_targets_fits_each_to_the_rows_that_have_it():
    rng = np.random.default_rng(5)
    features = 3 + rng.normal(size=(30, 12))
    targets = np.where(rng.random((30, 3)) < 0.3, np.nan, features @ rng.normal(size=(12, 3)))
    for target, path in zip(targets.T, fit_pls_each(features, targets, 4), strict=True):
        rows = np.isfinite(target)
        expected = PLSRegression(4, scale=False).fit(features[rows], target[rows]).predict(features)
        np.testing.assert_allclose(path.predict(features)[:, -1], expected, atol=1e-9)
