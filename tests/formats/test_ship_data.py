import contextlib
import random
from dataclasses import replace

import numpy as np
import pytest

from photic.errors import PhoticError
from photic.formats.cnv import read_cnv
from photic.formats.ship_lines import VARIABLES, depth_m, parse_nmea, parse_seabird
from photic.formats.ship_logs import read_ship_log


def read(path, **options):
    blocks = list(read_ship_log(path, **options))
    joined = {
        name: np.concatenate([getattr(block, name) for block in blocks]) for name in ("time_ns", "values")
    }
    log = replace(blocks[0], damaged=sum(block.damaged for block in blocks), **joined)
    return log, dict(zip(VARIABLES, log.values.T, strict=True))


def ns(text):
    return np.datetime64(text, "ns").astype(int)


@pytest.mark.parametrize(
    ("name", "shape", "pressure", "row", "deepest"),
    [("missing_whitespace", (2072, 15), 0, 1708, 24.362), ("Hotin", (111, 11), 2, 55, 14.119)],
)
def test_real_casts(real_data, name, shape, pressure, row, deepest):
    values = read_cnv(real_data / f"acs/cnv/{name}.cnv").values
    assert (values.shape, values[:, pressure].argmax(), values[row, pressure]) == (shape, row, deepest)


def test_real_cnv_files_as_ship_data(real_data):
    log, tsg = read(real_data / "acs/cnv/TSG_PIR_010.cnv")
    assert (len(log.time_ns), tsg["temperature"][0], tsg["latitude"][0], log.is_utc) == (
        602,
        27.1352,
        -0.863,
        True,
    )
    assert abs(log.time_ns[0] - ns("2011-08-24T17:40:50")) < 1e8
    assert tsg["salinity"][0] == pytest.approx(36.2, abs=0.1)
    log, cast = read(real_data / "acs/cnv/missing_whitespace.cnv")
    assert (log.time_ns[4], *cast["pressure"][[0, -1]]) == (ns("2017-05-24T04:41:23"), 0.083, 3.806)
    assert depth_m(cast["pressure"], cast["latitude"]) == pytest.approx(cast["depth"], abs=0.002)
    assert not read(real_data / "acs/cnv/Hotin.cnv")[0].is_utc


def test_a_real_tsg_log_names_its_own_columns(real_data):
    path = real_data / "acs/ship/NBP1406_tsg1-2014-08-01"
    log, tsg = read(path)
    assert (len(log.time_ns), log.time_ns[0]) == (5000, ns("2014-08-01T00:00:01.873"))
    assert [tsg["temperature"].mean(), tsg["salinity"].mean()] == pytest.approx(
        [21.95105, 36.65983], abs=1e-5
    )
    derived = read(path, fields=["temperature", "conductivity", "skip", "sound_speed"])[1]
    assert np.abs(derived["salinity"] - tsg["salinity"]).max() < 0.00014


def test_real_position_logs(real_data):
    log, gps = read(real_data / "acs/ship/NBP1406_s330-2014-08-01")
    assert (len(log.time_ns), log.damaged) == (1250, 0)
    assert [gps["latitude"][0], gps["longitude"][0]] == pytest.approx([-22.0018483, -17.9393239], abs=1e-7)
    old_receiver = real_data / "acs/ship/NBP1406_PCOD-2014-08-01"
    log, _ = read(old_receiver)
    assert (len(log.time_ns), log.time_ns[0]) == (2000, ns("2014-08-01T00:00:00.241"))
    assert len(read(old_receiver, is_long=True)[0].time_ns) == pytest.approx(100, abs=1)


CNV = """* Sea-Bird SBE 9 Data File:

*
** Ship: Endeavor
*Endeavor, leg 2
# name 0 = timeS: Time, Elapsed [seconds]
# name 1 = depFM: Depth [fresh water, m]
# name 2 = t068C: Temperature [IPTS-68, deg C]
# name 3 = sal00: Salinity, Practical [PSU]
# start_time = Dec 31 2020 23:59:59 [System UTC, first data scan]
# bad_flag = -9.990e-29
*END*
      0.0001234.56789010.00240000     35.000
      1.500   1235.000 -9.990e-29     35.100
"""


@pytest.mark.parametrize("mark", ".,")
def test_touching_columns_odd_headers_and_decimal_commas(tmp_path, mark):
    (tmp_path / "cast.cnv").write_text(CNV.replace(".", mark))
    log, cast = read(tmp_path / "cast.cnv")
    assert log.time_ns.tolist() == [ns("2020-12-31T23:59:59"), ns("2021-01-01T00:00:00.5")]
    np.testing.assert_allclose([cast["depth"], cast["temperature"]], [[1234.56789, 1235], [10, np.nan]])


def test_sea_bird_lines():
    lines = ["S>", "# 21.8054,  5.17647", "SBE45 V 1.1b, logging data", "21.8, 5.1, 3", "2x.8, 5.1"]
    samples = parse_seabird(
        [*lines, "t1= 20.1000, c1= 5.00000, s= 35.5000, t2= 19.7000"], ["temperature", "conductivity"]
    )
    np.testing.assert_allclose(
        samples.values[:, :3], [[21.8054, 36.5879, np.nan], [20.1, 35.5, 19.7]], atol=1e-4
    )
    assert (samples.lines, samples.damaged) == ([1, 5], 2)
    sbe37 = parse_seabird(
        ["12.3456, 4.00000, 100.000, 01 Jan 2020, 12:00:00"],
        ["temperature", "conductivity", "pressure", "date", "time"],
    )
    assert sbe37.values[0, VARIABLES.index("pressure")] == 100
    assert depth_m(np.array(10_000.0), np.array(30.0)) == pytest.approx(9712.653, abs=1e-3)


def test_nmea_sentences():
    fix = "$INGGA,000000.16,2200.110899,S,01756.359432,W,1,12,0.7,-2.76,M,4.67,M,,"
    void = "$GPRMC,235959,V,2200.1,S,01756.3,W,,,151294,,"
    samples = parse_nmea([fix + "*6C", fix + "*6D", fix, void, "$PSXN,20,1,0,0,0*3A", fix[:36]])
    np.testing.assert_allclose(samples.values[:3, -1], [-17.9393239, -17.9393239, np.nan])
    assert (samples.lines[:3], np.isfinite(samples.values[3:]).any()) == ([0, 2, 3], False)
    assert samples.damaged >= 1


@pytest.mark.parametrize(
    ("place", "expected"),
    [
        ("0030.0,N,17959.4,E,2", [0.5, 179.99]),
        ("8959.994,S,00000.6,W,1", [-89.9999, -0.01]),
        (",,,,0", [np.nan, np.nan]),
        ("4807.0,N,01131.0,E,0", [np.nan, np.nan]),
        ("48.1173,N,11.5167,E,1", None),
        ("4877.0,N,01131.0,E,1", None),
        ("4807.0,E,01131.0,N,1", None),
        ("4807.0,N,011", None),
    ],
)
def test_a_position_is_right_or_counted_as_damaged(place, expected):
    samples = parse_nmea([f"$GPGGA,120000,{place}"])
    assert samples.damaged == (expected is None)
    np.testing.assert_allclose(samples.values[:, -2:].ravel(), expected or [], rtol=1e-12)


def test_every_talker_gives_the_position_and_a_makers_own_sentence_none():
    fix = "GGA,120000.00,4807.038,N,01131.000,E,1,08,0.9,545.4,M,46.9,M,,"
    lines = [f"$GP{fix}*67", f"gps1 $GN{fix}*79 ", f"$IN{fix}", "$PGRMC,A,218.8,100,,,,,,A,3,1,2,4,30*50"]
    samples = parse_nmea(lines)
    assert (samples.lines, samples.damaged) == ([0, 1, 2], 0)
    assert samples.values[:, -2:].tolist() == [[48 + 7.038 / 60, 11 + 31 / 60]] * 3


def test_a_long_stretch_of_damaged_lines_is_counted(tmp_path, monkeypatch):
    monkeypatch.setattr("photic.formats.ship_logs._BLOCK_CHARACTERS", 10_000)
    line = "2020-01-01T00:00:00Z $GPRMC,235959,A,2200.1,S,01756.3,W,,,151294,,"
    (tmp_path / "gps").write_text(f"{line}*00\n" * 1000 + f"{line}\n" + f"{line}*00\n" * 1000)
    log, _ = read(tmp_path / "gps")
    assert (len(log.time_ns), log.damaged) == (1, 2000)


def test_tables_and_logs_that_cannot_be_sure_say_so(tmp_path):
    (path := tmp_path / "ship").write_text("Leg 1\nDate;Time;Temp;Sal\n31.12.2020;12:00:00;10,5;35\n")
    log, table = read(path, timezone="Europe/Paris")
    assert (log.time_ns[0], table["temperature"][0]) == (ns("2020-12-31T11:00"), 10.5)
    path.write_text("2020-01-01T00:00:00Z 10.0, 4.0, 12.0\n")
    with pytest.raises(PhoticError, match="--ctd-fields"):
        read(path)


@pytest.mark.parametrize(
    "text",
    [
        "Time (UTC),Temperature (°F),Sal [PSU],Depth (ft)\n2020-09-13 12:26:40,50,35,32.8084\n",
        "time,Temp [degC],Conductivity (mS/cm),Depth (m)\n2020-09-13T12:26:40Z,10,38.0928,10\n",
        "time,temperature,conductivity,depth\nUTC,degF,mS/cm,(ft)\n2020-09-13T12:26:40Z,50,38.0928,32.8084\n",
        "time,t1,s,depth\n1600000000,10,35,10\n",
    ],
)
def test_tables_as_loggers_export_them(tmp_path, text):
    (tmp_path / "ctd.csv").write_text(text, encoding="utf-8")
    log, ctd = read(tmp_path / "ctd.csv")
    assert (log.time_ns[0], log.is_utc) == (1_600_000_000 * 10**9, True)
    assert [ctd[name][0] for name in ("temperature", "salinity", "depth")] == pytest.approx(
        [10, 35, 10], abs=0.01
    )


@pytest.mark.parametrize(
    ("units", "cells"),
    [
        ("deg C (ITS-90),meter", "10,10"),
        ("ºC,m", "10,10"),
        ("Centigrade,m", "10,10"),
        ("degrees,n/a", "10,10"),
        ('"deg F, ITS-90",ft', "50,32.8084"),
        ("degrees_F,metre", "50,10"),
        ("℉,m", "50,10"),
    ],
)
def test_a_row_of_units_is_read_however_it_is_spelt(tmp_path, units, cells):
    text = f"time,temperature,depth,salinity,lat\nUTC,{units},psu,deg\n2020-09-13T12:26:40Z,{cells},35,1\n"
    (tmp_path / "ctd.csv").write_text(text, encoding="utf-8")
    _, ctd = read(tmp_path / "ctd.csv")
    assert [*ctd["temperature"], *ctd["depth"]] == pytest.approx([10, 10])


def test_unknown_units_unclear_dates_and_missing_stamps_are_named(tmp_path):
    fix = "$GPRMC,235959,A,2200.1,S,01756.3,W,,,151294,,\n"
    problems = {
        "time,Temperature (K)\n2020-01-01T00:00Z,283\n": "unit of 'Temperature",
        fix * 3: "without time stamps",
        " 21.8054,  5.17647,  36.5878\n" * 3: "without time stamps",
        f"06/01/2024,00:00:01.5,{fix}": "date_order",
    }
    for text, message in problems.items():
        (path := tmp_path / "log").write_text(text)
        with pytest.raises(PhoticError, match=message):
            read(path)
    for order, day in (("mdy", "2024-06-01"), ("dmy", "2024-01-06")):
        assert read(path, date_order=order, timezone="UTC")[0].time_ns[0] == ns(f"{day}T00:00:01.5")


@pytest.mark.parametrize(
    "text",
    [
        CNV,
        "2020-01-01T00:00:00Z 21.8054,  5.17647,  36.5878\n" * 4,
        "2020-01-01T00:00:00Z $GPRMC,235959,A,2200.1,S,01756.3,W,,,151294,,\n" * 4,
    ],
)
def test_damaged_files_give_clear_errors(tmp_path, text):
    rng = random.Random(0)
    for _ in range(60):
        damaged = list(text)
        for _ in range(3):
            damaged[rng.randrange(len(text))] = rng.choice("\n,*$9e- é")
        (tmp_path / "ship").write_text("".join(damaged), encoding="utf-8")
        with contextlib.suppress(PhoticError):
            assert (np.diff(read(tmp_path / "ship")[0].time_ns) >= 0).all()
