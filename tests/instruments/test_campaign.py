import os
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from counter_kind import add_up, share_of_cores

import photic as library
from photic.errors import UsageError
from photic.formats.envi import write_cube
from photic.instruments import reprocess as reprocessing
from photic.threads import core_count
from tests.daemon.test_storage import run_of
from tests.station import stored
from tests.support import assert_tables_equal, skip_unless, wait_until


@pytest.fixture(scope="module")
def cluster():
    """A real scheduler, and two worker processes, on loopback."""
    try:
        from distributed import LocalCluster
    except ModuleNotFoundError:
        skip_unless(False, "the dask extra is not installed")
    http = {"dashboard_address": "127.0.0.1:0", "dashboard": False}
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": http}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as running:
        yield running.scheduler_address


@pytest.fixture
def inputs(tmp_path):
    for name, text in {"a": "1 2", "b": "3 4", "c": "five"}.items():
        (tmp_path / f"{name}.txt").write_text(text)
    return sorted(tmp_path.glob("*.txt"))


def outputs_in(folder):
    return {path.stem: path.read_text() for path in folder.glob("*.sum")}


def test_one_failure_stops_no_other_and_a_rerun_does_only_what_changed(tmp_path, inputs):
    template = tmp_path / "out/{name}.sum"
    first = library.for_each(add_up, inputs, template)
    assert first.done == inputs[:2] and "holds a word" in first.failed[inputs[2]]

    inputs[2].write_text("5")
    inputs[1].write_text("3 4 10")
    second = library.for_each(add_up, inputs, template)
    assert (second.skipped, second.done) == (inputs[:1], inputs[1:])
    assert outputs_in(tmp_path / "out") == {"a": "3", "b": "17", "c": "5"}
    assert library.for_each(add_up, inputs[:1], template, factor=2).done == inputs[:1]

    with pytest.raises(UsageError, match=r"Put \{name\} in it"):
        library.for_each(add_up, inputs, tmp_path / "all.sum")
    with pytest.raises(UsageError, match="never overwritten"):
        library.for_each(add_up, inputs, tmp_path / "{name}.txt")


def test_an_image_is_done_again_when_its_data_changes_and_a_folder_keeps_its_dots(tmp_path):
    for name in ("x", "WHITEREF_x"):
        write_cube(tmp_path / f"{name}.hdr", np.ones((2, 3, 4), np.uint16))
    (tmp_path / "x.raw").rename(tmp_path / "x.dat")
    run = partial(library.for_each, describe, [tmp_path / "x.hdr"], tmp_path / "{name}.sum")
    run()
    for changed in ("WHITEREF_x.raw", "x.dat"):
        assert run().skipped == [tmp_path / "x.hdr"]
        os.utime(tmp_path / changed, (0, 0))
        assert run().done == [tmp_path / "x.hdr"]

    (tmp_path / "core_1.5m").mkdir()
    campaign = library.for_each(describe, [tmp_path / "core_1.5m"], tmp_path / "out/{name}")
    assert campaign.notes == {tmp_path / "core_1.5m": ["core_1.5m"]}


def test_a_sample_of_a_data_folder_is_never_skipped_since_it_may_have_grown(tmp_path):
    for _ in range(2):
        campaign = library.for_each(describe, [tmp_path / "data#pier"], tmp_path / "{name}.csv")
        assert campaign.done == [tmp_path / "data#pier"]


def describe(source, output):
    output.touch()
    return SimpleNamespace(notes=[output.name])


def test_a_killed_dask_worker_costs_only_time(tmp_path, inputs, cluster):
    hold = tmp_path / "hold"
    hold.mkdir()
    with ThreadPoolExecutor() as background:
        options = {"scheduler": cluster, "hold": hold}
        running = background.submit(library.for_each, add_up, inputs[:2], tmp_path / "{name}.sum", **options)
        victim = wait_until(lambda: next(hold.iterdir(), None))
        os.kill(int(victim.name), signal.SIGKILL)
        (hold / "go").touch()
        assert running.result().done == inputs[:2]
    assert outputs_in(tmp_path) == {"a": "3", "b": "7"}


def test_reprocessing_on_dask_equals_what_was_stored_live(tmp_path, cluster, photic, monkeypatch):
    with run_of(tmp_path / "data") as run:
        run.count(range(200))
    monkeypatch.setattr(reprocessing, "_STRETCH_SEGMENTS", 3)
    monkeypatch.setattr(reprocessing, "_LEAST_SEGMENTS", 3)
    assert photic("reprocess", tmp_path / "data", "-o", tmp_path / "new", "--scheduler", cluster).status == 0
    assert len(list((tmp_path / "new/counter/receipts").iterdir())) > 2
    assert_tables_equal(*(stored(tmp_path / name, "counter.readings") for name in ("new", "data")))


def test_local_workers_share_the_cores_and_an_unforeseen_error_stops_no_other(tmp_path, inputs, monkeypatch):
    monkeypatch.setenv("PHOTIC_THREADS", "4")
    inputs[1].write_text("0")
    campaign = library.for_each(share_of_cores, inputs[:2], tmp_path / "{name}.sum")
    assert outputs_in(tmp_path) == {"a": "2"} and "ZeroDivisionError" in campaign.failed[inputs[1]]
    assert core_count() == 4
