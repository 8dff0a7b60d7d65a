"""A Keysight U2300A-series card on a TCP port. Unlike the real ones, it accepts any rate."""

import re
import threading
from dataclasses import dataclass, field

import numpy as np

from photic.simulators.pfsa.sampler import Sampler
from photic.simulators.serving import Wire

SKEW_SAMPLES = (0.0, 0.2, 0.4, 0.6, 0.8)
_WIRED_INPUTS = [101, 102, 103, 104, 105]
_RANGES_V = (10, 5, 2.5, 1.25)
_CLOCK_HZ = 84e6  # Rates are whole divisions of a clock, so the one asked for is rounded.


@dataclass
class _State:
    scan: list[int] = field(default_factory=lambda: [101])
    is_bipolar: bool = True
    range_v: float = 10
    rate_hz: float = 1000
    block_frames: int = 500
    errors: list[str] = field(default_factory=list)


class SimulatedScpiCard:
    """Serve it with `TcpServer`. Inputs 101 to 105 carry I1..I4 and F."""

    def __init__(self, sampler: Sampler, *, model: str = "U2356A", block_end: bytes = b"\n") -> None:
        self.sampler = sampler
        self._model = model
        self._block_end = block_end
        self._state = _State()
        self._host = threading.Lock()

    def __call__(self, wire: Wire) -> None:
        while not self._host.acquire(timeout=0.05):  # As on USB, one host at a time has the card.
            wire.wait(0)
        try:
            self._converse(wire)
        finally:
            self._host.release()

    def _converse(self, wire: Wire) -> None:
        while True:
            command, _, argument = wire.receive_line().decode("ascii", "replace").strip().partition(" ")
            if command == "WAV:DATA?":
                self._send_block(wire)
                continue
            try:
                if command.endswith("?"):
                    wire.send(f"{self._answer(command)}\n".encode())
                else:
                    self._obey(command, argument)
            except KeyError:
                self._state.errors.append('-113,"Undefined header"')
            except ValueError:
                self._state.errors.append('-222,"Data out of range"')

    def _answer(self, query: str) -> str:
        state = self._state
        match query:
            case "*IDN?":
                return f"Photic simulator,{self._model},0,1"
            case "SYST:ERR?":
                return state.errors.pop(0) if state.errors else '+0,"No error"'
            case "ROUT:SCAN?":
                return f"(@{','.join(map(str, state.scan))})"
            case "ACQ:SRAT?":
                return f"{state.rate_hz:.3f}"
            case "WAV:STAT?":
                return self._status()
        raise KeyError(query)

    def _status(self) -> str:
        if self.sampler.has_overflowed():
            return "OVER"
        if self.sampler.seconds_until(self._state.block_frames) <= 0:
            return "DATA"
        return "FRAG" if self.sampler.is_running else "EPTY"

    def _obey(self, command: str, argument: str) -> None:
        state, value = self._state, argument.partition(",")[0]
        match command:
            case "*RST":
                self.sampler.stop()
                self._state = _State()
            case "*CLS":
                state.errors.clear()
            case "ROUT:SCAN":
                scan = sorted(map(int, re.findall(r"\d+", argument)))
                state.scan = [_WIRED_INPUTS[_WIRED_INPUTS.index(channel)] for channel in scan]
            case "ROUT:CHAN:POL":
                state.is_bipolar = bool(("UNIP", "BIP").index(value))
            case "ROUT:CHAN:RANG":
                state.range_v = _RANGES_V[_RANGES_V.index(float(value))]
            case "ACQ:SRAT":
                state.rate_hz = _CLOCK_HZ / round(_CLOCK_HZ / float(value))
            case "WAV:POIN":
                state.block_frames = int(value)
            case "RUN":
                self.sampler.start(state.rate_hz, SKEW_SAMPLES)
            case "STOP":
                self.sampler.stop()
            case "ROUT:CHAN:STYP" | "TRIG:SOUR":
                pass
            case _:
                raise KeyError(command)

    def _send_block(self, wire: Wire) -> None:
        state = self._state
        frames = state.block_frames if self._status() == "DATA" else 0
        scale = (state.range_v, 0) if state.is_bipolar else (state.range_v / 2, state.range_v / 2)
        counts = self.sampler.take(frames, *scale) if frames else np.empty((0, 5), "<i2")
        if state.scan != _WIRED_INPUTS:
            counts = counts.take([_WIRED_INPUTS.index(channel) for channel in state.scan], axis=1)
        if self._model == "U2331A":
            counts = counts | np.int16(0b0101)  # Below its twelve bits lies rubbish.
        wire.send(b"#8%08d" % counts.nbytes)
        wire.send(counts.reshape(-1).view(np.uint8).data)
        wire.send(self._block_end)
