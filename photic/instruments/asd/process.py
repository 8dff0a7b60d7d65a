"""`photic asd process`: saved spectra to one table."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from datetime import tzinfo
from pathlib import Path
from typing import Any

import numpy as np

from photic.calibration.asd.bands import parse_bands
from photic.calibration.asd.radiometry import CalibrationFolder
from photic.calibration.asd.white import MAX_WHITE_AGE_S
from photic.calibration.panel import load_panel
from photic.dsp.splice import Splice
from photic.errors import UsageError, check_choice
from photic.formats.asd.files import find_files, is_copy, read_each, short_names
from photic.formats.asd.selection import FileIndex, file_key
from photic.formats.asd.spectrum import QUANTITY_UNITS
from photic.formats.paths import Paths
from photic.formats.table import LOCAL_TIME, Column, Schema, Table
from photic.instruments.asd.converting import Converted, Recipe, convert_files
from photic.instruments.asd.outcome import Destinations, Outcome, as_ns, find_zone, nothing_left, time_column
from photic.instruments.asd.replicates import average_replicates
from photic.instruments.asd.separate_whites import SeparateWhites
from photic.pipelines.asd import streams
from photic.pipelines.asd.records import LABEL_NAMES
from photic.progress import Progress, no_progress

_FLAG_NOTES = {
    "saturated": "are saturated",
    "cooler_alarm": "were taken with a cooler alarm",
    "no_dark": "had no dark subtracted",
    "old_white": "have an old white reference",
    "splice_skipped": "have a join left as it was, being unknown, noisy or too large",
    "time_guessed": "have a zone guessed from the time of their dark; --timezone settles it",
    "quantity_assumed": "are exports, taken to be reflectance; --quantity settles it",
}


def process(
    inputs: Paths,
    output: str | Path | None = None,
    *,
    quantity: str | None = None,
    splice: Splice = "parabolic",
    panel: str | Path | float | None = None,
    calibration: str | Path | None = None,
    white: str | None = None,
    max_white_age_s: float = MAX_WHITE_AGE_S,
    bands: str | Path | int | None = None,
    labels: str | Path | None = None,
    average: bool = False,
    timezone: str | None = None,
    plot: str | Path | None = None,
    progress: Progress = no_progress,
) -> Outcome:
    """Read ASD files, ViewSpec exports and folders of them into one table, a row for each spectrum.

    `quantity` is reflectance (the default), radiance, irradiance or counts. `panel` is a
    certificate, a number, or "embedded". `calibration` is a folder of the instrument's own files.
    `white` picks the files that are readings of the panel, as in "1-5,41-45" or "white*".
    A file that cannot be read is named in `failures`, and the others are processed.
    """
    paths, zone = find_files(inputs), find_zone(timezone)
    destinations = Destinations(output, plot, [*paths, panel, bands, labels])
    recipe = _recipe(quantity, splice, panel, calibration, bands, white, max_white_age_s)
    failures: list[str] = []
    if white:
        paths, white_paths = _split_off_whites(paths, white)
        whites, failures = read_each(white_paths)
        targets = (target for path in paths for target in read_each([path])[0])
        recipe = replace(recipe, whites=SeparateWhites(whites, targets, max_white_age_s))
    converted = convert_files(paths, recipe, failures, progress)
    if converted is None:
        raise nothing_left(failures, "There is no ASD spectrum or ViewSpec export there.")
    names, notes = [spectrum.name for spectrum in converted.spectra], list[str]()
    joined = _read_labels(Path(labels), names, notes) if labels else {}
    table = _table(converted, recipe, joined, zone, notes)
    for flag, meaning in _FLAG_NOTES.items():
        if count := np.count_nonzero(table.flagged(flag)):
            notes.append(f"{count} of {len(table)} spectra {meaning} (flag {flag}).")
    if average:
        keys, originals = _replicate_keys(names, joined), np.flatnonzero(~is_copy(names))
        if copies := len(names) - len(originals):
            notes.append(f"{copies} files are ViewSpec's copies of others here, and do not count twice.")
            table, keys = table.take(originals), [keys[row] for row in originals]
        table = average_replicates(table, recipe.quantity, keys)
    destinations.write(table, recipe.quantity)
    return Outcome(table, failures, notes)


def _recipe(
    quantity: str | None,
    splice: Splice,
    panel: str | Path | float | None,
    calibration: str | Path | None,
    bands: str | Path | int | None,
    white: str | None,
    max_white_age_s: float,
) -> Recipe:
    wanted = quantity or "reflectance"
    check_choice("quantity", wanted, QUANTITY_UNITS)
    check_choice("splice", splice, Splice)
    if (panel is not None or white) and wanted != "reflectance":
        raise UsageError(f"--panel and --white make reflectance, and do not apply to {wanted}.")
    return Recipe(
        wanted,
        quantity is not None,
        "none" if wanted == "counts" else splice,  # Each detector has counts of its own scale.
        None if panel in (None, "embedded") else load_panel(panel),
        panel == "embedded",
        CalibrationFolder(Path(calibration)) if calibration else None,
        None if bands is None else parse_bands(bands),
        max_white_age_s=max_white_age_s,
    )


def _split_off_whites(paths: list[Path], selection: str) -> tuple[list[Path], list[Path]]:
    """The targets' files, and the panel's."""
    chosen = set(FileIndex([str(path) for path in paths]).select(selection))
    if not chosen or len(chosen) == len(paths):
        raise UsageError(f"--white '{selection}' picks {'all' if chosen else 'none'} of the files.")
    targets = [path for position, path in enumerate(paths) if position not in chosen]
    return targets, [paths[position] for position in sorted(chosen)]


def _read_labels(path: Path, names: list[str], notes: list[str]) -> dict[str, np.ndarray]:
    from photic.formats.asd.labels import read_labels

    labels = read_labels(path, names)
    if labels and len(bare := np.flatnonzero(np.all([values == "" for values in labels.values()], axis=0))):
        notes.append(f"{path.name} does not label {len(bare)} spectra, such as {Path(names[bare[0]]).name}.")
    return labels


def _replicate_keys(names: Sequence[str], labels: dict[str, np.ndarray]) -> list[Hashable]:
    """By labels, where an unlabelled file stands alone; with no labels, by the name before the number."""
    if not labels:
        return [file_key(name)[:2] for name in names]
    columns = [labels[name] for name in LABEL_NAMES if name in labels] or list(labels.values())
    return [key if any(key) else row for row, key in enumerate(zip(*columns, strict=True))]


def _table(
    converted: Converted, recipe: Recipe, labels: dict[str, np.ndarray], zone: tzinfo | None, notes: list[str]
) -> Table:
    spectra = converted.spectra
    time, times_ns = time_column(spectra, zone, notes)
    is_guessed = np.array([spectrum.is_offset_guessed and zone is None for spectrum in spectra])
    measured: dict[Column, Any] = {
        streams.POSITION[0]: [spectrum.latitude for spectrum in spectra],
        streams.POSITION[1]: [spectrum.longitude for spectrum in spectra],
        Column("altitude", units="m"): [spectrum.altitude_m for spectrum in spectra],
        replace(LOCAL_TIME, name="local_time"): as_ns([spectrum.saved_s for spectrum in spectra]),
        Column("serial", "i4"): [spectrum.serial for spectrum in spectra],
        **dict(zip(streams.RANGING, zip(*(s.ranging for s in spectra), strict=True), strict=True)),
        streams.WHITE_AGE: [spectrum.reference_age_s for spectrum in spectra],
        Column("comment", "str"): [spectrum.comment for spectrum in spectra],
        streams.FLAGS_COLUMN: converted.flags | is_guessed * streams.flag_bits(["time_guessed"]),
    }
    taken = {"file", "time", "wavelength", "n_spectra", *(column.name for column in measured)}
    columns = {
        Column("file", "str"): short_names([spectrum.name for spectrum in spectra]),
        time: times_ns,
        **measured,
        **{Column(_label_name(name, taken), "str"): values for name, values in labels.items()},
        streams.spectrum_column(recipe.quantity, converted.wavelengths_nm.tolist()): converted.values,
    }
    schema = Schema("spectra", tuple(columns), attrs=_provenance(recipe))
    return Table(schema, {column.name: values for column, values in columns.items()})


def _label_name(name: str, taken: set[str]) -> str:
    """A name that HDF5 accepts, and that no other column has."""
    name = re.sub(r"[/.\0]", "_", name)
    while name.casefold() in taken or name.casefold().startswith(tuple(QUANTITY_UNITS)):
        name = f"label_{name}"
    taken.add(name.casefold())
    return name


def _provenance(recipe: Recipe) -> dict[str, str]:
    attrs: dict[str, str] = {"splice": recipe.splice}
    if recipe.quantity == "reflectance":
        embedded = "embedded" if recipe.uses_embedded_panel else "none: relative to the panel"
        attrs["panel"] = recipe.panel.name if recipe.panel else embedded
    if recipe.bands:
        attrs["fwhm_nm"] = " ".join(f"{width:g}" for width in recipe.bands.fwhm_nm)
    return attrs
