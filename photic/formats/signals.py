"""Multi-channel recordings in .npy, TDMS or text files, read block by block in bounded memory."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from photic.errors import PhoticError, UsageError
from photic.progress import Progress, no_progress

if TYPE_CHECKING:
    from photic.formats.text_table import TextTable

BLOCK_FRAMES = 1 << 20
_TEXT_PIECE_CHARACTERS = 8 << 20
_CLOCK_NAME = re.compile(r"(?i)(time.*|t|t[ _(\[].*|.*seconds?|index|samples?|n|row|#|unnamed.*)")


@dataclass(frozen=True)
class Signal:
    blocks: Iterator[np.ndarray]
    """(frames, channels), each of `BLOCK_FRAMES` frames but the last."""
    channels: Sequence[str]
    rate_hz: float | None = None
    """If the file states it."""


@contextmanager
def open_signal(
    path: Path, wanted: Sequence[str], usual: Sequence[str], progress: Progress = no_progress
) -> Iterator[Signal]:
    """Read the `wanted` channels, by name or by number from 1.

    If none is wanted: those with the `usual` names, or else all, provided that they are as many.
    """
    with path.open("rb") as file:
        magic = file.read(6)
    if magic == b"\x93NUMPY" or path.suffix.lower() in (".npy", ".npz"):
        yield _open_npy(path, wanted, usual, progress)
    elif magic.startswith(b"TDSm") or path.suffix.lower() == ".tdms":
        with _tdms_errors(path), path.open("rb") as file:
            yield _open_tdms(file, path, wanted, usual, progress)
    else:
        yield _open_text(path, wanted, usual, progress)


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold()


def _choose(names: Sequence[str], wanted: Sequence[str], usual: Sequence[str], path: Path) -> list[int]:
    """Positions in `names`."""
    shown = ", ".join(names[:16]) + (", ..." if len(names) > 16 else "")
    if wanted:
        return [_find(names, name, f"{path} has the channels {shown}") for name in wanted]
    bare = [_key(re.sub(r"(?i)\s*[(\[].*|[ _]m?v(olts?)?$", "", name.rpartition("/")[2])) for name in names]
    named = [bare.index(_key(name)) for name in usual if bare.count(_key(name)) == 1]
    others = [at for at, name in enumerate(names) if at not in named and not _CLOCK_NAME.fullmatch(name)]
    if len(named) == len(usual):
        return named
    if len(named) + len(others) == 1:
        return named + others
    if len(named) + len(others) == len(usual) and (not named or len(others) == 1):
        return [bare.index(_key(name)) if _key(name) in bare else others.pop(0) for name in usual]
    lacking = ", ".join(name for name in usual if _key(name) not in bare)
    found = (
        f"no numbers for {lacking}; it has {shown}"
        if named and lacking
        else f"{len(names)} channels ({shown})"
    )
    raise PhoticError(
        f"{path} has {found}. Name {', '.join(usual)}, or the first four, or one, with --channels."
    )


def _find(names: Sequence[str], name: str, listing: str) -> int:
    for spellings in (names, [other.rpartition("/")[2] for other in names]):
        alike = [at for at, other in enumerate(spellings) if _key(other) == _key(name)]
        if len(alike) > 1:
            raise UsageError(f"{listing}, and more than one is '{name}'. Give its number.")
        if alike:
            return alike[0]
    if name.strip().isdecimal() and len(name) < 9 and 1 <= int(name) <= len(names):
        return int(name) - 1
    raise UsageError(f"{listing}, but no '{name}'.")


def _in_blocks(pieces: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    waiting: list[np.ndarray] = []
    frames = 0
    for piece in pieces:
        waiting.append(piece)
        frames += len(piece)
        if frames >= BLOCK_FRAMES:
            joined, whole = np.concatenate(waiting), frames - frames % BLOCK_FRAMES
            yield from np.split(joined[:whole], whole // BLOCK_FRAMES)
            waiting, frames = [joined[whole:]], frames - whole
    if frames:
        yield np.concatenate(waiting)


def as_frames(samples: np.ndarray, source: str) -> np.ndarray:
    """One row per frame, whichever way round the array is."""
    if samples.dtype.kind not in "fiu" or samples.ndim not in (1, 2):
        raise PhoticError(f"{source} is {samples.dtype} of shape {samples.shape}, not (n, 5) real numbers.")
    if samples.ndim == 1:
        return samples[:, None]
    return samples.T if 0 < samples.shape[0] < samples.shape[1] != 5 else samples


def _map_npy(path: Path) -> np.ndarray:
    try:
        return as_frames(np.lib.format.open_memmap(path, "r"), str(path))
    except PhoticError:
        raise
    except Exception as error:  # NumPy reads the header with Python's parser, which raises many kinds.
        raise PhoticError(f"{path} is not a whole .npy file of numbers ({error}).") from error


def _open_npy(path: Path, wanted: Sequence[str], usual: Sequence[str], progress: Progress) -> Signal:
    frames, width = _map_npy(path).shape
    if not frames or width > 1000:
        raise PhoticError(f"{path} holds {frames} x {width} numbers, not (n, {len(usual)}) samples.")
    names = [str(number + 1) for number in range(width)]
    chosen = _choose(names, wanted, usual, path)

    def blocks() -> Iterator[np.ndarray]:
        for start in range(0, frames, BLOCK_FRAMES):
            progress(start, frames)
            block = np.asarray(_map_npy(path)[start : start + BLOCK_FRAMES])  # A new map lets old pages go.
            block = block if chosen == list(range(width)) else block[:, chosen]
            yield block.astype(block.dtype.newbyteorder("="), copy=False)

    return Signal(blocks(), [names[at] for at in chosen])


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


def _open_tdms(
    file: Any, path: Path, wanted: Sequence[str], usual: Sequence[str], progress: Progress
) -> Signal:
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
    if len({len(channel) for channel in chosen}) > 1 and not content.file_status.incomplete_final_segment:
        raise PhoticError(f"{path}: the channels differ in length, so they were not sampled together.")
    if len(steps_s) > 1:
        raise PhoticError(f"{path}: the channels differ in rate, so they were not sampled together.")

    def blocks() -> Iterator[np.ndarray]:
        streams = [_in_blocks(chunk[:] for chunk in channel.data_chunks()) for channel in chosen]
        for number, columns in enumerate(zip(*streams, strict=False)):
            progress(number * BLOCK_FRAMES, len(chosen[0]))
            frames = min(map(len, columns))
            yield np.column_stack([column[:frames] for column in columns])

    step_s = steps_s.pop()
    is_stated = isinstance(step_s, float) and 0 < step_s < 1  # LabVIEW writes 1 where it knows no rate.
    return Signal(
        blocks(), [names[at] for at in positions], float(f"{1 / step_s:.12g}") if is_stated else None
    )


def _text_tables(path: Path, expect: Sequence[str], progress: Progress) -> Iterator["TextTable"]:
    """A long file in pieces, each read under the file's own header."""
    from photic.formats.table_layout import find_layout
    from photic.formats.text_table import parse_table, read_table

    size = path.stat().st_size
    if size <= _TEXT_PIECE_CHARACTERS or path.suffix.lower() == ".gz":
        yield read_table(path, expect=expect)
        return
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        header, has_header, lines_before, done = "", None, 0, 0
        while piece := file.read(_TEXT_PIECE_CHARACTERS):
            piece += file.readline(_TEXT_PIECE_CHARACTERS)
            text = header + piece
            yield parse_table(
                text, str(path), expect=expect, has_header=has_header, first_line=1 + lines_before
            )
            if has_header is None:
                layout = find_layout(text.encode(), str(path), expect, None)
                above = text.split("\n", layout.body_line)[:-1]
                header, has_header = "".join(f"{line}\n" for line in above), layout.has_header
            lines_before += text.count("\n", len(header))
            progress(done := done + len(piece), size)


def _open_text(path: Path, wanted: Sequence[str], usual: Sequence[str], progress: Progress) -> Signal:
    expect = [name for name in wanted or usual if not name.strip().isdecimal()]
    tables = _text_tables(path, expect, progress)
    first = next(tables)
    names = first.numeric_names()
    if not len(first) or not names:
        raise PhoticError(f"{path} holds no samples: no column of numbers was found.")
    chosen = [names[at] for at in _choose(names, wanted, usual, path)]

    def pieces(table: "TextTable | None") -> Iterator[np.ndarray]:
        while table is not None:
            values = table.matrix(chosen)
            if len(missing := np.argwhere(~np.isfinite(values))):
                row, column = missing[0]
                raise table.error_at(row, chosen[column], "is no sample. A signal cannot have holes.")
            yield values
            table = next(tables, None)

    return Signal(_in_blocks(pieces(first)), chosen)
