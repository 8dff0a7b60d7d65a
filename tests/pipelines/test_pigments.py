from dataclasses import replace

import numpy as np
import pytest

from photic.errors import PhoticError
from photic.formats.table import TIME, Column, concatenate
from photic.models.pigments.training import fit
from photic.pipelines.pigment_settings import TEMPLATE, PigmentSettings
from photic.pipelines.pigments import PigmentStage
from tests.pigments_support import ACS_NM, made_up_match_ups, with_exponential

TRUTH = made_up_match_ups(30, seed=3, wavelengths_nm=ACS_NM)
ANW = with_exponential(TRUTH.spectra, meter="acs")
CARRIED = {"time": np.arange(30), "depth": np.arange(30.0)}


def stage(quantity="anw", simulated=False, **settings):
    columns = (TIME, Column("depth", "f4", "m"))
    return PigmentStage(
        PigmentSettings(**settings),
        ACS_NM,
        quantity,
        columns,
        prefix="profile_",
        along="depth",
        simulated=simulated,
    )


def test_without_models_it_uses_published_coefficients_and_says_so():
    values = ANW.values.copy()
    values[4] = np.nan
    pigments, sizes = stage(chlorophyll=[100, 1]).process(values, CARRIED)
    np.testing.assert_allclose(pigments["tchla"], 100 * pigments["line_height"], rtol=1e-6)
    np.testing.assert_allclose(sizes["micro"] + sizes["nano"] + sizes["pico"], pigments["tchla"], rtol=1e-6)
    assert np.flatnonzero(sizes.flagged("missing_bands", "retrieval_flags")).tolist() == [4]
    assert sizes.flagged("published_coefficients", "retrieval_flags").all()
    (view,) = sizes.schema.views
    assert (sizes.schema.name, view.kind, view.along) == ("profile_sizes", "profile", "depth")
    assert "published" in view.title


def test_a_model_gives_the_same_rows_in_any_batches(tmp_path):
    fit(made_up_match_ups(), "sizes").save(tmp_path / "sizes.h5")
    live = stage(size_model=tmp_path / "sizes.h5")
    whole = live.process(ANW.values, CARRIED)[1]
    cuts = (slice(0, 1), slice(1, 1), slice(1, 30))
    parts = concatenate([live.process(ANW.values[c], {n: v[c] for n, v in CARRIED.items()})[1] for c in cuts])
    np.testing.assert_allclose(parts["pico_high"], whole["pico_high"], rtol=1e-6)
    assert np.nanmedian(whole["tchla"] / TRUTH.pigments["tchla"]) == pytest.approx(1.15, abs=0.15)
    assert "split to a_ph by stacked, unsmoothed" in whole.schema.attrs["retrieval"]


def test_an_unsuitable_model_is_refused_before_any_data(tmp_path):
    fit(replace(TRUTH, spectra=ANW, simulated=True), "pigments").save(path := tmp_path / "model.h5")
    with pytest.raises(PhoticError, match="simulated"):
        stage(pigment_model=path)
    with pytest.raises(PhoticError, match="cannot be converted"):
        stage("ap", simulated=True, pigment_model=path)
    with pytest.raises(PhoticError, match="model of pigments"):
        stage(simulated=True, size_model=path)


def test_the_template_names_every_setting():
    assert [line.split()[1] for line in TEMPLATE.splitlines()[2:]] == list(PigmentSettings.model_fields)
