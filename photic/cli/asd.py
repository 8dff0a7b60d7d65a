"""`photic asd`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from photic.cli.campaign import is_campaign, run_campaign
from photic.cli.console import Output, Scheduler, command_group, note, print_table, progress_bar
from photic.cli.option_groups import with_option_groups
from photic.cli.options import Metadata, comma_list, option, output_option
from photic.errors import UsageError

if TYPE_CHECKING:
    from photic.formats.table import Table
    from photic.instruments.asd.band_study import BandStudy

app = command_group("The ASD spectroradiometer: files, band selection, species and bloom indices.")

_SHOWN_ROWS = 30
_BAND_SETS = "48, 95, a table of centre and fwhm, CENTRE/FWHM,... or FIRST:LAST:STEP/FWHM"


Spectra = Annotated[list[Path], typer.Argument(help="A table of reflectance, or ASD files and folders.")]
Plot = Annotated[Path | None, option("Also draw a picture: .png, .pdf or .svg.")]
Clock = Annotated[str | None, option("The zone of the clock that dated the files, such as Europe/Paris.")]
Labels = Annotated[
    Path | None, option("A table of species, site, patch and category, by file range or name.")
]
Constants = Annotated[
    list[str] | None,
    option(
        "Change a phycocyanin constant, as in specific_absorption=0.007.", "--constant", metavar="NAME=VALUE"
    ),
]


@dataclass(frozen=True)
class _SurveyOptions:
    labels: Labels = None
    class_column: Annotated[str, option("The column that holds the classes.")] = "species"
    classes: Annotated[str | None, option("Use only these classes.", metavar="A,B,...")] = None
    range_nm: Annotated[
        str, option("The wavelengths to choose among, in nm.", "--range", metavar="FIRST-LAST")
    ] = "415-1000"
    count: Annotated[int, option("How many bands each method chooses.")] = 8
    repeats: Annotated[int, option("Of five-fold cross-validation.")] = 10
    plot: Plot = None

    def keywords(self) -> dict[str, Any]:
        ends = re.fullmatch(r"\s*(\d+\.?\d*)\s*[-–:,]\s*(\d+\.?\d*)\s*(?:nm)?", self.range_nm)
        if ends is None:
            raise UsageError(f"--range is two wavelengths in nm, such as 415-1000, not '{self.range_nm}'.")
        return vars(self) | {
            "classes": comma_list(self.classes),
            "range_nm": (float(ends[1]), float(ends[2])),
        }


def _finish(notes: Sequence[str], failures: Sequence[str], done: str = "") -> None:
    for message in (*notes, *(f"photic: {failure}" for failure in failures)):
        note(message)
    if summary := " ".join([done, *[f"{len(failures)} failed."] * bool(failures)]).strip():
        note(summary)
    if failures:
        raise typer.Exit(1)


def _wrote(table: "Table", output: Path) -> str:
    return f"Wrote {len(table)} {'row' if len(table) == 1 else 'rows'} to {output}."


def _run_each(
    job: Callable[..., Any], inputs: list[Path], output: Path, scheduler: str | None, **options: Any
) -> None:
    if options.pop("plot", None):
        raise UsageError("--plot draws one picture, so it does not go with {name} or --scheduler.")
    run_campaign(job, inputs, output, scheduler, **options)


@app.command()
def process(
    files: Annotated[list[Path], typer.Argument(help="ASD files, ViewSpec exports, or folders of them.")],
    output: Output,
    quantity: Annotated[
        str | None, option("reflectance (the default), radiance, irradiance or counts.")
    ] = None,
    splice: Annotated[str, option("parabolic, multiplicative, additive or none.")] = "parabolic",
    panel: Annotated[str | None, option("The panel's certificate, a number, or 'embedded'.")] = None,
    calibration: Annotated[
        Path | None, option("The folder of the instrument's .raw, .ill and .ref files.")
    ] = None,
    white: Annotated[
        str | None, option("The files that are of the panel, as in 1-5,41-45 or 'white*'.")
    ] = None,
    max_white_age: Annotated[
        float, option("In seconds. An older reference is flagged; with --white, refused.")
    ] = 600,
    bands: Annotated[str | None, option(f"Resample to {_BAND_SETS}.")] = None,
    labels: Labels = None,
    average: Annotated[
        bool, option("One row for each patch, or for each series of files.", "--average")
    ] = False,
    timezone: Clock = None,
    plot: Plot = None,
    scheduler: Scheduler = None,
) -> None:
    """Turn saved spectra into one table, or with {name} in the output, one for each file or folder."""
    from photic.instruments.asd.process import process

    options: dict[str, Any] = {
        "quantity": quantity and quantity.lower(),
        "splice": splice.lower(),
        "panel": panel,
        "calibration": calibration,
        "white": white,
        "max_white_age_s": max_white_age,
        "bands": bands,
        "labels": labels,
        "average": average,
        "timezone": timezone,
        "plot": plot,
    }
    if is_campaign(output, scheduler):
        _run_each(process, files, output, scheduler, **options)
        return
    with progress_bar("Reading") as progress:
        outcome = process(files, output, progress=progress, **options)
    _finish(outcome.notes, outcome.failures, _wrote(outcome.table, output))


def _water_settings(constants: list[str] | None, **given: Any) -> Any:
    from photic.calibration.asd.water import WaterSettings
    from photic.settings import validate

    named = {name: value for name, _, value in (text.partition("=") for text in constants or [])}
    return validate(WaterSettings, {**given, "phycocyanin": named}, where="Options", error_type=UsageError)


def _print_indices(table: "Table", named_by: Sequence[str]) -> None:
    from photic.pipelines.asd.streams import flag_names

    names = [*named_by, "ndci", "ci", "ci_cyano", "phycocyanin", "chlorophyll"]
    shown = table.take(slice(_SHOWN_ROWS))
    flags = [" ".join(flag_names(bits)) for bits in shown["flags"]]
    print_table([*names, "flags"], list(zip(*(shown[name].tolist() for name in names), flags, strict=True)))
    if len(table) > _SHOWN_ROWS:
        print(f"... and {len(table) - _SHOWN_ROWS} more.")


@app.command()
def rrs(
    folders: Annotated[list[Path], typer.Argument(help="A station's folder, or a folder of them.")],
    panel: Annotated[str, option("The plaque's certificate, or its reflectance as a number.")],
    output: Output,
    water: Annotated[str | None, option("The water's files, as in 11-20 or 'lake*'.")] = None,
    sky: Annotated[str | None, option("The sky's files.")] = None,
    plaque: Annotated[str | None, option("The plaque's files.")] = None,
    rho: Annotated[
        float | None, option("The surface's reflectance for sky light. The default is 0.028.")
    ] = None,
    wind: Annotated[float | None, option("In m/s: rho follows from it.")] = None,
    rho_table: Annotated[Path | None, option("Mobley's table, used with --wind and --sun-zenith.")] = None,
    sun_zenith: Annotated[float | None, option("In degrees, for --rho-table.")] = None,
    offset: Annotated[str, option("Subtract residual glint: none, nir or similarity.")] = "none",
    constants: Constants = None,
    metadata: Metadata = None,
    timezone: Clock = None,
    plot: Plot = None,
    scheduler: Scheduler = None,
) -> None:
    """Remote-sensing reflectance and bloom indices, from water, sky and plaque."""
    from photic.formats.asd.rho_table import look_up_rho
    from photic.instruments.asd.rrs import rrs

    if rho is not None and wind is not None:
        raise UsageError("Give --rho or --wind, not both.")
    if rho_table or sun_zenith is not None:
        if not rho_table or wind is None or sun_zenith is None:
            raise UsageError("--rho-table, --wind and --sun-zenith go together.")
        rho = look_up_rho(rho_table, wind, sun_zenith)
    options: dict[str, Any] = {
        "panel": panel,
        "water": water,
        "sky": sky,
        "plaque": plaque,
        "settings": _water_settings(constants, rho=rho, wind_m_s=wind, offset=offset.lower()),
        "metadata": metadata,
        "timezone": timezone,
        "plot": plot,
    }
    if is_campaign(output, scheduler):
        _run_each(rrs, folders, output, scheduler, **options)
        return
    with progress_bar("Stations") as progress:
        outcome = rrs(folders, output, progress=progress, **options)
    _print_indices(outcome.table, ["station"])
    _finish(outcome.notes, outcome.failures, _wrote(outcome.table, output))


@app.command()
def indices(
    files: Annotated[list[Path], typer.Argument(help="SeaBASS files or tables of Rrs, or folders of them.")],
    output: Output,
    constants: Constants = None,
    scheduler: Scheduler = None,
) -> None:
    """Bloom indices from remote-sensing reflectance that is already made."""
    from photic.instruments.asd.indices import indices

    phycocyanin = _water_settings(constants).phycocyanin
    if is_campaign(output, scheduler):
        _run_each(indices, files, output, scheduler, constants=phycocyanin)
        return
    outcome = indices(files, output, constants=phycocyanin)
    _print_indices(outcome.table, ["file", "id"])
    _finish(outcome.notes, outcome.failures, _wrote(outcome.table, output))


@app.command()
@with_option_groups
def bands(
    *,
    table: Spectra,
    output: Annotated[Path | None, output_option("Write the histograms and loadings.")] = None,
    survey: _SurveyOptions,
    resample: Annotated[
        list[str] | None,
        option(f"native, {_BAND_SETS}. Repeat it for several. The default is native, 95 and 48."),
    ] = None,
    smooth: Annotated[int, option("First smooth over this many channels (cubic Savitzky-Golay).")] = 0,
    as_json: Annotated[bool, option("Print the results as JSON.", "--json")] = False,
) -> None:
    """Choose bands by PCA, by second derivative and by their power to tell species apart."""
    from photic.formats.record import encode_json
    from photic.instruments.asd.band_study import study_bands

    with progress_bar("Selecting") as progress:
        study = study_bands(
            table, output, resample=resample, smooth=smooth, progress=progress, **survey.keywords()
        )
    if as_json:
        print(encode_json(study.summary()).decode())
    else:
        _print_study(study)
    _finish(study.notes, study.failures)


def _listed(wavelengths_nm: Sequence[float]) -> str:
    return " ".join(f"{nm:.0f}" for nm in wavelengths_nm) if len(wavelengths_nm) <= 20 else "all"


def _print_study(study: "BandStudy") -> None:
    first_nm, last_nm = study.range_nm
    print(f"{study.spectra} spectra, {first_nm:g}-{last_nm:g} nm, {len(study.classes)} classes\n")
    shares = [
        [name, method, *(f"{share:.6f}" for share in found)]
        for name, by_method in study.summary()["variance_shares"].items()
        for method, found in by_method.items()
    ]
    print_table(["bands", "PCA", *"123456"], shares, "Share of variance, by component")
    chosen = [
        [
            each.resampling,
            each.method,
            _listed(each.wavelengths_nm),
            f"{each.balanced_accuracy:.3f} ± {each.sd:.3f}" if each.balanced_accuracy >= 0 else "",
        ]
        for each in study.selections
    ]
    print_table(
        ["bands", "method", "chosen (nm)", "balanced accuracy"],
        chosen,
        "Selections, scored on held-out patches",
    )
    pairs: dict[tuple[str, str], dict[str, list[float]]] = {}
    for each in study.agreements:
        is_many = each.between in ("sites", "categories")
        between = each.between if is_many else f"{each.between}: {each.first}, {each.second}"
        pairs.setdefault((each.resampling, between), {}).setdefault(each.method, []).append(each.correlation)
    methods = ["covariance", "correlation", "pca", "derivative"]
    agreed = [
        [*key, *(f"{sum(found[m]) / len(found[m]):.2f}" if m in found else "" for m in methods)]
        for key, found in pairs.items()
    ]
    print_table(["bands", "between", *methods], agreed, "Agreement of histograms (mean correlation)")


@app.command()
@with_option_groups
def train(
    *,
    table: Spectra,
    output: Annotated[Path, output_option("The model to write, such as species.h5.")],
    survey: _SurveyOptions,
    bands: Annotated[str, option(f"Choose among these: {_BAND_SETS}.")] = "48",
    method: Annotated[
        str, option("separability, wilks, pca, covariance, correlation, derivative or all.")
    ] = "separability",
) -> None:
    """Train a species classifier on a few bands, for `classify` and for a station."""
    from photic.instruments.asd.species import train

    training = train(table, output, bands=bands, method=method.lower(), **survey.keywords())
    scores, classifier = training.scores, training.classifier
    columns = (
        scores.classes,
        scores.support // survey.repeats,
        scores.recall.tolist(),
        scores.precision.tolist(),
    )
    print_table(["class", "spectra", "recall", "precision"], list(zip(*columns, strict=True)))
    print(f"Balanced accuracy on held-out patches: {scores.balanced_accuracy:.3f}")
    print(f"Bands (nm): {_listed(classifier.bands.centres_nm.tolist())}")
    origin = ", trained on simulated spectra," if classifier.simulated else ""
    _finish(training.notes, training.failures, f"Wrote model {classifier.id}{origin} to {output}.")


@app.command()
def classify(
    table: Spectra,
    model: Annotated[Path, option("From `photic asd train`.")],
    output: Output,
    scheduler: Scheduler = None,
) -> None:
    """Label spectra with a trained classifier."""
    from photic.instruments.asd.species import classify

    if is_campaign(output, scheduler):
        _run_each(classify, table, output, scheduler, model=model)
        return
    outcome = classify(table, output, model=model)
    _finish(outcome.notes, outcome.failures, _wrote(outcome.table, output))
