"""`photic pfsa train`, `classify`, `report` and `beads`."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from photic.cli.campaign import is_campaign, run_campaign
from photic.cli.console import Output, Scheduler, note, print_table, printable, progress_bar
from photic.cli.options import comma_list, output_option
from photic.models.particles.recipe import Method, Recipe, Split

if TYPE_CHECKING:
    from photic.instruments.pfsa.reporting import Report
    from photic.models.class_scores import ClassScores
    from photic.models.particles.shares import Shares

_FILE = "a feature table (CSV, FCS, .h5), a station's data folder, or one of its samples as FOLDER#NAME"
Model = Annotated[Path, typer.Option(help="A classifier from `photic pfsa train`.")]
Simulated = Annotated[bool, typer.Option("--simulated", help="Say so of tables that came from a simulator.")]
NonAlgal = Annotated[str, typer.Option(help="The classes that are no algae, with commas.")]


def register(app: typer.Typer) -> None:
    for command in (train, classify, report, beads):
        app.command()(command)


def train(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="[LABEL=]FILE...", help=f"FILE is {_FILE}. Without LABEL, it has its own labels."
        ),
    ],
    output: Annotated[Path, output_option("The model file to write, such as algae.h5.")],
    blank: Annotated[
        list[str] | None, typer.Option(help="A medium blank, besides those in the data folders.")
    ] = None,
    features: Annotated[
        str, typer.Option(help="pfec (38), pac (6 means), all, or columns with commas.")
    ] = "pfec",
    compare: Annotated[bool, typer.Option("--compare", help="Score the 6 means alone too.")] = False,
    taxonomy: Annotated[
        Path | None, typer.Option(help="A table of label and class, for a model of phyla.")
    ] = None,
    species: Annotated[
        str, typer.Option(help="Labels, with commas; other algae become 'other species'.")
    ] = "",
    non_algal: NonAlgal = "",
    method: Annotated[Method, typer.Option(help="Which network.")] = Recipe.method,
    split: Annotated[Split, typer.Option(help="auto: by recording if each label has three.")] = Recipe.split,
    unknown_rate: Annotated[
        float, typer.Option(help="The share of familiar particles called unknown.")
    ] = Recipe.unknown_rate,
    epochs: Annotated[int, typer.Option(help="The most passes over the particles.")] = Recipe.max_epochs,
    seed: Annotated[int, typer.Option(help="The same seed and particles give the same model.")] = Recipe.seed,
    simulated: Simulated = False,
) -> None:
    """Train a classifier on cultures, and write a report beside it."""
    from photic.instruments.pfsa import training

    with progress_bar("Training") as progress:
        trained = training.train(
            [_labelled(source) for source in sources],
            output,
            blanks=blank or (),
            features=features.lower() if features.lower() in ("pfec", "pac", "all") else comma_list(features),
            taxonomy=taxonomy,
            species=comma_list(species),
            non_algal=comma_list(non_algal),
            recipe=Recipe(method, split, unknown_rate, epochs, seed),
            compare=compare,
            simulated=simulated,
            progress=progress,
        )
    for title, trial in trained.trials.items():
        _print_scores(trial.scores, f"{_mark(trained.model.simulated)}{title}, split by {trial.split}")
        print(f"Stated probabilities are off by {100 * trial.calibration_error:.1f} points on average.\n")
    _tell(trained.notes, f"Wrote model {trained.model.id} to {output}, and its report to {trained.report}.")


def classify(
    sources: Annotated[list[Path], typer.Argument(metavar="FILE...", help=f"FILE is {_FILE}.")],
    model: Model,
    output: Output,
    simulated: Simulated = False,
    scheduler: Scheduler = None,
) -> None:
    """Give each particle a label and a probability. For several files, put {name} in the output."""
    from photic.instruments.pfsa import classifying

    if len(sources) > 1 or is_campaign(output, scheduler):
        run_campaign(classifying.classify, sources, output, scheduler, model=model, simulated=simulated)
        return
    with progress_bar("Classifying") as progress:
        found = classifying.classify(sources[0], model, output, simulated=simulated, progress=progress)
    header = (f"{_mark(found.simulated)}Class", "Particles", "Corrected share, % (90 % interval)")
    _print_columns(header, (found.model.labels, [f"{n:,}" for n in found.counts], _intervals(found.shares)))
    if found.scores:
        _print_scores(found.scores, "Against the true labels")
    _tell(found.notes, f"Wrote {found.counts.sum():,} particles to {output}.")


def report(
    sources: Annotated[list[str], typer.Argument(metavar="FILE...", help=f"FILE is {_FILE}.")],
    model: Model,
    output: Annotated[Path, output_option("The folder to write the report in.")],
    reference: Annotated[
        Path | None, typer.Option(help="A table of microscopy counts or chlorophyll.")
    ] = None,
    beads: Annotated[Path | None, typer.Option(help="A bead calibration, in place of the station's.")] = None,
    non_algal: NonAlgal = "",
    simulated: Simulated = False,
) -> None:
    """Report each sample's shares, its dominant and common species, and its concentration."""
    from photic.instruments.pfsa import reporting

    with progress_bar("Classifying") as progress:
        found = reporting.report(
            sources,
            model,
            output,
            reference=reference,
            beads=beads,
            non_algal=comma_list(non_algal),
            simulated=simulated,
            progress=progress,
        )
    _print_samples(found)
    if found.comparisons:
        rows = [
            (c.quantity, c.units, len(c.samples), _number(c.mean_error, ".1f"), _number(c.pearson_r, ".3f"))
            for c in found.comparisons
        ]
        print_table(
            ("Against the reference", "PFSA's measure", "Samples", "Mean error, points", "Pearson r"), rows
        )
    _tell(found.notes, f"Wrote the report to {output}.")


def beads(
    data: Annotated[str, typer.Argument(help="A station's data folder, or one bead run as FOLDER#NAME.")],
    output: Annotated[Path, output_option("The calibration file to write.")],
    per_ml: Annotated[
        float | None, typer.Option(help="Replaces the concentration stated at the time.")
    ] = None,
) -> None:
    """Make a bead calibration from a recorded run, which turns counts into particles per mL."""
    from photic.instruments.pfsa.bead_runs import calibrate_beads

    fitted = calibrate_beads(data, output, per_ml=per_ml)
    print(f"{_mark(fitted.simulated)}The effective flow is {fitted.flow_ml_per_s:.4g} mL/s.")
    print(f"Counting {fitted.beads:,} beads leaves it uncertain by {100 / fitted.beads**0.5:.1f} %.")
    print(f"The counting range ends at {fitted.top_per_ml:,.0f} particles per mL.")
    note(f"Wrote bead calibration {fitted.id} to {output}.")


def _labelled(argument: str) -> str | tuple[str, str]:
    label, equals, source = argument.partition("=")
    if not equals or Path(argument).exists():
        return argument
    if not (label.strip() and source):
        raise typer.BadParameter(f"'{argument}' should be LABEL=FILE.")
    return label.strip(), str(Path(source).expanduser()) if source.startswith("~/") else source


def _mark(is_simulated: bool) -> str:
    return "SIMULATED. " * is_simulated


def _number(value: float, style: str) -> str:
    return format(value, style) if math.isfinite(value) else ""


def _intervals(shares: "Shares") -> list[str]:
    percents = zip(100 * shares.share, 100 * shares.low, 100 * shares.high, strict=True)
    return [f"{mid:.1f} ({low:.1f}-{high:.1f})" if math.isfinite(mid) else "" for mid, low, high in percents]


def _print_scores(scores: "ClassScores", title: str) -> None:
    print(f"{title}: balanced accuracy {scores.balanced_accuracy:.3f}, accuracy {scores.accuracy:.3f}")
    rates = (scores.recall, scores.precision, scores.f1, scores.unassigned)
    rows = [
        (name, f"{tested:,}", *(_number(value, ".3f") for value in values))
        for name, tested, *values in zip(scores.classes, scores.support, *rates, strict=True)
        if tested
    ]
    print_table(("Class", "Tested", "Recall", "Precision", "F1", "Unknown"), rows)


def _print_samples(found: "Report") -> None:
    labels = found.model.labels
    for sample in found.samples:
        facts = filter(None, [f"{sample.counts.sum():,} particles", sample.describe_per_ml(), *sample.flags])
        print(f"{_mark(found.simulated)}{printable(sample.name)}: {', '.join(facts)}")
        columns = (
            labels,
            [f"{count:,}" for count in sample.counts],
            _intervals(sample.shares),
            _intervals(sample.algal_shares),
            sample.ranks(labels),
            [_number(per_ml, ",.0f") for per_ml in sample.class_per_ml],
        )
        _print_columns(("Class", "Count", "% of all", "% of algae", "Rank", "Per mL"), columns)


def _print_columns(header: Sequence[str], columns: Sequence[Sequence[str]]) -> None:
    print_table(header, list(zip(*columns, strict=True)))


def _tell(notes: list[str], outcome: str) -> None:
    for line in (*notes, outcome):
        note(line)
