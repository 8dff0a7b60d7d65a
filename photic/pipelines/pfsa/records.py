"""The digitiser's journal records. Each stands alone, so damage to one costs only that one.

These layouts are stored. A new layout needs a new kind of record.
"""

import functools
import math
import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from photic.dsp.pulse_lanes import WIDTH
from photic.dsp.pulse_names import CHANNEL_COUNT
from photic.dsp.pulse_scan import SPAN, WINDOW
from photic.dsp.pulse_trigger import Pulses
from photic.errors import PhoticError
from photic.formats.record import Record
from photic.pipelines.pfsa.detection import Wiring

SOURCE = "digitiser"
WINDOWS, SAMPLES = "windows", "samples"

_WIRING = struct.Struct("<d15f4h4x")
_STAMP = struct.Struct("<qq")
_SIZES = struct.Struct("<III4x")
_BODY = _WIRING.size + _STAMP.size
_FRAME_BYTES = 2 * CHANNEL_COUNT
_MOST_SAMPLES = 1 << 20


class Stamp(NamedTuple):
    """When the sample before this number was taken, by the monotonic clock."""

    next_sample: int
    monotonic_ns: int


class Timeline(NamedTuple):
    """Turns sample numbers into UTC."""

    sample: int
    utc_ns: int
    rate_hz: float

    def times_ns(self, samples: np.ndarray) -> np.ndarray:
        return self.utc_ns + np.rint((samples - self.sample) * (1e9 / self.rate_hz)).astype(np.int64)


def encode_wiring(wiring: Wiring) -> bytes:
    scaling = (*wiring.volts_per_count, *wiring.offset_v, *wiring.skew_samples)
    limits, unused_bits = (int(wiring.clip_low), int(wiring.clip_high)), int(math.log2(wiring.resolution))
    return _WIRING.pack(wiring.rate_hz, *scaling, *limits, wiring.polarity, unused_bits)


@functools.lru_cache(maxsize=4)
def decode_wiring(encoded: bytes) -> Wiring:
    rate_hz, *scaling, clip_low, clip_high, polarity, unused_bits = _WIRING.unpack(encoded)
    volts_per_count, offset_v, skew_samples = np.reshape(scaling, (3, CHANNEL_COUNT))
    has_scale = np.isfinite(scaling).all() and 0 <= unused_bits < 16
    if not (0 < rate_hz < 1e12 and has_scale and max(abs(skew_samples)) <= 1 and abs(polarity) == 1):
        raise PhoticError("A digitiser record has an impossible rate, scaling or polarity.")
    return Wiring(
        rate_hz, volts_per_count, offset_v, skew_samples, clip_low, clip_high, polarity, 1 << unused_bits
    )


def decode_head(record: Record) -> tuple[bytes, Timeline]:
    """The encoded wiring, and the times of the record's samples."""
    if len(record.payload) < _BODY:
        raise _malformed(record)
    wiring = bytes(record.payload[: _WIRING.size])
    next_sample, monotonic_ns = _STAMP.unpack_from(record.payload, _WIRING.size)
    utc_ns = record.utc_ns - record.monotonic_ns + monotonic_ns
    return wiring, Timeline(next_sample, utc_ns, decode_wiring(wiring).rate_hz)


def encode_samples(wiring: bytes, stamp: Stamp, block: np.ndarray) -> bytes:
    return b"".join([wiring, _STAMP.pack(*stamp), np.ascontiguousarray(block, "<i2").data])


def decode_samples(record: Record) -> np.ndarray:
    if (len(record.payload) - _BODY) % _FRAME_BYTES:
        raise _malformed(record)
    return np.frombuffer(record.payload, "<i2", offset=_BODY).reshape(-1, CHANNEL_COUNT)


def encode_windows(wiring: bytes, stamp: Stamp, found: Sequence[Pulses], margin: int) -> bytes:
    windows = np.concatenate([pulses.windows for pulses in found], dtype=WINDOW)
    spans = np.concatenate([pulses.spans for pulses in found], dtype=SPAN)
    windows["row"] = _rows(windows, margin)
    parts = [wiring, _STAMP.pack(*stamp), _SIZES.pack(len(windows), len(spans), margin)]
    pieces: list[bytes | memoryview] = [*parts, windows.tobytes(), spans.tobytes()]
    for pulses in found:
        raw, rows = pulses.samples.data.cast("B"), pulses.windows["row"].astype(np.int64)
        starts = ((rows - margin) * _FRAME_BYTES).tolist()
        stops = ((rows + pulses.windows["length"] + margin) * _FRAME_BYTES).tolist()
        pieces += [raw[start:stop] for start, stop in zip(starts, stops, strict=True)]
    return b"".join(pieces)


def decode_windows(record: Record, margin: int) -> Pulses:
    """The kernels check no bounds, so every size is checked here."""
    payload, at = record.payload, _BODY + _SIZES.size
    if len(payload) < at:
        raise _malformed(record)
    n_windows, n_spans, own_margin = _SIZES.unpack_from(payload, _BODY)
    body = at + n_windows * WINDOW.itemsize + n_spans * SPAN.itemsize
    if len(payload) < body or own_margin < margin:
        raise _malformed(record)
    windows = np.frombuffer(payload, WINDOW, n_windows, at)
    spans = np.frombuffer(payload, SPAN, n_spans, at + windows.nbytes)
    lengths = windows["length"]
    frames = int(lengths.sum(dtype=np.int64)) + 2 * own_margin * n_windows
    is_sound = np.all(
        (lengths > 0) & (lengths <= _MOST_SAMPLES) & (windows["row"] == _rows(windows, own_margin))
    )
    if not is_sound or len(payload) - body != frames * _FRAME_BYTES:
        raise _malformed(record)
    samples = np.empty((frames + WIDTH, CHANNEL_COUNT), np.int16)
    samples[:frames] = np.frombuffer(payload, "<i2", offset=body).reshape(-1, CHANNEL_COUNT)
    samples[frames:] = 0
    return Pulses(samples, windows, spans)


def _rows(windows: np.ndarray, margin: int) -> np.ndarray:
    """Where each pulse starts, once the windows lie end to end."""
    sizes = windows["length"].astype(np.int64) + 2 * margin
    return sizes.cumsum() - sizes + margin


def _malformed(record: Record) -> PhoticError:
    return PhoticError(f"Record {record.seq} is not a whole '{record.kind}' record.")
