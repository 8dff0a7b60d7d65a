"""Speed of the ASD commands. Run: python benchmarks/asd.py [FOLDER OF REAL MEASUREMENTS]

The peers are SpecDAL 0.2.1 (pip install specdal) and pandas.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from timing import compare

from photic import asd

DEFAULT_DATA = os.environ.get("PHOTIC_REAL_DATA", Path(__file__).parents[2] / "shared" / "data")
DATA = Path(sys.argv[1] if len(sys.argv) > 1 else DEFAULT_DATA) / "asd"
PARTHENIUM = DATA / "vegetation" / "parthenium_weed_data.csv"
FILES = 10_000


def copy_campaign(folder):
    """Copies of real files from three instruments, in runs as a campaign has them."""
    originals = [
        *sorted(DATA.glob("gps/*.asd")),
        *sorted(DATA.glob("vendor_pairs/ribb*.asd")),
        DATA / "files/soil.asd",
    ]
    paths = [folder / f"leaf{number:05}.asd" for number in range(FILES)]
    for number, path in enumerate(paths):
        shutil.copyfile(originals[number // 40 % len(originals)], path)
    return paths


def against_specdal(paths):
    from specdal import Collection, Spectrum
    from specdal.reader import read

    def reading():
        return [read(str(path), read_data=True, read_metadata=True) for path in paths]

    def processing():
        spectra = [Spectrum(name=path.name, filepath=str(path)) for path in paths]
        return Collection(name="all", spectra=spectra).data

    ours = asd.process(paths, splice="none").table["reflectance"]
    np.testing.assert_allclose(ours[0], processing().to_numpy()[:, 0])
    compare(
        "Read .asd files",
        lambda: [asd.read_spectrum(p) for p in paths],
        "SpecDAL",
        reading,
        len(paths),
        "files",
        3,
    )
    compare(
        "Files to one table of reflectance",
        lambda: asd.process(paths),
        "SpecDAL",
        processing,
        len(paths),
        "files",
        2,
    )


def against_pandas():
    import pandas as pd

    exports = sorted(DATA.glob("water/triplets/*/Spec*.txt"))
    compare(
        "Read ViewSpec exports",
        lambda: [asd.read_spectrum(path) for path in exports],
        "pandas, told to skip the description",
        lambda: [pd.read_csv(path, sep="\t", skiprows=33) for path in exports],
        len(exports),
        "files",
    )


def time_command(job, *words):
    times_s = []
    for _ in range(3):
        start_s = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "photic", "asd", *map(str, words)], check=True, capture_output=True
        )
        times_s.append(time.perf_counter() - start_s)
    print(f"| {job} | {min(times_s):.2f} s (slowest of 3: {max(times_s):.2f} s) |", flush=True)


def main():
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "campaign")
        folder.mkdir()
        paths, output = copy_campaign(folder), Path(scratch, "out")
        against_specdal(paths[:1000])
        against_pandas()
        print()
        time_command("`process`, 10,000 files to HDF5", "process", folder, "-o", f"{output}.h5")
        time_command(
            "`process`, 10,000 files to 48 bands, CSV",
            "process",
            folder,
            "--bands",
            48,
            "-o",
            f"{output}.csv",
        )
        time_command("`process`, one file to CSV", "process", paths[0], "-o", f"{output}.csv")
        time_command(
            "`rrs`, four stations", "rrs", DATA / "water/triplets", "--panel", 0.1, "-o", f"{output}.csv"
        )
        time_command("`bands`, 149 spectra, three resamplings scored", "bands", PARTHENIUM)
        time_command("`train`, 149 spectra", "train", PARTHENIUM, "-o", f"{output}.h5")


if __name__ == "__main__":
    main()
