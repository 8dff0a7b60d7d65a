"""From the trigger to the preset alerts, in water far too dense to count."""

from functools import cache

import numpy as np
import pytest

from photic.calibration.analyser import AnalyserCalibration
from photic.calibration.beads import fit_beads
from photic.daemon.alerts.rules import Rule
from photic.daemon.alerts.watch import Watch
from photic.instruments.pfsa.alerts import presets
from photic.pipelines.pfsa.assets import Assets
from photic.pipelines.pfsa.settings import PfsaSettings
from photic.pipelines.pfsa.summaries import Reference, Summaries
from photic.pipelines.pfsa.tally import Tally
from tests.models.particles.simulated import count_labels, cultures, fit, measure

SETTINGS = PfsaSettings(digitiser={"driver": "scpi", "address": "-"}, calibration=__file__)
CLASSES = {"Microcystis": "Cyanophyta", "Silica 18 um": "Other SPM"}
INTERVAL_S = 10


@pytest.fixture(scope="module")
def interval():
    """Gives the `intervals` row of water with so many Microcystis and so much silt."""
    model = fit(cultures(CLASSES, 1000, seed=1), CLASSES, max_epochs=4)
    beads = fit_beads(measure(["PS 2 um"], per_ml=10_000, particles=2000)[1], 10_000)
    summaries = Summaries(Assets(SETTINGS, AnalyserCalibration(np.eye(4), {}), model, beads))

    @cache
    def row(bloom, silt):
        water = dict(zip(CLASSES, (bloom, silt), strict=True))
        features, seen = measure(water, per_ml=bloom + silt, seconds=1)
        tally = Tally(seen.pulses, seen.live_s, seen.busy_s, counts=count_labels(model, features))
        tally.levels_v_s[:2] = seen.live_s * np.array([seen.baseline, np.log(seen.noise)])
        return summaries.row(summaries.intervals, tally, Reference(beads.baseline, beads.noise), time=0)

    return row


def alerts_after(preset, rows):
    """Each row repeats for ten minutes, which is too short for "no data"."""
    table = presets(SETTINGS)[preset]
    cells = {"cells_per_particle": 4} if table.get("units") == "cells/mL" else {}
    watch = Watch(Rule(name="bloom", instrument="pfsa", **table, **cells))
    for number, row in enumerate(np.repeat(range(len(rows)), 600 // INTERVAL_S)):
        watch.wait(INTERVAL_S)
        watch.observe(rows[row], number * INTERVAL_S)
    return {alert.level for alert in watch.alerts()}


@pytest.mark.parametrize(
    ("preset", "top"), [("cyanobacteria_share", "dominant"), ("cyanobacteria_cells", "moderate_risk")]
)
def test_a_bloom_raises_the_top_level_and_a_scum_holds_it_or_is_beyond_range(interval, preset, top):
    clear, bloom, scum = (interval(per_ml, 5000) for per_ml in (500, 60_000, 1_000_000))
    assert alerts_after(preset, [clear]) == set()
    assert alerts_after(preset, [clear, bloom]) == {top}
    assert alerts_after(preset, [clear, bloom, scum, scum]) == {top}
    assert alerts_after(preset, [clear, scum]) == alerts_after(preset, [scum]) == {"beyond range"}


def test_silt_does_not_crowd_a_bloom_out_of_the_intervals(interval):
    assert 14_000 < interval(20_000, 50_000)["per_ml"][0, 0] < 22_000
