"""A file job's rows, with what the user should know about them."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from photic.errors import PhoticError
from photic.formats.output import check_table_output, write_tables
from photic.formats.seabass import POSITION_FIELDS, Field, read_metadata, write_seabass
from photic.formats.simulated import SIMULATED
from photic.formats.table import LOCAL_TIME, TIME, Column, Schema, Table
from photic.instruments.pigments.columns import PIGMENT_ALIASES
from photic.instruments.pigments.samples import LABELS, Samples, join
from photic.models.pigments.estimates import FLAGS, UNFAMILIAR, Flag
from photic.progress import Progress
from photic.threads import core_count, map_on_threads

_BLOCK_ROWS = 2048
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
            schema, {**samples.about, "id": samples.ids, **arrays, SIMULATED.name: np.ones(samples.rows)}
        )
        notes = [f"Used {how}.", *_warnings(table)]
        if failed := samples.has_failed.sum():
            notes.append(
                f"{failed} of {len(table)} rows failed quality control (qc 4 or 9): do not trust them."
            )
        return cls(table, notes)


@dataclass(frozen=True)
class Files:
    """A job's inputs, and its output, which is checked before the work starts."""

    tables: list[Path]
    output: str | Path | None
    model: str | Path | None = None
    metadata: str | Path | None = None
    has_seabass_fields: bool = True

    def __post_init__(self) -> None:
        if self.output is not None:
            inputs = [*self.tables, *map(Path, filter(None, (self.model, self.metadata)))]
            check_table_output(Path(self.output), inputs, [".sb"] * self.has_seabass_fields)

    def write(self, result: Result) -> Result:
        """Returns it with what SeaBASS will ask for among its notes."""
        schema, advice = result.table.schema, list[str]()

        def write_archive(tables: Iterable[Table], path: Path) -> None:
            if "time" not in schema or schema["time"].is_local_time:
                raise PhoticError("A SeaBASS file needs UTC times. Give --timezone, or write .csv or .h5.")
            fields = [field for field in _SEABASS_FIELDS if field.column in schema]
            comments = ["Estimated from absorption, not measured.", *result.notes]
            advice.extend(write_seabass(tables, path, fields, read_metadata(self.metadata), comments))

        if self.output is not None:
            write_tables(result.table, self.output, writers={".sb": write_archive})
        return replace(result, notes=[*result.notes, *advice])


def work_through(
    parts: Iterator[Samples],
    work: Callable[[Samples], Mapping[str, np.ndarray]],
    columns: Sequence[Column],
    tables: Sequence[Path],
    progress: Progress,
) -> tuple[Samples, dict[str, np.ndarray]]:
    """The rows without their spectra, and the columns that `work` makes of them, on all cores."""
    labels: list[Samples] = []

    def blocks() -> Iterator[Samples]:
        for part in parts:
            labels.append(replace(part, absorption={}))
            yield from (part.take(slice(row, row + _BLOCK_ROWS)) for row in range(0, part.rows, _BLOCK_ROWS))

    def compute(block: Samples) -> tuple[float, list[np.ndarray]]:
        arrays, size_bytes = work(block), block.rows * block.bytes_per_row
        return size_bytes, [arrays[column.name].astype(column.dtype) for column in columns]

    pieces: dict[str, list[np.ndarray]] = {column.name: [] for column in columns}
    done_bytes, total_bytes = 0.0, sum(path.stat().st_size for path in tables)
    with threadpool_limits(1):  # BLAS's own threads would fight these for the cores.
        for block_bytes, arrays in map_on_threads(compute, blocks(), core_count()):
            for own, array in zip(pieces.values(), arrays, strict=True):
                own.append(array)
            done_bytes += block_bytes
            progress(min(done_bytes, total_bytes), total_bytes)
    return join(labels), {name: np.concatenate(pieces.pop(name)) for name in list(pieces)}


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
