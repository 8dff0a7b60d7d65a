"""How right the particle classifier, its shares and the concentration are.

python benchmarks/pfsa_accuracy.py [real] [real_shares] [shares] [unknown] [concentration]

The first two need the microplastics tables, in the folder that PHOTIC_REAL_DATA names.
"""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from photic.calibration.beads import fit_beads
from photic.simulators.pfsa.kinds import CATEGORIES, DIATOM, KINDS
from tests.models.particles.microplastics import MEANS, Microplastics
from tests.models.particles.simulated import count_labels, cultures, fit, measure
from tests.support import REAL_DATA

PHYLUM = {kind.name: kind.category for kind in KINDS}
FIELD_SPECIES = ["Scenedesmus", "Lagerheimia", "Selenastrum", "Cyclotella", "Microcystis"]


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def real():
    data = Microplastics(REAL_DATA)
    papers = [name for name in data.names if not name.startswith(("pk", "fwhm", "proms"))]
    row("Features", "Network", "Balanced accuracy (range)", "Unknown", "Calibration error")
    for names, method in [
        (data.names, "default"),
        (papers, "default"),
        (MEANS, "default"),
        (papers, "paper"),
    ]:
        scores, errors = zip(
            *(data.score(data.fit(names, method=method, seed=n)) for n in range(5)), strict=True
        )
        accuracies = [score.balanced_accuracy for score in scores]
        spread = f"{np.mean(accuracies):.3f} ({min(accuracies):.3f}-{max(accuracies):.3f})"
        unknown = np.mean([score.confusion[:, -1].sum() / score.support.sum() for score in scores])
        row(len(names), method, spread, f"{unknown:.1%}", f"{np.mean(errors):.3f}")


def real_shares():
    """Random mixtures of 2,000 of the test rows, for five models."""
    data, random, scores = Microplastics(REAL_DATA), np.random.default_rng(0), []
    for seed in range(5):
        model = data.fit(data.names, seed=seed)
        rates = data.score(model)[0].confusion
        rates = rates / rates.sum(axis=1, keepdims=True)
        for true in random.dirichlet(np.ones(len(rates)), 100):
            scores.append(_score_shares(model, random.multinomial(2000, true @ rates), 0, true))
    row("Raw error", "Without unknown", "Corrected", "Intervals cover")
    row(*_summarise(scores))


def shares():
    """The allowances for overlaps were set on other seeds than these."""
    row("Classes", "Per mL", "Raw error", "Without unknown", "Corrected", "Intervals cover")
    diatoms = [name for name, phylum in PHYLUM.items() if phylum == DIATOM]
    for title, kinds, class_of, each in [
        ("7 diatoms", diatoms, None, 5000),
        ("4 categories", PHYLUM, PHYLUM, 1000),
    ]:
        models = [fit(cultures(kinds, each, seed), class_of) for seed in range(21, 25)]
        for per_ml in (4000, 10_000, 20_000):
            row(title, f"{per_ml:,}", *_score_mixtures(models, per_ml))


def _score_mixtures(models, per_ml):
    """Over 25 random mixtures of 5,000 particles and every model."""
    random, scores = np.random.default_rng([per_ml, 2]), []
    for seed in range(900, 925):
        true = random.dirichlet(np.ones(len(models[0].classes)))
        mixture = dict(zip(models[0].classes, true, strict=True))
        features, counting = measure(mixture, per_ml=per_ml, particles=5000, seed=seed)
        busy_share = counting.busy_s / counting.live_s
        scores += [_score_shares(model, count_labels(model, features), busy_share, true) for model in models]
    return _summarise(scores)


def _score_shares(model, counts, busy_share, true):
    """The mean absolute errors of three estimates, and the share of the intervals that cover the truth."""
    found = model.shares(counts, busy_share)
    estimates = [counts[:-1] / counts.sum(), counts[:-1] / counts[:-1].sum(), found.share[:-1]]
    is_covered = (found.low[:-1] <= true) & (true <= found.high[:-1])
    return *np.abs(estimates - true).mean(axis=1), is_covered.mean()


def _summarise(scores):
    *errors, covered = np.mean(scores, axis=0)
    return *(f"{100 * error:.2f}" for error in errors), f"{covered:.0%}"


def unknown():
    """The network plays no part in the test for strangers, so one epoch of it will do."""
    grown = cultures(PHYLUM, 1500, seed=1)
    field = [*FIELD_SPECIES, "Silica 18 um"]
    studies = [
        ("one of the paper's 5 field species and silt", field, [[kind] for kind in field]),
        ("one of the 4 categories", PHYLUM, [[k for k in PHYLUM if PHYLUM[k] == c] for c in CATEGORIES]),
        ("one of all 30 kinds", PHYLUM, [[kind] for kind in PHYLUM]),
    ]
    row("Left out", "Called unknown (mean, range)", "Cases over half")
    for title, kinds, cases in studies:
        rates = []
        for left_out in cases:
            model = fit({kind: grown[kind] for kind in kinds if kind not in left_out}, PHYLUM, max_epochs=1)
            counts = count_labels(model, np.vstack([grown[kind] for kind in left_out]))
            rates.append(counts[-1] / counts.sum())
        spread = f"{np.mean(rates):.0%} ({min(rates):.0%}-{max(rates):.0%})"
        row(title, spread, f"{np.count_nonzero(np.array(rates) > 0.5)} of {len(rates)}")


def concentration():
    beads = fit_beads(measure(["PS 2 um"], per_ml=10_000, particles=10_000, seed=1)[1], 10_000)
    levels = [1000, 5000, 20_000, 30_000, 50_000, 100_000, 150_000, 300_000, 1_000_000]
    row("True per mL", *(f"{level:,}" for level in levels))
    for mixture in (["Microcystis"], ["Chlorella"], ["Synedra"], ["Quartz 75 um"], ["PS 0.5 um"], CATEGORIES):
        cells = []
        for level in levels:
            counting = measure(mixture, per_ml=level, seconds=np.clip(1e5 / level, 1, 40), seed=level)[1]
            per_ml, is_lower_bound = beads.concentration(counting)
            cells.append(f"{'≥' * is_lower_bound}{per_ml:,.0f}")
        row(mixture[0] if len(mixture) == 1 else "All 30 kinds", *cells)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (real, real_shares, shares, unknown, concentration)}
    for name in sys.argv[1:] or studies:
        print()
        studies[name]()
