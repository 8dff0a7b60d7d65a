"""The ac-s's streams and their columns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from photic.dsp.resample import place_of
from photic.formats.record import Record
from photic.formats.table import Axis, Column, Schema, Table, View
from photic.models.pigments import optics
from photic.models.pigments.spectra import Spectra
from photic.pipelines.acs import flags
from photic.pipelines.acs.rows import Rows
from photic.pipelines.acs.settings import Processing
from photic.pipelines.base import event

if TYPE_CHECKING:
    from photic.pipelines.pigments import PigmentStage

METER = "meter"
DOWN, UP = 0, 1
GIVEN_TEMPERATURE = "given_temperature_c"
"""The attribute of results in which a setting stands in for a silent CTD."""
POC_PER_CP660 = 380  # mg/m3 per 1/m.

_PARTS = {"": " less pure water's", "p": " by particles", "g": " by filtered water, less pure water's"}
_CASE_FLAGS = ("no_salinity", "blank_subtracted", "flat_scattering")

FLAGS = Column("flags", "u4", flags=flags.NAMES)
QC = Column("qc", "u1", description="QARTOD: 1 pass, 2 not evaluated, 3 suspect, 4 fail, 9 missing")
_METER = (
    Column("elapsed_ms", "u4", "ms", "since power-on"),
    Column("t_internal", "f8", "degree_C", "inside the meter"),
    Column("t_external", "f8", "degree_C", "at the meter's outer thermistor"),
)
_POSITION = (Column("latitude", "f8", "degrees_north"), Column("longitude", "f8", "degrees_east"))
_DEPTH = Column("depth", "f4", "m")
_WATER = (
    Column("temperature", "f4", "degree_C", "of the water in the tubes, as corrected for"),
    Column("salinity", "f4", "1", "practical salinity, as corrected for"),
    Column("sea_temperature", "f4", "degree_C", "at the ship's intake"),
)
_CAST = (Column("cast", "u4"), Column("direction", "u1", labels=("down", "up")))
_COUNT = Column("count", "u4", description="spectra in the bin")
_SUMMARY = (
    Column("line_height", "f4", "m-1", "absorption line height at 676 nm"),
    Column("beam_attenuation", "f4", "m-1", "at 660 nm"),
)
_FILTER_HEALTH = (
    Column("scattering", "f4", "m-1", "c - a at 500-650 nm, which is drift and fouling"),
    Column("stuck", "u1", description="1 if the period looked like total water"),
)
_RESIDUAL = Column("residual_temperature", "f4", "degree_C", "the temperature error that was removed")
_POC = Column("poc", "f4", "mg m-3", f"{POC_PER_CP660} cp(660), a rough guide")
_GAP = (
    Column("gap_index", "u1", description="the last channel before the filter gap"),
    *(Column(f"gap_{tube}", "f4", "m-1", f"the step in {tube} at the filter gap") for tube in "ac"),
)
_BINNED = (*_WATER, _COUNT, *_SUMMARY)
_VIEWS = {
    "spectra": (View("curves", "Absorption and attenuation", ("a", "c")),),
    "bins": (View("series", "Total water", ("line_height", "beam_attenuation")),),
    "particulate": (View("curves", "Particulate absorption", ("ap",)),),
    "profiles": (View("profile", "Attenuation at 660 nm", ("beam_attenuation",), "depth", "cast"),),
}
_CHANNEL_COUNTS = (
    Column("failed_channels", "u1", description="below 700 nm, outside -0.005 to 12 in the worse tube"),
    Column("suspect_channels", "u1", description="below 700 nm, outside 0.001 to 10 but not failed"),
)


def notice(time_ns: int, name: str, detail: str, *, lost: int = 0, source: str = METER) -> Table:
    return event(Record(source, "", utc_ns=int(time_ns)), name, detail, lost=lost)


def corrections_in(table: Table) -> list[str]:
    """Each combination that ran on some row, in the order of their first rows."""
    codes, first_rows = np.unique(table["corrections"], return_index=True)
    return [table.schema["corrections"].labels[code] for code in codes[first_rows.argsort()]]


def own_grid_columns(wavelengths_nm: np.ndarray, prefix: str = "", what: str = "") -> tuple[Column, Column]:
    a, c = (
        Column(prefix + tube, "f4", "m-1", name + what, (Axis.of(f"{tube}_wavelength", nm, "nm"),))
        for tube, name, nm in zip("ac", ("absorption", "attenuation"), wavelengths_nm, strict=True)
    )
    return a, c


def measured_schema(time: Column, wavelengths_nm: np.ndarray, attrs: Mapping[str, str]) -> Schema:
    columns = (time, *_METER, *own_grid_columns(wavelengths_nm, what=" less pure water's"), FLAGS, QC)
    views = (View("curves", "a and c, not corrected", ("a", "c")),)
    return Schema("spectra", columns, views, {**attrs, "corrections": "none"})


@dataclass(frozen=True)
class _Layout:
    """How one corrected stream differs from the others."""

    place: tuple[Column, ...]
    """The first columns, which its pigments carry too."""
    scalars: tuple[Column, ...]
    part: str = ""
    """Of the water: a key of `_PARTS`."""
    has_residual: bool = False
    binning: str = ""


def _layouts(settings: Processing, time: Column) -> dict[str, _Layout]:
    bin_place = (replace(time, description=f"{time.description}; the bin's start"), *_POSITION, _DEPTH)
    in_time, in_depth = f"{settings.bin_s:g} s", f"{settings.bin_m:g} m"
    of_total, of_particles = settings.residual_temperature is True, settings.residual_temperature is not False
    return {
        "spectra": _Layout((time, *_METER, *_POSITION, _DEPTH), (*_WATER, *_GAP), "", of_total),
        "bins": _Layout(bin_place, _BINNED, "", of_total, in_time),
        "filtered": _Layout((time, *_POSITION, _DEPTH), (*_BINNED, *_FILTER_HEALTH), "g", False, in_time),
        "profiles": _Layout((time, *_CAST, _DEPTH, *_POSITION), _BINNED, "", of_total, in_depth),
        "particulate": _Layout(bin_place, (*_BINNED, _POC), "p", of_particles, in_time),
    }


class Streams:
    """Makes the corrected streams' tables from rows."""

    def __init__(
        self, settings: Processing, time: Column, wavelengths_nm: np.ndarray, attrs: Mapping[str, str]
    ) -> None:
        self._settings, self._wavelengths_nm = settings, wavelengths_nm
        self._axis = Axis.of("wavelength", wavelengths_nm, "nm")
        self._attrs = dict(attrs)
        self._stages: dict[str, PigmentStage] = {}
        self._published: dict[str, Schema] = {}
        self._label_codes: dict[str, np.ndarray] = {}
        self._at_660 = float(place_of(660, wavelengths_nm))
        self._layouts = _layouts(settings, time)
        self.schemas = {name: self._schema(name, layout) for name, layout in self._layouts.items()}

    def _schema(self, name: str, layout: _Layout) -> Schema:
        what = _PARTS[layout.part]
        a, c = f"a{layout.part}", f"c{layout.part}"
        spectra = {a: f"absorption{what}", c: f"attenuation{what}"}
        if layout.part != "g":
            spectra[f"uncorrected_{a}"] = f"absorption{what}, before the scattering correction"
        attrs = dict(self._attrs)
        if layout.binning:
            spectra |= {f"{tube}_sd": f"standard deviation of {tube}" for tube in (a, c)}
            attrs["binning"] = layout.binning
        cases = self._correction_labels(layout.part, layout.has_residual)
        labels = tuple(dict.fromkeys(cases))
        self._label_codes[name] = np.array([labels.index(case) for case in cases], np.uint8)
        columns = (
            *layout.place,
            *layout.scalars,
            *[_RESIDUAL] * layout.has_residual,
            *(Column(key, "f4", "m-1", text, (self._axis,)) for key, text in spectra.items()),
            FLAGS,
            QC,
            *_CHANNEL_COUNTS,
            Column("corrections", "u1", description="what ran on this row", labels=labels),
        )
        return Schema(name, columns, _VIEWS.get(name, ()), attrs)

    def _correction_labels(self, part: str, has_residual: bool) -> list[str]:
        """One for each combination of `_CASE_FLAGS`."""
        settings, labels = self._settings, []
        for index in range(1 << len(_CASE_FLAGS)):
            no_salinity, has_blank, fell_back = index & 1, index & 2, index & 4
            method = settings.scattering
            if fell_back:
                method = "flat" if method == "proportional" else "roettgers_flat"
            steps = {
                "gap": "gap" in settings.corrections,
                "temperature": "temperature" in settings.corrections,
                "salinity": "salinity" in settings.corrections and not no_salinity,
                "blank": has_blank,
                "filtered_subtracted": part == "p",
                "residual_temperature": has_residual,
                f"{method}_{settings.fixed_share if method == 'fixed' else settings.reference_nm:g}": (
                    "scattering" in settings.corrections and part != "g"
                ),
            }
            labels.append("+".join(step for step, ran in steps.items() if ran) or "none")
        return labels

    def table(self, name: str, rows: Rows, *, is_provisional: bool = False) -> Table:
        """Rows name their spectra `a` and `c`, whatever the stream calls them."""
        schema, marks = self.schemas[name], rows["flags"]
        part = self._layouts[name].part
        arrays = dict(rows)
        for pattern in ("a{}", "c{}", "uncorrected_a{}", "a{}_sd", "c{}_sd") if part else ():
            arrays[pattern.format(part)] = rows[pattern.format("")]
        arrays["qc"] = flags.grade(marks)
        case = sum(flags.has(marks, flag) << bit for bit, flag in enumerate(_CASE_FLAGS))
        arrays["corrections"] = self._label_codes[name][case]
        if name != "spectra":
            below = min(int(self._at_660), len(self._wavelengths_nm) - 2)
            share = self._at_660 - below
            arrays["beam_attenuation"] = (1 - share) * rows["c"][:, below] + share * rows["c"][:, below + 1]
            arrays["stuck"] = flags.has(marks, "valve_stuck")
            arrays["poc"] = POC_PER_CP660 * arrays["beam_attenuation"]
            arrays["line_height"] = optics.line_height(
                Spectra(self._wavelengths_nm, rows["a"].astype(float), "anw", "acs")
            )
        return Table(self._as_published(schema, is_provisional), arrays)

    def pigment_tables(self, name: str, rows: Rows, *, is_provisional: bool = False) -> list[Table]:
        """From the rows of the stream `name`."""
        # Filtered water is not a sea without algae, and must not clear an alert.
        absorption = np.where(flags.has(rows["flags"], "no_particles")[:, None], np.nan, rows["a"])
        tables = self._pigment_stage(name).process(absorption, {**rows, "qc": flags.grade(rows["flags"])})
        return [Table(self._as_published(table.schema, is_provisional), table.arrays) for table in tables]

    def _pigment_stage(self, name: str) -> "PigmentStage":
        from photic.pipelines.pigments import PigmentStage  # Most file jobs need none of its models.

        is_profile = name == "profiles"
        if name not in self._stages:
            self._stages[name] = PigmentStage(
                self._settings.pigments,
                self._wavelengths_nm,
                "ap" if name == "particulate" else "anw",
                (*self._layouts[name].place, FLAGS, QC),
                prefix="profile_" if is_profile else "",
                along="depth" if is_profile else "time",
                restart_on="cast" if is_profile else "",
                simulated=self._settings.simulated,
            )
        return self._stages[name]

    def _as_published(self, schema: Schema, is_provisional: bool = False) -> Schema:
        """Only the streams that an operator watches keep their views."""
        name = schema.name + "_provisional" * is_provisional
        if name not in self._published:
            if self._settings.deployment == "profile":
                is_watched = name.startswith(("spectra", "profile"))
            else:
                is_watched = is_provisional or name == "spectra" or self._settings.switching == "none"
            self._published[name] = replace(
                schema,
                name=name,
                views=schema.views if is_watched else (),
                stored=not is_provisional,
                essential=name in ("pigments", "sizes"),
            )
        return self._published[name]

    def all_schemas(self) -> list[Schema]:
        """Every stream under these settings. Raises `PhoticError` if a pigment model does not suit."""
        is_switched = self._settings.switching != "none"
        sources = ["particulate" if is_switched else "bins"]
        sources += ["profiles"] * (self._settings.deployment == "profile")
        derived = [s for name in sources for s in (self.schemas[name], *self._pigment_stage(name).schemas)]
        others = [self.schemas[name] for name in ("spectra", *("bins", "filtered") * is_switched)]
        provisional = [self._as_published(schema, True) for schema in derived if is_switched]
        return [*map(self._as_published, others + derived), *provisional]
