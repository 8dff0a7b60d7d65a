"""What the instruments' pictures share."""

import math

from matplotlib import colormaps
from matplotlib.colors import to_hex

COLOURS = [to_hex(colormaps["tab20"](shade + 2 * hue)) for shade in (0, 1) for hue in range(10)]
"""Ten hues, then a paler shade of each."""


def panel_grid(panels: int, most_columns: int) -> tuple[int, int]:
    """Rows and columns."""
    return math.ceil(panels / most_columns), min(panels, most_columns)
