"""The fault campaign: a simulated station of all four instruments, killed, damaged, unplugged and starved.

Usage: python benchmarks/faults.py [kills] [damage] [devices] [disk] [clock] [--kills N] [--only KIND]
Each part prints what it measured, and fails if a promise is broken. `disk` mounts a tmpfs, so it needs root.
"""

import argparse
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import xarray

sys.path.insert(0, str(Path(__file__).parents[1]))

import photic
from photic.formats.journal import encode_record
from photic.instruments.results import find_stores
from tests.station import RunningStation, is_gone, stored
from tests.support import wait_until

# Steps the clock that the station's processes see by the seconds in a file, and leaves the machine's alone.
STEPPED_CLOCK = """
import pathlib, time
real_ns = time.time_ns
time.time_ns = lambda: real_ns() + int(pathlib.Path(__file__).with_name("step_s").read_text()) * 10**9
time.time = lambda: time.time_ns() / 1e9
"""


@contextmanager
def demo(folder, kinds, environment=None, segment_s=3):
    extra = {"storage": {"segment_s": segment_s, "reserve_mb": 4}}
    places = {"publish": "tcp://127.0.0.1:*", "dashboard": "127.0.0.1:0"}
    with photic.demo_station(kinds, folder, extra=extra, **places) as (config, benches):
        station = RunningStation(config, environment, data=folder, log=subprocess.DEVNULL)
        try:
            station.connect()
            station.wait_for_state()
            yield station, benches
        finally:
            station.stop()


def check_files_open(data):
    segments = [segment for store in find_stores(data).values() for segment in store.segments()]
    for segment in segments:
        segment.checkpoint(), segment.parts()
    for segment in segments[:: max(1, len(segments) // 20)]:
        xarray.open_datatree(segment.path, engine="h5netcdf", phony_dims="sort").close()
    return len(segments)


def check_results_follow_from_the_journal(data):
    """Rows lost or doubled around a restart would differ from one unbroken pass over the records."""
    rows = 0
    with tempfile.TemporaryDirectory() as again:
        photic.reprocess(data, again)
        for topic in photic.list_topics(data):
            live, replayed = stored(data, topic), stored(again, topic)
            for name, values in live.arrays.items():
                np.testing.assert_array_equal(values, replayed[name], err_msg=f"{topic} {name}")
            rows += len(live)
    return rows


def kills(folder, kinds, count):
    chance, synced, supervisor_kills = random.Random(0), [], 0
    with demo(folder, kinds) as (station, _):
        for _ in range(count):
            time.sleep(chance.uniform(0, 2.5))  # Often while the last victim is still recovering.
            instruments = wait_until(
                lambda: {n: i for n, i in station.status()["instruments"].items() if i["pid"]}
            )
            synced += [
                (name, own["run"], own["synced_records"]) for name, own in instruments.items() if "run" in own
            ]
            if chance.random() < 0.8:
                with suppress(ProcessLookupError):
                    os.kill(chance.choice(list(instruments.values()))["pid"], signal.SIGKILL)
                continue
            children = psutil.Process(station.process.pid).children(recursive=True)
            station.stop(signal.SIGKILL)
            station.start()
            wait_until(lambda: all(is_gone(child.pid) for child in children), 40)
            station.connect()
            supervisor_kills += 1
        station.wait_for_state()
    records = 0
    for name, store in find_stores(folder).items():
        seqs, runs = zip(*((record.seq, record.run) for record in store.records()), strict=True)
        assert list(seqs) == list(range(len(seqs))), f"{name}: records are missing"
        assert all(runs[end - 1] <= run for own, run, end in synced if own == name and end), f"{name}: lost"
        records += len(seqs)
    print(
        f"kills: {count} ({supervisor_kills} of the supervisor), no orphan; {records:,} records, none lost; "
        f"{check_results_follow_from_the_journal(folder):,} rows equal to a replay; "
        f"{check_files_open(folder)} segments open"
    )


def damage(folder, kinds, count):
    with demo(folder, kinds):
        time.sleep(15)
    damage_journals(folder, count)


def damage_journals(folder, count):
    chance, lost = random.Random(0), 0
    stores = list(find_stores(folder).values())
    for store in stores:
        shutil.rmtree(store.results)
    for trial in range(count):
        store = stores[trial % len(stores)]
        records, path = list(store.records()), chance.choice(store.journal_files()).path
        whole = path.read_bytes()
        start, size = chance.randrange(len(whole)), chance.choice([1, 7, 512, 4096])
        filling = chance.choice([b"", bytes(size), chance.randbytes(size), None])
        damaged = whole[:start] if filling is None else whole[:start] + filling + whole[start + size :]
        path.write_bytes(damaged)
        survivors = b"".join(file.path.read_bytes() for file in store.journal_files())
        intact = [record for record in records if encode_record(record) in survivors]
        found = list(store.records())
        assert [record for record in found if record.kind != "settings" or record in intact] == intact
        if intact:
            events = stored(folder, f"{store.name}.events")
            assert "processing_error" not in events["event"], events["detail"][
                events["event"] == "processing_error"
            ]
            assert events["lost"][events["event"] == "records_missing"].sum() == found[-1].seq + 1 - len(
                found
            )
        lost += len(records) - len(intact)
        path.write_bytes(whole)
    print(f"damage: {count} journals cut or overwritten, and replayed; only {lost:,} damaged records lost")


def devices(folder, kinds, _):
    with demo(folder, kinds, segment_s=600) as (station, benches):
        for name, device in [(name, device) for name, bench in benches.items() for device in bench.devices]:
            recoveries = []
            for fault in ("unplugged", "stalled", "garbage"):
                before = station.status()["instruments"]

                def source():
                    return station.instrument(name)["sources"][device]

                benches[name].set_fault(device, fault)
                wait_until(lambda: station.instrument(name)["losses"] != before[name]["losses"], 60)
                time.sleep(3)
                mended_s = time.monotonic()
                benches[name].set_fault(device, None)
                wait_until(lambda: source()["state"] == "connected")
                recoveries.append(time.monotonic() - mended_s)
                time.sleep(max(0, mended_s + 5 - time.monotonic()))
                losses = station.instrument(name)["losses"]
                time.sleep(2)
                after = station.status()["instruments"]
                assert after[name]["losses"] == losses, f"{name}.{device} still loses data after {fault}"
                assert source()["state"] == "connected" and recoveries[-1] < 5, (
                    name,
                    device,
                    fault,
                    recoveries,
                )
                assert all(
                    after[other]["losses"] == before[other]["losses"] for other in after if other != name
                )
                assert not any(
                    own["restarts"] or "processing_error" in own["losses"] for own in after.values()
                )
            print(
                f"devices: {name}.{device} back after unplugging, a stall and garbage in",
                np.round(recoveries, 1),
                "s",
            )


def disk(folder, kinds, _):
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=600m", "tmpfs", folder], check=True)
    try:
        with demo(folder, kinds) as (station, benches):
            time.sleep(5)
            with suppress(OSError), (folder / "filler").open("wb", buffering=0) as filler:
                while True:
                    filler.write(bytes(1 << 20))
            wait_until(lambda: all(own["disk_error"] for own in station.status()["instruments"].values()))
            wait_until(lambda: any(alert["level"] == "failing" for alert in station.status()["alerts"]))
            with station.subscribe("") as messages:
                end_s, topics = time.monotonic() + 25, set()
                while time.monotonic() < end_s:
                    topics.add(next(messages).topic)
            (folder / "filler").unlink()
            wait_until(lambda: not any(own["disk_error"] for own in station.status()["instruments"].values()))
            time.sleep(5)
            assert not any(own["restarts"] for own in station.status()["instruments"].values())
        assert all("disk_failed" in stored(folder, f"{name}.events")["event"] for name in benches)
        print(
            f"disk: full for 25 s, reported by all, no restart; {len(topics)} topics went on; "
            f"{check_results_follow_from_the_journal(folder):,} rows equal to a replay; "
            f"{check_files_open(folder)} segments open"
        )
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def clock(folder, kinds, _):
    shim = folder.with_name("shim")
    shim.mkdir()
    (shim / "sitecustomize.py").write_text(STEPPED_CLOCK)
    (shim / "step_s").write_text("0")
    with demo(folder, kinds, {"PYTHONPATH": str(shim)}) as (station, benches):
        for step_s in (86_400, -3600):
            time.sleep(8)
            (shim / "next").write_text(str(step_s))
            (shim / "next").replace(shim / "step_s")
        time.sleep(8)
        for own in station.status()["instruments"].values():
            assert (own["restarts"], own["losses"]) == (0, {"clock_step": 2}), own
    print(
        f"clock: a day ahead, then 25 hours back; reported by all {len(benches)}, with no other loss; "
        f"{check_results_follow_from_the_journal(folder):,} rows equal to a replay; "
        f"{check_files_open(folder)} segments open"
    )


PARTS = {part.__name__: part for part in (kills, damage, devices, disk, clock)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--kills", type=int, default=200, help="also the number of damaged journals")
    parser.add_argument("--only", action="append", default=[])
    options = parser.parse_args()
    for part in options.parts:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[part](Path(scratch) / "data", options.only, options.kills)
