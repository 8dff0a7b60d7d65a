"""`photic pigments` and `photic sizes`."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from photic.cli.campaign import is_campaign, run_campaign
from photic.cli.console import Output, Scheduler, Timezone, command_group, note, print_table, progress_bar
from photic.cli.options import Metadata, comma_list, output_option
from photic.errors import UsageError

if TYPE_CHECKING:
    from photic.instruments.pigments.results import Result
    from photic.instruments.pigments.samples import Reading
    from photic.models.pigments.comparison import Comparison
    from photic.models.pigments.training import MatchUps

app = command_group("Pigments from absorption spectra.")
sizes_app = command_group("Phytoplankton size classes from absorption spectra.")

_METHODS = {
    "pigments": "default, chl-law, gaussian, pls, pls-d2, pls-d4, "
    "pls-seawifs, pls-modis, pls-meris, pls-olci",
    "sizes": "default, svr1, svr2, svr3, three-component",
}

Tables = Annotated[list[Path], typer.Argument(metavar="TABLE...", help="CSV, SeaBASS, or Photic's HDF5.")]
Quantity = Annotated[
    Literal["aph", "ap", "anw"] | None,
    typer.Option(case_sensitive=False, help="Which absorption to read; anw is total minus water."),
]
Meter = Annotated[
    Literal["bench", "acs"] | None,
    typer.Option(
        case_sensitive=False, help="Spectra of an ac-s are unsmoothed. Default: by the wavelengths."
    ),
]
AbsorptionUnits = Annotated[str | None, typer.Option(help="Such as 1/cm. Default: the file's, or 1/m.")]
PigmentUnits = Annotated[str | None, typer.Option(help="Such as ng/L. Default: the file's, or mg/m3.")]
Hplc = Annotated[list[Path] | None, typer.Option(help="Pigments in another file; may be repeated.")]
Minutes = Annotated[float, typer.Option(min=0.001, max=1e6, help="How far apart in time a pair may be.")]
Metres = Annotated[float, typer.Option(min=0.001, help="How far apart in depth.")]
Kilometres = Annotated[float, typer.Option(min=0.001, help="How far apart in position.")]
DropDoubtful = Annotated[
    bool, typer.Option("--drop-doubtful", help="Leave out HPLC rows that disagree with their chlorophyll.")
]
Bands = Annotated[str | None, typer.Option(help="Train on these wavelengths only, such as 412,443,490,670.")]
Tuning = Annotated[
    Literal["search", "paper"],
    typer.Option(help="Search for PLS components and Gaussian bands, or take the pigment paper's."),
]
Components = Annotated[int | None, typer.Option(min=1, max=50, help="A fixed number of PLS components.")]
RefitWeights = Annotated[bool, typer.Option("--refit-weights", help="Fit the diagnostic pigments' weights.")]
Split = Literal["stacked", "stacked-refit", "bricaud", "gaussian"]


def _numbers(text: str | None, option: str) -> tuple[float, ...]:
    try:
        numbers = tuple(map(float, (text or "").replace(",", " ").split()))
    except ValueError:
        numbers = (0,)
    if not all(0 < number < 1e6 for number in numbers):
        raise UsageError(f"{option} takes positive numbers between commas, not '{text}'.")
    return numbers


def _chlorophyll(text: str) -> Any:
    from typing import get_args

    from photic.models.pigments.published import ChlorophyllSource

    if text.lower() in get_args(ChlorophyllSource):
        return text.lower()
    if "," not in text or len(law := _numbers(text, "--chlorophyll")) != 2:
        raise UsageError(f"--chlorophyll takes A,B or one of {', '.join(get_args(ChlorophyllSource))}.")
    return law


def _reading(*values: Any) -> "Reading":
    from photic.instruments.pigments.samples import Reading

    return Reading(*values)


def _tell(notes: Iterable[str]) -> None:
    for line in notes:
        note(line)


def _run(
    job: Callable[..., "Result"], tables: list[Path], output: Path, scheduler: str | None, **options: Any
) -> None:
    """All the tables into one output or, with `{name}` in it, each into its own."""
    if is_campaign(output, scheduler):
        run_campaign(job, tables, output, scheduler, **options)
        return
    with progress_bar("Processing") as progress:
        result = job(tables, output, progress=progress, **options)
    _tell([*result.notes, f"Wrote {len(result.table)} rows to {output}."])


def _match_ups(
    tables: list[Path],
    hplc: list[Path] | None,
    reading: "Reading",
    window: tuple[float, float, float],
    drop: bool,
) -> "MatchUps":
    from photic.instruments.pigments.jobs import read_match_ups
    from photic.instruments.pigments.matching import Window

    match_ups = read_match_ups(tables, hplc, reading=reading, window=Window(*window), drop_doubtful=drop)
    _tell(match_ups.notes)
    return match_ups


def _print_comparison(comparison: "Comparison") -> None:
    from photic.instruments.pigments.summary import summarise

    for title, header, rows in summarise(comparison):
        print_table(header, rows, title)


def _add_train(group: typer.Typer, task: Literal["pigments", "sizes"]) -> None:
    @group.command()
    def train(
        tables: Tables,
        output: Annotated[Path, output_option("The model file, such as model.h5.")],
        method: Annotated[str, typer.Option(help=f"One of {_METHODS[task]}.")] = "default",
        hplc: Hplc = None,
        within_minutes: Minutes = 30,
        within_metres: Metres = 2,
        within_km: Kilometres = 5,
        drop_doubtful: DropDoubtful = False,
        bands: Bands = None,
        tuning: Tuning = "search",
        components: Components = None,
        refit_weights: RefitWeights = False,
        quantity: Quantity = None,
        meter: Meter = None,
        absorption_units: AbsorptionUnits = None,
        pigment_units: PigmentUnits = None,
        timezone: Timezone = None,
    ) -> None:
        """Fit a model to spectra and the HPLC pigments of the same water."""
        from photic.instruments.pigments.jobs import Jobs
        from photic.instruments.pigments.summary import describe_choices, describe_training
        from photic.models.pigments.method import Options

        options = Options(tuning, components, _numbers(bands, "--bands"), refit_weights)
        reading = _reading(quantity, meter, absorption_units, pigment_units, timezone)
        match_ups = _match_ups(
            tables, hplc, reading, (within_minutes, within_metres, within_km), drop_doubtful
        )
        with progress_bar("Training"):
            model = Jobs(task).train(match_ups, output, method=method.lower(), options=options)
        print_table(*describe_training(model))
        print(*describe_choices(model), sep="\n")
        note(f"Wrote model {model.id} to {output}: {model.manifest.rows} match-ups of {model.trained_on}.")


def _add_predict(group: typer.Typer, task: Literal["pigments", "sizes"]) -> None:
    @group.command()
    def predict(
        tables: Tables,
        output: Output,
        model: Annotated[
            Path | None, typer.Option(help="From train. Default: published coefficients.")
        ] = None,
        split: Annotated[
            Split, typer.Option(help="How a model of a_ph gets it from a_p or a_t-w.")
        ] = "stacked",
        chlorophyll: Annotated[
            str,
            typer.Option(
                help="Without a model: boss2013, south-china-sea, roesler2013, gaussian, bricaud1995, "
                "or A,B of your own line-height law."
            ),
        ] = "auto",
        three_component: Annotated[
            Literal["brewin2010", "brewin2015", "south-china-sea"],
            typer.Option(help="Without a model: the parameters of the size classes.", hidden=task != "sizes"),
        ] = "brewin2010",
        use_hplc: Annotated[
            bool, typer.Option("--use-hplc", help="Start from the table's own tchla.")
        ] = False,
        quantity: Quantity = None,
        meter: Meter = None,
        absorption_units: AbsorptionUnits = None,
        pigment_units: PigmentUnits = None,
        timezone: Timezone = None,
        metadata: Metadata = None,
        scheduler: Scheduler = None,
    ) -> None:
        """Estimate concentrations from spectra, by a model or by published coefficients."""
        from photic.instruments.pigments.jobs import Jobs

        _run(
            Jobs(task).predict,
            tables,
            output,
            scheduler,
            model=model,
            split=split,
            chlorophyll=_chlorophyll(chlorophyll),
            three_component=three_component,
            use_hplc=use_hplc,
            reading=_reading(quantity, meter, absorption_units, pigment_units, timezone),
            metadata=metadata,
        )


def _add_compare(group: typer.Typer, task: Literal["pigments", "sizes"]) -> None:
    @group.command()
    def compare(
        tables: Tables,
        output: Annotated[Path | None, output_option("A folder, or a .csv, for scores and pictures.")] = None,
        method: Annotated[
            list[str] | None, typer.Option(help=f"May be repeated: all, published, {_METHODS[task]}.")
        ] = None,
        holdout: Annotated[
            Literal["auto", "year", "cruise", "test", "leave-one-out", "permutations", "ratios"],
            typer.Option(help="Which rows test. Default: by year, else by cruise, else a random test set."),
        ] = "auto",
        against: Annotated[
            Path | None, typer.Option(help="Train on every row, and test on this table.")
        ] = None,
        repeats: Annotated[int | None, typer.Option(min=1, max=10_000, help="Default: the paper's.")] = None,
        reconstructed: Annotated[
            bool, typer.Option(help="Also score on a_ph rebuilt from chlorophyll or from a_t-w.")
        ] = task == "sizes",
        hplc: Hplc = None,
        within_minutes: Minutes = 30,
        within_metres: Metres = 2,
        within_km: Kilometres = 5,
        drop_doubtful: DropDoubtful = False,
        bands: Bands = None,
        tuning: Tuning = "paper",
        components: Components = None,
        refit_weights: RefitWeights = False,
        quantity: Quantity = None,
        meter: Meter = None,
        absorption_units: AbsorptionUnits = None,
        pigment_units: PigmentUnits = None,
        timezone: Timezone = None,
    ) -> None:
        """Score methods on samples that they were not trained on."""
        from photic.instruments.pigments.jobs import Jobs
        from photic.models.pigments.method import Options

        options = Options(tuning, components, _numbers(bands, "--bands"), refit_weights)
        reading = _reading(quantity, meter, absorption_units, pigment_units, timezone)
        window = (within_minutes, within_metres, within_km)
        match_ups = _match_ups(tables, hplc, reading, window, drop_doubtful)
        other = _match_ups([against], None, _reading(quantity), window, drop_doubtful) if against else None
        with progress_bar("Comparing") as progress:
            comparison = Jobs(task).compare(
                match_ups,
                output,
                methods=[name.lower() for names in method or () for name in comma_list(names)],
                holdout=holdout,
                against=other,
                repeats=repeats,
                options=options,
                reconstructed=reconstructed,
                progress=progress,
            )
        _print_comparison(comparison)
        note(
            f"Wrote every statistic, and pictures, to {output}."
            if output
            else "-o DIR adds every statistic, and pictures."
        )


for _add in (_add_train, _add_predict, _add_compare):
    _add(app, "pigments")
    _add(sizes_app, "sizes")


@app.command()
def split(
    tables: Tables,
    output: Output,
    method: Annotated[Split, typer.Option(help="stacked is the stacked-constraints model.")] = "stacked",
    model: Annotated[Path | None, typer.Option(help="Lends its fit to bricaud or stacked-refit.")] = None,
    quantity: Quantity = None,
    meter: Meter = None,
    absorption_units: AbsorptionUnits = None,
    timezone: Timezone = None,
    metadata: Metadata = None,
    scheduler: Scheduler = None,
) -> None:
    """Separate phytoplankton absorption from a_t-w or a_p."""
    from photic.instruments.pigments import products

    reading = _reading(quantity, meter, absorption_units, None, timezone)
    _run(
        products.split,
        tables,
        output,
        scheduler,
        method=method,
        model=model,
        reading=reading,
        metadata=metadata,
    )


@app.command()
def decompose(
    tables: Tables,
    output: Output,
    widths: Annotated[Literal["paper", "chase"], typer.Option(help="Whose band widths.")] = "paper",
    weighted: Annotated[bool, typer.Option("--weighted", help="By the file's standard deviations.")] = False,
    quantity: Quantity = None,
    meter: Meter = None,
    absorption_units: AbsorptionUnits = None,
    timezone: Timezone = None,
    scheduler: Scheduler = None,
) -> None:
    """Fit 12 Gaussian pigment bands, and a non-algal term, to each spectrum."""
    from photic.instruments.pigments import products

    reading = _reading(quantity, meter, absorption_units, None, timezone)
    _run(products.decompose, tables, output, scheduler, widths=widths, weighted=weighted, reading=reading)


@sizes_app.command("hplc")
def from_hplc(
    tables: Tables,
    output: Output,
    refit_weights: RefitWeights = False,
    pigment_units: PigmentUnits = None,
    timezone: Timezone = None,
    scheduler: Scheduler = None,
) -> None:
    """Size classes from diagnostic pigments, without any spectra."""
    from photic.instruments.pigments import products

    reading = _reading(None, None, None, pigment_units, timezone)
    _run(products.from_hplc, tables, output, scheduler, refit_weights=refit_weights, reading=reading)
