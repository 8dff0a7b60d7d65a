"""A station's journal records through the pipeline."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from photic import acs
from photic.formats.output import write_tables
from photic.formats.record import CLOCK_STEP, GAP, PHASE, STATION, STOP, TICK
from photic.models.pigments.training import fit
from photic.pipelines.acs.blanks import BlankLimits
from photic.simulators.acs import cruise, ship
from photic.simulators.acs.meter import Meter
from photic.simulators.acs.ocean import Casting, Underway, position, pure_water
from tests.pigments_support import made_up_match_ups
from tests.pipelines.acs.sea import START_NS, grid, seconds_of
from tests.station import Replay
from tests.support import assert_tables_equal

SHIP = {"ctd": {"address": "unused", "fields": ship.CTD_FIELDS}, "gps": {"address": "unused"}}
QUICK_CAST = Casting(((0, 0.3), (5, 0.3), (25, 20.5), (40, 0.3), (60, 0.3)), heave_m=0.1)


def station(folder, meter, **settings):
    folder.mkdir(exist_ok=True)
    (folder / "acs.dev").write_text(meter.device_file())
    return Replay(folder, "acs", {"address": "unused", "device": folder / "acs.dev", **settings}, START_NS)


def play(replay, meter, start_s, stop_s, silent=(), every_tick=lambda: None):
    seconds = np.arange(start_s, stop_s, 0.25)
    packets = meter.packets(seconds)
    lines = {"ctd": ship.ctd_lines(meter.scene, seconds), "gps": ship.gps_lines(seconds)}
    for row, at_s in enumerate(seconds):
        replay.feed("meter", "bytes", packets[row].tobytes(), at_s)
        for source in sorted(lines.keys() - set(silent)):
            replay.feed(source, "lines", f"{lines[source][row]}\r\n".encode())
        if at_s % 1 == 0.75:
            replay.feed(STATION, TICK)
            every_tick()


def test_live_equals_a_restarted_pipeline_and_equals_files(tmp_path):
    settings = {"deployment": "profile", "lag_s": 1, "gap_index": 42}
    live, restarted = (station(tmp_path / name, Meter(QUICK_CAST), **SHIP, **settings) for name in "ab")
    play(live, Meter(QUICK_CAST, lag_s=1), 0, 50)
    assert live.rows("profiles")["depth"].max() == 20.5  # Published as the cast ends.
    play(restarted, Meter(QUICK_CAST, lag_s=1), 0, 50, every_tick=restarted.restart_from_checkpoint)
    for replay in (live, restarted):
        replay.feed(STATION, STOP)
    for stream in ("spectra", "profiles", "profile_sizes", "bins", "pigments"):
        assert_tables_equal(restarted.rows(stream), live.rows(stream))

    seconds = np.arange(0, 50, 0.25)
    files = {
        "device": tmp_path / "a/acs.dev",
        "ctd": cruise.write_log(tmp_path / "ctd", seconds, ship.ctd_lines(QUICK_CAST, seconds)),
        "gps": cruise.write_log(tmp_path / "gps", seconds, ship.gps_lines(seconds)),
    }
    recording = cruise.write_recording(tmp_path, Meter(QUICK_CAST, lag_s=1), 0, 50)
    for product, stream in (("spectra", "spectra"), ("profiles", "profiles"), ("sizes", "profile_sizes")):
        table = acs.read(
            recording, product=product, ctd_fields=ship.CTD_FIELDS, timezone="UTC", **files, **settings
        )
        assert table.arrays.pop("simulated").all()
        for name, values in table.arrays.items():
            np.testing.assert_array_equal(values, live.rows(stream)[name], err_msg=name)


def test_a_silent_ctd_or_gps_flags_the_spectra_and_stops_nothing(tmp_path):
    meter = Meter(Underway())
    replay = station(tmp_path, meter, **SHIP)
    play(replay, meter, 0, 10)
    play(replay, meter, 10, 20, silent=["ctd"])
    assert seconds_of(replay.rows("spectra"))[-1] == 19.75
    play(replay, meter, 20, 30, silent=["gps"])
    play(replay, meter, 30, 35)
    spectra = replay.rows("spectra")
    seconds = seconds_of(spectra)
    assert len(spectra) == 140
    assert spectra.flagged("no_ctd").tolist() == ((seconds >= 10) & (seconds < 20)).tolist()
    assert spectra.flagged("meter_temperature").tolist() == spectra.flagged("no_ctd").tolist()
    assert spectra.flagged("no_position").tolist() == np.isnan(spectra["latitude"]).tolist()
    assert spectra.flagged("no_position").sum() == 40
    assert spectra["salinity"] == pytest.approx(meter.scene(seconds).salinity, abs=0.01)
    assert spectra["longitude"][-1] == pytest.approx(position(seconds)[1][-1], abs=1e-5)


def test_without_a_ctd_nothing_is_guessed_silently(tmp_path):
    replay = station(tmp_path, Meter(Underway()))
    play(replay, Meter(Underway()), 0, 1)
    spectra = replay.rows("spectra")
    assert spectra.flagged("no_salinity").all() and spectra.flagged("meter_temperature").all()
    assert (set(spectra["qc"]), set(spectra.names("corrections"))) == (
        {3},
        {"gap+temperature+proportional_715"},
    )


def take_blank(replay, meter, start_s, **limits):
    limits = BlankLimits(temperature=22, **limits).model_dump()
    replay.feed(STATION, PHASE, {"sequence": "blank", "phase": "measure", **limits}, start_s)
    play(replay, meter, start_s, start_s + 10, every_tick=replay.restart_from_checkpoint)
    replay.feed(STATION, PHASE, {"sequence": "blank", "phase": "judge"})
    return replay.rows("blanks").take(slice(-1, None))


def test_blanks_are_judged_applied_and_interpolated(tmp_path):
    sea = Meter(Underway(stuck_hours=range(99)), drift_per_day=0.04, noise=0.0003)
    pure, day_s = replace(sea, scene=pure_water), 86_400
    replay = station(tmp_path, sea, **SHIP, gap_index=42)
    assert take_blank(replay, pure, day_s)["accepted"][0]
    faults = {
        "unsteady": replace(pure, noise=0.01),
        "in air": replace(pure, is_in_air=True),
        "too much": replace(sea, noise=1e-4),
    }
    for number, (reason, meter) in enumerate(faults.items(), 1):
        assert reason in take_blank(replay, meter, day_s + 100 * number)["reason"][0]
    second = take_blank(replay, pure, 3 * day_s)
    assert second["days_since_last"][0] == pytest.approx(2)
    np.testing.assert_allclose(second["drift_c"][0], sea.drift(np.array([2 * day_s]))[1, 0], atol=0.002)

    def bias(table):
        truth, nm = sea.scene(seconds_of(table)), grid(table)
        return np.mean(table["c"] - truth.absorption(nm) - truth.scattering(nm))

    play(replay, sea, 3 * day_s + 20, 3 * day_s + 30)
    after = replay.rows("spectra").take(slice(-39, None))
    assert abs(bias(after)) < 0.001 and "+blank+" in after.names("corrections")[0]
    replay.feed(STATION, STOP)
    assert replay.rows("bins")["count"].tolist() == [40]

    for name in ("blanks.csv", "blanks.h5"):
        write_tables(replay.rows("blanks"), tmp_path / name)
        between = station(tmp_path / name[-2:], sea, **SHIP, gap_index=42, blanks=tmp_path / name)
        play(between, sea, 2 * day_s, 2 * day_s + 10)
        assert abs(bias(between.rows("spectra"))) < 0.001


VALVE = {
    "valve": {"address": "unused", "line": "dtr"},
    "bin_s": 5,
    "settle_filtered_s": 0,
    "settle_total_s": 0,
    "gap_index": 42,
}


def test_final_rows_wait_for_the_next_filtered_period_even_across_a_blank(tmp_path):
    total, filtered = (
        Meter(Underway(is_filtering=lambda on=on: on), drift_per_day=0.05) for on in (False, True)
    )
    replay, start_s = station(tmp_path, total, **SHIP, **VALVE), 86_400

    def flow(meter, from_s, to_s):
        replay.feed(
            "valve", "valve", {"position": "total" if meter is total else "filtered"}, start_s + from_s
        )
        play(replay, meter, start_s + from_s, start_s + to_s, every_tick=replay.restart_from_checkpoint)

    flow(filtered, 0, 10)
    flow(total, 10, 30)
    assert (len(replay.rows("particulate_provisional")), replay.rows("particulate")) == (3, None)
    assert take_blank(replay, replace(total, scene=pure_water), start_s + 30)["accepted"][0]
    flow(filtered, 40, 50)
    flow(total, 50, 60)
    final = replay.rows("particulate")
    assert len(final) == len(replay.rows("sizes")) == 4
    truth = total.scene(seconds_of(final))
    error = final["cp"] - truth.particle_absorption(grid(final)) - truth.particle_scattering(grid(final))
    assert np.abs(error.mean(axis=1)).max() < 0.003

    replay.feed("valve", GAP, {"reason": "disconnected", "count": 1, "detail": ""})
    play(replay, total, start_s + 60, start_s + 62)
    assert replay.rows("spectra").flagged("valve_unknown")[-1]
    replay.feed(STATION, TICK, at_s=start_s + 4 * 3600)  # The time limit.
    assert replay.rows("particulate").flagged("reference_held").tolist() == [False] * 4 + [True] * 3


def test_a_filtered_period_with_a_blank_in_it_is_not_used(tmp_path):
    pure, total = Meter(pure_water), Meter(Underway(is_filtering=lambda: False))
    replay = station(tmp_path, total, **SHIP, **VALVE)
    replay.feed("valve", "valve", {"position": "filtered"}, 0)
    play(replay, pure, 0, 10)
    assert not take_blank(replay, pure, 10, max_noise=1e-6)["accepted"][0]
    replay.feed("valve", "valve", {"position": "total"}, 20)
    play(replay, total, 20, 30)
    replay.feed(STATION, STOP)
    assert replay.rows("filtered") is None and replay.rows("particulate").flagged("no_reference").all()


def test_losses_are_counted_and_a_wrong_meter_is_named(tmp_path):
    meter = Meter(Underway())
    replay = station(tmp_path, meter, **SHIP)
    packet = meter.packets(np.zeros(1))[0].tobytes()
    replay.feed("meter", "bytes", packet[:99] + packet)
    replay.feed("ctd", "lines", b"12.3, 4\r\n")
    play(replay, replace(meter, serial=77), 1, 2)
    events = replay.rows("events").take(replay.rows("events")["lost"] > 0)
    assert dict(zip(events["event"], events["lost"], strict=True)) == {
        "damaged_line": 1,
        "damaged_packet": 1,
        "wrong_device_file": 4,
    }
    assert "serial number 77" in events["detail"][-1]


def test_a_clock_that_steps_back_loses_nothing(tmp_path):
    meter = Meter(Underway())
    replay = station(tmp_path, meter, **SHIP)
    play(replay, meter, 1000, 1005)
    replay.start_ns -= 3600 * 10**9
    replay.feed(STATION, CLOCK_STEP, {"step_ns": -3600 * 10**9})
    play(replay, meter, 1005, 1010)
    replay.feed(STATION, STOP)
    assert replay.rows("bins")["count"].tolist() == [20, 20]
    assert not replay.rows("spectra").flagged("no_ctd").any()


def test_oois_calibration_is_kept_whole_beside_the_journal(tmp_path, real_data):
    copy = shutil.copytree(real_data / "acs/sn135", tmp_path / "sn135", copy_function=shutil.copyfile)
    copy.chmod(0o700)
    settings = {
        "address": "unused",
        "device": copy / "CGINS-OPTAAD-00135__20130422.csv",
        "corrections": "none",
    }
    replay = Replay(tmp_path, "acs", settings)
    shutil.rmtree(copy)
    replay.restart_from_checkpoint()
    replay.feed("meter", "bytes", (real_data / "acs/sn135/20140411_173710.optaa1.log").read_bytes())
    replay.feed(STATION, TICK)
    assert len(replay.rows("spectra")) == 275
    assert replay.rows("spectra")["a"][0, 0] == pytest.approx(0.009667, abs=1e-6)


def test_a_size_model_swapped_in_during_a_cast_serves_that_cast(tmp_path):
    fit(made_up_match_ups(), "sizes").save(tmp_path / "sizes.h5")
    meter, settings = Meter(QUICK_CAST), {**SHIP, "deployment": "profile"}
    replay = station(tmp_path, meter, **settings)
    play(replay, meter, 0, 20)
    with_model = {"pigments": {"size_model": tmp_path / "sizes.h5"}, **settings}
    replay.configure({"address": "unused", "device": tmp_path / "acs.dev", **with_model})
    play(replay, meter, 20, 50)
    sizes = replay.rows("profile_sizes")
    assert (len(sizes), sizes["depth"][0]) == (len(replay.rows("profiles")), 0.5)
    assert not sizes.flagged("published_coefficients", "retrieval_flags").any()
    assert sizes["depth"][np.nanargmax(sizes["tchla"])] == pytest.approx(13, abs=2)
