"""The calibration, bead calibration and model of a simulated PFSA, all marked as simulated."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np
import platformdirs

from photic.calibration.analyser import AnalyserCalibration
from photic.formats.atomic import write_atomically
from photic.simulators.pfsa.head import Setup
from photic.simulators.pfsa.kinds import CATEGORIES
from photic.simulators.pfsa.optics import hidden_analyser
from photic.simulators.pfsa.recording import Recording, simulate

if TYPE_CHECKING:
    from photic.pipelines.pfsa.arrays import Found

FILES = {"calibration": "analyser.h5", "beads": "beads.h5", "model": "model.h5"}
_PARTICLES_PER_CATEGORY = 3000
_TRAINING_PER_ML = 8000
_EPOCHS = 6  # Thirty would gain under half a point.
_BEADS_PER_ML = 10_000
_MAKERS = (
    "simulators/pfsa/*.py",
    "dsp/*.py",
    "pipelines/pfsa/*.py",
    "models/particles/*.py",
    "calibration/beads.py",
)


def provide_assets(folder: Path, setup: Setup, conditions: Mapping[str, Any]) -> dict[str, str]:
    """Put the files in `folder`, and return their settings. They are made once, and then cached."""
    cache = _cache_folder(setup, conditions)
    try:
        contents = {name: (cache / name).read_bytes() for name in FILES.values()}
    except OSError:
        contents = _make_assets(setup, conditions)
        with suppress(OSError):  # A read-only home only makes the next start slower.
            cache.mkdir(parents=True, exist_ok=True)
            for name, content in contents.items():
                write_atomically(cache / name, content)
    for name, content in contents.items():
        write_atomically(folder / name, content)
    return {setting: str(folder / name) for setting, name in FILES.items()}


def _cache_folder(setup: Setup, conditions: Mapping[str, Any]) -> Path:
    """Named after all that the files depend on, the code included."""
    digest = hashlib.sha256(repr((setup, conditions)).encode())
    for pattern in _MAKERS:
        for source in sorted(Path(__file__).parents[2].glob(pattern)):
            digest.update(source.read_bytes())
    home = Path(os.environ.get("PHOTIC_HOME") or platformdirs.user_cache_dir("photic"))
    return home / "simulated-pfsa" / digest.hexdigest()[:16]


def _make_assets(setup: Setup, conditions: Mapping[str, Any]) -> dict[str, bytes]:
    with TemporaryDirectory() as scratch:
        paths = {setting: Path(scratch, name) for setting, name in FILES.items()}
        AnalyserCalibration(np.linalg.inv(hidden_analyser()), simulated=True).save(paths["calibration"])
        _calibrate_beads(setup, conditions, paths["beads"])
        _train(setup, conditions, paths["model"])
        return {path.name: path.read_bytes() for path in paths.values()}


def _find(recording: Recording) -> "Found":
    from photic.pipelines.pfsa.arrays import find_particles

    scaling: dict[str, Any] = {
        "volts_per_count": recording.volts_per_count,
        "skew_samples": recording.skew_samples,
    }
    return find_particles(recording.counts, recording.rate_hz, recording.matrix, simulated=True, **scaling)


def _calibrate_beads(setup: Setup, conditions: Mapping[str, Any], path: Path) -> None:
    from photic.calibration.beads import Counting, fit_beads

    found = _find(simulate(["PS 2 um"], per_ml=_BEADS_PER_ML, particles=4000, seed=1, setup=setup))
    counting = Counting(found.pulses, found.live_s, found.busy_s, found.baseline, found.noise)
    fit_beads(counting, _BEADS_PER_ML, conditions={**found.conditions, **conditions}, simulated=True).save(
        path
    )


def _train(setup: Setup, conditions: Mapping[str, Any], path: Path) -> None:
    from photic.dsp.pulse_names import FEATURE_NAMES
    from photic.models.particles.training import fit_classifier

    features, labels = [], []
    for seed, category in enumerate(CATEGORIES, start=2):
        amounts = {"per_ml": _TRAINING_PER_ML, "particles": _PARTICLES_PER_CATEGORY}
        found = _find(simulate([category], seed=seed, setup=setup, **amounts))
        rows = np.column_stack([found.particles[name] for name in FEATURE_NAMES])
        features.append(rows[np.isfinite(rows).all(axis=1)])
        labels += [category] * len(features[-1])
    marks: dict[str, Any] = {"simulated": True, "conditions": {**found.conditions, **conditions}}
    fit_classifier(np.vstack(features), labels, FEATURE_NAMES, max_epochs=_EPOCHS, **marks).save(path)
