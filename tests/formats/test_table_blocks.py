import gzip
from datetime import datetime, timedelta

import numpy as np
import pytest

from photic.errors import PhoticError
from photic.formats import table_blocks
from photic.formats.table_blocks import read_blocks
from photic.formats.text_table import read_table

ROWS = 1500
TIMES = [datetime(2024, 3, 1) + timedelta(minutes=12 * row) for row in range(ROWS)]  # noqa: DTZ001


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch):
    monkeypatch.setattr(table_blocks, "BLOCK_BYTES", 3000)


def lines(date="%Y-%m-%dT%H:%M:%SZ", separator=",", mark=".", name="s{}"):
    rows = [(name.format(n), f"{time:{date}}", f"{n}{mark}5") for n, time in enumerate(TIMES)]
    return [separator.join(row) for row in [("name", "time", "depth"), *rows]]


FILES = {
    "plain": "\n".join(lines()),
    "title, blank rows and totals": "\n\n".join(["Cruise 7", *lines(), "Total,,5", "Mean,,1", "", ""]),
    "decimal commas": "\ufeff" + "\r\n".join(lines("%d.%m.%Y %H:%M", ";", ",")),
    "only the last rows show that days come first": "\n".join(lines("%d/%m/%Y %H:%M")),
    "line breaks in cells": "\n".join(lines(name='"a\nb {}"')),
    "repeated headers": "\n".join([*lines()[:700], lines()[0], *lines()[700:]]),
    "carriage returns": "\r".join(lines()),
}


@pytest.mark.parametrize("suffix", [".csv", ".csv.gz"])
@pytest.mark.parametrize("case", FILES)
def test_blocks_hold_the_rows_of_the_whole_table(tmp_path, case, suffix):
    path, content = tmp_path / f"t{suffix}", FILES[case].encode()
    path.write_bytes(gzip.compress(content) if suffix.endswith(".gz") else content)
    whole, blocks = read_table(path, expect=["depth"]), list(read_blocks(path, expect=["depth"]))
    assert len(blocks) > 4 or case == "carriage returns"
    assert np.concatenate([block.numbers("depth") for block in blocks]).tolist() == [
        row + 0.5 for row in range(ROWS)
    ]
    times_ns = np.concatenate([block.times("time")[0] for block in blocks])
    np.testing.assert_array_equal(times_ns.view("M8[ns]"), np.array(TIMES, "M8[ns]"))
    assert {block.times("time")[1] for block in blocks} == {whole.times("time")[1]}
    assert np.concatenate([block.text("name") for block in blocks]).tolist() == whole.text("name").tolist()


@pytest.mark.parametrize(
    ("row", "problem"),
    [
        ("s,2024-03-01T00:00:00Z,deep", "line 1401, column 'depth': 'deep' is not a number"),
        ("s,2024-03-01T00:00:00,1.5", "line 1401, column 'time': .* has no time zone"),
    ],
)
def test_a_bad_cell_in_a_late_block_is_named_by_its_line_in_the_file(tmp_path, row, problem):
    (tmp_path / "t.csv").write_text("\n".join([*lines()[:1400], row, *lines()[1401:]]))
    with pytest.raises(PhoticError, match=problem):
        [(block.numbers("depth"), block.times("time")) for block in read_blocks(tmp_path / "t.csv")]


def test_a_table_without_rows_has_one_empty_block(tmp_path):
    (tmp_path / "t.csv").write_text("name,depth\n")
    assert [(block.names, len(block)) for block in read_blocks(tmp_path / "t.csv")] == [
        (["name", "depth"], 0)
    ]
