"""`photic asd rrs`: remote-sensing reflectance and the bloom indices, from files."""

from collections.abc import Mapping
from datetime import tzinfo
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from photic.calibration.asd.quantities import stored_quantity
from photic.calibration.asd.radiometry import counts_scale, measured_quantity
from photic.calibration.asd.water import (
    WaterSettings,
    remote_sensing_reflectance,
    rrs_channels,
)
from photic.calibration.asd.white import MAX_WHITE_AGE_S
from photic.calibration.panel import Panel, load_panel
from photic.errors import PhoticError, UsageError, describe
from photic.formats.asd.files import read_each
from photic.formats.asd.spectrum import Spectrum
from photic.formats.paths import Paths, as_paths
from photic.formats.table import Column, Schema, Table, concatenate
from photic.instruments.asd.archive import seabass_writers
from photic.instruments.asd.outcome import Destinations, Outcome, find_zone, nothing_left, time_column
from photic.instruments.asd.stations import Station, check_station, find_stations, station_folders
from photic.pipelines.asd import streams
from photic.progress import Progress, no_progress

_LIGHT_CHANGE = 0.1


class _Measured(NamedTuple):
    middle: Spectrum
    """The water spectrum that dates and places the station."""
    wavelengths_nm: np.ndarray
    values: dict[str, Any]


def rrs(
    folders: Paths,
    output: str | Path | None = None,
    *,
    panel: str | Path | float,
    water: str | None = None,
    sky: str | None = None,
    plaque: str | None = None,
    settings: WaterSettings | None = None,
    timezone: str | None = None,
    plot: str | Path | None = None,
    metadata: str | Path | None = None,
    progress: Progress = no_progress,
) -> Outcome:
    """One row for each station: a folder of plaque, water and sky spectra, at any depth in `folders`.

    `panel` is the plaque's certificate, or its reflectance. `water`, `sky` and `plaque` pick
    files, as in "11-20" or "sky*"; without them a list in the folder, or the files' names, must.
    `metadata` holds the header of a SeaBASS output.
    """
    selections = {view: text for view, text in (("water", water), ("sky", sky), ("plaque", plaque)) if text}
    if len(selections) not in (0, 3):
        raise UsageError("Give all of --water, --sky and --plaque, or none.")
    settings, certificate, zone = settings or WaterSettings(), load_panel(panel), find_zone(timezone)
    failures: list[str] = []
    stations = _stations(folders, selections, failures)
    inputs = [path for station in stations for files in station.files.values() for path in files]
    inputs += [station.role_list for station in stations if station.role_list]
    destinations = Destinations(output, plot, [*inputs, panel, metadata], [".sb"])
    measured = []
    for done, station in enumerate(stations, 1):
        try:
            measured.append(_measure(station, certificate, settings, failures))
        except PhoticError as error:
            failures.append(f"{station.name}: {error}")
        progress(done, len(stations))
    if not measured:
        raise nothing_left(failures, "There is no folder of ASD spectra there.")
    notes: list[str] = []
    table = _table(measured, zone, {"panel": certificate.name, "rrs_offset": settings.offset}, notes)
    destinations.write(table, "rrs", seabass_writers(metadata, notes.append))
    return Outcome(table, failures, notes)


def _stations(folders: Paths, selections: Mapping[str, str], failures: list[str]) -> list[Station]:
    stations = []
    for top in as_paths(folders):
        try:
            found = list(station_folders(top))
            if not found:
                failures.append(f"{top} holds no ASD spectra.")
        except OSError as error:
            found = []
            failures.append(describe(error))
        for folder in found:
            try:
                stations += find_stations(folder, selections)
            except (PhoticError, OSError) as error:
                failures.append(describe(error))
    return stations


def _read_view(view: str, files: list[Path], failures: list[str], flags: set[str]) -> list[Spectrum]:
    spectra, failed = read_each(files)
    failures += failed
    flags.update(["incomplete"] * bool(failed))
    kept = [spectrum for spectrum in spectra if not spectrum.is_saturated]
    if not kept:
        raise PhoticError(f"every {view} spectrum is {'saturated' if spectra else 'unreadable'}.")
    flags.update(["dropped_saturated"] * (len(kept) < len(spectra)), *(spectrum.alarms for spectrum in kept))
    return kept


def _signal(spectrum: Spectrum, first: Spectrum) -> np.ndarray:
    """In proportion to radiance. Counts are divided by their integration time, and radiance never is."""
    kind, first_kind = (stored_quantity(each) or "radiance" for each in (spectrum, first))
    if kind not in ("counts", "radiance") or measured_quantity(spectrum) != "radiance":
        raise PhoticError(f"{spectrum.name} is neither radiance nor the counts of a radiance fore-optic.")
    has_other_optics = (spectrum.serial, spectrum.fore_optic_deg) != (first.serial, first.fore_optic_deg)
    has_same_grid = np.array_equal(spectrum.wavelengths_nm, first.wavelengths_nm)
    if kind != first_kind or (kind == "counts" and has_other_optics) or not has_same_grid:
        raise PhoticError(f"{spectrum.name} and {first.name} differ in quantity, optics or wavelengths.")
    if kind == "radiance":
        return spectrum.values
    if np.isnan(spectrum.ranging.integration_ms):
        raise PhoticError(f"{spectrum.name} holds counts, but not their integration time.")
    return spectrum.values * counts_scale(spectrum.wavelengths_nm, spectrum.ranging, spectrum.joins_nm)


def _measure(station: Station, certificate: Panel, settings: WaterSettings, failures: list[str]) -> _Measured:
    check_station(station)
    flags: set[str] = set()
    views = {view: _read_view(view, files, failures, flags) for view, files in station.files.items()}
    middle = views["water"][len(views["water"]) // 2]
    is_kept = rrs_channels(middle.wavelengths_nm)
    grid_nm = middle.wavelengths_nm[is_kept]
    with np.errstate(all="ignore"):
        signals = {
            view: np.array([_signal(s, middle)[is_kept] for s in each]) for view, each in views.items()
        }
        water, sky, plaque = (signals[view].mean(axis=0) for view in ("water", "sky", "plaque"))
        brightness = signals["plaque"].sum(axis=1)
        if brightness.std() > _LIGHT_CHANGE * brightness.mean():
            flags.add("light_changed")
    found = remote_sensing_reflectance(grid_nm, water, sky, plaque, certificate.at(grid_nm), settings)
    indices, index_flags = found.indices(grid_nm, settings.phycocyanin)
    age_s = np.max([abs(np.mean([s.saved_s for s in each]) - middle.saved_s) for each in views.values()])
    if age_s > MAX_WHITE_AGE_S:
        flags.add("old_white")
    values = {
        "station": station.name.encode(errors="replace").decode(),
        "latitude": middle.latitude,
        "longitude": middle.longitude,
        "n_spectra": len(views["water"]),
        **indices,
        "rho": found.rho,
        "offset": found.offset_per_sr,
        "reference_age_s": age_s,
        "flags": streams.flag_bits(flags | index_flags),
        "rrs": found.per_sr,
    }
    return _Measured(middle, grid_nm, values)


def _table(measured: list[_Measured], zone: tzinfo | None, attrs: dict[str, str], notes: list[str]) -> Table:
    time, times_ns = time_column([each.middle for each in measured], zone, notes)
    scalars = (Column("station", "str"), time, *streams.POSITION, streams.SPECTRA_COUNT, *streams.RRS_SCALARS)
    schemas: dict[bytes, Schema] = {}
    rows = []
    for (middle, grid_nm, values), time_ns in zip(measured, times_ns, strict=True):
        if (key := grid_nm.tobytes()) not in schemas:
            schemas[key] = Schema(
                "rrs", (*scalars, streams.spectrum_column("rrs", grid_nm.tolist())), attrs=attrs
            )
        if middle.is_offset_guessed and zone is None:
            values["flags"] |= streams.flag_bits(["time_guessed"])
        rows.append(Table.of_row(schemas[key], time=time_ns, **values))
    return concatenate(rows)
