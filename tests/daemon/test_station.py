import itertools
import json
import os
import random
import signal
import socket

import numpy as np
import pytest
import xarray
import zmq

import photic as library
from photic.errors import PhoticError
from photic.formats.store import Store
from tests.station import RunningStation, is_gone, running_station, stored, write_config
from tests.support import assert_tables_equal, wait_until


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_cleanly_and_what_was_published_is_stored(tmp_path, meter, number):
    settings = {"address": meter.address, "safe_log": str(tmp_path / "safe"), "simulated": True}
    with running_station(
        tmp_path, {"counter": settings}, storage={"segment_s": 0.3, "reserve_mb": 1}
    ) as station:
        with station.subscribe("counter.readings") as messages:
            seen = list(itertools.islice(messages, 150))
        worker = station.instrument("counter")["pid"]
        assert station.stop(number) == 0

    assert is_gone(worker)
    assert (tmp_path / "safe").read_text() == "safe\nsafe\n"
    assert [m.seq for m in seen] == list(range(seen[0].seq, seen[0].seq + 150))
    rows = stored(station.data, "counter.readings")
    assert rows["total"].tolist() == list(range(1, len(rows) + 1))
    assert [rows["number"][m.seq] for m in seen] == [m["number"][0] for m in seen]
    assert rows["simulated"].all() and seen[0].simulated
    assert stored(station.data, "counter.events")["event"].tolist() == ["settings", "connected", "stop"]

    segments = Store(station.data / "counter").segments()
    assert len(segments) > 1
    with xarray.open_dataset(segments[1].path, group="readings") as dataset:
        assert dataset.scaled.dims == ("time",) and dataset.scaled.units == "V"
        assert abs(dataset.time[0].values - np.datetime64("now")) < np.timedelta64(5, "m")

    library.reprocess(station.data, tmp_path / "again")
    assert_tables_equal(stored(tmp_path / "again", "counter.readings"), rows)


def test_ten_lines_of_pyzmq_read_a_message_and_a_heartbeat(tmp_path, counter):
    with (
        running_station(tmp_path, counter) as station,
        zmq.Context() as context,
        context.socket(zmq.SUB) as sub,
    ):
        sub.connect(station.status()["publish"])
        sub.subscribe("")
        found = {}
        while not {"counter.readings", "station.heartbeat"} <= found.keys():
            topic, header, *frames = sub.recv_multipart()
            header = json.loads(header)
            pairs = zip(header["arrays"], frames, strict=True)
            found[topic.decode()] = (
                header,
                {a["name"]: np.frombuffer(f, a["dtype"]).reshape(a["shape"]) for a, f in pairs},
            )

    header, arrays = found["counter.readings"]
    assert (header["v"], header["run"], header["simulated"]) == (1, 1, False)
    assert arrays["total"].tolist() == [header["seq"] + 1]
    assert arrays["time"].tolist() == [header["time"]]
    assert found["station.heartbeat"][0]["status"]["instruments"]["counter"]["state"] == "running"


def test_kills_at_random_moments_lose_and_double_no_synced_record(tmp_path, counter):
    chance = random.Random(1)
    config = write_config(tmp_path, counter, storage={"segment_s": 0.2, "reserve_mb": 1})
    station, synced = RunningStation(config), []
    try:
        station.connect()
        for run, victim in enumerate(["worker", "supervisor", "worker", "worker", "supervisor"], 1):
            rows = chance.randint(20, 250)

            def has_rows():
                own = station.instrument("counter")
                return own.get("run") == run and own["rows"].get("readings", 0) > rows and own

            own = wait_until(has_rows)
            synced.append((run, own["synced_records"]))
            os.kill(own["pid"] if victim == "worker" else station.process.pid, signal.SIGKILL)
            wait_until(lambda: is_gone(own["pid"]))
            if victim == "supervisor":
                station.process.wait()
                station.start()
                station.connect()
        wait_until(lambda: station.instrument("counter").get("run") == 6)
    finally:
        station.stop()

    records = list(Store(station.data / "counter").records())
    assert [record.seq for record in records] == list(range(len(records)))
    assert all(records[count - 1].run <= run for run, count in synced if count)
    rows = stored(station.data, "counter.readings")
    assert rows["number"].tolist() == [int(record.payload) for record in records if record.kind == "line"]
    assert rows["total"].tolist() == list(range(1, len(rows) + 1))
    assert stored(station.data, "counter.events")["event"].tolist().count("interrupted") == 3


def test_a_stalled_subscriber_costs_nothing_and_then_gets_all_that_it_missed(tmp_path, make_meter):
    instruments = {"counter": {"address": make_meter(0.0003).address, "padding_bytes": 2000}}
    with running_station(tmp_path, instruments) as station:
        with station.subscribe("counter.readings") as messages, zmq.Context() as context:
            with context.socket(zmq.SUB) as plain:
                plain.connect(station.status()["publish"])
                plain.subscribe("counter.readings")
                first = next(messages)
                wait_until(lambda: station.instrument("counter")["rows"]["readings"] > first.seq + 4000)
                plain_seqs = [json.loads(plain.recv_multipart()[1])["seq"] for _ in range(3500)]
            later = list(itertools.islice(messages, 4000))
            position = dict(messages.positions)
        with library.subscribe("counter.readings", station.data, after=position, timeout_s=90) as resumed:
            assert next(resumed).seq == later[-1].seq + 1

    assert max(np.diff(plain_seqs)) > 1, (
        "the stall must overflow ZeroMQ's queues for this test to mean anything"
    )
    assert [m.seq for m in later] == list(range(first.seq + 1, first.seq + 4001))
    assert [m["total"][0] for m in later] == [m.seq + 1 for m in later]
    assert not any(m.missed for m in later)
    assert (np.diff(stored(station.data, "counter.readings")["number"]) == 1).all()


def test_a_subscriber_that_connects_before_the_first_message_gets_it(tmp_path, meter, counter):
    meter.fault = "unplugged"
    with (
        running_station(tmp_path, counter, state=None) as station,
        station.subscribe("counter.readings") as messages,
    ):
        meter.fault = None
        first = next(messages)
    assert (first.position, first.missed, first["total"][0]) == ((1, 0), 0, 1)


def test_a_subscriber_follows_a_station_onto_a_new_data_folder(tmp_path, counter):
    with running_station(tmp_path, counter) as station:
        messages = library.subscribe("counter.readings", station.config, after={"counter.readings": (9, 0)})
        with messages:
            assert messages.receive(60).position == (1, 0)


def test_a_device_comes_back_after_each_fault_and_the_other_loses_nothing(tmp_path, make_meter):
    faulty, steady = make_meter(), make_meter()
    instruments = {
        name: {"kind": "counter", "address": m.address} for name, m in [("a", faulty), ("b", steady)]
    }
    with running_station(tmp_path, instruments) as station:
        for fault in ("unplugged", "stalled"):
            faulty.fault = fault
            station.wait_for_state("reconnecting", "a")
            faulty.fault = None
            station.wait_for_state("running", "a")
        faulty.fault = "garbage"
        wait_until(lambda: station.instrument("a")["losses"].get("processing_error"))
        assert station.instrument("a")["losses"]["disconnected"] >= 2
        assert station.instrument("a")["restarts"] == 0
        assert station.instrument("b")["losses"] == {}
    assert (np.diff(stored(station.data, "b.readings")["number"]) == 1).all()


def test_commands_run_one_at_a_time_and_a_swap_outlives_a_restart(tmp_path, counter, photic):
    (tmp_path / "gain.txt").write_text("2")
    (tmp_path / "bad.txt").write_text("two")
    with running_station(tmp_path, counter) as station:
        name = "=<b>../x</b>"
        sent = photic("send", "counter", "sample", name, "--readings", 2, "--station", station.data, "--json")
        first, second = json.loads(sent.out)["numbers"]
        assert second == first + 1
        assert "--readings" in photic("send", "counter", "help", "--station", station.config).out
        assert photic("send", "counter", "sample", "x", "--reading", 2, "--station", station.data).status == 2
        assert (
            "counter.readings #"
            in photic("watch", "counter.readings", "--count", 1, "--station", station.data).out
        )
        assert "running" in photic("status", "--station", station.data).out

        station.send("counter", "sample", "long", 10**9, wait=False)
        with pytest.raises(PhoticError, match="still running"):
            station.send("counter", "sample", "second")
        with pytest.raises(PhoticError, match="holds no number"):
            station.send("counter", "gain", tmp_path / "bad.txt")
        station.send("counter", "gain", tmp_path / "gain.txt")
        assert station.send("counter", "cancel") == {"cancelled": "sample"}
        wait_until(lambda: station.instrument("counter")["command"]["state"] == "cancelled")

        assert (
            photic("export", station.data, "--topic", "counter.readings", "-o", tmp_path / "live.csv").status
            == 0
        )
        assert f",'{name}," in (tmp_path / "live.csv").read_text()

        (tmp_path / "gain.txt").unlink()
        os.kill(station.instrument("counter")["pid"], signal.SIGKILL)
        wait_until(lambda: station.instrument("counter").get("run") == 2)
        with station.subscribe("counter.readings") as messages:
            message = next(messages)
        assert message["scaled"][0] == 2 * message["number"][0]

    rows = stored(station.data, "counter.readings")
    first_run = rows.take((rows["run"] == 1) & (rows["number"] > 0))
    assert (np.diff(first_run["number"]) == 1).all()
    assert [gain for gain, _ in itertools.groupby(first_run["scaled"] / first_run["number"])] == [1, 2]


def test_a_reload_touches_only_what_changed_and_a_bad_file_changes_nothing(tmp_path, make_meter, photic):
    tables = {name: {"kind": "counter", "address": make_meter().address} for name in "abc"}
    with running_station(tmp_path, {"a": tables["a"], "b": tables["b"]}) as station:
        pid = station.instrument("a")["pid"]
        write_config(tmp_path, {"a": {"kind": "counter", "adress": "x"}})
        assert "Did you mean 'address'" in photic("reload", "--station", station.data).err

        write_config(tmp_path, {"a": tables["a"], "c": tables["c"]})
        assert station.client.reload() == {"started": ["c"], "stopped": ["b"], "unchanged": ["a"]}
        write_config(
            tmp_path,
            {"a": tables["a"], "c": {**tables["c"], "schedule": [{"command": "sample x 150", "every_s": 3}]}},
        )
        station.process.send_signal(signal.SIGHUP)
        wait_until(lambda: (station.instrument("c").get("command") or {}).get("state") == "done")
        assert station.instrument("a")["pid"] == pid
        wait_until(lambda: station.instrument("c")["command"]["state"] == "running")
        assert len(station.send("c", "sample", "mine", 2)["numbers"]) == 2  # After the scheduled one.

        second = photic("run", station.config)
        assert second.status == 1 and "already running" in second.err
        assert "not tried" in photic("check", station.config).out


def test_a_duty_cycle_rests_with_the_hardware_safe_and_systemd_hears_of_it_all(tmp_path, meter):
    table = {
        "address": meter.address,
        "safe_log": str(tmp_path / "safe"),
        "duty": {"on_s": 1.5, "every_s": 3},
    }
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(f"\0photic-test-{os.getpid()}")
        systemd.settimeout(60)
        environment = {"NOTIFY_SOCKET": f"@photic-test-{os.getpid()}"}
        with running_station(tmp_path, {"counter": table}, environment=environment) as station:
            station.wait_for_state("resting")
            assert (tmp_path / "safe").read_text().count("safe") >= 2
            station.wait_for_state("running")
            assert station.instrument("counter")["losses"] == {}
            assert {systemd.recv(100), systemd.recv(100)} == {b"READY=1", b"WATCHDOG=1"}
