"""Pulses of known shape, and their features worked out plainly in float64."""

import numpy as np
import scipy.interpolate
import scipy.ndimage
import scipy.stats

RATE_HZ = 200_000
MATRIX = np.array([[1.0, 1, 0, 0], [1, -1, 0, 0], [-1, -1, 2, 0], [1, 1, 0, -2]])
STOKES = np.array([1, 0.3, -0.5, 0.4])
BASELINE = np.array([100, 140, -30, 75, 220])
NOISE = 4
FILTER_SIGMA = np.sqrt(np.log(2)) / (2 * np.pi * 0.1)


def make_signal(frames, centres=(), *, sigma=6, height=4000, seed=0, skew=(0,) * 5, noise=NOISE, shot=False):
    """Gaussian pulses of intensity `height` and polarization STOKES, with a fifth as much fluorescence."""
    rng = np.random.default_rng(seed)
    light = np.zeros((frames, 5))
    shares = np.append(np.linalg.solve(MATRIX, STOKES), 0.2)
    for centre, width, top in np.broadcast(centres, sigma, height):
        rows = np.arange(max(0, int(centre - 7 * width)), min(frames, int(centre + 7 * width)))
        light[rows] += top * shares * np.exp(-0.5 * ((rows[:, None] + skew - centre) / width) ** 2)
    signal = (rng.poisson(light) if shot else light) + BASELINE + rng.normal(0, noise, light.shape)
    return np.rint(signal).clip(-32768, 32767).astype(np.int16)


def reference_features(samples, start, length, baseline, gains=1.0, skew=None, sigma=FILTER_SIGMA):
    margin = int(3 * sigma + 0.5) + 2
    volts = (samples[start - margin : start + length + margin].astype(float) - baseline) * gains
    volts = scipy.ndimage.gaussian_filter1d(volts, sigma, axis=0, truncate=3)
    if skew is None:
        volts = volts[margin:-margin]
    else:
        fives = np.lib.stride_tricks.sliding_window_view(volts[margin - 2 : 2 - margin], 5, axis=0)
        nodes = np.arange(-2, 3)
        quartics = [
            scipy.interpolate.BarycentricInterpolator(nodes + skew[c], fives[:, c].T) for c in range(5)
        ]
        volts = np.column_stack([quartic(0) for quartic in quartics])
    stokes = volts[:, :4] @ MATRIX.T
    is_used = stokes[:, 0] > 0.1 * stokes[:, 0].max()
    stokes = stokes[is_used]
    polarization = stokes[:, 1:].sum(axis=0) / stokes[:, 0].sum()
    features = [stokes[:, 0].mean(), *polarization, np.linalg.norm(polarization), volts[is_used, 4].mean()]
    for x in [stokes[:, 0], *(stokes[:, 1:] / stokes[:, :1]).T]:
        rms = np.sqrt(np.mean(x**2))
        features += [
            np.ptp(x),
            x.var(),
            x.std(),
            rms,
            scipy.stats.skew(x),
            scipy.stats.kurtosis(x, fisher=False),
        ]
        features += [rms / np.abs(x).mean(), np.ptp(x) / np.sqrt(np.abs(x)).mean() ** 2]
    return np.array(features)
