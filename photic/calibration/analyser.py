"""The PFSA's instrument matrix A, which turns four detector voltages into a Stokes vector."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from photic.errors import PhoticError
from photic.formats.bundle import Bundle, check_conditions, load_bundle, save_bundle
from photic.formats.text import read_text

KIND = "PFSA calibration"
MAX_CONDITION_NUMBER = 1e4
_MAX_MATRIX_FILE_BYTES = 1 << 20
_STOKES, _DETECTORS = ["I", "Q", "U", "V"], ["I1", "I2", "I3", "I4"]


@dataclass(frozen=True, eq=False)
class AnalyserCalibration:
    matrix: np.ndarray
    """float64, 4 x 4: `(I, Q, U, V) = matrix @ (I1, I2, I3, I4)`, in volts above the baseline."""
    conditions: Mapping[str, Any] = field(default_factory=dict)
    """What it holds for, such as `detector_gains`. A bare matrix has none."""
    simulated: bool = False
    details: Mapping[str, Any] = field(default_factory=dict)
    """When and how it was made, and its errors."""
    measurements: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The readings that it was fitted to."""

    @cached_property
    def _bundle(self) -> Bundle:
        manifest = {"conditions": dict(self.conditions), "simulated": self.simulated}
        arrays = {"matrix": np.asarray(self.matrix, "<f8"), **self.measurements}
        return Bundle(KIND, {**manifest, "details": dict(self.details)}, arrays)

    @property
    def id(self) -> str:
        """Twelve hexadecimal digits: a hash of the content, which every particle carries."""
        return self._bundle.id

    @property
    def polarity(self) -> int:
        """1 if light raised the detectors' voltages when it was made, and -1 if it lowered them."""
        if "detectors_v" in self.measurements:
            return -1 if self.measurements["detectors_v"].sum() < 0 else 1
        return _response_sign(self.matrix)

    @property
    def upright_matrix(self) -> np.ndarray:
        """A, for signals that have been turned so that their pulses go up."""
        return _response_sign(self.matrix) * self.matrix

    def check(self, conditions: Mapping[str, Any], *, simulated: bool) -> None:
        """Refuse other conditions, and a simulator's calibration on a real instrument."""
        if self.simulated and not simulated:
            raise PhoticError(
                f"Calibration {self.id} was made on a simulator, so it cannot be used for real data. "
                "Make one with: photic pfsa calibrate"
            )
        check_conditions(self.conditions, conditions, f"Calibration {self.id}")

    def save(self, path: Path | str, inputs: Iterable[Path] = ()) -> None:
        save_bundle(self._bundle, Path(path), inputs)


def _response_sign(matrix: np.ndarray) -> int:
    """Which way the detectors must move for the matrix to read unpolarized light."""
    return -1 if np.linalg.inv(matrix)[:, 0].sum() < 0 else 1


def load_calibration(path: Path | str) -> AnalyserCalibration:
    """Read a file made by `photic pfsa calibrate`, or a bare 4 x 4 table with rows I, Q, U and V."""
    path = Path(path)
    if h5py.is_hdf5(path) or path.suffix.lower() == ".h5":
        bundle = load_bundle(path, KIND)
        measurements = dict(bundle.arrays)
        calibration = AnalyserCalibration(
            measurements.pop("matrix", np.empty(0)),
            bundle.manifest.get("conditions", {}),
            bundle.manifest.get("simulated", False),
            bundle.manifest.get("details", {}),
            measurements,
        )
    else:
        calibration = AnalyserCalibration(_read_bare_matrix(path))
    check_matrix(calibration.matrix, path)
    return calibration


def _read_bare_matrix(path: Path) -> np.ndarray:
    """Sixteen numbers. If rows or columns are named, the names decide their order."""
    from photic.formats.text_table import parse_table

    text = read_text(path, _MAX_MATRIX_FILE_BYTES)
    table = parse_table(text, str(path), has_header=False)
    cells = np.char.upper(np.column_stack([table.text(name) for name in table.names]))
    top, side = cells[0, -4:], cells[-4:, 0]
    columns = list(top) if len(cells) == 5 and _are_names(top) else []
    rows = list(side) if cells.shape[1] == 5 and _are_names(side) else []
    if columns:
        table = parse_table(text, str(path), has_header=True)
    matrix = table.matrix(table.names[-4:] if rows else table.names)
    return _in_usual_order(matrix, rows, columns) if matrix.shape == (4, 4) else matrix


def _in_usual_order(matrix: np.ndarray, rows: list[str], columns: list[str]) -> np.ndarray:
    if sorted(columns) == _STOKES or sorted(rows) == _DETECTORS:
        matrix, rows, columns = matrix.T, columns, rows
    matrix = matrix[np.argsort(rows)] if sorted(rows) == _STOKES else matrix
    return matrix[:, np.argsort(columns)] if sorted(columns) == _DETECTORS else matrix


def _are_names(cells: np.ndarray) -> bool:
    """Words, or the plain numbering that pandas and R add."""
    return "".join(cells) in ("0123", "1234") or any(cell[:1].isalpha() for cell in cells if cell != "NAN")


def check_matrix(matrix: np.ndarray, source: Path | str) -> None:
    if matrix.shape != (4, 4):
        shape = " x ".join(map(str, matrix.shape))
        raise PhoticError(f"{source} holds {shape} numbers, but the matrix A is 4 x 4: rows I, Q, U and V.")
    if not np.isfinite(matrix).all():
        raise PhoticError(f"{source} has an empty or infinite cell. The matrix A needs all 16 numbers.")
    if not np.linalg.cond(matrix) < MAX_CONDITION_NUMBER:
        raise PhoticError(
            f"{source} holds a singular matrix, which cannot give I, Q, U and V. Calibrate again."
        )
