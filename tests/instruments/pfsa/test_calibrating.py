import io

import numpy as np
import pytest
import tomli_w

from photic.calibration.analyser import load_calibration
from photic.errors import PhoticError
from photic.formats.pax import stokes_from_angles
from photic.instruments.pfsa.calibrating import STATES_DEG, Rig, calibrate, calibrate_from_table
from photic.simulators.pfsa.optics import hidden_analyser
from photic.simulators.pfsa.rig import simulated_rig
from tests.support import wait_until


@pytest.fixture
def bench(tmp_path):
    with simulated_rig(tmp_path) as bench:
        yield bench


def largest_error_on_unseen_states(matrix, analyser):
    """Of I, q, u and v, on 1,000 states from all over the Poincaré sphere."""
    polarization = np.random.default_rng(0).normal(size=(3, 1000))
    stokes = np.vstack([np.ones(1000), polarization / np.linalg.norm(polarization, axis=0)])
    measured = matrix @ analyser @ stokes
    return max(abs(measured[0] - 1).max(), abs(measured[1:] / measured[0] - stokes[1:]).max())


@pytest.mark.parametrize(
    ("seed", "changes"), [(1, {}), (2, {"half_wave": None, "quarter_wave": None, "swap": True})]
)
def test_the_hidden_analyser_is_recovered_within_one_percent(bench, tmp_path, seed, changes):
    bench.head.analyser = hidden_analyser(seed)
    made = calibrate(Rig(**bench.settings | changes), tmp_path / "a.h5", bench)
    assert (
        largest_error_on_unseen_states(load_calibration(tmp_path / "a.h5").matrix, bench.head.analyser) < 0.01
    )
    assert largest_error_on_unseen_states(np.linalg.inv(hidden_analyser()), bench.head.analyser) > 0.1
    wait_until(lambda: not bench.pax.is_spinning)

    refitted = calibrate_from_table(tmp_path / "a_readings.csv", tmp_path / "b.h5")
    np.testing.assert_allclose(refitted.matrix, made.matrix, atol=1e-9)
    assert made.simulated and refitted.simulated


@pytest.fixture
def at_terminal(bench, tmp_path, photic, monkeypatch):
    """Run the command as a person would, for a station that has no calibration yet."""
    station = {key: bench.settings[key] for key in ("digitiser", "simulated")}
    station |= {"calibration": "a.h5", "detector_gains": [1, 1, 1, 1, 2]}
    (tmp_path / "station.toml").write_text(tomli_w.dumps({"instruments": {"pfsa": station}}))
    devices = [
        f"--{key.replace('_', '-')}={bench.settings[key]}" for key in ("pax", "half_wave", "quarter_wave")
    ]

    class Person(io.StringIO):
        def readline(self):
            line = super().readline()
            bench.instruct(line)
            return line

    def run(typed="yes\nblock\nunblock\n"):
        monkeypatch.setattr("sys.stdin", Person(typed))
        return photic(
            "pfsa", "calibrate", "--config", tmp_path / "station.toml", *devices, "-o", tmp_path / "a.h5"
        )

    return run


def test_the_command_reports_and_stores_the_gains(at_terminal, tmp_path):
    (tmp_path / "a_readings.csv").write_text("last month's")
    outcome = at_terminal()
    calibration = load_calibration(tmp_path / "a.h5")
    assert outcome.status == 0
    assert (
        "Held-out error" in outcome.out
        and "Condition numbers" in outcome.out
        and calibration.id in outcome.out
    )
    assert calibration.conditions == {"detector_gains": [1, 1, 1, 1, 2]}
    assert (tmp_path / "a_readings.csv").read_text() == "last month's"


@pytest.mark.parametrize(("typed", "message"), [("\n", "Attenuate the beam first"), ("", "needs a person")])
def test_nothing_moves_until_the_beam_is_confirmed_attenuated(at_terminal, bench, typed, message):
    bench.beam.plates["0"].angle_deg = 17
    outcome = at_terminal(typed)
    assert outcome.status == 1 and "1 W beam" in outcome.err and message in outcome.err
    assert (bench.beam.plates["0"].angle_deg, bench.head.position, bench.pax.wavelength_m) == (17, 0, 633e-9)


def test_the_too_bright_flag_stops_everything_at_once(at_terminal, bench, tmp_path):
    bench.beam.power_w = 0.05
    outcome = at_terminal()
    assert outcome.status == 1 and "Block the beam now" in outcome.err and "Measured" not in outcome.err
    assert not (tmp_path / "a.h5").exists()
    wait_until(lambda: not bench.pax.is_spinning)


def test_a_saturated_detector_is_refused(bench, tmp_path):
    bench.beam.volts_per_watt *= 4
    with pytest.raises(PhoticError, match="Detector I1 is saturated"):
        calibrate(Rig(**bench.settings), tmp_path / "a.h5", bench)


def test_a_jam_keeps_the_readings_so_far(bench, tmp_path):
    def jam_after_three(done, total):
        bench.beam.plates["1"].is_jammed = done == 3

    with pytest.raises(PhoticError, match="@1 reports a mechanical time-out"):
        calibrate(Rig(**bench.settings), tmp_path / "a.h5", bench, jam_after_three)
    assert len((tmp_path / "a_readings.csv").read_text().splitlines()) == 5


def test_stray_light_in_the_dark_level_fails_and_keeps_the_old_calibration(at_terminal, tmp_path):
    (tmp_path / "a.h5").write_text("old")
    outcome = at_terminal("yes\nI forgot to\nunblock\n")
    assert outcome.status == 1 and "a_readings.csv" in outcome.err
    assert (tmp_path / "a.h5").read_text() == "old"


def write_table_with_exports(folder, wavelength_nm=445, gain=4.0):
    lines = ["Calibration of 3 May", "State;i1;i2;i3;i4;PAX file", "Dark;0,1;0,2;0,1;0,3;"]
    for number, (azimuth, ellipticity) in enumerate(STATES_DEG):
        rows = "".join(f"1;{azimuth + jitter};{ellipticity};99.0;1.5;\n" for jitter in (-0.1, 0.1))
        header = f"Wavelength [nm] : ;{wavelength_nm}\n\n"
        header += "T; Azimuth[°] ; Ellipticity[°] ; DOP[%] ; Power[mW] ; Warning\n"
        (folder / f"pax {number}.csv").write_text(header + rows, "utf-8-sig")
        stokes = stokes_from_angles(*np.radians([azimuth, ellipticity]), 0.99, gain)
        volts = ";".join(f"{volts:.4f}" for volts in hidden_analyser() @ stokes + [0.1, 0.2, 0.1, 0.3])
        lines.append(f"{number};{volts.replace('.', ',')};pax {number}.csv")
    (folder / "readings.csv").write_text("\n".join(lines))
    return folder / "readings.csv"


def test_a_table_with_pax_exports_gives_the_matrix(tmp_path, photic):
    table = write_table_with_exports(tmp_path)
    assert photic("pfsa", "calibrate", table, "--gains", 1, 2, 3, 4, 5, "-o", tmp_path / "a.h5").status == 0
    calibration = load_calibration(tmp_path / "a.h5")
    assert largest_error_on_unseen_states(calibration.matrix, hidden_analyser()) < 0.001
    assert calibration.conditions == {"detector_gains": [1, 2, 3, 4, 5]}
    assert not calibration.simulated


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"wavelength_nm": 633}, "set to 633 nm, not 445"),
        ({"gain": 12}, r"line 4, column 'i1'.*is saturated"),
    ],
)
def test_a_bad_table_names_the_place(tmp_path, options, message):
    with pytest.raises(PhoticError, match=message):
        calibrate_from_table(write_table_with_exports(tmp_path, **options), tmp_path / "a.h5")


@pytest.mark.parametrize(
    "words", [["-o", "a.h5"], ["--config", "s.toml", "-o", "a.h5"], ["--simulate", "-o", "a.csv"]]
)
def test_wrong_usage_exits_with_two(photic, words):
    assert photic("pfsa", "calibrate", *words).status == 2
