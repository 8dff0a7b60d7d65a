"""`photic core`."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from photic.cli.campaign import is_campaign, run_campaign
from photic.cli.console import Scheduler, command_group, note, print_table, printable, progress_bar
from photic.cli.option_groups import with_option_groups
from photic.cli.options import option, output_option
from photic.errors import UsageError

if TYPE_CHECKING:
    from photic.formats.table import Table
    from photic.pipelines.specim.scan import ScanOptions

app = command_group("Specim line scans of sediment cores: reflectance, indices, fusion and particle size.")


ScanPath = Annotated[Path, typer.Argument(help="A Lumo data set, an ENVI header, or a folder of results.")]
Folder = Annotated[Path, output_option("The folder to write into.")]
Span = tuple[int, int] | None
Panel = Annotated[
    str | None, option("The tile's reflectance: a fraction, or a table of it by nm.", metavar="FILE|NUMBER")
]


@dataclass(frozen=True)
class ScanFlags:
    """The fields of `ScanOptions` that every command which reads a scan takes."""

    mm_per_line: Annotated[
        float | None, option("The scale. Without one, there are line numbers and no depths.", metavar="MM")
    ] = None
    speed_mm_s: Annotated[
        float | None, option("Or the stage's speed, with the header's frame rate.", metavar="MM/S")
    ] = None
    scan_length_mm: Annotated[float | None, option("Or the length of the whole scan.", metavar="MM")] = None
    ruler: Annotated[
        tuple[int, float, int, float] | None, option("Or two readings of a ruler.", metavar="LINE MM LINE MM")
    ] = None
    mm_per_sample: Annotated[float | None, option("The pixel's width, which fusion uses.", metavar="MM")] = (
        None
    )
    core_top_line: Annotated[int | None, option("The line of the core's top, from 0.", metavar="LINE")] = None
    core_bottom_line: Annotated[int | None, option("The line of its bottom.", metavar="LINE")] = None
    top_depth_mm: Annotated[
        float | None, option("The depth of the top line; 0 by default.", metavar="MM")
    ] = None
    direction: Annotated[
        str | None, option("down, if the scan starts at the core's top (the default), or up.", metavar="WAY")
    ] = None
    core_samples: Annotated[Span, option("The samples between the liner's edges.", metavar="FIRST END")] = (
        None
    )
    transect: Annotated[
        Span,
        option("The samples that the profile averages; by default the middle third.", metavar="FIRST END"),
    ] = None
    dark: Annotated[Path | None, option("The dark reference, if it is not beside the scan.")] = None
    white: Annotated[
        Path | None, option("The white reference, or the data set that holds it and its dark.")
    ] = None
    white_dark: Annotated[Path | None, option("The dark at the white's exposure.")] = None
    reference_offset: Annotated[
        int | None, option("For a cropped scan: the references' sample under its first.", metavar="SAMPLE")
    ] = None
    panel: Panel = None
    bad_pixels: Annotated[
        Path | None, option("A map of bad pixels, or the calibration pack that holds one.")
    ] = None
    mask: Annotated[Path | None, option("A one-band ENVI image, not 0 where pixels are to be left out.")] = (
        None
    )
    mask_sigmas: Annotated[
        float | None, option("Mask pixels so far from their line's brightness; 4 by default.", metavar="N")
    ] = None
    crack_reflectance: Annotated[
        float | None, option("Mask pixels darker than this; 0.02 by default.", metavar="R")
    ] = None
    min_correlation: Annotated[
        float | None, option("Remove bands that correlate less; 0.95 by default.", metavar="R")
    ] = None

    def options(self, **more: Any) -> "ScanOptions":
        from photic.pipelines.specim.scan import ScanOptions

        direction = self.direction and self.direction.lower()
        return _settings(ScanOptions, **vars(self) | {"direction": direction or None}, **more)


def _settings(model: Any, **given: Any) -> Any:
    from photic.settings import validate

    present = {name: value for name, value in given.items() if value not in (None, [], ())}
    return validate(model, present, where="options", error_type=UsageError)


def _finish(notes: Sequence[str], files: Sequence[Path]) -> None:
    for message in notes:
        note(printable(message))
    folder = files[0].parent
    others = [path.name if path.parent == folder else str(path) for path in files[1:]]
    note(printable(f"Wrote {', '.join([str(files[0]), *others])}."))


def _run_each(
    job: Callable[..., Any],
    label: str,
    paths: list[Path],
    output: Path,
    scheduler: str | None,
    **options: Any,
) -> None:
    from photic.formats.lumo import distinct_scans

    paths = distinct_scans(paths)
    if len(paths) > 1 or is_campaign(output, scheduler):
        run_campaign(job, paths, output, scheduler, **options)
        return
    with progress_bar(label) as progress:
        outcome = job(paths[0], output=output, progress=progress, **options)
    _finish(outcome.notes, outcome.files)


@app.command()
def info(path: ScanPath, as_json: Annotated[bool, option("Print JSON.", "--json")] = False) -> None:
    """Show a scan's size, bands, exposure, references and lost lines."""
    from photic.instruments.specim.info import info as read_info

    facts = read_info(path)
    if as_json:
        print(json.dumps(facts))
        return
    if wavelengths := facts["wavelengths"]:
        facts["wavelengths"] = f"{wavelengths[0]:g} to {wavelengths[-1]:g} nm"
    for name, value in facts.items():
        items = value if isinstance(value, list | tuple) else [] if value is None else [value]
        print(f"{name.replace('_', ' '):<18}{printable(', '.join(map(str, items))) or '-'}")


@app.command()
@with_option_groups
def process(
    paths: Annotated[list[Path], typer.Argument(help="Lumo data sets, ENVI headers, or folders of results.")],
    output: Annotated[Path, output_option("The folder to write into; with {name}, one per scan.")],
    model: Annotated[Path | None, option("Also predict with this model.")] = None,
    index: Annotated[list[str] | None, option("A further index, such as rabd_600_675_740.")] = None,
    transform: Annotated[list[str] | None, option("Also write this cube, such as absorbance_d1.")] = None,
    smoothing: Annotated[bool, option("Smooth the spectra before the indices.")] = True,
    cubes: Annotated[bool, option("Write reflectance, which is twice the scan's size.")] = True,
    scheduler: Scheduler = None,
    *,
    scan: ScanFlags,
) -> None:
    """Turn a scan into reflectance, maps of indices, a depth profile and an overview picture."""
    from photic.instruments.specim.process import process as run

    options = scan.options(indices=index, smoothing=smoothing)
    given = {"options": options, "model": model, "transforms": transform or (), "cubes": cubes}
    _run_each(run, "Processing", paths, output, scheduler, **given)


@app.command()
def fuse(
    vnir: ScanPath,
    swir: ScanPath,
    output: Folder,
    scale: Annotated[
        tuple[float, float] | None, option("VNIR lines and samples in a SWIR pixel.", metavar="DOWN ACROSS")
    ] = None,
    mirror: Annotated[
        bool | None, option("Flip the SWIR left to right; by default, if it matches better.")
    ] = None,
    panel: Panel = None,
) -> None:
    """Register a SWIR scan to a VNIR scan, and join them into one cube.

    A scan that needs more options, such as a scale or other references, goes through `process` first.
    """
    from photic.instruments.specim.fuse import fuse as run

    options = ScanFlags(panel=panel).options()
    with progress_bar("Fusing") as progress:
        fusion = run(
            vnir,
            swir,
            output,
            scale=scale,
            mirror=mirror,
            vnir_options=options,
            swir_options=options,
            progress=progress,
        )
    _print_rows(fusion.tiles, list(fusion.tiles.arrays))
    _finish(fusion.notes, fusion.files)


def _print_rows(table: "Table", names: list[str]) -> None:
    print_table(names, list(zip(*(table[name].tolist() for name in names), strict=True)))


def _named_scans(words: list[str]) -> dict[str, Path]:
    pairs = [("", word) if "=" not in word or Path(word).exists() else word.split("=", 1) for word in words]
    scans = {name: Path(path) for name, path in pairs}
    if len(scans) < len(words):
        raise UsageError("Name each scan by its core, as in --scan WIL=scans/wil --scan JOS=scans/jos.")
    return scans


@app.command()
@with_option_groups
def train(
    table: Annotated[Path, typer.Argument(help="Spectra with measured values, or measured depth intervals.")],
    target: Annotated[str, option("The column to predict; with size distributions, such as mean_um.")],
    output: Annotated[Path, output_option("The model file to write.")],
    scans: Annotated[
        list[str] | None, option("The intervals' scan.", "--scan", metavar="[CORE=]PATH")
    ] = None,
    method: Annotated[list[str] | None, option("Compare only these: rf, svr, plsr, mlr, pcr, krr.")] = None,
    transform: Annotated[list[str] | None, option("Compare only these, such as absorbance.")] = None,
    select_bands: Annotated[
        bool, option("Also score with band selection, which is slower.", "--select-bands")
    ] = False,
    split: Annotated[str | None, option("blocks of depth (the default), or the paper's random.")] = None,
    blend: Annotated[
        int | None, option("Average up to so many of the best; 5, or 1 if any are named.")
    ] = None,
    per_core: Annotated[bool, option("Also save a model for each core.", "--per-core")] = False,
    range_nm: Annotated[
        tuple[float, float] | None,
        option("Use only the bands between these, in nm.", "--range", metavar="FIRST LAST"),
    ] = None,
    step: Annotated[int | None, option("Take every so many bands; by default 300 remain at most.")] = None,
    trees: Annotated[int | None, option("Trees in a forest; 500 by default.")] = None,
    selection_trees: Annotated[
        int | None, option("Trees in each of band selection's 25 forests; 40 by default.")
    ] = None,
    patch_px: Annotated[int | None, option("The side of a patch, in pixels; 5 by default.")] = None,
    patches: Annotated[int | None, option("Patches for each interval; up to 8 by default.")] = None,
    depth_unit: Annotated[str | None, option("mm, cm or m, if the columns' names do not say.")] = None,
    size_classes: Annotated[
        str | None, option("A size column names its upper, lower or centre size.")
    ] = None,
    seed: Annotated[int | None, option("The seed of forests and random splits; 0 by default.")] = None,
    report: Annotated[Path | None, option("Also write the scores, as .csv or .h5.")] = None,
    plot: Annotated[Path | None, option("Also draw them: .png, .pdf or .svg.")] = None,
    *,
    scan: ScanFlags,
) -> None:
    """Compare transformations and methods on held-out rows, and save the best as a model."""
    from photic.instruments.specim.train import train as run
    from photic.instruments.specim.training_samples import SamplingOptions
    from photic.models.grain_size.training import TrainingOptions

    options = _settings(
        TrainingOptions,
        methods=method,
        transforms=transform,
        select_bands=select_bands,
        split=split,
        blend=blend,
        range_nm=range_nm,
        step=step,
        trees=trees,
        selection_trees=selection_trees,
        seed=seed,
        min_correlation=scan.min_correlation,
    )
    sampling = _settings(
        SamplingOptions, patch_px=patch_px, patches=patches, depth_unit=depth_unit, size_classes=size_classes
    )
    with progress_bar("Training") as progress:
        trained = run(
            table,
            target,
            output,
            options,
            scans=_named_scans(scans or []),
            scan_options=scan.options(),
            sampling=sampling,
            per_core=per_core,
            report=report,
            plot=plot,
            progress=progress,
        )
    scores, manifest = trained.scores, trained.model.manifest
    constant = [name for name in ("trained_on", "scored_on", "bands") if len(set(scores[name])) == 1]
    _print_rows(scores, [name for name in scores.arrays if name not in constant])
    members = ", ".join(f"{member.method} on {member.transform}" for member in trained.model.members)
    bands_nm = trained.model.bands_nm
    print(f"The spectra were taken at {len(bands_nm)} bands, from {bands_nm[0]:g} to {bands_nm[-1]:g} nm.")
    print(
        f"The model is {'the mean of ' * (len(trained.model.members) > 1)}{members}. Held-out RMSE "
        f"{manifest['held_out_rmse']:.4g}, from {manifest['rows']} spectra of {manifest['samples']} samples."
    )
    _finish(trained.notes, trained.files)


@app.command()
@with_option_groups
def predict(
    sources: Annotated[list[Path], typer.Argument(help="Scans, or tables of spectra.")],
    model: Annotated[Path, option("From `photic core train`.")],
    output: Annotated[
        Path,
        output_option("A .csv or .h5 table, or a scan's folder; with {name}, one per input."),
    ],
    scheduler: Scheduler = None,
    *,
    scan: ScanFlags,
) -> None:
    """Apply a model. A scan gives a depth profile, maps and an overview picture."""
    from photic.instruments.specim.predict import predict as run

    _run_each(run, "Predicting", sources, output, scheduler, model=model, options=scan.options())
