"""Compare samples with a table of microscopy counts or chlorophyll."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from photic.errors import PhoticError, first_few
from photic.formats.simulated import SIMULATED
from photic.formats.table import Column, Schema, Table
from photic.instruments.pfsa.composition import Composition
from photic.instruments.pfsa.reference_table import CHLOROPHYLL, Amounts, read_reference, sample_key
from photic.models.particles.classifier import Classifier
from photic.models.regression_scores import correlation

ALGAL_SHARE = "% of the algae"

_WHAT = tuple(Column(name, "str") for name in ("quantity", "units", "reference_units"))
_PAIRS = Schema(
    "comparison", (Column("sample", "str"), *_WHAT, Column("measured"), Column("reference"), SIMULATED)
)
_AGREEMENT = Schema(
    "agreement", (*_WHAT, Column("samples", "i8"), Column("mean_error"), Column("pearson_r"), SIMULATED)
)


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
        return correlation(self.measured, self.reference) if len(self.samples) >= 3 else math.nan


def compare(
    samples: Sequence[Composition], model: Classifier, is_algal: np.ndarray, path: Path, notes: list[str]
) -> list[Comparison]:
    labels = np.array(model.labels)
    algae = labels[is_algal].tolist()
    keys, amounts = read_reference(path, algae, labels[~is_algal].tolist(), notes)
    row_of = {key: row for row, key in enumerate(keys)}
    matched = [sample for sample in samples if sample_key(sample.given_name) in row_of]
    if not matched:
        raise PhoticError(f"{path} names none of the samples: {_listed(samples)}.")
    if absent := [sample for sample in samples if sample_key(sample.given_name) not in row_of]:
        notes.append(f"{path} has no row for: {_listed(absent)}.")
    rows = [row_of[sample_key(sample.given_name)] for sample in matched]
    amounts = {name: Amounts(values[rows], units) for name, (values, units) in amounts.items()}
    is_whole = _is_whole(amounts, algae, path, notes)
    has_hole = np.isnan([values for values, _ in amounts.values()]).any(axis=0)
    if holes := [matched[row] for row in np.flatnonzero(has_hole)]:
        notes.append(f"{path}: empty cells of {_listed(holes)} count as not measured. For none seen, put 0.")
    found = [c for c in _comparisons(matched, model.labels, is_algal, amounts, is_whole) if c.samples]
    if not found:
        raise PhoticError(
            f"{path} has no values to compare. It needs chlorophyll, or columns for {', '.join(algae)}."
        )
    return found


def _listed(samples: Sequence[Composition]) -> str:
    return first_few([sample.name for sample in samples])


def _is_whole(amounts: Mapping[str, Amounts], algae: Sequence[str], path: Path, notes: list[str]) -> bool:
    """Whether the classes' amounts add up to all the algae."""
    unlisted = [name for name in algae if name not in amounts]
    if 0 < len(unlisted) < len(algae):
        notes.append(f"{path} lacks {', '.join(unlisted)}, so its counts cannot be turned into shares.")
    if unlisted or len(algae) < 2:
        return False
    if len({amounts[name].measure for name in algae} - {""}) > 1:
        notes.append(f"{path} mixes units, so its counts cannot be turned into shares.")
        return False
    return True


def _comparisons(
    samples: Sequence[Composition],
    labels: Sequence[str],
    is_algal: np.ndarray,
    amounts: Mapping[str, Amounts],
    is_whole: bool,
) -> Iterator[Comparison]:
    names = [sample.name for sample in samples]
    classes = {label: amounts[label] for label in labels if label in amounts}
    total = np.sum([listed.values for listed in classes.values()], axis=0)
    shares = 100 * np.array(
        [(s.algal_shares.share, s.algal_shares.low, s.algal_shares.high) for s in samples]
    )
    # A lower bound would bend the correlation.
    per_ml = np.array([s.class_per_ml * (np.nan if "lower_bound" in s.flags else 1) for s in samples])
    has_per_ml = np.isfinite(per_ml).any()
    for name, listed in classes.items():
        code, is_by_volume = labels.index(name), has_per_ml and listed.measure in ("ml", "l")
        share = Amounts(shares[:, :, code], ALGAL_SHARE)
        if is_whole:
            percent = 100 * listed.values / np.where(total > 0, total, np.nan)
            yield _paired(name, names, Amounts(percent, ALGAL_SHARE), share)
        elif listed.measure == "%":
            yield _paired(name, names, Amounts(listed.values, ALGAL_SHARE), share)
        elif not is_by_volume:
            yield _paired(name, names, listed, share)
        if is_by_volume:
            yield _paired(name, names, listed, Amounts(per_ml[:, [code]], "particles/mL"))
    if CHLOROPHYLL in amounts:
        by_label = per_ml if has_per_ml else 100 * np.array([sample.shares.share for sample in samples])
        units = "algae/mL" if has_per_ml else "algae, % of particles"
        algae = Amounts(by_label[:, is_algal].sum(axis=1, keepdims=True), units)
        yield _paired(CHLOROPHYLL, names, amounts[CHLOROPHYLL], algae)


def _paired(quantity: str, names: list[str], reference: Amounts, measured: Amounts) -> Comparison:
    """`measured` has one column, or two more for its interval. Samples that a side lacks are dropped."""
    rows = np.flatnonzero(np.isfinite(reference.values) & np.isfinite(measured.values[:, 0]))
    value, low, high = np.broadcast_to(measured.values[rows], (len(rows), 3)).T
    kept = [names[row] for row in rows]
    return Comparison(
        quantity, kept, reference.values[rows], reference.units, value, measured.units, low, high
    )


def comparison_tables(comparisons: Sequence[Comparison], simulated: bool) -> tuple[Table, Table]:
    """The pairs of values, and how well they agree."""
    sizes = [len(found.samples) for found in comparisons]

    def each(name: str) -> list:
        return [getattr(found, name) for found in comparisons]

    shared = {column.name: each(column.name) for column in _WHAT} | {"simulated": [simulated] * len(sizes)}
    pairs = {name: np.repeat(values, sizes) for name, values in shared.items()}
    pairs |= {name: np.concatenate(each(name)) for name in ("measured", "reference")}
    pairs["sample"] = np.concatenate(each("samples"))
    scores = {"samples": sizes, "mean_error": each("mean_error"), "pearson_r": each("pearson_r")}
    return Table(_PAIRS, pairs), Table(_AGREEMENT, shared | scores)
