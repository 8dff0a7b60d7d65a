"""An NI card behind a gRPC Device Server on loopback, which the unchanged `nidaqmx` client reaches."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NoReturn, Self

from photic.errors import import_extra
from photic.simulators.pfsa.sampler import Sampler
from photic.simulators.serving import Fault

grpc = import_extra("grpc", "ni")
messages = import_extra("nidaqmx._stubs.nidaqmx_pb2", "ni")

_SERVICE = messages.DESCRIPTOR.services_by_name["NiDAQmx"]
_CLOCK_HZ = 84e6
_POLL_S = 0.05
_ANALOG_INPUT = 10100
_TASK_NAME, _TASK_CHANNELS, _TASK_DEVICES = 0x1276, 0x1273, 0x230E
_CHANNEL_TYPE, _SAMPLE_RATE, _CONVERT_RATE = 0x187F, 0x1344, 0x1848
_OVERWRITTEN, _TIMED_OUT, _NO_DEVICE, _RESERVED, _UNREACHABLE = -200279, -200284, -200220, -50103, -201003


@dataclass
class _Task:
    name: str
    channels: list[str] = field(default_factory=list)
    range_v: float = 10
    rate_hz: float = 1000


class SimulatedNiCard:
    """Serves `Dev1` while its `with` block lasts. Set `fault` at any time, and None to mend it."""

    def __init__(self, sampler: Sampler, *, is_multiplexed: bool = False) -> None:
        self.sampler = sampler
        self.fault: Fault | None = None
        self._is_multiplexed = is_multiplexed
        self._task: _Task | None = None
        self._closed = threading.Event()
        self._threads = ThreadPoolExecutor(8, "simulator")
        handlers = {name: self._handler(name) for name in _SERVICE.methods_by_name.keys()}  # noqa: SIM118
        self._server = grpc.server(
            self._threads, [grpc.method_handlers_generic_handler(_SERVICE.full_name, handlers)]
        )
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"

    def __enter__(self) -> Self:
        self._server.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._server.stop(None).wait()
        self._threads.shutdown()

    def _handler(self, name: str) -> Any:
        method = _SERVICE.methods_by_name[name]
        response_type = getattr(messages, method.output_type.name)

        def handle(request: Any, call: Any) -> Any:
            while self.fault == "stalled" and not self._closed.wait(_POLL_S):
                if not call.is_active():
                    _fail(call, _UNREACHABLE, "The client has left.")
            if self.fault == "unplugged":
                _fail(call, _UNREACHABLE, "Device cannot be accessed.")
            return response_type(**self._answer(name, request, call))

        def encode(response: Any) -> bytes:
            return b"\xff" * 16 if self.fault == "garbage" else response.SerializeToString()

        return grpc.unary_unary_rpc_method_handler(
            handle, getattr(messages, method.input_type.name).FromString, encode
        )

    def _answer(self, name: str, request: Any, call: Any) -> dict[str, Any]:
        task = self._task or _Task("")
        match name:
            case "ReadBinaryI16":
                return self._read(task, request, call)
            case "CreateTask":
                is_new = self._task is None
                self._task = self._task or _Task(request.session_name)
                return {"task": {"name": self._task.name}, "new_session_initialized": is_new}
            case "CreateAIVoltageChan":
                self._add_channels(task, request, call)
            case "CfgSampClkTiming":
                task.rate_hz = _CLOCK_HZ / round(_CLOCK_HZ / request.rate)
            case "SetBufferAttributeUInt32":
                self.sampler.buffer_s = request.value / task.rate_hz
            case "StartTask":
                step_samples = task.rate_hz / self._convert_rate_hz(task) if self._is_multiplexed else 0
                self.sampler.start(task.rate_hz, tuple(place * step_samples for place in range(5)))
            case "StopTask":
                self.sampler.stop()
            case "ClearTask":
                self.sampler.stop()
                self._task = None
            case _:
                return self._attribute(name, task, request, call)
        return {}

    def _attribute(self, name: str, task: _Task, request: Any, call: Any) -> dict[str, Any]:
        texts = {_TASK_NAME: task.name, _TASK_CHANNELS: ", ".join(task.channels), _TASK_DEVICES: "Dev1"}
        rates_hz = {_SAMPLE_RATE: task.rate_hz, _CONVERT_RATE: self._convert_rate_hz(task)}
        match name:
            case "GetSystemInfoAttributeUInt32":
                return {"value": 25}
            case "GetTaskAttributeString":
                return {"value": texts[request.attribute_raw]}
            case "GetTimingAttributeDouble":
                return {"value": rates_hz[request.attribute_raw]}
            case "GetChanAttributeInt32" if request.attribute_raw == _CHANNEL_TYPE:
                return {"value_raw": _ANALOG_INPUT}
            case "GetChanAttributeDoubleArray":
                return {"value": [0.0, task.range_v / 32768, 0.0, 0.0]}
            case "GetDeviceAttributeBool":
                return {"value": not self._is_multiplexed}
            case "GetDeviceAttributeString":
                return {"value": "card simulator"}
            case "GetDeviceAttributeUInt32":
                return {"value": 0}
        return call.abort(grpc.StatusCode.UNIMPLEMENTED, name)

    @staticmethod
    def _convert_rate_hz(task: _Task) -> float:
        return 8 * task.rate_hz

    @staticmethod
    def _add_channels(task: _Task, request: Any, call: Any) -> None:
        if task.channels:
            _fail(call, _RESERVED, "The specified resource is reserved.")
        inputs = re.fullmatch(r"Dev1/ai(\d):(\d)", request.physical_channel)
        if not inputs:
            _fail(call, _NO_DEVICE, "Device identifier is invalid.")
        task.channels = [f"Dev1/ai{number}" for number in range(int(inputs[1]), int(inputs[2]) + 1)]
        task.range_v = request.max_val

    def _read(self, task: _Task, request: Any, call: Any) -> dict[str, Any]:
        frames = request.num_samps_per_chan
        wait_s = self.sampler.seconds_until(frames)
        self._closed.wait(max(0, min(wait_s, request.timeout)))
        if self.sampler.has_overflowed():
            _fail(
                call, _OVERWRITTEN, "The application is not able to keep up with the acquisition.", read=True
            )
        if wait_s > request.timeout:
            _fail(call, _TIMED_OUT, "Some of the samples requested have not yet been acquired.", read=True)
        by_channel = self.sampler.take(frames, task.range_v).T.ravel().tolist()
        return {"samps_per_chan_read": frames, "read_array": by_channel}


def _fail(call: Any, code: int, message: str, *, read: bool = False) -> NoReturn:
    call.set_trailing_metadata([("ni-error", str(code)), *[("ni-samps-per-chan-read", "0")] * read])
    raise call.abort(grpc.StatusCode.UNKNOWN, message)
