"""The configuration of alerts, checked against what the instruments can publish."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, SecretStr, field_validator, model_validator

from photic.errors import PhoticError
from photic.formats.table import Column, Schema
from photic.instruments.base import Instrument
from photic.pipelines.base import EVENTS
from photic.settings import Settings, validate

DISK = "disk"
_OWN_SUFFIXES = (".silence", ".losses", ".growth", ".no_data", ".beyond_range")


class Notify(Settings):
    urls: tuple[SecretStr, ...] = Field((), max_length=32)
    """Where alerts go: `https://` webhooks, `mailtos://` e-mail, or any other Apprise address."""
    remind_s: float = Field(6 * 3600, gt=0)
    """An alert that nobody has acknowledged is sent again this often."""
    heartbeat_url: SecretStr | None = None
    """Fetched regularly, so that an outside monitor notices when the station dies."""
    heartbeat_s: float = Field(300, gt=0)

    @field_validator("heartbeat_url")
    @classmethod
    def _is_web(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(("http://", "https://")):
            raise ValueError("must start with https:// or http://")
        return url


class Health(Settings):
    silence_s: float = Field(120, gt=0)
    """An instrument or one of its sources that is down this long raises an alert."""
    low_disk_gb: float = Field(2, ge=0)
    skip: tuple[str, ...] = ()
    """Names of instruments' own health alerts to leave out."""


class Growth(Settings):
    factor: float = Field(2, gt=1)
    within_s: float = Field(86_400, gt=0)
    floor: float = Field(gt=0)
    """Growth counts only once the value has reached this, since small numbers double by chance."""


class Rule(Settings):
    name: str = Field(pattern=r"^[\w.-]{1,80}$")
    instrument: str
    stream: str
    column: str
    element: str | float | None = None
    """For a column with an axis: a class name or a wavelength."""
    units: str = ""
    above: dict[str, float] = Field(default_factory=dict)
    """Level names and their thresholds. A bare number is one level, named `alert`."""
    below: dict[str, float] = Field(default_factory=dict)
    growth: Growth | None = None
    statistic: Literal["worst", "mean"] = "worst"
    """What stands for a message of several rows, such as a profile."""
    average_s: float = Field(60, ge=0)
    """The time constant with which values are smoothed."""
    persist_s: float = Field(300, ge=0)
    """How long a level must hold before it is raised, or be absent before it is cleared."""
    hysteresis: float = Field(0.1, ge=0, lt=1)
    """A level clears only this fraction of its threshold back from it."""
    no_data_s: float | None = Field(900, gt=0)
    cells_per_particle: float | None = Field(None, gt=0)
    """The site's own conversion. Thresholds in cells/mL need it: a colony is one particle, but many cells."""

    @field_validator("above", "below", mode="before")
    @classmethod
    def _name_bare_level(cls, given: Any) -> Any:
        return given if isinstance(given, Mapping) else {"alert": given}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.above) == bool(self.below) and (self.above or not self.growth):
            raise ValueError("give either `above` or `below`, or `growth`")
        if self.units.lower().startswith("cells") and self.cells_per_particle is None:
            raise ValueError("particles are not cells: set `cells_per_particle` from this site's microscopy")
        return self

    @property
    def topic(self) -> str:
        return f"{self.instrument}.{self.stream}"

    def element_index(self, column: Column) -> int:
        """Where the watched value lies in a row of the column."""
        if column.dtype == "str" or column.labels or len(column.axes) > 1:
            raise PhoticError(f"'{self.column}' is not a number or a list of numbers.")
        if not column.axes:
            if self.element is not None:
                raise PhoticError(f"'{self.column}' is one number, so it takes no `element`.")
            return 0
        values = column.axes[0].values
        numbers = [value for value in values if not isinstance(value, str)]
        if isinstance(self.element, float) and numbers and min(numbers) <= self.element <= max(numbers):
            return int(np.abs(np.array(numbers) - self.element).argmin())
        names = [str(value).casefold() for value in values]
        if str(self.element).casefold() not in names:
            known = f"{min(numbers):g} to {max(numbers):g}" if numbers else ", ".join(map(str, values))
            raise PhoticError(
                f"'{self.column}' has no element '{self.element}'. Set `element` to one of: {known}."
            )
        return names.index(str(self.element).casefold())


def resolve_rules(
    tables: Sequence[Mapping[str, Any]],
    health: Health,
    instruments: Mapping[str, Instrument[Any]],
    data: Path,
    where: str,
) -> tuple[Rule, ...]:
    """The configured alerts with their presets filled in, and each instrument's health alerts."""
    rules: dict[str, Rule] = {}
    for number, table in enumerate(tables, 1):
        place = f"{where}, alert {number}"
        try:
            filled = _fill({key.lower(): value for key, value in table.items()}, instruments)
        except PhoticError as error:
            raise PhoticError(f"{place}: {error}") from error
        rule = validate(Rule, filled, where=place)
        try:
            if rule.name in (*rules, DISK) or rule.name.endswith(_OWN_SUFFIXES):
                raise PhoticError(f"another alert is named '{rule.name}'. Set `name`.")
            rules[rule.name] = _check(rule, instruments[rule.instrument], data)
        except PhoticError as error:
            raise PhoticError(f"{place}: {error}") from error
    known: list[str] = []
    for name, instrument in instruments.items():
        for own_name, table in instrument.health_alerts().items():
            full_name = f"{name}.{own_name}"
            known += [own_name, full_name]
            if full_name not in rules and not {own_name, full_name} & {*health.skip}:
                rules[full_name] = Rule(**{"no_data_s": None, **table, "name": full_name, "instrument": name})
    if unknown := [name for name in health.skip if name not in known]:
        raise PhoticError(
            f"{where}: health.skip names '{unknown[0]}', but there are: {', '.join(known[1::2])}."
        )
    return tuple(rules.values())


def _fill(table: dict[str, Any], instruments: Mapping[str, Instrument[Any]]) -> dict[str, Any]:
    if "topic" in table:
        table["instrument"], _, table["stream"] = str(table.pop("topic")).partition(".")
    named = table.get("instrument")
    if named is not None and str(named) not in instruments:
        raise PhoticError(f"there is no instrument '{named}'. The station has: {', '.join(instruments)}.")
    if "preset" not in table:
        return {"name": table.get("column", "alert"), **table}
    preset = str(table.pop("preset"))
    offers = {
        name: {**instrument.alert_presets(), **instrument.health_alerts()}
        for name, instrument in instruments.items()
        if named in (None, name)
    }
    owners = [name for name, presets in offers.items() if preset in presets]
    if len(owners) > 1:
        raise PhoticError(f"several instruments offer '{preset}'. Set `instrument`.")
    if not owners:
        known = ", ".join(sorted({name for presets in offers.values() for name in presets})) or "none"
        raise PhoticError(f"no instrument here offers the preset '{preset}'. They offer: {known}.")
    defaults = {"name": preset, "instrument": owners[0], **offers[owners[0]][preset]}
    if preset in instruments[owners[0]].health_alerts():
        defaults = {"no_data_s": None, **defaults, "name": f"{owners[0]}.{preset}"}
    return {**defaults, **table}


def _check(rule: Rule, instrument: Instrument[Any], data: Path) -> Rule:
    """Refuse an alert that could never fire."""
    instrument.check_alert(rule.stream, rule.column)
    pipeline = instrument.pipeline_type(data / rule.instrument)
    pipeline.configure(instrument.settings)
    schemas: dict[str, Schema] = {schema.name: schema for schema in (EVENTS, *pipeline.schemas())}
    if rule.stream not in schemas:
        raise PhoticError(f"with these settings, {rule.instrument} publishes only: {', '.join(schemas)}.")
    schema = schemas[rule.stream]
    if rule.column not in schema:
        known = ", ".join(column.name for column in schema.columns)
        raise PhoticError(f"with these settings, {rule.topic} has no '{rule.column}'. It has: {known}.")
    rule.element_index(schema[rule.column])
    units = rule.units or ("cells/mL" if rule.cells_per_particle else schema[rule.column].units)
    return rule.model_copy(update={"units": units})
