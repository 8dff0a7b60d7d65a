"""The rows that sum up an interval or a sample: counts, health, shares and concentration."""

import enum
import math
from typing import Any, NamedTuple

import numpy as np

from photic.calibration.beads import Counting
from photic.dsp.pulse_names import CHANNELS
from photic.formats.table import TIME, Axis, Column, Schema, Table, View
from photic.models.particles.concentration import total_per_ml
from photic.pipelines.pfsa.assets import Assets
from photic.pipelines.pfsa.measurer import provenance
from photic.pipelines.pfsa.tally import Tally


class Flag(enum.IntFlag):
    """These bits are stored, so new ones go at the end."""

    lower_bound = 1
    no_flow = 2
    not_sample = 4
    partial = 8
    gap = 16
    baseline_lost = 32
    model_changed = 64


class Reference(NamedTuple):
    """The trigger signal's levels in clean water, in volts."""

    baseline: float
    noise: float


_SAYS_NOTHING_OF_THE_WATER = Flag.no_flow | Flag.not_sample | Flag.partial
_SWAMPED_BUSY_SHARE = 0.9
_SWAMPED_NOISE_RATIO = 10
_LIKE_CLEAN_RATIO = 2

_SAMPLE_COLUMNS = (
    Column("sample", "i4", description="its number, which its particles carry"),
    Column("name", "str"),
    Column("kind", "str", description="sample, blank or beads"),
    Column("label", "str", description="what the operator said that it is"),
    Column("known_per_ml", "f8", "1/mL", "the beads' stated concentration"),
    Column("status", "str", description="done, cancelled or failed"),
    Column("particles", "i8", description="the rows of `particles` that carry its number"),
)
_COMMON_COLUMNS = (
    Column("pulses", "i8"),
    Column("live_s", "f8", "s", "time watched, pulses included and gaps left out"),
    Column("busy_s", "f8", "s", "time in which a pulse was open"),
    Column("lost_s", "f8", "s", "time lost to overflows"),
    Column("pulses_per_s", "f8", "1/s", "as counted"),
    Column("rate_per_s", "f8", "1/s", "particles, corrected for dead time and coincidence"),
    Column("live_fraction", "f4", description="of the time, that in which a new pulse could begin"),
    Column("clipped_share", "f4"),
    Column("coincident_share", "f4"),
    Column("baseline", "f8", "V", "of the trigger signal"),
    Column("noise", "f8", "V", "deviation of the filtered trigger signal"),
    Column("baseline_shift", "f4", description="from clean water's, in its noise deviations; shows fouling"),
    Column("noise_ratio", "f4", description="to clean water's"),
    Column("channel_baseline", "f4", "V", axes=(Axis("channel", CHANNELS),)),
)
_FLAGS = Column("flags", "u2", flags=tuple(str(flag.name) for flag in Flag))


class Summaries:
    def __init__(self, assets: Assets) -> None:
        self._model, self._beads = assets.model, assets.beads
        attrs = provenance(assets.settings.conditions(), assets.settings.simulated)
        named = {"calibration": assets.calibration, "model": assets.model, "beads": assets.beads}
        attrs |= {name: asset.id for name, asset in named.items() if asset}
        columns = (*_COMMON_COLUMNS, *self._result_columns(), _FLAGS)
        self.intervals = Schema("intervals", (TIME, *columns), self._views(), attrs, essential=True)
        self.samples = Schema("samples", (TIME, *_SAMPLE_COLUMNS, *columns), attrs=attrs, essential=True)

    def _result_columns(self) -> list[Column]:
        columns = [Column("particles_per_ml", "f8", "1/mL")] if self._beads else []
        if self._model:
            by_class = (Axis("class", self._model.labels),)
            columns += [
                Column("counts", "i8", description="particles given each label", axes=by_class),
                Column("share", "f4", description="corrected for the model's confusion", axes=by_class),
                Column("share_low", "f4", description="90 % interval", axes=by_class),
                Column("share_high", "f4", description="90 % interval", axes=by_class),
                Column("unknown_share", "f4", description="of the particles, those labelled unknown"),
            ]
            if self._beads:
                columns.append(Column("per_ml", "f8", "1/mL", "particles of each class", by_class))
        return columns

    def _views(self) -> tuple[View, ...]:
        views = [View("shares", "Class shares", ("share",))] if self._model else []
        views += [View("series", "Particles per mL", ("particles_per_ml",))] if self._beads else []
        return (*views, View("series", "Particles per second", ("rate_per_s", "pulses_per_s")))

    def row(self, schema: Schema, tally: Tally, reference: Reference | None, **own: Any) -> Table:
        values = _health(tally, reference)
        flags = tally.flags | Flag.gap * (tally.lost_s > 0) | Flag.baseline_lost * (tally.unsettled_s > 0)
        is_water = not flags & _SAYS_NOTHING_OF_THE_WATER and tally.live_s > 0
        counting = Counting(tally.pulses, tally.live_s, tally.busy_s, tally.baseline, tally.noise)
        # The few pulses of a swamped trigger are crowds, so they give neither a rate nor classes.
        is_swamped = self._is_swamped(tally, counting, values["noise_ratio"])
        is_countable = is_water and not is_swamped
        per_ml, is_lower_bound = math.nan, is_swamped
        if self._beads and is_water:
            per_ml, is_lower_bound = total_per_ml(self._beads, counting, is_swamped)
        values |= {
            "rate_per_s": counting.rate_per_s if is_countable else math.nan,
            "particles_per_ml": per_ml,
        }
        values |= self._classes(tally, counting, is_countable)
        flags |= Flag.lower_bound * is_lower_bound
        return Table.of_row(schema, **values, flags=flags, **own)

    def _is_swamped(self, tally: Tally, counting: Counting, noise_ratio: float) -> bool:
        """`noise_ratio` is NaN until clean water has been seen."""
        if tally.looks_swamped and not 1 / _LIKE_CLEAN_RATIO < noise_ratio < _LIKE_CLEAN_RATIO:
            return True
        if noise_ratio > _SWAMPED_NOISE_RATIO or counting.busy_s > _SWAMPED_BUSY_SHARE * counting.live_s:
            return True
        return self._beads is not None and self._beads.is_swamped(counting)

    def _classes(self, tally: Tally, counting: Counting, is_countable: bool) -> dict[str, Any]:
        if not self._model:
            return {}
        counts = tally.counts if len(tally.counts) else np.zeros(len(self._model.labels), np.int64)
        shares = self._model.shares(counts * is_countable, tally.busy_s / tally.live_s if is_countable else 0)
        per_ml = np.full(len(counts), math.nan)
        if self._beads and is_countable:
            per_ml = self._beads.class_per_ml(counting, shares.share)
        return {
            "counts": counts,
            "share": shares.share,
            "share_low": shares.low,
            "share_high": shares.high,
            "unknown_share": _ratio(counts[-1], counts.sum() * is_countable),
            "per_ml": per_ml,
        }


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


def _health(tally: Tally, reference: Reference | None) -> dict[str, Any]:
    clean = reference or Reference(math.nan, math.nan)
    return {
        "pulses": tally.pulses,
        "live_s": tally.live_s,
        "busy_s": tally.busy_s,
        "lost_s": tally.lost_s,
        "pulses_per_s": _ratio(tally.pulses, tally.live_s),
        "live_fraction": _ratio(tally.live_s - tally.busy_s, tally.live_s + tally.lost_s),
        "clipped_share": _ratio(tally.clipped, tally.particles),
        "coincident_share": _ratio(tally.coincident, tally.particles),
        "baseline": tally.baseline,
        "noise": tally.noise,
        "baseline_shift": _ratio(tally.baseline - clean.baseline, clean.noise),
        "noise_ratio": _ratio(tally.noise, clean.noise),
        "channel_baseline": tally.levels_v[2:],
    }
