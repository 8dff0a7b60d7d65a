"""File jobs that need no training: a_ph, Gaussian amplitudes, and size classes from HPLC."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from photic.errors import PhoticError
from photic.formats.paths import Paths, as_paths
from photic.formats.table import Axis, Column
from photic.instruments.pigments.results import Result, in_blocks
from photic.instruments.pigments.samples import Reading, read_samples
from photic.models.pigments import hplc, optics
from photic.models.pigments import split as splitting
from photic.models.pigments.choices import SplitMethod, Widths
from photic.models.pigments.estimates import FLAGS, Flag, explain_absence, input_flags, raise_flag
from photic.models.pigments.model import load_model
from photic.progress import Progress, no_progress


def split(
    table: Paths,
    output: str | Path | None = None,
    *,
    method: SplitMethod = "stacked",
    model: str | Path | None = None,
    reading: Reading | None = None,
    metadata: str | Path | None = None,
    progress: Progress = no_progress,
) -> Result:
    """Phytoplankton absorption out of a_t-w or a_p. `model` lends its fit to bricaud or stacked-refit."""
    reading = reading or Reading()
    samples = read_samples(table, reading, pigments=False)
    spectra = samples.spectra(reading.quantity, None if method == "gaussian" else "anw", "ap")
    regional = load_model(model).reconstruction if model else None
    is_published = model is None or method in ("stacked", "gaussian")
    layout = splitting.split(spectra.take(slice(0)), method, regional)
    axis = (Axis.of("wavelength", layout.aph.wavelengths_nm, "nm"),)
    columns = [Column("aph", "f4", "m-1", "phytoplankton absorption", axis)]
    rest = "ad" if spectra.quantity == "ap" else "adg"
    if method != "bricaud":
        columns.append(Column(rest, "f4", "m-1", "the rest: non-algal, and for a_t-w dissolved too", axis))
    if layout.solutions is not None:
        columns += [
            Column("aph_low", "f4", "m-1", "10th percentile of the solutions", axis),
            Column("aph_high", "f4", "m-1", "90th percentile of the solutions", axis),
            Column("solutions", "i4", description="how many pairs of band ratios met every constraint"),
        ]

    def work(rows: slice) -> dict[str, np.ndarray]:
        block = spectra.take(rows)
        found = splitting.split(block, method, regional)
        flags = input_flags(block, splitting.needed_bands(block, method))
        explain_absence(flags, np.isnan(found.aph.values).all(axis=1), Flag.NO_SPLIT)
        raise_flag(flags, slice(None if is_published else 0), Flag.PUBLISHED_COEFFICIENTS)
        ranges = {"aph_low": found.low, "aph_high": found.high, "solutions": found.solutions}
        arrays = {name: values for name, values in ranges.items() if values is not None}
        if method != "bricaud":
            arrays[rest] = block.values - found.aph.values
        return {"aph": found.aph.values, FLAGS.name: flags, **arrays}

    coefficients = (
        "published coefficients" if is_published else f"the coefficients of {Path(str(model)).name}"
    )
    how = f"the {method} split with {coefficients}, on {spectra}"
    result = Result.of("split", samples, (*columns, FLAGS), in_blocks(work, len(spectra), progress), how)
    return result.written(output, [*as_paths(table), *as_paths(model or ())], metadata)


def decompose(
    table: Paths,
    output: str | Path | None = None,
    *,
    widths: Widths = "paper",
    weighted: bool = False,
    reading: Reading | None = None,
    progress: Progress = no_progress,
) -> Result:
    """The 12 Gaussian amplitudes and the non-algal term. `weighted` uses the file's standard deviations."""
    reading = reading or Reading()
    samples = read_samples(table, reading, pigments=False, deviations=weighted)
    spectra = samples.spectra(reading.quantity, "aph", "ap")
    deviations = samples.absorption.get(f"{spectra.quantity}_sd")
    if weighted and deviations is None:
        raise PhoticError(f"{samples.source} has no standard deviations, such as {spectra.quantity}440_sd.")

    def work(rows: slice) -> dict[str, np.ndarray]:
        block = spectra.take(rows)
        found = optics.decompose(block, widths, deviations.take(rows) if deviations else None)
        return {
            "gaussian": found.amplitudes,
            "non_algal": found.non_algal,
            "residual": optics.fit_residual(block, found, widths),
            FLAGS.name: input_flags(block, optics.gaussian_grid(block)),
        }

    columns = (
        Column("gaussian", "f4", "m-1", "band amplitude", (Axis.of("peak", optics.GAUSSIAN_PEAKS_NM, "nm"),)),
        Column("non_algal", "f4", "m-1", "the exponential term at 400 nm"),
        Column("residual", "f4", "m-1", "mean absolute misfit from 440 to 705 nm"),
        FLAGS,
    )
    how = f"the {widths} band widths, on {spectra}{', unsmoothed' * (spectra.meter == 'acs')}"
    result = Result.of("gaussians", samples, columns, in_blocks(work, len(spectra), progress), how)
    return result.written(output, as_paths(table))


def from_hplc(
    table: Paths,
    output: str | Path | None = None,
    *,
    refit_weights: bool = False,
    reading: Reading | None = None,
    progress: Progress = no_progress,
) -> Result:
    """Size classes from each row's diagnostic pigments, and whether those agree with its chlorophyll."""
    samples = read_samples(table, reading)
    pigments = hplc.with_sums(samples.pigments)
    weights = hplc.fit_diagnostic_weights(pigments) if refit_weights else hplc.UITZ_WEIGHTS
    arrays = dict(zip(hplc.SIZES, hplc.diagnostic_sizes(pigments, weights).T, strict=True))
    hplc.check_same_units(pigments)
    arrays["doubtful"] = hplc.disagrees_with_chlorophyll(pigments)
    columns = (
        *(Column(name, "f8", hplc.CONCENTRATION_UNITS, meaning) for name, meaning in hplc.SIZES.items()),
        Column("doubtful", "u1", description="1 if the accessory pigments disagree with chlorophyll"),
    )
    terms = ", ".join(f"{weight:.2f} {name}" for weight, name in zip(weights, hplc.DIAGNOSTIC, strict=True))
    how = f"{'refitted' if refit_weights else 'published'} diagnostic weights: {terms}"
    progress(1, 1)
    result = Result.of("sizes", samples, columns, arrays, how)
    remarks = {
        "lack the pigments that are needed, and have no result": np.isnan(arrays["micro"]).sum(),
        "have accessory pigments that disagree with chlorophyll": arrays["doubtful"].sum(),
    }
    notes = [f"{count} of {samples.rows} rows {text}." for text, count in remarks.items() if count]
    return replace(result, notes=[*result.notes, *notes]).written(output, as_paths(table))
