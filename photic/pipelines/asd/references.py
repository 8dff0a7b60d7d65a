"""Which white, sky and plaque readings belong with which target, and when to stop waiting for them."""

from collections.abc import Iterator, Mapping
from typing import Any

from photic.pipelines.asd.reading import Reading


def _state(reading: Reading | None) -> dict[str, Any] | None:
    return reading.state() if reading else None


def _restored(state: Mapping[str, Any] | None) -> Reading | None:
    return Reading.from_state(state) if state else None


Bracket = tuple[Reading, Reading, Reading | None]
"""A target, the white reference before it, and the one after it if there was one in time."""


class Whites:
    def __init__(self) -> None:
        self.max_age_s = 0.0
        self._white: Reading | None = None
        self._waiting: list[tuple[float, Reading]] = []

    def _suits(self, white: Reading | None, target: Reading) -> bool:
        is_alike = white and white.setup == target.setup and white.is_comparable(target)
        return bool(white and is_alike and abs(target.clock_s - white.clock_s) <= self.max_age_s)

    def add_target(self, target: Reading, now_s: float) -> Reading | None:
        """Its white reference, if that is valid. The target then waits for the next."""
        if not self._suits(self._white, target):
            return None
        self._waiting.append((now_s, target))
        return self._white

    def replace(self, white: Reading | None) -> Iterator[Bracket]:
        """With None, void the reference."""
        before, self._white = self._white, white
        waiting, self._waiting = self._waiting, []
        for _, target in waiting:
            assert before
            is_between = white and before.clock_s <= target.clock_s <= white.clock_s
            yield target, before, white if is_between and self._suits(white, target) else None

    def expire(self, now_s: float) -> Iterator[Bracket]:
        while self._white and self._waiting and now_s - self._waiting[0][0] > self.max_age_s:
            yield self._waiting.pop(0)[1], self._white, None

    def state(self) -> dict[str, Any]:
        waiting = [[since_s, target.state()] for since_s, target in self._waiting]
        return {"white": _state(self._white), "waiting": waiting}

    def restore(self, state: Mapping[str, Any]) -> None:
        self._white = _restored(state["white"])
        self._waiting = [(since_s, Reading.from_state(target)) for since_s, target in state["waiting"]]


Triplet = tuple[Reading, Reading | None, Reading | None]
"""Water, sky and plaque."""


class Triplets:
    """Water takes the newest sky and plaque, or waits for them.

    Surveys often measure plaque, water, sky. So after a new plaque, water waits for a new sky
    rather than take the one that served the last station.
    """

    def __init__(self) -> None:
        self.max_age_s = 0.0
        self._references: dict[str, Reading | None] = {"sky": None, "plaque": None}
        self._is_sky_used = False
        self._wants_new_sky = False
        self._waiting: list[tuple[float, Reading]] = []

    def add(self, reading: Reading, is_usable: bool, now_s: float) -> Iterator[Triplet]:
        if reading.view == "water":
            self._waiting.append((now_s, reading))
        else:
            self._references[reading.view] = reading if is_usable else None
            self._is_sky_used &= reading.view == "plaque"
            self._wants_new_sky = self._is_sky_used
        still_waiting = []
        for since_s, water in self._waiting:
            triplet = self._match(water)
            if (all(triplet) and not self._wants_new_sky) or (reading is water and not is_usable):
                self._is_sky_used |= all(triplet)
                yield triplet
            else:
                still_waiting.append((since_s, water))
        self._waiting = still_waiting

    def _match(self, water: Reading) -> Triplet:
        sky, plaque = (
            other
            if other and abs(water.clock_s - other.clock_s) <= self.max_age_s and other.is_comparable(water)
            else None
            for other in (self._references["sky"], self._references["plaque"])
        )
        return water, sky, plaque

    def expire(self, now_s: float) -> Iterator[Triplet]:
        while self._waiting and now_s - self._waiting[0][0] > self.max_age_s:
            yield self._match(self._waiting.pop(0)[1])

    def void(self) -> Iterator[Triplet]:
        yield from self.expire(float("inf"))
        self._references = {"sky": None, "plaque": None}

    def state(self) -> dict[str, Any]:
        return {
            **{view: _state(reading) for view, reading in self._references.items()},
            "is_sky_used": self._is_sky_used,
            "wants_new_sky": self._wants_new_sky,
            "waiting": [[since_s, water.state()] for since_s, water in self._waiting],
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self._references = {view: _restored(state[view]) for view in ("sky", "plaque")}
        self._is_sky_used, self._wants_new_sky = state["is_sky_used"], state["wants_new_sky"]
        self._waiting = [(since_s, Reading.from_state(water)) for since_s, water in state["waiting"]]
