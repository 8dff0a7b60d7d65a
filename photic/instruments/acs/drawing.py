"""The three kinds of picture: spectra, profiles and transects."""

import numpy as np
from matplotlib import colormaps, dates
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from photic.instruments.acs.results import Results

_BANDS = {440: "tab:blue", 550: "tab:green", 676: "tab:red"}
_MOST_CURVES = 150


def draw_spectra(drawing: Figure, results: Results) -> None:
    panels = drawing.subplots(1, len(results.spectra), squeeze=False)[0]
    for axes, (name, (wavelengths_nm, values)) in zip(panels, results.spectra.items(), strict=True):
        curves = values[:: 1 + len(values) // _MOST_CURVES]
        lines = [np.column_stack([wavelengths_nm, curve]) for curve in curves]
        colours = colormaps["viridis"](np.linspace(0, 1, len(curves)))
        axes.add_collection(LineCollection(lines, colors=colours, linewidths=0.5, alpha=0.6))
        median = np.ma.median(np.ma.masked_invalid(values), axis=0)
        axes.plot(
            wavelengths_nm, median, color="black", label="median; the rest run from first (dark) to last"
        )
        axes.set(xlabel="wavelength (nm)", ylabel=f"{name} (1/m)")
    panels[0].legend()


def draw_profile(drawing: Figure, results: Results) -> None:
    columns, depth_m = results.columns, results.columns["depth"]
    is_up = columns.get("direction", np.zeros(len(depth_m))) == 1
    leg = 2 * columns.get("cast", np.zeros(len(depth_m))) + is_up
    leg_starts = np.flatnonzero(np.diff(leg)) + 1
    water = results.water
    panels = drawing.subplots(1, len(results.spectra) + len(water), sharey=True, squeeze=False)[0]

    def draw(axes: Axes, values: np.ndarray, colour: str, label: str = "") -> None:
        """One line for all casts in each direction, broken between them."""
        for is_shown, linestyle, name in ((~is_up, "-", label), (is_up, ":", "")):
            x, y = (np.insert(np.where(is_shown, v, np.nan), leg_starts, np.nan) for v in (values, depth_m))
            axes.plot(x, y, color=colour, linewidth=1, linestyle=linestyle, label=name)

    for axes, name in zip(panels, results.spectra, strict=False):
        for nm, colour in _BANDS.items():
            draw(axes, results.band(name, nm), colour, f"{nm} nm")
        axes.set(xlabel=f"{name} (1/m)")
    for axes, name in zip(panels[len(results.spectra) :], water, strict=True):
        draw(axes, columns[name], "black")
        axes.set(xlabel=_water_label(name))
    panels[0].set(ylabel="depth (m)", title="solid: down; dotted: up" if is_up.any() else "")
    panels[0].invert_yaxis()
    panels[0].legend()


def _water_label(name: str) -> str:
    return f"{name} (°C)" if name == "temperature" else name


def draw_transect(drawing: Figure, results: Results) -> None:
    columns, absorption = results.columns, next(iter(results.spectra))
    water = results.water
    has_track = results.has("latitude") and results.has("longitude")
    widths = [2, 1] if has_track else [1]
    left, *right = drawing.subfigures(1, len(widths), width_ratios=widths, squeeze=False)[0]
    panels = left.subplots(len(results.spectra) + len(water), sharex=True, squeeze=False)[:, 0]
    for axes, name in zip(panels, results.spectra, strict=False):
        for nm, colour in _BANDS.items():
            axes.plot(
                columns["time"], results.band(name, nm), ".", color=colour, markersize=2, label=f"{nm} nm"
            )
        axes.set(ylabel=f"{name} (1/m)")
    for axes, name in zip(panels[len(results.spectra) :], water, strict=True):
        axes.plot(columns["time"], columns[name], ".", color="black", markersize=2)
        axes.set(ylabel=_water_label(name))
    panels[0].legend(markerscale=4, ncols=3, loc="lower left", bbox_to_anchor=(0, 1))
    locator = dates.AutoDateLocator()
    panels[-1].xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
    if has_track:
        axes, longitude = right[0].subplots(), columns["longitude"]
        longitude = longitude % 360 if np.nanstd(longitude % 360) < np.nanstd(longitude) / 2 else longitude
        track = axes.scatter(longitude, columns["latitude"], c=results.band(absorption, 676), s=8)
        axes.set(xlabel="longitude (°E)", ylabel="latitude (°N)")
        axes.ticklabel_format(useOffset=False)
        axes.locator_params(axis="x", nbins=4)
        right[0].colorbar(
            track, location="bottom", label=f"{absorption} at 676 nm (1/m)", ticks=MaxNLocator(4)
        )


DRAWERS = {"spectra": draw_spectra, "profile": draw_profile, "transect": draw_transect}
