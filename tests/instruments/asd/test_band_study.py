import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from photic.asd import Library, classify, load_species, process, study_bands, train
from photic.errors import PhoticError
from photic.formats import table_blocks
from photic.formats.asd.library import read_library
from photic.models.band_selection import PAPER_METHODS
from photic.simulators.asd import scene
from photic.simulators.asd.bench import wetland_library
from tests.formats.asd.writer import flat, save

PARTHENIUM = "asd/vegetation/parthenium_weed_data.csv"
ARGUIN = "asd/vegetation/arguin/202603_Reflectance_avg.txt"
ARGUIN_LABELS = "asd/vegetation/arguin/202603_Seagrass_cover.txt"


@pytest.mark.parametrize(
    ("table", "covariance", "correlation"),
    [
        (ARGUIN, [0.769671, 0.216304, 0.007878], [0.781590, 0.200119, 0.012677]),
        (PARTHENIUM, [0.984303, 0.009384, 0.003504], [0.582812, 0.376904, 0.027368]),
    ],
)
def test_variance_shares_of_the_real_libraries(photic, real_data, table, covariance, correlation):
    ran = photic("asd", "bands", real_data / table, "--repeats", 0, "--json")
    shares = json.loads(ran.out)["variance_shares"]["native"]
    assert shares["covariance"][:3] == pytest.approx(covariance, abs=1e-6)
    assert shares["correlation"][:3] == pytest.approx(correlation, abs=1e-6)


def test_supervised_bands_classify_better_than_the_papers_on_both_real_libraries(real_data):
    arguin = {
        "labels": real_data / ARGUIN_LABELS,
        "class_column": "comment",
        "classes": ["zn", "cn", "sand", "shell"],
    }
    for table, options, spectra in ((PARTHENIUM, {}, 149), (ARGUIN, arguin, 116)):
        study = study_bands(real_data / table, resample=[48], **options)
        scores = {each.method: each.balanced_accuracy for each in study.selections}
        assert (study.spectra, len(study.classes)) == (spectra, 4)
        assert scores["separability"] > max(scores[method] for method in PAPER_METHODS) > 0.8


def test_the_arguin_table_is_read_by_column(real_data):
    library = read_library(real_data / ARGUIN, "reflectance")
    assert library.spectra.shape == (141, 501)
    assert (library.names[0], library.spectra[0, 150]) == ("d01_A", pytest.approx(0.0529359968))


def test_bands_named_by_exponents_and_labels_named_by_years_are_kept(tmp_path):
    (tmp_path / "table.csv").write_text("Cover 2019,500,6.00E+02,7e2,800 nm\nA,.1,.2,.3,.4\n")
    library = read_library(tmp_path / "table.csv", "reflectance")
    assert (library.wavelengths_nm.tolist(), list(library.labels)) == ([500, 600, 700, 800], ["Cover 2019"])


def test_a_model_of_the_first_release_opens():
    classifier = load_species(Path(__file__).parents[2] / "fixtures/v1/species.h5")
    leaves = np.array([scene.PLANTS["Lemna minor"].reflectance(), scene.PANEL])
    labels, probabilities, is_unfamiliar = classifier.classify(scene.WAVELENGTHS_NM, leaves)
    assert (classifier.id, labels[0], is_unfamiliar.tolist()) == (
        "9cc5b2f47dc6",
        "Lemna minor",
        [False, True],
    )
    assert probabilities[0] > 0.99


def test_sites_and_categories_get_histograms_and_agreements():
    study = study_bands(wetland_library(), resample=[95, 48], repeats=1, smooth=9)
    table, coarse = study.table(), study.resamplings[1]
    assert coarse.names("site") == ["North marsh", "South marsh"]
    assert coarse.names("category") == ["emergent", "floating", "submergent"]
    np.testing.assert_array_equal(table["pca"], table["covariance"] + table["correlation"])
    np.testing.assert_array_equal(table["covariance"], table["covariance_picked"].sum(axis=1))
    north, south = (
        table["derivative"][(table["group"] == s) & (table["resampling"] == "48")]
        for s in coarse.names("site")
    )
    assert north.sum() == south.sum() == 30 * 10
    (sites,) = [each for each in study.agreements if each[:3] == ("48", "derivative", "sites")]
    assert sites.correlation == pytest.approx(np.corrcoef(north, south)[0, 1])
    assert sites.overlap == pytest.approx(np.minimum(north, south).sum() / 300)
    (methods,) = [each for each in study.agreements if each[:3] == ("48", "pca", "methods")]
    whole = table.take((table["group_by"] == "all") & (table["resampling"] == "48"))
    assert methods.differing_nm == tuple(
        whole["wavelength"][abs(whole["covariance"] - whole["correlation"]) > 1]
    )
    assert {each.between for each in study.agreements} == {
        "methods",
        "sites",
        "categories",
        "pooling",
        "resamplings",
    }


def test_replicates_of_a_patch_never_vouch_for_each_other():
    """The classes are arbitrary, so only recognising the patch could score."""
    generator, patches = np.random.default_rng(0), np.repeat(np.arange(12), 10)
    spectra = generator.uniform(0.2, 0.6, (12, 651))[patches] + generator.normal(0, 1e-3, (120, 651))
    labels = {"species": (patches % 2).astype(str), "patch": patches.astype(str)}
    library = Library("made up", np.arange(120).astype(str), np.arange(350.0, 1001), spectra, labels)
    assert train(library).scores.balanced_accuracy < 0.75
    assert train(replace(library, labels={"species": labels["species"]})).scores.balanced_accuracy > 0.95


def test_a_model_trained_in_percent_classifies_files_and_tables_alike(photic, real_data, tmp_path):
    model = tmp_path / "species.h5"
    assert photic("asd", "train", real_data / PARTHENIUM, "-o", model).status == 0
    library = read_library(real_data / PARTHENIUM, "reflectance")
    from_table = classify(real_data / PARTHENIUM, model=model).table
    assert np.mean(from_table["label"] == library.labels["species"]) > 0.9
    for number, row in enumerate((0, 70, 148)):
        save(tmp_path / "day" / f"{number}.asd", 100 * library.spectra[row], flat(10_000))
    save(tmp_path / "day" / "3 panel.asd", flat(10_000), flat(10_000))
    save(tmp_path / "day" / "4 saturated.asd", 100 * library.spectra[0], flat(10_000), alarms=1)
    process(tmp_path / "day", tmp_path / "48.csv", bands=48)
    for source in (tmp_path / "day", tmp_path / "48.csv"):
        table = classify(source, model=model).table
        assert table["label"][[0, 1, 2, 4]].tolist() == [*from_table["label"][[0, 70, 148]], ""]
        assert table["unfamiliar"].tolist() == [0, 0, 0, 1, 1]


def test_a_table_in_blocks_is_named_spelt_and_scaled_as_a_whole(tmp_path, monkeypatch):
    library = wetland_library()
    classifier, species = train(library, repeats=1).classifier, library.labels["species"][::5]
    percent, is_late = 100 * library.spectra[::5, :700], np.arange(len(species)) >= len(species) // 2
    percent[: len(species) // 3] /= 100  # So dark that these rows alone would pass for fractions.
    files, spelt = np.where(is_late, "late", ""), np.where(is_late, "marsh", "Marsh")
    header = ["file", "id", "site", "simulated", *library.wavelengths_nm[:700]]
    rows = [[files[row], "x", spelt[row], int(is_late[row]), *percent[row]] for row in range(len(species))]
    (path := tmp_path / "t.csv").write_text(
        "".join(",".join(map(str, row)) + "\n" for row in [header, *rows])
    )
    monkeypatch.setattr(table_blocks, "BLOCK_BYTES", 1000)
    assert len(list(table_blocks.read_blocks(path, has_header=True))) > 5
    table = classify(path, model=classifier).table
    labels, probabilities, _ = classifier.classify(library.wavelengths_nm[:700], percent / 100)
    assert (table["id"].tolist(), table["label"].tolist()) == (files.tolist(), labels.tolist())
    assert set(table["site"]) == {"Marsh"}
    np.testing.assert_allclose(table["probability"], probabilities)


def test_noise_where_there_is_no_light_is_no_fill_value(tmp_path):
    (path := tmp_path / "t.csv").write_text("1850,1860,1870,1880\n-35094.2,-9999,-1.23e34,-1200\n")
    assert np.isnan(read_library(path, "reflectance").spectra).tolist() == [[False, True, True, False]]


def test_a_table_of_labels_applies_to_a_library_in_memory(tmp_path):
    library = wetland_library()
    named = replace(library, names=np.char.add("leaf", np.arange(len(library.names)).astype(str)), labels={})
    rows = "".join(
        f"{name},{kind}\n" for name, kind in zip(named.names, library.labels["species"], strict=True)
    )
    (path := tmp_path / "labels.csv").write_text(f"spectrum,species\n{rows}")
    assert set(train(named, labels=path, repeats=1).classifier.classes) == set(library.labels["species"])


def test_a_simulated_model_is_refused_for_real_spectra(tmp_path):
    classifier = train(wetland_library(), tmp_path / "model.h5", repeats=1).classifier
    assert load_species(tmp_path / "model.h5").id == classifier.id
    unseen = wetland_library(seed=1)
    assert np.mean(classify(unseen, model=classifier).table["label"] == unseen.labels["species"]) > 0.95
    with pytest.raises(PhoticError, match="trained on simulated"):
        classify(save(tmp_path / "a.asd", scene.PANEL, flat(1)), model=tmp_path / "model.h5")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,colour\nTypha,green\n", "holds no spectra"),
        ("species,500,600,700,800\nA,9000,9000,9000,9000\n", "not reflectance"),
        ("species,500,600,700,800\nA,.1,.2,.3,.4\nA,.1,x,.3,.4\n", "line 3, column '600'"),
        ("species,500,600,700,800\nA,.1,.2,.3,.4\n", "fewer than 3"),
        ("species,500,6OO,700,800,900\nA,.1,.2,.3,.4,.5\n", "'6OO' lies among the bands"),
    ],
)
def test_a_table_that_is_no_library_says_why(photic, tmp_path, text, message):
    (tmp_path / "table.csv").write_text(text)
    ran = photic("asd", "bands", tmp_path / "table.csv")
    assert (ran.status, message in ran.err) == (1, True), ran.err


def test_identical_spectra_are_no_crash(photic, tmp_path):
    (tmp_path / "table.csv").write_text("species,500,600,700,800\n" + "A,.1,.2,.3,.4\nB,.1,.2,.3,.4\n" * 3)
    ran = photic("asd", "bands", tmp_path / "table.csv", "--json", "-o", tmp_path / "bands.h5")
    assert {each["balanced_accuracy"] for each in json.loads(ran.out)["selections"]} == {0.5}
