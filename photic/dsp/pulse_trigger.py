"""Find the pulses in five channels that arrive in blocks. Any split into blocks gives the same pulses."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from photic.dsp.pulse_lanes import WIDTH
from photic.dsp.pulse_names import CHANNEL_COUNT
from photic.dsp.pulse_scan import (
    CHUNK,
    PAST_LIMIT,
    PROGRESS,
    RULES,
    SPAN,
    WINDOW,
    grouped_taps,
    make_scratch,
    scan,
)

_WINDOWS_PER_BATCH = 16384
_LEARNING_ROUNDS = 12
# The noise that the filter passes over that which it stops, in deviations, where white noise is 1.
# A real cytometer's channels give up to 4.
_SMOOTHEST_NOISE = 20


@dataclass(frozen=True)
class TriggerRules:
    weights: np.ndarray
    """The trigger signal is the channels' sum with these weights, so pulses in it are positive."""
    taps: np.ndarray
    margin: int
    """The samples that a pulse's own filter needs on each side. No less than the radius of `taps`."""
    threshold_sigma: float = 5.0
    release_sigma: float = 1.5
    least_threshold: float = 0.0
    resolution: float = 1.0
    """The samples' smallest step, which sets a floor under the noise."""
    baseline_samples: int = 4096
    longest_pulse: int = 4096


class Pulses(NamedTuple):
    """Some pulses, and the account of the stretches that ended with them."""

    samples: np.ndarray
    """Holds every window with its margins, and at least 16 rows more."""
    windows: np.ndarray
    spans: np.ndarray


class Trigger:
    def __init__(self, rules: TriggerRules, first_sample: int = 0) -> None:
        self._margin = rules.margin
        self._taps = grouped_taps(rules.taps)
        self._lead = rules.margin + 1
        self._reach = self._lead + WIDTH
        longest = max(rules.longest_pulse, 4 * CHUNK)
        self._span = 2 * CHUNK * math.ceil(longest / CHUNK)
        least_noise = rules.resolution * float(np.linalg.norm(rules.weights)) / 4
        levels = (rules.threshold_sigma, rules.release_sigma, rules.least_threshold, least_noise)
        stopped = rules.taps - (np.arange(len(rules.taps)) == len(rules.taps) // 2)
        smooth_ratio = _SMOOTHEST_NOISE**2 * (rules.taps @ rules.taps) / (stopped @ stopped or 1)
        sizes = (len(rules.taps) // 2, max(rules.baseline_samples, CHUNK), longest, self._span)
        self._rules = np.array([(rules.weights, *levels, smooth_ratio, *sizes)], RULES)
        self._scratch = make_scratch(len(rules.taps) // 2)
        self._now = np.zeros(1, PROGRESS)
        self._now["position"], self._now["must_learn"] = first_sample, True
        self._held = np.empty((0, CHANNEL_COUNT), np.int16)
        self._origin = first_sample
        self._early = 0
        """How many of the next chunk's pulses were given out before the chunk was whole."""

    @property
    def end(self) -> int:
        """The number of the next sample to arrive."""
        return self._origin + len(self._held)

    def feed(self, block: np.ndarray, *, is_urgent: bool = True) -> list[Pulses]:
        """Take (n, 5) int16 or float32 samples. If it is urgent, no pulse that has ended is held back."""
        block = np.ascontiguousarray(block)
        seam = 2 * self._span + 2 * self._reach
        if len(block) <= 4 * seam:
            self._append(block)
            found = list(self._advance())
        else:  # Only the seam is copied; the rest is read where it lies.
            self._append(block[:seam])
            found = list(self._advance())
            self._held = block[seam - len(self._held) :]
            found += self._advance()
            self._held = self._held.copy()
        return [*found, *self._look_ahead()] if is_urgent else found

    def finish(self) -> list[Pulses]:
        """End the stream. A pulse that is still open is flagged as cut off."""
        if not len(self._held):
            return []
        stop = self.end
        self._mirror_start()
        self._held = np.pad(self._held, ((0, CHUNK + self._reach), (0, 0)), "symmetric")
        found = list(self._scan_to(stop, stop, is_last=True))
        self._held, self._origin = self._held[:0], stop
        return found

    def state(self) -> dict[str, Any]:
        progress = {name: self._now[name][0].tolist() for name in PROGRESS.names or ()}
        return {"progress": progress, "held": self._held.copy(), "origin": self._origin, "early": self._early}

    def restore(self, state: Mapping[str, Any]) -> None:
        for name, value in state["progress"].items():
            self._now[name] = value
        self._held, self._origin, self._early = np.array(state["held"]), state["origin"], state["early"]

    @property
    def _position(self) -> int:
        return int(self._now["position"][0])

    def _append(self, block: np.ndarray) -> None:
        self._held = np.concatenate([self._held, block]) if len(self._held) else block.copy()

    def _mirror_start(self) -> None:
        if self._origin == self._position:
            self._held = np.pad(self._held, ((self._lead, 0), (0, 0)), "symmetric")
            self._origin -= self._lead

    def _advance(self) -> Iterator[Pulses]:
        """Scan the whole chunks, and let go of the samples that nothing needs any more."""
        available = self.end - self._reach
        if available - self._position < (self._span if self._now["must_learn"][0] else CHUNK):
            return
        self._mirror_start()
        yield from self._scan_to(available - (available - self._position) % CHUNK, available)
        now = self._now[0]
        is_closed = now["must_learn"] or now["phase"] == PAST_LIMIT
        keep = (self._position if is_closed else int(now["rise"])) - self._lead
        self._held, self._origin = self._held[keep - self._origin :], keep

    def _scan_to(self, stop: int, available: int, is_last: bool = False) -> Iterator[Pulses]:
        while self._position < stop:
            if self._now["must_learn"][0]:
                if available - self._position < self._span and not is_last:
                    return
                self._learn(min(self._position + self._span, stop))
            pulses = self._scan(self._held, self._now, stop, is_last)
            repeated = min(self._early, len(pulses.windows))
            self._early -= repeated
            if len(pulses.windows) > repeated or len(pulses.spans):
                yield pulses._replace(windows=pulses.windows[repeated:])

    def _look_ahead(self) -> Iterator[Pulses]:
        """Give out the pulses of the unfinished chunk now. Its levels are already fixed."""
        stop = min(self.end - self._margin - 1, self._position + CHUNK)
        if self._now["must_learn"][0] or stop <= self._position:
            return
        padded = np.concatenate(
            [self._held, np.zeros((CHUNK + self._reach, CHANNEL_COUNT), self._held.dtype)]
        )
        trial = self._now.copy()
        trial["span_samples"] = 0  # So that no span ends here.
        windows = self._scan(padded, trial, stop, False).windows[self._early :]
        self._early += len(windows)
        if len(windows):
            yield Pulses(padded, windows, np.empty(0, SPAN))

    def _scan(self, samples: np.ndarray, now: np.ndarray, stop: int, is_last: bool) -> Pulses:
        count = stop - int(now["position"][0])
        windows = np.empty(min(count // 2, _WINDOWS_PER_BATCH) + CHUNK, WINDOW)
        spans = np.empty(count // self._span + 2, SPAN)
        state = (self._rules, now)
        found, closed = scan(
            read_only(samples), self._origin, stop, is_last, self._taps, state, self._scratch, windows, spans
        )
        return Pulses(samples, windows[:found], spans[:closed])

    def _learn(self, stop: int) -> None:
        """Find the levels ahead: start at the median, and leave out pulses until the levels hold still."""
        now, start = self._now, self._position
        if stop - start >= CHUNK or not now["learnt"][0]:
            ahead = self._held[start - self._origin : stop - self._origin].T.astype(np.float64, order="C")
            now["baseline"] = middle = np.partition(ahead, (stop - start) // 2)[:, (stop - start) // 2]
            below = np.minimum(self._rules["weights"][0] @ (ahead - middle[:, None]), 0)
            now["variance"] = 2 * np.mean(below**2)
            for _ in range(_LEARNING_ROUNDS):
                before = now["variance"][0]
                self._restart(start, learnt=0)
                self._scan(self._held, now, stop, False)
                if abs(now["variance"][0] - before) <= 0.01 * before:
                    break
        self._restart(start, learnt=int(now["learnt"][0]))

    def _restart(self, position: int, learnt: int) -> None:
        levels, now = self._now.copy(), self._now
        now[:] = np.zeros(1, PROGRESS)
        now["baseline"], now["variance"], now["learnt"] = levels["baseline"], levels["variance"], learnt
        now["position"] = now["first"] = now["rise"] = position


def read_only(samples: np.ndarray) -> np.ndarray:
    """A driver's blocks may be read-only. Making all of them so halves the compilation."""
    view = samples.view()
    view.flags.writeable = False
    return view
