"""Labelled particles to learn from, and the checks that they can be learnt from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from photic.errors import PhoticError
from photic.models.grouping import encode
from photic.models.particles.classifier import MAX_CLASSES, MAX_CLUSTERS, MAX_FEATURES, UNKNOWN

LEAST_PARTICLES = 50
"""Of each class. Fewer leave under ten to test."""


@dataclass(frozen=True)
class Examples:
    """In the order in which they were measured."""

    features: np.ndarray
    feature_names: Sequence[str]
    labels: np.ndarray
    """The class to learn, as text."""
    kinds: np.ndarray
    """What was in the flask, such as the species of a phylum model's particle."""
    recordings: np.ndarray
    non_algal: Sequence[str] = ()
    simulated: bool = False
    conditions: Mapping[str, Any] = field(default_factory=dict)

    @cached_property
    def classes(self) -> tuple[str, ...]:
        """In the order of their first rows."""
        return tuple(encode(self.labels)[0].tolist())

    @cached_property
    def codes(self) -> np.ndarray:
        """Each row's index into `classes`."""
        return encode(self.labels)[1]

    @cached_property
    def kind_codes(self) -> np.ndarray:
        return encode(self.kinds)[1]

    def check(self) -> None:
        self._check_features()
        self._check_classes()

    def _check_features(self) -> None:
        features, names, rows = self.features, self.feature_names, len(self.labels)
        if not 1 <= len(names) <= MAX_FEATURES:
            raise PhoticError(f"There are {len(names)} features; a classifier takes 1 to {MAX_FEATURES}.")
        if len(set(names)) < len(names):
            raise PhoticError("Two features have the same name. Rename one.")
        if features.shape != (rows, len(names)):
            raise PhoticError(f"{rows} labels and {len(names)} names do not fit {features.shape}.")
        if self.kinds.shape != (rows,):
            raise PhoticError(f"There are {rows} labels, but {self.kinds.size} groups.")
        if self.kind_codes.max(initial=0) >= MAX_CLUSTERS:
            raise PhoticError(f"There are over {MAX_CLUSTERS:,} labels or groups, the limit. Check them.")
        if not (is_finite := np.isfinite(features)).all():
            row, column = np.argwhere(~is_finite)[0]
            raise PhoticError(f"Feature '{names[column]}' is NaN or infinite in row {row}. Leave it out.")

    def _check_classes(self) -> None:
        classes = self.classes
        if len(classes) < 2:
            found = f"only one class, '{classes[0]}'" if classes else "no particles"
            raise PhoticError(
                f"The labels give {found}. A classifier needs particles of at least two classes."
            )
        if len(classes) > MAX_CLASSES:
            raise PhoticError(
                f"There are {len(classes)} classes; the limit is {MAX_CLASSES}. Check the labels."
            )
        if UNKNOWN in classes:
            raise PhoticError(
                f"'{UNKNOWN}' is kept for particles unlike every class. Give that class another name."
            )
        for name, count in zip(classes, np.bincount(self.codes), strict=True):
            if count < LEAST_PARTICLES:
                raise PhoticError(
                    f"Too few rows: '{name}' has {count} particles, and a class needs at least "
                    f"{LEAST_PARTICLES}. Record more, or leave it out."
                )
