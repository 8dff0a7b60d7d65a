"""Pictures of a comparison."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from photic.formats.drawing import COLOURS, panel_grid
from photic.formats.figure import figure
from photic.formats.table import Table
from photic.models.pigments.comparison import Comparison, Route
from photic.models.pigments.hplc import FLOOR_MG_M3, SIZES
from photic.models.pigments.scores import STATISTICS, score

_CLASSES = tuple(SIZES)[1:]
_MARKERS = "osD^v<>pPX*d+x"
_TRIANGLE = np.array([[0.5, math.sqrt(0.75)], [1, 0], [0, 0]])
_MOST_TAYLOR_RADIUS = 2.0

Predictions = dict[str, dict[str, np.ndarray]]
"""By method and target, from optics alone: the five rows of `Pooled`."""


def draw_all(comparison: Comparison, path_for: Callable[[str], Path]) -> None:
    predictions: Predictions = {}
    for (route, target), arrays in comparison.pooled.items():
        if route == Route(route.method):
            predictions.setdefault(route.method, {})[target] = arrays
    if not predictions:
        return
    held_out = f"held out: {comparison.holdout}"
    for method, targets in predictions.items():
        title = f"{method}, from optics alone ({held_out}). Orange: flagged unfamiliar."
        _draw_scatter(targets, title, path_for(f"scatter_{method}"))
    with figure(path_for("taylor"), (9, 6.5)) as drawing:
        drawing.suptitle(f"Taylor diagram of the logarithms ({held_out})")
        _draw_taylor(drawing, predictions)
    if comparison.task == "sizes":
        rows, columns = panel_grid(len(predictions) + 1, 3)
        with figure(path_for("ternary"), (3.6 * columns, 3.4 * rows)) as drawing:
            _draw_ternaries(drawing, predictions, rows, columns)
    if comparison.holdout == "ratios" or len(comparison.trials) > len(comparison.scores):
        _draw_repeats(comparison, predictions, path_for(comparison.holdout))


def _statistics(arrays: np.ndarray) -> dict[str, float]:
    return dict(zip(STATISTICS, score(*arrays), strict=True))


def _draw_scatter(targets: dict[str, np.ndarray], title: str, path: Path) -> None:
    rows, columns = panel_grid(len(targets), 5)
    width_inches, height_inches = max(2.5 * columns + 0.4, 6), 2.6 * rows + 0.7
    with figure(path, (width_inches, height_inches), is_placed_by_hand=True) as drawing:
        drawing.subplots_adjust(
            left=0.8 / width_inches,
            right=1 - 0.1 / width_inches,
            bottom=0.6 / height_inches,
            top=1 - 0.6 / height_inches,
            wspace=0.25,
            hspace=0.28,
        )
        for place, (target, arrays) in enumerate(targets.items(), 1):
            _draw_target(drawing.add_subplot(rows, columns, place), target, arrays)
        drawing.suptitle(title)
        drawing.supxlabel("HPLC (mg/m³)")
        drawing.supylabel("Retrieved (mg/m³)", x=0.05 / width_inches)


def _draw_target(axes: Axes, target: str, arrays: np.ndarray) -> None:
    found = _statistics(arrays)
    axes.set_title(f"{target}: MAPD {found['mapd']:.0f} %, r² {found['r2']:.2f}", fontsize=9)
    measured, predicted, *_, unfamiliar = arrays[:, (arrays[0] > 0) & np.isfinite(arrays[1])]
    if not len(measured):
        return
    points = np.array([measured, np.maximum(predicted, FLOOR_MG_M3)])
    lowest = 0.7 * points.min()
    span = (lowest, max(1.4 * points.max(), 30 * lowest))
    for colour, is_shown in (("C0", unfamiliar == 0), ("C1", unfamiliar > 0)):
        axes.plot(*points[:, is_shown], ".", c=colour, ms=5, mew=0, alpha=0.55)
    axes.plot(span, span, "k", lw=0.7)
    axes.set(xscale="log", yscale="log", xlim=span, ylim=span, aspect="equal")
    axes.minorticks_off()  # They take most of the time to draw.


def _draw_taylor(drawing: Figure, predictions: Predictions) -> None:
    found = {
        (m, t): _statistics(arrays) for m, targets in predictions.items() for t, arrays in targets.items()
    }
    found = {key: statistics for key, statistics in found.items() if np.isfinite(statistics["r"])}
    radius = min(max([1.2, *(1.08 * each["sd_ratio"] for each in found.values())]), _MOST_TAYLOR_RADIUS)
    axes: Any = drawing.add_subplot(projection="polar")
    correlations = [0, 0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 0.99]
    axes.set_thetagrids(np.degrees(np.arccos(correlations)), [f"r = {r:g}" for r in correlations])
    axes.set(thetamin=0, thetamax=90, rlim=(0, radius))
    axes.tick_params(axis="x", pad=12)
    axes.set_xlabel("Standard deviation, relative to HPLC. Dotted: centred RMS difference.", labelpad=22)
    angles, radii = np.meshgrid(np.linspace(0, np.pi / 2, 90), np.linspace(0, radius, 90))
    misfit = np.sqrt(1 + radii**2 - 2 * radii * np.cos(angles))
    axes.clabel(axes.contour(angles, radii, misfit, [0.25, 0.5, 0.75, 1], colors="0.5", linestyles=":"))
    axes.plot(0, 1, "k*", ms=14, clip_on=False, label="HPLC")
    colours = dict(zip(predictions, COLOURS, strict=False))
    markers = dict(zip(dict.fromkeys(target for _, target in found), _MARKERS, strict=False))
    for (method, target), each in found.items():
        is_on_scale = each["r"] >= 0 and each["sd_ratio"] <= radius
        place = np.arccos(np.clip(each["r"], 0, 1)), min(each["sd_ratio"], radius)
        face = colours[method] if is_on_scale else "none"
        axes.plot(*place, markers[target], color=colours[method], mfc=face, alpha=0.85, clip_on=False)
    for method, colour in colours.items():
        axes.plot([], [], color=colour, lw=6, label=method)
    for target, marker in markers.items():
        axes.plot([], [], marker, color="0.35", label=target)
    axes.plot([], [], "o", color="0.35", mfc="none", label="off the scale")
    drawing.legend(loc="outside right center")


def _draw_ternaries(drawing: Figure, predictions: Predictions, rows: int, columns: int) -> None:
    first = next(iter(predictions.values()))
    panels = {"HPLC": np.array([first[name][0] for name in _CLASSES]).T}
    panels |= {method: np.array([own[name][1] for name in _CLASSES]).T for method, own in predictions.items()}
    for place, (title, classes) in enumerate(panels.items(), 1):
        axes = drawing.add_subplot(rows, columns, place)
        _draw_triangle(axes)
        classes = classes[classes.sum(axis=1) > 0]
        x, y = (classes / classes.sum(axis=1, keepdims=True) @ _TRIANGLE).T
        axes.scatter(x, y, 8, ["k", *COLOURS][place - 1], alpha=0.5, lw=0, zorder=3)
        axes.set_title(title)
    drawing.suptitle("Shares of chlorophyll a. Each corner is 100 %; lines are 20 % apart.")


def _draw_triangle(axes: Axes) -> None:
    for corner, name in enumerate(_CLASSES):
        for share in np.arange(0, 1, 0.2):
            ends = share * _TRIANGLE[corner] + (1 - share) * np.delete(_TRIANGLE, corner, axis=0)
            axes.plot(*ends.T, color="0.85" if share else "k", lw=0.7)
        x, y = _TRIANGLE[corner]
        axes.text(x, y + (0.03 if y else -0.07), name, ha="center")
    axes.set(aspect="equal", xlim=(-0.08, 1.08), ylim=(-0.1, 0.95))
    axes.set_axis_off()


def _series(table: Table, method: str, target: str) -> Table:
    wanted = {**Route(method)._asdict(), "target": target}
    return table.take(np.all([table[name] == value for name, value in wanted.items()], axis=0))


def _draw_repeats(comparison: Comparison, predictions: Predictions, path: Path) -> None:
    """Scores against the training share or, for one share, their quantiles over the random splits."""
    targets = list(dict.fromkeys(target for own in predictions.values() for target in own))
    statistics = {"apd": "APD (%)"} if comparison.task == "sizes" else {"mapd": "MAPD (%)"}
    statistics["r2"] = "r²"
    rows, columns = panel_grid(len(targets), 5)
    is_ratios = comparison.holdout == "ratios"
    with figure(path, (2.6 * columns + 1.4, 4.2 * rows + 0.4)) as drawing:
        grid = drawing.add_gridspec(2 * rows, columns)
        for place, target in enumerate(targets):
            for row, (statistic, label) in enumerate(statistics.items()):
                axes = drawing.add_subplot(grid[2 * (place // columns) + row, place % columns])
                axes.set_title(f"{target}: {label}")
                for colour, method in zip(COLOURS, predictions, strict=False):
                    own = _series(comparison.scores if is_ratios else comparison.trials, method, target)
                    x = 100 * own["training_share"] if is_ratios else np.linspace(0, 100, len(own))
                    y = own[statistic] if is_ratios else np.sort(own[statistic])
                    axes.plot(x, y, color=colour, label=method if place + row == 0 else None)
        drawing.supxlabel("Training share (%)" if is_ratios else "Percentile of the random splits")
        drawing.legend(loc="outside right upper")
