"""Cameras behind Specim's SpecSensor SDK, through ctypes."""

import ctypes
import os
import pkgutil
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from ctypes import POINTER, byref, c_bool, c_double, c_int, c_longlong, c_void_p, c_wchar_p
from pathlib import Path
from typing import Any, Literal

import numpy as np

from photic.drivers.specim.camera import Camera, CameraSettings, Detector, FrameQueue
from photic.errors import DeviceError, describe
from photic.formats.envi import MAX_BANDS, MAX_LINE_VALUES
from photic.settings import LocalPath

SIMULATOR = "simulator"
# By name, since drivers lie below simulators. It gives the address of each C function, as a DLL does.
_SIMULATOR_EXPORTS = "photic.simulators.specim.sdk:address_of"
_DATA_CALLBACK = ctypes.CFUNCTYPE(c_int, c_void_p, c_longlong, c_longlong, c_void_p)
_FEATURE = (c_void_p, c_wchar_p)
_ARGUMENTS: dict[str, tuple[Any, ...]] = {
    "Load": (c_wchar_p,),
    "Unload": (),
    "Open": (c_int, POINTER(c_void_p)),
    "Close": (c_void_p,),
    "Command": _FEATURE,
    "IsImplemented": (*_FEATURE, POINTER(c_bool)),
    "GetBool": (*_FEATURE, POINTER(c_bool)),
    "SetBool": (*_FEATURE, c_bool),
    "GetInt": (*_FEATURE, POINTER(c_longlong)),
    "SetInt": (*_FEATURE, c_longlong),
    "GetFloat": (*_FEATURE, POINTER(c_double)),
    "SetFloat": (*_FEATURE, c_double),
    "GetString": (*_FEATURE, c_wchar_p, c_int),
    "SetString": (*_FEATURE, c_wchar_p),
    "GetEnumCount": (*_FEATURE, POINTER(c_int)),
    "GetEnumStringByIndex": (*_FEATURE, c_int, c_wchar_p, c_int),
    "SetEnumIndexByString": (*_FEATURE, c_wchar_p),
    "RegisterDataCallback": (c_void_p, _DATA_CALLBACK, c_void_p),
    "UnregisterDataCallback": (c_void_p,),
}
_SETTERS = {bool: "SetBool", int: "SetInt", float: "SetFloat", str: "SetString"}
_TEXT_LENGTH = 1024
_SHUTTER_S = 2.0
_HINTS = {
    -604: "Put the SDK's folder and the frame grabber's runtime on the PATH.",
    -1203: "Close Lumo, or any other program that uses the camera.",
    -1204: "Check the camera's power and cable.",
}


class SpecSensorSettings(CameraSettings):
    driver: Literal["specsensor"] = "specsensor"
    library: str
    """The full path of SpecSensor.dll."""
    profile: str
    """The name of an installed profile, such as `SWIR3 with NI`."""
    calibration_pack: LocalPath | None = None
    licence: LocalPath | None = None
    features: dict[str, bool | int | float | str] = {}  # noqa: RUF012
    """Set before the camera starts, such as `Grabber.Channel`. Each value's type picks the SDK's call."""


class Sdk:
    """The library, loaded once however many cameras use it. One lock serialises its calls."""

    _loaded: "dict[str, Sdk]" = {}  # noqa: RUF012
    _lock = threading.RLock()

    def __init__(self, library: str) -> None:
        address_of = (
            pkgutil.resolve_name(_SIMULATOR_EXPORTS) if library == SIMULATOR else _exports(Path(library))
        )
        self._functions = {
            name: ctypes.CFUNCTYPE(c_int, *arguments)(address_of(f"SI_{name}"))
            for name, arguments in _ARGUMENTS.items()
        }
        self._error_text = ctypes.CFUNCTYPE(c_wchar_p, c_int)(address_of("SI_GetErrorString"))
        self._users = 0

    @classmethod
    def acquire(cls, library: str, licence: Path | None) -> "Sdk":
        with cls._lock:
            sdk = cls._loaded[library] = cls._loaded.get(library) or cls(library)
            if not sdk._users:
                sdk.call("Load", str(licence or ""))
            sdk._users += 1
            return sdk

    def release(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._functions["Unload"]()

    def call(self, name: str, *arguments: Any) -> None:
        with self._lock:
            code = self._functions[name](*arguments)
            if code < 0:  # Positive codes are warnings.
                feature = next((argument for argument in arguments if isinstance(argument, str)), "")
                text = f"SI_{name}({feature}) failed with {code}: {self._error_text(code)}."
                raise DeviceError(f"{text} {_HINTS.get(code, '')}".strip())

    def get(self, name: str, handle: Any, feature: str) -> Any:
        value = _ARGUMENTS[name][-1]._type_()
        self.call(name, handle, feature, byref(value))
        return value.value

    def text(self, name: str, handle: Any, feature: str, *index: int) -> str:
        # Clients disagree on whether the length is in bytes or characters. This has room for either.
        buffer = ctypes.create_unicode_buffer(_TEXT_LENGTH + 1)
        self.call(name, handle, feature, *index, buffer, _TEXT_LENGTH)
        return buffer.value

    def choices(self, handle: Any, feature: str) -> list[str]:
        count = min(self.get("GetEnumCount", handle, feature), MAX_BANDS)
        return [self.text("GetEnumStringByIndex", handle, feature, index) for index in range(count)]


def _exports(path: Path) -> Callable[[str], int]:
    try:
        if sys.platform == "win32":  # The SDK loads its own modules from there.
            os.add_dll_directory(str(path.parent))
            if str(path.parent) not in os.environ["PATH"]:
                os.environ["PATH"] = f"{path.parent}{os.pathsep}{os.environ['PATH']}"
        library = ctypes.CDLL(str(path))
    except OSError as error:
        raise DeviceError(f"Cannot load the SpecSensor SDK: {describe(error)}. Check 'library'.") from error

    def address_of(name: str) -> int:
        if not hasattr(library, name):
            raise DeviceError(f"{path} is not the SpecSensor SDK: it has no {name}. Check 'library'.")
        return ctypes.cast(getattr(library, name), c_void_p).value or 0

    return address_of


class SpecSensorCamera(Camera):
    def __init__(self, settings: SpecSensorSettings) -> None:
        self._handle = c_void_p()
        self._frames: FrameQueue | None = None
        self._callback = _DATA_CALLBACK(self._on_frame)  # Kept here, since the SDK holds only its address.
        self._sdk = Sdk.acquire(settings.library, settings.licence)
        try:
            self._open(settings)
            self._describe(settings)
            self._sdk.call("RegisterDataCallback", self._handle, self._callback, None)
        except BaseException:
            self.close()
            raise

    def _open(self, settings: SpecSensorSettings) -> None:
        sdk, handle = self._sdk, self._handle
        profiles = sdk.choices(None, "DeviceName")
        if settings.profile not in profiles:
            raise DeviceError(f"The SDK has no profile '{settings.profile}'. It has: {', '.join(profiles)}.")
        sdk.call("Open", profiles.index(settings.profile), byref(handle))
        if settings.calibration_pack:
            sdk.call("SetString", handle, "Camera.CalibrationPack", str(settings.calibration_pack))
        for feature, value in settings.features.items():
            sdk.call(_SETTERS[type(value)], handle, feature, value)
        sdk.call("Command", handle, "Initialize")
        if not self._flag("IsInitialized"):
            raise DeviceError(f"'{settings.profile}' did not initialise. Check the camera's power and cable.")
        if not self._flag("Camera.CalibrationPack.IsLoaded"):
            raise DeviceError(
                f"'{settings.profile}' has no calibration pack, so the SDK would invent its wavelengths. "
                "Set 'calibration_pack' to the camera's .scp file."
            )
        for axis, factor in (("Spectral", settings.spectral_binning), ("Spatial", settings.spatial_binning)):
            if factor > 1 or self._has(f"Camera.Binning.{axis}"):
                sdk.call("SetEnumIndexByString", handle, f"Camera.Binning.{axis}", str(factor))
        if self._has("Camera.Trigger.Mode"):
            sdk.call("SetEnumIndexByString", handle, "Camera.Trigger.Mode", "Internal")
        if self._has("Camera.ExposureTime.Auto"):
            sdk.call("SetBool", handle, "Camera.ExposureTime.Auto", False)

    def _describe(self, settings: SpecSensorSettings) -> None:
        sdk, handle = self._sdk, self._handle
        samples, bands, size, bits = (
            sdk.get("GetInt", handle, f"Camera.{name}")
            for name in ("Image.Width", "Image.Height", "Image.SizeBytes", "BitDepth")
        )
        try:
            wavelengths_nm = [
                float(nm.replace(",", ".")) for nm in sdk.choices(handle, "Camera.WavelengthTable")
            ]
        except ValueError as error:
            raise DeviceError(
                f"'{settings.profile}' gave a wavelength that is no number ({error})."
            ) from error
        if len(wavelengths_nm) != bands or size != 2 * samples * bands or not 0 < size <= 2 * MAX_LINE_VALUES:
            raise DeviceError(
                f"'{settings.profile}' reports {samples} x {bands} values in {size} bytes, with "
                f"{len(wavelengths_nm)} wavelengths. Photic needs 16-bit values, and a wavelength per band."
            )
        serial = sdk.text("GetString", handle, "Sensor.SerialNumber")
        self.detector = Detector(settings.profile, serial, samples, np.array(wavelengths_nm), bits)
        self.has_shutter = self._has("Camera.CloseShutter")

    def _has(self, feature: str) -> bool:
        try:
            return self._sdk.get("IsImplemented", self._handle, feature)
        except DeviceError:  # Some versions answer "unknown feature", and not "no".
            return False

    def _flag(self, feature: str) -> bool:
        return self._sdk.get("GetBool", self._handle, feature)

    def _on_frame(self, data: int, size: int, number: int, context: Any) -> int:
        if (frames := self._frames) is not None:
            counts = frames.buffer() if data and size == 2 * frames.shape[0] * frames.shape[1] else None
            if counts is not None:
                ctypes.memmove(counts.ctypes.data, data, size)
            frames.put(number, counts)
        return 0

    def set_timing(self, rate_hz: float, exposure_ms: float) -> tuple[float, float]:
        features = ("Camera.FrameRate", "Camera.ExposureTime")
        for feature, value in zip(features, (rate_hz, exposure_ms), strict=True):
            self._sdk.call("SetFloat", self._handle, feature, value)
        actual_hz, actual_ms = (self._sdk.get("GetFloat", self._handle, feature) for feature in features)
        return actual_hz, actual_ms

    def set_shutter(self, is_open: bool) -> None:
        self._sdk.call("Command", self._handle, "Camera.OpenShutter" if is_open else "Camera.CloseShutter")
        deadline_s = time.monotonic() + _SHUTTER_S
        while self._has("Camera.Shutter.IsOpen") and self._flag("Camera.Shutter.IsOpen") != is_open:
            if time.monotonic() > deadline_s:
                raise DeviceError(f"The shutter of '{self.detector.model}' did not move.")
            time.sleep(0.05)

    def start(self, frames: FrameQueue) -> None:
        self._frames = frames
        self._sdk.call("Command", self._handle, "Acquisition.Start")

    def stop(self) -> None:
        self._frames = None
        self._sdk.call("Command", self._handle, "Acquisition.Stop")

    def check(self) -> None:
        if self._has("Camera.Temperature"):
            self._sdk.get("GetFloat", self._handle, "Camera.Temperature")
        else:
            self._sdk.get("GetFloat", self._handle, "Camera.ExposureTime")

    def close(self) -> None:
        if self._handle:
            if self._frames is not None:
                with suppress(DeviceError):
                    self.stop()
            for name in ("UnregisterDataCallback", "Close"):
                with suppress(DeviceError):
                    self._sdk.call(name, self._handle)
        self._sdk.release()
