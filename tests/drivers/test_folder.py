import os
from itertools import count
from types import SimpleNamespace

import pytest

from photic.drivers.folder import FolderFollower
from photic.errors import DeviceError
from tests.support import wait_until


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "saved").mkdir()
    return tmp_path / "saved"


def follow(folder, settle_s=0, **options):
    return FolderFollower(folder, folder.parent / "ledger", settle_s=settle_s, **options)


def names(follower):
    return [path.name for path in follower.poll()]


def save(path, modified_s, content=b"x"):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)
    os.utime(path, (modified_s, modified_s))


def test_each_file_comes_once_oldest_first_also_across_restarts(folder):
    save(folder / "b.asd", 1)
    save(folder / "day 2" / "a.ASD", 2)
    save(folder / "notes.txt", 3)
    save(folder / ".hidden.asd", 3)
    with follow(folder, pattern="*.asd") as follower:
        assert (names(follower), names(follower)) == (["b.asd", "a.ASD"], [])
    with (folder.parent / "ledger").open("ab") as ledger:
        ledger.write(b'\n[3, "torn')
    save(folder / "c.asd", 4)
    save(folder / "b.asd", 5, b"rewritten")
    with follow(folder, pattern="*.asd") as follower:
        assert names(follower) == ["c.asd", "b.asd"]
    with follow(folder, pattern="*.asd") as follower:
        assert names(follower) == []


def test_a_file_that_is_still_growing_waits(folder):
    with follow(folder, settle_s=0.05) as follower:
        for size in range(1, 50):
            save(folder / "a", 1, b"x" * size)
            assert names(follower) == []
        assert wait_until(lambda: names(follower)) == ["a"]


def test_a_file_whose_reader_failed_is_offered_again(folder):
    save(folder / "a", 1)
    with follow(folder) as follower:
        next(follower.poll())
    with follow(folder) as follower:
        assert names(follower) == ["a"]


def test_a_folder_that_vanishes_is_a_device_error(folder):
    with follow(folder) as follower:
        folder.rmdir()
        with pytest.raises(DeviceError, match="saved"):
            names(follower)


def test_a_folder_that_is_slow_to_list_is_listed_less_often(folder, monkeypatch):
    with follow(folder) as follower:
        assert (names(follower), follower.rest_s) == ([], 0.5)
        monkeypatch.setattr(
            "photic.drivers.folder.time", SimpleNamespace(monotonic=count(step=0.25).__next__)
        )
        assert (names(follower), follower.rest_s) == ([], 2.5)
