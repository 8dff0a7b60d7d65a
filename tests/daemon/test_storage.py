"""The journal, segments and their reader, in one process, with a clock and a disk that the test controls."""

import os
import random
import shutil
import subprocess
import threading
from contextlib import contextmanager, suppress

import numpy as np
import pytest

import photic as library
from photic.daemon import processing, recorder
from photic.daemon.config import Retention
from photic.daemon.processing import Processing
from photic.daemon.recorder import Recorder
from photic.daemon.retention import apply_retention
from photic.formats.journal import encode_record
from photic.formats.store import Store
from photic.instruments import reprocess as reprocessing
from photic.instruments.results import read_messages
from tests.station import stored
from tests.support import assert_tables_equal, skip_unless, wait_until

DAY_S = 86_400


class Run:
    def __init__(self, store, start_s, publish):
        self.elapsed_s, self.offset_s = 0.0, 1_700_000_000 + start_s
        self.recorder = Recorder(
            store, lambda: (int((self.offset_s + self.elapsed_s) * 1e9), int(self.elapsed_s * 1e9))
        )
        self.recorder.append("station", "settings", {"kind": "counter", "settings": {"address": "x"}})
        self.processing = Processing(store, self.recorder, publish, segment_s=20)

    def count(self, numbers, padding=0):
        for number in numbers:
            self.elapsed_s += 1
            self.recorder.append("meter", "line", b"%d" % number + b" " * padding)
            self.recorder.append("station", "tick")

    def settle(self):
        self.recorder.sync(self.recorder.next_seq)
        wait_until(lambda: self.processing.next_seq == self.recorder.next_seq)


@contextmanager
def run_of(data, start_s=0, publish=lambda message: None):
    store = Store(data / "counter")
    store.prepare()
    store.allocate_reserve(1 << 20)
    run = Run(store, start_s, publish)
    try:
        yield run
    finally:
        run.recorder.append("station", "stop")
        run.recorder.close()
        run.processing.join()


def numbers_in(data):
    return stored(data, "counter.readings")["number"].tolist()


def losses_in(data):
    events = stored(data, "counter.events")
    return [(name, lost) for name, lost in zip(events["event"], events["lost"], strict=True) if lost]


@pytest.fixture
def two_runs(tmp_path):
    published = []
    for first in (0, 100):
        with run_of(tmp_path / "data", first * 2, published.append) as run:
            run.count(range(first, first + 100))
    return tmp_path / "data", [message for message in published if message.topic == "counter.readings"]


def test_missing_and_damaged_segments_are_rebuilt_from_the_journal(two_runs):
    data, _ = two_runs
    whole = stored(data, "counter.readings")
    segments = Store(data / "counter").segments()
    for segment in (segments[0], segments[4], segments[-1]):
        segment.path.unlink()
    segments[2].path.write_bytes(segments[2].path.read_bytes()[:5000])
    assert_tables_equal(stored(data, "counter.readings"), whole)
    assert whole["total"].tolist() == list(range(1, 201))


@pytest.mark.parametrize("has_segments", [True, False])
def test_replay_gives_the_messages_that_were_published(two_runs, has_segments):
    data, published = two_runs
    if not has_segments:
        shutil.rmtree(data / "counter/results")
    for index in (0, 57, 99, 150, 199):
        again = list(read_messages(Store(data / "counter"), "readings", published[index].position))
        assert [(m.position, m.time_ns, m["number"][0]) for m in again] == [
            (m.position, m.time_ns, m["number"][0]) for m in published[index + 1 :]
        ]


@pytest.mark.parametrize("seed", range(8))
def test_a_damaged_journal_loses_only_the_damaged_records_and_says_so(two_runs, seed):
    data, _ = two_runs
    store, chance = Store(data / "counter"), random.Random(seed)
    records = list(store.records())
    shutil.rmtree(store.results)
    path = store.journal_files()[seed % 2].path
    content = bytearray(path.read_bytes())
    start = 0 if seed < 2 else chance.randrange(len(content) - 1000)  # The settings are at the start.
    content[start : start + 500] = chance.choice([b"", bytes(500), chance.randbytes(500)])
    path.write_bytes(content)

    survivors = b"".join(file.path.read_bytes() for file in store.journal_files())
    intact = [record for record in records if encode_record(record) in survivors or record.kind == "settings"]
    assert numbers_in(data) == [int(record.payload) for record in intact if record.kind == "line"]
    assert losses_in(data) == [("records_missing", len(records) - len(intact))]


def test_processing_that_falls_behind_reads_on_from_the_journal(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder, "_UNPROCESSED_BYTES", 2000)
    released = threading.Event()
    with run_of(tmp_path, publish=lambda message: released.wait()) as run:
        run.count(range(300))
        released.set()
        run.count(range(300, 400))
    assert numbers_in(tmp_path) == list(range(400))
    assert losses_in(tmp_path) == []


@pytest.mark.parametrize("step_s", [3600, -3600])
def test_a_clock_step_is_reported_and_begins_a_segment(tmp_path, step_s):
    with run_of(tmp_path) as run:
        run.count(range(5))
        run.offset_s += step_s
        run.count(range(5, 10))
    assert numbers_in(tmp_path) == list(range(10))
    assert losses_in(tmp_path) == [("clock_step", 1)]
    assert f"{step_s:+.3f} s" in stored(tmp_path, "counter.events")["detail"]
    assert [len(s.parts("readings")[0].table) for s in Store(tmp_path / "counter").segments()] == [5, 5]


@pytest.fixture
def small_disk(tmp_path):
    is_mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", tmp_path]).returncode == 0
    skip_unless(is_mounted, "mounting a small disk needs root")
    yield tmp_path
    subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_on_a_full_disk_publishing_goes_on_summaries_are_kept_and_storage_resumes(small_disk, monkeypatch):
    monkeypatch.setattr(recorder, "_UNSYNCED_BYTES", 200_000)
    monkeypatch.setattr(processing, "RESULTS_FLOOR_BYTES", 0)
    published = []
    with run_of(small_disk, publish=published.append) as run:
        run.count(range(50))
        run.settle()
        with suppress(OSError):
            (small_disk / "filler").write_bytes(os.urandom(8 << 20))
        run.count(range(50, 250), padding=5000)
        wait_until(lambda: run.recorder.error and run.processing.error)
        run.settle()
        wait_until(lambda: len(stored(small_disk, "counter.seconds")) > 220)
        (small_disk / "filler").unlink()
        wait_until(lambda: not run.recorder.error)
        run.count(range(250, 300))

    assert [m["number"][0] for m in published if m.topic == "counter.readings"] == list(range(300))
    assert stored(small_disk, "counter.seconds")["total"].tolist() == list(range(1, 301))
    numbers = numbers_in(small_disk)
    assert numbers[:80] == list(range(80)) and numbers[-50:] == list(range(250, 300))
    assert len(set(numbers)) == len(numbers) < 300
    assert dict(losses_in(small_disk))["not_journalled"] > 0
    assert all(segment.image is None for segment in Store(small_disk / "counter").segments())


def test_retention_keeps_recent_days_even_after_the_clock_leaps_and_never_takes_the_only_copy(tmp_path):
    for number, day in enumerate([0, 1, 2, 3, 5000]):
        with run_of(tmp_path, day * DAY_S) as run:
            run.count([number])
    store = Store(tmp_path / "counter")
    assert apply_retention(store, Retention()) == []
    store.segments()[0].path.unlink()
    second_day = store.journal_files()[1].path
    assert apply_retention(store, Retention(journal_days=2)) == [second_day]
    assert numbers_in(tmp_path) == [0, 1, 2, 3, 4]
    apply_retention(store, Retention(journal_days=1, results_days=2))
    assert numbers_in(tmp_path) == [2, 3, 4]
    assert len(store.journal_files()) == 2


def test_boots_in_1970_are_one_day_to_retention(tmp_path):
    for number, start_s in enumerate([0, -1_700_000_000] * 4):
        with run_of(tmp_path, start_s) as run:
            run.count([number])
    assert apply_retention(Store(tmp_path / "counter"), Retention(journal_days=1, results_days=1)) == []


def test_after_retention_replay_and_reprocessing_go_on_from_the_stored_state(tmp_path):
    data = tmp_path / "data"
    for day in range(6):
        with run_of(data, day * DAY_S) as run:
            run.count(range(30 * day, 30 * day + 30))
    apply_retention(Store(data / "counter"), Retention(journal_days=2, results_days=2))
    library.reprocess(data, tmp_path / "new")
    for folder in (data, tmp_path / "new"):
        rows = stored(folder, "counter.readings")
        assert (rows["total"] == rows["number"] + 1).all() and losses_in(folder) == []
    assert numbers_in(tmp_path / "new") == list(range(90, 180))


def test_text_that_hdf5_cannot_hold_stops_nothing(tmp_path):
    with run_of(tmp_path) as run:
        run.recorder.append("meter", "connected", {"identity": "a\0b"})
    assert len(Store(tmp_path / "counter").segments()) == 1
    assert "a\ufffdb" in stored(tmp_path, "counter.events")["detail"]


def test_a_hung_pipeline_is_noticed(tmp_path, monkeypatch):
    released = threading.Event()
    with run_of(tmp_path, publish=lambda message: released.wait()) as run, monkeypatch.context() as patch:
        assert run.processing.is_running
        patch.setattr(processing, "HUNG_S", 0.2)
        wait_until(lambda: not run.processing.is_running)
        released.set()


def test_export_selects_by_time_and_lists_topics(two_runs, photic, tmp_path):
    data, _ = two_runs
    window = {"start": "2023-11-14 23:13:30", "end": "14 Nov 2023 23:13:33", "timezone": "Europe/Paris"}
    assert library.open_results(data, "counter.readings", **window).number.values.tolist() == [9, 10, 11]
    assert photic("export", data, "--topic", "counter.readings", "-o", tmp_path / "all.h5").status == 0
    wrong = photic("export", data, "--topic", "counter.reading", "-o", tmp_path / "x.csv")
    assert wrong.status == 1 and "counter.events, counter.readings, counter.seconds" in wrong.err
    assert "holds no station data" in photic("export", tmp_path / "no", "-o", tmp_path / "x.csv").err
    assert not (tmp_path / "x.csv").exists()


@pytest.mark.parametrize("is_guess_wrong", [False, True])
def test_reprocessing_in_stretches_equals_one_pass_and_a_rerun_skips_them(
    two_runs, tmp_path, monkeypatch, is_guess_wrong
):
    data, _ = two_runs
    live = stored(data, "counter.readings")
    if is_guess_wrong:  # The stored states then count one reading more than the journal gives.
        path = Store(data / "counter").journal_files()[0].path
        lost = next(record for record in Store(data / "counter").records() if record.payload == b"3")
        path.write_bytes(path.read_bytes().replace(encode_record(lost), b""))
    monkeypatch.setattr(reprocessing, "_STRETCH_SEGMENTS", 3)
    monkeypatch.setattr(reprocessing, "_LEAST_SEGMENTS", 3)
    library.reprocess(data, tmp_path / "new")

    rows = stored(tmp_path / "new", "counter.readings")
    assert len(list((tmp_path / "new/counter/receipts").iterdir())) > 2
    assert rows["number"].tolist() == [n for n in live["number"] if not (is_guess_wrong and n == 3)]
    assert rows["total"].tolist() == list(range(1, len(rows) + 1))
    written = {path: path.stat().st_ino for path in (tmp_path / "new").rglob("*.h5")}
    library.reprocess(data, tmp_path / "new")
    assert {path: path.stat().st_ino for path in (tmp_path / "new").rglob("*.h5")} == written


def test_reprocess_takes_new_settings_but_not_those_that_acted_before_the_journal(two_runs, photic, tmp_path):
    data, _ = two_runs
    (tmp_path / "gain").write_text("3")
    assert (
        photic(
            "reprocess", data, "-o", tmp_path / "new", "--set", f"counter.gain_file={tmp_path}/gain"
        ).status
        == 0
    )
    np.testing.assert_array_equal(stored(tmp_path / "new", "counter.readings")["scaled"], 3 * np.arange(200))
    for change, message in [
        ("counter.address=y", "before the journal"),
        ("counter.gian_file=x", "Did you mean"),
    ]:
        refused = photic("reprocess", data, "-o", tmp_path / "bad", "--set", change)
        assert refused.status == 2 and message in refused.err
    assert "never overwritten" in photic("reprocess", data, "-o", data).err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "gain", "new"]


def test_a_stretch_that_is_redone_spares_the_next_ones_rows_after_a_gap(two_runs, tmp_path, monkeypatch):
    store = Store(two_runs[0] / "counter")
    monkeypatch.setenv("PHOTIC_THREADS", "1")
    monkeypatch.setattr(reprocessing, "_STRETCH_SEGMENTS", 3)
    monkeypatch.setattr(reprocessing, "_LEAST_SEGMENTS", 3)
    ends = {segment.last_seq for segment in store.segments()}
    for lost in [record for record in store.records() if record.seq in ends]:
        for file in store.journal_files():
            file.path.write_bytes(file.path.read_bytes().replace(encode_record(lost), b""))
    library.reprocess(two_runs[0], tmp_path / "new")
    assert numbers_in(tmp_path / "new") == numbers_in(two_runs[0])
    min((tmp_path / "new/counter/receipts").iterdir()).unlink()  # As when its worker was killed.
    library.reprocess(two_runs[0], tmp_path / "new")
    assert numbers_in(tmp_path / "new") == numbers_in(two_runs[0])


def test_a_wrong_guess_is_redone_only_until_the_pipeline_has_forgotten_it(tmp_path, monkeypatch):
    with run_of(tmp_path / "data") as run:
        for first in range(0, 6000, 1000):
            run.recorder.append("station", "phase", {"note": f"from {first}"})
            run.count(range(first, first + 1000))
    guess, mend, rewritten = reprocessing._Stretch._guess, reprocessing._Stretch.mend, []

    def wrong_guess(stretch, source):
        processor = guess(stretch, source)
        if stretch.start:
            processor._pipeline.note = "a wrong guess"
        return processor

    def watched_mend(stretch, *arguments):
        files = Store(stretch.target).results
        before = {(path, path.stat().st_mtime_ns) for path in files.iterdir()}
        receipt = mend(stretch, *arguments)
        rewritten.append(len({(path, path.stat().st_mtime_ns) for path in files.iterdir()} - before))
        return receipt

    monkeypatch.setenv("PHOTIC_THREADS", "1")
    monkeypatch.setattr(reprocessing._Stretch, "_guess", wrong_guess)
    monkeypatch.setattr(reprocessing._Stretch, "mend", watched_mend)
    monkeypatch.setattr(
        reprocessing, "_STRETCH_SEGMENTS", len(Store(tmp_path / "data/counter").segments()) // 2 + 3
    )
    counts = library.reprocess(tmp_path / "data", tmp_path / "new")
    assert_tables_equal(*(stored(tmp_path / name, "counter.readings") for name in ("new", "data")))
    assert counts == {"counter": len(list(Store(tmp_path / "data/counter").records()))}
    assert rewritten in ([1], [2]) and len(Store(tmp_path / "new/counter").segments()) > 8
