import re
import tarfile
import tomllib
from pathlib import Path

import numpy as np
import pytest

from photic import acs
from photic.errors import PhoticError, UsageError
from photic.formats.hdf5 import read_hdf5
from photic.formats.output import write_tables
from photic.formats.text_table import read_table
from photic.instruments.acs import results
from photic.instruments.acs.instrument import Acs
from photic.instruments.acs.seabass import SeabassWriter
from photic.pipelines.acs.settings import AcsSettings
from photic.settings import validate
from photic.simulators.acs import cruise, ship
from photic.simulators.acs.meter import Meter
from photic.simulators.acs.ocean import Casting, Underway, pure_water, water_at
from tests import guide
from tests.formats.acs.test_acs_recordings import compass_dat


def test_the_guide(photic, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example, *commands = guide.commands("acs.md")
    guide.run(photic, example)
    monkeypatch.chdir("cruise")
    said = {words[-1]: guide.run(photic, words) for words in commands}
    exec(guide.blocks("acs.md", "python")[0])
    for text in (guide.blocks("acs.md", "toml")[0], Acs.template):
        assert validate(AcsSettings, tomllib.loads(text)["instruments"]["acs"], where="guide").device.exists()

    assert "gap, temperature, salinity, blank, proportional_715" in said["cast.h5"].err
    assert "The flow lag is 1.5 s" in said["cast.h5"].err
    assert float(said["tsg.log"].out) == pytest.approx(25, abs=2)
    assert said["blanks.csv"].out.count("accepted") == 2
    cast = read_hdf5(Path("cast.h5"))
    truth = water_at(cast["depth"].astype(float)).absorption(np.array(cast.schema.axes["wavelength"].values))
    assert abs(np.mean(cast["a"] - truth)) < 0.001  # The drift is 0.01.
    sizes = read_table("sizes.csv")
    assert "brewin2010" in said["sizes.csv"].err
    assert sizes.numbers("simulated").all()
    assert sizes.numbers("depth")[sizes.numbers("micro").argmax()] in (12.5, 13.5)

    final, submitted = read_hdf5(Path("underway.h5")), acs.read_seabass("underway.sb")
    for ours, theirs in (("ap", "ap"), ("cp", "cp")):
        np.testing.assert_allclose(submitted.spectra(theirs)[1], final[ours], rtol=1e-6)
    np.testing.assert_array_equal(submitted.sample_times(), final["time"])
    assert submitted.numbers("bincount").tolist() == final["count"].tolist()
    assert float(submitted.header["north_latitude"]) == submitted.numbers("lat").max()
    assert (submitted.header["data_type"], submitted.header["calibration_files"]) == ("flow_thru", "acs.dev")
    assert "SIMULATED DATA." in submitted.comments and "will ask" not in said["underway.sb"].err
    with tarfile.open(submitted.header["associated_archives"]) as archive:
        assert archive.getnames() == ["underway_uncorrected.sb", "acs.dev"]
        Path("copy.sb").write_bytes(archive.extractfile("underway_uncorrected.sb").read())
    np.testing.assert_allclose(
        acs.read_seabass("copy.sb").spectra("ap")[1], final["uncorrected_ap"], rtol=1e-6
    )
    assert all(Path(f"{name}.png").stat().st_size > 20_000 for name in ("spectra", "cast", "transect"))


def test_a_meter_in_air_is_named_and_its_columns_are_as_promised(photic, real_data, tmp_path):
    folder = real_data / "acs/sn135"
    given = [folder / "20140411_173710.optaa1.log", "--device", folder / "CGINS-OPTAAD-00135__20130422.csv"]
    outcome = photic("acs", "process", *given, "--corrections", "none", "-o", tmp_path / "out.csv")
    assert "275 spectra were measured in air" in outcome.err
    table = read_table(tmp_path / "out.csv")
    assert table.names[:5] == ["time", "elapsed_ms", "t_internal", "t_external", "a_401"]
    assert (table.spectra("c")[1].shape, table.names[-2]) == ((275, 85), "flags")
    binned = photic("acs", "process", *given, "--bin", "60", "-o", tmp_path / "bins.csv")
    assert binned.status == 1 and "in air" in binned.err


@pytest.mark.parametrize(
    ("recording", "device", "message"),
    [
        ("sn135/20140411_173710.optaa1.log", "sn138/acs138_cspp_20140703.dev", "wrong device file.*138.*135"),
        ("sn206/3305-00113-00167-B.dat", "dev/acs128.dev", "wrong device file.*128.*206"),
        ("sn206/3305-00113-00167-B.dat", "sn206/air04206.cal", "is an air calibration"),
        ("TS4.cor", "dev/acs128.dev", "holds no ac-s packets"),
        ("dev/acs128.dev", "dev/acs128.dev", "Is it a device file"),
        ("sn141/acs_archive.mpk", "cnv/Hotin.cnv", "not an ac-s device file"),
    ],
)
def test_wrong_files_are_named(photic, real_data, tmp_path, recording, device, message):
    folder = real_data / "acs"
    outcome = photic(
        "acs", "process", folder / recording, "--device", folder / device, "-o", tmp_path / "x.csv"
    )
    assert outcome.status == 1 and re.search(message, outcome.err)
    assert not list(tmp_path.iterdir())


def test_an_archived_seabass_file_can_be_drawn(photic, real_data, tmp_path):
    tara = real_data / "acs/seabass/682bc9fe5b_Tara_ACS_apcp2011_351ap.sb"
    assert photic("acs", "plot", tara, "-o", tmp_path / "tara.svg").status == 0
    assert "ap at 676 nm" in (tmp_path / "tara.svg").read_text()


@pytest.fixture
def small(tmp_path, monkeypatch):
    """A minute of data, with a TSG log; returns the start of a command."""
    monkeypatch.chdir(tmp_path)
    meter, seconds = Meter(Underway()), np.arange(0.0, 62)
    Path("acs.dev").write_text(meter.device_file())
    cruise.write_log(Path("tsg.log"), seconds, ship.tsg_lines(meter.scene, seconds))
    return ["acs", "process", cruise.write_recording(tmp_path, meter, 0, 60), "--device", "acs.dev"]


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("-o x.csv", 0, "not corrected for salinity, which is unknown"),
        ("--tsg tsg.log -o x.csv", 2, "Give --timezone"),
        ("--tsg tsg.log --timezone Asia/Tokyo -o x.csv", 1, "The CTD data start at 2024-06-01T00:00:00"),
        ("--tsg tsg.log --timezone UTC --lag auto -o x.csv", 1, "flow lag does not show"),
        ("--tsg tsg.log --timezone UTC --profile -o x.csv", 1, "No cast was found"),
        ("--corrections none --bin 60 -o x.csv", 2, "neither merges nor bins"),
        ("--scattering best -o x.csv", 2, "'proportional'"),
        ("--reference-nm 790 -o x.csv", 1, "outside this meter's"),
        ("--set setle_total_s=1 -o x.csv", 2, "Did you mean 'settle_total_s'"),
        ("--start 01/02/2024 -o x.csv", 2, "could be day/month"),
        ("-o x.sb", 1, "Give --timezone"),
        ("--timezone UTC -o x.sb", 0, "SeaBASS will ask for investigators"),
        ("--timezone UTC --bin 60 --product sizes -o x.sb", 2, "Only spectra"),
    ],
)
def test_messages(photic, small, options, status, message):
    outcome = photic(*small, *options.split())
    assert (outcome.status, message in outcome.err) == (status, True), outcome.err


def test_a_campaign_gives_what_the_plain_command_gives(photic, small):
    assert photic(*small, "--bin", "30", "-o", "plain.csv").status == 0
    outcome = photic(*small, "--bin", "30", "-o", "out/{name}.csv")
    assert "1 done" in outcome.err and "not corrected for salinity" in outcome.err
    assert Path(f"out/{small[2].stem}.csv").read_text() == Path("plain.csv").read_text()
    assert photic("acs", "plot", "plain.csv", "-o", "{name}.svg").status == 0
    assert "plain.csv (simulated)" in Path("plain.svg").read_text()


@pytest.mark.parametrize("name", ["x.csv", "x.h5", "x.sb"])
def test_a_large_file_is_thinned_as_it_is_read_for_a_plot(photic, small, monkeypatch, name):
    assert photic(*small, "--timezone", "UTC", "--corrections", "none", "-o", name).status == 0
    whole = results.load_results(Path(name))
    monkeypatch.setattr(results, "_MOST_BYTES", Path(name).stat().st_size // 2 - 1)
    monkeypatch.setattr(results, "_HEADER_LINES", 60)
    thinned = results.load_results(Path(name))
    assert "one row in 3" in thinned.title and len(thinned.columns["time"]) < 0.6 * len(whole.columns["time"])
    assert "(simulated)" in thinned.title
    assert np.isin(thinned.columns["time"], whole.columns["time"]).all()


def test_a_loggers_text_copy_of_its_bytes_is_not_counted_twice(photic, small):
    measured = acs.read(small[2], device="acs.dev", corrections="none")
    small[2].with_suffix(".dat").write_bytes(compass_dat(measured))
    outcome = photic(*small, small[2].with_suffix(".dat"), "-o", "x.csv")
    assert "240 spectra read" in outcome.err and "Skipped 1 text copies" in outcome.err


def test_a_second_instrument_is_not_hidden_by_the_first(photic, small):
    cruise.write_cnv(Path("cast.cnv"), Casting(), 10, 50)
    outcome = photic(*small, "--timezone", "UTC", "--tsg", "tsg.log", "--ctd", "cast.cnv", "-o", "x.csv")
    assert outcome.status == 2 and "cast.cnv are from different instruments" in outcome.err


@pytest.mark.parametrize("fallback", [(), ("--temperature", "17", "--salinity", "34")])
def test_seabass_gets_no_stand_in_for_a_silent_tsg_and_spares_other_archives(photic, small, fallback):
    seconds = np.linspace(0, 29.9, 30)
    cruise.write_log(Path("tsg.log"), seconds, ship.tsg_lines(Underway(), seconds))
    Path("leg1.tgz").write_text("the raw data")
    assert photic(*small, "--timezone", "UTC", "--tsg", "tsg.log", *fallback, "-o", "leg1.sb").status == 0
    submitted = acs.read_seabass("leg1.sb")
    is_late = submitted.sample_times() % (60 * 10**9) >= 30e9
    assert is_late.any() and Path("leg1.tgz").read_text() == "the raw data"
    for name in ("Wt", "sal"):
        np.testing.assert_array_equal(np.isnan(submitted.numbers(name)), is_late)


def test_seabass_gets_all_of_oois_calibration(real_data, tmp_path):
    device = real_data / "acs/sn135/CGINS-OPTAAD-00135__20130422.csv"
    table = acs.read(device.with_name("20140411_173710.optaa1.log"), device=device, corrections="none")
    table["qc"][:], table["flags"][:] = 1, 0
    writer = SeabassWriter(None, sorted(device.parent.iterdir()), print)
    write_tables(table, tmp_path / "x.sb", writers={".sb": writer})
    with tarfile.open(tmp_path / "x_associated.tgz") as archive:
        assert [Path(name).suffix for name in archive.getnames()] == [".csv", ".ext", ".ext"]


def test_files_are_ordered_and_a_valve_table_is_followed(tmp_path):
    meter = Meter(Underway())
    (tmp_path / "acs.dev").write_text(meter.device_file())
    recordings = [cruise.write_recording(tmp_path, meter, start_s, start_s + 300) for start_s in (4200, 3900)]
    (tmp_path / "valve.csv").write_text("Time;Valve\n2024-06-01 01:00;Filtered\n2024-06-01 01:10;0\n")
    options = {"device": tmp_path / "acs.dev", "timezone": "UTC", "temperature_c": 16, "salinity": 34}
    logged = acs.read(recordings, valve=tmp_path / "valve.csv", **options)
    assert (len(logged), logged.schema.name) == (4, "particulate")
    np.testing.assert_array_equal(logged["ap"], acs.read(recordings, switching="schedule", **options)["ap"])


def test_positions_cross_the_date_line(tmp_path):
    meter = Meter(Casting())
    (tmp_path / "acs.dev").write_text(meter.device_file())
    (tmp_path / "track.csv").write_text(
        "time,lat,lon\n2024-06-01T00:00Z,1,179.99\n2024-06-01T00:01Z,1,-179.97\n"
    )
    recording = cruise.write_recording(tmp_path, meter, 0, 60)
    bins = acs.read(
        recording, device=tmp_path / "acs.dev", gps=tmp_path / "track.csv", timezone="UTC", bin_s=60
    )
    assert bins["longitude"][0] == pytest.approx(-179.99, abs=1e-3)


def test_pigment_settings_reach_the_minute_bins(photic, small):
    water = ("--tsg", "tsg.log", "--timezone", "UTC", "--product", "pigments")
    for factor in (100, 200):
        assert (
            photic(*small, *water, "--set", f"pigments.chlorophyll=[{factor},1]", "-o", f"{factor}.h5").status
            == 0
        )
    single, double = (read_hdf5(Path(f"{factor}.h5"))["tchla"] for factor in (100, 200))
    assert single[0] > 0 and double == pytest.approx(2 * single)


def test_a_ships_table_that_gives_nothing_is_refused_though_it_spans_the_spectra(photic, small):
    Path("wind.csv").write_text("time,wind\n2024-05-31T00:00Z,1\n2024-06-02T00:00Z,2\n")
    outcome = photic(*small, "--timezone", "UTC", "--ctd", "wind.csv", "-o", "x.csv")
    assert outcome.status == 1 and "gives no temperature" in outcome.err


def test_blanks_of_two_calibrations_are_refused_and_a_skipped_copy_is_not_overwritten(small):
    recording = cruise.write_recording(Path(), Meter(pure_water), 600, 605)
    text = compass_dat(acs.read(recording, device="acs.dev", corrections="none"))
    offset = b"%.6f" % acs.read_device("acs.dev").offsets[0, 0]
    Path("before.dat").write_bytes(text)
    Path("after.dat").write_bytes(text.replace(offset, b"0.123456", 1))
    with pytest.raises(PhoticError, match="different calibrations"):
        acs.make_blanks(["before.dat", "after.dat"], "blanks.csv")
    (twin := recording.with_suffix(".csv")).write_text("Inlinino's copy")
    with pytest.raises(UsageError, match="is an input"):
        acs.make_blanks([recording, twin], twin, device="acs.dev")


def test_an_empty_first_recording_does_not_lose_the_start(small):
    Path("empty.bin").touch()
    table = acs.read(["empty.bin", small[2]], device="acs.dev", start="2024-06-01T12:00Z")
    assert table["time"][0] == np.datetime64("2024-06-01T12:00", "ns").astype(int)


def test_what_a_job_leaves_out_or_cannot_mark_is_said(photic, small):
    Path("leg/day2").mkdir(parents=True)
    for number in range(12):
        Path(f"leg/{number}.txt").touch()
    outcome = photic(*small, "leg", "--switching", "detect", "--product", "bins", "-o", "x.csv")
    for words in ("such as day2, are not read", "3 more such remarks", "include the filtered water"):
        assert words in outcome.err


def test_a_valves_move_without_a_time_is_not_skipped(photic, small):
    Path("valve.csv").write_text("time,valve\n2024-06-01T00:00Z,total\n,filtered\n")
    outcome = photic(*small, "--timezone", "UTC", "--valve", "valve.csv", "-o", "x.csv")
    assert outcome.status == 1 and "line 3" in outcome.err and "has no time" in outcome.err


def test_an_unflagged_temperature_is_never_the_thermistors(small):
    assert np.isnan(acs.read(small[2], device="acs.dev", corrections="gap,scattering")["temperature"]).all()


def test_each_blank_has_its_own_time_and_counts_once(small):
    meter = Meter(pure_water)
    Path("blanks").mkdir()
    first, _ = (cruise.write_recording(Path("blanks"), meter, start_s, start_s + 5) for start_s in (0, 600))
    first.with_suffix(".dat").write_bytes(compass_dat(acs.read(first, device="acs.dev", corrections="none")))
    assert len(acs.make_blanks("blanks", "blanks.csv", device="acs.dev")) == 2
    with pytest.raises(UsageError, match="its own time"):
        acs.make_blanks("blanks", "blanks.csv", device="acs.dev", start="2024-06-01T12:00Z")
    first.rename("blanks/20240601_000000.optaa1.log")
    first.with_suffix(".dat").unlink()
    with pytest.raises(UsageError, match="Give --timezone"):
        acs.make_blanks("blanks", "blanks.csv", device="acs.dev")
