"""The particle classifier against onnxruntime on one core, then training and the commands.

Needs: pip install onnx onnxruntime
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import polars as pl
from onnx import TensorProto, helper, numpy_helper
from timing import best_seconds, compare

sys.path.insert(0, str(Path(__file__).parents[1]))

from photic.dsp.pulse_names import FEATURE_NAMES
from photic.models.particles.scaling import Scaling
from photic.simulators.pfsa.kinds import CATEGORIES, KINDS
from tests.models.particles.simulated import count_labels, cultures, fit

PHYLUM = {kind.name: kind.category for kind in KINDS}


def onnx_session(model):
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
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    encoded = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    return onnxruntime.InferenceSession(encoded.SerializeToString(), options)


def in_batches(work, rows, batch):
    batches = [rows[start : start + batch] for start in range(0, len(rows), batch)]
    return lambda: [work(part) for part in batches]


def kernels(grown):
    features = np.random.default_rng(0).permutation(np.vstack(list(grown.values())))[:32_768]
    paper, default = (fit(grown, PHYLUM, method=method, max_epochs=2) for method in ("paper", "default"))
    species = fit(grown, max_epochs=2)
    session = onnx_session(paper)
    scaled = Scaling(paper.bundle.arrays["knots"], paper.bundle.arrays["levels"]).apply(features)
    ours, theirs = paper.predict(features)[1], session.run(None, {"scaled": scaled})[0].max(axis=1)
    np.testing.assert_allclose(ours[np.isfinite(ours)], theirs[np.isfinite(ours)], atol=1e-3)
    for title, model in [("Paper's network", paper), ("Default", default), ("Default, 30 classes", species)]:
        for batch in (64, 256, 1024, 32_768):
            ours = in_batches(model.predict, features, batch)
            peer = in_batches(lambda part: session.run(None, {"scaled": part}), scaled, batch)
            compare(
                f"{title}, batches of {batch:,}", ours, "onnxruntime", peer, len(features), "particles", 9
            )
    counts = count_labels(default, features)
    print(
        f"Corrected shares: {1e6 * best_seconds(lambda: default.shares(counts, 0.1), repeats=50)[0]:.0f} µs"
    )


def timed(title, *arguments):
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "photic", "pfsa", *map(str, arguments)], check=True, capture_output=True
    )
    print(f"{title}: {time.perf_counter() - start:.1f} s", flush=True)


def commands(folder):
    grown = cultures(CATEGORIES, 60_000, seed=2, per_ml=10_000)
    tables = [
        pl.DataFrame(rows[:48_000], list(FEATURE_NAMES)).with_columns(label=pl.lit(name))
        for name, rows in grown.items()
    ]
    large, small, model = folder / "large.csv", folder / "small.csv", folder / "model.h5"
    pl.concat(tables).write_csv(large)
    pl.concat(table.head(500) for table in tables).write_csv(small)
    timed(
        f"train, {sum(map(len, tables)):,} particles from CSV, with its report", "train", large, "-o", model
    )
    timed("classify, 2,000 particles", "classify", small, "--model", model, "-o", folder / "out.csv")
    timed("classify, 192,000 particles", "classify", large, "--model", model, "-o", folder / "out.csv")
    timed("report, 2,000 particles", "report", small, "--model", model, "-o", folder / "report")


if __name__ == "__main__":
    if "commands" not in sys.argv:
        kernels(cultures(PHYLUM, 1400, seed=1, per_ml=10_000))
    if "kernels" not in sys.argv:
        with tempfile.TemporaryDirectory() as scratch:
            commands(Path(scratch))
