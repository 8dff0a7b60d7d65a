"""The steps of a measurement on a connected FieldSpec, for commands and the probe's trigger alike."""

import os
import subprocess
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from photic.drivers.fieldspec import FieldSpec
from photic.drivers.fieldspec_protocol import Refused, Scan, Setup, decode_scan
from photic.errors import PhoticError
from photic.formats.record import GAP, Payload
from photic.pipelines.asd import records
from photic.pipelines.asd.reading import is_dark, is_lit
from photic.pipelines.asd.settings import AsdSettings

_TRIES = 3
_AIM_TIMEOUT_S = 60.0


@dataclass
class Connection:
    """What lasts as long as the link. The pipeline judges references; this only refuses early."""

    device: FieldSpec
    is_ranged: bool = False
    dark_at_s: float = -float("inf")
    white_at_s: float = -float("inf")


@dataclass(frozen=True)
class Measuring:
    connection: Connection
    settings: AsdSettings
    record: Callable[[str, Payload], None]
    pause: Callable[[float], None]
    """Sleeps, or raises to cancel."""

    def change_ranging(self, **details: Any) -> FieldSpec:
        """Void the references first, since a command that fails may still have taken effect."""
        self.record(records.RANGING, details)
        self.connection.dark_at_s = self.connection.white_at_s = -float("inf")
        return self.connection.device

    def optimise(self) -> Setup:
        setup = self.change_ranging(optimise=True).optimise()
        self.connection.is_ranged = True
        return setup

    def dark(self) -> Scan:
        device, has_shutter = self.connection.device, self.settings.shutter
        self.connection.dark_at_s = -float("inf")
        try:
            if has_shutter:
                device.set_shutter(is_closed=True)
            (scan,) = self._take("dark", 1, self.settings.reference_scans)
        finally:
            if has_shutter:
                self._open_shutter()
        if not is_dark(scan, device.identity):
            remedy = "If it has no shutter, set shutter = false" if has_shutter else "Cap the fibre"
            raise PhoticError(f"Light reached the detector, so this is no dark. {remedy}, and try again.")
        self.connection.dark_at_s = time.monotonic()
        return scan

    def _open_shutter(self) -> None:
        device = self.connection.device
        if not device.failure:  # Otherwise the next connection opens it.
            try:
                device.set_shutter(is_closed=False)
            except Refused as error:
                device.failure = str(error)
                raise

    def _renew_dark(self, share_of_limit: float) -> None:
        age_s, limit_s = time.monotonic() - self.connection.dark_at_s, self.settings.max_dark_age_s
        if self.settings.shutter and age_s > share_of_limit * limit_s:
            self.dark()
        elif not self.settings.shutter and age_s > limit_s:
            raise PhoticError("There is no valid dark. Cap the fibre, send 'dark', and try again.")

    def white(self, *, optimise: bool | None) -> Scan:
        """Left to itself, it optimises if the instrument never was, or if the panel saturates it."""
        may_optimise = optimise is None and self.settings.shutter
        self.aim("white")
        if optimise or (may_optimise and not self.connection.is_ranged):
            self.optimise()
        self.connection.white_at_s = -float("inf")
        self._renew_dark(0)
        started_s = time.monotonic()
        (scan,) = self._take("white", 1, self.settings.reference_scans)
        is_usable = not scan.is_saturated and is_lit(scan, self.connection.device.identity)
        if not is_usable and may_optimise:
            return self.white(optimise=True)
        if not is_usable:
            problem = "saturates the detector" if scan.is_saturated else "is too dim"
            raise PhoticError(f"The panel {problem}, so there is no white reference. Send 'optimise'.")
        self.connection.white_at_s = started_s
        return scan

    def has_white(self) -> bool:
        return time.monotonic() - self.connection.white_at_s <= self.settings.max_white_age_s

    def view(self, view: str, spectra: int, scans: int, **request: Any) -> None:
        self._renew_dark(0.5)
        self._take(view, spectra, scans, **request)

    def _take(self, view: str, spectra: int, scans: int, **request: Any) -> list[Scan]:
        self.record(records.BEGIN, {"view": view, "spectra": spectra, "scans": scans, **request})
        taken = []
        for _ in range(spectra):
            reply = self._acquire(scans)
            self.record(records.SPECTRUM, reply)
            taken.append(decode_scan(reply))
        self.record(records.END, {})
        return taken

    def _acquire(self, scans: int) -> bytes:
        for _ in range(_TRIES - 1):
            self.pause(0)
            try:
                return self.connection.device.acquire(scans)
            except Refused as error:
                self.record(GAP, {"reason": "error_status", "count": 1, "detail": str(error)})
        return self.connection.device.acquire(scans)

    def aim(self, view: str, labels: Mapping[str, str] | None = None) -> None:
        """Labels go by the environment, where no shell or option parser reads them."""
        if not self.settings.aim:
            return
        given = {**dict.fromkeys(records.LABEL_NAMES, ""), **(labels or {}), "view": view}
        environment = os.environ | {f"PHOTIC_{name.upper()}": text for name, text in given.items()}
        deadline_s = time.monotonic() + _AIM_TIMEOUT_S
        with subprocess.Popen(self.settings.aim, env=environment, stdin=subprocess.DEVNULL) as program:
            try:
                while program.poll() is None and time.monotonic() < deadline_s:
                    self.pause(0.01)
            finally:
                program.kill()
        if program.returncode:
            raise PhoticError(
                f"{self.settings.aim[0]} did not turn the fibre to the {view}: it failed or hung."
            )
