"""The peers of pfsa_features.py: counts to 38 features in NumPy and SciPy, with baselines and flags.

Usage, as the peer of the command: python benchmarks/pfsa_numpy.py IN OUT.csv
"""

import sys

import numpy as np

SPAN, BLOCK = 4096, 1 << 18
CHANNELS = ("I1", "I2", "I3", "I4", "F")
SIGMA = 1.325
VOLTS_PER_COUNT = 10 / 32768
MATRIX = np.array([[1.0, 1, 0, 0], [1, -1, 0, 0], [-1, -1, 2, 0], [1, 1, 0, -2]])


def numpy_levels(counts, total):
    """Baselines and noise for each span, from every fourth sample that is not near a pulse."""
    some = total.reshape(-1, SPAN)[:, ::4]
    low, middle = np.sort(some, axis=1)[:, [SPAN // 160, SPAN // 40]].T[:, :, None]
    is_quiet = some < middle + 6.5 * (middle - low)
    weights = (is_quiet / is_quiet.sum(axis=1, keepdims=True, dtype=np.float32))[:, None]
    baselines = (weights @ counts.reshape(-1, SPAN, 5)[:, ::4].astype(np.float32))[:, 0]
    offsets = some - baselines.sum(axis=1, keepdims=True)
    return baselines, np.sqrt((weights @ (offsets * offsets)[:, :, None])[:, 0, 0])


def scipy_filter(values):
    import scipy.ndimage

    return scipy.ndimage.gaussian_filter1d(values, SIGMA, truncate=3)


def numpy_filter(values):
    """Eight times as fast. Rows run into each other only within the pulses' margins."""
    taps = np.exp(-0.5 * (np.arange(-4, 5, dtype=np.float32) / SIGMA) ** 2)
    return np.convolve(values.ravel(), taps / taps.sum(), "same").reshape(values.shape)


def tuned_features(counts):
    """In blocks that stay in the cache. It drops the pulses across their edges."""
    blocks = (counts[start : start + BLOCK] for start in range(0, len(counts), BLOCK))
    return np.hstack([numpy_features(block, numpy_filter) for block in blocks])


def numpy_features(counts, lowpass=scipy_filter):
    """A column for each pulse: its start, length, 38 features and flags. No Python loop is over pulses."""
    total = lowpass(counts.astype(np.float32) @ np.ones(5, np.float32))
    baselines, noise = numpy_levels(counts, total)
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
    is_clipped = np.maximum.reduceat(volts.max(axis=0), padded) >= 32752
    volts -= np.repeat(baselines[starts // SPAN].T, lengths + 8, axis=1)
    volts = lowpass(volts * VOLTS_PER_COUNT)
    firsts = np.cumsum(lengths) - lengths
    volts = np.take(volts, np.repeat(padded + 4 - firsts, lengths) + np.arange(lengths.sum()), axis=1)
    stokes = MATRIX.astype(np.float32) @ volts[:4]
    tops = np.maximum.reduceat(stokes[0], firsts)
    is_coincident = np.add.reduceat(np.abs(np.diff(stokes[0])), firsts) > 2.4 * tops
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
    features = [means, dop, mean(fluorescence), np.stack(shapes, axis=1).reshape(32, -1)]
    flags = is_clipped + 2 * is_coincident + 8 * (dop > 1)
    return np.vstack([starts, lengths, *features, flags], dtype=np.float32, casting="unsafe")


def read(path):
    if path.endswith(".csv"):
        import polars

        return polars.read_csv(path, schema=dict.fromkeys(CHANNELS, polars.Float32)).to_numpy(order="c")
    if path.endswith(".tdms"):
        from nptdms import TdmsFile

        return np.column_stack([channel[:] for channel in TdmsFile.read(path).groups()[0].channels()])
    return np.load(path, mmap_mode="r")


def process(recording, output):
    import polars

    polars.DataFrame(tuned_features(read(recording)), orient="col").write_csv(output)


if __name__ == "__main__":
    process(*sys.argv[1:])
