"""Size classes: the calls behind `photic sizes`. `photic.pigments` has their arguments' types."""

from photic.instruments.pigments.jobs import Jobs
from photic.instruments.pigments.products import from_hplc

_jobs = Jobs("sizes")
train, predict, compare = _jobs.train, _jobs.predict, _jobs.compare

__all__ = ["compare", "from_hplc", "predict", "train"]
