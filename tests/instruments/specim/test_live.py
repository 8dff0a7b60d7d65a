"""The instrument's sources and commands against simulators, with its records fed to the pipeline."""

import ctypes.util
import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import psutil
import pytest
import spectral.io.envi as spy
from scipy.signal import savgol_filter

from photic import core
from photic.daemon.sources import SourceFeed
from photic.drivers.specim.aravis import AravisCamera
from photic.errors import PhoticError
from photic.formats.envi import open_cube
from photic.formats.table import concatenate
from photic.instruments.base import Cancelled
from photic.instruments.specim.instrument import Specim
from photic.instruments.specim.scan_store import apply_retention, new_scan, safe_name, scan_folders
from photic.instruments.specim.scanning import ScanArguments
from photic.models.regression_scores import r_squared
from photic.pipelines.specim.settings import SpecimSettings
from photic.settings import validate
from photic.simulators.serving import TcpServer
from photic.simulators.specim.bench import bench, camera_settings, simulated_samples
from photic.simulators.specim.core import SimulatedCore
from photic.simulators.specim.head import CameraHead
from photic.simulators.specim.optics import SWIR, VNIR, write_data_set, write_header
from tests.core_support import load, read_profile
from tests.station import Replay, running_station, stored
from tests.support import assert_tables_equal, skip_unless, wait_until

CORE = SimulatedCore()
SPEED_MM_S = 25


class Scanner:
    """Stands in for the daemon: it runs the sources, is the commands' session, and keeps the records."""

    def __init__(self, parent, settings):
        self.parent, self.folder, self.settings = parent, parent / "specim", {"simulated": True, **settings}
        self.folder.mkdir(exist_ok=True)
        self.records, self.phases, self.cancelled = [], [], threading.Event()
        instrument = Specim(validate(SpecimSettings, self.settings, where="settings"))
        self.commands = instrument.commands()
        self.feeds = [
            SourceFeed(*source, self.folder, lambda *record: self.records.append(record))
            for source in instrument.sources().items()
        ]

    def __enter__(self):
        for feed in self.feeds:
            feed.start()
        self.wait_for("connected")
        return self

    def __exit__(self, *_):
        self.cancelled.set()
        for feed in self.feeds:
            feed.stop()
        assert all(feed.join(30) for feed in self.feeds)

    def wait_for(self, state):
        wait_until(lambda: all(feed.state == state for feed in self.feeds))

    def payloads(self, kind):
        return [payload for _, own, payload in self.records if own == kind]

    def send(self, command, **arguments):
        return self.commands[command].run(self, self.commands[command].arguments(**arguments))

    def record(self, kind, payload):
        self.records.append(("station", kind, payload))

    def phase(self, name, /, **details):
        self.phases.append(name)

    def sleep(self, seconds):
        if self.cancelled.wait(seconds):
            raise Cancelled

    def replay(self, records=None, *, restarts=False):
        replay = Replay(self.parent, "specim", self.settings)
        for record in self.records if records is None else records:
            replay.feed(*record)
            if restarts:
                replay.restart_from_checkpoint()
        return replay


@contextmanager
def scanner(tmp_path, cameras, lose=(), **changes):
    with ExitStack() as stack:
        heads = {name: CameraHead(optics, CORE) for name, optics in cameras.items()}
        for head in heads.values():
            head.lose = lose
        servers = {name: stack.enter_context(TcpServer(head)) for name, head in heads.items()}
        tables = {
            name: camera_settings(cameras[name], servers[name], SPEED_MM_S) | changes for name in cameras
        }
        running = stack.enter_context(
            Scanner(tmp_path, {"speed_mm_s": SPEED_MM_S, "reference_lines": 6, "cameras": tables})
        )
        running.heads, running.servers = heads, servers
        yield running


@pytest.fixture(scope="module")
def scanned(tmp_path_factory):
    """Both cameras, each losing lines 10, 11 and 39: the last of the SWIR's."""
    folder = tmp_path_factory.mktemp("scanned")
    options = core.TrainingOptions(methods=["krr"], transforms=["absorbance"])
    core.fit_model(simulated_samples(VNIR, 200), "size_um", options).model.save(folder / "m.h5")
    with scanner(folder, {"vnir": VNIR, "swir": SWIR}, {10, 11, 39}, model=str(folder / "m.h5")) as running:
        running.outcome = running.send("scan", name="../Lac à 1", length_mm=20, pause_s=0, core_top_mm=1)
    running.data_set = running.folder / "scans/0001-Lac_à_1/Lac_à_1_vnir"
    return running


def test_a_scan_is_saved_in_lumos_layout_with_lost_lines_in_place(scanned):
    assert scanned.phases == ["dark", "move to the white tile", "white", "start the stage", "target"]
    assert [scanned.outcome[f"{c}_{n}"] for c in ("vnir", "swir") for n in ("lines", "lost")] == [
        80,
        3,
        40,
        3,
    ]
    assert sum(gap["count"] for gap in scanned.payloads("gap")) == 6
    files = {
        (f.get("type"), f.get("extension")): scanned.data_set / f.text
        for f in ElementTree.parse(scanned.data_set / "manifest.xml").getroot()
    }
    assert all(path.is_file() for path in files.values())
    scan, white, dark = (spy.open(files[kind, "hdr"]) for kind in ("capture", "whiteref", "darkref"))
    assert [image.metadata["tint"] for image in (scan, white, dark)] == ["10", "6", "10"]
    expected = [VNIR.frame(CORE, "core", line, 10.0).T * (line not in (10, 11, 39)) for line in range(80)]
    np.testing.assert_array_equal(scan.open_memmap(), expected)
    assert (scan.metadata["errors"], core.info(scanned.data_set)["lost_lines"]) == (["recover"], 3)
    assert (
        "2 dropped frame incidents, 3 dropped frames\n77 frames"
        in files["capture", "hdr"].with_suffix(".log").read_text()
    )


def test_the_live_profile_shows_the_true_size_and_equals_the_files(scanned, tmp_path):
    replay = scanned.replay()
    live = replay.rows("vnir_profile")
    np.testing.assert_array_equal(live["depth_mm"], 0.25 * np.arange(80) - 1)
    assert np.flatnonzero(live.flagged("lost")).tolist() == [10, 11, 39]
    assert np.flatnonzero(np.isnan(live["size_um"])).tolist() == [0, 1, 2, 3, 10, 11, 39]
    known = np.isfinite(live["size_um"])
    assert r_squared(CORE.size_um(live["depth_mm"] + 1.125)[known], live["size_um"][known]) > 0.9
    assert (len(replay.rows("vnir_preview")), replay.rows("scans")["lost"].tolist()) == (80, [3, 3])
    truth = CORE.reflectance(*VNIR.looks_at(20, np.arange(34, 62)), VNIR.wavelengths_nm).mean(axis=1)
    np.testing.assert_allclose(
        replay.rows("vnir_spectra")["reflectance"][20, 3:], savgol_filter(truth[3:], 11, 3), atol=0.002
    )
    assert "model_unused" in replay.rows("events")["event"]  # The SWIR lacks the model's bands.

    core.process(scanned.data_set, tmp_path)
    from_file = read_profile(tmp_path / "profile.csv")
    for name in ("depth_mm", "rmean", "rabd_590_665_730", "raba_590_730", "valid", "flags"):
        np.testing.assert_allclose(live[name], from_file[name], atol=1e-5, err_msg=name)


def test_any_split_of_the_lines_and_any_restart_give_the_same_rows(scanned):
    first = next(payload for source, kind, payload in scanned.records if (source, kind) == ("vnir", "lines"))

    def rows(edges, **how):
        stretches = [{"first": a, "count": b - a, "last_utc_ns": b * 10**7} for a, b in pairwise(edges)]
        return scanned.replay([("vnir", "lines", first | stretch) for stretch in stretches], **how).rows(
            "vnir_profile"
        )

    assert_tables_equal(rows([0, 1, 15, 17, 70, 80], restarts=True), rows([0, 80]))


def test_frames_that_are_gone_are_reported_once(scanned):
    gone = [
        ("vnir", "lines", payload | {"header": "scans/gone.hdr"}) for payload in scanned.payloads("lines")
    ]
    assert scanned.replay(gone, restarts=True).rows("events")["event"].tolist() == [
        "settings",
        "scan_unprocessed",
    ]


def test_the_operator_paces_the_scan_and_ends_it(tmp_path):
    with scanner(tmp_path, {"swir": SWIR}) as running, ThreadPoolExecutor(1) as pool:
        with pytest.raises(PhoticError, match="No scan is waiting"):
            running.send("next")
        scan = pool.submit(running.send, "scan")
        for prompt in ("move to the white tile, then send next", "start the stage, then send next"):
            wait_until(lambda prompt=prompt: prompt in running.phases)
            running.send("next")
        wait_until(lambda: running.payloads("lines"))
        running.send("next")
        assert scan.result()["swir_lines"] == sum(lines["count"] for lines in running.payloads("lines"))


def test_a_saturated_white_stops_the_scan_before_the_core(tmp_path):
    with scanner(tmp_path, {"vnir": VNIR}, white_exposure_ms=10.0) as running:
        with pytest.raises(PhoticError, match="set white_exposure_ms"):
            running.send("scan", pause_s=0, seconds=1)
        assert "target" not in running.phases


def test_cancelling_a_dark_opens_the_shutter(tmp_path):
    with scanner(tmp_path, {"vnir": VNIR}, rate_hz=1.0) as running, ThreadPoolExecutor(1) as pool:
        scan = pool.submit(running.send, "scan")
        wait_until(lambda: not running.heads["vnir"].is_shutter_open)
        running.cancelled.set()
        assert isinstance(scan.exception(), Cancelled)
        assert running.heads["vnir"].is_shutter_open


@pytest.mark.parametrize("fault", ["unplugged", "stalled", "garbage"])
def test_a_fault_in_a_scan_keeps_its_lines_and_the_camera_comes_back(tmp_path, fault):
    with scanner(tmp_path, {"swir": SWIR}) as running, ThreadPoolExecutor(1) as pool:
        scan = pool.submit(running.send, "scan", pause_s=0)
        wait_until(lambda: running.payloads("lines"))
        running.servers["swir"].fault = fault
        assert "'swir' failed: No whole frame came" in str(scan.exception())
        running.wait_for("disconnected")
        running.servers["swir"].fault = None
        running.wait_for("connected")
    (ended,) = running.payloads("scan_ended")
    kept = open_cube(running.folder / ended["header"]).read()
    assert len(kept) == ended["lines"] > 0
    np.testing.assert_array_equal(
        kept[:-1], [SWIR.frame(CORE, "core", line, 5.0) for line in range(len(kept) - 1)]
    )


def test_aravis_fake_camera_scans_once_its_lens_is_capped_for_the_dark(tmp_path, monkeypatch):
    skip_unless(ctypes.util.find_library("aravis-0.8"), "Aravis is not installed")
    (tmp_path / "a.wls").write_text("".join(f"{400 + band} 1.3\n" for band in range(512)))
    camera = {
        "driver": "Aravis",
        "address": "fake",
        "pixel_format": "Mono16",
        "rate_hz": 50,
        "exposure_ms": 1.1,
    }
    camera |= {"wavelengths": str(tmp_path / "a.wls"), "mm_per_line": 0.5, "mask_sigmas": 100}
    settings = {"reference_lines": 3, "cameras": {"fx": camera}}
    start = AravisCamera.start

    def start_lit(self, frames):  # Its gain stands in for the cap and the lamps.
        self._call("set_integer", "GainRaw", dark_gain if running.phases[-1] == "dark" else other_gain)
        start(self, frames)

    monkeypatch.setattr(AravisCamera, "start", start_lit)
    with Scanner(tmp_path, settings) as running:
        # Capped at the wrong time. Equal gains would not do: its picture drifts, and can pass for light.
        dark_gain, other_gain = 10, 0
        with pytest.raises(PhoticError, match="hardly brighter than the dark"):
            running.send("scan", pause_s=0, length_mm=5)
        assert running.phases[0] == "cap the lens of fx"
        dark_gain, other_gain = 0, 1
        outcome = running.send("scan", pause_s=0, length_mm=5)
    capture = running.folder / "scans/0002-core/core_fx/capture"
    dark, white, counts = (load(capture / f"{part}core_fx.hdr") for part in ("DARKREF_", "WHITEREF_", ""))
    assert (outcome["fx_lines"], counts.shape) == (10, (10, 512, 512))
    core.process(capture, tmp_path / "out")
    span = white.mean(axis=0) - dark.mean(axis=0)
    is_compared = counts.any(axis=(1, 2), keepdims=True) & (span > 100)
    expected = (counts - dark.mean(axis=0))[is_compared] / np.broadcast_to(span, counts.shape)[is_compared]
    np.testing.assert_allclose(load(tmp_path / "out/reflectance.hdr")[is_compared], expected, 1e-4, 1e-4)
    assert running.replay().rows("fx_profile")["depth_mm"].tolist() == [0.5 * line for line in range(10)]
    with pytest.raises(PhoticError, match="set simulated = true"):
        validate(SpecimSettings, settings, where="settings")


def test_lumos_folder_is_followed_while_it_is_written_also_across_a_restart(tmp_path):
    write_data_set(tmp_path / "lumo/old", VNIR, CORE, 2)
    settings = {
        "cameras": {
            "vnir": {"driver": "lumo", "folder": str(tmp_path / "lumo"), "idle_s": 0.5, "mm_per_line": 0.25}
        }
    }
    frames = b"".join(VNIR.frame(CORE, "core", line, 6.0).tobytes() for line in range(30))

    def lines_seen(running):
        return sum(lines["count"] for lines in running.payloads("lines"))

    with Scanner(tmp_path, settings) as first:
        wait_until(lambda: list(first.folder.glob("*ledger")))
        header = write_data_set(tmp_path / "lumo/new", VNIR, CORE, 0)
        header.unlink()
        header.with_suffix(".raw").write_bytes(frames[: len(frames) // 3 + 100])
        wait_until(lambda: lines_seen(first) == 10)
    header.with_suffix(".log").write_text("1 dropped frame incidents, 4 dropped frames")
    with header.with_suffix(".raw").open("ab") as file:
        file.write(frames[len(frames) // 3 + 100 :])
    write_header(header, VNIR, 30, 6.0)
    with Scanner(tmp_path, settings) as second:
        (ended,) = wait_until(lambda: second.payloads("scan_ended"))
    assert (ended["scan"], ended["lines"], ended["lost"], len(scan_folders(second.folder))) == (1, 30, 4, 1)
    assert (second.folder / ended["header"]).with_suffix(".raw").read_bytes() == frames
    profile = second.replay(first.records + second.records).rows("vnir_profile")
    np.testing.assert_array_equal(profile["depth_mm"], 0.25 * np.arange(30))
    assert "Lumo dropped 4 lines" in core.process(second.folder / ended["header"], tmp_path / "out").notes[0]


def test_a_scans_number_is_not_used_again_once_its_folder_is_moved_away(tmp_path):
    shutil.rmtree(new_scan(tmp_path, "core")[1].parent)
    assert new_scan(tmp_path, "core") == (2, tmp_path / "scans/0002-core")


@pytest.mark.parametrize("stored", [None, b"", b"\0\0", b"3\n"])
def test_numbers_go_on_from_the_folders_if_the_last_is_absent_damaged_or_behind(tmp_path, stored):
    (tmp_path / "scans/0007-core").mkdir(parents=True)
    if stored is not None:
        (tmp_path / "last-scan-number").write_bytes(stored)
    assert (new_scan(tmp_path, "core")[0], (tmp_path / "last-scan-number").read_text()) == (8, "8\n")


def test_a_scan_ends_by_length_or_by_time_and_not_both():
    assert validate(ScanArguments, {"seconds": 5}, where="scan").seconds == 5
    with pytest.raises(PhoticError, match="length_mm or seconds, not both"):
        validate(ScanArguments, {"length_mm": 20, "seconds": 5}, where="scan")


def test_scans_are_deleted_only_under_a_retention_rule(tmp_path):
    for _ in range(7):
        (new_scan(tmp_path, "a")[1] / "a.raw").write_bytes(bytes(1000))
    reports = []
    apply_retention(tmp_path, None, reports.append)
    assert (len(scan_folders(tmp_path)), reports) == (7, [])
    apply_retention(tmp_path, 5.5e-6, reports.append)
    assert (list(scan_folders(tmp_path)), len(reports), new_scan(tmp_path, "a")[0]) == ([3, 4, 5, 6, 7], 2, 8)
    assert [safe_name(name) for name in ("t1", "DARKREF_x", "..", "t10")] == [
        "scan_t1",
        "scan_DARKREF_x",
        "scan",
        "t10",
    ]


def test_a_scan_that_would_fill_the_disk_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("photic.instruments.specim.scan_store.RESERVE_BYTES", 10**15)
    with scanner(tmp_path, {"swir": SWIR}) as running, pytest.raises(PhoticError, match="GB free"):
        running.send("scan", length_mm=1000)


def test_a_killed_station_leaves_every_synced_line_readable(tmp_path):
    (tmp_path / "bench").mkdir()
    with bench(tmp_path / "bench") as devices:
        settings = {**devices.settings, "simulated": True, "schedule": []}
        with running_station(tmp_path, {"specim": settings}) as station:
            with station.subscribe("specim.vnir_profile") as messages:
                station.send("specim", "scan", "--pause-s", 0, wait=False)
                live = concatenate([next(iter(messages)).table for _ in range(10)])
            workers = psutil.Process(station.process.pid).children(recursive=True)
            station.stop(signal.SIGKILL)
            for worker in workers:
                os.kill(worker.pid, signal.SIGKILL)
    data_set = station.data / "specim/scans/0001-core/core_vnir"
    kept = np.array(spy.open(data_set / "capture/core_vnir.hdr").open_memmap())
    assert len(kept) >= len(live) > 0
    np.testing.assert_array_equal(kept, [VNIR.frame(CORE, "core", line, 10.0).T for line in range(len(kept))])
    assert core.process(data_set, tmp_path / "out").rows == len(kept)
    exported = stored(station.data, "specim.vnir_profile")["size_um"][: len(live)]
    np.testing.assert_array_equal(exported, live["size_um"][: len(exported)])  # The journal is synced later.
