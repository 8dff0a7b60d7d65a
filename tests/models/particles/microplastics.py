"""The real tables, split by row order as their publisher did."""

import numpy as np

from photic.formats.text_table import read_table
from photic.models.class_scores import score_classes
from photic.models.particles.training import calibration_error, fit_classifier

MEANS = ["I", "Q", "U", "V", "P", "ch5"]


class Microplastics:
    def __init__(self, real_data):
        paths = sorted((real_data / "pfsa" / "microplastics").glob("*.csv"))
        tables = [read_table(path) for path in paths]
        self.names, self.classes = tables[0].names, [path.stem for path in paths]
        self.features = np.vstack([table.matrix(self.names) for table in tables])
        self.codes = np.repeat(range(len(tables)), [len(table) for table in tables])
        self.is_test = np.concatenate([np.arange(len(table)) >= round(0.75 * len(table)) for table in tables])

    def fit(self, names, **recipe):
        rows, columns = ~self.is_test, [self.names.index(name) for name in names]
        labels = np.array(self.classes)[self.codes[rows]]
        return fit_classifier(self.features[rows][:, columns], labels, names, **recipe).for_columns(
            self.names
        )

    def score(self, model):
        """The scores on the last quarter of each file, and the calibration error."""
        true, (predicted, probability) = self.codes[self.is_test], model.predict(self.features[self.is_test])
        scores = score_classes(true, predicted, model.classes, model.labels)
        return scores, calibration_error(probability, predicted, true)
