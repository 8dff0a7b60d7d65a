"""Photic: one daemon for aquatic optics.

Each instrument's calls are in its own module: `photic.pfsa`, `photic.acs`, `photic.pigments`,
`photic.sizes`, `photic.core` and `photic.asd`. Names load on first use, which keeps commands quick.
"""

from typing import TYPE_CHECKING

from photic.lazy import lazy_names
from photic.version import __version__ as __version__

if TYPE_CHECKING:
    from photic import acs as acs
    from photic import asd as asd
    from photic import core as core
    from photic import pfsa as pfsa
    from photic import pigments as pigments
    from photic import sizes as sizes
    from photic.daemon.access import make_keys as make_keys
    from photic.daemon.check import check_station as check_station
    from photic.daemon.check import write_template as write_template
    from photic.daemon.client import Client as Client
    from photic.daemon.station import Station as Station
    from photic.daemon.station import run_station as run_station
    from photic.daemon.subscriber import subscribe as subscribe
    from photic.daemon.systemd import systemd_unit as systemd_unit
    from photic.errors import PhoticError as PhoticError
    from photic.formats.output import write_tables as write_tables
    from photic.instruments.campaign import for_each as for_each
    from photic.instruments.export import export as export
    from photic.instruments.reprocess import reprocess as reprocess
    from photic.instruments.results import list_topics as list_topics
    from photic.instruments.results import open_results as open_results
    from photic.instruments.results import read_results as read_results
    from photic.simulators.demo import open_bench as open_bench
    from photic.simulators.demo_station import demo_station as demo_station
else:
    __getattr__, __dir__ = lazy_names(__name__, __file__)
