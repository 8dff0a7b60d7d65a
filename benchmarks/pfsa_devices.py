"""How much processor time the digitiser drivers and the simulator take, and how well A is recovered.

The cards' simulators run in another process, so only the driver's own time is counted. The peer is
pyvisa's own call for a binary block.
"""

import multiprocessing
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyvisa
from timing import best_seconds

from photic.drivers.digitisers.cards import NiCardSettings, ScpiCardSettings, open_digitiser
from photic.instruments.pfsa.calibrating import Rig, calibrate
from photic.simulators.pfsa.kinds import CATEGORIES
from photic.simulators.pfsa.ni_card import SimulatedNiCard
from photic.simulators.pfsa.optics import hidden_analyser
from photic.simulators.pfsa.recording import simulate
from photic.simulators.pfsa.rig import simulated_rig
from photic.simulators.pfsa.sampler import Replay, Sampler
from photic.simulators.pfsa.scpi_card import SimulatedScpiCard
from photic.simulators.serving import TcpServer

FAST_HZ, USUAL_HZ = 3.5e6, 200e3


def serve(pipe):
    counts = simulate(CATEGORIES, per_ml=20_000, seconds=3.5).counts
    with (
        TcpServer(SimulatedScpiCard(Sampler(Replay(counts)))) as scpi,
        SimulatedNiCard(Sampler(Replay(counts))) as ni,
    ):
        pipe.send((scpi.visa_address, ni.address))
        while pipe.recv():
            pipe.send(time.process_time())


def core_shares(pipe, read, blocks):
    """The share of a core that the reader and the simulator take, at the card's own pace."""

    def clocks():
        pipe.send(True)
        return np.array([time.process_time(), pipe.recv(), time.monotonic()])

    read()
    before = clocks()
    for _ in range(blocks):
        read()
    reader_s, simulator_s, wall_s = clocks() - before
    return reader_s / wall_s, simulator_s / wall_s


def read_with_plain_pyvisa(resource):
    while resource.query("WAV:STAT?") != "DATA":
        time.sleep(0.002)
    return resource.query_binary_values("WAV:DATA?", "h", container=np.array).reshape(-1, 5)


def compare_scpi(pipe, address, rate_hz):
    with open_digitiser(ScpiCardSettings(address=address, rate_hz=rate_hz)) as card:
        ours, simulator = core_shares(pipe, card.read, 60)
    manager = pyvisa.ResourceManager("@py")
    with manager.open_resource(address, read_termination="\n", write_termination="\n") as plain:
        plain.write("RUN")
        theirs, _ = core_shares(pipe, lambda: read_with_plain_pyvisa(plain), 20)
    cells = [
        f"{ours:.1%} of a core",
        "pyvisa's query_binary_values",
        f"{theirs:.1%}",
        f"{theirs / ours:.1f}x",
    ]
    print(f"| Read a SCPI card, 5 x {rate_hz / 1e6:g} MS/s | {' | '.join(cells)} |")
    print(f"Its replaying simulator: {simulator:.1%} of a core")


def compare_ni(pipe, address):
    with open_digitiser(NiCardSettings(address=address, channels="Dev1/ai0:4")) as card:
        ours, simulator = core_shares(pipe, card.read, 60)
    print(
        f"NI over gRPC, 5 x {USUAL_HZ / 1e6:g} MS/s: {ours:.1%} of a core, and its simulator {simulator:.1%}"
    )


def report_calibration_errors(analysers=10):
    polarization = np.random.default_rng(0).normal(size=(3, 1000))
    unseen = np.vstack([np.ones(1000), polarization / np.linalg.norm(polarization, axis=0)])
    errors = []
    with TemporaryDirectory() as folder, simulated_rig(Path(folder)) as bench:
        for seed in range(analysers):
            bench.head.analyser = hidden_analyser(seed)
            matrix = calibrate(Rig(**bench.settings), Path(folder, "a.h5"), bench).matrix
            measured = matrix @ bench.head.analyser @ unseen
            errors.append(abs(measured[1:] / measured[0] - unseen[1:]).max())
    print(f"Largest error of q, u or v on unseen states, over {analysers} analysers: {max(errors):.2%}")


def main():
    pipe, far_end = multiprocessing.Pipe()
    server = multiprocessing.get_context("spawn").Process(target=serve, args=(far_end,), daemon=True)
    server.start()
    scpi_address, ni_address = pipe.recv()
    for rate_hz in (USUAL_HZ, FAST_HZ):
        compare_scpi(pipe, scpi_address, rate_hz)
    compare_ni(pipe, ni_address)
    pipe.send(False)
    server.join()
    for per_ml in (2000, 20_000, 1_000_000):
        (seconds,) = best_seconds(
            lambda per_ml=per_ml: simulate(CATEGORIES, per_ml=per_ml, seconds=2), repeats=2
        )
        print(f"Simulated physics at {per_ml:,} per mL: {seconds / 2:.1%} of a core")


if __name__ == "__main__":
    main()
    report_calibration_errors()
