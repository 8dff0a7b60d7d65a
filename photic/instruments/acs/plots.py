"""Pictures of the ac-s's results: spectra, profiles and transects."""

from pathlib import Path

import numpy as np

from photic.errors import PhoticError, check_choice
from photic.formats.figure import figure
from photic.formats.output import check_picture_output
from photic.instruments.acs.drawing import DRAWERS
from photic.instruments.acs.results import Results, load_results

_NEEDED_COLUMN = {"spectra": None, "profile": "depth", "transect": "time"}
_LEAST_TRANSECT_DAYS = 1 / 24


def plot(results: Path | str, output: Path | str, kind: str | None = None) -> None:
    """Draw a `.csv`, `.h5` or SeaBASS file of spectra as a `.png`, `.pdf` or `.svg`.

    `kind` is "spectra", "profile" or "transect"; by default, the one that suits the file.
    Rows that failed their tests are left out, unless all did. Of a large file, every nth row is drawn.
    """
    if kind is not None:
        check_choice("kind", kind, DRAWERS)
    check_picture_output(Path(output), [Path(results)])
    loaded = load_results(Path(results))
    kind = kind or _suitable_kind(loaded)
    if (needed := _NEEDED_COLUMN[kind]) and not loaded.has(needed):
        raise PhoticError(f"{results} has no {needed}s, so it cannot be drawn as a {kind}.")
    with figure(output, (11, 7 if kind == "transect" else 5), [Path(results)]) as drawing:
        drawing.suptitle(loaded.title, x=0.01, ha="left")
        DRAWERS[kind](drawing, loaded)


def _suitable_kind(results: Results) -> str:
    if results.has("cast"):
        return "profile"
    if not results.has("time"):
        return "spectra"
    days = results.columns["time"]
    is_long = np.nanmax(days) - np.nanmin(days) > _LEAST_TRANSECT_DAYS
    return "transect" if results.has("count") or (is_long and results.has("latitude")) else "spectra"
