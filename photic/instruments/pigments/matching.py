"""Pair spectra with the HPLC samples of the same water."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from photic.errors import PhoticError
from photic.formats.table import NO_TIME
from photic.instruments.pigments.samples import Samples
from photic.models.pigments import hplc
from photic.models.pigments.choices import Quantity
from photic.models.pigments.training import MatchUps, check_units

_DAY_NS = 86_400 * 10**9
_KM_PER_DEGREE = 111.2
_OUTSIDE = 2.0  # As a share of the window.


@dataclass(frozen=True)
class Window:
    """How far a spectrum may be from an HPLC sample, where no id pairs them."""

    minutes: float = 30.0
    depth_m: float = 2.0
    distance_km: float = 5.0


def _keys(labels: np.ndarray) -> np.ndarray:
    return np.char.lower(labels)


def _average_replicates(samples: Samples, labels: Iterable[np.ndarray]) -> Samples:
    """Rows that agree in all the labels are filters of one sample."""
    codes = [np.unique(_keys(v) if v.dtype.kind == "U" else v, return_inverse=True)[1] for v in labels]
    _, first, sample = np.unique(np.array(codes), axis=1, return_index=True, return_inverse=True)
    order = np.argsort(first)
    means = {}
    for name, values in samples.pigments.items():
        counts = np.bincount(sample, np.isfinite(values))
        means[name] = (np.bincount(sample, np.nan_to_num(values)) / np.where(counts, counts, np.nan))[order]
    about = {name: values[first[order]] for name, values in samples.about.items()}
    return replace(samples, rows=len(first), absorption={}, pigments=means, about=about)


def _labels(samples: Samples) -> dict[str, np.ndarray]:
    """What replicates have in common, as text that is empty where it is unknown."""
    labels: dict[str, np.ndarray] = {
        name: _keys(samples.about[name]) for name in ("id", "cruise", "station") if name in samples.about
    }
    if "time" in samples.about:
        times_ns = samples.about["time"]
        labels["day"] = np.where(times_ns == NO_TIME, "", (times_ns // _DAY_NS).astype(str))
    return labels


def _names(samples: Samples, parts: Sequence[str]) -> np.ndarray:
    """Those labels of each row, joined. A row without an id has no name."""
    labels = _labels(samples)
    names = ["\n".join(row) for row in zip(*(labels[part].tolist() for part in parts), strict=True)]
    return np.where(labels["id"] == "", "", np.array(names, str))


def _reused_id(samples: Samples, parts: Sequence[str], depth_m: float) -> str | None:
    """An id under which, for all those parts tell, lie samples of different water."""
    names = _names(samples, parts)
    _, first, group = np.unique(names, return_index=True, return_inverse=True)
    leader = first[group]
    differs = [(own != own[leader]) & (own != "") & (own[leader] != "") for own in _labels(samples).values()]
    if "depth" in samples.about:
        differs.append(np.abs(samples.about["depth"] - samples.about["depth"][leader]) > depth_m)
    return next(iter(samples.about["id"][np.any(differs, axis=0) & (names != "")]), None)


def _naming(spectra: Samples, bottles: Samples, window: Window) -> Sequence[str] | None:
    """The fewest labels that name one sample in both files. Many cruises start again from S1."""
    shared = _labels(spectra).keys() & _labels(bottles).keys()
    for parts in (["id"], ["id", "cruise"], ["id", "day"], ["id", "cruise", "day"]):
        if shared >= set(parts) and not (
            _reused_id(bottles, parts, 0) or _reused_id(spectra, parts, window.depth_m)
        ):
            return parts
    return None


def _by_name(spectra: Samples, bottles: Samples, parts: Sequence[str]) -> np.ndarray:
    """For each spectrum, its HPLC sample, or -1."""
    places = {name: place for place, name in enumerate(_names(bottles, parts)) if name}
    return np.array([places.get(name, -1) for name in _names(spectra, parts)])


def _ids_are_coincidence(
    spectra: Samples, rows: np.ndarray, bottles: Samples, bottle_rows: np.ndarray
) -> bool:
    """Two files may both number their rows from 1, and such ids pair nothing."""
    if not ("time" in spectra.about and "time" in bottles.about):
        return False
    apart_ns = np.abs(spectra.about["time"][rows].astype(float) - bottles.about["time"][bottle_rows])
    is_dated = (spectra.about["time"][rows] != NO_TIME) & (bottles.about["time"][bottle_rows] != NO_TIME)
    is_numbered = np.array_equal(spectra.about["id"], replace(spectra, about={}).ids)
    return is_numbered or bool(np.mean(is_dated & (apart_ns > 2 * _DAY_NS)) > 0.5)


def _separations(
    spectra: Samples, rows: np.ndarray, bottles: Samples, bottle: int, window: Window
) -> list[np.ndarray]:
    """In each respect that both sides know, as shares of the window."""
    shared = spectra.about.keys() & bottles.about.keys()

    def difference(name: str) -> np.ndarray:
        return spectra.about[name][rows] - bottles.about[name][bottle]

    separations = []
    if spectra.has_time_of_day and bottles.has_time_of_day:
        separations.append(difference("time") / 60e9 / window.minutes)
    if {"latitude", "longitude"} <= shared:
        east_deg = (difference("longitude") + 180) % 360 - 180
        east_deg *= np.cos(np.radians(bottles.about["latitude"][bottle]))
        separations.append(np.hypot(difference("latitude"), east_deg) * _KM_PER_DEGREE / window.distance_km)
    elif "station" in shared and not separations:
        is_elsewhere = _keys(spectra.about["station"][rows]) != bottles.about["station"][bottle].lower()
        separations.append(np.where(is_elsewhere, _OUTSIDE, 0.0))
    if not separations and len(rows):
        spectrum_times = len(np.unique(spectra.about["time"][rows]))
        if spectrum_times > 1 or _same_day(bottles, bottle) > 1:
            raise PhoticError(
                f"Dates alone cannot pair {bottles.source} with {spectra.source}: one day has several "
                "samples. Give both an id, a time of day, a position or a station."
            )
    return [*separations, difference("depth") / window.depth_m] if "depth" in shared else separations


def _same_day(bottles: Samples, bottle: int) -> int:
    """How many samples share this one's date and depth."""
    alike = [bottles.about[n] == bottles.about[n][bottle] for n in ("time", "depth") if n in bottles.about]
    return int(np.all(alike, axis=0).sum())


def _by_time(spectra: Samples, bottles: Samples, window: Window) -> np.ndarray:
    """For each HPLC sample, the nearest spectrum within the window, or -1."""
    is_timed = spectra.has_time_of_day and bottles.has_time_of_day
    if is_timed and spectra.is_utc != bottles.is_utc:
        local = bottles if spectra.is_utc else spectra
        raise PhoticError(f"The times in {local.source} have no zone. Give --timezone, such as UTC.")
    order = np.argsort(spectra.about["time"], kind="stable")
    order = order[~spectra.has_failed[order]]
    times_ns, nearest = spectra.about["time"][order], np.full(bottles.rows, -1)
    reach_ns = int(window.minutes * 60e9)
    for bottle in np.flatnonzero(bottles.about["time"] != NO_TIME).tolist():
        time_ns = int(bottles.about["time"][bottle])
        midnight_ns = time_ns - time_ns % _DAY_NS
        span = (
            (time_ns - reach_ns, time_ns + reach_ns + 1) if is_timed else (midnight_ns, midnight_ns + _DAY_NS)
        )
        rows = order[slice(*np.searchsorted(times_ns, span))]
        separations = np.abs([np.zeros(len(rows)), *_separations(spectra, rows, bottles, bottle, window)])
        # What one row does not know cannot rule it out, but it loses to a row that is known to be near.
        separations = np.nan_to_num(separations, nan=1.0)
        cost = np.where((separations <= 1).all(axis=0), (separations**2).sum(axis=0), np.inf)
        if np.isfinite(cost).any():
            nearest[bottle] = rows[cost.argmin()]
    return nearest


def _pair(spectra: Samples, bottles: Samples, window: Window) -> tuple[Samples, np.ndarray, np.ndarray, str]:
    """The distinct HPLC samples, the paired rows of each side, and what paired them."""
    parts = _naming(spectra, bottles, window)
    if parts:
        named = _average_replicates(bottles, [_names(bottles, parts)])
        found = _by_name(spectra, named, parts)
        rows = np.flatnonzero(found >= 0)
        if len(rows) and not _ids_are_coincidence(spectra, rows, named, found[rows]):
            return named, rows, found[rows], " and ".join(parts)
    if "time" in spectra.about and "time" in bottles.about:
        whereabouts = ("time", "station", "depth", "latitude", "longitude")
        placed = _average_replicates(bottles, [bottles.about[n] for n in whereabouts if n in bottles.about])
        found = _by_time(spectra, placed, window)
        if (found >= 0).any():
            return placed, found[found >= 0], np.flatnonzero(found >= 0), "time and place"
    elif not parts and "id" in spectra.about and "id" in bottles.about:
        reused = _reused_id(bottles, ["id"], 0) or _reused_id(spectra, ["id"], window.depth_m)
        raise PhoticError(
            f"The id '{reused}' stands for several samples in {bottles.source} or {spectra.source}. "
            "Give each sample its own id, or give both files times and depths."
        )
    raise PhoticError(
        f"No row of {bottles.source} has the id of a spectrum in {spectra.source}, or is within "
        f"{window.minutes:g} minutes, {window.depth_m:g} m of depth and {window.distance_km:g} km of one."
    )


def match(
    spectra: Samples, bottles: Samples | None, kinds: Sequence[Quantity], window: Window
) -> tuple[MatchUps, list[str]]:
    """The match-ups, and notes on how they were made. Without `bottles`, each row has its own pigments."""
    notes = []
    if failed := spectra.has_failed.sum():
        notes.append(f"{failed} spectra failed quality control (qc 4 or 9), and are not used.")
    chosen, rows = spectra.spectra(*kinds), np.arange(spectra.rows)
    if "tchla" not in (bottles or spectra).pigments:
        remedy = "" if bottles else " If the pigments are in another file, give --hplc."
        raise PhoticError(f"{(bottles or spectra).source} has no column tchla or Tot_Chl_a.{remedy}")
    if bottles is None:
        bottles, bottle_rows = spectra, rows
    else:
        bottles, rows, bottle_rows, key = _pair(spectra, bottles, window)
        notes.append(f"{len(set(bottle_rows))} of {bottles.rows} HPLC samples have a spectrum, by {key}.")
    is_sound = ~spectra.has_failed[rows]
    rows, bottle_rows = rows[is_sound], bottle_rows[is_sound]
    about = {name: values[rows] for name, values in spectra.about.items()}
    about |= {name: values[bottle_rows] for name, values in bottles.about.items()}
    match_ups = MatchUps(
        chosen.take(rows),
        hplc.with_sums({name: values[bottle_rows] for name, values in bottles.pigments.items()}),
        about.get("id", (bottle_rows + 1).astype(str)),
        _keys(about["cruise"]) if "cruise" in about else None,
        about["time"].view("M8[ns]").astype("M8[D]") if "time" in about else None,
        {other.quantity: other.take(rows) for other in spectra.absorption.values() if other is not chosen},
        simulated=spectra.simulated or bottles.simulated,
    )
    has_chlorophyll = match_ups.pigments["tchla"] > 0
    if lacking := np.sum(~has_chlorophyll):
        notes.append(f"{lacking} rows have no chlorophyll above zero, and are left out.")
    if absent := [name for name in hplc.PIGMENTS if name not in match_ups.pigments]:
        notes.append(f"No column was found for {', '.join(absent)}.")
    match_ups = match_ups.take(has_chlorophyll)
    if not len(match_ups):
        raise PhoticError(f"No sound spectrum has a chlorophyll value above zero in {bottles.source}.")
    check_units(match_ups)
    return match_ups, notes
