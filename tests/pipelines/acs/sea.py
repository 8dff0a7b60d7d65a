"""Simulated water through the chain, without files or a station."""

from collections import defaultdict

import numpy as np

from photic.calibration.acs.counts import Calibrator
from photic.formats.acs.device import parse_device
from photic.formats.acs.packets import Framer
from photic.formats.ship_lines import ship_values
from photic.formats.table import concatenate
from photic.pipelines.acs.chain import PRODUCTS, Chain
from photic.pipelines.acs.settings import Processing

START_NS = 1_717_200_000 * 10**9


def seconds_of(table):
    return (table["time"] - START_NS) / 1e9


def grid(table):
    return np.array(table.schema.axes["wavelength"].values)


def record(meter, seconds):
    return np.concatenate([meter.packets(part) for part in np.array_split(seconds, 1 + len(seconds) // 1000)])


def run(meter, seconds, packets=None, block=3000, wanted=PRODUCTS, blanks=None, **settings):
    """Every stream's rows, by name, with a perfect CTD."""
    packets = record(meter, seconds) if packets is None else packets
    device = parse_device(meter.device_file(), "simulated.dev")
    chain = Chain(Processing(**{"gap_index": meter.gap_index, **settings}), device, {"ctd": 5}, wanted=wanted)
    chain.corrector.blanks.add(blanks or {})
    ctd_s = np.arange(seconds[0] - 60, seconds[-1] + 2, 0.5)
    water = meter.scene(ctd_s)
    values = ship_values(
        len(ctd_s), temperature=water.temperature_c, salinity=water.salinity, depth=water.depth_m
    )
    chain.merger.series["ctd"].add(START_NS + (ctd_s * 1e9).astype(int), values)
    chain.meter.restart(START_NS + int(seconds[0] * 1e9))
    calibrate, tables = Calibrator(device), []
    for first in range(0, len(packets), block):
        spectra = calibrate(Framer().feed([packets[first : first + block].tobytes()]))
        tables += chain.push(chain.meter(spectra, tables))
    streams = defaultdict(list)
    for table in tables + chain.finish():
        streams[table.schema.name].append(table)
    return {name: concatenate(parts) for name, parts in streams.items()}
