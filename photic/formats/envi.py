"""ENVI cubes of any size. Lines are read and written in blocks shaped (lines, bands, samples)."""

import os
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from io import BufferedReader
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import DTypeLike

from photic.errors import PhoticError
from photic.formats.atomic import atomic_output
from photic.formats.envi_header import Header, format_header, read_header

DATA_TYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
DATA_SUFFIXES = (".raw", ".dat", ".img", ".bil", ".bsq", ".bip", ".bpr", ".bin", ".hyspex", "")
LAYOUT_KEYS = (
    "file type",
    "samples",
    "bands",
    "lines",
    "interleave",
    "data type",
    "header offset",
    "byte order",
)
MAX_LINE_VALUES = 1 << 24
"""Twelve times the largest Specim frame."""
MAX_BANDS = 5000
_BLOCK_VALUES = 3 << 20
_RELEASE_BYTES = 8 << 20
_LONGEST_UM = 20
"""No camera sees 20 nm, so such wavelengths are in micrometres, whatever their header says."""
_NM_PER_UNIT = {"micrometers": 1e3, "micrometres": 1e3, "microns": 1e3, "um": 1e3, "µm": 1e3}


@dataclass(frozen=True)
class Cube:
    """A header, and the way to its data. It holds no file open, so any thread may read."""

    path: Path
    header: Header
    samples: int
    lines: int
    bands: int
    dtype: np.dtype
    interleave: str
    offset: int

    @cached_property
    def wavelengths_nm(self) -> np.ndarray | None:
        if "wavelength" not in self.header:
            return None
        values = self.header.numbers("wavelength", self.bands)
        if not np.isfinite(values).all():
            raise self.header.error("wavelength", "has a value that is not finite")
        units = self.header.text("wavelength units").lower()
        are_micrometres = values.max() < _LONGEST_UM and (values % 1).any()  # Whole numbers count bands.
        return values * _NM_PER_UNIT.get(units, 1e3 if are_micrometres else 1.0)

    @cached_property
    def exposure_ms(self) -> np.ndarray | None:
        """By band, because a camera with two detectors has an exposure for each."""
        if "tint" in self.header:
            return np.full(self.bands, self._exposure("tint"))
        by_band = np.full(self.bands, np.nan)
        for detector in "12":
            if f"tint{detector}" in self.header and f"vimg{detector}" in self.header:
                first, last = np.nan_to_num(self.header.numbers(f"vimg{detector}", 2)).clip(1, MAX_BANDS)
                by_band[int(first) - 1 : int(last)] = self._exposure(f"tint{detector}")
        return None if np.isnan(by_band).any() else by_band

    def _exposure(self, key: str) -> float:
        if not 0 < (exposure_ms := self.header.number(key)) < np.inf:
            raise self.header.error(key, "is not an exposure above 0 ms")
        return exposure_ms

    @cached_property
    def data_path(self) -> Path:
        found = _sibling(self.path, [self.path.stem + suffix for suffix in DATA_SUFFIXES])
        if found is None:
            raise PhoticError(f"{self.path} has no data file. Put {self.path.stem}.raw beside it.")
        return found

    @property
    def line_bytes(self) -> int:
        return self.samples * self.bands * self.dtype.itemsize

    @property
    def block_lines(self) -> int:
        """How many lines to handle at a time."""
        return max(1, _BLOCK_VALUES // (self.samples * self.bands))

    def stored_lines(self) -> int:
        """By the data file's size, which may be growing."""
        return max(self.data_path.stat().st_size - self.offset, 0) // self.line_bytes

    def check_complete(self) -> None:
        if self.lines == 0:
            raise PhoticError(f"{self.path} has no lines.")
        if (stored := self.stored_lines()) < self.lines:
            remedy = f", or set 'lines = {stored}' in {self.path.name}" * (self.interleave != "bsq")
            raise PhoticError(
                f"{self.data_path} is short: it holds {stored} of the {self.lines} lines in its header. "
                f"Copy it again{remedy}."
            )

    def read(self, start: int = 0, stop: int | None = None, out: np.ndarray | None = None) -> np.ndarray:
        """Stored values as (lines, bands, samples). A BIL file is read into `out`, if that is given."""
        count = (self.lines if stop is None else stop) - start
        with self.data_path.open("rb") as file:
            if self.interleave == "bsq":
                planes = np.empty((self.bands, count, self.samples), self.dtype)
                for band, plane in enumerate(planes):
                    self._fill(plane, file, (band * self.lines + start) * self.samples * self.dtype.itemsize)
                return planes.transpose(1, 0, 2)
            if self.interleave == "bip":
                pixels = np.empty((count, self.samples, self.bands), self.dtype)
                return self._fill(pixels, file, start * self.line_bytes).transpose(0, 2, 1)
            frames = np.empty((count, self.bands, self.samples), self.dtype) if out is None else out
            return self._fill(frames, file, start * self.line_bytes)

    def _fill(self, array: np.ndarray, file: BufferedReader, position: int) -> np.ndarray:
        file.seek(self.offset + position)
        if file.readinto(array.reshape(-1).view(np.uint8).data) < array.nbytes:
            raise PhoticError(f"{self.data_path} is shorter than its header says. Copy it again.")
        return array

    def release(self, stop: int) -> None:
        """Say that the lines before `stop` are done with, so that the system reuses their cache."""
        with self.data_path.open("rb") as file:
            _release_cache(file, self.offset + stop * self.line_bytes)

    def blocks(self, *, reuses_memory: bool = False) -> Iterator[np.ndarray]:
        """All lines, some at a time. Reusing memory is quicker, but each block may overwrite the last."""
        room = np.empty((self.block_lines, self.bands, self.samples), self.dtype) if reuses_memory else None
        for start in range(0, self.lines, self.block_lines):
            count = min(self.block_lines, self.lines - start)
            yield self.read(start, start + count, None if room is None else room[:count])


def _release_cache(file: BinaryIO, size: int) -> None:
    """Start writing the first `size` bytes to the disk, and drop from the cache those that are on it."""
    if sys.platform == "linux" and size > 0:
        os.posix_fadvise(file.fileno(), 0, size, os.POSIX_FADV_DONTNEED)


def _sibling(path: Path, names: Iterable[str]) -> Path | None:
    """The first of these files beside `path`, in any letter case, since they come from Windows."""
    files = {entry.name.lower(): entry.name for entry in os.scandir(path.parent) if entry.is_file()}
    for name in names:
        if (exact := path.with_name(name)).is_file():
            return exact
        if name.lower() in files:
            return path.with_name(files[name.lower()])
    return None


def find_header(path: Path) -> Path | None:
    """From the name of the header or of its data file."""
    if path.suffix.lower() == ".hdr":
        return _sibling(path, [path.name])
    return _sibling(path, [f"{path.name}.hdr", f"{path.stem}.hdr"])


def open_cube(path: Path | str) -> Cube:
    """Read a header, named by itself or by its data file. The data is not touched."""
    path = Path(path)
    path.stat()
    if (header_path := find_header(path)) is None:
        raise PhoticError(f"{path} has no ENVI header. Put {path.stem}.hdr beside it.")
    return cube_of(read_header(header_path), header_path)


def cube_of(header: Header, path: Path) -> Cube:
    samples, lines, bands = (header.count(key) for key in ("samples", "lines", "bands"))
    if not (0 < samples * bands <= MAX_LINE_VALUES and bands <= MAX_BANDS):
        raise PhoticError(
            f"{path}: a line of {samples} samples and {bands} bands is empty, or past the limit of "
            f"{MAX_BANDS:,} bands and {MAX_LINE_VALUES:,} values."
        )
    if (code := header.count("data type")) not in DATA_TYPES:
        raise header.error("data type", f"is not one of {', '.join(map(str, DATA_TYPES))}")
    if (byte_order := header.count("byte order", 0)) > 1:
        raise header.error("byte order", "is neither 0 nor 1")
    if (interleave := header.text("interleave").lower()) not in ("bil", "bsq", "bip"):
        raise header.error("interleave", "is not bil, bsq or bip")
    dtype = np.dtype("<>"[byte_order] + DATA_TYPES[code])
    return Cube(path, header, samples, lines, bands, dtype, interleave, header.count("header offset", 0))


def bil_header(shape: tuple[int, ...], dtype: DTypeLike, fields: Mapping[str, Any]) -> bytes:
    lines, bands, samples = shape
    code = next(code for code, name in DATA_TYPES.items() if np.dtype(name) == dtype)
    layout = dict(zip(LAYOUT_KEYS, ("ENVI Standard", samples, bands, lines, "bil", code, 0, 0), strict=True))
    return format_header({**layout, **fields})


def reflectance_fields(wavelengths_nm: np.ndarray | None, is_good_band: np.ndarray) -> dict[str, Any]:
    return {
        "reflectance scale factor": 1,
        "wavelength units": None if wavelengths_nm is None else "nm",
        "wavelength": wavelengths_nm,
        "bbl": is_good_band.astype(int),
    }


class CubeWriter:
    """Takes blocks of a BIL cube in any order, from any thread."""

    def __init__(self, file: BinaryIO, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self._file, self._dtype, self._lock = file, np.dtype(dtype), threading.Lock()
        _, self._bands, samples = shape
        self._row_bytes = samples * self._dtype.itemsize

    def write(self, first_line: int, block: np.ndarray, first_band: int = 0) -> None:
        line_bytes = self._bands * self._row_bytes
        start, end = first_line * line_bytes, (first_line + len(block)) * line_bytes
        pieces = [block] if block.shape[1] == self._bands else list(block)
        for number, piece in enumerate(pieces):
            content = np.ascontiguousarray(piece, self._dtype).data
            with self._lock:
                self._file.seek(start + number * line_bytes + first_band * self._row_bytes)
                self._file.write(content)
        # The disk then works while we compute, and a large cube does not push all else out of the cache.
        if start // _RELEASE_BYTES < end // _RELEASE_BYTES:
            _release_cache(self._file, end)


@contextmanager
def create_cube(
    path: Path,
    shape: tuple[int, ...],
    fields: Mapping[str, Any],
    dtype: DTypeLike = np.float32,
    inputs: Sequence[Path] = (),
) -> Iterator[CubeWriter]:
    """Write the header `path` and its `.raw` of (lines, bands, samples), whole or not at all."""
    with (
        atomic_output(path, inputs) as header_path,
        atomic_output(path.with_suffix(".raw"), inputs) as data_path,
        data_path.open("wb") as file,
    ):
        header_path.write_bytes(bil_header(shape, dtype, fields))
        yield CubeWriter(file, shape, dtype)


def write_cube(path: Path | str, lines: np.ndarray, fields: Mapping[str, Any] | None = None) -> None:
    """Write (lines, bands, samples) as BIL."""
    with create_cube(Path(path), lines.shape, fields or {}, lines.dtype) as writer:
        writer.write(0, lines)
