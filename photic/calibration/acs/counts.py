"""An ac-s's counts to temperatures, depth, a and c."""

from functools import cache

import numpy as np

from photic.dsp.acs_packets import ELAPSED_MS, EXTERNAL, INTERNAL, PRESSURE, START, calibrate_packets
from photic.dsp.resample import place_of
from photic.formats.acs.device import Device
from photic.formats.acs.packets import Packets
from photic.formats.acs.spectra import Spectra

_COUNTS = np.arange(1 << 16)


def internal_temperature_c(counts: np.ndarray) -> np.ndarray:
    """NaN for the counts that no thermistor gives."""
    volts = 5 * counts / 65535
    with np.errstate(divide="ignore", invalid="ignore"):
        log_ohms = np.log(np.where(counts > 0, 10_000 * volts / (4.516 - volts), np.nan))
    return 1 / (0.00093135 + log_ohms * (0.000221631 + 1.25741e-7 * log_ohms * log_ohms)) - 273.15


def external_temperature_c(counts: np.ndarray) -> np.ndarray:
    return np.polyval([-7.1023317e-13, 7.09341920e-8, -3.87065673e-3, 95.8241397], counts.astype(float))


@cache
def _temperature_tables() -> tuple[np.ndarray, np.ndarray]:
    return internal_temperature_c(_COUNTS), external_temperature_c(_COUNTS)


class Calibrator:
    """There are only 65,536 counts, so every logarithm is looked up."""

    def __init__(self, device: Device) -> None:
        self._device = device
        counts = _COUNTS.astype(np.uint16).view(">u2").astype(float)
        self._log_counts = np.log(np.where(counts > 0, counts, np.nan)) / device.path_m
        has_bins = len(device.bins_c) > 0
        self._bins_c = device.bins_c if has_bins else np.zeros(1)
        by_bin = np.moveaxis(device.temperature_offsets, 2, 0) if has_bins else np.zeros((1, 1, 1))
        offsets = device.offsets - by_bin
        self._offsets = np.ascontiguousarray(np.concatenate([offsets, offsets[-1:]]))  # One to lean on.

    def __call__(self, packets: Packets) -> Spectra:
        """The packets must all be this device's. Outside the temperature bins, the end bin holds."""
        device, fields = self._device, packets.fields
        internal_c, external_c = _temperature_tables()
        t_internal = internal_c[fields[:, INTERNAL]]
        place = place_of(t_internal, self._bins_c)
        starts = np.ascontiguousarray(fields[:, START])
        offset_m, m_per_count = device.depth_calibration
        has_depth = (fields[:, PRESSURE] != 0xFFFF) & (m_per_count != 0 and len(device.bins_c) > 0)
        return Spectra(
            device.wavelengths_nm,
            calibrate_packets(packets.data, starts, self._log_counts, self._offsets, place),
            np.ascontiguousarray(fields[:, ELAPSED_MS]),
            packets.arrival_ns,
            t_internal,
            external_c[fields[:, EXTERNAL]],
            np.where(has_depth, offset_m + m_per_count * fields[:, PRESSURE], np.nan),
            packets.damaged,
        )
