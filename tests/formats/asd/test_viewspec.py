import numpy as np
import pytest

from photic.asd import process, read_spectra, read_spectrum
from photic.errors import PhoticError

CLEAR_LAKE = "asd/water/triplets/20190807_ClearLake_P1S1_1/Spec00001.asd.txt"


def test_the_description_of_a_real_export(real_data):
    spectrum = read_spectrum(real_data / "asd/vendor_pairs/SampleA00001.asd.ref.txt")
    assert (spectrum.serial, spectrum.calibration_number, spectrum.stored) == (16321, 3, "reflectance")
    assert (spectrum.ranging, spectrum.joins_nm) == ((8.5, 445, 520), (1000, 1830))
    handheld = read_spectrum(real_data / CLEAR_LAKE)
    assert (str(handheld.saved), handheld.fore_optic_deg) == ("2019-08-07 11:00:22", 8)
    assert np.isnan(handheld.latitude)


@pytest.mark.parametrize(
    "text",
    [
        "Wavelength\ta.asd\tb.asd\r\n350\t 0.25 \t 5.0E-01 \r\n351\t 0.5 \t 1 \r\n",
        "Wavelength;a.asd;b.asd\n350;0,25;0,5\n351;0,5;1\n",
        '\ufeffLeaves\n\n"WAVELENGTH","a.asd","b.asd"\n351,0.5,1\n,,\n350,0.25,0.5\n',
    ],
)
def test_exports_as_they_are_saved_again(tmp_path, text):
    (tmp_path / "both.txt").write_bytes(text.encode())
    first, second = read_spectra(tmp_path / "both.txt")
    assert (first.name, first.wavelengths_nm.tolist(), first.values.tolist()) == (
        "a.asd",
        [350, 351],
        [0.25, 0.5],
    )
    assert (second.name, second.values.tolist()) == ("b.asd", [0.5, 1])


def test_an_export_without_its_wavelengths_takes_them_from_its_description(real_data, tmp_path):
    whole = real_data / CLEAR_LAKE
    description, _, rows = whole.read_bytes().partition(b"Wavelength\t")
    values = [row.rpartition(b"\t")[2] for row in rows.splitlines()]
    (tmp_path / "bare.txt").write_bytes(description + b"\r\n".join(values) + b"\r\n")
    bare, expected = read_spectrum(tmp_path / "bare.txt"), read_spectrum(whole)
    np.testing.assert_array_equal(
        [bare.wavelengths_nm, bare.values], [expected.wavelengths_nm, expected.values]
    )


def test_an_export_of_radiance_never_passes_for_reflectance(real_data, tmp_path):
    path = real_data / CLEAR_LAKE
    (tmp_path / "bare.txt").write_bytes(b"Wavelength" + path.read_bytes().partition(b"Wavelength")[2])
    for export in (path, tmp_path / "bare.txt"):
        with pytest.raises(PhoticError, match="--quantity radiance"):
            process(export)
        assert process(export, quantity="radiance").table["radiance"][0, 0] == 5.39141497308438e-03


def test_an_export_cut_within_a_number_is_refused(real_data, tmp_path):
    (tmp_path / "cut.txt").write_bytes((real_data / CLEAR_LAKE).read_bytes()[:-36])
    with pytest.raises(PhoticError, match="cut short at 1074 nm"):
        read_spectra(tmp_path / "cut.txt")
