"""What can be wrong with a spectrum, and the QARTOD grade that each finding earns."""

import numpy as np

PASS, NOT_EVALUATED, SUSPECT, FAIL, MISSING = 1, 2, 3, 4, 9

# Stored results hold these bits, so a new flag goes at the end.
GRADES = {
    "late": FAIL,
    "warming_up": FAIL,
    "not_yet_warm": SUSPECT,
    "outside_temperature_bins": SUSPECT,
    "not_finite": FAIL,
    "in_air": FAIL,
    "out_of_range": FAIL,
    "partly_out_of_range": SUSPECT,
    "a_above_c": SUSPECT,
    "gap_jump": FAIL,
    "gap_shift": SUSPECT,
    "unsteady": SUSPECT,
    "no_ctd": SUSPECT,
    "no_position": PASS,
    "meter_temperature": SUSPECT,
    "no_salinity": SUSPECT,
    "flat_scattering": SUSPECT,
    "time_uncertain": SUSPECT,
    "gap_assumed": PASS,
    "blank_subtracted": PASS,
    "pure_water": NOT_EVALUATED,
    "filtered": PASS,
    "settling": SUSPECT,
    "valve_unknown": SUSPECT,
    "valve_stuck": SUSPECT,
    "reference_held": SUSPECT,
    "no_reference": MISSING,
    "uncalibrated": FAIL,
    "no_particles": FAIL,
}
NAMES = tuple(GRADES)
_BITS = {name: 1 << position for position, name in enumerate(NAMES)}


def bits(*names: str) -> np.uint32:
    return np.uint32(sum(_BITS[name] for name in names))


# Range is no reason to leave a spectrum out: drift that puts it there cancels against filtered water.
UNUSABLE = bits("warming_up", "not_finite", "in_air", "pure_water", "settling")
RANGE = bits("out_of_range", "partly_out_of_range", "a_above_c")
KEPT_IN_BINS = ~(RANGE | bits("late", "gap_jump", "gap_shift"))
_BY_GRADE = {
    grade: bits(*(name for name in NAMES if GRADES[name] == grade))
    for grade in (NOT_EVALUATED, SUSPECT, FAIL, MISSING)
}


def mark(flags: np.ndarray, **found: np.ndarray | bool) -> np.ndarray:
    """The flags, with each named one added where it was found."""
    flags = flags.copy()
    for name, where in found.items():
        if where is not False:
            np.bitwise_or(flags, _BITS[name], out=flags, where=where)
    return flags


def has(flags: np.ndarray, name: str) -> np.ndarray:
    return flags & _BITS[name] != 0


def is_usable(flags: np.ndarray) -> np.ndarray:
    """Which spectra may go into a bin."""
    return flags & UNUSABLE == 0


def grade(flags: np.ndarray) -> np.ndarray:
    """The worst grade of each row's flags."""
    grades = np.full(len(flags), PASS, np.uint8)
    for level, mask in _BY_GRADE.items():
        grades[flags & mask != 0] = level
    return grades
