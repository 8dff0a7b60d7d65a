"""The flow lag, from the data. Water's absorption near 740 nm makes the ac-s its own thermometer."""

import numpy as np

from photic.calibration.acs.corrections import water_coefficients

_INFRARED_FROM_NM = 708
_SEARCH_S = (-30, 120)
_DETREND_S = 600
_LEAST_SAMPLES = 40
_SHARPNESS_S = 3
_SHARPNESS_CHI_SQUARED = 9  # Three sigma.
_MOST_UNEXPLAINED = 0.5
NOT_CLEAR = (
    "The flow lag does not show: the temperature did not change sharply enough, or the clocks differ by more "
    "than two minutes. Use a cast through a thermocline, or a stretch that crosses a front."
)


def optical_temperature_c(a: np.ndarray, wavelengths_nm: np.ndarray) -> np.ndarray:
    """The temperature of the water in the a tube, but for a constant."""
    infrared = wavelengths_nm >= _INFRARED_FROM_NM
    if infrared.sum() < 2:
        return np.full(len(a), np.nan)
    psi_t = water_coefficients(wavelengths_nm[infrared])[0]
    psi_t -= psi_t.mean()  # Scattering and drift are flat here.
    return a[:, infrared] @ (psi_t / (psi_t @ psi_t))


def _dot(first: np.ndarray, second: np.ndarray) -> float:
    """Without BLAS, whose threads take longer to meet than the sum does on a busy machine."""
    return float(np.einsum("i,i", first, second))


def estimate_lag_s(
    time_s: np.ndarray, optical_c: np.ndarray, ship_s: np.ndarray, ship_c: np.ndarray
) -> float | None:
    """The delay at which the ship's temperature best explains the meter's; None if that is not clear."""
    ship_s, ship_c = ship_s[np.isfinite(ship_c)], ship_c[np.isfinite(ship_c)]
    if len(ship_s) < 2:
        return None
    usable = np.isfinite(optical_c) & (time_s >= ship_s[0]) & (time_s <= ship_s[-1])
    if usable.sum() < _LEAST_SAMPLES:
        return None
    time_s = time_s[usable]
    stretch = np.unique(time_s // _DETREND_S, return_inverse=True)[1]
    counts = np.bincount(stretch)

    def detrended(values: np.ndarray) -> np.ndarray:
        return values - (np.bincount(stretch, values) / counts)[stretch]

    optical = detrended(optical_c[usable])
    optical_power = _dot(optical, optical)

    def unexplained(lag_s: float) -> float:
        ship = detrended(np.interp(time_s - lag_s, ship_s, ship_c))
        return 1 - max(_dot(ship, optical), 0) ** 2 / max(_dot(ship, ship) * optical_power, 1e-30)

    coarse_s = min(np.arange(_SEARCH_S[0], _SEARCH_S[1] + 1.0), key=unexplained)
    lag_s = min(coarse_s + np.linspace(-1, 1, 41), key=unexplained)
    least = unexplained(lag_s)
    nearby = min(unexplained(lag_s - _SHARPNESS_S), unexplained(lag_s + _SHARPNESS_S))
    is_sharp = (nearby - least) * len(time_s) > _SHARPNESS_CHI_SQUARED * least
    is_clear = is_sharp and least < _MOST_UNEXPLAINED and coarse_s not in _SEARCH_S
    return round(float(lag_s), 2) + 0.0 if is_clear else None
