"""Counts to 38 features, against strax's hit finder and two vectorised NumPy versions of the same work.

Needs: pip install strax
"""

import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pfsa_numpy
import polars
import strax
from nptdms import ChannelObject, TdmsWriter
from pfsa_numpy import CHANNELS, MATRIX, VOLTS_PER_COUNT, numpy_features, tuned_features
from threadpoolctl import threadpool_limits
from timing import compare

from photic import pfsa

FRAMES = 1 << 22
RATE_HZ = 200e3
BASELINE, NOISE = 100, 4
I_MEAN = 2  # Its row in the peers' results.


def make_counts(width, duty, rng):
    """Gaussian pulses whose six deviations span `width` samples, at random gaps, with shot noise."""
    count = int(FRAMES * duty / width)
    starts = np.sort(rng.integers(0, FRAMES - count * width, count)) + width * np.arange(count)
    shape = np.exp(-0.5 * np.linspace(-3, 3, width) ** 2)
    heights = rng.uniform(300, 3000, (count, 1, 1)) * rng.uniform(0.3, 1, (count, 1, 5))
    signal = rng.standard_normal((FRAMES, 5), np.float32) * NOISE + BASELINE
    signal[starts[:, None] + np.arange(width)] += rng.poisson(heights * shape[:, None])
    return np.rint(signal).astype(np.int16)


def strax_records(counts, samples=110):
    """strax's own input, made outside the timing: records of one channel, less its baseline."""
    frames = len(counts) // samples
    records = np.zeros(frames * 5, strax.record_dtype(samples))
    by_record = (counts[: frames * samples] - BASELINE).reshape(frames, samples, 5).transpose(0, 2, 1)
    records["data"] = by_record.reshape(-1, samples)
    records["channel"] = np.tile(np.arange(5), frames)
    records["time"] = np.repeat(np.arange(frames) * samples, 5)
    records["dt"], records["length"], records["pulse_length"] = 1, samples, samples
    return records


def compare_library(width, duty):
    counts = make_counts(width, duty, np.random.default_rng(width))

    def photic():
        return pfsa.find_particles(
            counts, RATE_HZ, MATRIX, volts_per_count=VOLTS_PER_COUNT, threads=1
        ).particles

    ours = photic()
    for theirs in (numpy_features(counts), tuned_features(counts)):
        assert abs(len(ours) / theirs.shape[1] - 1) < 0.1, "the two did not find the same pulses"
        assert abs(np.median(ours["i_mean"]) / np.median(theirs[I_MEAN]) - 1) < 0.05
    peers = {
        "strax.find_hits": partial(strax.find_hits, strax_records(counts), min_amplitude=5 * NOISE),
        "NumPy/SciPy": partial(numpy_features, counts),
        "tuned NumPy": partial(tuned_features, counts),
    }
    for name, peer in peers.items():
        job = f"Counts to features, pulses of {width} samples, {duty:.0%} of the time"
        compare(job, photic, name, peer, counts.nbytes / 1e6, "MB", repeats=3)


def save(counts, path):
    """Text holds volts, and TDMS a segment for each tenth of a second."""
    if path.suffix == ".npy":
        np.save(path, counts)
    elif path.suffix == ".csv":
        polars.DataFrame(counts * VOLTS_PER_COUNT, CHANNELS).write_csv(path, float_precision=5)
    else:
        with TdmsWriter(path) as writer:
            for part in np.array_split(counts, round(10 * len(counts) / RATE_HZ)):
                writer.write_segment(list(map(partial(ChannelObject, "run"), CHANNELS, part.T.copy())))


def run_python(*words):
    subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True)


def compare_file(folder, suffix, copies):
    recording, matrix = folder / f"in.{suffix}", folder / "A.csv"
    ours, theirs = folder / "ours.csv", folder / "theirs.csv"
    save(np.tile(make_counts(40, 0.1, np.random.default_rng(0)), (copies, 1)), recording)
    np.savetxt(matrix, MATRIX, delimiter=",")
    options = ["--rate", RATE_HZ, "--calibration", matrix, "-o", ours]
    doors = {
        "`pfsa process`": (
            partial(run_python, "-m", "photic", "pfsa", "process", recording, *options),
            partial(run_python, pfsa_numpy.__file__, recording, theirs),
        ),
        "`pfsa.process()`": (
            partial(pfsa.process, recording, ours, rate_hz=RATE_HZ, calibration=matrix),
            partial(pfsa_numpy.process, str(recording), theirs),
        ),
    }
    size_mb = recording.stat().st_size / 1e6
    for door, (photic, peer) in doors.items():
        job = f"{door}, {size_mb:.0f} MB of .{suffix} to CSV"
        compare(job, photic, "tuned NumPy, polars", peer, size_mb, "MB", repeats=2)
    rows = [polars.read_csv(path).height for path in (ours, theirs)]
    assert abs(rows[0] / rows[1] - 1) < 0.1, "the two did not find the same pulses"
    recording.unlink()


if __name__ == "__main__":
    with threadpool_limits(1):
        for duty in (0.01, 0.1, 0.5):
            for width in (15, 60, 300):
                compare_library(width, duty)
    with TemporaryDirectory() as folder:
        for suffix, copies in (("npy", 1), ("npy", 20), ("tdms", 10), ("csv", 1)):
            compare_file(Path(folder), suffix, copies)
