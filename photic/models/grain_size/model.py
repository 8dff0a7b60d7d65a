"""A fitted model: its own bands, their smoothing, and one or more regressors whose mean it predicts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from photic.dsp.reflectance import WINDOW, BandPlan, smooth_spectra
from photic.dsp.transforms import transform
from photic.errors import PhoticError
from photic.formats.bundle import Bundle, load_bundle, save_bundle
from photic.models.grain_size.learners import REGRESSORS, Regressor
from photic.models.grain_size.samples import check_spectra
from photic.models.novelty import Novelty
from photic.threads import map_on_cores

KIND = "core model"
_BLOCK_VALUES = 1 << 19


def match_bands(wanted_nm: np.ndarray, offered_nm: np.ndarray) -> np.ndarray:
    """For each wanted band, the offered one within a quarter of the spacing; -1 if there is none."""
    above = np.searchsorted(offered_nm, wanted_nm).clip(0, len(offered_nm) - 1)
    below = np.maximum(above - 1, 0)
    nearest = np.where(abs(offered_nm[below] - wanted_nm) < abs(offered_nm[above] - wanted_nm), below, above)
    gaps = np.diff(wanted_nm)
    spacing = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    return np.where(abs(offered_nm[nearest] - wanted_nm) <= 0.25 * spacing, nearest, -1)


class Member(NamedTuple):
    method: str
    transform: str
    selected: np.ndarray
    """Which of the transformed bands the regressor takes."""
    regressor: Regressor


def predict_members(members: Sequence[Member], spectra: np.ndarray, bands_nm: np.ndarray) -> np.ndarray:
    """Their mean for rows of smoothed reflectance. A row that cannot be transformed gives NaN."""
    total = np.zeros(len(spectra))
    transformed = {name: transform(name, spectra, bands_nm) for name in {m.transform for m in members}}
    for member in members:
        features = transformed[member.transform]
        if not np.array_equal(member.selected, np.arange(features.shape[1])):
            features = features.take(member.selected, axis=1)
        with np.errstate(invalid="ignore", over="ignore"):
            total += np.where(np.isfinite(features.sum(axis=1)), member.regressor.predict(features), np.nan)
    return total / len(members)


@dataclass(frozen=True)
class CoreModel:
    manifest: Mapping[str, Any]
    """`target`, `simulated`, and how the model was chosen."""
    input_nm: np.ndarray
    """The bands that it reads."""
    plan: BandPlan
    """From those to the smoothed `bands_nm`."""
    bands_nm: np.ndarray
    members: tuple[Member, ...]
    novelty: Novelty
    novelty_scale: np.ndarray
    example: np.ndarray
    """A few smoothed spectra, on which a loaded model must predict what it did when it was saved."""

    @property
    def target(self) -> str:
        return self.manifest["target"]

    @property
    def simulated(self) -> bool:
        return self.manifest["simulated"]

    @property
    def id(self) -> str:
        return self._bundle.id

    def plan_for(self, wavelengths_nm: np.ndarray, source: str) -> BandPlan:
        """The plan that reads the model's bands among these, or `PhoticError`."""
        bands = match_bands(self.input_nm, wavelengths_nm)
        if len(missing := self.input_nm[bands < 0]):
            raise PhoticError(
                f"The model reads {len(bands)} bands from {self.input_nm[0]:g} to {self.input_nm[-1]:g} nm, "
                f"and {source} lacks {len(missing)} of them, the first at {missing[0]:g} nm. "
                "Use the camera and binning that it was trained on, or train a new one."
            )
        return self.plan._replace(sources=bands[self.plan.sources])

    def predict(
        self, spectra: np.ndarray, wavelengths_nm: np.ndarray, source: str = "the input"
    ) -> tuple[np.ndarray, np.ndarray]:
        """The target, and whether each is unfamiliar, for rows of unsmoothed reflectance."""
        spectra, wavelengths_nm = np.asarray(spectra), np.asarray(wavelengths_nm, float)
        check_spectra(spectra, wavelengths_nm)
        plan = self.plan_for(wavelengths_nm, source)
        blocks = np.array_split(spectra, spectra.size // _BLOCK_VALUES + 1)
        results = map_on_cores(lambda block: self.predict_smoothed(smooth_spectra(block, plan)), blocks)
        values, is_unfamiliar = map(np.concatenate, zip(*results, strict=True))
        return values, is_unfamiliar

    def predict_smoothed(self, spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For rows at `bands_nm`. A row that cannot be transformed gives NaN, and is unfamiliar."""
        values = predict_members(self.members, spectra, self.bands_nm)
        with np.errstate(invalid="ignore", over="ignore"):
            return values, self.novelty.is_unfamiliar(spectra / self.novelty_scale) | np.isnan(values)

    @cached_property
    def _bundle(self) -> Bundle:
        arrays = {
            **{name: getattr(self, name) for name in ("input_nm", "bands_nm", "novelty_scale", "example")},
            **{f"plan/{name}": array for name, array in self.plan._asdict().items()},
            **self.novelty.to_arrays("novelty/"),
        }
        for number, member in enumerate(self.members):
            arrays |= {f"{number}/selected": member.selected, **member.regressor.to_arrays(f"{number}/")}
        members = [{"method": member.method, "transform": member.transform} for member in self.members]
        return Bundle(KIND, {**self.manifest, "members": members}, arrays)

    def save(self, path: Path | str, inputs: Iterable[Path] = ()) -> None:
        save_bundle(self._bundle, Path(path), inputs)


def load_model(path: Path | str) -> CoreModel:
    """Load and check a model that `photic core train` wrote."""
    bundle = load_bundle(Path(path), KIND)
    try:
        return _checked_model(bundle.manifest, bundle.arrays)
    except (KeyError, ValueError, TypeError, IndexError) as error:
        raise PhoticError(f"{path} is damaged ({error}). Restore it from a copy.") from error


def _member(arrays: Mapping[str, np.ndarray], prefix: str, method: str, transform: str) -> Member:
    return Member(method, transform, arrays[prefix + "selected"], REGRESSORS[method](arrays, prefix))


def _checked_model(manifest: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> CoreModel:
    sources, starts = (arrays[f"plan/{name}"].astype(np.int64) for name in ("sources", "starts"))
    weights = arrays["plan/weights"].astype(np.float32)
    if (
        weights.shape not in ((len(starts), 1), (len(starts), WINDOW))
        or not np.array_equal(sources, np.arange(len(arrays["input_nm"])))
        or (np.diff(starts, prepend=0, append=len(sources) - weights.shape[1]) < 0).any()
        or len(starts) != len(arrays["bands_nm"])
    ):
        raise ValueError("its smoothing does not fit its bands")
    model = CoreModel(
        manifest,
        arrays["input_nm"],
        BandPlan(sources, starts, weights),
        arrays["bands_nm"],
        tuple(_member(arrays, f"{number}/", **member) for number, member in enumerate(manifest["members"])),
        Novelty.from_arrays(arrays, "novelty/"),
        arrays["novelty_scale"],
        arrays["example"],
    )
    # Loosely, since processors round logarithms differently, and that can turn a tree.
    tolerance = 0.02 * manifest["target_deviation"] + 1e-9
    if not np.allclose(model.predict_smoothed(model.example)[0], manifest["example"], atol=tolerance):
        raise ValueError("it does not repeat its own example")
    return model
