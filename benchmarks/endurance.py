"""Whether a station stays flat: all four instruments for a long time, and a start on a month of records.

Usage: python benchmarks/endurance.py soak [--minutes 30] | month [--days 30]
"""

import argparse
import dataclasses
import itertools
import tempfile
import time
import urllib.request
from pathlib import Path

import numpy as np
import psutil
from faults import demo

from photic.formats.journal import encode_record
from photic.formats.segment import Segment
from photic.instruments.results import find_stores

DAY_NS = 86_400 * 10**9
SEGMENTS_A_DAY = 144
JOURNALS_A_DAY = 24


def usage(station):
    """Resident megabytes, open files and CPU seconds of the supervisor and its workers."""
    processes = [parent := psutil.Process(station.process.pid), *parent.children()]
    figures = [(p.memory_info().rss / 1e6, p.num_fds(), sum(p.cpu_times()[:2])) for p in processes]
    return np.sum(figures, axis=0)


def dashboard_ms(station):
    """The quickest of five requests for everything that a new page draws."""
    url, times_ms = station.status()["dashboard"], []
    for _ in range(5):
        start_s = time.perf_counter()
        with urllib.request.urlopen(f"{url}api/state") as response:
            response.read()
        times_ms.append(1000 * (time.perf_counter() - start_s))
    return min(times_ms)


def soak(folder, minutes):
    print("| Minute | Memory, MB | Open files | CPU, % of a core | Dashboard, ms |")
    with demo(folder, (), segment_s=600) as (station, _):
        step_s, cpu_s = minutes * 10, usage(station)[2]
        for step in range(1, 7):
            samples = [time.sleep(step_s / 30) or usage(station) for _ in range(30)]
            megabytes, files, _ = np.median(samples, axis=0)
            share, cpu_s = (samples[-1][2] - cpu_s) / step_s, samples[-1][2]
            row = (step * step_s / 60, megabytes, files, 100 * share, dashboard_ms(station))
            print("|", " | ".join(f"{value:.0f}" for value in row), "|", flush=True)
        instruments = station.status()["instruments"]
        print({name: (own["restarts"], own["losses"]) for name, own in instruments.items()})


def inject(store, days):
    """Repeat what the store holds as older runs: as many files as `days` give, each of them real."""
    segment = store.segments()[-1]
    records = list(store.records(segment.first_seq))
    parts, checkpoint = segment.parts(), segment.checkpoint()
    run, seq = store.next_position()
    for hour in range(days * JOURNALS_A_DAY):
        shift_ns = (hour - days * JOURNALS_A_DAY) * DAY_NS // JOURNALS_A_DAY
        moved = [r._replace(seq=seq + n, run=run, utc_ns=r.utc_ns + shift_ns) for n, r in enumerate(records)]
        store.journal_path(moved[0]).write_bytes(b"".join(map(encode_record, moved)))
        edges = np.linspace(seq, seq + len(moved), SEGMENTS_A_DAY // JOURNALS_A_DAY + 1).astype(int).tolist()
        for first, end in itertools.pairwise(edges):
            state = dataclasses.replace(checkpoint, next_seq=end, run=run, utc_ns=moved[0].utc_ns)
            store.write_segment(Segment(first, state, parts))
        seq, run = seq + len(moved), run + 1


def start_figures(folder):
    with demo(folder, (), segment_s=600) as (station, _):
        station.stop()
        start_s = time.perf_counter()
        station.start()
        station.connect()
        station.wait_for_state()
        seconds = time.perf_counter() - start_s
        time.sleep(15)
        return seconds, *usage(station)[:2], dashboard_ms(station)


def month(folder, days):
    print("| Days held | Files | Start, s | Memory, MB | Open files | Dashboard, ms |")
    held = 0
    for target in (0, 1, days):
        for store in find_stores(folder).values() if target else ():
            inject(store, target - held)
        held, files = target, sum(path.is_file() for path in folder.rglob("*"))
        print(
            f"| {held} | {files:,} | {{:.1f}} | {{:.0f}} | {{:.0f}} | {{:.0f}} |".format(
                *start_figures(folder)
            )
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["soak", "month"])
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--days", type=int, default=30)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch) / "data"
        soak(data, options.minutes) if options.part == "soak" else month(data, options.days)
