"""Power laws and the three-component model: their formulas, published coefficients and fits.

"The pigment paper" and "the size paper" are named in full in docs/pigments-reference.md.
"""

from functools import cache
from importlib.resources import files

import numpy as np

# (A, B) of A * x^B throughout.
LINE_HEIGHT_LAWS = {
    "boss2013": (157.0, 1.22),
    "south-china-sea": (108.07, 1.084),  # The size paper.
    "roesler2013": (1 / 0.0104, 1.0),
}
# From chlorophyll a: the pigment paper's Table 3.
CHLOROPHYLL_LAWS = {
    "tchla": (1.0, 1.0),
    "tchlb": (0.09, 0.26),
    "tchlc": (0.18, 1.04),
    "chlc12": (0.16, 1.07),
    "chlc3": (0.03, 0.49),
    "fuco": (0.41, 1.09),
    "perid": (0.09, 0.49),
    "hex": (0.17, 0.33),
    "but": (0.06, 0.61),
    "allo": (0.04, 0.33),
    "diadino": (0.07, 0.77),
    "zea": (0.04, 0.07),
    "psc": (0.57, 0.96),
    "ppc": (0.12, 0.59),
}
# From the amplitude of each pigment's best Gaussian band: its Table 4.
GAUSSIAN_BAND_NM = {"tchla": 675, "tchlb": 470, "tchlc": 584, "psc": 523, "ppc": 492}
GAUSSIAN_LAWS = {
    "tchla": (67.0, 1.08),
    "tchlb": (0.6, 0.51),
    "tchlc": (56.9, 1.10),
    "psc": (80.4, 1.10),
    "ppc": (3.1, 0.89),
}
PUBLISHED_RANGE_MG_M3 = (0.03, 28.0)
"""The chlorophyll a that those tables were fitted on."""

# The ceiling (mg/m3) and rate (m3/mg) of nano + pico, then of pico.
THREE_COMPONENT = {
    "brewin2010": (1.057, 0.851, 0.107, 6.801),
    "brewin2015": (0.77, 0.94 / 0.77, 0.13, 0.80 / 0.13),
    "south-china-sea": (0.319, 3.018, 0.255, 2.466),  # The size paper.
}


@cache
def bricaud_1995() -> np.ndarray:
    """Rows of wavelength, C and D, for a_ph = C * Chl^D."""
    text = files(__package__).joinpath("bricaud1995.csv").read_text()
    wavelengths_nm, scale, packaging = np.loadtxt(text.splitlines(), delimiter=",").T
    return np.array([wavelengths_nm, scale, 1 - packaging])


def power_law(x: np.ndarray, law: np.ndarray | tuple[float, float]) -> np.ndarray:
    """`law[0] * x ** law[1]`, which is NaN for a negative x."""
    with np.errstate(divide="ignore"):
        return law[0] * np.where(x >= 0, x, np.nan) ** law[1]


def fit_log_law(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A straight line through the logarithms of the positive pairs; NaN if there is none to draw.

    Each row of a two-dimensional `y` gets a law of its own, as a column of the result.
    """
    usable = (x > 0) & (y > 0)
    has_range = np.where(usable, x, np.inf).min(axis=-1) < np.where(usable, x, 0).max(axis=-1)
    counts = np.where(has_range, usable.sum(axis=-1), np.nan)
    log_x, log_y = (np.log(np.where(usable, values, 1)) for values in (x, y))
    mean_x, mean_y = log_x.sum(axis=-1) / counts, log_y.sum(axis=-1) / counts
    centred = usable * (log_x - mean_x[..., None])
    exponent = (centred * log_y).sum(axis=-1) / (centred**2).sum(axis=-1)
    return np.array([np.exp(mean_y - exponent * mean_x), exponent])


def fit_power_law(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Least squares on the values themselves, as in the pigment paper, so blooms count most."""
    from scipy.optimize import minimize_scalar

    usable = (x > 0) & (y > 0)
    if usable.sum() < 2:
        return np.full(2, np.nan)
    largest = x[usable].max()
    log_x, y = np.log(x[usable] / largest), y[usable]

    def scale_and_misfit(exponent: float) -> tuple[float, float]:
        curve = np.exp(exponent * log_x)
        scale = curve @ y / (curve @ curve)
        return scale, -scale * (curve @ y)

    exponent = minimize_scalar(lambda b: scale_and_misfit(b)[1], bounds=(-2, 5), method="bounded").x
    return np.array([scale_and_misfit(exponent)[0] / largest**exponent, exponent])


def three_component(tchla: np.ndarray, parameters: np.ndarray | tuple[float, ...]) -> np.ndarray:
    """(rows, 4): chlorophyll a, micro, nano and pico. No part is negative, whatever the parameters."""
    small_ceiling, small_rate, pico_ceiling, pico_rate = parameters
    small = np.minimum(-small_ceiling * np.expm1(-small_rate * tchla), tchla)
    pico = np.minimum(-pico_ceiling * np.expm1(-pico_rate * tchla), small)
    return np.column_stack([tchla, tchla - small, small - pico, pico])


def fit_three_component(sizes: np.ndarray) -> np.ndarray:
    """Least squares on the shares of (tchla, micro, nano, pico) rows, with initial slopes of at most 1."""
    from scipy.optimize import least_squares

    tchla = sizes[:, 0]

    def misfit(curve: np.ndarray, part: np.ndarray) -> np.ndarray:
        ceiling, slope = curve
        return (-ceiling * np.expm1(-slope / ceiling * tchla) - part) / tchla

    parameters = []
    for part, start in ((sizes[:, 2] + sizes[:, 3], (0.8, 0.9)), (sizes[:, 3], (0.15, 0.7))):
        ceiling, slope = least_squares(misfit, start, bounds=([1e-4, 1e-4], [1e3, 1]), args=(part,)).x
        parameters += [ceiling, slope / ceiling]
    return np.array(parameters)
