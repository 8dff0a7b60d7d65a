"""A recording's blocks as the trigger takes them: five contiguous columns of int16 or float32."""

from collections.abc import Iterator

import numpy as np

from photic.dsp.pulse_names import CHANNEL_COUNT
from photic.errors import PhoticError
from photic.formats.signals import Signal

_LARGEST_SAMPLE = 1e15  # Its square is still finite in float32.
_CLOCK_FRAMES = 256


def checked_frames(signal: Signal) -> Iterator[np.ndarray]:
    """Copies of the last channel stand in for absent ones, which the caller must give no weight."""
    first_frame = 0
    for block in signal.blocks:
        if first_frame == 0:
            _refuse_clock(block, signal)
        frames = _five_columns(block)
        if frames.dtype != np.int16:
            _refuse_holes(frames, first_frame, signal.source)
        first_frame += len(frames)
        yield frames


def is_ready(samples: np.ndarray) -> bool:
    """Whether the trigger can read them where they lie."""
    is_laid_out = samples.flags.c_contiguous and samples.shape[1:] == (CHANNEL_COUNT,)
    return is_laid_out and samples.dtype in (np.int16, np.float32)


def _five_columns(block: np.ndarray) -> np.ndarray:
    if is_ready(block):
        return block
    frames = np.empty((len(block), CHANNEL_COUNT), np.int16 if block.dtype == np.int16 else np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        if block.shape == frames.shape and block.flags.c_contiguous:
            frames[:] = block
        else:  # NumPy would go row by row, five values at a time.
            for column in range(CHANNEL_COUNT):
                frames[:, column] = block[:, min(column, block.shape[1] - 1)]
    return frames


def _refuse_clock(block: np.ndarray, signal: Signal) -> None:
    """An unnamed column of times beside four detectors would pass for I1."""
    start = block[:_CLOCK_FRAMES]
    for column in np.flatnonzero((start[1:] > start[:-1]).all(axis=0)).tolist():
        values = block[:, column]  # A pulse without noise rises for long too, but it falls again.
        if len(start) == _CLOCK_FRAMES and (values[1:] >= values[:-1]).all():
            raise PhoticError(
                f"{signal.source}: channel {signal.channels[column]} only rises, so it is a time or an "
                "index. Leave it out, by naming the others with --channels."
            )


def _refuse_holes(frames: np.ndarray, first_frame: int, source: str) -> None:
    if not max(frames.max(), -frames.min()) < _LARGEST_SAMPLE:
        row, column = np.argwhere(~(np.abs(frames) < _LARGEST_SAMPLE))[0]
        raise PhoticError(
            f"{source}: sample {first_frame + row} of channel {column + 1} is "
            f"{frames[row, column]:g}. Every sample must be a measured number."
        )
