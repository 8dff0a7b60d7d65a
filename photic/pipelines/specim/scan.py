"""A scan opened for processing: its counts, its calibration and its layout."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import AfterValidator, Field

from photic.calibration.line_scan import ScanCalibration, as_reflectance, calibrate, is_blank
from photic.calibration.panel import load_panel
from photic.dsp.core_indices import INDEX_NAME, STANDARD_INDICES
from photic.dsp.reflectance import (
    BandPlan,
    add_frame,
    as_kernel_input,
    copying_plan,
    neighbour_correlations,
    quiet_bands,
    reflectance,
)
from photic.dsp.resample import even_positions
from photic.errors import PhoticError
from photic.formats.calibration_pack import read_bad_pixels
from photic.formats.envi import Cube, open_cube
from photic.formats.lumo import Capture, open_capture
from photic.pipelines.specim.layout import CoreLayout
from photic.settings import AssetFile, LocalPath

PIXEL_FLAGS = ("lost", "saturated", "bad_pixel", "outside_core", "crack_or_liner", "drawn")
LOST, SATURATED, BAD_PIXEL, OUTSIDE_CORE, CRACK_OR_LINER, DRAWN = (np.uint8(1 << bit) for bit in range(6))
_SURVEY_VALUES, _SURVEY_LINES = 16_000_000, (16, 256)
_KEPT_SHARE, _FILLED_SHARE = 0.1, 0.9
"""Of the transect's pixels that have a value, as against the fullest band."""


def _index_name(name: str) -> str:
    if not INDEX_NAME.fullmatch(name.lower()):
        raise ValueError(
            f"'{name[:40]}' is not an index. Follow rabd_590_665_730, rabd_590_660-670_730, "
            "rabdn_590_665_730, raba_410_560, ratio_570_630, difference_675_750, rmean or rmean_400_900"
        )
    return name.lower()


class LineOptions(CoreLayout):
    """What is done with each line, live and from files."""

    panel: Annotated[float, Field(gt=0, le=1)] | AssetFile = Field(1.0, union_mode="left_to_right")
    """The white tile's reflectance: a fraction, or a table of nm and reflectance."""
    smoothing: bool = True
    min_correlation: float = Field(0.95, ge=-1, le=1)
    """Bands that correlate less than this with both neighbours are removed."""
    mask_sigmas: float = Field(4.0, gt=0)
    """Pixels this many robust deviations from their line's brightness are cracks, glints or liner."""
    crack_reflectance: float = Field(0.02, ge=0)
    """Darker pixels are cracks, also where one spans the whole line."""
    indices: tuple[Annotated[str, AfterValidator(_index_name)], ...] = Field((), max_length=100)
    """Besides the standard ones."""

    @property
    def index_names(self) -> list[str]:
        return list(dict.fromkeys([*STANDARD_INDICES, *self.indices]))


class ScanOptions(LineOptions):
    """How to read a scan from its files."""

    dark: LocalPath | None = None
    white: LocalPath | None = None
    """A header, or another data set, whose own dark then goes with it."""
    white_dark: LocalPath | None = None
    reference_offset: int | None = Field(None, ge=0)
    """For a cropped scan: the references' sample under its first."""
    bad_pixels: LocalPath | None = None
    """An ENVI map of the detector, or a calibration pack."""
    mask: LocalPath | None = None
    """A one-band ENVI image of the scan's size, whose pixels other than 0 are left out."""
    speed_mm_s: float | None = Field(None, gt=0)
    """The stage's speed, which with the header's frame rate gives `mm_per_line`."""
    scan_length_mm: float | None = Field(None, gt=0)
    ruler: tuple[int, float, int, float] | None = None
    """A line and the ruler's reading there in mm, then another."""


class Bands(NamedTuple):
    is_kept: np.ndarray
    """False for noisy bands, and for those that are mostly missing."""
    is_filled: np.ndarray
    """True where nearly every pixel of the transect has a value."""
    is_tested: bool
    """False if the scene was too even to show which bands are noisy."""


@dataclass(frozen=True)
class Scan:
    capture: Capture
    calibration: ScanCalibration
    layout: CoreLayout
    options: LineOptions
    drawn: Cube | None = None
    earlier_mask: Cube | None = None
    """What `core process` found, if this is its reflectance, in which saturation no longer shows."""

    @property
    def files(self) -> list[Path]:
        masks = [
            path for cube in (self.drawn, self.earlier_mask) if cube for path in (cube.path, cube.data_path)
        ]
        return [*self.capture.files, *masks]

    @property
    def cube(self) -> Cube:
        return self.capture.scan

    @property
    def simulated(self) -> bool:
        return self.cube.header.text("simulated").lower() == "true"

    @property
    def wavelengths_nm(self) -> np.ndarray:
        if (wavelengths_nm := self.cube.wavelengths_nm) is None:
            raise PhoticError(f"{self.cube.path} has no 'wavelength' list. Add the camera's, in nm.")
        return wavelengths_nm

    def notes(self) -> list[str]:
        """What the user of any result should know of the scan itself."""
        notes, cube = list(self.calibration.notes), self.cube
        if (unplaced := self.capture.unplaced_lines()) != 0:
            notes.append(
                f"Lumo dropped {unplaced or 'some'} lines of {cube.path.stem} and does not say where, "
                "so depths below each loss are too small."
            )
        if extra := cube.stored_lines() - cube.header.count("lines"):
            notes.append(f"{cube.data_path.name} holds {extra} lines past its header's count; unused.")
        return notes

    def carried_fields(self) -> dict[str, Any]:
        """What every product's header repeats."""
        keys = ("sensor type", "acquisition date", "fps", "simulated")
        return {
            **{key: self.cube.header.text(key) or None for key in keys},
            "errors": ["none" if self.capture.unplaced_lines() == 0 else "recover"],
            **self.layout.header_fields(),
        }

    def read(self, start: int, stop: int, room: np.ndarray | None = None) -> np.ndarray:
        """Stored values, in a type that the kernels take. `room` is as `Cube.read`'s `out`."""
        frames = self.cube.read(start, stop, room)
        if (ignored := self.cube.header.number("data ignore value", None)) is not None:
            with np.errstate(over="ignore"):
                frames = np.where(frames == ignored, np.float32(np.nan), frames.astype(np.float32))
        return as_kernel_input(frames)

    def given_mask(self, start: int, stop: int) -> np.ndarray:
        """The `PIXEL_FLAGS` that come from files, and not from these lines' own values."""
        mask = np.zeros((stop - start, self.cube.samples), np.uint8)
        if self.drawn:
            mask |= DRAWN * (self.drawn.read(start, stop)[:, 0] != 0)
        if self.earlier_mask:
            mask |= self.earlier_mask.read(start, stop)[:, 0].astype(np.uint8) & (SATURATED | DRAWN)
        return mask

    def clean_reflectance(self, start: int, stop: int) -> np.ndarray:
        """Every band, with NaN also for the pixels of `given_mask`."""
        values = self.reflectance(self.read(start, stop))
        if self.drawn or self.earlier_mask:
            values.transpose(0, 2, 1)[self.given_mask(start, stop) != 0] = np.nan
        return values

    def mean_reflectance(self, weights: Mapping[int, float]) -> np.ndarray:
        """(bands, samples): the mean of `clean_reflectance` over lines, by weight. Lost lines have none."""
        total, total_weight = np.zeros((self.cube.bands, self.cube.samples), np.float32), 0.0
        for line, weight in weights.items():
            if not is_blank(frames := self.read(line, line + 1))[0]:
                add_frame(frames[0], np.float32(weight), self.calibration.masked.ceiling, total)
                total[:, self.given_mask(line, line + 1)[0] != 0] = np.nan
                total_weight += weight
        total /= total_weight or np.nan
        return self.reflectance(total[None])[0]

    def reflectance(self, frames: np.ndarray, plan: BandPlan | None = None) -> np.ndarray:
        """With NaN for saturated values, bad pixels and lost lines. Without a plan, every band unsmoothed."""
        plan = plan or copying_plan(np.arange(self.cube.bands))
        values = reflectance(frames, self.calibration.masked, plan)
        values[is_blank(frames)] = np.nan
        return values

    def survey(self, lines: range | None = None) -> Bands:
        """Choose the bands from a spread of these lines; by default, of the whole core."""
        filled: list[np.ndarray] = []

        def across_core(line: int) -> np.ndarray:
            frame = self.reflectance(self.read(line, line + 1))[0]
            filled.append(np.isfinite(frame[:, self.layout.transect_slice]).mean(axis=1))
            return frame[:, self.layout.core_slice]

        lines = lines or self.layout.line_range(self.cube.lines)
        most = int(np.clip(_SURVEY_VALUES // (self.cube.bands * self.cube.samples), *_SURVEY_LINES))
        sampled = [lines[position] for position in even_positions(len(lines), most)]
        correlations = neighbour_correlations(map(across_core, sampled))
        share = np.sum(filled, axis=0) / max(np.sum(filled, axis=0).max(), 1e-9)
        is_quiet = quiet_bands(correlations, self.options.min_correlation, self.cube.wavelengths_nm)
        is_kept = share > _KEPT_SHARE
        if is_quiet is not None:
            is_kept &= is_quiet
        if "bbl" in self.cube.header:
            is_kept &= self.cube.header.numbers("bbl", self.cube.bands) != 0
        return Bands(is_kept, share >= _FILLED_SHARE, is_quiet is not None)


def prepare_scan(
    capture: Capture,
    options: LineOptions,
    layout: CoreLayout,
    bad_pixels: Path | None = None,
    reference_offset: int | None = None,
) -> Scan:
    cube = capture.scan
    wavelengths_nm = cube.wavelengths_nm
    if wavelengths_nm is not None and not (np.diff(wavelengths_nm) > 0).all():
        raise cube.header.error("wavelength", "does not rise from each band to the next")
    bad_map = None
    if bad_pixels := bad_pixels or capture.bad_pixel_map:
        bad_map = read_bad_pixels(bad_pixels)
    if (calibration := as_reflectance(capture, bad_map)) is None:
        calibration = calibrate(capture, _panel(options.panel, cube), reference_offset, bad_map)
    elif options.panel != 1:
        unused = f"{cube.path} is reflectance already, so the panel was not applied."
        calibration = replace(calibration, notes=(unused,))
    return Scan(capture, calibration, layout, options)


def _panel(given: float | Path, cube: Cube) -> np.ndarray | float:
    if not isinstance(given, Path):
        return given
    if cube.wavelengths_nm is None:
        raise PhoticError(f"{cube.path} has no 'wavelength' list, so a panel's curve cannot be applied.")
    return load_panel(given).at(cube.wavelengths_nm)


def open_scan(path: Path | str, options: ScanOptions | None = None) -> Scan:
    """Open a finished scan: a Lumo data set, or ENVI reflectance, or of counts with references."""
    options = options or ScanOptions()
    capture = open_capture(path, options.dark, options.white, options.white_dark)
    cube = capture.scan
    cube.check_complete()
    layout = options.over(CoreLayout.of_header(cube).running(options.direction))
    if mm_per_line := _scale(options, cube):
        layout = CoreLayout(mm_per_line=mm_per_line).over(layout)
    layout = layout.fitted(str(cube.path), cube.samples, cube.lines)
    scan = prepare_scan(capture, options, layout, options.bad_pixels, options.reference_offset)
    return replace(scan, drawn=_mask(options.mask, cube), earlier_mask=_mask(capture.pixel_mask, cube))


def _mask(path: Path | None, scan: Cube) -> Cube | None:
    if path is None:
        return None
    mask = open_cube(path)
    if (mask.lines, mask.samples, mask.bands) != (scan.lines, scan.samples, 1):
        raise PhoticError(
            f"{path} must have one band, and the scan's {scan.lines} lines and {scan.samples} samples."
        )
    mask.check_complete()
    return mask


def _scale(options: ScanOptions, cube: Cube) -> float | None:
    ways = (options.mm_per_line, options.speed_mm_s, options.scan_length_mm, options.ruler)
    if sum(way is not None for way in ways) > 1:
        raise PhoticError("Give the scale one way: mm per line, the speed, the scan's length or the ruler.")
    if options.speed_mm_s:
        if not 0 < (rate_hz := cube.header.number("fps")) < np.inf:
            raise cube.header.error("fps", "is not a frame rate")
        return options.speed_mm_s / rate_hz
    if options.ruler:
        first_line, first_mm, second_line, second_mm = options.ruler
        if first_line == second_line or first_mm == second_mm:
            raise PhoticError("The ruler needs two different lines, with two different readings.")
        return abs((second_mm - first_mm) / (second_line - first_line))
    return options.scan_length_mm and options.scan_length_mm / cube.lines
