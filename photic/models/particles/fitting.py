"""Fit classifiers side by side. Every task has its own random numbers, so the cores change no result."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_limits

from photic.models.particles.classifier import Classifier, Manifest
from photic.models.particles.examples import Examples
from photic.models.particles.familiarity import choose_watched, fit_familiarity
from photic.models.particles.networks import DESIGNS, CommitteeInTraining, Member, fit_sharpness
from photic.models.particles.recipe import Recipe
from photic.models.particles.scaling import fit_scaling
from photic.models.particles.splits import TRAIN, VALIDATION, Parts
from photic.progress import Progress
from photic.threads import core_count

_ROW_BUDGET = 3_500_000  # Rows times epochs: a large table needs fewer passes.
_LEAST_EPOCHS = 4
_PATIENCE = 8


def fit_side_by_side(
    tasks: Sequence[tuple[Examples, Parts]], recipe: Recipe, progress: Progress
) -> list[Classifier]:
    """Fit to the training rows. The validation rows set the epoch, the probabilities and `unknown`."""
    rows = max(len(examples.labels) for examples, _ in tasks)
    epochs = min(recipe.max_epochs, max(_ROW_BUDGET // rows, _LEAST_EPOCHS))
    # The matrices are so small that BLAS's own threads would only get in the way.
    with threadpool_limits(1), ThreadPoolExecutor(core_count()) as pool:
        fits = list(pool.map(lambda task: _Fit(task[0], task[1], recipe), tasks))
        for epoch in range(1, epochs + 1):
            improving = [fit for fit in fits if fit.is_improving]
            list(pool.map(Member.run_epoch, [member for fit in improving for member in fit.networks.members]))
            if 3 * epoch >= epochs:  # Under drift, networks that have learnt little can be best by luck.
                list(pool.map(_Fit.validate, improving, [epoch] * len(improving)))
            progress(epoch, epochs)
        return [fit.classifier() for fit in fits]


class _Fit:
    def __init__(self, examples: Examples, parts: Parts, recipe: Recipe) -> None:
        self._examples, self._recipe = examples, recipe
        is_training, is_validating = parts.part == TRAIN, parts.part == VALIDATION
        features, kinds = examples.features[is_training], examples.kind_codes[is_training]
        self._scaling = fit_scaling(features)
        scaled = self._scaling.apply(features)
        self._held_out = self._scaling.apply(examples.features[is_validating])
        self._held_out_codes = examples.codes[is_validating]
        watched = choose_watched(scaled, kinds, examples.feature_names)
        familiarity = fit_familiarity(features, scaled, kinds, watched, recipe.seed)
        self._familiarity = familiarity.tuned(self._held_out, recipe.unknown_rate)
        design = DESIGNS[recipe.method]
        self.networks = CommitteeInTraining(scaled, examples.codes[is_training], design, recipe.seed)
        self.is_improving = True
        self._best, self._best_epoch, self._least_loss = self.networks.current(), 0, math.inf

    def validate(self, epoch: int) -> None:
        """Keep the committee with the least loss so far, with its probabilities calibrated."""
        committee = self.networks.current()
        sharpness, loss = fit_sharpness(committee.logits(self._held_out), self._held_out_codes)
        if loss < self._least_loss:
            self._best, self._best_epoch, self._least_loss = committee.sharpened(sharpness), epoch, loss
        self.is_improving = epoch - self._best_epoch < _PATIENCE

    def classifier(self) -> Classifier:
        examples = self._examples
        manifest = Manifest(
            examples.classes,
            tuple(examples.feature_names),
            self._recipe.method,
            tuple(name for name in examples.classes if name in examples.non_algal),
            examples.simulated,
            dict(examples.conditions),
            training={**vars(self._recipe), "epochs": self._best_epoch},
        )
        arrays = self._scaling._asdict() | self._familiarity._asdict() | self._best.to_arrays()
        return Classifier.assemble(manifest, arrays)
