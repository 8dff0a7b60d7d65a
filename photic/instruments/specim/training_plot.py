"""A picture of a training: its held-out predictions, every candidate's score, and the bands' importance."""

from pathlib import Path

from matplotlib.axes import Axes

from photic.formats.figure import figure
from photic.formats.table import Table
from photic.models.grain_size.training import Training


def draw_training(path: Path, training: Training, inputs: list[Path]) -> None:
    model, importance = training.model, training.importance
    with figure(path, (10, 4.2 if importance is None else 7), inputs) as drawing:
        axes = drawing.subplot_mosaic("AB" if importance is None else "AB;AB;CC")
        axes["A"].plot(training.measured, training.held_out, ".", markersize=4, alpha=0.6)
        axes["A"].axline((training.measured.mean(),) * 2, slope=1, color="0.4", linewidth=0.8)
        title = f"Held out, RMSE {model.manifest['held_out_rmse']:.3g}" + " (simulated)" * model.simulated
        axes["A"].set(title=title, xlabel=f"Measured {model.target}", ylabel="Predicted")
        _draw_scores(axes["B"], training.scores)
        if importance is not None:
            axes["B"].set_xlabel("× with band selection")
            axes["C"].plot(model.bands_nm, importance, linewidth=0.8)
            axes["C"].axhline(importance.mean(), color="0.4", linewidth=0.8, linestyle="--")
            title = "Importance, and the mean above which bands are selected"
            axes["C"].set(title=title, xlabel="Wavelength (nm)")


def _draw_scores(axes: Axes, scores: Table) -> None:
    scores = scores.take((scores["scored_on"] == scores["trained_on"]) & (scores["method"] != "blend"))
    transforms = list(dict.fromkeys(scores["transform"]))
    for number, method in enumerate(dict.fromkeys(scores["method"])):
        for bands, marker, label in (("all", "o", method), ("selected", "x", None)):
            own = scores.take((scores["method"] == method) & (scores["bands"] == bands))
            rows = [transforms.index(name) + 0.07 * number - 0.2 for name in own["transform"]]
            axes.plot(own["r2"].clip(0), rows, marker, color=f"C{number}", markersize=4, label=label)
    axes.set_yticks(range(len(transforms)), transforms)
    axes.set(title="Held-out R², at least 0", ylim=(len(transforms) - 0.5, -0.5))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
