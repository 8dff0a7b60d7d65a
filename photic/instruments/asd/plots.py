"""Pictures of spectra, of a band study and of a classifier."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from photic.formats.confusion_plot import draw_confusion
from photic.formats.drawing import COLOURS
from photic.formats.figure import figure
from photic.formats.table import Table

if TYPE_CHECKING:
    from photic.formats.asd.library import Library
    from photic.instruments.asd.band_study import BandStudy, Resampling
    from photic.instruments.asd.species import Training

_MOST_CURVES, _MOST_NAMES = 300, 20
_WAVELENGTH = "Wavelength (nm)"
_PCA_COLOURS = {"covariance": COLOURS[0], "correlation": COLOURS[1]}


def draw_spectra(table: Table, quantity: str, path: Path) -> None:
    column = table.schema[quantity]
    rows = np.unique(np.linspace(0, len(table) - 1, _MOST_CURVES).round().astype(int))
    named_by = next(name for name in ("species", "station", "file") if name in table.schema)
    with figure(path, (10, 5)) as drawing:
        axes = drawing.subplots()
        _draw_curves(axes, np.array(column.axes[0].values), table[quantity][rows], table[named_by][rows])
        if quantity == "reflectance":
            low, high = axes.get_ylim()
            is_bright = np.nanmedian(table[quantity][rows]) > 1
            axes.set_ylim(max(low, -0.05), high if is_bright else min(high, 1.3))
        name = "Rrs" if quantity == "rrs" else quantity.capitalize()
        axes.set_ylabel(name if column.units == "1" else f"{name} ({column.units})")
        axes.set_title(f"{len(rows)} of {len(table)} spectra" if len(rows) < len(table) else "")


def _draw_curves(axes: Axes, wavelengths_nm: np.ndarray, spectra: np.ndarray, names: np.ndarray) -> None:
    distinct = list(dict.fromkeys(names.tolist()))
    is_named = len(distinct) <= _MOST_NAMES
    for position, name in enumerate(distinct if is_named else [None]):
        own = spectra[names == name] if is_named else spectra
        curves = [np.column_stack([wavelengths_nm, spectrum]) for spectrum in own]
        label = f" {str(name or 'unlabelled')[:40]}"  # Matplotlib hides one that starts with an underscore.
        alpha = 1 if len(own) < 5 else 0.45
        axes.add_collection(
            LineCollection(curves, colors=[COLOURS[position]], lw=0.9, alpha=alpha, label=label)
        )
    axes.autoscale_view()
    axes.margins(x=0)
    _ignore_noise(axes, wavelengths_nm, spectra)
    axes.set_xlabel(_WAVELENGTH)
    if is_named:
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1))


def _ignore_noise(axes: Axes, wavelengths_nm: np.ndarray, spectra: np.ndarray) -> None:
    """Where water vapour lets no light through, a ratio is noise that would set the scale."""
    is_dark = (abs(wavelengths_nm - 1400) < 70) | (abs(wavelengths_nm - 1870) < 100) | (wavelengths_nm > 2300)
    clear = spectra[:, ~is_dark]
    if len(finite := clear[np.isfinite(clear)]) and (high := finite.max()) > (low := min(0, finite.min())):
        axes.set_ylim(low, 1.08 * high)


def draw_band_study(study: "BandStudy", path: Path) -> None:
    """A row for each resampling, then the loadings, the sites and categories, and the scores."""
    last = study.resamplings[-1]
    groupings = [by for by in ("site", "category") if len(last.names(by)) > 1]
    is_scored = any(np.isfinite(selection.balanced_accuracy) for selection in study.selections)
    count = len(study.resamplings) + 1 + len(groupings) + is_scored
    height_inches = 2.5 * count
    margins = {"left": 0.075, "right": 0.885, "bottom": 0.5 / height_inches, "top": 1 - 0.3 / height_inches}
    with figure(path, (12, height_inches), is_placed_by_hand=True) as drawing:
        rows = iter(
            drawing.subplots(count, 2, squeeze=False, gridspec_kw=margins | {"wspace": 0.55, "hspace": 0.45})
        )
        for resampling in study.resamplings:
            _draw_histograms(next(rows), resampling)
        for axes, method in zip(next(rows), _PCA_COLOURS, strict=True):
            _draw_loadings(axes, last, method)
        for by in groupings:
            for axes, method in zip(next(rows), ("pca", "derivative"), strict=True):
                _draw_groups(axes, last, by, method)
        if is_scored:
            _draw_scores(next(rows), study)


def _title(resampling: "Resampling") -> str:
    return f"{len(resampling.wavelengths_nm)} bands"


def _draw_histograms(row: Sequence[Axes], resampling: "Resampling") -> None:
    left, right = row
    grid_nm, counts = resampling.wavelengths_nm, resampling.groups["all", ""].counts
    middles_nm = (grid_nm[1:] + grid_nm[:-1]) / 2
    edges_nm = np.r_[2 * grid_nm[0] - middles_nm[0], middles_nm, 2 * grid_nm[-1] - middles_nm[-1]]
    left.stairs(counts["pca"], edges_nm, fill=True, color=_PCA_COLOURS["correlation"], label="correlation")
    left.stairs(
        counts["covariance"], edges_nm, fill=True, color=_PCA_COLOURS["covariance"], label="covariance"
    )
    left.set_ylim(0, 1.25 * max(1, counts["pca"].max()))
    left.legend(ncols=2, loc="upper right")
    right.stairs(counts["derivative"], edges_nm, fill=True, color=COLOURS[2])
    left.set(title=f"PCA, stacked: {_title(resampling)}", xlabel=_WAVELENGTH, ylabel="Times picked")
    right.set(title=f"Second derivative: {_title(resampling)}", xlabel=_WAVELENGTH, ylabel="Times picked")


def _draw_loadings(axes: Axes, resampling: "Resampling", method: str) -> None:
    components = resampling.groups["all", ""].components[method]
    for number, (share, loadings) in enumerate(
        zip(components.variance_shares, components.loadings, strict=True)
    ):
        axes.plot(resampling.wavelengths_nm, loadings, lw=1, label=f"{number + 1}: {share:.2%}")
    axes.set(title=f"Loadings, {method}: {_title(resampling)}", xlabel=_WAVELENGTH, ylabel="Loading")
    if len(components.loadings):
        axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8)


def _draw_groups(axes: Axes, resampling: "Resampling", by: str, method: str) -> None:
    if by == "site" or method == "derivative":  # Its picks are each spectrum's own, so they sum to the whole.
        curves = {name: resampling.groups[by, name].counts[method] for name in resampling.names(by)[:10]}
    else:
        curves = {
            "all at once": resampling.groups["all", ""].counts[method],
            "summed": resampling.summed(by, method),
        }
    for name, counts in curves.items():
        axes.plot(resampling.wavelengths_nm, 100 * counts / max(counts.sum(), 1), lw=1, label=f" {name[:16]}")
    title = f"{'PCA' if method == 'pca' else 'Second derivative'} by {by}: {_title(resampling)}"
    axes.set(title=title, xlabel=_WAVELENGTH, ylabel="Share of picks (%)")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8)


def _draw_scores(row: Sequence[Axes], study: "BandStudy") -> None:
    left, right = row
    methods = list(dict.fromkeys(selection.method for selection in study.selections))
    for position, resampling in enumerate(study.resamplings):
        own = [selection for selection in study.selections if selection.resampling == resampling.name]
        places = np.array([methods.index(each.method) for each in own])
        shifted = places + 0.2 * (position - (len(study.resamplings) - 1) / 2)
        scores, spreads = [each.balanced_accuracy for each in own], [each.sd for each in own]
        right.errorbar(scores, shifted, xerr=spreads, fmt="o", ms=3, label=_title(resampling))
    for each, place in zip(own, places, strict=True):
        left.plot(each.wavelengths_nm, [place] * len(each.wavelengths_nm), "|", color="black", ms=9)
    left.set(title=f"The bands chosen from {_title(resampling)}", xlabel=_WAVELENGTH, xlim=study.range_nm)
    right.set(title="Classification of held-out patches", xlabel="Balanced accuracy")
    right.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=8)
    for axes in (left, right):
        axes.set_yticks(range(len(methods)), methods)
        axes.set_ylim(len(methods) - 0.5, -0.5)


def draw_training(training: "Training", library: "Library", codes: np.ndarray, path: Path) -> None:
    classes, centres_nm = training.classifier.classes, training.classifier.bands.centres_nm
    grid_nm = library.wavelengths_nm
    shown = (grid_nm > centres_nm.min() - 100) & (grid_nm < centres_nm.max() + 100)
    means = np.array([library.spectra[codes == code][:, shown].mean(axis=0) for code in range(len(classes))])
    with figure(path, (12, 5)) as drawing:
        left, right = drawing.subplots(1, 2, width_ratios=(3, 2))
        _draw_curves(left, library.wavelengths_nm[shown], means, np.array(classes))
        left.vlines(centres_nm, *left.get_ylim(), color="0.8", zorder=0)
        left.set(title="Each class's mean, and the bands used", ylabel="Reflectance")
        draw_confusion(right, training.scores.confusion, classes, classes)
        right.set_title(f"Held-out patches: balanced accuracy {training.scores.balanced_accuracy:.3f}")
