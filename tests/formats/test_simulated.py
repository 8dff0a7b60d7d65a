from functools import partial

import pytest

from photic.formats.output import write_tables
from photic.formats.seabass import read_seabass, write_seabass
from photic.formats.simulated import SIMULATED, is_simulated
from photic.formats.table import TIME, Schema, Table, concatenate


def row(simulated):
    return Table.of_row(Schema("s", (TIME,), attrs={"simulated": simulated}), time=10**18)


@pytest.mark.parametrize(
    ("marks", "expected"), [(["false"], False), (["true"], True), (["true", "false"], True)]
)
def test_one_simulated_part_marks_the_whole(tmp_path, marks, expected):
    tables = [row(mark) for mark in marks]
    assert is_simulated(concatenate(tables)) == expected
    write_tables(tables, tmp_path / "out.sb", writers={".sb": partial(write_seabass, fields=[], metadata={})})
    assert read_seabass(tmp_path / "out.sb").is_simulated == expected


def test_the_column_marks_a_table_without_attributes():
    schema = Schema("s", (SIMULATED,))
    assert is_simulated(Table(schema, {"simulated": [0, 1]}))
    assert not is_simulated(Table(schema, {"simulated": [0, 0]}))
