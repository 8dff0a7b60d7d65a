"""Accuracy on real data: fusion of known warps, and clay from soil spectra with the default training.

Set PHOTIC_REAL_DATA to the folder of measurements. It takes about two minutes.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from photic import core
from photic.models.regression_scores import r_squared, rmse

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.core_support import real_soils
from tests.core_warps import core_halves, fenix_halves, median_error_px
from tests.support import REAL_DATA


def fusion():
    for name, halves, size_px in (("Fenix", fenix_halves(REAL_DATA), 2), ("Core", core_halves(REAL_DATA), 3)):
        with tempfile.TemporaryDirectory() as folder:
            errors = [
                median_error_px(Path(folder), halves, size_px, seed, is_inverted=seed % 2)
                for seed in range(10)
            ]
        print(
            f"| {name}, warps of {size_px} px | median errors {min(errors):.2f} to {max(errors):.2f} px |",
            flush=True,
        )


def soils():
    wavelengths_nm, spectra, clay = real_soils(REAL_DATA)
    samples = core.Samples(wavelengths_nm, spectra, clay, np.arange(len(clay)), np.full(len(clay), ""))

    def score(fold, options):
        is_tested = samples.sample % 5 == fold
        model = core.fit_model(samples.take(~is_tested), "clay", options).model
        pair = clay[is_tested], model.predict(spectra[is_tested], wavelengths_nm)[0]
        return r_squared(*pair), rmse(*pair)

    for method in ("plsr", "svr", "rf"):
        options = core.TrainingOptions(
            methods=[method], transforms=["absorbance"], range_nm=(400, 2450), step=10
        )
        print("| {} on absorbance | R2 {:.4f} | RMSE {:.4f} |".format(method, *score(4, options)), flush=True)
    scores = np.array([score(fold, None)[0] for fold in range(5)])
    print(f"| The default | mean R2 {scores.mean():.3f} | by fold {scores.round(3)} |")


if __name__ == "__main__":
    fusion()
    soils()
