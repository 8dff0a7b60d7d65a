"""The guide's commands."""

import numpy as np
import pytest

from photic.formats.text_table import read_table
from tests import guide
from tests.pigments_support import ACS_NM, made_up_match_ups, with_exponential, write_csv, write_match_ups

SHIP = made_up_match_ups(16, seed=4, wavelengths_nm=ACS_NM)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_match_ups(tmp_path / "matchups.csv", made_up_match_ups(32))
    write_match_ups(
        tmp_path / "other-sea.csv", made_up_match_ups(12, 5, np.array([412.0, 443, 490, 555, 620, 670]))
    )
    ap = with_exponential(SHIP.spectra, 0.2, 0.011, "ap")
    header = f"/begin_header\n/fields=date,time,{','.join(f'ap{nm}' for nm in ACS_NM)}\n/end_header\n"
    rows = (f"20240501 {hour:02}:00:00 {' '.join(map(str, row))}\n" for hour, row in enumerate(ap.values))
    (tmp_path / "underway.sb").write_text(header + "".join(rows))
    write_csv(
        tmp_path / "hplc.csv", {"time": [f"2024-05-01T{hour:02}:05Z" for hour in range(16)], **SHIP.pigments}
    )
    return tmp_path


def test_every_command_of_the_guide_works(folder, photic):
    said = []
    for words in guide.commands("pigments.md"):
        # Scatter plots are slow to draw, so one of each is enough.
        said.append(guide.run(photic, words + ["--method", "default"] * words[-1].endswith("report")))
    assert "published coefficients" in said[0].err
    assert "16 of 16 HPLC samples have a spectrum" in said[5].err
    found = read_table(folder / "pigments.csv")
    assert np.median(found.numbers("tchla") / SHIP.pigments["tchla"]) == pytest.approx(1.15, abs=0.15)
    assert {"id", "fuco_low", "fuco_high", "unfamiliar"} <= set(found.names)
    assert {path.name for path in (folder / "report").iterdir()} == {
        "scores.csv",
        "taylor.png",
        "scatter_default.png",
    }
    assert (folder / "size-report" / "ternary.png").exists()
    assert (folder / "ratios" / "ratios.png").exists()
    assert set(read_table(folder / "size-report" / "scores.csv").text("spectrum")) == {"measured", "bricaud"}
    exec(guide.blocks("pigments.md", "python")[0], {})


def test_each_input_can_have_its_own_output(folder, photic):
    """The outputs share a name, so that no command may take another's for its own."""
    for command in (
        "pigments predict",
        "sizes predict",
        "pigments split",
        "pigments decompose",
        "sizes hplc",
    ):
        source = "hplc.csv" if command == "sizes hplc" else "underway.sb"
        for output in ("plain.csv", "each/{name}.csv"):
            guide.run(photic, [*command.split(), source, "-o", output])
        each = (folder / "each" / source).with_suffix(".csv")
        assert each.read_bytes() == (folder / "plain.csv").read_bytes(), command


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("pigments train matchups.csv -o m.h5 --method forest", 2, "Choose from: default"),
        ("pigments train underway.sb -o m.h5", 1, "give --hplc"),
        ("pigments train matchups.csv -o matchups.csv", 2, "never overwritten"),
        ("pigments train other-sea.csv -o m.h5 --method pls-d2", 1, "needs bands at 400-405"),
        ("pigments predict hplc.csv -o out.csv", 1, "has no a_ph or a_p or a_t-w spectra"),
        ("pigments predict underway.sb -o out.csv --chlorophyll 1,2,3", 2, "takes A,B"),
        ("pigments split matchups.csv -o out.csv", 1, "has no a_t-w or a_p spectra"),
        ("sizes compare underway.sb --hplc hplc.csv --holdout year", 1, "two years or more"),
    ],
)
def test_mistakes_are_named(folder, photic, command, status, message):
    outcome = photic(*command.split())
    assert (outcome.status, message in outcome.err) == (status, True), outcome.err
    assert not list(folder.glob("out.*")) + list(folder.glob("m.h5"))
