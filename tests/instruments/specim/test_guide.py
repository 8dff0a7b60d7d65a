"""Run docs/core.md, on a scan like the demo's."""

import re
import shutil
import tomllib
from pathlib import Path

from photic.instruments.specim.instrument import Specim
from photic.models.regression_scores import r_squared
from photic.pipelines.specim.settings import SpecimSettings
from photic.settings import validate
from photic.simulators.specim.bench import write_sizes
from photic.simulators.specim.core import SimulatedCore
from photic.simulators.specim.optics import SWIR, VNIR, write_data_set
from tests import guide
from tests.core_support import read_profile


def test_the_guides_commands_and_python_run(tmp_path, monkeypatch, photic):
    monkeypatch.chdir(tmp_path)
    truth = SimulatedCore()
    for name, optics in (("vnir", VNIR), ("swir", SWIR)):
        header = write_data_set(tmp_path / f"demo_{name}", optics, truth)
        header.write_text(f"{header.read_text()}mm per line = {optics.pixel_mm}\n")
        shutil.move(header.parents[1], name)
    write_sizes(tmp_path / "sizes.csv", truth)

    for words in guide.commands("core.md")[1:]:  # The first runs the demo.
        guide.run(photic, words + ["--trees", "10"] * ("train" in words))
    exec(guide.blocks("core.md", "python")[0], {})

    profile = read_profile("size.csv")
    is_seen = profile["valid"] > 0
    assert r_squared(truth.size_um(profile["depth_mm"] + 0.25)[is_seen], profile["size_um"][is_seen]) > 0.85
    assert len(set(zip(*map(read_profile("scores.csv").get, ("transform", "method")), strict=True))) >= 36
    for picture in ("results/overview.png", "fused/registration.png", "scores.png", "size_overview.png"):
        assert Path(picture).read_bytes().startswith(b"\x89PNG")


def test_the_guides_configuration_and_every_camera_of_the_template_are_valid():
    uncommented = re.sub(r"(?m)^# (?=\[|(?!model)\w+ = )", "", Specim.template)
    for text, cameras in ((guide.blocks("core.md", "toml")[0], 1), (Specim.template, 1), (uncommented, 3)):
        settings = validate(SpecimSettings, tomllib.loads(text)["instruments"]["specim"], where="the guide")
        assert len(settings.cameras) == cameras
