"""Check values and baseline scores on other people's measurements."""

import numpy as np
import pytest

from photic import pigments, sizes
from photic.instruments.pigments.sample_files import read_samples
from photic.models.pigments import optics
from photic.models.pigments.hplc import PIGMENTS
from photic.models.pigments.split import split

CLASSES = ("micro", "nano", "pico")
ACCESSORY = list(PIGMENTS)[1:]
GAUSSIAN = ("tchla", "tchlb", "tchlc", "psc", "ppc")


@pytest.fixture(scope="module")
def plumes(real_data):
    return pigments.read_match_ups(real_data / "pigments" / "plumes_blooms_aph_hplc.csv")


@pytest.fixture(scope="module")
def tara(real_data):
    return real_data / "pigments" / "seabass" / "Tara_ACS_apcp2011_351ap.sb"


@pytest.fixture(scope="module")
def nomad(real_data):
    return real_data / "pigments" / "nomad_absorption_hplc.csv"


@pytest.fixture(scope="module")
def by_year(plumes):
    return pigments.compare(plumes, methods=["default", "published", "chl-law", "gaussian", "pls", "pls-d2"])


@pytest.fixture(scope="module")
def sizes_by_year(plumes):
    methods = ["default", "published", "published-south-china-sea", "three-component", "svr2"]
    return sizes.compare(plumes, methods=methods, reconstructed=False)


def test_check_values_of_the_first_bench_sample(plumes):
    amplitudes = optics.decompose(plumes.spectra).amplitudes[0, [1, 4, 11]]
    assert amplitudes == pytest.approx([0.05878, 0.05032, 0.03953], abs=5e-6)
    assert [plumes.truth("sizes")[name][0] for name in CLASSES] == pytest.approx(
        [0.96174, 0.14718, 0.13008], abs=5e-6
    )


def test_check_values_of_the_first_acs_spectrum(tara):
    spectra = read_samples(tara).spectra("ap")
    found = optics.decompose(spectra, "chase")
    assert (spectra.meter, found.non_algal[0]) == ("acs", 0)
    assert found.amplitudes[0, [1, 4, 11]] == pytest.approx([0.01569, 0.01094, 0.00566], abs=5e-6)
    heights = [optics.line_height(each)[0] for each in (spectra, spectra.unsmoothed())]
    assert heights == pytest.approx([0.00423, 0.00507], abs=5e-6)
    parts = split(spectra)
    rest = spectra.values[0] - [parts.high[0], parts.aph.values[0], parts.low[0]]
    assert parts.solutions[0] == 78
    at_443 = [np.interp(443, spectra.wavelengths_nm, each) for each in rest]
    assert at_443 == pytest.approx([0.00159, 0.00342, 0.00469], abs=5e-6)


def test_stacked_constraints_on_nomad(nomad):
    samples = read_samples(nomad)
    anw, bands = samples.spectra("anw"), [1, 2, 4, 5, 6, 10, 18]
    found, row, truth = split(anw), samples.ids.tolist().index("1559"), samples.spectra("aph").values
    assert found.solutions[row] == 10
    rest = anw.values[row, 2] - np.array([found.high, found.aph.values, found.low])[:, row, 2]
    assert rest == pytest.approx([0.6909, 0.7809, 0.8211], abs=5e-5)
    complete = (truth[:, bands] > 0).all(axis=1) & np.isfinite(anw.values[:, bands]).all(axis=1)
    assert (complete.sum(), (found.solutions[complete] > 0).sum()) == (1041, 1003)
    errors = 100 * np.nanmedian(
        np.abs(found.aph.values[complete][:, bands] / truth[complete][:, bands] - 1), axis=0
    )
    assert errors[[0, 1, 3, 5, 6]] == pytest.approx([18.9, 13.4, 15.1, 35.0, 4.4], abs=0.06)


def test_the_particulate_split_on_nomad(nomad):
    samples = read_samples(nomad)
    complete = np.isfinite(samples.spectra("ap").values).all(axis=1)
    found = split(samples.spectra("ap").take(complete)).aph.values[:, 2]
    assert np.isfinite(found).mean() > 0.95
    errors = np.abs(found / samples.spectra("aph").values[complete, 2] - 1)
    assert 100 * np.nanmedian(errors) == pytest.approx(6.8, abs=1)


@pytest.mark.parametrize(
    ("law", "expected"), [("south-china-sea", (35, 49)), ("boss2013", (22, 45)), ("roesler2013", (61, 67))]
)
def test_line_height_laws(plumes, real_data, law, expected):
    coast = pigments.read_match_ups(real_data / "pigments" / "coastlooc_ac9_hplc.csv")
    for match_ups, mapd in zip((plumes, coast), expected, strict=True):
        found = pigments.Published(chlorophyll=law).predict(match_ups.spectra)["tchla"]
        assert 100 * np.nanmedian(np.abs(found / match_ups.pigments["tchla"] - 1)) == pytest.approx(
            mapd, abs=0.6
        )


@pytest.mark.parametrize(
    ("method", "chlorophyll", "targets", "expected"),
    [
        (
            "published",
            "hplc",
            ACCESSORY,
            "53.3 12.9 26.4 54.6 52.5 163.3 93.4 220.8 63.0 34.3 48.3 17.6 57.3",
        ),
        ("chl-law", "hplc", ACCESSORY, "53.0 25.1 35.0 46.9 34.8 240.2 58.0 47.1 59.9 28.3 52.4 11.8 24.7"),
        ("published", "optical", GAUSSIAN, "13.2 53.7 28.6 19.2 58.0"),
        ("gaussian", "optical", GAUSSIAN, "20.5 48.3 20.0 20.8 20.7"),
        ("pls", "optical", PIGMENTS, "18.8 24.6 21.3 25.9 23.4 59.1 94.1 42.0 30.8 34.3 32.5 45.9 29.0 20.2"),
    ],
)
def test_the_pigment_papers_methods_give_the_baselines(by_year, method, chlorophyll, targets, expected):
    found = [by_year.score(method, target, chlorophyll=chlorophyll) for target in targets]
    assert found == pytest.approx([float(value) for value in expected.split()], abs=0.15)


def test_the_default_beats_them_with_honest_intervals(by_year):
    assert by_year.holdout == "year"
    assert np.mean([by_year.score("pls-d2", name) for name in ACCESSORY]) == pytest.approx(35.0, abs=0.1)
    assert np.mean([by_year.score("default", name) for name in ACCESSORY]) <= 22.5
    for name in PIGMENTS:
        assert 85 <= by_year.score("default", name, "coverage") <= 95
        assert by_year.score("default", name, "zero") == by_year.score("default", name, "unanswered") == 0


MISSED = pytest.mark.xfail(
    strict=True, reason="The baseline's way of picking gamma and C is not fully known."
)


@pytest.mark.parametrize(
    ("method", "chlorophyll", "expected"),
    [
        ("published", "hplc", (29, 255, 73)),
        ("published-south-china-sea", "hplc", (35, 65, 151)),
        ("three-component", "hplc", (29, 95, 136)),
        ("three-component", "optical", (50, 93, 134)),
        pytest.param("svr2", "hplc", (27, 67, 70), marks=MISSED),
        pytest.param("svr2", "optical", (41, 64, 67), marks=MISSED),
    ],
)
def test_the_size_papers_methods_give_the_baselines(sizes_by_year, method, chlorophyll, expected):
    found = [sizes_by_year.score(method, name, "apd", chlorophyll=chlorophyll) for name in CLASSES]
    assert found == pytest.approx(expected, abs=1)


def test_the_svr_scores_what_the_manual_says(sizes_by_year):
    for chlorophyll, expected in {"hplc": (25.9, 67.4, 68.8), "optical": (40.9, 66.8, 67.2)}.items():
        found = [sizes_by_year.score("svr2", name, "apd", chlorophyll=chlorophyll) for name in CLASSES]
        assert found == pytest.approx(expected, abs=0.2)


def test_default_size_classes_from_optics_alone(sizes_by_year):
    for name, most in zip(CLASSES, (27, 42, 45), strict=True):
        assert sizes_by_year.score("default", name, "apd") <= most
        assert 85 <= sizes_by_year.score("default", name, "coverage") <= 95
        assert sizes_by_year.score("default", name, "zero") == 0


def test_other_seas_are_harder_and_are_flagged(plumes, nomad):
    others = pigments.read_match_ups(nomad)
    others = others.take(~np.char.startswith(others.cruises, "pb"))
    found = pigments.compare(plumes, methods=["default"], against=others)
    for name, plain_kernel in {"tchla": 30, "tchlb": 63, "fuco": 67, "hex": 43, "zea": 102}.items():
        assert found.score("default", name) < plain_kernel
    assert found.score("default", "tchla", "unfamiliar") > 50
    assert (
        sizes.compare(plumes, methods=["default"], against=others).score("default", "pico", "unfamiliar") > 50
    )


def test_the_tara_file_goes_through_to_pigments_and_size_classes(plumes, tara):
    published = sizes.predict(tara).table
    assert published["tchla"][0] == pytest.approx(157 * 0.00423**1.22, rel=1e-3)
    np.testing.assert_allclose(sum(published[name] for name in CLASSES), published["tchla"], rtol=1e-6)
    trained = pigments.predict(tara, model=pigments.train(plumes)).table
    assert np.isfinite(trained["fuco"]).sum() >= 180
    assert 1 < np.nanmedian(trained["tchla"] / published["tchla"]) < 2
    assert trained["unfamiliar"].all()  # A tropical ocean is not the Santa Barbara Channel.


def test_a_real_hplc_file_gives_size_classes(real_data):
    table = sizes.from_hplc(real_data / "pigments" / "seabass" / "WS16074_HPLC.sb").table
    weighted = np.array(
        [1.41 * (0.057 + 0.003), 1.27 * 0.062 + 0.35 * 0.022 + 0.6 * 0.005, 1.01 * 0.053 + 0.86 * 0.112]
    )
    assert len(table) == 58
    assert [table[name][0] for name in CLASSES] == pytest.approx(0.396 * weighted / weighted.sum())
