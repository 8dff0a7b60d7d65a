"""`photic core process` on scans of 1775 x 776, against a Spectral Python script.

    python benchmarks/core_process.py [--gb SIZE] [--folder DIR]

With a size, it gives the command's time and peak memory instead, and needs three times that much disk.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import core_numpy
import numpy as np
from core_scans import PFD4K, write_repeating_scan
from timing import compare

from photic import core


def against_peer(folder, gigabytes, repeats, also_calls):
    """Photic also masks, and maps every index; the peer writes reflectance, one profile and its picture."""
    scan, ours, theirs = folder / "scan", folder / "ours", folder / "theirs"
    lines, size = write_repeating_scan(scan, PFD4K, gigabytes)
    job, peer = f"{size / 1e6:,.0f} MB of 1775 x 776", "Spectral Python, NumPy and SciPy"

    def python(*words):
        return lambda: subprocess.run([sys.executable, *words], check=True, capture_output=True)

    command = python("-m", "photic", "core", "process", scan, "-o", ours)
    script = python(core_numpy.__file__, scan, theirs)
    compare(f"`core process`, {job}", command, peer, script, lines, "lines", repeats)
    if also_calls:
        calls = (lambda: core.process(scan, ours)), (lambda: core_numpy.process(scan, theirs))
        compare(f"`core.process()`, {job}", calls[0], peer, calls[1], lines, "lines", repeats)
    first_lines = [core.open_cube(output / "reflectance.hdr").read(0, 1) for output in (ours, theirs)]
    np.testing.assert_allclose(*first_lines, rtol=1e-4, atol=1e-5)


def time_and_memory(folder, gigabytes):
    lines, size = write_repeating_scan(folder / "scan", PFD4K, gigabytes)
    for options in (["--no-cubes"], []):
        command = ["core", "process", folder / "scan", "-o", folder / "out", *options]
        started_s = time.perf_counter()
        child = subprocess.Popen([sys.executable, "-m", "photic", *command], stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - started_s
        assert status == 0, "the command failed"
        print(
            f"| core process {' '.join(options)} on {size / 1e9:.1f} GB | {seconds:.1f} s | "
            f"{lines / seconds:.0f} lines/s | {usage.ru_utime + usage.ru_stime:.1f} s of CPU | "
            f"{usage.ru_maxrss / 1e3:.0f} MB |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gb", type=float)
    parser.add_argument("--folder", help="on the disk to test")
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", module="spectral")
    with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
        if arguments.gb:
            time_and_memory(Path(scratch), arguments.gb)
        else:
            against_peer(Path(scratch, "short"), 0.3, repeats=2, also_calls=True)
            against_peer(Path(scratch, "long"), 1.0, repeats=1, also_calls=False)
