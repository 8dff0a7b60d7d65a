"""A simulated station's data folder, as the first release stored it. Every later version must open it."""

import logging
import shutil
from pathlib import Path

import pytest

import photic
from photic.formats.hdf5 import read_hdf5
from photic.instruments.processor import Processor
from photic.instruments.results import find_stores

V1 = Path(__file__).parent / "fixtures" / "v1"


@pytest.mark.parametrize("kept", ["results", "journal"])
def test_the_results_open_and_the_journal_replays(tmp_path, kept):
    left_out = shutil.ignore_patterns(*{"results", "journal"} - {kept})
    data = shutil.copytree(V1 / "station", tmp_path / "data", ignore=left_out)
    particles, spectra = (photic.open_results(data, topic) for topic in ("pfsa.particles", "acs.spectra"))
    assert (particles.sizes["time"], (particles.label == "Cyanophyta").sum(), spectra.sizes["time"]) == (
        210,
        9,
        6,
    )
    assert [particles.dop.mean(), spectra.c.mean()] == pytest.approx([0.41984, 0.6597], abs=1e-4)


def test_a_station_resumes_from_the_stored_state(caplog):
    with caplog.at_level(logging.WARNING):
        for store in find_stores(V1 / "station").values():
            checkpoint = store.segments()[-1].checkpoint()
            assert Processor(store, checkpoint).checkpoint().pipeline_state
    assert not caplog.records


def test_an_exported_table_opens():
    assert read_hdf5(V1 / "table.h5")["c"].mean() == pytest.approx(0.6597, abs=1e-4)
