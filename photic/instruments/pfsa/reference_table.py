"""Read a table of microscopy counts or chlorophyll, whose rows are samples, taxa, or pairs of them."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from photic.errors import PhoticError
from photic.formats.label_spelling import label_key
from photic.formats.names import name_key
from photic.formats.text_table import TextTable, read_table
from photic.instruments.pfsa.taxonomy import OTHER_SPECIES, Classes
from photic.models.grouping import encode

CHLOROPHYLL = "chlorophyll"

_SAMPLE = ("sample", "sample_name", "sample_id", "name", "site", "station", "id")
_CLASS = ("class", "species", "phylum", "taxon", "label")
_AMOUNT = (
    "count",
    "cells",
    "cells_per_ml",
    "cells/mL",
    "per_ml",
    "density",
    "abundance",
    "share",
    "percent",
    "%",
)
_UNITS = re.compile(r"\s*[(\[].*|[\s_]*(%|percent|share|(cells)?[\s_]*(/|per)[\s_]*m?l)$", re.IGNORECASE)
_CHLOROPHYLL_KEY = re.compile(r"t?chl(orophyll)?a?([uµμm]g.*)?")
_DENSITY = re.compile(r"(?:/|per)[\s_]*(m?l)(?:it(?:re|er)s?)?(?![a-z])", re.IGNORECASE)


class Amounts(NamedTuple):
    """Of one class, or of chlorophyll."""

    values: np.ndarray
    """A row for each sample."""
    units: str
    """As the table gives them."""

    @property
    def measure(self) -> str:
        """`%`, `ml` or `l`; or nothing, if the units name none of them."""
        if re.search("%|percent", self.units, re.IGNORECASE):
            return "%"
        return density[1].lower() if (density := _DENSITY.search(self.units)) else ""


class Reference(NamedTuple):
    sample_keys: list[str]
    amounts: dict[str, Amounts]


def sample_key(name: str) -> str:
    """Equal whatever the letter case and punctuation, except that 1-12 is not 11-2."""
    return name_key(re.sub(r"(?<=\d)[\s_/:-]+(?=\d)", "+", label_key(name)))


def read_reference(path: Path, algae: Sequence[str], non_algal: Sequence[str], notes: list[str]) -> Reference:
    table = read_table(path, expect=(*_SAMPLE, *_CLASS, *algae))
    taxa = table.find(*_CLASS)
    if taxa and table.find(*_SAMPLE) is None:
        listing = _column_per_sample(table, taxa)
    elif taxa and (amount := table.find(*_AMOUNT)):
        listing = _row_per_pair(table, taxa, amount)
    else:
        return _row_per_sample(table, algae, notes)
    return _sum_taxa(listing, algae, non_algal, notes)


def _row_per_sample(table: TextTable, algae: Sequence[str], notes: list[str]) -> Reference:
    naming = table.require(*_SAMPLE)
    keys = [sample_key(name) for name in table.text(naming).tolist()]
    firsts: dict[str, int] = {}
    if repeated := [row for row, key in enumerate(keys) if key and firsts.setdefault(key, row) != row]:
        raise table.error_at(repeated[0], naming, "has two rows. Keep one, or their mean.")
    classes = {_taxon_key(name): name for name in algae}
    amounts: dict[str, Amounts] = {}
    unused = []
    for column in (name for name in table.names if name != naming):
        name = _class_of(column, classes)
        if name in amounts:
            raise PhoticError(f"{table.source} has two columns for {name}. Remove one.")
        if name is None:
            unused.append(column)
        else:
            amounts[name] = Amounts(_values(table, column), _units(table, column))
    _note_unused(unused, notes)
    return Reference(keys, amounts)


class _Listing(NamedTuple):
    """An entry for each pair of a sample and a taxon."""

    samples: list[str]
    taxa: list[str]
    amounts: Amounts


def _column_per_sample(table: TextTable, taxa: str) -> _Listing:
    samples = [name for name in table.numeric_names() if name != taxa]
    values = np.array([_values(table, sample) for sample in samples]).ravel()
    each = np.repeat(samples, len(table)).tolist()
    return _Listing(each, table.text(taxa).tolist() * len(samples), Amounts(values, "as listed"))


def _row_per_pair(table: TextTable, taxa: str, amount: str) -> _Listing:
    naming = table.require(*_SAMPLE)
    samples, names = table.text(naming), table.text(taxa).tolist()
    if nameless := [row for row in np.flatnonzero(samples == "").tolist() if _is_taxon(names[row])]:
        raise table.error_at(nameless[0], taxa, f"has no '{naming}'. Fill in every row's.")
    return _Listing(samples.tolist(), names, Amounts(_values(table, amount), _units(table, amount)))


def _sum_taxa(
    listing: _Listing, algae: Sequence[str], non_algal: Sequence[str], notes: list[str]
) -> Reference:
    """A taxon that one sample does not list was not seen in it."""
    classes, is_algal = {_taxon_key(name): name for name in algae}, Classes(non_algal=non_algal).is_algal
    class_of = {taxon: _class_of(taxon, classes) for taxon in dict.fromkeys(listing.taxa)}
    others = [taxon for taxon, name in class_of.items() if not name and _is_taxon(taxon) and is_algal(taxon)]
    if others and OTHER_SPECIES in algae:
        class_of |= dict.fromkeys(others, OTHER_SPECIES)
        notes.append(f"These count as {OTHER_SPECIES}: {', '.join(others)}.")
    _note_unused([taxon for taxon, name in class_of.items() if taxon and not name], notes)
    keys = [sample_key(name) for name in listing.samples]
    pairs = Counter(pair for pair in zip(keys, listing.taxa, strict=True) if class_of[pair[1]])
    if repeated := dict.fromkeys(taxon for (_, taxon), count in pairs.items() if count > 1):
        notes.append(f"A sample has several rows for these, which are added up: {', '.join(repeated)}.")
    distinct, rows = encode(np.array(keys, str))
    named, (values, units) = np.array([class_of[taxon] or "" for taxon in listing.taxa], str), listing.amounts
    present = [name for name in (*algae, CHLOROPHYLL) if name in class_of.values()]
    sums = {name: Amounts(np.bincount(rows, np.where(named == name, values, 0)), units) for name in present}
    return Reference(distinct.tolist(), sums)


def _note_unused(names: Sequence[str], notes: list[str]) -> None:
    if names:
        notes.append(f"These name no algal class, and are not compared: {', '.join(names)}.")


def _taxon_key(name: str) -> str:
    return name_key(re.sub(r"\sspp?$", "", label_key(name)))


def _class_of(heading: str, classes: Mapping[str, str]) -> str | None:
    key = _taxon_key(heading) if _taxon_key(heading) in classes else _taxon_key(_UNITS.sub("", heading))
    return classes.get(key, CHLOROPHYLL if _CHLOROPHYLL_KEY.fullmatch(key) else None)


def _is_taxon(name: str) -> bool:
    return not re.match(r"(total|sum)\b|$", name, re.IGNORECASE)


def _units(table: TextTable, column: str) -> str:
    return f"{column} {table.units.get(column, '')}".strip()


def _values(table: TextTable, column: str) -> np.ndarray:
    values = table.numbers(column)
    if len(bad := np.flatnonzero((values < 0) | np.isinf(values))):
        raise table.error_at(bad[0], column, "is negative or infinite. If not measured, leave it empty.")
    return values
