"""Fit a model to spectra and the HPLC pigments of the same water."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from photic.errors import PhoticError, UsageError
from photic.models.novelty import fit_novelty
from photic.models.pigments import hplc, optics
from photic.models.pigments.choices import Quantity, Task
from photic.models.pigments.method import FEWEST_ROWS, Inputs, Method, Options, TooFewRows
from photic.models.pigments.model import METHODS, Manifest, Model
from photic.models.pigments.shape import fit_shape
from photic.models.pigments.spectra import Spectra
from photic.models.pigments.split import fit_reconstruction

_USUAL_RED_M2_PER_MG = 0.015
_MOST_TIMES_OFF_USUAL = 20
_FEWEST_GROUPS = 4


@dataclass(frozen=True, eq=False)
class MatchUps:
    """One row for each water sample."""

    spectra: Spectra
    pigments: hplc.Pigments
    ids: np.ndarray
    cruises: np.ndarray | None = None
    days: np.ndarray | None = None
    """As datetime64[D]."""
    others: dict[Quantity, Spectra] = field(default_factory=dict)
    """Other kinds of absorption of the same samples."""
    sources: tuple[Path, ...] = ()
    notes: tuple[str, ...] = ()
    """What a user should know of how the rows were read and paired."""
    simulated: bool = False

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: np.ndarray) -> "MatchUps":
        return replace(
            self,
            spectra=self.spectra.take(rows),
            pigments={name: values[rows] for name, values in self.pigments.items()},
            ids=self.ids[rows],
            cruises=None if self.cruises is None else self.cruises[rows],
            days=None if self.days is None else self.days[rows],
            others={quantity: spectra.take(rows) for quantity, spectra in self.others.items()},
        )

    @property
    def doubtful(self) -> np.ndarray:
        """Rows whose accessory pigments disagree with their chlorophyll."""
        return hplc.disagrees_with_chlorophyll(self.pigments)

    def diagnostic_weights(self, task: Task, options: Options) -> np.ndarray:
        is_refit = task == "sizes" and options.refit_weights
        return hplc.fit_diagnostic_weights(self.pigments) if is_refit else hplc.UITZ_WEIGHTS

    def truth(self, task: Task, weights: np.ndarray = hplc.UITZ_WEIGHTS) -> dict[str, np.ndarray]:
        if task == "sizes":
            return dict(zip(hplc.SIZES, hplc.diagnostic_sizes(self.pigments, weights).T, strict=True))
        return {name: self.pigments[name] for name in hplc.PIGMENTS if name in self.pigments}

    def batches(self) -> np.ndarray | None:
        """What rows share errors by: cruises or, if there are too few of those to hold out, days or samples.

        A row that is held out without its replicates is predicted far too well.
        """
        for labels in (self.cruises, self.days, self._samples()):
            if labels is not None:
                _, codes, counts = np.unique(labels, return_inverse=True, return_counts=True)
                if _FEWEST_GROUPS <= len(counts) < len(self) and 2 * counts.max() <= len(self):
                    return codes
        return None

    def _samples(self) -> np.ndarray:
        """Replicates show in their ids, their pigments or their spectra: whichever repeats most."""
        tables = np.column_stack(list(self.pigments.values())), self.spectra.values
        signs = [self.ids.tolist(), *([row.tobytes() for row in table] for table in tables)]
        rows = min(signs, key=lambda sign: len(set(sign)))
        codes = {sign: code for code, sign in enumerate(rows)}
        return np.array([codes[sign] for sign in rows])


def find_method(task: Task, name: str) -> Method:
    if name not in METHODS[task]:
        raise UsageError(f"'{name}' is no method for {task}. Choose from: {', '.join(METHODS[task])}.")
    return METHODS[task][name]


def check_units(match_ups: MatchUps) -> None:
    """Chlorophyll's red absorption varies a few times over in nature, not a hundred or a thousand times."""
    hplc.check_same_units(match_ups.pigments)
    spectra, tchla = match_ups.spectra, match_ups.pigments["tchla"]
    if not spectra.covers(optics.red_bands(spectra)):
        return
    ratios = optics.red_signal(spectra) / np.where(tchla > 0, tchla, np.nan)
    ratio = np.median(ratios[ratios > 0]) if (ratios > 0).any() else _USUAL_RED_M2_PER_MG
    if not 1 / _MOST_TIMES_OFF_USUAL < ratio / _USUAL_RED_M2_PER_MG < _MOST_TIMES_OFF_USUAL:
        raise PhoticError(
            f"The red absorption per chlorophyll is {ratio:.2g} m2/mg, "
            f"where about {_USUAL_RED_M2_PER_MG} is usual. "
            "If the files are not in 1/m and mg/m3, give --absorption-units or --pigment-units."
        )


def _chosen_bands(spectra: Spectra, options: Options) -> Spectra:
    spectra = spectra.unsmoothed()
    if not options.bands_nm:
        return spectra
    bands_nm = np.unique(np.array(options.bands_nm, float))
    spectra.require(bands_nm, "--bands")
    return replace(spectra, wavelengths_nm=bands_nm, values=spectra.at(bands_nm))


def _require_rows(count: int, total: int) -> None:
    if count < FEWEST_ROWS:
        raise TooFewRows(
            f"Only {count} of {total} match-ups have the bands, the red peak and the pigments that this "
            f"method needs; it takes {FEWEST_ROWS} or more."
        )


def fit(
    match_ups: MatchUps, task: Task, method_name: str = "default", options: Options | None = None
) -> Model:
    """Every setting is chosen from these rows alone. Those that the method cannot use are left out."""
    options, method = options or Options(), find_method(task, method_name)
    weights = match_ups.diagnostic_weights(task, options)
    truth, tchla = match_ups.truth(task, weights), match_ups.pigments["tchla"]
    is_known = (tchla > 0) & (np.isfinite(truth["micro"]) if task == "sizes" else True)
    _require_rows(is_known.sum(), len(match_ups))
    spectra = _chosen_bands(match_ups.spectra, options)
    bands_nm = method.bands(spectra.take(is_known))
    spectra.require(bands_nm, f"The method {method_name}")
    values = spectra.at(bands_nm)
    usable = is_known & np.isfinite(values).all(axis=1)
    _require_rows(usable.sum(), len(match_ups))
    shape = fit_shape(bands_nm, values[usable])
    inputs = Inputs(Spectra(bands_nm, values, spectra.quantity), tchla, *shape.measure(values))
    has_peak = usable & np.isfinite(inputs.size)
    _require_rows(has_peak.sum(), len(match_ups))
    rows = has_peak if method.needs_peak else usable
    targets = {name: known[rows] for name, known in truth.items() if (known[rows] > 0).sum() >= FEWEST_ROWS}
    if task == "sizes" and (rare := [name for name in truth if name not in targets]):
        raise TooFewRows(
            f"Fewer than {FEWEST_ROWS} match-ups have any {rare[0]} class. Use published coefficients."
        )
    fitted = method.fit(inputs.take(rows), targets, match_ups.take(rows).batches(), options)
    chosen = fitted.chosen
    if task == "sizes":
        chosen["diagnostic weights"] = dict(zip(hplc.DIAGNOSTIC, weights.tolist(), strict=True))
    manifest = Manifest(
        task,
        method_name,
        fitted.names,
        spectra.quantity,
        match_ups.spectra.meter,
        int(rows.sum()),
        chosen,
        [path.name for path in match_ups.sources],
        match_ups.simulated,
    )
    novelty = fit_novelty(inputs.features[has_peak], match_ups.take(has_peak).batches())
    reconstruction = fit_reconstruction(spectra.take(rows), tchla[rows], bands_nm)
    model = Model(
        manifest, bands_nm, fitted.arrays, shape, novelty, reconstruction, values[rows].mean(axis=0)
    )
    return replace(model, arrays={**fitted.arrays, "example_prediction": model.predict_example()})
