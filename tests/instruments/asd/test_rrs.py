import csv
import shutil

import numpy as np
import pytest

from photic.asd import indices, read_spectrum, rrs
from photic.errors import PhoticError
from photic.formats import table_blocks
from photic.formats.asd.library import read_library
from tests.formats.asd.writer import flat, save

PLAQUE = "asd/calibration/Raphe10pct_Spectralon_10AA01-0517-8337.txt"
# Rrs at 550 nm, NDCI and a_pc.
STATIONS = {
    "20190801_LakeSanAntonio_P1S1_1": (0.01123332, 0.21690, 0.34978),
    "20190801_LakeSanAntonio_P2S1_1": (0.008463415, 0.18632, 0.20997),
    "20190807_ClearLake_P1S1_1": (0.01285845, 0.13293, 0.28506),
    "20190812_SanPabloReservoir_P1S1_1": (0.006665228, -0.01957, 0.13687),
}


def test_the_four_real_stations(photic, real_data, tmp_path):
    output = tmp_path / "rrs.csv"
    ran = photic("asd", "rrs", real_data / "asd/water/triplets", "--panel", real_data / PLAQUE, "-o", output)
    assert ran.status == 0
    with output.open() as file:
        rows = {row["station"]: row for row in csv.DictReader(file)}
    assert rows.keys() == STATIONS.keys()
    for name, (rrs_550, ndci, a_pc) in STATIONS.items():
        found = {
            column: float(rows[name][column]) for column in ("rrs_550", "ndci", "a_pc", "phycocyanin", "ci")
        }
        assert found["rrs_550"] == pytest.approx(rrs_550, rel=5e-7)
        assert [found["ndci"], found["a_pc"]] == pytest.approx([ndci, a_pc], abs=5e-6)
        assert found["phycocyanin"] == pytest.approx(a_pc / 0.0095, abs=1e-3)
    assert indices(output).table["ci"].tolist() == [float(row["ci"]) for row in rows.values()]


def test_noaas_own_output_differs_only_by_pi_and_a_flat_offset(real_data):
    """At the stations whose three views had one integration time."""
    compared = 0
    for folder in (real_data / "asd/water/triplets").iterdir():
        if len({read_spectrum(path).ranging.integration_ms for path in folder.glob("Spec*")}) == 1:
            theirs = read_library(next(folder.glob("seabass*")), "rrs").spectra[0]
            ours = rrs(folder, panel=real_data / PLAQUE).table["rrs"][0, : len(theirs)]
            assert np.ptp(np.pi * ours - theirs) < 1e-12
            compared += 1
    assert compared == 3


def test_the_authors_cyanobacteria_index_on_all_100_spectra(real_data):
    with (real_data / "asd/water/CI_field.tsv").open() as file:
        published = {f"rrs-{row['uniqueID']}.txt": row for row in csv.DictReader(file, delimiter="\t")}
    table = indices(real_data / "asd/water/published").table
    assert len(table) == 100
    for ours, theirs in (("ci", "CI_field"), ("ss665", "ss665_field")):
        expected = [float(published[name][theirs]) for name in table["file"]]
        np.testing.assert_allclose(table[ours], expected, rtol=0, atol=1e-15)
    np.testing.assert_array_equal(table["ci_cyano"], table["ci"] * (table["ss665"] > 0))


def test_roles_by_option_or_from_a_retyped_list(real_data, tmp_path):
    name = "20190807_ClearLake_P1S1_1"
    folder = shutil.copytree(
        real_data / "asd/water/triplets" / name, tmp_path / name, copy_function=shutil.copyfile
    )
    folder.chmod(0o755)
    listed = [line.split() for line in (folder / "P1S1_1.txt").read_text().splitlines()]
    (folder / "P1S1_1.txt").unlink()
    with pytest.raises(PhoticError, match="no plaque files"):
        rrs(folder, panel=0.0856)
    by_option = rrs(folder, panel=0.0856, plaque="1-10", water="11-20", sky="31-40").table
    assert by_option["rrs"][0, 550 - 325] == pytest.approx(STATIONS[name][0], rel=5e-7)
    lines = [f'"{file.upper()}";{role.title()}' for _, role, file in listed]
    (folder / "roles.csv").write_text("\r\n".join(["File;Role", *lines]), encoding="utf-8-sig")
    np.testing.assert_array_equal(rrs(folder, panel=0.0856).table["rrs"], by_option["rrs"])


def test_counts_are_scaled_by_their_integration_time_and_a_bad_station_is_named(photic, tmp_path):
    for view, counts, integration_ms in (("plaque", 10_000, 68), ("sky", 5000, 34), ("water", 8000, 136)):
        save(tmp_path / "good" / f"{view}00001.asd", flat(counts), integration_ms=integration_ms)
    save(tmp_path / "good" / "water00002.asd", flat(65_535), integration_ms=136, alarms=1)
    save(tmp_path / "no sky" / "water00001.asd", flat(1))
    outcome = rrs(tmp_path, panel=0.1)
    assert outcome.table["rrs"][0, 200] == pytest.approx((4000 - 0.028 * 10_000) / (np.pi * 100_000))
    assert outcome.table.flagged("dropped_saturated").tolist() == [True]
    ran = photic("asd", "rrs", tmp_path, "--panel", 0.1, "-o", tmp_path / "rrs.h5")
    assert (ran.status, "no sky: it has no" in ran.err) == (1, True)


def test_rrs_goes_to_seabass_and_comes_back(real_data, tmp_path):
    stations, output = real_data / "asd/water/triplets", tmp_path / "lakes.sb"
    made = rrs(stations, output, panel=real_data / PLAQUE, timezone="America/Los_Angeles")
    assert any("SeaBASS will ask for" in note for note in made.notes)
    np.testing.assert_allclose(indices(output).table["ndci"], made.table["ndci"], rtol=1e-5)


@pytest.mark.parametrize("suffix", [".csv", ".h5"])
def test_a_stuck_mount_gets_no_indices_from_its_saved_rrs_either(tmp_path, suffix):
    for station, water in (("lake", 800), ("stuck", 10_000)):
        for view, counts in (("plaque", 10_000), ("sky", 5000), ("water", water)):
            save(tmp_path / station / f"{view}00001.asd", flat(counts), alarms=8)
    made = rrs(tmp_path, tmp_path / f"rrs{suffix}", panel=0.1, timezone="UTC").table
    again = indices(tmp_path / f"rrs{suffix}").table
    assert again.flagged("not_water").tolist() == np.isnan(again["chlorophyll"]).tolist() == [False, True]
    assert again["flags"].tolist() == made["flags"].tolist()


def test_indices_keep_the_simulated_mark_and_take_a_fill_value_for_no_value(tmp_path):
    header = "simulated,rrs_600,rrs_665,rrs_720,rrs_779"
    (path := tmp_path / "rrs.csv").write_text(f"{header}\n1,0.01,0.01,0.02,0.001\n1,0.01,0.01,0.02,-9999\n")
    table = indices(path).table
    assert table["simulated"].all()
    assert (
        table.flagged("no_phycocyanin").tolist() == np.isnan(table["phycocyanin"]).tolist() == [False, True]
    )


def test_indices_of_a_table_in_blocks_are_numbered_and_flagged_throughout(tmp_path, monkeypatch):
    edges = np.linspace(0.005, 0.03, 2000)
    rows = "".join(f"{row % 2 * 2},0.01,0.01,{edge},0.001\n" for row, edge in enumerate(edges))
    (path := tmp_path / "rrs.csv").write_text(f"flags,rrs_600,rrs_665,rrs_708,rrs_779\n{rows}")
    monkeypatch.setattr(table_blocks, "BLOCK_BYTES", 1000)
    assert len(list(table_blocks.read_blocks(path))) > 3
    table = indices(path).table
    assert table["id"].tolist() == [str(row + 1) for row in range(2000)]
    assert table.flagged("cooler_alarm").tolist() == [False, True] * 1000
    np.testing.assert_allclose(table["ndci"], (edges - 0.01) / (edges + 0.01), atol=1e-12)
