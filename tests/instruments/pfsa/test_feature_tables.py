"""`train`, `classify` and `report` on tables, as users save them."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from photic.calibration.beads import Counting, fit_beads
from photic.dsp.pulse_names import FEATURE_NAMES, MEAN_NAMES
from photic.errors import PhoticError
from photic.formats.fcs import read_fcs
from photic.formats.hdf5 import read_hdf5
from photic.instruments.pfsa.classifying import classify
from photic.instruments.pfsa.cultures import gather
from photic.instruments.pfsa.labelling import LabelCounts
from photic.instruments.pfsa.particle_files import read_table_file
from photic.instruments.pfsa.particles import Sample
from photic.instruments.pfsa.reference_table import Amounts, sample_key
from photic.instruments.pfsa.reporting import _compose, report
from photic.instruments.pfsa.taxonomy import Classes, read_taxonomy
from photic.models.particles.classifier import load_classifier
from photic.models.particles.recipe import Recipe
from photic.models.particles.training import fit_classifier, train

CENTRES = {"Microcystis": (0, 0), "Chlorella": (20, 0), "other species": (0, 20), "sediment": (20, 20)}
SITES = {"A": (600, 50, 350, 1000), "B": (200, 5, 795, 500), "C": (0, 400, 600, 0)}


def particles(counts, seed=0):
    """Classes so far apart that every label is right."""
    x, y = np.random.default_rng(seed).normal(np.repeat(list(CENTRES.values()), counts, axis=0)).T
    return pl.DataFrame({"x": x, "y": y, "label": np.repeat(list(CENTRES), counts)})


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    table, path = particles([2000] * 4), tmp_path_factory.mktemp("model") / "model.h5"
    options = {"max_epochs": 3, "unknown_rate": 0, "non_algal": ["sediment"]}
    fit_classifier(table["x", "y"].to_numpy(), table["label"].to_numpy(), ["x", "y"], **options).save(path)
    return path


@pytest.fixture(autouse=True)
def _in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sites = [
        particles(counts, 1).drop("label").with_columns(sample=pl.lit(name)) for name, counts in SITES.items()
    ]
    pl.concat(sites).write_csv("sites.csv")


@pytest.fixture
def without_pictures(monkeypatch):
    for name in ("draw_shares", "draw_comparisons"):
        monkeypatch.setattr(f"photic.instruments.pfsa.report_plots.{name}", lambda *_: None)


def test_classify_keeps_the_columns_and_gives_the_same_labels_in_every_format(photic, model):
    table = particles([30, 20, 10, 40], seed=3).with_row_index("Event").with_columns(note=pl.lit("=1+1"))
    table.write_csv("in.csv")
    for source, output in [("in.csv", "out.csv"), ("out.csv", "out.fcs"), ("out.fcs", "out.h5")]:
        outcome = photic("pfsa", "classify", source, "--model", model, "-o", output)
        assert "balanced accuracy 1.000" in outcome.out
    written = pl.read_csv("out.csv")
    assert written.columns == ["Event", "x", "y", "given_label", "note", "label", "probability", "model"]
    assert written["Event", "x", "label"].rows() == table["Event", "x", "label"].rows()
    assert written["note"][0] == "'=1+1"
    assert written["probability"].min() > 0.9
    for again in (read_fcs("out.fcs"), read_hdf5(Path("out.h5"))):
        assert again.names("label").tolist() == table["label"].to_list()


@pytest.mark.usefixtures("without_pictures")
@pytest.mark.parametrize("suffix", [".csv", ".h5"])
def test_a_long_tables_later_rows_may_change_a_columns_type(model, monkeypatch, suffix):
    table = particles([900] * 4).with_columns(
        depth=pl.Series(["1"] * 3599 + ["1.5"]),
        flask=pl.Series(["2"] * 2000 + ["2b"] * 1600),
        height=pl.Series([None] * 3000 + ["-2"] * 600),
        remark=pl.Series([None] * 1000 + ["foam"] + [None] * 2599),
        sample=pl.Series(["1"] * 1000 + ["2"] * 2000 + ["3a"] * 600),
    )
    table[[5, 3000], "x"] = None
    table.write_csv("in.csv")
    results = []
    for block_bytes in (1 << 20, 1 << 14):
        monkeypatch.setattr("photic.formats.table_blocks.BLOCK_BYTES", block_bytes)
        found = classify("in.csv", model, f"out{suffix}")
        written = read_table_file(Path(f"out{suffix}")).table
        results.append((written.arrays, found.notes, report("in.csv", model, "report").shares.arrays))
    np.testing.assert_equal(*results)
    assert (len(written), written["depth"][-1], written["flask"][0]) == (3600, 1.5, "2")
    assert (written["height"][-1], written["remark"][1000]) == (-2, "foam")
    assert "2 of 3,600 rows" in found.notes[0]


def test_ids_that_only_look_like_numbers_keep_every_digit(model):
    rows = [
        "x,y,tube,stamp,sample,count",
        "0,0,007,1798894054123456789,1.1,3",
        "0,1,12,1798894054123456790,1.10,4",
    ]
    Path("in.csv").write_text("\n".join(rows))
    classify("in.csv", model, "out.csv")
    assert [line.rsplit(",", 3)[0] for line in Path("out.csv").read_text().split()] == rows


@pytest.mark.usefixtures("without_pictures")
def test_samples_of_two_stations_stay_apart_and_nameless_rows_are_said_to_be_left_out(model):
    table = particles([30, 20, 10, 0]).with_columns(
        sample_name=pl.Series(["A"] * 30 + ["B"] * 20 + [""] * 10)
    )
    table.with_columns(sample=1).write_csv("both.csv")
    table.write_csv("names.csv")
    found = report(["both.csv", "names.csv"], model, "out")
    assert [sample.counts.sum() for sample in found.samples] == [30, 20, 30, 20]
    assert found.notes == [
        f"{name}.csv: left out 10 rows whose 'sample_name' is empty." for name in ("both", "names")
    ]


@pytest.mark.usefixtures("without_pictures")
def test_every_sample_is_printed_whole_though_only_its_first_row_names_it(photic, model):
    rows = [f"0,0,{n},{f'site {n}' * (row == 0)},{100 * row:06},10" for n in range(70) for row in range(3)]
    Path("in.csv").write_text("\n".join(["x,y,sample,sample_name,start_sample,n_samples", *rows]))
    printed = photic("pfsa", "report", "in.csv", "--model", model, "-o", "out").out
    assert all(f"site {n}: 3 particles" in printed for n in range(70))


def test_a_class_is_spelt_as_it_was_first_typed(tmp_path):
    micro, mu = "PS 2 \u00b5m", "ps 2  \u03bcm."
    path = tmp_path / "in.csv"
    particles([60, 60, 60, 0]).with_columns(label=np.repeat([micro, mu, "m\u00b2"], 60)).write_csv(path)
    assert gather([path], [], ["x", "y"], Classes()).examples.classes == (micro, "m\u00b2")
    path.write_text(f"label,class\na,{micro}\nb,{mu}\n", "utf-8")
    assert read_taxonomy(path) == {"a": micro, "b": micro}


def test_a_campaign_writes_what_the_plain_command_does(photic, model):
    for output in ("plain.csv", "out/{name}.csv"):
        assert not photic("pfsa", "classify", "sites.csv", "--model", model, "-o", output).status
    assert Path("out/sites.csv").read_bytes() == Path("plain.csv").read_bytes()


def test_the_command_saves_the_librarys_default_model_and_learns_from_no_counter_or_code(photic, monkeypatch):
    for name in ("draw_confusions", "draw_scores", "draw_features"):
        monkeypatch.setattr(f"photic.instruments.pfsa.training_plots.{name}", lambda *_: None)
    table = particles([100, 100, 0, 0])
    for code, part in enumerate(table.with_row_index("Unnamed: 0").partition_by("label")):
        part.with_columns(flask=code, notes=None, elapsed_s=pl.col("Unnamed: 0") // 7).write_csv(
            f"{code}.csv"
        )
    outcome = photic("pfsa", "train", "Microcystis=0.csv", "Chlorella=1.csv", "-o", "M")
    assert "never fall within a sample: Unnamed: 0, flask, elapsed_s." in outcome.err
    features = table["x", "y"].to_numpy()
    expected = fit_classifier(features, table["label"].to_numpy(), ["x", "y"]).predict(features)
    np.testing.assert_allclose(load_classifier("M").predict(features), expected, atol=1e-4)


def test_a_spreadsheets_table_reads_as_a_clean_one(model, tmp_path):
    (tmp_path / "in.csv").write_text(
        "Pond survey;\r\n\r\n Y ;X\r\n0,5;19,5\r\n;\r\n20,25;-0,5\r\n1,5;n/a\r\n", "utf-8-sig"
    )
    found = classify("in.csv", model, "out.csv")
    assert pl.read_csv("out.csv")["label"].to_list() == ["Chlorella", "other species", "unknown"]
    assert "line 7, column 'x'" in found.notes[0]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: t.filter(pl.col("label") == "Chlorella"), "only one class, 'Chlorella'"),
        (lambda t: t.head(110), "Too few rows: 'Chlorella' has 10"),
        (lambda t: t.head(0), "has no rows"),
        (lambda t: t.with_columns(y=np.nan), "NaN or infinite feature (first at line 2, column 'y')"),
        (lambda t: t.with_columns(y=pl.Series(["1.5"] * 399 + ["dirty"])), "line 401, column 'y': 'dirty'"),
        (lambda t: t.with_columns(sample=pl.Series(["pond"] + [None] * 399)), "line 3: 'sample' is empty"),
        (lambda t: t.drop("label"), "no 'label' column"),
        (lambda t: t.with_columns(probability=0.5), "no 'label' column of true classes"),
        (
            lambda t: t.with_columns(**dict.fromkeys(FEATURE_NAMES[:-1], t["x"])),
            "lacks the feature 'v_clearance'",
        ),
    ],
)
def test_training_names_what_is_wrong_with_a_table_and_writes_nothing(photic, tmp_path, change, cause):
    change(particles([100] * 4)).write_csv("in.csv")
    outcome = photic("pfsa", "train", "in.csv", "-o", "model.h5")
    assert outcome.status == 1
    assert cause in outcome.err
    assert not list(tmp_path.glob("model*"))


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("train a=sites.csv b=lacking.csv -o m.h5", "lacking.csv lacks the feature 'y'"),
        ("train a=lacking.csv b=sites.csv -o m.h5", "lacking.csv lacks the feature 'y'"),
        ("train a=sites.csv b=sites.csv -o m.h5", "given twice"),
        ("train a=sites.csv b=lacking.csv -o sites.csv", "never overwritten"),
        ("train a=sites.csv b=lacking.csv --species c -o m.h5", "No particle is labelled 'c'"),
        ("train a=sites.csv b=absent.csv -o m.h5", "absent.csv: No such file"),
        ("train a=sites.csv --unknown-rate 3 -o m.h5", "fraction"),
        ("classify lacking.csv --model MODEL -o out.csv", "lacking.csv lacks the feature 'y'"),
        ("classify sites.csv --model sites.csv -o out.csv", "not a Photic particle classifier"),
        ("classify sites.csv --model MODEL -o sites.csv", "never overwritten"),
        ("report sites.csv --model MODEL --non-algal silt -o out", "no class 'silt'"),
        ("report sites.csv --model MODEL --reference lacking.csv -o out", "is negative"),
        ("report . --model MODEL -o out", "no station data"),
    ],
)
def test_a_wrong_request_names_its_cause(photic, model, tmp_path, command, cause):
    particles([100] * 4)["x", "label"].write_csv("lacking.csv")
    outcome = photic("pfsa", *(model if word == "MODEL" else word for word in command.split()))
    assert outcome.status
    assert cause in outcome.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["lacking.csv", "sites.csv"]


def test_a_simulators_model_is_refused_for_tables_that_may_be_real():
    table = particles([100] * 4)
    fit_classifier(
        table["x", "y"].to_numpy(), table["label"].to_numpy(), "xy", simulated=True, max_epochs=1
    ).save("m.h5")
    with pytest.raises(PhoticError, match="trained on a simulator"):
        classify("sites.csv", "m.h5", "out.csv")
    classify("sites.csv", "m.h5", "out.csv", simulated=True)
    assert classify("out.csv", "m.h5", "again.csv").simulated


def test_labels_become_phyla_or_species_whatever_their_letter_case(tmp_path):
    (tmp_path / "taxonomy.csv").write_text("Species;Phylum\na;Green\nB;green\nc;Blue\nsilt;Other SPM\n")
    taxonomy, labels = read_taxonomy("taxonomy.csv"), ["A", "b", "c", "silt"]
    assert list(Classes(taxonomy).assign(labels).values()) == ["Green", "Green", "Blue", "Other SPM"]
    assert list(Classes(taxonomy, ["a"]).assign(labels).values()) == [
        "A",
        *["other species"] * 2,
        "Other SPM",
    ]
    with pytest.raises(PhoticError, match="no class for: d"):
        Classes(taxonomy).assign(["a", "d"])


def test_a_few_incomplete_or_unlabelled_rows_are_left_out_and_said_to_be():
    table = particles([100] * 4).with_columns(**dict.fromkeys(MEAN_NAMES, 1.0))
    table[7, "dop"], table[8, "label"], table[9, "label"] = None, "MICROCYSTIS", ""
    table.write_csv("in.csv")
    cultures = gather(["in.csv"], [], "pac", Classes())
    assert cultures.examples.feature_names == list(MEAN_NAMES)
    assert np.count_nonzero(cultures.examples.labels == "Microcystis") == 98
    assert "label is empty" in cultures.notes[0]
    assert "line 9, column 'dop'" in cultures.notes[1]


@pytest.mark.usefixtures("without_pictures")
def test_the_report_gives_shares_with_and_without_sediment_and_ranks_the_species(model):
    report("sites.csv", model, "out")
    rows = pl.read_csv("out/shares.csv").filter(pl.col("class") != "unknown").partition_by("sample")
    np.testing.assert_allclose(rows[0]["share"], [0.3, 0.025, 0.175, 0.5])
    np.testing.assert_allclose(rows[0]["algal_share"], [0.6, 0.05, 0.35, np.nan])
    assert [site["rank"].to_list()[:3] for site in rows] == [
        ["dominant", "common", ""],
        ["dominant", "", ""],
        ["", "dominant", ""],
    ]


@pytest.mark.usefixtures("without_pictures")
@pytest.mark.parametrize(
    "reference",
    [
        "Site,Microcystis,Chlorella,Other species,Depth\nb,30,0,70,1\nA,100,10,90,1\nC,1,4,5,1\nD,1,1,1,1",
        "sample;Microcystis sp. (%)\nA;50,0\nB;30\nC;10",
        "Site,Taxon,Count\nA,Microcystis,50\nA,Chlorella,5\nA,Navicula,40\nA,Euglena,5\nA,Total,100\n"
        "A,Detritus,70\nC,sediment,9\n"
        "B,Microcystis,3\nB,Navicula,7\nC,Microcystis,1\nC,Chlorella,9",
        "Species,A,B,C\nMicrocystis sp.,50,30,10\nChlorella,5,0,40\nNavicula,45,70,50",
    ],
)
def test_microscopy_is_compared_in_any_layout(model, tmp_path, reference):
    (tmp_path / "microscopy.csv").write_text(reference)
    report("sites.csv", model, "out", reference="microscopy.csv")
    first = pl.read_csv("out/agreement.csv").row(0, named=True)
    assert (first["quantity"], first["samples"]) == ("Microcystis", 3)
    assert (first["mean_error"], first["pearson_r"]) == pytest.approx(
        (10, np.corrcoef([60, 20, 0], [50, 30, 10])[0, 1])
    )


@pytest.mark.usefixtures("without_pictures")
def test_chlorophyll_and_lone_counts_are_correlated_but_have_no_error_in_points(model, tmp_path):
    (tmp_path / "lab.csv").write_text("sample,Microcystis,Chl-a (µg/L)\nA,6,1\nB,2,5\nC,0,2\n")
    cells, chlorophyll = report("sites.csv", model, "out", reference="lab.csv").comparisons
    assert cells.pearson_r == pytest.approx(1)
    assert chlorophyll.pearson_r == pytest.approx(np.corrcoef([1 / 2, 2 / 3, 1], [1, 5, 2])[0, 1])
    assert np.isnan([cells.mean_error, chlorophyll.mean_error]).all()


@pytest.mark.usefixtures("without_pictures")
def test_microscopy_that_would_give_wrong_shares_is_not_turned_into_them(model):
    Path("lab.csv").write_text("Site,Taxon,Count\nA,Microcystis,50\n,Chlorella,5\n")
    with pytest.raises(PhoticError, match="line 3, column 'Taxon': 'Chlorella' has no 'Site'"):
        report("sites.csv", model, "out", reference="lab.csv")
    Path("lab.csv").write_text("Site,Microcystis (cells/mL),Chlorella (cells/L),other species\nA,6,500,4\n")
    found = report("sites.csv", model, "out", reference="lab.csv")
    assert "mixes units" in found.notes[-1]
    assert np.isnan([comparison.mean_error for comparison in found.comparisons]).all()
    headings = ("Nostoc/Lyngbya (cells/mL)", "Nostoc/Lyngbya", "cells per litre")
    assert [Amounts(np.zeros(1), units).measure for units in headings] == ["ml", "", "l"]
    assert sample_key("Site 1-12") == sample_key("site1_12") != sample_key("Site 11-2")
    assert sample_key("L\u00e9man") == sample_key("Le\u0301man")


def test_other_beads_do_not_turn_a_blinded_samples_few_pulses_into_clear_water(model):
    beads = fit_beads(Counting(1000, 10, 1, 0.1, 0.001), 10_000)
    marks = {"flags": ("lower_bound",), "attrs": {"conditions": "{}", "simulated": "false"}}
    scum = Sample("scum", counting=Counting(5, 10, 0.01, 0.1, 0.0015), has_true_pulses=False, **marks)
    counts = LabelCounts(np.array([5, 0, 0, 0, 0]))
    found = _compose("scum", scum, counts, load_classifier(model), np.arange(5) < 3, beads)
    assert (np.isnan(found.per_ml), found.flags) == (True, ("lower_bound",))


def test_real_phytoplankton_of_very_unequal_classes(real_data):
    path = real_data / "pfsa" / "seaflow_labelled.csv"
    cultures = gather([path], [], "pfec", Classes())
    assert "3,689 rows whose label is unknown" in cultures.notes[0]
    train(cultures.examples, Recipe(max_epochs=4))[0].save("model.h5")
    assert classify(path, "model.h5", "out.h5").scores.recall.min() > 0.85
