"""Computers that are set up for other languages."""

import io
import locale
import shutil
import subprocess
import sys

import pytest

from photic.cli.main import main
from photic.formats.text_table import read_table
from tests.support import skip_unless


def test_text_that_a_windows_pipe_cannot_hold_is_escaped(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(piped := io.BytesIO(), "cp1252", write_through=True))
    monkeypatch.setattr("photic.Client.__init__", lambda *_, **__: None)
    monkeypatch.setattr("photic.Client.acknowledge", lambda *_: None)
    with pytest.raises(SystemExit) as ended:
        main(["acknowledge", "é Ж"])
    assert (ended.value.code, piped.getvalue().strip()) == (0, b"Acknowledged \xe9 \\u0416.")


def test_a_locale_with_a_decimal_comma_changes_no_number(tmp_path, monkeypatch, photic):
    skip_unless(shutil.which("localedef"), "localedef is not installed")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "numbers").write_text(
        'LC_NUMERIC\ndecimal_point ","\nthousands_sep "."\ngrouping 3\nEND LC_NUMERIC\n'
    )
    subprocess.run(["localedef", "-c", "-i", "numbers", "./comma"], capture_output=True, check=False)
    photic("acs", "example", "ship")
    command = ["acs", "process", "ship/cast_20240601050000.bin", "--device", "ship/acs.dev"]
    command += ["--timezone", "UTC", "--ctd", "ship/cast.cnv", "--lag", "1.5", "-o"]
    assert photic(*command, "point.csv").status == 0

    monkeypatch.setenv("LOCPATH", str(tmp_path))
    usual = locale.setlocale(locale.LC_NUMERIC)
    try:
        locale.setlocale(locale.LC_NUMERIC, "comma")
        assert locale.str(1.5) == "1,5"
        assert photic(*command, "comma.csv").status == 0
        assert read_table("comma.csv").numbers("depth").max() > 10
    finally:
        locale.setlocale(locale.LC_NUMERIC, usual)
    assert (tmp_path / "comma.csv").read_bytes() == (tmp_path / "point.csv").read_bytes()
