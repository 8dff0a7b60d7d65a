"""The table of kinds. Entries are names, so that a station imports only the kinds that it runs."""

import pkgutil
from typing import Any

from photic.errors import PhoticError
from photic.instruments.base import Instrument

KINDS = {
    "pfsa": "photic.instruments.pfsa.instrument:Pfsa",
    "acs": "photic.instruments.acs.instrument:Acs",
    "specim": "photic.instruments.specim.instrument:Specim",
    "asd": "photic.instruments.asd.instrument:Asd",
}
ENTRY_POINT_GROUP = "photic.instruments"


def load_kind(kind: str) -> type[Instrument[Any]]:
    """One of Photic's kinds, or one that an installed package declares as an entry point."""
    if kind in KINDS:
        return pkgutil.resolve_name(KINDS[kind])
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINT_GROUP, name=kind):
        return entry.load()
    raise PhoticError(f"'{kind}' is not a kind of instrument. The kinds are: {', '.join(KINDS)}.")
