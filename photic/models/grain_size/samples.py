"""Training samples: patch-wise spectra, Folk and Ward's statistics, and the ways to hold rows out."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from photic.errors import UsageError, check_choice

BLOCKS = 5
_RANDOM_REPEATS, _RANDOM_SHARE = 10, 0.2
Split = Literal["blocks", "random"]
SizeClasses = Literal["upper", "lower", "centre"]


@dataclass(frozen=True)
class Samples:
    """Rows of unsmoothed reflectance, each with a measured value."""

    wavelengths_nm: np.ndarray
    spectra: np.ndarray
    target: np.ndarray
    sample: np.ndarray
    """Rising with depth within a core; the patches of one laboratory sample share a number."""
    core: np.ndarray
    """The name of each row's core."""
    is_quiet: np.ndarray | None = None
    """The bands that passed the test for noise in the scans. Without it, these rows are tested."""
    simulated: bool = False

    def take(self, rows: np.ndarray) -> "Samples":
        taken = {name: getattr(self, name)[rows] for name in ("spectra", "target", "sample", "core")}
        return replace(self, **taken)


def check_spectra(spectra: np.ndarray, wavelengths_nm: np.ndarray) -> None:
    """A Python caller's spectra in columns would otherwise give numbers, and wrong ones."""
    if spectra.shape[1:] != wavelengths_nm.shape or not (np.diff(wavelengths_nm) > 0).all():
        raise UsageError(
            f"Give each spectrum as a row, at {wavelengths_nm.size} rising wavelengths. "
            f"These have the shape {spectra.shape}."
        )


def representative(spectra: np.ndarray) -> int:
    """The row closest to the mean, by the Euclidean distance between cumulative spectra."""
    cumulative = np.cumsum(spectra, axis=1, dtype=float)
    return int(((cumulative - cumulative.mean(axis=0)) ** 2).sum(axis=1).argmin())


def held_out_rows(samples: Samples, split: Split, seed: int) -> list[np.ndarray]:
    """For each fold, which rows are held out."""
    rows = len(samples.target)
    if split == "random":
        random = np.random.default_rng(seed)
        return [random.permutation(rows) < max(_RANDOM_SHARE * rows, 1) for _ in range(_RANDOM_REPEATS)]
    cores = [samples.core == name for name in np.unique(samples.core)]
    if min(len(np.unique(samples.sample[core])) for core in cores) < BLOCKS:
        cores = [np.ones(rows, bool)]
    block = np.empty(rows, int)
    for core in cores:
        rank = np.unique(samples.sample[core], return_inverse=True)[1]
        block[core] = rank * BLOCKS // (rank.max() + 1)
    return [block == number for number in range(BLOCKS)]


def folk_and_ward(sizes_um: np.ndarray, amounts: np.ndarray, classes: SizeClasses) -> dict[str, np.ndarray]:
    """Folk and Ward's (1957) graphical statistics in their geometric form, for rows of amounts per class.

    `classes` says which point of its class each of the rising `sizes_um` names. An empty row gives NaN.
    """
    check_choice("classes", classes, SizeClasses)
    named = np.log(sizes_um)
    padded = np.concatenate([[2 * named[0] - named[1]], named, [2 * named[-1] - named[-2]]])
    edges = {"upper": padded[:-1], "lower": padded[1:], "centre": (padded[:-1] + padded[1:]) / 2}[classes]
    shares = np.array([0.05, 0.16, 0.25, 0.5, 0.75, 0.84, 0.95])
    p5, p16, p25, p50, p75, p84, p95 = np.array([_percentiles(edges, row, shares) for row in amounts]).T
    return {
        "mean_um": np.exp((p16 + p50 + p84) / 3),
        "median_um": np.exp(p50),
        "sorting": np.exp((p84 - p16) / 4 + (p95 - p5) / 6.6),
        "skewness": (p16 + p84 - 2 * p50) / (2 * (p84 - p16)) + (p5 + p95 - 2 * p50) / (2 * (p95 - p5)),
        "kurtosis": (p95 - p5) / (2.44 * (p75 - p25)),
    }


def _percentiles(edges: np.ndarray, amounts: np.ndarray, shares: np.ndarray) -> np.ndarray:
    finer = np.append(0, np.cumsum(np.nan_to_num(amounts)))
    return np.interp(shares * finer[-1], finer, edges) if finer[-1] > 0 else np.full(len(shares), np.nan)
