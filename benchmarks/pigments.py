"""Speed of the pigment kernels against their usual peers, and of whole retrievals. Needs the real data."""

import os
import sys
import time
from pathlib import Path

import numpy as np
from scipy.optimize import nnls
from sklearn.cross_decomposition import PLSRegression
from threadpoolctl import threadpool_limits
from timing import best_seconds, compare

sys.path.insert(0, str(Path(__file__).parents[1]))
from photic import pigments
from photic.instruments.pigments.samples import read_samples
from photic.models.pigments import optics
from photic.models.pigments.pigment_paper import MOST_COMPONENTS, component_scores
from photic.models.pigments.spectra import VISIBLE_NM, Spectra
from photic.models.pigments.split import ANCHORS_NM, split
from tests.pigments_support import stacked_constraints_reference

DATA = Path(os.environ.get("PHOTIC_REAL_DATA", Path(__file__).parents[2] / "shared" / "data")) / "pigments"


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
        "PLS component search", ours, "scikit-learn refits", theirs, len(rows), "left-out rows", repeats=2
    )
    np.testing.assert_allclose(scores["ours"], scores["theirs"], atol=1e-6)


def whole_jobs(match_ups):
    tara = read_samples(DATA / "seabass" / "Tara_ACS_apcp2011_351ap.sb").spectra("ap")
    tara, aph = (
        tara.take(np.arange(3000) % len(tara)),
        match_ups.spectra.take(np.arange(3000) % len(match_ups)),
    )
    model = pigments.train(match_ups)
    for job, work in {
        "published coefficients, ac-s a_p": lambda: pigments.Published().predict(tara),
        "default model, a_ph": lambda: model.predict(aph),
        "default model, ac-s a_p (split and unsmoothed)": lambda: model.predict(tara),
    }.items():
        print(f"| {job} | {3000 / best_seconds(work, repeats=2)[0]:,.0f} spectra/s | | | |")
    for method in ("default", "pls"):
        start = time.perf_counter()
        pigments.train(match_ups, method=method)
        print(f"| train {method} on {len(match_ups)} match-ups | {time.perf_counter() - start:.2f} s | | | |")


if __name__ == "__main__":
    plumes = pigments.read_match_ups(DATA / "plumes_blooms_aph_hplc.csv")
    with threadpool_limits(1):
        gaussians(plumes.spectra)
        stacked_constraints()
        component_search(plumes)
        whole_jobs(plumes)
