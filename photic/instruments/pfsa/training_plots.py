"""The pictures of a training report."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from photic.formats.confusion_plot import draw_confusion
from photic.formats.drawing import panel_grid
from photic.formats.figure import figure
from photic.models.grouping import group_rows
from photic.models.particles.classifier import Classifier
from photic.models.particles.examples import Examples
from photic.models.particles.scaling import fit_scaling
from photic.models.particles.training import Trial

Colour = tuple[float, float, float, float]

_MOST_FEATURES = 16
_MOST_ROWS = 20_000
_LEGEND_COLUMNS = 6
_LEGEND_ROW_INCHES = 0.2


def class_colours(count: int) -> list[Colour]:
    if count <= 10:
        return [matplotlib.colormaps["tab10"](n) for n in [0, 1, 2, 3, 4, 5, 6, 9, 8, 7][:count]]
    return [matplotlib.colormaps["turbo"]((n + 0.5) / count) for n in range(count)]


def draw_legend(
    drawing: Figure,
    names: Sequence[str],
    colours: Sequence[Colour],
    place: Literal["lower center", "outside lower center"],
) -> None:
    keys = [Patch(color=colour) for colour in colours]
    drawing.legend(keys, names, loc=place, ncols=min(len(keys), _LEGEND_COLUMNS))


def _heading(model: Classifier, text: str) -> str:
    return f"{'SIMULATED. ' * model.simulated}{text} (model {model.id})"


def draw_confusions(path: Path, model: Classifier, trials: Mapping[str, Trial]) -> None:
    side = min(3.6 + 0.33 * len(model.labels), 30)
    with figure(path, ((side + 1.2) * len(trials), side)) as drawing:
        for axes, (title, trial) in zip(
            drawing.subplots(1, len(trials), squeeze=False)[0], trials.items(), strict=True
        ):
            scores = trial.scores
            draw_confusion(axes, scores.confusion, scores.classes, scores.labels)
            axes.set_title(f"{title}: balanced accuracy {scores.balanced_accuracy:.1%}")
        drawing.suptitle(_heading(model, f"The test fifth, split by {trial.split}"))


def draw_scores(path: Path, model: Classifier, trials: Mapping[str, Trial]) -> None:
    places, height = np.arange(len(model.classes)), 0.8 / len(trials)
    with figure(path, (10, min(1.8 + 0.22 * len(places) * len(trials), 40))) as drawing:
        for axes, score in zip(
            drawing.subplots(1, 3, sharey=True), ("Recall", "Precision", "F1"), strict=True
        ):
            for number, (title, trial) in enumerate(trials.items()):
                percent = 100 * np.nan_to_num(getattr(trial.scores, score.lower()))
                bars = axes.barh(places - 0.4 + (number + 0.5) * height, percent, height, label=title)
                axes.bar_label(bars, fmt="{:.1f}", padding=2, size=8)
            axes.set(title=f"{score}, %", xlim=(0, 115), xticks=range(0, 101, 25))
        axes.set_yticks(places, model.classes)
        axes.set_ylim(len(places) - 0.5, -0.5)
        drawing.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=len(trials))
        drawing.suptitle(_heading(model, "Scores on the test fifth"))


def draw_features(path: Path, model: Classifier, examples: Examples) -> None:
    each = _MOST_ROWS // len(model.classes)
    by_class = [examples.features[rows[:: 1 + len(rows) // each]] for rows in group_rows(examples.codes)]
    shown = np.argsort(-_separation(by_class), kind="stable")[:_MOST_FEATURES]
    colours = class_colours(len(by_class))
    down, across = panel_grid(len(shown), 4)
    bottom_inches = 0.5 + _LEGEND_ROW_INCHES * math.ceil(len(colours) / _LEGEND_COLUMNS)
    height = 0.6 + 1.9 * down + bottom_inches
    with figure(path, (12, height), is_placed_by_hand=True) as drawing:
        margins = {"left": 0.03, "right": 0.97, "top": 1 - 0.6 / height, "bottom": bottom_inches / height}
        grid = drawing.add_gridspec(down, across, wspace=0.15, hspace=0.4, **margins)
        for number, column in enumerate(shown):
            axes = drawing.add_subplot(grid[number])
            _draw_distributions(axes, [rows[:, column].astype(float) for rows in by_class], colours)
            axes.set_title(model.feature_names[column])
        draw_legend(drawing, model.classes, colours, "lower center")
        drawing.suptitle(_heading(model, "Feature distributions, the most telling first"), y=1 - 0.1 / height)


def _separation(by_class: list[np.ndarray]) -> np.ndarray:
    scaling = fit_scaling(np.vstack(by_class))
    scaled = [scaling.apply(rows) for rows in by_class]
    between = np.var([rows.mean(axis=0) for rows in scaled], axis=0)
    return between / (np.mean([rows.var(axis=0) for rows in scaled], axis=0) + 1e-9)


def _draw_distributions(axes: Axes, by_class: list[np.ndarray], colours: list[Colour]) -> None:
    ends = np.array([np.quantile(values, [0.01, 0.99]) for values in by_class])
    low, high = ends.min(), ends.max()
    is_logarithmic = low > 0 and high > 30 * low
    edges = np.geomspace(low, high, 51) if is_logarithmic else np.histogram_bin_edges([low, high], 50)
    for values, colour in zip(by_class, colours, strict=True):
        axes.stairs(np.histogram(values, edges)[0] / len(values), edges, color=colour, linewidth=1.2)
    if is_logarithmic:
        axes.set_xscale("log")
        axes.minorticks_off()
    else:
        axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
