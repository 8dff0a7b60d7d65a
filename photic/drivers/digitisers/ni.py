"""Cards that NI-DAQmx drives, in this computer or behind NI's gRPC Device Server."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np

from photic.drivers.digitisers.base import SILENCE_S, Digitiser
from photic.drivers.digitisers.cards import NiCardSettings
from photic.dsp.pulse_names import CHANNEL_COUNT, CHANNELS
from photic.errors import DeviceError, import_extra

nidaqmx = import_extra("nidaqmx", "ni")
stream_readers = import_extra("nidaqmx.stream_readers", "ni")

# The host's buffer was overwritten; the card's own overflowed; the converter overran.
_OVERFLOW_CODES = (-200279, -200361, -200019)
_CONNECT_S = 10.0  # A card can take seconds to reserve and start.


class NiCard(Digitiser):
    def __init__(self, task: Any, settings: NiCardSettings) -> None:
        self._task = task
        self._name = _name(settings)
        self._configure(settings)
        channels = list(task.ai_channels)
        if len(channels) != CHANNEL_COUNT:
            raise DeviceError(f"{self._name} is {len(channels)} inputs. Give five: {', '.join(CHANNELS)}.")
        device = task.devices[0]
        self.identity = f"NI {device.product_type} {device.serial_num:08X}"
        self.rate_hz = task.timing.samp_clk_rate
        # The square and cube of the card's polynomial are left out: they correct parts per million.
        self.offset_v, self.volts_per_count = np.array(
            [c.ai_dev_scaling_coeff[:2] for c in channels]
        ).T.copy()
        is_simultaneous = device.ai_simultaneous_sampling_supported
        step_samples = 0.0 if is_simultaneous else self.rate_hz / task.timing.ai_conv_rate
        self.skew_samples = np.arange(CHANNEL_COUNT) * step_samples
        self._reader = stream_readers.AnalogUnscaledReader(task.in_stream)
        self._reader.verify_array_shape = False  # It would cost a call to the card for every block.
        self._by_channel = np.empty((CHANNEL_COUNT, settings.block_frames), np.int16)
        self._timeout_s = settings.block_s + SILENCE_S

    def _configure(self, settings: NiCardSettings) -> None:
        self._task.ai_channels.add_ai_voltage_chan(
            settings.channels,
            terminal_config=nidaqmx.constants.TerminalConfiguration[settings.terminals.upper()],
            min_val=-settings.range_v,
            max_val=settings.range_v,
        )
        self._task.timing.cfg_samp_clk_timing(
            settings.rate_hz,
            sample_mode=nidaqmx.constants.AcquisitionType.CONTINUOUS,
            samps_per_chan=settings.block_frames,
        )
        self._task.in_stream.input_buf_size = round(settings.buffer_s * settings.rate_hz)

    def _start(self) -> None:
        with _as_device_error(self._name):
            self._task.start()

    def stop(self) -> None:
        with _as_device_error(self._name), _unless_overflowed():
            self._task.stop()

    def _read_block(self) -> np.ndarray | None:
        wanted = self._by_channel.shape[1]
        with _as_device_error(self._name), _unless_overflowed():
            if (frames := self._reader.read_int16(self._by_channel, wanted, self._timeout_s)) != wanted:
                raise DeviceError(f"{self._name} gave {frames} samples a channel, not {wanted}.")
            return np.column_stack(tuple(self._by_channel))
        return None


def _name(settings: NiCardSettings) -> str:
    return f"{settings.channels} at {settings.address}" if settings.address else settings.channels


@contextmanager
def _unless_overflowed() -> Iterator[None]:
    try:
        yield
    except nidaqmx.errors.DaqError as error:
        if error.error_code not in _OVERFLOW_CODES:
            raise


@contextmanager
def _as_device_error(name: str) -> Iterator[None]:
    try:
        yield
    except nidaqmx.errors.Error as error:
        raise DeviceError(f"{name}: {' '.join(str(error).split())}") from error


def _open_channel(address: str, settings: NiCardSettings) -> Any:
    """A channel whose calls have a deadline. nidaqmx sets none, and would wait on a hung server for ever."""
    grpc = import_extra("grpc", "ni")
    logging.getLogger("grpc._common").disabled = True  # It logs a traceback for errors that it also raises.

    class Deadline(grpc.UnaryUnaryClientInterceptor):  # type: ignore[name-defined]
        def intercept_unary_unary(self, proceed: Any, call: Any, request: Any) -> Any:
            is_slow = call.method.endswith(("StartTask", "CreateAIVoltageChan"))
            timeout_s = _CONNECT_S if is_slow else settings.block_s + SILENCE_S + 0.25
            return proceed(call._replace(timeout=timeout_s), request)

    options = {
        "grpc.max_receive_message_length": 2 * CHANNEL_COUNT * settings.block_frames + (1 << 20),
        "grpc.enable_http_proxy": 0,
        "grpc.use_local_subchannel_pool": 1,  # Or a new channel inherits the last one's long back-off.
    }
    return grpc.intercept_channel(grpc.insecure_channel(address, list(options.items())), Deadline())


def _create_task(settings: NiCardSettings, cleanup: ExitStack) -> Any:
    if settings.address is None:
        return nidaqmx.Task()
    name = "photic " + "".join(filter(str.isalnum, settings.channels))
    options = nidaqmx.GrpcSessionOptions(
        cleanup.enter_context(_open_channel(settings.address, settings)), name
    )
    # After a crash or a lost link, the server still holds the old task, and with it the card.
    nidaqmx.Task(name, grpc_options=options).close()
    return nidaqmx.Task(name, grpc_options=options)


@contextmanager
def open_ni_card(settings: NiCardSettings) -> Iterator[Digitiser]:
    with _as_device_error(_name(settings)), ExitStack() as cleanup:
        task = _create_task(settings, cleanup)
        try:
            card = NiCard(task, settings)
            card.start()
            yield card
        finally:
            with suppress(nidaqmx.errors.Error):
                task.close()
