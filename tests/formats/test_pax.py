import numpy as np
import pytest

from photic.errors import PhoticError
from photic.formats.pax import read_pax_export

HEADER = "Wavelength [nm] : ;445\n\nTime; Azimuth[°] ; Ellipticity[°] ; DOP[%] ; Power[mW] ; Warning\n"


def test_the_real_export_converts_to_its_own_stokes_columns(real_data):
    path = real_data / "pfsa" / "pax1000_export.csv"
    stored_mw = np.loadtxt(path, delimiter=";", skiprows=9, usecols=range(5, 9), encoding="utf-8")
    export = read_pax_export(path)
    assert export.wavelength_nm == 1345
    assert export.stokes_w.shape == (5991, 4)
    assert (abs(export.stokes_w * 1000 - stored_mw) / stored_mw[:, :1]).max() < 0.001


@pytest.mark.parametrize(("encoding", "mark"), [("utf-8-sig", "."), ("cp1252", ",")])
def test_rows_with_a_warning_are_left_out(tmp_path, encoding, mark):
    rows = "1;45.0;0.0;50.0;2.5;\n2;0.0;45.0;100.0;1.5;\n3;9.0;9.0;9.0;9.0;Overload\n".replace(".", mark)
    (path := tmp_path / "pax.csv").write_text(HEADER + rows, encoding)
    expected_mw = [[2.5, 0, 1.25, 0], [1.5, 0, 0, 1.5]]
    np.testing.assert_allclose(read_pax_export(path).stokes_w * 1000, expected_mw, atol=1e-12)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER + "1;9;9;9;9;Overload\n" * 3, "line 4.*'Overload' marks most rows"),
        (HEADER + "1;9;9;;9;\n" * 3, "no complete reading"),
        ("a,b\n1,2\n", "no column 'Azimuth"),
    ],
)
def test_an_unusable_export_is_explained(tmp_path, text, message):
    (path := tmp_path / "pax.csv").write_text(text, "utf-8")
    with pytest.raises(PhoticError, match=message):
        read_pax_export(path)
