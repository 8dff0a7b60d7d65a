"""What every instrument shares: start-up, tables in and out, the journal, and export."""

import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from timing import compare

import photic
from photic.daemon.recorder import Recorder
from photic.formats.segment import Checkpoint, Segment, StoredRows
from photic.formats.store import Store
from photic.formats.table import TIME, Column, Schema, Table
from photic.formats.text_table import read_table

NAMES = [f"feature_{number}" for number in range(38)]
SCHEMA = Schema("rows", (TIME, *(Column(name, "f4") for name in NAMES)))


def python(*arguments):
    return lambda: subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def random_table(rows):
    values = np.random.default_rng(0).lognormal(size=(len(NAMES), rows))
    return Table(SCHEMA, {"time": 1.7e18 + 1e6 * np.arange(rows), **dict(zip(NAMES, values, strict=True))})


def tables(folder, rows):
    table, path = random_table(rows), folder / "t.csv"
    dataset = table.to_xarray()
    frame, job = dataset.to_dataframe(), f"{rows:,} rows of 39 columns"

    def read():
        return read_table(path).matrix(NAMES)

    def write(suffix):
        return lambda: photic.write_tables(table, path.with_suffix(suffix))

    compare(
        f"Write CSV, {job}", write(".csv"), "pandas", lambda: frame.to_csv(folder / "p.csv"), rows, "rows", 1
    )
    compare(f"Read CSV, {job}", read, "pandas", lambda: pd.read_csv(path)[NAMES].to_numpy(), rows, "rows", 3)
    compare(
        f"Write HDF5 (synced), {job}",
        write(".h5"),
        "xarray",
        lambda: dataset.to_netcdf(folder / "x.nc", engine="h5netcdf"),
        rows,
        "rows",
        3,
    )


def journal(folder, records=50_000, payload=bytes(700)):
    def ours():
        shutil.rmtree(folder / "journal", ignore_errors=True)
        store = Store(folder / "journal")
        store.prepare()
        with closing(Recorder(store)) as recorder:
            for _ in range(records):
                recorder.append("meter", "bytes", payload)

    def sqlite():
        (folder / "j.db").unlink(missing_ok=True)
        with closing(sqlite3.connect(folder / "j.db")) as database:
            database.executescript(
                "pragma journal_mode=wal; pragma synchronous=full; create table j (s, k, p)"
            )
            for _ in range(records):
                database.execute("insert into j values (?, ?, ?)", ("meter", "bytes", payload))
            database.commit()

    compare("Journal, 700-byte records, synced", ours, "SQLite, one commit", sqlite, records, "records", 2)


def stored(folder, segments, rows):
    store, table = Store(folder / f"data{segments}" / "meter"), random_table(rows)
    store.prepare()
    for number in range(segments):
        part = StoredRows(table, 1, False, np.array([[number, 0, rows]]))
        store.write_segment(Segment(number, Checkpoint(number + 1, 1), [part]))
    return store


def open_results(folder, segments, rows):
    store = stored(folder, segments, rows)

    def peer():
        files = sorted(store.results.iterdir())
        return xr.concat([xr.load_dataset(file, group="rows", engine="h5netcdf") for file in files], "time")

    job = f"`open_results`, {segments} segments of {rows:,} rows"
    compare(
        job,
        lambda: photic.open_results(store.folder, "meter.rows"),
        "xarray",
        peer,
        segments * rows,
        "rows",
        1,
    )


def export(folder, segments, rows=20_000):
    store = stored(folder, segments, rows)
    peer = (
        "import sys, pathlib, xarray as x; files = sorted(pathlib.Path(sys.argv[1]).iterdir());"
        "x.concat([x.load_dataset(f, group='rows', engine='h5netcdf') for f in files], 'time')"
        ".to_dataframe().to_csv(sys.argv[2])"
    )
    ours = python("-m", "photic", "export", store.folder, "--topic", "meter.rows", "-o", folder / "e.csv")
    job = f"`photic export` to CSV, {segments * rows:,} rows"
    compare(
        job,
        ours,
        "an xarray script",
        python("-c", peer, store.results, folder / "p.csv"),
        segments * rows,
        "rows",
        1,
    )


if __name__ == "__main__":
    compare(
        "`photic --help`",
        python("-m", "photic", "--help"),
        "`import numpy`",
        python("-c", "import numpy"),
        1,
        "runs",
        10,
    )
    with tempfile.TemporaryDirectory() as scratch:
        for size in (1, 10):
            tables(Path(scratch), 20_000 * size)
            export(Path(scratch), size)
        open_results(Path(scratch), 144, 60)
        open_results(Path(scratch), 20, 100_000)
        journal(Path(scratch))
