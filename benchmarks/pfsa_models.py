"""The particle classifier against onnxruntime on one core, then from file to file.

With the argument `train`, it times training on 192,000 particles.
Needs: pip install onnx onnxruntime
"""

import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
from onnx import TensorProto, helper, numpy_helper
from timing import compare

sys.path.insert(0, str(Path(__file__).parents[1]))

from photic.dsp.pulse_names import FEATURE_NAMES
from photic.instruments.pfsa.classifying import classify
from photic.models.particles.scaling import Scaling
from photic.simulators.pfsa.kinds import CATEGORIES, KINDS
from tests.models.particles.simulated import cultures, fit

PHYLUM = {kind.name: kind.category for kind in KINDS}
PEER = "polars and onnxruntime"
PEER_SCRIPT = """
import sys, onnxruntime, polars

def classify(source, network, output):
    table = polars.read_csv(source)
    features = table.to_numpy().astype("f4")
    scaled = (features - features.mean(axis=0)) / features.std(axis=0)
    odds = onnxruntime.InferenceSession(network).run(None, {"scaled": scaled})[0]
    table.with_columns(label=odds.argmax(axis=1), probability=odds.max(axis=1)).write_csv(output)
"""


def onnx_model(model):
    """The network alone. Unlike Photic, the peer is handed scaled features, and has no test for strangers."""
    arrays, nodes, constants, source = model.bundle.arrays, [], [], "scaled"
    for layer in range(6):
        names = [f"weights_{layer}", f"biases_{layer}"]
        constants += [numpy_helper.from_array(arrays[name][0], name) for name in names]
        nodes.append(helper.make_node("Gemm", [source, *names], [f"sum_{layer}"]))
        source = f"out_{layer}"
        nodes.append(helper.make_node("Relu" if layer < 5 else "Softmax", [f"sum_{layer}"], [source]))
    ends = [[helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in ("scaled", source)]
    graph = helper.make_graph(nodes, "paper", *ends, constants)
    encoded = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    return encoded.SerializeToString()


def in_batches(work, rows, batch):
    batches = [rows[start : start + batch] for start in range(0, len(rows), batch)]
    return lambda: [work(part) for part in batches]


def kernels(grown):
    features = np.random.default_rng(0).permutation(np.vstack(list(grown.values())))[:32_768]
    paper, default = (fit(grown, PHYLUM, method=method, max_epochs=2) for method in ("paper", "default"))
    species = fit(grown, max_epochs=2)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(onnx_model(paper), options)
    scaled = Scaling(paper.bundle.arrays["knots"], paper.bundle.arrays["levels"]).apply(features)
    ours, theirs = paper.predict(features)[1], session.run(None, {"scaled": scaled})[0].max(axis=1)
    np.testing.assert_allclose(ours[np.isfinite(ours)], theirs[np.isfinite(ours)], atol=1e-3)
    cases = [("paper's network", paper), ("default, 4 classes", default), ("default, 30 classes", species)]
    for title, model in cases:
        for batch in (256, 32_768):
            ours = in_batches(model.predict, features, batch)
            peer = in_batches(lambda part: session.run(None, {"scaled": part}), scaled, batch)
            job = f"PFSA classifier: {title}, batches of {batch:,}"
            compare(job, ours, "onnxruntime, paper's network", peer, len(features), "particles", 9)
    return default, paper, features


def python(*arguments):
    return lambda: subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def files(folder, default, paper, features):
    model, network, output = folder / "model.h5", folder / "paper.onnx", folder / "out.csv"
    default.save(model)
    network.write_bytes(onnx_model(paper))
    for rows in (2000, 192_000):
        table = folder / f"{rows}.csv"
        pl.DataFrame(np.resize(features, (rows, features.shape[1])), list(FEATURE_NAMES)).write_csv(table)
        ours = python(
            "-m", "photic", "pfsa", "classify", table, "--model", model, "-o", output, "--simulated"
        )
        peer = python("-c", PEER_SCRIPT + "classify(*sys.argv[1:])", table, network, output)
        compare(f"`pfsa classify`, {rows:,} rows of CSV", ours, PEER, peer, rows, "particles", 1)
    script = {}
    exec(PEER_SCRIPT, script)
    ours = partial(classify, table, model, output, simulated=True)
    peer = partial(script["classify"], table, network, output)
    compare(f"`pfsa.classify()`, {rows:,} rows of CSV", ours, PEER, peer, rows, "particles", 1)


def training(folder):
    grown = cultures(CATEGORIES, 60_000, seed=2, per_ml=10_000)
    pl.concat(
        pl.DataFrame(rows[:48_000], list(FEATURE_NAMES)).with_columns(label=pl.lit(name))
        for name, rows in grown.items()
    ).write_csv(folder / "cultures.csv")
    start = time.perf_counter()
    python("-m", "photic", "pfsa", "train", folder / "cultures.csv", "-o", folder / "model.h5")()
    print(f"`pfsa train`, 192,000 particles from CSV, with its report: {time.perf_counter() - start:.0f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if "train" in sys.argv:
            training(Path(scratch))
        else:
            files(Path(scratch), *kernels(cultures(PHYLUM, 1400, seed=1, per_ml=10_000)))
