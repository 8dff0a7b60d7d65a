import re
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest

from photic.errors import PhoticError
from photic.formats.fcs import read_fcs, write_fcs
from photic.formats.table import TIME, Axis, Column, Schema, Table

LABELS = ("a/b", "$PAR", "Grünalge//")
SCHEMA = Schema(
    "particles",
    (
        TIME,
        Column("size, µm", "f4"),
        Column("share", "f4", axes=(Axis("class", ("x", "y")),)),
        Column("label", "u1", labels=LABELS),
        Column("note", "str"),
        Column("flags", "u1", flags=("clipped", "coincident")),
    ),
    attrs={"simulated": "true"},
)
PARTICLES = Table(
    SCHEMA,
    {
        "time": 1_700_000_000_123_456_789 + np.array([0, 500_000_000, 2_000_000_000]),
        "size, µm": [-1.5, np.nan, 3e6],
        "share": [[1, 2], [3, 4], [5, 6]],
        "label": [2, 0, 1],
        "note": ["/", "", "/"],
        "flags": [0, 2, 3],
    },
)


@pytest.fixture
def written(tmp_path):
    write_fcs([PARTICLES.take(slice(1)), PARTICLES.take(slice(1, None))], tmp_path / "out.fcs")
    return tmp_path / "out.fcs"


def test_the_bytes_follow_the_standard(written):
    content = written.read_bytes()
    assert content[:10] == b"FCS3.1    "
    text_start, text_end, data_start, data_end = (int(content[n : n + 8]) for n in range(10, 42, 8))
    words = content[text_start + 1 : text_end].decode().split("/")
    keywords = dict(zip(words[::2], words[1::2], strict=True))
    expected = {
        "$TOT": "3",
        "$PAR": "7",
        "$DATATYPE": "F",
        "$P1N": "Time",
        "$P2N": "size_ µm",
        "$P2R": "3000001",
    }
    assert (expected | {"$DATE": "14-NOV-2023", "$BTIM": "22:13:20"}).items() <= keywords.items()
    assert (int(keywords["$BEGINDATA"]), int(keywords["$ENDDATA"])) == (data_start, data_end)
    events = np.frombuffer(content[data_start : data_end + 1], "<f4").reshape(3, 7)
    assert events[2].tolist() == [2, 3e6, 5, 6, 1, 1, 3]


def test_times_labels_text_and_flags_come_back(written):
    table = read_fcs(written)
    np.testing.assert_array_equal(table["time"], PARTICLES["time"])
    np.testing.assert_array_equal(table["size_ µm"], PARTICLES["size, µm"])
    assert table.names("label").tolist() == ["Grünalge//", "a/b", "$PAR"]
    assert table.names("note").tolist() == ["/", "", "/"]
    assert table.flagged("coincident").tolist() == [False, True, True]
    assert table.schema.attrs == {"simulated": "true"}


def test_a_long_file_is_held_once_and_its_batches_agree(tmp_path):
    rows, batches = 100_000, 20
    picks = np.arange(rows) % 3

    def tables():
        for number in range(batches):
            arrays = PARTICLES.take(picks).arrays
            earlier_ns = np.full(rows, PARTICLES["time"][0] - number * 10**9)
            yield Table(SCHEMA, arrays | {"time": earlier_ns, "note": np.full(rows, "zyx"[number % 3])})

    tracemalloc.start()
    write_fcs(tables(), path := tmp_path / "out.fcs")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 2 * path.stat().st_size
    firsts = read_fcs(path).take(slice(None, None, rows))
    assert ((PARTICLES["time"][0] - firsts["time"]) // 10**9).tolist() == list(range(batches))
    assert "".join(firsts.names("note")) == ("zyx" * 7)[:batches]


def test_no_particles_still_make_a_file(tmp_path):
    write_fcs([Table.empty(SCHEMA)], tmp_path / "out.fcs")
    assert len(read_fcs(tmp_path / "out.fcs")) == 0


def test_a_real_cytometers_file_is_read(real_data):
    path = real_data / "pfsa" / "cyanobacteria_guava.fcs"
    table, content = read_fcs(path), path.read_bytes()
    assert (len(table), len(table.arrays)) == (8729, 11)
    order = "<" if b"1,2,3,4" in content[:10_000] else ">"
    first = np.frombuffer(content, f"{order}f4", 11, int(content[26:34]))
    gain = float(re.search(rb"\$P1G.([\d.]+)", content)[1])
    assert table["FSC.HLin"][0] == pytest.approx(first[0] / gain)


def test_a_damaged_file_gives_a_table_or_a_message(written):
    content, random = written.read_bytes(), np.random.default_rng(0)
    for cut in range(0, len(content) - 1, 37):
        written.write_bytes(content[:cut])
        with pytest.raises(PhoticError, match=r"out\.fcs"):
            read_fcs(written)
    for _ in range(300):
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[random.integers(0, len(content), 2)] = random.choice(list(b"09-/ \xff"), 2)
        written.write_bytes(damaged.tobytes())
        with suppress(PhoticError):
            assert len(read_fcs(written)) == 3
