"""Simulated recordings and logs, as files."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from photic.errors import UsageError
from photic.simulators.acs import ship
from photic.simulators.acs.meter import PERIOD_S, Meter
from photic.simulators.acs.ocean import Casting, Scene, Underway, position, pure_water

START = np.datetime64("2024-06-01T00:00:00", "ms")
"""The UTC time of second 0."""
_METADATA = """\
investigators = ["Ada Example"]
affiliations = "Example Institute"
contact = "ada@example.org"
experiment = "PHOTIC_EXAMPLE"
cruise = "SIM2406"
documents = "methods.txt"
measurement_depth = 5
"""


def _stamps(seconds: np.ndarray) -> np.ndarray:
    return np.datetime_as_string(START + np.round(seconds * 1000).astype("m8[ms]"))


def write_recording(folder: Path, meter: Meter, start_s: float, stop_s: float, name: str = "acs") -> Path:
    """The meter's bytes, under a name that holds the time as Compass's names do."""
    digits = "".join(filter(str.isdigit, _stamps(np.array([start_s]))[0]))[:14]
    path = folder / f"{name}_{digits}.bin"
    with path.open("wb") as file:
        for from_s in np.arange(start_s, stop_s, 300):
            file.write(meter.packets(np.arange(from_s, min(from_s + 300, stop_s), PERIOD_S)).tobytes())
    return path


def write_log(path: Path, seconds: np.ndarray, lines: Sequence[str]) -> Path:
    path.write_text(
        "".join(f"{stamp}Z {line}\n" for stamp, line in zip(_stamps(seconds), lines, strict=True))
    )
    return path


def write_cnv(path: Path, scene: Scene, start_s: float, stop_s: float) -> Path:
    seconds = np.arange(start_s, stop_s, PERIOD_S)
    names = (
        "timeS: Time, Elapsed [seconds]",
        "t090C: Temperature [ITS-90, deg C]",
        "c0S/m: Conductivity [S/m]",
        "prdM: Pressure, Strain Gauge [db]",
        "latitude: Latitude [deg]",
        "longitude: Longitude [deg]",
    )
    day, clock = _stamps(seconds[:1])[0][8:19].split("T")
    header = ["* A simulated CTD", *(f"# name {n} = {name}" for n, name in enumerate(names))]
    header += [f"# start_time = Jun {day} 2024 {clock} [NMEA time, first data scan]", "*END*"]
    rows = np.column_stack([seconds - start_s, ship.ctd_values(scene, seconds), *position(seconds)])
    np.savetxt(path, rows, "%11.5f", "", header="\n".join(header), comments="")
    return path


def write_example(folder: Path | str) -> None:
    """Write a small simulated cruise into a new folder: two blanks, three hours underway, and a cast."""
    folder = Path(folder)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} already exists. Name a new folder.")
    for part in ("underway", "blanks"):
        (folder / part).mkdir(parents=True)
    meter = Meter(Underway(), drift_per_day=0.05, lag_s=25)
    (folder / "acs.dev").write_text(meter.device_file())
    (folder / "cruise.toml").write_text(_METADATA)
    for hour in (1, 2, 3):
        write_recording(folder / "underway", meter, hour * 3600, (hour + 1) * 3600 + 720 * (hour == 3))
    seconds = np.arange(3000.0, 15_600, 2)
    write_log(folder / "tsg.log", seconds, ship.tsg_lines(meter.scene, seconds))
    write_log(folder / "gps.log", seconds, ship.gps_lines(seconds))
    write_recording(folder, replace(meter, scene=Casting(), lag_s=1.5), 18_000, 18_400, "cast")
    write_cnv(folder / "cast.cnv", Casting(), 17_990, 18_410)
    for start_s in (0, 21_600):
        write_recording(folder / "blanks", replace(meter, scene=pure_water), start_s, start_s + 60, "blank")
