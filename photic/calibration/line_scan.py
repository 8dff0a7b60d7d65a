"""Dark and white references: from a line scanner's counts to reflectance."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from photic.dsp.reflectance import Response, unit_response
from photic.dsp.resample import even_positions
from photic.errors import PhoticError
from photic.formats.envi import Cube
from photic.formats.lumo import DARK, WHITE, Capture
from photic.threads import core_count, map_on_threads

_DEAD_BELOW = 0.3
"""An element is dead if it answers the white by less than this share of its neighbours' answer."""
_MAX_REPAIR_BANDS, _MAX_REPAIR_NM = 3, 25.0
_MAX_REFLECTANCE, _TESTED_LINES = 2.0, 5
_LEAST_SPAN, _LEAST_LIT_SHARE = 0.1, 0.2
"""A white passes the dark by this share of the dark's level, in this share of its values at least."""
_MOST_SATURATED_SHARE, _NOTED_SATURATED_SHARE = 0.5, 0.02


@dataclass(frozen=True)
class ScanCalibration:
    plain: Response
    """The bare formula, NaN only where the white is no brighter than the dark."""
    masked: Response
    """NaN for saturated counts and bad elements, but for lone ones, which are interpolated."""
    is_bad: np.ndarray
    """By (band, sample): dead, saturated in the white, or in the camera's map."""
    notes: tuple[str, ...] = ()


class _Average(NamedTuple):
    """Of a reference's lines, under the scan's samples."""

    mean: np.ndarray
    brightest: np.ndarray


def is_blank(frames: np.ndarray) -> np.ndarray:
    """Which lines hold nothing but zeros and NaN. No camera's dark level is zero, so these were lost."""
    middle_band = frames[:, frames.shape[1] // 2]  # It clears nearly every line.
    blank = np.count_nonzero(middle_band > 0, axis=1) == 0
    blank[blank] = ~(frames[blank] > 0).any(axis=(1, 2))
    return blank


def as_reflectance(capture: Capture, bad_map: np.ndarray | None = None) -> ScanCalibration | None:
    """For a cube without references that holds reflectance already; None if it holds counts."""
    scan = capture.scan
    if capture.dark or capture.white:
        return None
    scale = scan.header.number("reflectance scale factor", None)
    if scale is None and not _looks_like_reflectance(scan):
        return None
    if scale is not None and not 0 < scale < np.inf:
        raise scan.header.error("reflectance scale factor", "is not above 0")
    response = unit_response(scan.bands, scan.samples, 1 / (scale or 1))
    is_bad = np.zeros(response.gain.shape, bool) if bad_map is None else _fit_map(bad_map, scan)
    return _with_masks(response, is_bad, np.inf, scan, ())


def _looks_like_reflectance(scan: Cube) -> bool:
    if scan.dtype.kind != "f":
        return False
    frames = np.concatenate([scan.read(line, line + 1) for line in even_positions(scan.lines, _TESTED_LINES)])
    values = frames[~is_blank(frames)]
    return (values > _MAX_REFLECTANCE).sum() <= np.isfinite(values).sum() / 2


def _with_masks(
    plain: Response, is_bad: np.ndarray, ceiling: float, scan: Cube, notes: tuple[str, ...]
) -> ScanCalibration:
    gain = np.where(is_bad, np.float32(np.nan), plain.gain)
    masked = Response(plain.dark, gain, np.float32(ceiling), _repairs(is_bad, scan.wavelengths_nm))
    return ScanCalibration(plain, masked, is_bad, notes)


def calibrate(
    capture: Capture,
    panel: np.ndarray | float = 1.0,
    reference_offset: int | None = None,
    bad_map: np.ndarray | None = None,
) -> ScanCalibration:
    """R = (scan - dark) / (white - its dark) x white's exposure / scan's exposure x panel.

    `reference_offset` is the references' sample under a cropped scan's first. `bad_map` is as wide as they.
    """
    scan, dark_cube, white_cube = capture.scan, *_required_references(capture)
    references = [white_cube, dark_cube, *filter(None, [capture.white_dark])]
    (white, brightest), *darks = map_on_threads(
        lambda reference: _average(reference, scan, reference_offset), references, core_count()
    )
    dark, span = darks[0].mean, white - darks[-1].mean
    if not (span > _LEAST_SPAN * np.abs(dark)).mean() > _LEAST_LIT_SHARE:
        raise PhoticError(
            f"{white_cube.path} is hardly brighter than the dark. Were the lamps on, the shutter open, "
            "and the two references not swapped?"
        )
    ceiling = _ceiling(white_cube, brightest)
    is_saturated = brightest >= ceiling
    if is_saturated.mean() > _MOST_SATURATED_SHARE:
        raise PhoticError(
            f"{white_cube.path} is saturated in {is_saturated.mean():.0%} of its values. "
            "Take one at a shorter exposure: set white_exposure_ms, or name its file with --white."
        )
    factor = np.atleast_1d(panel)
    if scan.exposure_ms is not None and white_cube.exposure_ms is not None:
        factor = factor * white_cube.exposure_ms / scan.exposure_ms
    gain = (factor[:, None] / np.where(span > 0, span, np.nan)).astype(np.float32)

    is_bad = is_saturated | ~(span > _DEAD_BELOW * np.maximum(_neighbours(span), 0))
    if bad_map is not None:
        is_bad |= _fit_map(bad_map, white_cube)[:, _columns(white_cube, scan, reference_offset)]
    plain = Response(dark.astype(np.float32), gain, np.float32(np.inf), np.empty((0, 4), np.int64))
    return _with_masks(plain, is_bad, ceiling, scan, _notes(capture, white_cube, is_saturated))


def _required_references(capture: Capture) -> tuple[Cube, Cube]:
    if capture.dark and capture.white:
        return capture.dark, capture.white
    has_neither = not (capture.dark or capture.white)
    name, prefix = ("white", WHITE) if capture.dark else ("dark", DARK)
    raise PhoticError(
        f"{capture.scan.path} holds counts, and its {name} reference is missing. "
        f"Put {prefix}{capture.scan.path.name} and its data beside it, or name one with --{name}."
        + " If it is reflectance, add 'reflectance scale factor' to its header."
        * has_neither
    )


def _columns(reference: Cube, scan: Cube, offset: int | None) -> slice:
    spare = reference.samples - scan.samples
    if reference.bands != scan.bands or spare < 0:
        raise PhoticError(
            f"{reference.path} has {reference.samples} samples and {reference.bands} bands, but the scan has "
            f"{scan.samples} and {scan.bands}. Use references taken with the same camera and binning."
        )
    if spare and (offset is None or offset > spare):
        raise PhoticError(
            f"{reference.path} is {reference.samples} samples wide, and the scan {scan.samples}. If the scan "
            f"was cropped, give the references' sample under its first: --reference-offset (0 to {spare})."
        )
    first = (offset or 0) if spare else 0
    return slice(first, first + scan.samples)


def _average(reference: Cube, scan: Cube, offset: int | None) -> _Average:
    columns = _columns(reference, scan, offset)
    own_nm, scan_nm = reference.wavelengths_nm, scan.wavelengths_nm
    if own_nm is not None and scan_nm is not None and not np.allclose(own_nm, scan_nm, atol=1, rtol=0):
        raise PhoticError(f"{reference.path} has other wavelengths than the scan. Use its own references.")
    reference.check_complete()
    is_small = reference.dtype.kind == "u" and reference.dtype.itemsize <= 2 and reference.lines < 1 << 16
    shape, lines = (scan.bands, scan.samples), 0
    total, brightest = np.zeros(shape, np.uint32 if is_small else float), np.zeros(shape, reference.dtype)
    for block in reference.blocks(reuses_memory=True):
        for frame, is_lost in zip(block[:, :, columns], is_blank(block), strict=True):
            if not is_lost:
                total += frame
                np.maximum(brightest, frame, out=brightest)
                lines += 1
    return _Average(total / max(lines, 1), brightest)


def _ceiling(white: Cube, brightest: np.ndarray) -> float:
    """Lumo's headers do not give the bit depth, but a white of a 16-bit camera passes 4095."""
    if "bit depth" in white.header:
        return 2.0 ** min(white.header.count("bit depth"), 64) - 1
    if white.dtype.itemsize == 1:
        return 255
    return 4095 if brightest.max() <= 4095 else 65535 if brightest.max() <= 65535 else np.inf


def _neighbours(span: np.ndarray) -> np.ndarray:
    """The brighter of the samples on either side."""
    padded = np.pad(span, ((0, 0), (1, 1)))
    return np.fmax(padded[:, :-2], padded[:, 2:])


def _fit_map(bad_map: np.ndarray, reference: Cube) -> np.ndarray:
    """A map of the whole detector, at the references' binning."""
    bands, samples = reference.bands, reference.samples
    if bad_map.shape[0] % bands or bad_map.shape[1] % samples:
        raise PhoticError(
            f"The bad-pixel map has {bad_map.shape[1]} samples and {bad_map.shape[0]} bands, which no "
            f"binning turns into the {samples} and {bands} of {reference.path}. Use this camera's own map."
        )
    return bad_map.reshape(bands, -1, samples, bad_map.shape[1] // samples).max(axis=(1, 3))


def _repairs(is_bad: np.ndarray, wavelengths_nm: np.ndarray | None) -> np.ndarray:
    """The bad elements with good ones close by in the spectrum. At its ends, the one neighbour stands in."""
    bands = len(is_bad)
    band, sample = np.divmod(np.flatnonzero(is_bad), is_bad.shape[1])
    below, above, padded = band - 1, band + 1, np.pad(is_bad, ((1, 1), (0, 0)))
    for _ in range(_MAX_REPAIR_BANDS):
        below -= padded[below + 1, sample]
        above += padded[above + 1, sample]
    is_close = above - below <= min(_MAX_REPAIR_BANDS + 1, bands)
    if wavelengths_nm is not None:
        is_close &= (
            wavelengths_nm[above.clip(max=bands - 1)] - wavelengths_nm[below.clip(0)] <= _MAX_REPAIR_NM
        )
    below, above = np.where(below < 0, above, below), np.where(above == bands, below, above)
    return np.ascontiguousarray(np.column_stack([band, sample, below, above])[is_close], np.int64)


def _notes(capture: Capture, white: Cube, is_saturated: np.ndarray) -> tuple[str, ...]:
    notes = []
    if bands := int((is_saturated.mean(axis=1) > _NOTED_SATURATED_SHARE).sum()):
        notes.append(
            f"The white is saturated in parts of {bands} bands. Reflectance is too high there "
            "(see bad_pixels.hdr), and indices and predictions leave those values out."
        )
    if (capture.scan.exposure_ms is None) != (white.exposure_ms is None):
        notes.append(
            "Only one of the scan and the white states its exposure (tint), so they were taken as equal."
        )
    return tuple(notes)
