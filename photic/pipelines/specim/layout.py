"""Where the core lies in a scan. Only the user knows: Lumo's headers hold none of it."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field

from photic.errors import PhoticError
from photic.formats.envi import Cube
from photic.settings import Settings, validate


def _rising(span: tuple[int, int]) -> tuple[int, int]:
    if not 0 <= span[0] < span[1]:
        raise ValueError("give the first sample, then the one after the last, counting from 0")
    return span


SampleSpan = Annotated[tuple[int, int], AfterValidator(_rising)]


class CoreLayout(Settings):
    """Lines and samples count from 0. What is left open takes the scan's header, then the default."""

    mm_per_line: float | None = Field(None, gt=0)
    """Without it, profiles give line numbers and no depth."""
    mm_per_sample: float | None = Field(None, gt=0)
    direction: Literal["down", "up"] | None = None
    """`down` if the scan runs from the core's top to its bottom, which is the default."""
    core_top_line: int | None = Field(None, ge=0, lt=2**53)
    core_bottom_line: int | None = Field(None, ge=0, lt=2**53)
    top_depth_mm: float | None = None
    """The depth of the top line, for a section from further down a long core."""
    core_samples: SampleSpan | None = None
    """The samples between the liner's edges."""
    transect: SampleSpan | None = None
    """The samples that a profile averages; by default the middle third of the core."""

    @classmethod
    def of_header(cls, cube: Cube) -> "CoreLayout":
        given: dict[str, Any] = {}
        for name in cls.model_fields:
            if (key := name.replace("_", " ")) in cube.header:
                is_span = name in ("core_samples", "transect")
                given[name] = cube.header.numbers(key, 2).tolist() if is_span else cube.header.text(key)
        return validate(cls, given, where=str(cube.path))

    def given(self) -> dict[str, Any]:
        return {name: value for name in CoreLayout.model_fields if (value := getattr(self, name)) is not None}

    def header_fields(self) -> dict[str, Any]:
        return {name.replace("_", " "): value for name, value in self.given().items()}

    def over(self, other: "CoreLayout") -> "CoreLayout":
        """This layout, with what it leaves open taken from the other."""
        return CoreLayout(**other.given() | self.given())

    def running(self, direction: str | None) -> "CoreLayout":
        """If the scan is now said to run the other way, the core's ends change places."""
        if None in (direction, self.direction) or direction == self.direction:
            return self
        ends = {"core_top_line": self.core_bottom_line, "core_bottom_line": self.core_top_line}
        return self.model_copy(update={**ends, "direction": direction})

    def fitted(self, source: str, samples: int, lines: int | None) -> Self:
        """With the defaults filled in. `lines` is None while the scan still grows."""
        direction, top = self.direction or "down", self.core_top_line
        if top is None and direction == "up" and lines is None:
            raise PhoticError(f"{source} runs up the core, so live depths need core_top_line.")
        if top is None:
            top = lines - 1 if direction == "up" and lines else 0
        if lines is not None and top >= lines:
            raise PhoticError(f"{source} has {lines} lines, so the core's top cannot be line {top}.")
        if self.core_bottom_line is not None and (self.core_bottom_line > top) != (direction == "down"):
            raise PhoticError(
                f"{source}: a scan that runs {direction} cannot have the core's top at line {top} and its "
                f"bottom at line {self.core_bottom_line}. Check the direction."
            )
        left, right = core = self.core_samples or (0, samples)
        transect = self.transect or (left + (right - left) // 3, right - (right - left) // 3)
        if not left <= transect[0] < transect[1] <= right <= samples:
            raise PhoticError(
                f"{source} has {samples} samples. The transect ({transect[0]} to {transect[1]}) must lie "
                f"within the core ({left} to {right}), and the core within those."
            )
        filled = {"direction": direction, "core_top_line": top, "core_samples": core, "transect": transect}
        return self.model_copy(update=filled)

    @property
    def transect_slice(self) -> slice:
        return slice(*self.transect or (None,))

    @property
    def core_slice(self) -> slice:
        return slice(*self.core_samples or (None,))

    def lines_below_top(self, lines: np.ndarray) -> np.ndarray:
        return (lines - (self.core_top_line or 0)) * (-1 if self.direction == "up" else 1)

    def depth_mm(self, lines: np.ndarray) -> np.ndarray:
        """NaN without a scale."""
        depth_mm = self.lines_below_top(lines) * (self.mm_per_line or np.nan) + (self.top_depth_mm or 0)
        return depth_mm.round(9)  # So that a line on the edge of a sample's interval is not a hair above it.

    def holds(self, lines: np.ndarray) -> np.ndarray:
        """Which lines lie between the core's top and bottom."""
        bottom = self.core_bottom_line
        last = np.inf if bottom is None else self.lines_below_top(np.array(bottom))
        return (self.lines_below_top(lines) >= 0) & (self.lines_below_top(lines) <= last)

    def line_range(self, lines: int) -> range:
        """The core's lines in a scan of so many, in the order of the file."""
        bottom = self.core_bottom_line
        if bottom is None:
            bottom = 0 if self.direction == "up" else lines - 1
        first, last = sorted((self.core_top_line or 0, bottom))
        return range(first, min(last + 1, lines))
