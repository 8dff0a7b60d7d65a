"""Remove the steps where a spectroradiometer's three detectors join. The middle one is kept as it is."""

from typing import Literal

import numpy as np

Splice = Literal["parabolic", "multiplicative", "additive", "none"]

VERTICES_NM = (675.0, 1975.0)
"""Where the parabolic correction of each outer detector fades to nothing."""

_MAX_RATIO = 4 / 3
_MIN_SIGNAL_TO_NOISE = 10
_NOISE_CHANNELS = 12


def correct_splices(
    spectra: np.ndarray, wavelengths_nm: np.ndarray, joins_nm: tuple[float, float], method: Splice
) -> np.ndarray:
    """Correct rows of `spectra` in place, and return which had a join that was left alone.

    `joins_nm` are the last channels of the first two detectors. A join is left alone where the
    signal is lost in noise, where its sides differ by more than detectors drift, or where the
    correction would make a value negative.
    """
    is_skipped = np.zeros(len(spectra), bool)
    if method == "none":
        return is_skipped
    for position, (join_nm, vertex_nm) in enumerate(zip(joins_nm, VERTICES_NM, strict=True)):
        above = int(np.searchsorted(wavelengths_nm, join_nm, "right"))
        if not 0 < above < len(wavelengths_nm):
            continue
        fade = np.clip((wavelengths_nm - vertex_nm) / ((join_nm - vertex_nm) or np.inf), 0, 1) ** 2
        # Both sides as views that start at the join and run away from it.
        low, high = np.s_[above - 1 :: -1], np.s_[above:]
        outer, inner = (low, high) if position == 0 else (high, low)
        outer_channels = 3 if position else 1
        is_skipped |= _correct(spectra[:, outer], spectra[:, inner], fade[outer], outer_channels, method)
    return is_skipped


def _correct(
    outer: np.ndarray, inner: np.ndarray, fade: np.ndarray, outer_channels: int, method: Splice
) -> np.ndarray:
    if min(outer.shape[1], inner.shape[1]) < _NOISE_CHANNELS:
        return np.ones(len(outer), bool)
    with np.errstate(all="ignore"):
        if method == "parabolic":
            level, wanted = outer[:, :outer_channels].mean(axis=1), inner[:, :3].mean(axis=1)
        else:
            level, wanted = outer[:, 0], inner[:, 0]
        ratio = wanted / level
        is_sound = (ratio > 1 / _MAX_RATIO) & (ratio < _MAX_RATIO)
        is_sound &= level > _MIN_SIGNAL_TO_NOISE * np.maximum(_noise(outer), _noise(inner))
        if method == "additive":
            step = (wanted - level)[:, None]
            is_sound &= ~((outer >= 0) & (outer + step < 0)).any(axis=1)
            outer += np.where(is_sound[:, None], step, 0)
        elif method == "multiplicative":
            outer *= np.where(is_sound, ratio, 1)[:, None]
        else:
            reach = np.count_nonzero(fade)
            outer[:, :reach] *= 1 + np.where(is_sound, ratio - 1, 0)[:, None] * fade[:reach]
    return ~is_sound


def _noise(side: np.ndarray) -> np.ndarray:
    """The scatter about a line. Channels are interpolated, so neighbours' differences would miss it."""
    near = side[:, :_NOISE_CHANNELS]
    ramp = np.arange(_NOISE_CHANNELS) - (_NOISE_CHANNELS - 1) / 2
    return (near - np.outer(near @ ramp / (ramp @ ramp), ramp)).std(axis=1)
