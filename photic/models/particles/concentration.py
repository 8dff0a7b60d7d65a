"""Particles per mL, as a station and a report both give them."""

import math

from photic.calibration.beads import BeadCalibration, Concentration, Counting


def total_per_ml(beads: BeadCalibration, counting: Counting, is_swamped: bool) -> Concentration:
    """A trigger blinded by noise or by the card's limit counts little, which must not read as clear water."""
    per_ml, is_past_range = beads.concentration(counting)
    is_blinded = is_swamped and per_ml < beads.top_per_ml
    return Concentration(math.nan if is_blinded else per_ml, is_swamped or is_past_range)
