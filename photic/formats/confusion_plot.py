"""The picture of a confusion matrix."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes


def draw_confusion(
    axes: Axes, confusion: np.ndarray, true_names: Sequence[str], predicted_names: Sequence[str]
) -> None:
    """Draw counts as percentages of each true class, whose size stands beside its name."""
    sizes = confusion.sum(axis=1)
    percent = 100 * confusion / np.maximum(sizes, 1)[:, None]
    axes.imshow(percent, cmap="Blues", vmin=0, vmax=100)
    is_small = len(predicted_names) <= 12
    for (row, column), value in np.ndenumerate(percent):
        if value >= (0.05 if is_small else 0.5):
            text, colour = f"{value:.{int(is_small)}f}", "white" if value > 55 else "black"
            size = 9 if is_small else 7
            axes.text(column, row, text, ha="center", va="center", color=colour, size=size, in_layout=False)
    axes.set_xticks(range(len(predicted_names)), predicted_names, rotation=40, ha="right")
    sized = [f"{name} ({size:,})" for name, size in zip(true_names, sizes, strict=True)]
    axes.set_yticks(range(len(true_names)), sized)
    axes.set(xlabel="Predicted, % of each row", ylabel="True (number tested)")
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
