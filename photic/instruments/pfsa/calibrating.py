"""Calibrate the analyser: on the bench against a PAX1000, or from a table of readings."""

import itertools
import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from pydantic import Field

from photic.calibration.analyser import AnalyserCalibration
from photic.calibration.analyser_fit import Readings, fit_analyser
from photic.calibration.analyser_table import WAVELENGTH_NM, read_readings, write_readings
from photic.drivers.digitisers.cards import DigitiserSettings, open_digitiser
from photic.drivers.elliptec import RotationMount
from photic.drivers.transport import open_link
from photic.dsp.pulse_names import CHANNELS
from photic.errors import PhoticError, UsageError
from photic.formats.atomic import check_output
from photic.formats.text import read_toml
from photic.progress import Progress, no_progress
from photic.settings import Settings, validate

_TETRAHEDRON_DEG = 17.632
STATES_DEG = (
    *((azimuth, 0.0) for azimuth in (0.0, 45.0, 90.0, 135.0)),
    (0.0, 45.0),
    (0.0, -45.0),
    *itertools.product((22.5, 67.5, 112.5, 157.5), (_TETRAHEDRON_DEG, -_TETRAHEDRON_DEG)),
)
"""Azimuth and ellipticity: the corners of an octahedron and a cube on the Poincaré sphere."""
ATTENUATED = (
    "The 1 W beam can blind you and destroy the PAX1000, which takes 10 mW at most. "
    "Is the beam attenuated to below 2 mW?"
)
BLOCK_BEAM = "Block the beam, for the dark level."
UNBLOCK_BEAM = "Unblock the beam."
SWAP_INSTRUMENTS = (
    "Block the beam, take the PAX out so that the beam will enter the analyser, and unblock it."
)
_MOUNT = r"^[^@]+(@[0-9A-Fa-f])?$"


class Operator(Protocol):
    """The person at the bench."""

    def confirm(self, question: str) -> bool: ...

    def instruct(self, instruction: str) -> None:
        """Return once it is done."""


class Rig(Settings):
    """The devices of a calibration."""

    digitiser: DigitiserSettings
    pax: str
    """The polarimeter's VISA address."""
    visa_library: str = "@py"
    half_wave: str | None = Field(None, pattern=_MOUNT)
    """The plate's ELL14 mount, as PORT or PORT@ADDRESS. Without one, the operator turns the plate."""
    quarter_wave: str | None = Field(None, pattern=_MOUNT)
    swap: bool = False
    """The PAX and the analyser take turns in the beam, rather than sharing it through a splitter."""
    seconds: float = Field(0.5, gt=0, le=60)
    """How long the detectors are averaged in each state."""
    wavelength_nm: float = Field(WAVELENGTH_NM, gt=0)
    detector_gains: tuple[float, ...] | None = None
    simulated: bool = False


def rig_of_station(config: Path | str, instrument: str = "pfsa", **devices: Any) -> Rig:
    """A rig with a station's digitiser and gains. The station need not have its calibration yet."""
    try:
        table = read_toml(Path(config))["instruments"][instrument]
        station = {key.lower().replace("-", "_"): value for key, value in table.items()}
    except (KeyError, TypeError, AttributeError):
        raise UsageError(
            f"{config} has no [instruments.{instrument}]. Name yours with --instrument."
        ) from None
    shared = {key: station[key] for key in ("digitiser", "detector_gains", "simulated") if key in station}
    return validate(Rig, shared | devices, where=f"{config}, {instrument}")


def calibrate(
    rig: Rig, output: Path | str, operator: Operator, progress: Progress = no_progress
) -> AnalyserCalibration:
    """Step through 14 states, fit A and save it.

    The readings are kept beside `output` whatever happens, and `calibrate_from_table` can fit them again.
    """
    output = _checked_output(output)
    if not operator.confirm(ATTENUATED):
        raise PhoticError("Nothing was measured. Attenuate the beam first.")
    run = _Run(rig, operator, progress)
    try:
        run.measure()
    finally:
        if run.detectors_v:
            write_readings(run.readings(), run.dark_v, kept := _free_name(output), simulated=rig.simulated)
    details = {"devices": run.identities, "wavelength_nm": rig.wavelength_nm, "readings_file": kept.name}
    conditions = {"detector_gains": rig.detector_gains}
    try:
        calibration = fit_analyser(
            run.readings(), conditions=conditions, simulated=rig.simulated, details=details
        )
    except PhoticError as error:
        raise PhoticError(f"{error}\nThe readings are in {kept}.") from error
    calibration.save(output)
    return calibration


def calibrate_from_table(
    table: Path | str,
    output: Path | str,
    *,
    detector_gains: Sequence[float] | None = None,
    full_scale_v: float = 10.0,
    wavelength_nm: float = WAVELENGTH_NM,
) -> AnalyserCalibration:
    """Fit A to saved readings, and save it. A row holds I1..I4, and S0..S3 or the name of a PAX export."""
    table = Path(table)
    output = _checked_output(output)
    readings, simulated = read_readings(table, full_scale_v, wavelength_nm)
    details = {"wavelength_nm": wavelength_nm, "readings_file": table.name}
    conditions = {"detector_gains": detector_gains}
    try:
        calibration = fit_analyser(readings, conditions=conditions, simulated=simulated, details=details)
    except PhoticError as error:
        raise PhoticError(f"{table}: {error}") from error
    calibration.save(output, [table])
    return calibration


def _checked_output(output: Path | str) -> Path:
    output = Path(output)
    if output.suffix.lower() != ".h5":
        raise UsageError(
            f"Cannot write {output}: a calibration is an .h5 file, which holds its id and gains."
        )
    check_output(output)
    return output


def _free_name(output: Path) -> Path:
    """Readings are measurements, so earlier ones are never replaced."""
    suffixes = itertools.chain([""], (f"_{number}" for number in itertools.count(2)))
    paths = (output.with_name(f"{output.stem}_readings{suffix}.csv") for suffix in suffixes)
    return next(path for path in paths if not path.exists())


def _port_and_address(place: str) -> tuple[str, str]:
    port, _, address = place.partition("@")
    return port, address.upper() or "0"


class _Run:
    """One pass through the states, or two if the instruments take turns."""

    def __init__(self, rig: Rig, operator: Operator, progress: Progress) -> None:
        self._rig = rig
        self._operator = operator
        self._progress = progress
        self._mounts: dict[str, RotationMount] = {}
        self._steps_done = 0
        self._stokes_w: list[np.ndarray] = []
        self.identities: dict[str, str] = {}
        self.dark_v = np.zeros(4)
        self.detectors_v: list[np.ndarray] = []

    def readings(self) -> Readings:
        count = len(self.detectors_v)
        names = [f"az{azimuth:g} el{ellipticity:+.1f}" for azimuth, ellipticity in STATES_DEG[:count]]
        return Readings(names, np.array(self.detectors_v) - self.dark_v, np.array(self._stokes_w[:count]))

    def measure(self) -> None:
        from photic.drivers.pax import open_pax

        rig = self._rig
        with ExitStack() as devices:
            self._open_mounts(devices)
            self._operator.instruct(BLOCK_BEAM)
            self.dark_v = self._read_detectors()
            with open_pax(rig.pax, rig.wavelength_nm, rig.visa_library) as pax:
                self.identities["polarimeter"] = pax.identity
                self._operator.instruct(UNBLOCK_BEAM)
                pax.measure(1)  # An overload must show at once, not after the plates have been turned.
                self._step_through_states(pax.measure, with_detectors=not rig.swap)
            if rig.swap:
                self._operator.instruct(SWAP_INSTRUMENTS)
                self._step_through_states(None, with_detectors=True)

    def _open_mounts(self, devices: ExitStack) -> None:
        named = {"half-wave": self._rig.half_wave, "quarter-wave": self._rig.quarter_wave}
        places = {plate: _port_and_address(place) for plate, place in named.items() if place}
        if len(set(places.values())) < len(places):
            raise UsageError("Both plates name one mount. On a shared bus, give PORT@0 and PORT@1.")
        ports = {port for port, _ in places.values()}
        links = {port: devices.enter_context(open_link(port)) for port in ports}
        for plate, (port, address) in places.items():
            mount = self._mounts[plate] = RotationMount(links[port], address)
            self.identities[plate] = mount.identity
            mount.home()

    def _step_through_states(
        self, read_pax: Callable[[], np.ndarray] | None, *, with_detectors: bool
    ) -> None:
        for azimuth_deg, ellipticity_deg in STATES_DEG:
            self._turn_plates({"half-wave": (azimuth_deg - ellipticity_deg) / 2, "quarter-wave": azimuth_deg})
            if read_pax:
                self._stokes_w.append(read_pax())
            if with_detectors:
                self.detectors_v.append(self._read_detectors())
            self._steps_done += 1
            self._progress(self._steps_done, len(STATES_DEG) * (1 + self._rig.swap))

    def _turn_plates(self, angles_deg: dict[str, float]) -> None:
        for plate, mount in self._mounts.items():
            mount.turn_to(angles_deg[plate])
        by_hand = [
            f"the {plate} plate to {angle % 180:.1f}°"
            for plate, angle in angles_deg.items()
            if plate not in self._mounts
        ]
        if by_hand:
            self._operator.instruct(f"Turn {' and '.join(by_hand)}.")

    def _read_detectors(self) -> np.ndarray:
        """The card is started afresh each time, so that no sample is from before the plates stopped."""
        settings = self._rig.digitiser
        with open_digitiser(settings) as card:
            self.identities["digitiser"] = card.identity
            means = []
            for _ in range(math.ceil(self._rig.seconds / settings.block_s)):
                counts = card.read()[:, :4]
                is_saturated = (counts.min(axis=0) <= card.clip_low) | (counts.max(axis=0) >= card.clip_high)
                if is_saturated.any():
                    raise PhoticError(
                        f"Detector {CHANNELS[is_saturated.argmax()]} is saturated. Attenuate the beam "
                        "further; do not lower the gain, because A holds only for the gains in use."
                    )
                means.append(counts.mean(axis=0))
            return np.mean(means, axis=0) * card.volts_per_count[:4] + card.offset_v[:4]
