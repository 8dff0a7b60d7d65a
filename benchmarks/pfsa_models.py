"""The particle classifier against onnxruntime, on one core and from file to file; then its training.

Needs: pip install onnx onnxruntime
"""

import subprocess
import sys
import tempfile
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
EPOCHS = 12  # With more, Photic might stop early, and do less than its peer.
TRAINING_SCRIPT = f"""
import sys, warnings, joblib, numpy as np, polars
from sklearn.metrics import balanced_accuracy_score
from sklearn.mixture import GaussianMixture
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import QuantileTransformer

warnings.simplefilter("ignore")
table = polars.read_csv(sys.argv[1])
codes = table["label"].rank("dense").to_numpy() - 1
features = table.drop("label").to_numpy().astype("f4")
fifth = table.select(polars.int_range(polars.len()).over("label") * 5 // polars.len().over("label"))
fifth, jobs, tests = fifth.to_numpy()[:, 0], [], []
for is_fitted, is_tested in [(fifth < 3, fifth == 4), (fifth != 2, fifth == 2)]:
    scaler = QuantileTransformer(n_quantiles=21, output_distribution="normal").fit(features[is_fitted])
    scaled, known = scaler.transform(features[is_fitted]), codes[is_fitted]
    tests.append((scaler.transform(features[is_tested]), codes[is_tested]))
    for seed in range(4):
        network = MLPClassifier((48, 32, 32), batch_size=512, learning_rate_init=0.012, random_state=seed)
        network.set_params(max_iter={EPOCHS}, n_iter_no_change={EPOCHS})
        jobs.append(joblib.delayed(network.fit)(scaled, known))
    for code in range(4):
        mixture = GaussianMixture(24, reg_covar=3e-4, max_iter=20)
        jobs.append(joblib.delayed(mixture.fit)(scaled[known == code][:6000, :6]))
fitted = joblib.Parallel(-1)(jobs)
for networks, (scaled, true) in zip((fitted[:4], fitted[8:12]), tests):
    assert balanced_accuracy_score(true, sum(n.predict_proba(scaled) for n in networks).argmax(axis=1)) > 0.9
joblib.dump((scaler, fitted[8:]), sys.argv[2])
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
        compare(f"`pfsa classify`, {rows:,} rows of CSV", ours, PEER, peer, rows, "particles", 2)
    script = {}
    exec(PEER_SCRIPT, script)
    ours = partial(classify, table, model, output, simulated=True)
    peer = partial(script["classify"], table, network, output)
    compare(f"`pfsa.classify()`, {rows:,} rows of CSV", ours, PEER, peer, rows, "particles", 2)


def training(folder):
    grown = cultures(CATEGORIES, 60_000, seed=2, per_ml=10_000)
    pl.concat(
        pl.DataFrame(rows[:48_000], list(FEATURE_NAMES)).with_columns(label=pl.lit(name))
        for name, rows in grown.items()
    ).write_csv(folder / "cultures.csv")
    table, model = folder / "cultures.csv", folder / "trained.h5"
    ours = python("-m", "photic", "pfsa", "train", table, "--epochs", EPOCHS, "-o", model)
    peer = python("-c", TRAINING_SCRIPT, table, folder / "trained.joblib")
    job = "`pfsa train`, 192,000 rows of CSV"
    compare(job, ours, "scikit-learn on all cores, with no report", peer, 192_000, "particles", 0)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        files(Path(scratch), *kernels(cultures(PHYLUM, 1400, seed=1, per_ml=10_000)))
        training(Path(scratch))
