"""Particles and their features, as a table of anyone's making holds them."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from photic.calibration.beads import BeadCalibration, Counting
from photic.dsp.pulse_names import TRIGGER_CONDITIONS
from photic.errors import PhoticError, first_few
from photic.formats.bundle import check_conditions
from photic.formats.names import name_key
from photic.formats.simulated import cells_say_simulated, declares_simulated
from photic.formats.table import Column, Table, concatenate
from photic.models.grouping import encode, group_rows

MAX_SAMPLES = 20_000
LABEL_COLUMNS = ("sample_label", "given_label", "label", "class", "species")
TEXT_COLUMNS = {name_key(name) for name in (*LABEL_COLUMNS, "sample_name", "model", "calibration", "id")}
_NUMBERING = ("row", "index", "event", "event_id", "particle", "particle_id", "sample", "start_sample", "run")
_NOT_MEASURED = ("time", "timestamp", "date", "flags", "probability", "simulated")
_SAMPLE_COLUMNS = ("sample", "sample_name")
TIMING_COLUMNS = ("start_sample", "n_samples")
_PAUSE_STEPS = 30  # A wait of so many usual ones is a pause or a restart.
_BOOKKEEPING = TEXT_COLUMNS | {name_key(name) for name in (*_NUMBERING, *_NOT_MEASURED)}


@dataclass(frozen=True, eq=False)
class Sample:
    """A recorded sample, or a table's rows of one name."""

    name: str
    number: int = 0
    kind: str = "sample"
    label: str = ""
    counting: Counting | None = None
    per_ml: float = math.nan
    """As the station reckoned it."""
    beads: BeadCalibration | None = None
    """The one that the station used."""
    known_per_ml: float = math.nan
    flags: tuple[str, ...] = ()
    has_true_pulses: bool = True
    """False if the water stood still, or was so dense that the trigger was blinded."""
    attrs: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_swamped(self) -> bool:
        """Its pulses are crowds, not particles."""
        return "lower_bound" in self.flags and not self.has_true_pulses


@dataclass(frozen=True)
class Particles:
    table: Table
    source: str
    sample: Sample
    places: np.ndarray | None = None
    """Each row's number in its file, for messages."""
    place_word: str = "row"
    problems: Mapping[str, PhoticError] = field(default_factory=dict)
    """Why a text file's column could not be read as numbers."""
    spoilt: Sequence[str] = ()
    """Those of `problems` that are mostly numbers."""

    def __len__(self) -> int:
        return len(self.table)

    def find(self, *aliases: str) -> str | None:
        """The table's own spelling of the first of these names that it has."""
        for alias in aliases:
            if alias in self.table.schema:
                return alias
            alike = [name for name in self.table.arrays if name_key(name) == name_key(alias)]
            if len(alike) > 1:
                raise PhoticError(f"{self.source} has more than one column '{alias}'. Rename or remove one.")
            if alike:
                return alike[0]
        return None

    def feature_names(self) -> list[str]:
        """The numeric columns, but for times, numbering and results."""
        columns = [c for c in self.table.schema.columns if name_key(c.name) not in _BOOKKEEPING]
        return [column.name for column in columns if _is_numeric(column) or column.name in self.spoilt]

    def features(self, names: Sequence[str]) -> np.ndarray:
        """As float32, with a column for each name."""
        found = [self.find(name) for name in names]
        if missing := [name for name, own in zip(names, found, strict=True) if own is None]:
            raise PhoticError(
                f"{self.source} lacks the feature{'s' * (len(missing) > 1)} {_listed(missing)}. "
                f"Its features are: {_listed(self.feature_names())}."
            )
        with np.errstate(over="ignore"):
            return np.stack([self._numbers(str(own)) for own in found], dtype=np.float32).T

    def _numbers(self, name: str) -> np.ndarray:
        if not _is_numeric(self.table.schema[name]):
            raise self.problems.get(name, PhoticError(f"{self.source}: '{name}' is not a column of numbers."))
        return self.table[name]

    def texts(self, name: str) -> tuple[list[str], np.ndarray]:
        """A column's distinct values as text, in order of appearance, and each row's index into them."""
        column, values = self.table.schema[name], self.table[name]
        distinct, codes = encode(values)
        spelt = [column.labels[value] if column.labels else _spell(value) for value in distinct.tolist()]
        return spelt, codes

    def true_label_column(self) -> str | None:
        """A `label` beside a `probability` is a model's opinion, not the truth."""
        return self.find(*(name for name in LABEL_COLUMNS if not (name == "label" and self.is_classified)))

    def first_incomplete(self, features: np.ndarray, names: Sequence[str]) -> str:
        """Where the first value that is not finite lies. There must be one."""
        row, column = np.argwhere(~np.isfinite(features))[0]
        return f"{self._place(row)}, column '{names[column]}'"

    def _place(self, row: int) -> str:
        return f"{self.place_word} {row + 1 if self.places is None else self.places[row]}"

    @property
    def is_classified(self) -> bool:
        return bool(self.find("label") and self.find("probability"))

    @property
    def simulated(self) -> bool:
        column = self.find("simulated")
        is_marked = column is not None and cells_say_simulated(np.array(self.texts(column)[0], str))
        return is_marked or declares_simulated(self.table.schema)

    @property
    def conditions(self) -> dict[str, Any]:
        """Those that shape the features. Only Photic's own files know them."""
        agreed: dict[str, Any] = {}
        for stated in self.table.schema.attrs.get("conditions", "{}").split("; "):
            shaping = {k: v for k, v in json.loads(stated).items() if k not in TRIGGER_CONDITIONS}
            check_conditions(agreed, shaping, f"Part of {self.source}")
            agreed |= shaping
        return agreed

    def busy_share(self) -> float:
        """The fraction of the time that a pulse was open. 0 if the table does not show it."""
        if not all(map(self.find, TIMING_COLUMNS)) or len(self) < 2:
            return 0.0
        starts, lengths = (self._numbers(str(self.find(name))) for name in TIMING_COLUMNS)
        steps = np.diff(starts)
        follows = (steps >= lengths[:-1]) & (steps < _PAUSE_STEPS * np.median(steps))
        return float(lengths[:-1][follows].sum() / max(steps[follows].sum(), 1))

    def take(self, rows: np.ndarray | slice, sample: Sample | None = None) -> "Particles":
        places = None if self.places is None else self.places[rows]
        return replace(self, table=self.table.take(rows), sample=sample or self.sample, places=places)

    def without_features(self) -> "Particles":
        """With only what `samples` and `busy_share` need; or else one column, to keep the rows."""
        schema, names = self.table.schema, {*map(self.find, (*_SAMPLE_COLUMNS, *TIMING_COLUMNS))}
        columns = tuple(column for column in schema.columns if column.name in names) or schema.columns[:1]
        return replace(self, table=Table(replace(schema, columns=columns), self.table.arrays))

    def samples(self, notes: list[str]) -> list[tuple[Sample, np.ndarray | slice]]:
        """A table's rows by its `sample` and `sample_name` columns, in order of appearance."""
        whole: list[tuple[Sample, np.ndarray | slice]] = [(self.sample, slice(None))]
        number_column, name_column = map(self.find, _SAMPLE_COLUMNS)
        if (naming := name_column or number_column) is None:
            return whole
        names, codes = self.texts(naming)
        if not any(names):
            return whole
        is_nameless = np.array([not name for name in names])
        nameless = np.flatnonzero(is_nameless[codes])
        if len(nameless) and not name_column:
            raise PhoticError(
                f"{self.source}, {self._place(nameless[0])}: '{naming}' is empty. Fill in every row's."
            )
        numbers = self.texts(number_column or naming)[1]
        if number_column:  # A number that is never named is a station's water between samples.
            codes, nameless = _fill_in_names(codes, numbers, is_nameless[codes])
        if len(nameless):
            notes.append(f"{self.source}: left out {len(nameless):,} rows whose '{naming}' is empty.")
        # A name may be used again, and each station numbers its samples from one.
        keys = encode(codes + len(names) * numbers)[1]
        if keys.max() + 1 == len(self) > 1:  # It only numbers the rows.
            return whole
        if keys.max() >= MAX_SAMPLES:
            raise PhoticError(
                f"{self.source} has over {MAX_SAMPLES:,} samples, the limit. Check its 'sample' column."
            )
        return [(Sample(name), rows) for rows in group_rows(keys) if (name := names[codes[rows[0]]])]


def _fill_in_names(
    codes: np.ndarray, numbers: np.ndarray, is_nameless: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Nameless rows take their number's one name. Also returns those whose number has several."""
    lowest, highest = np.full(numbers.max() + 1, codes.max() + 1), np.full(numbers.max() + 1, -1)
    np.minimum.at(lowest, numbers[~is_nameless], codes[~is_nameless])
    np.maximum.at(highest, numbers[~is_nameless], codes[~is_nameless])
    filled = np.where(is_nameless & (lowest == highest)[numbers], lowest[numbers], codes)
    return filled, np.flatnonzero(is_nameless & (lowest < highest)[numbers])


def describe_incomplete(source: str, incomplete: int, rows: int, first: str) -> str:
    return (
        f"{source}: {incomplete:,} of {rows:,} rows have an empty, NaN or infinite feature (first at {first})"
    )


def _spell(value: Any) -> str:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.15g}"
    return str(value)


def _is_numeric(column: Column) -> bool:
    return column.dtype != "str" and not (column.labels or column.flags or column.axes or column.is_time)


def _listed(names: Sequence[str]) -> str:
    return first_few([f"'{name}'" for name in names], 8) or "none"


def join(pieces: Sequence[Particles]) -> Particles:
    """Pieces of one source, as one."""
    places = [piece.places for piece in pieces if piece.places is not None]
    table = concatenate([piece.table for piece in pieces])
    return replace(pieces[0], table=table, places=np.concatenate(places) if places else None)
