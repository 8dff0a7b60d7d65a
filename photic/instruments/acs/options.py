"""What a file job can be asked for."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from photic.errors import UsageError, check_choice
from photic.formats.ship_lines import DateOrder, SeabirdField
from photic.formats.time_zones import check_timezone
from photic.pipelines.acs.settings import Processing
from photic.settings import AssetFile, LocalPath, validate

PRODUCTS = ("spectra", "bins", "particulate", "filtered", "profiles", "pigments", "sizes")


class FileOptions(Processing):
    device: AssetFile | None = None
    """Needed unless the recording holds its own copy, as a `.dat` does."""
    ctd: tuple[LocalPath, ...] = ()
    """Logs of a CTD or thermosalinograph, `.cnv` files or tables, or folders of them."""
    ctd_fields: tuple[SeabirdField, ...] = ()
    gps: tuple[LocalPath, ...] = ()
    valve: AssetFile | None = None
    """A table of the valve's moves."""
    date_order: DateOrder | None = None
    """Of the stamps in logs, where they could be day/month or month/day."""
    max_gap_s: float | None = Field(None, gt=0)
    """The longest gap in the ship's data to interpolate across: by default three intervals, or 15 s."""
    start: str | datetime | None = None
    """The time of the first packet, for recordings without a clock."""
    name_time: Literal["start", "end"] = "start"
    """What the time in a recording's name marks. Compass names scheduled recordings by their end."""
    timezone: str | None = None
    """Of every time that names no zone."""

    @field_validator("ctd", "gps", mode="before")
    @classmethod
    def _allow_one(cls, given: Any) -> Any:
        return [given] if isinstance(given, str | Path) else given

    @field_validator("ctd_fields", mode="before")
    @classmethod
    def _split(cls, given: Any) -> Any:
        return given.lower().replace(",", " ").split() if isinstance(given, str) else given


def is_lag_estimated(given: Mapping[str, Any]) -> bool:
    return str(given.get("lag_s")).lower() == "auto"


def file_options(given: Mapping[str, Any], product: str | None = None) -> FileOptions:
    """With what a valve's table and the product imply. A lag that is still to be estimated is 0."""
    options = {"switching": "valve", **given} if given.get("valve") else dict(given)
    if product == "profiles":
        options["deployment"] = "profile"
    if is_lag_estimated(given):
        options["lag_s"] = 0
    valid = validate(FileOptions, options, where="Options", error_type=UsageError)
    if valid.timezone:
        check_timezone(valid.timezone)
    return valid


def _usual_product(options: FileOptions) -> str:
    if options.deployment == "profile":
        return "profiles"
    if options.switching != "none":
        return "particulate"
    return "bins" if "bin_s" in options.model_fields_set else "spectra"


def choose_stream(product: str | None, options: FileOptions) -> str:
    product = product or _usual_product(options)
    check_choice("product", product, PRODUCTS)
    if not options.corrections and (product != "spectra" or options.ctd or options.gps):
        raise UsageError("--corrections none stops at the device calibration: it neither merges nor bins.")
    if product in ("particulate", "filtered") and options.switching == "none":
        raise UsageError(f"{product} needs filtered periods. Give --switching detect, schedule, or --valve.")
    if options.switching == "valve" and not options.valve:
        raise UsageError("--switching valve needs the table of the valve's moves. Give --valve.")
    is_by_depth = options.deployment == "profile" and product in ("pigments", "sizes")
    return f"profile_{product}" if is_by_depth else product
