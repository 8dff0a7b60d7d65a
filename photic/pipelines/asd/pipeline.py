"""The one path from an ASD journal to its streams."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np

from photic.calibration.asd.quantities import to_quantity
from photic.calibration.asd.radiometry import embedded_radiometry
from photic.errors import PhoticError
from photic.formats import record as daemon
from photic.formats.asd.binary import parse_binary
from photic.formats.asd.spectrum import QUANTITY_UNITS, Spectrum
from photic.formats.record import Record
from photic.formats.table import Schema, Table
from photic.pipelines.asd import records
from photic.pipelines.asd.reading import Reading
from photic.pipelines.asd.references import Bracket, Triplet, Triplets, Whites
from photic.pipelines.asd.rows import Rows, is_usable
from photic.pipelines.asd.saved import SavedFiles, file_reading
from photic.pipelines.asd.scans import ScanGatherer
from photic.pipelines.asd.settings import AsdSettings
from photic.pipelines.base import Pipeline, State, event

# The monotonic clock stands still while a laptop sleeps, which shows as UTC jumping ahead.
_SLEPT_NS = 30 * 10**9


class AsdPipeline(Pipeline[AsdSettings]):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._run = -1
        self._labels: dict[str, str] = {}
        self._scans = ScanGatherer()
        self._files = SavedFiles()
        self._whites = Whites()
        self._triplets = Triplets()

    def configure(self, settings: AsdSettings) -> None:
        self._rows, self._settings = Rows(settings), settings
        self._zone = ZoneInfo(settings.timezone) if settings.timezone else None
        self._whites.max_age_s = self._triplets.max_age_s = settings.max_white_age_s

    def schemas(self) -> Iterable[Schema]:
        """Until an instrument has answered, those of a full-range one."""
        identity = self._scans.identity
        return self._rows.schemas(identity.wavelengths_nm if identity else np.arange(350.0, 2501)).values()

    def feed(self, record: Record) -> Iterable[Table]:
        try:
            return list(self._dispatch(record))
        except PhoticError as error:
            reason = "bad_file" if record.kind == records.FILE else "bad_reply"
            return [event(record, reason, str(error), lost=1)]

    def _dispatch(self, record: Record) -> Iterator[Table]:
        now_s = record.monotonic_ns / 1e9
        match record.kind:
            case records.SPECTRUM:
                self._scans.add(record)
            case records.BEGIN:
                yield from self._close(record, is_whole=False)
                self._scans.begin(record, self._labels)
            case records.END:
                yield from self._close(record, is_whole=True)
            case daemon.PHASE if record.json()["phase"] in (daemon.CANCELLED, daemon.FAILED):
                # A quick command can fail while a measurement goes on.
                if record.json().get("sequence") not in ("label", "model"):
                    yield from self._close(record, is_whole=False)
            case records.RANGING:
                yield from self._void_dark_and_white(record)
            case records.LABELS:
                self._labels = record.json()
            case records.TRIGGER:
                if record.json().get("has_failed"):
                    yield from self._close(record, is_whole=False)
                yield event(record, "trigger", record.json()["outcome"])
            case records.FILE if not self._files.is_repeat(record):
                yield from self._take_file(record)
            case daemon.TICK:
                yield from self._add_to_triplets(self._files.close(now_s), now_s)
                yield from self._finals(self._whites.expire(now_s))
                yield from self._rrs(self._triplets.expire(now_s))
            case daemon.CONNECTED if "first_nm" in record.json():  # It may have been switched off meanwhile.
                yield from self._void_all(record)
                self._scans.connect(record.json())
            case daemon.GAP if record.json()["reason"] == "disconnected":
                yield from self._close(record, is_whole=False)
            case daemon.SETTINGS if record.run != self._run:
                self._run = record.run
                yield from self._void_all(record)
            case daemon.CLOCK_STEP if record.json()["step_ns"] > _SLEPT_NS:
                yield from self._finals(self._whites.replace(None))
                yield from self._rrs(self._triplets.void())
            case daemon.STOP:
                yield from self._void_all(record)

    def _void_dark_and_white(self, record: Record) -> Iterator[Table]:
        yield from self._close(record, is_whole=False)
        self._scans.dark = None
        yield from self._finals(self._whites.replace(None))

    def _void_all(self, record: Record) -> Iterator[Table]:
        yield from self._void_dark_and_white(record)
        yield from self._add_to_triplets(self._files.close(), record.monotonic_ns / 1e9)
        yield from self._rrs(self._triplets.void())

    def _close(self, record: Record, *, is_whole: bool) -> Iterator[Table]:
        if (reading := self._scans.close(self._settings, is_whole=is_whole)) is None:
            return
        now_s = record.monotonic_ns / 1e9
        reflectances = list(self._use_white(reading, now_s))
        yield self._rows.spectra(reading)
        if self._rows.radiometry and reading.view != "dark":
            yield self._rows.calibrated(reading, self._rows.radiometry)
        yield from reflectances
        if "no_white" in reading.flags:
            yield event(record, "no_white", "counts only: there is no valid dark and white reference", lost=1)
        if reading.view in records.WATER_VIEWS:
            yield from self._add_to_triplets(reading, now_s)

    def _use_white(self, reading: Reading, now_s: float) -> Iterator[Table]:
        """Renew the white reference, or divide by it, or else flag the reading."""
        if reading.view == "white":
            is_valid = is_usable(reading) and "incomplete" not in reading.flags
            yield from self._finals(self._whites.replace(reading if is_valid else None))
        elif reading.view == "target":
            has_light = not reading.flags & {"no_dark", "shutter_closed"}
            if has_light and (white := self._whites.add_target(reading, now_s)):
                yield self._rows.against_whites("reflectance_provisional", reading, white, None)
            else:
                reading.flags.add("no_white")

    def _take_file(self, record: Record) -> Iterator[Table]:
        name, _, content = record.payload.partition(b"\0")
        spectrum = parse_binary(content, name.decode(errors="replace"))
        reading, now_s = file_reading(spectrum, record, self._labels, self._zone), record.monotonic_ns / 1e9
        if reading.quantity not in QUANTITY_UNITS or math.isnan(reading.ranging.integration_ms):
            raise PhoticError(f"{spectrum.name} holds {spectrum.stored}, which Photic cannot use as saved.")
        yield from self._light_in_file(spectrum, reading)
        if spectrum.has_white:
            is_old = spectrum.reference_age_s > self._settings.max_white_age_s
            flags = {"one_white", "old_white"} if is_old else {"one_white"}
            relative, age_s = to_quantity(spectrum, "reflectance"), spectrum.reference_age_s
            yield self._rows.reflectance("reflectance", reading, relative, reading.counts_sd, flags, age_s)
        else:
            yield from self._use_white(reading, now_s)
        if reading.quantity == "counts":
            yield self._rows.spectra(reading)
        if reading.view in records.WATER_VIEWS and reading.quantity in ("counts", "radiance"):
            yield from self._add_to_triplets(self._files.add(reading, now_s), now_s)

    def _light_in_file(self, spectrum: Spectrum, reading: Reading) -> list[Table]:
        if reading.quantity in ("radiance", "irradiance"):
            return [self._rows.light(reading, reading.quantity, reading.counts)]
        radiometry = self._rows.radiometry
        if radiometry is None or radiometry.serial != spectrum.serial:
            try:
                radiometry = embedded_radiometry(spectrum)
            except PhoticError:  # Its counts and reference are whole, and need none of that.
                radiometry = None
        if radiometry is None or reading.quantity != "counts":
            return []
        return [self._rows.calibrated(reading, radiometry)]

    def _add_to_triplets(self, reading: Reading | None, now_s: float) -> Iterator[Table]:
        if reading:
            yield from self._rrs(self._triplets.add(reading, is_usable(reading), now_s))

    def _finals(self, brackets: Iterable[Bracket]) -> Iterator[Table]:
        return (self._rows.against_whites("reflectance", *bracket) for bracket in brackets)

    def _rrs(self, triplets: Iterable[Triplet]) -> Iterator[Table]:
        return (table for triplet in triplets for table in self._rows.rrs(*triplet))

    def state(self) -> State:
        parts = {name: part.state() for name, part in self._parts().items()}
        return {"version": 1, "run": self._run, "labels": self._labels, **parts}

    def restore(self, state: State) -> None:
        self._run, self._labels = state["run"], dict(state["labels"])
        for name, part in self._parts().items():
            part.restore(state[name])

    def _parts(self) -> dict[str, ScanGatherer | SavedFiles | Whites | Triplets]:
        return {
            "scans": self._scans,
            "files": self._files,
            "whites": self._whites,
            "triplets": self._triplets,
        }
