"""The ac-s's results as a SeaBASS submission: the data, and the companions that its checklist asks for."""

import tarfile
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from isal import igzip_threaded

from photic.errors import PhoticError, UsageError
from photic.formats.acs.device import ooi_tables
from photic.formats.atomic import atomic_output
from photic.formats.seabass import Field, final_path, read_metadata, write_seabass
from photic.formats.spool import spooled
from photic.formats.table import Schema, Table
from photic.pipelines.acs import flags
from photic.pipelines.acs.streams import GIVEN_TEMPERATURE, corrections_in
from photic.threads import core_count

_COPY_BYTES = 1 << 20
_SCALARS = (
    ("latitude", "lat", "degrees"),
    ("longitude", "lon", "degrees"),
    ("depth", "depth", "m"),
    ("sea_temperature", "Wt", "degreesC"),
    ("salinity", "sal", "PSU"),
    ("count", "bincount", "none"),
)
_SPECTRA = {"a": "agp", "c": "cgp", "ap": "ap", "cp": "cp", "ag": "ag", "cg": "cg"}
_DATA_TYPES = {"profiles": "cast", "particulate": "flow_thru", "filtered": "flow_thru", "bins": "flow_thru"}
_UNCORRECTED = "Absorption here has NO scattering correction; the list below describes the main file."
_PROVENANCE = {
    "meter_serial": "ac-s serial number",
    "tcal_c": "Reference temperature (degrees C)",
    "water_coefficients": "Temperature and salinity coefficients",
    "scattering_reference": "Scattering reference",
    "blanks_file": "Pure-water blanks",
    "lag_s": "Flow lag (s)",
    "binning": "Bins (mean and standard deviation between the 2.5th and 97.5th percentiles)",
}


class SeabassWriter:
    """Beside `NAME.sb` goes `NAME_associated.tgz`, with the calibration and an uncorrected copy.

    The calibration's files are found among `inputs`, by the names that the results give.
    """

    def __init__(
        self, metadata: Path | str | None, inputs: Sequence[Path], note: Callable[[str], object]
    ) -> None:
        self.left_out = 0
        self._metadata, self._inputs, self._note = metadata, inputs, note
        self._known = {"latitude", "longitude"}
        self._corrections: dict[str, None] = {}

    def __call__(self, tables: Iterable[Table], path: Path) -> None:
        given, final = read_metadata(self._metadata), final_path(path)
        archive = final.with_name(f"{'_'.join(final.stem.split())}_associated.tgz")
        # Which columns have values, and which corrections ran, is known only after the last row.
        with (
            spooled(self._submitted(tables), path.parent) as rows,
            tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as scratch,
        ):
            if not rows:
                raise PhoticError(
                    "No row passes its tests, so there is nothing to submit. Look at the flags in a .csv."
                )
            schema = rows.schema
            fields = [Field(*names) for names in self._field_names(schema)]
            header, comments = _header(schema) | given, self._comments(schema)
            companions = _calibration_files(schema, self._inputs)
            uncorrected = [
                replace(f, column=f"uncorrected_{f.column}") if f"uncorrected_{f.column}" in schema else f
                for f in fields
            ]
            if uncorrected != fields:
                copy = Path(scratch, f"{final.stem}_uncorrected.sb")
                write_seabass(rows, copy, uncorrected, header, [_UNCORRECTED, *comments])
                companions = {copy.name: copy, **companions}
            if companions:
                header |= {"associated_archives": archive.name, "associated_archive_types": "metadata"}
            advice = write_seabass(rows, path, fields, header, comments)
            if companions:
                self._pack(companions, archive)
        if self.left_out:
            self._note(f"{self.left_out:,} rows failed their tests or were not this water, and are left out.")
        for line in advice:
            self._note(line)

    def _field_names(self, schema: Schema) -> list[tuple[str, ...]]:
        scalars = [names for names in _SCALARS if names[0] in self._known and names[0] in schema]
        spectra = [
            (column + suffix, name, "1/m", suffix)
            for suffix in ("", "_sd")
            for column, name in _SPECTRA.items()
            if column + suffix in schema
        ]
        return [*scalars, *spectra]

    def _submitted(self, tables: Iterable[Table]) -> Iterator[Table]:
        for table in tables:
            if not any(name in table.schema for name in _SPECTRA) or "qc" not in table.schema:
                raise UsageError(
                    f"Only spectra go into a SeaBASS file. Write {table.schema.name} to .csv or .h5."
                )
            other_water = flags.bits("valve_stuck" if table.schema.name == "filtered" else "filtered")
            is_kept = (table["qc"] < flags.FAIL) & (table["flags"] & (flags.UNUSABLE | other_water) == 0)
            self.left_out += int(np.count_nonzero(~is_kept))
            table = table.take(slice(None) if is_kept.all() else is_kept)
            self._survey(table)
            yield table

    def _survey(self, table: Table) -> None:
        if "sea_temperature" in table.schema:
            # What stood in for a silent instrument is no measurement of the sea.
            is_fallback = table.flagged("no_ctd") & (GIVEN_TEMPERATURE in table.schema.attrs)
            tubes_c = np.where(table.flagged("meter_temperature") | is_fallback, np.nan, table["temperature"])
            intake_c = table["sea_temperature"]
            table.arrays["sea_temperature"] = np.where(np.isnan(intake_c), tubes_c, intake_c)
            table.arrays["salinity"] = np.where(table.flagged("no_ctd"), np.nan, table["salinity"])
        self._known |= {
            name for name, *_ in _SCALARS if name in table.schema and np.isfinite(table[name]).any()
        }
        self._corrections |= dict.fromkeys(
            corrections_in(table) if "corrections" in table.schema else ["none"]
        )

    def _comments(self, schema: Schema) -> list[str]:
        comments = [f"Corrections, in order: {ran.replace('+', ', ')}" for ran in self._corrections]
        comments += [
            f"{words}: {schema.attrs[key]}" for key, words in _PROVENANCE.items() if key in schema.attrs
        ]
        return [
            *comments,
            f"Processed by Photic. Rows left out by QARTOD tests or as other water: {self.left_out}",
        ]

    def _pack(self, files: dict[str, Path], archive: Path) -> None:
        with (
            atomic_output(archive, self._inputs) as temporary,
            igzip_threaded.open(temporary, "wb", compresslevel=1, threads=core_count()) as zipped,
            tarfile.open(fileobj=zipped, mode="w|", bufsize=_COPY_BYTES) as tar,
        ):
            tar.copybufsize = _COPY_BYTES  # type: ignore[attr-defined]
            for name, file in files.items():
                tar.add(file.resolve(), name)


def _calibration_files(schema: Schema, inputs: Sequence[Path]) -> dict[str, Path]:
    """By name in the archive. A station may have used several files of one name."""
    names = [name for key in ("device_file", "blanks_file") for name in schema.attrs.get(key, "").split("; ")]
    names += [table.name for name in names if name for table in ooi_tables(Path(name))]
    files: dict[str, Path] = {}
    for path in inputs:
        if path.name in names and path.is_file():
            files[f"{path.parent.name}/{path.name}" if path.name in files else path.name] = path
    return files


def _header(schema: Schema) -> dict[str, str]:
    header = {
        "instrument_manufacturer": "WET_Labs",
        "instrument_model": "ac-s",
        "data_type": _DATA_TYPES.get(schema.name, ""),
        "calibration_files": schema.attrs.get("device_file", "").replace(";", ","),
        "calibration_date": schema.attrs.get("calibration_date", "").replace(";", ","),
    }
    return {key: value for key, value in header.items() if value}
