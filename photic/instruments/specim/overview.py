"""A picture of a whole core: its colours, a map and its profiles, gathered in bounded memory."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from photic.pipelines.specim.lines import UNFAMILIAR, LineProcessor, Lines

_MOST_ROWS, _MOST_COLUMNS = 1500, 300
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
        self._line_step, self._sample_step = -(-cube.lines // _MOST_ROWS), -(-cube.samples // _MOST_COLUMNS)
        indices = [name for name in _FAVOURITES if processor.indices.get(name)]
        self._names = [model.target, *indices] if model else indices or ["rmean"]
        rows, columns = -(-cube.lines // self._line_step), -(-cube.samples // self._sample_step)
        self._colours, self._map = np.zeros((rows, columns, 3), "f4"), np.zeros((rows, columns), "f4")
        self._totals = {name: np.zeros((2, rows)) for name in self._names + [UNFAMILIAR.name] * bool(model)}

    def add(self, block: Lines) -> None:
        rows, offsets = np.divmod(block.profile["line"], self._line_step)
        shown, samples = offsets == 0, slice(None, None, self._sample_step)
        colours = block.smoothed[:, self._processor.colour_bands, samples]
        self._colours[rows[shown]] = colours[shown].transpose(0, 2, 1)
        self._map[rows[shown]] = block.maps[self._names[0]][shown, samples]
        for name, (sums, counts) in self._totals.items():
            is_known = np.isfinite(block.profile[name])
            np.add.at(sums, rows[is_known], block.profile[name][is_known])
            np.add.at(counts, rows[is_known], 1)

    def draw(self, path: Path, inputs: Iterable[Path]) -> None:
        from photic.formats.figure import figure

        scan, names = self._processor.scan, self._names
        layout, rows = scan.layout, len(self._map)
        place = layout.depth_mm if layout.mm_per_line else np.asarray
        first, last = place(np.array([-0.5, rows * self._line_step - 0.5]))
        along = place((np.arange(rows) + 0.5) * self._line_step - 0.5)
        with np.errstate(invalid="ignore"):
            means = {name: sums / counts for name, (sums, counts) in self._totals.items()}
        with figure(path, (4.2 + 1.7 * len(names), 8), inputs) as drawing:
            # A fixed layout, since fitting one takes longer than all the rest on a small scan.
            drawing.set_layout_engine("none")
            margins = {"left": 0.085, "right": 0.98, "top": 0.89, "bottom": 0.11, "wspace": 0.18}
            photo, mapped, *profiles = drawing.subplots(1, 2 + len(names), sharey=True, gridspec_kw=margins)
            drawing.suptitle(_title(scan.cube.path) + " (simulated)" * scan.simulated, x=0.085, ha="left")
            placing = {
                "extent": (0, scan.cube.samples, last, first),
                "aspect": "auto",
                "interpolation": "nearest",
            }
            brightest = _limits(self._colours[np.isfinite(self._map)])[1]
            photo.imshow(np.sqrt(np.nan_to_num(0.55 * self._colours / brightest).clip(0, 1)), **placing)
            for edge in layout.transect or ():
                photo.axvline(edge, color="tab:cyan", linewidth=1, linestyle="--")
            photo.set(
                title="Core and transect",
                xlabel="Sample",
                ylabel="Depth (mm)" if layout.mm_per_line else "Line",
            )
            low, high = _limits(self._map)
            mapped.set(title=_TITLES.get(names[0], names[0]), facecolor="0.85", xticks=[])
            image = mapped.imshow(self._map, vmin=low, vmax=high, **placing)
            drawing.colorbar(
                image,
                mapped.inset_axes((0, -0.035, 1, 0.015)),
                orientation="horizontal",
                label="grey: masked",
            )
            for axes, name in zip(profiles, names, strict=True):
                axes.plot(means[name], along, linewidth=0.8)
                axes.set_title(_TITLES.get(name, name))
                axes.locator_params("x", nbins=3, prune="upper")
            if (is_odd := means.get(UNFAMILIAR.name, np.zeros(1)) > 0.5).any():
                profiles[0].plot(means[names[0]][is_odd], along[is_odd], ".", color="tab:red", markersize=3)
                profiles[0].set_xlabel("red: unfamiliar")
            is_upward = layout.direction == "up"
            photo.set_ylim((first, last) if is_upward else (last, first))


def _title(header: Path) -> str:
    return header.absolute().parent.name if header.stem == "reflectance" else header.stem


def _limits(values: np.ndarray) -> tuple[float, float]:
    known = values[np.isfinite(values)]
    low, high = np.percentile(known, [1, 99]) if len(known) else (0.0, 1.0)
    return low, max(high, low + 1e-6)
