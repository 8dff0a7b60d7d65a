"""How well predicted classes match true ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class ClassScores:
    classes: tuple[str, ...]
    labels: tuple[str, ...]
    """The classes, then any other answer, such as `unknown`. Those count as errors."""
    confusion: np.ndarray
    """Counts, with a row for each true class and a column for each label."""

    @property
    def support(self) -> np.ndarray:
        return self.confusion.sum(axis=1)

    @property
    def recall(self) -> np.ndarray:
        """NaN for a class that never occurs."""
        return _ratio(self.confusion.diagonal(), self.support)

    @property
    def precision(self) -> np.ndarray:
        """NaN for a class that is never predicted."""
        return _ratio(self.confusion.diagonal(), self._predicted)

    @property
    def f1(self) -> np.ndarray:
        return _ratio(2 * self.confusion.diagonal(), self.support + self._predicted)

    @property
    def unassigned(self) -> np.ndarray:
        """The share of each class that was given an answer other than a class."""
        return _ratio(self.confusion[:, len(self.classes) :].sum(axis=1), self.support)

    @property
    def accuracy(self) -> float:
        return float(self.confusion.trace() / self.confusion.sum())

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that occur."""
        return float(np.nanmean(self.recall))

    @property
    def _predicted(self) -> np.ndarray:
        return self.confusion.sum(axis=0)[: len(self.classes)]


def score_classes(
    true_codes: np.ndarray,
    predicted_codes: np.ndarray,
    classes: Sequence[str],
    labels: Sequence[str] | None = None,
) -> ClassScores:
    """`true_codes` index `classes`; `predicted_codes` index `labels`, which begin with the classes."""
    labels = classes if labels is None else labels
    shape = (len(classes), len(labels))
    cells = np.ravel_multi_index((true_codes, predicted_codes), shape)
    confusion = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
    return ClassScores(tuple(classes), tuple(labels), confusion)


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(part, whole, out=np.full(len(part), np.nan), where=whole > 0)
