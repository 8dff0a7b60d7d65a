import re
from dataclasses import replace

import numpy as np
import pytest
import spectral.io.envi as spy
from scipy.ndimage import gaussian_filter, zoom

from photic import core
from photic.instruments.specim.registration import fill_holes
from photic.simulators.specim.core import SimulatedCore
from photic.simulators.specim.optics import SWIR, VNIR, write_data_set
from tests.core_support import load, save
from tests.core_warps import core_halves, fenix_halves, median_error_px


@pytest.fixture(autouse=True)
def _no_picture(monkeypatch):
    monkeypatch.setattr("photic.instruments.specim.fuse._draw", lambda *_: None)


def test_ten_warps_of_the_real_fenix_cube_are_undone_whatever_the_sign(real_data, tmp_path):
    halves = fenix_halves(real_data)
    assert max(median_error_px(tmp_path, halves, 2, seed, is_inverted=seed % 2) for seed in range(10)) < 0.6


def test_ten_warps_of_the_real_core_are_undone_whatever_the_sign(real_data, tmp_path):
    """On a strip; benchmarks/core_accuracy.py takes the whole width."""
    halves = core_halves(real_data, slice(500, 640))
    assert max(median_error_px(tmp_path, halves, 3, seed, is_inverted=seed % 2) for seed in range(10)) < 0.5


@pytest.mark.parametrize("is_turned", [False, True])
def test_two_simulated_cameras_are_joined_in_tiles(tmp_path, monkeypatch, is_turned):
    monkeypatch.setattr("photic.instruments.specim.fusion_tiles.TILE_LINES", 50)
    truth, swir_optics = SimulatedCore(60), replace(SWIR, offset_mm=(-9.3, 0.8))
    vnir, swir = (
        write_data_set(tmp_path / "v", VNIR, truth),
        write_data_set(tmp_path / "s", swir_optics, truth, 150),
    )
    if is_turned:
        for data in swir.parent.glob("*.raw"):
            np.fromfile(data, "u2").reshape(-1, 128, 48)[::-1, :, ::-1].tofile(data)
    fusion = core.fuse(
        vnir,
        swir,
        tmp_path / "fused",
        vnir_options=core.ScanOptions(mm_per_line=0.25, core_top_line=9),
        swir_options=core.ScanOptions(mm_per_line=0.5, direction="up" if is_turned else "down"),
    )
    assert (len(fusion.tiles), fusion.tiles["correlation"].min() > 0.9) == (3, True)
    assert fusion.notes == ["The SWIR is mirrored, and was flipped."] * is_turned
    nm = np.array(spy.open(fusion.files[0]).bands.centers)
    np.testing.assert_array_equal(nm, [*VNIR.wavelengths_nm[VNIR.wavelengths_nm < 970], *SWIR.wavelengths_nm])
    layout = core.open_scan(tmp_path / "fused").layout
    assert (layout.mm_per_line, layout.core_top_line, layout.transect) == (0.5, 4, (16, 32))

    lines, samples = np.mgrid[:120, :48]
    places = np.stack([lines, samples]) + load(tmp_path / "fused/flow.hdr").transpose(2, 0, 1)
    seen_mm = swir_optics.looks_at(*(np.reshape([149, 47], (2, 1, 1)) - places if is_turned else places))
    errors_px = np.hypot(*(seen_mm - 0.5 * (np.stack([lines, samples]) + 0.5))) / 0.5
    assert (np.percentile(errors_px[:, 6:-6], [50, 90]) < [0.25, 0.5]).all()
    expected = truth.reflectance(0.5 * lines.ravel() + 0.25, 0.5 * samples.ravel() + 0.25, nm).T.reshape(
        120, 48, -1
    )
    assert np.nanmedian(abs(load(fusion.files[0]) / expected - 1), axis=(0, 1))[3:-2].max() < 0.015


def test_tiles_follow_a_scale_that_is_a_tenth_off(tmp_path, monkeypatch):
    monkeypatch.setattr("photic.instruments.specim.fusion_tiles.TILE_LINES", 100)
    monkeypatch.setattr("photic.instruments.specim.fusion_tiles._SEARCH_LINES", 100)
    texture = 0.3 + 0.1 * gaussian_filter(np.random.default_rng(0).normal(size=(700, 40, 1)), 2).astype("f4")
    vnir = save(tmp_path / "v.hdr", texture.repeat(2, axis=2), wavelength=[500, 510])
    swir = save(tmp_path / "s.hdr", zoom(texture, (1.1, 1, 1)).repeat(2, axis=2), wavelength=[1500, 1510])
    tiles = core.fuse(vnir, swir, tmp_path / "fused", scale=(1, 1), mirror=False).tiles
    np.testing.assert_allclose(tiles["down_px"], 0.1 * (tiles["first_line"] + 50), atol=1)


def test_a_swir_scan_that_ends_early_is_reported(tmp_path):
    texture = 0.3 + 0.1 * gaussian_filter(np.random.default_rng(0).normal(size=(100, 40, 1)), 2).astype("f4")
    vnir = save(tmp_path / "v.hdr", texture.repeat(2, axis=2), wavelength=[500, 510])
    swir = save(tmp_path / "s.hdr", texture[:50].repeat(2, axis=2), wavelength=[1500, 1510])
    fusion = core.fuse(vnir, swir, tmp_path / "fused", scale=(1, 1), mirror=False)
    assert re.match(r"The SWIR saw only (49|50|51)%", fusion.notes[0])
    fused = load(fusion.files[0])
    np.testing.assert_array_equal(fused[..., :2], load(vnir))
    assert (np.isnan(fused[52:, :, 2:]).all(), np.isnan(fused[2:48, 2:-2]).any()) == (True, False)


def test_holes_take_their_nearest_neighbours_value():
    image = np.arange(6, dtype="f4").repeat(3).reshape(6, 3, 1)
    image[1:3] = image[5] = np.nan
    assert fill_holes(image)[..., 0].tolist() == [[value] * 3 for value in (0, 0, 3, 3, 4, 4)]


def test_unrelated_scans_are_reported_and_a_swap_is_refused(tmp_path, photic):
    random = np.random.default_rng(0)
    first, second = (
        save(
            tmp_path / f"{nm}.hdr",
            random.random((80, 60, 1), "f4") * np.ones(3, "f4"),
            wavelength=[nm, nm + 5, nm + 10],
        )
        for nm in (500, 1200)
    )
    assert "1 of 1 tiles match poorly" in photic("core", "fuse", first, second, "-o", tmp_path / "out").err
    swapped = photic("core", "fuse", second, first, "-o", tmp_path / "out")
    assert (swapped.status, "shorter wavelengths first" in swapped.err) == (2, True)
