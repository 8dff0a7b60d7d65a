"""Particles and their features, from a station's recording or from any table: CSV, FCS or HDF5."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from photic.calibration.beads import BeadCalibration, Counting
from photic.dsp.pulse_names import TRIGGER_CONDITIONS
from photic.errors import PhoticError
from photic.formats.bundle import check_conditions
from photic.formats.simulated import cells_say_simulated, declares_simulated
from photic.formats.table import Column, Schema, Table
from photic.formats.table_layout import name_key

if TYPE_CHECKING:
    from photic.formats.text_table import TextTable

Source = str | Path
"""A table, a station's data folder, or one of its samples, as `FOLDER#NAME`."""

LABEL_COLUMNS = ("sample_label", "given_label", "label", "class", "species")
_TEXT_COLUMNS = {name_key(name) for name in (*LABEL_COLUMNS, "sample_name", "model", "calibration", "id")}
_NUMBERING = ("row", "index", "event", "event_id", "particle", "particle_id", "sample", "start_sample", "run")
_NOT_MEASURED = ("time", "timestamp", "date", "flags", "probability", "simulated")
_PAUSE_STEPS = 30  # A wait of so many usual ones is a pause or a restart.
_BOOKKEEPING = _TEXT_COLUMNS | {name_key(name) for name in (*_NUMBERING, *_NOT_MEASURED)}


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
    lines: np.ndarray | None = None
    """Each row's line in a text file."""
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

    def text(self, name: str) -> np.ndarray:
        column, values = self.table.schema[name], self.table[name]
        if column.labels:
            return np.array(column.labels)[values]
        if column.dtype == "str":
            return values
        distinct, codes = np.unique(values, return_inverse=True)
        spelt = [f"{value:.15g}" if isinstance(value, float) else str(value) for value in distinct.tolist()]
        return np.array(["" if text == "nan" else text for text in spelt], str)[codes]

    def true_label_column(self) -> str | None:
        """A `label` beside a `probability` is a model's opinion, not the truth."""
        return self.find(*(name for name in LABEL_COLUMNS if not (name == "label" and self.is_classified)))

    def describe_incomplete(self, features: np.ndarray, names: Sequence[str]) -> str:
        """Where the values that are not finite lie. There must be some."""
        is_bad = ~np.isfinite(features)
        row, column = np.argwhere(is_bad)[0]
        return (
            f"{self.source}: {is_bad.any(axis=1).sum():,} of {len(self):,} rows have an empty, NaN or "
            f"infinite feature (first at {self._place(row)}, column '{names[column]}')"
        )

    def _place(self, row: int) -> str:
        return f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"

    @property
    def is_classified(self) -> bool:
        return bool(self.find("label") and self.find("probability"))

    @property
    def simulated(self) -> bool:
        column = self.find("simulated")
        is_marked = column is not None and cells_say_simulated(self.text(column))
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
        if not (self.find("start_sample") and self.find("n_samples")) or len(self) < 2:
            return 0.0
        starts, lengths = (self._numbers(str(self.find(name))) for name in ("start_sample", "n_samples"))
        steps = np.diff(starts)
        follows = (steps >= lengths[:-1]) & (steps < _PAUSE_STEPS * np.median(steps))
        return float(lengths[:-1][follows].sum() / max(steps[follows].sum(), 1))

    def take(self, rows: np.ndarray, sample: Sample) -> "Particles":
        lines = None if self.lines is None else self.lines[rows]
        return replace(self, table=self.table.take(rows), sample=sample, lines=lines)

    def by_sample(self) -> Iterator["Particles"]:
        """A table's rows by its `sample` or `sample_name` column, in order of appearance."""
        keys, names = self.find("sample", "sample_name"), self.find("sample_name", "sample")
        if keys is None or names is None or not (texts := self.text(names)).astype(bool).any():
            yield self
            return
        if self.find("sample_name") is None and len(nameless := np.flatnonzero(texts == "")):
            raise PhoticError(
                f"{self.source}, {self._place(nameless[0])}: '{names}' is empty. Fill in every row's."
            )
        _, firsts, codes, counts = np.unique(self.text(keys), True, True, True)
        if len(counts) == len(self) > 1:  # It only numbers the rows.
            yield self
            return
        groups = np.split(np.argsort(codes, kind="stable"), counts.cumsum()[:-1])
        for rows in (groups[code] for code in np.argsort(firsts)):
            if texts[rows[0]]:  # The rest passed between samples.
                yield self.take(rows, Sample(str(texts[rows[0]])))


def _is_numeric(column: Column) -> bool:
    return column.dtype != "str" and not (column.labels or column.flags or column.axes or column.is_time)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f"'{name}'" for name in names[:8]) + ", ..." * (len(names) > 8) or "none"


def locate(source: Source) -> tuple[Path, str | None]:
    """The file or folder, and the name of the sample that is wanted from it."""
    text = str(source)
    for position, character in enumerate(text):
        if character == "#" and not Path(text).exists() and Path(text[:position]).is_dir():
            return Path(text[:position]), text[position + 1 :]
    return Path(text), None


def read_table_file(path: Path, expect: Sequence[str] = ()) -> Particles:
    """`expect` names columns that help to find a text file's header."""
    if path.suffix.lower() == ".fcs":
        from photic.formats.fcs import read_fcs

        return Particles(read_fcs(path), str(path), Sample(path.stem))
    if path.suffix.lower() in (".h5", ".hdf5"):
        from photic.formats.hdf5 import read_hdf5

        return Particles(read_hdf5(path), str(path), Sample(path.stem))
    return _read_text_file(path, expect)


def _read_text_file(path: Path, expect: Sequence[str]) -> Particles:
    from photic.formats.text_table import read_table

    text = read_table(path, expect=expect)
    arrays, problems = {}, {}
    for name in text.names:
        try:
            arrays[name] = _read_column(text, name)
        except PhoticError as problem:
            arrays[name], problems[name] = text.text(name), problem
    if not len(text) or not arrays:
        raise PhoticError(f"{path} has no rows of particles.")
    columns = (Column(name, "str" if a.dtype.kind == "U" else a.dtype.str[1:]) for name, a in arrays.items())
    spoilt = [name for name in text.numeric_names() if name in problems] if problems else []
    table = Table(Schema("particles", tuple(columns)), arrays)
    return Particles(table, str(path), Sample(path.stem), text.lines, problems, spoilt)


def _read_column(text: "TextTable", name: str) -> np.ndarray:
    """An empty column, as for notes, is text. Whole numbers stay whole when they are written out again."""
    if name_key(name) in _TEXT_COLUMNS:
        return text.text(name)
    values = text.numbers(name)
    if np.isnan(values).all() and (text.text(name) == "").all():
        return text.text(name)
    is_whole = np.all(np.abs(values) < 2**53) and np.all(values == np.round(values))
    return values.astype(np.int64) if is_whole else values
