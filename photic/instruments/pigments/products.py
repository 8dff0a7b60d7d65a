"""File jobs that need no training: a_ph, Gaussian amplitudes, and size classes from HPLC."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from photic.errors import PhoticError
from photic.formats.paths import Paths, as_paths
from photic.formats.table import Axis, Column
from photic.instruments.pigments.results import Files, Result, work_through
from photic.instruments.pigments.sample_files import read_in_parts, read_samples
from photic.instruments.pigments.samples import Reading, Samples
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
    reading, files = reading or Reading(), Files(as_paths(table), output, model, metadata)
    kinds = reading.kinds("ap") if method == "gaussian" else reading.kinds("anw", "ap")
    first, parts = read_in_parts(files.tables, reading, kinds)
    spectra = first.spectra(*kinds)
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
    columns.append(FLAGS)

    def work(samples: Samples) -> dict[str, np.ndarray]:
        block = samples.spectra(spectra.quantity)
        found = splitting.split(block, method, regional)
        flags = input_flags(block, splitting.needed_bands(block, method))
        explain_absence(flags, np.isnan(found.aph.values).all(axis=1), Flag.NO_SPLIT)
        raise_flag(flags, is_published, Flag.PUBLISHED_COEFFICIENTS)
        ranges = {"aph_low": found.low, "aph_high": found.high, "solutions": found.solutions}
        arrays = {name: values for name, values in ranges.items() if values is not None}
        if method != "bricaud":
            arrays[rest] = block.values - found.aph.values
        return {"aph": found.aph.values, FLAGS.name: flags, **arrays}

    coefficients = (
        f"the coefficients of {Path(model).name}" if model and not is_published else "published coefficients"
    )
    how = f"the {method} split with {coefficients}, on {spectra}"
    samples, arrays = work_through(parts, work, columns, files.tables, progress)
    return files.write(Result.of("split", samples, columns, arrays, how))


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
    reading, files = reading or Reading(), Files(as_paths(table), output, has_seabass_fields=False)
    kinds = reading.kinds("aph", "ap")
    first, parts = read_in_parts(files.tables, reading, kinds, deviations=weighted)
    spectra = first.spectra(*kinds)
    if weighted and f"{spectra.quantity}_sd" not in first.absorption:
        raise PhoticError(f"{first.source} has no standard deviations, such as {spectra.quantity}440_sd.")

    def work(samples: Samples) -> dict[str, np.ndarray]:
        block = samples.spectra(spectra.quantity)
        found = optics.decompose(block, widths, samples.absorption.get(f"{block.quantity}_sd"))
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
    samples, arrays = work_through(parts, work, columns, files.tables, progress)
    return files.write(Result.of("gaussians", samples, columns, arrays, how))


def from_hplc(
    table: Paths,
    output: str | Path | None = None,
    *,
    refit_weights: bool = False,
    reading: Reading | None = None,
    progress: Progress = no_progress,
) -> Result:
    """Size classes from each row's diagnostic pigments, and whether those agree with its chlorophyll."""
    files = Files(as_paths(table), output)
    samples = read_samples(files.tables, reading)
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
    return files.write(replace(result, notes=[*result.notes, *notes]))
