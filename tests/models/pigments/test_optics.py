from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import nnls

from photic.dsp.resample import gaussian_band_matrix
from photic.errors import PhoticError
from photic.models.pigments import hplc, laws, optics
from photic.models.pigments.estimates import Flag
from photic.models.pigments.published import Published
from photic.models.pigments.spectra import VISIBLE_NM, Spectra
from photic.models.pigments.split import ANCHORS_NM, split
from tests.pigments_support import ACS_NM, made_up_match_ups, stacked_constraints_reference, with_exponential


@pytest.mark.parametrize("level", [0.0, 0.1, 7.3])
def test_a_flat_spectrum_has_a_line_height_of_zero_and_no_chlorophyll(level):
    flat = Spectra(ACS_NM, np.full((1, len(ACS_NM)), level), "ap", "acs")
    for spectra in (flat, Spectra(VISIBLE_NM, np.full((1, 301), level))):
        assert optics.line_height(spectra)[0] == 0
        found = Published().predict(spectra)
        assert np.isnan(found.values).all()
        assert found.flags[0] & Flag.NO_SIGNAL


def test_the_line_height_ignores_a_sloping_baseline():
    values = 0.3 - 2e-4 * ACS_NM + 0.01 * (np.abs(ACS_NM - 676) < 10)
    assert optics.line_height(Spectra(ACS_NM, values[None]))[0] == pytest.approx(0.01)


def test_unsmoothing_undoes_most_of_a_meters_blur():
    fine_nm = np.arange(350.0, 800)
    peak = np.exp(-0.5 * ((fine_nm - 676) / 12) ** 2)
    blurred = Spectra(ACS_NM, peak[None] @ gaussian_band_matrix(fine_nm, ACS_NM, 16.7), "ap", "acs")
    truth = np.interp(ACS_NM, fine_nm, peak)
    assert np.abs(blurred.values - truth).max() > 0.12
    assert np.abs(blurred.unsmoothed().values - truth).max() < 0.05


def test_the_decomposition_equals_scipy_with_and_without_weights():
    spectra = with_exponential(made_up_match_ups(6).spectra, quantity="ap")
    basis = optics.gaussian_basis(VISIBLE_NM, "chase", True)
    deviations = np.random.default_rng(0).uniform(0.5, 2, spectra.values.shape)
    for given, weights in (
        (None, np.ones_like(deviations)),
        (Spectra(VISIBLE_NM, deviations), 1 / deviations),
    ):
        expected = [
            nnls(basis * w[:, None], row * w)[0] for row, w in zip(spectra.values, weights, strict=True)
        ]
        np.testing.assert_allclose(
            np.column_stack(optics.decompose(spectra, "chase", given)), expected, atol=1e-10
        )


def test_narrow_gaps_are_bridged_and_wide_ones_give_no_result():
    values = np.repeat(made_up_match_ups(1).spectra.values, 4, axis=0)
    values[1, 100:103], values[2, 100:130], values[3, 180] = np.nan, np.nan, -1e-4
    found = Published().predict(Spectra(VISIBLE_NM, values))
    np.testing.assert_allclose(found.values[1], found.values[0], rtol=0.01)
    assert np.isnan(found.values[2]).all()
    problems = found.flags ^ int(Flag.PUBLISHED_COEFFICIENTS)
    assert problems.tolist() == [0, Flag.BRIDGED_BANDS, Flag.MISSING_BANDS, Flag.NEGATIVE_ABSORPTION]


def test_stacked_constraints_equal_the_plain_search():
    aph = made_up_match_ups(8).spectra
    anw = with_exponential(aph, np.geomspace(0.3, 6, 8)[:, None], np.linspace(0.008, 0.022, 8)[:, None])
    found = split(anw)
    assert (found.solutions > 0).sum() >= 5
    for row, anchors in enumerate(anw.at(ANCHORS_NM)):
        count, other = stacked_constraints_reference(anchors, VISIBLE_NM)
        assert found.solutions[row] == count
        ours = [found.high[row], found.aph.values[row], found.low[row]]
        np.testing.assert_allclose(anw.values[row] - ours, other, rtol=1e-8)


@pytest.mark.parametrize(("quantity", "method"), [("anw", "stacked"), ("ap", "stacked"), ("ap", "gaussian")])
def test_a_split_comes_nearer_to_the_phytoplankton_than_no_split(quantity, method):
    aph, share = made_up_match_ups(10).spectra, 0.9 if quantity == "anw" else 0.3
    found = split(with_exponential(aph, share, 0.011, quantity), method).aph
    assert np.median(np.abs(found.values[:, 43] / aph.values[:, 43] - 1)) < 0.6 * share


def test_particulate_spectra_that_were_zeroed_at_700_nm_are_still_split():
    ap = with_exponential(made_up_match_ups(10).spectra, 0.3, 0.011, "ap")
    assert (split(replace(ap, values=ap.values - ap.values[:, -1:])).solutions > 0).all()


def test_senseless_spectra_have_no_split():
    values = np.array([0, -1, np.nan, np.inf, 1])[:, None] * np.ones(301)
    for quantity in ("ap", "anw"):
        assert np.isnan(split(Spectra(VISIBLE_NM, values, quantity)).aph.values).all()


def test_bricaud_gives_the_published_spectrum_for_the_line_heights_chlorophyll():
    height = (2 / 157) ** (1 / 1.22)
    aph = split(Spectra(optics.LINE_NM, np.array([[0, height, 0]]), "anw"), "bricaud").aph
    assert aph.at(np.array([412.0]))[0, 0] == pytest.approx(0.0323 * 2 ** (1 - 0.286))


def test_published_coefficients_refuse_spectra_that_they_are_not_for():
    anw = with_exponential(made_up_match_ups(1).spectra)
    with pytest.raises(PhoticError, match="not for a_t-w"):
        Published(chlorophyll="gaussian").predict(anw)
    with pytest.raises(PhoticError, match="needs bands at 650, 676 nm"):
        Published().predict(Spectra(VISIBLE_NM[:200], anw.values[:, :200], "anw"))


def test_fits_recover_their_laws():
    tchla = np.geomspace(0.05, 20, 50)
    np.testing.assert_allclose(laws.fit_power_law(tchla, 0.4 * tchla**1.1), [0.4, 1.1], rtol=1e-4)
    np.testing.assert_allclose(laws.fit_log_law(tchla, 0.4 * tchla**1.1), [0.4, 1.1])
    with_holes = np.array([np.where(tchla > 1, 3 * tchla**0.5, np.nan), 0 * tchla, tchla == tchla[0]])
    np.testing.assert_allclose(laws.fit_log_law(tchla, with_holes).T, [[3, 0.5], [np.nan] * 2, [np.nan] * 2])
    parameters = laws.THREE_COMPONENT["brewin2010"]
    sizes = laws.three_component(tchla, parameters)
    np.testing.assert_allclose(sizes[:, 1:].sum(axis=1), tchla)
    np.testing.assert_allclose(laws.fit_three_component(sizes), parameters, rtol=1e-3)
    pigments = dict(made_up_match_ups().pigments)
    pigments["tchla"] = sum(w * pigments[name] for w, name in enumerate(hplc.DIAGNOSTIC, 1))
    np.testing.assert_allclose(hplc.fit_diagnostic_weights(pigments), range(1, 8))
