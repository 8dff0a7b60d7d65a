"""The pigment paper's three methods: power laws of chlorophyll, Gaussian bands, and PLS."""

from dataclasses import dataclass

import numpy as np

from photic.dsp.resample import stencil_matrix
from photic.models.pigments import laws, optics
from photic.models.pigments.hplc import FLOOR_MG_M3, PIGMENTS
from photic.models.pigments.method import Arrays, Fitted, Inputs, Method, Options, alike_columns
from photic.models.pigments.spectra import VISIBLE_NM, Spectra
from photic.models.pls import fit_pls_each
from photic.models.regression_scores import correlation
from photic.threads import map_on_cores

SENSOR_BANDS_NM = {
    "seawifs": (412, 443, 490, 510, 555, 670),
    "modis": (412, 443, 469, 488, 531, 547, 555, 645, 667, 678),
    "meris": (412.5, 442.5, 490, 510, 560, 620, 665, 681.25),
    "olci": (400, 412.5, 442.5, 490, 510, 560, 620, 665, 673.75, 681.25),
}
# Table 6, in the order of `PIGMENTS`. The paper has no OLCI, which takes the numbers of MERIS.
_PAPER_COMPONENTS = {
    "plain": (11, 9, 4, 3, 13, 3, 12, 3, 9, 12, 5, 15, 3, 4),
    "d2": (4, 8, 3, 3, 9, 2, 11, 3, 8, 10, 2, 15, 2, 4),
    "d4": (3, 15, 3, 4, 15, 3, 15, 3, 8, 11, 3, 7, 3, 3),
    "seawifs": (3, 6, 5, 5, 5, 4, 3, 3, 5, 5, 4, 4, 2, 6),
    "modis": (2, 7, 5, 5, 6, 4, 7, 3, 5, 6, 7, 7, 4, 3),
    "meris": (5, 7, 5, 3, 5, 4, 8, 6, 5, 7, 4, 8, 4, 6),
}
MOST_COMPONENTS = 15
_SEPARATION_NM = 9
_GAUSSIAN_CHOICES_NM = {
    "tchla": (406, 434, 617, 675),
    "tchlb": (470, 660),
    "tchlc": (584, 638),
    "psc": (523,),
    "ppc": (492,),
}


class ChlorophyllLaw(Method):
    takes_chlorophyll, takes_spectrum = True, False

    def bands(self, spectra: Spectra) -> np.ndarray:
        return optics.red_bands(spectra)

    def fit(self, inputs: Inputs, targets: Arrays, groups: np.ndarray | None, options: Options) -> Fitted:
        fits = {
            n: (1.0, 1.0) if n == "tchla" else laws.fit_power_law(inputs.tchla, y) for n, y in targets.items()
        }
        chosen = {name: np.asarray(law).tolist() for name, law in fits.items()}
        return Fitted(list(fits), {"laws": np.array(list(fits.values())).T}, {"A, B": chosen})

    def predict(self, arrays: Arrays, inputs: Inputs) -> np.ndarray:
        return laws.power_law(inputs.tchla[:, None], arrays["laws"])


class Gaussian(Method):
    def bands(self, spectra: Spectra) -> np.ndarray:
        return optics.gaussian_grid(spectra)

    def fit(self, inputs: Inputs, targets: Arrays, groups: np.ndarray | None, options: Options) -> Fitted:
        by_band = optics.decompose(inputs.spectra).amplitudes.T
        amplitudes = dict(zip(optics.GAUSSIAN_PEAKS_NM, by_band, strict=True))
        peaks_nm = {name: peak_nm for name, peak_nm in laws.GAUSSIAN_BAND_NM.items() if name in targets}
        if options.tuning == "search":
            for name in peaks_nm:
                goodness = {nm: _log_fit(targets[name], amplitudes[nm]) for nm in _GAUSSIAN_CHOICES_NM[name]}
                peaks_nm[name] = max(goodness, key=goodness.__getitem__)
        fits = {name: laws.fit_power_law(amplitudes[nm], targets[name]) for name, nm in peaks_nm.items()}
        arrays = {
            "bands": np.array([optics.GAUSSIAN_PEAKS_NM.index(nm) for nm in peaks_nm.values()]),
            "laws": np.array(list(fits.values())).T,
        }
        return Fitted(
            list(fits), arrays, {"band (nm)": peaks_nm, "A, B": {n: f.tolist() for n, f in fits.items()}}
        )

    def predict(self, arrays: Arrays, inputs: Inputs) -> np.ndarray:
        return laws.power_law(optics.decompose(inputs.spectra).amplitudes[:, arrays["bands"]], arrays["laws"])


def _log_fit(measured: np.ndarray, amplitudes: np.ndarray) -> float:
    usable = measured > 0
    floor = 0.01 * np.median(amplitudes) + 1e-12
    return np.nan_to_num(correlation(np.log(measured[usable]), np.log(amplitudes[usable] + floor)))


def derivative_matrix(order: int) -> np.ndarray:
    """On the 1 nm grid: a 9 nm moving mean, then second differences 9 nm apart, once or twice."""
    matrix = stencil_matrix(len(VISIBLE_NM), np.full(_SEPARATION_NM, 1 / _SEPARATION_NM))
    second_difference = np.array([1, -2, 1]) / _SEPARATION_NM**2
    for _ in range(order // 2):
        matrix = matrix @ stencil_matrix(matrix.shape[1], second_difference, _SEPARATION_NM)
    return matrix


def component_scores(
    features: np.ndarray, targets: np.ndarray, repeats: int = 100
) -> tuple[np.ndarray, np.ndarray]:
    """The paper's search: leave-one-out r2 and RMSE of the logarithms, in random 75 % shares of the rows.

    Returns their means over the repeats, as (targets, 1 to 15 components).
    """
    from photic.dsp.pls_left_out import pls_leave_one_out

    def scores(seed: int) -> list[np.ndarray]:
        rows = np.random.default_rng(seed).permutation(len(features))[: len(features) * 3 // 4]
        predicted = pls_leave_one_out(features[rows], targets[rows], MOST_COMPONENTS)
        predicted, measured = np.log(np.maximum(predicted, FLOOR_MG_M3)), np.log(targets[rows])[:, :, None]
        covariance = (predicted * (measured - measured.mean(axis=0))).mean(axis=0)
        r_squared = covariance**2 / (predicted.var(axis=0) * measured.var(axis=0) + 1e-20)
        return [r_squared, np.sqrt(((predicted - measured) ** 2).mean(axis=0))]

    r_squared, rmse = np.mean(list(map_on_cores(scores, range(repeats))), axis=0)
    return r_squared, rmse


def search_components(features: np.ndarray, targets: np.ndarray, repeats: int = 100) -> np.ndarray:
    """From 2 upwards: the least RMSE among the numbers whose r2 is within 0.01 of the best."""
    r_squared, rmse = (scores[:, 1:] for scores in component_scores(features, targets, repeats))
    is_near_best = r_squared >= r_squared.max(axis=1, keepdims=True) - 0.01
    return 2 + np.where(is_near_best, rmse, np.inf).argmin(axis=1)


@dataclass(frozen=True)
class Pls(Method):
    variant: str = "plain"
    """Also `d2`, `d4`, or a sensor."""

    def bands(self, spectra: Spectra) -> np.ndarray:
        if self.variant in SENSOR_BANDS_NM:
            return np.array(SENSOR_BANDS_NM[self.variant], float)
        return super().bands(spectra) if self.variant == "plain" else VISIBLE_NM

    def _counts(
        self, names: list[str], features: np.ndarray, measured: np.ndarray, options: Options
    ) -> np.ndarray:
        if options.components:
            return np.full(len(names), options.components)
        if options.tuning == "search":
            counts = np.empty(len(names), int)
            for rows, columns in alike_columns(measured > 0):
                own = measured[np.ix_(rows, columns)]
                counts[columns] = search_components(features[rows], own, options.search_repeats)
            return counts
        table = dict(zip(PIGMENTS, _PAPER_COMPONENTS[self.variant.replace("olci", "meris")], strict=True))
        return np.array([table[name] for name in names])

    def fit(self, inputs: Inputs, targets: Arrays, groups: np.ndarray | None, options: Options) -> Fitted:
        values, names = inputs.spectra.values, list(targets)
        measured = np.column_stack(list(targets.values()))
        order = {"d2": 2, "d4": 4}.get(self.variant)
        matrix = derivative_matrix(order) if order else np.eye(values.shape[1])
        features = values @ matrix
        counts = np.minimum(self._counts(names, features, measured, options), features.shape[1])
        paths = fit_pls_each(features, np.where(measured > 0, measured, np.nan), counts.max())
        chosen = list(zip(paths, counts - 1, strict=True))
        coefficients = np.column_stack([path.coefficients[:, last] for path, last in chosen])
        intercepts = np.array([path.intercepts[last] for path, last in chosen])
        arrays = {"coefficients": matrix @ coefficients, "intercepts": intercepts}
        return Fitted(names, arrays, {"components": dict(zip(names, counts.tolist(), strict=True))})

    def predict(self, arrays: Arrays, inputs: Inputs) -> np.ndarray:
        return inputs.spectra.values @ arrays["coefficients"] + arrays["intercepts"]
