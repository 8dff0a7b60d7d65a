"""A reference panel's certified reflectance."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from photic.dsp.resample import on_grid
from photic.errors import PhoticError, UsageError
from photic.formats.asd.binary import has_signature
from photic.formats.asd.files import read_spectrum
from photic.formats.asd.spectrum import SHORTEST_NM

_MAX_FRACTION = 1.5


@dataclass(frozen=True)
class Panel:
    name: str
    wavelengths_nm: np.ndarray
    reflectance: np.ndarray

    def at(self, wavelengths_nm: np.ndarray) -> np.ndarray:
        """NaN where the certificate does not reach."""
        return on_grid(wavelengths_nm, self.wavelengths_nm, self.reflectance)


def load_panel(source: str | Path | float) -> Panel:
    """From ASD's `abs….ref`, a table of wavelength and reflectance, or one number for all wavelengths."""
    path = Path(str(source))
    if not path.exists():
        try:
            return _flat_panel(float(str(source)))
        except ValueError:
            pass  # Opening it gives the system's own message.
    with path.open("rb") as file:
        is_binary = has_signature(file.read(512))
    wavelengths_nm, values = _from_binary(path) if is_binary else _from_table(path)
    if (
        len(values) < 2
        or not (np.diff(wavelengths_nm, prepend=SHORTEST_NM) > 0).all()
        or wavelengths_nm[-1] < 300
    ):
        raise PhoticError(f"{path} must list each wavelength once, in nm, and its reflectance beside it.")
    # Headings are not trusted: a real certificate that says [%] holds fractions.
    values = values / 100 if values.max() > _MAX_FRACTION else values
    if values.min() < 0 or not 0 < values.max() <= _MAX_FRACTION:
        raise PhoticError(f"{path} is not a panel's reflectance, which lies between 0 and 1, or 0 and 100 %.")
    return Panel(path.name, wavelengths_nm, values)


def _flat_panel(reflectance: float) -> Panel:
    if not 0 < reflectance <= 1:
        raise UsageError(f"A panel's reflectance is a fraction, such as 0.99, not {reflectance:g}.")
    return Panel(f"{reflectance:g}", np.array([0, 1e6]), np.full(2, reflectance))


def _from_binary(path: Path) -> tuple[np.ndarray, np.ndarray]:
    spectrum = read_spectrum(path)
    if spectrum.stored != "reflectance":
        raise PhoticError(f"{path} holds {spectrum.stored}, not a panel's reflectance. Use abs….ref.")
    is_filled = spectrum.values > 0
    return spectrum.wavelengths_nm[is_filled], spectrum.values[is_filled]


def _from_table(path: Path) -> tuple[np.ndarray, np.ndarray]:
    from photic.formats.text_table import read_table

    table = read_table(path)
    names = table.numeric_names()
    if len(names) < 2:
        raise PhoticError(f"{path} needs two columns of numbers: wavelength in nm, and reflectance.")
    wavelength = next((name for name in names if name.lower().startswith(("wave", "wl", "nm"))), names[0])
    others = [name for name in names if name != wavelength]
    rows = table.matrix([wavelength, next((name for name in others if "refl" in name.lower()), others[0])])
    rows = rows[np.isfinite(rows).all(axis=1)]
    rows = rows[np.argsort(rows[:, 0])]
    return rows[:, 0], rows[:, 1]
