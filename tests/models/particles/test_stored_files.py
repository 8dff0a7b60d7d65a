"""Files written by the first release, which every later one must read alike. Never write them again."""

from pathlib import Path

import numpy as np
import pytest

from photic.calibration.beads import Counting, load_beads
from photic.models.particles.classifier import load_classifier

STORED = Path(__file__).parents[2] / "fixtures" / "v1"


def test_a_classifier_gives_the_answers_that_it_gave_when_it_was_saved():
    model = load_classifier(STORED / "pfsa-classifier.h5")
    codes, probability = model.predict([[-1, 1, 0, 5e29], [0.5, 1, 1, 5e29], [9, 1, 0, 5e29]])
    assert (model.id, model.labels, codes.tolist()) == ("dd0ed58c77c4", ("a", "b", "unknown"), [0, 1, 2])
    np.testing.assert_allclose(probability, [0.91094, 0.67807, np.nan], atol=1e-4)
    np.testing.assert_allclose(model.shares([70, 28, 2], 0.2).share, [0.95108, 0.04892, 0.0], atol=1e-4)


def test_a_bead_calibration_keeps_its_id_and_its_flow():
    beads = load_beads(STORED / "pfsa-beads.h5")
    assert beads.id == "e886374233d1"
    assert beads.concentration(Counting(1600, 10, 2, 0.1, 0.001)) == (pytest.approx(2000), False)
