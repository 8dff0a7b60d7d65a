"""How the labels of cultures become a model's classes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from photic.errors import PhoticError
from photic.formats.label_spelling import first_spellings, label_key
from photic.formats.names import name_key

OTHER_SPECIES = "other species"
_NON_ALGAL = ("Other SPM", "SPM", "non-algal", "sediment", "silt", "sand", "clay", "detritus", "beads")


@dataclass(frozen=True)
class Classes:
    """How labels become classes. By default, each label is one."""

    taxonomy: Mapping[str, str] = field(default_factory=dict)
    """Each label's class, such as a species' phylum."""
    species: Sequence[str] = ()
    """If any are named, they stay classes, and the other algae become `other species`."""
    non_algal: Sequence[str] = ()
    """Classes that are no algae, besides those with a name such as `Other SPM` or `sediment`."""

    def is_algal(self, name: str) -> bool:
        return name_key(name) not in {name_key(other) for other in (*_NON_ALGAL, *self.non_algal)}

    def assign(self, labels: Sequence[str]) -> dict[str, str]:
        taxonomy = {label_key(label): name for label, name in self.taxonomy.items()}
        species = {label_key(name) for name in self.species}
        classes = {label: taxonomy.get(label_key(label), label) for label in labels}
        _require_known(self.species, labels)
        _require_known(self.non_algal, list(classes.values()))
        if species:
            pooled = {
                label: OTHER_SPECIES if self.is_algal(name) else name for label, name in classes.items()
            }
            return pooled | {label: label for label in labels if label_key(label) in species}
        known = taxonomy.keys() | {label_key(name) for name in taxonomy.values()}
        if taxonomy and (absent := [label for label in labels if label_key(label) not in known]):
            raise PhoticError(f"The taxonomy gives no class for: {', '.join(absent)}. Add a row for each.")
        return classes


def _require_known(names: Sequence[str], labels: Sequence[str]) -> None:
    for name in names:
        if label_key(name) not in {label_key(label) for label in labels}:
            raise PhoticError(
                f"No particle is labelled '{name}'. There are: {', '.join(dict.fromkeys(labels))}."
            )


def read_taxonomy(path: str | Path) -> dict[str, str]:
    """From a table with the columns `label` (or `species`) and `class` (or `phylum`)."""
    from photic.formats.text_table import read_table

    keys, values = ("label", "species", "variety"), ("class", "phylum", "category", "group")
    table = read_table(path, expect=(*keys, *values))
    labels, classes = table.require(*keys), table.require(*values)
    if not len(table):
        raise PhoticError(f"{path} has no rows. List each label and its class.")
    taxonomy: dict[str, str] = {}
    pairs = zip(table.text(labels).tolist(), first_spellings(table.text(classes).tolist()), strict=True)
    for row, (label, name) in enumerate(pairs):
        if not name or taxonomy.setdefault(label_key(label), name) != name:
            raise table.error_at(row, labels, "needs exactly one class.")
    return taxonomy
