"""The ac-s's other files, against the scripts that people write for them: SeaBASS, logs and pictures.

pip install pynmea2
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pynmea2
from timing import compare

from photic import acs
from photic.formats.seabass import Field, write_seabass
from photic.simulators.acs import cruise, ship
from photic.simulators.acs.meter import Meter
from photic.simulators.acs.ocean import Underway

SPECTRA, FIXES = 7200, 43_200
FIELDS = [Field("a", "agp", "1/m"), Field("c", "cgp", "1/m")]
PLOT_SCRIPT = """
import sys
import matplotlib
matplotlib.use("agg")
import matplotlib.pyplot as plt
import pandas as pd

table = pd.read_csv(sys.argv[1]).query("qc < 4")
figure, panels = plt.subplots(1, 2, figsize=(11, 5), layout="constrained")
for axes, tube in zip(panels, "ac"):
    spectra = table.filter(regex=f"^{tube}_[0-9]")
    nm = [float(name[2:]) for name in spectra]
    axes.plot(nm, spectra[:: 1 + len(spectra) // 150].T.to_numpy(), linewidth=0.5, alpha=0.6)
    axes.plot(nm, spectra.median(), "k", label="median")
    axes.set(xlabel="wavelength (nm)", ylabel=f"{tube} (1/m)")
panels[0].legend()
figure.savefig(sys.argv[2], dpi=130)
"""


def seabass_writing(folder, table):
    """The peers write the rows alone, with no header and no checks."""
    theirs, time = folder / "theirs.sb", table["time"].view("M8[ns]")

    def with_pandas():
        frame, stamps = pd.DataFrame(np.hstack([table["a"], table["c"]])), pd.DatetimeIndex(time)
        frame.index = [stamps.strftime("%Y%m%d"), stamps.strftime("%H:%M:%S")]
        frame.to_csv(theirs, header=False, na_rep="-9999")

    def with_polars():
        frame = pl.DataFrame(np.hstack([table["a"], table["c"]])).fill_nan(None)
        stamps = (pl.Series(form, time).dt.to_string(form) for form in ("%Y%m%d", "%H:%M:%S"))
        frame.select(*stamps, pl.all()).write_csv(theirs, include_header=False, null_value="-9999")

    def ours():
        write_seabass([table], folder / "ours.sb", FIELDS, {})

    for name, peer in (("pandas", with_pandas), ("polars, rows alone", with_polars)):
        compare("Write SeaBASS", ours, name, peer, len(table), "spectra", 2)
    assert (folder / "ours.sb").read_bytes().endswith(theirs.read_bytes())


def seabass_reading(path):
    def with_pandas():
        with path.open() as file:
            header = dict(
                line[1:].strip().partition("=")[::2] for line in iter(file.readline, "/end_header\n")
            )
            table = pd.read_csv(file, names=header["fields"].split(","), na_values=header["missing"])
        time = pd.to_datetime(table["date"].astype(str) + table["time"], format="%Y%m%d%H:%M:%S")
        return time.to_numpy("M8[ns]").view("i8"), table.filter(like="agp").to_numpy()

    def ours():
        table = acs.read_seabass(path)
        return table.sample_times(), table.spectra("agp")[1]

    for own, theirs in zip(ours(), with_pandas(), strict=True):
        np.testing.assert_allclose(own, theirs, rtol=1e-9)
    compare("Read SeaBASS", ours, "pandas", with_pandas, SPECTRA, "spectra")


def position_log(folder):
    seconds = np.arange(float(FIXES))
    path = cruise.write_log(folder / "gps.log", seconds, ship.gps_lines(seconds))

    def with_pynmea2():
        stamps, sentences = zip(*map(str.split, path.read_text().splitlines()), strict=True)
        fixes = map(pynmea2.parse, sentences)
        return pd.to_datetime(stamps), np.array([(fix.latitude, fix.longitude) for fix in fixes])

    def ours():
        return np.concatenate([log.values[:, -2:] for log in acs.read_ship_log(path)])

    np.testing.assert_allclose(ours(), with_pynmea2()[1], rtol=1e-12)
    compare("Read a log of positions", ours, "pynmea2", with_pynmea2, FIXES, "fixes", 3)


def plotting(folder, spectra):
    def run(*words):
        return lambda: subprocess.run([sys.executable, *words], check=True, capture_output=True)

    ours = run("-m", "photic", "acs", "plot", spectra, "-o", folder / "ours.png")
    theirs = run("-c", PLOT_SCRIPT, spectra, folder / "theirs.png")
    compare(f"`acs plot`, {SPECTRA:,} spectra", ours, "pandas and matplotlib", theirs, SPECTRA, "spectra", 2)


def main(folder):
    meter, device = Meter(Underway()), folder / "acs.dev"
    device.write_text(meter.device_file())
    recording = cruise.write_recording(folder, meter, 4500, 4500 + SPECTRA / 4)
    options = {"device": device, "timezone": "UTC", "temperature_c": 17, "salinity": 34}
    seabass_writing(folder, acs.read(recording, **options))
    seabass_reading(folder / "ours.sb")
    position_log(folder)
    acs.process(recording, folder / "spectra.csv", **options)
    plotting(folder, folder / "spectra.csv")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
