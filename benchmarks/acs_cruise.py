"""A 30-day cruise through `photic acs process` to minute bins. Needs 8 GB of scratch space.

python benchmarks/acs_cruise.py [DAYS]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

from photic.simulators.acs import cruise, ship
from photic.simulators.acs.meter import Meter
from photic.simulators.acs.ocean import Underway

SIMULATED_HOURS = 6


def write_cruise(folder, days):
    """Hourly files, with TSG and GPS logs by the day. Six hours are simulated, and then repeat."""
    meter = Meter(Underway(), drift_per_day=0.01)
    (folder / "acs.dev").write_text(meter.device_file())
    for name in ("first", "acs", "tsg", "gps"):
        (folder / name).mkdir()
    hours = [
        cruise.write_recording(folder / "first", meter, h * 3600, (h + 1) * 3600)
        for h in range(SIMULATED_HOURS)
    ]
    for hour in range(24 * days):
        stamp = (cruise.START + np.timedelta64(hour, "h")).item()
        (folder / "acs" / f"acs_{stamp:%Y%m%d%H%M%S}.bin").write_bytes(
            hours[hour % SIMULATED_HOURS].read_bytes()
        )
    seconds = np.arange(86_400.0)
    tsg = cruise.write_log(
        folder / "first/tsg",
        seconds[::2],
        ship.tsg_lines(meter.scene, seconds[::2] % (SIMULATED_HOURS * 3600)),
    )
    gps = cruise.write_log(folder / "first/gps", seconds, ship.gps_lines(seconds))
    for day in range(days):
        date = str((cruise.START + np.timedelta64(day, "D")).astype("M8[D]"))
        for log in (tsg, gps):
            (folder / log.name / date).write_text(log.read_text().replace("2024-06-01", date))
    os.sync()


def measure(job, folder, days, *arguments):
    words = "-m photic acs process acs --device acs.dev --timezone UTC"
    command = [sys.executable, *words.split()]
    started_s, peak_bytes = time.perf_counter(), 0
    with psutil.Popen([*command, *arguments], cwd=folder, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None:
            peak_bytes = max(peak_bytes, process.memory_info().rss)
            time.sleep(0.02)
        assert process.returncode == 0, process.stderr.read()
    seconds = time.perf_counter() - started_s
    print(f"| {job} | {days * 345_600:,} packets | {seconds:.1f} s | {peak_bytes / 1e6:.0f} MB |", flush=True)


def main(folder, days):
    write_cruise(folder, days)
    fixed = ("--temperature", "17", "--salinity", "34")
    measure("minute bins, to HDF5", folder, days, *fixed, "--bin", "60", "-o", "bins.h5")
    ships = ("--tsg", "tsg", "--gps", "gps", "--switching", "detect")
    measure("with TSG, GPS and filtered periods, to CSV", folder, days, *ships, "-o", "particulate.csv")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 30)
