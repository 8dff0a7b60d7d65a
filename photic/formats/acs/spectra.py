"""Where packets and other programs' recordings meet."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Spectra:
    """a and c after the device calibration alone, each on its own wavelengths."""

    wavelengths_nm: np.ndarray
    values: np.ndarray
    """a and c, as (2, rows, channels)."""
    elapsed_ms: np.ndarray
    arrival_ns: np.ndarray
    t_internal: np.ndarray
    t_external: np.ndarray
    depth_m: np.ndarray
    damaged: int = 0
    counts_from_power_on: bool = True
    packets_per_row: int = 1

    def __len__(self) -> int:
        return len(self.elapsed_ms)
