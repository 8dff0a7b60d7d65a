"""The whole daemon, fed over loopback by a card that replays pre-encoded blocks.

First five channels at 3.5 MS/s with 20,000 particles/s, for loss and memory; then the default
rate, for processor time and latency. The first part writes about 1.1 GB a minute.
"""

import argparse
import multiprocessing
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import tomli_w

import photic
from photic.simulators.pfsa.bench import replay_bench

BLOCK_S = 0.05
SETTLE_S = 3


def serve_card(folder, rate_hz, particles_per_s, pipe):
    with replay_bench(folder, rate_hz, particles_per_s, BLOCK_S, speed=2) as bench:
        pipe.send(bench.settings)
        pipe.recv()


@contextmanager
def station(folder, rate_hz, particles_per_s):
    """The card, the daemon and this subscriber are separate programs, which share the machine."""
    ours, theirs = multiprocessing.Pipe()
    card = multiprocessing.Process(
        target=serve_card, args=(folder, rate_hz, particles_per_s, theirs), daemon=True
    )
    card.start()
    config = {
        "publish": "tcp://127.0.0.1:*",
        "dashboard": "127.0.0.1:0",
        "instruments": {"pfsa": ours.recv()},
    }
    (folder / "station.toml").write_text(tomli_w.dumps(config))
    daemon = subprocess.Popen([sys.executable, "-m", "photic", "run", folder / "station.toml"])
    try:
        while True:
            assert daemon.poll() is None, "the daemon exited"
            with suppress(photic.PhoticError):
                if photic.Client(folder / "data").status()["instruments"]["pfsa"]["state"] == "running":
                    break
            time.sleep(0.2)
        yield psutil.Process(daemon.pid)
    finally:
        daemon.terminate()
        daemon.wait()
        ours.send("stop")
        card.join()


def usage(processes):
    """Processor seconds and resident megabytes, of the supervisor and its workers together."""
    return sum(sum(p.cpu_times()[:2]) for p in processes), sum(p.memory_info().rss for p in processes) / 1e6


def listen(data, daemon, rate_hz, seconds):
    processes, block_frames = [daemon, *daemon.children(recursive=True)], round(rate_hz * BLOCK_S)
    latencies_ms, memory_mb, times_ns, missed = [], [], [], 0
    with photic.subscribe("pfsa.particles", data, timeout_s=30) as messages:
        settled_s = time.monotonic() + SETTLE_S
        while time.monotonic() < settled_s:
            next(messages)
        started_s, (cpu_s, _), received = time.monotonic(), usage(processes), 0
        for message in messages:
            now_ns, elapsed_s = time.time_ns(), time.monotonic() - started_s
            # The block that brought the last pulse ended this many samples after that pulse began.
            start, length = int(message["start_sample"][-1]), int(message["n_samples"][-1])
            sampled_ns = (
                message["time"][-1] + (length + 7 + -(start + length + 7) % block_frames) / rate_hz * 1e9
            )
            latencies_ms.append([(now_ns - since_ns) / 1e6 for since_ns in (message.time_ns, sampled_ns)])
            received, missed = received + len(message.table), missed + message.missed
            times_ns = [times_ns[0] if times_ns else message["time"][0], message["time"][-1]]
            if elapsed_s > len(memory_mb):
                memory_mb.append(usage(processes)[1])
            if elapsed_s > seconds:
                break
        cpu_share = (usage(processes)[0] - cpu_s) / elapsed_s
    return received, missed, times_ns, np.array(latencies_ms), np.array(memory_mb), cpu_share


def run(rate_hz, particles_per_s, seconds, scratch):
    with tempfile.TemporaryDirectory(dir=scratch) as name:
        data = Path(name) / "data"
        with station(Path(name), rate_hz, particles_per_s) as daemon:
            received, missed, (first_ns, last_ns), latencies_ms, memory_mb, cpu = listen(
                data, daemon, rate_hz, seconds
            )
        stored = sum(
            np.count_nonzero((table["time"] >= first_ns) & (table["time"] <= last_ns))
            for table in photic.read_results(data, "pfsa.particles")
        )
        lost = sum(int(table["lost"].sum()) for table in photic.read_results(data, "pfsa.events"))
        intervals = photic.open_results(data, "pfsa.intervals")
        disk_mb = (
            sum(path.stat().st_size for path in data.rglob("*") if path.parent.name in ("journal", "results"))
            / 1e6
        )
    thirds_mb = [f"{part.max():.0f}" for part in np.array_split(memory_mb, 3)]
    from_record, from_sample = (f"{np.median(ms):.1f}, {np.percentile(ms, 99):.1f}" for ms in latencies_ms.T)
    rows = {
        "Particles/s, classified": f"{received / (last_ns - first_ns) * 1e9:,.0f}",
        "Received, stored": f"{received:,}, {stored:,}",
        "Messages missed, losses recorded": f"{missed}, {lost}",
        "Processor, of one core": f"{cpu:.1%}",
        "Peak memory in each third of the run, MB": ", ".join(thirds_mb),
        "Latency from the journal record, ms: median, p99": from_record,
        "Latency from the block's last sample, ms: median, p99": from_sample,
        "Disk, MB/s": f"{disk_mb / float(intervals['live_s'].sum()):.2f}",
    }
    print(f"\n5 x {rate_hz / 1e6:g} MS/s for {seconds:g} s")
    print(*(f"| {name} | {value} |" for name, value in rows.items()), sep="\n", flush=True)
    return received == stored and not missed and not lost


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600, help="of the first part")
    parser.add_argument("--default-seconds", type=float, help="of the second; by default as many, up to 60")
    parser.add_argument("--scratch", help="the folder to write in")
    given = parser.parse_args()
    multiprocessing.set_start_method("spawn")
    default_s = min(given.seconds, 60) if given.default_seconds is None else given.default_seconds
    # Three particles in ten hide in others' pulses, so more are sent than must be counted.
    parts = [(3.5e6, 30_000, given.seconds), (200e3, 400, default_s)]
    is_whole = [run(*part, given.scratch) for part in parts if part[2]]
    sys.exit(0 if all(is_whole) else "Particles were lost.")
