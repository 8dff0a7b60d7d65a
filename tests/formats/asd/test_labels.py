import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from photic.errors import PhoticError
from photic.formats.asd.labels import read_labels
from photic.formats.asd.selection import FileIndex, view_in_name

NAMES = [f"day/marsh-2_{number:05}.asd" for number in range(1, 6)]


def species(tmp_path, text, names=NAMES):
    (tmp_path / "labels.csv").write_text(text, encoding="utf-8")
    return read_labels(tmp_path / "labels.csv", names)["species"].tolist()


@pytest.mark.parametrize(
    "text",
    [
        "first,last,species\n1,2,Typha\n4,5,Lemna\n",
        "Field notes\n\nFrom;To;Species\nMARSH-2_00001.ASD;marsh-2_00002;Typha\n;;\n00004;00005;Lemna\n",
        "first,last,species\n1.0,1.0,Typha\n2.0,,TYPHA.\n4.0,5.0,Lemna\n",
        "files,species\n1-2,Typha\n4,Lemna\n5,Lemna\n",
        "files\tspecies\n1-2\tTypha\nmarsh-2_00004.asd – marsh-2_00005.asd\tLemna\n",
        'file,species\nmarsh-2_00001.asd,Typha\nmarsh-2_00002,typha\n"4, 5",Lemna\n',
        "prefix,start,end,species\nmarsh-2_,1,2,Typha\nmarsh-2_,4,5,Lemna\nother,1,5,Nuphar\n",
        "notebook,species\nMarsh 2 00001.asd,Typha\nmarsh-2_00002.asd,Typha\nmarsh-2_00004.asd,Lemna\n"
        "marsh-2_00005.asd,Lemna\n",
    ],
)
def test_ranges_as_people_write_them(tmp_path, text):
    assert species(tmp_path, text) == ["Typha", "Typha", "", "Lemna", "Lemna"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("first,last,species\n1,3,Typha\n3,5,Lemna\n", "lines 2 and 3 both cover"),
        ("first,last,species\n3,1,Typha\n", "line 2: '3' to '1' is not a rising range"),
        ("first,last,species\n1,2,Typha\nn/a,5,Lemna\n", "line 3: 'n/a' to '5' is not"),
        ("first,last,species\n70,80,Typha\n", "names none of the spectra"),
        ("species,site\nTypha,A\n", "does not say which spectra"),
        ("files,species\n1-2,Typha\n04-May,Lemna\n", "line 3: '04-May' is no file"),
    ],
)
def test_a_table_that_cannot_be_joined_says_why(tmp_path, text, message):
    with pytest.raises(PhoticError, match=message):
        species(tmp_path, text)


def test_numbers_that_fit_two_series_need_a_name(tmp_path):
    names = ["a/leaf.001", "a/leaf.002", "b/leaf.001"]
    with pytest.raises(PhoticError, match=r"fits both a/leaf\.001 and b/leaf\.001"):
        species(tmp_path, "first,last,species\n1,2,Typha\n", names)
    assert species(tmp_path, "first,last,species\na\\leaf.001,2,Typha\n", names) == ["Typha", "Typha", ""]


def test_only_the_last_word_of_a_name_gives_its_view():
    names = ["lake_water00003.asd", "water_lily00003.asd", "Sky.004", "plate-00001.asd"]
    assert list(map(view_in_name, names)) == ["water", "target", "sky", "plaque"]


@given(st.text("0123456789-–.,:*[/ marsh_to", max_size=30))
def test_any_selection_gives_positions_or_a_clear_error(text):
    with contextlib.suppress(PhoticError):
        assert set(FileIndex(NAMES).select(text)) <= set(range(len(NAMES)))
