"""What becomes of each line: masks, smoothed reflectance, indices, predictions and a row of the profile."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from photic.calibration.line_scan import is_blank
from photic.dsp.core_indices import Index, band_mean, bind_index, nearest_band
from photic.dsp.reflectance import copying_plan, mean_spectra, reflectance, smoothing_plan
from photic.errors import PhoticError
from photic.formats.table import Column
from photic.pipelines.specim.scan import (
    BAD_PIXEL,
    CRACK_OR_LINER,
    LOST,
    OUTSIDE_CORE,
    SATURATED,
    Bands,
    Scan,
)

if TYPE_CHECKING:  # A model needs HDF5, which a scan without one does not.
    from photic.models.grain_size.model import CoreModel

LINE_FLAGS = ("lost", "saturated", "outside_core", "mostly_masked", "unfamiliar")

LINE = Column("line", "i8", description="the scan's line, from 0")
DEPTH = Column("depth_mm", units="mm", description="depth below the core's top")
VALID = Column("valid", "f4", description="the share of the transect that no mask hides")
UNFAMILIAR = Column("unfamiliar", "f4", description="the share of spectra unlike the model's training")
FLAGS = Column("flags", "u1", flags=LINE_FLAGS)
RESERVED_NAMES = ("time", "scan", "id", "row", *(c.name for c in (LINE, DEPTH, VALID, UNFAMILIAR, FLAGS)))

_COLOUR_NM = (640, 545, 460)
_FALSE_COLOUR_PLACES = np.array([0.8, 0.45, 0.1])
"""Along the usable bands, for a camera that does not see those colours."""
_SIGMAS_PER_QUARTILE = 3.138
"""From the lower quartile of the absolute deviations, which a wide crack sways less than their median."""
_LEAST_DEVIATION = 0.08
"""Of a line's brightness: on a very even line, the sediment's own texture must not be taken for cracks."""


@dataclass(frozen=True)
class Lines:
    """The products of a block of lines."""

    colours: np.ndarray
    """(lines, samples, 3) of reflectance in red, green and blue."""
    mask: np.ndarray
    """(lines, samples) of `PIXEL_FLAGS`. A pixel with any is left out of maps and profiles."""
    maps: np.ndarray
    """(lines, value columns, samples). The model's are NaN unless it runs on every pixel."""
    profile: dict[str, np.ndarray]


def check_model(model: CoreModel, *, simulated: bool, source: str) -> None:
    if model.simulated and not simulated:
        raise PhoticError(
            f"The model was trained on a simulator, and {source} is real. Train one on real cores."
        )


def screen_colours(light: np.ndarray) -> np.ndarray:
    """Bytes, from shares of the screen's white."""
    return (255 * np.sqrt(np.nan_to_num(light).clip(0, 1))).astype(np.uint8)


class LineProcessor:
    """For one scan and one choice of bands. It keeps nothing between calls, so threads may share it."""

    def __init__(
        self, scan: Scan, bands: Bands, model: CoreModel | None = None, *, maps: bool = False
    ) -> None:
        """With `maps`, the model runs on every pixel; otherwise on each line's mean spectrum."""
        self.scan, self.bands, self.model = scan, bands, model
        self._predicts_pixels = maps
        self._model_plan = model.plan_for(scan.wavelengths_nm, str(scan.cube.path)) if model else None
        self.kept, self._removed = np.flatnonzero(bands.is_kept), np.flatnonzero(~bands.is_kept)
        wavelengths_nm = scan.cube.wavelengths_nm
        if wavelengths_nm is None:  # Then only the mean is known, as no band is near any wavelength.
            wavelengths_nm = 1e6 + np.arange(scan.cube.bands)
        self._removed_plan = copying_plan(self._removed)
        self._plan = (
            smoothing_plan(wavelengths_nm, self.kept) if scan.options.smoothing else copying_plan(self.kept)
        )

        is_whole = bands.is_filled.copy()  # Smoothing spreads a missing value over its window.
        windows = self._plan.starts[:, None] + np.arange(self._plan.weights.shape[1])
        is_whole[self.kept] = bands.is_filled[self._plan.sources[windows]].all(axis=1)
        self._whole = np.flatnonzero(is_whole)
        everything = np.ones(scan.cube.bands, bool)
        self.indices: dict[str, Index | None] = {
            name: bind_index(name, wavelengths_nm, bands.is_kept, is_whole)
            for name in scan.options.index_names
            if bind_index(name, wavelengths_nm, everything, everything)
        }
        """Those within the camera's range. None, and so NaN, if a band of theirs was removed."""
        self.colour_bands = _colour_bands(wavelengths_nm, self._whole)
        self._is_bad_sample = self._find_bad_samples()
        has_edges = scan.layout.core_samples not in (None, (0, scan.cube.samples))
        self._known_mud = scan.layout.core_slice if has_edges else scan.layout.transect_slice

    def _find_bad_samples(self) -> np.ndarray:
        """Those at which a missing value is not saturation: even a frame of zeros has no mean there."""
        cube = self.scan.cube
        if self.scan.calibration.masked.ceiling == np.inf:
            return np.ones(cube.samples, bool)
        zeros = np.zeros((1, cube.bands, cube.samples), cube.dtype)
        return np.isnan(band_mean(self._smooth(zeros), self._whole)[0])

    @cached_property
    def value_columns(self) -> list[Column]:
        columns = [Column(name, "f4") for name in self.indices]
        if self.model:
            predicted = Column(self.model.target, "f4", description=f"predicted by model {self.model.id}")
            columns = [predicted, UNFAMILIAR, *columns]
        return columns

    def _smooth(self, frames: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        out = np.empty(frames.shape, np.float32) if out is None else out
        reflectance(frames, self.scan.calibration.masked, self._plan, out, self.kept)
        return reflectance(frames, self.scan.calibration.masked, self._removed_plan, out, self._removed)

    def process(self, frames: np.ndarray, first_line: int, smoothed: np.ndarray | None = None) -> Lines:
        """`smoothed`, if given, is filled with the reflectance. Removed bands are in it too, unsmoothed."""
        lines = first_line + np.arange(len(frames))
        is_lost, smoothed = is_blank(frames), self._smooth(frames, smoothed)
        smoothed[is_lost] = np.nan
        maps = np.full((len(frames), len(self.value_columns), frames.shape[2]), np.nan, np.float32)
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            rmean = band_mean(smoothed, self._whole)
            mask = self._mask(rmean, lines, is_lost)
            for position, column in enumerate(self.value_columns):
                if index := self.indices.get(column.name):
                    maps[:, position] = index(smoothed, rmean)
        np.copyto(maps, np.nan, where=(mask != 0)[:, None] | np.isinf(maps))
        is_used = self.in_transect(mask)
        if self.model and self._predicts_pixels:
            pixels = self.scan.reflectance(frames, self._model_plan).transpose(0, 2, 1)[mask == 0]
            maps[:, 0][mask == 0], maps[:, 1][mask == 0] = self.model.predict_smoothed(pixels)
        means = mean_spectra(maps, is_used)
        if self.model and not self._predicts_pixels:
            spectra = mean_spectra(self.scan.reflectance(frames, self._model_plan), is_used)
            means[:, :2] = np.where(is_used.any(axis=1), self.model.predict_smoothed(spectra), np.nan).T
        colours = smoothed[:, self.colour_bands].transpose(0, 2, 1)
        return Lines(colours, mask, maps, self._profile(lines, mask, means))

    def _profile(self, lines: np.ndarray, mask: np.ndarray, means: np.ndarray) -> dict[str, np.ndarray]:
        layout = self.scan.layout
        profile = {column.name: values for column, values in zip(self.value_columns, means.T, strict=True)}
        transect = mask[:, layout.transect_slice]
        valid = (transect == 0).mean(axis=1)
        raised = {
            "lost": transect[:, 0] == LOST,
            "saturated": (transect & SATURATED).any(axis=1),
            "outside_core": ~layout.holds(lines),
            "mostly_masked": valid < 0.5,
            "unfamiliar": profile.get(UNFAMILIAR.name, np.zeros(len(lines))) > 0.5,
        }
        flags = np.packbits([raised[flag] for flag in LINE_FLAGS], axis=0, bitorder="little")[0]
        return profile | {"line": lines, "depth_mm": layout.depth_mm(lines), "valid": valid, "flags": flags}

    def in_transect(self, mask: np.ndarray) -> np.ndarray:
        """The pixels that a profile averages."""
        is_used, transect = np.zeros(mask.shape, bool), self.scan.layout.transect_slice
        is_used[:, transect] = mask[:, transect] == 0
        return is_used

    def _mask(self, rmean: np.ndarray, lines: np.ndarray, is_lost: np.ndarray) -> np.ndarray:
        layout, options = self.scan.layout, self.scan.options
        is_outside = np.ones(rmean.shape, bool)
        is_outside[layout.holds(lines), layout.core_slice] = False
        is_crack = rmean < options.crack_reflectance
        # Each line is its own measure, so that a bright or dark layer is never masked as a whole.
        known_mud = np.where(is_crack, np.nan, rmean)[:, self._known_mud]
        typical = _row_quantiles(known_mud, 0.5)
        deviation = _row_quantiles(np.abs(known_mud - typical), 0.25) * _SIGMAS_PER_QUARTILE
        deviation = np.maximum(deviation, _LEAST_DEVIATION * typical)
        is_crack |= np.abs(rmean - typical) > options.mask_sigmas * deviation
        mask = np.where(self._is_bad_sample, BAD_PIXEL, SATURATED) * ~np.isfinite(rmean)
        mask |= np.where(is_outside, OUTSIDE_CORE, CRACK_OR_LINER * is_crack)
        mask |= self.scan.given_mask(int(lines[0]), int(lines[-1]) + 1)
        mask[is_lost] = LOST
        return mask


def _colour_bands(wavelengths_nm: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Red, green and blue."""
    bands = [nearest_band(wavelengths_nm, nm) for nm in _COLOUR_NM]
    if None not in bands:
        return np.array(bands)
    return usable[(_FALSE_COLOUR_PLACES * len(usable)).astype(int)] if len(usable) else np.zeros(3, int)


def _row_quantiles(rows: np.ndarray, share: float) -> np.ndarray:
    """As a column, leaving out NaN. NumPy's own `nanquantile` loops over rows in Python."""
    ordered = np.sort(rows, axis=1)
    places = (share * np.maximum((ordered == ordered).sum(axis=1, keepdims=True) - 1, 0)).astype(int)
    return np.take_along_axis(ordered, places, axis=1)
