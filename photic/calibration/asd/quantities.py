"""The quantity that the user asks for, from what a file stores."""

import numpy as np

from photic.calibration.asd.arithmetic import ratio
from photic.calibration.asd.radiometry import CalibrationFolder, embedded_radiometry, measured_quantity
from photic.dsp.resample import on_grid
from photic.errors import PhoticError
from photic.formats.asd.binary import parse_tail
from photic.formats.asd.spectrum import Spectrum

# Sunlight stays under 3 W m-2 nm-1, and even a dark target gives more counts than this.
_LEAST_COUNTS = 20
_OXYGEN_DIP = 0.8
# 380-400 nm over 470-490 nm is under 0.37 in a halogen lamp's light, and over 0.46 for leaves and soils.
_LAMP_VIOLET_SHARE = 0.42


def to_quantity(
    spectrum: Spectrum, quantity: str, calibration: CalibrationFolder | None = None, *, is_stated: bool = True
) -> np.ndarray:
    """Reflectance here is relative to the panel. The result may be the spectrum's own array.

    Unless the user has stated the quantity, an export that may hold another is refused.
    """
    stored = stored_quantity(spectrum)
    if stored == quantity:
        return spectrum.values
    if stored is None:
        _check_export(spectrum, quantity, is_stated=is_stated)
        return spectrum.values
    if stored != "counts":
        raise PhoticError(f"{spectrum.name} holds {stored}, which cannot be turned into {quantity}.")
    if quantity != "reflectance":
        return _calibrate(spectrum, quantity, calibration)
    if spectrum.reference is None:
        raise PhoticError(
            f"{spectrum.name} has no valid white reference, so no reflectance. "
            "Ask for another --quantity, or name the panel's files with --white."
        )
    return ratio(spectrum.values, spectrum.reference)


def stored_quantity(spectrum: Spectrum) -> str | None:
    """An export does not say what it holds, but counts show by their size."""
    if spectrum.stored is None and np.mean(spectrum.values > _LEAST_COUNTS) > 0.25:
        return "counts"
    return spectrum.stored


def _check_export(export: Spectrum, quantity: str, *, is_stated: bool) -> None:
    is_light = export.has_white is False or (export.has_white is None and _looks_sunlit(export))
    if quantity == "counts" or (quantity == "reflectance" and is_light):
        raise PhoticError(
            f"{export.name} does not hold {quantity}. An export does not say what it holds, so state it, "
            f"as in --quantity {measured_quantity(export) if is_light else 'reflectance'}."
        )
    if not is_stated and (_looks_lamp_lit(export) or _looks_sunlit(export)):
        raise PhoticError(
            f"{export.name} has the shape of a light's spectrum, and an export does not say what it holds. "
            f"State it: --quantity {measured_quantity(export)}, or --quantity reflectance."
        )


def _looks_sunlit(spectrum: Spectrum) -> bool:
    """Daylight dips at 761 nm, and a ratio to the panel does not."""
    below, band, above = np.interp([752, 761, 773], spectrum.wavelengths_nm, spectrum.values)
    return bool(0 < band < _OXYGEN_DIP * min(below, above))


def _looks_lamp_lit(spectrum: Spectrum) -> bool:
    violet, blue = (
        on_grid(np.arange(first_nm, first_nm + 21), spectrum.wavelengths_nm, spectrum.values).mean()
        for first_nm in (380, 470)
    )
    return bool(violet < _LAMP_VIOLET_SHARE * blue)


def _calibrate(spectrum: Spectrum, quantity: str, calibration: CalibrationFolder | None) -> np.ndarray:
    if (measured := measured_quantity(spectrum)) != quantity:
        raise PhoticError(f"{spectrum.name} has no {quantity}: its fore-optic measures {measured}.")
    if np.isnan(spectrum.ranging.integration_ms):
        raise PhoticError(f"{spectrum.name} holds counts, but not their integration time.")
    try:
        radiometry = calibration.radiometry(spectrum) if calibration else None
    except PhoticError as error:
        raise PhoticError(f"{spectrum.name}: {error}") from None
    if (radiometry := radiometry or embedded_radiometry(spectrum)) is None:
        raise PhoticError(
            f"{spectrum.name} carries no calibration for {quantity}. "
            "Give the folder of the instrument's own files with --calibration."
        )
    return radiometry.apply(spectrum.values, spectrum.wavelengths_nm, spectrum.ranging, spectrum.joins_nm)


def embedded_panel(spectrum: Spectrum) -> np.ndarray:
    """The panel's certificate, which a file carries if it was saved as absolute reflectance."""
    if (curve := parse_tail(spectrum).calibration.get("panel")) is None:
        raise PhoticError(f"{spectrum.name} carries no panel certificate. Give its file with --panel.")
    return curve.values
