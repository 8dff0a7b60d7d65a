import gzip
import random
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


def odd_table(draw):
    """Its text, with rows of every kind that is left out, and the depths that it holds."""
    separator = draw.choice(",;\t|")
    mark = "." if separator == "," else draw.choice(".,")
    names = draw.choice([["name", "400", "401"], ["name", "400", "note"], ["400", "name", "note"]])

    def row(name, number):
        cells = {"name": name, "400": f"{number}{mark}5", "401": "1", "note": "n" * draw.choice([1, 150])}
        return separator.join(cells[column] for column in names)

    header, padding, depths = separator.join(names), separator * 2, range(draw.randint(400, 700))
    usual = draw.choice(["s", "007", f'"a{separator}b"', '"a\nb"', "Mean"])
    rows = [row(draw.choice(["s", usual]) if 300 < n < depths[-1] else "s", n) for n in depths]
    for odd in draw.sample(["", padding, "# a note", header], 2):
        place = draw.randint(300, len(rows))
        rows[place:place] = [odd] * draw.choice([1, 2, 900])
    if names[0] == "name":
        rows += [row(name, 0) for name in ("Total", "Mean")][: draw.randint(0, 2)]
    rows += [padding] * draw.choice([0, 3000])
    return draw.choice(["\n", "\r\n"]).join([header, *rows]), [depth + 0.5 for depth in depths]


@pytest.mark.parametrize("seed", range(40))
def test_no_cut_between_blocks_adds_or_loses_a_row(tmp_path, seed):
    text, depths = odd_table(random.Random(seed))
    (path := tmp_path / "t.csv").write_bytes(text.encode())
    whole, blocks = read_table(path, has_header=True), list(read_blocks(path, has_header=True))
    assert whole.numbers("400").tolist() == depths
    assert np.concatenate([block.numbers("400") for block in blocks]).tolist() == depths
    assert np.concatenate([block.text("name") for block in blocks]).tolist() == whole.text("name").tolist()
