"""A classifier of reflectance spectra: a few Gaussian bands and a linear discriminant."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from photic.calibration.asd.bands import BandSet
from photic.dsp.resample import apply_matrix
from photic.errors import PhoticError
from photic.formats.bundle import Bundle, load_bundle, save_bundle
from photic.models.kernel import mean_and_scale
from photic.models.lda import Discriminant, fit_discriminant
from photic.models.novelty import Novelty, fit_novelty

KIND = "species classifier"


@dataclass(frozen=True)
class SpeciesClassifier:
    classes: tuple[str, ...]
    bands: BandSet
    discriminant: Discriminant
    scale: np.ndarray
    """Each band's spread in training, by which `novelty` sees it."""
    novelty: Novelty
    simulated: bool
    notes: Mapping[str, Any]
    """How it was made and how it scored."""

    @cached_property
    def _bundle(self) -> Bundle:
        arrays = {
            "centres_nm": self.bands.centres_nm,
            "fwhm_nm": self.bands.fwhm_nm,
            "weights": self.discriminant.weights,
            "intercepts": self.discriminant.intercepts,
            "scale": self.scale,
            **self.novelty.to_arrays("novelty_"),
        }
        manifest = {"classes": list(self.classes), "simulated": self.simulated, "notes": dict(self.notes)}
        return Bundle(KIND, manifest, arrays)

    @property
    def id(self) -> str:
        return self._bundle.id

    def save(self, path: str | Path, inputs: Iterable[Path] = ()) -> None:
        save_bundle(self._bundle, Path(path), inputs)

    def check_use(self, *, simulated: bool) -> None:
        if self.simulated and not simulated:
            raise PhoticError("This classifier was trained on simulated spectra. Train one on real spectra.")

    def features(self, wavelengths_nm: np.ndarray, reflectance: np.ndarray) -> np.ndarray:
        """Each row at the model's bands."""
        return apply_matrix(reflectance, self.bands.matrix(wavelengths_nm))

    def classify(
        self, wavelengths_nm: np.ndarray, reflectance: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each row's label, its probability, and whether it is unfamiliar. A row with holes gets no label."""
        return self.classify_features(self.features(wavelengths_nm, reflectance))

    def classify_features(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        is_whole = np.isfinite(features).all(axis=1)
        features = np.where(is_whole[:, None], features, 0)
        probabilities = self.discriminant.probabilities(features)
        return (
            np.where(is_whole, np.array(self.classes)[probabilities.argmax(axis=1)], ""),
            np.where(is_whole, probabilities.max(axis=1), np.nan),
            self.novelty.is_unfamiliar(features / self.scale) | ~is_whole,
        )


def fit_species(
    features: np.ndarray,
    bands: BandSet,
    classes: tuple[str, ...],
    codes: np.ndarray,
    patches: np.ndarray,
    *,
    simulated: bool,
    notes: Mapping[str, Any],
) -> SpeciesClassifier:
    _, scale = mean_and_scale(features)
    novelty = fit_novelty(features / scale, patches, quantile=0.99)
    return SpeciesClassifier(
        classes, bands, fit_discriminant(features, codes), scale, novelty, simulated, notes
    )


def load_species(path: str | Path) -> SpeciesClassifier:
    bundle = load_bundle(Path(path), KIND)
    arrays, manifest = bundle.arrays, bundle.manifest
    try:
        classifier = SpeciesClassifier(
            tuple(map(str, manifest["classes"])),
            BandSet(arrays["centres_nm"], arrays["fwhm_nm"]),
            Discriminant(arrays["weights"], arrays["intercepts"]),
            arrays["scale"],
            Novelty.from_arrays(arrays, "novelty_"),
            bool(manifest["simulated"]),
            manifest["notes"],
        )
        (bands,), classes = arrays["centres_nm"].shape, len(classifier.classes)
        shapes = {
            "fwhm_nm": (bands,),
            "scale": (bands,),
            "weights": (bands, classes),
            "intercepts": (classes,),
        }
        if any(arrays[name].shape != shape for name, shape in shapes.items()):
            raise ValueError("its arrays do not fit together")
        classifier.novelty.is_unfamiliar(np.zeros((1, bands)))
    except (KeyError, ValueError, TypeError) as error:
        raise PhoticError(f"{path} is damaged ({error}). Train it again.") from error
    return classifier
