import itertools

import numpy as np
import pytest
from scipy.special import softmax

from photic.dsp import network


class Reference:
    """A random classifier, run in plain float64 NumPy."""

    def __init__(self, widths, members, watched):
        random, features = np.random.default_rng(widths), widths[0]
        self.knots = np.sort(random.normal(size=(features, 9))).astype(np.float32)
        self.levels = np.sort(random.normal(size=(features, 9)))
        shapes = list(itertools.pairwise(widths))
        self.members = [
            [(random.normal(size=(n, m)) / n**0.5, random.normal(size=m) / 4) for n, m in shapes]
            for _ in range(members)
        ]
        self.watched = random.permutation(features)[:watched]
        self.centres = random.normal(size=(5, watched)) / 2
        self.whiteners = np.triu(random.normal(size=(5, watched, watched))) * (
            3 if watched == 1 else 2.5 / watched
        )
        self.plan = network.Plan(
            network.pack_ramps(self.knots, self.levels),
            np.concatenate([network.pack_layers(*zip(*layers, strict=True)) for layers in self.members]),
            np.array(widths),
            np.tile(np.float32([-3.5, 3.5]), (features, 1)),
            self.watched,
            network.pack_clusters(self.centres, self.whiteners),
        )

    def classify(self, features):
        scaled = np.column_stack(list(map(np.interp, features.T, self.knots, self.levels)))
        logits = 0
        for layers in self.members:
            values = scaled
            for weights, biases in layers[:-1]:
                values = np.maximum(values @ weights + biases, 0)
            logits = logits + values @ layers[-1][0] + layers[-1][1]
        white = (scaled[:, self.watched] - self.centres[:, None]) @ self.whiteners
        is_familiar = ((white**2).sum(axis=2).min(axis=0) <= 1) & (np.abs(features) < 3.5).all(axis=1)
        probability = np.where(is_familiar, softmax(logits, axis=1).max(axis=1), np.nan)
        return np.where(is_familiar, logits.argmax(axis=1), logits.shape[1]), probability


def particles(rows, columns):
    return np.random.default_rng(1).normal(size=(rows, columns)).astype(np.float32)


@pytest.mark.parametrize(
    ("widths", "members", "watched"),
    [([38, 64, 128, 256, 128, 64, 4], 1, 6), ([6, 48, 32, 32, 31], 4, 6), ([1, 3, 2], 2, 1), ([7, 5], 1, 3)],
)
def test_the_kernel_equals_a_float64_reference(widths, members, watched):
    reference, features = Reference(widths, members, watched), particles(1000, widths[0])
    codes, probability = network.classify(features, np.arange(widths[0]), reference.plan)
    expected_codes, expected_probability = reference.classify(features)
    assert 0 < np.isnan(expected_probability).sum() < 990
    np.testing.assert_array_equal(codes, expected_codes)
    np.testing.assert_allclose(probability, expected_probability, rtol=2e-5)


def test_batches_memory_layout_and_bad_neighbours_change_no_bit():
    plan, features, columns = Reference([6, 20, 3], 2, 4).plan, particles(300, 6), np.arange(6)
    features[[5, 70, 299], [0, 3, 5]] = np.nan, np.inf, -np.inf
    whole = network.classify(features, columns, plan)
    assert whole[0][[5, 70, 299]].tolist() == [3, 3, 3]
    pieces = [network.classify(piece, columns, plan) for piece in np.split(features, [0, 1, 6, 71, 135])]
    np.testing.assert_array_equal(np.hstack(pieces), whole)
    mirrored = np.asfortranarray(features[:, ::-1])
    mirrored.flags.writeable = False
    np.testing.assert_array_equal(network.classify(mirrored, 5 - columns, plan), whole)
