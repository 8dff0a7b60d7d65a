"""Find and read ASD files. They are known by their content, as old ones end in .000, .001 and so on."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from photic.errors import PhoticError, describe
from photic.formats.asd.binary import has_signature, parse_binary
from photic.formats.asd.spectrum import Spectrum
from photic.formats.asd.viewspec import is_export, parse_export
from photic.formats.paths import Paths, as_paths

MAX_FILE_BYTES = 256 << 20
_SPECTRUM_NAME = re.compile(r"(?i)\.(asd|\d{3})(\.(ref|rad|irr))?(\.txt)?$")
_DECIMAL_NAME = re.compile(r"(?i)\d\.\d{3}\.txt$")  # Such as rho_0.028.txt, or an export of plot1.000.
_CALIBRATION_NAME = re.compile(r"(?i)((abs|bse)\d+\.ref|lmp\d+\.ill|(ni|cos|\d+i)\d+\.raw)")
_RESULT_SUFFIX = re.compile(r"(?i)(\.(ref|rad|irr))?(\.txt)?$")


def is_named_like_spectrum(name: str) -> bool:
    return _SPECTRUM_NAME.search(name) is not None


def holds_spectra(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(8192)
    return has_signature(start) or is_export(start)


def read_spectra(path: str | Path) -> list[Spectrum]:
    """The spectrum in a binary file, or those in a ViewSpec export."""
    path = path if isinstance(path, Path) else Path(path)
    with path.open("rb", buffering=0) as file:
        if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
            raise PhoticError(f"{path} is past the limit of {MAX_FILE_BYTES >> 20} MiB for an ASD file.")
        data = file.readall()
    if has_signature(data):
        return [parse_binary(data, str(path))]
    if is_export(data) or b"wavelength" in data[:8192].lower():
        return parse_export(data, str(path))
    raise PhoticError(f"{path} is {'neither an ASD spectrum nor a ViewSpec export' if data else 'empty'}.")


def read_each(paths: Iterable[Path]) -> tuple[list[Spectrum], list[str]]:
    """The files' spectra, and a message for each file that cannot be read."""
    spectra, failures = [], []
    for path in paths:
        try:
            spectra += read_spectra(path)
        except (PhoticError, OSError) as error:
            failures.append(describe(error))
    return spectra, failures


def read_spectrum(path: str | Path) -> Spectrum:
    """A file's only spectrum."""
    spectra = read_spectra(path)
    if len(spectra) > 1:
        raise PhoticError(f"{path} holds {len(spectra)} spectra, where one is needed.")
    return spectra[0]


def find_files(inputs: Paths) -> list[Path]:
    """The files named, and those under each folder that are measurements."""
    found: list[Path] = []
    for path in as_paths(inputs):
        found += _spectra_under(path) if path.is_dir() else [path]
    return list(dict.fromkeys(found))


def _spectra_under(folder: Path) -> Iterator[Path]:
    with os.scandir(folder) as entries:
        visible = sorted((entry for entry in entries if entry.name[0] != "."), key=lambda entry: entry.name)
    for entry in visible:
        path = folder / entry.name
        if entry.is_dir(follow_symlinks=False):
            yield from _spectra_under(path)
        elif is_measurement(path):
            yield path


def is_measurement(path: Path) -> bool:
    """Whether a file in a folder is named like a spectrum, or holds one. Calibrations lie among them."""
    if is_named_like_spectrum(path.name) and not _DECIMAL_NAME.search(path.name):
        return True
    try:
        return not _CALIBRATION_NAME.fullmatch(path.name) and path.is_file() and holds_spectra(path)
    except OSError:
        return True  # Reading it will name it among the failures.


def is_copy(names: Sequence[str]) -> np.ndarray:
    """Which are ViewSpec's results, such as `a.asd.ref` or `a.asd.txt`, of another of these spectra."""
    sources = [_RESULT_SUFFIX.sub("", name, count=1) for name in names]
    originals: dict[str, str] = {}
    for name, source in sorted(zip(names, sources, strict=True)):
        originals.setdefault(source, name)
    return np.array([originals[source] != name for name, source in zip(names, sources, strict=True)], bool)


def short_names(names: list[str]) -> list[str]:
    """File names, with as much of their folders as tells them apart, in a form safe to store."""
    names = [name.encode(errors="replace").decode() for name in names]
    bare = [name.rpartition(os.sep)[2] for name in names]
    if len(set(bare)) == len(set(names)):
        return bare
    paths = [Path(name).absolute() for name in names]
    common = os.path.commonpath(paths) if len({path.anchor for path in paths}) == 1 else None
    return [(path.relative_to(common) if common else path).as_posix() for path in paths]
