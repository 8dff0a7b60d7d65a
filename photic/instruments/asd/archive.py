"""Remote-sensing reflectance as a SeaBASS file."""

from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path

from photic.errors import UsageError
from photic.formats.output import Writer
from photic.formats.table import Table

_METHOD = "Rrs = (water - rho x sky) / (pi x plaque / its reflectance), after Mobley (1999)."


def seabass_writers(metadata: str | Path | None, note: Callable[[str], None]) -> dict[str, Writer]:
    """`metadata` is a TOML file of header values. `note` is told what the archive will ask for."""

    def write(tables: Iterable[Table], path: Path) -> None:
        from photic.formats.seabass import POSITION_FIELDS, Field, read_metadata, write_seabass

        first = next(rest := iter(tables), None)
        if first is None or "rrs" not in first.schema:
            raise UsageError("Of the ASD's streams, only rrs is written as SeaBASS. Use .csv or .h5.")
        header = {"data_type": "above_water", "measurement_depth": "0", **read_metadata(metadata)}
        fields = [*POSITION_FIELDS, Field("rrs", "Rrs", "1/sr")]
        for advice in write_seabass(chain([first], rest), path, fields, header, [_METHOD]):
            note(advice)

    return {".sb": write}
