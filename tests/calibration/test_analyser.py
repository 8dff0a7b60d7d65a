from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from photic.calibration.analyser import AnalyserCalibration, load_calibration
from photic.calibration.analyser_fit import Readings, fit_analyser
from photic.errors import PhoticError
from photic.formats.pax import stokes_from_angles
from photic.instruments.pfsa.calibrating import STATES_DEG

IDEAL = np.array([[1, 1, 0, 0], [1, -1, 0, 0], [-1, -1, 2, 0], [1, 1, 0, -2]], float)
STOKES = stokes_from_angles(*np.radians(STATES_DEG).T, np.ones(14), np.ones(14))


def readings_of(stokes, noise=0.0, seed=0):
    i, q, u, v = stokes.T
    detectors = np.column_stack([i + q, i - q, i + u, i - v]) / 2
    detectors += np.random.default_rng(seed).normal(0, noise, detectors.shape)
    return Readings([f"s{number}" for number in range(len(stokes))], detectors, stokes * 1e-3)


def test_an_ideal_analyser_gives_the_textbook_matrix_whatever_the_power():
    calibration = fit_analyser(readings_of(STOKES * np.linspace(1, 3, 14)[:, None]))
    np.testing.assert_allclose(calibration.matrix, IDEAL, atol=1e-12)
    assert calibration.details["matrix_condition_number"] == pytest.approx(3.2255, abs=1e-4)
    assert calibration.details["states_condition_number"] == pytest.approx(3**0.5, abs=1e-3)


def test_detectors_that_go_negative_in_light_keep_their_sign():
    upright = readings_of(STOKES)
    calibration = fit_analyser(Readings(upright.states, -upright.detectors_v, upright.stokes))
    np.testing.assert_allclose(calibration.matrix, -IDEAL, atol=1e-12)
    # The readings decide, whichever sign a stored matrix has.
    for made in (calibration, replace(calibration, matrix=IDEAL), AnalyserCalibration(-IDEAL)):
        assert made.polarity == -1
        np.testing.assert_allclose(made.upright_matrix, IDEAL, atol=1e-12)
    assert fit_analyser(upright).polarity == 1


def test_the_held_out_error_is_that_of_fits_without_each_state():
    readings = readings_of(STOKES, noise=0.002)
    errors = []
    for state in range(14):
        others = np.delete(STOKES, state, 0).T @ np.linalg.pinv(np.delete(readings.detectors_v, state, 0).T)
        predicted = others @ readings.detectors_v[state]
        errors.append(predicted[1:] / predicted[0] - STOKES[state, 1:])
    details = fit_analyser(readings).details
    assert details["held_out_max_error"] == pytest.approx(np.abs(errors).max())
    assert details["held_out_rms_error"] == pytest.approx(np.sqrt(np.mean(np.square(errors))))


def spoilt(change):
    readings = readings_of(STOKES.copy(), noise=0.001)
    change(readings)
    return readings


LINEAR = stokes_from_angles(np.linspace(0, 3, 8), np.tile([0.002, -0.002], 4), np.ones(8), np.ones(8))


@pytest.mark.parametrize(
    ("readings", "message"),
    [
        (readings_of(STOKES[[0, 1, 2, 4]]), "4 states. Four fit exactly"),
        (readings_of(LINEAR, noise=0.001), "rank-deficient.*None is circular"),
        (readings_of(STOKES[:5], noise=0.001), "state s4.*No other state can check it"),
        (spoilt(lambda r: r.detectors_v[:, 2].fill(0)), "detector I3 sees no light"),
        (
            spoilt(lambda r: np.copyto(r.detectors_v[:, 1], r.detectors_v[:, 0])),
            "do not tell the states apart",
        ),
        (spoilt(lambda r: r.detectors_v.clip(max=0.85, out=r.detectors_v)), "fails.*limit is 3%.*saturated"),
        (spoilt(lambda r: r.stokes[3].fill(np.nan)), "State s3 lacks a value"),
        (spoilt(lambda r: np.copyto(r.stokes[:, 1:], STOKES[:, 1:])), "State s0 is over 100 % polarized"),
    ],
)
def test_a_set_that_cannot_be_trusted_is_refused(readings, message):
    with pytest.raises(PhoticError, match=message):
        fit_analyser(readings)


@given(st.lists(st.tuples(st.integers(0, 55), st.booleans(), st.floats()), max_size=3))
def test_any_numbers_give_a_sound_matrix_or_a_clear_error(damage):
    readings = readings_of(STOKES.copy())
    for place, is_detector, value in damage:
        (readings.detectors_v if is_detector else readings.stokes).flat[place] = value
    try:
        np.testing.assert_allclose(fit_analyser(readings).matrix, IDEAL, atol=0.05)
    except PhoticError:
        assert damage


def test_a_saved_calibration_keeps_its_id_and_refuses_other_conditions(tmp_path):
    made = fit_analyser(readings_of(STOKES), conditions={"detector_gains": (1, 1, 1, 1, 2.5)}, simulated=True)
    made.save(tmp_path / "a.h5")
    loaded = load_calibration(tmp_path / "a.h5")
    assert loaded.id == made.id != AnalyserCalibration(made.matrix).id
    loaded.check({"detector_gains": [1, 1, 1, 1, 2.5]}, simulated=True)
    with pytest.raises(PhoticError, match="was made with detector_gains"):
        loaded.check({"detector_gains": [2, 1, 1, 1, 2.5]}, simulated=True)
    with pytest.raises(PhoticError, match="made on a simulator"):
        loaded.check({}, simulated=False)


@pytest.mark.parametrize(
    "text",
    [
        "1,1,0,0\n1,-1,0,0\n-1,-1,2,0\n1,1,0,-2\n",
        "# A, 3 May\n1 1 0 0\n1 -1 0 0\n\n-1 -1 2 0\n1 1 0 -2",
        "Matrix A\n\nI1;I2;I3;I4\n1,0;1;0;0\n1;-1;0;0\n-1;-1;2,0;0\n1;1;0;-2\n",
        ",i2,i1,i3,i4\nV,1,1,0,-2\nI,1,1,0,0\nQ,-1,1,0,0\nU,-1,-1,2,0\n",
        "I,1,1,0,0\nQ,1,-1,0,0\nU,-1,-1,2,0\nV,1,1,0,-2\n",
        ",0,1,2,3\n0,1,1,0,0\n1,1,-1,0,0\n2,-1,-1,2,0\n3,1,1,0,-2\n",
        ",I,Q,U,V\nI1,1,1,-1,1\nI2,1,-1,-1,1\nI3,0,0,2,0\nI4,0,0,0,-2\n",
    ],
)
def test_a_bare_matrix_reads_the_same_however_it_is_typed(tmp_path, text):
    (tmp_path / "a.csv").write_text(text)
    calibration = load_calibration(tmp_path / "a.csv")
    np.testing.assert_array_equal(calibration.matrix, IDEAL)
    assert calibration.id == AnalyserCalibration(IDEAL).id


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,0,0\n0,1,0\n0,0,1\n", "3 x 3 numbers"),
        ("1,1,0,0\n1,-1,0,0\n-1,,2,0\n1,1,0,-2\n", "empty or infinite cell"),
        ("1,1,0,0\n1,-1,0,0\n-1,-1,2,0\n1,1,0,0\n", "singular"),
    ],
)
def test_a_bad_matrix_is_explained(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(PhoticError, match=message):
        load_calibration(tmp_path / "a.csv")
