"""Fit a committee of networks with scikit-learn, and keep only their arrays."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_WHITENING_FLOOR = 0.3
_LEAST_ROWS_PER_EPOCH = 1024
_WEIGHT_DECAY = 1e-5
_AVERAGING_RATE = 0.15


@dataclass(frozen=True)
class Design:
    hidden: tuple[int, ...]
    members: int
    learning_rate: float


DESIGNS = {
    # Small networks err in different ways, so four together match a large one at a fifth of its cost.
    "default": Design((48, 32, 32), members=4, learning_rate=1.2e-2),
    "paper": Design((64, 128, 256, 128, 64), members=1, learning_rate=2e-3),
}


class Committee(NamedTuple):
    """ReLU networks of one shape, whose logits are summed."""

    weights: list[np.ndarray]
    """For each layer: members x inputs x outputs."""
    biases: list[np.ndarray]
    """For each layer: members x outputs."""

    def logits(self, scaled: np.ndarray) -> np.ndarray:
        values = scaled
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = (np.maximum(values, 0) if layer else values) @ weight + bias[:, None]
        return values.sum(axis=0)

    def sharpened(self, factor: float) -> "Committee":
        """With every logit multiplied by `factor`."""
        weights, biases = ([*arrays[:-1], arrays[-1] * np.float32(factor)] for arrays in self)
        return Committee(weights, biases)


def balancing_weights(codes: np.ndarray) -> np.ndarray:
    """Row weights under which every class counts the same, however long it was recorded."""
    weights = 1 / np.bincount(codes)[codes]
    return (weights / weights.mean()).astype(np.float32)


def fit_epochs(scaled: np.ndarray, codes: np.ndarray, design: Design, seed: int) -> Iterator[Committee]:
    """Yield the committee after each pass over the rows, for as long as the caller asks.

    Its weights are a running average over the passes, which removes the optimiser's jitter.
    """
    from sklearn.neural_network import MLPClassifier

    whitener = _whitener(scaled)
    rows = np.resize(np.arange(len(codes)), max(len(codes), _LEAST_ROWS_PER_EPOCH))
    inputs, codes = (scaled @ whitener)[rows], codes[rows]
    batch = int(np.clip(len(rows) // 50, 64, 512))
    members = [
        MLPClassifier(
            design.hidden,
            alpha=_WEIGHT_DECAY * batch,
            batch_size=batch,
            learning_rate_init=design.learning_rate,
            random_state=np.random.RandomState([seed, member]),
        )
        for member in range(design.members)
    ]
    classes, row_weights = np.unique(codes), balancing_weights(codes)
    layers = len(design.hidden) + 1
    average: list[np.ndarray] = []
    epoch = 0
    while True:
        for member in members:
            member.partial_fit(inputs, codes, sample_weight=row_weights, classes=classes)
        newest = [
            np.stack(arrays) for arrays in zip(*(m.coefs_ + m.intercepts_ for m in members), strict=True)
        ]
        rate = max(_AVERAGING_RATE, 2 / (epoch + 2))
        average = [old + rate * (new - old) for old, new in zip(average or newest, newest, strict=True)]
        weights, biases = [whitener @ average[0], *average[1:layers]], average[layers:]
        if len(classes) == 2:  # scikit-learn keeps only the second class's logit.
            weights[-1], biases[-1] = (np.concatenate([0 * a, a], axis=-1) for a in (weights[-1], biases[-1]))
        yield Committee(weights, biases)
        epoch += 1


def _whitener(scaled: np.ndarray) -> np.ndarray:
    """Pulse features nearly repeat one another, and what tells classes apart is in their differences."""
    variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(scaled.T)))
    return (directions / np.sqrt(variances + _WHITENING_FLOOR) @ directions.T).astype(np.float32)


def fit_sharpness(logits: np.ndarray, codes: np.ndarray) -> tuple[float, float]:
    """The factor on held-out logits that makes their probabilities truest, and its log loss."""
    from scipy.optimize import minimize_scalar

    weights = balancing_weights(codes)
    against_best = logits.astype(float) - logits.max(axis=1, keepdims=True)
    # One imagined error keeps the factor finite when every held-out row is right.
    doubt = 1 / (len(codes) + 2)
    expected = (1 - doubt) * against_best[np.arange(len(codes)), codes] + doubt * against_best.mean(axis=1)

    def loss(log_factor: float) -> float:
        factor = np.exp(log_factor)
        return float(
            np.mean(weights * (np.log(np.exp(factor * against_best).sum(axis=1)) - factor * expected))
        )

    best = minimize_scalar(loss, bounds=(-6, 2), method="bounded", options={"xatol": 0.01})
    return float(np.exp(best.x)), float(best.fun)
