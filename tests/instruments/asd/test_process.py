import csv
from datetime import datetime, timedelta

import numpy as np
import pytest
import xarray

from photic.asd import process, read_spectrum
from photic.calibration.panel import load_panel
from photic.errors import PhoticError, UsageError
from tests.formats.asd.test_binary import at_550
from tests.formats.asd.writer import FULL_RANGE_NM, NOON, flat, save


def rows_of(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_every_vendor_result_agrees_on_every_channel(real_data):
    results = [path for path in (real_data / "asd/vendor_pairs").iterdir() if path.suffix != ".asd"]
    assert len(results) == 12
    for result in results:
        quantity = "irradiance" if ".irr" in result.name else "reflectance"
        original = result.with_name(result.name.partition(".")[0] + ".asd")
        ours, vendors = process([original, result], quantity=quantity, splice="none").table[quantity]
        assert np.isfinite(ours).all()
        np.testing.assert_allclose(ours, vendors, rtol=1e-7, atol=0, err_msg=result.name)


def test_radiance_from_a_handhelds_own_files_gives_back_its_source(real_data):
    folder = real_data / "asd/calibration/handheld2"
    table = process(folder / "8i23221.raw", quantity="radiance", calibration=folder).table
    assert at_550(table, "radiance") == pytest.approx(0.0929569826 * 0.988907218 / np.pi, rel=1e-8)
    with pytest.raises(PhoticError, match=r"has no 1i12263\.raw"):
        process(real_data / "asd/files/sample.asd", quantity="radiance", calibration=folder)


def test_gaussian_bands_of_a_real_file(real_data):
    path = real_data / "asd/vendor_pairs/ribb00003.asd"
    table = process(path, bands="550/5.8,705/2.9", splice="none").table
    np.testing.assert_allclose(table["reflectance"][0], [0.0687656352, 0.1113524537], rtol=1e-6)
    for count, fwhm_nm in ((48, 5.8), (95, 2.9)):
        centres_nm = process(path, bands=count).table.schema.axes["wavelength"].values
        assert len(centres_nm) == count
        assert [centres_nm[0] - 415, 1000 - centres_nm[-1]] == pytest.approx([1.274 * fwhm_nm] * 2, abs=0.02)
    with pytest.raises(PhoticError, match="band at 355 nm, 10 nm wide, reaches past"):
        process(path, bands="355:400:5/10")


def test_bands_from_a_table(tmp_path):
    (tmp_path / "bands.csv").write_text("Band;Center (nm);FWHM (nm)\nred;665,5;30\ngreen;560;35\n")
    table = process(save(tmp_path / "a.asd", FULL_RANGE_NM, flat(1000)), bands=tmp_path / "bands.csv").table
    np.testing.assert_allclose(table["reflectance"][0], [0.56, 0.6655], rtol=1e-6)


def test_panel_certificates(real_data, tmp_path):
    (tmp_path / "percent.csv").write_text("nm;%R\n500;98,0\n600;99,0\n")
    known = {
        real_data / "asd/calibration/SRT-99-100_neu.txt": 0.9926,
        real_data / "asd/calibration/Raphe10pct_Spectralon_10AA01-0517-8337.txt": 0.0856,
        real_data / "asd/calibration/handheld2/abs23221.ref": 0.991046965,
        "embedded": 0.988634646,
        "0.5": 0.5,
        tmp_path / "percent.csv": 0.985,
    }
    for panel, reflectance in known.items():
        table = process(real_data / "asd/files/v7sample00005.asd", panel=panel).table
        assert at_550(table, "reflectance") == pytest.approx(0.847199224 * reflectance, rel=1e-8)
    assert np.isnan(load_panel(tmp_path / "percent.csv").at(np.array([499, 601]))).all()


@pytest.mark.parametrize("version", [6, 7, 8])
def test_a_file_typed_as_reflectance_gives_reflectance_not_its_counts(tmp_path, version):
    path = save(tmp_path / "a.asd", flat(3000), flat(12_000), version=version, data_type=1)
    assert (process(path).table["reflectance"] == 0.25).all()


def test_a_stale_reference_never_becomes_a_reflectance(real_data, tmp_path):
    stale = save(tmp_path / "a.asd", flat(3000), flat(12_000), data_type=1, is_taken=False)
    for path in (stale, real_data / "asd/files/v7sample00000.asd"):
        with pytest.raises(PhoticError, match="no valid white reference"):
            process(path)


def test_joins_come_from_each_files_header(tmp_path):
    for join_nm in (1800, 1830):
        stepped = np.where(join_nm < FULL_RANGE_NM, 550, 500)
        save(tmp_path / f"{join_nm}.asd", stepped, flat(1000), joins_nm=(1000, join_nm))
    np.testing.assert_allclose(process(tmp_path, splice="multiplicative").table["reflectance"], 0.5)
    assert process(tmp_path, quantity="counts").table["counts"].max() == 550


def test_one_bad_file_is_named_and_the_others_are_processed(photic, tmp_path):
    folder = tmp_path / "day"
    for name in ("leaf.000", "leaf00002.asd", "unusual name"):
        save(folder / name, flat(500), flat(1000), comment=b"=1+1")
    save(folder / "handheld.asd", flat(1, 751), flat(4, 751), first_nm=325, joins_nm=(1075, -1))
    (folder / "leaf00001.asd").write_bytes((folder / "leaf.000").read_bytes()[:9000])
    (folder / "notes.txt").write_text("ASD day one: sunny")
    outcome = photic("asd", "process", folder, "-o", tmp_path / "out.csv")
    assert outcome.status == 1
    assert "leaf00001.asd is cut short" in outcome.err
    assert "4 rows" in outcome.err
    handheld, leaf, *_ = rows_of(tmp_path / "out.csv")
    assert list(leaf)[:4] == ["file", "time", "latitude", "longitude"]
    assert (leaf["time"], leaf["comment"]) == ("2024-07-15T10:00:00.000000Z", "'=1+1")
    assert [row[f"reflectance_{nm}"] for row in (handheld, leaf) for nm in (325, 2500)] == [
        "0.25",
        "NaN",
        "NaN",
        "0.5",
    ]


def test_an_input_is_never_overwritten(photic, tmp_path):
    labels = tmp_path / "labels.csv"
    labels.write_text("files,species\n1,Typha\n")
    path = save(tmp_path / "a00001.asd", flat(1), flat(2))
    assert photic("asd", "process", path, "--labels", labels, "-o", labels).status == 2
    assert labels.read_text().startswith("files")


def test_labelled_replicates_are_averaged_without_the_saturated_one(tmp_path):
    for number, (counts, alarms) in enumerate([(100, 0), (300, 0), (900, 1), (500, 0), (700, 0)]):
        save(tmp_path / "day" / f"a{number:05}.asd", flat(counts), flat(1000), alarms=alarms)
    labels = tmp_path / "labels.csv"
    labels.write_text(
        "first,last,species,site,patch,category,time\n0,2,Typha,A,1,E,noon\n3,3,Typha,A,2,E,late\n"
    )
    outcome = process(tmp_path / "day", tmp_path / "out.h5", labels=labels, average=True)
    assert "does not label 1 spectra, such as a00004.asd" in outcome.notes[0]
    with xarray.open_dataset(tmp_path / "out.h5", engine="h5netcdf") as stored:
        assert stored["reflectance"].sel(wavelength=550).values.tolist() == [0.2, 0.5, 0.7]
        assert stored["reflectance_sd"].values[0, 0] == pytest.approx(0.1 * np.sqrt(2))
        assert (stored["n_spectra"].values.tolist(), stored["patch"].values.tolist()) == (
            [2, 1, 1],
            ["1", "2", ""],
        )
        assert stored["label_time"].values.tolist() == ["noon", "late", ""]
    assert outcome.table.flagged("dropped_saturated").tolist() == [True, False, False]


def test_panel_files_of_their_own_are_interpolated_in_time(tmp_path):
    """As a FieldSpec Pro saves them: version 1, in counts."""
    files = [(1000, 0, 34), (550, 50, 34), (1400, 200, 34), (500, 210, 68), (500, 900, 34)]
    for number, (counts, after_s, integration_ms) in enumerate(files):
        options = {"saved": NOON + timedelta(seconds=after_s), "integration_ms": integration_ms}
        save(tmp_path / f"marsh.{number:03}", flat(counts), version=1, value_type="<f4", **options)
    outcome = process(tmp_path, white="0,2")
    np.testing.assert_allclose(outcome.table["reflectance"], 0.5)
    assert outcome.table["file"].tolist() == ["marsh.001"]
    assert ["no white reference with its settings" in failure for failure in outcome.failures] == [True] * 2


def test_whites_that_alternate_quickly_with_targets_each_serve_their_own_neighbours(tmp_path):
    for number in range(13):
        name, reflectance = ("leaf", 0.5) if number % 2 else ("white", 1)
        light, saved = 10_000 + 500 * number, NOON + timedelta(seconds=5 * number)
        save(tmp_path / f"{name}{number:05}.asd", flat(reflectance * light), saved=saved)
    np.testing.assert_allclose(process(tmp_path, white="white*").table["reflectance"], 0.5)


def test_targets_of_other_settings_do_not_part_a_whites_replicates(tmp_path):
    def save_at(second, name, level, **options):
        save(tmp_path / f"{name}{second:05}.asd", level, saved=NOON + timedelta(seconds=second), **options)

    save_at(0, "white", flat(9000))
    save_at(2, "other", flat(1, 751), first_nm=325)
    save_at(4, "white", flat(11_000))
    save_at(9, "leaf", flat(5000))
    np.testing.assert_allclose(process(tmp_path, white="white*").table["reflectance"], 0.5)


def test_a_campaign_tells_each_inputs_notes(photic, tmp_path):
    save(tmp_path / "day1" / "a.asd", flat(1), flat(2), alarms=1)
    ran = photic("asd", "process", tmp_path / "day1", "-o", tmp_path / "{name}.h5")
    assert "day1: 1 of 1 spectra are saturated" in ran.err


def test_times_are_utc_guessed_or_marked_local(real_data, tmp_path):
    export = real_data / "asd/vendor_pairs/SampleA00001.asd.ref.txt"
    assert process(export).table.schema["time"].is_local_time
    zoned = process(export, timezone="Africa/Johannesburg").table
    assert str(zoned["time"].view("M8[ns]")[0])[:19] == "2016-06-06T04:49:46"
    guessed = process(save(tmp_path / "a.asd", flat(1), white_age_s=1200), quantity="counts").table
    assert (str(guessed["time"].view("M8[ns]")[0])[11:16], guessed.flagged("time_guessed")[0]) == (
        "10:00",
        True,
    )
    twice = datetime(2024, 10, 27, 2, 30)  # noqa: DTZ001
    paths = [save(tmp_path / f"{n}.asd", flat(1), flat(1), saved=twice, is_summer=n) for n in (1, 0)]
    assert np.diff(process(paths, timezone="Europe/Paris").table["time"]) == 3600 * 10**9
    assert read_spectrum(paths[0]).reference_age_s == 60


@pytest.mark.parametrize(
    "options",
    [
        {"quantity": "dn"},
        {"splice": "cubic"},
        {"bands": "47"},
        {"panel": 99},
        {"timezone": "Mars"},
        {"white": "9"},
    ],
)
def test_bad_options_are_usage_errors(tmp_path, options):
    with pytest.raises(UsageError):
        process(save(tmp_path / "a00001.asd", flat(1), flat(2)), **options)


def test_calibrations_and_other_programs_results_in_a_folder_are_no_measurements(real_data):
    station = real_data / "asd/water/triplets/20190807_ClearLake_P1S1_1"
    outcome = process([station, real_data / "asd/calibration/handheld2"], quantity="radiance")
    assert (len(outcome.table), outcome.failures) == (30, [])


def test_viewspecs_copy_of_a_file_is_no_further_replicate(tmp_path):
    for number, counts in enumerate((1000, 3000)):
        save(tmp_path / f"leaf{number:05}.asd", flat(counts), flat(10_000))
    save(tmp_path / "leaf00000.asd.ref", flat(0.1), version=1, data_type=1)
    assert len(process(tmp_path).table) == 3
    table = process(tmp_path, average=True).table
    assert (table["n_spectra"][0], table["reflectance"][0, 200]) == (2, pytest.approx(0.2))


def test_a_campaign_gives_the_plain_result_and_a_folder_with_a_bad_file_is_not_done(photic, tmp_path):
    day = save(tmp_path / "day" / "leaf00001.asd", flat(2000), flat(10_000)).parent
    words = ("asd", "process", day, "--bands", 48, "--panel", 0.99, "-o")
    assert (
        photic(*words, tmp_path / "plain.csv").status == photic(*words, tmp_path / "{name}.csv").status == 0
    )
    assert (tmp_path / "day.csv").read_bytes() == (tmp_path / "plain.csv").read_bytes()
    (day / "leaf00002.asd").write_bytes(b"")
    for _ in range(2):
        ran = photic(*words, tmp_path / "{name}.csv")
        assert (ran.status, "leaf00002.asd is empty" in ran.err) == (1, True)
