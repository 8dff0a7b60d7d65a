import numpy as np
import pytest

from photic.asd import read_spectrum
from photic.dsp.splice import correct_splices

NM = np.arange(350.0, 2501)
METHODS = ["parabolic", "multiplicative", "additive"]


def stepped(joins_nm, level=0.4):
    return (level + 1e-5 * NM * level) * np.select([joins_nm[0] >= NM, joins_nm[1] < NM], [0.93, 1.06], 1)


def reference(spectrum, s1, s2, method):
    y = dict(zip(NM, spectrum, strict=True))
    a, b, c = (np.mean([y[first + n] for n in range(3)]) for first in (s1 + 1, s2 - 2, s2 + 1))

    def corrected(w):
        if method == "additive":
            return y[w] + (y[s1 + 1] - y[s1]) * (w <= s1) + (y[s2] - y[s2 + 1]) * (w > s2)
        if method == "multiplicative":
            return y[w] * (y[s1 + 1] / y[s1] if w <= s1 else y[s2] / y[s2 + 1] if w > s2 else 1)
        if 675 <= w <= s1:
            return y[w] * (1 + ((w - 675) / (s1 - 675)) ** 2 * (a - y[s1]) / y[s1])
        return y[w] * (1 + ((w - 1975) / (s2 - 1975)) ** 2 * (b - c) / c * (s2 < w <= 1975))

    return [corrected(w) for w in NM]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("joins_nm", [(1000, 1800), (1000, 1830), (975, 1770)])
def test_one_spectrum_is_corrected_at_its_own_joins(method, joins_nm):
    spectra = stepped(joins_nm)[None].copy()
    assert not correct_splices(spectra, NM, joins_nm, method).any()
    np.testing.assert_allclose(spectra[0], reference(stepped(joins_nm), *joins_nm, method), rtol=1e-12)
    assert np.abs(np.diff(spectra[0])).max() < 1e-3


@pytest.mark.parametrize("method", METHODS)
def test_a_dark_target_is_neither_amplified_nor_made_negative(method):
    noisy = np.abs(np.random.default_rng(0).normal(0.002, 0.001, (200, len(NM))))
    lopsided = np.where(NM <= 1000, 0.002, 0.02)
    spectra = np.vstack([noisy, lopsided, 0 * NM, np.nan * NM])
    corrected = spectra.copy()
    assert correct_splices(corrected, NM, (1000, 1800), method).all()
    np.testing.assert_array_equal(corrected, spectra)


def test_an_additive_step_never_takes_the_dark_blue_of_a_leaf_below_zero():
    leaf = np.select([NM < 700, NM <= 1000], [0.02, 0.5], 0.45)[None]
    assert correct_splices(leaf, NM, (1000, 1800), "additive").all()
    assert leaf.min() == 0.02


def test_a_real_join_in_the_water_vapour_band_is_left_alone(real_data):
    spectrum = read_spectrum(real_data / "asd/vendor_pairs/ribb00003.asd")
    before = spectrum.values / spectrum.reference
    after = before[None].copy()
    assert correct_splices(after, NM, spectrum.joins_nm, "parabolic").all()
    np.testing.assert_array_equal(after[0, NM > 1000], before[NM > 1000])
    assert after[0, NM == 1000] == pytest.approx(before[(NM > 1000) & (NM < 1004)].mean())
