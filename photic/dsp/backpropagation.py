"""Train a dense ReLU network on weighted cross-entropy, by Adam.

A pass over the rows is one call that holds no GIL, so networks can learn side by side. A batch
has a row per neuron and a column per particle, and a last row of ones that carries the biases.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import scipy.linalg  # noqa: F401 (the kernels use its BLAS, whose threads can be limited only once it is loaded)

from photic.dsp.jit import kernel

_MEAN_MEMORY, _SQUARE_MEMORY, _EPSILON = 0.9, 0.999, 1e-8  # Adam's usual constants.
# Some processors are a hundred times slower on subnormal numbers, to which unused weights would decay.
_NEGLIGIBLE = 1e-20
_LEAST_EXPONENT = -30

_Layers = tuple[np.ndarray, ...]


class Learner:
    """One network, and its optimiser's state."""

    def __init__(
        self, widths: Sequence[int], batch: int, rate: float, decay: float, random: np.random.Generator
    ) -> None:
        self._shapes = [(outputs, inputs + 1) for inputs, outputs in itertools.pairwise(widths)]
        glorot = [random.uniform(-1, 1, shape) * math.sqrt(6 / sum(shape)) for shape in self._shapes]
        self.parameters = np.concatenate(glorot, axis=None, dtype=np.float32)
        self._gradient, self._mean, self._square = np.zeros((3, len(self.parameters)), np.float32)
        self._values, self._errors = (
            tuple(np.ones((width + 1, batch), np.float32) for width in widths) for _ in range(2)
        )
        self._batch, self._rate, self._decay = batch, rate, decay
        self._steps = 0

    def layers(self, parameters: np.ndarray) -> _Layers:
        """Views with a row per output: its weights, then its bias."""
        ends = np.cumsum([math.prod(shape) for shape in self._shapes])
        return tuple(map(np.reshape, np.split(parameters, ends[:-1]), self._shapes))

    def learn(
        self, inputs: np.ndarray, codes: np.ndarray, row_weights: np.ndarray, order: np.ndarray
    ) -> None:
        """Take a step for each whole batch of the rows in `order`. The kernel checks no index."""
        batches = order[: len(order) - len(order) % self._batch].reshape(-1, self._batch)
        steps = self._steps + np.arange(1, len(batches) + 1)
        rates = self._rate * np.sqrt(1 - _SQUARE_MEMORY**steps) / (1 - _MEAN_MEMORY**steps)
        self._steps += len(batches)
        _learn(
            (inputs, codes, row_weights, batches),
            (self.layers(self.parameters), self.layers(self._gradient), self._values, self._errors),
            (self.parameters, self._gradient, self._mean, self._square),
            rates.astype(np.float32),
            np.float32(self._decay),
        )


@kernel
def _learn(rows: tuple, network: tuple, optimiser: tuple, rates: np.ndarray, decay: np.float32) -> None:
    inputs, codes, row_weights, batches = rows
    weights, gradients, values, errors = network
    layers = len(weights)
    for step in range(len(batches)):
        batch = batches[step]
        _gather(inputs, batch, values[0])
        for layer in range(layers):
            outputs = values[layer + 1]
            np.dot(weights[layer], values[layer], outputs[:-1])
            if layer < layers - 1:
                _rectify(outputs)
        _output_errors(values[layers], batch, codes, row_weights, errors[layers])
        for layer in range(layers - 1, -1, -1):
            np.dot(errors[layer + 1][:-1], values[layer].T, gradients[layer])
            if layer:
                np.dot(weights[layer].T, errors[layer + 1][:-1], errors[layer])
                _zero_where_inactive(errors[layer], values[layer])
        _adam_step(optimiser, rates[step], decay)


@kernel
def _gather(inputs: np.ndarray, batch: np.ndarray, values: np.ndarray) -> None:
    for feature in range(inputs.shape[1]):
        for column in range(len(batch)):
            values[feature, column] = inputs[batch[column], feature]


@kernel
def _rectify(values: np.ndarray) -> None:
    for neuron in range(len(values)):
        for column in range(values.shape[1]):
            values[neuron, column] = max(values[neuron, column], np.float32(0))


@kernel
def _zero_where_inactive(target: np.ndarray, values: np.ndarray) -> None:
    for neuron in range(len(values)):
        for column in range(values.shape[1]):
            target[neuron, column] = target[neuron, column] if values[neuron, column] > 0 else np.float32(0)


@kernel
def _output_errors(
    logits: np.ndarray, batch: np.ndarray, codes: np.ndarray, row_weights: np.ndarray, errors: np.ndarray
) -> None:
    """The slope of the batch's mean loss: each probability, less one for the true class."""
    classes, batch_weight = len(logits) - 1, np.float32(0)
    for row in batch:
        batch_weight += row_weights[row]
    for column in range(len(batch)):
        largest, summed_odds = logits[0, column], np.float32(0)
        for code in range(classes):
            largest = max(largest, logits[code, column])
        for code in range(classes):
            errors[code, column] = math.exp(max(logits[code, column] - largest, np.float32(_LEAST_EXPONENT)))
            summed_odds += errors[code, column]
        weight = row_weights[batch[column]] / batch_weight
        for code in range(classes):
            errors[code, column] *= weight / summed_odds
        errors[codes[batch[column]], column] -= weight


@kernel
def _adam_step(optimiser: tuple, rate: np.float32, decay: np.float32) -> None:
    parameters, gradient, means, squares = optimiser
    for index in range(len(parameters)):
        slope = gradient[index] + decay * parameters[index]
        mean = means[index] + np.float32(1 - _MEAN_MEMORY) * (slope - means[index])
        square = squares[index] + np.float32(1 - _SQUARE_MEMORY) * (slope * slope - squares[index])
        moved = parameters[index] - rate * mean / (math.sqrt(square) + np.float32(_EPSILON))
        parameters[index], means[index], squares[index] = _flushed(moved), _flushed(mean), _flushed(square)


@kernel
def _flushed(value: np.float32) -> np.float32:
    return value if abs(value) > np.float32(_NEGLIGIBLE) else np.float32(0)
