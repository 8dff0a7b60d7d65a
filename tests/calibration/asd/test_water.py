import numpy as np
import pytest

from photic.calibration.asd.water import (
    PhycocyaninSettings,
    Rrs,
    WaterSettings,
    remote_sensing_reflectance,
)
from photic.errors import PhoticError
from photic.formats.asd.rho_table import look_up_rho

NM = np.arange(400.0, 951)


def rrs(sky=0.02, **settings):
    """Under an irradiance of 1."""
    one = np.ones(len(NM))
    return remote_sensing_reflectance(
        NM, 1e-5 * NM, sky * one, 0.1 * one / np.pi, 0.1 * one, WaterSettings(**settings)
    )


def test_rho_follows_the_wind_only_under_a_clear_sky():
    assert (rrs().rho, rrs(rho=0.02).rho, rrs(sky=0.06, wind_m_s=10).rho) == (0.028, 0.02, 0.0256)
    assert rrs(wind_m_s=10).rho == pytest.approx(0.0256 + 0.0039 + 0.0034)
    np.testing.assert_allclose(rrs().per_sr, 1e-5 * NM - 0.028 * 0.02)


def test_each_offset_meets_its_own_condition():
    assert rrs(offset="nir").per_sr[NM == 895] == pytest.approx(0, abs=1e-15)
    similar = rrs(offset="similarity").per_sr
    assert similar[NM == 720] == pytest.approx(2.35 * similar[NM == 780])


def test_mobleys_table(real_data):
    table = real_data / "asd/water/rhoTable_AO1999.txt"
    found = [look_up_rho(table, wind, 30) for wind in (0, 4, 5, 6, 10)]
    assert found == pytest.approx([0.0256, 0.0276, 0.0283, 0.0290, 0.0336])
    with pytest.raises(PhoticError, match="does not reach 20 m/s"):
        look_up_rho(table, 20, 30)


def indices(red, edge, infrared=0.001):
    per_sr = np.select([NM < 690, NM < 730], [red, edge], infrared)
    return Rrs(per_sr, 0, 0, is_water=True).indices(NM, PhycocyaninSettings())


def test_clear_water_never_gives_more_chlorophyll_than_green_water():
    chlorophyll = [indices(0.01, edge)[0]["chlorophyll"] for edge in np.linspace(0.001, 0.02, 20)]
    assert chlorophyll == sorted(chlorophyll)
    assert indices(0.01, 0.001)[1] == {"low_ndci"}


def test_reflectances_outside_the_formulas_give_no_number():
    found, flags = indices(-0.001, 0.001)
    assert np.isnan([found["ndci"], found["chlorophyll"], found["phycocyanin"]]).all()
    assert flags == {"negative_rrs", "no_phycocyanin"}
    mud, flags = indices(0.05, 0.052, infrared=0.043)
    assert (flags, np.isnan(mud["phycocyanin"])) == ({"no_phycocyanin"}, True)


def test_a_thicker_scum_never_reads_lower_and_gives_a_lower_bound():
    found = [indices(0.01, 0.04, infrared) for infrared in np.linspace(0.005, 0.2, 80)]
    phycocyanin = [each["phycocyanin"] for each, _ in found]
    assert phycocyanin == sorted(phycocyanin)
    assert (found[0][1], found[-1][1]) == (set(), {"lower_bound"})
    at_709 = 0.727 + (backscatter := 1.61 * 0.12 / (0.082 - 0.6 * 0.12))
    a_pc = (4 * at_709 - backscatter - 0.281) / 0.84 - 0.24 * (4 * at_709 - backscatter - 0.401) / 0.68
    assert phycocyanin[-1] == pytest.approx(a_pc / 0.0095)
