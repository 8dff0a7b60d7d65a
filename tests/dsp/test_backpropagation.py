import numpy as np
import pytest
from sklearn.neural_network import MLPClassifier

from photic.dsp.backpropagation import Learner


def rows(features, classes):
    random = np.random.default_rng(0)
    inputs, codes = random.normal(size=(120, features)), random.integers(0, classes, 120)
    return inputs.astype(np.float32), codes, random.uniform(0.2, 3, 120).astype(np.float32)


@pytest.mark.parametrize("widths", [(7, 13, 9, 5, 3), (1, 4, 4, 4, 11)])
def test_it_takes_the_steps_that_scikit_learn_takes(widths):
    inputs, codes, row_weights = rows(widths[0], widths[-1])
    learner = Learner(widths, batch=40, rate=0.01, decay=0, random=np.random.default_rng(1))
    layers, first = learner.layers(learner.parameters), learner.parameters.copy()
    peer = MLPClassifier(widths[1:-1], alpha=0, batch_size=40, learning_rate_init=0.01, shuffle=False)
    peer.partial_fit(inputs, codes, classes=np.arange(widths[-1]))
    peer.coefs_ = [layer[:, :-1].T.copy() for layer in layers]
    peer.intercepts_ = [layer[:, -1].copy() for layer in layers]
    del peer._optimizer  # Its moments are of the step that only made the arrays.
    for order in (np.arange(120), np.random.default_rng(2).permutation(120)):
        learner.learn(inputs, codes, row_weights, order)
        peer.partial_fit(inputs[order], codes[order], sample_weight=row_weights[order])
    assert np.abs(learner.parameters - first).max() > 0.04
    for layer, weights, biases in zip(layers, peer.coefs_, peer.intercepts_, strict=True):
        np.testing.assert_allclose(layer, np.vstack([weights, biases]).T, atol=1e-5)


def test_unused_weights_decay_to_zero_and_not_to_slow_subnormal_numbers():
    inputs, codes, row_weights = rows(2, 2)
    inputs[:, 0] = 0
    learner = Learner((2, 4, 4, 4, 2), batch=4, rate=0.01, decay=1e-5, random=np.random.default_rng(1))
    learner.learn(inputs, codes, row_weights, np.arange(20_000) % 120)
    assert np.abs(learner.layers(learner.parameters)[0][:, 0]).max() < 1e-12
    assert not np.any((learner.parameters != 0) & (np.abs(learner.parameters) < np.finfo("f4").tiny))
