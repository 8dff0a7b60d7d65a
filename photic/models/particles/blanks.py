"""Find a culture's particles that come from its medium."""

import numpy as np

from photic.models.particles.familiarity import choose_watched
from photic.models.particles.scaling import fit_scaling
from photic.threads import core_count

LEAST_BLANK_PARTICLES = 15
_MOST_COMPARED = 2000
_NEIGHBOURS = 15


def find_look_alikes(culture: np.ndarray, blank: np.ndarray, names: list[str]) -> np.ndarray:
    """Which rows of `culture` lie among the blank's, where the blank is the denser of the two."""
    from scipy.spatial import KDTree

    blank_rows, culture_rows = _evenly(blank), _evenly(culture)
    both = np.vstack([blank_rows, culture_rows])
    is_blank = np.arange(len(both)) < len(blank_rows)
    scaling = fit_scaling(both)
    scaled = scaling.apply(both)
    watched = choose_watched(scaled, is_blank, names)
    scaled, candidates = scaled[:, watched], scaling.apply(culture)[:, watched]
    # Each set weighs the same in all, however many particles it has.
    votes = np.where(is_blank, 1 / len(blank_rows), -1 / len(culture_rows))
    neighbours = KDTree(scaled).query(candidates, min(_NEIGHBOURS, len(both)), workers=core_count())[1]
    # A vote by distant neighbours says nothing, so the nearest blank particle must be close too.
    blanks = KDTree(scaled[is_blank])
    reach = 1.5 * np.quantile(blanks.query(scaled[is_blank], 2)[0][:, 1], 0.9)
    distances = blanks.query(candidates, workers=core_count())[0]
    return (votes[neighbours].sum(axis=1) > 0) & (distances <= reach)


def _evenly(rows: np.ndarray) -> np.ndarray:
    return rows[:: -(-len(rows) // _MOST_COMPARED)]
