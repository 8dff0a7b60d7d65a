"""From counts of labels to the shares of classes, corrected for the classifier's known confusion."""

from dataclasses import dataclass

import numpy as np

_DEVIATIONS = 1.6448536269514722  # Of a 90 % interval.
_IMAGINED_COUNT = 0.5  # A label that was not seen may still be there.
# A pulse hides a second particle about as often as the beam is busy. Both figures are from simulated
# mixtures: the share of such pulses called unknown, and the doubt that they add, per unit of busy share.
_OVERLAPS_CALLED_UNKNOWN = 1 / 3
_OVERLAP_DOUBT = 0.15
_LEAST_STRENGTH = 1e-6  # Gives classes that cannot be told apart an interval from 0 to 1, not an overflow.
_LEAST_SEEN = 1e-3  # Keeps the weight of a label that was never given finite.
_LEAST_EXPECTED_COUNT = 5  # Of a cell in a chi-square test.
_DRIFT_DEVIATIONS = 4


@dataclass(frozen=True)
class Shares:
    """Fractions that sum to one, with 90 % intervals. All are NaN if there was nothing to count."""

    share: np.ndarray
    unconstrained: np.ndarray
    """The unbiased estimate, which may stray outside 0 to 1."""
    covariance: np.ndarray

    @property
    def low(self) -> np.ndarray:
        return np.clip(self.unconstrained - self._half_width, 0, self.share)

    @property
    def high(self) -> np.ndarray:
        # An estimate below zero is bad luck, not proof of absence.
        return np.clip(np.maximum(self.unconstrained, 0) + self._half_width, self.share, 1)

    @property
    def _half_width(self) -> np.ndarray:
        return _DEVIATIONS * np.sqrt(np.maximum(self.covariance.diagonal(), 0))

    def among(self, is_kept: np.ndarray) -> "Shares":
        """The shares among some of the labels, such as the algae. The others become NaN."""
        whole = self.share[is_kept].sum()
        share = np.where(is_kept, self.share, np.nan) / (whole if whole > 0 else np.nan)
        slopes = (np.eye(len(share)) - share[:, None]) * is_kept / (whole if whole > 0 else np.nan)
        shift = slopes @ (self.unconstrained - self.share)
        return Shares(share, share + shift, slopes @ self.covariance @ slopes.T)


class ShareCorrector:
    """Undoes a confusion matrix: held-out counts, classes x labels, with `unknown` the last label.

    Strangers are one more class, which is always called `unknown`. `drift` and `outshone` are
    from `measure_drift` and `measure_outshone`.
    """

    def __init__(self, confusion: np.ndarray, drift: np.ndarray, outshone: np.ndarray) -> None:
        self._outshone = outshone
        tested = confusion.sum(axis=1)
        self._doubt = 1 / tested + drift
        self._rates = np.eye(confusion.shape[1])
        self._rates[:-1] = confusion / tested[:, None]
        left, strengths, right = np.linalg.svd(self._rates)
        self._inverse = (right.T / np.maximum(strengths, _LEAST_STRENGTH)) @ left.T
        self._smoothed_rates = _smoothed(confusion)

    def __call__(self, counts: np.ndarray, busy_share: float = 0.0) -> Shares:
        counts = np.asarray(counts, float)
        particles = counts.sum()
        if particles == 0:
            nothing = np.full(len(counts), np.nan)
            return Shares(nothing, nothing, np.diag(nothing))
        unconstrained = counts / particles @ self._inverse
        share = self._constrain(counts / particles, unconstrained)
        # Chance enters twice: in this sample's counts, and in the counts that measured the confusion.
        rates = np.vstack([self._smoothed_rates, _smoothed(counts)])
        weights = np.append(share[:-1] ** 2 * self._doubt, 1 / particles + (_OVERLAP_DOUBT * busy_share) ** 2)
        scatter = np.diag(weights @ rates) - (rates.T * weights) @ rates
        shares = Shares(share, unconstrained, self._inverse.T @ scatter @ self._inverse)
        if busy_share > 0 and share[:-1].any():
            return _restore_hidden(_discount_overlaps(shares, busy_share), busy_share, self._outshone)
        return shares

    def _constrain(self, seen: np.ndarray, share: np.ndarray) -> np.ndarray:
        """Take classes with negative shares as absent, and fit the rest by weighted least squares."""
        is_present = np.ones(len(share), bool)
        weights = 1 / np.sqrt(seen + _LEAST_SEEN)
        while share.min() < 0:
            is_present[share.argmin()] = False
            share = np.zeros(len(share))
            share[is_present] = np.linalg.lstsq((self._rates[is_present] * weights).T, seen * weights)[0]
        return share / share.sum()


def _discount_overlaps(shares: Shares, busy_share: float) -> Shares:
    """Two familiar particles in one pulse can look like a stranger, which would thin every class."""
    lost = _OVERLAPS_CALLED_UNKNOWN * busy_share
    overlaps = np.zeros(len(shares.share))
    overlaps[-1] = min(shares.share[-1], shares.share[:-1].sum() * lost / (1 - lost))
    rest = 1 - overlaps[-1]
    share = (shares.share - overlaps) / rest
    return Shares(share, (shares.unconstrained - overlaps) / rest, shares.covariance / rest**2)


def _restore_hidden(shares: Shares, busy_share: float, outshone: np.ndarray) -> Shares:
    """A pulse of two particles tends to get the brighter one's label, so dim classes are undercounted."""
    familiar = shares.share[:-1]
    gains = np.exp(busy_share * outshone @ familiar)
    gains = np.append(gains * familiar.sum() / (gains @ familiar), 1)
    return Shares(
        np.minimum(shares.share * gains, 1),
        shares.unconstrained * gains,
        shares.covariance * np.outer(gains, gains),
    )


def measure_outshone(brightness: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """For each pair of classes, the chance that a particle of the second outshines one of the first."""
    levels = np.linspace(0.005, 0.995, 100)
    typical = np.array([np.quantile(brightness[codes == code], levels) for code in range(codes.max() + 1)])
    return np.array([np.searchsorted(dim, typical).mean(axis=1) / len(levels) for dim in typical])


def measure_drift(confusions: np.ndarray) -> np.ndarray:
    """How much each class's label rates wander between stretches, beyond chance.

    `confusions` is stretches x classes x labels. The result is a variance, in units of one
    particle's: however many were tested, they say no more of the next sample than 1 / drift would.
    """
    drift = np.zeros(confusions.shape[1])
    for code, counts in enumerate(confusions.swapaxes(0, 1)):
        counts = counts[counts.any(axis=1)][:, counts.sum(axis=0) >= _LEAST_EXPECTED_COUNT * len(counts)]
        freedom = (counts.shape[0] - 1) * (counts.shape[1] - 1)
        if freedom > 0 and counts.size:
            expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
            chi_square = np.sum((counts - expected) ** 2 / np.maximum(expected, 1e-9))
            if chi_square > freedom + _DRIFT_DEVIATIONS * np.sqrt(2 * freedom):
                drift[code] = (chi_square / freedom - 1) * len(counts) / counts.sum()
    return drift


def _smoothed(counts: np.ndarray) -> np.ndarray:
    padded = counts + _IMAGINED_COUNT
    return padded / padded.sum(axis=-1, keepdims=True)
