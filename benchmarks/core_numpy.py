"""The peer of `photic core process`: the streaming script that a user of Spectral Python would write."""

import os
import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.signal import savgol_filter
from spectral.io import envi

BLOCK_LINES = 2


def process(scan, output):
    images = [
        envi.open(scan / "capture" / f"{part}{scan.name}.hdr") for part in ("", "DARKREF_", "WHITEREF_")
    ]
    counts, *references = (image.open_memmap(interleave="source") for image in images)
    dark, white = (frames.mean(axis=0, dtype=np.float32) for frames in references)
    gain, profile = 1 / (white - dark), []
    left, trough, right = np.searchsorted(images[0].bands.centers, (590, 665, 730))
    transect = slice(counts.shape[2] // 3, 2 * counts.shape[2] // 3)
    output.mkdir(exist_ok=True)
    with (output / "reflectance.raw").open("wb") as file:
        for start in range(0, len(counts), BLOCK_LINES):
            values = (counts[start : start + BLOCK_LINES] - dark) * gain
            file.write(values.data)
            smooth = savgol_filter(values, 11, 3, axis=1)
            continuum = (right - trough) * smooth[:, left] + (trough - left) * smooth[:, right]
            profile.extend((continuum / ((right - left) * smooth[:, trough]))[:, transect].mean(axis=1))
        os.fsync(file.fileno())
    envi.write_envi_header(output / "reflectance.hdr", {**images[0].metadata, "data type": 4})
    np.savetxt(output / "profile.csv", profile)
    figure = Figure()
    figure.subplots().plot(profile)
    figure.savefig(output / "overview.png")


if __name__ == "__main__":
    process(*map(Path, sys.argv[1:]))
