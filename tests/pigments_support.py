"""Made-up absorption with known pigments, and plain references for the pigment kernels."""

import numpy as np

from photic.dsp.stacked_limits import ANCHORS_NM
from photic.models.pigments.hplc import with_sums
from photic.models.pigments.spectra import VISIBLE_NM, Spectra
from photic.models.pigments.training import MatchUps

ACS_NM = np.round(401.3 + np.cumsum(np.linspace(4.7, 3.4, 84)) - 4.7, 1)

# Each pigment's usual ratio to chlorophyll a, and its bands as (peak nm, sigma nm, m2/mg).
_PIGMENTS = {
    "tchla": (1.0, [(412, 20, 0.016), (439, 13, 0.016), (620, 18, 0.003), (675, 10, 0.017)]),
    "tchlb": (0.08, [(468, 12, 0.035), (650, 10, 0.012)]),
    "chlc12": (0.15, [(458, 12, 0.06), (588, 14, 0.008), (636, 10, 0.009)]),
    "chlc3": (0.04, [(462, 12, 0.05), (592, 12, 0.012)]),
    "fuco": (0.3, [(490, 38, 0.024)]),
    "perid": (0.05, [(510, 34, 0.02)]),
    "hex": (0.12, [(452, 14, 0.025), (484, 16, 0.03)]),
    "but": (0.03, [(448, 14, 0.025), (478, 16, 0.03)]),
    "allo": (0.02, [(464, 14, 0.05), (496, 12, 0.04)]),
    "diadino": (0.08, [(456, 16, 0.05), (488, 11, 0.04)]),
    "zea": (0.05, [(462, 16, 0.05), (493, 11, 0.045)]),
    "pras": (0.01, []),
    "abcar": (0.03, []),
    "diato": (0.01, []),
}


def absorption(pigments, wavelengths_nm):
    total = 0
    for name, (_, bands) in _PIGMENTS.items():
        for peak_nm, sigma_nm, specific in bands:
            band = specific * np.exp(-0.5 * ((wavelengths_nm - peak_nm) / sigma_nm) ** 2)
            total = total + np.outer(pigments[name], band)
    return total


def made_up_match_ups(rows=80, seed=0, wavelengths_nm=VISIBLE_NM):
    """Eight cruises in four years, with 1 % noise on each spectrum's size."""
    rng = np.random.default_rng(seed)
    tchla = np.exp(rng.normal(0, 0.8, rows))
    pigments = {
        name: tchla * ratio * np.exp(rng.normal(0, 0.35, rows)) for name, (ratio, _) in _PIGMENTS.items()
    }
    pigments["tchla"] = tchla
    values = absorption(pigments, wavelengths_nm) * rng.normal(1, 0.01, (rows, 1))
    values += rng.normal(0, 1e-5, values.shape)
    cruises = np.arange(rows) * 8 // rows
    days = np.datetime64("2020-03-15") + 183 * cruises
    ids = np.char.add("s", np.arange(rows).astype(str))
    return MatchUps(Spectra(wavelengths_nm, values), with_sums(pigments), ids, cruises.astype(str), days)


def with_exponential(aph, share=0.9, slope_per_nm=0.014, quantity="anw", meter="bench"):
    """Add what is not phytoplankton, `share` times as strong as they are at 443 nm."""
    at_443 = aph.at(np.array([443.0]))
    other = share * at_443 * np.exp(-slope_per_nm * (aph.wavelengths_nm - 443))
    return Spectra(aph.wavelengths_nm, aph.values + other, quantity, meter)


def write_csv(path, columns, spectra=None):
    columns = dict(columns)
    if spectra is not None:
        columns |= {
            f"{spectra.quantity}_{nm:g}": v for nm, v in zip(spectra.key, spectra.values.T, strict=True)
        }
    rows = zip(*columns.values(), strict=True)
    path.write_text("\n".join(",".join(map(str, row)) for row in [columns, *rows]) + "\n")
    return path


def write_match_ups(path, match_ups):
    labels = {"id": match_ups.ids, "cruise": match_ups.cruises, "date": match_ups.days}
    return write_csv(path, {**labels, **match_ups.pigments}, match_ups.spectra)


def stacked_constraints_reference(a, output_nm):
    """The a_t-w model as published, on absorption at the seven anchors: (survivors, percentiles of a_dg)."""
    slopes = np.arange(60, 301) * 1e-4
    e412, e443, _, e490, e510, _, _ = np.exp(-np.outer(ANCHORS_NM, slopes))
    x, y = (grid.reshape(-1, 1) for grid in np.meshgrid(np.arange(1, 101) / 100, np.arange(1, 101) / 100))
    f = (a[0] - x * a[1]) * (e510 - y * e490) - (a[4] - y * a[3]) * (e412 - x * e443)
    changes = (f[:, 1:] > 0) != (f[:, :-1] > 0)
    pairs = np.flatnonzero(changes.sum(axis=1) == 1)
    x, step = x[pairs, 0], changes[pairs].argmax(axis=1)
    slope = slopes[step] + 1e-4 * f[pairs, step] / (f[pairs, step] - f[pairs, step + 1])
    scale = (a[0] - x * a[1]) / (np.exp(-412 * slope) - x * np.exp(-443 * slope))
    p = (a - scale[:, None] * np.exp(-np.outer(slope, ANCHORS_NM))).T
    limits = [
        (0.74, p[2] / p[0], 1.54),
        (1.3, p[4] / p[5], 10),
        (1.4, p[1] / p[6], 9.1),
        (0.003, (p[4] - p[5]) / p[1] / 45, 0.0087),
        (0.33, (1 - p[0] / a[0]) * a[1] / a[0], 0.78),
    ]
    keep = (
        (scale > 0)
        & (p > 0).all(axis=0)
        & np.all([(low < v) & (v < high) for low, v, high in limits], axis=0)
    )
    if not keep.any():
        return 0, np.full((3, len(output_nm)), np.nan)
    other = scale[keep, None] * np.exp(-np.outer(slope[keep], output_nm))
    return keep.sum(), np.percentile(other, [10, 50, 90], axis=0)
