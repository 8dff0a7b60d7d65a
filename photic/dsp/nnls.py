"""Non-negative least squares for many small problems."""

import numpy as np

from photic.dsp.jit import kernel

_MAX_PIVOTS = 10_000


@kernel
def _hold_at_zero(
    inverse: np.ndarray,
    free_fit: np.ndarray,
    is_held: np.ndarray,
    held: np.ndarray,
    work: np.ndarray,
    force: np.ndarray,
) -> int:
    """List the held terms, find the multipliers that bring them to zero by elimination, and count them."""
    count = 0
    for term in range(len(is_held)):
        held[count] = term
        count += is_held[term]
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
    return count


@kernel
def _constrain(
    free_fits: np.ndarray,
    inverse_grams: np.ndarray,
    fits: np.ndarray,
    marks: np.ndarray,
    held: np.ndarray,
    work: np.ndarray,
) -> None:
    rows, terms = free_fits.shape
    is_held, is_wrong, force = marks[0], marks[1], work[terms]
    for row in range(rows):
        inverse, free_fit, fit = inverse_grams[row % len(inverse_grams)], free_fits[row], fits[row]
        tolerance = 0.0
        for term in range(terms):
            is_held[term] = free_fit[term] < 0
            tolerance += 1e-13 * abs(free_fit[term])
        fewest_wrong = terms + 1
        for _ in range(_MAX_PIVOTS):
            count = _hold_at_zero(inverse, free_fit, is_held, held, work, force)
            for term in range(terms):
                fit[term] = free_fit[term]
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
            if wrong < fewest_wrong:
                fewest_wrong = wrong


def constrain_to_non_negative(free_fits: np.ndarray, inverse_grams: np.ndarray) -> np.ndarray:
    """Turn ordinary least-squares fits (rows, terms) into the non-negative ones.

    `inverse_grams` holds inv(B'B) for the basis B: one for all rows, or one per row. This is block
    principal pivoting on the dual problem, whose size is the number of terms held at zero: few.
    """
    terms, fits = free_fits.shape[1], np.empty_like(free_fits)
    scratch = np.empty((2, terms), bool), np.empty(terms, np.int64), np.empty((terms + 1, terms))
    _constrain(free_fits, inverse_grams, fits, *scratch)
    return fits
