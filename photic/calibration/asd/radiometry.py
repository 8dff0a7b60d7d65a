"""Counts to radiance and irradiance, with the curves that ASD supplies for each instrument."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from photic.calibration.asd.arithmetic import ratio
from photic.dsp.resample import on_grid
from photic.errors import PhoticError
from photic.formats.asd.binary import parse_tail
from photic.formats.asd.files import read_spectrum
from photic.formats.asd.spectrum import COSINE_RECEPTOR_DEG, Ranging, Spectrum

_UNIT_GAIN = 2048
UNIT_RANGING = Ranging(1.0, _UNIT_GAIN, _UNIT_GAIN)


def counts_scale(
    wavelengths_nm: np.ndarray, ranging: Ranging, joins_nm: tuple[float, float] | None
) -> np.ndarray:
    """What makes counts comparable between settings: 1 / time in the VNIR, and the gain in the SWIR."""
    scale = np.full(len(wavelengths_nm), 1 / ranging.integration_ms)
    if joins_nm and joins_nm[1] > 0:
        swir1, swir2 = np.searchsorted(wavelengths_nm, joins_nm, "right")
        scale[swir1:swir2] = ranging.swir1_gain / _UNIT_GAIN
        scale[swir2:] = ranging.swir2_gain / _UNIT_GAIN
    return scale


@dataclass(frozen=True)
class Radiometry:
    """One fore-optic's calibration."""

    wavelengths_nm: np.ndarray
    source: np.ndarray
    """The radiance or irradiance that it looked at."""
    response: np.ndarray
    """The counts that this gave."""
    ranging: Ranging
    quantity: str
    serial: int

    @classmethod
    def from_files(cls, response_file: Path, lamp_file: Path, base_file: Path | None) -> "Radiometry":
        """From `<optic><serial>.raw`, `lmp<serial>.ill` and, for radiance, `bse<serial>.ref`."""
        response, lamp = _read_as(response_file, "counts"), _read_as(lamp_file, "irradiance")
        grid_nm, quantity = response.wavelengths_nm, measured_quantity(response)
        source = on_grid(grid_nm, lamp.wavelengths_nm, lamp.values)
        if quantity == "radiance":
            if base_file is None:
                raise PhoticError(f"{response_file} measures radiance, so it needs the bse….ref file too.")
            base = _read_as(base_file, "reflectance")
            source = source * on_grid(grid_nm, base.wavelengths_nm, base.values) / np.pi
        return cls(grid_nm, source, response.values, response.ranging, quantity, response.serial)

    def apply(
        self,
        counts: np.ndarray,
        wavelengths_nm: np.ndarray,
        ranging: Ranging,
        joins_nm: tuple[float, float] | None,
    ) -> np.ndarray:
        with np.errstate(all="ignore"):
            response = self.response * counts_scale(self.wavelengths_nm, self.ranging, joins_nm)
            per_count = ratio(self.source, response)
            if wavelengths_nm is not self.wavelengths_nm:
                per_count = on_grid(wavelengths_nm, self.wavelengths_nm, per_count)
            return counts * counts_scale(wavelengths_nm, ranging, joins_nm) * per_count


def measured_quantity(spectrum: Spectrum) -> str:
    return "irradiance" if spectrum.fore_optic_deg >= COSINE_RECEPTOR_DEG else "radiance"


def _read_as(path: Path, stored: str) -> Spectrum:
    spectrum = read_spectrum(path)
    if spectrum.stored != stored:
        raise PhoticError(f"{path} holds {spectrum.stored or 'an export'}, but this file must hold {stored}.")
    return spectrum


def embedded_radiometry(spectrum: Spectrum) -> Radiometry | None:
    """The calibration that a file carries if it was saved in radiance or irradiance mode."""
    curves, quantity = parse_tail(spectrum).calibration, measured_quantity(spectrum)
    if not {"lamp", "response", "base" if quantity == "radiance" else "lamp"} <= curves.keys():
        return None
    source, response = curves["lamp"].values, curves["response"]
    if quantity == "radiance":
        with np.errstate(all="ignore"):
            source = source * curves["base"].values / np.pi
    grid_nm = spectrum.wavelengths_nm
    return Radiometry(grid_nm, source, response.values, response.ranging, quantity, spectrum.serial)


class CalibrationFolder:
    """Finds the files for each spectrum's instrument and fore-optic, by ASD's names for them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._files = {path.name.lower(): path for path in folder.iterdir()}
        self._load = lru_cache(self._load_uncached)

    def radiometry(self, spectrum: Spectrum) -> Radiometry:
        degrees = spectrum.fore_optic_deg
        optic = "cos" if degrees >= COSINE_RECEPTOR_DEG else f"{degrees}i" if degrees else "ni"
        return self._load(optic, f"{spectrum.serial}{spectrum.calibration_number}")

    def _load_uncached(self, optic: str, instrument: str) -> Radiometry:
        names = [f"{optic}{instrument}.raw", f"lmp{instrument}.ill"]
        if missing := [name for name in names if name not in self._files]:
            raise PhoticError(f"{self.folder} has no {' or '.join(missing)}.")
        response, lamp = (self._files[name] for name in names)
        return Radiometry.from_files(response, lamp, self._files.get(f"bse{instrument}.ref"))
