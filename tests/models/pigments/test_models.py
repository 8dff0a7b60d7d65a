from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from photic.errors import PhoticError
from photic.formats.bundle import load_bundle, save_bundle
from photic.models.pigments.comparison import compare
from photic.models.pigments.estimates import Flag
from photic.models.pigments.method import Options
from photic.models.pigments.model import METHODS, load_model
from photic.models.pigments.pigment_paper import derivative_matrix, search_components
from photic.models.pigments.scores import STATISTICS, score
from photic.models.pigments.spectra import VISIBLE_NM, Spectra
from photic.models.pigments.training import fit
from tests.pigments_support import ACS_NM, made_up_match_ups, with_exponential

TRAINING, FRESH = made_up_match_ups(), made_up_match_ups(60, seed=1)
EVERY_METHOD = [(task, name) for task, methods in METHODS.items() for name in methods]


@pytest.fixture(scope="module")
def default():
    return fit(TRAINING, "pigments")


@pytest.mark.parametrize(("task", "name"), EVERY_METHOD)
def test_every_method_learns_and_survives_its_file(task, name, tmp_path):
    model = fit(TRAINING, task, name, Options(search_repeats=2))
    model.save(tmp_path / "model.h5")
    loaded = load_model(tmp_path / "model.h5", task)
    found, truth = loaded.predict(FRESH.spectra), FRESH.truth(task)
    assert loaded.id == model.id
    np.testing.assert_array_equal(found.values, model.predict(FRESH.spectra).values)
    assert (found.values >= 0).all()
    errors = {target: np.median(np.abs(found[target] / truth[target] - 1)) for target in found.names}
    assert errors["tchla"] < 0.06
    assert max(errors.values()) < 0.45


def test_the_default_reads_composition_that_chlorophyll_cannot_tell(default):
    def error(model):
        return np.median(np.abs(model.predict(FRESH.spectra)["tchlb"] / FRESH.pigments["tchlb"] - 1))

    assert error(default) < error(fit(TRAINING, "pigments", "chl-law")) / 3


@pytest.mark.parametrize("bands_nm", [(), (412, 443, 490, 510, 555, 620, 670)])
def test_a_baseline_offset_changes_nothing(bands_nm):
    model = fit(TRAINING, "pigments", options=Options(bands_nm=bands_nm))
    shifted = replace(FRESH.spectra, values=FRESH.spectra.values - 0.02)
    np.testing.assert_allclose(model.predict(shifted).values, model.predict(FRESH.spectra).values, rtol=1e-8)


def test_strange_spectra_and_other_units_are_unfamiliar_and_still_positive(default):
    usual = FRESH.spectra.values
    assert default.predict(FRESH.spectra).unfamiliar.mean() < 0.15
    phycocyanin = usual[:, 275:276] * np.exp(-0.5 * ((VISIBLE_NM - 620) / 15) ** 2)
    for values in (usual + phycocyanin, usual / 1000):
        found = default.predict(Spectra(VISIBLE_NM, values))
        assert found.unfamiliar.all()
        assert ((found.low > 0) & (found.low <= found.values) & (found.values <= found.high)).all()


def test_size_classes_sum_to_chlorophyll_whether_it_is_optical_or_measured():
    model = fit(TRAINING, "sizes")
    for tchla in (None, FRESH.pigments["tchla"]):
        values = model.predict(FRESH.spectra, tchla).values
        np.testing.assert_allclose(values[:, 1:].sum(axis=1), values[:, 0] if tchla is None else tchla)


@pytest.mark.parametrize("has_ids", [True, False])
def test_replicates_do_not_narrow_the_intervals(has_ids):
    once = replace(TRAINING, cruises=None, days=None)
    twice = once.take(np.arange(160) // 2)
    twice = twice if has_ids else replace(twice, ids=np.arange(160).astype(str))
    found = fit(twice, "pigments").predict(FRESH.spectra)
    measured = np.column_stack([FRESH.pigments[name] for name in found.names])
    assert 0.85 < np.mean((found.low <= measured) & (measured <= found.high)) < 0.95
    assert found.unfamiliar.mean() < 0.15


def test_the_red_band_is_kept_though_some_rows_lack_it():
    sparse = made_up_match_ups(wavelengths_nm=np.array([412.0, 440, 488, 510, 555, 630, 676]))
    sparse.spectra.values[:8, -2:] = np.nan
    model = fit(sparse, "pigments")
    assert (model.bands_nm.tolist(), model.manifest.rows) == ([412, 440, 488, 510, 555, 676], 72)


def test_spectra_as_python_callers_hold_them(default):
    row = FRESH.spectra.values[0]
    expected = default.predict(FRESH.spectra).values[:1]
    falling = Spectra(list(range(700, 399, -1)), row[::-1].tolist())
    np.testing.assert_allclose(default.predict(falling).values, expected)
    masked = Spectra(VISIBLE_NM, np.ma.masked_where(VISIBLE_NM > 650, row))
    assert default.predict(masked).flags.tolist() == [Flag.MISSING_BANDS]
    with pytest.raises(PhoticError, match="a column for each wavelength"):
        Spectra(VISIBLE_NM, FRESH.spectra.values.T)


def test_other_bands_are_refused_with_the_option_that_would_do(default):
    sparse = made_up_match_ups(2, wavelengths_nm=np.array([412.0, 443, 555, 670, 750]))
    with pytest.raises(PhoticError, match=r"--bands 412,443,555,670\.$"):
        default.predict(sparse.spectra)


def test_the_svr_is_scikit_learns_own_grid_search():
    from sklearn.compose import TransformedTargetRegressor
    from sklearn.model_selection import GridSearchCV, PredefinedSplit
    from sklearn.preprocessing import MinMaxScaler, StandardScaler
    from sklearn.svm import SVR

    def features(rows):
        return np.column_stack([rows.spectra.values / rows.spectra.values[:, [43]], rows.pigments["tchla"]])

    scaler = MinMaxScaler().fit(features(TRAINING))
    search = GridSearchCV(
        TransformedTargetRegressor(SVR(epsilon=0.01), transformer=StandardScaler(with_mean=False)),
        {"regressor__gamma": [0.01, 0.1], "regressor__C": [1, 10, 100]},
        scoring="neg_mean_absolute_error",
        cv=PredefinedSplit(np.where(np.arange(80) % 4, -1, 0)),
    )
    found = fit(TRAINING, "sizes", "svr2").predict(FRESH.spectra, FRESH.pigments["tchla"])
    for name in ("micro", "nano", "pico"):
        search.fit(scaler.transform(features(TRAINING)), TRAINING.truth("sizes")[name])
        expected = search.predict(scaler.transform(features(FRESH)))
        np.testing.assert_allclose(found[name], np.maximum(expected, 0), atol=2e-3)


def test_rows_without_a_pigment_or_a_band_are_left_out_and_zeros_are_not():
    pigments = {**TRAINING.pigments, "zea": np.full(80, np.nan), "perid": TRAINING.pigments["perid"].copy()}
    pigments["perid"][:30], pigments["perid"][30:40] = np.nan, 0
    values = TRAINING.spectra.values.copy()
    values[5, 50:90] = np.nan
    model = fit(replace(TRAINING, pigments=pigments, spectra=Spectra(VISIBLE_NM, values)), "pigments")
    assert model.manifest.rows == 79
    assert "zea" not in model.names
    assert (model.predict(FRESH.spectra)["perid"] > 0).all()
    with pytest.raises(PhoticError, match="Only 5 of 5 match-ups"):
        fit(TRAINING.take(np.arange(5)), "pigments")


@pytest.mark.parametrize("way", ["stacked", "stacked-refit", "bricaud"])
def test_a_model_of_aph_splits_what_an_acs_measures(default, way):
    truth = made_up_match_ups(20, seed=2, wavelengths_nm=ACS_NM)
    anw = with_exponential(truth.spectra, meter="acs")
    model = replace(default, split_method=way)
    found = model.predict(anw)
    assert f"split to a_ph by {way}, unsmoothed" in model.describe(anw)
    # These spectra were never blurred, so unsmoothing raises their peak.
    assert np.median(found["tchla"] / truth.pigments["tchla"]) == pytest.approx(1.15, abs=0.15)
    assert np.isnan(found.low).all() == (way == "bricaud")


def test_a_spectrum_that_cannot_be_split_is_flagged_and_never_fed_whole(default):
    found = default.predict(replace(FRESH.spectra.take(slice(1)), values=np.ones((1, 301)), quantity="anw"))
    assert np.isnan(found.values).all()
    assert found.flags[0] == Flag.NO_SPLIT


def test_a_bloom_that_is_too_odd_to_split_still_shows_its_chlorophyll(default):
    aph = FRESH.spectra.values[:5]
    phycoerythrin = aph[:, 43:44] * np.exp(-0.5 * ((VISIBLE_NM - 555) / 15) ** 2)
    found = default.predict(with_exponential(Spectra(VISIBLE_NM, aph + phycoerythrin)))
    assert (found.flags == Flag.NO_SPLIT | Flag.SHAPE_FROM_CHLOROPHYLL | Flag.ASSUMED_ZERO_AT_715).all()
    assert found.unfamiliar.all()
    assert np.isnan(found.low).all()
    np.testing.assert_allclose(found["tchla"], FRESH.pigments["tchla"][:5], rtol=0.15)


@pytest.mark.parametrize("name", ["default", "chl-law"])
def test_what_cannot_be_converted_is_refused(name):
    on_acs = made_up_match_ups(wavelengths_nm=ACS_NM)
    ap = with_exponential(on_acs.spectra, 0.3, quantity="ap", meter="acs")
    model = fit(replace(on_acs, spectra=ap), "pigments", name)
    np.testing.assert_allclose(model.predict(ap)["tchla"], on_acs.pigments["tchla"], rtol=0.1)
    for other in (replace(ap, quantity="aph"), replace(ap, quantity="anw"), replace(ap, meter="bench")):
        with pytest.raises(PhoticError, match=r"trained on ac-s a_p.*cannot be converted"):
            model.predict(other)
    with pytest.raises(PhoticError, match="needs bands at"):
        model.predict(replace(ap, wavelengths_nm=ACS_NM[:50], values=ap.values[:, :50]))


def test_a_model_of_the_other_task_or_with_other_arrays_is_refused(default, tmp_path):
    default.save(path := tmp_path / "model.h5")
    with pytest.raises(PhoticError, match="photic sizes train"):
        load_model(path, "sizes")
    bundle = load_bundle(path, "pigment or size-class model")
    for name, array in (
        ("method/weights", np.zeros((3, 14))),
        ("method/intercepts", np.zeros(14)),
        ("novelty/axes", np.zeros(2)),
    ):
        save_bundle(replace(bundle, arrays={**bundle.arrays, name: array}), path)
        with pytest.raises(PhoticError, match="not a usable model"):
            load_model(path)


def test_derivatives_of_polynomials():
    x = VISIBLE_NM - 550
    np.testing.assert_allclose(x**2 @ derivative_matrix(2), np.full(275, 2.0))
    np.testing.assert_allclose(x**4 @ derivative_matrix(4), np.full(257, 24.0))


def test_the_component_search_finds_how_many_things_vary():
    rng = np.random.default_rng(0)
    causes = rng.normal(size=(60, 4)) * [30, 10, 3, 1]
    features = causes @ rng.normal(size=(4, 50)) + rng.normal(0, 0.3, (60, 50))
    target = 20 + causes @ [1 / 30, 1 / 10, 1 / 3, 1] + rng.normal(0, 0.3, 60)
    assert search_components(features, target[:, None], 5).tolist() == [4]


def test_scores_are_the_papers():
    measured, predicted = np.array([1.0, 2, 4, 0, 3]), np.array([2.0, 4, 8, 1, np.nan])
    found = dict(
        zip(STATISTICS, score(measured, predicted, predicted - 2, predicted, np.arange(5) == 0), strict=True)
    )
    expected = {"n": 3, "unanswered": 1, "mapd": 100, "rpd": 100, "rms": 7**0.5, "r2": 1, "slope": 1}
    expected |= {"rmse_ln": np.log(2), "bias_ln": np.log(2), "intercept": np.log(2), "coverage": 200 / 3}
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_held_out_rows_have_no_say_in_their_own_prediction():
    is_first_year = TRAINING.days < np.datetime64("2021")
    spoilt = {name: np.where(is_first_year, 5 * values, values) for name, values in TRAINING.pigments.items()}
    runs = [
        compare(rows, "pigments", ["default"], "year")
        for rows in (TRAINING, replace(TRAINING, pigments=spoilt))
    ]
    first, second = (next(iter(run.pooled.values()))[1] for run in runs)
    np.testing.assert_array_equal(first[is_first_year], second[is_first_year])
    assert not np.allclose(first[~is_first_year], second[~is_first_year], rtol=0.01)


@pytest.mark.parametrize(
    ("holdout", "rows", "trials"),
    [("cruise", 80, 1), ("test", 20, 1), ("leave-one-out", 80, 1), ("permutations", 20, 3)],
)
def test_holdouts(holdout, rows, trials):
    found = compare(TRAINING, "pigments", ["pls-seawifs"], holdout, repeats=3)
    assert set(found.scores["n"]) == {rows}
    assert set(found.scores["trials"]) == {trials}
    assert found.score("pls-seawifs", "tchla") < 5


@pytest.mark.parametrize(
    ("name", "first_four"),
    [
        ("sizes-default", [1.04222, 0.69035, 0.20007, 0.15181]),
        ("sizes-svr2", [1.00832, 0.87761, 0.07599, 0.13831]),
        ("pigments-pls", [0.5978, 0.14848, 0.31833, 0.22835]),
    ],
)
def test_a_model_of_the_first_release_still_gives_its_results(name, first_four):
    """They were fitted to made-up spectra. Never write these files again."""
    model = load_model(Path(__file__).parents[2] / "fixtures" / "v1" / f"{name}.h5")
    found = model.predict(Spectra(model.bands_nm, [0.026, 0.045, 0.023, 0.002, 0.003, 0.017]))
    assert found.values[0, :4] == pytest.approx(first_four, abs=1e-5)
    if name == "sizes-default":
        assert found.high[0] == pytest.approx([1.16254, 0.91587, 0.3085, 0.22896], abs=1e-5)
