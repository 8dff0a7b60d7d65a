"""A committee of small networks, and its training."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from photic.dsp.backpropagation import Learner

_WHITENING_FLOOR = 0.3
_LEAST_ROWS_PER_EPOCH = 1024
_STEPS_PER_EPOCH = 50
_BATCH_LIMITS = (64, 512)
_WEIGHT_DECAY = 1e-5
_AVERAGING_RATE = 0.15
_ROWS_IN_CACHE = 1024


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
        blocks = []
        for start in range(0, len(scaled), _ROWS_IN_CACHE):
            values = scaled[start : start + _ROWS_IN_CACHE]
            for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
                values = (np.maximum(values, 0, out=values) if layer else values) @ weight
                values += bias[:, None]
            blocks.append(values.sum(axis=0))
        return np.concatenate(blocks)

    def sharpened(self, factor: float) -> "Committee":
        """With every logit multiplied by `factor`."""
        weights, biases = ([*arrays[:-1], arrays[-1] * np.float32(factor)] for arrays in self)
        return Committee(weights, biases)

    def to_arrays(self) -> dict[str, np.ndarray]:
        """As a model's file names them."""
        parts = self._asdict().items()
        return {f"{part}_{layer}": array for part, arrays in parts for layer, array in enumerate(arrays)}


def balancing_weights(codes: np.ndarray) -> np.ndarray:
    """Row weights under which every class counts the same, however long it was recorded."""
    weights = 1 / np.bincount(codes)[codes]
    return (weights / weights.mean()).astype(np.float32)


class Member:
    """One network in training. It shares no state with the others, so each may have a thread."""

    def __init__(
        self, inputs: np.ndarray, codes: np.ndarray, row_weights: np.ndarray, design: Design, seed: list[int]
    ) -> None:
        self._rows = (inputs, codes, row_weights)
        self._random = np.random.default_rng(seed)
        self._rows_per_epoch = max(len(codes), _LEAST_ROWS_PER_EPOCH)
        widths = (inputs.shape[1], *design.hidden, codes.max() + 1)
        batch = int(np.clip(self._rows_per_epoch // _STEPS_PER_EPOCH, *_BATCH_LIMITS))
        self._learner = Learner(widths, batch, design.learning_rate, _WEIGHT_DECAY, self._random)
        self._average = np.zeros_like(self._learner.parameters)
        self._epochs = 0

    def run_epoch(self) -> None:
        order = self._random.permutation(self._rows_per_epoch) % len(self._rows[0])
        self._learner.learn(*self._rows, order)
        self._epochs += 1
        rate = max(_AVERAGING_RATE, 2 / (self._epochs + 1))
        self._average += rate * (self._learner.parameters - self._average)

    def layers(self) -> tuple[np.ndarray, ...]:
        """A running average over the epochs, which removes the optimiser's jitter."""
        return self._learner.layers(self._average)


class CommitteeInTraining:
    def __init__(self, scaled: np.ndarray, codes: np.ndarray, design: Design, seed: int) -> None:
        self._whitener = _whitener(scaled)
        rows = (scaled @ self._whitener, codes, balancing_weights(codes))
        self.members = [Member(*rows, design, [seed, number]) for number in range(design.members)]

    def current(self) -> Committee:
        layers = [np.stack(alike) for alike in zip(*(m.layers() for m in self.members), strict=True)]
        weights = [layer[:, :, :-1].swapaxes(1, 2).copy() for layer in layers]
        weights[0] = self._whitener @ weights[0]
        return Committee(weights, [layer[:, :, -1] for layer in layers])


def _whitener(scaled: np.ndarray) -> np.ndarray:
    """Pulse features nearly repeat one another, and what tells classes apart is in their differences."""
    variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(scaled.T, dtype=np.float32)))
    return (directions / np.sqrt(variances + _WHITENING_FLOOR) @ directions.T).astype(np.float32)


def fit_sharpness(logits: np.ndarray, codes: np.ndarray) -> tuple[float, float]:
    """The factor on held-out logits that makes their probabilities truest, and its log loss."""
    weights = balancing_weights(codes)
    by_class = np.array(logits.T, float, order="C")
    against_best = by_class - by_class.max(axis=0)
    # One imagined error keeps the factor finite when every held-out row is right.
    doubt = 1 / (len(codes) + 2)
    expected = (1 - doubt) * against_best[codes, np.arange(len(codes))] + doubt * against_best.mean(axis=0)

    def loss(log_factor: float) -> float:
        factor = np.exp(log_factor)
        losses = np.log(np.exp(factor * against_best).sum(axis=0)) - factor * expected
        return float(np.mean(weights * losses))

    best = minimize_scalar(loss, bounds=(-6, 2), method="bounded", options={"xatol": 0.01})
    return float(np.exp(best.x)), float(best.fun)
