"""`photic core process` on a large scan of 1775 x 776: its time and its peak memory.

    python benchmarks/core_process.py [--gb 10] [--folder DIR]

It needs three times that much disk, and deletes its files afterwards.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from core_scans import PFD4K, write_repeating_scan

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gb", type=float, default=10)
    parser.add_argument("--folder", help="on the disk to test")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as scratch:
        lines, size = write_repeating_scan(Path(scratch, "scan"), PFD4K, arguments.gb)
        for options in (["--no-cubes"], []):
            command = ["core", "process", f"{scratch}/scan", "-o", f"{scratch}/out", *options]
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
