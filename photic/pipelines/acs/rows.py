"""Rows between stages: plain arrays by name, which can be stored as they are."""

from collections.abc import Sequence

import numpy as np

from photic.dsp.acs_spectra import trimmed_moments
from photic.pipelines.acs.flags import KEPT_IN_BINS

Rows = dict[str, np.ndarray]
"""Always with `time`; or empty, for no rows."""

SECOND_NS = 1_000_000_000
_AVERAGED = ("temperature", "salinity", "sea_temperature", "latitude", "depth", "residual_temperature")
_SPECTRA = ("a", "c", "uncorrected_a")
BINNED = ("time", "flags", "longitude", *_AVERAGED, *_SPECTRA)


def size(rows: Rows) -> int:
    return len(rows["time"]) if rows else 0


def take(rows: Rows, which: slice | np.ndarray) -> Rows:
    return {name: values[which] for name, values in rows.items()}


def join(parts: Sequence[Rows]) -> Rows:
    parts = [part for part in parts if size(part)]
    if len(parts) < 2:
        return dict(parts[0]) if parts else {}
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def run_edges(keys: np.ndarray) -> np.ndarray:
    """Where each run of equal keys starts, and where the last ends."""
    return np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1, [len(keys)]])


def wrap_degrees(degrees: np.ndarray) -> np.ndarray:
    return degrees - 360 * np.rint(degrees / 360)


def reduce_runs(rows: Rows, edges: np.ndarray) -> Rows:
    """A bin for each run of rows. Spectra give a trimmed mean and `<name>_sd`, and the rest a mean."""
    rows = take(rows, slice(edges[-1]))
    starts, counts = edges[:-1], np.diff(edges)

    def mean(values: np.ndarray) -> np.ndarray:
        is_known = ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            total = np.add.reduceat(np.where(is_known, values, 0), starts, dtype=float)
            return total / np.add.reduceat(is_known, starts, dtype=int)

    first_ns, meridian = rows["time"][starts], np.fmax.reduceat(rows["longitude"], starts)
    bins = {name: mean(rows[name]) for name in _AVERAGED}
    bins["count"] = counts
    bins["time"] = first_ns + np.add.reduceat(rows["time"] - first_ns.repeat(counts), starts) // counts
    bins["longitude"] = wrap_degrees(
        meridian + mean(wrap_degrees(rows["longitude"] - meridian.repeat(counts)))
    )
    bins["flags"] = np.bitwise_or.reduceat(rows["flags"], starts) & KEPT_IN_BINS
    for name in _SPECTRA:
        bins[name], bins[f"{name}_sd"] = trimmed_moments(rows[name], edges)
    return bins
