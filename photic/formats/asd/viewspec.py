"""ViewSpec's text exports: an optional description, then wavelengths and one column a spectrum."""

import re
from datetime import datetime
from itertools import takewhile

import msgspec
import numpy as np

from photic.errors import PhoticError
from photic.formats.asd.spectrum import (
    COSINE_RECEPTOR_DEG,
    MAX_CHANNELS,
    SHORTEST_NM,
    Ranging,
    Spectrum,
    position_degrees,
    true_integration_ms,
)

_OPENING = "Text conversion of header file"
_COLUMN_NAMES = re.compile(
    r'(?im)^[ \t"]*wavelengths?(?: ?[(\[_]?nm[)\]]?)?"? {0,9}([\t;, |])(?=.*\n(?:[\s;,"|]|nm)*\d)'
)
_NAMED_AFTER_FILES = re.compile(r'(?im)^[ \t"]*wavelength.{1,200}?[a-z_\d]\.(asd|0\d\d)\b')
_NUMBER = re.compile(r" *-?\d+([.,]\d+)?([eE][+-]?\d+)? *")
_NUMBER_BYTES = b"0123456789+-.eE "
_TO_COMMAS = bytes.maketrans(b"\t;\n", b",,,")
_CR_TO_LF = bytes.maketrans(b"\r", b"\n")
_JSON_NUMBERS = msgspec.json.Decoder(list[float])
_SUFFIX_QUANTITIES = {"ref": "reflectance", "rad": "radiance", "irr": "irradiance"}


def _decode(data: bytes) -> str:
    lines = data.translate(None, b"\0\r") if b"\n" in data else data.translate(_CR_TO_LF, b"\0")
    return lines.decode("utf-8-sig", "replace")


def is_export(data: bytes) -> bool:
    """Whether it has ViewSpec's description, or columns that are named after ASD files."""
    start = data[:8192]
    return _OPENING.encode() in start or _NAMED_AFTER_FILES.search(_decode(start)) is not None


def parse_export(data: bytes, name: str) -> list[Spectrum]:
    """One spectrum for each column. A lone column takes the export's own name."""
    text = _decode(data)
    columns = _COLUMN_NAMES.search(text) or _COLUMN_NAMES.search(text := _with_wavelengths(text))
    if columns is None:
        raise PhoticError(
            f"{name} needs a first column 'Wavelength', with numbers under it. Export it with the x-axis."
        )
    names, numbers = _parse_columns(text, columns, name)
    if not names or not 1 < len(numbers) <= MAX_CHANNELS:
        raise PhoticError(f"{name} holds no spectrum of 2 to {MAX_CHANNELS} channels. Export it again.")
    wavelengths_nm, *spectra = np.ascontiguousarray(numbers[np.argsort(numbers[:, 0])].T)
    if not (wavelengths_nm[1:] > wavelengths_nm[:-1]).all() or not np.isfinite(wavelengths_nm).all():
        raise PhoticError(f"{name} has a missing or repeated wavelength. Export it again.")
    if wavelengths_nm[0] < SHORTEST_NM:
        raise PhoticError(
            f"{name} has the wavelength {wavelengths_nm[0]:g}. Give nm, with no thousands mark."
        )
    if not text.endswith("\n") and wavelengths_nm[-1] % 25:  # Every instrument's range ends on such a number.
        raise PhoticError(f"{name} is cut short at {wavelengths_nm[-1]:g} nm. Copy it again.")
    descriptions = text[: columns.start()].split(_OPENING)[1:]
    if len(descriptions) != len(names):
        descriptions = [""] * len(names)
    found = [
        _describe(Spectrum(column, wavelengths_nm, values, None), description)
        for column, values, description in zip(names, spectra, descriptions, strict=True)
    ]
    if len(found) == 1:
        found[0].name = name
    return found


def _with_wavelengths(text: str) -> str:
    """An export of values alone, with the column that its description implies."""
    grid = re.search(r"hannel 1 wavelength = (\d{1,5}(?:\.\d+)?) wavelength step = (\d{1,3}(?:\.\d+)?)", text)
    lines = text.rstrip().split("\n")
    values = list(takewhile(_NUMBER.fullmatch, reversed(lines)))[::-1]
    if grid is None or not values or text.count(_OPENING) > 1:
        return text
    rows = [
        f"{float(grid[1]) + float(grid[2]) * channel:.7g}\t{value}" for channel, value in enumerate(values)
    ]
    description, ending = lines[: -len(values)], text[len(text.rstrip()) :]
    return "\n".join([*description, f"Wavelength\t{description[-1].strip() or 'value'}", *rows]) + ending


def _parse_columns(text: str, columns: re.Match[str], source: str) -> tuple[list[str], np.ndarray]:
    header, _, body = text[columns.start() :].partition("\n")
    if (plain := _parse_as_written(header, body, columns[1])) is not None:
        return plain
    from photic.formats.text_table import parse_table

    first_line = text.count("\n", 0, columns.start()) + 1
    table = parse_table(f"{header}\n{body}", source, has_header=True, first_line=first_line)
    return table.names[1:], table.matrix(table.names)


def _parse_as_written(header: str, body: str, separator: str) -> tuple[list[str], np.ndarray] | None:
    """The layout that ViewSpec itself writes. Its numbers are JSON's, whose decoder is the fastest."""
    names, cells = header.strip().split(separator), body.strip().encode() + b"\n"
    row_layout, layout = f"{separator * (len(names) - 1)}\n".encode(), cells.translate(None, _NUMBER_BYTES)
    if separator not in "\t;" or '"' in header or layout != row_layout * (len(layout) // len(names)):
        return None
    try:
        numbers = _JSON_NUMBERS.decode(b"[%b]" % cells[:-1].translate(_TO_COMMAS))
    except msgspec.DecodeError:
        return None
    values = np.fromiter(numbers, float, len(numbers)).reshape(-1, len(names))
    return [name.strip() for name in names[1:]], values


def _describe(spectrum: Spectrum, description: str) -> Spectrum:
    def number(pattern: str) -> int:
        return int(found[1]) if (found := re.search(rf"{pattern} *(\d{{1,9}})", description)) else 0

    # The description is of the source file, so it names the quantity only if that was a finished one.
    spectrum.stored = _SUFFIX_QUANTITIES.get(spectrum.name.rpartition(".")[2].lower())
    finished = re.search(r"Spectrum file is (reflectance|radiance|irradiance)", description)
    if finished and number("file version =") == 1:
        spectrum.stored = finished[1]
    if "a white reference" in description:
        spectrum.has_white = "is compared to a white reference" in description
    spectrum.ranging = Ranging(
        true_integration_ms(number("ntegration time :")), number("SWIR1 gain was"), number("SWIR2 gain was")
    )
    if vnir_last_nm := number("VNIR and SWIR1 was"):
        spectrum.joins_nm = (vnir_last_nm, number("SWIR1 and SWIR2 was"))
    spectrum.serial = number("instrument number was")
    spectrum.calibration_number = number(r"instrument number was +\d+/")
    is_cosine = "cosine receptor" in description
    spectrum.fore_optic_deg = COSINE_RECEPTOR_DEG if is_cosine else number("There was an?")
    spectrum.saved = _saved(description)
    spectrum.latitude, spectrum.longitude = position_degrees(*_position(description))
    return spectrum


def _saved(description: str) -> datetime | None:
    """ViewSpec writes the month first."""
    found = re.search(r"saved: (\d\d)/(\d\d)/((?:19|20|21)\d\d) at (\d\d):(\d\d):(\d\d)", description)
    if found is None:
        return None
    month, day, year, hour, minute, second = map(int, found.groups())
    try:
        return datetime(year, month, day, hour, minute, second)  # noqa: DTZ001
    except ValueError:
        return None


def _position(description: str) -> tuple[float, float]:
    """North and west as ddmm.mmmm. Numbers small enough to be degrees are not trusted."""
    pattern = r"Latitude is ([NS]) ?(\d+\.?\d*)\s+GPS-Longitude is ([EW]) ?(\d+\.?\d*)"
    found = re.search(pattern, description)
    if found is None or (float(found[2]) <= 90 and float(found[4]) <= 180):
        return 0.0, 0.0
    return float(found[2]) * (1 if found[1] == "N" else -1), float(found[4]) * (1 if found[3] == "W" else -1)
