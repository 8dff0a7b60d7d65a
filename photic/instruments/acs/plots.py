"""Pictures of the ac-s's results: spectra, profiles and transects."""

import os
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from matplotlib import colormaps, dates
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from photic.errors import PhoticError, UsageError
from photic.formats.figure import figure
from photic.formats.hdf5 import RESULTS_VERSION, open_file, read_schema
from photic.formats.output import check_picture_output
from photic.formats.seabass import is_seabass, parse_seabass
from photic.formats.table import NO_TIME, Column
from photic.formats.text import read_content
from photic.formats.text_table import TextTable, parse_table
from photic.pipelines.acs import flags

_QUANTITIES = {"ap": "cp", "a": "c", "agp": "cgp", "ag": "cg"}
_SCALARS = {
    **{name: name for name in ("depth", "cast", "qc", "simulated")},
    "latitude": "lat",
    "longitude": "lon",
    "temperature": "Wt",
    "salinity": "sal",
    "count": "bincount",
}
"""With their SeaBASS names."""
_BANDS = {440: "tab:blue", 550: "tab:green", 676: "tab:red"}
_MOST_CURVES, _MOST_POINTS = 150, 20_000
_MOST_BYTES = 32 << 20
_HEADER_LINES = 500
_LEAST_TRANSECT_DAYS = 1 / 24


@dataclass
class _Results:
    spectra: dict[str, tuple[np.ndarray, np.ndarray]]
    """Wavelengths and values, by quantity: absorption first."""
    columns: dict[str, np.ndarray]
    title: str

    def band(self, quantity: str, nm: float) -> np.ndarray:
        wavelengths_nm, values = self.spectra[quantity]
        return values[:, np.abs(wavelengths_nm - nm).argmin()]

    @property
    def water(self) -> list[str]:
        return [name for name in ("temperature", "salinity") if self.has(name)]

    def has(self, name: str) -> bool:
        return name in self.columns and bool(np.isfinite(self.columns[name]).any())


def plot(results: Path | str, output: Path | str, kind: str | None = None) -> None:
    """Draw a `.csv`, `.h5` or SeaBASS file of spectra as a `.png`, `.pdf` or `.svg`.

    `kind` is "spectra", "profile" or "transect"; by default, the one that suits the file.
    Rows that failed their tests are left out, unless all did. Of a large file, every nth row is drawn.
    """
    drawers = {"spectra": _draw_spectra, "profile": _draw_profile, "transect": _draw_transect}
    if kind is not None and kind not in drawers:
        raise UsageError(f"'{kind}' is not a kind of plot. Choose from: {', '.join(drawers)}.")
    check_picture_output(Path(output), [Path(results)])
    loaded = _load(Path(results))
    kind = kind or _suitable_kind(loaded)
    if (needed := {"profile": "depth", "transect": "time"}.get(kind)) and not loaded.has(needed):
        raise PhoticError(f"{results} has no {needed}s, so it cannot be drawn as a {kind}.")
    with figure(output, (11, 7 if kind == "transect" else 5), [Path(results)]) as drawing:
        drawing.suptitle(loaded.title, x=0.01, ha="left")
        drawers[kind](drawing, loaded)


def _suitable_kind(results: _Results) -> str:
    if results.has("cast"):
        return "profile"
    if not results.has("time"):
        return "spectra"
    days = results.columns["time"]
    is_long = np.nanmax(days) - np.nanmin(days) > _LEAST_TRANSECT_DAYS
    return "transect" if results.has("count") or (is_long and results.has("latitude")) else "spectra"


def _load(path: Path) -> _Results:
    stride = 1 + path.stat().st_size // _MOST_BYTES
    loaded = (_load_hdf5 if path.suffix.lower() == ".h5" else _load_text)(path, stride)
    loaded.title += " (simulated)" * bool(np.any(loaded.columns.get("simulated", 0)))
    loaded.title += f", one row in {stride}" * (stride > 1)
    absorption = next((name for name in _QUANTITIES if name in loaded.spectra), None)
    if absorption is None or not len(loaded.spectra[absorption][1]):
        raise PhoticError(
            f"{path} has no absorption spectra, such as a_440. Draw what `photic acs process` wrote."
        )
    shown = [name for name in (absorption, _QUANTITIES[absorption]) if name in loaded.spectra]
    is_good = ~(loaded.columns.get("qc", np.zeros(len(loaded.spectra[absorption][1]))) >= flags.FAIL)
    title = loaded.title + (f", without {np.sum(~is_good):,} failed rows" if not is_good.all() else "")
    if not is_good.any():
        is_good, title = ~is_good, f"{loaded.title}, in which every row failed its tests"
    rows = np.flatnonzero(is_good)[:: 1 + is_good.sum() // _MOST_POINTS]
    spectra = {name: (loaded.spectra[name][0], loaded.spectra[name][1][rows]) for name in shown}
    return _Results(spectra, {name: values[rows] for name, values in loaded.columns.items()}, title)


def _as_dates(time_ns: np.ndarray) -> np.ndarray:
    return np.where(time_ns == NO_TIME, np.nan, time_ns / 86_400e9)


def _is_drawn(column: Column) -> bool:
    return column.name in ("time", "direction", *_SCALARS, *_QUANTITIES, *_QUANTITIES.values())


def _load_hdf5(path: Path, stride: int) -> _Results:
    with open_file(path, "table", RESULTS_VERSION) as file:
        columns = [column for column in read_schema(file).columns if _is_drawn(column)]
        table = {column.name: file[column.name][::stride] for column in columns}
    spectra = {c.name: (np.array(c.axes[0].values), table[c.name]) for c in columns if len(c.axes) == 1}
    scalars = {
        c.name: _as_dates(table[c.name]) if c.is_time else table[c.name] for c in columns if not c.axes
    }
    return _Results(spectra, scalars, path.name)


def _thinned_text(path: Path, stride: int) -> bytes:
    """The head, and then about one line in `stride`. The rest is never read."""
    if stride == 1:
        return read_content(path)
    with path.open("rb") as file:
        lines = list(islice(file, _HEADER_LINES))
        while True:
            file.seek(round((stride - 1.5) * len(lines[-1])), os.SEEK_CUR)  # Into the line before the next.
            if not (file.readline() and (line := file.readline())):
                return b"".join(lines)
            lines.append(line)


def _load_text(path: Path, stride: int) -> _Results:
    table: TextTable
    if is_seabass(path):
        table = seabass = parse_seabass(_thinned_text(path, stride), str(path))
        columns = {"time": _as_dates(seabass.sample_times())}
        if seabass.header.get("data_type") == "cast":
            columns["cast"] = np.ones(len(table))
    else:
        table = parse_table(_thinned_text(path, stride), str(path))
        columns = {"time": _as_dates(table.times("time")[0])} if table.find("time") else {}
        if table.find("direction"):
            columns["direction"] = np.char.lower(table.text("direction")) == "up"
    for name, alias in _SCALARS.items():
        if found := table.find(name, alias):
            columns[name] = table.numbers(found)
    spectra = {name: table.spectra(name) for pair in _QUANTITIES.items() for name in pair}
    return _Results({name: found for name, found in spectra.items() if len(found[0])}, columns, path.name)


def _draw_spectra(drawing: Figure, results: _Results) -> None:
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


def _draw_profile(drawing: Figure, results: _Results) -> None:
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


def _draw_transect(drawing: Figure, results: _Results) -> None:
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
