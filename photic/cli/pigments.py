"""`photic pigments` and `photic sizes`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

import typer

from photic.cli.campaign import is_campaign, run_campaign
from photic.cli.console import Output, Scheduler, Timezone, command_group, note, print_table, progress_bar
from photic.cli.option_groups import with_option_groups
from photic.cli.options import Metadata, comma_list, option, output_option
from photic.errors import UsageError
from photic.models.pigments.choices import (
    ChlorophyllSource,
    Holdout,
    Meter,
    Quantity,
    SplitMethod,
    Task,
    ThreeComponentSource,
    Tuning,
    Widths,
)

if TYPE_CHECKING:
    from photic.instruments.pigments.results import Result
    from photic.instruments.pigments.samples import Reading
    from photic.models.pigments.method import Options
    from photic.models.pigments.training import MatchUps

app = command_group("Pigments from absorption spectra.")
sizes_app = command_group("Phytoplankton size classes from absorption spectra.")

_METHODS = {
    "pigments": "default, chl-law, gaussian, pls, pls-d2, pls-d4, "
    "pls-seawifs, pls-modis, pls-meris, pls-olci",
    "sizes": "default, svr1, svr2, svr3, three-component",
}

Tables = Annotated[list[Path], typer.Argument(metavar="TABLE...", help="CSV, SeaBASS, or Photic's HDF5.")]
PigmentUnits = Annotated[str | None, option("Such as ng/L. Default: the file's, or mg/m3.")]
RefitWeights = Annotated[bool, option("Fit the diagnostic pigments' weights.", "--refit-weights")]
TuningOption = Annotated[
    Tuning, option("Search for PLS components and Gaussian bands, or take the pigment paper's.")
]


@dataclass(frozen=True)
class _SpectraOptions:
    quantity: Annotated[
        Quantity | None,
        typer.Option(case_sensitive=False, help="Which absorption to read; anw is total minus water."),
    ] = None
    meter: Annotated[
        Meter | None,
        typer.Option(
            case_sensitive=False, help="Spectra of an ac-s are unsmoothed. Default: by the wavelengths."
        ),
    ] = None
    absorption_units: Annotated[str | None, option("Such as 1/cm. Default: the file's, or 1/m.")] = None
    timezone: Timezone = None

    def reading(self, pigment_units: str | None = None) -> "Reading":
        from photic.instruments.pigments.samples import Reading

        return Reading(self.quantity, self.meter, self.absorption_units, pigment_units, self.timezone)


@dataclass(frozen=True)
class _PairingOptions:
    hplc: Annotated[list[Path] | None, option("Pigments in another file; may be repeated.")] = None
    within_minutes: Annotated[
        float, typer.Option(min=0.001, max=1e6, help="How far apart in time a pair may be.")
    ] = 30
    within_metres: Annotated[float, typer.Option(min=0.001, help="How far apart in depth.")] = 2
    within_km: Annotated[float, typer.Option(min=0.001, help="How far apart in position.")] = 5
    drop_doubtful: Annotated[
        bool, option("Leave out HPLC rows that disagree with their chlorophyll.", "--drop-doubtful")
    ] = False

    def match_ups(self, tables: list[Path], reading: "Reading") -> "MatchUps":
        from photic.instruments.pigments.jobs import read_match_ups
        from photic.instruments.pigments.matching import Window

        window = Window(self.within_minutes, self.within_metres, self.within_km)
        found = read_match_ups(
            tables, self.hplc, reading=reading, window=window, drop_doubtful=self.drop_doubtful
        )
        _tell(found.notes)
        return found


@dataclass(frozen=True)
class _FittingOptions:
    bands: Annotated[str | None, option("Train on these wavelengths only, such as 412,443,490,670.")] = None
    components: Annotated[
        int | None, typer.Option(min=1, max=50, help="A fixed number of PLS components.")
    ] = None
    refit_weights: RefitWeights = False

    def options(self, tuning: Tuning) -> "Options":
        from photic.models.pigments.method import Options

        return Options(tuning, self.components, _numbers(self.bands, "--bands"), self.refit_weights)


def _numbers(text: str | None, name: str) -> tuple[float, ...]:
    try:
        numbers = tuple(map(float, (text or "").replace(",", " ").split()))
    except ValueError:
        numbers = (0,)
    if not all(0 < number < 1e6 for number in numbers):
        raise UsageError(f"{name} takes positive numbers between commas, not '{text}'.")
    return numbers


def _chlorophyll(text: str) -> Any:
    if text.lower() in get_args(ChlorophyllSource):
        return text.lower()
    if "," not in text or len(law := _numbers(text, "--chlorophyll")) != 2:
        raise UsageError(f"--chlorophyll takes A,B or one of {', '.join(get_args(ChlorophyllSource))}.")
    return law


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


def _add_train(group: typer.Typer, task: Task) -> None:
    @group.command()
    @with_option_groups
    def train(
        *,
        tables: Tables,
        output: Annotated[Path, output_option("The model file, such as model.h5.")],
        method: Annotated[str, option(f"One of {_METHODS[task]}.")] = "default",
        pairing: _PairingOptions,
        tuning: TuningOption = "search",
        fitting: _FittingOptions,
        spectra: _SpectraOptions,
        pigment_units: PigmentUnits = None,
    ) -> None:
        """Fit a model to spectra and the HPLC pigments of the same water."""
        from photic.instruments.pigments.jobs import Jobs
        from photic.instruments.pigments.summary import describe_choices, describe_training

        options = fitting.options(tuning)
        match_ups = pairing.match_ups(tables, spectra.reading(pigment_units))
        with progress_bar("Training"):
            model = Jobs(task).train(match_ups, output, method=method.lower(), options=options)
        print_table(*describe_training(model))
        print(*describe_choices(model), sep="\n")
        note(f"Wrote model {model.id} to {output}: {model.manifest.rows} match-ups of {model.trained_on}.")


def _add_predict(group: typer.Typer, task: Task) -> None:
    @group.command()
    @with_option_groups
    def predict(
        *,
        tables: Tables,
        output: Output,
        model: Annotated[Path | None, option("From train. Default: published coefficients.")] = None,
        split: Annotated[SplitMethod, option("How a model of a_ph gets it from a_p or a_t-w.")] = "stacked",
        chlorophyll: Annotated[
            str,
            option(
                f"Without a model: {', '.join(get_args(ChlorophyllSource))}, "
                "or A,B of your own line-height law."
            ),
        ] = "auto",
        three_component: Annotated[
            ThreeComponentSource,
            typer.Option(help="Without a model: the parameters of the size classes.", hidden=task != "sizes"),
        ] = "brewin2010",
        use_hplc: Annotated[bool, option("Start from the table's own tchla.", "--use-hplc")] = False,
        spectra: _SpectraOptions,
        pigment_units: PigmentUnits = None,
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
            reading=spectra.reading(pigment_units),
            metadata=metadata,
        )


def _add_compare(group: typer.Typer, task: Task) -> None:
    @group.command()
    @with_option_groups
    def compare(
        *,
        tables: Tables,
        output: Annotated[Path | None, output_option("A folder, or a .csv, for scores and pictures.")] = None,
        method: Annotated[
            list[str] | None, option(f"May be repeated: all, published, {_METHODS[task]}.")
        ] = None,
        holdout: Annotated[
            Holdout, option("Which rows test. Default: by year, else by cruise, else a random test set.")
        ] = "auto",
        against: Annotated[
            Path | None, option("Train on every row, and test on this table, which must name its own units.")
        ] = None,
        repeats: Annotated[
            int | None,
            typer.Option(min=1, max=10_000, help="Of permutations or ratios. Default: the paper's."),
        ] = None,
        reconstructed: Annotated[
            bool, option("Also score on a_ph rebuilt from chlorophyll or from a_t-w.")
        ] = task == "sizes",
        pairing: _PairingOptions,
        tuning: TuningOption = "paper",
        fitting: _FittingOptions,
        spectra: _SpectraOptions,
        pigment_units: PigmentUnits = None,
    ) -> None:
        """Score methods on samples that they were not trained on."""
        from photic.instruments.pigments.jobs import Jobs
        from photic.instruments.pigments.summary import summarise

        options = fitting.options(tuning)
        match_ups, other = pairing.match_ups(tables, spectra.reading(pigment_units)), None
        if against:
            other = replace(pairing, hplc=None).match_ups(
                [against], _SpectraOptions(spectra.quantity).reading()
            )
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
        for title, header, rows in summarise(comparison):
            print_table(header, rows, title)
        more = "every statistic, and pictures"
        note(f"Wrote {more}, to {output}." if output else f"-o DIR adds {more}.")


for _add in (_add_train, _add_predict, _add_compare):
    _add(app, "pigments")
    _add(sizes_app, "sizes")


@app.command()
@with_option_groups
def split(
    *,
    tables: Tables,
    output: Output,
    method: Annotated[SplitMethod, option("stacked is the stacked-constraints model.")] = "stacked",
    model: Annotated[Path | None, option("Lends its fit to bricaud or stacked-refit.")] = None,
    spectra: _SpectraOptions,
    metadata: Metadata = None,
    scheduler: Scheduler = None,
) -> None:
    """Separate phytoplankton absorption from a_t-w or a_p."""
    from photic.instruments.pigments.products import split

    _run(
        split,
        tables,
        output,
        scheduler,
        method=method,
        model=model,
        reading=spectra.reading(),
        metadata=metadata,
    )


@app.command()
@with_option_groups
def decompose(
    *,
    tables: Tables,
    output: Output,
    widths: Annotated[Widths, option("Whose band widths.")] = "paper",
    weighted: Annotated[bool, option("By the file's standard deviations.", "--weighted")] = False,
    spectra: _SpectraOptions,
    scheduler: Scheduler = None,
) -> None:
    """Fit 12 Gaussian pigment bands, and a non-algal term, to each spectrum."""
    from photic.instruments.pigments.products import decompose

    _run(decompose, tables, output, scheduler, widths=widths, weighted=weighted, reading=spectra.reading())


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
    from photic.instruments.pigments.products import from_hplc

    reading = _SpectraOptions(timezone=timezone).reading(pigment_units)
    _run(from_hplc, tables, output, scheduler, refit_weights=refit_weights, reading=reading)
