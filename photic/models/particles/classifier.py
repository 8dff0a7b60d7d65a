"""A fitted particle classifier: its file, and running it."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from photic.dsp import network
from photic.errors import PhoticError
from photic.formats.bundle import Bundle, load_bundle, save_bundle
from photic.formats.record import encode_json
from photic.models.particles.shares import ShareCorrector, Shares
from photic.threads import core_count, map_on_threads

KIND = "particle classifier"
UNKNOWN = "unknown"
MAX_CLASSES = 200
MAX_FEATURES = 500
MAX_CLUSTERS = 4096
_MAX_LAYER_WIDTH = 4096
_ROWS_PER_THREAD = 1 << 15


@dataclass(frozen=True)
class Manifest:
    classes: tuple[str, ...]
    feature_names: tuple[str, ...]
    method: str
    non_algal: tuple[str, ...] = ()
    simulated: bool = False
    conditions: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    """How it was made, for people to read."""


class Classifier:
    """Labels particles from their features. Threads may share one."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self.manifest = msgspec.convert(bundle.manifest, Manifest)
        self.id = bundle.id
        self.classes = self.manifest.classes
        self.labels = (*self.classes, UNKNOWN)
        """What `predict`'s codes index."""
        self.feature_names = self.manifest.feature_names
        self.simulated = self.manifest.simulated
        self.conditions: Mapping[str, Any] = self.manifest.conditions
        self._plan = _plan(bundle.arrays, self.manifest)
        self._corrector = ShareCorrector(
            *(bundle.arrays[name] for name in ("confusion", "drift", "outshone"))
        )
        self._columns, self._width = np.arange(len(self.feature_names)), len(self.feature_names)

    @classmethod
    def assemble(cls, manifest: Manifest, arrays: Mapping[str, np.ndarray]) -> "Classifier":
        """Until it is `tested`, its shares are the plain counts."""
        classes = len(manifest.classes)
        untested = {
            "confusion": np.eye(classes, classes + 1),
            "drift": np.zeros(classes),
            "outshone": np.zeros((classes, classes)),
        }
        return cls(Bundle(KIND, _as_json(manifest), {**untested, **arrays}))

    def tested(
        self, manifest: Manifest, confusion: np.ndarray, drift: np.ndarray, outshone: np.ndarray
    ) -> "Classifier":
        """The same model, knowing its confusion on held-out particles."""
        arrays = {**self.bundle.arrays, "confusion": confusion, "drift": drift, "outshone": outshone}
        return Classifier.assemble(manifest, arrays)

    def for_columns(self, names: Sequence[str]) -> "Classifier":
        """The same classifier, taking arrays that have these columns."""
        if missing := [name for name in self.feature_names if name not in names]:
            raise PhoticError(
                f"The model needs features that are not measured here: {', '.join(missing[:8])}"
                f"{', ...' if len(missing) > 8 else ''}. Use a model trained on this instrument's features."
            )
        bound = copy.copy(self)
        bound._columns = np.array([list(names).index(name) for name in self.feature_names])
        bound._width = len(names)
        return bound

    def predict(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's index into `labels` (uint8), and the probability that it is right (float32).

        The probability holds where the classes are equally common, and is NaN for `unknown`.
        """
        features = np.asarray(features, np.float32)
        if features.ndim != 2 or features.shape[1] != self._width:
            raise PhoticError(
                f"The model takes rows of {self._width} features, not the shape {features.shape}."
            )
        classify = partial(network.classify, columns=self._columns, plan=self._plan)
        if len(features) <= _ROWS_PER_THREAD:
            return classify(features)
        parts = np.array_split(features, 1 + len(features) // _ROWS_PER_THREAD)
        codes, probabilities = zip(*map_on_threads(classify, parts, core_count()), strict=True)
        return np.concatenate(codes), np.concatenate(probabilities)

    def shares(self, counts: np.ndarray, busy_share: float = 0.0) -> Shares:
        """The corrected share of each of `labels`, from how many particles were given each.

        `busy_share` is the fraction of the time that a pulse was open, which says how many overlapped.
        """
        return self._corrector(counts, busy_share)

    def save(self, path: str | Path, inputs: Iterable[Path] = ()) -> None:
        save_bundle(self.bundle, Path(path), inputs)


def load_classifier(path: str | Path) -> Classifier:
    """Read a model file, or raise `PhoticError`."""
    bundle = load_bundle(Path(path), KIND)
    try:
        return Classifier(bundle)
    except (KeyError, ValueError, TypeError, IndexError, msgspec.ValidationError) as error:
        raise PhoticError(f"{path} is not a usable classifier ({error}). Train it again.") from error


def _as_json(manifest: Manifest) -> dict[str, Any]:
    return msgspec.json.decode(encode_json(manifest))


def _plan(arrays: Mapping[str, np.ndarray], manifest: Manifest) -> network.Plan:
    layers = range(sum(name.startswith("weights_") for name in arrays))
    weights, biases = ([arrays[f"{part}_{layer}"] for layer in layers] for part in ("weights", "biases"))
    widths = [len(manifest.feature_names), *(bias.shape[1] for bias in biases[:-1]), len(manifest.classes)]
    _check_arrays(arrays, widths)
    members = [
        network.pack_layers([weight[member] for weight in weights], [bias[member] for bias in biases])
        for member in range(len(weights[0]))
    ]
    return network.Plan(
        network.pack_ramps(arrays["knots"], arrays["levels"]),
        np.concatenate(members),
        np.array(widths, np.int64),
        np.ascontiguousarray(arrays["bounds"], np.float32),
        arrays["watched"].astype(np.int64),
        network.pack_clusters(arrays["centres"], arrays["whiteners"]),
    )


def _check_arrays(arrays: Mapping[str, np.ndarray], widths: Sequence[int]) -> None:
    """The kernel checks no bounds, so every shape is checked here."""
    features, classes = widths[0], widths[-1]
    members, knots = len(arrays["weights_0"]), arrays["knots"].shape[-1]
    clusters, watched = arrays["centres"].shape
    limits = (MAX_FEATURES, MAX_CLASSES, MAX_CLUSTERS, _MAX_LAYER_WIDTH)
    if np.greater((features, classes, clusters, max(widths)), limits).any():
        raise ValueError("it is past the limits of size")
    shapes = {
        "knots": (features, max(knots, 2)),
        "levels": (features, knots),
        "bounds": (features, 2),
        "watched": (watched,),
        "centres": (clusters, watched),
        "whiteners": (clusters, watched, watched),
        "confusion": (classes, classes + 1),
        "drift": (classes,),
        "outshone": (classes, classes),
    }
    for layer in range(len(widths) - 1):
        shapes[f"weights_{layer}"] = (members, widths[layer], widths[layer + 1])
        shapes[f"biases_{layer}"] = (members, widths[layer + 1])
    for name, shape in shapes.items():
        if arrays[name].shape != shape or 0 in shape or not np.isfinite(arrays[name]).all():
            raise ValueError(f"'{name}' is not {' x '.join(map(str, shape))} finite numbers")
    if not np.isin(arrays["watched"], np.arange(features)).all():
        raise ValueError("'watched' names a feature that is not there")
    if arrays["confusion"].min() < 0 or not arrays["confusion"].sum(axis=1).all():
        raise ValueError("'confusion' does not count every class")
