"""How long a white reference holds, and its value between two readings of the panel."""

import numpy as np

MAX_WHITE_AGE_S = 600.0
"""ASD's manuals ask for a new white reference this often outdoors."""


def interpolate_white(before: np.ndarray, after: np.ndarray, since_s: float, until_s: float) -> np.ndarray:
    """The panel's signal `since_s` after one reading and `until_s` before the next."""
    span_s = since_s + until_s
    return before + (after - before) * (since_s / span_s if span_s > 0 else 0.5)
