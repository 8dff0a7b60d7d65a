"""The samples, blanks and bead runs in a station's data folder, and their particles."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from photic.calibration.beads import BeadCalibration, Counting, load_beads
from photic.errors import PhoticError
from photic.formats.table import Schema, Table, unify
from photic.instruments.pfsa.particles import Particles, Sample
from photic.instruments.results import (
    find_stores,
    read_parts,
    read_results,
    read_schemas,
    table_of,
    with_provenance,
)
from photic.progress import Progress, no_progress


class Recording:
    """It can be read while the station runs."""

    def __init__(self, folder: Path, wanted: str | None = None) -> None:
        """`wanted` is a sample's name or number. Without it, samples that were cut short are left out."""
        self._folder = folder
        stores = find_stores(folder)
        if "pfsa" not in stores and len(stores) > 1:
            raise PhoticError(
                f"{folder} holds several instruments: {', '.join(stores)}. Name the PFSA's folder."
            )
        self._store = stores.get("pfsa") or next(iter(stores.values()))
        tables = [part.table for part in read_parts(self._store, "samples")]
        beads = {found.id: found for found in _bead_calibrations(self._store.assets())}
        found = [
            (_sample(table, row, beads), table["status"][row])
            for table in tables
            for row in range(len(table))
        ]
        self.has_samples = bool(found)
        self.cut_short = [sample for sample, status in found if status != "done" and wanted is None]
        self.samples = [sample for sample, status in found if status == "done"]
        if wanted is not None:
            self.samples = self._choose(wanted, [sample for sample, _ in found])

    def _choose(self, wanted: str, every: Sequence[Sample]) -> list[Sample]:
        def named(samples: Sequence[Sample]) -> list[Sample]:
            return [sample for sample in samples if sample.name.casefold() == wanted.casefold()]

        if chosen := named(self.samples) or named(every) or [s for s in every if str(s.number) == wanted]:
            return chosen
        names = ", ".join(dict.fromkeys(sample.name for sample in every)) or "none"
        raise PhoticError(f"{self._folder} has no sample '{wanted}'. Its samples are: {names}.")

    def schema(self) -> Schema:
        """One that holds all its particles."""
        if not (schemas := read_schemas(self._store, "particles")):
            raise PhoticError(f"{self._folder} holds no particles.")
        return with_provenance(unify(schemas))

    def every_particle(self, progress: Progress = no_progress) -> Iterator[Particles]:
        """In bounded pieces, whether or not a sample was being taken."""
        whole = Sample(self._folder.resolve().name)
        for table in read_results(self._folder, f"{self._store.name}.particles", progress=progress):
            yield Particles(table, str(self._folder), whole)

    def particles(self, samples: Sequence[Sample], progress: Progress = no_progress) -> Iterator[Particles]:
        """In bounded pieces, each from one of the samples. The time between samples is not read."""
        by_number = {sample.number: sample for sample in samples}
        names = {sample.name for sample in samples}

        def may_hold_one(schema: Schema) -> bool:
            return not names.isdisjoint(schema["sample_name"].labels)

        for part in read_parts(self._store, "particles", progress, holding=may_hold_one):
            numbers = part.table["sample"]
            for number in sorted(by_number.keys() & np.unique(numbers).tolist()):
                sample, table = by_number[number], table_of(part).take(numbers == number)
                yield Particles(table, f"{self._folder}#{sample.name}", sample)


def _bead_calibrations(assets: Sequence[Path]) -> Iterator[BeadCalibration]:
    for path in assets:
        with suppress(PhoticError):  # The others are models and analyser calibrations.
            yield load_beads(path)


def _sample(table: Table, row: int, beads: Mapping[str, BeadCalibration]) -> Sample:
    values = {name: array[row].item() for name, array in table.arrays.items() if array.ndim == 1}
    return Sample(
        name=values["name"],
        number=values["sample"],
        kind=values["kind"],
        label=values["label"],
        counting=Counting(*(values[name] for name in Counting._fields)),
        per_ml=values.get("particles_per_ml", math.nan),
        beads=beads.get(table.schema.attrs.get("beads", "")),
        known_per_ml=values["known_per_ml"],
        flags=tuple(flag for flag in table.schema["flags"].flags if table.flagged(flag)[row]),
        has_true_pulses=math.isfinite(values["rate_per_s"]),
        attrs=table.schema.attrs,
    )
