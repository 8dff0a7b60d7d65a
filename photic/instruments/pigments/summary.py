"""A model and a comparison, as tables that fit a terminal."""

from collections.abc import Iterable, Iterator

import numpy as np

from photic.models.pigments.comparison import APH_SHAPE, Comparison, Route
from photic.models.pigments.model import Model

Rows = list[list[str]]
Titled = tuple[str, list[str], Rows]

_OVERALL = {
    "coverage": "within 90 % interval",
    "unfamiliar": "unfamiliar (%)",
    "zero": "zero or less (%)",
    "unanswered": "rows unanswered",
}


def _cell(value: object, digits: str = ".3g") -> str:
    return ", ".join(
        f"{number:{digits}}" if np.isfinite(number) else "" for number in np.ravel(np.array(value))
    )


def describe_training(model: Model) -> tuple[list[str], Rows]:
    """The header, and a row for each target with what was chosen for it."""
    chosen = dict(model.manifest.chosen)
    if "interval" in model.arrays:
        chosen["90 % interval, times the estimate"] = dict(
            zip(model.names, model.arrays["interval"].T, strict=True)
        )
    columns = {
        name: own for name, own in chosen.items() if isinstance(own, dict) and own.keys() <= {*model.names}
    }
    rows = [[target, *(_cell(own.get(target, [])) for own in columns.values())] for target in model.names]
    return ["target", *columns], rows


def describe_choices(model: Model) -> list[str]:
    """The choices that hold for the whole model."""
    lines = []
    for name, own in model.manifest.chosen.items():
        if isinstance(own, dict) and not own.keys() <= {*model.names}:
            lines.append(f"{name}: {', '.join(f'{key} {value:.3g}' for key, value in own.items())}")
        elif not isinstance(own, dict):
            lines.append(f"{name}: {own}")
    if len(model.reconstruction.red_bands_nm):
        scale, exponent = model.reconstruction.chlorophyll_law
        signal = "line height" if model.reconstruction.reads_line_height else "a(670)"
        lines.append(f"chlorophyll law: {scale:.4g} * {signal}^{exponent:.4g}")
    return lines


def _distinct(values: Iterable[object]) -> list:
    return list(dict.fromkeys(values))


def _by_target(comparison: Comparison, methods: list[str], targets: list[str], statistic: str) -> Rows:
    def scores(names: list[str], statistic: str) -> np.ndarray:
        return np.array([[comparison.score(method, name, statistic) for name in names] for method in methods])

    def cells(names: list[str], statistic: str) -> list[str]:
        return [_cell(mean, ".1f") for mean in scores(names, statistic).mean(axis=1)]

    def overall(label: str, statistic: str) -> list[str]:
        """Over the targets that each method has."""
        means = np.ma.masked_invalid(scores(targets, statistic)).mean(axis=1).filled(np.nan)
        return [label, *(_cell(mean, ".1f") for mean in means)]

    rows = [[target, *cells([target], statistic)] for target in targets]
    if accessory := [target for target in targets if target != "tchla"]:
        rows.append(["mean without tchla", *cells(accessory, statistic)])
    return [*rows, *(overall(label, name) for name, label in _OVERALL.items())]


def _by_route(comparison: Comparison, routes: list[Route], targets: list[str], statistic: str) -> Rows:
    """Pigments are too many for a column each."""
    is_pooled = comparison.task == "pigments" and routes[0].method != APH_SHAPE
    groups = [targets] if is_pooled else [[target] for target in targets]
    rows = []
    for route in routes:
        own = {"chlorophyll": route.chlorophyll, "spectrum": route.spectrum}
        means = [
            np.mean([comparison.score(route.method, t, statistic, **own) for t in group]) for group in groups
        ]
        rows.append([*route, *(_cell(mean, ".1f") for mean in means)])
    return rows


def _by_share(comparison: Comparison, methods: list[str], statistic: str) -> Rows:
    scores = comparison.scores
    is_plain = (
        (scores["chlorophyll"] == "optical")
        & (scores["spectrum"] == "measured")
        & (scores["target"] != "tchla")
    )
    rows = []
    for share in np.unique(scores["training_share"]):
        own = [
            scores[statistic][is_plain & (scores["training_share"] == share) & (scores["method"] == m)]
            for m in methods
        ]
        rows.append(
            [f"{100 * share:.0f} %", *(_cell(each.mean(), ".1f") if len(each) else "" for each in own)]
        )
    return rows


def summarise(comparison: Comparison) -> Iterator[Titled]:
    """Each paper's own error: the median for pigments, and the mean for size classes."""
    scores, statistic = comparison.scores, "mapd" if comparison.task == "pigments" else "apd"
    routes = _distinct(map(Route, *(scores[name].tolist() for name in Route._fields)))
    shapes = [route for route in routes if route.method == APH_SHAPE]
    routes = [route for route in routes if route not in shapes]
    methods, is_shape = _distinct(route.method for route in routes), scores["method"] == APH_SHAPE
    targets = _distinct(scores["target"][~is_shape].tolist())
    title = f"{statistic.upper()} (%) from optics alone; held out: {comparison.holdout}"
    if comparison.holdout == "ratios":
        yield f"Mean {title}", ["training share", *methods], _by_share(comparison, methods, statistic)
        return
    yield title, ["", *methods], _by_target(comparison, methods, targets, statistic)
    varied = {route.method for route in routes if route != Route(route.method)}
    if varied and (accessory := [target for target in targets if target != "tchla"]):
        header = [*Route._fields, *(accessory if comparison.task == "sizes" else ["mean without tchla"])]
        rows = _by_route(
            comparison, [route for route in routes if route.method in varied], accessory, statistic
        )
        yield f"{statistic.upper()} (%) by where chlorophyll and a_ph came from", header, rows
    if shapes:
        ratios = _distinct(scores["target"][is_shape].tolist())
        rows = [row[2:] for row in _by_route(comparison, shapes, ratios, "apd")]
        yield (
            "APD (%) of the rebuilt a_ph, relative to 443 nm",
            ["", *(f"{name[3:6]} nm" for name in ratios)],
            rows,
        )
