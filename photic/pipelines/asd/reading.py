"""One averaged measurement, from a FieldSpec's replies or from saved files."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from photic.calibration.asd.radiometry import counts_scale
from photic.drivers.fieldspec import Identity
from photic.drivers.fieldspec_protocol import Scan
from photic.formats.asd.spectrum import Ranging

# A capped or shuttered detector reads as its masked pixels do, give or take their fixed pattern.
_DARK_MARGIN_COUNTS, _DARK_MARGIN_SHARE = 150, 0.1
_LEAST_WHITE_COUNTS = 500


@dataclass
class Reading:
    view: str
    number: int
    """The journal record that began it, which ties its rows in different streams together."""
    utc_ns: int
    clock_s: float
    """For ages: the monotonic clock, or the clock that dates the files."""
    wavelengths_nm: np.ndarray
    joins_nm: tuple[float, float] | None
    setup: tuple[float, ...]
    """`Setup`, or for a file `Ranging`."""
    counts: np.ndarray
    counts_sd: np.ndarray
    spectra: int = 1
    drift: float = math.nan
    dark_drift: float = math.nan
    flags: set[str] = field(default_factory=set)
    labels: dict[str, str] = field(default_factory=dict)
    file: str = ""
    latitude: float = math.nan
    longitude: float = math.nan
    wind_m_s: float | None = None
    quantity: str = "counts"
    """What `counts` holds. A version 1 file may give radiance, whose `setup` then scales by 1."""

    @property
    def ranging(self) -> Ranging:
        return Ranging(self.setup[0], int(self.setup[1]), int(self.setup[2]))

    @property
    def signal(self) -> np.ndarray:
        """Comparable between settings."""
        return self.counts * counts_scale(self.wavelengths_nm, self.ranging, self.joins_nm)

    def is_comparable(self, other: "Reading") -> bool:
        return self.quantity == other.quantity and np.array_equal(self.wavelengths_nm, other.wavelengths_nm)

    def state(self) -> dict[str, Any]:
        return {**vars(self), "flags": sorted(self.flags)}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Reading":
        joins_nm = state["joins_nm"] and tuple(state["joins_nm"])
        restored = {"flags": set(state["flags"]), "setup": tuple(state["setup"]), "joins_nm": joins_nm}
        return cls(**{**state, **restored})


def _above_masked_pixels(scan: Scan, identity: Identity) -> np.ndarray:
    return scan.counts[: int(identity.vnir_last_nm - identity.first_nm) + 1] - scan.drift


def is_dark(scan: Scan, identity: Identity) -> bool:
    margin = _DARK_MARGIN_COUNTS + _DARK_MARGIN_SHARE * abs(scan.drift)
    return bool(abs(_above_masked_pixels(scan, identity).mean()) < margin)


def is_lit(scan: Scan, identity: Identity) -> bool:
    """Whether there is light enough for a white reference."""
    return bool(np.quantile(_above_masked_pixels(scan, identity), 0.9) > _LEAST_WHITE_COUNTS)


def dark_corrected(scans: Sequence[Scan], identity: Identity, dark: Reading | None, sign: int) -> np.ndarray:
    """Spectra by channels. The SWIR needs no dark; without one the VNIR is NaN."""
    wavelengths_nm = identity.wavelengths_nm
    counts = np.array([scan.counts[: len(wavelengths_nm)] for scan in scans])
    vnir = wavelengths_nm <= identity.vnir_last_nm
    if dark is None:
        counts[:, vnir] = np.nan
    else:
        drifted = identity.dark_correction + np.array([scan.drift for scan in scans]) - dark.drift
        counts[:, vnir] += sign * drifted[:, None] - dark.counts[vnir]
    return counts
