"""A file job's rows, with what the user should know about them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from photic.errors import PhoticError
from photic.formats.output import write_tables
from photic.formats.seabass import POSITION_FIELDS, Field, read_metadata, write_seabass
from photic.formats.simulated import SIMULATED
from photic.formats.table import LOCAL_TIME, TIME, Column, Schema, Table
from photic.instruments.pigments.columns import PIGMENT_ALIASES
from photic.instruments.pigments.samples import LABELS, Samples
from photic.models.pigments.estimates import FLAGS, UNFAMILIAR, Flag
from photic.progress import Progress
from photic.threads import map_on_cores

_BLOCK_ROWS = 1024
_ABOUT = (
    *(Column(name, "str") for name in LABELS if name != "id"),
    Column("depth", "f8", "m"),
    Column("latitude", "f8", "degrees_north"),
    Column("longitude", "f8", "degrees_east"),
)
_FLAG_NOTES = {
    Flag.MISSING_BANDS: "lack bands that are needed, and have no result",
    Flag.BRIDGED_BANDS: "have narrow gaps, which were bridged",
    Flag.NEGATIVE_ABSORPTION: "have negative absorption somewhere, which was used as it is",
    Flag.NO_SIGNAL: "have no chlorophyll peak, and no result",
    Flag.NO_SPLIT: "could not be split into a_ph and the rest",
    Flag.ASSUMED_ZERO_AT_715: "stop short of 715 nm, where absorption was taken as zero",
    Flag.RAISED_TO_ZERO: "gave a negative concentration, which was raised to zero",
    Flag.SHAPE_FROM_CHLOROPHYLL: "took their shape from chlorophyll: it is not judged, and has no interval",
}
_SEABASS_FIELDS = (
    *POSITION_FIELDS,
    Field("depth", "depth", "m"),
    *(
        Field(name, PIGMENT_ALIASES[name][0], "mg/m^3")
        for name in ("tchla", "tchlb", "tchlc", "chlc12", "hex", "but")
    ),
    Field("chlc3", "Chl_c3", "mg/m^3"),
    *(Field(name, name.title(), "mg/m^3") for name in ("fuco", "perid", "allo", "diadino", "zea")),
    *(Field(name, name.upper(), "mg/m^3") for name in ("psc", "ppc")),
    *(Field(name, f"Chl_{name}", "mg/m^3") for name in ("micro", "nano", "pico")),
    Field("aph", "aph", "1/m"),
    Field(UNFAMILIAR.name, UNFAMILIAR.name, "none"),
)


def in_blocks(
    work: Callable[[slice], Mapping[str, np.ndarray]], rows: int, progress: Progress
) -> dict[str, np.ndarray]:
    """Share rows among the cores."""
    blocks = [slice(start, start + _BLOCK_ROWS) for start in range(0, rows, _BLOCK_ROWS)]
    if len(blocks) <= 1:
        return dict(work(slice(None)))
    parts = list(map_on_cores(work, blocks, progress))
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


@dataclass(frozen=True)
class Result:
    table: Table
    notes: list[str]
    """How the rows were made, and what was wrong with the input."""

    @classmethod
    def of(
        cls,
        name: str,
        samples: Samples,
        columns: Sequence[Column],
        arrays: Mapping[str, np.ndarray],
        how: str,
    ) -> "Result":
        """Rows under the samples' ids, times and places."""
        about = [
            column
            for column in (TIME if samples.is_utc else LOCAL_TIME, *_ABOUT)
            if column.name in samples.about
        ]
        marks = [SIMULATED] * samples.simulated
        attrs = {"retrieval": how, "simulated": str(samples.simulated).lower()}
        schema = Schema(name, (Column("id", "str"), *about, *columns, *marks), attrs=attrs)
        table = Table(
            schema, {**samples.about, "id": samples.ids, **arrays, "simulated": np.ones(samples.rows)}
        )
        notes = [f"Used {how}.", *_warnings(table)]
        if failed := samples.has_failed.sum():
            notes.append(
                f"{failed} of {len(table)} rows failed quality control (qc 4 or 9): do not trust them."
            )
        return cls(table, notes)

    def written(
        self, output: str | Path | None, inputs: Iterable[Path], metadata: str | Path | None = None
    ) -> "Result":
        advice: list[str] = []

        def write_archive(tables: Iterable[Table], path: Path) -> None:
            schema = self.table.schema
            if "time" not in schema or schema["time"].is_local_time:
                raise PhoticError("A SeaBASS file needs UTC times. Give --timezone, or write .csv or .h5.")
            fields = [field for field in _SEABASS_FIELDS if field.column in schema]
            comments = ["Estimated from absorption, not measured.", *self.notes]
            advice.extend(write_seabass(tables, path, fields, read_metadata(metadata), comments))

        if output is not None:
            has_fields = any(name in self.table.schema for name in ("tchla", "aph"))
            write_tables(
                self.table, output, inputs=inputs, writers={".sb": write_archive} if has_fields else {}
            )
        return replace(self, notes=[*self.notes, *advice])


def _warnings(table: Table) -> list[str]:
    if FLAGS.name not in table.schema:
        return []
    counts = {
        text: int(np.count_nonzero(table[FLAGS.name] & int(flag))) for flag, text in _FLAG_NOTES.items()
    }
    if UNFAMILIAR.name in table.schema:
        unfamiliar = int(np.sum(table[UNFAMILIAR.name] & np.isfinite(table["tchla"])))
        remedy = ". Check that absorption is in 1/m, and train on this water" * (2 * unfamiliar > len(table))
        counts[f"are unfamiliar: unlike what the coefficients were fitted on{remedy}"] = unfamiliar
    return [f"{count} of {len(table)} spectra {text}." for text, count in counts.items() if count]
