"""Files written by the first release, which every later one must read alike. Never write them again."""

from pathlib import Path

import numpy as np
import pytest

from photic.calibration.beads import Counting, load_beads
from photic.models.particles.classifier import load_classifier

STORED = Path(__file__).parent / "stored"


def test_a_classifier_gives_the_answers_that_it_gave_when_it_was_saved():
    model = load_classifier(STORED / "classifier-1.h5")
    codes, probability = model.predict([[-1, 1, 0, 5e29], [0.5, 1, 1, 5e29], [9, 1, 0, 5e29]])
    assert (model.id, model.labels, codes.tolist()) == ("a143f6e98595", ("a", "b", "unknown"), [0, 1, 2])
    np.testing.assert_allclose(probability, [0.89546, 0.76292, np.nan], atol=1e-4)
    np.testing.assert_allclose(model.shares([70, 28, 2]).share, [0.81937, 0.18063, 0.0], atol=1e-4)


def test_a_bead_calibration_keeps_its_id_and_its_flow():
    beads = load_beads(STORED / "beads-1.h5")
    assert beads.id == "e886374233d1"
    assert beads.concentration(Counting(1600, 10, 2, 0.1, 0.001)) == (pytest.approx(2000), False)
