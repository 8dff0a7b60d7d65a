"""Readings, with their references, as rows of the streams."""

import math
from typing import Any

import numpy as np

from photic.calibration.asd.arithmetic import ratio
from photic.calibration.asd.radiometry import Radiometry
from photic.calibration.asd.water import Rrs, remote_sensing_reflectance, rrs_channels
from photic.calibration.asd.white import interpolate_white
from photic.calibration.panel import load_panel
from photic.dsp.splice import correct_splices
from photic.errors import PhoticError
from photic.formats.table import Schema, Table
from photic.models.species import load_species
from photic.pipelines.asd.reading import Reading
from photic.pipelines.asd.records import LABEL_NAMES, VIEWS
from photic.pipelines.asd.settings import AsdSettings
from photic.pipelines.asd.streams import HEALTH_FLAGS, flag_bits, live_schemas

_LIGHT_CHANGE = 0.05
_INHERITED = {"cooler_alarm", "dropped_saturated", "light_changed"}
_UNUSABLE = {"saturated", "no_dark", "shutter_closed", "too_dim"}


def is_usable(reading: Reading) -> bool:
    return not reading.flags & _UNUSABLE


class Rows:
    """Holds the calibrations and the model of one set of settings."""

    def __init__(self, settings: AsdSettings) -> None:
        self._settings = settings
        self._panel = load_panel(settings.panel) if settings.panel else None
        self._plaque = load_panel(settings.plaque) if settings.plaque else None
        files = settings.radiometry
        self.radiometry = Radiometry.from_files(files.response, files.lamp, files.base) if files else None
        self._model = load_species(settings.model) if settings.model else None
        if self._model:
            self._model.check_use(simulated=settings.simulated)
        self._attrs = {
            "simulated": str(settings.simulated).lower(),
            "splice": settings.splice,
            "reflectance": "absolute" if self._panel else "relative to the panel",
            "rrs_offset": settings.water.offset,
            **({"model": self._model.id} if self._model else {}),
        }
        self._schemas: dict[bytes, dict[str, Schema]] = {}

    def schemas(self, grid_nm: np.ndarray) -> dict[str, Schema]:
        if (key := grid_nm.tobytes()) not in self._schemas:
            self._schemas[key] = live_schemas(grid_nm.tolist(), bool(self._model), self._attrs)
        return self._schemas[key]

    def _row(
        self, stream: str, reading: Reading, grid_nm: np.ndarray, flags: set[str], **values: Any
    ) -> Table:
        with np.errstate(over="ignore"):
            return Table.of_row(
                self.schemas(grid_nm)[stream],
                time=reading.utc_ns,
                measurement=reading.number,
                **{name: reading.labels.get(name, "") for name in LABEL_NAMES},
                file=reading.file,
                latitude=reading.latitude,
                longitude=reading.longitude,
                n_spectra=reading.spectra,
                flags=flag_bits(reading.flags | flags),
                **values,
            )

    def spectra(self, reading: Reading) -> Table:
        return self._row(
            "spectra",
            reading,
            reading.wavelengths_nm,
            set(),
            view=VIEWS.index(reading.view),
            drift=reading.drift,
            dark_drift=reading.dark_drift,
            counts=reading.counts,
            **{flag: np.nan if reading.view == "dark" else flag in reading.flags for flag in HEALTH_FLAGS},
            **reading.ranging._asdict(),
        )

    def calibrated(self, reading: Reading, radiometry: Radiometry) -> Table:
        values = radiometry.apply(reading.counts, reading.wavelengths_nm, reading.ranging, reading.joins_nm)
        return self.light(reading, radiometry.quantity, values)

    def light(self, reading: Reading, quantity: str, values: np.ndarray) -> Table:
        """A row of `radiance` or `irradiance`."""
        flags = self._splice(values := values.copy(), reading)
        view = VIEWS.index(reading.view)
        return self._row(quantity, reading, reading.wavelengths_nm, flags, view=view, **{quantity: values})

    def _splice(self, values: np.ndarray, reading: Reading) -> set[str]:
        joins_nm, method = reading.joins_nm, self._settings.splice
        is_skipped = joins_nm and correct_splices(values[None], reading.wavelengths_nm, joins_nm, method)[0]
        return {"splice_skipped"} if is_skipped else set()

    def against_whites(self, stream: str, target: Reading, before: Reading, after: Reading | None) -> Table:
        white, change, since_s = before.counts, math.nan, target.clock_s - before.clock_s
        flags = before.flags & _INHERITED
        if after is None:
            flags.add("one_white")
        else:
            white = interpolate_white(before.counts, after.counts, since_s, after.clock_s - target.clock_s)
            brightest = np.argsort(np.nan_to_num(before.counts))[len(white) // 2 :]
            change = float(np.median(ratio(after.counts, before.counts)[brightest]))
            flags |= after.flags & _INHERITED
            if abs(change - 1) > _LIGHT_CHANGE:
                flags.add("light_changed")
        relative, spread = ratio(target.counts, white), ratio(target.counts_sd, np.abs(white))
        return self.reflectance(stream, target, relative, spread, flags, since_s, change)

    def reflectance(
        self,
        stream: str,
        target: Reading,
        relative: np.ndarray,
        spread: np.ndarray,
        flags: set[str],
        white_age_s: float,
        white_change: float = math.nan,
    ) -> Table:
        grid_nm = target.wavelengths_nm
        certified = self._panel.at(grid_nm) if self._panel else 1.0
        reflectance = relative * certified
        flags = flags | self._splice(reflectance, target)
        label, probability, is_unfamiliar = self._classify(target, reflectance)
        return self._row(
            stream,
            target,
            grid_nm,
            flags | ({"unfamiliar"} if is_unfamiliar else set()),
            white_age_s=white_age_s,
            white_change=white_change,
            label=label,
            probability=probability,
            reflectance=reflectance,
            reflectance_sd=spread * certified,
        )

    def _classify(self, target: Reading, reflectance: np.ndarray) -> tuple[str, float, bool]:
        if self._model is None or not is_usable(target):
            return "", math.nan, False
        try:
            labels, probabilities, unfamiliar = self._model.classify(target.wavelengths_nm, reflectance[None])
        except PhoticError:  # This instrument lacks one of the model's bands.
            return "", math.nan, True
        return str(labels[0]), float(probabilities[0]), bool(unfamiliar[0])

    def rrs(self, water: Reading, sky: Reading | None, plaque: Reading | None) -> list[Table]:
        """Without both references, or the plaque's reflectance, the row is NaN, and says why."""
        is_kept = rrs_channels(water.wavelengths_nm)
        grid_nm, settings = water.wavelengths_nm[is_kept], self._settings.water
        found, age_s = Rrs(np.full(len(grid_nm), np.nan), math.nan, math.nan, is_water=True), math.nan
        flags: set[str] = set()
        if not (sky and plaque and self._plaque):
            flags.add("no_sky_or_plaque")
        elif is_usable(water):
            if water.wind_m_s is not None:
                settings = settings.model_copy(update={"wind_m_s": water.wind_m_s, "rho": None})
            of_water, of_sky, of_plaque = (reading.signal[is_kept] for reading in (water, sky, plaque))
            certified = self._plaque.at(grid_nm)
            found = remote_sensing_reflectance(grid_nm, of_water, of_sky, of_plaque, certified, settings)
            age_s = max(abs(water.clock_s - other.clock_s) for other in (sky, plaque))
            flags |= (sky.flags | plaque.flags) & _INHERITED
        indices, index_flags = found.indices(grid_nm, settings.phycocyanin)
        surface = {"rho": found.rho, "offset": found.offset_per_sr, "reference_age_s": age_s}
        return [
            self._row(stream, water, grid_nm, flags | index_flags, rrs=found.per_sr, **surface, **indices)
            for stream in ("rrs", "indices")
        ]
