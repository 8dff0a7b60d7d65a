from contextlib import suppress

import numpy as np
import pytest
from scipy.stats import norm

from photic import core
from photic.errors import PhoticError
from photic.formats.text_table import parse_table
from photic.instruments.specim.tables import read_intervals, spectra_samples
from photic.models.regression_scores import r_squared
from photic.simulators.specim.bench import simulated_samples, write_sizes
from photic.simulators.specim.core import SimulatedCore
from photic.simulators.specim.optics import VNIR, write_data_set
from tests.core_support import load, read_profile, save

QUICK = ["--method", "krr", "--transform", "absorbance", "--patches", "2"]
CORES = {"WIL": SimulatedCore(100, seed=1), "JOS": SimulatedCore(100, seed=2)}


@pytest.fixture(scope="module")
def cores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cores")
    rows = ["Core;Scan;Top (cm);Bottom (cm);Size_um"]
    for name, truth in CORES.items():
        write_data_set(folder / name, VNIR, truth)
        write_sizes(folder / f"{name}.csv", truth)
        tops_mm = np.arange(0, 110, 2.5)[::-1]
        rows += [
            f"{name};{name};{top / 10};{top / 10 + 0.25};{truth.mean_size_um(top, top + 2.5):.2f}"
            for top in tops_mm
        ]
    (folder / "both.csv").write_text("\n".join(rows).replace(".", ","))
    return folder


def test_aggregate_and_per_core_models_predict_a_third_core(cores, tmp_path, photic):
    done = photic(
        "core",
        "train",
        cores / "both.csv",
        "--target",
        "size_um",
        "-o",
        tmp_path / "m.h5",
        "--mm-per-line",
        0.25,
        "--per-core",
        "--report",
        tmp_path / "scores.csv",
        *QUICK,
    )
    assert (done.status, "4 of 44 intervals lie outside" in done.err) == (0, True)
    scores = read_profile(tmp_path / "scores.csv")
    assert list(zip(scores["trained_on"], scores["scored_on"], strict=True)) == [
        ("all", "all"),
        ("all", "JOS"),
        ("all", "WIL"),
        ("JOS", "JOS"),
        ("WIL", "WIL"),
    ]
    assert core.load_model(tmp_path / "m-JOS.h5").manifest["samples"] == 40

    truth = SimulatedCore(40, seed=3)
    scan = write_data_set(tmp_path / "third", VNIR, truth)
    core.predict(scan, tmp_path / "m.h5", tmp_path / "third.csv", core.ScanOptions(mm_per_line=0.25))
    profile, sizes_um = read_profile(tmp_path / "third.csv"), load(tmp_path / "third_maps.hdr")[..., 0]
    assert r_squared(truth.size_um(profile["depth_mm"] + 0.125), profile["size_um"]) > 0.9
    np.testing.assert_allclose(np.nanmean(sizes_um[:, 32:64], axis=1), profile["size_um"], rtol=1e-5)
    assert np.isnan(sizes_um[:, :8]).all()
    assert profile["simulated"].all()


def test_a_scan_run_upwards_gives_the_same_samples(cores, tmp_path):
    scan = core.open_scan(cores / "WIL")
    values = scan.clean_reflectance(0, 400).transpose(0, 2, 1)
    options, errors = core.TrainingOptions(methods=["pcr"], transforms=["absorbance"]), []
    for direction, pixels, top in (
        ("down", values, 0),
        ("up", np.concatenate([values[::-1], values[:7]]), 399),
    ):
        trained = core.train(
            cores / "WIL.csv",
            "size_um",
            tmp_path / "m.h5",
            options,
            scans=save(tmp_path / f"{direction}.hdr", pixels, wavelength=scan.wavelengths_nm),
            scan_options=core.ScanOptions(mm_per_line=0.25, direction=direction, core_top_line=top),
            sampling=core.SamplingOptions(patch_px=10, patches=1),
        )
        errors.append(trained.scores["rmse"][0])
    assert errors[0] == pytest.approx(errors[1], rel=1e-4)


def test_training_by_depth_without_a_scale_is_refused(cores, tmp_path, photic):
    outcome = photic(
        "core",
        "train",
        cores / "WIL.csv",
        "--target",
        "size_um",
        "--scan",
        cores / "WIL",
        "-o",
        tmp_path / "m.h5",
    )
    assert (outcome.status, "has no scale" in outcome.err, list(tmp_path.iterdir())) == (1, True, [])


def test_a_simulators_model_is_refused_for_a_real_scan(tmp_path):
    options = core.TrainingOptions(methods=["pcr"], transforms=["absorbance"])
    model = core.fit_model(simulated_samples(VNIR, 40), "size_um", options).model
    scan = save(tmp_path / "a.hdr", np.full((2, 9, 80), 0.2, "f4"), wavelength=VNIR.wavelengths_nm)
    with pytest.raises(PhoticError, match="trained on a simulator"):
        core.predict(scan, model, tmp_path / "out")


def test_a_table_of_spectra_trains_and_is_predicted(tmp_path, photic):
    samples = simulated_samples(VNIR, 120)
    rows = [",".join(["id", "Clay", *(f"reflectance_{nm}" for nm in samples.wavelengths_nm)])]
    rows += [
        ",".join([f"=s{n}", *map(str, [samples.target[n], *samples.spectra[n]])])
        for n in range(len(samples.target))
    ]
    rows.append(",".join(["odd", "", *["0.9"] * 80]))
    (tmp_path / "t.csv").write_text("\n".join(rows))
    trained = photic("core", "train", tmp_path / "t.csv", "--target", "clay", "-o", tmp_path / "m.h5", *QUICK)
    assert (trained.status, "1 rows lack 'clay'" in trained.err) == (0, True)
    assert (
        photic(
            "core", "predict", tmp_path / "t.csv", "--model", tmp_path / "m.h5", "-o", tmp_path / "p.csv"
        ).status
        == 0
    )
    photic(
        "core", "predict", tmp_path / "t.csv", "--model", tmp_path / "m.h5", "-o", tmp_path / "{name}2.csv"
    )
    assert (tmp_path / "t2.csv").read_bytes() == (tmp_path / "p.csv").read_bytes()
    predicted = read_profile(tmp_path / "p.csv")
    assert (predicted["id"][0], predicted["unfamiliar"][-1], predicted["unfamiliar"].sum()) == ("'=s0", 1, 1)
    assert r_squared(samples.target, predicted["clay"][:-1]) > 0.95


def test_a_long_table_in_percent_keeps_its_unit_and_its_row_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr("photic.formats.table_blocks.BLOCK_BYTES", 20_000)
    samples, options = (
        simulated_samples(VNIR, 60),
        core.TrainingOptions(methods=["pcr"], transforms=["absorbance"]),
    )
    model = core.fit_model(samples, "size_um", options).model
    spectra = np.concatenate(
        [samples.spectra, samples.spectra / 50]
    )  # The dark ones could pass for fractions.
    np.savetxt(
        tmp_path / "t.csv",
        100 * spectra,
        delimiter=",",
        header=",".join(f"r_{nm}" for nm in VNIR.wavelengths_nm),
        comments="",
    )
    assert core.predict(tmp_path / "t.csv", model, tmp_path / "p.csv").rows == len(spectra)
    predicted = read_profile(tmp_path / "p.csv")
    assert predicted["id"].tolist() == list(range(1, len(spectra) + 1))
    np.testing.assert_allclose(
        predicted["size_um"], model.predict(spectra, VNIR.wavelengths_nm)[0], rtol=1e-4
    )


@pytest.mark.parametrize(
    ("option", "name"), [("--report", "m.h5"), ("--report", "r.txt"), ("--plot", "p.jpg")]
)
def test_a_report_that_cannot_be_written_is_refused_before_training(cores, tmp_path, photic, option, name):
    words = ["--target", "size_um", "--mm-per-line", 0.25, "-o", tmp_path / "m.h5", option, tmp_path / name]
    assert (photic("core", "train", cores / "both.csv", *words).status, list(tmp_path.iterdir())) == (2, [])


def test_rows_of_spectra_are_grouped_by_sample_and_ordered_by_depth():
    text = "core,sample,depth_cm,y,400,410,420\n" + "".join(
        f"{row},1,0.1,0.1,0.1\n" for row in ("b,s1,5", "a,s1,9", "A,s2,3", "a,s1,9", "b,,1")
    )
    assert spectra_samples(parse_table(text, "t"), "y").sample.tolist() == [4, 2, 1, 2, 3]


@pytest.mark.parametrize("is_cumulative", [False, True])
def test_size_distributions_are_reduced_by_folk_and_ward(is_cumulative):
    sizes_um = np.geomspace(0.1, 3000, 90)
    finer = 100 * norm.cdf(np.log(sizes_um), np.log([[12], [40]]), 0.8)
    rows = [["top_mm", "bottom_mm", *(f"{size:.4f} µm" for size in sizes_um)]]
    rows += [
        [5 * n, 5 * n + 5, *row]
        for n, row in enumerate(finer if is_cumulative else np.diff(finer, prepend=0))
    ]
    table = parse_table("\n".join(",".join(map(str, row)) for row in rows), "t")
    assert read_intervals(table, "mean_um", None, "upper").values == pytest.approx([12, 40], rel=0.002)


def _mean_um(names, amounts, target="mean_um", classes="upper"):
    table = parse_table(f"top_mm;bottom_mm;{names}\n0;1;{amounts}\n1;2;{amounts}", "t")
    return read_intervals(table, target, None, classes).values[0]


@pytest.mark.parametrize(
    ("names", "amounts", "classes"),
    [
        ("8;16;32;64", "16;34;34;16", "upper"),
        ("4-8;8-16;16-32;32-64", "16;34;34;16", "lower"),
        ("% >32 µm;16 \u2013 32 µm;8 to 16 (um);<8 µm", "16;34;34;16", "upper"),
        ("0,008 mm;0,016 mm;0,032 mm;0,064 mm", "16;34;34;16", "upper"),
        ("X8;size_16;um32;6.4e1", "16;34;34;16", "upper"),
        (">32;>16;>8;<8", "16;34;34;16", "upper"),
        ("32;16;8;<8", "16;34;34;16", "lower"),
        ("<8;<16;<32;<64;<128;<256", "16;50;84;100;99.99;", "upper"),
        ("4;8;16;32;64", "100;84;50;16;0", "upper"),
        (">8;>16;>32", "84;50;16", "upper"),
        ("8;16;32", "0.16;0.5;0.84", "upper"),
        ("8-16;16-32;32-64", "100;0;0", "upper"),
    ],
)
def test_size_classes_are_read_however_they_are_named(names, amounts, classes):
    expected_um = 128**0.5 if amounts == "100;0;0" else 16
    assert _mean_um(names, amounts, classes=classes) == pytest.approx(expected_um)


@pytest.mark.parametrize(
    ("names", "target", "message"),
    [
        ("pan;63;125;250", "mean_um", "'pan' has no size"),
        ("0.063;0.125;0.25;0.5", "mean_um", "seem not to be in µm"),
        ("4 phi;5 phi;6 phi;7 phi", "mean_um", "is in phi"),
        ("<4;4-63;<63;63-2000", "mean_um", "overlap"),
        ("2-4;4-8;16-32;32-64", "mean_um", "does not start where"),
        ("8;16;32;64", "mean_phi", "has no column 'mean_phi'"),
    ],
)
def test_size_classes_that_could_mislead_are_refused(names, target, message):
    with pytest.raises(PhoticError, match=message):
        _mean_um(names, "16;34;34;16", target)


def test_any_names_of_size_classes_give_a_size_or_a_message():
    random, sizes_um = np.random.default_rng(0), []
    pieces = ["", "", "", "", "", "", "<", ">", "-", "0", "e99", ".", " mm", "-64", "x"]
    for _ in range(300):
        names = [f"{random.choice(pieces)}{size}{random.choice(pieces)}" for size in (8, 16, 32, 64)]
        with suppress(PhoticError):
            sizes_um.append(_mean_um(";".join(names), "16;34;34;16"))
    assert len(sizes_um) > 30
    assert all(0 < size_um < np.inf for size_um in sizes_um)


def test_spectra_in_percent_are_fractions_and_counts_are_refused():
    spectra = spectra_samples(parse_table("y,400,410,420\n1,1.2,20,30", "t"), "y").spectra
    assert spectra[0] == pytest.approx([0.012, 0.2, 0.3])
    with pytest.raises(PhoticError, match="Give reflectance"):
        spectra_samples(parse_table("y,400,410,420\n1,1200,2000,3000", "t"), "y")


def test_a_table_that_says_it_is_simulated_marks_its_samples():
    assert spectra_samples(parse_table("y,simulated,400,410,420\n1,TRUE,0.1,0.2,0.3", "t"), "y").simulated


def test_a_model_of_wrongly_placed_depths_is_called_poor(cores, tmp_path, photic):
    words = ["--target", "size_um", "--scan", cores / "JOS", "--mm-per-line", 0.25, *QUICK]
    outcome = photic("core", "train", cores / "WIL.csv", "-o", tmp_path / "m.h5", *words)
    assert (outcome.status, "The model is poor" in outcome.err) == (0, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("top,bottom,y\n0,1,5", "does not say the unit of 'top'"),
        ("top_cm,y\n0,5", "needs the depth of each sample's bottom"),
        ("top_cm,bottom_cm,y\n0,1,5\n2,1,5", "line 3, column 'bottom_cm': '1' is not below"),
        ("top_cm,bottom_cm,y\n0,1,5\n,2,5", "line 3, column 'top_cm': '' is no depth"),
        ("top_cm,bottom_cm,z\n0,1,5", "has no column 'y'"),
    ],
)
def test_a_table_of_intervals_that_cannot_be_read_says_why(text, message):
    with pytest.raises(PhoticError, match=message):
        read_intervals(parse_table(text, "t"), "y", None, "upper")
