"""Simulated water, through the real trigger and feature kernels."""

import numpy as np

from photic.calibration.beads import Counting
from photic.dsp.pulse_names import FEATURE_NAMES
from photic.models.particles.training import fit_classifier
from photic.pipelines.pfsa.arrays import find_particles
from photic.simulators.pfsa.recording import simulate


def measure(mixture, **amounts):
    """The particles' features, and what the trigger saw."""
    water = simulate(mixture, **amounts)
    scale = water.volts_per_count
    found = find_particles(water.counts, water.rate_hz, water.matrix, volts_per_count=scale, threads=1)
    features = np.column_stack([found.particles[name] for name in FEATURE_NAMES])
    counting = Counting(found.pulses, found.live_s, found.busy_s, found.baseline, found.noise)
    return features[np.isfinite(features).all(axis=1)], counting


def cultures(kinds, particles, seed, per_ml=5000):
    """Each kind's features, by its name."""
    amounts = {"particles": particles, "per_ml": per_ml}
    return {kind: measure([kind], seed=1000 * seed + n, **amounts)[0] for n, kind in enumerate(kinds)}


def fit(features_by_kind, class_of=None, **options):
    kinds = np.repeat(list(features_by_kind), [len(rows) for rows in features_by_kind.values()])
    labels = kinds if class_of is None else [class_of[kind] for kind in kinds]
    features = np.vstack(list(features_by_kind.values()))
    return fit_classifier(features, labels, FEATURE_NAMES, groups=kinds, simulated=True, **options)


def count_labels(model, features):
    return np.bincount(model.predict(features)[0], minlength=len(model.labels))
