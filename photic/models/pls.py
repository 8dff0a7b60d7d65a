"""Single-response partial least squares, centred and not scaled, for every number of components at once."""

from typing import NamedTuple

import numpy as np

_NEGLIGIBLE_SHARE = 1e-14


class PlsPath(NamedTuple):
    """Column k holds the model with k + 1 components. Past the data's rank, columns repeat."""

    coefficients: np.ndarray
    intercepts: np.ndarray

    def predict(self, features: np.ndarray) -> np.ndarray:
        return features @ self.coefficients + self.intercepts


def fit_pls(features: np.ndarray, target: np.ndarray, components: int) -> PlsPath:
    """As scikit-learn's `PLSRegression(k, scale=False)`, for k = 1 to `components`."""
    return fit_pls_each(features, target.reshape(-1, 1), components)[0]


def fit_pls_each(features: np.ndarray, targets: np.ndarray, components: int) -> list[PlsPath]:
    """A separate model for each column of `targets`, from the rows in which it is not NaN."""
    is_known = np.isfinite(targets.T)
    shares = is_known / is_known.sum(axis=1, keepdims=True)

    def centre(values: np.ndarray) -> np.ndarray:
        """Each target's row of values about their mean, and zero where that target is unknown."""
        return is_known * (values - (shares * values).sum(axis=1, keepdims=True))

    centred, known = features - features.mean(axis=0, dtype=float), np.where(is_known, targets.T, 0.0)
    cross, negligible = centre(known) @ centred, _NEGLIGIBLE_SHARE * np.vdot(centred, centred)
    steps, rotations, loadings = np.zeros((3, components, *cross.shape))
    for component in range(components):
        overlaps = np.einsum("ctf,tf->ct", loadings[:component], cross)
        rotation = rotations[component] = cross - np.einsum("ct,ctf->tf", overlaps, rotations[:component])
        scores = centre(rotation @ centred.T)
        variance, length = ((values**2).sum(axis=1, keepdims=True) for values in (scores, rotation))
        variance[variance <= negligible * length] = np.inf
        covariance = (rotation * cross).sum(axis=1, keepdims=True)
        steps[component], loadings[component] = rotation * covariance / variance, scores @ centred / variance
        cross = cross - covariance * loadings[component]
    paths = steps.cumsum(axis=0).transpose(1, 2, 0)
    return [
        PlsPath(path, share @ target - share @ features @ path)
        for path, share, target in zip(paths, shares, known, strict=True)
    ]
