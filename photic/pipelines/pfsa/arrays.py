"""Particles from samples that are already recorded, in an array or in a stream of blocks."""

from __future__ import annotations

import itertools
import math
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from photic.calibration.analyser import AnalyserCalibration, check_matrix
from photic.dsp.pulse_features import FeatureExtractor
from photic.dsp.pulse_names import CHANNEL_COUNT, CHANNELS, FEATURE_NAMES
from photic.dsp.pulse_scan import SPAN
from photic.dsp.pulse_trigger import Pulses
from photic.errors import PhoticError, UsageError
from photic.formats.signals import Signal, array_signal
from photic.formats.table import Schema, Table, concatenate
from photic.pipelines.pfsa.detection import (
    PEAK_FRACTION,
    Detection,
    Detector,
    Wiring,
    stated_polarity,
)
from photic.pipelines.pfsa.frames import checked_frames, is_ready
from photic.pipelines.pfsa.measurer import accept_model, measure, particle_columns, provenance
from photic.pipelines.pfsa.survey import (
    INT16_RAIL,
    find_count_step,
    find_polarity,
    find_rail,
    find_resolution,
)
from photic.pipelines.pfsa.tally import Tally
from photic.progress import Progress, no_progress
from photic.threads import core_count, map_on_threads, one_ahead

if TYPE_CHECKING:
    from photic.models.particles.classifier import Classifier

_SURVEY_BLOCKS = 4
_MOST_THREADS = 4  # One trigger keeps no more busy, and each holds a block.
_TALLY_EVERY = 100  # Batches of spans, since adding any number of them takes about as long.
_ABSENT_FEATURES = {
    1: [name for name in FEATURE_NAMES if not name.startswith("i_")],
    4: ["f_mean"],
    5: [],
}
"""By the number of channels recorded."""

_Block = tuple[np.ndarray, FeatureExtractor]
_Job = tuple[list[Pulses], FeatureExtractor]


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
        if scale.size not in (1, CHANNEL_COUNT) or not np.all((scale > 0) & np.isfinite(scale)):
            raise UsageError("Volts per count must be one positive number, or five.")
        skew = np.zeros(CHANNEL_COUNT) if self.skew_samples is None else np.asarray(self.skew_samples, float)
        if skew.shape != (CHANNEL_COUNT,) or not np.all(np.abs(skew) <= 1):
            raise UsageError("The skew must be five numbers, none of them more than one sample.")


class ParticleFinder:
    """One pass over one recording. A `Tally` of it builds up as `tables` is read."""

    def __init__(
        self,
        signal: Signal,
        options: Options,
        calibration: AnalyserCalibration | None,
        model: Classifier | None = None,
    ) -> None:
        """The signal has 5 channels, or 4 (no F), or 1 (intensity alone, which needs no calibration)."""
        self._signal, self._options, self._channels = signal, options, len(signal.channels)
        self._matrix = self._take_matrix(calibration)
        self._blocks = checked_frames(signal)
        first = next(self._blocks, None)
        if first is None:
            raise PhoticError(f"{signal.source} holds no samples.")
        self._blocks = _after([first], self._blocks)
        self._has_int16_rails = first.dtype == np.int16
        resolution = find_count_step(first) if signal.is_counts else find_resolution(first)
        # A bare matrix may be of either sign, so only a measured one overrules the samples.
        is_measured = bool(calibration and (calibration.measurements or calibration.simulated))
        self.polarity, self.is_polarity_doubtful = self._settle_polarity(
            calibration.polarity if calibration else 1, is_measured, resolution
        )
        if options.clip_level is not None:
            _check_clip_level(options.clip_level, first, self.polarity)
        self._detector = Detector(self._wiring(self.polarity, resolution), options.detection)
        units = "counts" if signal.is_counts and options.volts_per_count is None else "V"
        self.conditions = options.detection.conditions(options.rate_hz, options.peak_fraction, units)
        self._model = accept_model(model, self.conditions, options.simulated) if model else None
        columns = particle_columns(units, calibration.id if calibration else "", self._model)
        self.schema = Schema("particles", columns, attrs=provenance(self.conditions, options.simulated))
        self.tally = Tally()

    def _take_matrix(self, calibration: AnalyserCalibration | None) -> np.ndarray:
        if self._channels not in _ABSENT_FEATURES:
            raise PhoticError(
                f"{self._signal.source} has {self._channels} channels, not 5 ({', '.join(CHANNELS)}), 4 or 1."
            )
        if self._channels == 1:
            return np.diag([1.0, 0, 0, 0])
        if calibration is None:
            raise UsageError(
                "Polarization needs the matrix A. Give --calibration, or one channel with --channels."
            )
        calibration.check({}, simulated=self._options.simulated)
        return calibration.upright_matrix

    def _settle_polarity(self, calibrated: int, is_measured: bool, resolution: float) -> tuple[int, bool]:
        """The pulses' direction, and whether the samples give reason to doubt it."""
        if stated := stated_polarity(self._options.detection):
            return stated, False
        shown = self._survey(resolution)
        if is_measured:
            return calibrated, shown == -calibrated
        return shown or calibrated, shown is None

    def _survey(self, resolution: float) -> int | None:
        """Look ahead until the pulses' direction shows."""
        head, polarity = [], None
        for block in itertools.islice(self._blocks, _SURVEY_BLOCKS):
            head.append(block)
            if polarity := find_polarity(block, resolution):
                break
        self._blocks = _after(head, self._blocks)
        return polarity

    def _wiring(self, polarity: int, resolution: float) -> Wiring:
        options, zeros = self._options, np.zeros(CHANNEL_COUNT)
        scale = np.asarray(1.0 if options.volts_per_count is None else options.volts_per_count)
        scale = scale * (np.arange(CHANNEL_COUNT) < self._channels)
        skew = zeros if options.skew_samples is None else np.asarray(options.skew_samples, float)
        rail = INT16_RAIL if self._has_int16_rails else np.inf
        low, high = (-rail, rail) if options.clip_level is None else (options.clip_level,) * 2
        return Wiring(options.rate_hz, scale, zeros, skew, low, high, polarity, resolution)

    def tables(
        self, threads: int | None = None, progress: Progress = no_progress
    ) -> Generator[Table, None, None]:
        """The particles in order, in one or more tables. While the trigger runs, others read and measure."""
        threads = threads or min(core_count(), _MOST_THREADS)
        if threads == 1:
            yield from map(self._count, map(self._measure, self._pulses(self._read(), progress)))
            return
        with (
            closing(one_ahead(self._read())) as blocks,
            closing(map_on_threads(self._measure, self._pulses(blocks, progress), threads)) as tables,
        ):
            yield from map(self._count, tables)

    def whole_table(self) -> Table:
        """On one thread. Measuring straight into one table saves a copy, but holds every block till then."""
        tables = [
            self._count(self._measure(([pulses for batches, _ in jobs for pulses in batches], extractor)))
            for extractor, jobs in itertools.groupby(self._pulses(self._read()), lambda job: job[1])
        ]
        return concatenate(tables)

    def _read(self) -> Iterator[_Block]:
        """Each block, and what measures it: the level at which samples clip may only show part of the way."""
        wiring = self._detector.wiring
        extractor, rail = self._extractor(wiring), np.inf
        for block in self._blocks:
            if not self._has_int16_rails and self._options.clip_level is None:
                known, rail = rail, find_rail(block, self.polarity, rail)
                if rail != known:
                    extractor = self._extractor(replace(wiring, clip_low=-rail, clip_high=rail))
            yield block, extractor

    def _extractor(self, wiring: Wiring) -> FeatureExtractor:
        return Detector(wiring, self._options.detection).extractor(self._matrix, self._options.peak_fraction)

    def _pulses(self, blocks: Iterator[_Block], progress: Progress = no_progress) -> Iterator[_Job]:
        trigger = self._detector.trigger()
        spans: list[np.ndarray] = []
        for block, extractor in blocks:
            if len(spans) > _TALLY_EVERY:
                self.tally.add_spans(np.concatenate(spans, dtype=SPAN), self._detector)
                spans.clear()
            if batches := trigger.feed(block, is_urgent=False):
                spans += [pulses.spans for pulses in batches]
                yield batches, extractor
            progress(trigger.end, max(trigger.end, self._signal.frames))
        batches = trigger.finish()
        spans += [pulses.spans for pulses in batches]
        self.tally.add_spans(np.concatenate(spans, dtype=SPAN), self._detector)
        yield batches, extractor

    def _measure(self, job: _Job) -> Table:
        return Table(self.schema, measure(*job, self._model, _ABSENT_FEATURES[self._channels]))

    def _count(self, table: Table) -> Table:
        counts = np.bincount(table["label"], minlength=len(self._model.labels)) if self._model else None
        self.tally.add_particles(table["flags"], counts)
        return table


def _check_clip_level(level: float, block: np.ndarray, polarity: int) -> None:
    if not (block.min() <= level if polarity > 0 else block.max() >= level):
        direction, limit = ("up", "upper") if polarity > 0 else ("down", "lower")
        raise UsageError(
            f"The baseline is past the clipping level of {level:g}. Pulses go {direction}, so give the "
            f"{limit} limit, in the samples' own units."
        )


def _after(head: list[np.ndarray], rest: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
    """Unlike `itertools.chain`, this lets go of each block of `head` as it passes."""
    while head:
        yield head.pop(0)
    yield from rest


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
        check_matrix(matrix.matrix, "The calibration")
    samples = np.asarray(samples)
    finder = ParticleFinder(array_signal(samples), Options(rate_hz, **options), matrix, model)
    if threads == 1 and is_ready(samples):
        particles = finder.whole_table()
    else:
        particles = concatenate(list(finder.tables(threads)))
    tally = finder.tally
    totals = (tally.pulses, tally.live_s, tally.busy_s, tally.baseline, tally.noise)
    return Found(particles, *totals, finder.conditions, tally.looks_swamped)
