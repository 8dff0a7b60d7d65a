"""Train a classifier on a lab's cultures, and write its report."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from photic.dsp.pulse_names import MEAN_NAMES
from photic.errors import PhoticError, UsageError
from photic.formats.atomic import check_output
from photic.formats.names import name_key
from photic.formats.output import write_tables
from photic.formats.simulated import SIMULATED
from photic.formats.table import Column, Schema, Table
from photic.instruments.pfsa.cultures import OTHER_MEAN_NAMES, Cultures, Labelled, gather
from photic.instruments.pfsa.particle_files import Source, locate
from photic.instruments.pfsa.taxonomy import Classes, read_taxonomy
from photic.models.class_scores import ClassScores
from photic.models.particles import training
from photic.models.particles.classifier import Classifier
from photic.models.particles.examples import Examples
from photic.models.particles.recipe import Recipe
from photic.models.particles.training import Trial
from photic.progress import Progress, no_progress

_NOTABLE_DRIFT = 0.01
_SCORES = Schema(
    "scores",
    (
        Column("trial", "str"),
        Column("class", "str"),
        Column("tested", "i8"),
        *(Column(name) for name in ("recall", "precision", "f1", "unknown")),
        SIMULATED,
    ),
)


@dataclass(frozen=True)
class Trained:
    model: Classifier
    trials: dict[str, Trial]
    """Scores by the 60/20/20 protocol. The first is of the saved model's recipe."""
    look_alikes: dict[str, int]
    """By label, how many particles were left out because they look like a blank's."""
    report: Path
    notes: list[str]


def train(
    sources: Iterable[Labelled] | Mapping[str, Source],
    output: str | Path,
    *,
    blanks: Iterable[Source] = (),
    features: str | Sequence[str] = "pfec",
    taxonomy: str | Path | None = None,
    species: Sequence[str] = (),
    non_algal: Sequence[str] = (),
    recipe: Recipe = Recipe(),  # noqa: B008 (it is immutable)
    compare: bool = False,
    simulated: bool = False,
    progress: Progress = no_progress,
) -> Trained:
    """Save a model to `output`, and its report in the folder `<output>-report`.

    A source is a data folder with labelled samples, a table with a `label` column, or a pair of
    a label and a table, folder or `FOLDER#NAME`. `features` is `pfec`, `pac`, `all` or a list of
    columns. `taxonomy` is a table of each label's class; `species` makes a species model.
    `compare` also scores the six means alone.
    """
    output, blanks = Path(output), list(blanks)
    listed = [sources] if isinstance(sources, str | Path) else sources
    labelled: list[Labelled] = list(listed.items() if isinstance(listed, Mapping) else listed)
    named = [*(item[1] if isinstance(item, tuple) else item for item in labelled), *blanks]
    inputs = [locate(source)[0] for source in named] + ([Path(taxonomy)] if taxonomy else [])
    _check_paths(output, named, inputs)
    classes = Classes(read_taxonomy(taxonomy) if taxonomy else {}, species, non_algal)
    cultures = gather(labelled, blanks, features, classes)
    examples = replace(cultures.examples, simulated=simulated or cultures.examples.simulated)
    contenders = [examples, _means(examples)] if compare else [examples]
    by_title = {_title(contender): contender for contender in contenders}
    model, scored = training.train(examples, recipe, list(by_title.values()), progress)
    trials = dict(zip(by_title, scored, strict=True))
    model.save(output, inputs)
    _write_report(_report_folder(output), model, trials, examples, inputs)
    return Trained(model, trials, cultures.look_alikes, _report_folder(output), _notes(cultures, scored[0]))


def _report_folder(output: Path) -> Path:
    return output.with_name(f"{output.stem}-report")


def _check_paths(output: Path, sources: Sequence[Source], inputs: Sequence[Path]) -> None:
    check_output(output, inputs)
    if _report_folder(output).is_file():
        raise UsageError(f"Cannot write the report: {_report_folder(output)} is a file. Name another output.")
    places = [(path.resolve(), name) for path, name in map(locate, sources)]
    for position, place in enumerate(places):
        if place in places[:position]:
            raise UsageError(f"{sources[position]} is given twice, which would flatter the scores.")


def _mean_columns(examples: Examples) -> list[int] | None:
    keys = [name_key(name) for name in examples.feature_names]
    for means in (MEAN_NAMES, OTHER_MEAN_NAMES):
        if all(name_key(name) in keys for name in means):
            return [keys.index(name_key(name)) for name in means]
    return None


def _means(examples: Examples) -> Examples:
    if (columns := _mean_columns(examples)) is None:
        raise PhoticError(
            f"To compare with the means alone, the features must include {', '.join(MEAN_NAMES)}."
        )
    names = [examples.feature_names[column] for column in columns]
    return replace(examples, features=examples.features[:, columns], feature_names=names)


def _title(examples: Examples) -> str:
    count = len(examples.feature_names)
    if _mean_columns(examples) is None:
        return f"{count} feature{'s' * (count > 1)}"
    return "PAC, 6 means" if count == len(MEAN_NAMES) else f"PFEC, {count} features"


def _notes(cultures: Cultures, trial: Trial) -> list[str]:
    notes, examples = list(cultures.notes), cultures.examples
    if alike := [f"{label} {count:,}" for label, count in cultures.look_alikes.items()]:
        notes.append(f"Left out as look-alikes of the blank: {', '.join(alike)}.")
    if drifting := [
        name for name, drift in zip(trial.scores.classes, trial.drift, strict=True) if drift > _NOTABLE_DRIFT
    ]:
        notes.append(
            f"The labels given to {', '.join(drifting)} drift, so their shares will have wide intervals."
        )
    if len(np.unique(examples.recordings)) == examples.kind_codes.max() + 1:
        notes.append(
            "Each label has one recording, so the model may be recognising recordings. "
            "With three of each, the test uses recordings that it has never seen."
        )
    return notes


def _write_report(
    folder: Path, model: Classifier, trials: Mapping[str, Trial], examples: Examples, inputs: Sequence[Path]
) -> None:
    from photic.instruments.pfsa import training_plots

    folder.mkdir(exist_ok=True)
    tables = [_scores_table(title, trial.scores, model.simulated) for title, trial in trials.items()]
    write_tables(tables, folder / "scores.csv", inputs=inputs)
    training_plots.draw_confusions(folder / "confusion.png", model, trials)
    training_plots.draw_scores(folder / "scores.png", model, trials)
    training_plots.draw_features(folder / "features.png", model, examples)


def _scores_table(title: str, scores: ClassScores, simulated: bool) -> Table:
    rows = len(scores.classes)
    marks = {"trial": [title] * rows, "class": scores.classes, "simulated": [simulated] * rows}
    rates = {name: getattr(scores, name) for name in ("recall", "precision", "f1")}
    return Table(_SCORES, {**marks, **rates, "tested": scores.support, "unknown": scores.unassigned})
