"""A trained model: what it was trained on, how other spectra are brought to match, and its file."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from photic.errors import NewerFormatError, PhoticError
from photic.formats.bundle import Bundle, load_bundle, save_bundle
from photic.models.novelty import Novelty
from photic.models.pigments.choices import Meter, Quantity, SplitMethod, Task
from photic.models.pigments.ensemble import Ensemble
from photic.models.pigments.estimates import (
    FLAGS,
    Estimates,
    Flag,
    explain_absence,
    has_flag,
    input_flags,
    raise_flag,
)
from photic.models.pigments.method import Arrays, Inputs, Method
from photic.models.pigments.optics import LINE_NM
from photic.models.pigments.pigment_paper import SENSOR_BANDS_NM, ChlorophyllLaw, Gaussian, Pls
from photic.models.pigments.shape import Shape
from photic.models.pigments.size_paper import Svr, ThreeComponent
from photic.models.pigments.spectra import Spectra, describe_spectra
from photic.models.pigments.split import Reconstruction, needed_bands, split

METHODS: Mapping[Task, Mapping[str, Method]] = {
    "pigments": {
        "default": Ensemble(),
        "chl-law": ChlorophyllLaw(),
        "gaussian": Gaussian(),
        "pls": Pls(),
        **{f"pls-{variant}": Pls(variant) for variant in ("d2", "d4", *SENSOR_BANDS_NM)},
    },
    "sizes": {
        "default": Ensemble(is_partition=True),
        **{f"svr{input_type}": Svr(input_type) for input_type in (1, 2, 3)},
        "three-component": ThreeComponent(),
    },
}
_KIND = "pigment or size-class model"
MODEL_VERSION = 1
_MOST_WIDENING = 3.0
_MOST_BANDS_NAMED = 24


@dataclass(frozen=True)
class Manifest:
    task: Task
    method: str
    names: list[str]
    quantity: Quantity
    meter: Meter
    rows: int
    chosen: dict[str, Any] = field(default_factory=dict)
    sources: list[str] = field(default_factory=list)
    simulated: bool = False
    version: int = MODEL_VERSION


@dataclass(frozen=True, eq=False)
class Model:
    manifest: Manifest
    bands_nm: np.ndarray
    arrays: Arrays
    shape: Shape
    novelty: Novelty
    reconstruction: Reconstruction
    example: np.ndarray
    """The mean training spectrum, whose prediction is checked at load."""
    split_method: SplitMethod = "stacked"
    """How a_ph is got from a_p or a_t-w. It is the user's choice, and is not stored."""

    @property
    def names(self) -> list[str]:
        return self.manifest.names

    @property
    def method(self) -> Method:
        return METHODS[self.manifest.task][self.manifest.method]

    @property
    def accepts_chlorophyll(self) -> bool:
        """Whether it has any use for measured chlorophyll."""
        return self.method.takes_chlorophyll or self.manifest.task == "sizes"

    @property
    def trained_on(self) -> str:
        return describe_spectra(self.manifest.quantity, self.manifest.meter, self.bands_nm)

    def _needs_split(self, spectra: Spectra) -> bool:
        """The line height of a_p or a_t-w is that of their a_ph, so it takes no split."""
        reads_line_only = not self.method.takes_spectrum and self.reconstruction.reads_line_height
        own = self.manifest.quantity
        return spectra.quantity != own and not (own == "aph" and reads_line_only)

    def _check(self, spectra: Spectra) -> None:
        is_unreachable = self._needs_split(spectra) and self.manifest.quantity != "aph"
        if is_unreachable or (self.manifest.meter, spectra.meter) == ("acs", "bench"):
            raise PhoticError(
                f"The model was trained on {self.trained_on}, and these spectra ({spectra}) cannot be "
                "converted to that. Train a model on this kind of spectrum."
            )
        is_rebuilt = self._needs_split(spectra) and self.split_method == "bricaud"
        if not (is_rebuilt or spectra.covers(self.bands_nm)):
            spectra.require(self.bands_nm, "The model", self._remedy(spectra))

    def _remedy(self, spectra: Spectra) -> str:
        beyond_nm = Spectra(self.bands_nm, self.example).uncovered(spectra.wavelengths_nm)
        shared_nm = np.setdiff1d(spectra.wavelengths_nm, beyond_nm)
        if 0 < len(shared_nm) <= _MOST_BANDS_NAMED:
            return f"Train one with --bands {','.join(f'{nm:g}' for nm in shared_nm)}."
        return "Train one on the bands that they have, with --bands."

    def describe(self, spectra: Spectra, *, has_tchla: bool = False) -> str:
        self.predict(spectra.take(slice(0)))
        steps = [f"split to a_ph by {self.split_method}"] * self._needs_split(spectra)
        steps += ["unsmoothed"] * (spectra.meter == "acs")
        return (
            f"{self.manifest.method} model {self.id}, trained on {self.manifest.rows} match-ups of "
            f"{'simulated ' * self.manifest.simulated}{self.trained_on}; "
            f"given {', '.join([str(spectra), *steps])}{'; but chlorophyll from HPLC' * has_tchla}"
        )

    def _convert(self, spectra: Spectra) -> tuple[Spectra, np.ndarray]:
        """The spectra as the model knows them, and each row's flags so far."""
        self._check(spectra)
        if not self._needs_split(spectra):
            return spectra.unsmoothed(), input_flags(spectra, self.bands_nm)
        needed_nm, is_assumed = needed_bands(spectra, self.split_method), self.split_method == "bricaud"
        flags = input_flags(spectra, needed_nm if is_assumed else np.union1d(needed_nm, self.bands_nm))
        aph = split(spectra, self.split_method, self.reconstruction).aph
        explain_absence(flags, np.isnan(aph.values).all(axis=1), Flag.NO_SPLIT)
        raise_flag(flags, is_assumed, Flag.SHAPE_FROM_CHLOROPHYLL)
        return self._with_stand_ins(aph.unsmoothed(), spectra, flags), flags

    def _with_stand_ins(self, aph: Spectra, whole: Spectra, flags: np.ndarray) -> Spectra:
        """A bloom too odd to split must still show its chlorophyll, so such rows go by Bricaud's laws."""
        rows = np.flatnonzero(has_flag(flags, Flag.NO_SPLIT))
        if not (len(rows) and self.reconstruction.reads_line_height and whole.covers(LINE_NM[:2])):
            return aph
        values = aph.at(self.bands_nm).copy()
        values[rows] = split(whole.take(rows), "bricaud", self.reconstruction).aph.at(self.bands_nm)
        raise_flag(flags, rows[np.isfinite(values[rows, 0])], Flag.SHAPE_FROM_CHLOROPHYLL)
        return Spectra(self.bands_nm, values)

    def predict(self, spectra: Spectra, tchla: np.ndarray | None = None) -> Estimates:
        """`tchla` is measured chlorophyll, for the methods that would otherwise estimate it first."""
        converted, flags = self._convert(spectra)
        is_estimated = tchla is None and self.method.takes_chlorophyll
        if self.reconstruction.reads_line_height and not spectra.covers(LINE_NM):
            reads_line = is_estimated | has_flag(flags, Flag.SHAPE_FROM_CHLOROPHYLL)
            raise_flag(flags, reads_line, Flag.ASSUMED_ZERO_AT_715)
        if is_estimated:
            tchla = self.reconstruction.chlorophyll(
                spectra if self.reconstruction.reads_line_height else converted
            )
        return self.predict_own(converted, tchla, flags)

    def predict_own(
        self, spectra: Spectra, tchla: np.ndarray | None, flags: np.ndarray | None = None
    ) -> Estimates:
        """For spectra that are of the model's kind already, and unsmoothed."""
        own = Spectra(self.bands_nm, spectra.at(self.bands_nm), self.manifest.quantity)
        flags = np.zeros(len(own), FLAGS.dtype) if flags is None else flags
        tchla = tchla if self.accepts_chlorophyll else None
        given = np.full(len(own), np.nan) if tchla is None else tchla
        inputs = Inputs(own, given, *self.shape.measure(own.values))
        values = self.method.predict(self.arrays, inputs)
        is_absent = np.isnan(inputs.size) & self.method.takes_spectrum
        if tchla is not None:
            is_absent |= ~(tchla > 0)
        values[is_absent] = np.nan
        explain_absence(flags, np.isnan(values).all(axis=1), Flag.NO_SIGNAL)
        raise_flag(flags, np.flatnonzero((values < 0).any(axis=1)), Flag.RAISED_TO_ZERO)
        values = np.maximum(values, 0)
        distance = self.novelty.distance(inputs.features)
        factors = self.arrays.get("interval", np.full((2, len(self.names)), np.nan))
        low, high = values * factors[:, None] ** np.clip(distance, 1, _MOST_WIDENING)[:, None]
        # The intervals were measured on real spectra, and are far too narrow for an assumed shape.
        is_assumed = has_flag(flags, Flag.SHAPE_FROM_CHLOROPHYLL)
        low[is_assumed] = high[is_assumed] = np.nan
        is_unfamiliar = ~(distance <= 1) | has_flag(flags, Flag.NO_SPLIT)
        return Estimates(self.names, values, low, high, is_unfamiliar, flags)

    def predict_example(self) -> np.ndarray:
        spectra = Spectra(self.bands_nm, self.example[None], self.manifest.quantity)
        return self.method.predict(
            self.arrays, Inputs(spectra, np.ones(1), *self.shape.measure(spectra.values))
        )

    @cached_property
    def _bundle(self) -> Bundle:
        arrays = {
            "bands_nm": self.bands_nm,
            "example": self.example,
            **{f"method/{name}": array for name, array in self.arrays.items()},
            **self.reconstruction.to_arrays("reconstruction/"),
            **self.shape.to_arrays("shape/"),
            **self.novelty.to_arrays("novelty/"),
        }
        return Bundle(_KIND, msgspec.to_builtins(self.manifest), arrays)

    @property
    def id(self) -> str:
        return self._bundle.id

    def save(self, path: str | Path, inputs: Iterable[Path] = ()) -> None:
        save_bundle(self._bundle, Path(path), inputs)


def _from_bundle(bundle: Bundle, split_method: SplitMethod) -> Model:
    arrays = bundle.arrays
    model = Model(
        msgspec.convert(bundle.manifest, Manifest),
        arrays["bands_nm"],
        {name.removeprefix("method/"): array for name, array in arrays.items() if name.startswith("method/")},
        Shape.from_arrays(arrays, "shape/"),
        Novelty.from_arrays(arrays, "novelty/"),
        Reconstruction.from_arrays(arrays, "reconstruction/"),
        arrays["example"],
        split_method,
    )
    if not np.allclose(model.predict_example(), model.arrays["example_prediction"], equal_nan=True):
        raise ValueError("it no longer gives its stored example's result")
    # The other arrays must fit too.
    model.predict_own(Spectra(model.bands_nm, model.example), np.ones(1))
    return model


def load_model(path: str | Path, task: Task | None = None, split_method: SplitMethod = "stacked") -> Model:
    """Load and check a model. With `task`, a model of the other task is refused."""
    bundle = load_bundle(Path(path), _KIND)
    try:
        if bundle.manifest["version"] > MODEL_VERSION:
            raise NewerFormatError(path)
        model = _from_bundle(bundle, split_method)
    except (KeyError, IndexError, TypeError, ValueError, msgspec.ValidationError) as error:
        raise PhoticError(f"{path} is not a usable model ({error}). Train it again.") from error
    if task not in (None, model.manifest.task):
        raise PhoticError(f"{path} is a model of {model.manifest.task}. Make one with `photic {task} train`.")
    return model
