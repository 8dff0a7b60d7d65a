"""The flow lag of recordings, against the ship's logs."""

from collections.abc import Iterator
from typing import Any

from photic.calibration.acs import flow_lag
from photic.errors import PhoticError, UsageError
from photic.formats.paths import Paths
from photic.formats.ship_lines import TEMPERATURE
from photic.instruments.acs.inputs import Recordings
from photic.instruments.acs.options import file_options
from photic.instruments.acs.ship_feed import ShipFeed
from photic.pipelines.acs import flags
from photic.pipelines.acs.merge import KEPT_NS, Series
from photic.pipelines.acs.rows import SECOND_NS, Rows, join, size, take
from photic.progress import Progress, no_progress

_STRETCH_SPECTRA = 4 * 6 * 3600


def estimate_lag(recordings: Paths, *, progress: Progress = no_progress, **options: Any) -> float:
    """How many seconds water takes to reach the tubes after the instrument in `ctd` has seen it."""
    source, series = Recordings(file_options(options), recordings), Series(0)
    if not source.options.ctd:
        raise UsageError("The flow lag is found from the ship's temperature. Give --ctd.")
    feed = ShipFeed("ctd", source, series)
    for stretch in filter(None, _optical_temperatures(source, progress)):
        first_ns, last_ns = stretch["time"][[0, -1]].tolist()
        feed.read_past(last_ns + KEPT_NS, first_ns - KEPT_NS)
        time_s, ship_s = (stretch["time"] - first_ns) / SECOND_NS, (series.time_ns - first_ns) / SECOND_NS
        lag_s = flow_lag.estimate_lag_s(time_s, stretch["optical"], ship_s, series.values[:, TEMPERATURE])
        if lag_s is not None:
            return lag_s
    raise PhoticError(flow_lag.NOT_CLEAR)


def _optical_temperatures(source: Recordings, progress: Progress) -> Iterator[Rows]:
    """Some hours of usable spectra at a time."""
    parts: list[Rows] = []
    for rows in source.rows(progress):
        optical_c = flow_lag.optical_temperature_c(rows["a"], source.device.wavelengths_nm[0])
        parts.append(take({"time": rows["time"], "optical": optical_c}, flags.is_usable(rows["flags"])))
        if sum(map(size, parts)) >= _STRETCH_SPECTRA:
            yield join(parts)
            parts = []
    yield join(parts)
