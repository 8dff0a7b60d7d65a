"""Pigments and absorption as users' tables name them, in 1/m and mg/m3 whatever the file's units."""

import re
import unicodedata
from functools import cache

import numpy as np
import polars as pl

from photic.errors import PhoticError, UsageError
from photic.formats import spellings
from photic.formats.names import name_key
from photic.formats.text_table import TextTable

# Letter case and punctuation do not count. `chl` is fluorometric and `TChl` is a + b + c: neither is here.
PIGMENT_ALIASES = {
    "tchla": ("Tot_Chl_a", "chl_a", "total chlorophyll a", "chlorophyll a"),
    "tchlb": ("Tot_Chl_b", "chl_b", "total chlorophyll b", "chlorophyll b"),
    "tchlc": ("Tot_Chl_c", "chl_c", "total chlorophyll c", "chlorophyll c"),
    "mvchlb": (),
    "dvchlb": (),
    "chlc12": ("Chl_c1c2", "Chl_c1+c2", "Chl_c1+2", "chlorophyll c1+c2"),
    "chlc3": ("chlorophyll c3",),
    "fuco": ("fucoxanthin",),
    "perid": ("Peri", "peridinin"),
    "hex": ("Hex-fuco", "Hex19", "19hex", "19'-Hex-fuco", "19'-hexanoyloxyfucoxanthin"),
    "but": ("But-fuco", "But19", "19but", "19'-But-fuco", "19'-butanoyloxyfucoxanthin"),
    "allo": ("alloxanthin",),
    "diadino": ("Diad", "diadinoxanthin"),
    "diato": ("diatoxanthin",),
    "zea": ("zeaxanthin",),
    "pras": ("prasinoxanthin",),
    "abcar": ("alpha-beta-Car",),
    "psc": (),
    "ppc": (),
}
ABSORPTION_ALIASES = {
    "aph": ("aph", "aphy"),
    "ap": ("ap",),
    "anw": ("anw", "atw", "apg", "agp", "a"),
    "ad": ("ad", "anap"),
    "ag": ("ag", "acdom"),
}
PER_METRE = {"1/m": 1.0, "1/cm": 100.0, "1/mm": 1000.0}
MG_PER_M3 = {"mg/m3": 1.0, "ug/l": 1.0, "ng/ml": 1.0, "ng/l": 1e-3, "ug/m3": 1e-3, "mg/l": 1e3}
_FILL_VALUES = (-9999, -999, -99.99, -99, -9.99)
_HIGHEST_FILL = -9
"""No absorption is this negative: such a value stands for none, as -999.9 or -8888 do."""
_BELOW_DETECTION = -8888
_BELOW_DETECTION_WORDS = r"(?i)^(<.*|n\.?d\.?|b\.?d\.?l?\.?|lod|bql)$"
USED_NM = (350, 800)
_MOST_BANDS = 5000
_LARGEST_VALUE = 1e9
_UNIT_SUFFIX = re.compile(r"(.*?)\s*[(\[]([^()\[\]]*[/\-⁻][^()\[\]]*)[)\]]")
_BAND = re.compile(r"([a-z]*)(\d{3}(?:\.\d+)?)(?:nm)?(sd)?")


@cache
def _unit_key(units: str) -> str:
    """`µg L⁻¹` and `ug/l` are one unit, as are `m^-1` and `1/m`."""
    plain = unicodedata.normalize("NFKC", units).lower().replace("μ", "u").replace("−", "-")
    plain = re.sub(r"[\^()\[\]]|\*\*", "", plain).strip()
    inverse = re.fullmatch(r"(?:(\w+)[ .·*_]+)?([a-z]+)-(\d)", plain)
    if inverse:
        plain = f"{inverse[1] or 1}/{inverse[2]}{inverse[3].strip('1')}"
    return plain.replace(" ", "")


def _name_and_units(table: TextTable, column: str) -> tuple[str, str]:
    match = _UNIT_SUFFIX.fullmatch(column)
    return (name_key(match[1]), match[2]) if match else (name_key(column), table.units.get(column, ""))


def _factor(table: TextTable, column: str, known: dict[str, float], given: str | None, option: str) -> float:
    units = given or _name_and_units(table, column)[1] or next(iter(known))
    if _unit_key(units) in known:
        return known[_unit_key(units)]
    if given:
        raise UsageError(f"{option} must be one of {', '.join(known)}, not '{given}'.")
    raise PhoticError(
        f"{table.source}: '{column}' is in '{units}', which is not one of {', '.join(known)}. "
        f"Convert it or, if the label is wrong, give {option}."
    )


def find(table: TextTable, *aliases: str) -> str | None:
    """As `table.find`, for a name that may end in its units."""
    keys = [name_key(alias) for alias in aliases]
    with_units = (column for column in table.names if _name_and_units(table, column)[0] in keys)
    return table.find(*aliases) or next(with_units, None)


def check_band_count(table: TextTable, count: int) -> None:
    if count > _MOST_BANDS:
        raise PhoticError(
            f"{table.source} has {count} wavelengths, and the limit is {_MOST_BANDS}. Thin them."
        )


def absorption_numbers(table: TextTable, columns: list[str], units: str | None) -> np.ndarray:
    values = table.matrix(columns)
    values[(values <= _HIGHEST_FILL) | (values > _LARGEST_VALUE)] = np.nan
    values *= [_factor(table, column, PER_METRE, units, "--absorption-units") for column in columns]
    return values


def find_bands(table: TextTable) -> dict[str, dict[float, str]]:
    """Columns by prefix and wavelength. Deviations have a prefix that ends in `sd`."""
    found: dict[str, dict[float, str]] = {}
    for column in table.names:
        match = _BAND.fullmatch(_name_and_units(table, column)[0])
        if match and USED_NM[0] <= (nm := float(match[2])) <= USED_NM[1]:
            if nm in (bands := found.setdefault(match[1] + (match[3] or ""), {})):
                raise PhoticError(f"{table.source} has two columns for {column}. Remove one.")
            bands[nm] = column
    check_band_count(table, max(map(len, found.values()), default=0))
    return {prefix: dict(sorted(bands.items())) for prefix, bands in found.items()}


def _numbers_or_below_detection(table: TextTable, column: str) -> np.ndarray:
    cells = pl.Series(table.text(column))
    if not cells.str.contains(_BELOW_DETECTION_WORDS).any():
        return table.numbers(column)
    cells = cells.str.replace(_BELOW_DETECTION_WORDS, "0")
    try:
        return spellings.parse_numbers(cells, spellings.decimal_mark(cells.to_list(), ","))
    except spellings.BadCell as bad:
        raise table.error_at(bad.index, column, str(bad)) from None


def _concentrations(table: TextTable, column: str, units: str | None) -> np.ndarray:
    values = _numbers_or_below_detection(table, column)
    values[values == _BELOW_DETECTION] = 0
    values[np.isin(values, _FILL_VALUES)] = np.nan
    if len(bad := np.flatnonzero((values < 0) | (values > _LARGEST_VALUE))):
        raise table.error_at(
            bad[0], column, "is no concentration. Write 0 below detection, or leave it empty."
        )
    return values * _factor(table, column, MG_PER_M3, units, "--pigment-units")


def read_pigments(table: TextTable, units: str | None) -> dict[str, np.ndarray]:
    keyed = [(_name_and_units(table, column)[0], column) for column in table.names]
    pigments = {}
    for name, aliases in PIGMENT_ALIASES.items():
        for alias in map(name_key, (name, *aliases)):
            columns = [column for key, column in keyed if key == alias]
            if len(columns) > 1:
                raise PhoticError(f"{table.source} has more than one column '{columns[0]}'. Remove one.")
            if columns and name not in pigments:
                pigments[name] = _concentrations(table, columns[0], units)
    return pigments
