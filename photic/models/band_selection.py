"""The band selection of Torbick and Becker (2009, Remote Sensing 1:408), and its test by classification."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from photic.dsp.resample import spline_curvature_matrix
from photic.models.lda import fit_discriminant, select_by_separability, select_by_wilks

COMPONENTS = 6
LOADING_SHARE = 0.1
DERIVATIVE_PICKS = 5
PAPER_METHODS = ("covariance", "correlation", "pca", "derivative")
"""`pca` is the sum of the first two."""
SUPERVISED_METHODS = {"separability": select_by_separability, "wilks": select_by_wilks}
_ROUNDING = 1e-12
_FEW_BANDS = 200  # Up to this, finding every component takes less time than importing SciPy.


@dataclass(frozen=True)
class Components:
    variance_shares: np.ndarray
    loadings: np.ndarray
    """Components by bands: each band's correlation with the component, whose largest is positive."""

    def picks(self) -> np.ndarray:
        """Components by bands: 1 for the tenth that load most positively, and most negatively."""
        return _extremes(self.loadings, max(1, int(LOADING_SHARE * self.loadings.shape[1] + 0.5)))


def principal_components(spectra: np.ndarray) -> dict[str, Components]:
    """Of the covariance and of the correlation: up to six each, with the bands as variables."""
    centred = spectra - spectra.mean(axis=0)
    spread = np.sqrt(np.einsum("ij,ij->j", centred, centred))
    spread[np.ptp(spectra, axis=0) == 0] = np.inf
    is_wide = len(centred) < centred.shape[1]  # The smaller of the two products has the same eigenvalues.
    scatter = np.empty(0) if is_wide else centred.T @ centred
    found = {}
    for method, scale in (("covariance", np.where(spread < np.inf, 1, np.inf)), ("correlation", spread)):
        if is_wide:
            data = centred / scale
            shares, _, scores = _leading(data @ data.T)
            loadings = scores.T @ centred / spread
        else:
            shares, eigenvalues, vectors = _leading(scatter / np.outer(scale, scale))
            # The paper's eigenvector x sqrt(eigenvalue) / sqrt(the band's variance).
            loadings = (vectors * np.sqrt(eigenvalues)).T * np.where(spread < np.inf, scale, 0) / spread
        largest = np.take_along_axis(loadings, np.abs(loadings).argmax(axis=1, keepdims=True), axis=1)
        found[method] = Components(shares, loadings * np.sign(largest))
    return found


def _leading(product: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The shares of the trace, the eigenvalues and the eigenvectors of the components that are there."""
    if (size := len(product)) > _FEW_BANDS:
        from scipy.linalg import eigh

        eigenvalues, vectors = eigh(product, subset_by_index=(size - COMPONENTS, size - 1))
    else:
        eigenvalues, vectors = np.linalg.eigh(product)
    order = np.flatnonzero(eigenvalues > _ROUNDING * eigenvalues[-1])[::-1][:COMPONENTS]
    return eigenvalues[order] / (np.trace(product) or 1), eigenvalues[order], vectors[:, order]


def _extremes(values: np.ndarray, count: int) -> np.ndarray:
    """1 at each row's `count` most positive and most negative places, where it has such."""
    order = np.argsort(values, axis=1, kind="stable")
    picks = np.zeros(values.shape, np.int8)
    for places, sign in ((order[:, :count], -1), (order[:, -count:], 1)):
        rows = np.arange(len(values))[:, None]
        picks[rows, places] |= sign * values[rows, places] > 0
    return picks


def derivative_picks(spectra: np.ndarray, wavelengths_nm: np.ndarray) -> np.ndarray:
    """Spectra by bands: 1 at the five most concave and five most convex bands of each cubic spline."""
    return _extremes(spectra @ spline_curvature_matrix(wavelengths_nm), DERIVATIVE_PICKS)


@dataclass(frozen=True)
class Histograms:
    components: dict[str, Components]
    counts: dict[str, np.ndarray]
    """By method, how often each band was picked."""
    strengths: dict[str, np.ndarray]
    """What breaks ties between equal counts: the summed size of the picked loadings."""

    def top(self, method: str, count: int) -> np.ndarray:
        return np.lexsort((-self.strengths[method], -self.counts[method]))[:count]


def histograms(spectra: np.ndarray, derivative: np.ndarray) -> Histograms:
    """`derivative` is `derivative_picks` of the same spectra."""
    components = principal_components(spectra)
    picks = {method: found.picks() for method, found in components.items()}
    counts = {method: picked.sum(axis=0) for method, picked in picks.items()}
    strengths = {method: np.abs(components[method].loadings * picks[method]).sum(axis=0) for method in picks}
    for by_method in (counts, strengths):
        by_method["pca"] = by_method["covariance"] + by_method["correlation"]
    counts["derivative"] = strengths["derivative"] = derivative.sum(axis=0)
    return Histograms(components, counts, strengths)


def agreement(first: np.ndarray, second: np.ndarray) -> tuple[float, float]:
    """Two histograms' correlation, and the share of their picks that they have in common."""
    if not (np.ptp(first) and np.ptp(second)):
        return np.nan, np.nan
    overlap = np.minimum(first / first.sum(), second / second.sum()).sum()
    return float(np.corrcoef(first, second)[0, 1]), float(overlap)


def choose_bands(
    spectra: np.ndarray, derivative: np.ndarray, codes: np.ndarray, count: int, methods: tuple[str, ...]
) -> dict[str, np.ndarray]:
    """Each method's bands, best first."""
    found = histograms(spectra, derivative) if set(methods) & set(PAPER_METHODS) else None
    return {
        method: found.top(method, count)
        if found and method in PAPER_METHODS
        else SUPERVISED_METHODS[method](spectra, codes, count)
        for method in methods
    }


def patch_folds(codes: np.ndarray, patches: np.ndarray, folds: int, repeats: int) -> Iterator[np.ndarray]:
    """For each repeat, every row's fold. Patches, each of one class, are dealt out whole, class by class."""
    generator = np.random.default_rng(0)
    _, first_rows, patch_of_row = np.unique(patches, return_index=True, return_inverse=True)
    for _ in range(repeats):
        order = np.lexsort((generator.random(len(first_rows)), codes[first_rows]))
        fold_of_patch = np.empty(len(order), int)
        fold_of_patch[order] = np.arange(len(order)) % folds
        yield fold_of_patch[patch_of_row]


def held_out_predictions(
    spectra: np.ndarray,
    derivative: np.ndarray,
    codes: np.ndarray,
    fold_of_row: np.ndarray,
    count: int,
    methods: tuple[str, ...],
    fixed: Mapping[str, np.ndarray],
) -> dict[str, np.ndarray]:
    """Each row's class, from bands chosen and a discriminant fitted without its fold."""
    predictions = {name: np.empty(len(codes), int) for name in (*methods, *fixed)}
    for fold in np.unique(fold_of_row):
        held, kept = fold_of_row == fold, fold_of_row != fold
        training, unseen = spectra[kept], spectra[held]
        chosen = choose_bands(training, derivative[kept], codes[kept], count, methods)
        for name, bands in {**chosen, **fixed}.items():
            if not len(bands):  # No band varies within a class.
                bands = np.arange(min(count, spectra.shape[1]))
            discriminant = fit_discriminant(training[:, bands], codes[kept])
            predictions[name][held] = discriminant.predict(unseen[:, bands])
    return predictions
