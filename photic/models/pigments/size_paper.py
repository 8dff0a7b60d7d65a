"""The size paper's methods: support vector regression on three types of input, and three components."""

import itertools
from dataclasses import dataclass

import numpy as np

from photic.models.kernel import KernelModel, squared_distances
from photic.models.pigments import laws, optics
from photic.models.pigments.hplc import SIZES
from photic.models.pigments.method import Arrays, Fitted, Inputs, Method, Options, check_kernel_size
from photic.models.pigments.spectra import Spectra
from photic.threads import map_on_cores

_CLASSES = tuple(SIZES)[1:]
_GAMMAS, _PENALTIES, _EPSILON = (0.01, 0.1), (1, 10, 100), 0.01


class ThreeComponent(Method):
    takes_chlorophyll, takes_spectrum = True, False

    def bands(self, spectra: Spectra) -> np.ndarray:
        return optics.red_bands(spectra)

    def fit(self, inputs: Inputs, targets: Arrays, groups: np.ndarray | None, options: Options) -> Fitted:
        parameters = laws.fit_three_component(np.column_stack(list(targets.values())))
        chosen = dict(zip(("Cpn_m", "Spn", "Cp_m", "Sp"), parameters.tolist(), strict=True))
        return Fitted(list(SIZES), {"parameters": parameters}, {"parameters": chosen})

    def predict(self, arrays: Arrays, inputs: Inputs) -> np.ndarray:
        return laws.three_component(inputs.tchla, arrays["parameters"])


def _fit_svr(
    squared: np.ndarray, target: np.ndarray, gamma: float, penalty: float
) -> tuple[np.ndarray, float]:
    """A weight for every row, and the intercept."""
    from sklearn.svm import SVR

    scale = target.std() or 1.0
    svr = SVR(kernel="precomputed", C=penalty, epsilon=_EPSILON).fit(np.exp(-gamma * squared), target / scale)
    weights = np.zeros(len(target))
    weights[svr.support_] = svr.dual_coef_[0]
    return weights * scale, svr.intercept_[0] * scale


def _choose(squared: np.ndarray, target: np.ndarray) -> tuple[float, float]:
    """The gamma and C that best predict every fourth row from the others."""
    is_held = np.arange(len(target)) % 4 == 0
    within, across = squared[~is_held][:, ~is_held], squared[is_held][:, ~is_held]

    def error(choice: tuple[float, float]) -> float:
        weights, intercept = _fit_svr(within, target[~is_held], *choice)
        return np.mean(np.abs(np.exp(-choice[0] * across) @ weights + intercept - target[is_held]))

    return min(itertools.product(_GAMMAS, _PENALTIES), key=error)


@dataclass(frozen=True)
class Svr(Method):
    input_type: int
    """Chlorophyll, and 1: the spectrum; 2: the spectrum over its value at 443 nm; 3: over its mean."""
    takes_chlorophyll = needs_peak = True

    def _features(self, inputs: Inputs) -> np.ndarray:
        values = inputs.spectra.values
        if self.input_type > 1:
            at_443 = np.abs(inputs.spectra.wavelengths_nm - 443).argmin()
            divisor = values[:, at_443] if self.input_type == 2 else values.mean(axis=1)
            values = values / np.where(divisor > 0, divisor, np.nan)[:, None]
        return np.column_stack([values, inputs.tchla])

    def fit(self, inputs: Inputs, targets: Arrays, groups: np.ndarray | None, options: Options) -> Fitted:
        check_kernel_size(len(inputs.tchla))
        features = self._features(inputs)
        usable = np.isfinite(features).all(axis=1)
        lowest, span = features[usable].min(axis=0), np.ptp(features[usable], axis=0)
        span[span == 0] = 1
        support = (features[usable] - lowest) / span
        squared = squared_distances(support, support)

        def fit_class(name: str) -> tuple[KernelModel, list[float]]:
            rows = np.flatnonzero(targets[name][usable] > 0)
            own_squared, target = squared[np.ix_(rows, rows)], targets[name][usable][rows]
            gamma, penalty = _choose(own_squared, target)
            weights, intercept = _fit_svr(own_squared, target, gamma, penalty)
            is_used = weights != 0
            model = KernelModel(support[rows[is_used]], weights[is_used], np.asarray(intercept), gamma)
            return model, [gamma, penalty]

        arrays, chosen = {"lowest": lowest, "span": span}, {}
        for name, (model, pair) in zip(_CLASSES, map_on_cores(fit_class, _CLASSES), strict=True):
            arrays |= model.to_arrays(f"{name}_")
            chosen[name] = pair
        return Fitted(list(SIZES), arrays, {"gamma, C": chosen})

    def predict(self, arrays: Arrays, inputs: Inputs) -> np.ndarray:
        features = (self._features(inputs) - arrays["lowest"]) / arrays["span"]
        classes = [KernelModel.from_arrays(arrays, f"{name}_").predict(features) for name in _CLASSES]
        return np.column_stack([inputs.tchla, *classes])
