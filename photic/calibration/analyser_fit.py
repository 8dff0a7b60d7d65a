"""Fit the matrix A to states of polarization seen by both the analyser and a reference polarimeter."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np

from photic.calibration.analyser import AnalyserCalibration
from photic.errors import PhoticError

MAX_HELD_OUT_ERROR = 0.03
POOR_CONDITION_NUMBER = 10.0
MAX_STATES = 1000
_MIN_STATES = 5
# Noise gives any set full rank. Past this, the weakest direction is 2 % of the strongest, and is noise.
_DEFICIENT_CONDITION_NUMBER = 50.0


@dataclass(frozen=True)
class Readings:
    states: Sequence[str]
    """A name for each state, for messages."""
    detectors_v: np.ndarray
    """(states, 4): the mean I1..I4, less the dark level."""
    stokes: np.ndarray
    """(states, 4): the reference's I, Q, U and V, in any one unit."""


def fit_analyser(
    readings: Readings,
    *,
    conditions: Mapping[str, Any] | None = None,
    simulated: bool = False,
    details: Mapping[str, Any] | None = None,
) -> AnalyserCalibration:
    """Least squares, judged by leaving each state out in turn. Raises if q, u or v is then 3 % out.

    A is scaled so that unpolarized light of I = 1 V moves the average detector by 0.5 V, as in an
    ideal analyser. Intensities then do not depend on the attenuator or on the reference's units.
    """
    _check_values(readings)
    stokes = readings.stokes / readings.stokes[:, :1]
    detectors = readings.detectors_v / readings.stokes[:, :1]
    _check_rank(stokes, detectors)
    errors = _held_out_errors(stokes, detectors)
    _check_errors(errors, stokes, readings.states)
    matrix = _solve(stokes, detectors)
    matrix *= 2 * abs(np.linalg.inv(matrix)[:, 0].mean())  # Detectors may answer light either way.
    report = {
        "made": datetime.now(UTC).isoformat(timespec="seconds"),
        "states": list(readings.states),
        "states_condition_number": float(np.linalg.cond(stokes)),
        "matrix_condition_number": float(np.linalg.cond(matrix)),
        "held_out_rms_error": float(np.sqrt(np.mean(errors**2))),
        "held_out_max_error": float(abs(errors).max()),
    }
    measurements = {"detectors_v": readings.detectors_v, "stokes": readings.stokes, "held_out_errors": errors}
    return AnalyserCalibration(
        matrix, conditions or {}, simulated, {**report, **(details or {})}, measurements
    )


def _solve(stokes: np.ndarray, detectors: np.ndarray) -> np.ndarray:
    return np.linalg.lstsq(detectors, stokes)[0].T


def _held_out_errors(stokes: np.ndarray, detectors: np.ndarray) -> np.ndarray:
    others = ~np.eye(len(stokes), dtype=bool)
    predicted = np.array([_solve(stokes[kept], detectors[kept]) @ detectors[~kept][0] for kept in others])
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(predicted[:, 1:] / predicted[:, :1] - stokes[:, 1:], nan=2, posinf=2, neginf=-2)


def _check_values(readings: Readings) -> None:
    count = len(readings.states)
    if count < _MIN_STATES:
        raise PhoticError(
            f"There are {count} states. Four fit exactly and prove nothing, so measure at least "
            f"{_MIN_STATES}; 14 are best."
        )
    if count > MAX_STATES:
        raise PhoticError(
            f"There are {count} states; the limit is {MAX_STATES}. Give one mean for each state."
        )
    for state, detectors_v, stokes in zip(
        readings.states, readings.detectors_v, readings.stokes, strict=True
    ):
        if not (abs(np.append(detectors_v, stokes)) < 1e100).all():
            raise PhoticError(f"State {state} lacks a value. It needs I1 to I4 and the whole Stokes vector.")
        if not stokes[0] > 1e-100:
            raise PhoticError(f"State {state} has no power. If it is the dark level, name its state 'dark'.")
        if np.linalg.norm(stokes[1:]) > 1.1 * stokes[0]:
            raise PhoticError(f"State {state} is over 100 % polarized. Give S0 to S3 in one unit.")


def _check_rank(stokes: np.ndarray, detectors: np.ndarray) -> None:
    if not np.linalg.cond(stokes) < _DEFICIENT_CONDITION_NUMBER:
        is_all_linear = abs(stokes[:, 3]).max() < 0.1
        remedy = "None is circular: turn the quarter-wave plate" if is_all_linear else "Vary both plates more"
        raise PhoticError(f"The states are rank-deficient, so they cannot fix A. {remedy}.")
    strengths = np.linalg.norm(detectors, axis=0)
    if strengths.min() <= 1e-3 * strengths.max():
        raise PhoticError(
            f"The readings are rank-deficient: detector I{strengths.argmin() + 1} sees no light."
        )
    if not np.linalg.cond(detectors / strengths) < 2 * _DEFICIENT_CONDITION_NUMBER:
        raise PhoticError(
            "The readings are rank-deficient: the four detectors do not tell the states apart. "
            "Check their wiring, and that the beam reaches the analyser."
        )


def _check_errors(errors: np.ndarray, stokes: np.ndarray, states: Sequence[str]) -> None:
    worst, component = np.unravel_index(abs(errors).argmax(), errors.shape)
    if abs(errors[worst, component]) < MAX_HELD_OUT_ERROR:
        return
    is_alone = not np.linalg.cond(np.delete(stokes, worst, axis=0)) < _DEFICIENT_CONDITION_NUMBER
    remedy = (
        "No other state can check it: add one like it, or its opposite."
        if is_alone
        else "Check for a saturated detector, a wrong dark level, stray light or a drifting laser."
    )
    raise PhoticError(
        f"The calibration fails: left out of the fit, state {states[int(worst)]} is off by "
        f"{abs(errors[worst, component]):.1%} in {'quv'[component]}, and the limit is "
        f"{MAX_HELD_OUT_ERROR:.0%}. {remedy}"
    )
