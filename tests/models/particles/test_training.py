import numpy as np
import pytest
from scipy.special import expit

from photic.dsp.pulse_names import FEATURE_NAMES
from photic.errors import PhoticError
from photic.formats.bundle import Bundle, save_bundle
from photic.models.particles.blanks import find_look_alikes
from photic.models.particles.classifier import KIND, load_classifier
from photic.models.particles.examples import Examples
from photic.models.particles.recipe import Recipe
from photic.models.particles.training import fit_classifier, train
from tests.models.particles.microplastics import MEANS, Microplastics
from tests.models.particles.simulated import count_labels, cultures, fit, measure

DIATOMS = ["Synedra", "Melosira", "Navicula", "Cyclotella"]


def two_bells(sizes, seed=0):
    """Two classes, two deviations apart in x. The other columns are constant, tied, and vast."""
    random, codes = np.random.default_rng(seed), np.repeat([0, 1], sizes)
    rows = len(codes)
    columns = [
        random.normal(2 * codes - 1),
        np.ones(rows),
        random.integers(0, 2, rows),
        1e30 * random.random(rows),
    ]
    return np.column_stack(columns), np.array(["a", "b"])[codes], ["x", "constant", "tied", "vast"]


@pytest.fixture(scope="module")
def bells():
    return fit_classifier(*two_bells([8000, 2000]), max_epochs=8, simulated=True, conditions={"rate_hz": 2e5})


@pytest.fixture(scope="module")
def diatoms():
    return fit(cultures(DIATOMS, 4000, seed=1, per_ml=4000), max_epochs=10)


def test_probabilities_are_the_true_posterior_however_unequal_the_training_classes(bells):
    features, _, _ = two_bells([2000, 2000], seed=1)
    codes, probability = bells.predict(features)
    is_known = codes != 2
    assert np.mean(~is_known) == pytest.approx(0.03, abs=0.02)
    stated = np.where(codes == 1, probability, 1 - probability)
    assert np.abs(stated - expit(2 * features[:, 0]))[is_known].mean() < 0.025


def test_strangers_and_nans_are_unknown_unless_the_test_is_off(bells):
    strangers = [[9, 1, 0, 5e29], [1, 2, 0, 5e29], [np.nan, 1, 0, 5e29]]
    codes, probability = bells.predict(strangers)
    assert codes.tolist() == [2, 2, 2]
    assert np.isnan(probability).all()
    trusting = fit_classifier(*two_bells([200, 200]), max_epochs=4, unknown_rate=0)
    assert trusting.predict(strangers)[0].tolist() == [1, 1, 2]


def test_a_saved_model_is_the_same_model_in_any_order_of_columns(bells, tmp_path):
    bells.save(tmp_path / "model.h5")
    loaded, (features, _, names) = load_classifier(tmp_path / "model.h5"), two_bells([50, 50], seed=2)
    assert (loaded.id, loaded.simulated, loaded.conditions) == (bells.id, True, {"rate_hz": 2e5})
    assert loaded.labels == ("a", "b", "unknown")
    wider = np.column_stack([features[:, ::-1], np.full(100, np.nan)])
    np.testing.assert_array_equal(
        loaded.for_columns([*names[::-1], "other"]).predict(wider), bells.predict(features)
    )
    with pytest.raises(PhoticError, match="not measured here: vast"):
        loaded.for_columns(names[:3])
    with pytest.raises(PhoticError, match="rows of 4 features"):
        loaded.predict(wider)


def test_a_file_with_any_array_missing_misshapen_or_not_finite_is_refused(bells, tmp_path):
    arrays, path = bells.bundle.arrays, tmp_path / "model.h5"
    damaged = [{**arrays, "watched": arrays["watched"] + 1}, {**arrays, "confusion": 0 * arrays["confusion"]}]
    for name, array in arrays.items():
        damaged.append({key: value for key, value in arrays.items() if key != name})
        damaged += [{**arrays, name: bad} for bad in (array[..., 1:], array[None], array * np.nan)]
    for bad in damaged:
        save_bundle(Bundle(KIND, bells.bundle.manifest, bad), path)
        with pytest.raises(PhoticError, match="not a usable classifier"):
            load_classifier(path)


def test_the_papers_network_has_its_layers_and_a_seed_repeats_it():
    first, again = (fit_classifier(*two_bells([500, 500]), method="paper", max_epochs=3) for _ in range(2))
    assert [first.bundle.arrays[f"biases_{n}"].shape[1] for n in range(6)] == [64, 128, 256, 128, 64, 2]
    assert first.id == again.id
    features, labels, _ = two_bells([500, 500], seed=1)
    assert np.mean(np.array(first.labels)[first.predict(features)[0]] == labels) > 0.76


def test_the_number_of_cores_changes_neither_the_model_nor_its_answers(monkeypatch):
    features, found = two_bells([40_000, 30_000], seed=1)[0], []
    for cores in ("1", "5"):
        monkeypatch.setenv("PHOTIC_THREADS", cores)
        model = fit_classifier(*two_bells([1000, 500]), max_epochs=3)
        found.append((model.id, *model.predict(features)))
    np.testing.assert_equal(*found)
    np.testing.assert_array_equal(found[1][2][-99:], model.predict(features[-99:])[1])


def test_a_class_may_be_called_unknown_in_capitals():
    features = np.random.default_rng(0).normal(size=(200, 1))
    model = fit_classifier(features, ["a", "Unknown"] * 100, ["x"], max_epochs=1)
    assert model.labels == ("a", "Unknown", "unknown")


def test_drift_does_not_flatter_a_trial():
    """The classes differ only by a level that wanders. Shuffled rows would score about 0.95."""
    level = np.concatenate([np.linspace(0, 1, 1000), np.linspace(1, 2, 1000)])
    features = np.random.default_rng(0).normal(level, 0.03)[:, None].astype(np.float32)
    labels = np.repeat(["a", "b"], 1000)
    examples = Examples(features, ["x"], labels, labels, np.zeros(2000))
    _, [trial] = train(examples, Recipe(max_epochs=6, unknown_rate=0), [examples])
    assert trial.scores.balanced_accuracy < 0.7


def test_corrected_shares_of_simulated_mixtures_have_half_the_error_of_counts(diatoms):
    errors = []
    for seed, true in enumerate([[0.7, 0.1, 0.1, 0.1], [0.05, 0.05, 0.2, 0.7], [0, 0.4, 0.6, 0]]):
        features, counting = measure(
            dict(zip(DIATOMS, true, strict=True)), per_ml=4000, particles=4000, seed=seed
        )
        counts = count_labels(diatoms, features)
        shares = diatoms.shares(counts, counting.busy_s / counting.live_s)
        errors.append(
            np.abs(np.array([counts[:-1] / counts[:-1].sum(), shares.share[:-1]]) - true).mean(axis=1)
        )
    raw, corrected = np.mean(errors, axis=0)
    assert corrected < raw / 2


@pytest.mark.parametrize("kind", ["Microcystis", "Scenedesmus", "Silica 18 um"])
def test_a_kind_left_out_of_training_is_mostly_unknown(diatoms, kind):
    counts = count_labels(diatoms, measure([kind], per_ml=5000, particles=300)[0])
    assert counts[-1] > 0.8 * counts.sum()


def test_the_blanks_look_alikes_are_found_and_the_cells_are_kept():
    cells, dirt = cultures(["Chlorella", "Silica 18 um"], 700, seed=2).values()
    is_alike = find_look_alikes(np.vstack([cells, dirt[:150]]), dirt[150:], list(FEATURE_NAMES))
    assert is_alike[: len(cells)].mean() < 0.01
    assert is_alike[len(cells) :].mean() > 0.9


def test_real_microplastics_reach_the_published_accuracy_and_pulse_features_beat_the_means(real_data):
    data = Microplastics(real_data)
    pfec = [data.score(data.fit(data.names, seed=seed))[0].balanced_accuracy for seed in range(5)]
    pac, _ = data.score(data.fit(MEANS, max_epochs=10))
    assert np.mean(pfec) >= 0.72
    assert 0.52 < pac.balanced_accuracy < 0.6
