"""Each kernel against the published equations, written plainly, on real spectra."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from photic import acs
from photic.calibration.acs import gap
from photic.calibration.acs.corrections import ScatteringCorrection, water_coefficients
from photic.calibration.acs.counts import external_temperature_c, internal_temperature_c
from photic.dsp.acs_spectra import SCATTERING_METHODS, exceeds, survey_channels, trimmed_moments
from photic.formats.acs.device import A, C


@pytest.fixture(scope="module")
def sn138(real_data):
    folder = real_data / "acs/sn138"
    device = folder / "acs138_cspp_20140703.dev"
    return lambda **options: acs.read(folder / "20150809_075841.optaa_cspp.log", device=device, **options)


def grid(table, name="a"):
    return np.array(table.schema[name].axes[0].values)


def test_thermistors():
    internal_c = internal_temperature_c(np.array([47575, 0, 59192, 65535]))
    np.testing.assert_allclose(internal_c, [17.91, np.nan, np.nan, np.nan], atol=0.005)
    assert external_temperature_c(np.array([31460], np.uint16)) == pytest.approx(22.14, abs=0.005)


def test_the_coefficients_are_the_makers(real_data):
    nm, psi_t, psi_s_c, psi_s_a = np.loadtxt(real_data / "acs/TS4.cor").T
    np.testing.assert_allclose(water_coefficients(nm, A), [psi_t, psi_s_a], atol=6e-7)
    np.testing.assert_allclose(water_coefficients(nm, C), [psi_t, psi_s_c], atol=6e-7)
    assert (water_coefficients(np.array([398.0])) == water_coefficients(np.array([400.0]))).all()


def test_temperature_and_salinity_as_ooi_corrects_them(sn138, real_data):
    table = sn138(corrections="temperature,salinity", temperature_c=10, salinity=33)
    assert table["a"][0, list(grid(table)).index(714.2)] == pytest.approx(0.391636, abs=1e-6)
    ooi = json.loads((real_data / "acs/sn138/20150809_075841.optaa_cspp.proc.json").read_text())
    # OOI used 54 C here by mistake; a colder calibration gives the same difference.
    table = sn138(
        corrections="temperature,salinity",
        temperature_c=ooi["external_temp"][0] - 17.7,
        tcal_c=0,
        salinity=33,
    )
    np.testing.assert_allclose(table["a"][0], ooi["apd_ts"][0][1:-1], atol=2e-5)


def test_the_gap_is_found_where_the_spacing_rule_misses_it(sn138):
    measured, found = sn138(corrections="none"), sn138()
    assert gap.index_by_spacing(np.array([grid(measured), grid(measured, "c")])) == 40
    assert set(found["gap_index"]) == {41}
    assert [found["gap_a"][0], found["gap_c"][0]] == pytest.approx([0.011044, -0.001912], abs=3e-6)
    told = sn138(gap_index=40)
    assert [told["gap_a"][0], told["gap_c"][0]] == pytest.approx([0.000949, 0.007396], abs=3e-6)


@pytest.mark.parametrize(("method", "below"), [("shift", 0), ("split", -0.5)])
def test_the_water_correction_against_a_plain_one(sn138, method, below):
    measured, table = sn138(corrections="none"), sn138(temperature_c=10, salinity=33, gap_method=method)
    for tube, name, result in ((A, "a", "uncorrected_a"), (C, "c", "c")):
        nm, values = grid(measured, name), measured[name][7].astype(float)
        step = np.polyval(np.polyfit(nm[39:42], values[39:42], 2), nm[42]) - values[42]
        values += step * (below + (np.arange(len(nm)) > 41)) - [10 - 17.7, 33] @ water_coefficients(nm, tube)
        np.testing.assert_allclose(table[result][7], np.interp(grid(table), nm, values), atol=2e-6)


@pytest.mark.parametrize("method", SCATTERING_METHODS)
def test_scattering_corrections(sn138, method):
    table = sn138(temperature_c=10, salinity=33, scattering=method)
    a, c = table["uncorrected_a"][7].astype(float), table["c"][7].astype(float)
    a715, c715 = (np.interp(715, grid(table), values) for values in (a, c))
    true715 = 0.212 * a715**1.135
    expected = {
        "flat": a - a715,
        "fixed": a - 0.14 * (c - a),
        "proportional": a - a715 * (c - a) / (c715 - a715),
        "roettgers_flat": a - (a715 - true715),
        "roettgers_proportional": a - (a715 - true715) * (c / 0.56 - a) / (c715 / 0.56 - a715),
        "blended": a - a715 * (c - a) / (c715 - a715) + true715,
    }
    np.testing.assert_allclose(table["a"][7], expected[method], atol=1e-6)
    assert table.names("corrections")[7].startswith(f"gap+temperature+salinity+{method}_")


def test_without_scattering_the_correction_is_flat_and_says_so():
    a = np.linspace(0.2, -0.01, 8, dtype="f4")[None]
    nm = np.linspace(400, 715, 8)
    corrected, fell_back = ScatteringCorrection(nm, "proportional", 715, 0)(a, a - 0.001)
    np.testing.assert_allclose(corrected, a + 0.01, atol=1e-7)
    assert fell_back.all()
    assert ScatteringCorrection(nm, "roettgers_flat", 715, 0)(a, a)[0][0, -1] == pytest.approx(
        -0.212 * 0.01**1.135, rel=1e-4
    )


def test_residual_temperature_is_the_least_sum_that_a_search_finds(sn138):
    plain = sn138(temperature_c=10, salinity=33)
    fitted = sn138(temperature_c=10, salinity=33, residual_temperature=True)
    nm, tried_c = grid(plain), np.arange(-15, 15, 0.002)
    psi_t = water_coefficients(nm)[0]
    for row in (0, 150, 302):
        a, b = plain["uncorrected_a"][row], plain["c"][row] - plain["uncorrected_a"][row]
        at_715 = np.interp(715, nm, a) - np.interp(715, nm, psi_t) * tried_c
        left = a - np.outer(tried_c, psi_t) - np.outer(at_715, b / np.interp(715, nm, b))
        best = np.abs(left[:, nm >= 710]).sum(axis=1).argmin()
        assert fitted["residual_temperature"][row] == pytest.approx(tried_c[best], abs=0.003)
        np.testing.assert_allclose(fitted["a"][row], left[best], atol=1e-4)
        np.testing.assert_allclose(fitted["c"][row], plain["c"][row] - psi_t * tried_c[best], atol=1e-4)


@given(st.lists(st.integers(3, 300), min_size=1, max_size=3))
def test_bins_keep_what_lies_between_the_percentiles(counts):
    values = np.random.default_rng(0).standard_cauchy((sum(counts), 37)).astype("f4")
    edges = np.cumsum([0, *counts])
    for run, mean, deviation in zip(
        np.split(values, edges[1:-1]), *trimmed_moments(values, edges), strict=True
    ):
        low, high = np.percentile(run.astype(float), [2.5, 97.5], axis=0)
        kept = np.ma.masked_where((run < low - 1e-9) | (run > high + 1e-9), run.astype(float))
        np.testing.assert_allclose(mean, kept.mean(axis=0), atol=1e-5)
        np.testing.assert_allclose(deviation, kept.std(axis=0, ddof=1).filled(np.nan), rtol=1e-4, atol=1e-4)


def test_the_channel_survey_against_plain_comparisons():
    a = np.random.default_rng(0).choice(np.array([-1, -0.001, 0.5, 11, 13, np.nan], "f4"), (50, 84))
    (failed, suspect, not_finite), means = survey_channels(a, 70)
    seen = a[:, :70]
    assert (failed == np.isin(seen, [-1, 13]).sum(axis=1)).all()
    assert (suspect == np.isin(seen, np.float32([-0.001, 11])).sum(axis=1)).all()
    assert (not_finite == np.isnan(a).sum(axis=1)).all()
    np.testing.assert_allclose(means, np.nansum(seen, axis=1) / 70, rtol=1e-5)
    assert (exceeds(a, a[::-1].copy(), 2) == (a > a[::-1])[:, :2].any(axis=1)).all()
