"""The peer of `photic core predict`: Spectral Python, SciPy, and a forest on onnxruntime with every core."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
from matplotlib.figure import Figure
from scipy.signal import savgol_filter
from spectral.io import envi

BLOCK_LINES = 2
CORE_SAMPLES = (150, 1625)
FIRST_BAND, BAND_STEP = 60, 3


def predict(scan, model, output):
    images = [
        envi.open(scan / "capture" / f"{part}{scan.name}.hdr") for part in ("", "DARKREF_", "WHITEREF_")
    ]
    used = np.s_[:, FIRST_BAND:, slice(*CORE_SAMPLES)]
    counts, *references = (image.open_memmap(interleave="source")[used] for image in images)
    dark, white = (frames.mean(axis=0, dtype=np.float32) for frames in references)
    gain, session = 1 / (white - dark), onnxruntime.InferenceSession(model)
    sizes = np.empty((len(counts), counts.shape[2]), np.float32)
    for start in range(0, len(counts), BLOCK_LINES):
        smooth = savgol_filter((counts[start : start + BLOCK_LINES] - dark) * gain, 11, 3, axis=1)
        rows = -np.log10(smooth[:, ::BAND_STEP]).transpose(0, 2, 1).reshape(-1, len(smooth[0, ::BAND_STEP]))
        sizes[start : start + BLOCK_LINES] = session.run(None, {"X": rows})[0].reshape(len(smooth), -1)
    output.mkdir(exist_ok=True)
    envi.save_image(output / "maps.hdr", sizes, force=True)
    profile = sizes[:, sizes.shape[1] // 3 : 2 * sizes.shape[1] // 3].mean(axis=1)
    np.savetxt(output / "profile.csv", profile)
    figure = Figure()
    mapped, chart = figure.subplots(1, 2)
    mapped.imshow(sizes, aspect="auto")
    chart.plot(profile)
    figure.savefig(output / "overview.png")


if __name__ == "__main__":
    predict(*map(Path, sys.argv[1:]))
