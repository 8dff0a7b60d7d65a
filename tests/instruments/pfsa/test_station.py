"""One real station, and docs/pfsa.md followed with its data."""

import re
import shutil
import tomllib

import numpy as np
import polars as pl
import pytest

from photic.daemon.alerts.rules import Health, resolve_rules
from photic.dsp.pulse_names import FEATURE_NAMES, FLAG_NAMES
from photic.errors import PhoticError
from photic.formats.fcs import read_fcs
from photic.formats.segment import SegmentFile
from photic.instruments.pfsa.instrument import Pfsa
from photic.instruments.pfsa.particles import Sample
from photic.instruments.pfsa.recordings import Recording
from photic.models.particles.classifier import load_classifier
from photic.models.particles.training import fit_classifier
from photic.pipelines.pfsa.detection import Detection
from photic.pipelines.pfsa.settings import PfsaSettings
from photic.pipelines.pfsa.summaries import Flag
from photic.settings import validate
from photic.simulators.pfsa.bench import bench
from tests import guide
from tests.station import running_station, stored
from tests.support import assert_tables_equal

GUIDE = "pfsa.md"


def wait_for_rows(station, count, accept=lambda message: True):
    with station.subscribe("pfsa.intervals") as messages:
        while count:
            count -= bool(accept(next(messages)))


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    """A station that met an overflow, a bad model and a good one."""
    folder = tmp_path_factory.mktemp("lake")
    with bench(folder) as devices:
        settings = {**devices.settings, "interval_s": 0.5}
        with running_station(folder, {"pfsa": settings}) as station:
            wait_for_rows(station, 2)
            devices.sampler.overflow()
            wait_for_rows(station, 2)
            particles = station.results("pfsa.particles")
            rows = np.column_stack([particles[name] for name in FEATURE_NAMES])
            rows = np.tile(rows[np.isfinite(rows).all(axis=1)], (3, 1))
            labels = np.where(rows[:, 0] > np.median(rows[:, 0]), "bright", "dim")
            fit_classifier(rows, labels, FEATURE_NAMES, simulated=True, max_epochs=3).save(
                folder / "new-model.h5"
            )
            (folder / "torn.h5").write_bytes((folder / "new-model.h5").read_bytes()[:5000])
            with pytest.raises(PhoticError, match=r"torn\.h5"):
                station.send("pfsa", "model", folder / "torn.h5")
            swapped = station.send("pfsa", "model", folder / "new-model.h5")
            assert sorted(swapped["labels"]) == ["bright", "dim", "unknown"]
            wait_for_rows(station, 2, lambda message: message.table.schema.attrs["model"] == swapped["model"])
    return folder, settings


def test_an_overflow_is_a_gap_and_a_swap_loses_nothing(lake):
    folder, settings = lake
    particles, intervals, events = (
        stored(folder / "data", f"pfsa.{n}") for n in ("particles", "intervals", "events")
    )
    assert events["event"][events["lost"] > 0].tolist() == ["overflow"]
    assert intervals.flagged("gap").sum() == 1
    assert len(particles) == intervals["pulses"].sum() == np.nansum(intervals["counts"]) > 100
    assert np.all(np.diff(particles["start_sample"]) > 0)
    assert events["time"][0] < particles["time"][0] < particles["time"][-1] < events["time"][-1]
    ids = [load_classifier(path).id for path in (settings["model"], folder / "new-model.h5")]
    assert list(dict.fromkeys(particles.names("model"))) == ids


def test_only_the_segments_that_hold_a_sample_are_read_for_it(lake, monkeypatch):
    recording, streams, read = Recording(lake[0] / "data"), [], SegmentFile.parts
    monkeypatch.setattr(
        SegmentFile, "parts", lambda file, stream: streams.append(stream) or read(file, stream)
    )
    assert (list(recording.particles([Sample("pond", 1)])), streams) == ([], [])
    between_samples = recording.particles([Sample("", 0)])
    assert sum(len(piece.table) for piece in between_samples) == len(
        stored(lake[0] / "data", "pfsa.particles")
    )


def test_reprocess_gives_what_was_stored_live(lake, photic, tmp_path):
    data = lake[0] / "data"
    assert photic("reprocess", data, "-o", tmp_path / "again").status == 0
    for topic in ("pfsa.particles", "pfsa.intervals", "pfsa.events"):
        assert_tables_equal(stored(tmp_path / "again", topic), stored(data, topic))
    refused = photic("reprocess", data, "-o", tmp_path / "other", "--set", "pfsa.detection.threshold_sigma=8")
    assert "before the journal" in refused.err


def test_the_guide_works_as_written(lake, photic, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(lake[0] / "data", "lake")
    shutil.copy(lake[0] / "new-model.h5", ".")
    names = {}
    for block in guide.blocks(GUIDE, "python"):
        exec(block, names)
    for words in guide.commands(GUIDE):
        if words[0] not in ("demo", "send"):  # The station above stands for those.
            guide.run(photic, words)
    assert len(pl.read_csv("particles.csv")) == names["found"].pulses
    assert names["found"].pulses == pytest.approx(len(names["water"].truth.kind), rel=0.1)
    assert len(read_fcs("particles.fcs")) == len(stored("lake", "pfsa.particles"))
    assert set(stored("relabelled", "pfsa.particles").names("label")) <= {"bright", "dim", "unknown"}
    least, alerts = (tomllib.loads(block) for block in guide.blocks(GUIDE, "toml"))
    bare = Pfsa(validate(PfsaSettings, least["instruments"]["pfsa"], where="the guide"))
    with pytest.raises(PhoticError, match="needs a classifier"):
        resolve_rules(alerts["alerts"], Health(), {"pfsa": bare}, tmp_path, "the guide")


def test_every_preset_and_health_alert_names_a_real_column(lake, tmp_path):
    instrument = Pfsa(validate(PfsaSettings, lake[1], where="the bench"))
    extra = {
        "cyanobacteria_concentration": {"above": 5000},
        "cyanobacteria_cells": {"cells_per_particle": 30},
    }
    names = [*instrument.alert_presets(), *instrument.health_alerts()]
    tables = [{"preset": name, **extra.get(name, {})} for name in names]
    assert len(resolve_rules(tables, Health(), {"pfsa": instrument}, tmp_path, "alerts")) == 7


def test_a_file_is_labelled_by_a_simulator_s_model_only_if_it_is_simulated(
    lake, photic, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    exec(guide.blocks(GUIDE, "python")[0], {})
    command = [
        "pfsa",
        "process",
        "signal.npy",
        "--calibration",
        "A.csv",
        "--model",
        lake[1]["model"],
        "-o",
        "out.csv",
    ]
    assert "--simulated" in photic(*command, "--rate", 200_000).err
    assert "made with lowpass_hz" in photic(*command, "--rate", 100_000, "--simulated").err
    assert photic(*command, "--rate", 200_000, "--simulated").status == 0
    assert pl.read_csv("out.csv")["label"].mode().to_list() == ["Chlorophyta"]


def test_the_template_and_the_reference_hold_every_setting_and_flag(tmp_path):
    (tmp_path / "analyser.h5").touch()
    table = tomllib.loads(Pfsa.template)["instruments"]["pfsa"]
    assert table.pop("kind") == "pfsa"
    assert validate(PfsaSettings, table, where="the template", base=tmp_path).detection == Detection()
    reference = (guide.DOCS / "pfsa-reference.md").read_text(encoding="utf-8")
    assert [
        key for key in [*PfsaSettings.model_fields, *Detection.model_fields] if f"`{key}`" not in reference
    ] == []
    flags = [
        (str(1 << bit), name) for names in (FLAG_NAMES, Flag.__members__) for bit, name in enumerate(names)
    ]
    assert re.findall(r"(?m)^\| (\d+) \| `(\w+)`", reference) == flags


def test_an_exported_table_gets_the_labels_that_it_had_live(lake, photic, tmp_path):
    particles = stored(lake[0] / "data", "pfsa.particles")
    assert (
        photic("export", lake[0] / "data", "--topic", "pfsa.particles", "-o", tmp_path / "all.csv").status
        == 0
    )
    again = photic(
        "pfsa", "classify", tmp_path / "all.csv", "--model", lake[1]["model"], "-o", tmp_path / "out.csv"
    )
    assert again.status == 0, again.err
    is_first_model = particles["model"] == 0
    assert pl.read_csv(tmp_path / "out.csv")["label"].filter(is_first_model).to_list() == list(
        particles.names("label")[is_first_model]
    )
