"""Run a model on particles that suit it, and keep account of them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from photic.errors import PhoticError
from photic.formats.bundle import check_conditions
from photic.instruments.pfsa.particles import Particles, describe_incomplete
from photic.models.particles.classifier import Classifier
from photic.threads import core_count, map_on_threads, one_ahead

_MOST_THREADS = 2  # One reader keeps no more busy, and each holds a piece.


class Labelled(NamedTuple):
    particles: Particles
    codes: np.ndarray
    probability: np.ndarray
    incomplete: int
    """How many lack a feature."""


@dataclass
class LabelCounts:
    by_label: np.ndarray
    overlapped: float = 0.0
    """About how many of the pulses hid another particle."""
    is_swamped: bool = False

    @classmethod
    def zero(cls, model: Classifier) -> "LabelCounts":
        return cls(np.zeros(len(model.labels), int))

    def add(self, particles: Particles, codes: np.ndarray) -> None:
        self.by_label += np.bincount(codes, minlength=len(self.by_label))
        self.overlapped += len(codes) * particles.busy_share()
        self.is_swamped |= particles.sample.is_swamped

    @property
    def busy_share(self) -> float:
        return self.overlapped / max(self.by_label.sum(), 1)


class Labeller:
    def __init__(self, model: Classifier, is_declared_simulated: bool) -> None:
        self.model = model
        self.simulated = is_declared_simulated
        """Whether any of the particles were simulated."""
        self.notes: list[str] = []
        self._is_declared_simulated = is_declared_simulated

    def label(self, pieces: Iterable[Particles]) -> Iterator[Labelled]:
        """One source's pieces, in order, while the next are read and labelled."""
        rows, incomplete, first_incomplete = 0, 0, ""
        names, threads = self.model.feature_names, min(core_count(), _MOST_THREADS)
        for labelled in map_on_threads(self._predict, one_ahead(iter(pieces)), threads):
            particles = labelled.particles
            self._admit(particles)
            rows, incomplete = rows + len(particles), incomplete + labelled.incomplete
            if labelled.incomplete and not first_incomplete:
                first_incomplete = particles.first_incomplete(particles.features(names), names)
            yield labelled
        if incomplete:
            problem = describe_incomplete(particles.source, incomplete, rows, first_incomplete)
            if incomplete == rows:
                raise PhoticError(f"{problem}, so none can be classified.")
            self.notes.append(f"{problem}. They are labelled unknown.")

    def _predict(self, particles: Particles) -> Labelled:
        features = particles.features(self.model.feature_names)
        is_flagged_already = "calibration" in particles.table.schema  # A PFSA flags its own.
        incomplete = 0 if is_flagged_already else np.count_nonzero(~np.isfinite(features).all(axis=1))
        return Labelled(particles, *self.model.predict(features), int(incomplete))

    def _admit(self, particles: Particles) -> None:
        model, is_simulated = self.model, self._is_declared_simulated or particles.simulated
        if model.simulated and not is_simulated:
            raise PhoticError(
                f"Model {model.id} was trained on a simulator, so it cannot label real particles. "
                f"If {particles.source} is simulated too, add --simulated."
            )
        self.simulated |= is_simulated
        check_conditions(model.conditions, particles.conditions, f"Model {model.id}")
        crowds = f"{particles.source} was too dense to count, so its pulses are crowds. Dilute it."
        if particles.sample.is_swamped and crowds not in self.notes:
            self.notes.append(crowds)
