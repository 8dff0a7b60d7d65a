"""Particles from samples that are already recorded, in an array or in a stream of blocks."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from photic.calibration.analyser import AnalyserCalibration
from photic.dsp.pulse_features import FeatureExtractor
from photic.dsp.pulse_names import FEATURE_NAMES
from photic.dsp.pulse_scan import SPAN
from photic.dsp.pulse_trigger import Pulses
from photic.errors import PhoticError, UsageError
from photic.formats.signals import BLOCK_FRAMES, as_frames
from photic.formats.table import Schema, Table, concatenate
from photic.pipelines.pfsa.detection import (
    CHANNELS,
    PEAK_FRACTION,
    Detection,
    Detector,
    Wiring,
    matrix_polarity,
    stated_polarity,
)
from photic.pipelines.pfsa.measurer import accept_model, measure, particle_columns, provenance
from photic.pipelines.pfsa.survey import INT16_RAIL, find_polarity, find_rail, find_resolution
from photic.pipelines.pfsa.tally import Tally
from photic.threads import map_on_threads

if TYPE_CHECKING:
    from photic.models.particles.classifier import Classifier

_SURVEY_BLOCKS = 4
_NEEDS_ALL_FOUR = [name for name in FEATURE_NAMES if name[0] in "quvd"]


@dataclass(frozen=True)
class Options:
    """How to read recorded samples."""

    rate_hz: float
    detection: Detection = Detection()  # noqa: RUF009 (it is immutable)
    volts_per_count: float | Sequence[float] | None = None
    """Without it, floating-point samples are volts, and whole numbers stay counts."""
    skew_samples: Sequence[float] | np.ndarray | None = None
    """How much later than the nominal time each channel was sampled."""
    clip_level: float | None = None
    """The value at which the samples clip, in the pulses' direction. By default, it is found from them."""
    peak_fraction: float = PEAK_FRACTION
    simulated: bool = False

    def __post_init__(self) -> None:
        if not 0 < self.rate_hz < math.inf:
            raise UsageError(f"The rate must be a positive number of samples a second, not {self.rate_hz}.")
        if not 0.01 <= self.peak_fraction <= 0.9:
            raise UsageError(f"The peak fraction must be from 0.01 to 0.9, not {self.peak_fraction}.")
        scale = np.asarray(1 if self.volts_per_count is None else self.volts_per_count, float)
        if scale.size not in (1, len(CHANNELS)) or not np.all((scale > 0) & np.isfinite(scale)):
            raise UsageError("Volts per count must be one positive number, or five.")
        skew = np.zeros(len(CHANNELS)) if self.skew_samples is None else np.asarray(self.skew_samples, float)
        if skew.shape != (len(CHANNELS),) or not np.all(np.abs(skew) <= 1):
            raise UsageError("The skew must be five numbers, none of them more than one sample.")


class ParticleFinder:
    """One pass over one recording. A `Tally` of it builds up as `tables` is read."""

    def __init__(
        self,
        blocks: Iterable[np.ndarray],
        options: Options,
        calibration: AnalyserCalibration | None,
        model: Classifier | None = None,
        source: str = "The array",
    ) -> None:
        """`blocks` have 5 columns, or 4 (no F), or 1 (intensity alone, which needs no calibration)."""
        self._options, self._source, self._blocks = options, source, iter(blocks)
        first = next(self._blocks, None)
        if first is None or not len(first):
            raise PhoticError(f"{source} holds no samples.")
        self._channels = first.shape[1]
        self._has_int16_rails = first.dtype == np.int16
        self._frames = 0
        is_counts = first.dtype.kind in "iu"
        self._matrix, measured_polarity = self._take_matrix(calibration)
        head = [self._five_columns(first)]
        resolution = 1.0 if is_counts else find_resolution(head[0])
        polarity = stated_polarity(options.detection)
        knows_polarity = calibration and (calibration.measurements or calibration.simulated)
        if not knows_polarity:  # A bare matrix may be of either sign.
            polarity = polarity or self._survey(head, resolution)
        polarity = polarity or measured_polarity
        self._blocks = itertools.chain(head, map(self._five_columns, self._blocks))
        self._detector = Detector(self._wiring(polarity, resolution), options.detection)
        units = "counts" if is_counts and options.volts_per_count is None else "V"
        self.conditions = options.detection.conditions(options.rate_hz, options.peak_fraction, units)
        self._model = accept_model(model, self.conditions, options.simulated) if model else None
        columns = particle_columns(units, calibration.id if calibration else "", self._model)
        self.schema = Schema("particles", columns, attrs=provenance(self.conditions, options.simulated))
        self.polarity = polarity
        self.tally = Tally()

    def _take_matrix(self, calibration: AnalyserCalibration | None) -> tuple[np.ndarray, int]:
        if self._channels not in (1, 4, 5):
            raise PhoticError(
                f"{self._source} has {self._channels} channels, not 5 ({', '.join(CHANNELS)}), 4 or 1."
            )
        if self._channels == 1:
            return np.diag([1.0, 0, 0, 0]), 1
        if calibration is None:
            raise UsageError(
                "Polarization needs the matrix A. Give --calibration, or one channel with --channels."
            )
        calibration.check({}, simulated=self._options.simulated)
        polarity = matrix_polarity(calibration.matrix)
        return polarity * calibration.matrix, polarity

    def _five_columns(self, block: np.ndarray) -> np.ndarray:
        if block.dtype != np.int16:
            with np.errstate(over="ignore"):
                block = np.asarray(block, np.float32)
            if not max(block.max(), -block.min()) < 1e15:  # Squares must stay finite too.
                row, column = np.argwhere(~(np.abs(block) < 1e15))[0]
                raise PhoticError(
                    f"{self._source}: sample {self._frames + row} of channel {column + 1} is "
                    f"{block[row, column]:g}. Every sample must be a measured number."
                )
        self._frames += len(block)
        missing = len(CHANNELS) - self._channels  # Copies stand in for these, with no weight.
        return np.pad(block, ((0, 0), (0, missing)), "edge") if missing else np.ascontiguousarray(block)

    def _survey(self, head: list[np.ndarray], resolution: float) -> int | None:
        """Read ahead, into `head`, until the pulses' direction shows."""
        while (polarity := find_polarity(head[-1], resolution)) is None and len(head) < _SURVEY_BLOCKS:
            if (block := next(self._blocks, None)) is None:
                break
            head.append(self._five_columns(block))
        return polarity

    def _wiring(self, polarity: int, resolution: float) -> Wiring:
        options, zeros = self._options, np.zeros(len(CHANNELS))
        scale = np.asarray(1.0 if options.volts_per_count is None else options.volts_per_count)
        scale = scale * (np.arange(len(CHANNELS)) < self._channels)
        skew = zeros if options.skew_samples is None else np.asarray(options.skew_samples, float)
        rail = INT16_RAIL if self._has_int16_rails else np.inf
        low, high = (-rail, rail) if options.clip_level is None else (options.clip_level,) * 2
        return Wiring(options.rate_hz, scale, zeros, skew, low, high, polarity, resolution)

    def tables(self, threads: int | None = None) -> Iterator[Table]:
        """The particles in order, in one or more tables. While the trigger runs, other threads measure."""
        threads = threads or os.cpu_count() or 1
        if threads == 1:
            yield from map(self._count, itertools.starmap(self._measure, self._pulses()))
            return
        yield from map(self._count, map_on_threads(lambda job: self._measure(*job), self._pulses(), threads))

    def whole_table(self) -> Table:
        """On one thread. Measuring straight into one table saves a copy, but holds every block till then."""
        tables = [
            self._count(self._measure([pulses for batches, _ in jobs for pulses in batches], extractor))
            for extractor, jobs in itertools.groupby(self._pulses(), lambda job: job[1])
        ]
        return concatenate(tables)

    def _pulses(self) -> Iterator[tuple[list[Pulses], FeatureExtractor]]:
        """Each block's pulses, and what measures them."""
        trigger, rail = self._detector.trigger(), np.inf
        extractor = self._detector.extractor(self._matrix, self._options.peak_fraction)
        spans = []
        for block in itertools.chain(self._blocks, [None]):
            if block is not None and not self._has_int16_rails and self._options.clip_level is None:
                known, rail = rail, find_rail(block, self.polarity, rail)
                extractor = extractor if rail == known else self._extractor_with_rail(rail)
            batches = trigger.finish() if block is None else trigger.feed(block, is_urgent=False)
            spans += [pulses.spans for pulses in batches]
            if batches:
                yield batches, extractor
            if len(spans) > 100 or block is None:
                self.tally.add_spans(np.concatenate(spans, dtype=SPAN), self._detector)
                spans = []

    def _extractor_with_rail(self, rail: float) -> FeatureExtractor:
        wiring = replace(self._detector.wiring, clip_low=-rail, clip_high=rail)
        return Detector(wiring, self._options.detection).extractor(self._matrix, self._options.peak_fraction)

    def _measure(self, batches: Sequence[Pulses], extractor: FeatureExtractor) -> Table:
        absent = {1: [*_NEEDS_ALL_FOUR, "f_mean"], 4: ["f_mean"]}.get(self._channels, [])
        return Table(self.schema, measure(batches, extractor, self._model, absent))

    def _count(self, table: Table) -> Table:
        counts = np.bincount(table["label"], minlength=len(self._model.labels)) if self._model else None
        self.tally.add_particles(table["flags"], counts)
        return table


@dataclass(frozen=True)
class Found:
    particles: Table
    pulses: int
    live_s: float
    busy_s: float
    baseline: float
    noise: float
    conditions: Mapping[str, Any]
    looks_swamped: bool
    """The particles left no gaps, so most were missed, and those found are crowds."""


def find_particles(
    samples: np.ndarray,
    rate_hz: float,
    matrix: np.ndarray | AnalyserCalibration | None,
    *,
    model: Classifier | None = None,
    threads: int | None = None,
    **options: Any,
) -> Found:
    """Find and measure the particles in an (n, 5) array of volts or counts: I1, I2, I3, I4 and F.

    `matrix` is A, or a calibration. `options` are the fields of `Options`.
    """
    if matrix is not None and not isinstance(matrix, AnalyserCalibration):
        matrix = AnalyserCalibration(np.asarray(matrix, float))
    frames = as_frames(np.asarray(samples), "The array")
    blocks = (frames[start : start + BLOCK_FRAMES] for start in range(0, len(frames), BLOCK_FRAMES))
    finder = ParticleFinder(blocks, Options(rate_hz, **options), matrix, model)
    is_read_in_place = frames.flags.c_contiguous and frames.shape[1] == len(CHANNELS)
    if threads == 1 and is_read_in_place and frames.dtype in (np.int16, np.float32):
        particles = finder.whole_table()
    else:
        particles = concatenate(list(finder.tables(threads)))
    tally = finder.tally
    totals = (tally.pulses, tally.live_s, tally.busy_s, tally.baseline, tally.noise)
    return Found(particles, *totals, finder.conditions, tally.looks_swamped)
