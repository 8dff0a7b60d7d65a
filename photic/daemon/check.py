"""Write a configuration, and check one before a station is left alone with it."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from photic.daemon.addresses import DEFAULT_DASHBOARD, DEFAULT_PUBLISH
from photic.daemon.alerts.outbox import Notice, addresses_of
from photic.daemon.config import Config, load_config
from photic.daemon.sources import probe
from photic.daemon.station import exclusive_use
from photic.errors import PhoticError, UsageError
from photic.formats.atomic import write_atomically
from photic.instruments.kinds import KINDS, load_kind

_TEMPLATE = f"""\
# A Photic station. Paths start at this file's folder. Check it with `photic check`.

name = "photic"                     # Shown on the dashboard and in alerts.
data = "data"                       # Journals, results and the log.
publish = "{DEFAULT_PUBLISH}"    # ZeroMQ.
dashboard = "{DEFAULT_DASHBOARD}"        # "" for none.
# keys = "keys"                     # From `photic keys keys`; needed to listen on a network.

# [retention]                       # Without a rule, nothing is ever deleted.
# journal_days = 30

# [notify]
# urls = ["https://example.org/hook", "mailtos://user:password@example.org?to=operator@example.org"]
# heartbeat_url = "https://example.org/ping"

# [[alerts]]
# topic = "INSTRUMENT.STREAM"       # Or start from a preset, which `photic check` lists.
# column = "COLUMN"
# above = {{ vigilance = 1, alert = 10 }}
"""


def write_template(kinds: Sequence[str] = (), output: Path | str = "station.toml") -> Path:
    """Write a commented configuration for these kinds of instrument; by default, for all."""
    output = Path(output)
    if output.exists():
        raise UsageError(f"{output} already exists. Edit it, or name another file with -o.")
    try:
        templates = [load_kind(kind.lower()).template.strip() for kind in dict.fromkeys(kinds or KINDS)]
    except PhoticError as error:
        raise UsageError(str(error)) from error
    write_atomically(output, "\n\n".join([_TEMPLATE.strip(), *templates]).encode() + b"\n")
    return output


@dataclass(frozen=True)
class Finding:
    subject: str
    is_ok: bool
    detail: str


def check_station(config: Path | str, *, devices: bool = True, test_alert: bool = False) -> Iterator[Finding]:
    """Validate a configuration (or raise `PhoticError`), try its devices, and size its disk."""
    loaded = load_config(config)
    addresses = addresses_of(loaded.station.notify)
    yield Finding("configuration", True, f"valid, for {', '.join(loaded.instruments)}")
    if devices:
        yield from _probe_devices(loaded)
    yield _disk_life(loaded)
    presets = [name for instrument in loaded.built.values() for name in instrument.alert_presets()]
    rules = ", ".join(rule.name for rule in loaded.rules) or "none"
    where = f"sent to {len(addresses)} address(es)" if addresses else "shown, but sent nowhere: see [notify]"
    yield Finding("alerts", True, f"{rules}; {where}. Presets: {', '.join(presets) or 'none'}")
    if test_alert and not addresses:
        yield Finding("test alert", False, "there is nowhere to send it: set urls under [notify]")
    for address in addresses if test_alert else ():
        is_sent = address.deliver(Notice(f"{loaded.station.name}: test", "This is a test. Nothing is wrong."))
        yield Finding("test alert", is_sent, f"{'reached' if is_sent else 'did not reach'} {address.name}")


def _probe_devices(config: Config) -> Iterator[Finding]:
    data = config.station.data
    data.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(exclusive_use(data))
        except PhoticError:
            yield Finding("devices", True, "not tried, since the station is running: see `photic status`")
            return
        for name, instrument in config.built.items():
            (data / name).mkdir(exist_ok=True)
            for source_name, source in instrument.sources().items():
                yield Finding(f"{name}.{source_name}", *probe(source_name, source, data / name))


def _disk_life(config: Config) -> Finding:
    data = config.station.data
    free_bytes = shutil.disk_usage(next(folder for folder in (data, *data.parents) if folder.exists())).free
    usual = bloom = 0.0
    for name, instrument in config.built.items():
        duty = config.instruments[name].duty
        share = min(1.0, duty.on_s / duty.every_s) if duty else 1.0
        own_usual, own_bloom = instrument.bytes_per_day()
        usual, bloom = usual + share * own_usual, bloom + share * own_bloom
    lives = [f"{free_bytes / max(rate, 1):,.1f} days ({rate / 1e9:.2g} GB a day)" for rate in (usual, bloom)]
    detail = (
        f"{free_bytes / 1e9:.1f} GB free: about {lives[0]}, or {lives[1]} in a bloom, if nothing is deleted"
    )
    return Finding("disk", True, detail)
