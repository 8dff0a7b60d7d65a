"""Speed of the pigment kernels and file jobs against their usual peers. Needs the real data."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from joblib import parallel_config
from scipy.optimize import nnls
from scipy.signal import savgol_filter
from sklearn.cross_decomposition import PLSRegression
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import GridSearchCV, GroupKFold, LeaveOneGroupOut, cross_val_predict
from sklearn.preprocessing import scale
from threadpoolctl import threadpool_limits
from timing import compare

sys.path.insert(0, str(Path(__file__).parents[1]))
from photic import pigments
from photic.instruments.pigments.sample_files import read_samples
from photic.models.pigments import optics
from photic.models.pigments.ensemble import RIDGES, WIDTHS
from photic.models.pigments.pigment_paper import MOST_COMPONENTS, component_scores
from photic.models.pigments.spectra import VISIBLE_NM, Spectra
from photic.models.pigments.split import ANCHORS_NM, split
from tests.pigments_support import stacked_constraints_reference
from tests.support import REAL_DATA

DATA = REAL_DATA / "pigments"


def gaussians(aph):
    values, basis = np.tile(aph.values, (10, 1)), optics.gaussian_basis(VISIBLE_NM, "paper", False)

    def ours():
        return optics.decompose(Spectra(VISIBLE_NM, values)).amplitudes

    def theirs():
        return np.array([nnls(basis, spectrum)[0] for spectrum in values])

    np.testing.assert_allclose(ours(), theirs(), atol=1e-10)
    compare("Gaussian decomposition", ours, "a loop over scipy.optimize.nnls", theirs, len(values), "spectra")


def stacked_constraints():
    anw = read_samples(DATA / "nomad_absorption_hplc.csv", pigments=False).spectra("anw")
    anw = anw.take(np.isfinite(anw.values).all(axis=1)).take(slice(None, None, 16))
    anchors = anw.values[:, np.abs(anw.wavelengths_nm[:, None] - ANCHORS_NM).argmin(axis=0)]

    def theirs():
        return [stacked_constraints_reference(row, anw.wavelengths_nm)[0] for row in anchors]

    np.testing.assert_array_equal(split(anw).solutions, theirs())
    compare(
        "Stacked constraints", lambda: split(anw), "vectorised NumPy", theirs, len(anw), "spectra", repeats=3
    )


def component_search(match_ups):
    """The peer's best case: one fit of 15 components for each left-out row, truncated for the others."""
    features, tchla = match_ups.spectra.values, match_ups.pigments["tchla"]
    rows = np.random.default_rng(0).permutation(len(features))[: len(features) * 3 // 4]
    scores = {}

    def ours():
        scores["ours"] = np.ravel(component_scores(features, tchla[:, None], repeats=1))

    def theirs():
        predicted = np.empty((len(rows), MOST_COMPONENTS))
        for place, row in enumerate(rows):
            others = np.delete(rows, place)
            pls = PLSRegression(MOST_COMPONENTS, scale=False).fit(features[others], tchla[others])
            predicted[place] = pls.intercept_ + np.cumsum(pls.transform(features[[row]]) * pls.y_loadings_)
        logs, measured = np.log(np.maximum(predicted, 0.001)).T, np.log(tchla[rows])
        r_squared = np.corrcoef(measured, logs)[0, 1:] ** 2
        scores["theirs"] = np.append(r_squared, np.sqrt(((logs - measured) ** 2).mean(axis=1)))

    compare(
        "PLS component search", ours, "scikit-learn refits", theirs, len(rows), "left-out rows", repeats=1
    )
    np.testing.assert_allclose(scores["ours"], scores["theirs"], atol=1e-6)


def training(match_ups):
    """The peer searches as many kernel widths and ridges, but in 5 folds, and gives no intervals."""
    spectra = match_ups.spectra.values
    measured = np.column_stack(list(match_ups.truth("pigments").values()))
    grid = {"gamma": np.array(WIDTHS) / spectra.shape[1], "alpha": RIDGES}

    def theirs():
        features = scale(savgol_filter(spectra, 31, 2, deriv=2) / spectra.std(axis=1, keepdims=True))
        logs = np.log(np.maximum(measured, 0.001) / spectra[:, [275]])
        search = GridSearchCV(KernelRidge(kernel="rbf"), grid, cv=GroupKFold(5), n_jobs=-1)
        with threadpool_limits(1), parallel_config("threading"):  # Its quickest way on matrices this small.
            search.fit(features, logs - logs.mean(axis=0), groups=match_ups.cruises)

    peer = "scikit-learn's kernel ridge and grid search"
    compare(
        "`pigments.train`", lambda: pigments.train(match_ups), peer, theirs, len(match_ups), "match-ups", 2
    )


def comparing(match_ups):
    """PLS of 8 components for each pigment, with each year left out in turn."""
    spectra, years = match_ups.spectra.values, match_ups.days.astype("M8[Y]").astype(int)
    scores = {}

    def ours():
        found = pigments.compare(match_ups, methods=["pls"], options=pigments.Options(components=8))
        scores["ours"] = found.scores["mapd"]

    def mapd(measured):
        rows, pls = measured > 0, PLSRegression(8, scale=False)
        found = cross_val_predict(
            pls, spectra[rows], measured[rows], groups=years[rows], cv=LeaveOneGroupOut()
        )
        return 100 * np.median(np.abs(np.maximum(found, 0.001) / measured[rows] - 1))

    def theirs():
        scores["theirs"] = [mapd(measured) for measured in match_ups.truth("pigments").values()]

    compare("`pigments.compare`, PLS by year", ours, "scikit-learn", theirs, len(match_ups), "match-ups", 2)
    np.testing.assert_allclose(scores["ours"], scores["theirs"], rtol=1e-4)


PEER = """
import numpy as np, pandas as pd
from photic.models.pigments.laws import CHLOROPHYLL_LAWS

table = pd.read_csv(source)
ap = table.filter(like="ap_")
nm = np.array([float(name[3:]) for name in ap])
red = np.array([np.interp([650, 676, 715], nm, band) for band in np.eye(len(nm))])
height = ap.to_numpy() @ (red @ [-39 / 65, 1, -26 / 65])
tchla = 157 * np.where(height > 0, height, np.nan) ** 1.22
found = {name: (a * tchla**b).astype("f4") for name, (a, b) in CHLOROPHYLL_LAWS.items()}
pd.DataFrame({"time": table["time"], **found}).to_csv(output, index=False)
"""


def write_cruise(path, rows):
    """Real spectra, one a minute, each scaled and given noise."""
    tara = read_samples(DATA / "seabass" / "Tara_ACS_apcp2011_351ap.sb").spectra("ap")
    rng = np.random.default_rng(0)
    values = tara.values[rng.integers(len(tara), size=rows)] * rng.lognormal(0, 0.5, (rows, 1))
    values += rng.normal(0, 5e-5, values.shape)
    times = (np.datetime64("2024-01-01T00:00:00") + 60 * np.arange(rows)).astype(str)
    bands = {f"ap_{nm}": band for nm, band in zip(tara.key, values.T, strict=True)}
    pl.DataFrame({"time": np.char.add(times, "Z"), **bands}).write_csv(path, float_precision=5)


def file_jobs(folder, rows=90 * 1440):
    """The peer is the script that a user would write. It sets no flags and checks nothing."""
    source, ours, theirs = (str(folder / name) for name in ("cruise.csv", "ours.csv", "theirs.csv"))
    write_cruise(source, rows)
    script = f"source, output = {source!r}, {theirs!r}\n{PEER}"

    def run(*words):
        subprocess.run([sys.executable, *words], check=True, capture_output=True)

    for job, work, peer in (
        ("`pigments.predict`, CSV to CSV", lambda: pigments.predict(source, ours), lambda: exec(script, {})),
        (
            "`photic pigments predict`",
            lambda: run("-m", "photic", "pigments", "predict", source, "-o", ours),
            lambda: run("-c", script),
        ),
    ):
        compare(job, work, "a pandas script", peer, rows, "spectra", repeats=2)
        np.testing.assert_allclose(*(pl.read_csv(path)["fuco"] for path in (ours, theirs)), rtol=1e-5)


if __name__ == "__main__":
    plumes = pigments.read_match_ups(DATA / "plumes_blooms_aph_hplc.csv")
    with threadpool_limits(1):
        gaussians(plumes.spectra)
        stacked_constraints()
        component_search(plumes)
    training(plumes)
    comparing(plumes)
    with tempfile.TemporaryDirectory() as scratch:
        file_jobs(Path(scratch))
