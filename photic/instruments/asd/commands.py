"""What `photic send asd ...` can ask for."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, Any

from pydantic import Field, field_validator

from photic.drivers.fieldspec_protocol import INTEGRATION_MS
from photic.errors import PhoticError, UsageError
from photic.formats.table import Table
from photic.instruments.asd.measuring import Measuring
from photic.instruments.asd.sources import Spectrometer
from photic.instruments.base import Command, Session
from photic.pipelines.asd import records
from photic.pipelines.asd.settings import Scans, Spectra
from photic.pipelines.asd.streams import flag_names
from photic.settings import AssetFile, Settings

_RESULT_TIMEOUT_S = 60.0
_WATER_SPECTRA = 10
# Beyond this one view would take a quarter of an hour.
_NIGHT_INTEGRATION_MS = 5000

Label = Annotated[str, Field(max_length=200, pattern=r"^[^\x00-\x1f]*$")]
Level = Annotated[int, Field(ge=0, le=4096)]
Result = dict[str, Any]


class Optimise(Settings):
    """Set the integration time and gains for the panel in view. This voids the dark and the white."""


class Set(Settings):
    """Set the integration time, gains or offsets by hand. This voids the dark and the white."""

    integration_ms: float | None = None
    """8.5, 17, 34, 68 and so on."""
    swir1_gain: Level | None = None
    swir2_gain: Level | None = None
    swir1_offset: Level | None = None
    swir2_offset: Level | None = None

    @field_validator("integration_ms")
    @classmethod
    def _is_a_step(cls, milliseconds: float | None) -> float | None:
        if milliseconds is not None and milliseconds not in INTEGRATION_MS.values():
            raise ValueError("it must be 8.5, 17, 34, 68 or a further doubling")
        return milliseconds


class Dark(Settings):
    """Take a dark reference. With a shutter, the other commands do so when they need one."""


class White(Settings):
    """Take a dark and a white reference, and reissue the reflectances since the last."""

    optimise: bool | None = None
    """By default, only the first time, or if the panel is too bright or too dim."""


class Labels(Settings):
    """Label the measurements that follow: by the trigger, from the folder, or by commands that give none."""

    species: Label = ""
    site: Label = ""
    patch: Label = ""
    category: Label = ""

    def labels(self) -> dict[str, str]:
        return {name: getattr(self, name) for name in records.LABEL_NAMES}


class Measure(Labels):
    """Measure reflectance. Move the fibre over the patch meanwhile."""

    spectra: Spectra | None = None
    """How many to average."""
    scans: Scans | None = None
    """In each spectrum."""


class Counts(Measure):
    """Measure with no white reference: counts, and radiance or irradiance if calibrated."""


class WaterView(Settings):
    """Measure one of the three views of remote-sensing reflectance: plaque, sky or water."""

    site: Label = ""
    wind: Annotated[float, Field(ge=0, le=40)] | None = None
    """In m/s, for the water."""
    spectra: Spectra = _WATER_SPECTRA
    scans: Scans | None = None
    optimise: bool | None = None
    """For this view; the default with a shutter. It voids the white reference."""


class Rrs(WaterView):
    """Turn to the plaque, the sky and the water with the `aim` program, and give the bloom indices."""


class Model(Settings):
    """Classify with another model from `photic asd train`."""

    file: AssetFile


def _optimise(measuring: Measuring, session: Session, _: Optimise) -> Result:
    measuring.aim("white")
    return measuring.optimise()._asdict()


def _set(measuring: Measuring, session: Session, arguments: Set) -> Result:
    given = arguments.model_dump(exclude_none=True)
    if not given:
        raise UsageError("set: name a setting, such as --integration-ms 68.")
    device = measuring.change_ranging(**given)
    if arguments.integration_ms:
        device.set_integration(round(math.log2(arguments.integration_ms / INTEGRATION_MS[0])))
    for swir in (1, 2):
        for name, apply in (("gain", device.set_gain), ("offset", device.set_offset)):
            if f"swir{swir}_{name}" in given:
                apply(swir, given[f"swir{swir}_{name}"])
    measuring.connection.is_ranged = True
    return given


def _dark(measuring: Measuring, session: Session, _: Dark) -> Result:
    return {"drift": measuring.dark().drift}


def _white(measuring: Measuring, session: Session, arguments: White) -> Result:
    scan = measuring.white(optimise=arguments.optimise)
    alarm = {"flags": "cooler_alarm"} if scan.has_cooler_alarm else {}
    return {"integration_ms": scan.setup.integration_ms, "peak_counts": round(scan.counts.max()), **alarm}


def _measure(view: str, measuring: Measuring, session: Session, arguments: Measure) -> Result:
    settings = measuring.settings
    spectra, scans = arguments.spectra or settings.spectra, arguments.scans or settings.scans
    if view == "target" and not measuring.has_white():
        raise PhoticError(
            "There is no valid white reference: none was taken, it is too old, or the settings or the link "
            "changed. Point at the panel and send 'white'; or send 'counts' to do without."
        )
    with (
        session.results("spectra", _RESULT_TIMEOUT_S) as counted,
        session.results("reflectance_provisional", _RESULT_TIMEOUT_S) as reflected,
    ):
        measuring.aim(view, arguments.labels())
        measuring.view(view, spectra, scans, labels=arguments.labels())
        row = _next_of_view(counted, view)
        if view == "counts":
            return _summary(row)
        if row.flagged("no_white")[0]:
            raise PhoticError("The counts are kept, but the white reference had lapsed. Send 'white' again.")
        number = row["measurement"][0]
        return _summary(next(t for t in reflected if t["measurement"][0] == number), "label", "probability")


def _water_views(
    views: tuple[str, ...], measuring: Measuring, session: Session, arguments: WaterView
) -> Result:
    settings = measuring.settings
    if settings.plaque is None:
        raise PhoticError("Set plaque, the plaque's certificate or its reflectance, in the configuration.")
    if len(views) > 1 and not settings.aim:
        raise PhoticError("'rrs' needs the aim setting. By hand, send 'plaque', 'sky' and 'water' in turn.")
    optimise = settings.shutter if arguments.optimise is None else arguments.optimise
    request = {"labels": {"site": arguments.site}, "wind_m_s": arguments.wind}
    with (
        session.results("spectra", _RESULT_TIMEOUT_S) as counted,
        session.results("rrs", _RESULT_TIMEOUT_S) as indexed,
    ):
        for view in views:
            session.phase(view)
            measuring.aim(view, {"site": arguments.site})
            if optimise and measuring.optimise().integration_ms > _NIGHT_INTEGRATION_MS:
                raise PhoticError(f"The {view} is too dark to measure.")
            measuring.view(view, arguments.spectra, arguments.scans or settings.scans, **request)
            row = _next_of_view(counted, view)
            if row.flagged("saturated")[0]:
                raise PhoticError(f"The {view} saturates the detector. Optimise on it, and measure again.")
            if row.flagged("too_dim")[0]:
                raise PhoticError(f"The {view} is too dim to serve as a reference.")
        if len(views) == 1:
            return _summary(row)
        number = row["measurement"][0]
        return _summary(
            next(t for t in indexed if t["measurement"][0] == number), "ndci", "ci", "phycocyanin"
        )


def _next_of_view(tables: Iterator[Table], view: str) -> Table:
    return next(table for table in tables if table.names("view")[0] == view)


def _summary(row: Table, *more: str) -> Result:
    shown = {name: row[name][0].item() for name in ("measurement", "n_spectra", *more) if name in row.schema}
    flags = [flag for flag in flag_names(int(row["flags"][0])) if flag != "one_white"]
    return shown | ({"flags": " ".join(flags)} if flags else {})


def _label(session: Session, arguments: Labels) -> Result:
    session.record(records.LABELS, arguments.labels())
    return arguments.labels()


def _swap_model(session: Session, arguments: Model) -> Result:
    session.update_settings(model=arguments.file)
    return {"model": arguments.file.name}


FOLDER_COMMANDS = {
    "label": Command(Labels, _label, interrupts=True),
    "model": Command(Model, _swap_model, interrupts=True),
}


def link_commands(spectrometer: Spectrometer) -> dict[str, Command]:
    def on_link(arguments: type[Settings], steps: Callable[[Measuring, Session, Any], Result]) -> Command:
        def run(session: Session, given: Settings) -> Result:
            with spectrometer.lend(session) as measuring:
                return steps(measuring, session, given)

        return Command(arguments, run)

    return {
        "optimise": on_link(Optimise, _optimise),
        "set": on_link(Set, _set),
        "dark": on_link(Dark, _dark),
        "white": on_link(White, _white),
        "measure": on_link(Measure, partial(_measure, "target")),
        "counts": on_link(Counts, partial(_measure, "counts")),
        **{view: on_link(WaterView, partial(_water_views, (view,))) for view in records.WATER_VIEWS},
        "rrs": on_link(Rrs, partial(_water_views, records.WATER_VIEWS)),
        **FOLDER_COMMANDS,
    }
