"""Full-size cameras through the real station: are lines lost, and does the depth profile keep up?

    python benchmarks/core_live.py [--seconds 60] [--cameras vnir swir both] [--folder DIR]

The simulated heads and their grabber share the machine. A frame that the station is half a second late
for is lost, as in a grabber's ring buffer. The VNIR writes 275 MB/s; the files are deleted afterwards.
"""

import argparse
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

from photic.models.grain_size.training import TrainingOptions, fit_model
from photic.simulators.serving import TcpServer
from photic.simulators.specim.bench import camera_settings, simulated_samples
from photic.simulators.specim.core import SimulatedCore
from photic.simulators.specim.head import CameraHead
from photic.simulators.specim.optics import SWIR, VNIR

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.station import running_station

CAMERAS = {
    "vnir": (replace(VNIR, samples=1775, bands=776, exposure_ms=8.0, dim_bands=slice(0, 60)), 100),
    "swir": (replace(SWIR, samples=384, bands=288, exposure_ms=2.0, dim_bands=slice(280, 288)), 450),
}
CYCLE_LINES = 8


def start_camera(name, folder, stack):
    optics, rate_hz = CAMERAS[name]
    head = CameraHead(optics, SimulatedCore(), cycle_lines=CYCLE_LINES)
    for view, exposure_ms in (
        ("dark", optics.exposure_ms),
        ("dark", optics.white_exposure_ms),
        ("tile", optics.white_exposure_ms),
        ("core", optics.exposure_ms),
    ):
        for line in range(CYCLE_LINES):
            head.frame(view, line, round(exposure_ms, 2))
    head.ring_s = 0.5
    options = TrainingOptions(methods=("rf",), transforms=("absorbance",), step=8)
    fit_model(simulated_samples(optics, 60), "size_um", options).model.save(folder / f"{name}.h5")
    settings = camera_settings(optics, stack.enter_context(TcpServer(head)))
    return {**settings, "rate_hz": rate_hz, "mm_per_line": 0.04, "model": str(folder / f"{name}.h5")}


def run(names, seconds, parent):
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=parent)))
        cameras = {name: start_camera(name, folder, stack) for name in names}
        settings = {"simulated": True, "cameras": cameras}
        station = stack.enter_context(running_station(folder, {"specim": settings}))
        processes = psutil.Process(station.process.pid).children(recursive=True)
        messages = stack.enter_context(station.subscribe("specim."))
        station.send("specim", "scan", "--seconds", str(seconds), "--pause-s", "0", wait=False)
        lags_s, predicted, ended, most_bytes, cpu_s = {name: [] for name in names}, 0, {}, 0, None
        for message in messages:
            name, _, stream = message.topic.removeprefix("specim.").partition("_")
            if stream == "profile":
                cpu_s = cpu_s or sum(sum(process.cpu_times()[:2]) for process in processes)
                lags_s[name].append((time.time_ns() - message["time"][-1]) / 1e9)
                predicted += np.isfinite(message["size_um"]).sum()
                most_bytes = max(most_bytes, *(process.memory_info().rss for process in processes))
            elif name == "scans":
                ended[message["camera"][0]] = message["lines"][0], message["lost"][0]
                if len(ended) == len(names):
                    break
        cores = (sum(sum(process.cpu_times()[:2]) for process in processes) - cpu_s) / seconds
        for name in names:
            (optics, rate_hz), (lines, lost) = CAMERAS[name], ended[name]
            print(
                f"| {' + '.join(names)}: {optics.samples} x {optics.bands} at {rate_hz} Hz | "
                f"{lines} | {lost} | "
                f"{np.median(lags_s[name]):.2f} s | {max(lags_s[name]):.2f} s | {cores:.2f} | "
                f"{most_bytes / 1e6:.0f} MB |",
                flush=True,
            )
        assert predicted == sum(lines - lost for lines, lost in ended.values()), "a stored line has no size"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--cameras", nargs="+", choices=[*CAMERAS, "both"], default=[*CAMERAS, "both"])
    parser.add_argument("--folder", help="on the disk to test")
    arguments = parser.parse_args()
    print("| Scan | Lines | Lost | Profile's lag, median | Longest | Cores | Memory |")
    for choice in arguments.cameras:
        run(list(CAMERAS) if choice == "both" else [choice], arguments.seconds, arguments.folder)
