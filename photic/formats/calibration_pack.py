"""Specim's calibration files: `.wls` wavelength lists, bad-pixel maps, and `.scp` packs of both."""

import tempfile
import zipfile
import zlib
from pathlib import Path

import numpy as np

from photic.errors import PhoticError
from photic.formats.envi import MAX_LINE_VALUES, open_cube
from photic.formats.text import read_text

_MAX_MEMBER_BYTES = 4 * MAX_LINE_VALUES


def _member(pack: Path, name: str) -> bytes | None:
    try:
        with zipfile.ZipFile(pack) as archive:
            for entry in archive.infolist():
                if entry.filename.replace("\\", "/").lower().endswith(name):
                    if entry.file_size > _MAX_MEMBER_BYTES:
                        raise PhoticError(
                            f"{pack}: {name} is past the limit of {_MAX_MEMBER_BYTES >> 20} MiB."
                        )
                    return archive.read(entry)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise PhoticError(f"{pack} is damaged ({error}). Restore it from a copy.") from error
    return None


def read_wavelengths(path: Path, spectral_binning: int = 1) -> np.ndarray:
    """Band centres in nm, from a `.wls` file or from a pack's list for this binning."""
    from photic.formats.text_table import parse_table

    if not zipfile.is_zipfile(path):
        text = read_text(path, _MAX_MEMBER_BYTES)
    elif member := _member(path, f"wlcal{spectral_binning}b.wls"):
        text = member.decode("utf-8-sig", "replace")
    else:
        raise PhoticError(f"{path} has no wavelengths for a spectral binning of {spectral_binning}.")
    table = parse_table(text, str(path))
    wavelengths_nm = table.numbers(table.names[0])
    if not (len(wavelengths_nm) and (np.diff(wavelengths_nm, prepend=0) > 0).all()):
        raise PhoticError(f"{path}: the first column must hold each band's wavelength in nm, rising.")
    return wavelengths_nm


def read_bad_pixels(path: Path) -> np.ndarray | None:
    """True by (band, sample), from an ENVI map or a pack. None for a pack that has no map."""
    if path.suffix.lower() in (".hdr", ".bpr") or not zipfile.is_zipfile(path):
        cube = open_cube(path)
        cube.check_complete()
        if 1 not in (cube.lines, cube.bands) or cube.lines * cube.samples > MAX_LINE_VALUES:
            raise PhoticError(f"{path} is not a bad-pixel map: it should be a single frame.")
        return cube.read().reshape(-1, cube.samples) != 0
    with tempfile.TemporaryDirectory() as folder:
        for name in ("bprmap.bpr", "bprmap.hdr"):
            if (content := _member(path, name)) is None:
                return None
            Path(folder, name).write_bytes(content)
        return read_bad_pixels(Path(folder, name))
