"""Train, predict and compare, from files. `photic.pigments` and `photic.sizes` bind these to their task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import numpy as np
from threadpoolctl import threadpool_limits

from photic.errors import PhoticError, UsageError
from photic.formats.atomic import check_output
from photic.formats.output import write_tables
from photic.formats.paths import Paths, as_paths
from photic.instruments.pigments.matching import Window, match
from photic.instruments.pigments.results import Files, Result, work_through
from photic.instruments.pigments.sample_files import read_in_parts, read_samples
from photic.instruments.pigments.samples import Reading, Samples
from photic.models.pigments import comparison, optics, training
from photic.models.pigments.choices import (
    ChlorophyllSource,
    Holdout,
    Quantity,
    SplitMethod,
    Task,
    ThreeComponentSource,
)
from photic.models.pigments.estimates import LINE_HEIGHT, Retrieval, estimate_columns
from photic.models.pigments.method import Options
from photic.models.pigments.model import Model, load_model
from photic.models.pigments.published import Published
from photic.models.pigments.training import MatchUps
from photic.progress import Progress, no_progress

_MOST_NAMED = 10


def read_match_ups(
    table: Paths,
    hplc: Paths | None = None,
    *,
    reading: Reading | None = None,
    window: Window | None = None,
    drop_doubtful: bool = False,
) -> MatchUps:
    """Spectra with their pigments, from the same rows or from `hplc`. Its `notes` say what was found."""
    reading, tables, bottle_files = reading or Reading(), as_paths(table), as_paths(hplc or ())
    spectra = read_samples(tables, reading, pigments=not bottle_files)
    bottles = read_samples(bottle_files, reading) if bottle_files else None
    match_ups, notes = match(spectra, bottles, reading.kinds(*get_args(Quantity)), window or Window())
    if len(doubtful := match_ups.ids[match_ups.doubtful]):
        named = ", ".join(doubtful[:_MOST_NAMED]) + " and others" * (len(doubtful) > _MOST_NAMED)
        fate = "They are left out." if drop_doubtful else "They are kept; --drop-doubtful leaves them out."
        notes.append(
            f"In {len(doubtful)} HPLC rows the accessory pigments disagree with chlorophyll: {named}. {fate}"
        )
    if drop_doubtful:
        match_ups = match_ups.take(~match_ups.doubtful)
    if negative := (match_ups.spectra.values < 0).any(axis=1).sum():
        notes.append(f"{negative} spectra have negative absorption somewhere, which is used as it is.")
    summary = f"{len(match_ups)} match-ups of {match_ups.spectra}."
    return replace(match_ups, sources=(*tables, *bottle_files), notes=(summary, *notes))


def _match_ups(table: Paths | MatchUps) -> MatchUps:
    return table if isinstance(table, MatchUps) else read_match_ups(table)


def _retrieval(published: Published, model: Model | None, split: SplitMethod) -> Retrieval:
    if model is None:
        return published
    if model.manifest.task != published.task:
        raise UsageError(f"This is a model of {model.manifest.task}, not of {published.task}.")
    if published != Published(published.task):
        raise UsageError("Published coefficients and a model cannot both be used. Leave one out.")
    return replace(model, split_method=split)


@dataclass(frozen=True)
class Jobs:
    task: Task

    def train(
        self,
        table: Paths | MatchUps,
        output: str | Path | None = None,
        *,
        method: str = "default",
        options: Options | None = None,
    ) -> Model:
        """Fit a model, and save it to `output`. For a separate HPLC file, pass `read_match_ups(...)`."""
        match_ups = _match_ups(table)
        if output is not None:
            check_output(Path(output), match_ups.sources)
        with threadpool_limits(1):  # The methods have threads of their own.
            model = training.fit(match_ups, self.task, method, options)
        if output is not None:
            model.save(output, match_ups.sources)
        return model

    def predict(
        self,
        table: Paths,
        output: str | Path | None = None,
        *,
        model: str | Path | Model | None = None,
        split: SplitMethod = "stacked",
        chlorophyll: ChlorophyllSource | tuple[float, float] = "auto",
        three_component: ThreeComponentSource = "brewin2010",
        use_hplc: bool = False,
        reading: Reading | None = None,
        metadata: str | Path | None = None,
        progress: Progress = no_progress,
    ) -> Result:
        """Concentrations for each spectrum, by `model` or else by published coefficients.

        With `use_hplc`, methods that start from chlorophyll take the table's own `tchla`.
        `metadata` is a TOML file of SeaBASS headers, for an output that ends in `.sb`.
        """
        reading, model_file = reading or Reading(), None if isinstance(model, Model) else model
        files = Files(as_paths(table), output, model_file, metadata)
        trained = load_model(model, self.task) if isinstance(model, str | Path) else model
        retrieval = _retrieval(Published(self.task, chlorophyll, three_component), trained, split)
        kinds = reading.kinds(*([trained.manifest.quantity] if trained else []), *get_args(Quantity))
        first, parts = read_in_parts(files.tables, reading, kinds, pigments=use_hplc)
        quantity, has_line = first.spectra(*kinds).quantity, first.spectra(*kinds).covers(optics.LINE_NM[:2])
        if use_hplc and not retrieval.accepts_chlorophyll:
            raise UsageError("--use-hplc needs a method that starts from chlorophyll.")
        how = retrieval.describe(first.spectra(*kinds), has_tchla=use_hplc)

        def work(block: Samples) -> dict[str, np.ndarray]:
            spectra, tchla = block.spectra(quantity), block.pigments.get("tchla", np.full(block.rows, np.nan))
            arrays = retrieval.predict(spectra, tchla if use_hplc else None).arrays()
            return arrays | ({LINE_HEIGHT.name: optics.line_height(spectra)} if has_line else {})

        columns = (*estimate_columns(retrieval.names), *[LINE_HEIGHT] * has_line)
        samples, arrays = work_through(parts, work, columns, files.tables, progress)
        real = [source for source, simulated in samples.simulated_by_source.items() if not simulated]
        if trained and trained.manifest.simulated and real:
            raise PhoticError(f"The model was trained on simulated spectra, and {real[0]} is real.")
        if use_hplc and "tchla" not in samples.pigments:
            raise UsageError(f"--use-hplc needs a tchla column, and {samples.source} has none.")
        return files.write(Result.of(self.task, samples, columns, arrays, how))

    def compare(
        self,
        table: Paths | MatchUps,
        output: str | Path | None = None,
        *,
        methods: Sequence[str] = (),
        holdout: Holdout = "auto",
        against: Paths | MatchUps | None = None,
        repeats: int | None = None,
        options: Options | None = None,
        reconstructed: bool | None = None,
        progress: Progress = no_progress,
    ) -> comparison.Comparison:
        """Score methods on held-out rows, or on the table `against`.

        `output` is a folder for the tables and pictures, or a table beside which they go.
        `reconstructed` adds the errors of a rebuilt a_ph, and is the default for size classes.
        """
        match_ups, other = _match_ups(table), None if against is None else _match_ups(against)
        inputs = [*match_ups.sources, *(other.sources if other else ())]
        if output is not None:
            check_output(_report_path(Path(output), "scores", ".csv", create=True), inputs)
        found = comparison.compare(
            match_ups,
            self.task,
            methods,
            holdout,
            against=other,
            repeats=repeats,
            options=options,
            reconstructed=self.task == "sizes" if reconstructed is None else reconstructed,
            progress=progress,
        )
        if output is not None:
            _write_report(found, Path(output), inputs)
        return found


def _report_path(output: Path, name: str, suffix: str, *, create: bool = False) -> Path:
    if output.suffix.lower() in (".csv", ".h5"):
        return output if name == "scores" else output.with_name(f"{output.stem}_{name}{suffix}")
    if create:
        output.mkdir(exist_ok=True)
    return output / f"{name}{suffix}"


def _write_report(found: comparison.Comparison, output: Path, inputs: list[Path]) -> None:
    from photic.instruments.pigments.plots import draw_all

    write_tables(found.scores, _report_path(output, "scores", ".csv"), inputs=inputs)
    if len(found.trials) > len(found.scores):
        write_tables(found.trials, _report_path(output, "trials", ".csv"), inputs=inputs)
    draw_all(found, lambda name: _report_path(output, name, ".png"))
