"""FX10e and FX17e over GigE Vision, through the Aravis library and ctypes."""

import ctypes
import ctypes.util
import threading
import time
from contextlib import suppress
from ctypes import POINTER, byref, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint, c_uint64, c_void_p
from functools import cache
from ipaddress import IPv4Address
from typing import Any, Literal

import numpy as np
from pydantic import Field

from photic.drivers.specim.camera import Camera, CameraSettings, Detector, FrameQueue
from photic.errors import DeviceError
from photic.settings import AssetFile

FAKE = "fake"
_BUFFERS = 64
_GOOD, _NEVER_ADJUST, _NO_RAW_SOCKET = 0, 0, 1
"""Values of Aravis's enumerations."""
_ID_PERIOD = 65535
"""GigE Vision's frame ids go from 65535 to 1."""
_SHUTTER_PULSES, _SHUTTER_S = (190, 200), 0.4
_GRIDS_NM = {  # With aberration correction on, all units of a model share a grid: bands, and a polynomial.
    "FX10": (448, (397.0111, 1.307579, 1.152053e-4)),
    "FX17": (224, (935.6078, 3.455741, 2.81321e-4)),
}


class _GError(ctypes.Structure):
    _fields_ = (("domain", ctypes.c_uint32), ("code", c_int), ("message", c_char_p))


_ERROR = POINTER(POINTER(_GError))
_NODE = (c_void_p, c_char_p)
_PROTOTYPES: dict[str, tuple[Any, ...]] = {  # The result, then the arguments.
    "disable_interface": (None, c_char_p),
    "camera_new": (c_void_p, c_char_p, _ERROR),
    "fake_device_new": (c_void_p, c_char_p, _ERROR),
    "camera_new_with_device": (c_void_p, c_void_p, _ERROR),
    "camera_is_feature_available": (c_int, *_NODE, _ERROR),
    "camera_get_integer": (c_int64, *_NODE, _ERROR),
    "camera_set_integer": (None, *_NODE, c_int64, _ERROR),
    "camera_get_string": (c_char_p, *_NODE, _ERROR),
    "camera_set_string": (None, *_NODE, c_char_p, _ERROR),
    "camera_get_boolean": (c_int, *_NODE, _ERROR),
    "camera_set_boolean": (None, *_NODE, c_int, _ERROR),
    "camera_get_model_name": (c_char_p, c_void_p, _ERROR),
    "camera_get_device_serial_number": (c_char_p, c_void_p, _ERROR),
    "camera_set_frame_rate": (None, c_void_p, c_double, _ERROR),
    "camera_get_frame_rate": (c_double, c_void_p, _ERROR),
    "camera_set_exposure_time": (None, c_void_p, c_double, _ERROR),
    "camera_get_exposure_time": (c_double, c_void_p, _ERROR),
    "camera_gv_set_packet_size": (None, c_void_p, c_int, _ERROR),
    "camera_gv_set_packet_size_adjustment": (None, c_void_p, c_int),
    "camera_gv_set_stream_options": (None, c_void_p, c_int),
    "camera_create_stream": (c_void_p, c_void_p, c_void_p, c_void_p, _ERROR),
    "camera_get_payload": (c_uint, c_void_p, _ERROR),
    "camera_start_acquisition": (None, c_void_p, _ERROR),
    "camera_stop_acquisition": (None, c_void_p, _ERROR),
    "buffer_new_allocate": (c_void_p, c_size_t),
    "buffer_get_status": (c_int, c_void_p),
    "buffer_get_data": (c_void_p, c_void_p, POINTER(c_size_t)),
    "buffer_get_frame_id": (c_uint64, c_void_p),
    "stream_push_buffer": (None, c_void_p, c_void_p),
    "stream_timeout_pop_buffer": (c_void_p, c_void_p, c_uint64),
}


class AravisSettings(CameraSettings):
    driver: Literal["aravis"] = "aravis"
    address: IPv4Address | Literal["fake"]
    """The camera's numeric address; a name would need a broadcast. `fake` is Aravis's own test camera."""
    wavelengths: AssetFile | None = None
    """The unit's `.wls` file or calibration pack. Without it, the model's usual grid."""
    pixel_format: Literal["Mono12", "Mono12Packed", "Mono16"] = "Mono12"
    packet_bytes: int = Field(8228, ge=576, le=8228)
    """36 plus a multiple of 1024. The default needs a network card set to an MTU of 9000."""


@cache
def _libraries() -> tuple[ctypes.CDLL, ctypes.CDLL, ctypes.CDLL]:
    """Aravis, GObject and GLib."""
    names = ("aravis-0.8", "gobject-2.0", "glib-2.0")
    paths = [ctypes.util.find_library(name) or ctypes.util.find_library(f"lib{name}-0") for name in names]
    if None in paths:
        raise DeviceError(
            "Aravis 0.8 is not installed. On Debian or Ubuntu, run: apt install libaravis-0.8-0"
        )
    aravis, gobject, glib = (ctypes.CDLL(path) for path in paths)
    for name, (result, *arguments) in _PROTOTYPES.items():
        function = getattr(aravis, f"arv_{name}")
        function.restype, function.argtypes = result, arguments
    return aravis, gobject, glib


def _arv(name: str, *arguments: Any) -> Any:
    aravis, _, glib = _libraries()
    encoded = [argument.encode() if isinstance(argument, str) else argument for argument in arguments]
    error = POINTER(_GError)()
    result = getattr(aravis, f"arv_{name}")(*encoded, *[byref(error)] * (_PROTOTYPES[name][-1] is _ERROR))
    if error:
        message = error.contents.message.decode(errors="replace")
        glib.g_error_free(error)
        raise DeviceError(f"Aravis: {message}")
    return result.decode(errors="replace") if isinstance(result, bytes) else result


def _unref(pointer: int | None) -> None:
    if pointer:
        _libraries()[1].g_object_unref(c_void_p(pointer))


class FrameCounter:
    """Turns frame ids, which may wrap, into a count that does not."""

    def __init__(self) -> None:
        self._last_id: int | None = None
        self._count = 0

    def count(self, frame_id: int) -> int:
        if self._last_id is not None:
            step = frame_id - self._last_id
            if max(frame_id, self._last_id) <= _ID_PERIOD:  # The short way round, since a frame may be late.
                step = (step + _ID_PERIOD // 2) % _ID_PERIOD - _ID_PERIOD // 2
            self._count += step
        self._last_id = frame_id
        return self._count


def unpack_mono12(packed: np.ndarray, counts: np.ndarray) -> None:
    """Two pixels share three bytes, and their low nibbles the middle one."""
    first, shared, second = packed.reshape(-1, 3).astype(np.uint16).T
    pairs = counts.reshape(-1, 2)
    pairs[:, 0], pairs[:, 1] = first << 4 | shared & 15, second << 4 | shared >> 4


def usual_wavelengths_nm(model: str, spectral_binning: int) -> np.ndarray | None:
    if model[:4] not in _GRIDS_NM or _GRIDS_NM[model[:4]][0] % spectral_binning:
        return None
    bands, terms = _GRIDS_NM[model[:4]]
    return np.polyval(terms[::-1], np.arange(bands)).reshape(-1, spectral_binning).mean(axis=1).round(2)


class AravisCamera(Camera):
    def __init__(self, settings: AravisSettings) -> None:
        self._settings = settings
        self._stream: int | None = None
        self._stopping = threading.Event()
        self._reader: threading.Thread | None = None
        self._camera = self._connect()
        try:
            self._configure()
        except BaseException:
            self.close()
            raise

    def _connect(self) -> int:
        _arv("disable_interface", "USB3Vision")
        if self._settings.address != FAKE:
            return _arv("camera_new", str(self._settings.address))
        _arv("disable_interface", "GigEVision")
        device = _arv("fake_device_new", "1")
        try:
            return _arv("camera_new_with_device", device)
        finally:
            _unref(device)

    def _call(self, name: str, *arguments: Any) -> Any:
        return _arv(f"camera_{name}", self._camera, *arguments)

    def _has(self, node: str) -> bool:
        return bool(self._call("is_feature_available", node))

    def _configure(self) -> None:
        settings = self._settings
        self._call("stop_acquisition")  # A killed run may have left it streaming.
        self._call("set_string", "PixelFormat", settings.pixel_format)
        self._call("set_string", "AcquisitionMode", "Continuous")
        self._call("set_string", "TriggerMode", "Off")
        self._call("set_integer", "BinningVertical", settings.spectral_binning)
        self._call("set_integer", "BinningHorizontal", settings.spatial_binning)
        if self._has("EnAcquisitionFrameRate"):
            self._call("set_boolean", "EnAcquisitionFrameRate", True)
        if settings.address != FAKE:
            # Negotiated sizes have left gaps in frames.
            self._call("gv_set_packet_size_adjustment", _NEVER_ADJUST)
            self._call("gv_set_packet_size", settings.packet_bytes)
            self._call("gv_set_stream_options", _NO_RAW_SOCKET)  # That would need root.
        model = self._call("get_model_name")
        samples, bands = (self._call("get_integer", node) for node in ("Width", "Height"))
        bits = 16 if settings.pixel_format == "Mono16" else 12
        serial = self._call("get_device_serial_number") or ""
        self.detector = Detector(model, serial, samples, self._wavelengths_nm(model, bands), bits)
        self.has_shutter = self._has("MotorShutter_PulseFwd")

    def _wavelengths_nm(self, model: str, bands: int) -> np.ndarray:
        settings, wavelengths_nm = self._settings, None
        if settings.wavelengths:
            from photic.formats.calibration_pack import read_wavelengths

            wavelengths_nm = read_wavelengths(settings.wavelengths, settings.spectral_binning)
        elif self._has("AberCorrection_Enable") and self._call("get_boolean", "AberCorrection_Enable"):
            wavelengths_nm = usual_wavelengths_nm(model, settings.spectral_binning)
        if wavelengths_nm is None or len(wavelengths_nm) != bands:
            raise DeviceError(
                f"The wavelengths of this {model}'s {bands} bands are not known. "
                "Set 'wavelengths' to its calibration pack, or to a .wls file with a line for each band."
            )
        return wavelengths_nm

    def set_timing(self, rate_hz: float, exposure_ms: float) -> tuple[float, float]:
        self._call("set_frame_rate", rate_hz)
        self._call("set_exposure_time", 1000 * exposure_ms)
        return self._call("get_frame_rate"), self._call("get_exposure_time") / 1000

    def set_shutter(self, is_open: bool) -> None:
        for pulse in _SHUTTER_PULSES:  # The write moves the blade, and a repeated value may not be sent.
            self._call("set_integer", "MotorShutter_PulseRev" if is_open else "MotorShutter_PulseFwd", pulse)
            time.sleep(_SHUTTER_S)

    def start(self, frames: FrameQueue) -> None:
        self._stream = stream = self._call("create_stream", None, None)
        if self._settings.address != FAKE:  # The default socket buffer loses most frames.
            options = (b"socket-buffer", c_int(0), b"socket-buffer-size", c_int(16 << 20), None)
            _libraries()[1].g_object_set(c_void_p(stream), *options)
        payload_bytes = self._call("get_payload")
        for _ in range(_BUFFERS):
            _arv("stream_push_buffer", stream, _arv("buffer_new_allocate", payload_bytes))
        self._stopping.clear()
        self._reader = threading.Thread(target=self._read, args=(stream, frames), name="aravis", daemon=True)
        self._reader.start()
        self._call("start_acquisition")

    def _read(self, stream: int, frames: FrameQueue) -> None:
        counter = FrameCounter()
        while not self._stopping.is_set():
            if buffer := _arv("stream_timeout_pop_buffer", stream, 100_000):
                counts = self._copy(buffer, frames) if _arv("buffer_get_status", buffer) == _GOOD else None
                # A frame whose first packet was lost has no id of its own; the next one's tells of it.
                if counts is not None:
                    frames.put(counter.count(_arv("buffer_get_frame_id", buffer)), counts)
                _arv("stream_push_buffer", stream, buffer)

    def _copy(self, buffer: int, frames: FrameQueue) -> np.ndarray | None:
        size, is_packed = c_size_t(), self._settings.pixel_format == "Mono12Packed"
        data = _arv("buffer_get_data", buffer, byref(size))
        needed = frames.shape[0] * frames.shape[1] * (3 if is_packed else 4) // 2
        if size.value < needed or (counts := frames.buffer()) is None:
            return None
        if is_packed:
            unpack_mono12(np.frombuffer(ctypes.string_at(data, needed), np.uint8), counts)
        else:
            ctypes.memmove(counts.ctypes.data, data, needed)
        return counts

    def stop(self) -> None:
        self._stopping.set()
        if self._reader:
            self._reader.join()
        stream, self._stream = self._stream, None
        try:
            self._call("stop_acquisition")
        finally:
            _unref(stream)

    def check(self) -> None:
        self._call("get_exposure_time")

    def close(self) -> None:
        if self._stream:
            with suppress(DeviceError):
                self.stop()
        _unref(self._camera)
