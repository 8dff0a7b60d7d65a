"""Multi-channel recordings in .npy, TDMS or text files, read block by block in bounded memory."""

import itertools
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from photic.dsp.pulse_names import CHANNEL_COUNT
from photic.errors import PhoticError, UsageError, first_few
from photic.formats.names import name_key
from photic.threads import one_ahead

if TYPE_CHECKING:
    from photic.formats.text_table import TextTable

BLOCK_FRAMES = 1 << 20
_MOST_COLUMNS = 1000
_UNIT = re.compile(r"(?i)\s*[(\[].*|[ _]m?v(olts?)?$")
_CLOCK_NAME = re.compile(r"(?i)(time.*|t|t[ _(\[].*|.*seconds?|index|samples?|n|row|#|unnamed.*)")


@dataclass(frozen=True)
class Signal:
    source: str
    """Its name, for messages."""
    blocks: Iterator[np.ndarray]
    """(frames, channels), each of `BLOCK_FRAMES` frames but the last."""
    channels: Sequence[str]
    frames: int
    """For text, an estimate."""
    is_counts: bool
    """Text has no type, so only its samples show the converter's step."""
    rate_hz: float | None = None
    """If the file states it."""
    notes: Sequence[str] = ()


@contextmanager
def open_signal(path: Path, wanted: Sequence[str], usual: Sequence[str]) -> Iterator[Signal]:
    """Read the `wanted` channels, by name or by number from 1.

    If none is wanted: those with the `usual` names, or else all, provided that they are as many.
    """
    with path.open("rb") as file:
        magic = file.read(6)
    if path.suffix.lower() == ".npz":
        raise PhoticError(f"{path} is an archive of arrays. Save the samples alone, with numpy.save.")
    if magic == b"\x93NUMPY" or path.suffix.lower() == ".npy":
        yield _open_npy(path, wanted, usual)
    elif magic.startswith(b"TDSm") or path.suffix.lower() == ".tdms":
        with _tdms_errors(path), path.open("rb") as file:
            yield _open_tdms(file, path, wanted, usual)
    else:
        yield _open_text(path, wanted, usual)


def array_signal(samples: np.ndarray) -> Signal:
    """Every channel of an array. Its blocks are views."""
    source = "The array"
    frames = _as_frames(samples, source)
    blocks = (frames[start : start + BLOCK_FRAMES] for start in range(0, len(frames), BLOCK_FRAMES))
    return Signal(source, blocks, _numbered(frames.shape[1]), len(frames), frames.dtype.kind in "iu")


def _numbered(count: int) -> list[str]:
    return [str(number + 1) for number in range(count)]


def _choose(names: Sequence[str], wanted: Sequence[str], usual: Sequence[str], path: Path) -> list[int]:
    """Positions in `names`."""
    shown = first_few(names, 16)
    if wanted:
        return [_find(names, name, f"{path} has the channels {shown}") for name in wanted]
    bare = [name_key(_UNIT.sub("", name.rpartition("/")[2])) for name in names]
    named = {name: bare.index(name_key(name)) for name in usual if bare.count(name_key(name)) == 1}
    lacking = [name for name in usual if name not in named]
    others = [
        at for at, name in enumerate(names) if at not in named.values() and not _CLOCK_NAME.fullmatch(name)
    ]
    if len(named) + len(others) == 1:
        return [*named.values(), *others]
    if len(others) == len(lacking) and (not named or len(others) == 1):  # Their order leaves no doubt.
        named.update(zip(lacking, others, strict=True))
    if len(named) == len(usual):
        return [named[name] for name in usual]
    is_partly_named = named and not any(name_key(name) in bare for name in lacking)
    found = f"{len(names)} channels ({shown})"
    if is_partly_named:
        found = f"no numbers for {', '.join(lacking)}; it has {shown}"
    raise PhoticError(
        f"{path} has {found}. Name {', '.join(usual)}, or the first four, or one, with --channels."
    )


def _find(names: Sequence[str], name: str, listing: str) -> int:
    for spellings in (names, [other.rpartition("/")[2] for other in names]):
        alike = [at for at, other in enumerate(spellings) if name_key(other) == name_key(name)]
        if len(alike) > 1:
            raise UsageError(f"{listing}, and more than one is '{name}'. Give its number.")
        if alike:
            return alike[0]
    if name.strip().isdecimal() and len(name) < 9 and 1 <= int(name) <= len(names):
        return int(name) - 1
    raise UsageError(f"{listing}, but no '{name}'.")


class _Stream:
    """Frames that arrive in pieces of any length, and leave in blocks of another."""

    def __init__(self, pieces: Iterable[np.ndarray]) -> None:
        self._pieces = (piece for piece in pieces if len(piece))
        self._rest = np.empty(0)

    def read_into(self, block: np.ndarray) -> int:
        """The number of frames filled."""
        filled = 0
        while filled < len(block):
            piece = self._rest if len(self._rest) else next(self._pieces, None)
            if piece is None:
                break
            taken, self._rest = np.split(piece, [len(block) - filled])
            with np.errstate(over="ignore", invalid="ignore"):  # Whoever measures refuses the infinity.
                block[filled : filled + len(taken)] = taken
            filled += len(taken)
        return filled


def _in_blocks(sources: Sequence[Iterable[np.ndarray]], width: int, dtype: type) -> Iterator[np.ndarray]:
    """Each source gives pieces of an equal share of the `width` columns. The shortest ends the signal."""
    streams = [_Stream(pieces) for pieces in sources]
    while True:
        block: np.ndarray = np.empty((BLOCK_FRAMES, width), dtype)
        frames = min(map(_Stream.read_into, streams, np.hsplit(block, len(streams))))
        if not frames:
            return
        yield block[:frames]


def _as_frames(samples: np.ndarray, source: str) -> np.ndarray:
    """One row per frame, whichever way round the array is."""
    if samples.dtype.kind not in "fiu" or samples.ndim not in (1, 2):
        raise PhoticError(f"{source} is {samples.dtype} of shape {samples.shape}, not (n, 5) real numbers.")
    if samples.ndim == 1:
        return samples[:, None]
    rows, columns = samples.shape
    return samples.T if 0 < rows < columns and columns != CHANNEL_COUNT else samples


def _map_npy(path: Path) -> np.ndarray:
    try:
        return _as_frames(np.lib.format.open_memmap(path, "r"), str(path))
    except PhoticError:
        raise
    except Exception as error:  # NumPy reads the header with Python's parser, which raises many kinds.
        raise PhoticError(f"{path} is not a whole .npy file of numbers ({error}).") from error


def _open_npy(path: Path, wanted: Sequence[str], usual: Sequence[str]) -> Signal:
    whole = _map_npy(path)
    frames, width = whole.shape
    if not frames or width > _MOST_COLUMNS:
        raise PhoticError(f"{path} holds {frames} x {width} numbers, not (n, {len(usual)}) samples.")
    names = _numbered(width)
    chosen = _choose(names, wanted, usual, path)

    def blocks() -> Iterator[np.ndarray]:
        for start in range(0, frames, BLOCK_FRAMES):
            block = np.asarray(_map_npy(path)[start : start + BLOCK_FRAMES])  # A new map lets old pages go.
            block = block if chosen == list(range(width)) else block[:, chosen]
            yield block.astype(block.dtype.newbyteorder("="), copy=False)

    return Signal(str(path), blocks(), [names[at] for at in chosen], frames, whole.dtype.kind in "iu")


@contextmanager
def _tdms_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        origin = error.__traceback__
        while origin and "nptdms" not in origin.tb_frame.f_globals.get("__name__", ""):
            origin = origin.tb_next
        if origin is None:
            raise
        raise PhoticError(f"{path} is not a readable TDMS file ({error}).") from error


def _open_tdms(file: BinaryIO, path: Path, wanted: Sequence[str], usual: Sequence[str]) -> Signal:
    from nptdms import TdmsFile
    from nptdms.log import log_manager

    log_manager.set_level(logging.ERROR)
    content = TdmsFile.open(file)
    found = [c for group in content.groups() for c in group.channels() if len(c) and c.dtype.kind in "fiu"]
    if not found:
        raise PhoticError(f"{path} holds no samples.")
    has_groups = len({channel.group_name for channel in found}) > 1
    names = [f"{channel.group_name}/{channel.name}" if has_groups else channel.name for channel in found]
    positions = _choose(names, wanted, usual, path)
    chosen = [found[at] for at in positions]
    steps_s = {channel.properties.get("wf_increment") for channel in chosen}
    lengths, is_cut_short = set(map(len, chosen)), content.file_status.incomplete_final_segment
    if len(lengths) > 1 and not is_cut_short:
        raise PhoticError(f"{path}: the channels differ in length, so they were not sampled together.")
    if len(steps_s) > 1:
        raise PhoticError(f"{path}: the channels differ in rate, so they were not sampled together.")
    stored = np.result_type(*(channel.dtype for channel in chosen))
    columns = [(chunk[:][:, None] for chunk in channel.data_chunks()) for channel in chosen]
    cut_note = f"The file was cut short while it was written. Its first {min(lengths):,} samples were read."
    return Signal(
        str(path),
        _in_blocks(columns, len(chosen), np.int16 if stored == np.int16 else np.float32),
        [names[at] for at in positions],
        min(lengths),
        is_counts=stored.kind in "iu",
        rate_hz=_stated_rate_hz(steps_s.pop()),
        notes=[cut_note] if is_cut_short else [],
    )


def _stated_rate_hz(step_s: object) -> float | None:
    """LabVIEW writes a step of 1 where it knows no rate."""
    return float(f"{1 / step_s:.12g}") if isinstance(step_s, float) and 0 < step_s < 1 else None


def _open_text(path: Path, wanted: Sequence[str], usual: Sequence[str]) -> Signal:
    from photic.formats.table_blocks import BLOCK_BYTES, read_blocks

    tables = read_blocks(path, expect=[name for name in wanted or usual if not name.strip().isdecimal()])
    first = next(tables)
    names = first.numeric_names()
    if not len(first) or not names:
        raise PhoticError(f"{path} holds no samples: no column of numbers was found.")
    chosen = [names[at] for at in _choose(names, wanted, usual, path)]
    start = _samples_of(first, chosen)
    pieces = itertools.chain([start], (_samples_of(table, chosen) for table in one_ahead(tables)))
    frames = round(len(first) * max(1, path.stat().st_size / BLOCK_BYTES))
    is_counts = bool(start.any() and np.all(start == np.rint(start)))
    blocks = _in_blocks([pieces], len(chosen), np.float32)
    return Signal(str(path), blocks, chosen, frames, is_counts)


def _samples_of(table: "TextTable", names: Sequence[str]) -> np.ndarray:
    with np.errstate(over="ignore"):
        values = table.matrix(names, np.float32)
    if not np.isfinite(values).all():
        row, column = np.argwhere(~np.isfinite(values))[0]
        raise table.error_at(row, names[column], "is no sample. A signal cannot have holes.")
    return values
