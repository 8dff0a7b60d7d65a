"""The columns of an ASD spectroradiometer's streams and output files."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from photic.formats.asd.spectrum import QUANTITY_UNITS
from photic.formats.table import TIME, Axis, Column, Schema, View
from photic.pipelines.asd.records import LABEL_NAMES, VIEWS

# Stored as bits, so new ones go at the end.
FLAGS = (
    "saturated",
    "cooler_alarm",
    "no_dark",
    "not_dark",
    "too_dim",
    "shutter_closed",
    "incomplete",
    "no_white",
    "one_white",
    "old_white",
    "light_changed",
    "splice_skipped",
    "unfamiliar",
    "time_guessed",
    "quantity_assumed",
    "no_sky_or_plaque",
    "dropped_saturated",
    "negative_rrs",
    "implausible_rrs",
    "low_ndci",
    "no_phycocyanin",
    "lower_bound",
    "not_water",
)
HEALTH_FLAGS = ("saturated", "cooler_alarm")
FLAGS_COLUMN = Column("flags", "u4", flags=FLAGS)
POSITION = (Column("latitude", units="degrees_north"), Column("longitude", units="degrees_east"))
SPECTRA_COUNT = Column("n_spectra", "i4", description="how many spectra were averaged")
RANGING = (
    Column("integration_ms", units="ms"),
    Column("swir1_gain", "i4"),
    Column("swir2_gain", "i4"),
)
WHITE_AGE = Column("white_age_s", units="s", description="since the white reference")
CLASS = (Column("label", "str"), Column("probability"))
INDICES = (
    Column("ndci", units="1", description="normalised difference chlorophyll index"),
    Column("ci", units="sr-1", description="cyanobacteria index of Rrs; times pi for that of rho_w"),
    Column("phycocyanin", units="mg m-3", description="by the published constants of Simis et al. (2005)"),
    Column("ci_cyano", units="sr-1", description="ci where ss665 is positive, else 0"),
    Column("ss665", units="sr-1", description="spectral shape at 665 nm"),
    Column("chlorophyll", units="mg m-3", description="by the published fit of Mishra and Mishra (2012)"),
    Column("a_pc", units="m-1", description="phycocyanin's absorption at 620 nm"),
)
RRS_SCALARS = (
    *INDICES,
    Column("rho", units="1", description="the surface's reflectance for sky light"),
    Column("offset", units="sr-1", description="the residual glint that was subtracted"),
    Column("reference_age_s", units="s", description="from the water to its sky or plaque, the farther"),
    FLAGS_COLUMN,
)

_BITS = {flag: 1 << bit for bit, flag in enumerate(FLAGS)}
_VIEW = Column("view", "u1", labels=VIEWS)
_HEAD = (
    TIME,
    Column("measurement", "i8", description="the same in every stream"),
    *(Column(name, "str") for name in (*LABEL_NAMES, "file")),
    *POSITION,
    SPECTRA_COUNT,
)


def flag_bits(flags: Iterable[str]) -> int:
    return sum(_BITS[flag] for flag in set(flags))


def flag_names(bits: int) -> list[str]:
    return [flag for flag, bit in _BITS.items() if bits & bit]


def spectrum_column(name: str, wavelengths_nm: Sequence[float], dtype: str = "f8") -> Column:
    """`name` is a quantity, `rrs`, or either with `_sd`."""
    units = {**QUANTITY_UNITS, "rrs": "sr-1"}[name.removesuffix("_sd")]
    return Column(name, dtype, units, axes=(Axis.of("wavelength", wavelengths_nm, "nm"),))


def live_schemas(
    wavelengths_nm: Sequence[float], has_model: bool, attrs: Mapping[str, str]
) -> dict[str, Schema]:
    def spectral(*names: str) -> tuple[Column, ...]:
        return tuple(spectrum_column(name, wavelengths_nm, "f4") for name in names)

    spectra = Schema(
        "spectra",
        (
            *_HEAD,
            _VIEW,
            *RANGING,
            Column("drift", description="the counts of the masked pixels"),
            Column("dark_drift", description="the same, during the dark"),
            *(Column(flag, "f4", description="the flag as 0 or 1, for alerts") for flag in HEALTH_FLAGS),
            FLAGS_COLUMN,
            *spectral("counts"),
        ),
        (View("curves", "Counts", ("counts",)),),
        attrs,
    )
    reflectance = Schema(
        "reflectance",
        (
            *_HEAD,
            WHITE_AGE,
            Column("white_change", units="1", description="the next white reference over the last"),
            *(CLASS if has_model else ()),
            FLAGS_COLUMN,
            *spectral("reflectance", "reflectance_sd"),
        ),
        attrs=attrs,
    )
    provisional = replace(
        reflectance,
        name="reflectance_provisional",
        views=(View("curves", "Reflectance, provisional", ("reflectance",)),),
    )
    indices = Schema(
        "indices",
        (*_HEAD, *RRS_SCALARS),
        (View("series", "Pigments from above the water", ("phycocyanin", "chlorophyll")),),
        attrs,
        essential=True,
    )
    rrs_view = View("curves", "Remote-sensing reflectance", ("rrs",))
    rrs = Schema("rrs", (*indices.columns, *spectral("rrs")), (rrs_view,), attrs)
    light = [
        Schema(name, (*_HEAD, _VIEW, FLAGS_COLUMN, *spectral(name)), attrs=attrs)
        for name in ("radiance", "irradiance")
    ]
    return {schema.name: schema for schema in (spectra, reflectance, provisional, rrs, indices, *light)}
