"""`photic core fuse`, `train` and `predict` against scripts, each as a whole command on every core.

Usage: python benchmarks/core_commands.py [COMMAND...].
It needs onnxruntime, skl2onnx, spectral and the real soils.
"""

import gzip
import subprocess
import sys
import tempfile
from pathlib import Path

import core_onnx_predict
import numpy as np
import polars as pl
from core_scans import PFD4K, SWIR3, write_repeating_scan, write_textured_scan
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestRegressor
from timing import compare

from photic import core
from photic.dsp.reflectance import smooth_spectra
from photic.simulators.specim.bench import simulated_samples

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE.parent))
from tests.support import REAL_DATA  # noqa: E402


def python(*words):
    return lambda: subprocess.run([sys.executable, *map(str, words)], check=True, capture_output=True)


def photic(*words):
    return python("-m", "photic", "core", *words)


def fusion(folder):
    """With the paper's five VNIR lines to a SWIR line. The peer holds both cubes in memory."""
    vnir, swir = folder / "vnir", folder / "swir"
    size = write_textured_scan(vnir, PFD4K, 400) + write_textured_scan(swir, SWIR3, 80)
    ours = photic("fuse", vnir, swir, "-o", folder / "ours")
    peer = python(HERE / "core_numpy_fuse.py", vnir, swir, folder / "theirs")
    job = f"`core fuse`, {size / 1e9:.1f} GB of 1775 x 776 and 384 x 288"
    compare(job, ours, "Spectral Python and OpenCV's DIS flow", peer, size / 1e6, "MB", 1)
    assert pl.read_csv(folder / "ours/registration.csv")["correlation"].min() > 0.8


def training(folder):
    table = folder / "soils.csv"
    table.write_bytes(gzip.decompress((REAL_DATA / "specim/soil/geeves.csv.gz").read_bytes()))
    ours = photic("train", table, "--target", "clay", "-o", folder / "clay.h5")
    peer = python(HERE / "core_sklearn_train.py", table, "clay", folder / "clay.joblib")
    compare("`core train`, 36 candidates on 391 soils", ours, "scikit-learn", peer, 391, "spectra", 1)


def prediction(folder):
    """The paper's forest. Photic also masks, maps every index, and flags unfamiliar pixels."""
    scan, samples = folder / "scan", simulated_samples(PFD4K, 300)
    lines, size = write_repeating_scan(scan, PFD4K, 0.3)
    options = core.TrainingOptions(methods=["rf"], transforms=["absorbance"])
    model = core.fit_model(samples, "size_um", options).model
    model.save(folder / "size.h5")
    rows = -np.log10(smooth_spectra(samples.spectra, model.plan_for(samples.wavelengths_nm, "the samples")))
    forest = RandomForestRegressor(500, max_features=1 / 3, min_samples_split=6, random_state=0, n_jobs=-1)
    (folder / "size.onnx").write_bytes(
        to_onnx(forest.fit(rows, samples.target), rows[:1]).SerializeToString()
    )

    edges = "--core-samples", *core_onnx_predict.CORE_SAMPLES
    ours = photic("predict", scan, "--model", folder / "size.h5", "-o", folder / "ours", *edges)
    peer = python(core_onnx_predict.__file__, scan, folder / "size.onnx", folder / "theirs")
    job = f"`core predict`, a forest on {size / 1e6:.0f} MB of 1775 x 776"
    compare(job, ours, "Spectral Python, SciPy and onnxruntime", peer, lines, "lines", 1)
    sizes_um = pl.read_csv(folder / "ours/profile.csv")["size_um"]
    np.testing.assert_allclose(sizes_um, np.loadtxt(folder / "theirs/profile.csv"), rtol=0.02)


if __name__ == "__main__":
    benchmarks = {"fuse": fusion, "train": training, "predict": prediction}
    for name in sys.argv[1:] or benchmarks:
        with tempfile.TemporaryDirectory() as scratch:
            benchmarks[name](Path(scratch))
