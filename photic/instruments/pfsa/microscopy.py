"""Compare samples with a table of microscopy counts or chlorophyll."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from photic.errors import PhoticError
from photic.formats.simulated import SIMULATED
from photic.formats.table import Column, Schema, Table, concatenate
from photic.formats.table_layout import name_key
from photic.formats.text_table import TextTable, read_table
from photic.instruments.pfsa.composition import Composition
from photic.instruments.pfsa.taxonomy import OTHER_SPECIES
from photic.models.particles.classifier import Classifier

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
_CHLOROPHYLL = re.compile(r"t?chl(orophyll)?a?([uµμm]g.*)?")
ALGAL_SHARE = "% of the algae"


@dataclass(frozen=True)
class Comparison:
    quantity: str
    """A class, or `chlorophyll`."""
    samples: list[str]
    reference: np.ndarray
    reference_units: str
    measured: np.ndarray
    units: str
    low: np.ndarray
    high: np.ndarray

    @property
    def mean_error(self) -> float:
        """The mean absolute difference, in percentage points. NaN unless both sides are shares."""
        is_comparable = self.units == self.reference_units == ALGAL_SHARE
        return float(np.abs(self.measured - self.reference).mean()) if is_comparable else math.nan

    @property
    def pearson_r(self) -> float:
        """NaN for under three samples, or if either side never varies."""
        if len(self.samples) < 3 or not (np.ptp(self.measured) and np.ptp(self.reference)):
            return math.nan
        return float(np.corrcoef(self.measured, self.reference)[0, 1])


def compare(
    samples: Sequence[Composition], model: Classifier, is_algal: np.ndarray, path: Path, notes: list[str]
) -> list[Comparison]:
    algae = [label for label, is_one in zip(model.labels, is_algal, strict=True) if is_one]
    table = read_table(path, expect=(*_SAMPLE, *_CLASS, *algae))
    listed, amounts = _read(table, algae, notes)
    keys = {key: row for row, key in enumerate(listed)}
    matched = [sample for sample in samples if name_key(sample.given_name) in keys]
    if not matched:
        raise PhoticError(f"{path} names none of the samples: {', '.join(s.name for s in samples[:12])}.")
    if absent := [sample.name for sample in samples if name_key(sample.given_name) not in keys]:
        notes.append(f"{path} has no row for: {', '.join(absent[:12])}{', ...' * (len(absent) > 12)}.")
    if (unlisted := [name for name in algae if name not in amounts]) and len(unlisted) < len(algae):
        notes.append(f"{path} lacks {', '.join(unlisted)}, so its counts cannot be turned into shares.")
    rows = [keys[name_key(sample.given_name)] for sample in matched]
    amounts = {name: (values[rows], units) for name, (values, units) in amounts.items()}
    if holes := [
        s.name for row, s in enumerate(matched) if any(np.isnan(v[row]) for v, _ in amounts.values())
    ]:
        notes.append(
            f"{path}: empty cells of {', '.join(holes[:12])} count as not measured. For none seen, put 0."
        )
    found = [c for c in _comparisons(matched, model, is_algal, amounts) if c.samples]
    if not found:
        raise PhoticError(
            f"{path} has no values to compare. It needs chlorophyll, or columns for {', '.join(algae)}."
        )
    return found


Amounts = dict[str, tuple[np.ndarray, str]]
"""By class or `chlorophyll`: each sample's value, and the units as the table gives them."""


def _read(table: TextTable, algae: Sequence[str], notes: list[str]) -> tuple[list[str], Amounts]:
    """The samples' keys and amounts. The table's rows are samples, taxa, or pairs of them."""
    taxa = table.find(*_CLASS)
    if taxa and table.find(*_SAMPLE) is None:
        samples = [name for name in table.numeric_names() if name != taxa]
        values = np.array([_amounts(table, sample) for sample in samples]).ravel()
        listed = np.repeat(samples, len(table)), np.tile(table.text(taxa), len(samples)), values, "as listed"
    elif taxa and (amount := table.find(*_AMOUNT)):
        listed = table.text(table.require(*_SAMPLE)), table.text(taxa), _amounts(table, amount), amount
    else:
        return _read_wide(table, algae, notes)
    return _sum_taxa(*listed, algae, notes)


def _taxon_key(name: str) -> str:
    return name_key(re.sub(r"\sspp?\.?$", "", name, flags=re.IGNORECASE))


def _read_wide(table: TextTable, algae: Sequence[str], notes: list[str]) -> tuple[list[str], Amounts]:
    naming = table.require(*_SAMPLE)
    keys = [name_key(name) for name in table.text(naming).tolist()]
    firsts: dict[str, int] = {}
    if repeated := [row for row, key in enumerate(keys) if key and firsts.setdefault(key, row) != row]:
        raise table.error_at(repeated[0], naming, "has two rows. Keep one, or their mean.")
    classes = {_taxon_key(name): name for name in algae}
    amounts: Amounts = {}
    unused = []
    for column in (name for name in table.names if name != naming):
        name = _class_of(column, classes)
        if name in amounts:
            raise PhoticError(f"{table.source} has two columns for {name}. Remove one.")
        if name is None:
            unused.append(column)
        else:
            amounts[name] = _amounts(table, column), f"{column} {table.units.get(column, '')}".strip()
    if unused:
        notes.append(f"These name no algal class, and are not compared: {', '.join(unused)}.")
    return keys, amounts


def _sum_taxa(
    samples: np.ndarray,
    taxa: np.ndarray,
    values: np.ndarray,
    units: str,
    algae: Sequence[str],
    notes: list[str],
) -> tuple[list[str], Amounts]:
    """A taxon that one sample does not list was not seen in it."""
    keys, rows = np.unique([name_key(name) for name in samples], return_inverse=True)
    classes = {_taxon_key(name): name for name in algae}
    named = np.array([_class_of(taxon, classes) or _others(taxon, algae) for taxon in taxa], str)
    if len(unused := np.unique(taxa[named == ""])):
        notes.append(f"These name no algal class, and are not compared: {', '.join(unused)}.")
    present = [name for name in (*algae, "chlorophyll") if name in named]
    return keys.tolist(), {
        name: (np.bincount(rows, np.where(named == name, values, 0)), units) for name in present
    }


def _class_of(heading: str, classes: Mapping[str, str]) -> str | None:
    key = _taxon_key(heading) if _taxon_key(heading) in classes else _taxon_key(_UNITS.sub("", heading))
    return classes.get(key, "chlorophyll" if _CHLOROPHYLL.fullmatch(key) else None)


def _others(taxon: str, algae: Sequence[str]) -> str:
    is_taxon = not re.match(r"(total|sum)\b|$", taxon, re.IGNORECASE)
    return OTHER_SPECIES if is_taxon and OTHER_SPECIES in algae else ""


def _amounts(table: TextTable, column: str) -> np.ndarray:
    values = table.numbers(column)
    if len(bad := np.flatnonzero((values < 0) | np.isinf(values))):
        raise table.error_at(bad[0], column, "is negative or infinite. If not measured, leave it empty.")
    return values


def _comparisons(
    samples: Sequence[Composition], model: Classifier, is_algal: np.ndarray, amounts: Amounts
) -> Iterator[Comparison]:
    names = [sample.name for sample in samples]
    classes = [label for label in model.labels if label in amounts]
    is_whole = len(classes) == is_algal.sum() > 1
    total = np.sum([amounts[name][0] for name in classes], axis=0)
    # A lower bound would bend the correlation.
    per_ml = np.array([s.class_per_ml * (np.nan if "lower_bound" in s.flags else 1) for s in samples])
    has_per_ml = np.isfinite(per_ml).any()
    for name in classes:
        (values, units), code = amounts[name], model.labels.index(name)
        shares = 100 * np.array(
            [
                [s.algal_shares.share[code], s.algal_shares.low[code], s.algal_shares.high[code]]
                for s in samples
            ]
        )
        is_density = bool(re.search(r"(/|per)[\s_]*m?l", units, re.IGNORECASE))
        if is_whole:
            yield _paired(
                name,
                names,
                100 * values / np.where(total > 0, total, np.nan),
                ALGAL_SHARE,
                shares,
                ALGAL_SHARE,
            )
        elif re.search("%|percent", units, re.IGNORECASE):
            yield _paired(name, names, values, ALGAL_SHARE, shares, ALGAL_SHARE)
        elif not (is_density and has_per_ml):
            yield _paired(name, names, values, units, shares, ALGAL_SHARE)
        if is_density and has_per_ml:
            yield _paired(name, names, values, units, per_ml[:, [code] * 3], "particles/mL")
    if "chlorophyll" in amounts:
        algae = per_ml if has_per_ml else 100 * np.array([sample.shares.share for sample in samples])
        measured = np.repeat(algae[:, is_algal].sum(axis=1, keepdims=True), 3, axis=1)
        yield _paired(
            "chlorophyll",
            names,
            *amounts["chlorophyll"],
            measured,
            "algae/mL" if has_per_ml else "algae, % of particles",
        )


def _paired(
    quantity: str,
    names: list[str],
    reference: np.ndarray,
    reference_units: str,
    measured: np.ndarray,
    units: str,
) -> Comparison:
    """`measured` has the columns value, low and high. Samples that either side lacks are dropped."""
    rows = np.flatnonzero(np.isfinite(reference) & np.isfinite(measured[:, 0]))
    value, low, high = measured[rows].T
    return Comparison(
        quantity, [names[row] for row in rows], reference[rows], reference_units, value, units, low, high
    )


def comparison_tables(comparisons: Sequence[Comparison], simulated: bool) -> tuple[Table, Table]:
    """The pairs of values, and how well they agree."""
    what = tuple(Column(name, "str") for name in ("quantity", "units", "reference_units"))
    pairs = Schema(
        "comparison", (Column("sample", "str"), *what, Column("measured"), Column("reference"), SIMULATED)
    )
    scores = (Column("samples", "i8"), Column("mean_error"), Column("pearson_r"))
    agreement = Schema("agreement", (*what, *scores, SIMULATED))
    pair_rows, agreement_rows = [], []
    for found in comparisons:
        shared = {column.name: getattr(found, column.name) for column in what} | {"simulated": simulated}
        for name, measured, reference in zip(found.samples, found.measured, found.reference, strict=True):
            pair_rows.append(
                Table.of_row(pairs, sample=name, measured=measured, reference=reference, **shared)
            )
        measures = {
            "samples": len(found.samples),
            "mean_error": found.mean_error,
            "pearson_r": found.pearson_r,
        }
        agreement_rows.append(Table.of_row(agreement, **measures, **shared))
    return concatenate(pair_rows), concatenate(agreement_rows)
