"""Read many files, and turn them into one quantity on one grid."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from photic.calibration.asd.arithmetic import ratio
from photic.calibration.asd.bands import BandSet
from photic.calibration.asd.quantities import embedded_panel, to_quantity
from photic.calibration.asd.radiometry import CalibrationFolder
from photic.calibration.asd.white import MAX_WHITE_AGE_S
from photic.calibration.panel import Panel
from photic.dsp.resample import apply_matrix
from photic.dsp.splice import Splice, correct_splices
from photic.errors import PhoticError
from photic.formats.asd.files import read_each
from photic.formats.asd.spectrum import MAX_CHANNELS, Spectrum
from photic.instruments.asd.separate_whites import SeparateWhites
from photic.pipelines.asd.streams import flag_bits
from photic.progress import Progress
from photic.threads import map_on_cores

_FILES_PER_BATCH = 128
_MOST_THREADS = 4  # Reading a header holds the interpreter, so more gain nothing.
_VNIR_ONLY_NM = 1100
_NOTHING = np.empty(0)


@dataclass(frozen=True)
class Recipe:
    quantity: str
    is_quantity_stated: bool
    splice: Splice
    panel: Panel | None = None
    uses_embedded_panel: bool = False
    calibration: CalibrationFolder | None = None
    bands: BandSet | None = None
    whites: SeparateWhites | None = None
    max_white_age_s: float = MAX_WHITE_AGE_S
    matrices: dict[bytes, np.ndarray] = field(default_factory=dict)

    def band_matrix(self, spectrum: Spectrum) -> np.ndarray | None:
        if self.bands and (key := spectrum.wavelengths_nm.tobytes()) not in self.matrices:
            try:
                self.matrices[key] = self.bands.matrix(spectrum.wavelengths_nm)
            except PhoticError as error:
                raise PhoticError(f"{spectrum.name}: {error}") from None
        return self.matrices[key] if self.bands else None


@dataclass
class Converted:
    spectra: list[Spectrum]
    """Their descriptions alone; the values are below."""
    wavelengths_nm: np.ndarray
    values: np.ndarray
    flags: np.ndarray


def convert_files(
    paths: Sequence[Path], recipe: Recipe, failures: list[str], progress: Progress
) -> Converted | None:
    """In the order given. A file that fails adds its message to `failures`."""
    batches = [paths[start : start + _FILES_PER_BATCH] for start in range(0, len(paths), _FILES_PER_BATCH)]
    parts: list[Converted] = []
    for converted, failed in map_on_cores(
        partial(_convert_batch, recipe=recipe), batches, progress, _MOST_THREADS
    ):
        parts += converted
        failures += failed
    return _join(parts) if parts else None


def _convert_batch(paths: Sequence[Path], recipe: Recipe) -> tuple[list[Converted], list[str]]:
    runs: list[list[tuple[Spectrum, np.ndarray]]] = []
    spectra, failures = read_each(paths)
    for spectrum in spectra:
        try:
            values = _values(spectrum, recipe)
            if not runs or not _is_alike(spectrum, runs[-1][0][0]):
                recipe.band_matrix(spectrum)
                runs.append([])
            runs[-1].append((spectrum, values))
        except PhoticError as error:
            failures.append(str(error))
    with np.errstate(all="ignore"):
        return [_finish(run, recipe) for run in runs], failures


def _is_alike(spectrum: Spectrum, other: Spectrum) -> bool:
    own_nm, other_nm = spectrum.wavelengths_nm, other.wavelengths_nm
    return spectrum.joins_nm == other.joins_nm and (own_nm is other_nm or np.array_equal(own_nm, other_nm))


def _values(spectrum: Spectrum, recipe: Recipe) -> np.ndarray:
    if recipe.whites:
        white, spectrum.reference_age_s = recipe.whites.at(spectrum)
        values = ratio(spectrum.values, white)
    else:
        values = to_quantity(
            spectrum, recipe.quantity, recipe.calibration, is_stated=recipe.is_quantity_stated
        )
    return values * embedded_panel(spectrum) if recipe.uses_embedded_panel else values


def _finish(run: list[tuple[Spectrum, np.ndarray]], recipe: Recipe) -> Converted:
    spectra, values = [spectrum for spectrum, _ in run], np.array([row for _, row in run])
    wavelengths_nm, joins_nm = spectra[0].wavelengths_nm, spectra[0].joins_nm
    flags = np.array([_flags(spectrum, recipe) for spectrum in spectra], np.uint32)
    if recipe.panel:
        values *= recipe.panel.at(wavelengths_nm)
    if joins_nm:
        is_unspliced = correct_splices(values, wavelengths_nm, joins_nm, recipe.splice)
    else:
        is_unspliced = np.full(len(values), recipe.splice != "none" and wavelengths_nm[-1] > _VNIR_ONLY_NM)
    flags[is_unspliced] |= flag_bits(["splice_skipped"])
    if recipe.bands and (matrix := recipe.band_matrix(spectra[0])) is not None:
        values, wavelengths_nm = apply_matrix(values, matrix), recipe.bands.centres_nm
    for spectrum in spectra:  # Lets go of the file's bytes.
        spectrum.values, spectrum.reference, spectrum.tail = _NOTHING, None, b""
    return Converted(spectra, wavelengths_nm, values, flags)


def _flags(spectrum: Spectrum, recipe: Recipe) -> int:
    flags = spectrum.alarms
    if recipe.quantity == "reflectance" and spectrum.reference_age_s > recipe.max_white_age_s:
        flags.add("old_white")
    if spectrum.stored is None and not recipe.is_quantity_stated and not recipe.whites:
        flags.add("quantity_assumed")
    return flag_bits(flags)


def _join(parts: list[Converted]) -> Converted:
    """Instruments with other ranges share one grid, with NaN where each has no channel."""
    grids = {part.wavelengths_nm.tobytes(): part.wavelengths_nm for part in parts}
    wavelengths_nm = np.array(sorted({nm for grid_nm in grids.values() for nm in grid_nm.tolist()}))
    if len(wavelengths_nm) > MAX_CHANNELS:
        raise PhoticError(f"The files' grids add up to over {MAX_CHANNELS} channels. Resample with --bands.")
    spectra = [spectrum for part in parts for spectrum in part.spectra]
    values, start = np.empty((len(spectra), len(wavelengths_nm))), 0
    for part in parts:
        rows = values[start : (start := start + len(part.values))]
        if len(part.wavelengths_nm) == len(wavelengths_nm):
            rows[:] = part.values
        else:
            rows[:] = np.nan
            rows[:, np.searchsorted(wavelengths_nm, part.wavelengths_nm)] = part.values
        part.values = _NOTHING
    return Converted(spectra, wavelengths_nm, values, np.concatenate([part.flags for part in parts]))
