"""Pictures, in one style, written whole or not at all."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatterSciNotation, NullFormatter, StrMethodFormatter

from photic.formats.atomic import atomic_output
from photic.formats.output import check_picture_output

_STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # Placing a title automatically measures every tick again.
    "font.size": 9,
    "legend.frameon": False,
    "savefig.dpi": 130,
    "text.parse_math": False,  # Users' names may hold a dollar sign.
}


@contextmanager
def figure(
    path: Path | str,
    size_inches: tuple[float, float] = (9, 5),
    inputs: Iterable[Path] = (),
    *,
    is_placed_by_hand: bool = False,
) -> Iterator[Figure]:
    """Yield a figure to draw on, and save it. Text is never read as mathematics: use Unicode.

    Placing the axes by hand halves the time, since an automatic layout draws everything twice.
    """
    path = Path(path)
    check_picture_output(path)
    kind = path.suffix[1:].lower()
    options: dict[str, Any] = {"pil_kwargs": {"compress_level": 1}} if kind == "png" else {}
    with atomic_output(path, inputs) as temporary, matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        drawing = Figure(size_inches, layout=None if is_placed_by_hand else "constrained")
        yield drawing
        _label_log_axes_plainly(drawing)
        drawing.savefig(temporary, format=kind, **options)


def _label_log_axes_plainly(drawing: Figure) -> None:
    for axes in drawing.axes:
        for axis in (axes.xaxis, axes.yaxis):
            if isinstance(axis.get_major_formatter(), LogFormatterSciNotation):
                low, high = sorted(axis.get_view_interval())
                axis.set_major_formatter(StrMethodFormatter("{x:g}"))
                axis.set_minor_formatter(StrMethodFormatter("{x:g}") if high < 10 * low else NullFormatter())
