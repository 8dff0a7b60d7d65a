import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from photic.errors import PhoticError
from photic.formats.table import NO_TIME
from photic.formats.text import read_text
from photic.formats.text_table import parse_table, read_table

SAVED = {
    "clean": "id,date,a_440,a_550.5\nA,2024-02-13,1.5,1234.5\nB,2024-02-01,,-0.25\n",
    "windows": "\ufeffid,date,a_440,a_550.5\r\nA,2024-02-13,1.5,1234.5\r\nB,2024-02-01,,-0.25\r\n\x1a",
    "old mac": "id,date,a_440,a_550.5\rA,2024-02-13,1.5,1234.5\rB,2024-02-01,,-0.25",
    "german": "id;date;a_440;a_550,5\nA;13.02.2024;1,5;1.234,5\nB;01.02.2024;;-0,25\n",
    "french": "id;date;a_440;a_550,5\nA;13/02/2024;1,5;1 234,5\nB;01/02/2024;NA;−0,25\n",
    "american": 'id,date,a_440,a_550.5\nA,2/13/2024,1.5,"1,234.5"\nB,2/1/24,#N/A,-.25\n',
    "tabs": "ID\tDate\tA440\ta(550.5 nm)\nA\t13 Feb 2024\t1.5\t1.2345E3\nB\tFeb 1, 2024\tnan\t-0.25\n",
    "spaces": "id  date      a_440 a_550.5\n A  20240213   1.5  1234.5\n B  20240201  NaN  -0.25\n",
    "titled": "Cruise 7, leg 2,,,\n,,,\nid,date,a_440,a_550.5\n,,,\n"
    "A,2024-02-13,1.5,1234.5\n\nB,2024-02-01,,-0.25\n,,,\n",
    "noted": "# by A. N.\nsep=,\nid,date,a_440,a_550.5\n"
    "A,2024-02-13,1.5,1234.5\n# rain\nB,2024-02-01,,-0.25\n",
    "units": "id,date,a_440,a_550.5\n,,1/m,1/m\nA,2024-02-13,1.5,1234.5\nB,2024-02-01,,-0.25\n",
    "padded": " id , date , a_440 , a_550.5 ,\n"
    '"A", 2024-02-13 , 1.5 , 1234.5 ,\n"B", 2024-02-01 , , -0.25 ,\n',
    "summed": "id,date,a_440,a_550.5\nA,2024-02-13,1.5,1234.5\nB,2024-02-01,,-0.25\nTotal,,1.5,1234.25\n",
    "numpy": "# made by A, B, C, and D\n# id date a_440 a_550.5\nA 2024-02-13 1.5 1234.5\n# it rained, hard\n"
    "B 2024-02-01 nan -0.25\n",
    "joined": "id,date,a_440,a_550.5\nA,2024-02-13,1.5,1234.5\nid,date,a_440,a_550.5\nB,2024-02-01,,-0.25\n",
    "reordered": ",a_550.5,id,a_440,date\n0,1234.5,A,1.5,2024/02/13\n1,-0.25,B,,2024/02/01\n",
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, form):
    (tmp_path / "t.csv").write_bytes(SAVED[form].encode())
    table = read_table(tmp_path / "t.csv")
    wavelengths_nm, values = table.spectra("a")
    assert table.text("id").tolist() == ["A", "B"]
    assert wavelengths_nm.tolist() == [440, 550.5]
    np.testing.assert_array_equal(values, [[1.5, 1234.5], [np.nan, -0.25]])
    times_ns, is_utc = table.times("date")
    assert times_ns.view("M8[ns]").astype("M8[D]").astype(str).tolist() == ["2024-02-13", "2024-02-01"]
    assert not is_utc


@pytest.mark.parametrize(
    ("text", "read", "message"),
    [
        ("x,y\n1,2\n3,four\n", lambda t: t.numbers("y"), "line 3, column 'y': 'four' is not a number"),
        ('x,y\n1,"1,234"\n', lambda t: t.numbers("y"), "decimal comma or a thousands comma"),
        ("x,y\n1,2\n3,4\n5,6,7\n8,9\n1,1\n", lambda t: t, "line 4: more cells"),
        ("x,y\n1,2\n", lambda t: t.numbers("z"), "no column 'z'. Its columns are: x, y"),
        ("x,x\n1,2\n", lambda t: t.numbers("x"), "more than one column 'x'"),
        ("x,d\n1,01/02/2024\n", lambda t: t.times("d"), "day/month or month/day"),
        ("x,d\n1,45321\n", lambda t: t.times("d"), "not a whole date"),
        ("x,d\n1,2024-10-27 02:30\n", lambda t: t.times("d", timezone="Europe/Paris"), "clocks change"),
        ("x,d\n1,2024-01-01T01:00Z\n2,2024-01-01T02:00\n", lambda t: t.times("d"), "has no time zone"),
        ("x,n\n1,caf\ufffd\n", lambda t: t.text("n"), "not UTF-8"),
        ("x;y\n1.250;12.345\n", lambda t: t.numbers("x"), "a decimal or thousands"),
        ("id,chl\nS1,1,5\nS2,2,5\n", lambda t: t, "line 2: more cells"),
        ("x,d\n1,2024-01-02 10:00 CST\n", lambda t: t.times("d"), "abbreviates its time zone"),
        ("a_400,,a_402\n1,2,3\n", lambda t: t.spectra("a"), "column 2, among the bands, has no name"),
        ("\n\n", lambda t: t, "holds no table"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(text, read, message):
    with pytest.raises(PhoticError, match=message):
        read(parse_table(text, "t.csv"))


def test_zones_are_honoured():
    table = parse_table("x,t\n1,2024-07-01 12:00\n2,2024-07-01T12:00+05:00\n3,\n", "t.csv")
    times_ns, is_utc = table.times("t", timezone="Europe/Paris")
    assert times_ns[:2].view("M8[ns]").astype("M8[h]").astype(str).tolist() == [
        "2024-07-01T10",
        "2024-07-01T07",
    ]
    assert is_utc and times_ns[2] == NO_TIME


@pytest.mark.parametrize(
    "spelt",
    ["2024-01-22 11:00 GMT+02:00", "01/22/2024 04:00 GMT-0500", "2024-01-22 11:00 UTC+2", "10:00 2024-01-22"],
)
def test_offsets_keep_their_sign(spelt):
    times_ns, _ = parse_table(f"x,t\n1,{spelt}\n", "t.csv").times("t", timezone="Europe/Paris")
    assert times_ns.view("M8[ns]")[0] == np.datetime64("2024-01-22T09:00")


def test_a_table_of_bare_numbers_has_no_header():
    table = parse_table("1;0,5\n-2;3\n", "A.csv")
    assert table.matrix(table.names).tolist() == [[1, 0.5], [-2, 3]]


@pytest.mark.parametrize("first", ["1-10", "<0.1", "ND", "lost"])
def test_an_odd_first_row_is_data_and_not_units(first):
    assert parse_table(f"x,name\n{first},a\n11,b\n", "t.csv").text("x").tolist() == [first, "11"]


@pytest.mark.parametrize(
    ("late", "expected"), [("8", 8), ("NA", np.nan), (" 8 ", 8), ('"8,5"', 8.5), ("8x", None)]
)
def test_a_column_that_begins_as_plain_numbers_is_still_read_with_care(late, expected):
    table = parse_table("id,x\n" + "007,1\n" * 400 + f"\n008,{late}\n", "t.csv")
    assert table.text("id")[[0, -1]].tolist() == ["007", "008"]
    if expected is None:
        with pytest.raises(PhoticError, match="line 403, column 'x': '8x'"):
            table.matrix(["id", "x"])
    else:
        np.testing.assert_array_equal(table.matrix(["id", "x"])[-2:], [[7, 1], [8, expected]])


@pytest.mark.parametrize("text", ['5" core\nx,y,z\n\n1\n', "\ufeffx,y,z\r\n1\r\n", "x,y,z\n1,,\n"])
def test_a_short_first_row_does_not_narrow_the_table(text):
    table = parse_table(text + "4,5,6\n" * 3, "t.csv")
    np.testing.assert_array_equal(table.matrix("xyz")[:2], [[1, np.nan, np.nan], [4, 5, 6]])


def test_a_header_alone_is_an_empty_table_and_a_byte_order_mark_is_no_digit():
    assert parse_table("x,y\n", "t.csv").matrix("xy").shape == (0, 2)
    assert parse_table("x,y", "t.csv").text("x").tolist() == []
    assert parse_table("\ufeff1,2\n3,4\n", "t.csv").matrix("12").tolist() == [[1, 2], [3, 4]]


def test_a_gzipped_table_is_read_within_the_limit(tmp_path):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"x,y\n" + b"1,2\n" * 1000))
    assert read_table(tmp_path / "t.csv.gz").numbers("y").sum() == 2000
    with pytest.raises(PhoticError, match="larger than the limit"):
        read_text(tmp_path / "t.csv.gz", max_bytes=1000)


def test_a_workbook_is_named_as_not_text(tmp_path):
    (tmp_path / "t.xlsx").write_bytes(b"PK\x03\x04\x00\x00")
    with pytest.raises(PhoticError, match="CSV UTF-8"):
        read_table(tmp_path / "t.xlsx")


@given(st.lists(st.text(',;\t "\n\n1.e-/:#a', max_size=30), min_size=20, max_size=20))
def test_any_text_gives_a_table_or_a_clear_error(texts):
    for text in texts:
        try:
            table = parse_table(text, "t.csv")
            assert table.matrix(table.numeric_names()).shape[0] == len(table)
            assert all(len(table.times(name)[0]) == len(table) for name in table.names[:1])
        except PhoticError as error:
            assert "t.csv" in str(error)
