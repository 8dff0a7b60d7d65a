"""What becomes of each line: masks, smoothed reflectance, indices, predictions and a row of the profile."""

from dataclasses import dataclass

import numpy as np

from photic.calibration.line_scan import is_blank
from photic.dsp.core_indices import Index, band_mean, bind_index, nearest_band
from photic.dsp.reflectance import copying_plan, mean_spectra, reflectance, smoothing_plan
from photic.errors import PhoticError
from photic.formats.table import Column
from photic.models.grain_size.model import CoreModel
from photic.pipelines.specim.scan import (
    BAD_PIXEL,
    CRACK_OR_LINER,
    LOST,
    OUTSIDE_CORE,
    SATURATED,
    Bands,
    Scan,
)

LINE_FLAGS = ("lost", "saturated", "outside_core", "mostly_masked", "unfamiliar")

LINE = Column("line", "i8", description="the scan's line, from 0")
DEPTH = Column("depth_mm", units="mm", description="depth below the core's top")
VALID = Column("valid", "f4", description="the share of the transect that no mask hides")
UNFAMILIAR = Column("unfamiliar", "f4", description="the share of spectra unlike the model's training")
FLAGS = Column("flags", "u1", flags=LINE_FLAGS)
RESERVED_NAMES = ("time", "scan", "id", "row", *(c.name for c in (LINE, DEPTH, VALID, UNFAMILIAR, FLAGS)))

_COLOUR_NM = (640, 545, 460)
_SIGMAS_PER_QUARTILE = 3.138
"""From the lower quartile of the absolute deviations, which a wide crack sways less than their median."""
_LEAST_DEVIATION = 0.08
"""Of a line's brightness: on a very even line, the sediment's own texture must not be taken for cracks."""


@dataclass(frozen=True)
class Lines:
    """The products of a block of lines."""

    smoothed: np.ndarray
    """(lines, bands, samples). Removed bands are in it too, unsmoothed."""
    mask: np.ndarray
    """(lines, samples) of `PIXEL_FLAGS`. A pixel with any is left out of maps and profiles."""
    maps: dict[str, np.ndarray]
    profile: dict[str, np.ndarray]


def check_model(model: CoreModel, *, simulated: bool, source: str) -> None:
    if model.simulated and not simulated:
        raise PhoticError(
            f"The model was trained on a simulator, and {source} is real. Train one on real cores."
        )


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
        self._plan = (
            smoothing_plan(wavelengths_nm, self.kept) if scan.options.smoothing else copying_plan(self.kept)
        )

        is_whole = bands.is_filled.copy()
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
        colours = [nearest_band(wavelengths_nm, nm) for nm in _COLOUR_NM]
        usable = self._whole if len(self._whole) else np.zeros(1, int)
        stand_ins = usable[(np.array([0.8, 0.45, 0.1]) * len(usable)).astype(int)]
        self.colour_bands = stand_ins if None in colours else np.array(colours)
        """Red, green and blue; false colours for a camera that does not see those."""
        self._is_bad_sample = self._find_bad_samples()
        has_edges = scan.layout.core_samples not in (None, (0, scan.cube.samples))
        self._known_mud = scan.layout.core_slice if has_edges else scan.layout.transect_slice

    def _find_bad_samples(self) -> np.ndarray:
        """Those at which a missing value is not saturation: even a frame of darks has no mean there."""
        if self.scan.calibration.masked.ceiling == np.inf:
            return np.ones(self.scan.cube.samples, bool)
        darks = self.scan.calibration.masked.dark[None] + np.float32(1)
        return np.isnan(band_mean(self._smooth(darks), self._whole)[0])

    @property
    def value_columns(self) -> list[Column]:
        columns = [Column(name, "f4") for name in self.indices]
        if self.model:
            predicted = Column(self.model.target, "f4", description=f"predicted by model {self.model.id}")
            columns = [predicted, UNFAMILIAR, *columns]
        return columns

    def _smooth(self, frames: np.ndarray) -> np.ndarray:
        smoothed, response = np.empty(frames.shape, np.float32), self.scan.calibration.masked
        reflectance(frames, response, self._plan, smoothed, self.kept)
        return reflectance(frames, response, copying_plan(self._removed), smoothed, self._removed)

    def process(self, frames: np.ndarray, first_line: int) -> Lines:
        layout, lines = self.scan.layout, first_line + np.arange(len(frames))
        is_lost, smoothed = is_blank(frames), self._smooth(frames)
        smoothed[is_lost] = np.nan
        with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
            rmean = band_mean(smoothed, self._whole)
            mask = self._mask(rmean, lines, is_lost)
            images = np.full((len(frames), len(self.indices), frames.shape[2]), np.nan, np.float32)
            for position, index in enumerate(self.indices.values()):
                if index:
                    images[:, position] = index(smoothed, rmean)
            np.copyto(images, np.nan, where=(mask != 0)[:, None] | np.isinf(images))
        is_used = self.in_transect(mask)
        maps = dict(zip(self.indices, images.transpose(1, 0, 2), strict=True))
        profile = dict(zip(self.indices, mean_spectra(images, is_used).T, strict=True))
        if self.model:
            self._predict(self.model, frames, mask, maps, profile)

        transect = mask[:, layout.transect_slice]
        valid = (transect == 0).mean(axis=1)
        is_unfamiliar = profile.get(UNFAMILIAR.name, np.zeros(len(lines))) > 0.5
        raised = (
            is_lost,
            (transect & SATURATED).any(axis=1),
            ~layout.holds(lines),
            valid < 0.5,
            is_unfamiliar,
        )
        flags = np.packbits(raised, axis=0, bitorder="little")[0]
        profile |= {"line": lines, "depth_mm": layout.depth_mm(lines), "valid": valid, "flags": flags}
        return Lines(smoothed, mask, maps, profile)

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
        is_crack |= np.abs(rmean - typical) > options.mask_sigmas * np.maximum(
            deviation, _LEAST_DEVIATION * typical
        )
        mask = np.where(self._is_bad_sample, BAD_PIXEL, SATURATED) * ~np.isfinite(rmean)
        mask |= np.where(is_outside, OUTSIDE_CORE, CRACK_OR_LINER * is_crack)
        mask |= self.scan.given_mask(int(lines[0]), int(lines[-1]) + 1)
        mask[is_lost] = LOST
        return mask

    def _predict(
        self,
        model: CoreModel,
        frames: np.ndarray,
        mask: np.ndarray,
        maps: dict[str, np.ndarray],
        profile: dict[str, np.ndarray],
    ) -> None:
        cube, is_used = self.scan.reflectance(frames, self._model_plan), self.in_transect(mask)
        names = (model.target, UNFAMILIAR.name)
        if self._predicts_pixels:
            images = np.full((len(mask), 2, mask.shape[1]), np.nan, np.float32)
            images[:, 0][mask == 0], images[:, 1][mask == 0] = model.predict_smoothed(
                cube.transpose(0, 2, 1)[mask == 0]
            )
            maps |= zip(names, images.transpose(1, 0, 2), strict=True)
            profile |= zip(names, mean_spectra(images, is_used).T, strict=True)
        else:
            results = model.predict_smoothed(mean_spectra(cube, is_used))
            profile |= zip(names, np.where(is_used.any(axis=1), results, np.nan), strict=True)


def _row_quantiles(rows: np.ndarray, share: float) -> np.ndarray:
    """As a column, leaving out NaN. NumPy's own `nanquantile` loops over rows in Python."""
    ordered = np.sort(rows, axis=1)
    places = (share * np.maximum((ordered == ordered).sum(axis=1, keepdims=True) - 1, 0)).astype(int)
    return np.take_along_axis(ordered, places, axis=1)
