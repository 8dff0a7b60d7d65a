import os
import threading
import tomllib
from datetime import timedelta

import numpy as np
import pytest

from photic.asd import process
from photic.calibration.asd.water import PhycocyaninSettings, bloom_indices
from photic.daemon.alerts.rules import Rule
from photic.daemon.alerts.watch import Watch
from photic.errors import DeviceError, PhoticError
from photic.instruments.asd.instrument import Asd
from photic.instruments.base import Cancelled
from photic.pipelines.asd.settings import AsdSettings
from photic.settings import validate
from photic.simulators.asd import scene
from photic.simulators.asd.bench import write_certificate
from photic.simulators.asd.fieldspec import RESPONSE, SERIAL
from photic.simulators.demo import open_bench
from tests.formats.asd.writer import NOON, asd_bytes, flat, save
from tests.instruments.asd.rig import Rig, fieldspec_rig
from tests.station import Replay, running_station, stored
from tests.support import wait_until

TYPHA = scene.PLANTS["Typha latifolia"].reflectance()
BRIGHT = np.r_[100:600, 700:900, 1200:1400]


def assert_is_typha(reflectance, scale=1.0):
    np.testing.assert_allclose(reflectance[BRIGHT], scale * (TYPHA / scene.PANEL)[BRIGHT], atol=0.004)


def test_reflectance_is_provisional_and_then_reissued_between_two_whites(tmp_path):
    with fieldspec_rig(tmp_path, splice="none") as rig:
        rig.send("white")
        rig.view, rig.light, rig.skipped_s = "target", 0.9, 100
        rig.simulator.drift += 400
        assert rig.send("measure Typha --site North --patch 2 --spectra 35")["n_spectra"] == 35
        assert rig.rows("reflectance") is None
        rig.view, rig.light, rig.skipped_s = "white", 0.6, 400
        rig.send("white")
    provisional, final = rig.rows("reflectance_provisional"), rig.rows("reflectance")
    assert_is_typha(provisional["reflectance"][0], 0.9)
    assert_is_typha(final["reflectance"][0])
    assert [final[name].tolist() for name in ("species", "site", "patch")] == [["Typha"], ["North"], ["2"]]
    assert final["measurement"] == provisional["measurement"]
    assert (final["white_change"][0], final["white_age_s"][0]) == pytest.approx((0.6, 100), rel=0.05)
    assert (final.flagged("light_changed")[0], final.flagged("one_white")[0]) == (True, False)


def trigger(rig):
    """Returns once the trigger is armed again."""
    rig.simulator.commands = []
    rig.simulator.press_trigger()
    wait_until(lambda: "IC,2,4,0" in rig.simulator.commands)


def drop_link(rig):
    rig.server.fault = "unplugged"
    wait_until(lambda: rig.feed.state == "disconnected")
    rig.server.fault = None
    wait_until(lambda: rig.feed.state == "connected")


def saturate_white(rig):
    rig.light = 5
    with pytest.raises(PhoticError, match="saturates"):
        rig.send("white --no-optimise")
    rig.light = 1


STALE = {
    "optimised": lambda rig: rig.send("optimise"),
    "set to what it was": lambda rig: rig.send(f"set --swir1-gain {rig.simulator.gains[0]}"),
    "changed by another program": lambda rig: setattr(rig.simulator, "offsets", [1, 1]),
    "too old": lambda rig: setattr(rig, "skipped_s", 601),
    "laptop slept": lambda rig: rig.record("clock_step", {"step_ns": 3600 * 10**9}),
    "link dropped": drop_link,
    "saturated": saturate_white,
}


def test_a_stale_reference_never_becomes_a_reflectance(tmp_path):
    with fieldspec_rig(tmp_path, spectra=1) as rig:
        with pytest.raises(PhoticError, match="no valid white"):
            rig.send("measure")
        for cause, make_stale in STALE.items():
            rig.send("white")
            make_stale(rig)
            with pytest.raises(PhoticError, match="white reference"):
                rig.send("measure")
            trigger(rig)
            spectra = rig.rows("spectra")
            assert (spectra.names("view")[-1], spectra.flagged("no_white")[-1]) == ("target", True), cause
        rig.record("stop")
    assert rig.rows("reflectance") is rig.rows("reflectance_provisional") is None


@pytest.mark.parametrize("ending", ["optimise", "time limit", "crash"])
def test_without_a_next_white_the_final_row_comes_once_and_flagged(tmp_path, ending):
    with fieldspec_rig(tmp_path) as rig:
        rig.send("white")
        rig.send("measure")
        if ending == "optimise":
            rig.send("optimise")
        elif ending == "crash":
            rig.replay.configure({"address": rig.server.address}, new_run=True)
        else:
            rig.skipped_s = 601
            rig.record("tick")
        assert rig.rows("reflectance").flagged("one_white").tolist() == [True]
        rig.send("white")
    assert len(rig.rows("reflectance")) == 1


def test_the_trigger_measures_with_the_standing_labels_and_errors_are_survived(tmp_path):
    with fieldspec_rig(tmp_path) as rig:
        rig.simulator.piece_bytes = 777
        rig.send("white")
        rig.send("label Typha North")
        rig.view, rig.simulator.failing["A"] = "target", 1
        trigger(rig)
        rig.simulator.failing["A"] = 3
        with pytest.raises(PhoticError, match="status 200"):
            rig.send("dark")
        assert not rig.simulator.is_shutter_closed
        rig.simulator.look = lambda: rig.simulator.press_trigger() or scene.radiance("target")
        rig.simulator.has_cooler_alarm = True
        rig.instrument.settings = rig.instrument.settings.model_copy(update={"trigger": False})
        assert rig.send("measure --patch 2")["flags"] == "cooler_alarm"
    rows = rig.rows("reflectance_provisional")
    assert (rows["species"].tolist(), rows["patch"].tolist()) == (["Typha"] * 2, ["", "2"])
    assert_is_typha(rows["reflectance"][0])
    assert "ignored during a command" in rig.rows("events")["detail"]
    assert (rig.events().count("error_status"), rig.events().count("connected")) == (3, 1)


@pytest.mark.parametrize("fault", ["unplugged", "garbage", "cancelled"])
def test_the_shutter_ends_open_whatever_interrupts_a_dark(tmp_path, fault):
    def interrupt():
        wait_until(lambda: rig.simulator.commands[-1].startswith("A,"))
        rig.cancelled.set() if fault == "cancelled" else setattr(rig.server, "fault", fault)

    with fieldspec_rig(tmp_path) as rig:
        rig.simulator.speed = 3 if fault == "garbage" else 0.01
        threading.Thread(target=interrupt).start()
        with pytest.raises(Cancelled if fault == "cancelled" else DeviceError):
            rig.send("dark")
        rig.server.fault, rig.simulator.speed = None, 1000
        rig.cancelled.clear()
        wait_until(lambda: rig.events().count("connected") == 2)
        assert not rig.simulator.is_shutter_closed
        assert ("ABORT" in rig.simulator.commands) == (fault == "cancelled")
        rig.send("white")
        rig.simulator.is_shutter_closed = True
        rig.instrument.make_safe()
        assert not rig.simulator.is_shutter_closed


def test_a_measurement_cut_off_keeps_its_spectra_and_says_so(tmp_path):
    with fieldspec_rig(tmp_path) as rig:
        rig.send("white")
        looks = iter(range(100))
        rig.simulator.look = lambda: (next(looks) == 3 and rig.cancelled.set()) or scene.radiance("target")
        with pytest.raises(Cancelled):
            rig.send("measure --spectra 30")
    row = rig.rows("reflectance_provisional")
    assert (row["n_spectra"][0], row.flagged("incomplete")[0]) == (4, True)


def test_without_a_shutter_only_a_capped_fibre_is_a_dark(tmp_path):
    with fieldspec_rig(tmp_path, shutter=False) as rig:
        rig.simulator.has_shutter = False
        rig.send("optimise")
        with pytest.raises(PhoticError, match="Cap the fibre"):
            rig.send("dark")
        with pytest.raises(PhoticError, match="no valid dark"):
            rig.send("white")
        for rig.view, command in (("capped", "dark"), ("white", "white"), ("target", "measure")):
            rig.send(command)
    assert_is_typha(rig.rows("reflectance_provisional")["reflectance"][0])


def test_live_radiance_from_the_instruments_calibration_files(tmp_path):
    response = bytearray(
        asd_bytes(0.1 / np.pi * RESPONSE * np.r_[[34] * 651, [2048 / 200] * 800, [2048 / 300] * 700])
    )
    response[400:402] = SERIAL.to_bytes(2, "little")
    (tmp_path / "ni.raw").write_bytes(response)
    lamp = save(tmp_path / "lmp.ill", flat(0.2), version=1, data_type=4)
    base = save(tmp_path / "bse.ref", flat(0.5, 2176), version=1, data_type=1, first_nm=325)
    with fieldspec_rig(
        tmp_path, radiometry={"response": tmp_path / "ni.raw", "lamp": lamp, "base": base}
    ) as rig:
        rig.send("optimise")
        rig.send("counts")
    np.testing.assert_allclose(
        rig.rows("radiance")["radiance"][-1, BRIGHT], scene.radiance("white")[BRIGHT], rtol=0.01
    )


def test_live_rrs_across_settings_waits_for_its_sky_and_gives_nothing_at_night(tmp_path):
    with fieldspec_rig(tmp_path, plaque=write_certificate(tmp_path / "plaque.txt", scene.PLAQUE)) as rig:
        for station in (1, 2):
            for rig.view in ("plaque", "water", "sky"):
                assert len(rig.rows("rrs") or ()) == station - 1
                rig.send(f"{rig.view} --site Lake --spectra 3")
        rig.view, rig.light = "plaque", 0
        with pytest.raises(PhoticError, match="too dim"):
            rig.send("plaque --spectra 1")
        rig.view = "water"
        rig.send("water --spectra 1")
        rig.skipped_s = 601
        rig.record("tick")
    spectra, rows = rig.rows("spectra"), rig.rows("rrs")
    assert len(set(spectra["integration_ms"])) > 1
    np.testing.assert_allclose(rows["rrs"][0, 50:450], scene.lake_rrs(0.6)[50:450], atol=3e-5)
    truth, _ = bloom_indices(scene.WAVELENGTHS_NM, scene.lake_rrs(0.6)[None], PhycocyaninSettings())
    for name in ("ndci", "ci", "phycocyanin"):
        assert rows[name][:2] == pytest.approx([truth[name][0]] * 2, rel=0.01)
    assert np.isnan([rows[name][2] for name in ("ndci", "ci", "phycocyanin")]).all()
    assert rows.flagged("no_sky_or_plaque").tolist() == [False, False, True]


def test_scum_raises_the_alerts_and_a_stuck_mount_does_not_clear_them(tmp_path):
    replay = Replay(tmp_path, "asd", {"folder": str(tmp_path), "plaque": 0.1})
    presets = Asd(validate(AsdSettings, {"folder": str(tmp_path)}, where="settings")).alert_presets()
    watches = [Watch(Rule(name=name, instrument="asd", **keys)) for name, keys in presets.items()]
    plaque, sky = 0.1 / np.pi * scene.DAYLIGHT, scene.radiance("sky")
    scum = scene.PLANTS["Lemna minor"].reflectance() / np.pi * scene.DAYLIGHT + 0.028 * sky
    for number, views in enumerate([(plaque, sky, scum)] * 3 + [(plaque, plaque, 0.9 * plaque)] * 3):
        for view, radiance in zip(("plaque", "sky", "water"), views, strict=True):
            content = asd_bytes(1e5 * radiance, saved=NOON + timedelta(seconds=900 * number))
            replay.feed("folder", "file", f"{view}{number:05}.asd\0".encode() + content, 900 * number)
        replay.feed("station", "tick", b"", 900 * number + 20)
        for watch in watches:
            watch.wait(900)
            watch.observe(replay.rows("indices").take(slice(-1, None)), 900 * number)
    rows = replay.rows("indices")
    assert rows.flagged("lower_bound").tolist() == (~rows.flagged("not_water")).tolist() == [1, 1, 1, 0, 0, 0]
    assert np.isnan([rows["phycocyanin"][3:], rows["chlorophyll"][3:]]).all()
    assert [watch.level[1] for watch in watches] == ["warning", "warning"]


def test_a_followed_folder_gives_what_the_file_commands_give(real_data, tmp_path):
    folder, pro = tmp_path / "saved", {"version": 1, "value_type": "<f4", "data_type": 1}
    save(folder / "marsh.000", flat(0.25), **pro)
    (folder / "handheld.asd").write_bytes((real_data / "asd/files/sample.asd").read_bytes())
    save(folder / "stale00001.asd", flat(1), flat(2), is_taken=False)
    (folder / "cut00001.asd").write_bytes(asd_bytes(flat(1))[:999])
    for number, (view, counts) in enumerate(
        [("plaque", 9000), ("water", 3000), ("water", 5000), ("sky", 9000)]
    ):
        path = save(folder / f"{view}{number:05}.asd", flat(counts), saved=NOON + timedelta(seconds=number))
        os.utime(path, (number, number))
    rig = Rig(tmp_path, {"folder": folder, "plaque": 0.1})
    for _ in range(2):  # The second run finds nothing new, though the ledger is lost, as in a crash.
        with rig.running():
            wait_until(lambda: rig.feed.status()["records"] == 8)
        rig.record("stop")
        (tmp_path / "followed-files.jsonl").unlink()
    rows = rig.rows("reflectance")
    expected = process([folder / name for name in rows["file"]]).table
    assert sorted(rows["file"]) == ["handheld.asd", "marsh.000"]
    np.testing.assert_allclose(rows["reflectance"], expected["reflectance"], rtol=1e-6)
    np.testing.assert_array_equal(rows["time"], expected["time"])
    assert rig.events().count("bad_file") == 1
    assert rig.rows("rrs")["rrs"][:, 200] == pytest.approx([(4000 - 0.028 * 9000) / (np.pi * 90_000)])


def test_radiance_files_of_panel_and_target_in_a_followed_folder(real_data, tmp_path):
    """The way the FieldSpec Pro was used in Torbick and Becker's wetlands."""
    rig = Rig(tmp_path, {"folder": tmp_path})
    for name, radiance, after_s in (("white.000", 0.4, 0), ("typha.001", 0.11, 10), ("white.002", 0.6, 50)):
        content = asd_bytes(flat(radiance), version=1, data_type=2, saved=NOON + timedelta(seconds=after_s))
        rig.record("file", name.encode() + b"\0" + content)
    rig.record("file", b"lamp.asd\0" + (real_data / "asd/files/v7sample00000.asd").read_bytes())
    assert rig.rows("reflectance_provisional")["reflectance"][:, 200] == pytest.approx([0.275])
    assert rig.rows("reflectance")["reflectance"][:, 200] == pytest.approx([0.25])
    assert rig.rows("radiance")["radiance"][:, 200] == pytest.approx([0.4, 0.11, 0.6, 0.0341335252])


def test_the_template_is_valid_and_has_no_default_host(monkeypatch):
    table = tomllib.loads(Asd.template)["instruments"]["asd"]
    monkeypatch.setattr("photic.instruments.asd.sources.open_link", None)
    (source,) = Asd(validate(AsdSettings, table, where="template")).sources().values()
    with pytest.raises(DeviceError, match="in place of HOST"):
        source(None)
    with pytest.raises(PhoticError, match="either address"):
        validate(AsdSettings, {}, where="empty")


def test_a_real_station_measures_on_schedule_and_by_command(photic, tmp_path):
    with open_bench("asd", tmp_path / "bench") as bench:
        settings = {**bench.settings, "schedule": [{"command": "white", "every_s": 3600}]}
        alerts = [{**bench.alerts[0], "above": 1, "persist_s": 0}]
        with running_station(tmp_path, {"asd": settings}, alerts=alerts) as station:
            wait_until(lambda: (station.instrument("asd")["command"] or {}).get("state") == "done")
            assert station.send("asd", "measure", "Lemna minor", "--site", "Pond")["label"] == "Lemna minor"
            station.send("asd", "white")
            assert station.send("asd", "rrs", "--spectra", "2")["phycocyanin"] > 1
            station.send("asd", "model", bench.settings["model"])
    final = stored(station.data, "asd.reflectance")
    assert (final["label"].tolist(), final["n_spectra"].tolist(), final["flags"].tolist()) == (
        ["Lemna minor"],
        [30],
        [0],
    )
    truth = scene.PLANTS["Lemna minor"].reflectance()
    np.testing.assert_allclose(final["reflectance"][0, BRIGHT], truth[BRIGHT], atol=0.01)
    assert (
        photic("export", station.data, "--topic", "asd.reflectance", "-o", tmp_path / "out.csv").status == 0
    )
    ran = photic(
        "asd", "classify", tmp_path / "out.csv", "--model", settings["model"], "-o", tmp_path / "labels.csv"
    )
    assert ran.status == 0, ran.err
    assert {"ndci", "ci", "phycocyanin"} <= stored(station.data, "asd.rrs").arrays.keys()
    assert photic("export", station.data, "--topic", "asd.rrs", "-o", tmp_path / "out.sb").status == 0
    assert "SIMULATED" in (tmp_path / "out.sb").read_text()
