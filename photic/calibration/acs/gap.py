"""The step in a spectrum where the two halves of the filter wheel meet: after channel `index`."""

import numpy as np

WINDOW_SPECTRA = 240
_SEARCH_NM = (545, 605)
_PEAK_OVER_MEDIAN = 3
_PEAK_OVER_RUNNER_UP = 1.5


def candidates(wavelengths_nm: np.ndarray) -> np.ndarray:
    a_nm = wavelengths_nm[0]
    inside = np.flatnonzero((a_nm >= _SEARCH_NM[0]) & (a_nm <= _SEARCH_NM[1]))
    inside = inside[(inside >= 2) & (inside < len(a_nm) - 1)]
    return inside if len(inside) else np.array([len(a_nm) // 2])


def index_by_spacing(wavelengths_nm: np.ndarray) -> int:
    """Where the channels lie closest. This can be a channel or two off."""
    inside = candidates(wavelengths_nm)
    return int(inside[np.argmin(np.diff(wavelengths_nm).sum(axis=0)[inside].round(6))])


def differences(a: np.ndarray, c: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """From each candidate to the next channel, as (spectra, 2, candidates)."""
    return np.stack([np.diff(tube[:, inside[0] : inside[-1] + 2]) for tube in (a, c)], axis=1)


def find_peak(windows: np.ndarray) -> tuple[int, int] | None:
    """The first window of `differences` in which one candidate varies far more than the rest, and which.

    The halves of the wheel see the water at different moments, so particles make the step jitter.
    """
    with np.errstate(invalid="ignore", divide="ignore"):
        spread = windows.std(axis=1)
        prominence = (spread / np.median(spread, axis=2, keepdims=True)).max(axis=1)
    peaks = np.sort(prominence, axis=1)
    # One noisy channel would raise two neighbouring differences alike.
    runner_up = peaks[:, -2] if peaks.shape[1] > 1 else np.inf
    found = np.flatnonzero(
        (peaks[:, -1] > _PEAK_OVER_MEDIAN) & (peaks[:, -1] > _PEAK_OVER_RUNNER_UP * runner_up)
    )
    return (int(found[0]), int(prominence[found[0]].argmax())) if len(found) else None


def step_weights(wavelengths_nm: np.ndarray, index: int) -> np.ndarray:
    """Applied to channels index-2 to index+1: a parabola through the first three, less the fourth."""
    behind_nm = wavelengths_nm[index - 2 : index + 1] - wavelengths_nm[index + 1]
    return np.append(np.linalg.inv(np.vander(behind_nm))[-1], -1)
