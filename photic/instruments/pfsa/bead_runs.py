"""A bead calibration from a run that a station recorded."""

import json
from pathlib import Path

from photic.calibration.beads import BeadCalibration, fit_beads
from photic.errors import PhoticError
from photic.instruments.pfsa.particle_files import Source, locate
from photic.instruments.pfsa.recordings import Recording


def calibrate_beads(data: Source, output: str | Path, *, per_ml: float | None = None) -> BeadCalibration:
    """Fit the newest bead run in a data folder, or the one named as `FOLDER#NAME`, and save it.

    `per_ml` replaces the concentration that was stated when the run was recorded.
    """
    folder, name = locate(data)
    runs = [sample for sample in Recording(folder, name).samples if sample.kind == "beads"]
    if not runs:
        raise PhoticError(f"{data} holds no bead run. Record one with: photic send pfsa beads PER_ML")
    run = runs[-1]
    assert run.counting
    beads = fit_beads(
        run.counting,
        run.known_per_ml if per_ml is None else per_ml,
        conditions=json.loads(run.attrs["conditions"]),
        simulated=run.attrs["simulated"] == "true",
    )
    beads.save(output)
    return beads
