"""The ac-s: bytes to a and c against pyACS, and the corrected chain against acspype.

pip install pyACS==0.2.0 acspype==0.3.9
"""

import subprocess
import sys
import tempfile
import warnings
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import xarray as xr
from acspype import processing
from acspype.dev import ACSDev
from acspype.packet import calibrate_packet, parse_packet, ts_correct_packet
from acspype.structures import ACSPacket
from acspype.tscor import ACSTSCor
from pyACS.acs import ACS, BinReader
from timing import best_seconds, compare

from photic.acs import read, stream
from photic.simulators.acs.cruise import write_recording
from photic.simulators.acs.meter import Meter
from photic.simulators.acs.ocean import Underway

PEER_PACKETS, REPEATS = 9600, 50
WATER = {"temperature_c": 17, "salinity": 34}


class PyAcs(BinReader):
    def __init__(self, device):
        super().__init__(ACS(str(device)))
        self.spectra = []

    def handle_frame(self, frame):
        self.spectra.append(self.instrument.calibrate_frame(self.instrument.unpack_frame(frame), True))


def pyacs(device, recording):
    reader = PyAcs(device)
    reader.run(str(recording))
    return np.array([spectrum.a for spectrum in reader.spectra])


def acspype_by_packet(device, packets):
    """Its path for a live meter."""
    reference = np.abs(device.a_wavelength - 715).argmin()
    results = []
    for packet in packets:
        calibrated = calibrate_packet(parse_packet(ACSPacket(datetime.now(UTC), packet)), device)
        corrected = ts_correct_packet(calibrated, WATER["temperature_c"], WATER["salinity"], device)
        a, c = np.array(corrected.a_mts), np.interp(device.a_wavelength, device.c_wavelength, corrected.c_mts)
        results.append(processing.proportional_scattering_correction(a, c, a[reference], c[reference]))
    return np.array(results)


def acspype_by_array(device, table, packets):
    """Its path for files, on xarray."""
    parsed = [parse_packet(ACSPacket(datetime.now(UTC), packet)) for packet in packets]
    internal = xr.DataArray([p.raw_internal_temperature for p in parsed], coords={"time": range(len(parsed))})
    internal = processing.compute_internal_temperature(internal)
    gap = processing.find_discontinuity_index(device.a_wavelength, device.c_wavelength)
    water, tubes = [xr.full_like(internal, value) for value in WATER.values()], {}
    for tube in "ac":
        axis = f"{tube}_wavelength"
        coordinates = {"time": internal["time"], axis: getattr(device, axis)}
        signal, reference = (
            xr.DataArray([getattr(p, f"{tube}_{part}") for p in parsed], coordinates)
            for part in ("signal", "reference")
        )
        offsets = getattr(device, f"{tube}_offset"), getattr(device, f"func_{tube}_delta_t")
        values = processing.compute_measured(
            processing.compute_uncorrected(signal, reference), internal, *offsets
        )
        values, _ = processing.discontinuity_correction(values, gap, axis)
        psi = table.interp(wavelength=values[axis])
        values = processing.ts_correction(values, *water, psi["psi_t"], psi[f"psi_s_{tube}"], device.tcal)
        tubes[tube] = values.drop_vars("wavelength", errors="ignore")
    a, c = tubes["a"], tubes["c"].interp(c_wavelength=tubes["a"]["a_wavelength"])
    at_715 = (tube.sel(a_wavelength=715, method="nearest") for tube in (a, c))
    return processing.proportional_scattering_correction(a, c, *at_715).values


def row(job, ours, peer_name, peer, peer_packets=PEER_PACKETS):
    """The peers get fewer packets, or they would take minutes."""
    ours_s, theirs_s = best_seconds(ours, peer, repeats=2)
    rates = PEER_PACKETS * REPEATS / ours_s, peer_packets / theirs_s
    ours, theirs = (f"{rate:,.0f} packets/s" for rate in rates)
    print(f"| {job} | {ours} | {peer_name} | {theirs} | {rates[0] / rates[1]:.1f}x |", flush=True)


def main(folder):
    meter, device = Meter(Underway()), folder / "acs.dev"
    device.write_text(meter.device_file())
    short, long = write_recording(folder, meter, 3600, 3600 + PEER_PACKETS / 4), folder / "long.bin"
    long.write_bytes(short.read_bytes() * REPEATS)
    packets = [bytes(packet) for packet in np.fromfile(short, np.uint8).reshape(PEER_PACKETS, -1)]

    def photic(**options):
        return lambda: sum(map(len, stream(long, device=device, **options)))

    ours = read(short, device=device, corrections="none")
    np.testing.assert_allclose(ours["a"], pyacs(device, short), atol=1e-6)
    row("ac-s bytes to a and c", photic(corrections="none"), "pyACS", lambda: pyacs(device, short))
    peer_device, table = ACSDev(str(device)), ACSTSCor().to_xarray()
    row(
        "ac-s corrected chain",
        photic(**WATER),
        "acspype, by packet",
        lambda: acspype_by_packet(peer_device, packets[:100]),
        100,
    )
    row(
        "ac-s corrected chain",
        photic(**WATER),
        "acspype, on xarray",
        lambda: acspype_by_array(peer_device, table, packets),
    )
    commands(folder, device, short)


def commands(folder, device, recording):
    """Whole processes, from bytes to a CSV of a and c: 40 minutes of data, and ten times that."""

    def run(*words):
        return lambda: subprocess.run([sys.executable, "-m", *words], check=True, capture_output=True)

    for copies in (1, 10):
        source, packets = folder / "copies.bin", copies * PEER_PACKETS
        source.write_bytes(recording.read_bytes() * copies)
        options = ("--device", device, "--corrections", "none", "-o", folder / "ours.csv")
        ours = run("photic", "acs", "process", source, *options)
        theirs = run("pyACS", device, source, folder / "theirs.csv")
        job = f"`acs process`, {packets:,} packets to CSV"
        compare(job, ours, "pyACS's command", theirs, packets, "packets", 3 if copies == 1 else 1)
        assert (folder / "theirs.csv").read_bytes().count(b"\n") == packets + 1


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
