from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline

from photic.dsp.reflectance import smooth_spectra
from photic.errors import PhoticError
from photic.formats.bundle import load_bundle, save_bundle
from photic.models.forest import Forest, feature_importance, grow_forest
from photic.models.grain_size.learners import fit_regressor
from photic.models.grain_size.model import KIND, load_model
from photic.models.grain_size.samples import Samples, folk_and_ward, held_out_rows, representative
from photic.models.grain_size.training import TrainingOptions, fit_model
from photic.models.regression_scores import r_squared, rmse
from photic.simulators.specim.bench import simulated_samples
from photic.simulators.specim.optics import VNIR
from tests.core_support import real_soils


@pytest.fixture(scope="module")
def soils(real_data):
    wavelengths_nm, spectra, clay = real_soils(real_data)
    assert (clay.mean(), spectra.mean()) == pytest.approx((26.5908, 0.485714), rel=2e-6)
    return Samples(wavelengths_nm, spectra, clay, np.arange(391), np.full(391, ""))


@pytest.mark.parametrize(
    ("method", "scores", "within"),
    [("plsr", (0.8453, 6.6889), 1e-4), ("svr", (0.8847, 5.7750), 2e-4), ("rf", (0.8428, 6.7437), 3e-3)],
)
def test_the_papers_models_give_the_reference_scores_on_real_soils(soils, method, scores, within):
    options = TrainingOptions(methods=["pcr"], transforms=["absorbance"], range_nm=(400, 2450), step=10)
    is_tested = soils.sample % 5 == 4
    # The comparison's own five folds are not under test here, and a forest for each is slow.
    model = fit_model(soils.take(~is_tested), "clay", options).model
    features = -np.log10(_smoothed(model, soils))
    fitted = fit_regressor(
        method, features[~is_tested], soils.target[~is_tested], soils.sample[~is_tested], trees=500, seed=0
    )
    model = replace(model, members=(model.members[0]._replace(method=method, regressor=fitted),))
    pair = soils.target[is_tested], model.predict(soils.spectra[is_tested], soils.wavelengths_nm)[0]
    assert len(model.bands_nm) == 206
    assert (r_squared(*pair), rmse(*pair)) == pytest.approx(scores, rel=within)


def _smoothed(model, samples):
    return smooth_spectra(samples.spectra, model.plan_for(samples.wavelengths_nm, "the soils"))


def test_the_choice_made_inside_the_training_rows_predicts_real_clay(soils):
    """With small forests; benchmarks/core_accuracy.py runs the defaults as they are."""
    scores = []
    for fold in range(5):
        is_tested = soils.sample % 5 == fold
        model = fit_model(soils.take(~is_tested), "clay", TrainingOptions(trees=5)).model
        predicted, is_unfamiliar = model.predict(soils.spectra[is_tested], soils.wavelengths_nm)
        scores.append(r_squared(soils.target[is_tested], predicted))
        assert is_unfamiliar.mean() < 0.1
    assert np.mean(scores) >= 0.80


def _sklearn_forest(features, target, trees, seed):
    forest = RandomForestRegressor(trees, max_features=1 / 3, min_samples_split=6, random_state=seed)
    return forest.fit(features, target)


@pytest.mark.parametrize("rows", [0, 1, 17, 7000])
def test_a_forest_is_grown_and_walked_as_by_scikit_learn_also_on_thresholds(rows):
    """Whole targets sum exactly in any order, so ties between splits fall alike."""
    random = np.random.default_rng(0)
    features = random.normal(size=(200, 20)).astype("f4")
    target = (1000 * features[:, 0] * features[:, 1]).round()
    grown, forest = _sklearn_forest(features, target, 25, 3), grow_forest(features, target, 25, 3)
    edges = np.concatenate([tree.tree_.threshold for tree in grown.estimators_]).astype("f4")
    unseen = random.choice(edges[edges != -2], (rows, 20))
    np.testing.assert_allclose(forest.predict(unseen), grown.predict(unseen) if rows else [], atol=1e-12)


def test_importance_equals_scikit_learns():
    features = np.random.default_rng(0).normal(size=(80, 9)).astype("f4")
    target = (1000 * features[:, 2] ** 2).round()
    expected = [_sklearn_forest(features, target, 4, seed).feature_importances_ for seed in (5, 6)]
    np.testing.assert_allclose(feature_importance(features, target, 4, (5, 6)), np.mean(expected, axis=0))


def test_equal_values_are_never_parted_and_constant_features_do_not_end_a_tree():
    features, target = np.zeros((400, 30), "f4"), np.tile([1.0, 3.0, 10.0, 10.0], 100)
    features[:, 7] = target > 5
    forest = grow_forest(features, target, 10, 0)
    assert len(forest.values) == 3 * 10
    assert forest.predict(features[:4]) == pytest.approx([2, 2, 10, 10], abs=0.1)


def test_kernel_ridge_takes_no_rounding_for_a_feature():
    features = np.column_stack([np.linspace(0, 1, 100), np.ones(100)]).astype("f4")
    features[0, 1] = rounded = np.nextafter(np.float32(1), np.float32(2))
    model = fit_regressor("krr", features, 10.0 * features[:, 0], np.arange(100), trees=1, seed=0)
    assert model.predict(np.array([[0.9, 1], [0.9, rounded]], "f4")) == pytest.approx([9, 9], abs=0.1)


def test_spectra_that_do_not_fit_their_wavelengths_are_refused():
    samples, nm = simulated_samples(VNIR, 100), VNIR.wavelengths_nm
    model = fit_model(samples, "size_um", TrainingOptions(methods=["pcr"], transforms=["absorbance"])).model
    for spectra in (samples.spectra.T, samples.spectra[:, :40], samples.spectra[0]):
        with pytest.raises(PhoticError, match="each spectrum as a row"):
            model.predict(spectra, nm)
    with pytest.raises(PhoticError, match="rising wavelengths"):
        fit_model(replace(samples, wavelengths_nm=nm[::-1]), "size_um")


def test_a_forest_that_loops_or_leaves_its_arrays_is_refused():
    arrays = grow_forest(np.eye(20), np.arange(20.0), 2, 0).to_arrays()
    for name, value in (("children", 0), ("children", 10**6), ("roots", 10**6)):
        with pytest.raises(ValueError, match="do not form trees"):
            Forest.from_arrays(arrays | {name: np.append(value, arrays[name][1:])})


@pytest.mark.parametrize(("method", "steps"), [("mlr", []), ("pcr", [PCA(10, svd_solver="full")])])
def test_linear_methods_equal_scikit_learns(method, steps):
    random = np.random.default_rng(1)
    features, target = random.normal(size=(60, 15)), random.normal(size=60)
    expected = make_pipeline(*steps, LinearRegression()).fit(features, target).predict(features)
    ours = fit_regressor(method, features, target, np.arange(60), trees=1, seed=0)
    np.testing.assert_allclose(ours.predict(features), expected, atol=1e-9)


def test_folk_and_ward_of_a_lognormal():
    edges_um = np.geomspace(0.1, 3000, 201)
    amounts = np.diff(norm.cdf(np.log(edges_um), np.log(20), np.log(2.5)))[None] * [[100], [0]]
    for sizes_um, classes in (
        (edges_um[1:], "upper"),
        (edges_um[:-1], "lower"),
        (np.sqrt(edges_um[1:] * edges_um[:-1]), "centre"),
    ):
        found = folk_and_ward(sizes_um, amounts, classes)
        assert [values[0] for values in found.values()] == pytest.approx([20, 20, 2.49, 0, 1], abs=0.01)
        assert np.isnan(found["mean_um"][1])


def test_the_representative_is_nearest_by_cumulative_spectra_and_not_by_bands():
    ragged, raised = np.tile([0.2, -0.2], 10), np.full(20, 0.1)
    assert representative(np.array([raised, ragged, -raised, -3 * ragged, 2 * ragged])) == 1


def test_blocks_are_contiguous_in_each_core_and_keep_a_samples_patches_together():
    sample = np.repeat(np.arange(30), 3)
    samples = Samples(np.ones(1), np.ones((90, 1)), np.ones(90), sample, np.where(sample < 10, "a", "b"))
    folds = held_out_rows(samples, "blocks", 0)
    assert (np.sum(folds, axis=0) == 1).all()
    assert sample[folds[1]].tolist() == np.repeat([2, 3, 14, 15, 16, 17], 3).tolist()


def test_a_random_split_flatters_patches_and_blocks_do_not():
    random = np.random.default_rng(2)
    sample = np.repeat(np.arange(30), 8)
    spectra = random.uniform(0.2, 0.8, (30, 6))[sample] + random.normal(0, 0.002, (240, 6))
    samples = Samples(400.0 + np.arange(6), spectra, random.normal(size=30)[sample], sample, np.full(240, ""))
    scores = {
        split: fit_model(
            samples,
            "noise",
            TrainingOptions(methods=["rf"], transforms=["reflectance"], trees=10, split=split),
        ).scores
        for split in ("random", "blocks")
    }
    assert scores["random"]["r2"][0] > 0.9
    assert scores["blocks"]["r2"][0] < 0.2


def test_band_selection_finds_the_bands_that_matter():
    spectra = np.random.default_rng(3).uniform(0.2, 0.8, (80, 9))
    samples = Samples(
        400.0 + np.arange(9), spectra, spectra[:, 2] + spectra[:, 6] ** 2, np.arange(80), np.full(80, "")
    )
    options = TrainingOptions(
        methods=["krr"], transforms=["reflectance"], select_bands=True, selection_trees=2
    )
    training = fit_model(samples, "y", options)
    assert training.scores["bands"].tolist() == ["all", "selected"]
    assert training.model.members[0].selected.tolist() == [2, 6]


@pytest.mark.parametrize("method", ["rf", "svr", "plsr"])
def test_a_saved_model_fixes_its_bands_and_flags_the_unfamiliar(tmp_path, method):
    samples, nm = simulated_samples(VNIR, 100), VNIR.wavelengths_nm
    model = fit_model(
        samples, "size_um", TrainingOptions(methods=[method], transforms=["absorbance_d1"], trees=5)
    ).model
    model.save(tmp_path / "m.h5")
    loaded = load_model(tmp_path / "m.h5")
    spectra = np.array([samples.spectra[0], np.linspace(0.9, 0.1, 80), np.where(nm > 700, np.nan, 0.3)])
    values, is_unfamiliar = loaded.predict(spectra[:, 2:], nm[2:])
    np.testing.assert_array_equal(values, model.predict(spectra, nm)[0])
    assert (loaded.id, is_unfamiliar.tolist(), np.isnan(values).tolist()) == (model.id, [0, 1, 1], [0, 0, 1])
    with pytest.raises(PhoticError, match=r"lacks 10 of them, the first at 931\.65 nm"):
        loaded.predict(spectra[:, :70], nm[:70])

    bundle = load_bundle(tmp_path / "m.h5", KIND)
    for name, change in (("plan/starts", 50), ("0/selected", 1000), ("example", 0.2)):
        save_bundle(
            replace(bundle, arrays={**bundle.arrays, name: bundle.arrays[name] + change}), tmp_path / "bad.h5"
        )
        with pytest.raises(PhoticError, match="is damaged"):
            load_model(tmp_path / "bad.h5")
