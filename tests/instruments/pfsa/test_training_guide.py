"""Record, train, classify and report, by the guide's own commands, on one real station."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from photic.errors import PhoticError
from photic.formats.fcs import read_fcs
from photic.formats.hdf5 import read_hdf5
from photic.instruments.pfsa.classifying import classify
from photic.instruments.pfsa.cultures import gather
from photic.instruments.pfsa.reporting import report
from photic.instruments.pfsa.taxonomy import Classes
from photic.models.particles.classifier import load_classifier
from photic.simulators.pfsa.bench import bench
from photic.simulators.pfsa.head import Head
from photic.simulators.pfsa.kinds import concentrations
from photic.simulators.pfsa.sampler import Replay
from tests import guide
from tests.station import running_station, stored

GUIDE = "pfsa-training.md"
DIRT = "PS 0.5 um"
FLASKS = {
    "beads": ({"PS 2 um": 1}, 10_000),
    "blank": ({DIRT: 1}, 2000),
    "flask-1": ({"Microcystis": 9, DIRT: 1}, 20_000),
    "flask-2": ({"Scenedesmus": 1}, 20_000),
    "flask-3": ({"Chlorella": 1}, 20_000),
    "flask-4": ({"Silica 18 um": 1}, 20_000),
    "pond": ({"Microcystis": 6, "Scenedesmus": 1, "Chlorella": 1, "Silica 18 um": 2}, 10_000),
    "scum": ({"Microcystis": 1}, 500_000),
}
SHORTER = {
    "--particles 5000": "--particles 800",
    "blank --seconds 60": "blank --seconds 2",
    "--seconds 60": "--seconds 4",
    "pfsa train": "pfsa train --epochs 6",
}


def test_the_guide_from_flasks_to_a_report(photic, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in zip(("taxonomy.csv", "microscopy.csv"), guide.blocks(GUIDE, "csv"), strict=True):
        Path(name).write_text(text, "utf-8")
    commands = [*map(" ".join, guide.commands(GUIDE)), "send pfsa sample scum --seconds 0.5"]
    with bench(tmp_path) as devices:
        settings = {key: value for key, value in devices.settings.items() if key not in ("model", "beads")}
        settings["pump"] |= {"continuous": False, "flush_s": 0.3}
        with running_station(tmp_path, {"pfsa": settings}):
            for command in commands:
                for long, short in SHORTER.items():
                    command = command.replace(long, short)
                words = command.split()
                if words[0] == "send" and (flask := next(filter(FLASKS.get, words), None)):
                    devices.head.water = lambda _, flask=flask: concentrations(*FLASKS[flask])
                guide.run(photic, [*words, *["--station", "data"] * (words[0] == "send")])
            devices.sampler.signal = clean_water(devices.head)
            guide.run(photic, ["send", "pfsa", "sample", "clean", "--seconds", "0.5", "--station", "data"])
    check_models()
    check_report()
    check_particles()
    exec(
        guide.blocks(GUIDE, "python")[0].replace('"two.h5")', '"two.h5", recipe=pfsa.Recipe(max_epochs=2))'),
        {},
    )
    assert load_classifier("two.h5").classes == ("colonies", "green")


def clean_water(head):
    """A short loop of known noise. Fresh noise would cross the threshold in about one run of fifty."""
    twin = Head(lambda _: concentrations({}, 0), head.setup)
    twin.skip(head.position)  # The baselines drift.
    return Replay(twin.read(10_000))


def check_models():
    phyla, species = load_classifier("phyla.h5"), load_classifier("species.h5")
    assert phyla.classes == ("Cyanophyta", "Chlorophyta", "Other SPM")
    assert species.classes == ("Microcystis", "Scenedesmus", "other species", "sediment")
    assert (species.manifest.non_algal, species.simulated, species.conditions["pump_rpm"]) == (
        ("sediment",),
        True,
        50,
    )
    scores = pl.read_csv("phyla-report/scores.csv")
    assert scores["trial"].unique(maintain_order=True).to_list() == ["PFEC, 38 features", "PAC, 6 means"]
    assert scores["recall"].min() > 0.8
    assert {path.name for path in Path("phyla-report").glob("*.png")} == {
        "confusion.png",
        "scores.png",
        "features.png",
    }
    look_alikes = gather(["data"], [], "pfec", Classes()).look_alikes
    assert 30 < look_alikes["Microcystis"] < 130
    assert look_alikes["Scenedesmus"] < 10


def check_report():
    pond = pl.read_csv("survey/shares.csv")
    assert pond["sample"].unique().to_list() == ["pond"]
    np.testing.assert_allclose(pond["share"], [0.6, 0.2, 0.2, 0], atol=0.07)
    np.testing.assert_allclose(pond["algal_share"][:2], [0.75, 0.25], atol=0.06)
    assert pond["per_ml"].sum() == pytest.approx(10_000, rel=0.15)
    assert pl.read_csv("survey/agreement.csv")["mean_error"][0] < 6
    pond, scum, clean = report("data", "phyla.h5", "again", beads="beads.h5").samples
    assert pond.per_ml == pytest.approx(20_000, rel=0.15)
    assert "lower_bound" in scum.flags
    assert 40_000 < scum.per_ml < 100_000
    assert np.isnan(scum.class_per_ml).all()
    with pytest.raises(PhoticError, match="'scum' was too dense to count"):
        gather([("Microcystis", "data#scum"), "data#flask-2"], [], "pfec", Classes())
    assert clean.class_per_ml.tolist() == [0, 0, 0, 0]


def check_particles():
    """The swapped-in model gave the pond's particles, live, the labels that `classify` gives them."""
    live = stored("data", "pfsa.particles")
    live = live.take(live.names("sample_name") == "pond")
    classify("pond.fcs", "phyla.h5", "pond.csv")
    assert pl.read_csv("pond.csv")["label"].to_list() == live.names("label").tolist()
    assert np.mean(read_fcs("pond.fcs").names("label") == "Microcystis") == pytest.approx(0.55, abs=0.1)
    assert classify("data", "phyla.h5", "all.h5").counts.sum() == len(stored("data", "pfsa.particles"))
    assert "given_label" not in read_hdf5(Path("all.h5")).schema  # Most of them passed before any model.
