from pathlib import Path

import numpy as np
import pytest

from photic.drivers.digitisers.cards import open_digitiser
from photic.pipelines.pfsa.arrays import find_particles
from photic.pipelines.pfsa.assets import load_assets
from photic.pipelines.pfsa.settings import PfsaSettings
from photic.simulators.pfsa import assets
from photic.simulators.pfsa.bench import bench, blooming_lake
from photic.simulators.pfsa.kinds import KINDS


def test_the_bloom_grows_within_a_minute_recedes_and_returns():
    is_cyano = np.array([kind.category == "Cyanophyta" for kind in KINDS])
    shares = [blooming_lake(s)[is_cyano].sum() / blooming_lake(s).sum() for s in (0, 45, 100, 225)]
    assert shares == pytest.approx([0.05, 0.79, 0.05, 0.79], abs=0.01)


@pytest.mark.parametrize("driver", ["scpi", "ni"])
def test_the_bench_s_files_are_marked_and_read_its_bloom_through_either_card(tmp_path, driver):
    with bench(tmp_path, lambda _: blooming_lake(45), driver) as devices:
        settings = PfsaSettings(**devices.settings)
        files = load_assets(settings)
        devices.pump.running, devices.pump.rpm = True, 50
        with open_digitiser(settings.digitiser) as card:
            counts = np.concatenate([card.read() for _ in range(30)])
    assert files.calibration.simulated and files.model.simulated and files.beads.simulated
    scaling = {"volts_per_count": card.volts_per_count, "skew_samples": card.skew_samples}
    found = find_particles(
        counts, card.rate_hz, files.calibration, model=files.model, simulated=True, **scaling
    )
    assert np.mean(found.particles.names("label") == "Cyanophyta") == pytest.approx(0.79, abs=0.12)
    per_ml = found.pulses / (found.live_s - found.busy_s) / files.beads.flow_ml_per_s
    assert per_ml == pytest.approx(11_500, rel=0.15)


def test_the_files_are_made_once(tmp_path, monkeypatch):
    with bench(tmp_path) as first:
        model = Path(first.settings["model"]).read_bytes()
    (tmp_path / "model.h5").unlink()
    monkeypatch.delattr(assets, "_make_assets")
    with bench(tmp_path) as second:
        assert Path(second.settings["model"]).read_bytes() == model
