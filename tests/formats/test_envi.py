import json
import random
import tracemalloc
import zipfile

import numpy as np
import pytest
import spectral.io.envi as spy

from photic.errors import PhoticError
from photic.formats.calibration_pack import read_bad_pixels, read_wavelengths
from photic.formats.envi import DATA_TYPES, cube_of, open_cube, write_cube
from photic.formats.envi_header import format_header, parse_header
from photic.formats.lumo import open_capture
from tests.core_support import load, save, save_capture

PLAIN = "ENVI\nsamples = 2\nlines = 1\nbands = 3\ninterleave = bil\ndata type = 12\n"


def cube_from(text, tmp_path):
    return cube_of(parse_header(text, "x.hdr"), tmp_path / "x.hdr")


@pytest.mark.parametrize(
    ("name", "shape", "extremes", "mean", "pixel", "ends_nm"),
    [
        ("fenix_rock/image.hdr", (38, 23, 450), (0, 26742), 16566.95, 12851, (378.19, 2503.73)),
        (
            "fenix_calibration/Radiometric_8x2_1x1.dat",
            (1, 384, 363),
            (0.0020899656, 6.145058),
            0.1066917,
            0.2098345,
            (379.87, 2503.73),
        ),
        (
            "envi_other/corn-kernel-hyperspectral.hdr",
            (31, 43, 580),
            (0, 2887),
            601.543934,
            13,
            (366.551, 1048.421),
        ),
    ],
)
def test_real_cubes_give_their_known_values(real_data, name, shape, extremes, mean, pixel, ends_nm):
    values, cube = load(real_data / "specim" / name), open_cube(real_data / "specim" / name)
    assert values.shape == shape
    found = (
        values.min(),
        values.max(),
        values.mean(dtype=float),
        values[0, 10, 20],
        *cube.wavelengths_nm[[0, -1]],
    )
    assert found == pytest.approx((*extremes, mean, pixel, *ends_nm), rel=1e-6)


def test_a_real_cube_without_wavelengths(real_data):
    path = real_data / "specim/envi_other/toy.hdr"
    values = load(path)
    assert open_cube(path).wavelengths_nm is None
    assert (values.shape, values.max(), values[100, 75].tolist()) == (
        (167, 150, 4),
        11386,
        [1605, 1899, 1876, 2830],
    )
    assert values.mean() == pytest.approx(2004.949770)


def test_real_headers_without_data(real_data, photic):
    def info(name):
        return json.loads(photic("core", "info", real_data / "specim" / name, "--json").out)

    lumo = info("lumo_fx10e/gras_ia10")
    keys = ("samples", "bands", "lines", "exposure_ms", "rate_hz", "lost_lines", "dark", "stored_lines")
    assert [lumo[key] for key in keys] == [1024, 448, 921, [15], 50, 0, None, None]
    assert (len(lumo["wavelengths"]), lumo["wavelengths"][-1], open_cube(lumo["white"]).lines) == (
        448,
        1004.52,
        100,
    )
    assert len(open_cube(lumo["header"]).header.fields) == 35
    hyspex = info("envi_other/HySpexNIR.hdr")
    assert [hyspex[key] for key in ("lines", "samples", "bands", "header_offset")] == [13, 384, 288, 2662400]
    assert (hyspex["wavelengths"][0], hyspex["wavelengths"][-1]) == (954.982492, 2511.034771)


def test_two_detectors_have_an_exposure_each(real_data):
    rock = open_cube(real_data / "specim/fenix_rock/image.hdr")
    assert rock.exposure_ms[[0, 173, 174, 449]].tolist() == [18, 18, 4.4558, 4.4558]
    other = open_cube(real_data / "specim/fenix_calibration/Radiometric_8x2_1x1.hdr")
    assert other.exposure_ms[[86, 87]].tolist() == [28, 7.9992]
    assert other.header.numbers("binning").tolist() == [8, 2]
    assert other.header.number("scb temperature channel4") == 22.23


def test_a_header_as_untidy_as_they_come(tmp_path):
    text = (
        "ENVI\r\n; samples = 9\r\ndescription = { a = b\\c\r\n bands = 7 }\r\n\r\nSamples   = 2\r\n"
        "lines= 1\r\n"
        "bands = 3\r\nsensor type =\r\ninterleave = BIL\r\ndata type = 12\r\nerrors = none\r\ntint = 1,5\r\n"
        "acquisition date = 31-01-2020\r\nWavelength = { \r\n 400.5\r\n; note\r\n, 401.5\r\n, 402.5\r\n}\r\n"
    )
    cube = cube_from(text, tmp_path)
    assert (cube.samples, cube.bands, cube.offset, cube.dtype, cube.interleave) == (2, 3, 0, "<u2", "bil")
    assert (cube.wavelengths_nm.tolist(), cube.exposure_ms[0]) == ([400.5, 401.5, 402.5], 1.5)


@pytest.mark.parametrize(
    "listed",
    [
        "{400,5, 401,25, 402,75}",
        "{400,5,401,25,402,75}",
        "{\n400,5,\n401,25,\n402,75\n}",
        "{400,5; 401,25; 402,75}",
        "{400.5,401.25,402.75,}",
        "{0.4005, 0.40125, 0.40275}\nwavelength units = Micrometers",
    ],
)
def test_the_one_reading_of_a_list_that_fits_is_taken(tmp_path, listed):
    assert cube_from(f"{PLAIN}wavelength = {listed}", tmp_path).wavelengths_nm == pytest.approx(
        [400.5, 401.25, 402.75]
    )


@pytest.mark.parametrize(
    "listed", ["{400.5, 401.5}", "{400, 401, 402, 403, 404, 405}", "{400,401,402,403,404,405}"]
)
def test_a_list_that_fits_no_way_is_named(tmp_path, listed):
    with pytest.raises(PhoticError, match=r"'wavelength' lists \d values where there should be 3"):
        _ = cube_from(f"{PLAIN}wavelength = {listed}", tmp_path).wavelengths_nm


@pytest.mark.parametrize("interleave", ["bil", "bsq", "bip"])
@pytest.mark.parametrize("code", DATA_TYPES)
def test_every_type_and_interleave_big_endian_after_an_offset(tmp_path, code, interleave):
    pixels = np.arange(60).reshape(5, 4, 3).astype(">" + DATA_TYPES[code])
    order = {"bil": (0, 2, 1), "bsq": (2, 0, 1), "bip": (0, 1, 2)}[interleave]
    (tmp_path / "x.raw").write_bytes(b"skip me" + pixels.transpose(order).tobytes())
    (tmp_path / "x.hdr").write_text(
        f"ENVI\nsamples=4\nlines=5\nbands=3\ninterleave={interleave}\ndata type={code}\n"
        "byte order=1\nheader offset=7"
    )
    np.testing.assert_array_equal(open_cube(tmp_path / "x.hdr").read(2, 4).transpose(0, 2, 1), pixels[2:4])


@pytest.mark.parametrize(
    ("header", "data"),
    [("x.hdr", "x.dat"), ("x.hdr", "x.img"), ("x.hdr", "x"), ("x.bil.hdr", "x.bil"), ("X.HDR", "x.RAW")],
)
def test_either_file_leads_to_the_other(tmp_path, header, data):
    (tmp_path / header).write_text(PLAIN)
    (tmp_path / data).write_bytes(np.arange(6, dtype="<u2").tobytes())
    assert [load(tmp_path / name).sum() for name in (header, data)] == [15, 15]


def test_lines_past_4_gib_are_read_in_bounded_memory(tmp_path):
    (tmp_path / "x.hdr").write_text("ENVI\nsamples=1024\nlines=5001\nbands=448\ninterleave=bil\ndata type=12")
    with (tmp_path / "x.raw").open("wb") as file:
        file.seek(5000 * 1024 * 448 * 2)
        file.write(np.full((448, 1024), 7, "<u2").tobytes())
    tracemalloc.start()
    cube = open_cube(tmp_path / "x.hdr")
    cube.check_complete()
    last_two = cube.read(4999, 5001)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert last_two.mean(axis=(1, 2)).tolist() == [0, 7]
    assert peak_bytes < 4e6


def test_spectral_python_opens_what_is_written_and_text_stays_text(tmp_path):
    lines = np.random.default_rng(0).random((4, 9, 5), np.float32)
    write_cube(
        tmp_path / "x.hdr", lines, {"wavelength": 400.5 + np.arange(9), "sensor type": "a}\nlines = 9\n{"}
    )
    image = spy.open(tmp_path / "x.hdr")
    np.testing.assert_array_equal(image.open_memmap(), lines.transpose(0, 2, 1))
    assert (image.bands.centers[1], open_cube(tmp_path / "x.hdr").lines) == (401.5, 4)


def test_a_header_survives_rewriting():
    header = parse_header(PLAIN + "description = {a, b\nc}\nwavelength = {1,5, 2,5}\n", "x")
    assert parse_header(format_header(header.rewritable()).decode(), "x").fields == header.fields


def test_damaged_headers_give_messages(tmp_path):
    chance = random.Random(0)
    text = PLAIN + "byte order = 0\ntint1 = 2\nvimg1 = {1, 3}\nwavelength = {400.5,\n401.5, 402.5}\n"
    refused = 0
    for _ in range(600):
        at = chance.randrange(len(text))
        damage = chance.choice(["", "{", "}", "=", "-", "\n", "nan", "e999", "9" * 30, ",", "\0"])
        try:
            cube = cube_from(text[:at] + damage + text[at + chance.randrange(4) :], tmp_path)
            assert all(
                values is None or len(values) == cube.bands
                for values in (cube.wavelengths_nm, cube.exposure_ms)
            )
        except PhoticError:
            refused += 1
    assert 100 < refused < 600


def test_lumos_log_tells_of_dropped_lines(tmp_path):
    pixels = np.ones((2, 2, 2), "u2")
    folder = save_capture(tmp_path / "a", pixels, pixels, pixels, errors=["recover"])
    assert open_capture(folder).unplaced_lines() is None
    (folder / "capture/a.log").write_text(
        "Lumo - Dropped Frame Log\n2 dropped frame incidents, 17 dropped frames\n"
    )
    assert open_capture(folder).unplaced_lines() == 17


def test_a_calibration_pack_gives_wavelengths_and_bad_pixels(tmp_path):
    bad = save(tmp_path / "map.hdr", np.eye(3, 2, dtype="u2")[None])
    with zipfile.ZipFile(tmp_path / "a.scp", "w") as pack:
        pack.writestr("spectral/wlcal2b.wls", "400.5\t2.6\r\n403.1\t2.6\r\n")
        pack.write(bad, "bpr/bprmap.hdr")
        pack.write(bad.with_suffix(".raw"), "bpr/bprmap.bpr")
    assert read_wavelengths(tmp_path / "a.scp", 2).tolist() == [400.5, 403.1]
    np.testing.assert_array_equal(read_bad_pixels(tmp_path / "a.scp"), np.eye(2, 3))
    with pytest.raises(PhoticError, match="binning of 4"):
        read_wavelengths(tmp_path / "a.scp", 4)


def test_a_cubes_blocks_can_be_kept(tmp_path, monkeypatch):
    monkeypatch.setattr("photic.formats.envi._BLOCK_VALUES", 24)
    lines = np.arange(60, dtype="u2").reshape(5, 3, 4)
    write_cube(tmp_path / "x.hdr", lines)
    np.testing.assert_array_equal(np.concatenate(list(open_cube(tmp_path / "x.hdr").blocks())), lines)
