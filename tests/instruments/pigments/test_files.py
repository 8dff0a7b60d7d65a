from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from photic import pigments, sizes
from photic.errors import PhoticError
from photic.formats import table_blocks
from photic.formats.output import write_tables
from photic.formats.seabass import read_seabass
from photic.formats.table import TIME, Axis, Column, Schema, Table
from photic.instruments.pigments.sample_files import read_samples
from photic.instruments.pigments.samples import Reading
from tests.pigments_support import ACS_NM, made_up_match_ups, with_exponential, write_csv, write_match_ups

TRUTH = made_up_match_ups(24, wavelengths_nm=ACS_NM)
AP = with_exponential(TRUTH.spectra, 0.3, 0.011, "ap", "acs")
TIMES = np.datetime64("2024-05-01T10:00") + np.arange(24) * np.timedelta64(3, "h")


def stamps(times, zone="Z"):
    return np.char.add(times.astype(str), zone)


def read(tmp_path, text, **reading):
    (tmp_path / "table.csv").write_text(text)
    return read_samples(tmp_path / "table.csv", Reading(**reading))


@pytest.mark.parametrize(
    ("text", "reading"),
    [
        ("tchla,aph_440\n2,0.05", {}),
        ("Tot_Chl_a;APH440\n2,0;0,05", {}),
        ("TChla (ng/L),aph440 [cm^-1]\n2000,0.0005", {}),
        ("Chl a,aph(440 nm)\nµg L⁻¹,1/cm\n2,0.0005\n2,0.0005", {}),
        ("tchla,440\n2000,0.0005", {"quantity": "aph", "pigment_units": "ng/L", "absorption_units": "1/cm"}),
        ("tchla,ap_440,ad_440\n2,0.08,0.03", {}),
    ],
)
def test_names_and_units_as_users_write_them(tmp_path, text, reading):
    samples = read(tmp_path, text, **reading)
    assert samples.pigments["tchla"][0] == pytest.approx(2)
    assert samples.spectra("aph").values[0, 0] == pytest.approx(0.05)


def test_below_detection_is_zero_and_a_fill_value_is_unknown(tmp_path):
    cells = ["0.5", "<0.001", "ND", "-8888", "-9999", ""]
    samples = read(tmp_path, "id,zea,aph_440\n" + "".join(f"a,{cell},-999\n" for cell in cells) + "b,1,0.1")
    np.testing.assert_array_equal(samples.pigments["zea"], [0.5, 0, 0, 0, np.nan, np.nan, 1])
    assert np.isnan(samples.spectra("aph").values[:6]).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,zea\na,-0.3", "line 2, column 'zea'.*is no concentration"),
        ("id,zea\na,<0.1\nb,lost", "line 3, column 'zea'.*not a number"),
        ("id,zea (nmol/L)\na,1", "is in 'nmol/L'"),
        ("id,aph_440,aph440\na,1,1", "two columns"),
        ("id,aph_440\n", "no rows"),
        ("wavelength,ap\n440,1\n440,2", "line 3.*comes twice"),
        ("id,wavelength,ap\n" + "".join(f"s{n},{400 + n},1\n" for n in range(9)), "different wavelengths"),
        pytest.param(
            "wavelength,ap\n" + "".join(f"{400 + n / 100},1\n" for n in range(5001)),
            "limit is 5000",
            id="bands",
        ),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, text, message):
    with pytest.raises(PhoticError, match=message):
        read(tmp_path, text)


def test_unlabelled_wrong_units_stop_training(tmp_path):
    in_ng_per_litre = {name: 1000 * values for name, values in TRUTH.pigments.items()}
    path = write_match_ups(tmp_path / "t.csv", replace(TRUTH, pigments=in_ng_per_litre))
    with pytest.raises(PhoticError, match="--pigment-units"):
        pigments.read_match_ups(path)
    found = pigments.read_match_ups(path, reading=Reading(pigment_units="ng/L"))
    np.testing.assert_allclose(found.pigments["fuco"], TRUTH.pigments["fuco"])


def test_one_pigment_in_other_units_is_refused(tmp_path):
    mixed = {**TRUTH.pigments, "zea": 1000 * TRUTH.pigments["zea"]}
    path = write_match_ups(tmp_path / "t.csv", replace(TRUTH, pigments=mixed))
    for job in (pigments.train, sizes.from_hplc):
        with pytest.raises(PhoticError, match=r"zea is typically \d+ times tchla"):
            job(path)


def test_rows_and_pigments_that_training_lacks_are_named(tmp_path):
    some = {
        "tchla": np.where(np.arange(24) < 3, np.nan, TRUTH.pigments["tchla"]),
        "fuko": TRUTH.pigments["fuco"],
    }
    notes = " ".join(pigments.read_match_ups(write_csv(tmp_path / "t.csv", some, AP)).notes)
    assert "3 rows have no chlorophyll" in notes
    assert "No column was found for tchlb, tchlc, chlc12, chlc3, fuco" in notes


@pytest.mark.parametrize(
    ("text", "reading"),
    [
        ("Sample,Wavelength (nm),aph (1/cm)\nz,441,.002\nb,440,.003\nz,440,.001\nb,441,.004\nb,900,1", {}),
        ("nm,z,b\n900,1,1\n441,0.2,0.4\n440,0.1,0.3", {"quantity": "aph"}),
        ("id,aph_441,aph_440,aph_715\nz,0.2,0.1,\nb,0.4,0.3,-9999", {}),
    ],
)
def test_long_transposed_and_wide_tables_give_the_same_spectra(tmp_path, text, reading):
    samples = read(tmp_path, text, **reading)
    assert (samples.ids.tolist(), samples.spectra("aph").key) == (["z", "b"], (440, 441))
    np.testing.assert_allclose(samples.spectra("aph").values, [[0.1, 0.2], [0.3, 0.4]])


def test_a_label_that_one_file_lacks_is_kept_for_the_others(tmp_path):
    files = [
        write_csv(tmp_path / "a.csv", {}, AP),
        write_csv(tmp_path / "b.csv", {"time": stamps(TIMES)}, AP),
    ]
    table = sizes.predict(files).table
    np.testing.assert_array_equal(table["time"][24:].view("M8[ns]"), TIMES)
    assert not table.schema["time"].is_local_time


@pytest.mark.parametrize("suffix", [".csv", ".h5"])
def test_failed_spectra_stay_marked_and_never_train(tmp_path, suffix):
    ap = Column("ap", "f8", axes=(Axis.of("wavelength", ACS_NM),))
    schema = Schema("bins", (TIME, Column("direction", "u1", labels=("down", "up")), Column("qc", "u1"), ap))
    minutes = TIMES[0] + np.arange(24).astype("m8[m]")
    arrays = {"time": minutes.astype("M8[ns]").view("i8"), "direction": np.ones(24), "ap": AP.values}
    write_tables(Table(schema, arrays | {"qc": [1, 1, 4] + [1] * 21}), path := tmp_path / f"bins{suffix}")
    result = sizes.predict(path)
    assert (result.table["qc"][:3].tolist(), result.table["direction"][0]) == (["1", "1", "4"], "up")
    assert "1 of 24 rows failed quality control" in result.notes[-1]
    bottle = {"time": stamps(minutes[[2]] + np.timedelta64(10, "s")), "tchla": TRUTH.pigments["tchla"][[3]]}
    found = pigments.read_match_ups(path, write_csv(tmp_path / "hplc.csv", bottle))
    np.testing.assert_allclose(found.spectra.values, AP.values[[3]])


def test_long_seabass_files_are_one_sample_each(tmp_path):
    for name, scale in (("first", 1), ("second", 2)):
        rows = "".join(f"{nm} 0.3 {scale * 0.05} 0.01\n" for nm in (442, 441, 440))
        header = "/start_date=20240501\n/start_time=10:30:00[GMT]\n/measurement_depth=5\n/missing=-9999\n"
        fields = "/fields=wavelength,abs_ap,ap,ad\n/units=nm,none,1/m,1/m\n"
        (tmp_path / f"{name}.sb").write_text(f"/begin_header\n{header}{fields}/end_header\n{rows}")
    samples = read_samples(sorted(tmp_path.iterdir()))
    assert samples.ids.tolist() == ["first", "second"]
    assert samples.about["depth"].tolist() == [5, 5]
    np.testing.assert_allclose(samples.spectra("aph").values, [[0.04] * 3, [0.09] * 3])


def test_pairing_by_id_averages_replicates_and_flags_doubtful_rows(tmp_path):
    spectra = write_csv(tmp_path / "spectra.csv", {"id": TRUTH.ids}, AP)
    rows, factors = np.array([7, 3, 3, 9]), np.array([1, 0.9, 1.1, 1])
    bottles = {name: values[rows] * factors for name, values in TRUTH.pigments.items()}
    bottles["tchla"][3] *= 5
    hplc = write_csv(tmp_path / "hplc.csv", {"Sample": np.char.upper(TRUTH.ids[rows]), **bottles})
    found = pigments.read_match_ups(spectra, hplc)
    np.testing.assert_allclose(found.spectra.values, AP.values[[3, 7, 9]])
    np.testing.assert_allclose(found.pigments["fuco"], TRUTH.pigments["fuco"][[3, 7, 9]])
    assert "disagree with chlorophyll: S9." in " ".join(found.notes)
    assert len(pigments.read_match_ups(spectra, hplc, drop_doubtful=True)) == 2


@pytest.mark.parametrize(
    "apart",
    [
        {"cruise": TRUTH.cruises},
        {"date": TRUTH.days},
        {"time": stamps(np.repeat(TIMES[:3], 8).reshape(3, 8).T.ravel()), "depth": np.arange(24) // 3 * 10},
    ],
)
def test_an_id_that_is_used_again_does_not_make_replicates(tmp_path, apart):
    ids = {"id": np.tile(["S1", "S2", "S3"], 8)}
    hplc = write_csv(tmp_path / "hplc.csv", {**ids, **apart, **TRUTH.pigments})
    found = pigments.read_match_ups(write_csv(tmp_path / "spectra.csv", ids | apart, AP), hplc)
    np.testing.assert_allclose(found.spectra.values, AP.values)
    np.testing.assert_allclose(found.pigments["fuco"], TRUTH.pigments["fuco"])
    with pytest.raises(PhoticError, match="The id 'S1' stands for several samples"):
        pigments.read_match_ups(write_csv(tmp_path / "spectra.csv", ids, AP), hplc)


def test_pairing_by_time_and_depth_takes_the_nearest_and_ignores_row_numbers(tmp_path):
    place = {"id": range(1, 25), "time": stamps(np.repeat(TIMES[:6], 4)), "depth": np.tile([1, 2, 10, 20], 6)}
    spectra = write_csv(tmp_path / "spectra.csv", place, AP)
    times = TIMES[[1, 2, 3, 4]] + np.array([10, -20, 50, 0], "m8[m]")
    bottles = {
        "id": [1, 2, 3, 4],
        "depth_m": [1.8, 21, 1, 15],
        "tchla": TRUTH.pigments["tchla"][[5, 11, 0, 0]],
    }
    hplc = write_csv(tmp_path / "hplc.csv", {"time": stamps(times + np.timedelta64(2, "h"), ""), **bottles})
    with pytest.raises(PhoticError, match=r"hplc.csv have no zone"):
        pigments.read_match_ups(spectra, hplc)
    found = pigments.read_match_ups(spectra, hplc, reading=Reading(timezone="Europe/Paris"))
    np.testing.assert_allclose(found.spectra.values, AP.values[[5, 11]])
    assert "2 of 4 HPLC samples have a spectrum, by time and place." in found.notes


def test_bare_dates_pair_only_with_a_position(tmp_path):
    place = {"time": stamps(TIMES), "lat": 25 + np.arange(24) / 10, "lon": np.full(24, -80)}
    spectra = write_csv(tmp_path / "spectra.csv", place, AP)
    bottle = {"date": ["2024-05-02"], "tchla": TRUTH.pigments["tchla"][[7]]}
    with pytest.raises(PhoticError, match="Dates alone cannot pair"):
        pigments.read_match_ups(spectra, write_csv(tmp_path / "hplc.csv", bottle))
    found = pigments.read_match_ups(
        spectra, write_csv(tmp_path / "hplc.csv", {**bottle, "lat": [25.71], "lon": [-80]})
    )
    np.testing.assert_allclose(found.spectra.values, AP.values[[7]])


@pytest.mark.parametrize("suffix", [".csv", ".h5", ".sb"])
def test_a_split_is_read_back_as_aph_of_an_acs(tmp_path, suffix):
    place = {"time": stamps(TIMES), "lat": np.full(24, 25), "lon": np.full(24, -80)}
    written = pigments.split(write_csv(tmp_path / "ap.csv", place, AP), tmp_path / f"aph{suffix}").table
    back = read_samples(tmp_path / f"aph{suffix}").spectra("aph")
    assert back.meter == "acs"
    np.testing.assert_allclose(back.values, written["aph"], rtol=1e-5)
    np.testing.assert_allclose(written["aph"] + written["ad"], AP.values, atol=1e-7)


def test_seabass_output_says_that_it_is_estimated(tmp_path):
    place = {"time": stamps(TIMES), "lat": np.full(24, 25), "lon": np.full(24, -80)}
    written = pigments.predict(write_csv(tmp_path / "ap.csv", place, AP), tmp_path / "out.sb").table
    back = read_seabass(tmp_path / "out.sb")
    np.testing.assert_allclose(back.numbers("Hex-fuco"), written["hex"], rtol=1e-6)
    assert "published coefficients" in " ".join(back.comments)


def test_large_files_give_the_same_rows_in_order(tmp_path):
    few = sizes.predict(write_csv(tmp_path / "few.csv", {}, AP)).table
    many = sizes.predict(write_csv(tmp_path / "many.csv", {}, AP.take(np.arange(2400) % 24))).table
    np.testing.assert_allclose(many["nano"], np.tile(few["nano"], 100), rtol=1e-6)


@pytest.mark.parametrize("empty_rows", [slice(0), slice(12), slice(12, None), slice(None)])
def test_a_file_read_in_blocks_gives_the_rows_of_the_whole(tmp_path, monkeypatch, empty_rows):
    values, about = AP.values.copy(), {"time": stamps(TIMES), "station": np.full(24, "A")}
    values[empty_rows, 60:62], about["time"][empty_rows], about["station"][empty_rows] = np.nan, "", ""
    path = write_csv(tmp_path / "ap.csv", about, replace(AP, values=values))
    jobs = (sizes.predict, pigments.split, pigments.decompose)
    wholes = [job(path) for job in jobs]
    monkeypatch.setattr(table_blocks, "BLOCK_BYTES", path.stat().st_size // 6)
    assert len(list(table_blocks.read_blocks(path))) > 3
    for job, whole in zip(jobs, wholes, strict=True):
        result = job(path)
        assert (result.table.schema, result.notes) == (whole.table.schema, whole.notes)
        for name, expected in whole.table.arrays.items():
            assert result.table[name].ravel().tolist() == pytest.approx(
                expected.ravel().tolist(), nan_ok=True
            )


@pytest.mark.parametrize("is_timed", [np.arange(24) < 12, np.arange(24) >= 12])
@pytest.mark.parametrize("first_character", [0, 11])
def test_rows_without_a_time_of_day_are_dated_alike_in_any_block(
    tmp_path, monkeypatch, is_timed, first_character
):
    times = np.where(is_timed, [stamp[first_character:] for stamp in stamps(TIMES, "")], "")
    path = write_csv(tmp_path / "ap.csv", {"date": TIMES.astype("M8[D]"), "time": times}, AP)
    reading = Reading(timezone="Asia/Tokyo")
    whole = sizes.predict(path, reading=reading).table
    monkeypatch.setattr(table_blocks, "BLOCK_BYTES", path.stat().st_size // 8)
    assert sizes.predict(path, reading=reading).table["time"].tolist() == whole["time"].tolist()


def test_a_kind_that_one_file_leaves_empty_gives_way_to_one_that_all_have(tmp_path):
    header = "aph_670,ap_650,ap_676,ap_715"
    (tmp_path / "a.csv").write_text(f"{header}\n0.01,0.01,0.02,0\n")
    (tmp_path / "b.csv").write_text(f"{header}\n,0.01,0.02,0\n")
    tchla = pigments.predict([tmp_path / "a.csv", tmp_path / "b.csv"]).table["tchla"]
    assert tchla.tolist() == pytest.approx([157 * 0.014**1.22] * 2)


def test_published_coefficients_take_hplc_chlorophyll_from_the_files_that_have_it(tmp_path):
    (bare := tmp_path / "a.csv").write_text("ap_440,ap_490\n0.05,0.03\n")
    (filled := tmp_path / "b.csv").write_text("tchla,ap_440,ap_490\n2,0.05,0.03\n")
    result = sizes.predict([bare, filled], use_hplc=True)
    np.testing.assert_array_equal(result.table["tchla"], [np.nan, 2])
    assert "chlorophyll from HPLC; size classes" in result.notes[0]
    with pytest.raises(PhoticError, match="needs a tchla column"):
        sizes.predict(bare, use_hplc=True)


def test_deviations_in_hdf5_weight_a_decomposition_only_when_asked(tmp_path):
    axis = (Axis.of("wavelength", ACS_NM, "nm"),)
    schema = Schema("bins", (Column("ap", axes=axis), Column("ap_sd", axes=axis)))
    deviations = np.tile(np.linspace(0.001, 0.01, len(ACS_NM)), (24, 1))
    write_tables(Table(schema, {"ap": AP.values, "ap_sd": deviations}), path := tmp_path / "bins.h5")
    plain = pigments.decompose(write_csv(tmp_path / "ap.csv", {}, AP)).table["gaussian"]
    np.testing.assert_allclose(pigments.decompose(path).table["gaussian"], plain, atol=1e-7)
    assert not np.allclose(pigments.decompose(path, weighted=True).table["gaussian"], plain, atol=1e-7)


def test_a_later_file_with_other_spectra_is_named(tmp_path):
    first = write_csv(tmp_path / "a.csv", {}, AP)
    for other, problem in (
        (replace(AP, quantity="anw"), "kinds"),
        (replace(AP, wavelengths_nm=ACS_NM + 1), "wave"),
    ):
        with pytest.raises(PhoticError, match=f"b.csv has other {problem}"):
            sizes.predict([first, write_csv(tmp_path / "b.csv", {}, other)])


@pytest.mark.parametrize(
    "job", [pigments.predict, pigments.split, pigments.decompose, pigments.train, sizes.from_hplc]
)
def test_inputs_given_by_a_generator_are_never_overwritten(tmp_path, job):
    before = write_csv(path := tmp_path / "t.csv", TRUTH.pigments, AP).read_bytes()
    with pytest.raises(PhoticError, match="inputs are never overwritten"):
        job(tmp_path.glob("*.csv"), path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("fill", ["-9", "-99.9", "-999.9", "-9999.99", "-32768"])
def test_a_fill_value_at_the_foot_of_the_red_peak_is_no_bloom(tmp_path, fill):
    (path := tmp_path / "t.csv").write_text(f"ap_650,ap_676,ap_715\n0.01,0.02,0\n{fill},0.02,0\n")
    assert np.isnan(pigments.predict(path).table["tchla"]).tolist() == [False, True]


def test_the_metadata_file_is_never_overwritten(tmp_path):
    (metadata := tmp_path / "headers.sb").write_text('cruise = "may"\n')
    with pytest.raises(PhoticError, match="inputs are never overwritten"):
        pigments.predict(write_csv(tmp_path / "t.csv", {}, AP), metadata, metadata=metadata)


def test_a_failed_grade_saved_as_a_decimal_still_fails(tmp_path):
    samples = read(tmp_path, "qc,ap_440\n1.0,1\n4.0,1\n,1\n9.0,1")
    assert samples.has_failed.tolist() == [False, True, False, True]


def test_a_model_of_simulated_spectra_judges_each_file_as_a_whole(tmp_path, monkeypatch):
    marked = write_csv(tmp_path / "sim.csv", {"simulated": [1] + [""] * 23, **TRUTH.pigments}, AP)
    model = pigments.train(marked)
    monkeypatch.setattr(table_blocks, "BLOCK_BYTES", marked.stat().st_size // 6)
    assert pigments.predict(marked, model=model).table["simulated"].all()
    with pytest.raises(PhoticError, match=r"real\.csv is real"):
        pigments.predict([marked, write_csv(tmp_path / "real.csv", {}, AP)], model=model)


def test_a_model_of_simulated_spectra_is_refused_for_real_ones(tmp_path):
    model = pigments.train(write_csv(tmp_path / "sim.csv", {"simulated": [1] * 24, **TRUTH.pigments}, AP))
    assert pigments.predict(tmp_path / "sim.csv", model=model).table["simulated"].all()
    with pytest.raises(PhoticError, match="trained on simulated"):
        pigments.predict(write_csv(tmp_path / "real.csv", {}, AP), model=model)


CELLS = st.sampled_from(
    ["", "0", "0.02", "-1", "1e300", "inf", "nan", "<1", "x", "2024-05-01", "10:00", "440"]
)
NAMES = [
    "id",
    "date",
    "time",
    "depth",
    "tchla",
    "zea (ng/L)",
    "wavelength",
    "ap",
    "ad_650",
    "ap_650",
    "ap_676",
    "aph_670",
    "a_715",
]


@given(names=st.lists(st.sampled_from(NAMES), min_size=1, max_size=7), data=st.data())
def test_any_table_gives_a_result_or_a_clear_error(tmp_path, names, data):
    rows = data.draw(st.lists(st.lists(CELLS, min_size=len(names), max_size=len(names)), max_size=4))
    (path := tmp_path / "fuzz.csv").write_text("\n".join(map(",".join, [names, *rows])))
    for job in (pigments.predict, pigments.split, pigments.train, sizes.from_hplc):
        try:
            assert len(job(path).table) <= len(rows)
        except PhoticError as error:
            assert 0 < len(str(error)) < 400


@given(data=st.data())
def test_any_two_tables_pair_or_give_a_clear_error(tmp_path, data):
    cells = {
        "id": ["", "1", "a"],
        "cruise": ["", "c", "d"],
        "station": ["", "s"],
        "time": ["", "2024-05-01T10:00Z", "2024-05-02T10:00Z"],
        "depth": ["", "1", "9"],
        "qc": ["1", "4"],
    }
    paths = []
    for own in ({"aph_670": [0.02] * 3}, {"tchla": [1] * 3}):
        for name in data.draw(st.lists(st.sampled_from(list(cells)), unique=True)):
            own[name] = data.draw(st.lists(st.sampled_from(cells[name]), min_size=3, max_size=3))
        paths.append(write_csv(tmp_path / f"{len(paths)}.csv", own))
    try:
        assert 1 <= len(pigments.read_match_ups(*paths)) <= 3
    except PhoticError as error:
        assert 0 < len(str(error)) < 500


@pytest.mark.parametrize(
    "call",
    [
        lambda path: pigments.split(path, method="Bricaud"),
        lambda path: pigments.decompose(path, widths="Chase"),
        lambda path: pigments.predict(path, chlorophyll="boss"),
        lambda path: pigments.compare(TRUTH, holdout="years"),
        lambda path: pigments.Spectra(ACS_NM, AP.values, "a_p"),
        lambda path: pigments.Spectra(ACS_NM, AP.values, "ap", "ac-s"),
    ],
)
def test_a_misspelt_choice_in_python_is_refused(tmp_path, call):
    with pytest.raises(PhoticError, match="must be one of"):
        call(write_csv(tmp_path / "ap.csv", {}, AP))
