"""What one sample holds, and the table of that."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from photic.errors import UsageError
from photic.formats.label_spelling import label_key
from photic.formats.simulated import SIMULATED
from photic.formats.table import Column, Schema, Table
from photic.instruments.pfsa.taxonomy import OTHER_SPECIES
from photic.models.particles.classifier import Classifier
from photic.models.particles.shares import Shares

DOMINANT_SHARE, COMMON_SHARE = 0.10, 0.01
"""Of the algae, as the PFSA paper defines them."""

_SHARES = Schema(
    "shares",
    (
        Column("sample", "str"),
        Column("class", "str"),
        Column("count", "i8", description="particles given this label"),
        Column("raw_share"),
        *(Column(f"{whole}share{end}") for whole in ("", "algal_") for end in ("", "_low", "_high")),
        Column("rank", "str", description="dominant, common or empty"),
        Column("per_ml", units="1/mL"),
        Column("flags", "str"),
        Column("model", "str"),
        SIMULATED,
    ),
)


@dataclass(frozen=True)
class Composition:
    """Arrays go by the model's labels."""

    name: str
    given_name: str
    """Without the number that tells repeats apart."""
    counts: np.ndarray
    shares: Shares
    algal_shares: Shares
    """Without the non-algal and the unknown particles, which are NaN."""
    per_ml: float
    """Of all particles. NaN without a bead calibration."""
    class_per_ml: np.ndarray
    flags: tuple[str, ...]

    def describe_per_ml(self) -> str:
        """Empty if it is not known."""
        bound = "over " * ("lower_bound" in self.flags)
        return f"{bound}{self.per_ml:,.0f}/mL" if np.isfinite(self.per_ml) else ""

    def ranks(self, labels: Sequence[str]) -> list[str]:
        """A class whose interval reaches zero may be nothing but misread particles, and is not ranked."""
        algal = self.algal_shares
        is_ranked = (self.shares.low > 0) & (np.array(labels) != OTHER_SPECIES)
        conditions = [is_ranked & (algal.share > DOMINANT_SHARE), is_ranked & (algal.share >= COMMON_SHARE)]
        return np.select(conditions, ["dominant", "common"], "").tolist()


def algal_labels(model: Classifier, non_algal: Sequence[str]) -> np.ndarray:
    """Which of the model's labels are algae."""
    classes = [label_key(name) for name in model.classes]
    if strange := [name for name in non_algal if label_key(name) not in classes]:
        raise UsageError(f"The model has no class '{strange[0]}'. It has: {', '.join(model.classes)}.")
    excluded = {label_key(name) for name in (*model.manifest.non_algal, *non_algal)}
    return np.array([name not in excluded for name in classes] + [False])


def shares_table(samples: Sequence[Composition], model: Classifier, simulated: bool) -> Table:
    parts = [_columns(sample, model, simulated) for sample in samples]
    rows = len(model.labels)
    return Table(
        _SHARES, {name: np.concatenate([np.broadcast_to(p[name], rows) for p in parts]) for name in parts[0]}
    )


def _columns(sample: Composition, model: Classifier, simulated: bool) -> dict[str, np.typing.ArrayLike]:
    columns: dict[str, np.typing.ArrayLike] = {
        "sample": sample.name,
        "class": model.labels,
        "count": sample.counts,
        "raw_share": (sample.counts / (sample.counts.sum() or np.nan)).round(5),
        "rank": sample.ranks(model.labels),
        "per_ml": sample.class_per_ml.round(2),
        "flags": " ".join(sample.flags),
        "model": model.id,
        "simulated": simulated,
    }
    for name, shares in (("share", sample.shares), ("algal_share", sample.algal_shares)):
        values = {name: shares.share, f"{name}_low": shares.low, f"{name}_high": shares.high}
        columns |= {key: value.round(5) for key, value in values.items()}
    return columns
