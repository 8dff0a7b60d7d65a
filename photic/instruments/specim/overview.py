"""A picture of a whole core: its colours, a map and its profiles, gathered in bounded memory."""

import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from photic.pipelines.specim.lines import UNFAMILIAR, LineProcessor, Lines, screen_colours

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ROWS, _MOST_COLUMNS = 1500, 300
_MARGINS = {"left": 0.085, "right": 0.98, "top": 0.89, "bottom": 0.11, "wspace": 0.18}
_MUD_BRIGHTNESS = 0.55
"""Of the screen's white, for the brightest mud."""
_FAVOURITES = ("rabd_590_665_730", "ratio_570_630", "rmean")
_TITLES = {
    "rmean": "Mean reflectance",
    "rabd_590_665_730": "Chloropigments\nRABD 665",
    "ratio_570_630": "Clay minerals\nR570 / R630",
}


class Overview:
    def __init__(self, processor: LineProcessor) -> None:
        self._processor = processor
        cube, model = processor.scan.cube, processor.model
        self._line_step = math.ceil(cube.lines / _MOST_ROWS)
        self._sample_step = math.ceil(cube.samples / _MOST_COLUMNS)
        indices = [name for name in _FAVOURITES if processor.indices.get(name)]
        self._names = [model.target, *indices] if model else indices or ["rmean"]
        self._mapped = [column.name for column in processor.value_columns].index(self._names[0])
        rows, columns = math.ceil(cube.lines / self._line_step), math.ceil(cube.samples / self._sample_step)
        self._colours, self._map = np.zeros((rows, columns, 3), "f4"), np.zeros((rows, columns), "f4")
        self._totals = {name: np.zeros((2, rows)) for name in self._names + [UNFAMILIAR.name] * bool(model)}

    def add(self, block: Lines) -> None:
        rows, offsets = np.divmod(block.profile["line"], self._line_step)
        shown, samples = offsets == 0, slice(None, None, self._sample_step)
        self._colours[rows[shown]] = block.colours[shown, samples]
        self._map[rows[shown]] = block.maps[shown, self._mapped, samples]
        for name, (sums, counts) in self._totals.items():
            is_known = np.isfinite(block.profile[name])
            np.add.at(sums, rows[is_known], block.profile[name][is_known])
            np.add.at(counts, rows[is_known], 1)

    def draw(self, path: Path, inputs: Iterable[Path]) -> None:
        from photic.formats.figure import figure

        scan, panels = self._processor.scan, 2 + len(self._names)
        with figure(path, (0.8 + 1.7 * panels, 8), inputs, is_placed_by_hand=True) as drawing:
            drawing.suptitle(_title(scan.cube.path) + " (simulated)" * scan.simulated, x=0.085, ha="left")
            photo, mapped, *profiles = drawing.subplots(1, panels, sharey=True, gridspec_kw=_MARGINS)
            ends = self._place(np.array([len(self._map), 0]))
            self._draw_images(photo, mapped, (0, scan.cube.samples, *ends))
            self._draw_profiles(profiles)
            photo.set_ylim(*(ends[::-1] if scan.layout.direction == "up" else ends))

    def _place(self, rows: np.ndarray) -> np.ndarray:
        """Of these rows' first edges: the depth or, without a scale, the line."""
        layout, lines = self._processor.scan.layout, rows * self._line_step - 0.5
        return layout.depth_mm(lines) if layout.mm_per_line else lines

    def _draw_images(self, photo: "Axes", mapped: "Axes", extent: tuple[float, ...]) -> None:
        layout, name = self._processor.scan.layout, self._names[0]
        placing: dict[str, Any] = {"extent": extent, "aspect": "auto", "interpolation": "nearest"}
        gain = _MUD_BRIGHTNESS / _limits(self._colours[np.isfinite(self._map)])[1]
        photo.imshow(screen_colours(self._colours * gain), **placing)
        for edge in layout.transect or ():
            photo.axvline(edge, color="tab:cyan", linewidth=1, linestyle="--")
        along = "Depth (mm)" if layout.mm_per_line else "Line"
        photo.set(title="Core and transect", xlabel="Sample", ylabel=along)
        mapped.set(title=_TITLES.get(name, name), facecolor="0.85", xticks=[])
        image = mapped.imshow(self._map, clim=_limits(self._map), **placing)
        bar = mapped.inset_axes((0, -0.035, 1, 0.015))
        mapped.figure.colorbar(image, bar, orientation="horizontal", label="grey: masked")

    def _draw_profiles(self, profiles: Sequence["Axes"]) -> None:
        along = self._place(np.arange(len(self._map)) + 0.5)
        with np.errstate(invalid="ignore"):
            means = {name: sums / counts for name, (sums, counts) in self._totals.items()}
        for axes, name in zip(profiles, self._names, strict=True):
            axes.plot(means[name], along, linewidth=0.8)
            axes.set_title(_TITLES.get(name, name))
            axes.locator_params("x", nbins=3, prune="upper")
        if (is_odd := means.get(UNFAMILIAR.name, np.zeros(1)) > 0.5).any():
            profiles[0].plot(means[self._names[0]][is_odd], along[is_odd], ".", color="tab:red", markersize=3)
            profiles[0].set_xlabel("red: unfamiliar")


def _title(header: Path) -> str:
    return header.absolute().parent.name if header.stem == "reflectance" else header.stem


def _limits(values: np.ndarray) -> tuple[float, float]:
    known = values[np.isfinite(values)]
    low, high = np.percentile(known, [1, 99]) if len(known) else (0.0, 1.0)
    return low, max(high, low + 1e-6)
