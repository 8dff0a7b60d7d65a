"""The line scanner's kernels against their peers: on one core, but for growing forests.

It needs onnxruntime and skl2onnx.
"""

from functools import partial

import numpy as np
import onnxruntime
from scipy.signal import savgol_filter
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestRegressor
from timing import compare

from photic.dsp.reflectance import reflectance, smoothing_plan, unit_response
from photic.models.forest import grow_forest
from photic.simulators.specim.bench import simulated_samples
from photic.simulators.specim.optics import Optics


def smoothing(samples, bands, lines):
    random = np.random.default_rng(0)
    frames = random.integers(300, 4000, (lines, bands, samples), np.uint16)
    dark = random.uniform(250, 300, (bands, samples)).astype(np.float32)
    gain = 1 / random.uniform(3000, 3500, (bands, samples)).astype(np.float32)
    response = unit_response(bands, samples)._replace(dark=dark, gain=gain, ceiling=np.float32(4095))
    plan = smoothing_plan(400.0 + np.arange(bands), np.arange(bands))
    # Both work through the same blocks, of the size that `core process` takes.
    blocks = np.array_split(frames, max(frames.size >> 21, 1))

    def photic():
        for block in blocks:
            smoothed = reflectance(block, response, plan)
        return smoothed

    def peer():
        for block in blocks:
            smoothed = savgol_filter((block - dark) * gain, 11, 3, axis=1)
        return smoothed

    np.testing.assert_allclose(photic(), peer(), atol=1e-5)
    job = f"Reflectance with smoothing, {samples} x {bands}"
    compare(job, photic, "NumPy and savgol_filter", peer, lines, "lines", repeats=3)


def forest(rows, bands, pixels):
    optics = Optics("", 1, bands, (400, 2500), 12, 1)
    samples, random = simulated_samples(optics, rows), np.random.default_rng(0)
    # Rounded, so that both growers see the same ties, and grow one forest.
    spectra = -np.log10(samples.spectra).round(6).astype(np.float32)
    target = (100 * samples.target * random.normal(1, 0.1, len(spectra))).round()
    grown = RandomForestRegressor(500, max_features=1 / 3, min_samples_split=6, random_state=0, n_jobs=-1)
    job, own = (
        f"Grow 500 trees on {len(spectra):,} spectra of {bands} bands",
        partial(grow_forest, spectra, target, 500, 0),
    )
    compare(
        job, own, "scikit-learn, on every core", lambda: grown.fit(spectra, target), 500, "trees", repeats=1
    )
    unseen = (random.choice(spectra, pixels) + random.normal(0, 0.01, (pixels, bands))).astype(np.float32)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(to_onnx(grown, unseen[:1]).SerializeToString(), options)
    ours = own()

    def peer():
        return session.run(None, {"X": unseen})[0][:, 0]

    np.testing.assert_allclose(ours.predict(unseen), peer(), rtol=1e-4)
    np.testing.assert_allclose(ours.predict(unseen[:500]), grown.predict(unseen[:500]), rtol=1e-12)
    job = f"Forest of 500 trees, {len(ours.values):,} nodes, {bands} bands"
    compare(job, lambda: ours.predict(unseen), "onnxruntime", peer, pixels, "pixels", repeats=3)


if __name__ == "__main__":
    smoothing(1775, 776, 20)
    smoothing(384, 288, 200)
    forest(300, 206, 10_000)
    forest(1500, 60, 10_000)
