"""Users' tables of blanks, and of the valve's moves."""

from pathlib import Path

import numpy as np

from photic.errors import PhoticError
from photic.formats.acs.device import Device
from photic.formats.ship_logs import table_times
from photic.formats.table import NO_TIME
from photic.formats.text_table import read_table
from photic.pipelines.acs.rows import Rows, size, take
from photic.pipelines.acs.valve import FILTERED, TOTAL

_WORDS = {"total": TOTAL, "0": TOTAL, "false": TOTAL, "filtered": FILTERED, "1": FILTERED, "true": FILTERED}


def read_blanks(path: Path, device: Device, timezone: str | None = None) -> tuple[Rows, bool]:
    """The accepted rows of a `blanks` table, in CSV or HDF5, and whether their times are UTC."""
    with path.open("rb") as file:
        is_hdf5 = file.read(4) == b"\x89HDF"
    grids, rows, is_utc = _from_hdf5(path) if is_hdf5 else _from_text(path, timezone)
    same_grids = all(np.array_equal(*pair) for pair in zip(grids, device.wavelengths_nm, strict=True))
    rows = take(rows, rows["accepted"] & np.isin(rows["device"], [device.id, ""]))
    if not same_grids or not size(rows):
        raise PhoticError(
            f"{path} holds no accepted blank that was made with the calibration in {device.source}."
        )
    offsets = np.stack([rows["a"], rows["c"]], axis=1).astype(float)
    if not (np.isfinite(offsets).all() and np.isfinite(rows["temperature"]).all()):
        raise PhoticError(f"{path} has a blank with an empty value. Mend or remove that row.")
    if size(rows) > 1 and (rows["time"] == NO_TIME).any():
        raise PhoticError(f"{path} has a blank without a time, so the drift cannot be interpolated.")
    time_ns = np.maximum(rows["time"], 0)
    return {"time": time_ns, "offsets": offsets, "temperature": rows["temperature"].astype(float)}, is_utc


def _from_text(path: Path, timezone: str | None) -> tuple[list[np.ndarray], Rows, bool]:
    table = read_table(path, expect=["time", "temperature"])
    (a_nm, a), (c_nm, c) = table.spectra("a"), table.spectra("c")
    time_ns, is_utc = table_times(table, timezone)
    accepted, device = (
        np.char.lower(table.text(name)) if table.find(name) else np.full(len(table), default)
        for name, default in (("accepted", "yes"), ("device", ""))
    )
    rows = {"time": time_ns, "a": a, "c": c, "temperature": table.numbers("temperature"), "device": device}
    return [a_nm, c_nm], rows | {"accepted": np.isin(accepted, ["yes", "true", "1"])}, is_utc


def _from_hdf5(path: Path) -> tuple[list[np.ndarray], Rows, bool]:
    from photic.formats.hdf5 import read_hdf5

    table = read_hdf5(path)
    if table.schema.name != "blanks":
        raise PhoticError(f"{path} holds {table.schema.name}, and not blanks.")
    grids = [np.array(table.schema[tube].axes[0].values) for tube in "ac"]
    rows = table.arrays | {"accepted": table.names("accepted") == "yes"}
    return grids, rows, not table.schema["time"].is_local_time


def read_valve_log(path: Path, timezone: str | None) -> tuple[np.ndarray, np.ndarray, bool]:
    """Times, positions, and whether the times are UTC, from a table with a `valve` column."""
    table = read_table(path, expect=["time", "valve"])
    name = table.require("valve", "position", "switch", "filtered")
    positions = np.array([_WORDS.get(word.lower(), -1) for word in table.text(name)], int)
    if len(bad := np.flatnonzero(positions < 0)):
        raise table.error_at(bad[0], name, "is no position. Write filtered or total, or 1 or 0.")
    time_ns, is_utc = table_times(table, timezone)
    if len(untimed := np.flatnonzero(time_ns == NO_TIME)):
        raise table.error_at(untimed[0], name, "has no time. Give the move its time, or remove the row.")
    order = np.argsort(time_ns, kind="stable")
    return time_ns[order], positions[order], is_utc
