"""The pictures of a sample report."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from photic.formats.drawing import panel_grid
from photic.formats.figure import figure
from photic.instruments.pfsa.composition import Composition
from photic.instruments.pfsa.microscopy import ALGAL_SHARE, Comparison
from photic.instruments.pfsa.training_plots import Colour, class_colours, draw_legend
from photic.models.particles.classifier import Classifier

_MOST_SAMPLES = 60
_MOST_PANELS = 24
_LEAST_WRITTEN_PERCENT = 4
_LUMINANCE = (0.3, 0.6, 0.1)
_UNKNOWN_GREY = (0.8, 0.8, 0.8, 1.0)


def draw_shares(path: Path, samples: Sequence[Composition], model: Classifier, simulated: bool) -> None:
    shown, colours = samples[-_MOST_SAMPLES:], [*class_colours(len(model.classes)), _UNKNOWN_GREY]
    with figure(path, (11, 1.9 + 0.36 * len(shown) + len(colours) / 25)) as drawing:
        everything, algae = drawing.subplots(1, 2, sharey=True)
        _stack(everything, [sample.shares.share for sample in shown], colours, "% of all particles")
        _stack(algae, [sample.algal_shares.share for sample in shown], colours, ALGAL_SHARE)
        everything.set_yticks(range(len(shown)), [_caption(sample) for sample in shown])
        everything.set_ylim(len(shown) - 0.5, -0.5)
        draw_legend(drawing, model.labels, colours, "outside lower center")
        which = f", in the last {len(shown)} of {len(samples)} samples" * (len(shown) < len(samples))
        drawing.suptitle(f"{'SIMULATED. ' * simulated}Corrected shares{which} (model {model.id})")


def _caption(sample: Composition) -> str:
    facts = filter(None, [f"n = {sample.counts.sum():,}", sample.describe_per_ml()])
    return f"{sample.name[:40]} ({', '.join(facts)})"


def _stack(axes: Axes, shares: list[np.ndarray], colours: Sequence[Colour], title: str) -> None:
    inks = ["black" if np.dot(colour[:3], _LUMINANCE) > 0.55 else "white" for colour in colours]
    for row, widths in enumerate(100 * np.nan_to_num(shares)):
        starts = widths.cumsum() - widths
        axes.broken_barh(list(zip(starts, widths, strict=True)), (row - 0.375, 0.75), facecolors=colours)
        for code in np.flatnonzero(widths >= _LEAST_WRITTEN_PERCENT):
            middle, text = starts[code] + widths[code] / 2, f"{widths[code]:.0f}"
            axes.text(middle, row, text, ha="center", va="center", color=inks[code], size=8, in_layout=False)
    axes.set(title=title, xlim=(0, 100))


def draw_comparisons(path: Path, comparisons: Sequence[Comparison], simulated: bool) -> None:
    shown = comparisons[:_MOST_PANELS]
    down, across = panel_grid(len(shown), 3 if len(shown) in (5, 6, 9) else 4)
    with figure(path, (max(3.4 * across, 5), 0.4 + 3.3 * down)) as drawing:
        for number, comparison in enumerate(shown, 1):
            _scatter(drawing.add_subplot(down, across, number), comparison)
        drawing.suptitle(f"{'SIMULATED. ' * simulated}The PFSA against the reference")


def _scatter(axes: Axes, pairs: Comparison) -> None:
    reach = [pairs.measured - pairs.low, pairs.high - pairs.measured]
    axes.errorbar(pairs.reference, pairs.measured, reach, fmt="o", markersize=4, clip_on=False)
    if len(pairs.samples) <= 12:
        for name, x, y in zip(pairs.samples, pairs.reference, pairs.measured, strict=True):
            axes.annotate(name[:20], (x, y), (4, -8), textcoords="offset points", size=7, color="0.35")
    scores = [f"r = {pairs.pearson_r:.2f}"] * math.isfinite(pairs.pearson_r)
    if math.isfinite(pairs.mean_error):
        axes.axline((0, 0), slope=1, color="0.7", linewidth=0.8, zorder=0)
        scores.append(f"mean error {pairs.mean_error:.1f} points")
    axes.set(xlabel=f"Reference: {pairs.reference_units}", ylabel=f"PFSA: {pairs.units}")
    axes.set_title(f"{pairs.quantity}\n{', '.join(scores)}")
    axes.set_xlim(left=0)
    axes.set_ylim(bottom=0)
