"""Models and calibrations as data: a JSON manifest and named arrays in one HDF5 file."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import msgspec
import numpy as np

from photic.errors import PhoticError
from photic.formats.atomic import atomic_output
from photic.formats.hdf5 import create_file, open_file

BUNDLE_VERSION = 1
MAX_BUNDLE_BYTES = 2 << 30


@dataclass(frozen=True)
class Bundle:
    kind: str
    """What it is, in words that fit a message: `particle classifier`, `PFSA calibration`."""
    manifest: dict[str, Any]
    arrays: Mapping[str, np.ndarray]

    @cached_property
    def id(self) -> str:
        """A hash of the content, which results carry."""
        digest = hashlib.sha256(msgspec.json.encode([self.kind, self.manifest], order="sorted"))
        for name, array in sorted(self.arrays.items()):
            digest.update(f"{name}{array.dtype.str}{array.shape}".encode())
            digest.update(array.tobytes())
        return digest.hexdigest()[:12]


def save_bundle(bundle: Bundle, path: Path, inputs: Iterable[Path] = ()) -> None:
    with atomic_output(path, inputs) as temporary, create_file(temporary) as file:
        file.attrs.update(photic_format=bundle.kind, photic_version=BUNDLE_VERSION, id=bundle.id)
        file["manifest"] = msgspec.json.encode(bundle.manifest).decode()
        arrays = file.create_group("arrays")
        for name, array in bundle.arrays.items():
            arrays[name] = array


def load_bundle(path: Path, kind: str) -> Bundle:
    """Load a bundle whose content matches its id. The caller still checks shapes and indices."""
    with open_file(path, kind, BUNDLE_VERSION) as file:
        datasets: dict[str, h5py.Dataset] = {}
        file["arrays"].visititems(
            lambda name, item: datasets.update({name: item} if isinstance(item, h5py.Dataset) else {})
        )
        if sum(dataset.nbytes for dataset in datasets.values()) > MAX_BUNDLE_BYTES:
            raise PhoticError(f"{path} claims over {MAX_BUNDLE_BYTES >> 30} GiB of arrays, past the limit.")
        arrays = {name: np.asarray(dataset) for name, dataset in datasets.items()}
        bundle = Bundle(kind, msgspec.json.decode(file["manifest"][()]), arrays)
        if bundle.id != file.attrs["id"]:
            raise ValueError("its content does not match its id")
        return bundle


def check_conditions(made_under: Mapping[str, Any], now: Mapping[str, Any], what: str) -> None:
    """Refuse a model or calibration under other conditions. One that either side lacks is not compared."""
    for name in sorted(made_under.keys() & now.keys()):
        then, current = made_under[name], now[name]
        if then is not None and current is not None and not _same(then, current):
            raise PhoticError(
                f"{what} was made with {name} = {then}, but here it is {current}. "
                "Restore that setting, or make a new one."
            )


def _same(first: Any, second: Any) -> bool:
    left, right = np.asarray(first), np.asarray(second)
    if left.shape == right.shape and left.dtype.kind in "fiu" and right.dtype.kind in "fiu":
        return bool(np.allclose(left, right, rtol=1e-3, atol=0))  # A card rounds the rate it is asked for.
    return bool(np.array_equal(left, right))
