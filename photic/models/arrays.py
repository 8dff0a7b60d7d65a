"""Fitted parts as the named arrays of a bundle."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Self

import numpy as np


@dataclass(frozen=True)
class ArrayFields:
    """The base of a dataclass whose fields are all arrays. Files hold the fields' names: never rename one."""

    def to_arrays(self, prefix: str = "") -> dict[str, np.ndarray]:
        return {prefix + field.name: np.asarray(getattr(self, field.name)) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], prefix: str = "") -> Self:
        return cls(*(arrays[prefix + field.name] for field in fields(cls)))
