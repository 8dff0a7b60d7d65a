"""Gather a FieldSpec's replies into dark-corrected readings."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from itertools import takewhile
from typing import Any

import numpy as np

from photic.calibration.asd.arithmetic import mean_and_sd
from photic.drivers.fieldspec import Identity
from photic.drivers.fieldspec_protocol import Scan, decode_scan
from photic.formats.record import Record
from photic.pipelines.asd.reading import Reading, dark_corrected, is_dark, is_lit
from photic.pipelines.asd.records import WATER_VIEWS
from photic.pipelines.asd.settings import AsdSettings


class ScanGatherer:
    def __init__(self) -> None:
        self.identity: Identity | None = None
        self.dark: Reading | None = None
        self._open: dict[str, Any] | None = None

    def connect(self, details: Mapping[str, Any]) -> None:
        self.identity = Identity(**{field.name: details[field.name] for field in fields(Identity)})

    def begin(self, record: Record, labels: Mapping[str, str]) -> None:
        request = record.json()
        self._open = {
            "view": request["view"],
            "labels": {**labels, **{name: text for name, text in request.get("labels", {}).items() if text}},
            "wind_m_s": request.get("wind_m_s"),
            "number": record.seq,
            "utc_ns": record.utc_ns,
            "first_ns": record.monotonic_ns,
            "last_ns": record.monotonic_ns,
            "replies": [],
        }

    def add(self, record: Record) -> None:
        if self._open:
            self._open["replies"].append(record.payload)
            self._open["last_ns"] = record.monotonic_ns

    def close(self, settings: AsdSettings, *, is_whole: bool) -> Reading | None:
        """The reading, dated at its middle, if any spectrum came."""
        opened, self._open = self._open, None
        if not (opened and opened["replies"] and self.identity):
            return None
        every_scan = [decode_scan(reply) for reply in opened["replies"]]
        scans = list(takewhile(lambda scan: scan.setup == every_scan[0].setup, every_scan))
        flags = set() if is_whole and len(scans) == len(every_scan) else {"incomplete"}
        if opened["view"] in WATER_VIEWS and 0 < sum(scan.is_saturated for scan in scans) < len(scans):
            scans = [scan for scan in scans if not scan.is_saturated]  # Sun glint.
            flags.add("dropped_saturated")
        half_ns = (opened["last_ns"] - opened["first_ns"]) // 2
        clock_s = (opened["first_ns"] + half_ns) / 1e9
        wavelengths_nm, dark = self.identity.wavelengths_nm, self.dark
        if not dark or dark.setup != scans[0].setup or clock_s - dark.clock_s > settings.max_dark_age_s:
            dark = None
        if opened["view"] == "dark":
            counts, dark = np.array([scan.counts[: len(wavelengths_nm)] for scan in scans]), None
        else:
            counts = dark_corrected(scans, self.identity, dark, -1 if settings.drift == "subtract" else 1)
        reading = Reading(
            opened["view"],
            opened["number"],
            opened["utc_ns"] + half_ns,
            clock_s,
            wavelengths_nm,
            self.identity.joins_nm,
            tuple(scans[0].setup),
            *mean_and_sd(counts),
            spectra=len(scans),
            drift=float(np.mean([scan.drift for scan in scans])),
            dark_drift=dark.drift if dark else np.nan,
            flags=flags | _flags(opened["view"], scans, self.identity, has_dark=dark is not None),
            labels=opened["labels"],
            wind_m_s=opened["wind_m_s"],
        )
        if reading.view == "dark":
            self.dark = None if reading.flags & {"not_dark", "incomplete"} else reading
        return reading

    def state(self) -> dict[str, Any]:
        return {
            "identity": self.identity and asdict(self.identity),
            "dark": self.dark and self.dark.state(),
            "open": self._open and {**self._open, "replies": list(self._open["replies"])},
        }

    def restore(self, state: Mapping[str, Any]) -> None:
        self.identity = state["identity"] and Identity(**state["identity"])
        self.dark = state["dark"] and Reading.from_state(state["dark"])
        self._open = state["open"] and {**state["open"], "replies": list(state["open"]["replies"])}


def _flags(view: str, scans: list[Scan], identity: Identity, *, has_dark: bool) -> set[str]:
    if view == "dark":  # The SWIR detectors have no shutter, and their saturation is no matter here.
        conditions = {"not_dark": not all(is_dark(scan, identity) for scan in scans)}
    else:
        conditions = {
            "saturated": any(scan.is_saturated for scan in scans),
            "no_dark": not has_dark,
            "shutter_closed": any(scan.is_shutter_closed for scan in scans),
            "too_dim": view in ("white", "plaque") and not all(is_lit(scan, identity) for scan in scans),
        }
    conditions["cooler_alarm"] = any(scan.has_cooler_alarm for scan in scans)
    return {flag for flag, holds in conditions.items() if holds}
