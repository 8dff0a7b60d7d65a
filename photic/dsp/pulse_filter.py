"""The low-pass filter that every channel of a pulse passes, and the correction of channel skew."""

import math

import numpy as np

_SKEW_NODES = np.arange(-2, 3)


def lowpass_taps(cutoff_per_sample: float) -> np.ndarray:
    """A Gaussian that halves the power at the cut-off. It has no overshoot, so pulses keep their shape."""
    sigma = math.sqrt(math.log(2)) / (2 * math.pi * cutoff_per_sample)
    radius = int(3 * sigma + 0.5) if cutoff_per_sample < 0.5 else 0
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return taps / taps.sum()


def channel_taps(lowpass: np.ndarray, skew_samples: np.ndarray) -> np.ndarray:
    """One row of weights per channel, earliest sample first, that filters it and moves it to a common time.

    A channel with skew s was sampled s samples late. A quartic through five samples reads it s earlier.
    """
    if not np.any(skew_samples):
        return np.tile(lowpass, (len(skew_samples), 1))
    powers = np.vander(-np.asarray(skew_samples, float), len(_SKEW_NODES))
    interpolators = powers @ np.linalg.inv(np.vander(_SKEW_NODES))
    return np.array([np.convolve(lowpass, weights) for weights in interpolators])
