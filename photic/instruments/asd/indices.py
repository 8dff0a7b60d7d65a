"""`photic asd indices`: the bloom indices of remote-sensing reflectance that is already made."""

from pathlib import Path

import numpy as np

from photic.calibration.asd.water import PhycocyaninSettings, bloom_indices
from photic.errors import PhoticError, describe
from photic.formats.asd.files import short_names
from photic.formats.asd.library import Library, scan_library
from photic.formats.paths import Paths, as_paths
from photic.formats.simulated import SIMULATED
from photic.formats.table import Column, Schema, Table
from photic.instruments.asd.outcome import Destinations, Outcome, nothing_left
from photic.pipelines.asd.streams import FLAGS, FLAGS_COLUMN, INDICES, flag_bits

_COLUMNS = (Column("file", "str"), Column("id", "str"), *INDICES, FLAGS_COLUMN)


def indices(
    inputs: Paths, output: str | Path | None = None, *, constants: PhycocyaninSettings | None = None
) -> Outcome:
    """The bloom indices of SeaBASS files, or of tables as `rrs` writes them, whose flags are kept."""
    paths = [p for top in as_paths(inputs) for p in (sorted(top.glob("[!.]*.*")) if top.is_dir() else [top])]
    destinations, constants = Destinations(output, None, paths), constants or PhycocyaninSettings()
    parts, failures = [], []
    for path, file in zip(paths, short_names([str(path) for path in paths]), strict=True):
        try:
            parts.append(_rows(path, file, constants))
        except (PhoticError, OSError) as error:
            failures.append(describe(error))
    if not parts:
        raise nothing_left(failures, "There is no file there.")
    arrays = _joined(parts)
    simulated = bool(arrays[SIMULATED.name].any())
    columns, attrs = (*_COLUMNS, *[SIMULATED] * simulated), {"simulated": str(simulated).lower()}
    destinations.write(table := Table(Schema("indices", columns, attrs=attrs), arrays))
    return Outcome(table, failures)


def _joined(parts: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _rows(path: Path, file: str, constants: PhycocyaninSettings) -> dict[str, np.ndarray]:
    library, blocks = scan_library(path, "rrs", lambda block: _indices_and_flags(block, constants))
    rows = len(library.names)
    about = {
        "file": np.full(rows, file),
        "id": library.names,
        SIMULATED.name: np.full(rows, library.simulated),
    }
    return about | _joined(blocks)


def _indices_and_flags(library: Library, constants: PhycocyaninSettings) -> dict[str, np.ndarray]:
    found, conditions = bloom_indices(library.wavelengths_nm, library.spectra, constants)
    flags = library.flags & flag_bits(FLAGS - conditions.keys())
    is_water = flags & flag_bits(["not_water"]) == 0
    for flag, holds in conditions.items():
        flags[holds & is_water] |= flag_bits([flag])
    return {name: np.where(is_water, own, np.nan) for name, own in found.items()} | {FLAGS_COLUMN.name: flags}
