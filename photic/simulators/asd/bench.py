"""The demo's FieldSpec: it visits the panel, a marsh's plants, and a lake whose bloom comes and goes."""

import math
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from photic.formats.asd.library import Library
from photic.instruments.asd.species import train
from photic.simulators.asd import scene
from photic.simulators.asd.fieldspec import SimulatedFieldSpec
from photic.simulators.demo import Bench
from photic.simulators.serving import TcpServer

_BLOOM_PERIOD_S = 180
_SPEED = 30

# The station's `aim` program. A real one drives a motor; this one tells the simulator where to look.
_AIM = """\
import os, sys
with open(sys.argv[1], "w", encoding="utf-8") as view:
    print(os.environ["PHOTIC_VIEW"], os.environ["PHOTIC_SPECIES"], file=view)
"""


def wetland_library(patches: int = 12, seed: int = 0) -> Library:
    """Patches of each plant, shared between two sites."""
    generator = np.random.default_rng(seed)
    rows = [(name, plant, patch) for name, plant in scene.PLANTS.items() for patch in range(patches)]
    spectra = np.array([plant.reflectance(generator) for _, plant, _ in rows])
    labels = {
        "species": np.array([name for name, _, _ in rows]),
        "site": np.array([("North marsh", "South marsh")[patch % 2] for _, _, patch in rows]),
        "patch": np.array([str(patch + 1) for _, _, patch in rows]),
        "category": np.array([plant.category for _, plant, _ in rows]),
    }
    names = np.arange(1, len(rows) + 1).astype(str)
    noisy = spectra + generator.normal(0, 0.002, spectra.shape)
    return Library("the simulated wetland", names, scene.WAVELENGTHS_NM, noisy, labels, simulated=True)


def write_certificate(path: Path, reflectance: np.ndarray) -> str:
    np.savetxt(path, np.column_stack([scene.WAVELENGTHS_NM, reflectance])[::10], "%g", "\t")
    return str(path)


@contextmanager
def bench(folder: Path) -> Iterator[Bench]:
    view_file, aim_file, model_file = folder / "view.txt", folder / "aim.py", folder / "species.h5"
    view_file.write_text("white", encoding="utf-8")
    aim_file.write_text(_AIM, encoding="utf-8")
    train(wetland_library(), model_file, repeats=1)
    started_s = time.monotonic()

    def look() -> np.ndarray:
        view, _, species = view_file.read_text(encoding="utf-8").strip().partition(" ")
        elapsed_s = time.monotonic() - started_s
        bloom = abs(math.sin(math.pi * elapsed_s / _BLOOM_PERIOD_S))
        return scene.radiance(view, species, bloom) * (1 + 0.02 * math.sin(elapsed_s / 20))  # Thin cloud.

    with TcpServer(SimulatedFieldSpec(look, _SPEED)) as server:
        settings = {
            "simulated": True,
            "address": server.address,
            "scans": 1,
            "reference_scans": 10,
            "aim": [sys.executable, "-I", "-S", str(aim_file), str(view_file)],
            "panel": write_certificate(folder / "panel.txt", scene.PANEL),
            "plaque": write_certificate(folder / "plaque.txt", scene.PLAQUE),
            "model": str(model_file),
            "schedule": _schedule(),
        }
        alert = {"preset": "phycocyanin", "instrument": "asd", "average_s": 0, "persist_s": 4}
        yield Bench(settings, {"spectrometer": server}, [alert])


def _schedule() -> list[dict[str, object]]:
    plants = [
        {
            "command": shlex.join(["measure", name, "North marsh", "1", plant.category]),
            "every_s": 6 * len(scene.PLANTS),
            "first_after_s": 1 + 6 * position,
        }
        for position, (name, plant) in enumerate(scene.PLANTS.items())
    ]
    water = {"command": "rrs --site Lake --spectra 5 --no-optimise", "every_s": 6, "first_after_s": 2}
    return [{"command": "white", "every_s": 6}, water, *plants]
