"""A calibration's readings as a table: one row a state, and perhaps a row for the dark level."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from photic.calibration.analyser_fit import MAX_STATES, Readings
from photic.errors import PhoticError
from photic.formats.output import write_tables
from photic.formats.pax import read_pax_export
from photic.formats.table import Column, Schema, Table
from photic.formats.text import read_text
from photic.formats.text_table import TextTable, parse_table

DARK = "dark"
WAVELENGTH_NM = 445.0
_DETECTORS = ("I1", "I2", "I3", "I4")
_STOKES = ("S0", "S1", "S2", "S3")
_STOKES_SPELLINGS = (_STOKES, *([f"{s} {unit}" for s in _STOKES] for unit in ("mW", "W")), tuple("IQUV"))
_NEARLY_FULL = 0.999
_MAX_TABLE_BYTES = 1 << 20


def write_readings(readings: Readings, dark_v: np.ndarray, path: Path, *, simulated: bool) -> None:
    """Write what `read_readings` reads: the raw means, below a row for the dark level."""
    columns = {
        "state": np.array([DARK, *readings.states]),
        **dict(zip(_DETECTORS, np.vstack([dark_v, readings.detectors_v + dark_v]).T, strict=True)),
        **dict(zip(_STOKES, np.vstack([np.zeros(4), readings.stokes]).T, strict=True)),
    }
    if simulated:
        columns["simulated"] = np.full(len(columns["state"]), "true")
    schema = Schema(
        "readings", tuple(Column(n, "str" if v.dtype.kind == "U" else "f8") for n, v in columns.items())
    )
    write_tables(Table(schema, columns), path)


def read_readings(path: Path, full_scale_v: float, wavelength_nm: float) -> tuple[Readings, bool]:
    """The readings less their dark level, and whether they are marked as simulated."""
    table = parse_table(read_text(path, _MAX_TABLE_BYTES), str(path), expect=_DETECTORS)
    columns = [table.require(name, f"{name} V") for name in _DETECTORS]
    if len(table) > MAX_STATES:
        raise PhoticError(f"{path} has {len(table)} rows; the limit is {MAX_STATES}. Give one mean a state.")
    detectors_v = _complete_matrix(table, columns, np.ones(len(table), bool))
    for row, column in np.argwhere(abs(detectors_v) >= _NEARLY_FULL * full_scale_v)[:1]:
        raise table.error_at(
            row,
            columns[column],
            f"is saturated: full scale is {full_scale_v:g}. Measure again with less light, "
            "or give the right --full-scale.",
        )
    state = table.find("state", "name")
    names = table.text(state) if state else np.full(len(table), "")
    is_lit = np.char.lower(names) != DARK
    dark_v = detectors_v[~is_lit].mean(axis=0) if not is_lit.all() else 0
    states = [
        str(name) or f"on line {line}" for name, line in zip(names[is_lit], table.lines[is_lit], strict=True)
    ]
    stokes = _read_stokes(table, is_lit, path.parent, wavelength_nm)
    mark = table.find("simulated")
    is_simulated = mark is not None and not set(np.char.lower(table.text(mark))) <= {"", "false", "no", "0"}
    return Readings(states, detectors_v[is_lit] - dark_v, stokes), is_simulated


def _complete_matrix(table: TextTable, columns: Sequence[str], rows: np.ndarray) -> np.ndarray:
    values = table.matrix(columns)
    for row, column in np.argwhere(~np.isfinite(values) & rows[:, None])[:1]:
        raise table.error_at(row, columns[column], "is no reading. Fill it in, or remove the row.")
    return values[rows]


def _read_stokes(table: TextTable, is_lit: np.ndarray, folder: Path, wavelength_nm: float) -> np.ndarray:
    for spelling in _STOKES_SPELLINGS:
        if all(map(table.find, spelling)):
            return _complete_matrix(table, [table.require(name) for name in spelling], is_lit)
    if (column := table.find("pax_file")) is None:
        raise PhoticError(f"{table.source} needs columns S0 to S3, or pax_file, naming PAX exports.")
    files = table.text(column)
    stokes = []
    for row in np.flatnonzero(is_lit).tolist():
        path = folder / files[row].replace("\\", "/")
        if not path.is_file():
            raise table.error_at(row, column, f"is not a file in {folder.absolute()}.")
        export = read_pax_export(path)
        if export.wavelength_nm is not None and abs(export.wavelength_nm - wavelength_nm) > 5:
            raise PhoticError(
                f"{path} had the PAX set to {export.wavelength_nm:g} nm, not {wavelength_nm:g}. "
                "Measure again, or give your laser's --wavelength."
            )
        stokes.append(export.stokes_w.mean(axis=0))
    return np.reshape(stokes, (-1, 4))
