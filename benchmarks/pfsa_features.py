"""Counts to 38 features on one core, against strax's hit finder and a vectorised NumPy/SciPy version.

Needs: pip install strax
"""

import numpy as np
import scipy.ndimage
import strax
from timing import best_seconds

from photic.pipelines.pfsa.arrays import find_particles

FRAMES = 1 << 22
SPAN = 4096
RATE_HZ = 200e3
BASELINE, NOISE = 100, 4
VOLTS_PER_COUNT = 10 / 32768
MATRIX = np.array([[1.0, 1, 0, 0], [1, -1, 0, 0], [-1, -1, 2, 0], [1, 1, 0, -2]])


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


def numpy_levels(counts, total):
    """Baselines and noise for each span, from every fourth sample that is not near a pulse."""
    some = total.reshape(-1, SPAN)[:, ::4]
    low, middle = np.sort(some, axis=1)[:, [SPAN // 160, SPAN // 40]].T[:, :, None]
    is_quiet = some < middle + 6.5 * (middle - low)
    weights = (is_quiet / is_quiet.sum(axis=1, keepdims=True, dtype=np.float32))[:, None]
    baselines = (weights @ counts.reshape(-1, SPAN, 5)[:, ::4].astype(np.float32))[:, 0]
    offsets = some - baselines.sum(axis=1, keepdims=True)
    return baselines, np.sqrt((weights @ (offsets * offsets)[:, :, None])[:, 0, 0])


def numpy_features(counts, is_bare=False):
    """The same work, with no Python loop over pulses. Bare, it is told the levels and sets no flags."""
    sigma, spans = 1.325, len(counts) // SPAN
    total = counts.astype(np.float32) @ np.ones(5, np.float32)
    total = scipy.ndimage.gaussian_filter1d(total, sigma, truncate=3)
    known = np.full((spans, 5), BASELINE, np.float32), np.full(spans, NOISE * 1.032, np.float32)
    baselines, noise = known if is_bare else numpy_levels(counts, total)
    level = baselines.sum(axis=1)
    is_raised = (total.reshape(-1, SPAN) > (level + 1.5 * noise)[:, None]).ravel()
    is_held = is_raised.copy()
    for back in (1, 2, 3):
        is_held[back:] |= is_raised[:-back]
    edges = np.flatnonzero(np.diff(is_held, prepend=False, append=False))
    starts, stops = edges[::2], edges[1::2]
    is_pulse = np.maximum.reduceat(total, starts) > (level + 5 * noise)[starts // SPAN]
    is_pulse &= (starts >= 4) & (stops <= len(total) - 4)
    starts, lengths = starts[is_pulse], (stops - starts)[is_pulse]

    # Only the samples inside pulses are filtered and converted.
    padded = np.cumsum(lengths + 8) - lengths - 8
    rows = np.repeat(starts - 4 - padded, lengths + 8) + np.arange((lengths + 8).sum())
    volts = np.take(counts, rows, axis=0).T.astype(np.float32, order="C")
    is_clipped = is_bare or np.maximum.reduceat(volts.max(axis=0), padded) >= 32752
    volts -= BASELINE if is_bare else np.repeat(baselines[starts // SPAN].T, lengths + 8, axis=1)
    volts = scipy.ndimage.gaussian_filter1d(volts * VOLTS_PER_COUNT, sigma, truncate=3)
    firsts = np.cumsum(lengths) - lengths
    volts = np.take(volts, np.repeat(padded + 4 - firsts, lengths) + np.arange(lengths.sum()), axis=1)
    stokes = MATRIX.astype(np.float32) @ volts[:4]
    tops = np.maximum.reduceat(stokes[0], firsts)
    is_coincident = is_bare or np.add.reduceat(np.abs(np.diff(stokes[0])), firsts) > 2.4 * tops
    is_used = stokes[0] > 0.1 * np.repeat(tops, lengths)
    used = np.maximum(np.add.reduceat(is_used, firsts, dtype=np.int64), 1)
    firsts = np.minimum(np.cumsum(used) - used, is_used.sum() - 1)
    stokes, fluorescence = np.compress(is_used, stokes, axis=1), volts[4][is_used]

    def mean(values):
        return np.add.reduceat(values, firsts, axis=-1) / used.astype(np.float32)

    means = mean(stokes)
    means[1:] /= means[0]
    stokes[1:] /= stokes[0]
    centre = mean(stokes)
    offsets = stokes - np.repeat(centre, used, axis=1)
    squares, sizes = offsets * offsets, np.abs(stokes)
    peak = np.maximum.reduceat(stokes, firsts, axis=1) - np.minimum.reduceat(stokes, firsts, axis=1)
    variance = mean(squares)
    deviation, rms = np.sqrt(variance), np.sqrt(variance + centre * centre)
    with np.errstate(all="ignore"):
        moments = [mean(squares * offsets) / (variance * deviation), mean(squares * squares) / variance**2]
    shapes = [peak, variance, deviation, rms, *moments, rms / mean(sizes), peak / mean(np.sqrt(sizes)) ** 2]
    dop = np.sqrt((means[1:] ** 2).sum(axis=0))
    features = np.vstack([means, dop, mean(fluorescence), np.stack(shapes, axis=1).reshape(32, -1)])
    return features, is_clipped + 2 * is_coincident + 8 * (dop > 1), lengths.sum()


def compare(width, duty, rng):
    counts = make_counts(width, duty, rng)
    records = strax_records(counts)

    def photic():
        return find_particles(counts, RATE_HZ, MATRIX, volts_per_count=VOLTS_PER_COUNT, threads=1).particles

    ours, theirs = photic(), numpy_features(counts)[0]
    assert abs(len(ours) / theirs.shape[1] - 1) < 0.1, "the two did not find the same pulses"
    assert abs(np.median(ours["i_mean"]) / np.median(theirs[0]) - 1) < 0.05
    peers = [
        lambda: strax.find_hits(records, min_amplitude=5 * NOISE),
        lambda: numpy_features(counts),
        lambda: numpy_features(counts, is_bare=True),
    ]
    ours_s, *peers_s = best_seconds(photic, *peers, repeats=5)
    cells = [f"{counts.nbytes / 1e6 / taken_s:,.0f} ({taken_s / ours_s:.1f}x)" for taken_s in peers_s]
    print(f"| {duty:.0%} | {width} | {counts.nbytes / 1e6 / ours_s:,.0f} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    print("| Time in pulses | Width | Photic, MB/s | strax.find_hits | NumPy/SciPy | The same, bare |")
    print("|---|---|---|---|---|---|")
    for duty in (0.01, 0.1, 0.5):
        for width in (15, 60, 300):
            compare(width, duty, np.random.default_rng(width))
