"""Non-negative least squares for many small problems."""

import numpy as np

from photic.dsp.jit import kernel

_MAX_PIVOTS = 10_000


@kernel
def _solve_held(
    inverse: np.ndarray,
    free_fit: np.ndarray,
    held: np.ndarray,
    count: int,
    work: np.ndarray,
    force: np.ndarray,
) -> None:
    """The multipliers that bring the first `count` terms in `held` to zero, by elimination."""
    for row in range(count):
        force[row] = -free_fit[held[row]]
        for column in range(count):
            work[row, column] = inverse[held[row], held[column]]
    for pivot in range(count):
        for row in range(pivot + 1, count):
            factor = work[row, pivot] / work[pivot, pivot]
            force[row] -= factor * force[pivot]
            for column in range(pivot + 1, count):
                work[row, column] -= factor * work[pivot, column]
    for row in range(count - 1, -1, -1):
        for column in range(row + 1, count):
            force[row] -= work[row, column] * force[column]
        force[row] /= work[row, row]


@kernel
def constrain_to_non_negative(free_fits: np.ndarray, inverse_grams: np.ndarray) -> np.ndarray:
    """Turn ordinary least-squares fits (rows, terms) into the non-negative ones.

    `inverse_grams` holds inv(B'B) for the basis B: one for all rows, or one per row. This is block
    principal pivoting on the dual problem, whose size is the number of terms held at zero: few.
    """
    rows, terms = free_fits.shape
    fits = np.empty_like(free_fits)
    is_held, is_wrong = np.empty(terms, np.bool_), np.empty(terms, np.bool_)
    held, work, force = np.empty(terms, np.int64), np.empty((terms, terms)), np.empty(terms)
    for row in range(rows):
        inverse, free_fit, fit = inverse_grams[row % len(inverse_grams)], free_fits[row], fits[row]
        tolerance = 0.0
        for term in range(terms):
            is_held[term] = free_fit[term] < 0
            tolerance += 1e-13 * abs(free_fit[term])
        fewest_wrong = terms + 1
        for _ in range(_MAX_PIVOTS):
            count = 0
            for term in range(terms):
                held[count] = term
                count += is_held[term]
                fit[term] = free_fit[term]
            _solve_held(inverse, free_fit, held, count, work, force)
            for place in range(count):
                for term in range(terms):
                    fit[term] += force[place] * inverse[held[place], term]
            for term in range(terms):
                is_wrong[term] = fit[term] < -tolerance
                if fit[term] < 0:
                    fit[term] = 0
            for place in range(count):
                term = held[place]
                fit[term] = 0
                is_wrong[term] = force[place] * inverse[term, term] < -tolerance
            wrong, last_wrong = 0, 0
            for term in range(terms):
                if is_wrong[term]:
                    wrong, last_wrong = wrong + 1, term
            if wrong == 0:
                break
            # Swapping all at once can cycle. Swapping only the last, whenever progress stalls, cannot.
            for term in range(terms):
                is_held[term] ^= is_wrong[term] and (wrong < fewest_wrong or term == last_wrong)
            fewest_wrong = min(wrong, fewest_wrong)
    return fits
