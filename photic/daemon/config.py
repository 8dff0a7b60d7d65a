"""A station's configuration file."""

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, JsonValue, model_validator

from photic.daemon.access import read_station_keys
from photic.daemon.addresses import DEFAULT_DASHBOARD, DEFAULT_PUBLISH, is_loopback, split_address
from photic.daemon.alerts.outbox import addresses_of
from photic.daemon.alerts.rules import Health, Notify, Rule, resolve_rules
from photic.daemon.commands import parse_command
from photic.daemon.schedule import Duty, Scheduled
from photic.errors import PhoticError
from photic.formats.record import STATION
from photic.formats.text import read_toml
from photic.instruments.base import Instrument
from photic.instruments.kinds import load_kind
from photic.instruments.processor import SEGMENT_S
from photic.pipelines.base import PipelineSettings
from photic.settings import LocalPath, Settings, validate

_INSTRUMENT_NAME = re.compile(r"[A-Za-z][\w-]{0,39}", re.ASCII)


def _check_address(address: str) -> str:
    if address:
        ipaddress.IPv4Address(split_address(address)[0])
    return address


Address = Annotated[str, AfterValidator(_check_address)]


class Storage(Settings):
    segment_s: float = Field(SEGMENT_S, gt=0, le=86_400)
    """The longest stretch of time in one HDF5 segment."""
    reserve_mb: float = Field(64, gt=0, le=1024)
    """Space claimed for each instrument, in which summaries are kept when the disk is full."""


class Retention(Settings):
    """How many days with data to keep. What has no rule is never deleted."""

    journal_days: int | None = Field(None, ge=1)
    results_days: int | None = Field(None, ge=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.results_days and not (self.journal_days and self.journal_days <= self.results_days):
            raise ValueError("results are rebuilt from the journal, so set journal_days too, and no higher")
        return self


class InstrumentConfig(Settings):
    kind: str
    schedule: tuple[Scheduled, ...] = ()
    duty: Duty | None = None
    settings: dict[str, JsonValue]
    base: Path
    """The folder from which relative paths start."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for at in (at for entry in self.schedule for at in entry.at_utc):
            if self.duty and not self.duty.is_on_daily_at(at):
                raise ValueError(f"the duty cycle may be resting at {at:%H:%M}, when a command is scheduled")
        return self

    def build_settings(self, where: str = "settings") -> PipelineSettings:
        return validate(load_kind(self.kind).settings_type, self.settings, where=where, base=self.base)


class StationSettings(Settings):
    name: str = Field("photic", max_length=80)
    data: LocalPath = Field(Path("data"), validate_default=True)
    publish: Address = Field(DEFAULT_PUBLISH, min_length=1)
    control: Address = Field("tcp://127.0.0.1:*", min_length=1)
    dashboard: Address = DEFAULT_DASHBOARD
    keys: LocalPath | None = None
    storage: Storage = Storage()
    retention: Retention = Retention()
    notify: Notify = Notify()
    health: Health = Health()
    alerts: tuple[dict[str, Any], ...] = ()
    instruments: dict[str, dict[str, Any]] = Field(min_length=1, max_length=64)


@dataclass(frozen=True)
class Config:
    """A configuration that has passed every check that needs no device."""

    path: Path
    station: StationSettings
    instruments: Mapping[str, InstrumentConfig]
    built: Mapping[str, Instrument[Any]]
    rules: tuple[Rule, ...]


def load_config(path: Path | str) -> Config:
    """Read and check a station's file, with its calibrations, models, schedules and alerts."""
    path = Path(path)
    base = path.absolute().parent
    station = validate(StationSettings, read_toml(path), where=str(path), base=base)
    for key in ("publish", "control", "dashboard"):
        if (address := getattr(station, key)) and not is_loopback(address) and not station.keys:
            raise PhoticError(
                f"{path}: {key} = '{address}' listens on the network, which needs keys. "
                "Run `photic keys keys`, and add keys = 'keys' at the top of the file."
            )
    if len({name.lower() for name in station.instruments}) < len(station.instruments):
        raise PhoticError(f"{path}: two instruments' names differ only in letter case. Rename one.")
    configs, built = {}, {}
    for name, table in station.instruments.items():
        where = f"{path}, [instruments.{name}]"
        configs[name] = _instrument_config(name, table, base, where)
        built[name] = _build(configs[name], station.data / name, where)
    try:
        addresses_of(station.notify)
        if station.keys:
            read_station_keys(station.keys)
    except PhoticError as error:
        raise PhoticError(f"{path}: {error}") from error
    rules = resolve_rules(station.alerts, station.health, built, station.data, str(path))
    return Config(path.absolute(), station, configs, built, rules)


def _instrument_config(name: str, table: Mapping[str, Any], base: Path, where: str) -> InstrumentConfig:
    if not _INSTRUMENT_NAME.fullmatch(name) or name.lower() == STATION:
        raise PhoticError(f"{where}: a name has letters, digits, '_' and '-', and is not '{STATION}'.")
    own = {key.lower(): value for key, value in table.items() if key.lower() in ("kind", "schedule", "duty")}
    settings = {key: value for key, value in table.items() if key.lower() not in own}
    given = {**own, "kind": str(own.get("kind", name)).lower(), "settings": settings, "base": base}
    return validate(InstrumentConfig, given, where=where)


def _build(config: InstrumentConfig, folder: Path, where: str) -> Instrument[Any]:
    try:
        kind = load_kind(config.kind)
    except PhoticError as error:
        raise PhoticError(f"{where}: {error} Set `kind` to one.") from error
    instrument = kind(config.build_settings(where))
    try:
        kind.pipeline_type(folder).configure(instrument.settings)
        for entry in config.schedule:
            parse_command(instrument.commands(), entry.words, config.base)
    except PhoticError as error:
        raise PhoticError(f"{where}: {error}") from error
    return instrument
