"""The guide's commands, and every way in which a sample ends, through one real station."""

import os
import re
import shlex
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from photic.calibration.beads import load_beads
from photic.errors import PhoticError
from photic.simulators.pfsa.bench import bench
from photic.simulators.pfsa.head import Setup
from photic.simulators.pfsa.kinds import concentrations
from tests import guide
from tests.station import running_station
from tests.support import wait_until

GUIDE = "pfsa-calibration.md"


class Lab:
    def __init__(self, devices, station):
        self.devices, self.station, self.pump = devices, station, devices.pump

    def pour(self, mixture, per_ml):
        self.devices.head.water = lambda _: concentrations(mixture, per_ml)

    def send(self, command):
        return self.station.send("pfsa", *shlex.split(command))

    def last_sample(self):
        samples = self.station.results("pfsa.samples")
        return {name: values[-1] for name, values in samples.arrays.items()}

    def interrupt_a_sample(self, interruption):
        """Returns the error with which it ends."""
        phases = []
        with ThreadPoolExecutor(1) as pool:
            sample = pool.submit(self.station.send, "pfsa", "sample", "long", on_phase=phases.append)
            wait_until(lambda: "measure" in phases)
            assert self.pump.running
            interruption()
            wait_until(lambda: not self.pump.running, 50)
            return sample.exception()


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lab")
    with bench(folder) as devices:
        settings = {
            **devices.settings,
            "pump": devices.settings["pump"] | {"continuous": False, "flush_s": 0.2},
        }
        del settings["beads"]
        devices.pump.running = True  # As a power cut of the computer alone would leave it.
        with running_station(folder, {"pfsa": settings}) as station:
            assert not devices.pump.running
            yield Lab(devices, station)


def test_beads_of_known_concentration_give_later_samples_theirs(lab):
    lab.pour(["PS 2 um"], 15_000)
    result = lab.send("beads 15000 --particles 1500")
    assert 1500 <= result["particles"] < 5000
    assert load_beads(result["bead_calibration"]).flow_ml_per_s == pytest.approx(
        Setup().flow_ml_per_s, rel=0.1
    )

    with pytest.raises(PhoticError, match=r"not 5,000, so it stays.*use --beads"):
        lab.send("beads 5000 --particles 500")
    assert lab.send("beads 30000 --particles 1000 --check")["error_percent"] == pytest.approx(-50, abs=9)

    lab.pour({"Microcystis": 7, "Navicula": 3}, 10_000)
    result = lab.send("sample '../<b>=1+1' --label pond --volume-ml 1.5")
    sample = lab.last_sample()
    assert (sample["name"], sample["label"], sample["kind"], sample["status"]) == (
        "../<b>=1+1",
        "pond",
        "sample",
        "done",
    )
    assert sample["live_s"] == pytest.approx(1.5 / (0.9 * 50) * 60, abs=0.5)
    assert result["particles_per_ml"] == sample["particles_per_ml"] == pytest.approx(10_000, rel=0.15)
    assert sample["share"][:4].argmax() == lab.station.results("pfsa.samples").schema.axes[
        "class"
    ].values.index("Cyanophyta")
    numbers = lab.station.results("pfsa.particles")["sample"]
    assert np.count_nonzero(numbers == sample["sample"]) == sample["particles"] == result["particles"]
    wait_until(lambda: not lab.pump.running)


def test_the_guide_s_commands_run(lab, photic, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lab.pour(["PS 2 um"], 15_000)
    commands = [
        shlex.join(words)
        for words in guide.commands(GUIDE)
        if words[0] == "send" or (words[:2] == ["pfsa", "calibrate"] and words[2] != "--config")
    ]
    assert len(commands) >= 8
    for command in commands:
        words = shlex.split(re.sub(r"(--seconds|--volume-ml) \d+", r"\1 1", command))
        guide.run(photic, [*words, *["--station", str(lab.station.data)] * (words[0] == "send")])
    for page in (GUIDE, "pfsa-devices.md"):
        (example,) = guide.blocks(page, "python")
        exec(example, {})


def test_a_blank_counts_nothing_in_clean_medium(lab):
    lab.pour({}, 0)
    assert lab.send("blank --seconds 0.5")["particles"] <= 1
    assert lab.last_sample()["kind"] == "blank"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("sample", "'name' is missing"),
        ("sample a --seconds -1", "greater than 0"),
        ("sample a Unknown", "own label"),
    ],
)
def test_a_bad_command_is_refused_and_nothing_is_pumped(lab, command, message):
    with pytest.raises(PhoticError, match=message):
        lab.send(command)
    wait_until(lambda: not lab.pump.running)


def test_cancelling_stops_the_pump(lab):
    lab.interrupt_a_sample(lambda: lab.send("cancel"))
    assert lab.last_sample()["status"] == "cancelled"


def test_losing_the_digitiser_stops_the_pump_and_saves_the_water(lab):
    card = lab.devices.devices["digitiser"]
    assert "digitiser was lost" in str(lab.interrupt_a_sample(lambda: setattr(card, "fault", "unplugged")))
    card.fault = None
    assert lab.last_sample()["status"] == "failed"


def test_a_killed_worker_s_pump_is_stopped_by_the_next(lab):
    def status():
        return lab.station.instrument("pfsa")

    def kill_once_journalled():  # A kill takes what is not yet synced, which could be the sample's start.
        wait_until(lambda: (status()["command"] or {}).get("phase") == "measure")
        records = status()["records"]
        wait_until(lambda: status()["synced_records"] > records + 1)
        os.kill(status()["pid"], signal.SIGKILL)

    run = status()["run"]
    assert lab.interrupt_a_sample(kill_once_journalled)
    lab.station.wait_for_state()
    records = status()["records"]  # The new run's first record closes the sample.
    wait_until(lambda: status()["synced_records"] >= records)
    sample = lab.last_sample()
    assert (sample["status"], sample["run"]) == ("failed", run + 1)


def test_stopping_the_station_stops_the_pump(lab):
    lab.send("pump ON")
    assert lab.pump.running
    assert lab.station.stop() == 0
    assert not lab.pump.running
