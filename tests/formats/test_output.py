import resource
import subprocess
import sys

import h5py
import numpy as np
import pytest
import xarray

from photic.errors import PhoticError, UsageError
from photic.formats.bundle import Bundle, check_conditions, load_bundle, save_bundle
from photic.formats.hdf5 import read_hdf5
from photic.formats.message import Message, decode_message, encode_message
from photic.formats.output import write_tables
from photic.formats.table import TIME, Axis, Column, Schema, Table, concatenate
from photic.formats.text_table import read_table
from tests.support import assert_tables_equal

SCHEMA = Schema(
    "spectra",
    (
        TIME,
        Column("a", "f4", "1/m", axes=(Axis.of("wavelength", [400.0, 410.5], "nm"),)),
        Column("name", "str"),
        Column("label", "u1", labels=("green", "@blue")),
        Column("flags", "u1", flags=("cold", "dark")),
    ),
)
TABLE = Table(
    SCHEMA,
    {
        "time": [1_700_000_000_000_001_000, 1_700_000_001_000_000_000],
        "a": [[0.1, -2], [np.nan, 4]],
        "name": ["=1+1", 'é, "x"'],
        "label": [0, 1],
        "flags": [0, 3],
    },
)


def test_csv_is_wide_reads_back_and_holds_no_formula(tmp_path):
    assert write_tables([TABLE, TABLE], tmp_path / "t.csv") == 4
    assert (tmp_path / "t.csv").read_text().splitlines()[:3] == [
        "time,a_400,a_410.5,name,label,flags",
        "2023-11-14T22:13:20.000001Z,0.1,-2.0,'=1+1,green,0",
        '2023-11-14T22:13:21.000000Z,NaN,4.0,"é, ""x""",\'@blue,3',
    ]
    table = read_table(tmp_path / "t.csv")
    assert table.text("name")[:2].tolist() == TABLE["name"].tolist()
    assert table.times("time")[0][:2].tolist() == TABLE["time"].tolist()


def test_hdf5_reads_back_and_opens_in_xarray(tmp_path):
    write_tables(TABLE, tmp_path / "t.h5")
    assert_tables_equal(read_hdf5(tmp_path / "t.h5"), TABLE)
    with xarray.open_dataset(tmp_path / "t.h5") as dataset:
        assert dataset.a.dims == ("time", "wavelength") and dataset.wavelength.units == "nm"
        assert dataset.time[0] == np.datetime64("2023-11-14T22:13:20.000001")
        assert dataset["flags"].flag_meanings == "cold dark"


def test_a_message_comes_back_exactly():
    decoded = decode_message(encode_message(Message("acs.spectra", 2, 2**40, 7, True, TABLE)))
    assert (decoded.topic, decoded.position, decoded.time_ns, decoded.simulated) == (
        "acs.spectra",
        (2, 2**40),
        7,
        True,
    )
    assert_tables_equal(decoded.table, TABLE)


def test_rows_of_two_models_keep_their_own_labels_and_what_one_lacks_is_nan():
    def counted(classes, counts, label):
        columns = (
            Column("count", "i4", axes=(Axis("class", classes),)),
            Column("label", "u1", labels=classes),
        )
        return Table.of_row(Schema("s", columns), count=counts, label=label)

    joined = concatenate([counted(("a", "b"), [1, 2], 1), counted(("c", "a"), [3, 4], 1)])
    assert joined.names("label").tolist() == ["b", "a"]
    np.testing.assert_array_equal(joined["count"], [[1, 2, np.nan], [4, np.nan, 3]])


def test_a_failed_job_leaves_the_old_output_and_an_input_is_never_overwritten(tmp_path):
    def failing():
        yield TABLE
        raise PhoticError("bad input")

    (tmp_path / "t.csv").write_text("old")
    with pytest.raises(PhoticError, match="bad input"):
        write_tables(failing(), tmp_path / "t.csv")
    with pytest.raises(UsageError, match="is an input"):
        write_tables(TABLE, tmp_path / "t.csv", inputs=[tmp_path / "." / "t.csv"])
    with pytest.raises(UsageError, match="extension"):
        write_tables(TABLE, tmp_path / "t.xlsx")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("t.csv", "old")]


def test_a_full_disk_is_an_error_and_no_crash(tmp_path):
    program = """
from photic.formats.output import write_tables
from photic.formats.table import *
try:
    write_tables(Table(Schema("s", (Column("x"),)), {"x": np.ones(10**6)}), "t.h5")
except OSError as error:
    print(error.strerror)
"""
    limit = lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, 10**5))  # noqa: E731
    ended = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, preexec_fn=limit, capture_output=True
    )
    assert (ended.returncode, ended.stdout, list(tmp_path.iterdir())) == (0, b"File too large\n", [])


def test_a_bundle_is_checked_at_load(tmp_path):
    bundle, path = Bundle("model", {"names": ["a"]}, {"weights": np.eye(2)}), tmp_path / "m.h5"
    save_bundle(bundle, path)
    assert load_bundle(path, "model").id == bundle.id
    with pytest.raises(PhoticError, match="not a Photic calibration file: it is a Photic model file"):
        load_bundle(path, "calibration")
    with h5py.File(path, "r+") as file:
        file["arrays/weights"][0, 0] = 2
    with pytest.raises(PhoticError, match="damaged"):
        load_bundle(path, "model")
    with h5py.File(path, "r+") as file:
        file.create_dataset("arrays/huge", (10**6, 10**6), "f8", chunks=(10, 10))
    with pytest.raises(PhoticError, match="past the limit"):
        load_bundle(path, "model")


def test_other_conditions_are_refused():
    check_conditions({"rate_hz": 200_000, "gains": [1, 2]}, {"rate_hz": 200_004.0}, "The model")
    with pytest.raises(PhoticError, match=r"gains = \[1, 2\], but here it is \[1, 3\]"):
        check_conditions({"gains": [1, 2]}, {"gains": [1, 3]}, "The model")
