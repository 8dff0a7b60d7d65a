"""Follow docs/asd.md from top to bottom."""

import re
import shlex
import tomllib
from pathlib import Path

import numpy as np

from photic.formats.text_table import read_table
from photic.pipelines.asd.settings import AsdSettings
from photic.pipelines.asd.streams import FLAGS
from photic.settings import validate
from photic.simulators.asd import scene
from photic.simulators.asd.bench import write_certificate
from tests import guide
from tests.formats.asd.writer import save
from tests.instruments.asd.rig import fieldspec_rig

PAGE = "asd.md"


def make_field_day():
    generator = np.random.default_rng(0)
    for number in range(12):
        plant = scene.PLANTS["Typha latifolia" if number < 6 else "Lemna minor"]
        counts = plant.reflectance(generator) * 1e4 + generator.normal(0, 3, 2151)
        save(Path(f"marsh/plant{number:05}.asd"), counts, scene.PANEL * 1e4)
    for number, view in enumerate(("plaque", "sky", "water"), 1):
        save(Path(f"lake/{view}{number:05}.asd"), 1e5 * scene.radiance(view, bloom=0.5))
    write_certificate(Path("panel.txt"), scene.PANEL)
    write_certificate(Path("plaque.txt"), scene.PLAQUE)
    Path("labels.csv").write_text(guide.blocks(PAGE, "csv")[0])


def test_the_guide_works_as_written(photic, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_field_day()
    commands = guide.commands(PAGE)
    for words in (words for words in commands if words[0] != "send"):
        guide.run(photic, words)
    assert read_table("labelled.csv").text("label").tolist() == ["Typha latifolia"] * 6 + ["Lemna minor"] * 6
    assert len(read_table("patches.csv")) == 4
    assert len(list(tmp_path.glob("*.png"))) == 4
    exec(guide.blocks(PAGE, "python")[0], {})
    for block in guide.blocks(PAGE, "toml"):
        table = tomllib.loads(block)["instruments"]["asd"]
        validate(AsdSettings, {key: table[key] for key in table.keys() - {"schedule"}}, where="the guide")
    with fieldspec_rig(tmp_path, plaque="plaque.txt", model="species.h5") as rig:
        for words in (words[2:] for words in commands if words[0] == "send"):
            rig.view = words[0]
            rig.send(shlex.join(words))
    assert rig.rows("reflectance")["label"].tolist() == ["Typha latifolia"]
    assert rig.rows("rrs")["site"].tolist() == ["Lake"]


def test_the_reference_lists_every_flag_and_setting():
    reference = (guide.DOCS / "asd-reference.md").read_text(encoding="utf-8")
    assert re.findall(r"(?m)^\| (\d+) \| `(\w+)`", reference) == [
        (str(1 << n), f) for n, f in enumerate(FLAGS)
    ]
    assert [key for key in AsdSettings.model_fields if f"`{key}`" not in reference] == ["simulated"]
