"""Pictures, in one style, written whole or not at all."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatterSciNotation, NullFormatter, StrMethodFormatter

from photic.errors import UsageError
from photic.formats.atomic import atomic_output

PICTURE_SUFFIXES = (".png", ".pdf", ".svg")
_STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "font.size": 9,
    "legend.frameon": False,
    "savefig.dpi": 130,
    "text.parse_math": False,  # Users' names may hold a dollar sign.
}


@contextmanager
def figure(
    path: Path | str, size_inches: tuple[float, float] = (9, 5), inputs: Iterable[Path] = ()
) -> Iterator[Figure]:
    """Yield a figure to draw on, and save it. Text is never read as mathematics: use Unicode."""
    path = Path(path)
    if path.suffix.lower() not in PICTURE_SUFFIXES:
        raise UsageError(f"Cannot draw {path}: the extension must be one of {', '.join(PICTURE_SUFFIXES)}.")
    with atomic_output(path, inputs) as temporary, matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        drawing = Figure(size_inches, layout="constrained")
        yield drawing
        _label_log_axes_plainly(drawing)
        drawing.savefig(temporary, format=path.suffix[1:].lower())


def _label_log_axes_plainly(drawing: Figure) -> None:
    for axes in drawing.axes:
        for axis in (axes.xaxis, axes.yaxis):
            if isinstance(axis.get_major_formatter(), LogFormatterSciNotation):
                low, high = sorted(axis.get_view_interval())
                axis.set_major_formatter(StrMethodFormatter("{x:g}"))
                axis.set_minor_formatter(StrMethodFormatter("{x:g}") if high < 10 * low else NullFormatter())
