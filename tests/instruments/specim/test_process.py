import tracemalloc

import numpy as np
import pytest
import spectral.io.envi as spy
from scipy.io import netcdf_file

from photic import core
from photic.errors import PhoticError
from photic.pipelines.specim.scan import CRACK_OR_LINER, DRAWN, SATURATED
from photic.simulators.specim.core import SimulatedCore
from photic.simulators.specim.optics import SWIR, VNIR, write_data_set
from tests.core_support import (
    CORE_NM,
    CORE_OFFSET,
    load,
    read_profile,
    real_core,
    real_core_parts,
    save,
    save_capture,
)

NM = 400.0 + 10 * np.arange(40)


@pytest.fixture(autouse=True)
def _no_picture(request, monkeypatch):
    """Drawing takes most of a small job's time, so only the tests on real scans draw."""
    if "real_data" not in request.fixturenames:
        monkeypatch.setattr("photic.instruments.specim.overview.Overview.draw", lambda *_: None)


def flat(level, lines=4, samples=30, bands=40):
    return np.full((lines, samples, bands), level, np.uint16)


def test_normalisation_equals_hsitools_on_the_real_core(real_data, tmp_path, photic):
    parts = real_core_parts(real_data)
    assert [part.mean(dtype=float) for part in parts] == pytest.approx([849.637703, 328.456381, 3159.092416])
    scan = save_capture(tmp_path / "core", *parts, wavelength=CORE_NM)
    refused = photic("core", "process", scan, "-o", tmp_path / "out")
    assert (refused.status, "--reference-offset (0 to 113)" in refused.err) == (1, True)

    done = photic("core", "process", scan, "-o", tmp_path / "out", "--reference-offset", CORE_OFFSET)
    assert (done.status, "saturated in parts of 2 bands" in done.err) == (0, True)
    assert "only part of the transect: rabd_590_665_730 (" in done.err
    values = np.array(spy.open(tmp_path / "out/reflectance.hdr").open_memmap())
    assert (values.mean(dtype=float), values[40, 600, 0], (values < 0).sum()) == pytest.approx(
        (0.1817461, 0.1211441, 1)
    )
    theirs = real_core(real_data, "REFLECTANCE_CORE_XYZ_ROI_1")
    np.testing.assert_allclose(values[6:74, 860:1195].clip(0), theirs, atol=1e-6, rtol=0)
    is_saturated = (parts[2] == 4095).any(axis=0)[CORE_OFFSET : CORE_OFFSET + 1199]
    np.testing.assert_array_equal(load(tmp_path / "out/bad_pixels.hdr")[0], is_saturated)
    profile = read_profile(tmp_path / "out/profile.csv")
    assert "depth_mm" not in profile
    np.testing.assert_allclose(profile["rmean"], values[:, 399:800, :6].mean(axis=(1, 2)), rtol=0.08)
    assert (tmp_path / "out/overview.png").read_bytes().startswith(b"\x89PNG")


def test_reflectance_and_indices_of_the_real_fx10_frames(real_data, tmp_path):
    folder, parts = real_data / "specim/fx10_ice", []
    for name in ("capture", "black", "white"):
        with netcdf_file(folder / f"{name}.nc", mmap=False) as file:
            parts.append(file.variables[name][:].astype("u2"))
    assert [part.mean() for part in parts] == pytest.approx([1216.298970, 273.924462, 2042.054297])
    nm = np.loadtxt(folder / "wavelengths.csv", delimiter=",", skiprows=1)[:, 1]
    core.process(
        save_capture(tmp_path / "ice", *parts, wavelength=nm), tmp_path, core.ScanOptions(smoothing=False)
    )
    values, maps = load(tmp_path / "reflectance.hdr"), spy.open(tmp_path / "maps.hdr")
    assert (values.mean(dtype=float), values[0, 512, 200]) == pytest.approx((0.4886122, 0.6047761))
    pixel = dict(zip(maps.metadata["band names"], maps.read_pixel(0, 512), strict=True))
    found = pixel["rabd_590_665_730"], pixel["raba_590_730"], pixel["ratio_590_690"]
    assert found == pytest.approx((0.9956571, -0.6129474, 1.0756512), abs=1e-5)


def test_a_real_reflectance_cube_is_scaled_and_a_real_panel_applied(real_data, tmp_path):
    core.process(real_data / "specim/fenix_rock", tmp_path / "rock")
    values, stored = load(tmp_path / "rock/reflectance.hdr"), load(real_data / "specim/fenix_rock/image.hdr")
    assert values[0, 10, 20] == pytest.approx(0.1960937)
    np.testing.assert_array_equal(np.isnan(values), stored == 0)
    tile = save_capture(
        tmp_path / "tile", *(flat(n, bands=3) for n in (3000, 200, 3000)), wavelength=[500, 1000, 2200]
    )
    scan = core.open_scan(tile, core.ScanOptions(panel=real_data / "specim/panel/R90.txt"))
    assert scan.clean_reflectance(0, 1)[0, :, 0] == pytest.approx([0.954179, 0.941735, 0.897384])


def test_a_white_at_another_exposure_brings_its_own_dark(tmp_path):
    scan = save_capture(tmp_path / "a", flat(1300), flat(300), flat(4095), wavelength=NM, tint=20)
    with pytest.raises(PhoticError, match="saturated in 100%"):
        core.open_scan(scan)
    short = save_capture(tmp_path / "a_WR_1", None, flat(250, 100), flat(2750, 100), wavelength=NM, tint=5)
    values = core.open_scan(scan, core.ScanOptions(white=short, panel=0.99)).clean_reflectance(0, 4)
    np.testing.assert_allclose(values, 1000 / 2500 * 5 / 20 * 0.99, rtol=1e-6)


@pytest.mark.parametrize(
    ("dark", "white", "message"),
    [
        (None, flat(3000), "its dark reference is missing. Put DARKREF_a.hdr"),
        (flat(200), None, "its white reference is missing. Put WHITEREF_a.hdr"),
        (None, None, "its dark reference is missing"),
        (flat(200), flat(3000, bands=20), "has 30 samples and 20 bands, but the scan has 30 and 40"),
        (flat(200, samples=15), flat(3000), "has 15 samples and 40 bands"),
        (flat(3000), flat(200), "hardly brighter than the dark"),
    ],
)
def test_bad_references_get_a_message(tmp_path, photic, dark, white, message):
    outcome = photic(
        "core", "process", save_capture(tmp_path / "a", flat(900), dark, white), "-o", tmp_path / "out"
    )
    assert (outcome.status, message in outcome.err, (tmp_path / "out").exists()) == (1, True, False)


def test_darks_at_the_end_of_the_scans_own_file_are_used(tmp_path):
    counts = np.concatenate([flat(1200), flat(200, 2)])
    scan = core.open_scan(save_capture(tmp_path / "a", counts, None, flat(4200), autodarkstartline=4))
    assert scan.cube.lines == 4
    np.testing.assert_allclose(scan.clean_reflectance(0, 4), 0.25)


def test_a_scan_of_nothing_but_lost_lines_gives_nan(tmp_path):
    core.process(save_capture(tmp_path / "a", flat(0), flat(200), flat(3000), wavelength=NM), tmp_path)
    assert np.isnan(load(tmp_path / "reflectance.hdr")).all()
    assert (read_profile(tmp_path / "profile.csv")["flags"] & 1).all()


def test_a_short_data_file_gets_a_message(tmp_path, photic):
    scan = save_capture(tmp_path / "a", flat(900), flat(200), flat(3000))
    with (scan / "capture/a.raw").open("r+b") as file:
        file.truncate(5000)
    outcome = photic("core", "process", scan, "-o", tmp_path / "out")
    assert (outcome.status, "a.raw is short: it holds 2 of the 4 lines" in outcome.err) == (1, True)


def test_an_input_is_never_overwritten(tmp_path, photic):
    before = save(tmp_path / "reflectance.hdr", np.full((4, 30, 40), 0.3, "f4"), wavelength=NM).read_bytes()
    assert photic("core", "process", tmp_path, "-o", tmp_path).status == 2
    assert (tmp_path / "reflectance.hdr").read_bytes() == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["reflectance.hdr", "reflectance.raw"]


def test_noisy_bands_liner_and_cracks_are_found_and_no_layer_is_masked(tmp_path):
    truth = SimulatedCore(50)
    outcome = core.process(write_data_set(tmp_path / "a", VNIR, truth), tmp_path, transforms=["absorbance"])
    assert "Removed 3 noisy or empty bands: 400-415 nm." in outcome.notes
    depth_mm, across_mm = np.broadcast_arrays(*VNIR.looks_at(np.arange(200)[:, None], np.arange(96)))
    is_masked, is_crack = (
        load(tmp_path / "mask.hdr")[..., 0] == CRACK_OR_LINER,
        truth.is_crack(depth_mm, across_mm),
    )
    assert is_masked[truth.is_liner(across_mm)].all()
    assert is_masked[is_crack].mean() > 0.8
    assert is_masked[~is_crack & ~truth.is_liner(across_mm)].mean() < 0.01
    expected = truth.reflectance(depth_mm[3], across_mm[3], VNIR.wavelengths_nm[3:]).T
    assert np.median(abs(load(tmp_path / "absorbance.hdr")[3] + np.log10(expected))) < 0.004


def test_a_dead_pixel_is_mended_and_costs_no_column(tmp_path):
    scan = core.open_scan(write_data_set(tmp_path / "a", SWIR, SimulatedCore(5)))
    assert np.argwhere(scan.calibration.is_bad[:126]).tolist() == [[20, 24]]
    values = scan.clean_reflectance(0, 10)[:, :, 24]
    np.testing.assert_allclose(values[:, 20], values[:, [19, 21]].mean(axis=1), rtol=1e-6)


def test_saturated_and_drawn_pixels_stay_out_also_when_the_results_are_read_again(tmp_path):
    counts, drawn = flat(1200), np.zeros((4, 30, 1), "u1")
    counts[1, 12, 7], counts[2, 13], drawn[2, 13] = 4095, 1300, 255
    scan = save_capture(tmp_path / "a", counts, flat(200), flat(3200), wavelength=NM)
    core.process(scan, tmp_path / "first", core.ScanOptions(mask=save(tmp_path / "drawn.hdr", drawn)))
    core.process(tmp_path / "first", tmp_path / "again")
    for folder in (tmp_path / "first", tmp_path / "again"):
        mask, profile = load(folder / "mask.hdr")[..., 0], read_profile(folder / "profile.csv")
        assert (mask[1, 12] & SATURATED, mask[2, 13], np.count_nonzero(mask)) == (SATURATED, DRAWN, 2)
        np.testing.assert_allclose(profile["rmean"], 1 / 3, rtol=1e-6)
        assert profile["valid"] == pytest.approx([1, 0.9, 0.9, 1])


@pytest.mark.parametrize(
    ("words", "depths_mm"),
    [
        ("--mm-per-line 0.5 --core-top-line 1", [-0.5, 0, 0.5, 1]),
        ("--speed-mm-s 10 --direction UP", [0.6, 0.4, 0.2, 0]),
        ("--scan-length-mm 8 --top-depth-mm 100", [100, 102, 104, 106]),
        ("--ruler 1 30 3 20 --direction up --core-top-line 2", [10, 5, 0, -5]),
    ],
)
def test_depth_follows_the_users_scale_top_and_direction(tmp_path, photic, words, depths_mm):
    counts = flat(1200)
    counts[:, :4] = 700
    scan = save_capture(tmp_path / "a", counts, flat(200), flat(2200), wavelength=NM, fps=50)
    assert photic("core", "process", scan, "-o", tmp_path, "--transect", 0, 4, *words.split()).status == 0
    profile = read_profile(tmp_path / "profile.csv")
    assert profile["depth_mm"].tolist() == depths_mm
    np.testing.assert_allclose(profile["rmean"], np.where(np.array(depths_mm) < 0, np.nan, 0.25), rtol=1e-6)


@pytest.mark.parametrize(("bottom", "depths_mm"), [(None, [3, 2, 1, 0]), (2, [2, 1, 0, -1])])
def test_results_that_are_said_to_run_the_other_way_keep_the_core(tmp_path, bottom, depths_mm):
    scan = save_capture(tmp_path / "a", flat(1200), flat(200), flat(2200), wavelength=NM)
    core.process(scan, tmp_path / "down", core.ScanOptions(mm_per_line=1, core_bottom_line=bottom))
    core.process(tmp_path / "down", tmp_path / "up", core.ScanOptions(direction="up"))
    profile = read_profile(tmp_path / "up/profile.csv")
    assert profile["depth_mm"].tolist() == depths_mm
    np.testing.assert_allclose(profile["rmean"], np.where(np.array(depths_mm) < 0, np.nan, 0.5))


def test_a_mean_of_lines_leaves_out_lost_ones_and_hides_no_saturation(tmp_path):
    counts, drawn = flat(1200), np.zeros((4, 30, 1), "u1")
    counts[1], counts[2], counts[0, 5, 7], drawn[2, 9] = 0, 1700, 4095, 1
    scan = save_capture(tmp_path / "a", counts, flat(200), flat(2200), wavelength=NM)
    opened = core.open_scan(scan, core.ScanOptions(mask=save(tmp_path / "drawn.hdr", drawn)))
    expected = np.full((40, 30), (0.25 * 0.5 + 0.75) / 1.25)
    expected[7, 5] = expected[:, 9] = np.nan
    np.testing.assert_allclose(opened.mean_reflectance({0: 0.25, 1: 1, 2: 1}), expected, rtol=1e-6)
    assert np.isnan(opened.mean_reflectance({1: 1})).all()


def test_counts_are_not_taken_for_reflectance_where_a_line_is_lost(tmp_path):
    counts = flat(900).astype("f4")
    counts[2] = 0
    with pytest.raises(PhoticError, match="holds counts"):
        core.open_scan(save(tmp_path / "a.hdr", counts, wavelength=NM))


def test_micrometres_without_a_unit_are_not_taken_for_nanometres(tmp_path):
    scan = core.open_scan(save(tmp_path / "a.hdr", np.full((4, 30, 40), 0.3, "f4"), wavelength=NM / 1000))
    np.testing.assert_allclose(scan.wavelengths_nm, NM)


def test_blocks_on_several_threads_give_the_same_files(tmp_path, monkeypatch):
    scan, files = write_data_set(tmp_path / "a", SWIR, SimulatedCore(20)), []
    for block_values in (10**7, 10**4):
        monkeypatch.setattr("photic.formats.envi._BLOCK_VALUES", block_values)
        core.process(scan, tmp_path / "out", transforms=["continuum_removed", "absorbance_d2"])
        files.append({path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()})
    assert files[0] == files[1]


@pytest.mark.parametrize(
    "words",
    [
        "--transect 20 31",
        "--transect 5 5",
        "--core-top-line 4",
        "--mm-per-line 0",
        "--index rabd_1",
        "--transform x",
        "--mm-per-line 1 --speed-mm-s 1",
        "--core-top-line 2 --core-bottom-line 1",
        "--panel 95",
        "--direction left",
    ],
)
def test_options_that_cannot_hold_are_refused(tmp_path, photic, words):
    scan = save_capture(tmp_path / "a", flat(900), flat(200), flat(3000), wavelength=NM)
    outcome = photic("core", "process", scan, "-o", tmp_path / "out", *words.split())
    assert outcome.status in (1, 2)
    assert (len(outcome.err.splitlines()), (tmp_path / "out").exists()) == (1, False)


def test_a_campaign_equals_the_plain_command_and_clears_what_a_killed_run_left(tmp_path, photic):
    loose = save_capture(tmp_path / "a", flat(900), flat(200), flat(3000), wavelength=NM) / "capture"
    (tmp_path / "all/a").mkdir(parents=True)
    (tmp_path / "all/a/.reflectance.raw.0badf00d.partial").touch()
    photic("core", "process", loose / "a.hdr", "-o", tmp_path / "one", "--mm-per-line", 2)
    words = ["core", "process", *loose.iterdir(), "-o", tmp_path / "all/{name}", "--mm-per-line", 2]
    assert "1 done" in photic(*words).err
    plain, each = ({f.name: f.read_bytes() for f in (tmp_path / to).iterdir()} for to in ("one", "all/a"))
    assert each == plain
    assert b"none was removed as noisy" in each["profile_warnings.txt"]
    assert "1 skipped" in photic(*words).err


def test_dark_lines_an_unused_panel_and_stale_cubes_are_reported(tmp_path):
    pixels = flat(900)
    pixels[2] = 220
    scan = save_capture(tmp_path / "a", pixels, flat(200), flat(3000), wavelength=NM)
    options, out = core.ScanOptions(core_top_line=1, panel=0.9), tmp_path / "out"
    assert "1 lines have over half of the transect masked" in str(core.process(scan, out, options).notes)
    assert "not renewed: reflectance.hdr" in str(core.process(scan, out, cubes=False).notes)
    assert "panel was not applied" in str(core.process(out, tmp_path / "again", options).notes)


def test_memory_does_not_grow_with_the_core(tmp_path, monkeypatch):
    monkeypatch.setattr("photic.formats.envi._BLOCK_VALUES", 100_000)
    monkeypatch.setattr("photic.instruments.specim.overview._MOST_ROWS", 100)
    monkeypatch.setattr("photic.instruments.specim.blocks._MOST_THREADS", 1)
    peaks = []
    for lines in (200, 200, 1600):
        parts = (flat(level, count, 200) for level, count in ((900, lines), (200, 4), (3000, 4)))
        scan = save_capture(tmp_path / f"a{len(peaks)}", *parts, wavelength=NM)
        tracemalloc.start()
        core.process(scan, tmp_path / "out")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < peaks[1] + 3e6  # The longer scan's reflectance is 45 MB larger.
