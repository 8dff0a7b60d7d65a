"""The tests on spectra: each by itself, and against those before it."""

import numpy as np

from photic.dsp.acs_spectra import exceeds, survey_channels
from photic.pipelines.acs import flags
from photic.pipelines.acs.rows import Rows
from photic.pipelines.base import State

_VISIBLE_BELOW_NM = 700
_WINDOW = 240
_LEAST_STEP = 0.005  # In 1/m. A meter without a step would otherwise fail on its own noise.
_LEAST_MEAN = 0.01
_SUSPECT_SHARE, _FAIL_SHARE = 0.05, 0.1  # Of the visible channels.
_SUSPECT_STEPS, _FAIL_STEPS = 3, 10  # Times the usual step.
_UNSTEADY_SHARE = 0.25


def check_range(rows: Rows, wavelengths_nm: np.ndarray, *, compare_tubes: bool = True) -> np.ndarray:
    """Flag the rows' `a` and `c`, count their bad channels, and return their means as (rows, 2)."""
    visible = max(int(np.searchsorted(wavelengths_nm, _VISIBLE_BELOW_NM)), 1)
    (a_counts, a_means), (c_counts, c_means) = (survey_channels(rows[tube], visible) for tube in "ac")
    failed, suspect, not_finite = np.maximum(a_counts, c_counts)
    rows["failed_channels"], rows["suspect_channels"] = failed, suspect
    has_particles = ~flags.has(rows["flags"], "filtered")
    rows["flags"] = flags.mark(
        rows["flags"],
        not_finite=not_finite > 0,
        out_of_range=failed > _FAIL_SHARE * visible,
        partly_out_of_range=(failed > _SUSPECT_SHARE * visible) & (failed <= _FAIL_SHARE * visible),
        a_above_c=compare_tubes and exceeds(rows["a"], rows["c"], visible) & has_particles,
    )
    return np.column_stack([a_means, c_means])


class History:
    """The tests that look back over the last minute."""

    def __init__(self) -> None:
        self._means = np.empty((0, 2))
        self._steps = np.empty((0, 2), "f4")
        self._usual_step = np.full(2, np.inf, "f4")

    def check(self, rows: Rows, means: np.ndarray) -> None:
        step_ratio = self._step_ratios(np.abs(np.column_stack([rows["gap_a"], rows["gap_c"]])))
        rows["flags"] = flags.mark(
            rows["flags"],
            gap_jump=step_ratio >= _FAIL_STEPS,
            gap_shift=(step_ratio >= _SUSPECT_STEPS) & (step_ratio < _FAIL_STEPS),
            unsteady=self._is_unsteady(np.where(flags.is_usable(rows["flags"])[:, None], means, np.nan)),
        )

    def _step_ratios(self, steps: np.ndarray) -> np.ndarray:
        """Each step over the median of the last whole window."""
        held = len(self._steps)
        steps = np.concatenate([self._steps, steps])
        whole = len(steps) // _WINDOW * _WINDOW
        medians = np.sort(steps[:whole].T.reshape(2, -1, _WINDOW))[:, :, _WINDOW // 2]
        usual = np.column_stack([self._usual_step, np.maximum(medians, _LEAST_STEP)])
        self._steps, self._usual_step = steps[whole:], usual[:, -1]
        return np.fmax(*(steps.T / usual.repeat(_WINDOW, axis=1)[:, : len(steps)]))[held:]

    def _is_unsteady(self, means: np.ndarray) -> np.ndarray:
        """A variance of a quarter of the mean or more, over this spectrum and the 240 before.

        NaN stands for a spectrum that is left out, so that a valve's move is not taken for bubbles.
        """
        held = len(self._means)
        series = np.concatenate([self._means, means])
        self._means = series[-_WINDOW:]
        is_known = ~np.isnan(series[:, 0])
        known = np.where(is_known, series.T, 0)
        sums = np.zeros((5, _WINDOW + 1 + len(series)))
        np.cumsum(np.vstack([is_known, known, known * known]), axis=1, out=sums[:, _WINDOW + 1 :])
        windows = sums[:, _WINDOW + 1 + held :] - sums[:, held : len(series)]
        mean, mean_square = (windows[1:] / np.maximum(windows[0], 1)).reshape(2, 2, -1)
        return np.logical_or(*(mean_square - mean * mean >= _UNSTEADY_SHARE * np.maximum(mean, _LEAST_MEAN)))

    def state(self) -> State:
        return {"means": self._means, "steps": self._steps, "usual_step": self._usual_step}

    def restore(self, state: State) -> None:
        self._means, self._steps, self._usual_step = state["means"], state["steps"], state["usual_step"]
