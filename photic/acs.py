"""The ac-s as a library: what `photic acs` does, and the readers beneath it."""

from typing import TYPE_CHECKING

from photic.lazy import lazy_names

if TYPE_CHECKING:
    from photic.formats.acs.device import Device, read_device
    from photic.formats.acs.recordings import open_recording
    from photic.formats.cnv import read_cnv
    from photic.formats.seabass import read_seabass
    from photic.formats.ship_logs import read_ship_log
    from photic.instruments.acs.blanks import make_blanks
    from photic.instruments.acs.files import process, read, stream
    from photic.instruments.acs.lag import estimate_lag
    from photic.instruments.acs.options import PRODUCTS, FileOptions
    from photic.instruments.acs.plots import plot
    from photic.instruments.acs.report import Report
    from photic.pipelines.acs.blanks import BlankLimits
    from photic.simulators.acs.cruise import write_example
else:
    __getattr__, __dir__ = lazy_names(__name__, __file__)

__all__ = [
    "PRODUCTS",
    "BlankLimits",
    "Device",
    "FileOptions",
    "Report",
    "estimate_lag",
    "make_blanks",
    "open_recording",
    "plot",
    "process",
    "read",
    "read_cnv",
    "read_device",
    "read_seabass",
    "read_ship_log",
    "stream",
    "write_example",
]
