import numpy as np
import pytest

from photic.models.class_scores import score_classes


def test_an_extra_label_is_an_error_and_an_absent_class_is_not_averaged():
    true, predicted = np.array([0, 0, 0, 0, 1, 1]), np.array([0, 0, 1, 3, 1, 1], np.uint8)
    scores = score_classes(true, predicted, "abc", [*"abc", "unknown"])
    assert scores.confusion.tolist() == [[2, 1, 0, 1], [0, 2, 0, 0], [0, 0, 0, 0]]
    np.testing.assert_allclose(scores.recall, [0.5, 1, np.nan])
    np.testing.assert_allclose(scores.precision, [1, 2 / 3, np.nan])
    np.testing.assert_allclose(scores.f1, [2 / 3, 0.8, np.nan])
    np.testing.assert_allclose(scores.unassigned, [0.25, 0, np.nan])
    assert (scores.accuracy, scores.balanced_accuracy) == pytest.approx((2 / 3, 0.75))
