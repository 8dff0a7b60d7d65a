"""The SpecSensor SDK's C interface, as real function pointers, in front of simulated camera heads."""

import ctypes
import json
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from ctypes import POINTER, c_bool, c_double, c_int, c_longlong, c_void_p, c_wchar, c_wchar_p
from typing import Any
from urllib.parse import urlsplit

from photic.simulators.specim.head import FIRST_FRAME_NUMBER, FRAME_HEADER, FRAME_MARK

PROFILES = ("FX10e with Pleora", "Simulated VNIR", "Simulated SWIR")
_TIMEOUT_S = 2.5
_ERRORS = {
    -5: "Invalid handle",
    -7: "Out of range",
    -13: "Buffer too small",
    -14: "Not initialized",
    -400: "Unknown feature",
    -405: "Value out of range",
    -412: "No such enumeration",
    -500: "Unknown command",
    -704: "Already running",
    -706: "Not running",
    -1101: "Communication timeout",
    -1204: "No camera",
}
_ENUMS = {
    "Camera.Binning.Spectral": ["1"],
    "Camera.Binning.Spatial": ["1"],
    "Camera.Trigger.Mode": ["Internal", "External"],
}
_OnFrame = ctypes.CFUNCTYPE(c_int, c_void_p, c_longlong, c_longlong, c_void_p)


class _Failure(Exception):
    pass


class _Sensor:
    def __init__(self, profile: str) -> None:
        self.profile = profile
        self.values: dict[str, Any] = {
            "IsInitialized": False,
            "Grabber.Channel": "",
            "Camera.CalibrationPack": "",
        }
        self.callback: Any = None
        self._control: socket.socket | None = None
        self._stream: tuple[socket.socket, threading.Thread] | None = None

    def _connect(self) -> socket.socket:
        port = urlsplit(self.values["Grabber.Channel"]).port
        try:
            return socket.create_connection(("127.0.0.1", port or 0), _TIMEOUT_S)
        except OSError:
            raise _Failure(-1204) from None

    def ask(self, **request: Any) -> dict[str, Any]:
        if not self._control:
            raise _Failure(-14)
        try:
            self._control.sendall(json.dumps(request).encode() + b"\n")
            reply = self._control.recv(1 << 16)
            while reply.startswith(b'{"') and not reply.endswith(b"\n"):
                reply += self._control.recv(1 << 16) or b"?\n"
            return json.loads(reply)
        except (OSError, ValueError):
            raise _Failure(-1101) from None

    def get(self, feature: str) -> Any:
        if feature not in self.values:
            raise _Failure(-400)
        if feature in ("Camera.Temperature", "Camera.Shutter.IsOpen"):
            self.values["Camera.Shutter.IsOpen"] = self.ask()["is_shutter_open"]
        return self.values[feature]

    def set(self, feature: str, value: Any) -> None:
        if type(self.get(feature)) is not type(value):
            raise _Failure(-400)
        if feature == "Camera.ExposureTime":
            if value > 1000 / self.values["Camera.FrameRate"]:
                raise _Failure(-405)
            value = round(value, 2)
        self.values[feature] = value

    def command(self, name: str) -> None:
        if name == "Initialize":
            self._initialise()
        elif name in ("Camera.OpenShutter", "Camera.CloseShutter"):
            self.ask(is_shutter_open=name == "Camera.OpenShutter")
        elif name == "Acquisition.Start":
            self._start()
        elif name == "Acquisition.Stop":
            self._stop()
        else:
            raise _Failure(-500)

    def _initialise(self) -> None:
        self._control = self._connect()
        head = self.ask()
        if head["profile"] != self.profile:
            raise _Failure(-1204)
        bands = len(head["wavelengths_nm"])
        self.values |= _ENUMS | dict.fromkeys(("Camera.OpenShutter", "Camera.CloseShutter"))
        self.values |= {
            "IsInitialized": True,
            "Camera.CalibrationPack.IsLoaded": bool(self.values["Camera.CalibrationPack"]),
            "Camera.Image.Width": head["samples"],
            "Camera.Image.Height": bands,
            "Camera.Image.SizeBytes": 2 * bands * head["samples"],
            "Camera.BitDepth": head["bits"],
            "Camera.WavelengthTable": [f"{nm:.2f}" for nm in head["wavelengths_nm"]],
            "Camera.FrameRate": 10.0,
            "Camera.ExposureTime": 1.0,
            "Camera.Temperature": 150.0,
            "Camera.Shutter.IsOpen": True,
            "Sensor.SerialNumber": "000001",
        }

    def _start(self) -> None:
        if self._stream:
            raise _Failure(-704)
        timing = {"rate_hz": self.get("Camera.FrameRate"), "exposure_ms": self.get("Camera.ExposureTime")}
        link = self._connect()
        link.sendall(json.dumps(timing).encode() + b"\n")
        link.settimeout(None)
        self._stream = link, threading.Thread(target=self._deliver, args=(link,), name="grabber", daemon=True)
        self._stream[1].start()

    def _deliver(self, link: socket.socket) -> None:
        size, number = self.values["Camera.Image.SizeBytes"], FIRST_FRAME_NUMBER - 1
        packet = ctypes.create_string_buffer(FRAME_HEADER.size + size)
        with suppress(OSError):
            while link.recv_into(packet, 0, socket.MSG_WAITALL) == len(packet):
                mark, sent_number = FRAME_HEADER.unpack_from(packet)
                is_whole = mark == FRAME_MARK
                number = sent_number if is_whole else number + 1
                if self.callback:
                    self.callback(ctypes.addressof(packet) + FRAME_HEADER.size, size * is_whole, number, None)

    def _stop(self) -> None:
        if not self._stream:
            raise _Failure(-706)
        (link, thread), self._stream = self._stream, None
        with suppress(OSError):
            link.shutdown(socket.SHUT_RDWR)
        thread.join()
        link.close()

    def close(self) -> None:
        with suppress(_Failure):
            self._stop()
        if self._control:
            self._control.close()


class _Library:
    def __init__(self) -> None:
        self.is_loaded = False
        self.sensors: dict[int, _Sensor] = {}

    def sensor(self, handle: int | None) -> _Sensor:
        if handle not in self.sensors:
            raise _Failure(-5)
        return self.sensors[handle]

    def get(self, handle: int | None, feature: str) -> Any:
        return PROFILES if handle is None and feature == "DeviceName" else self.sensor(handle).get(feature)


LIBRARY = _Library()
_EXPORTS: dict[str, Any] = {}
_TEXTS = {code: ctypes.create_unicode_buffer(text) for code, text in {0: "Unknown error", **_ERRORS}.items()}


def address_of(name: str) -> int:
    """What `dlsym` would give."""
    return ctypes.cast(_EXPORTS[name], c_void_p).value or 0


def _export(name: str, body: Callable[..., Any], *argument_types: Any) -> None:
    def call(*arguments: Any) -> int:
        try:
            if name != "Load" and not LIBRARY.is_loaded:
                raise _Failure(-14)
            body(*arguments)
        except _Failure as failure:
            return failure.args[0]
        return 0

    _EXPORTS[f"SI_{name}"] = ctypes.CFUNCTYPE(c_int, *argument_types)(call)


def _open(index: int, out: Any) -> None:
    if not 0 <= index < len(PROFILES):
        raise _Failure(-7)
    out[0] = handle = max(LIBRARY.sensors, default=1 << 40) + 1  # Past 32 bits, as real pointers are.
    LIBRARY.sensors[handle] = _Sensor(PROFILES[index])


def _close(handle: int) -> None:
    LIBRARY.sensor(handle).close()
    del LIBRARY.sensors[handle]


def _give(out: Any, value: Any) -> None:
    out[0] = value


def _give_text(out: Any, length: int, text: str) -> None:
    if len(text) >= length:
        raise _Failure(-13)
    ctypes.memmove(out, ctypes.create_unicode_buffer(text), ctypes.sizeof(c_wchar) * (len(text) + 1))


def _choose(handle: int, feature: str, text: str) -> None:
    if text not in LIBRARY.get(handle, feature):
        raise _Failure(-412)


_H, _W = c_void_p, c_wchar_p
_export("Load", lambda licence: setattr(LIBRARY, "is_loaded", True), _W)
_export("Unload", lambda: setattr(LIBRARY, "is_loaded", False))
_export("Open", _open, c_int, POINTER(_H))
_export("Close", _close, _H)
_export("Command", lambda h, name: LIBRARY.sensor(h).command(name), _H, _W)
_export("IsImplemented", lambda h, f, out: _give(out, f in LIBRARY.sensor(h).values), _H, _W, POINTER(c_bool))
for _name, _type in (("Bool", c_bool), ("Int", c_longlong), ("Float", c_double)):
    _export(f"Get{_name}", lambda h, f, out: _give(out, LIBRARY.get(h, f)), _H, _W, POINTER(_type))
    _export(f"Set{_name}", lambda h, f, value: LIBRARY.sensor(h).set(f, value), _H, _W, _type)
_export("GetString", lambda h, f, out, length: _give_text(out, length, LIBRARY.get(h, f)), _H, _W, _H, c_int)
_export("SetString", lambda h, f, value: LIBRARY.sensor(h).set(f, value), _H, _W, _W)
_export("GetEnumCount", lambda h, f, out: _give(out, len(LIBRARY.get(h, f))), _H, _W, POINTER(c_int))
_export(
    "GetEnumStringByIndex",
    lambda h, f, index, out, length: _give_text(out, length, LIBRARY.get(h, f)[index]),
    *(_H, _W, c_int, _H, c_int),
)
_export("SetEnumIndexByString", _choose, _H, _W, _W)
_export(
    "RegisterDataCallback", lambda h, call, _: setattr(LIBRARY.sensor(h), "callback", call), _H, _OnFrame, _H
)
_export("UnregisterDataCallback", lambda h: setattr(LIBRARY.sensor(h), "callback", None), _H)
_EXPORTS["SI_GetErrorString"] = ctypes.CFUNCTYPE(c_void_p, c_int)(
    lambda code: ctypes.addressof(_TEXTS.get(code, _TEXTS[0]))
)
