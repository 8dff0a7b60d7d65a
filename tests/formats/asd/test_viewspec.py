import numpy as np
import pytest

from photic.asd import process, read_spectra, read_spectrum
from photic.calibration.panel import load_panel
from photic.errors import PhoticError
from photic.formats.asd.library import read_library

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


def bare_export(path, wavelengths_nm, values):
    np.savetxt(path, np.c_[wavelengths_nm, values], "%.15g", "\t", header="Wavelength\ta.asd", comments="")
    return path


def test_lamp_light_with_no_description_never_passes_for_reflectance(real_data, tmp_path):
    wavelengths_nm = np.arange(350.0, 2501)
    lamp = 1e17 * wavelengths_nm**-5 / np.expm1(1.4388e7 / wavelengths_nm / 3200)
    sources = [
        "files/soil.asd",
        "gps/ww00046.asd",
        "vendor_pairs/ribb00001.asd",
        "files/PM01_TIAM_B_LC_REFL00005.asd",
    ]
    reflectances = process([real_data / "asd" / name for name in sources]).table["reflectance"]
    measured = process(real_data / "asd/files/v7sample00000.asd", quantity="radiance").table["radiance"]
    for radiance in (*measured, *(lamp * reflectances)):
        export = bare_export(tmp_path / "a.asd.txt", wavelengths_nm, radiance)
        with pytest.raises(PhoticError, match="--quantity radiance, or --quantity reflectance"):
            process(export)
    assert len(process(export, quantity="reflectance").table) == 1  # Such as of a yellow paint.
    for reflectance in reflectances:
        export = bare_export(tmp_path / "a.asd.txt", wavelengths_nm, reflectance)
        np.testing.assert_allclose(process(export).table["reflectance"][0], reflectance)


def test_every_real_export_is_read_as_numpy_reads_it(real_data):
    for path in (*real_data.glob("asd/vendor_pairs/*.txt"), real_data / CLEAR_LAKE):
        rows = path.read_bytes().rpartition(b"Wavelength")[2].replace(b";", b" ").decode().splitlines()[1:]
        np.testing.assert_array_equal(read_spectrum(path).values, np.loadtxt(rows)[:, 1])


def test_a_cell_moved_to_another_row_is_refused(tmp_path):
    (tmp_path / "a.txt").write_text("Wavelength\ta.asd\n350\t0.1\t351\n0.2\n352\t0.3\n")
    with pytest.raises(PhoticError):
        read_spectra(tmp_path / "a.txt")


@pytest.mark.parametrize("read", [read_spectra, load_panel, lambda path: read_library(path, "reflectance")])
def test_a_thousands_mark_in_the_wavelengths_is_not_taken_for_a_decimal_one(tmp_path, read):
    rows = "".join(f"{nm}\t0.25\n" for nm in ("998", "999", "1.000", "1.001"))
    (path := tmp_path / "a.txt").write_text(f"Wavelength\ta.asd\n{rows}")
    with pytest.raises(PhoticError, match="nm"):
        read(path)
