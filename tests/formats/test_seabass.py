import contextlib
import random
from functools import partial

import numpy as np
import pytest

from photic.errors import PhoticError
from photic.formats.output import write_tables
from photic.formats.seabass import Field, is_seabass, read_metadata, read_seabass, write_seabass
from photic.formats.table import LOCAL_TIME, NO_TIME, TIME, Axis, Column, Schema, Table

SMALL = """/begin_header
/! a comment
/START_DATE=20200102
/start_time=03:04:05[GMT]
/north_latitude=10.5[DEG]
/measurement_depth=NA
/missing=-999
/below_detection_limit=-8888
/delimiter=space
/fields=Wt,ap400,ap400_sd,
/units=degreesC,1/m,1/m
/end_header@
 20.5  -999.0 0.1\x20
21\t-8888.000 0.2
"""


def ns(text):
    return np.datetime64(text, "ns").astype(np.int64)


def read(tmp_path, text):
    (path := tmp_path / "in.sb").write_text(text)
    return read_seabass(path)


def test_the_tara_file(real_data):
    table = read_seabass(real_data / "acs/seabass/682bc9fe5b_Tara_ACS_apcp2011_351ap.sb")
    wavelengths, ap = table.spectra("ap")
    assert (len(table), len(table.names), ap.shape) == (181, 176, (181, 85))
    assert [ap[0, list(wavelengths).index(nm)] for nm in (400.7, 440.7, 674.5)] == [0.0183, 0.0235, 0.0060]
    assert table.matrix(["wt", "sal"])[0].tolist() == [25.8794, 33.0004]
    assert np.count_nonzero(ap < 0) == 979
    assert table.sample_times()[0] == ns("2011-12-17T01:08")
    assert (table.coordinate("lat").min(), table.coordinate("depth")[0]) == (5.7773, 1.5)


def test_the_hplc_file(real_data):
    table = read_seabass(real_data / "pigments/seabass/WS16074_HPLC.sb")
    assert (len(table), table.header["experiment"], table.units["Tot_Chl_a"]) == (58, "SFMBON", "mg/m^3")
    assert table.text("station")[0] == "MR"
    assert table.numbers("diato").min() == 0
    assert not table.has_time_of_day


def test_loose_headers_and_special_values(tmp_path):
    table = read(tmp_path, SMALL)
    assert is_seabass(tmp_path / "in.sb")
    np.testing.assert_array_equal(table.spectra("ap")[1], [[np.nan], [0]])
    assert table.sample_times().tolist() == [ns("2020-01-02T03:04:05")] * 2
    np.testing.assert_array_equal([table.coordinate("lat")[0], table.coordinate("depth")[0]], [10.5, np.nan])


@pytest.mark.parametrize(
    ("fields", "row", "expected"),
    [
        ("year,month,day,hour,minute,second", "2020,1,2,3,4,5", ns("2020-01-02T03:04:05")),
        ("year,month,day,time", "2020,1,2,3:04:05.5", ns("2020-01-02T03:04:05.5")),
        ("date,time", "20200102,-9999", NO_TIME),
        ("date,time", "-9999,03:04:05", NO_TIME),
    ],
)
def test_spellings_of_time(tmp_path, fields, row, expected):
    table = read(tmp_path, f"/begin_header\n/fields={fields}\n/end_header\n{row}\n")
    assert table.sample_times().tolist() == [expected]


def test_a_short_row_is_named_and_not_shifted(tmp_path):
    with pytest.raises(PhoticError, match="line 14: fewer values"):
        read(tmp_path, SMALL.replace("21\t", ""))


def test_damaged_files_give_clear_errors(tmp_path):
    rng = random.Random(0)
    for _ in range(100):
        text = list(SMALL)
        for _ in range(3):
            text[rng.randrange(len(text))] = rng.choice('/=,\n "9x!')
        with contextlib.suppress(PhoticError):
            table = read(tmp_path, "".join(text))
            assert len(table.sample_times()) == len(table.coordinate("lat")) == len(table.spectra("ap")[1])


FIELDS = [Field("lat", "lat", "degrees"), Field("lon", "lon", "degrees"), Field("ap", "ap", "1/m", "_sd")]


def write(path, metadata, time=TIME, lat=(1.0, -2.0)):
    spectrum = Column("ap", "f4", axes=(Axis("nm", (400.0, 440.7)),))
    schema = Schema("s", (time, Column("lat"), Column("lon"), spectrum))
    times = [ns("2020-01-02T23:59:30"), ns("2020-01-03T00:00:30")]
    table = Table(schema, {"time": times, "lat": lat, "lon": [179.5, -179.5], "ap": [[0.1, np.nan], [-1, 2]]})
    writer = partial(write_seabass, fields=FIELDS, metadata=metadata, comments=["one\n/end_header"])
    write_tables(table, path, writers={".sb": writer})


def test_a_written_file_has_the_datas_extremes_and_reads_back(tmp_path):
    (tmp_path / "m.toml").write_text('investigators = ["A B", "C D"]\ncruise = "x\\n/end_header"')
    write(tmp_path / "out.sb", read_metadata(tmp_path / "m.toml"))
    table = read_seabass(tmp_path / "out.sb")
    expected = {
        "investigators": "A_B,C_D",
        "data_file_name": "out.sb",
        "end_date": "20200103",
        "start_time": "23:59:30",
        "south_latitude": "-2.00000",
        "west_longitude": "179.50000",
        "east_longitude": "-179.50000",
        "fields": "date,time,lat,lon,ap400_sd,ap440.7_sd",
    }
    assert expected.items() <= table.header.items()
    np.testing.assert_array_equal(table.matrix(["ap400_sd", "ap440.7_sd"]), [[0.1, np.nan], [-1, 2]])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"metadata": {"cruise": "x", "experiment": "X"}}, "to differ"),
        ({"metadata": {}, "time": LOCAL_TIME}, "--timezone"),
        ({"metadata": {}, "lat": (91, 0)}, "lat from -90 to 90"),
    ],
)
def test_what_the_archive_would_refuse_is_not_written(tmp_path, arguments, message):
    with pytest.raises(PhoticError, match=message):
        write(tmp_path / "out.sb", **arguments)
    assert not list(tmp_path.iterdir())
