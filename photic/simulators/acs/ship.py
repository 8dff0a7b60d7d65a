"""A simulated CTD, thermosalinograph, GPS and valve relay."""

from collections.abc import Callable
from functools import reduce
from operator import xor

import gsw
import numpy as np

from photic.simulators.acs.ocean import Scene, position
from photic.simulators.serving import Device, Wire

CTD_FIELDS = ["temperature", "conductivity", "pressure"]
TSG_FIELDS = ["temperature", "conductivity", "salinity"]


def ctd_values(scene: Scene, seconds: np.ndarray) -> np.ndarray:
    """Rows of `CTD_FIELDS`."""
    water = scene(seconds)
    pressure_dbar = gsw.p_from_z(-water.depth_m, position(seconds)[0])
    conductivity_s_m = gsw.C_from_SP(water.salinity, water.temperature_c, pressure_dbar) / 10
    return np.column_stack([water.temperature_c, conductivity_s_m, pressure_dbar])


def ctd_lines(scene: Scene, seconds: np.ndarray) -> list[str]:
    """As an SBE 49 in output format 3."""
    return [f"{t:8.4f}, {c:8.5f}, {p:8.3f}" for t, c, p in ctd_values(scene, seconds).tolist()]


def tsg_lines(scene: Scene, seconds: np.ndarray) -> list[str]:
    """As an SBE 45."""
    water = scene(seconds)
    conductivity_s_m = gsw.C_from_SP(water.salinity, water.temperature_c, 0) / 10
    rows = np.column_stack([water.temperature_c, conductivity_s_m, water.salinity]).tolist()
    return [f"{t:8.4f}, {c:8.5f}, {s:8.4f}" for t, c, s in rows]


def gps_lines(seconds: np.ndarray) -> list[str]:
    lines = []
    for second, latitude, longitude in zip(seconds.astype(int).tolist(), *position(seconds), strict=True):
        clock = f"{second // 3600 % 24:02}{second // 60 % 60:02}{second % 60:02}.00"
        place = f"{_angle(latitude, 2, 'NS')},{_angle(longitude, 3, 'EW')}"
        body = f"GPGGA,{clock},{place},1,09,0.9,12.0,M,-25.0,M,,"
        lines.append(f"${body}*{reduce(xor, body.encode()):02X}")
    return lines


def _angle(degrees: float, digits: int, sides: str) -> str:
    whole, minutes = divmod(round(abs(degrees) * 60, 4), 60)
    return f"{int(whole):0{digits}}{minutes:07.4f},{sides[int(degrees < 0)]}"


def talker(
    lines_at: Callable[[np.ndarray], list[str]], clock: Callable[[], float], period_s: float
) -> Device:
    def talk(wire: Wire) -> None:
        while True:
            wire.send(f"{lines_at(np.array([clock()]))[0]}\r\n".encode())
            wire.wait(period_s)

    return talk


class Relay:
    """No maker's protocol: any relay is driven by the commands that its user configures, as this is."""

    SETTINGS = {"filtered_command": "ON\r", "total_command": "OFF\r", "reply": "OK\r"}  # noqa: RUF012

    def __init__(self) -> None:
        self.is_filtering = False
        self.is_stuck = False

    def __call__(self, wire: Wire) -> None:
        while True:
            command = wire.receive_line(b"\r")
            if command in (b"ON", b"OFF"):
                self.is_filtering = self.is_filtering if self.is_stuck else command == b"ON"
                wire.send(b"OK\r")
