import itertools

import numpy as np
import pytest
from scipy.interpolate import CubicSpline
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from photic.models.band_selection import (
    PAPER_METHODS,
    SUPERVISED_METHODS,
    derivative_picks,
    held_out_predictions,
    patch_folds,
    principal_components,
)
from photic.models.lda import fit_discriminant, select_by_separability, select_by_wilks


def sample(bands=20):
    generator = np.random.default_rng(1)
    codes = np.repeat([0, 1, 2], [40, 15, 8])
    mixing = generator.normal(size=(bands, bands))
    return generator.normal(size=(63, bands)) @ mixing + generator.normal(size=(3, bands))[codes], codes


def forward(cost, bands, count):
    chosen = []
    for _ in range(count):
        chosen.append(min(set(range(bands)) - set(chosen), key=lambda band: cost([*chosen, band])))
    return chosen


def class_means(spectra, codes):
    return np.array([spectra[codes == code].mean(axis=0) for code in range(3)])


@pytest.mark.parametrize(("rows", "bands"), [(63, 20), (63, 100), (250, 210), (210, 250)])
@pytest.mark.parametrize("method", ["covariance", "correlation"])
def test_loadings_follow_the_papers_equation(rows, bands, method):
    generator = np.random.default_rng(1)
    spectra = generator.normal(size=(rows, bands)) @ generator.normal(size=(bands, bands))
    matrix = np.corrcoef(spectra.T) if method == "correlation" else np.cov(spectra.T)
    values, vectors = (part[..., ::-1][..., :6] for part in np.linalg.eigh(matrix))
    expected = (vectors * np.sqrt(values) / np.sqrt(np.diag(matrix))[:, None]).T
    expected *= np.sign([row[np.abs(row).argmax()] for row in expected])[:, None]
    found = principal_components(spectra)[method]
    np.testing.assert_allclose(found.loadings, expected, atol=1e-9)
    np.testing.assert_allclose(found.variance_shares, values / np.trace(matrix))
    for picks, loadings in zip(found.picks(), expected, strict=True):
        order = np.argsort(loadings)
        assert set(np.flatnonzero(picks)) == {*order[: bands // 10], *order[-bands // 10 :]}


def test_a_component_with_no_negative_loadings_picks_only_positive_ones():
    spectra = np.outer(np.arange(1, 11), np.ones(48)) + np.random.default_rng(0).normal(0, 0.1, (10, 48))
    assert principal_components(spectra)["covariance"].picks().sum(axis=1).tolist() == [5, *[10] * 5]


def test_derivative_picks_are_the_extremes_of_scipys_spline():
    spectra, nm = sample(40)[0], np.linspace(415, 1000, 40)
    order = np.argsort(CubicSpline(nm, spectra, axis=1)(nm, 2), axis=1)
    picked = np.nonzero(derivative_picks(spectra, nm))[1].reshape(-1, 10)
    np.testing.assert_array_equal(picked, np.sort(np.hstack([order[:, :5], order[:, -5:]])))


def test_the_discriminant_is_scikit_learns():
    spectra, codes = sample()
    theirs = LinearDiscriminantAnalysis(priors=[1 / 3] * 3).fit(spectra, codes)
    ours = fit_discriminant(spectra, codes)
    np.testing.assert_array_equal(ours.predict(spectra), theirs.predict(spectra))
    # It divides the scatter by n, or by n less the classes, depending on its version.
    ratios = np.log(ours.probabilities(spectra)[:, 0] / ours.probabilities(spectra)[:, 1])
    scale = ratios / -np.diff(theirs.decision_function(spectra)[:, :2])[:, 0]
    assert scale == pytest.approx(1) or scale == pytest.approx(60 / 63)


def test_both_forward_selections_equal_their_definitions():
    spectra, codes = sample()
    means = class_means(spectra, codes)
    within, total = (spectra - means[codes]).T @ (spectra - means[codes]), 62 * np.cov(spectra.T)
    pooled = (within + 1e-3 * np.diag(np.diag(within))) / 60

    def wilks(bands):
        return np.linalg.det(within[np.ix_(bands, bands)]) / np.linalg.det(total[np.ix_(bands, bands)])

    def inseparability(bands):
        gaps = [first[bands] - second[bands] for first, second in itertools.combinations(means, 2)]
        return sum(np.exp(-gap @ np.linalg.solve(pooled[np.ix_(bands, bands)], gap) / 8) for gap in gaps)

    assert select_by_wilks(spectra, codes, 8).tolist() == forward(wilks, 20, 8)
    assert select_by_separability(spectra, codes, 8).tolist() == forward(inseparability, 20, 8)


def test_folds_keep_patches_whole_and_spread_each_class():
    patches = np.repeat(np.arange(15), 3)
    repeats = list(patch_folds(patches % 3, patches, 5, 4))
    assert len({folds.tobytes() for folds in repeats}) == 4
    for folds in repeats:
        assert (
            len(set(zip(patches, folds, strict=True))) == len(set(zip(patches % 3, folds, strict=True))) == 15
        )


def test_no_method_scores_on_noise():
    """Bands chosen with the held-out rows in sight would, among so many."""
    spectra, codes = np.random.default_rng(0).normal(size=(60, 500)), np.arange(60) % 2
    picks, methods = derivative_picks(spectra, np.arange(500.0)), (*PAPER_METHODS, *SUPERVISED_METHODS)
    (folds,) = patch_folds(codes, np.arange(60), 5, 1)
    leaked = {"leaked": select_by_separability(spectra, codes, 8)}
    predictions = held_out_predictions(spectra, picks, codes, folds, 8, methods, leaked)
    assert np.mean(predictions.pop("leaked") == codes) > 0.85
    assert max(np.mean(predicted == codes) for predicted in predictions.values()) < 0.7
