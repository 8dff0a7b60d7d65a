import contextlib
import math
import random

import numpy as np
import pytest

from photic.asd import parse_tail, process, read_spectrum
from photic.errors import PhoticError
from photic.formats.asd.binary import parse_binary
from tests.formats.asd.writer import asd_bytes, flat

# The stored value at 550 nm, the result there, and when the file was saved.
REAL_FILES = {
    "files/v6sample00000.asd": (7508.87358, "reflectance", 0.838715695, "2009-07-21 12:39:29"),
    "files/v7sample00000.asd": (7679.39611, "radiance", 0.0341335252, "2009-07-21 13:36:11"),
    "files/v7sample00003.asd": (7435.36233, "reflectance", 0.852098975, "2009-07-21 13:37:07"),
    "files/v7sample00005.asd": (7392.60741, "reflectance", 0.847199224, "2009-07-21 13:38:16"),
    "files/44231B009-1-FW300000.asd": (3116.9805, "reflectance", 0.200845297, "2024-10-23 16:58:34"),
    "files/v8sample00001.asd": (13859.4981, "reflectance", 0.877321884, "2010-04-06 08:28:11"),
    "files/soil.asd": (2817.37041, "reflectance", 0.253994864, "2015-08-11 16:01:08"),
    "files/PM01_TIAM_B_LC_REFL00005.asd": (1202.12961, "reflectance", 0.081917256, "2009-07-24 11:57:36"),
    "files/sample.asd": (9268.78095, "reflectance", 0.275154515, "2016-05-22 12:23:29"),
    "files/ref.asd": (374.6853, "reflectance", 0.02737892, "None"),
    "gps/ww00045.asd": (1931.44708, "reflectance", 0.0496544804, "2022-04-21 12:51:28"),
    "gps/ww00046.asd": (1949.4775, "reflectance", 0.0501180145, "2022-04-21 12:51:31"),
    "gps/ww00100.asd": (2334.86732, "reflectance", 0.0597207192, "2022-04-21 13:09:12"),
    "vendor_pairs/ribb00001.asd": (31435.806, "reflectance", 0.974415287, "2018-08-08 10:03:28"),
    "vendor_pairs/ribb00003.asd": (2222.46889, "reflectance", 0.0688898405, "2018-08-08 10:05:48"),
    "vendor_pairs/Irrad00001.asd": (27700.2182, "irradiance", 0.6491744, "2016-06-05 07:26:15"),
    "vendor_pairs/Irrad00150.asd": (40867.6698, "irradiance", 0.9577631, "2016-06-05 08:43:36"),
    "vendor_pairs/IrradExp00003.asd": (43676.6781, "reflectance", 0.998325109, "2016-06-05 09:43:01"),
    "vendor_pairs/ConProbe00001.asd": (16325.129, "reflectance", 0.999938257, "2016-06-06 06:28:07"),
    "vendor_pairs/SampleA00001.asd": (9857.85361, "reflectance", 0.596868481, "2016-06-06 06:49:46"),
}


def at_550(table, quantity):
    return table[quantity][0, table.schema.axes["wavelength"].values.index(550)]


def stored_at_550(spectrum, values=None):
    return (spectrum.values if values is None else values)[spectrum.wavelengths_nm == 550][0]


@pytest.mark.parametrize("name", REAL_FILES)
def test_each_real_file_gives_its_known_values(real_data, name):
    counts, quantity, result, saved = REAL_FILES[name]
    path = real_data / "asd" / name
    assert at_550(process(path, quantity="counts").table, "counts") == pytest.approx(counts, rel=1e-8)
    assert at_550(process(path, quantity=quantity).table, quantity) == pytest.approx(result, rel=1e-7)
    assert str(read_spectrum(path).saved) == saved
    if name != "files/ref.asd":  # Another maker's program wrote its later blocks in a layout of its own.
        parse_tail(read_spectrum(path))


def test_real_calibration_files_give_their_known_values(real_data):
    known = {
        "abs23221.ref": 0.991046965,
        "bse23221.ref": 0.988907218,
        "lmp23221.ill": 0.0929569826,
        "ni23221.raw": 21046.0605,
        "8i23221.raw": 18023.9922,
    }
    for name, value in known.items():
        spectrum = read_spectrum(real_data / "asd/calibration/handheld2" / name)
        assert stored_at_550(spectrum) == pytest.approx(value, rel=1e-8)
    assert spectrum.ranging.integration_ms == 272


def test_the_later_blocks_of_real_files(real_data):
    signed = parse_tail(read_spectrum(real_data / "asd/files/v8sample00001.asd"))
    assert signed.signed_by
    assert len(signed.constituents) == len(signed.audit) == 1
    assert signed.dependent_variables == {"Dep1": 1, "Dep2": 2, "Dep3": 3}
    for name, panel in (("v7sample00005.asd", 0.988634646), ("44231B009-1-FW300000.asd", 0.990785062)):
        spectrum = read_spectrum(real_data / "asd/files" / name)
        curve = parse_tail(spectrum).calibration["panel"]
        assert stored_at_550(spectrum, curve.values) == pytest.approx(panel, rel=1e-8)


def test_real_zones_positions_and_settings(real_data):
    zones_h = {"files/44231B009-1-FW300000": 8, "files/v8sample00001": -6, "files/soil": 12, "gps/ww00045": 2}
    spectra = {name: read_spectrum(real_data / "asd" / f"{name}.asd") for name in zones_h}
    assert {name: spectrum.utc_offset_s / 3600 for name, spectrum in spectra.items()} == zones_h
    assert spectra["files/soil"].ranging.integration_ms == 8.5
    assert math.isnan(spectra["files/soil"].latitude)
    assert len(read_spectrum(real_data / "asd/files/sample.asd").values) == 751
    fixes = [read_spectrum(real_data / f"asd/gps/ww{number:05}.asd").gps_utc for number in (45, 100)]
    assert list(map(str, fixes)) == ["10:49:07", "11:06:51"]
    table = process(real_data / "asd/gps").table
    np.testing.assert_allclose(table["latitude"][[0, 2]], [48.250907, 48 + 15.0456 / 60], atol=1e-6)
    np.testing.assert_allclose(table["longitude"][[0, 2]], [11.709875, 11 + 42.5791 / 60], atol=1e-6)
    np.testing.assert_allclose(table["altitude"][[0, 2]], [475.4, 478.1])


@pytest.mark.parametrize("version", range(2, 9))
@pytest.mark.parametrize("value_type", ["<f4", "<i2", "<f8"])
def test_a_description_before_the_reference_leaves_it_aligned(version, value_type):
    reference = np.arange(1000, 3151)
    content = asd_bytes(flat(500), reference, version=version, value_type=value_type, description=b"seven b")
    spectrum = parse_binary(content, "leaf")
    np.testing.assert_array_equal(spectrum.reference, reference)
    assert (spectrum.version, spectrum.values[0], parse_tail(spectrum).calibration) == (version, 500, {})


def test_a_southern_and_western_position():
    spectrum = parse_binary(asd_bytes(flat(1), gps=(-3330.0, 7045.0, 12.0)), "coast")
    assert (spectrum.latitude, spectrum.longitude, spectrum.altitude_m) == (-33.5, -70.75, 12)


@pytest.mark.parametrize(("size", "part"), [(300, "header"), (5000, "spectrum"), (20_000, "reference")])
def test_a_file_cut_short_says_where(size, part):
    with pytest.raises(PhoticError, match=f"leaf is cut short within its {part}"):
        parse_binary(asd_bytes(flat(1), flat(2))[:size], "leaf")


def test_damaged_files_give_a_row_or_a_clear_error(real_data, tmp_path):
    generator = random.Random(0)
    names = ("files/v8sample00001.asd", "files/v7sample00000.asd", "vendor_pairs/Irrad00001.asd.irr.txt")
    originals = [(real_data / "asd" / name).read_bytes() for name in names]
    for number in range(240):
        content = bytearray(originals[number % 3])
        for start in generator.choices([160, 330, 400, 1500, 17_690, 34_920, 35_000], k=3):
            for _ in range(8):
                content[start + generator.randrange(60)] = generator.choice(
                    [0, 255, generator.randrange(256)]
                )
        (tmp_path / "a.asd").write_bytes(
            content[: generator.choice([None, generator.randrange(len(content))])]
        )
        with contextlib.suppress(PhoticError):
            quantity = ("reflectance", "radiance", "irradiance")[number % 3]
            assert len(process(tmp_path / "a.asd", quantity=quantity).table) >= 1
        with contextlib.suppress(PhoticError):
            parse_tail(read_spectrum(tmp_path / "a.asd"))
